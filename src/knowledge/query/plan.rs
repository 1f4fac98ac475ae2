//! Ordering the clauses of a rule: each test as soon as it can be made, and otherwise the clause
//! that should give the fewest matches.

use std::collections::BTreeMap;

use super::{Clause, DatalogRule, Term};
use crate::error::Result;
use crate::interp::compile::code::Operator;
use crate::knowledge::Corpus;
use crate::knowledge::datum::pay_for;
use crate::knowledge::facts::FactIndex;
use crate::limits::{Meter, with_stack};
use crate::memory::Charge;
use crate::value::{Text, Value};

/// What is guessed of the answers of a rule that is given some of its arguments.
const ANSWERS_OF_A_CALL: f64 = 64.0;
/// What is guessed of the fields of a record.
const FIELDS_OF_A_RECORD: f64 = 8.0;
/// What a planned term takes, with its share of its step.
const TERM_BYTES: usize = 64;

/// Which arguments of a relation are given, as one bit for each.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Adornment(pub u64);

impl Adornment {
    pub fn gives(self, argument: usize) -> bool {
        self.0 >> argument & 1 == 1
    }
}

/// How a term meets a value.
#[derive(Clone)]
pub(super) enum Matcher {
    /// Its value is known before the step.
    Known(Term),
    /// The variable takes the value.
    Bind(usize),
    /// The variable has taken a value earlier in the same step, and must equal this one.
    Repeat(usize),
}

impl Matcher {
    fn known(&self) -> Option<&Term> {
        match self {
            Self::Known(term) => Some(term),
            _ => None,
        }
    }
}

pub(super) struct FactStep {
    pub key: Matcher,
    pub field: Matcher,
    pub value: Matcher,
    /// If the key is unknown: that of a constant field, or else that of all fields.
    pub index: Option<FactIndex>,
}

pub(super) struct CallStep {
    pub relation: usize,
    pub adornment: Adornment,
    pub given: Vec<Term>,
    /// One for each of the other arguments.
    pub answers: Vec<Matcher>,
    /// Whether it comes last, and its answers are the rule's own just as they are.
    pub is_tail: bool,
}

pub(super) enum JoinStep {
    Fact(FactStep),
    Call(CallStep),
    Test(Operator, [Term; 2]),
    Not(Box<JoinStep>),
}

/// How to evaluate one rule for one adornment.
pub(super) struct RulePlan {
    /// One for each argument that is given.
    pub given: Vec<Matcher>,
    pub steps: Vec<JoinStep>,
    /// The other arguments.
    pub answer: Vec<Term>,
    pub variables: usize,
    _charge: Charge,
}

/// A corpus, with the indexes that one query has used.
pub(super) struct FactSource<'c, 'w> {
    pub corpus: &'c mut Corpus<'w>,
    indexes: BTreeMap<Option<Text>, FactIndex>,
}

impl<'c, 'w> FactSource<'c, 'w> {
    pub fn new(corpus: &'c mut Corpus<'w>) -> Self {
        Self {
            corpus,
            indexes: BTreeMap::new(),
        }
    }

    pub fn index(&mut self, field: Option<&Text>, meter: &mut Meter) -> Result<FactIndex> {
        meter.burn_bytes(field.map_or(0, Text::len))?;
        let name = field.cloned();
        if let Some(index) = self.indexes.get(&name) {
            return Ok(index.clone());
        }
        let index = self.corpus.fact_index(field, meter)?;
        self.indexes.insert(name, index.clone());
        Ok(index)
    }
}

pub(super) fn plan(
    rule: &DatalogRule,
    adornment: Adornment,
    source: &mut FactSource,
    meter: &mut Meter,
) -> Result<RulePlan> {
    let terms = rule.body.iter().map(|clause| clause.terms().len() + 1);
    let bytes = (rule.head.len() + terms.sum::<usize>()) * TERM_BYTES;
    meter.grow(bytes)?;
    let mut planner = JoinPlanner {
        rule,
        is_bound: vec![false; rule.is_shared.len()],
        source,
        meter,
    };
    let mut given = Vec::new();
    let mut answer = Vec::new();
    for (at, term) in rule.head.iter().enumerate() {
        if adornment.gives(at) {
            given.push(term.clone());
        } else {
            answer.push(term.clone());
        }
    }
    let given = planner.bind(&given);

    let mut remaining = Vec::from_iter(&rule.body);
    let mut steps = Vec::new();
    while !remaining.is_empty() {
        let next = remaining.remove(planner.choose(&remaining)?);
        steps.push(planner.step(next)?);
    }
    if let Some(JoinStep::Call(call)) = steps.last_mut() {
        let passes_on = |pair: (&Matcher, &Term)| matches!(pair, (Matcher::Bind(a), Term::Variable(b)) if a == b);
        call.is_tail =
            call.answers.len() == answer.len() && call.answers.iter().zip(&answer).all(passes_on);
    }
    Ok(RulePlan {
        given,
        steps,
        answer,
        variables: rule.is_shared.len(),
        _charge: Charge::new(bytes),
    })
}

struct JoinPlanner<'p, 'c, 'w> {
    rule: &'p DatalogRule,
    is_bound: Vec<bool>,
    source: &'p mut FactSource<'c, 'w>,
    meter: &'p mut Meter,
}

fn constant_text(term: &Term) -> Option<&Text> {
    term.constant().and_then(Value::as_text)
}

impl JoinPlanner<'_, '_, '_> {
    fn is_known(&self, term: &Term) -> bool {
        term.variable().is_none_or(|it| self.is_bound[it])
    }

    fn bind(&mut self, terms: &[Term]) -> Vec<Matcher> {
        let known = Vec::from_iter(terms.iter().map(|term| self.is_known(term)));
        let matcher = |(term, is_known): (&Term, bool)| match term.variable() {
            Some(variable) if !is_known => {
                if std::mem::replace(&mut self.is_bound[variable], true) {
                    Matcher::Repeat(variable)
                } else {
                    Matcher::Bind(variable)
                }
            }
            _ => Matcher::Known(term.clone()),
        };
        terms.iter().zip(known).map(matcher).collect()
    }

    /// The place of the clause that comes next.
    fn choose(&mut self, clauses: &[&Clause]) -> Result<usize> {
        self.meter
            .burn(clauses.iter().map(|it| it.terms().len()).sum())?;
        let is_ready = |variable: usize| self.is_bound[variable] || !self.rule.is_shared[variable];
        let is_filter =
            |it: &&Clause| !matches!(it, Clause::Use(..)) && it.variables().all(is_ready);
        // Following a key needs no index, so none is built for an estimate either.
        let has_key = |it: &&Clause| matches!(it, Clause::Fact([key, ..]) if self.is_known(key));
        let at_once = clauses.iter().position(is_filter);
        if let Some(at) = at_once.or_else(|| clauses.iter().position(has_key)) {
            return Ok(at);
        }
        let mut best = 0;
        let mut fewest = f64::INFINITY;
        for (at, clause) in clauses.iter().enumerate() {
            let matches = self.estimate(clause)?;
            if matches < fewest {
                best = at;
                fewest = matches;
            }
        }
        Ok(best)
    }

    /// How many matches a clause should have, which is not a fact with a known key.
    fn estimate(&mut self, clause: &Clause) -> Result<f64> {
        let all_facts = FIELDS_OF_A_RECORD * (self.source.corpus.table.len() + 1) as f64;
        Ok(match clause {
            Clause::Fact([_, field, value]) => {
                if field.constant().is_none() && !self.is_known(value) {
                    return Ok(all_facts);
                }
                let index = self.source.index(constant_text(field), self.meter)?;
                if let Some(value) = value.constant() {
                    pay_for(value, self.meter)?;
                    index.holders_of(value).map_or(0, |it| it.len()) as f64
                } else if self.is_known(value) {
                    index.len() as f64 / index.distinct_values().max(1) as f64
                } else {
                    index.len() as f64
                }
            }
            Clause::Use(_, args) if args.iter().all(|arg| self.is_known(arg)) => 1.0,
            Clause::Use(_, args) if args.iter().any(|arg| self.is_known(arg)) => ANSWERS_OF_A_CALL,
            Clause::Use(..) => all_facts * all_facts,
            Clause::Test(..) | Clause::Not(_) => f64::INFINITY,
        })
    }

    fn step(&mut self, clause: &Clause) -> Result<JoinStep> {
        Ok(match clause {
            Clause::Fact(terms) => {
                let matchers = self.bind(terms);
                let [key, field, value] = [0, 1, 2].map(|at| matchers[at].clone());
                let name = constant_text(&terms[1]);
                let has_index =
                    key.known().is_none() && (name.is_some() || value.known().is_some());
                let index = has_index.then(|| self.source.index(name, self.meter));
                JoinStep::Fact(FactStep {
                    key,
                    field,
                    value,
                    index: index.transpose()?,
                })
            }
            Clause::Use(relation, args) => {
                let mut call = CallStep {
                    relation: *relation,
                    adornment: Adornment(0),
                    given: Vec::new(),
                    answers: Vec::new(),
                    is_tail: false,
                };
                for (at, matcher) in self.bind(args).into_iter().enumerate() {
                    if let Matcher::Known(term) = matcher {
                        call.adornment.0 |= 1 << at;
                        call.given.push(term);
                    } else {
                        call.answers.push(matcher);
                    }
                }
                JoinStep::Call(call)
            }
            Clause::Test(operator, terms) => JoinStep::Test(*operator, terms.clone()),
            Clause::Not(inner) => {
                let step = with_stack(|| self.step(inner))?;
                for variable in inner.variables() {
                    self.is_bound[variable] &= self.rule.is_shared[variable];
                }
                JoinStep::Not(step.into())
            }
        })
    }
}
