//! Reading and writing the parts of values that hold columns, and by keys that are columns.

use std::collections::hash_map::Entry;

use foldhash::HashMap;

use super::{GroupEvaluator, LaneResult, LaneStop, concatenates, is_plain};
use crate::interp::compile::code::{Op, Operand, Operator, PathStep, PlaceExpr, Reg};
use crate::interp::machine::Binding;
use crate::interp::stdlib::builtins::indexing::{self, PathKey, PlaceEdit, stored};
use crate::interp::stdlib::builtins::operators;
use crate::value::column::cost;
use crate::value::{Column, VALUE_BYTES, Value};

/// What lies at a place.
pub(super) struct Loaded {
    pub value: Value,
    /// Whether the general path would find it too, since no column lies on the way.
    pub is_direct: bool,
}

/// Whether reading `key` of `value` looks at none of the value's parts.
fn ignores_parts(value: &Value, key: &Value, step: &PathStep) -> bool {
    match (value, key) {
        (Value::Map(_), Value::Text(_)) => true,
        (Value::Array(_), Value::Text(name)) => {
            step.field && matches!(name.as_str(), "len" | "is_empty")
        }
        _ => false,
    }
}

impl GroupEvaluator<'_, '_, '_> {
    pub(super) fn get(&mut self, dst: Reg, place: &PlaceExpr) -> LaneResult {
        let value = match self.load(place) {
            Err(LaneStop::Stuck) => return self.settle_keys(place),
            loaded => loaded?.value,
        };
        self.require_writable(dst)?;
        self.machine.release_place(place);
        self.deliver(dst, value, &[])
    }

    /// Splits the group by a key of `place` that is a column.
    pub(super) fn settle_keys(&mut self, place: &PlaceExpr) -> LaneResult {
        match self.column_key(place) {
            Some(key) => self.settle(key),
            None => Err(LaneStop::Stuck),
        }
    }

    fn column_key(&self, place: &PlaceExpr) -> Option<Operand> {
        let mut keys = place.steps.iter().map(|step| step.key);
        keys.find(|&key| matches!(self.read(key), Value::Column(_)))
    }

    /// The part of `place` that is stored in arrays and maps, and the steps that go on from there.
    fn stored_part<'p>(&self, place: &'p PlaceExpr) -> (&Value, &'p [PathStep]) {
        let mut value = self.read(Operand::variable(place.root));
        for (at, step) in place.steps.iter().enumerate() {
            match stored(value, self.read(step.key)) {
                Some(part) => value = part,
                None => return (value, &place.steps[at..]),
            }
        }
        (value, &[])
    }

    pub(super) fn is_stored(&self, place: &PlaceExpr) -> bool {
        self.stored_part(place).1.is_empty()
    }

    pub(super) fn load(&mut self, place: &PlaceExpr) -> LaneResult<Loaded> {
        let (value, steps) = self.stored_part(place);
        let mut value = value.clone();
        let mut is_direct = true;
        for step in steps {
            let key = self.read(step.key).clone();
            let path_key = |value| PathKey {
                value,
                field: step.field,
                optional: step.optional,
            };
            if step.optional && value.is_unit() {
                break;
            }
            if let Some(part) = stored(&value, &key) {
                value = part.clone();
            } else if ignores_parts(&value, &key, step) || (is_plain(&value) && is_plain(&key)) {
                value = indexing::read(&value, &path_key(key), &mut self.machine.context())?;
            } else if step.optional && matches!(&value, Value::Column(column) if column.is_mixed())
            {
                return Err(LaneStop::Stuck);
            } else {
                is_direct = false;
                value = match &key {
                    Value::Column(keys) if let Some(picked) = self.pick(&value, keys)? => picked,
                    _ => self.each_lane(&[value, key], |args, cx| {
                        let key = path_key(args[1].take());
                        indexing::read(&args[0], &key, cx)
                    })?,
                };
            }
        }
        Ok(Loaded { value, is_direct })
    }

    /// Each lane's own part of `container`, if all are stored there. The other parts are not looked at.
    fn pick(&mut self, container: &Value, keys: &Column) -> LaneResult<Option<Value>> {
        let keys = self.cx.view(keys);
        self.machine
            .meter
            .reserve_each(self.cx.len(), VALUE_BYTES)?;
        self.cx.spend(cost::BOXED);
        let mut flattened = HashMap::default();
        let mut picked = Vec::with_capacity(self.cx.len());
        for lane in 0..self.cx.len() {
            let Some(part) = stored(container, &keys.get(lane)) else {
                return Ok(None);
            };
            if !part.holds_columns() {
                picked.push(part.clone());
                continue;
            }
            let flat = match flattened.entry(std::ptr::from_ref(part).addr()) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(new) => new.insert(self.cx.flatten(part, self.machine.meter)?),
            };
            picked.push(flat.in_lane(lane));
        }
        self.cx.collect(picked).map(Some).ok_or(LaneStop::Stuck)
    }

    /// Runs `op`, which assigns `src` to `place` or updates the place with it.
    pub(super) fn set(
        &mut self,
        op: Op,
        place: &PlaceExpr,
        operator: Option<Operator>,
        src: Operand,
    ) -> LaneResult {
        if let Some(key) = self.column_key(place) {
            return self.settle(key);
        }
        let new = self.read(src);
        let (target, rest) = self.stored_part(place);
        let only_moves = match (rest, operator) {
            ([], None) => true,
            ([last], None) => matches!(
                (target, self.read(last.key)),
                (Value::Map(_), Value::Text(_))
            ),
            ([], Some(operator)) => {
                let is_item = !matches!(new, Value::Column(column) if column.is_mixed());
                let pushes = operator == Operator::Add && target.as_array().is_some() && is_item;
                pushes || concatenates(operator, target, new)
            }
            _ => false,
        };
        let are_keys_plain = || rest.iter().all(|step| self.are_plain(&[step.key]));
        if only_moves || (is_plain(target) && is_plain(new) && are_keys_plain()) {
            return self.once(op);
        }
        let ([], Some(operator)) = (rest, operator) else {
            return Err(LaneStop::Stuck);
        };
        // A copy of a growing string at each step would take quadratic time.
        let grows =
            |value: &Value| matches!(value, Value::Text(_) | Value::Array(_) | Value::Blob(_));
        if grows(target) || matches!(target, Value::Column(column) if grows(&column.get(0))) {
            return Err(LaneStop::Stuck);
        }
        let operands = [target.clone(), new.clone()];
        let value = match self.arithmetic(operator, &operands)? {
            Some(value) => value,
            None => self.each_lane(&operands, |args, cx| {
                let mut target = args[0].take();
                operators::update(operator, &mut target, &args[1], cx)?;
                Ok(target)
            })?,
        };
        self.machine.modify(place, PlaceEdit::Assign, &value)?;
        self.machine.release(src);
        self.machine.release_place(place);
        self.advance();
        Ok(())
    }

    /// Fails unless the general path can change what is at `place` without meeting a column.
    pub(super) fn require_direct(&self, place: &PlaceExpr) -> LaneResult {
        let (found, rest) = self.stored_part(place);
        let are_keys_plain = rest.iter().all(|step| self.are_plain(&[step.key]));
        let is_absent = matches!((found, rest), (Value::Map(_), [_]));
        if rest.is_empty() || (are_keys_plain && (is_absent || is_plain(found))) {
            Ok(())
        } else {
            Err(LaneStop::Stuck)
        }
    }

    /// Fails unless the general path can give the last frame's `this` back to its caller's `place`.
    /// Groups that called it on different places may have joined since.
    pub(super) fn require_return_to(&mut self, place: &PlaceExpr) -> LaneResult {
        let Some(callee) = self.machine.frames.pop() else {
            return Ok(());
        };
        let base = callee.base as usize;
        let [original, this] = [base - 1, base].map(|slot| &self.machine.stack[slot]);
        let is_copy = callee.binding == Binding::Copied;
        let is_column = |value: &Value| matches!(value, Value::Column(_));
        let verdict = if is_copy && this.is(original) {
            Ok(())
        } else if is_copy && (is_column(this) || is_column(original)) {
            // Some lanes may have changed it, and others not.
            Err(LaneStop::Stuck)
        } else if self.is_stored(place) || is_plain(this) {
            self.require_direct(place)
        } else {
            Err(LaneStop::Stuck)
        };
        self.machine.frames.push(callee);
        verdict
    }
}
