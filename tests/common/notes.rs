//! An embedder's system, with a branch for each fork, that counts what it is asked and fails on demand.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, MutexGuard};

use manyworlds::{Builder, Capability, Change, Code, Conflict, Data, Declaration, Error, Result};
use manyworlds::{Side, Sides, System};

#[derive(Clone)]
pub struct Branch {
    number: i64,
    lines: Vec<String>,
}

#[derive(Default)]
pub struct Books {
    pub forks: i64,
    pub alive: BTreeSet<i64>,
    pub most_alive: usize,
    /// The branches, in the order of their discarding.
    pub discarded: Vec<i64>,
    /// The ids of the worlds whose merges were begun.
    pub merges: Vec<String>,
    /// The method that fails.
    pub failing: &'static str,
    /// No more forks succeed after this many.
    pub max_forks: Option<i64>,
    pub has_conflict: bool,
    pub is_shared: bool,
}

#[derive(Clone, Default)]
pub struct Notes(Arc<Mutex<Books>>);

impl Notes {
    pub fn books(&self) -> MutexGuard<'_, Books> {
        self.0.lock().unwrap()
    }

    /// Adds the system, with `NAME::add(line)` and `NAME::all()`.
    pub fn install(&self, builder: Builder, name: &'static str) -> Builder {
        let add = Capability::inline(
            Declaration::new(&format!("{name}::add(line)"), "Adds a line."),
            move |call, (line,): (String,)| {
                call.change_state(name, |branch: &mut Branch| {
                    branch.lines.push(line);
                    Ok(())
                })
            },
        );
        let all = Capability::inline(
            Declaration::new(&format!("{name}::all()"), "The lines."),
            move |call, ()| Ok(call.state::<Branch>(name)?.lines),
        );
        builder
            .system(name, self.clone())
            .capability(add)
            .capability(all)
    }

    fn attempt(&self, method: &str) -> Result<()> {
        match self.books().failing == method {
            true => Err(Error::new(Code::Io, format!("{method} is out of order"))),
            false => Ok(()),
        }
    }
}

fn new_lines<'a>(sides: &Sides<'a, Branch>) -> &'a [String] {
    &sides.child.lines[sides.base.lines.len()..]
}

impl System for Notes {
    type State = Branch;

    fn open(&self) -> Result<Branch> {
        Ok(Branch {
            number: 0,
            lines: Vec::new(),
        })
    }

    fn is_shared(&self) -> bool {
        self.books().is_shared
    }

    fn fork(&self, state: &Branch) -> Result<Branch> {
        let books = &mut *self.books();
        if books.max_forks.is_some_and(|most| books.forks >= most) {
            return Err(Error::new(Code::Io, "there is no room for a branch"));
        }
        books.forks += 1;
        books.alive.insert(books.forks);
        books.most_alive = books.most_alive.max(books.alive.len());
        Ok(Branch {
            number: books.forks,
            ..state.clone()
        })
    }

    fn diff(&self, sides: &Sides<Branch>) -> Result<Vec<Change>> {
        let added = |line: &String| Change {
            key: line.as_str().into(),
            before: None,
            after: Some(true.into()),
        };
        Ok(new_lines(sides).iter().map(added).collect())
    }

    fn precheck(&self, _: &Sides<Branch>) -> Result<Vec<Conflict>> {
        self.attempt("precheck")?;
        let conflict = Conflict {
            key: "all".into(),
            field: Vec::new(),
            base: None,
            parent: None,
            child: None,
        };
        Ok(Vec::from_iter(
            self.books().has_conflict.then_some(conflict),
        ))
    }

    fn merge(&self, sides: &Sides<Branch>, _: Side) -> Result<Branch> {
        self.books().merges.push(sides.world.into());
        self.attempt("merge")?;
        Ok(Branch {
            number: sides.parent.number,
            lines: [&sides.parent.lines, new_lines(sides)].concat(),
        })
    }

    fn refresh(&self, sides: &Sides<Branch>, _: Side) -> Result<Branch> {
        self.attempt("refresh")?;
        Ok(Branch {
            number: sides.child.number,
            lines: [&sides.parent.lines, new_lines(sides)].concat(),
        })
    }

    fn discard(&self, state: &Branch) -> Result<()> {
        self.attempt("discard")?;
        let mut books = self.books();
        books.alive.remove(&state.number);
        books.discarded.push(state.number);
        Ok(())
    }

    fn save(&self, state: &Branch) -> Result<Data> {
        Data::from_serde((state.number, &state.lines))
    }

    fn load(&self, saved: &Data) -> Result<Branch> {
        saved.to().map(|(number, lines)| Branch { number, lines })
    }
}

impl Books {
    /// Every branch was discarded, and none twice.
    #[track_caller]
    pub fn assert_tidy(&self) {
        let mut discarded = self.discarded.clone();
        discarded.sort_unstable();
        assert_eq!(discarded, Vec::from_iter(1..=self.forks));
    }
}
