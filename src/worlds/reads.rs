//! A fork's read set: what it has looked at in `kb`, `db`, `counter` and `log`.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::memory::Charge;
use crate::value::{Map, Table, Text, Value};

/// A log gets its filter after this many reads, so that a short evaluation never pays for one.
const READS_BEFORE_FILTER: usize = 64;
const FILTER_ENTRIES: usize = 4096;

/// What has been read of one system.
#[derive(Clone, Default)]
pub struct SystemReads {
    /// Each key that was looked up, whether or not it was there. The values mean nothing.
    pub keys: Table,
    /// Each prefix that was listed. Its value is a map of the keys that do not count, because the
    /// fork had replaced them before it listed.
    pub prefixes: Table,
    /// Each [`FieldRead`] under its name, with the keys that do not count, as for a prefix.
    pub fields: Table,
}

/// A query's look at one field of stored maps.
pub enum FieldRead {
    OfKey { key: Text, field: Text },
    Under { prefix: Text, field: Text },
}

impl FieldRead {
    /// A sign for the extent, the length of the field, a colon, the field, and the key or the prefix.
    pub(super) fn name(&self) -> Text {
        let (sign, place, field) = match self {
            Self::OfKey { key, field } => ('=', key, field),
            Self::Under { prefix, field } => ('*', prefix, field),
        };
        format!("{sign}{}:{field}{place}", field.len()).into()
    }

    fn named(name: &str) -> Option<Self> {
        let (len, rest) = name.get(1..)?.split_once(':')?;
        let (field, place) = rest.split_at_checked(len.parse().ok()?)?;
        let field = field.into();
        Some(if name.starts_with('=') {
            let key = place.into();
            Self::OfKey { key, field }
        } else {
            let prefix = place.into();
            Self::Under { prefix, field }
        })
    }
}

impl SystemReads {
    fn table_mut(&mut self, extent: Extent) -> &mut Table {
        match extent {
            Extent::Key => &mut self.keys,
            Extent::Prefix => &mut self.prefixes,
            Extent::Field => &mut self.fields,
        }
    }

    /// Adds a listing. A key stays exempt only if it was exempt from every listing.
    fn add_listing(&mut self, extent: Extent, name: &Text, exempt: &Map) {
        let listings = self.table_mut(extent);
        let exempt = match listings.get(name).and_then(Value::as_map) {
            None => exempt.clone(),
            Some(earlier) if earlier.keys().all(|key| exempt.get(key).is_some()) => return,
            Some(earlier) => earlier
                .keys()
                .filter(|key| exempt.get(key).is_some())
                .map(|key| (key.clone(), Value::Unit))
                .collect(),
        };
        listings.insert(name.clone(), exempt.into());
    }

    /// The prefixes, each with the keys that are exempt from it.
    pub fn listings(&self) -> impl Iterator<Item = (&Text, &Map)> {
        self.prefixes
            .iter()
            .filter_map(|(prefix, exempt)| Some((prefix, exempt.as_map()?)))
    }

    /// The fields, each with the keys that are exempt from it.
    pub fn field_reads(&self) -> impl Iterator<Item = (FieldRead, &Map)> {
        let fields = self.fields.iter();
        fields.filter_map(|(name, exempt)| Some((FieldRead::named(name)?, exempt.as_map()?)))
    }

    fn len(&self) -> usize {
        self.keys.len() + self.prefixes.len() + self.fields.len()
    }
}

/// What has been read of each system, in the order of the catalog. Copies share their memory.
#[derive(Clone, Default)]
pub struct ReadSet(Vec<SystemReads>);

impl ReadSet {
    /// The systems of which anything has been read.
    pub fn iter(&self) -> impl Iterator<Item = (usize, &SystemReads)> {
        let systems = self.0.iter().enumerate();
        systems.filter(|(_, reads)| reads.len() > 0)
    }

    /// How many keys, prefixes and fields it holds.
    pub fn len(&self) -> usize {
        self.0.iter().map(SystemReads::len).sum()
    }

    pub fn of_system(&mut self, system: usize) -> &mut SystemReads {
        if self.0.len() <= system {
            self.0.resize_with(system + 1, SystemReads::default);
        }
        &mut self.0[system]
    }

    pub fn clear_systems(&mut self, systems: &[usize]) {
        for &system in systems {
            if let Some(reads) = self.0.get_mut(system) {
                *reads = SystemReads::default();
            }
        }
    }

    /// Adds what `now` has gained since it was `before`. It costs what was gained.
    pub(super) fn add_growth(&mut self, before: &Self, now: &Self) {
        let nothing = SystemReads::default();
        for (system, now) in now.iter() {
            let before = before.0.get(system).unwrap_or(&nothing);
            let own = self.of_system(system);
            if own.len() == 0 && before.len() == 0 {
                *own = now.clone();
                continue;
            }
            for (key, ..) in before.keys.changes(&now.keys) {
                own.keys.replace(key, Value::Unit);
            }
            let listings = [
                (Extent::Prefix, &before.prefixes, &now.prefixes),
                (Extent::Field, &before.fields, &now.fields),
            ];
            for (extent, before, now) in listings {
                for (name, _, exempt) in before.changes(now) {
                    if let Some(exempt) = exempt.and_then(Value::as_map) {
                        own.add_listing(extent, name, exempt);
                    }
                }
            }
        }
    }
}

/// A read of one key, a listing of all the keys under a prefix, or a [`FieldRead`].
#[derive(Clone, Copy)]
pub(super) enum Extent {
    Key,
    Prefix,
    Field,
}

/// Collects the reads of one evaluation, with those of its particles on any number of threads.
#[derive(Default)]
pub struct ReadLog {
    state: Mutex<LogState>,
    /// The hashes of recent reads. Particles repeat one another's, and find that out without the lock.
    filter: OnceLock<RecentReads>,
}

#[derive(Default)]
struct LogState {
    all: ReadSet,
    /// What `all` was when it was last saved.
    saved: ReadSet,
    /// The fields that the world itself has read, and not only its descendants.
    own_looks: ReadSet,
    count: usize,
}

struct RecentReads {
    hashes: Box<[AtomicU64]>,
    _charge: Charge,
}

impl RecentReads {
    fn new() -> Self {
        Self {
            hashes: (0..FILTER_ENTRIES).map(|_| AtomicU64::new(0)).collect(),
            _charge: Charge::new(FILTER_ENTRIES * size_of::<AtomicU64>()),
        }
    }

    /// The hash of a read, and the entry that holds it if it is recent.
    #[inline]
    fn entry(&self, system: usize, extent: Extent, key: &Text) -> (u64, &AtomicU64) {
        let seed = 3 * system as u64 + extent as u64;
        let hash = xxh3_64_with_seed(key.as_bytes(), seed);
        (hash, &self.hashes[hash as usize % FILTER_ENTRIES])
    }
}

impl ReadLog {
    /// Whether the read is surely in the log already, with nothing exempt from it.
    #[inline]
    pub(super) fn has(&self, system: usize, extent: Extent, key: &Text) -> bool {
        self.filter.get().is_some_and(|filter| {
            let (hash, entry) = filter.entry(system, extent, key);
            entry.load(Relaxed) == hash
        })
    }

    pub(super) fn add_key(&self, system: usize, key: &Text) {
        let mut state = self.state.lock();
        let keys = &mut state.all.of_system(system).keys;
        if keys.get(key).is_none() {
            keys.insert(key.clone(), Value::Unit);
        }
        self.remember(&mut state, system, Extent::Key, key);
    }

    pub(super) fn add_listing(&self, system: usize, extent: Extent, name: &Text, exempt: &Map) {
        let mut state = self.state.lock();
        state
            .all
            .of_system(system)
            .add_listing(extent, name, exempt);
        if exempt.is_empty() {
            self.remember(&mut state, system, extent, name);
        }
    }

    /// Notes that the log's own world reads the field with this name, and tells whether that is new.
    pub(super) fn is_first_own_look(&self, system: usize, name: &Text) -> bool {
        let mut state = self.state.lock();
        let fields = &mut state.own_looks.of_system(system).fields;
        let is_first = fields.get(name).is_none();
        fields.replace(name, Value::Unit);
        is_first
    }

    /// The keys that are exempt from a listing so far, if it has been made.
    pub(super) fn exempt_from(&self, system: usize, extent: Extent, name: &Text) -> Option<Map> {
        let mut state = self.state.lock();
        let exempt = state.all.0.get_mut(system)?.table_mut(extent).get(name)?;
        exempt.as_map().cloned()
    }

    fn remember(&self, state: &mut LogState, system: usize, extent: Extent, key: &Text) {
        state.count += 1;
        if state.count > READS_BEFORE_FILTER {
            let filter = self.filter.get_or_init(RecentReads::new);
            let (hash, entry) = filter.entry(system, extent, key);
            entry.store(hash, Relaxed);
        }
    }

    /// All that has been read so far.
    pub fn reads(&self) -> ReadSet {
        self.state.lock().all.clone()
    }

    /// Adds to `set` what has been read since the last call.
    pub(super) fn save_into(&self, set: &mut ReadSet) {
        let mut state = self.state.lock();
        set.add_growth(&state.saved, &state.all);
        state.saved = state.all.clone();
    }
}
