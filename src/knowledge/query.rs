//! Datalog over the fields of records: `parse` reads a query and checks it, `plan` orders the clauses
//! of a rule, and `solve` evaluates them.

mod join;
mod parse;
mod plan;
mod rows;
mod solve;
mod strata;

use crate::error::Result;
use crate::interp::compile::code::Operator;
use crate::limits::Meter;
use crate::memory::Charge;
use crate::value::{Array, Text, Value};

use super::Corpus;

#[derive(Clone)]
enum Term {
    /// By its number in its rule.
    Variable(usize),
    Constant(Value),
}

impl Term {
    fn variable(&self) -> Option<usize> {
        match self {
            Self::Variable(variable) => Some(*variable),
            Self::Constant(_) => None,
        }
    }

    fn constant(&self) -> Option<&Value> {
        match self {
            Self::Variable(_) => None,
            Self::Constant(value) => Some(value),
        }
    }
}

enum Clause {
    /// A key, a field and a value.
    Fact([Term; 3]),
    /// A use of the relation with this number.
    Use(usize, Vec<Term>),
    Test(Operator, [Term; 2]),
    Not(Box<Clause>),
}

impl Clause {
    /// The clause without any `not` around it.
    fn innermost(&self) -> &Self {
        match self {
            Self::Not(inner) => inner.innermost(),
            _ => self,
        }
    }

    fn terms(&self) -> &[Term] {
        match self {
            Self::Fact(terms) => terms,
            Self::Use(_, terms) => terms,
            Self::Test(_, terms) => terms,
            Self::Not(inner) => inner.terms(),
        }
    }

    fn variables(&self) -> impl Iterator<Item = usize> {
        self.terms().iter().filter_map(Term::variable)
    }

    /// Whether it gives its variables values, and does not only look at them.
    fn binds(&self) -> bool {
        matches!(self, Self::Fact(_) | Self::Use(..))
    }
}

/// The head holds wherever all of the body does.
struct DatalogRule {
    head: Vec<Term>,
    body: Vec<Clause>,
    /// For each variable, whether a clause binds it. Any other is local to a `not`.
    is_shared: Vec<bool>,
}

/// What the rules of one name define.
struct Relation {
    name: Text,
    arity: usize,
    rules: Vec<DatalogRule>,
    /// It is at least that of each relation which the rules use, and above that of any they negate.
    stratum: usize,
}

/// A query that has been checked.
pub struct Query {
    /// The last has one rule, whose head is `find` and whose body is `where`.
    relations: Vec<Relation>,
    _charge: Charge,
}

/// The facts that one clause can match. What is `None` may be anything.
pub struct FactPattern<'q> {
    pub key: Option<&'q Text>,
    pub field: Option<&'q Text>,
}

impl Query {
    /// All that the answer depends on.
    pub fn patterns(&self) -> impl Iterator<Item = FactPattern<'_>> {
        let rules = self.relations.iter().flat_map(|relation| &relation.rules);
        let clauses = rules.flat_map(|rule| &rule.body);
        clauses.filter_map(|clause| match clause.innermost() {
            Clause::Fact([key, field, _]) => Some(FactPattern {
                key: key.constant().and_then(Value::as_text),
                field: field.constant().and_then(Value::as_text),
            }),
            _ => None,
        })
    }

    /// The distinct rows, sorted.
    pub fn run(&self, corpus: &mut Corpus, meter: &mut Meter) -> Result<Array> {
        let rows = solve::solve(self, corpus, meter)?;
        rows::sorted(rows, meter)
    }
}
