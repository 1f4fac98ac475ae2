//! The inner loop, which runs the specialised form of instructions.
//!
//! It keeps the last frame in local variables, and hands whatever it declines to the general path.
//! An instruction that declines has changed nothing that matters.

mod calls;
mod returns;

use super::frames::clear;
use super::heap::{Heap, UNBOUND};
use super::instruction::Specialised;
use super::library::{FunctionId, Library};
use super::program::{Program, Routine};
use super::registers::Registers;
use super::{CallFrame, Evaluator, Exit, Services, Stop};
use crate::error::Result;
use crate::interp::compile::code::{Op, Operator};
use crate::interp::stdlib::language::{Language, NameBit};
use crate::limits::Meter;
use crate::value::Value;

struct InnerLoop<'s, 'a> {
    language: &'a Language,
    library: &'a Library,
    imports_in_blocks: bool,
    frames: &'s mut Vec<CallFrame>,
    meter: &'s mut Meter,
    function: FunctionId,
    program: &'a Program,
    code: &'a Routine,
    base: usize,
    /// It is up to date only around a call, and once the loop has ended.
    pc: u32,
    /// Why the loop has ended, unless an instruction was declined.
    end: Option<Result<Stop>>,
    /// Whether the instruction that failed has done something that it must not do twice.
    committed: bool,
}

impl<'a> Evaluator<'a> {
    /// Runs until something needs the whole machine.
    #[inline(never)]
    pub(super) fn dispatch(&mut self, services: &mut dyn Services) -> Result<Exit> {
        loop {
            let frame = self.frame();
            let program = self.library.program(frame.function.unit);
            let mut inner = InnerLoop {
                language: self.language,
                library: self.library,
                imports_in_blocks: self.imports_in_blocks,
                frames: self.frames,
                meter: self.meter,
                function: frame.function,
                program,
                code: &program.functions[frame.function.ordinal as usize],
                base: frame.base as usize,
                pc: frame.pc,
                end: None,
                committed: false,
            };
            inner.run(self.stack, self.heap, services);
            let InnerLoop {
                code,
                pc,
                end,
                committed,
                ..
            } = inner;
            self.go_to(pc);
            self.committed = committed;
            if let Some(end) = end {
                return end.map(Exit::Stop);
            }
            let exit = match code.ops[pc as usize] {
                Op::Call { dst, site } => self.call(code, site, dst, services)?,
                Op::Return { src } => self.leave(code, src)?,
                op => self.step(code, op)?,
            };
            if let Some(exit) = exit {
                return Ok(exit);
            }
        }
    }
}

impl InnerLoop<'_, '_> {
    /// Whether a script's function could take the place of a builtin with this name.
    #[inline(always)]
    fn may_shadow(&self, name: Option<NameBit>) -> bool {
        name.is_some_and(|name| self.library.may_define(name))
    }

    /// Runs until an instruction declines, or the loop has an [`Self::end`].
    #[inline(never)]
    fn run(&mut self, stack: &mut [Value], heap: &mut Heap, services: &mut dyn Services) {
        'frame: while self.meter.credit >= 0 {
            let instructions = &*self.code.specialised;
            let mut registers = Registers {
                slots: &mut stack[self.base..],
                heap,
            };
            let mut ahead = instructions[self.pc as usize..].iter();

            // Records the instruction that is running.
            macro_rules! save_pc {
                () => {
                    self.pc = (instructions.len() - ahead.len() - 1) as u32
                };
            }

            macro_rules! or_decline {
                ($attempt:expr) => {
                    match $attempt {
                        Some(done) => done,
                        None => {
                            std::hint::cold_path();
                            save_pc!();
                            return;
                        }
                    }
                };
            }
            macro_rules! jump_if {
                ($taken:expr, $target:expr) => {
                    if $taken {
                        let credit = self.meter.credit - i64::from($target.fuel);
                        self.meter.credit = credit;
                        if credit < 0 {
                            self.pc = $target.pc;
                            break 'frame;
                        }
                        ahead = instructions[$target.pc as usize..].iter();
                        continue;
                    }
                };
            }
            // Runs a call or a return, which leaves `self` at the instruction to go on with.
            macro_rules! transfer {
                ($attempt:expr) => {{
                    save_pc!();
                    match $attempt {
                        Some(()) => continue 'frame,
                        None => return,
                    }
                }};
            }

            loop {
                use Specialised as S;
                match *ahead.next().expect("code ends with a return") {
                    S::General => or_decline!(None),
                    S::Copy { dst, src } => or_decline!(registers.copy(dst, src)),
                    S::Take { dst, src } => or_decline!(registers.take(dst, src)),
                    S::LoadInt { dst, n } => or_decline!(registers.put(dst, Value::Int(n))),
                    S::Load { dst, ref constant } => or_decline!(registers.load(dst, constant)),
                    S::Global { dst, ref name } => {
                        let constant = or_decline!(self.global(&name.name));
                        or_decline!(registers.load(dst, constant));
                    }
                    S::ClearOne { register } => or_decline!(registers.slot_mut(register)).release(),
                    S::Clear { from, count } => {
                        let block = from as usize..from as usize + count as usize;
                        clear(or_decline!(registers.slots.get_mut(block)));
                    }
                    S::Require { variable } => {
                        or_decline!(
                            registers
                                .slot(variable)
                                .filter(|value| !matches!(value, Value::Cell(UNBOUND)))
                        );
                    }
                    S::Unary { operator, dst, src } => {
                        or_decline!(registers.unary(operator, dst, src, &self.code.constants))
                    }

                    S::Add { dst, a, b } => {
                        or_decline!(registers.arithmetic(Operator::Add, dst, a, b))
                    }
                    S::Subtract { dst, a, b } => {
                        or_decline!(registers.arithmetic(Operator::Subtract, dst, a, b))
                    }
                    S::Multiply { dst, a, b } => {
                        or_decline!(registers.arithmetic(Operator::Multiply, dst, a, b))
                    }
                    S::Divide { dst, a, b } => {
                        or_decline!(registers.arithmetic(Operator::Divide, dst, a, b))
                    }
                    S::Remainder { dst, a, b } => {
                        or_decline!(registers.arithmetic(Operator::Remainder, dst, a, b))
                    }
                    S::AddInt { dst, a, n } => {
                        or_decline!(registers.arithmetic_with_int(Operator::Add, dst, a, n))
                    }
                    S::MultiplyInt { dst, a, n } => {
                        or_decline!(registers.arithmetic_with_int(Operator::Multiply, dst, a, n))
                    }
                    S::DivideInt { dst, a, n } => {
                        or_decline!(registers.arithmetic_with_int(Operator::Divide, dst, a, n))
                    }
                    S::RemainderInt { dst, a, n } => {
                        or_decline!(registers.arithmetic_with_int(Operator::Remainder, dst, a, n))
                    }
                    S::ArithmeticInt {
                        operator,
                        dst,
                        a,
                        n,
                    } => or_decline!(registers.arithmetic_with_int(operator, dst, a, n)),
                    S::Increment { variable, by } => or_decline!(registers.increment(variable, by)),
                    S::MultiplyAdd {
                        product,
                        dst,
                        a,
                        b,
                        c,
                    } => {
                        if registers.is_scratch(product)
                            && registers.multiply_add(dst, [a, b, c]).is_some()
                        {
                            ahead.next();
                        } else {
                            or_decline!(registers.arithmetic(Operator::Multiply, product, a, b));
                        }
                    }
                    S::MultiplyIntAdd {
                        product,
                        dst,
                        a,
                        c,
                        n,
                    } => {
                        if registers.is_scratch(product)
                            && registers.multiply_int_add(dst, a, n, c).is_some()
                        {
                            ahead.next();
                        } else {
                            or_decline!(registers.arithmetic_with_int(
                                Operator::Multiply,
                                product,
                                a,
                                n
                            ));
                        }
                    }
                    S::MultiplyFloatAdd {
                        product,
                        dst,
                        a,
                        c,
                        x,
                    } => {
                        if registers.is_scratch(product)
                            && registers.multiply_float_add(dst, a, x, c).is_some()
                        {
                            ahead.next();
                        } else {
                            or_decline!(registers.arithmetic_with_float(
                                Operator::Multiply,
                                product,
                                a,
                                x
                            ));
                        }
                    }
                    S::AddFloat { dst, a, x } => {
                        or_decline!(registers.arithmetic_with_float(Operator::Add, dst, a, x))
                    }
                    S::MultiplyFloat { dst, a, x } => {
                        or_decline!(registers.arithmetic_with_float(Operator::Multiply, dst, a, x))
                    }
                    S::Arithmetic {
                        operator,
                        dst,
                        a,
                        b,
                    } => or_decline!(registers.reborrow().other_arithmetic(
                        operator,
                        dst,
                        a,
                        b,
                        &self.code.constants
                    )),
                    S::Compare {
                        operator,
                        dst,
                        a,
                        b,
                    } => or_decline!(registers.reborrow().compare(
                        operator,
                        dst,
                        a,
                        b,
                        &self.code.constants
                    )),

                    S::Jump { to } => jump_if!(true, to),
                    S::JumpIf {
                        when,
                        condition,
                        to,
                    } => jump_if!(or_decline!(registers.truth(condition)) == when, to),
                    S::JumpIfNot {
                        when,
                        condition,
                        to,
                    } => {
                        jump_if!(or_decline!(registers.truth(condition)) != when, to);
                        ahead.next();
                    }
                    S::JumpIfCompare {
                        ref condition,
                        a,
                        b,
                        ref to,
                    } => jump_if!(or_decline!(registers.jumps(condition, a, b)), to),
                    S::JumpIfCompareInt {
                        ref condition,
                        a,
                        ref to,
                        ref n,
                        ref range,
                    } => jump_if!(
                        or_decline!(registers.jumps_for_int(condition, a, range, n)),
                        to
                    ),
                    S::JumpIfCompareConstant {
                        ref condition,
                        a,
                        constant,
                        ref to,
                    } => {
                        let constant = or_decline!(self.code.constants.get(constant as usize));
                        jump_if!(
                            or_decline!(registers.jumps_for_constant(condition, a, constant)),
                            to
                        );
                    }
                    S::JumpIfUnit { when, src, to } => {
                        jump_if!(or_decline!(registers.slot(src)).is_unit() == when, to)
                    }
                    S::JumpIfCase { src, to, ref case } => {
                        jump_if!(or_decline!(registers.is_case(src, case)), to)
                    }
                    S::Count {
                        inclusive,
                        state,
                        from,
                        to,
                        then,
                    } => {
                        or_decline!(registers.count(
                            state,
                            [from, to],
                            inclusive,
                            &self.code.constants
                        ));
                        ahead = instructions[then as usize..].iter();
                    }
                    S::Iterate { state, src } => or_decline!(registers.reborrow().iterate(
                        state,
                        src,
                        &self.code.constants
                    )),
                    S::Next {
                        state,
                        variable,
                        ref to,
                    } => jump_if!(or_decline!(registers.next(state, variable)), to),

                    S::Array { dst, first, count } => {
                        or_decline!(registers.reborrow().array(dst, first, count))
                    }
                    S::Map { dst, first, keys } => {
                        let keys = or_decline!(self.code.constants.get(keys.index()));
                        or_decline!(registers.reborrow().map(dst, first, keys));
                    }
                    S::Concat { dst, first, count } => {
                        let natives = &self.language.natives;
                        or_decline!(
                            registers
                                .reborrow()
                                .concat(dst, first, count, natives, self.meter)
                        )
                    }
                    S::GetItem { dst, root, index } => {
                        or_decline!(registers.get_item(dst, root, index))
                    }
                    S::GetField { dst, root, ref key } => {
                        or_decline!(registers.get_field(dst, root, key))
                    }
                    S::GetItemOfItem {
                        dst,
                        root,
                        first,
                        second,
                    } => or_decline!(registers.get_item_of_item(dst, root, first, second)),
                    S::GetFieldOfItem {
                        dst,
                        root,
                        index,
                        ref key,
                    } => or_decline!(registers.get_field_of_item(dst, root, index, key)),
                    S::GetItemOfField {
                        dst,
                        root,
                        index,
                        ref key,
                    } => or_decline!(registers.get_item_of_field(dst, root, key, index)),
                    S::Get {
                        releases_root,
                        dst,
                        root,
                        ref path,
                    } => {
                        or_decline!(registers.reborrow().get(dst, root, path));
                        if releases_root && root != dst {
                            registers.slots[root as usize].release();
                        }
                    }
                    S::SetItem { root, index, src } => {
                        or_decline!(registers.set_item(root, index, src, &self.code.constants))
                    }
                    S::Set {
                        operator,
                        root,
                        src,
                        ref path,
                    } => {
                        or_decline!(registers.reborrow().set_number(
                            root,
                            path,
                            operator,
                            src,
                            &self.code.constants
                        ));
                    }

                    S::CallHost(ref call) => transfer!(self.call_host(registers, call, services)),
                    S::CallLocal {
                        window,
                        ordinal,
                        first,
                        site,
                        dst,
                    } => {
                        if self.library.has_redefinitions {
                            transfer!(self.call(registers, site, dst, &[]));
                        }
                        transfer!(self.call_local(registers, window, ordinal, first));
                    }
                    S::CallClosure {
                        window,
                        count,
                        root,
                        ref path,
                    } => transfer!(self.call_closure(registers, window, count, root, path)),
                    S::Length {
                        name,
                        dst,
                        root,
                        site,
                    } => {
                        if self.may_shadow(name) || registers.length(dst, root).is_none() {
                            transfer!(self.call(registers, site, dst, &[]));
                        }
                    }
                    S::Push {
                        name,
                        dst,
                        root,
                        src,
                        site,
                    } => {
                        if self.may_shadow(name) || registers.reborrow().push(root, src).is_none() {
                            transfer!(self.call(registers, site, dst, &[]));
                        }
                        ahead.next();
                    }
                    S::Call {
                        dst,
                        site,
                        ref path,
                    } => transfer!(self.call(registers, site, dst, path)),
                    S::Return { src, in_use } => transfer!(self.leave(stack, heap, src, in_use)),
                }
            }
        }
        self.end = Some(Ok(Stop::Slice));
    }
}
