//! Comparing a fork with its parent, and ending it. Scripts and the host use the same code, as
//! different owners.

use std::sync::Arc;

use super::node::Life;
use super::root::Leftover;
use super::{
    Entry, EntryState, Hosted, Node, Owner, Side, Sides, Slot, Slots, State, Status, Wallet, World,
    builtin,
};
use crate::value::{Code, Data, Error, Result, Text, Value, Watch, fields, with_stack};

/// Who settles a fork, and how.
#[derive(Clone, Copy)]
pub struct Settling<'a> {
    pub actor: Owner,
    /// Without one, a conflict is an error.
    pub winner: Option<Side>,
    /// Some of its systems, instead of all that are open.
    pub only: Option<&'a [String]>,
    pub watch: &'a Watch,
}

fn plain(data: Option<Data>) -> Value {
    data.map(|data| data.0).into()
}

impl World {
    /// The systems that a settlement is about, in order of name.
    fn chosen(&self, only: Option<&[String]>) -> Result<Vec<usize>> {
        let catalog = &self.root.catalog;
        let find = |name: &String| {
            catalog
                .require(name)
                .and_then(|system| self.slot(system).map(|_| system))
        };
        let mut chosen = match only {
            Some(names) => names.iter().map(find).collect::<Result<_>>()?,
            None => Vec::from_iter(self.slots.open().map(|(system, _)| system)),
        };
        chosen.sort_by_key(|&system| catalog.name(system));
        chosen.dedup();
        Ok(chosen)
    }

    /// Asks `system` about this fork and the slots of its `parent`.
    fn with_sides<T>(
        &self,
        system: usize,
        parent: &Slots,
        watch: &Watch,
        ask: impl FnOnce(&Sides<State>) -> Result<T>,
    ) -> Result<T> {
        let (Slot { base, head, .. }, name) = (self.slot(system)?, self.root.catalog.name(system));
        let parent = parent
            .get(system)
            .filter(|slot| slot.status == Status::Open)
            .ok_or_else(|| {
                Error::new(
                    Code::AlreadySettled,
                    format!("the parent's `{name}` is already settled"),
                )
                .with_hint("discard the fork")
            })?;
        ask(&Sides {
            base,
            parent: &parent.head,
            child: head,
            world: &self.id.text(),
            watch,
        })
    }

    fn changed(&self, systems: &[usize]) -> impl Iterator<Item = usize> {
        let is_changed = |&system: &usize| {
            self.slots.get(system).is_some_and(Slot::is_changed)
                && !self.root.catalog.is_shared(system)
        };
        systems.iter().copied().filter(is_changed)
    }

    /// What this world has changed since its basis.
    pub fn diff(&self, only: Option<&[String]>, watch: &Watch) -> Result<Value> {
        let (catalog, mut all) = (&self.root.catalog, crate::value::Array::new());
        for system in self.changed(&self.chosen(only)?) {
            for change in self.with_sides(system, &self.slots, watch, |sides| {
                catalog.driver(system).diff(sides)
            })? {
                all.push(fields! {
                    "system" => catalog.name(system).clone(), "key" => change.key.0,
                    "before" => plain(change.before), "after" => plain(change.after),
                });
            }
        }
        Ok(all.into())
    }

    /// What this world and its `parent` have both changed.
    pub fn conflicts(
        &self,
        parent: &Slots,
        only: Option<&[String]>,
        watch: &Watch,
    ) -> Result<Vec<Value>> {
        let (catalog, mut all) = (&self.root.catalog, Vec::new());
        for system in self.changed(&self.chosen(only)?) {
            for conflict in self.with_sides(system, parent, watch, |sides| {
                catalog.driver(system).precheck(sides)
            })? {
                all.push(fields! {
                    "system" => catalog.name(system).clone(), "key" => conflict.key.0, "field" => Value::from_iter(conflict.field),
                    "base" => plain(conflict.base), "parent" => plain(conflict.parent), "child" => plain(conflict.child),
                });
            }
        }
        Ok(all)
    }

    /// Prechecks every system, and gives the side that wins.
    fn precheck(&self, parent: &Slots, how: Settling) -> Result<Side> {
        let conflicts = self.conflicts(parent, how.only, how.watch)?;
        let (None, Some(Value::Map(first))) = (how.winner, conflicts.first()) else {
            return Ok(how.winner.unwrap_or(Side::Parent));
        };
        let part = |name| first.field(name).cloned().unwrap_or_default();
        let path: String = part("field")
            .as_array()
            .iter()
            .flat_map(|path| path.iter())
            .map(|field| format!("[{field:?}]"))
            .collect();
        let more = if conflicts.len() > 1 {
            format!(", and {} more", conflicts.len() - 1)
        } else {
            String::new()
        };
        let message = format!(
            "both sides changed {} {:?}{path}{more}",
            Data(part("system")),
            part("key")
        );
        Err(Error::new(Code::Conflict, message).with_hint(match how.actor {
            Owner::Host => "`diff` shows the conflicts; `--on-conflict parent` or `child` picks a side",
            _ => "`conflicts()` lists them; `#{on_conflict: \"parent\"}` or `\"child\"` picks a side",
        }))
    }

    /// Merges `child` into this world, its parent, and gives its descriptor.
    pub fn merge(&mut self, child: &Arc<Node>, how: Settling) -> Result<Value> {
        if let Some(descriptor) = child.repeated(Status::Merged, how)? {
            return Ok(descriptor);
        }
        let (mut fork, family) =
            child.as_owner(how.actor, |open| Ok((open.world.clone(), open.family)))?;
        child.require_no_children("merged")?;
        let (root, chosen) = (self.root.clone(), fork.chosen(how.only)?);
        let (built_in, outside): (Vec<_>, Vec<_>) = fork
            .changed(&chosen)
            .partition(|&system| system < builtin::COUNT);
        let winner = fork.precheck(&self.slots, how)?;
        built_in
            .iter()
            .chain(&outside)
            .try_for_each(|&system| self.require_writable(system))?;
        let merged = |fork: &Self, parent: &Slots, system| {
            fork.with_sides(system, parent, how.watch, |sides| {
                root.catalog.driver(system).merge(sides, winner)
            })
        };
        // The built-in systems can fail only before anything has changed, so they are worked out first.
        let states = built_in
            .iter()
            .map(|&system| Ok((system, merged(&fork, &self.slots, system)?)))
            .collect::<Result<Vec<_>>>()?;

        for &system in &outside {
            let about = |error: Error| {
                error.about(format!(
                    "`{}` failed to merge, and the fork stays open",
                    root.catalog.name(system)
                ))
            };
            let state = merged(&fork, &self.slots, system).map_err(about)?;
            fork.mark(&[system], Status::Merged);
            self.apply(vec![(system, state)], child, &fork, None, true)?;
            self.discard_copies(child, family);
        }
        let ends = fork
            .slots
            .open()
            .all(|(system, _)| chosen.contains(&system));
        if how.only.is_some() {
            fork.mark(&chosen, Status::Merged);
        } else if fork
            .slots
            .iter()
            .all(|(_, slot)| slot.status != Status::Discarded)
        {
            // Once all of it is merged, the progress is no longer worth showing.
            fork.mark(
                &Vec::from_iter(fork.slots.iter().map(|(system, _)| system)),
                Status::Open,
            );
        }
        self.apply(
            states,
            child,
            &fork,
            ends.then_some(Status::Merged),
            how.actor == Owner::Host || !outside.is_empty(),
        )?;
        self.discard_copies(child, family);
        let wallet = self.wallet;
        if ends {
            self.node().end_child(child, Status::Merged, wallet)
        } else {
            Ok(child.describe())
        }
    }

    fn mark(&mut self, systems: &[usize], status: Status) {
        for &system in systems {
            self.slots
                .get_mut(system)
                .into_iter()
                .for_each(|slot| slot.status = status);
        }
    }

    /// Takes merged `states` and gives `child` the slots of `fork`, in one step of the journal if
    /// it must be `durable`. A script's own merges become durable when its evaluation ends.
    fn apply(
        &mut self,
        states: Vec<(usize, State)>,
        child: &Node,
        fork: &Self,
        ends: Option<Status>,
        durable: bool,
    ) -> Result<()> {
        let before = durable.then(|| self.slots.clone());
        for (system, state) in states {
            *self.state_mut(system)? = state;
        }
        if let Some(before) = before {
            let entries = || {
                [
                    self.entry_at_commit_point(&self.slots),
                    child.entry_as(fork, ends),
                ]
            };
            self.root
                .commit(entries)
                .inspect_err(|_| self.slots = before)?;
        }
        self.commit_point();
        child.lock().open()?.world.slots.copy_from(&fork.slots);
        Ok(())
    }

    fn discard_copies(&mut self, winner: &Node, family: Option<super::Id>) {
        if family.is_some() {
            let (node, wallet) = (self.node().clone(), self.wallet);
            let is_copy = |other: &&Arc<Node>| {
                other.id != winner.id && other.lock().open().is_ok_and(|open| open.family == family)
            };
            for copy in node.children(false).iter().rev().filter(is_copy) {
                let _ = node.end_child(copy, Status::Discarded, wallet);
            }
        }
    }

    /// Takes the changes of `parent` into `systems`, and moves their basis.
    fn take_in(
        &mut self,
        parent: &Slots,
        systems: &[usize],
        winner: Side,
        watch: &Watch,
    ) -> Result<()> {
        let root = self.root.clone();
        for &system in systems
            .iter()
            .filter(|&&system| !root.catalog.is_shared(system))
        {
            let (driver, Some(theirs)) = (root.catalog.driver(system), parent.get(system)) else {
                continue;
            };
            let head = self.with_sides(system, parent, watch, |sides| {
                match system < builtin::COUNT {
                    true if sides.base.is(sides.parent) => Ok(sides.child.clone()),
                    true if sides.base.is(sides.child) => Ok(sides.parent.clone()),
                    _ => driver.refresh(sides, winner),
                }
            })?;
            self.next_version = self.next_version.wrapping_add(1);
            let Some(slot) = self.slots.get_mut(system) else {
                continue;
            };
            let version = if head.is(&slot.head) {
                slot.versions.0
            } else {
                self.next_version
            };
            slot.versions = (
                if head.is(&theirs.head) {
                    theirs.versions.0
                } else {
                    version
                },
                theirs.versions.0,
            );
            (slot.head, slot.base) = (head, driver.snapshot(&theirs.head)?);
        }
        Ok(())
    }

    /// Catches up with `parent` in the systems that follow it.
    #[inline]
    pub fn follow(&mut self, parent: &Slots, watch: impl FnOnce() -> Watch) -> Result<()> {
        let follows = |(system, slot): (usize, &Slot)| {
            (slot.following && parent.get(system)?.status == Status::Open).then_some(system)
        };
        let systems: Vec<_> = self.slots.open().filter_map(follows).collect();
        if systems.is_empty() {
            Ok(())
        } else {
            self.take_in(parent, &systems, Side::Parent, &watch())
        }
    }

    /// Brings this world's changes into `child`, and gives its descriptor.
    pub fn refresh(&mut self, child: &Arc<Node>, how: Settling) -> Result<Value> {
        let mut fork = child.committed(how.actor)?;
        let winner = fork.precheck(&self.slots, how)?;
        fork.take_in(&self.slots, &fork.chosen(how.only)?, winner, how.watch)?;
        self.apply(Vec::new(), child, &fork, None, how.actor == Owner::Host)?;
        child.lock().open()?.world.next_version = fork.next_version;
        Ok(child.describe())
    }

    /// Hands `child` to the host as a durable world, and gives its descriptor.
    pub fn transfer(&mut self, child: &Arc<Node>, name: &Text, watch: &Watch) -> Result<Value> {
        let mut fork = child.committed(self.actor())?;
        self.require_durable()?;
        child.require_no_children("transferred")?;
        if child.is_paused() {
            return Err(Error::bad_argument("a paused world cannot be transferred")
                .with_hint("resume it to its end first"));
        }
        if !fork.policy.stubs.is_empty() {
            return Err(Error::new(
                Code::NotData,
                "a world with stubs cannot be transferred, since they belong to its parent",
            )
            .with_hint("use the stubs in a fork of it, and merge that first"));
        }
        let former = self.root.claim_name(name, child)?;
        let (lent, own) = (
            fork.wallet,
            Wallet {
                id: fork.id,
                anchor: fork.id,
            },
        );
        fork.wallet = own;
        self.root.ledger.sweep(lent, own);
        let state = || EntryState::Open(Box::new(fork.clone()), None);
        let entry = || Entry {
            id: fork.id,
            parent: fork.parent,
            name: name.clone(),
            note: Value::Unit,
            state: state(),
        };
        self.root
            .commit_within(Some(watch), || {
                [self.entry_at_commit_point(&self.slots), Some(entry())]
            })
            .inspect_err(|_| {
                self.root.ledger.sweep(own, lent);
                self.root.set_name(name, former);
            })?;

        self.commit_point();
        let parent = self.node().clone();
        parent
            .lock()
            .open()?
            .children
            .get_mut(&child.number)
            .into_iter()
            .for_each(|claim| claim.is_hosted = true);
        let mut inner = child.lock();
        (inner.owner, inner.hosted) = (
            Owner::Host,
            Some(Hosted::new(Some(name.clone()), Some(parent))),
        );
        let open = inner.open()?;
        (open.world.wallet, open.family) = (own, None);
        Ok(inner.describe(&fork, Status::Open))
    }

    /// Tells each outside system that this fork's state is no longer needed.
    #[inline]
    pub(super) fn release_systems(&self, descriptor: impl Fn() -> Value) -> Result<()> {
        let outside = self.slots.iter().filter(|(system, _)| {
            *system >= builtin::COUNT && !self.root.catalog.is_shared(*system)
        });
        let release = |(system, slot): (usize, &Slot)| {
            self.root.clean_up(Leftover {
                descriptor: descriptor(),
                system,
                state: slot.head.clone(),
            })
        };
        outside.map(release).fold(Ok(()), Result::and)
    }
}

impl Node {
    /// The descriptor, if this very settlement has been made before.
    pub fn repeated(&self, status: Status, how: Settling) -> Result<Option<Value>> {
        let mut inner = self.lock();
        inner.require_owner(how.actor)?;
        let is_done = |descriptor: &Value, name: &String| {
            let field = |value: &Value, key: &str| value.as_map()?.field(key).cloned();
            let slot = field(descriptor, "systems").and_then(|systems| field(&systems, name));
            slot.and_then(|slot| field(&slot, "status").or(field(descriptor, "status")))
                == Some(status.name().into())
        };
        let descriptor = match (&inner.life, how.only) {
            (Life::Settled(ended, descriptor), None) if *ended == status => {
                return Ok(Some(descriptor.clone()));
            }
            (Life::Settled(_, descriptor), Some(_)) => descriptor.clone(),
            (Life::Open(open), Some(_)) => inner.describe(&open.world, Status::Open),
            _ => return inner.open().map(|_| None),
        };
        if how.only.is_some_and(|names| {
            !names.is_empty() && names.iter().all(|name| is_done(&descriptor, name))
        }) {
            return Ok(Some(descriptor));
        }
        inner.open().map(|_| None)
    }

    /// What the journal must hold once this world has the state `world`, or `ends` with it.
    fn entry_as(&self, world: &World, ends: Option<Status>) -> Option<Entry> {
        let entry = self.entry()?;
        let state = match (ends, entry.state) {
            (Some(status), _) => EntryState::Settled(status, self.lock().describe(world, status)),
            (None, EntryState::Open(_, savepoint)) => {
                EntryState::Open(Box::new(world.clone()), savepoint)
            }
            (None, settled) => settled,
        };
        Some(Entry { state, ..entry })
    }

    /// Drops `child`, or some of its systems. Its money returns to `wallet`, which is this world's.
    pub fn discard(&self, child: &Arc<Self>, wallet: Wallet, how: Settling) -> Result<Value> {
        if let Some(descriptor) = child.repeated(Status::Discarded, how)? {
            return Ok(descriptor);
        }
        if how.actor != Owner::Host {
            return self.end_child(child, Status::Discarded, wallet);
        }
        child.require_no_hosted_children()?;
        let mut fork = child.committed(how.actor)?;
        if how.only.is_some() {
            fork.mark(&fork.chosen(how.only)?, Status::Discarded);
        }
        let in_part = how.only.is_some()
            && fork
                .slots
                .iter()
                .any(|(_, slot)| slot.status == Status::Merged);
        let status = if in_part {
            Status::Merged
        } else {
            Status::Discarded
        };
        let ends = (how.only.is_none() || fork.slots.open().next().is_none()).then_some(status);
        fork.root.commit(|| [child.entry_as(&fork, ends)])?;
        child.lock().open()?.world.slots = fork.slots;
        ends.map_or_else(
            || Ok(child.describe()),
            |status| self.end_child(child, status, wallet),
        )
    }

    /// Fails if the host still owns a child of this world.
    pub fn require_no_hosted_children(&self) -> Result<()> {
        let Some(child) = self.children(true).pop() else {
            return Ok(());
        };
        let child = child
            .name()
            .map_or_else(|| child.id.to_string(), |name| format!("{name:?}"));
        Err(Error::new(
            Code::OpenChildren,
            format!("a world cannot be discarded while its child {child} is open"),
        )
        .with_hint(format!("merge or discard {child} first")))
    }

    /// Discards `child`, which is not durable, with all of its descendants.
    pub fn abandon(&self, child: &Self) -> Result<()> {
        let wallet = self.lock().open()?.world.wallet;
        self.end_child(child, Status::Discarded, wallet).map(drop)
    }

    /// Discards the children that scripts have left open, newest first.
    pub fn discard_children(&self) -> Result<()> {
        self.children(false)
            .iter()
            .rev()
            .map(|child| self.abandon(child))
            .fold(Ok(()), Result::and)
    }

    /// Ends `child`, and then uses up the claim on it. In that order, another thread cannot settle
    /// this world while the child's money is still on its way to `wallet`.
    pub(super) fn end_child(&self, child: &Self, status: Status, wallet: Wallet) -> Result<Value> {
        if !self.lock().open()?.children.contains_key(&child.number) {
            return Ok(child.describe());
        }
        let ended = child.end(status, wallet, true);
        let claim = self
            .lock()
            .open()
            .ok()
            .and_then(|open| open.children.remove(&child.number));
        drop(claim);
        ended
    }

    /// Ends this world, after its descendants, newest first. What is left of their money goes to
    /// `wallet`. Outside systems are told only if the worlds are gone `for_good`.
    pub fn end(&self, status: Status, wallet: Wallet, for_good: bool) -> Result<Value> {
        let mut inner = self.lock();
        let Life::Open(open) = &inner.life else {
            return Ok(Value::Unit);
        };
        let descriptor = inner.describe(&open.world, status);
        let Life::Open(open) =
            std::mem::replace(&mut inner.life, Life::Settled(status, descriptor.clone()))
        else {
            return Ok(descriptor);
        };
        // The link to the parent is no longer needed, and a long chain of them would drop recursively.
        inner.hosted = inner
            .hosted
            .take()
            .map(|hosted| Hosted::new(hosted.name.clone(), None));
        let releases = inner.owner != Owner::Scope && (for_good || inner.name().is_none());
        drop(inner);
        let end = |claim: super::node::Claim| {
            with_stack(|| {
                claim
                    .node
                    .end(Status::Discarded, wallet, for_good)
                    .map(drop)
            })
        };
        let ended = open
            .children
            .into_values()
            .rev()
            .map(end)
            .fold(Ok(()), Result::and);
        if !releases {
            return ended.map(|()| descriptor);
        }
        open.world.root.ledger.sweep(open.world.wallet, wallet);
        let released = if self.parent.is_some() {
            open.world.release_systems(|| descriptor.clone())
        } else {
            Ok(())
        };
        ended.and(released).map(|()| descriptor)
    }
}
