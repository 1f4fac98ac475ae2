//! Jumps, branches, loops and returns of a group, which split it where its lanes disagree.

use super::super::Binding;
use super::{GroupEvaluator, LaneResult, LaneStop, is_plain};
use crate::interp::compile::code::{Op, Operand, Reg};
use crate::interp::stdlib::builtins::sequences;
use crate::value::Value;
use crate::value::column::{Lanewise, cost};

impl GroupEvaluator<'_, '_, '_> {
    /// Goes on at `to`. A jump backward burns as much fuel as it spans, for each lane.
    pub(super) fn jump(&mut self, to: u32) {
        let span = (self.machine.frame().pc + 1).saturating_sub(to);
        self.machine.meter.credit -= i64::from(span) * self.cx.len() as i64;
        self.machine.go_to(to);
    }

    pub(super) fn advance(&mut self) {
        self.machine.go_to(self.machine.frame().pc + 1);
    }

    /// Ends an instruction that has made `value` of its `operands`.
    pub(super) fn deliver(&mut self, dst: Reg, value: Value, operands: &[Operand]) -> LaneResult {
        self.require_writable(dst)?;
        for &operand in operands {
            self.machine.release(operand);
        }
        self.machine.write(dst, value)?;
        self.advance();
        Ok(())
    }

    pub(super) fn jump_if(
        &mut self,
        condition: &Value,
        when: bool,
        to: u32,
        operands: &[Operand],
    ) -> LaneResult {
        let condition = self.cx.flatten(condition, self.machine.meter)?;
        let taken = match condition.bools() {
            Some(Lanewise::Each(holds)) => holds.iter().map(|&holds| holds == when).collect(),
            Some(Lanewise::Same(holds)) => vec![holds == when],
            None => {
                let lanes = 0..self.cx.len();
                let truth = |lane| match condition.in_lane(lane) {
                    Value::Bool(holds) => Ok(holds == when),
                    _ => Err(LaneStop::Stray(lane)),
                };
                lanes.map(truth).collect::<LaneResult<_>>()?
            }
        };
        for &operand in operands {
            self.machine.release(operand);
        }
        self.branch(taken, to)
    }

    /// Sends the lanes that are `chosen` to `to`, and the others to the next instruction.
    pub(super) fn branch(&mut self, chosen: Vec<bool>, to: u32) -> LaneResult {
        let otherwise = self.machine.frame().pc + 1;
        if !chosen.contains(&true) {
            self.advance();
        } else if !chosen.contains(&false) {
            self.jump(to);
        } else {
            let span = otherwise.saturating_sub(to);
            let count = chosen.iter().filter(|&&is_chosen| is_chosen).count();
            self.machine.meter.credit -= i64::from(span) * count as i64;
            return Err(LaneStop::Branch {
                chosen,
                to,
                otherwise,
            });
        }
        Ok(())
    }

    /// Splits the group until `operand` is the same in all lanes, and then puts that value in the
    /// place of its column. The instruction runs again either way.
    pub(super) fn settle(&mut self, operand: Operand) -> LaneResult {
        let Value::Column(column) = self.read(operand).clone() else {
            return Err(LaneStop::Stuck);
        };
        let column = self.cx.view(&column);
        self.cx.spend(2 * cost::MOVE);
        let chosen = Vec::from_iter((0..self.cx.len()).map(|lane| column.agrees(lane, 0)));
        if chosen.contains(&false) {
            return Err(LaneStop::Split(chosen));
        }
        let slot = self.machine.slot(operand.index() as Reg);
        match &mut self.machine.stack[slot] {
            Value::Cell(cell) => drop(self.machine.heap.replace(*cell, column.get(0))),
            register => *register = column.get(0),
        }
        Ok(())
    }

    pub(super) fn iterate(&mut self, op: Op, state: Reg, src: Operand) -> LaneResult {
        let iterable = self.read(src).clone();
        if matches!(iterable, Value::Array(_)) || is_plain(&iterable) {
            return self.once(op);
        }
        let mut sources = Vec::with_capacity(self.cx.len());
        let at = self.each_lane(&[iterable], |args, cx| {
            let [at, source] = sequences::start(args[0].take(), cx)?;
            sources.push(source);
            Ok(at)
        })?;
        let source = self.cx.collect(sources).ok_or(LaneStop::Stuck)?;
        self.machine.release(src);
        let state = self.machine.slot(state);
        self.machine.stack[state..state + 2].swap_with_slice(&mut [at, source]);
        self.advance();
        Ok(())
    }

    pub(super) fn next(&mut self, op: Op, state: Reg, variable: Reg, to: u32) -> LaneResult {
        let slot = self.machine.slot(state);
        let [at, source] = [slot, slot + 1].map(|slot| &self.machine.stack[slot]);
        if at.is_scalar() && (matches!(source, Value::Array(_)) || is_plain(source)) {
            return self.once(op);
        }
        let mut items = Vec::with_capacity(self.cx.len());
        let after = self.each_lane(&[at.clone(), source.clone()], |args, _| {
            let (at, source) = args.split_at_mut(1);
            items.push(sequences::next(&mut at[0], &source[0]));
            Ok(at[0].take())
        })?;
        let pc = self.machine.frame().pc;
        if items.iter().any(Option::is_none) {
            // The lanes that go on take their turn once the others have left.
            return self.branch(items.iter().map(Option::is_some).collect(), pc);
        }
        let item = self.cx.collect(items.into_iter().flatten().collect());
        let item = item.ok_or(LaneStop::Stuck)?;
        self.require_writable(variable)?;
        self.machine.stack[slot] = after;
        self.machine.write(variable, item)?;
        self.jump(to);
        Ok(())
    }

    pub(super) fn leave(&mut self, src: Operand) -> LaneResult {
        let callee = self.machine.frame();
        let [.., caller, _] = self.machine.frames[..] else {
            return Err(LaneStop::Done(self.read(src).clone()));
        };
        let calling = self.machine.library.code(caller.function);
        let Op::Call { dst, site } = calling.ops[caller.pc as usize] else {
            return Err(LaneStop::Stuck);
        };
        let place = calling.sites[site as usize].place.as_ref();
        if let Some(place) = place.filter(|_| callee.binding != Binding::None) {
            self.require_return_to(place)?;
        }
        let code = self.machine.code();
        self.generally(|machine, _| machine.leave(code, src))?;
        let base = callee.base as usize;
        self.wipe_slots(
            base..base + code.registers as usize,
            Some((caller.base + dst) as usize),
        );
        Ok(())
    }
}
