//! Reads the worlds of one root back into memory.

use std::collections::BTreeMap;
use std::sync::Arc;

use fjall::Slice;
use foldhash::HashMap;

use super::commit::{Mirror, Stored};
use super::database::Records;
use super::layers::{self, Layers};
use super::records::{self, Header, Key, Life, Open, decode};
use super::values::Types;
use super::{Home, corrupt};
use crate::error::Result;
use crate::interp::{Compiler, Interpreter, Language, Machine};
use crate::value::{Data, Table, Text, Value};
use crate::worlds::{
    Descriptor, Id, Kept, Node, Owner, Paused, Policy, ReadSet, RunRecord, Slot, Status, Stream,
    SystemReads, Tree, WorldState,
};

/// The bytes of the shortest record that is worth looking for again.
const MIN_SHARED: usize = 512;

/// What a host gives the worlds that it opens.
pub struct Setting<'a> {
    pub root: &'a Arc<Tree>,
    pub language: &'a Language,
    /// The root world's.
    pub policy: &'a Arc<Policy>,
    pub seed: u64,
}

impl Home {
    /// Starts to keep a root, and gives its first world if it has been kept before.
    pub fn load(&self, setting: &Setting) -> Result<Option<Arc<Node>>> {
        let (mut state, name) = (self.state.lock(), setting.root.name.as_str());
        let mut mirror = Mirror::default();
        let node = state.unread.get(name).map(|records| {
            let types = Types {
                catalog: &setting.root.catalog,
                codecs: &self.codecs,
            };
            Loader {
                setting,
                types,
                records,
                compiler: Compiler::new(setting.language),
                nodes: HashMap::default(),
            }
            .load(&mut mirror)
        });
        let node = node.transpose().map_err(|error| error.about("the home"))?;
        state.unread.remove(name);
        state.mirrors.insert(name.into(), mirror);
        Ok(node)
    }
}

/// An open world that has its place in the tree, with its header as read and as stored.
type Planted<'a> = (Arc<Node>, Box<Open>, &'a Slice);

struct Loader<'a> {
    setting: &'a Setting<'a>,
    types: Types<'a>,
    records: &'a Records,
    compiler: Compiler<'a>,
    nodes: HashMap<Id, Arc<Node>>,
}

impl<'a> Loader<'a> {
    fn under(&self, prefix: Vec<u8>) -> impl Iterator<Item = (&'a [u8], &'a Slice)> + use<'a> {
        let from = self.records.range(Slice::from(&prefix[..])..);
        from.map_while(move |(key, record)| Some((key.strip_prefix(&prefix[..])?, record)))
    }

    fn load(mut self, mirror: &mut Mirror) -> Result<Arc<Node>> {
        let root = self.setting.root;
        // Variables may hold the id of any world, so all get their place before any gets its state.
        for (node, open, header) in self.plant_all()? {
            let parent = node.parent.and_then(|parent| mirror.worlds.get(&parent));
            let layers = self.layers(&node, &open, parent.map(|parent| &parent.layers))?;
            self.fill(&node, *open, &layers)?;
            mirror.worlds.insert(
                node.id,
                Stored {
                    parent: node.parent,
                    header: header.to_vec(),
                    layers,
                },
            );
        }
        let main = root
            .named(Tree::MAIN)
            .map_err(|_| corrupt("a root has no first world"))?;
        if let Some(accounts) = self.records.get(&Key::ledger(&root.name)[..]) {
            mirror.accounts = decode(accounts)?;
        }
        // What a settled world or a stopped Run held goes to the nearest world that can use it.
        let heir = |id| {
            let line =
                std::iter::successors(self.nodes.get(&id), |node| self.nodes.get(&node.parent?));
            line.take(self.nodes.len())
                .find(|node| node.status() == Status::Open && !node.is_running())
                .unwrap_or(&main)
                .id
        };
        root.ledger.restore(mirror.accounts.clone(), heir);
        let last_receipt = self
            .under(Key::receipts(&root.name))
            .last()
            .map(|(key, _)| Key::receipt_number(key));
        root.next_receipt.store(
            last_receipt.map_or(0, |last| last + 1),
            std::sync::atomic::Ordering::Relaxed,
        );
        mirror.weight = self
            .records
            .values()
            .map(|record| records::weight(record))
            .sum();
        Ok(main)
    }

    /// Gives the open worlds, each before its children.
    fn plant_all(&mut self) -> Result<Vec<Planted<'a>>> {
        let (root, mut children) = (self.setting.root, BTreeMap::<_, Vec<_>>::new());
        for (_, record) in self.under(Key::header(&root.name, "")) {
            let Header {
                name,
                id,
                parent,
                note,
                life,
            } = decode(record)?;
            let run = self.types.read(note, &self.nodes)?.unwrap_or_default();
            let run: Option<RunRecord> = Data(run).to().map_err(corrupt)?;
            match life {
                Life::Open(open) => children
                    .entry(parent)
                    .or_default()
                    .push((name, id, run, open, record)),
                Life::Settled { descriptor, .. } => {
                    let descriptor = self
                        .types
                        .read(descriptor, &self.nodes)?
                        .unwrap_or_default();
                    let descriptor = Descriptor::from_value(&descriptor)
                        .ok_or_else(|| corrupt("a descriptor cannot be read"))?;
                    let node = Node::settled(descriptor);
                    node.set_run(run);
                    root.set_name(&name, Some(node.clone()));
                    self.nodes.insert(id, node);
                }
            }
        }
        let (mut planted, mut parents) = (Vec::new(), vec![None::<Arc<Node>>]);
        while let Some(parent) = parents.pop() {
            for (name, id, run, open, record) in children
                .remove(&parent.as_ref().map(|node| node.id))
                .unwrap_or_default()
            {
                let node = self.plant(&name, id, &open, parent.as_ref())?;
                node.set_run(run);
                self.nodes.insert(id, node.clone());
                parents.push(Some(node.clone()));
                planted.push((node, open, record));
            }
        }
        if children.is_empty() {
            Ok(planted)
        } else {
            Err(corrupt("a world has no parent"))
        }
    }

    fn plant(
        &self,
        name: &Text,
        id: Id,
        open: &Open,
        parent: Option<&Arc<Node>>,
    ) -> Result<Arc<Node>> {
        let Setting {
            root, policy, seed, ..
        } = *self.setting;
        let stream = Stream::seeded(if parent.is_some() {
            Stream::seed_of(seed, name)
        } else {
            seed
        });
        let kept = Kept {
            id,
            lineage: open.lineage,
            purpose: &open.purpose,
            narrowing: &open.narrowing,
            stream,
        };
        WorldState::plant_kept(root, policy, name, parent, kept)
    }

    fn layers(&self, node: &Node, open: &Open, parent: Option<&Layers>) -> Result<Layers> {
        let bases = open
            .systems
            .keys()
            .filter(|_| parent.is_some())
            .map(|system| layers::base(system));
        let heads = open.systems.keys().map(|system| layers::head(system));
        let reads = open.systems.keys().flat_map(|system| {
            [layers::read_keys, layers::read_prefixes, layers::marks].map(|layer| layer(system))
        });
        let saved = open
            .stream
            .iter()
            .flat_map(|_| [layers::SAVED_VARIABLES, layers::SAVED_MACHINE]);
        let interpreter = [layers::VARIABLES, layers::INTERPRETER]
            .into_iter()
            .chain(saved)
            .map(String::from);
        let (memory_pool, mut own) = (
            node.committed(Owner::Host)?.policy().memory_pool.clone(),
            Layers::new(),
        );
        let _entered = memory_pool.enter();
        for name in bases.chain(heads).chain(reads).chain(interpreter) {
            let mut table = layers::beneath(&name, &own, parent);
            self.apply(
                Key::layer(&self.setting.root.name, node.id, &name),
                &mut table,
            )?;
            own.insert(name, table);
        }
        Ok(own)
    }

    /// Puts the records of one layer into `table`. Large values that were shared become so again. That
    /// must not reach across layers, where one and the same value means that there is no record.
    fn apply(&self, layer: Vec<u8>, table: &mut Table) -> Result<()> {
        let mut large = HashMap::<&[u8], Option<Value>>::default();
        for (plain_key, record) in self.under(layer) {
            let plain_key = || {
                std::str::from_utf8(plain_key)
                    .map(Text::from)
                    .map_err(corrupt)
            };
            if let Some(value) = large.get(records::body(record)) {
                table.set(&plain_key()?, value.clone());
                continue;
            }
            let records::Entry { key, value } = decode(record)?;
            let value = self.types.read(value, &self.nodes)?;
            if record.len() >= MIN_SHARED && key.is_none() {
                large.insert(records::body(record), value.clone());
            }
            table.set(&key.map_or_else(plain_key, Ok)?, value);
        }
        Ok(())
    }

    fn fill(&self, node: &Arc<Node>, open: Open, layers: &Layers) -> Result<()> {
        let (mut world, compiler) = (node.check_out(Owner::Host)?, &self.compiler);
        let layer = |name: &str| layers.get(name).cloned().unwrap_or_default();
        let state = |system, table: &Table| self.types.state_of(system, table);
        let mut reads = ReadSet::default();
        for (
            name,
            records::System {
                versions,
                access,
                following,
                status,
            },
        ) in open.systems
        {
            let (system, top) = (self.types.system(&name)?, layer(&layers::head(&name)));
            let head = state(system, &top)?;
            let base = layers
                .get(&layers::base(&name))
                .filter(|base| !base.is(&top));
            let base = base.map_or(Ok(head.clone()), |base| state(system, base))?;
            world.restore_slot(
                system,
                Slot {
                    head,
                    base,
                    versions,
                    marks: layer(&layers::marks(&name)),
                    access,
                    following,
                    status,
                },
            );
            *reads.of_system(system) = SystemReads {
                keys: layer(&layers::read_keys(&name)),
                prefixes: layer(&layers::read_prefixes(&name)),
            };
        }
        node.add_reads(&reads);
        if node.parent.is_none() {
            world.open_systems()?;
        }
        let image = [layers::VARIABLES, layers::INTERPRETER].map(layer);
        world.set_interpreter(Arc::new(Interpreter::from_image(&image, compiler)?));
        let mut paused = None;
        if let Some(stream) = open.stream {
            let machine = Machine::from_image(
                &[layers::SAVED_VARIABLES, layers::SAVED_MACHINE].map(layer),
                compiler,
            )?;
            *world.stream_mut() = stream;
            paused = Some(Paused {
                machine,
                stubs: Vec::new(),
                is_own: true,
            });
        }
        world.check_in(paused, None)
    }
}
