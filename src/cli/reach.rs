//! The worlds that an agent may name: the one that is served, and its descendants.

use crate::{Code, Error, Result, World};

pub struct Reach<'a> {
    top: &'a World,
}

impl<'a> Reach<'a> {
    pub fn new(top: &'a World) -> Self {
        Self { top }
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

    /// Fails if the client is confined and `world` is a proposal, which is then a person's to merge.
    pub fn require_no_proposal(&self, world: &World) -> Result<()> {
        if !self.is_confined() || !world.is_open() {
            return Ok(());
        }
        if world.proposal()?.is_none_or(|it| it.by.is_none()) {
            return Ok(());
        }
        let name = world.name().unwrap_or_default();
        let message = format!(
            "{name:?} is a proposal, and this server is confined, so only a person can merge it"
        );
        Err(Error::new(Code::NotGranted, message).with_hint(format!(
            "ask a person to read `manyworlds diff {name}`; `discard` withdraws it"
        )))
    }

    fn holds(&self, world: &World) -> bool {
        world.id() == self.top.id() || world.descends_from(self.top)
    }
}
