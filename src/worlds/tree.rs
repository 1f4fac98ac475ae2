//! A tree of worlds as a whole: its ledger, its memory, its names and its journal.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::SeqCst};

use parking_lot::Mutex;

use super::{Catalog, Descriptor, EndCause, Entry, Id, Journal, Ledger, Node, Receipt, Receipts};
use super::{LiveRun, ReceiptBook, State, Status, Wallet};
use crate::error::{Code, Error, Remedy, Result, did_you_mean};
use crate::knowledge::Indexes;
use crate::limits::{CancelToken, Watchdog};
use crate::memory::MemoryPool;
use crate::value::{Text, Value};

/// How many settled names a root without a home remembers.
const REMEMBERED: usize = 10_000;
const MAX_NAME: usize = 128;

/// A fork's state that its system failed to free.
pub(super) struct Leftover {
    pub descriptor: Descriptor,
    pub system: usize,
    pub state: State,
}

/// A root world with all of its forks.
pub struct Tree {
    pub name: Text,
    pub catalog: Arc<Catalog>,
    pub ledger: Ledger,
    pub memory_pool: MemoryPool,
    /// Stops every evaluation in the tree.
    pub removing: CancelToken,
    /// The Runs that this process is in the middle of.
    pub live_runs: Mutex<BTreeMap<Id, LiveRun>>,
    /// The last number that was tried in the name of a Run.
    pub run_number: AtomicUsize,
    pub journal: Option<Arc<dyn Journal>>,
    /// The durable worlds. A settled one stays until its name is used again.
    names: Mutex<BTreeMap<Text, Arc<Node>>>,
    pub receipts: ReceiptBook,
    /// Held while an outbox is sent, since one entry can lie in many worlds.
    pub sending: async_lock::Mutex<()>,
    /// How many of the ledger's spendings the journal has.
    saved_spendings: AtomicU64,
    pub(super) leftovers: Mutex<Vec<Leftover>>,
    /// What a world starts from when it first needs an index.
    pub(super) indexes: Mutex<Indexes>,
}

impl Tree {
    pub const MAIN: &str = "main";
    /// The name of each tree that is unpacked. No root can have it, so no configuration grants it anything.
    pub const OF_PARCEL: &str = "(parcel)";

    pub fn new(name: &str, catalog: Arc<Catalog>, journal: Option<Arc<dyn Journal>>) -> Arc<Self> {
        Arc::new(Self {
            name: name.into(),
            catalog,
            ledger: Ledger::default(),
            memory_pool: MemoryPool::open(None),
            removing: CancelToken::new(),
            live_runs: Mutex::default(),
            run_number: AtomicUsize::new(0),
            journal,
            names: Mutex::default(),
            receipts: ReceiptBook::default(),
            sending: async_lock::Mutex::default(),
            saved_spendings: AtomicU64::new(0),
            leftovers: Mutex::default(),
            indexes: Mutex::default(),
        })
    }

    /// Frees the worlds, which refer to the tree and to one another. Those in a home stay there.
    pub fn close(&self) {
        // What a dropped evaluation spent has not been stored yet. Nobody is left to tell of a failure.
        let _ = self.sync();
        let _ = self.end(match self.journal {
            Some(_) => EndCause::Closed,
            None => EndCause::Settled,
        });
    }

    /// Cancels the evaluations, and frees the worlds, in the home too.
    pub async fn remove(&self) -> Result<()> {
        self.removing.cancel();
        let mut turns = Vec::new();
        let mut pending = Vec::from_iter(self.named(Self::MAIN));
        while let Some(node) = pending.pop() {
            if let Some(hosted) = node.hosted() {
                turns.push(hosted.turn.lock_arc().await);
            }
            pending.extend(node.hosted_children());
        }
        let removed = match &self.journal {
            Some(journal) => journal.remove(self),
            None => Ok(()),
        };
        removed.and(self.end(EndCause::Settled))
    }

    /// Ends all the worlds, and forgets their names.
    pub fn end(&self, cause: EndCause) -> Result<()> {
        let _entered = self.memory_pool.enter();
        *self.indexes.lock() = Indexes::default();
        let names = std::mem::take(&mut *self.names.lock());
        if let Some(root) = names.get(&Text::from(Self::MAIN)) {
            root.end(Status::Discarded, Wallet::of_durable(root.id), cause)?;
        }
        Ok(())
    }

    /// The world with this name, open or settled.
    pub fn named(&self, name: &str) -> Result<Arc<Node>> {
        let names = self.names.lock();
        names.get(&Text::from(name)).cloned().ok_or_else(|| {
            let hint = did_you_mean(name, names.keys().map(Text::as_str));
            Error::new(
                Code::NotFound,
                format!("there is no world or Run named {name:?}"),
            )
            .maybe_hint(hint)
            .with_remedy(Remedy::ListWorlds)
        })
    }

    pub fn has_name(&self, name: &str) -> bool {
        self.names.lock().contains_key(&Text::from(name))
    }

    /// In order of name.
    pub fn all_named(&self) -> Vec<Arc<Node>> {
        self.names.lock().values().cloned().collect()
    }

    pub fn check_name(name: &str) -> Result<()> {
        let is_plain = |c: char| c.is_alphanumeric() || "-_./".contains(c);
        if name.len() <= MAX_NAME
            && name.starts_with(char::is_alphanumeric)
            && name.chars().all(is_plain)
        {
            return Ok(());
        }
        let shown = Value::from(name).preview(MAX_NAME);
        let hint = format!(
            "a name has up to {MAX_NAME} bytes of letters, digits, `-`, `_`, `.` and `/`, and starts \
 with a letter or a digit"
        );
        Err(Error::bad_argument(format!("{shown} cannot be a name")).with_hint(hint))
    }

    /// Fails if giving out `name` in the world `claimant` would erase a record that is not that
    /// world's to erase: a Run's, or that of a settled world which did not descend from it.
    pub fn require_name_for(&self, name: &Text, claimant: Id) -> Result<()> {
        let Some(holder) = self.names.lock().get(name).cloned() else {
            return Ok(());
        };
        if holder.run().is_none() && self.descends_from(&holder, claimant) {
            return Ok(());
        }
        Err(Error::bad_argument(format!("the name {name:?} is in use")).with_hint("choose another"))
    }

    /// Whether the named world `node`, open or settled, is known to lie beneath `ancestor`.
    pub fn descends_from(&self, node: &Node, ancestor: Id) -> bool {
        let is_root = self.named(Self::MAIN).is_ok_and(|main| main.id == ancestor);
        if node.parent == Some(ancestor) || (is_root && node.parent.is_some()) {
            return true;
        }
        // An open world knows its ancestors, so this does not grow with the names that were ever used.
        let parent_of = |node: &Node| node.hosted()?.parent.clone();
        if let Some(parent) = parent_of(node) {
            let mut line = std::iter::successors(Some(parent), |node| parent_of(node));
            return line.any(|node| node.id == ancestor);
        }
        let named = self.all_named();
        let parents: HashMap<Id, Option<Id>> = named.iter().map(|it| (it.id, it.parent)).collect();
        let line = std::iter::successors(node.parent, |id| *parents.get(id)?);
        line.take(parents.len()).any(|id| id == ancestor)
    }

    /// Gives `node` the name, and tells which settled world had it.
    pub(super) fn claim_name(&self, name: &Text, node: &Arc<Node>) -> Result<Option<Arc<Node>>> {
        Self::check_name(name)?;
        let mut names = self.names.lock();
        if names
            .get(name)
            .is_some_and(|holder| holder.status() == Status::Open)
        {
            return Err(Error::bad_argument(format!("the name {name:?} is in use"))
                .with_hint("choose another, or merge or discard the world that has it"));
        }
        if self.journal.is_none() && names.len() % REMEMBERED == REMEMBERED - 1 {
            names.retain(|_, node| node.status() == Status::Open);
        }
        Ok(names.insert(name.clone(), node.clone()))
    }

    pub fn set_name(&self, name: &Text, node: Option<Arc<Node>>) {
        let mut names = self.names.lock();
        match node {
            Some(node) => names.insert(name.clone(), node),
            None => names.remove(name),
        };
    }

    /// Makes `entries`, the ledger and the receipts durable. Without a journal they are not even built.
    pub fn commit<I: IntoIterator<Item = Option<Entry>>>(
        &self,
        entries: impl FnOnce() -> I,
    ) -> Result<()> {
        self.commit_within(None, entries)
    }

    /// Like [`Self::commit`], for a script's work, which must be stored within its limits.
    pub fn commit_within<I: IntoIterator<Item = Option<Entry>>>(
        &self,
        watchdog: Option<&Watchdog>,
        entries: impl FnOnce() -> I,
    ) -> Result<()> {
        let Some(journal) = &self.journal else {
            return Ok(());
        };
        let entries: Vec<_> = entries().into_iter().flatten().collect();
        self.receipts.flush(|receipts| {
            let spendings = self.ledger.spendings();
            journal.commit(self, &entries, receipts, watchdog)?;
            self.saved_spendings.store(spendings, SeqCst);
            Ok(())
        })
    }

    /// Makes the ledger and the receipts durable.
    pub fn sync(&self) -> Result<()> {
        self.commit(|| None)
    }

    /// Makes all spending durable, and the receipt `number` too if its call `leaves_a_trace` outside.
    pub async fn sync_before_live_call(&self, number: u64, leaves_a_trace: bool) -> Result<()> {
        let spendings = self.ledger.spendings();
        let is_due = || {
            let lacks_receipt = leaves_a_trace && self.receipts.is_unstored(number);
            lacks_receipt || self.saved_spendings.load(SeqCst) < spendings
        };
        if self.journal.is_none() || !is_due() {
            return Ok(());
        }
        // The calls that begin at the same moment add their receipts, and one sync stores them all.
        futures_lite::future::yield_now().await;
        if is_due() { self.sync() } else { Ok(()) }
    }

    /// Makes the receipt `number` durable. The calls that end at the same moment share one sync.
    pub async fn sync_receipt(&self, number: u64) -> Result<()> {
        self.sync_before_live_call(number, true).await
    }

    /// Adds a receipt, or replaces the one that has this number.
    pub fn set_receipt(&self, number: u64, receipt: Receipt) {
        // Refusals and looks at the clock never sync, so a journal gets them here.
        if self.receipts.is_full() && (self.journal.is_none() || self.sync().is_err()) {
            self.receipts.make_room();
        }
        self.receipts.set(number, receipt);
    }

    pub fn drop_receipts(&self, numbers: &[u64]) -> Result<()> {
        self.sync()?;
        self.receipts.remove(numbers);
        match &self.journal {
            Some(journal) => journal.drop_receipts(self, numbers),
            None => Ok(()),
        }
    }

    /// The last receipt of the outbox entry `id`, without its data, and its number.
    pub fn delivery(&self, id: &str) -> Result<Option<(u64, Receipt)>> {
        match (self.receipts.delivery(id), &self.journal) {
            (None, Some(journal)) => journal.delivery(self, id),
            (held, _) => Ok(held),
        }
    }

    /// The first `limit` receipts among `numbers`.
    pub fn read_receipts(&self, numbers: Range<u64>, limit: usize) -> Result<Receipts> {
        let stored = || match &self.journal {
            Some(journal) => journal.receipts(self, numbers.clone(), limit),
            None => Ok(Receipts::new()),
        };
        self.receipts.read(numbers.clone(), limit, stored)
    }

    /// The descriptors of the settled worlds that a system failed to clean up after.
    pub fn leftovers(&self) -> Vec<Descriptor> {
        let mut descriptors: Vec<_> = self
            .leftovers
            .lock()
            .iter()
            .map(|left| left.descriptor.clone())
            .collect();
        descriptors.dedup_by_key(|descriptor| descriptor.id);
        descriptors
    }

    /// Asks the systems again to free what they failed to.
    pub fn retry_cleanup(&self) -> Result<()> {
        let leftovers = std::mem::take(&mut *self.leftovers.lock());
        let mut outcome = Ok(());
        for left in leftovers {
            outcome = outcome.and(self.clean_up(left));
        }
        outcome
    }

    pub(super) fn clean_up(&self, left: Leftover) -> Result<()> {
        self.catalog
            .driver(left.system)
            .discard(&left.state)
            .map_err(|error| {
                let system = self.catalog.name(left.system);
                self.leftovers.lock().push(left);
                error.about(format!(
                    "the world is settled, but `{system}` failed to clean up after it"
                ))
            })
    }
}
