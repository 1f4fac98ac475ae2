//! The worlds that a client may name: the one that is served, and its descendants.

use std::collections::HashSet;

use manyworlds::{Code, Error, Result, World};
use parking_lot::Mutex;

pub struct Reach {
    top: World,
    /// The ids of the descendants that were named while they were open. A settled world has no
    /// parent to tell where it was.
    known: Mutex<HashSet<String>>,
}

impl Reach {
    pub fn new(top: World) -> Self {
        Self {
            top,
            known: Mutex::default(),
        }
    }

    pub fn top(&self) -> &World {
        &self.top
    }

    /// Whether `world` is the one that is served, and has a parent that the client must not see.
    pub fn is_boundary(&self, world: &World) -> bool {
        world.id() == self.top.id() && self.is_confined()
    }

    fn is_confined(&self) -> bool {
        self.top.name().as_deref() != Some("main")
    }

    /// The world with this name. One that is out of reach gets the same error as one that is absent.
    pub fn world(&self, name: Option<&str>) -> Result<World> {
        let Some(name) = name else {
            return Ok(self.top.clone());
        };
        self.top
            .named(name)
            .ok()
            .filter(|world| self.holds(world))
            .ok_or_else(|| {
                let names =
                    Vec::from_iter(self.top.worlds().iter().filter_map(World::name).take(20));
                Error::new(Code::NotFound, format!("there is no world named {name:?}")).with_hint(
                    format!(
                        "`fork` makes one; the open worlds include {}",
                        names.join(", ")
                    ),
                )
            })
    }

    /// The world with this name, if the client may merge or discard it.
    pub fn to_settle(&self, name: &str) -> Result<World> {
        let world = self.world(Some(name))?;
        if self.is_boundary(&world) {
            return Err(Error::new(
                Code::NotGranted,
                format!("this server is confined to {name:?}, so it cannot settle it"),
            )
            .with_hint(format!(
                "ask a person to read `manyworlds diff {name}`, and to merge or discard it"
            )));
        }
        Ok(world)
    }

    /// Fails if a fork of this name would replace the record of a world that is out of reach.
    pub fn require_name(&self, name: &str) -> Result<()> {
        match self.top.named(name) {
            Ok(holder) if !self.holds(&holder) => Err(Error::new(
                Code::BadArgument,
                format!("the name {name:?} is in use"),
            )
            .with_hint("choose another")),
            _ => Ok(()),
        }
    }

    fn holds(&self, world: &World) -> bool {
        if !self.is_confined() || self.known.lock().contains(&world.id()) {
            return true;
        }
        let is_within = std::iter::successors(Some(world.clone()), World::parent)
            .any(|at| at.id() == self.top.id());
        self.known.lock().extend(is_within.then(|| world.id()));
        is_within
    }
}
