//! Works out what one commit must write, by comparing with a mirror of what is stored.

use std::collections::BTreeMap;
use std::ops::Range;

use fjall::Slice;
use serde_bytes::ByteBuf;

use super::disk::{Batch, Disk};
use super::history::HistoryWriter;
use super::keys;
use super::layers::{self, Layers};
use super::objects::Objects;
use super::records::{Header, LedgerTotals, OpenWorld, StoredLife, StoredSlot, decode, encode};
use super::types::Types;
use super::writer::{StoredTable, ValueWriter};
use crate::error::Result;
use crate::interp::Machine;
use crate::limits::Watchdog;
use crate::value::{Data, Table, Text, Value};
use crate::worlds::systems;
use crate::worlds::{Accounts, Entry, EntryState, Id, Receipt, Receipts, Tree, WorldState};

/// What the disk holds of one root. Its tables share their memory with the worlds.
#[derive(Default)]
pub struct RootMirror {
    /// Those that are open.
    pub worlds: BTreeMap<Id, MirroredWorld>,
    pub accounts: Accounts,
    /// The fork that was stored last. The next is often like it.
    last_fork: Option<Id>,
}

pub struct MirroredWorld {
    pub parent: Option<Id>,
    pub header: Slice,
    pub layers: Layers,
    pub based_at: u64,
    /// The ids of the commits that are kept.
    pub history: Range<u64>,
    /// Whether it is the world of a Run that has not ended, which has no history.
    pub is_running: bool,
}

/// What a root asks to have stored.
pub struct CommitRequest<'a> {
    pub root: &'a Tree,
    pub types: Types<'a>,
    pub entries: &'a [Entry],
    pub receipts: &'a Receipts,
    /// How many commits of each world's history are kept.
    pub history_len: u64,
    pub watchdog: Option<&'a Watchdog>,
}

/// What each world of a commit becomes. One that is settled is no longer mirrored.
type ChangedWorlds = BTreeMap<Id, Option<MirroredWorld>>;

impl RootMirror {
    pub fn commit(&mut self, disk: &mut Disk, request: &CommitRequest) -> Result<()> {
        let (mut batch, changed) = self.draft(disk, request)?;
        let root = request.root.name.as_str();
        let accounts = request.root.ledger.accounts();
        self.add_money(&mut batch, root, &accounts)?;
        for (&number, receipt) in request.receipts {
            let key = keys::numbered(&keys::receipts(root), number);
            batch.rows.insert(key, Some(encode(receipt)?));
            if let Some(delivery) = receipt.as_delivery() {
                let key = keys::delivery(root, &receipt.key);
                batch.rows.insert(key, Some(encode(&(number, delivery))?));
            }
        }

        if let Err(error) = disk.write(batch) {
            // A world must stay readable and exportable on a disk that takes no more.
            let can_wait = accounts.has_totals_of(&self.accounts)
                && request.receipts.values().all(Receipt::is_foldable)
                && self.has_only_looked(&changed)?;
            return if can_wait { Ok(()) } else { Err(error) };
        }
        self.accounts = accounts;
        for (id, world) in changed {
            let Some(world) = world else {
                self.worlds.remove(&id);
                continue;
            };
            if world.parent.is_some() {
                self.last_fork = Some(id);
            }
            self.worlds.insert(id, world);
        }
        Ok(())
    }

    /// The rows and the objects of the request's worlds.
    fn draft(&self, disk: &Disk, request: &CommitRequest) -> Result<(Batch, ChangedWorlds)> {
        let objects = Objects::new(disk.database());
        let mut draft = Draft {
            mirror: self,
            request,
            objects: &objects,
            writer: ValueWriter::new(&objects, request.types, request.watchdog),
            batch: Batch::default(),
            changed: ChangedWorlds::new(),
            number: disk.next_commit(),
        };
        for entry in request.entries {
            draft.add(entry)?;
        }
        let (mut batch, changed) = draft.finish();
        batch.objects = objects.into_added();
        Ok((batch, changed))
    }

    fn add_money(&self, batch: &mut Batch, root: &str, accounts: &Accounts) -> Result<()> {
        if !accounts.has_totals_of(&self.accounts) {
            let totals = encode(&LedgerTotals {
                minted: accounts.minted.clone(),
                spent: accounts.spent.clone(),
            })?;
            batch.rows.insert(keys::ledger(root), Some(totals));
        }
        for world in self.accounts.changed_anchors(accounts) {
            let row = accounts.anchored.get(&world).map(encode).transpose()?;
            batch.rows.insert(keys::wallet(root, world), row);
        }
        Ok(())
    }

    /// Whether the worlds have changed only in their reads and in their notes on real folders.
    fn has_only_looked(&self, changed: &ChangedWorlds) -> Result<bool> {
        for (id, new) in changed {
            let (Some(old), Some(new)) = (self.worlds.get(id), new) else {
                return Ok(false);
            };
            // A change to a file would have added to the history, but a Run has none.
            let has_same_files = !new.is_running && old.history == new.history;
            if !has_same_files || without_looks(old)? != without_looks(new)? {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

/// A world's header without its reads and its `fs`.
fn without_looks(world: &MirroredWorld) -> Result<Slice> {
    let mut header: Header = decode(&world.header)?;
    if let StoredLife::Open(open) = &mut header.life {
        open.layers.retain(|name, _| !layers::is_reads(name));
        open.layers.remove(&layers::head("fs"));
        // A world that is older than a system gets an empty one whenever it is opened.
        open.built_in = None;
        for (name, _) in &systems::all()[systems::ADDED] {
            if !open.layers.contains_key(&layers::head(name)) {
                open.systems.remove(name);
            }
        }
        if let Some(slot) = open.systems.get_mut(&Text::from("fs")) {
            slot.versions.head = 0;
        }
    }
    header.to_row()
}

struct Draft<'a> {
    mirror: &'a RootMirror,
    request: &'a CommitRequest<'a>,
    objects: &'a Objects<'a>,
    writer: ValueWriter<'a>,
    batch: Batch,
    changed: ChangedWorlds,
    /// The commit's number in the store.
    number: u64,
}

impl Draft<'_> {
    fn finish(self) -> (Batch, ChangedWorlds) {
        (self.batch, self.changed)
    }

    fn add(&mut self, entry: &Entry) -> Result<()> {
        let old = self.mirror.worlds.get(&entry.id);
        let root = self.request.root.name.as_str();
        let is_running = entry.run.as_ref().is_some_and(|run| !run.has_succeeded());
        let layers = match &entry.state {
            EntryState::Open(world, savepoint) => {
                self.layers(entry, world, savepoint.as_deref())?
            }
            EntryState::Settled(_) => Layers::new(),
        };
        let mut history = HistoryWriter::new(root, entry.id, old, &mut self.batch);
        match &entry.state {
            EntryState::Open(..) if is_running => {}
            EntryState::Open(world, _) => {
                let capacity = self.request.history_len;
                history.record(self.objects, world.stamp(), &layers, capacity)?;
            }
            EntryState::Settled(_) => history.keep_last(0),
        }
        let history = history.kept();
        let bases = |layers| layers::trees(layers, layers::system_of_base);
        let based_at = match old {
            Some(old) if bases(&old.layers) == bases(&layers) => old.based_at,
            _ => self.number,
        };

        let life = match &entry.state {
            EntryState::Settled(descriptor) => {
                StoredLife::Settled(self.item(descriptor.clone().into())?)
            }
            EntryState::Open(world, savepoint) => StoredLife::Open(Box::new(OpenWorld {
                lineage: world.lineage(),
                purpose: world.purpose().clone(),
                narrowing: world.policy().narrowing.clone(),
                systems: self.slots(world),
                built_in: Some(systems::COUNT),
                authors: world.authors().clone(),
                proposal: world.held_proposal().cloned(),
                stream: savepoint.as_ref().map(|_| world.stream().clone()),
                escrow: world.escrow().cloned(),
                layers: BTreeMap::from_iter(
                    layers.iter().map(|(name, it)| (name.clone(), it.tree)),
                ),
                based_at,
                history: history.clone(),
            })),
        };
        let is_open = matches!(life, StoredLife::Open(_));
        let header = Header {
            name: entry.name.clone(),
            id: entry.id,
            parent: entry.parent,
            run: self.item(Data::from_serde(&entry.run)?.0)?,
            life,
        };
        let header = header.to_row()?;
        if old.is_none_or(|old| old.header != header) {
            let key = keys::header(root, &entry.name);
            self.batch.rows.insert(key, Some(header.clone()));
        }
        let world = MirroredWorld {
            parent: entry.parent,
            header,
            layers,
            based_at,
            history,
            is_running,
        };
        self.changed.insert(entry.id, is_open.then_some(world));
        Ok(())
    }

    fn item(&mut self, value: Value) -> Result<ByteBuf> {
        Ok(self.writer.write_owned(value)?.to_vec().into())
    }

    fn slots(&self, world: &WorldState) -> BTreeMap<Text, StoredSlot> {
        let mut slots = BTreeMap::new();
        for (system, slot) in world.slots().iter() {
            let stored = StoredSlot {
                versions: slot.versions,
                access: slot.access,
                following: slot.following,
                status: slot.status,
            };
            slots.insert(self.request.types.catalog.name(system).clone(), stored);
        }
        slots
    }

    /// The tables of a world. Variables come first, since what a system gets is most often a variable's value.
    fn tables(
        &self,
        entry: &Entry,
        world: &WorldState,
        savepoint: Option<&Machine>,
    ) -> Result<Vec<(String, Table)>> {
        let types = self.request.types;
        let [variables, interpreter] = world.interpreter().image();
        let mut tables = vec![
            (layers::VARIABLES.into(), variables),
            (layers::INTERPRETER.into(), interpreter),
        ];
        if let Some(machine) = savepoint {
            let [variables, machine] = machine.image()?;
            tables.push((layers::SAVED_VARIABLES.into(), variables));
            tables.push((layers::SAVED_MACHINE.into(), machine));
        }
        for (system, slot) in world.slots().iter() {
            let name = types.catalog.name(system);
            if world.parent().is_some() {
                tables.push((layers::base(name), types.table_of(system, &slot.base)?));
            }
            tables.push((layers::head(name), types.table_of(system, &slot.head)?));
            tables.push((layers::marks(name), slot.marks.clone()));
        }
        for (system, reads) in entry.reads.iter() {
            let name = types.catalog.name(system);
            tables.push((layers::read_keys(name), reads.keys.clone()));
            tables.push((layers::read_prefixes(name), reads.prefixes.clone()));
            tables.push((layers::read_fields(name), reads.fields.clone()));
        }
        tables.retain(|(_, table)| table.len() > 0);
        Ok(tables)
    }

    fn layers(
        &mut self,
        entry: &Entry,
        world: &WorldState,
        savepoint: Option<&Machine>,
    ) -> Result<Layers> {
        let known = [Some(entry.id), entry.parent].map(|id| self.mirror.worlds.get(&id?));
        let known = known.into_iter().flatten().flat_map(|world| &world.layers);
        let heads = known.filter(|(name, _)| layers::system_of_head(name).is_some());
        self.writer.systems = heads.map(|(_, head)| head.clone()).collect();

        let mut own = Layers::new();
        for (name, table) in self.tables(entry, world, savepoint)? {
            let describe = |key: &Text, value: &Value| {
                let variable = match savepoint {
                    Some(machine) => machine.variable_holding(value),
                    None => world.interpreter().variable_holding(value),
                };
                match (layers::system_of(&name), variable) {
                    (Some(system), _) => format!("{key:?} in `{system}`"),
                    (None, Some(variable)) => format!("the variable `{variable}`"),
                    (None, None) => "a local or captured variable".into(),
                }
            };
            let starts = self.starts(entry, &name, &table, &own);
            let tree = self.writer.write_table(&table, &starts, &describe)?;
            own.insert(name, StoredTable { table, tree });
        }
        Ok(own)
    }

    /// The stored tables of which the layer `name`, which is now `table`, may be a changed copy.
    fn starts(&self, entry: &Entry, name: &str, table: &Table, own: &Layers) -> Vec<StoredTable> {
        let stored = |id: Id| self.mirror.worlds.get(&id).map(|world| &world.layers);
        let parent = entry.parent.and_then(|id| match self.changed.get(&id) {
            Some(changed) => changed.as_ref().map(|world| &world.layers),
            None => stored(id),
        });
        let old_layers = stored(entry.id);
        let old = old_layers.and_then(|layers| layers.get(name));
        let origin = layers::origin(name, own, parent);
        if let Some(base) = origin
            && layers::system_of_head(name).is_some()
        {
            let old_base = old_layers.and_then(|layers| layers::origin(name, layers, None));
            let old = old.filter(|old| keeps_items_of_base(old, table, old_base, base));
            return old.into_iter().chain([base]).cloned().collect();
        }
        let mut starts = Vec::from_iter(old.into_iter().chain(origin));
        // A fork that is merged may already hold what its parent becomes, and a new one what the last did.
        let mut others = Vec::from_iter(self.request.entries.iter().map(|other| other.id));
        others.extend(self.mirror.last_fork.filter(|_| old_layers.is_none()));
        others.retain(|&id| id != entry.id && Some(id) != entry.parent);
        starts.extend(others.into_iter().filter_map(|id| stored(id)?.get(name)));
        starts.into_iter().cloned().collect()
    }
}

/// Whether changing the `old` head into the `new` leaves the basis's very items wherever the fork
/// has the basis's very values. That is how a fork that is read back knows which keys it has replaced.
fn keeps_items_of_base(
    old: &StoredTable,
    new: &Table,
    old_base: Option<&StoredTable>,
    base: &StoredTable,
) -> bool {
    let is_base_same = old_base.is_some_and(|old_base| old_base.table.is(&base.table));
    is_base_same
        && old.table.changes(new).all(|(key, _, value)| {
            let pair = value.zip(base.table.get(key));
            pair.is_none_or(|(value, in_base)| value.is_scalar() || !value.is(in_base))
        })
}
