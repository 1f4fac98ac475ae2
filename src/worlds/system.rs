//! The contract of a system: a store that forks and merges with its world.

use std::any::Any;
use std::sync::Arc;

use crate::error::{Code, Error, Result};
use crate::limits::Watchdog;
use crate::value::{Data, Table};

/// The side that wins a conflict.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    /// The world that was forked.
    Parent,
    /// The fork.
    Child,
}

/// One difference between a fork and its basis. `None` means absent.
#[derive(Clone, Debug, PartialEq)]
pub struct Change {
    /// What changed: a key, a path or an index.
    pub key: Data,
    /// Its value in the basis.
    pub before: Option<Data>,
    /// Its value in the fork.
    pub after: Option<Data>,
}

/// Something that both sides changed, in different ways. `None` means absent.
#[derive(Clone, Debug, PartialEq)]
pub struct Conflict {
    /// What both changed.
    pub key: Data,
    /// The path to the field inside a map, if it is not the whole value.
    pub field: Vec<String>,
    /// Its value in the basis.
    pub base: Option<Data>,
    /// Its value in the parent.
    pub parent: Option<Data>,
    /// Its value in the fork.
    pub child: Option<Data>,
}

/// The three states of a merge.
pub struct Sides<'a, S> {
    /// The parent as it was when the fork was made or last refreshed.
    pub base: &'a S,
    /// The parent now.
    pub parent: &'a S,
    /// The fork now.
    pub child: &'a S,
    /// The fork's id. A settlement that is resumed comes with the same id and the same states.
    pub world: &'a str,
    pub(super) watchdog: &'a Watchdog,
}

impl<S> Sides<'_, S> {
    /// Fails once the evaluation is out of time or cancelled. Call it now and then in long work.
    pub fn check_limits(&self) -> Result<()> {
        self.watchdog.check()
    }
}

/// A store that takes part in forks and merges, as `kb`, `fs`, `log` and `counter` do.
///
/// The system is one object for the whole host, and each world holds a `State`. **A clone of a
/// state must stay what it was** when another clone is written to, since a failed evaluation rolls
/// back by returning to an earlier clone. For an outside store, let the state name an immutable
/// version, such as the last row of a branch.
///
/// Every system is prechecked before any is merged. An embedder's systems are then merged one by
/// one, and the progress is recorded after each. If one fails, the fork stays open, its descriptor
/// shows which are done, and merging again resumes there. They go in order of name, and the built-in
/// ones last, together. A failure to free a fork is listed by [`World::leftovers`](crate::World::leftovers).
pub trait System: Send + Sync + 'static {
    /// What one world holds of this system.
    type State: Clone + Send + Sync + 'static;

    /// The state of a new root world.
    fn open(&self) -> Result<Self::State>;

    /// Whether the system cannot be forked. All worlds then use the same store, nothing is diffed
    /// or merged, and inference and search refuse it with `shared_system`.
    fn is_shared(&self) -> bool {
        false
    }

    /// Whether merges never conflict and their order does not matter, so that a fork may follow
    /// its parent.
    fn is_convergent(&self) -> bool {
        false
    }

    /// A state to return to or to compare with: the basis of a fork, or a `world::snapshot()`.
    fn snapshot(&self, state: &Self::State) -> Result<Self::State> {
        Ok(state.clone())
    }

    /// The first state of a fork. Each is given to [`Self::discard`] in the end.
    fn fork(&self, state: &Self::State) -> Result<Self::State> {
        Ok(state.clone())
    }

    /// What the child has changed since the basis, in order of key.
    fn diff(&self, sides: &Sides<Self::State>) -> Result<Vec<Change>>;

    /// What stands in the way of [`Self::merge`]. It must change nothing.
    fn precheck(&self, sides: &Sides<Self::State>) -> Result<Vec<Conflict>>;

    /// The parent's next state: its own, with the child's changes. Conflicts go to `winner`.
    fn merge(&self, sides: &Sides<Self::State>, winner: Side) -> Result<Self::State>;

    /// The child's next state, when it takes in its parent's changes.
    fn refresh(&self, sides: &Sides<Self::State>, winner: Side) -> Result<Self::State> {
        self.merge(sides, winner)
    }

    /// Checks the `child` that a parcel brings, and gives the state to use. Another host may have made
    /// it up. `base` is the state that left, or when a parcel is unpacked, `child` again.
    fn admit(&self, sides: &Sides<Self::State>) -> Result<Self::State> {
        Ok(sides.child.clone())
    }

    /// Frees what a fork held, once it is merged or discarded. It is called again after a failure.
    fn discard(&self, state: &Self::State) -> Result<()> {
        let _ = state;
        Ok(())
    }

    /// The state as data, for a home or a parcel. Without this, the system cannot be in either.
    fn save(&self, state: &Self::State) -> Result<Data> {
        let _ = state;
        Err(no_codec())
    }

    /// The state that [`Self::save`] wrote.
    fn load(&self, saved: &Data) -> Result<Self::State> {
        let _ = saved;
        Err(no_codec())
    }
}

fn no_codec() -> Error {
    Error::new(
        Code::NotData,
        "the system cannot be kept in a home or a parcel",
    )
    .with_hint("implement `System::save` and `System::load`")
}

/// Any system's state. The built-in ones are tables, and need no box.
#[derive(Clone)]
pub enum State {
    Table(Table),
    Other(Arc<dyn Any + Send + Sync>),
}

impl State {
    pub fn new<S: Any + Send + Sync>(state: S) -> Self {
        match (&state as &dyn Any).downcast_ref::<Table>() {
            Some(table) => Self::Table(table.clone()),
            None => Self::Other(Arc::new(state)),
        }
    }

    pub fn get<S: Any>(&self) -> Result<&S> {
        let state: &dyn Any = match self {
            Self::Table(table) => table,
            Self::Other(other) => &**other,
        };
        state.downcast_ref().ok_or_else(|| {
            Error::bad_argument(format!(
                "the system's state is not a {}",
                std::any::type_name::<S>()
            ))
        })
    }

    /// The state of a built-in system.
    #[inline]
    pub fn as_table(&self) -> Option<&Table> {
        match self {
            Self::Table(table) => Some(table),
            Self::Other(_) => None,
        }
    }

    /// Whether the two are known to hold the same. For tables this costs what they do not share.
    pub fn equals(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Table(a), Self::Table(b)) => {
                a.len() == b.len() && a.changes(b).all(|(_, a, b)| a == b)
            }
            _ => self.is(other),
        }
    }

    /// Whether the two are copies of one state that neither has changed.
    #[inline]
    pub fn is(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Table(a), Self::Table(b)) => a.is(b),
            (Self::Other(a), Self::Other(b)) => Arc::ptr_eq(a, b),
            _ => false,
        }
    }
}

/// A [`System`] of any type, whose panics are errors.
pub trait Driver: Send + Sync {
    fn open(&self) -> Result<State>;
    fn is_shared(&self) -> bool;
    fn is_convergent(&self) -> bool;
    fn snapshot(&self, state: &State) -> Result<State>;
    fn fork(&self, state: &State) -> Result<State>;
    fn diff(&self, sides: &Sides<State>) -> Result<Vec<Change>>;
    fn precheck(&self, sides: &Sides<State>) -> Result<Vec<Conflict>>;
    fn merge(&self, sides: &Sides<State>, winner: Side) -> Result<State>;
    fn refresh(&self, sides: &Sides<State>, winner: Side) -> Result<State>;
    fn admit(&self, sides: &Sides<State>) -> Result<State>;
    fn discard(&self, state: &State) -> Result<()>;
    fn save(&self, state: &State) -> Result<Data>;
    fn load(&self, saved: &Data) -> Result<State>;
}

fn typed<'a, S: Any>(sides: &Sides<'a, State>) -> Result<Sides<'a, S>> {
    let Sides {
        base,
        parent,
        child,
        world,
        watchdog,
    } = *sides;
    Ok(Sides {
        base: base.get()?,
        parent: parent.get()?,
        child: child.get()?,
        world,
        watchdog,
    })
}

fn guard<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    Error::guard("a system", work)
}

impl<S: System> Driver for S {
    fn open(&self) -> Result<State> {
        guard(|| System::open(self).map(State::new))
    }

    fn is_shared(&self) -> bool {
        System::is_shared(self)
    }

    fn is_convergent(&self) -> bool {
        System::is_convergent(self)
    }

    fn snapshot(&self, state: &State) -> Result<State> {
        guard(|| System::snapshot(self, state.get()?).map(State::new))
    }

    fn fork(&self, state: &State) -> Result<State> {
        guard(|| System::fork(self, state.get()?).map(State::new))
    }

    fn diff(&self, sides: &Sides<State>) -> Result<Vec<Change>> {
        guard(|| System::diff(self, &typed(sides)?))
    }

    fn precheck(&self, sides: &Sides<State>) -> Result<Vec<Conflict>> {
        guard(|| System::precheck(self, &typed(sides)?))
    }

    fn merge(&self, sides: &Sides<State>, winner: Side) -> Result<State> {
        guard(|| System::merge(self, &typed(sides)?, winner).map(State::new))
    }

    fn refresh(&self, sides: &Sides<State>, winner: Side) -> Result<State> {
        guard(|| System::refresh(self, &typed(sides)?, winner).map(State::new))
    }

    fn admit(&self, sides: &Sides<State>) -> Result<State> {
        guard(|| System::admit(self, &typed(sides)?).map(State::new))
    }

    fn discard(&self, state: &State) -> Result<()> {
        guard(|| System::discard(self, state.get()?))
    }

    fn save(&self, state: &State) -> Result<Data> {
        guard(|| System::save(self, state.get()?))
    }

    fn load(&self, saved: &Data) -> Result<State> {
        guard(|| System::load(self, saved).map(State::new))
    }
}
