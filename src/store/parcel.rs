//! A parcel: a fork on its way to another host, or what it has done there on its way back.
//!
//! Both are the changes to some tables. On the way out they start from nothing. No parcel is trusted.

mod container;
mod vetting;

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

pub use container::SealedParcel;

use super::types::Types;
use super::{corrupt, layers};
use crate::error::{Code, Error, Result};
use crate::interp::{Compiler, Interpreter, Language, Machine};
use crate::limits::Meter;
use crate::value::{Shape, Table, Text, Value};
use crate::worlds::{Access, Amounts, Id, Narrowing, ReadSet, Receipts, RunRecord};
use crate::worlds::{Slot, Slots, State, Stream, SystemReads, WorldState};
use container::Tables;

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Direction {
    Outward,
    Homeward,
}

/// All of a parcel but its tables.
#[derive(Serialize, Deserialize)]
pub struct ParcelLabel {
    pub direction: Direction,
    /// That of the fork's escrow.
    pub ticket: Uuid,
    pub world: Id,
    pub name: Option<Text>,
    pub purpose: Text,
    pub narrowing: Narrowing,
    /// On the way back, only those that were written to.
    pub systems: BTreeMap<Text, Access>,
    pub money: Amounts,
    pub stream: Stream,
    /// The record of a Run, which is paused unless it has succeeded.
    pub run: Option<RunRecord>,
    pub receipts: Receipts,
    /// The number from which the other host counts its own receipts.
    pub first_receipt: u64,
}

/// What a world's scripts have left.
pub enum ScriptState {
    AtRest(Arc<Interpreter>),
    Paused(Box<Machine>),
}

impl ScriptState {
    pub fn variables(&self) -> &Table {
        match self {
            Self::AtRest(interpreter) => interpreter.scope(),
            Self::Paused(machine) => machine.scope(),
        }
    }
}

/// What the changes in a parcel start from.
#[derive(Default)]
pub struct Departure {
    pub slots: Slots,
    pub variables: Table,
}

/// What a parcel's changes come to. The systems have yet to admit their states.
pub struct Arrival {
    /// A slot for each system in the parcel, whose basis is its state at the departure.
    pub slots: Slots,
    pub reads: ReadSet,
    pub script: ScriptState,
}

/// What a host must know in order to write and read parcels.
pub struct Packer<'a> {
    pub types: Types<'a>,
    pub language: &'a Language,
    pub meter: &'a Meter,
}

impl Packer<'_> {
    /// The parcel of what has changed since `departure` in the systems that `label` lists.
    pub fn write(
        &self,
        label: ParcelLabel,
        world: &WorldState,
        script: &ScriptState,
        reads: &ReadSet,
        departure: &Departure,
    ) -> Result<Vec<u8>> {
        let [variables, rest] = match script {
            ScriptState::AtRest(interpreter) => interpreter.image(),
            ScriptState::Paused(machine) => {
                let image = machine.image()?;
                // One that an earlier release has paused could never be unpacked.
                Machine::from_foreign_image(&image, &self.compiler())?;
                image
            }
        };
        let mut tables = Vec::from(changes(layers::VARIABLES, &departure.variables, &variables));
        tables.push((layers::INTERPRETER.into(), rest));
        for name in label.systems.keys() {
            let system = self.types.system(name)?;
            let slot = world.slot(system)?;
            let before = self.table_at(departure, system)?;
            let after = self.types.table_of(system, &slot.head)?;
            tables.extend(changes(&layers::head(name), &before, &after));
            if label.direction == Direction::Homeward {
                tables.push((layers::marks(name), slot.marks.clone()));
            }
        }
        for (system, reads) in reads.iter() {
            let name = self.types.catalog.name(system);
            tables.push((layers::read_keys(name), reads.keys.clone()));
            tables.push((layers::read_prefixes(name), reads.prefixes.clone()));
            tables.push((layers::read_fields(name), reads.fields.clone()));
        }
        container::write(label, &tables, self.types, self.meter)
    }

    /// Checks a parcel's version and checksum, and reads its label.
    pub fn open<'b>(&self, bytes: &'b [u8]) -> Result<SealedParcel<'b>> {
        let parcel = SealedParcel::parse(bytes, self.meter).map_err(about_parcel)?;
        let label = &parcel.label;
        if label.stream.is_stuck() || label.money.values().any(|amount| *amount <= 0) {
            return Err(about_parcel(corrupt("its label is malformed")));
        }
        Ok(parcel)
    }

    /// Applies a parcel's changes to `departure`.
    pub fn read(&self, parcel: &SealedParcel, departure: &Departure) -> Result<Arrival> {
        self.arrival(parcel, departure).map_err(about_parcel)
    }

    fn arrival(&self, parcel: &SealedParcel, departure: &Departure) -> Result<Arrival> {
        let tables = parcel.tables(self.types, self.meter)?;
        let layer = |name: &str| tables.get(name).cloned().unwrap_or_default();
        let catalog = self.types.catalog;
        let mut slots = Slots(vec![None; catalog.len()]);
        for (name, &access) in &parcel.label.systems {
            let system = catalog.require(name).map_err(|error| {
                error
                    .with_hint("give this host the system, or leave it out of the fork's `systems`")
            })?;
            let mut slot = Slot::new(self.state(system, &tables, departure)?, 0, access);
            slot.marks = layer(&layers::marks(name));
            if let Some(former) = departure.slots.get(system) {
                slot.base = former.head.clone();
            }
            slots.0[system] = Some(slot);
        }
        let variables = changed(layers::VARIABLES, &departure.variables, &tables);
        let image = [variables, layer(layers::INTERPRETER)];
        let run = parcel.label.run.as_ref();
        let script = if run.is_some_and(|run| !run.has_succeeded()) {
            ScriptState::Paused(Machine::from_foreign_image(&image, &self.compiler())?.into())
        } else {
            ScriptState::AtRest(Interpreter::from_foreign_image(&image, &self.compiler())?.into())
        };
        Ok(Arrival {
            slots,
            reads: self.reads(&tables, departure)?,
            script,
        })
    }

    fn reads(&self, tables: &Tables, departure: &Departure) -> Result<ReadSet> {
        let layer = |name: String| tables.get(&name).cloned().unwrap_or_default();
        let mut reads = ReadSet::default();
        let mut bytes = 0_usize;
        for (system, _) in departure.slots.iter().filter(|(_, slot)| slot.is_table()) {
            let name = self.types.catalog.name(system);
            let prefixes = layer(layers::read_prefixes(name));
            let fields = layer(layers::read_fields(name));
            // Each prefix gets a copy of its exempt keys, however many share them here.
            for (_, exempt) in prefixes.iter().chain(fields.iter()) {
                bytes = bytes.saturating_add(Shape::require(exempt)?.bytes());
            }
            let keys = layer(layers::read_keys(name));
            *reads.of_system(system) = SystemReads {
                keys,
                prefixes,
                fields,
            };
        }
        self.meter.require(bytes.saturating_mul(4))?;
        Ok(reads)
    }

    fn state(&self, system: usize, tables: &Tables, departure: &Departure) -> Result<State> {
        let catalog = self.types.catalog;
        if catalog.is_shared(system) {
            let message = format!("`{}` is shared, and cannot travel", catalog.name(system));
            return Err(Error::new(Code::SharedSystem, message));
        }
        let layer = layers::head(catalog.name(system));
        for (_, value) in tables.get(&layer).into_iter().flat_map(Table::iter) {
            self.meter.admit_data(value, "a system holds only data")?;
        }
        let table = changed(&layer, &self.table_at(departure, system)?, tables);
        self.types.state_of(system, &table)
    }

    /// An embedder's system is one value, and always travels whole.
    fn table_at(&self, departure: &Departure, system: usize) -> Result<Table> {
        match departure.slots.get(system).filter(|slot| slot.is_table()) {
            Some(slot) => self.types.table_of(system, &slot.head),
            None => Ok(Table::default()),
        }
    }

    fn compiler(&self) -> Compiler<'_> {
        Compiler::within(self.language, self.meter.share())
    }
}

/// The two layers that make `after` of `before`: the entries to set, and the keys to remove.
fn changes(layer: &str, before: &Table, after: &Table) -> [(String, Table); 2] {
    let mut set = Table::default();
    let mut removed = Table::default();
    if before.len() == 0 {
        set = after.clone();
    } else {
        for (key, _, value) in before.changes(after) {
            match value {
                Some(value) => set.insert(key.clone(), value.clone()),
                None => removed.insert(key.clone(), Value::Unit),
            }
        }
    }
    [(layer.into(), set), (layers::removed(layer), removed)]
}

/// `before` with what [`changes`] wrote. Each other value stays the very same.
fn changed(layer: &str, before: &Table, tables: &Tables) -> Table {
    if before.len() == 0 {
        return tables.get(layer).cloned().unwrap_or_default();
    }
    let entries = |layer: &str| tables.get(layer).into_iter().flat_map(Table::iter);
    let mut after = before.clone();
    for (key, _) in entries(&layers::removed(layer)) {
        after.remove(key);
    }
    for (key, value) in entries(layer) {
        after.insert(key.clone(), value.clone());
    }
    after
}

/// An error of reading, in words about a parcel and not a home.
pub fn about_parcel(error: Error) -> Error {
    let error = match error.code() {
        Code::HomeCorrupt => Error::new(Code::BadFile, error.message())
            .with_hint("nothing was changed; give the very bytes that `pack` gave"),
        _ => error,
    };
    error.about("the parcel")
}
