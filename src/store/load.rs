//! Reads the worlds of one root back into memory.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use fjall::Slice;

use super::commit::{MirroredWorld, RootMirror};
use super::database::{Database, Rows};
use super::layers::{self, Layers};
use super::objects::Objects;
use super::reader::ValueReader;
use super::records::{Header, LedgerTotals, OpenWorld, StoredLife, decode};
use super::types::Types;
use super::writer::StoredTable;
use super::{corrupt, keys};
use crate::error::Result;
use crate::interp::{Compiler, Interpreter, Language, Machine};
use crate::value::{Data, Text};
use crate::worlds::{Descriptor, Id, Kept, Node, Owner, Paused, Policy, ReadSet, RunRecord};
use crate::worlds::{Slot, Status, Stream, SystemReads, Tree, WorldState, systems};

/// What a host gives the worlds that it opens.
pub struct Setting<'a> {
    pub root: &'a Arc<Tree>,
    pub language: &'a Language,
    /// The root world's.
    pub policy: &'a Arc<Policy>,
    pub seed: u64,
}

/// Puts the worlds and the money of `rows` into the root of `setting`.
pub fn load(
    database: &Database,
    types: Types,
    rows: &Rows,
    setting: &Setting,
) -> Result<RootMirror> {
    let objects = Objects::new(database);
    let mut loader = Loader {
        setting,
        types,
        rows,
        compiler: Compiler::new(setting.language),
        reader: ValueReader::new(&objects, types, None),
        mirror: RootMirror::default(),
    };
    // Variables may hold the id of any world, so all get their place before any gets its state.
    for (node, world) in loader.plant_all()? {
        loader.fill(&node, world)?;
    }
    loader.restore_money()?;
    let receipts = keys::receipts(&setting.root.name);
    if let Some(last) = database.scan(&receipts).next_back() {
        let next = keys::number_of(&last?.0).saturating_add(1);
        setting.root.receipts.continue_from(next);
    }
    Ok(loader.mirror)
}

/// The header of an open world, as read and as stored.
struct Unloaded {
    name: Text,
    id: Id,
    run: Option<RunRecord>,
    open: Box<OpenWorld>,
    header: Slice,
}

struct Loader<'a> {
    setting: &'a Setting<'a>,
    types: Types<'a>,
    rows: &'a Rows,
    compiler: Compiler<'a>,
    reader: ValueReader<'a>,
    mirror: RootMirror,
}

impl<'a> Loader<'a> {
    fn under(&self, prefix: &[u8]) -> impl Iterator<Item = (&'a Slice, &'a Slice)> + use<'a> {
        let keys = keys::under(prefix);
        self.rows
            .range(Slice::from(keys.start)..Slice::from(keys.end))
    }

    fn restore_money(&mut self) -> Result<()> {
        let root = self.setting.root;
        let main = root.named(Tree::MAIN);
        let main = main.map_err(|_| corrupt("a root has no first world"))?;
        if let Some(row) = self.rows.get(&keys::ledger(&root.name)[..]) {
            let totals: LedgerTotals = decode(row)?;
            self.mirror.accounts.minted = totals.minted;
            self.mirror.accounts.spent = totals.spent;
        }
        for (key, row) in self.under(&keys::wallets(&root.name)) {
            let world = Id(keys::number_of(key));
            self.mirror.accounts.anchored.insert(world, decode(row)?);
        }
        // What a settled world or a stopped Run held goes to the nearest world that can use it.
        let nodes = &self.reader.worlds;
        let heir = |id| {
            let line = std::iter::successors(nodes.get(&id), |node| nodes.get(&node.parent?));
            let mut line = line.take(nodes.len());
            let able = line.find(|node| node.status() == Status::Open && !node.is_running());
            able.unwrap_or(&main).id
        };
        root.ledger.restore(self.mirror.accounts.clone(), heir);
        Ok(())
    }

    /// Gives the open worlds, each before its children.
    fn plant_all(&mut self) -> Result<Vec<(Arc<Node>, Unloaded)>> {
        let mut children = BTreeMap::<Option<Id>, Vec<Unloaded>>::new();
        for (_, row) in self.under(&keys::headers(&self.setting.root.name)) {
            let header: Header = decode(row)?;
            let run = Data(self.reader.read(&header.run)?).to().map_err(corrupt)?;
            match header.life {
                StoredLife::Settled(descriptor) => {
                    let descriptor = Descriptor::from_value(&self.reader.read(&descriptor)?)
                        .ok_or_else(|| corrupt("a descriptor cannot be read"))?;
                    let node = Node::settled(descriptor);
                    node.set_run(run);
                    self.setting.root.set_name(&header.name, Some(node.clone()));
                    self.reader.worlds.insert(header.id, node);
                }
                StoredLife::Open(open) => {
                    children.entry(header.parent).or_default().push(Unloaded {
                        name: header.name,
                        id: header.id,
                        run,
                        open,
                        header: row.clone(),
                    });
                }
            }
        }
        let mut planted = Vec::new();
        let mut parents = vec![None::<Arc<Node>>];
        while let Some(parent) = parents.pop() {
            let id = parent.as_ref().map(|node| node.id);
            let mut siblings = children.remove(&id).unwrap_or_default();
            // Going back in time, each basis is a small change from the one that was read before it.
            siblings.sort_by_key(|world| Reverse(world.open.based_at));
            for world in siblings {
                let node = self.plant(&world, parent.as_ref())?;
                self.reader.worlds.insert(node.id, node.clone());
                parents.push(Some(node.clone()));
                planted.push((node, world));
            }
        }
        if children.is_empty() {
            Ok(planted)
        } else {
            Err(corrupt("a world has no parent"))
        }
    }

    fn plant(&self, world: &Unloaded, parent: Option<&Arc<Node>>) -> Result<Arc<Node>> {
        let setting = self.setting;
        let seed = match parent {
            Some(_) => Stream::seed_of(setting.seed, &world.name),
            None => setting.seed,
        };
        let kept = Kept {
            id: world.id,
            lineage: world.open.lineage,
            purpose: &world.open.purpose,
            narrowing: &world.open.narrowing,
            stream: Stream::seeded(seed),
        };
        let node = WorldState::plant_kept(setting.root, setting.policy, &world.name, parent, kept)?;
        node.set_run(world.run.clone());
        Ok(node)
    }

    fn layers(&mut self, node: &Node, open: &OpenWorld) -> Result<Layers> {
        let memory_pool = node.committed(Owner::Host)?.policy().memory_pool.clone();
        let _entered = memory_pool.enter();
        let parent = node.parent.and_then(|id| self.mirror.worlds.get(&id));
        let mut own = Layers::new();
        for (name, &tree) in &open.layers {
            let origin = layers::origin(name, &own, parent.map(|parent| &parent.layers));
            // A basis may lie far behind the parent, and near that of another fork.
            let table = match origin.filter(|_| layers::system_of_base(name).is_none()) {
                Some(origin) => self.reader.table_from(origin, tree)?,
                None => self.reader.table(tree)?,
            };
            own.insert(name.clone(), StoredTable { table, tree });
        }
        Ok(own)
    }

    fn fill(&mut self, node: &Arc<Node>, unloaded: Unloaded) -> Result<()> {
        let open = *unloaded.open;
        let layers = self.layers(node, &open)?;
        let layer = |name: &str| layers.get(name).cloned().unwrap_or_default().table;
        let mut world = node.check_out(Owner::Host)?;
        let mut reads = ReadSet::default();
        for (name, stored) in open.systems {
            let system = self.types.system(&name)?;
            let [base, head] = [layers::base(&name), layers::head(&name)];
            let is_unchanged =
                node.parent.is_none() || open.layers.get(&base) == open.layers.get(&head);
            let head = self.types.state_of(system, &layer(&head))?;
            let base = if is_unchanged {
                head.clone()
            } else {
                self.types.state_of(system, &layer(&base))?
            };
            let slot = Slot {
                head,
                base,
                versions: stored.versions,
                marks: layer(&layers::marks(&name)),
                access: stored.access,
                following: stored.following,
                status: stored.status,
            };
            world.restore_slot(system, slot);
            *reads.of_system(system) = SystemReads {
                keys: layer(&layers::read_keys(&name)),
                prefixes: layer(&layers::read_prefixes(&name)),
                fields: layer(&layers::read_fields(&name)),
            };
        }
        node.add_reads(&reads);
        world.restore_proposal(open.proposal, open.authors);
        match node.hosted().and_then(|hosted| hosted.parent.clone()) {
            None => world.open_systems()?,
            Some(parent) => {
                let first_unknown = open.built_in.unwrap_or(systems::ADDED.start);
                let parent = parent.committed(Owner::Host)?;
                world.open_added_systems(first_unknown, parent.slots());
            }
        }
        let image = [layers::VARIABLES, layers::INTERPRETER].map(layer);
        world.set_interpreter(Arc::new(Interpreter::from_image(&image, &self.compiler)?));
        let mut paused = None;
        if let Some(stream) = open.stream {
            let image = [layers::SAVED_VARIABLES, layers::SAVED_MACHINE].map(layer);
            *world.stream_mut() = stream;
            paused = Some(Paused::of_run(Machine::from_image(&image, &self.compiler)?));
        }
        world.set_escrow(open.escrow);
        world.check_in(paused, None)?;
        let mirrored = MirroredWorld {
            parent: node.parent,
            header: unloaded.header,
            layers,
            based_at: open.based_at,
            history: open.history,
            is_running: node.is_running(),
        };
        self.mirror.worlds.insert(node.id, mirrored);
        Ok(())
    }
}
