//! Works out what one commit must write, by comparing with a mirror of what is stored.

use std::collections::{BTreeMap, BTreeSet};

use super::disk::{Batch, Disk};
use super::layers::{self, Layers, Stacked};
use super::records::{self, Header, Key, Life, MAX_PLAIN_KEY, encode};
use super::values::{Codec, Types, too_heavy};
use crate::error::Result;
use crate::interp::Machine;
use crate::limits::Watchdog;
use crate::value::{Data, Text, Value};
use crate::worlds::{Accounts, Entry, EntryState, Id, ReadSet, Receipts, Tree, WorldState};

/// How many times its memory limit a root may weigh in a home, where keys and variables no longer
/// share their values, and a savepoint holds them again.
const WEIGHT_PER_MEMORY: usize = 3;
/// What a record weighs beyond its key and its value.
const RECORD_BYTES: usize = 128;

/// What the disk holds of one root. Its tables share their memory with the worlds.
#[derive(Default)]
pub struct Mirror {
    /// Those that are open.
    pub worlds: BTreeMap<Id, Stored>,
    pub accounts: Accounts,
    pub weight: i64,
}

#[derive(Default)]
pub struct Stored {
    pub parent: Option<Id>,
    pub header: Vec<u8>,
    pub layers: Layers,
}

struct Draft<'a> {
    root: &'a Tree,
    types: Types<'a>,
    batch: Batch,
    /// The weight that the batch may still take on.
    room: usize,
    watchdog: Option<&'a Watchdog>,
}

impl Mirror {
    pub fn commit(
        &mut self,
        disk: &mut Disk,
        root: &Tree,
        codecs: &[Codec],
        entries: &[Entry],
        receipts: &Receipts,
        watchdog: Option<&Watchdog>,
    ) -> Result<()> {
        let capacity = root.limits.memory.saturating_mul(WEIGHT_PER_MEMORY);
        let mut draft = Draft {
            root,
            types: Types {
                catalog: &root.catalog,
                codecs,
            },
            batch: Batch::new(),
            room: capacity,
            watchdog,
        };
        // What each world of an entry becomes. One that is settled has no layers.
        let mut changed = BTreeMap::new();
        for entry in entries {
            let stored = draft.stored(entry)?;
            if self
                .worlds
                .get(&entry.id)
                .is_none_or(|old| old.header != stored.header)
            {
                draft.batch.insert(
                    Key::header(&root.name, &entry.name),
                    Some(stored.header.clone()),
                );
            }
            changed.insert(entry.id, stored);
        }
        self.update_layers(&mut draft, &changed, entries)?;
        let accounts = root.ledger.accounts();
        if accounts != self.accounts {
            draft
                .batch
                .insert(Key::ledger(&root.name), Some(encode(&accounts, 0)?));
        }
        for (&number, receipt) in receipts {
            draft
                .batch
                .insert(Key::receipt(&root.name, number), Some(encode(receipt, 0)?));
        }

        let fits = |growth| {
            growth <= 0
                || usize::try_from(self.weight + growth).is_ok_and(|weight| weight <= capacity)
        };
        self.weight += disk.write(draft.batch, |growth| {
            if fits(growth) {
                Ok(())
            } else {
                Err(too_heavy())
            }
        })?;
        self.accounts = accounts;
        for (id, stored) in changed {
            if stored.layers.is_empty() {
                self.worlds.remove(&id)
            } else {
                self.worlds.insert(id, stored)
            };
        }
        Ok(())
    }

    /// A world's children lie on top of it, so they keep what it no longer has.
    fn update_layers(
        &self,
        draft: &mut Draft,
        changed: &BTreeMap<Id, Stored>,
        entries: &[Entry],
    ) -> Result<()> {
        let is_child = |(_, stored): &(&Id, &Stored)| {
            stored
                .parent
                .is_some_and(|parent| changed.contains_key(&parent))
        };
        let children = self.worlds.iter().filter(is_child).map(|(id, _)| id);
        let (before, after) = (
            |id: Id| self.worlds.get(&id),
            |id: Id| changed.get(&id).or(self.worlds.get(&id)),
        );
        for &id in BTreeSet::from_iter(changed.keys().chain(children)) {
            let (old, new) = (before(id), after(id));
            for name in BTreeSet::from_iter(
                old.into_iter()
                    .chain(new)
                    .flat_map(|world| world.layers.keys()),
            ) {
                let old = old.and_then(|old| {
                    Stacked::new(
                        name,
                        &old.layers,
                        old.parent.and_then(before).map(|it| &it.layers),
                    )
                });
                let new = new.and_then(|new| {
                    Stacked::new(
                        name,
                        &new.layers,
                        new.parent.and_then(after).map(|it| &it.layers),
                    )
                });
                let prefix = Key::layer(&draft.root.name, id, name);
                for (key, update) in layers::updates(old.as_ref(), new.as_ref()) {
                    draft.watchdog.map_or(Ok(()), Watchdog::check)?;
                    let Some(difference) = update else { continue };
                    let record = difference
                        .map(|value| draft.entry(key, value))
                        .transpose()
                        .map_err(|error| {
                            error.about(format!(
                                "{} cannot be stored",
                                holder(entries, id, name, key, difference.flatten())
                            ))
                        })?;
                    draft.batch.insert(Key::entry(&prefix, key), record);
                }
            }
        }
        Ok(())
    }
}

/// What a script knows a layer's entry as.
fn holder(entries: &[Entry], world: Id, layer: &str, key: &Text, value: Option<&Value>) -> String {
    let variable = entries
        .iter()
        .find(|entry| entry.id == world)
        .and_then(|entry| match &entry.state {
            EntryState::Open(_, Some(machine)) => machine.variable_holding(value?),
            EntryState::Open(world, None) => world.interpreter().variable_holding(value?),
            EntryState::Settled(..) => None,
        });
    match (layer.split_once('/'), variable) {
        (Some(("base" | "head", system)), _) => format!("{key:?} in `{system}`"),
        (_, Some(name)) => format!("the variable `{name}`"),
        _ => "a local or captured variable".into(),
    }
}

impl Draft<'_> {
    fn entry(&mut self, key: &Text, value: Option<&Value>) -> Result<Vec<u8>> {
        let write = |value| self.types.write(value, self.root.limits.memory, self.room);
        let (value, weight) = value.map(write).transpose()?.unwrap_or_default();
        let weight = RECORD_BYTES + key.len() + weight;
        self.room = self.room.checked_sub(weight).ok_or_else(too_heavy)?;
        encode(
            &records::Entry {
                key: (key.len() > MAX_PLAIN_KEY).then(|| key.clone()),
                value,
            },
            weight,
        )
    }

    fn stored(&self, entry: &Entry) -> Result<Stored> {
        let tokens = |value: &Value| {
            self.types
                .write(value, usize::MAX, usize::MAX)
                .map(|(tokens, _)| tokens)
        };
        let (life, layers) = match &entry.state {
            EntryState::Settled(descriptor) => (
                Life::Settled {
                    status: descriptor.status(),
                    descriptor: tokens(&descriptor.clone().into())?,
                },
                Layers::new(),
            ),
            EntryState::Open(world, savepoint) => {
                self.open(world, &entry.reads, savepoint.as_deref())?
            }
        };
        let header = Header {
            name: entry.name.clone(),
            id: entry.id,
            parent: entry.parent,
            note: tokens(&Data::from_serde(&entry.run)?.0)?,
            life,
        };
        Ok(Stored {
            parent: entry.parent,
            header: encode(&header, 0)?,
            layers,
        })
    }

    fn open(
        &self,
        world: &WorldState,
        reads: &ReadSet,
        savepoint: Option<&Machine>,
    ) -> Result<(Life, Layers)> {
        let (mut layers, mut systems) = (Layers::new(), BTreeMap::new());
        for (system, slot) in world.slots().iter() {
            let name = self.root.catalog.name(system);
            if world.parent().is_some() {
                layers.insert(layers::base(name), self.types.table_of(system, &slot.base)?);
            }
            layers.insert(layers::head(name), self.types.table_of(system, &slot.head)?);
            if slot.marks.len() > 0 {
                layers.insert(layers::marks(name), slot.marks.clone());
            }
            let (versions, access, following, status) =
                (slot.versions, slot.access, slot.following, slot.status);
            systems.insert(
                name.clone(),
                records::System {
                    versions,
                    access,
                    following,
                    status,
                },
            );
        }
        for (system, reads) in reads.iter() {
            let name = self.root.catalog.name(system);
            layers.insert(layers::read_keys(name), reads.keys.clone());
            layers.insert(layers::read_prefixes(name), reads.prefixes.clone());
        }
        layers.extend(
            [layers::VARIABLES, layers::INTERPRETER]
                .map(String::from)
                .into_iter()
                .zip(world.interpreter().image()),
        );
        if let Some(machine) = savepoint {
            layers.extend(
                [layers::SAVED_VARIABLES, layers::SAVED_MACHINE]
                    .map(String::from)
                    .into_iter()
                    .zip(machine.image()?),
            );
        }
        let open = records::Open {
            lineage: world.lineage(),
            purpose: world.purpose().clone(),
            narrowing: world.policy().narrowing.clone(),
            systems,
            stream: savepoint.map(|_| world.stream().clone()),
        };
        Ok((Life::Open(Box::new(open)), layers))
    }
}
