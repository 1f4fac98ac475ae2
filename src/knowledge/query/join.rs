//! Going through the steps of one rule, as nested loops over indexes.

use std::cmp::Ordering;
use std::ops::ControlFlow::{self, Break, Continue};

use smallvec::{SmallVec, smallvec};

use super::Term;
use super::plan::{FactStep, JoinStep, Matcher, RulePlan};
use super::rows::Tuple;
use super::solve::{Derivation, Solver};
use crate::error::{Error, Result};
use crate::interp::compile::code::Operator;
use crate::interp::{compare, refuse_text_against_number};
use crate::knowledge::datum::{Datum, are_equal, are_of_one_kind, order, pay_for};
use crate::knowledge::facts::{LOOKUP_STEPS, fields_of, stated};
use crate::limits::{Meter, with_stack};
use crate::value::{Text, Value};

/// An item is sought in a longer array through the index of its field.
const SHORT_ARRAY: usize = 32;
/// The stack is looked at once in this many steps of a rule.
const STEPS_PER_STACK_CHECK: usize = 4;

/// The values of a rule's variables.
#[derive(Clone, Default)]
pub(super) struct Bindings {
    values: SmallVec<[Value; 4]>,
    /// The failure of a test. It is raised only if all other clauses hold, so that their order,
    /// which is the planner's choice, does not decide whether a query fails.
    doubt: Option<Error>,
}

impl Bindings {
    pub fn new(variables: usize) -> Self {
        Self {
            values: smallvec![Value::Unit; variables],
            doubt: None,
        }
    }

    pub fn has_doubt(&self) -> bool {
        self.doubt.is_some()
    }

    #[inline]
    fn value<'a>(&'a self, term: &'a Term) -> &'a Value {
        match term {
            Term::Variable(variable) => &self.values[*variable],
            Term::Constant(value) => value,
        }
    }

    fn known(&self, matcher: &Matcher) -> Option<Value> {
        match matcher {
            Matcher::Known(term) => Some(self.value(term).clone()),
            _ => None,
        }
    }

    #[inline]
    pub fn tuple(&self, terms: &[Term], meter: &mut Meter) -> Result<Tuple> {
        let mut tuple = Tuple::with_capacity(terms.len());
        for term in terms {
            let value = self.value(term);
            pay_for(value, meter)?;
            tuple.push(Datum(value.clone()));
        }
        Ok(tuple)
    }

    /// Whether `value` fits, and if so binds it.
    #[inline]
    fn meet(&mut self, matcher: &Matcher, value: &Value, meter: &mut Meter) -> Result<bool> {
        let known = match matcher {
            Matcher::Bind(variable) => {
                self.values[*variable].clone_from(value);
                return Ok(true);
            }
            Matcher::Known(term) => self.value(term),
            Matcher::Repeat(variable) => &self.values[*variable],
        };
        pay_for(known, meter)?;
        Ok(are_equal(known, value))
    }

    #[inline]
    pub fn meet_all(
        &mut self,
        matchers: &[Matcher],
        tuple: &Tuple,
        meter: &mut Meter,
    ) -> Result<bool> {
        meter.burn(1 + matchers.len())?;
        for (matcher, cell) in matchers.iter().zip(tuple) {
            if !self.meet(matcher, &cell.0, meter)? {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

impl RulePlan {
    /// How the answers of the call at this step are bound.
    pub fn answers_at(&self, step: usize) -> &[Matcher] {
        match &self.steps[step] {
            JoinStep::Call(call) => &call.answers,
            _ => &[],
        }
    }
}

/// What a script's comparison gives. Arrays and maps are ordered as rows are.
fn passes(operator: Operator, a: &Value, b: &Value) -> Result<bool> {
    if let Some(holds) = compare(operator, a, b) {
        return Ok(holds);
    }
    if !are_of_one_kind(a, b) {
        if !operator.equates() {
            refuse_text_against_number(a, b)?;
        }
        return Ok(operator == Operator::NotEqual);
    }
    let sign = |order: Ordering| Value::Int(order as i64);
    Ok(compare(operator, &sign(order(a, b)), &sign(Ordering::Equal)) == Some(true))
}

/// The key or the field that a value names.
fn name_in(value: &Value) -> Option<Text> {
    match value {
        Value::Char(c) => Some((*c).into()),
        _ => value.as_text().cloned(),
    }
}

/// Is called with the bindings of each match, and says whether to go on.
type OnMatch<'f, S> = &'f mut dyn FnMut(&mut S, &mut Bindings) -> Result<ControlFlow<()>>;

impl Solver<'_, '_, '_> {
    /// Takes the remaining steps of a rule in every way that they can be taken.
    pub fn derive(&mut self, from: Derivation, bindings: &mut Bindings) -> Result<()> {
        let Some(step) = from.plan.steps.get(from.at) else {
            if let Some(error) = bindings.doubt.take() {
                return Err(error);
            }
            let answer = bindings.tuple(&from.plan.answer, self.meter)?;
            return self.add_answer(from.target, answer);
        };
        let rest = Derivation {
            at: from.at + 1,
            ..from
        };
        let go_on = |solver: &mut Self, bindings: &mut Bindings| {
            if rest.at.is_multiple_of(STEPS_PER_STACK_CHECK) {
                return with_stack(|| solver.derive(rest, bindings));
            }
            solver.derive(rest, bindings)
        };
        match step {
            JoinStep::Call(call) => self.call(call, from, bindings),
            JoinStep::Fact(fact) => {
                let on_match: OnMatch<Self> =
                    &mut |solver, bindings| go_on(solver, bindings).map(Continue);
                self.each_fact(fact, bindings, on_match).map(drop)
            }
            JoinStep::Test(..) | JoinStep::Not(_) => match self.holds(step, bindings)? {
                Ok(true) => go_on(self, bindings),
                Ok(false) => Ok(()),
                Err(doubt) => {
                    let earlier = bindings.doubt.replace(doubt);
                    go_on(self, bindings)?;
                    bindings.doubt = earlier;
                    Ok(())
                }
            },
        }
    }

    /// Whether the step has any match. The inner error is that of a test which cannot be made.
    fn holds(&mut self, step: &JoinStep, bindings: &mut Bindings) -> Result<Result<bool>> {
        Ok(match step {
            JoinStep::Fact(fact) => {
                let flow = self.each_fact(fact, bindings, &mut |_, _| Ok(Break(())))?;
                Ok(flow.is_break())
            }
            JoinStep::Call(call) => Ok(self.has_answer(call, bindings)?),
            JoinStep::Test(operator, [left, right]) => {
                pay_for(bindings.value(left), self.meter)?;
                passes(*operator, bindings.value(left), bindings.value(right))
            }
            JoinStep::Not(inner) => with_stack(|| self.holds(inner, bindings))?.map(|holds| !holds),
        })
    }

    fn each_fact(
        &mut self,
        step: &FactStep,
        bindings: &mut Bindings,
        on_match: OnMatch<Self>,
    ) -> Result<ControlFlow<()>> {
        self.meter.burn(LOOKUP_STEPS)?;
        if let Some(key) = bindings.known(&step.key) {
            return match name_in(&key) {
                Some(key) => self.each_fact_of(&key, step, bindings, on_match),
                None => Ok(Continue(())),
            };
        }
        let Some(index) = &step.index else {
            let table = self.source.corpus.table.clone();
            let prefix = self.source.corpus.prefix.clone();
            for (key, _) in table.with_prefix_removed(&prefix, &prefix) {
                bindings.meet(&step.key, &key.clone().into(), self.meter)?;
                if self
                    .each_fact_of(&key, step, bindings, on_match)?
                    .is_break()
                {
                    return Ok(Break(()));
                }
            }
            return Ok(Continue(()));
        };

        let wanted = bindings.known(&step.value);
        if let Some(wanted) = &wanted {
            pay_for(wanted, self.meter)?;
        }
        let holders = wanted.as_ref().and_then(|wanted| index.holders_of(wanted));
        let some = holders.into_iter().flat_map(|holders| holders.cursor());
        let all = wanted.is_none().then(|| index.facts());
        let is_of_one_field = matches!(step.field, Matcher::Known(Term::Constant(_)));
        for fact in some.chain(all.into_iter().flatten()) {
            self.meter.burn(1)?;
            bindings.meet(&step.key, &fact.key.clone().into(), self.meter)?;
            let flow = if !is_of_one_field {
                self.each_fact_of(&fact.key, step, bindings, on_match)?
            } else if wanted.is_some() || bindings.meet(&step.value, &fact.payload, self.meter)? {
                on_match(self, bindings)?
            } else {
                Continue(())
            };
            if flow.is_break() {
                return Ok(flow);
            }
        }
        Ok(Continue(()))
    }

    /// The matches among the facts of one record.
    fn each_fact_of(
        &mut self,
        key: &Text,
        step: &FactStep,
        bindings: &mut Bindings,
        on_match: OnMatch<Self>,
    ) -> Result<ControlFlow<()>> {
        let name = match bindings.known(&step.field).as_ref().map(name_in) {
            Some(None) => return Ok(Continue(())),
            name => name.flatten(),
        };
        self.meter.burn(LOOKUP_STEPS)?;
        self.meter
            .burn_bytes(key.len() + name.as_ref().map_or(0, Text::len))?;
        let record = self.source.corpus.get(key).cloned();
        for (found, field) in fields_of(record.as_ref(), name.as_ref()) {
            self.meter.burn(1)?;
            if name.is_none() && !bindings.meet(&step.field, &found.clone().into(), self.meter)? {
                continue;
            }
            if field
                .as_array()
                .is_some_and(|items| items.len() > SHORT_ARRAY)
                && let Some(wanted) = bindings.known(&step.value)
            {
                if self.states(key, found, &wanted)? && on_match(self, bindings)?.is_break() {
                    return Ok(Break(()));
                }
                continue;
            }
            for value in stated(field) {
                self.meter.burn(1)?;
                if bindings.meet(&step.value, value, self.meter)?
                    && on_match(self, bindings)?.is_break()
                {
                    return Ok(Break(()));
                }
            }
        }
        Ok(Continue(()))
    }

    fn states(&mut self, key: &Text, field: &Text, value: &Value) -> Result<bool> {
        pay_for(value, self.meter)?;
        let index = self.source.index(Some(field), self.meter)?;
        Ok(index.holders_of(value).is_some_and(|holders| {
            let mut cursor = holders.cursor();
            cursor.seek(key);
            cursor.peek().is_some_and(|posting| posting.key == *key)
        }))
    }
}
