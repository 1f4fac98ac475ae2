//! Tabled evaluation. Only those calls of a relation are evaluated that the query leads to, each once.
//!
//! A call with its given arguments is a subgoal, which collects answers. A rule that makes the call
//! is suspended there as a consumer, and is resumed once with each answer. So recursion ends, on any
//! graph, and takes no stack.

use std::collections::{HashMap, VecDeque};
use std::rc::Rc;

use foldhash::fast::RandomState;
use indexmap::IndexSet;

use super::Query;
use super::join::Bindings;
use super::plan::{self, Adornment, CallStep, FactSource, RulePlan};
use super::rows::{Tuple, TupleSet, WorkingMemory, tuple_bytes};
use crate::error::Result;
use crate::knowledge::Corpus;
use crate::limits::{Meter, with_stack};
use crate::value::VALUE_BYTES;

/// How many subgoals of one relation follow their tail calls themselves. That makes a walk from one
/// record linear, where a subgoal for each record on the way would hold all that lies beyond it. But
/// such walks share nothing, so there are only a few.
const WALKS: usize = 4;
/// The fuel for making a call, or for suspending a rule.
const CALL_STEPS: usize = 8;

#[derive(Clone, PartialEq, Eq, Hash)]
struct RelationCall {
    relation: usize,
    adornment: Adornment,
    given: Tuple,
}

struct Subgoal {
    /// The arguments that were not given.
    answers: TupleSet,
    /// The consumers that have had all answers so far.
    idle: Vec<usize>,
    stratum: usize,
    follows_tail_calls: bool,
}

/// A rule in the middle of its body.
#[derive(Clone, Copy)]
pub(super) struct Derivation<'p> {
    pub plan: &'p Rc<RulePlan>,
    /// The step that comes next.
    pub at: usize,
    /// The subgoal that gets its answers.
    pub target: usize,
}

struct Consumer {
    plan: Rc<RulePlan>,
    at: usize,
    target: usize,
    bindings: Bindings,
    /// The subgoal that it waits for, and how many of its answers it has had.
    source: usize,
    consumed: usize,
}

enum SolverTask {
    /// Runs the rules for a call, and gives their answers to this subgoal.
    Expand(RelationCall, usize),
    Resume(usize),
}

pub(super) struct Solver<'s, 'c, 'w> {
    query: &'s Query,
    pub source: FactSource<'c, 'w>,
    pub meter: &'s mut Meter,
    memory: WorkingMemory,
    plans: HashMap<(usize, Adornment), Rc<[Rc<RulePlan>]>, RandomState>,
    /// The call of each subgoal.
    calls: IndexSet<RelationCall, RandomState>,
    subgoals: Vec<Subgoal>,
    /// How many subgoals each relation has.
    subgoal_counts: Vec<usize>,
    /// The tail calls that subgoals have followed.
    followed: IndexSet<(RelationCall, usize), RandomState>,
    consumers: Vec<Consumer>,
    /// By the stratum of the subgoal that they work for.
    tasks: Vec<VecDeque<SolverTask>>,
}

pub(super) fn solve(query: &Query, corpus: &mut Corpus, meter: &mut Meter) -> Result<TupleSet> {
    let strata = query.relations.iter().map(|relation| relation.stratum + 1);
    let mut solver = Solver {
        query,
        source: FactSource::new(corpus),
        meter,
        memory: WorkingMemory::default(),
        plans: HashMap::default(),
        calls: IndexSet::default(),
        subgoals: Vec::new(),
        subgoal_counts: vec![0; query.relations.len()],
        followed: IndexSet::default(),
        consumers: Vec::new(),
        tasks: (0..strata.max().unwrap_or(1))
            .map(|_| VecDeque::new())
            .collect(),
    };
    let goal = solver.subgoal(RelationCall {
        relation: query.relations.len() - 1,
        adornment: Adornment(0),
        given: Tuple::new(),
    })?;
    solver.complete(goal)?;
    Ok(std::mem::take(&mut solver.subgoals[goal].answers))
}

impl Solver<'_, '_, '_> {
    /// The number of a call's subgoal, which is made if it is new.
    fn subgoal(&mut self, call: RelationCall) -> Result<usize> {
        if let Some(known) = self.calls.get_index_of(&call) {
            return Ok(known);
        }
        let bytes = 2 * (size_of::<Subgoal>() + tuple_bytes(call.given.len()));
        self.memory.take(bytes, self.meter)?;
        let count = &mut self.subgoal_counts[call.relation];
        *count += 1;
        self.subgoals.push(Subgoal {
            answers: TupleSet::default(),
            idle: Vec::new(),
            stratum: self.query.relations[call.relation].stratum,
            follows_tail_calls: *count <= WALKS,
        });
        let (subgoal, _) = self.calls.insert_full(call.clone());
        self.schedule(subgoal, SolverTask::Expand(call, subgoal));
        Ok(subgoal)
    }

    fn schedule(&mut self, target: usize, task: SolverTask) {
        self.tasks[self.subgoals[target].stratum].push_back(task);
    }

    /// Works until `subgoal` has all its answers. The tasks that are under way meanwhile are those
    /// of higher strata, and it depends on none of them.
    fn complete(&mut self, subgoal: usize) -> Result<()> {
        let strata = self.subgoals[subgoal].stratum + 1;
        loop {
            self.meter.burn(strata)?;
            match self.tasks[..strata]
                .iter_mut()
                .find_map(VecDeque::pop_front)
            {
                Some(SolverTask::Expand(call, target)) => self.expand(&call, target)?,
                Some(SolverTask::Resume(consumer)) => self.resume(consumer)?,
                None => return Ok(()),
            }
        }
    }

    fn plans_for(&mut self, call: &RelationCall) -> Result<Rc<[Rc<RulePlan>]>> {
        if let Some(plans) = self.plans.get(&(call.relation, call.adornment)) {
            return Ok(plans.clone());
        }
        let rules = self.query.relations[call.relation].rules.iter();
        let plan = |rule| plan::plan(rule, call.adornment, &mut self.source, self.meter);
        let plans: Rc<[_]> = (rules.map(plan).map(|it| it.map(Rc::new))).collect::<Result<_>>()?;
        (self.plans).insert((call.relation, call.adornment), plans.clone());
        Ok(plans)
    }

    fn expand(&mut self, call: &RelationCall, target: usize) -> Result<()> {
        for plan in self.plans_for(call)?.iter() {
            self.meter.burn(1 + plan.variables)?;
            let mut bindings = Bindings::new(plan.variables);
            if bindings.meet_all(&plan.given, &call.given, self.meter)? {
                let at = 0;
                self.derive(Derivation { plan, at, target }, &mut bindings)?;
            }
        }
        Ok(())
    }

    fn resume(&mut self, number: usize) -> Result<()> {
        let consumer = &mut self.consumers[number];
        let plan = consumer.plan.clone();
        let mut bindings = std::mem::take(&mut consumer.bindings);
        let source = consumer.source;
        let mut consumed = consumer.consumed;
        let rest = Derivation {
            plan: &plan,
            at: consumer.at + 1,
            target: consumer.target,
        };
        let matchers = plan.answers_at(consumer.at);
        while let Some(answer) = self.subgoals[source].answers.get_index(consumed) {
            consumed += 1;
            if bindings.meet_all(matchers, answer, self.meter)? {
                self.derive(rest, &mut bindings)?;
            }
        }
        self.consumers[number].bindings = bindings;
        self.consumers[number].consumed = consumed;
        self.subgoals[source].idle.push(number);
        Ok(())
    }

    fn call_of(&mut self, step: &CallStep, bindings: &Bindings) -> Result<RelationCall> {
        self.meter.burn(CALL_STEPS)?;
        Ok(RelationCall {
            relation: step.relation,
            adornment: step.adornment,
            given: bindings.tuple(&step.given, self.meter)?,
        })
    }

    /// Has the derivation go on with each answer of the call that is its next step.
    pub fn call(&mut self, step: &CallStep, from: Derivation, bindings: &Bindings) -> Result<()> {
        let call = self.call_of(step, bindings)?;
        let target = from.target;
        if step.is_tail && self.subgoals[target].follows_tail_calls && !bindings.has_doubt() {
            let bytes = 2 * tuple_bytes(call.given.len());
            if self.calls[target] != call && self.followed.insert((call.clone(), target)) {
                self.memory.take(bytes, self.meter)?;
                self.schedule(target, SolverTask::Expand(call, target));
            }
            return Ok(());
        }
        let source = self.subgoal(call)?;
        let bytes = 2 * size_of::<Consumer>() + from.plan.variables * VALUE_BYTES;
        self.memory.take(bytes, self.meter)?;
        self.schedule(target, SolverTask::Resume(self.consumers.len()));
        self.consumers.push(Consumer {
            plan: from.plan.clone(),
            at: from.at,
            target,
            bindings: bindings.clone(),
            source,
            consumed: 0,
        });
        Ok(())
    }

    /// Whether a call of a relation in a lower stratum has any answer.
    pub fn has_answer(&mut self, step: &CallStep, bindings: &mut Bindings) -> Result<bool> {
        let call = self.call_of(step, bindings)?;
        let subgoal = self.subgoal(call)?;
        with_stack(|| self.complete(subgoal))?;
        for answer in &self.subgoals[subgoal].answers {
            if bindings.meet_all(&step.answers, answer, self.meter)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    pub fn add_answer(&mut self, target: usize, answer: Tuple) -> Result<()> {
        let bytes = tuple_bytes(answer.len());
        if !self.subgoals[target].answers.insert(answer) {
            return Ok(());
        }
        while let Some(consumer) = self.subgoals[target].idle.pop() {
            self.schedule(
                self.consumers[consumer].target,
                SolverTask::Resume(consumer),
            );
        }
        self.memory.take(bytes, self.meter)
    }
}
