//! All that a call did to the world that made it, so that it can be done again without the call.

use crate::error::{Code, Error, Result};
use crate::value::{Data, Map, Text, Value};
use crate::worlds::{Amounts, WorldState, systems};

/// What a live call gave.
pub struct Response {
    pub result: Result<Value>,
    /// What it did beside that. It is `None` if that cannot be written down.
    pub changes: Option<Changes>,
    pub cost: Amounts,
}

/// What a call has done to the selected world.
#[derive(Default)]
pub struct Changes {
    /// How many seeds it took from the world's random stream.
    pub seeds: u64,
    /// Each as `[system, key]`.
    pub reads: Vec<Value>,
    /// Each as `[system, key, value]`, without the value for a deletion.
    pub writes: Vec<Value>,
}

impl Changes {
    /// Adds the writes that made `after` of `before`. Only those to built-in systems can be kept.
    pub fn with_writes(mut self, before: &WorldState, after: &WorldState) -> Option<Self> {
        for (system, slot) in after.slots().iter() {
            let old = &before.slots().get(system)?.head;
            if old.is(&slot.head) {
                continue;
            }
            let name = after.tree().catalog.name(system);
            for (key, _, value) in old.as_table()?.changes(slot.head.as_table()?) {
                let place = [Value::from(name.clone()), key.clone().into()];
                self.writes
                    .push(place.into_iter().chain(value.cloned()).collect());
            }
        }
        Some(self)
    }

    /// A map of what is not empty, or `()` if nothing is.
    pub fn to_value(&self) -> Value {
        let mut map = Map::default();
        if self.seeds > 0 {
            map.insert("seeds".into(), self.seeds.cast_signed().into());
        }
        for (key, list) in [("reads", &self.reads), ("writes", &self.writes)] {
            if !list.is_empty() {
                map.insert(key.into(), list.iter().cloned().collect());
            }
        }
        if map.is_empty() {
            return Value::Unit;
        }
        map.into()
    }

    pub fn from_value(value: Value) -> Self {
        let map = Data(value);
        let list = |key| {
            let list = map.get(key).unwrap_or_default();
            Vec::from_iter(list.items().map(|item| item.0))
        };
        let seeds = map.get("seeds").and_then(|seeds| seeds.as_int());
        Self {
            seeds: seeds.unwrap_or(0).cast_unsigned(),
            reads: list("reads"),
            writes: list("writes"),
        }
    }

    pub fn apply(&self, world: &mut WorldState) -> Result<()> {
        world.stream_mut().skip_seeds(self.seeds);
        for read in &self.reads {
            let (system, key, _) = place_of(read, world)?;
            world.read_key(system, &key)?;
        }
        for write in &self.writes {
            match place_of(write, world)? {
                (systems::KB, key, Some(value)) => world.put(systems::KB, &key, value)?,
                (system, key, value) => world.table_mut(system)?.set(&key, value),
            }
        }
        Ok(())
    }
}

/// The system, the key and the value of a read or a write.
fn place_of(access: &Value, world: &WorldState) -> Result<(usize, Text, Option<Value>)> {
    let part = |at| access.as_array()?.get(at);
    let text = |at| part(at)?.as_text();
    let (Some(system), Some(key)) = (text(0), text(1)) else {
        let message = format!("{} is not a call's change", access.preview(200));
        return Err(Error::new(Code::BadFile, message));
    };
    let system = world.tree().catalog.require(system)?;
    Ok((system, key.clone(), part(2).cloned()))
}

impl Response {
    /// The response of a call that did nothing to the world.
    pub fn of(result: Result<Value>) -> Self {
        Self {
            result,
            changes: Some(Changes::default()),
            cost: Amounts::new(),
        }
    }

    /// The result, or the error as a script would catch it.
    pub fn value(&self) -> Value {
        match &self.result {
            Ok(value) => value.clone(),
            Err(error) => error.to_caught(),
        }
    }

    /// Does to `world` what the call did.
    pub fn apply(self, world: &mut WorldState) -> Result<Self> {
        if let Some(changes) = &self.changes {
            changes.apply(world)?;
        }
        Ok(self)
    }
}
