//! What a host gives the worlds of one tree. Several hosts may take turns in a world, and each finds
//! it as if it had opened the tree itself.

use std::any::Any;
use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;

use super::{Granted, Id, Node, Owner, Stream, Tree, WorldState};
use crate::error::Result;

/// One host's capabilities, effects and randomness in one tree.
pub struct Offer {
    pub capabilities: Granted,
    pub effects: Granted,
    context: Mutex<Option<Arc<dyn Any + Send + Sync>>>,
    /// The root world's.
    pub seed: u64,
    /// How far this host had drawn in each world that another host has used since.
    streams: Mutex<HashMap<Id, Stream>>,
}

impl Offer {
    pub fn new(
        capabilities: Granted,
        effects: Granted,
        context: Option<Arc<dyn Any + Send + Sync>>,
        seed: u64,
    ) -> Arc<Self> {
        Arc::new(Self {
            capabilities,
            effects,
            context: Mutex::new(context),
            seed,
            streams: Mutex::default(),
        })
    }

    pub fn context(&self) -> Option<Arc<dyn Any + Send + Sync>> {
        self.context.lock().clone()
    }

    /// Lets go of the embedder's context, which a handle on a removed tree must not keep alive.
    pub fn withdraw(&self) {
        let context = self.context.lock().take();
        drop(context);
    }

    /// The stream that the world `name` starts with when its tree is opened.
    fn first_stream(&self, name: &str) -> Stream {
        if name == Tree::MAIN {
            return Stream::seeded(self.seed);
        }
        Stream::seeded(Stream::seed_of(self.seed, name))
    }
}

impl WorldState {
    pub fn handovers(&self) -> u64 {
        self.handovers
    }

    /// Gives this world what `offer` has, less what its ancestors have taken from it.
    pub fn accept_offer(&mut self, offer: &Arc<Offer>) {
        if !Arc::ptr_eq(&self.policy.offer, offer) {
            self.policy = Arc::new(self.policy.with_offer(offer));
        }
    }
}

impl Node {
    /// Readies this world for the host of `offer`, which holds its turn.
    pub fn hand_to(&self, offer: &Arc<Offer>) -> Result<()> {
        // A Run draws from one stream, whoever continues it.
        let name = self.name().filter(|_| !self.is_running());
        self.as_owner(Owner::Host, |open| {
            let world = &mut open.world;
            let last = &world.policy.offer;
            if Arc::ptr_eq(last, offer) {
                return Ok(());
            }
            // A visitor's stream is its fork's, whatever the seeds of the hosts here.
            if let Some(name) = name.filter(|_| *world.tree.name != *Tree::OF_PARCEL) {
                let kept = offer.streams.lock().remove(&world.id);
                let stream = kept.unwrap_or_else(|| offer.first_stream(&name));
                let theirs = std::mem::replace(&mut world.stream, stream);
                last.streams.lock().insert(world.id, theirs);
            }
            world.accept_offer(offer);
            world.handovers += 1;
            Ok(())
        })
    }
}
