//! Runs one machine for a group of particles, whose differing values are columns.
//!
//! This gives no instruction a meaning. One that reads no column, or only moves one, goes to the
//! general path as it is. One that computes with a column applies the same scalar function to each
//! lane. Any other stops the machine before anything has changed, so that the group can be split
//! or its particles go on one by one. Nothing outside the machine is ever handed a column here.

mod calls;
mod control;
mod groups;
mod kernels;
mod places;

use smallvec::SmallVec;

use super::{Evaluator, Exit, Machine, Services};
use crate::error::{Code, Error, Result};
use crate::interp::compile::code::{Op, Operand, Operator, PlaceExpr, Reg, RootKind};
use crate::interp::stdlib::language::Language;
use crate::limits::Meter;
use crate::value::Value;
use crate::value::column::{LaneContext, cost};

pub use groups::CodePosition;
pub use kernels::each_lane;

/// How long a group runs before its driver has a turn, in the units of [`cost`].
const SLICE: i64 = 20_000;

/// Why a group's machine has stopped. Unless it says otherwise, the instruction has yet to run.
pub enum LaneStop {
    /// The computation is about to end with this value.
    Done(Value),
    /// A host function is to be called. [`Machine::conclude_call`] gives its result.
    Call {
        function: u32,
        args: SmallVec<[Value; 3]>,
    },
    /// The lanes that are `chosen` go on at `to`, and the others at `otherwise`.
    Branch {
        chosen: Vec<bool>,
        to: u32,
        otherwise: u32,
    },
    /// The chosen lanes and the others must each run the instruction by themselves.
    Split(Vec<bool>),
    /// This lane must go on as a single particle.
    Stray(usize),
    /// All lanes must.
    Stuck,
    /// It has caught up with another group.
    Horizon,
    Slice,
    /// A limit has ended the whole evaluation.
    Failed(Error),
}

/// Whether `error` would end any particle that met it, however it was run.
fn is_fatal(error: &Error) -> bool {
    error.is_limit() && !matches!(error.code(), Code::LimitMemory | Code::LimitDepth)
}

impl From<Error> for LaneStop {
    /// An error that has changed nothing is left for single particles to meet again.
    fn from(error: Error) -> Self {
        if is_fatal(&error) {
            Self::Failed(error)
        } else {
            Self::Stuck
        }
    }
}

pub type LaneResult<T = ()> = std::result::Result<T, LaneStop>;

/// Whether `value` is the same in all lanes.
#[inline]
fn is_plain(value: &Value) -> bool {
    !value.holds_columns()
}

/// Whether `a + b` only moves the parts of `b`.
fn concatenates(operator: Operator, a: &Value, b: &Value) -> bool {
    let are_alike = matches!(
        (a, b),
        (Value::Array(_), Value::Array(_)) | (Value::Map(_), Value::Map(_))
    );
    operator == Operator::Add && are_alike
}

/// A machine that is taken apart, with the group that it stands for.
struct GroupEvaluator<'a, 'g, 'c> {
    machine: Evaluator<'a>,
    cx: &'g mut LaneContext<'c>,
    services: &'g mut dyn Services,
    /// An error that all particles have met alike, and that each will raise.
    failure: Option<Error>,
}

impl Machine {
    /// Runs for the lanes of `cx` until something stops it, or it has come as far as `horizon`.
    /// `services` is asked for nothing but to take warnings.
    pub fn run_in_lockstep(
        &mut self,
        language: &Language,
        services: &mut dyn Services,
        cx: &mut LaneContext,
        horizon: Option<&CodePosition>,
        meter: &mut Meter,
    ) -> LaneStop {
        if self.failure.is_some() {
            return LaneStop::Stuck;
        }
        let step_time = cost::GROUP_STEP + cx.len() as i64 / 4;
        let step_saving = cost::SCALAR_STEP * cx.len() as i64 - cost::GROUP_STEP;
        let mut group = GroupEvaluator {
            machine: self.evaluator(language, meter),
            cx,
            services,
            failure: None,
        };
        let stop = loop {
            if let Some(horizon) = horizon {
                group.cx.overhead += group.machine.frames.len() as i64;
                if horizon.is_reached_by(group.machine.frames) {
                    break LaneStop::Horizon;
                }
            }
            if group.cx.overhead + group.cx.elapsed > SLICE {
                break LaneStop::Slice;
            }
            group.cx.elapsed += step_time;
            group.cx.saved += step_saving;
            if let Err(stop) = group.step() {
                break stop;
            }
        };
        self.failure = group.failure;
        stop
    }

    /// `error` as it comes out of the machine, which cannot catch it.
    pub fn trace(&mut self, error: Error, language: &Language, meter: &mut Meter) -> Error {
        let raised = self.evaluator(language, meter).raise(error.clone());
        raised.err().unwrap_or(error)
    }

    /// Gives the result of the call that stopped the machine with [`LaneStop::Call`].
    pub fn conclude_call(&mut self, result: Value) {
        if let Some(frame) = self.frames.last()
            && let code = self.interpreter.library.code(frame.function)
            && let Op::Call { site, .. } = code.ops[frame.pc as usize]
        {
            let site = &code.sites[site as usize];
            let window = (frame.base + site.window) as usize;
            self.stack[window..=window + site.count as usize].fill(Value::Unit);
        }
        self.answer(Ok(result));
    }
}

impl<'a> GroupEvaluator<'a, '_, '_> {
    fn read(&self, operand: Operand) -> &Value {
        self.machine.read(operand)
    }

    fn are_plain(&self, operands: &[Operand]) -> bool {
        operands.iter().all(|&operand| is_plain(self.read(operand)))
    }

    fn step(&mut self) -> LaneResult {
        let code = self.machine.code();
        let op = code.ops[self.machine.frame().pc as usize];
        match op {
            Op::Move { .. }
            | Op::Bind { .. }
            | Op::Alias { .. }
            | Op::Require { .. }
            | Op::Lookup { .. }
            | Op::Jump { .. }
            | Op::Array { .. }
            | Op::Closure { .. }
            | Op::Caught { .. } => self.once(op),
            Op::Share { .. } => {
                // A variable that nothing can reach may keep a whole column alive.
                self.machine.heap.age((self.cx.len() / 64) as u32);
                self.once(op)
            }
            Op::Clear { from, count } => {
                let first = self.machine.slot(from);
                self.machine.stack[first..first + count as usize].fill(Value::Unit);
                self.advance();
                Ok(())
            }
            Op::Map { dst, first, keys } => {
                let count = self.read(keys).as_array().map_or(0, |keys| keys.len());
                self.once(op)
                    .map(|()| self.wipe(first, count as u32, Some(dst)))
            }
            Op::Concat { dst, first, count }
                if (first..first + count)
                    .all(|part| self.are_plain(&[Operand::variable(part)])) =>
            {
                self.once(op).map(|()| self.wipe(first, count, Some(dst)))
            }
            Op::IsDefined { name: src, .. }
            | Op::Unary { src, .. }
            | Op::JumpIf { condition: src, .. }
                if self.are_plain(&[src]) =>
            {
                self.once(op)
            }
            Op::Binary { operator, a, b, .. } | Op::JumpIfCompare { operator, a, b, .. }
                if concatenates(operator, self.read(a), self.read(b))
                    || self.are_plain(&[a, b]) =>
            {
                self.once(op)
            }
            Op::Unary { operator, dst, src } => {
                let value = self.unary(operator, &self.read(src).clone())?;
                self.deliver(dst, value, &[src])
            }
            Op::Binary {
                operator,
                dst,
                a,
                b,
            } => {
                let value = self.binary(operator, [a, b].map(|it| self.read(it).clone()))?;
                self.deliver(dst, value, &[a, b])
            }
            Op::JumpIf {
                condition,
                when,
                to,
            } => self.jump_if(&self.read(condition).clone(), when, to, &[condition]),
            Op::JumpIfCompare {
                operator,
                a,
                b,
                when,
                to,
            } => {
                let condition = self.binary(operator, [a, b].map(|it| self.read(it).clone()))?;
                self.jump_if(&condition, when, to, &[a, b])
            }
            Op::JumpIfUnit { src, when, to } => {
                match self.machine.stack[self.machine.slot(src)].clone() {
                    Value::Column(column) if column.is_mixed() => {
                        let column = self.cx.view(&column);
                        let lanes = 0..self.cx.len();
                        self.branch(
                            lanes
                                .map(|lane| column.get(lane).is_unit() == when)
                                .collect(),
                            to,
                        )
                    }
                    _ => self.once(op),
                }
            }
            Op::JumpIfCase { src, .. } if self.are_plain(&[Operand::variable(src)]) => {
                self.once(op)
            }
            Op::JumpIfCase { src, .. } => self.settle(Operand::variable(src)),
            Op::Iterate { state, src } => self.iterate(op, state, src),
            Op::Next {
                state,
                variable,
                to,
            } => self.next(op, state, variable, to),
            Op::Update {
                operator,
                variable,
                src,
            } => {
                let place = PlaceExpr {
                    root: variable,
                    kind: RootKind::Variable,
                    steps: Vec::new(),
                };
                self.set(op, &place, Some(operator), src)
            }
            Op::Set {
                place,
                operator,
                src,
            } => self.set(op, &code.places[place as usize], operator, src),
            Op::Get { dst, place } => self.get(dst, &code.places[place as usize]),
            Op::Call { dst, site } => self.call(site, dst),
            Op::Return { src } => self.leave(src),
            Op::Concat { .. }
            | Op::IsDefined { .. }
            | Op::Throw { .. }
            | Op::Publish { .. }
            | Op::Import { .. }
            | Op::Unsupported { .. } => Err(LaneStop::Stuck),
        }
    }

    /// Runs `op` on the general path, once for the whole group.
    fn once(&mut self, op: Op) -> LaneResult {
        let code = self.machine.code();
        // Particles pay for most instructions only when a loop or a function passes over them.
        self.generally(|machine, _| {
            let pc = machine.frame().pc;
            let exit = machine.step(code, op)?;
            machine.meter.credit += i64::from(machine.frame().pc > pc);
            Ok(exit)
        })
    }

    /// Lets the general path run the instruction, and burns its fuel for each lane.
    #[inline]
    fn generally(
        &mut self,
        run: impl FnOnce(&mut Evaluator<'a>, &mut dyn Services) -> Result<Option<Exit>>,
    ) -> LaneResult {
        let credit = self.machine.meter.credit;
        self.machine.committed = false;
        let outcome = run(&mut self.machine, self.services);
        let burnt = credit - self.machine.meter.credit;
        let others = burnt.saturating_mul(self.cx.len() as i64 - 1).min(1 << 40);
        self.machine.meter.credit -= others;
        self.cx.elapsed += burnt;
        self.cx.saved += others;
        match outcome {
            Ok(None) => Ok(()),
            Ok(Some(_)) => Err(LaneStop::Stuck),
            Err(error) if is_fatal(&error) => Err(LaneStop::Failed(error)),
            Err(error) => {
                let is_retried = error.code() == Code::LimitMemory && !self.machine.committed;
                self.failure = Some(error).filter(|_| !is_retried);
                Err(LaneStop::Stuck)
            }
        }
    }

    /// Empties dead registers. The general path leaves numbers in them, which a join would have to
    /// make columns of.
    fn wipe(&mut self, first: Reg, count: u32, kept: Option<Reg>) {
        let base = self.machine.slot(0);
        let kept = kept.map(|register| base + register as usize);
        self.wipe_slots(base + first as usize..base + (first + count) as usize, kept);
    }

    fn wipe_slots(&mut self, slots: std::ops::Range<usize>, kept: Option<usize>) {
        for slot in slots.filter(|&slot| Some(slot) != kept) {
            if self.machine.stack[slot].is_scalar() {
                self.machine.stack[slot].overwrite(Value::Unit);
            }
        }
    }

    fn require_writable(&self, register: Reg) -> LaneResult {
        match self.machine.stack[self.machine.slot(register)] {
            Value::Cell(cell) if cell.constant => Err(LaneStop::Stuck),
            _ => Ok(()),
        }
    }
}
