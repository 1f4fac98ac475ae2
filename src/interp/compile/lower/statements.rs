//! Lowers statements. Each may give a value, which goes to `dst` if that is wanted.

use rhai::{
    ASTFlags, BinaryExpr, Expr, FlowControl, Ident, OpAssignment, RangeCase, Stmt,
    SwitchCasesCollection,
};

use super::{Local, Loop, Lowerer, unknown_syntax};
use crate::error::Result;
use crate::interp::compile::code::{Handler, Op, Operand, Operator, Reg, RootKind, THIS};
use crate::value::{Record, Value};

impl Lowerer<'_, '_> {
    /// Lowers the end of a function, so that each branch returns its value directly.
    pub(super) fn returning(&mut self, statements: &[Stmt]) -> Result<()> {
        let Some((last, before)) = statements.split_last() else {
            let src = self.constant(Value::Unit);
            return self.emit(Op::Return { src }).map(drop);
        };
        before
            .iter()
            .try_for_each(|statement| self.statement(statement, None))?;
        let src = match last {
            Stmt::Expr(expr) => self.operand(expr)?,
            Stmt::Block(block) => return self.returning_block(block.statements()),
            Stmt::If(flow, _) => {
                let otherwise = self.jump_if(&flow.expr, false)?;
                self.returning_block(flow.body.statements())?;
                self.land(otherwise);
                return self.returning_block(flow.branch.statements());
            }
            _ => self.temporary(|this, dst| this.statement(last, Some(dst)))?,
        };
        self.emit(Op::Return { src }).map(drop)
    }

    fn returning_block(&mut self, statements: &[Stmt]) -> Result<()> {
        let mark = self.open_block();
        self.returning(statements)?;
        self.forget_block(mark);
        Ok(())
    }

    pub(super) fn block(&mut self, statements: &[Stmt], dst: Option<Reg>) -> Result<()> {
        let Some((last, before)) = statements.split_last() else {
            return self.unit(dst);
        };
        let mark = self.open_block();
        before
            .iter()
            .try_for_each(|statement| self.statement(statement, None))?;
        self.statement(last, dst)?;
        self.close_block(mark)
    }

    pub(super) fn unit(&mut self, dst: Option<Reg>) -> Result<()> {
        let Some(dst) = dst else { return Ok(()) };
        let src = self.constant(Value::Unit);
        self.emit(Op::Move { dst, src }).map(drop)
    }

    fn statement(&mut self, statement: &Stmt, dst: Option<Reg>) -> Result<()> {
        self.at(statement.position());
        match statement {
            Stmt::Expr(expr) => return self.value_or_effect(expr, dst),
            Stmt::FnCall(call, position) => {
                return self.discarding(dst, |this, dst| this.call(call, *position, dst));
            }
            Stmt::Block(block) => return self.block(block.statements(), dst),
            Stmt::If(flow, _) => return self.branch(flow, dst),
            Stmt::Switch(switch, _) => {
                return self.scratch(|this| this.switch(&switch.0, &switch.1, dst));
            }
            Stmt::While(flow, _) => return self.while_loop(flow, dst),
            Stmt::Do(flow, flags, _) => {
                return self.do_loop(flow, !flags.contains(ASTFlags::NEGATED), dst);
            }
            Stmt::For(parts, _) => return self.for_loop(&parts.0, parts.1.as_ref(), &parts.2, dst),
            Stmt::TryCatch(flow, _) => return self.try_catch(flow, dst),
            Stmt::BreakLoop(value, flags, _) => return self.leave_loop(value.as_deref(), *flags),
            Stmt::Return(value, flags, position) => {
                let src = self.scratch(|this| {
                    this.operand(value.as_deref().unwrap_or(&Expr::Unit(*position)))
                })?;
                let throws = flags.contains(ASTFlags::BREAK);
                self.at(*position).emit(if throws {
                    Op::Throw { src }
                } else {
                    Op::Return { src }
                })?;
            }
            Stmt::Noop(_) => {}
            Stmt::Var(parts, flags, _) => self.declaration(&parts.0, &parts.1, *flags)?,
            Stmt::Assignment(parts) => self.scratch(|this| this.assignment(&parts.0, &parts.1))?,
            Stmt::Import(parts, position) => {
                let slot = if self.is_top_level() {
                    THIS
                } else {
                    self.allocate(1)
                };
                let path = self.scratch(|this| this.operand(&parts.0))?;
                let alias = self.constant(parts.1.as_str());
                self.at(*position).emit(Op::Import { path, alias, slot })?;
            }
            Stmt::Export(names, _) => {
                let (name, alias) = &**names;
                let variable = self
                    .variable(name.as_str(), name.pos)?
                    .ok_or_else(unknown_syntax)?;
                let alias = if alias.is_empty() { name } else { alias };
                self.code
                    .exports
                    .push((alias.as_str().into(), variable.register));
            }
            Stmt::Share(names) => {
                for (name, _) in names.iter() {
                    if let Some(Local {
                        register, constant, ..
                    }) = self.variable(name.as_str(), name.pos)?
                    {
                        self.emit(Op::Share {
                            variable: register,
                            constant,
                        })?;
                    }
                }
            }
            _ => return Err(unknown_syntax()),
        }
        self.unit(dst)
    }

    fn value_or_effect(&mut self, expr: &Expr, dst: Option<Reg>) -> Result<()> {
        match expr {
            Expr::Stmt(block) => self.block(block.statements(), dst),
            _ => self.discarding(dst, |this, dst| this.value(expr, dst)),
        }
    }

    /// Lowers something that always gives a value, and drops that value if it is not wanted.
    fn discarding(
        &mut self,
        dst: Option<Reg>,
        lower: impl FnOnce(&mut Self, Reg) -> Result<()>,
    ) -> Result<()> {
        self.scratch(|this| match dst {
            Some(dst) => lower(this, dst),
            None => {
                let from = this.allocate(1);
                lower(this, from)?;
                this.emit(Op::Clear { from, count: 1 }).map(drop)
            }
        })
    }

    fn declaration(&mut self, name: &Ident, value: &Expr, flags: ASTFlags) -> Result<()> {
        let name = name.as_str();
        let constant = flags.contains(ASTFlags::CONSTANT);
        let literal = if constant {
            self.literal(value).map(|value| self.constant(value))
        } else {
            None
        };
        let register = match self.is_top_level().then(|| self.global(name)).flatten() {
            None => {
                let register = self.allocate(1);
                self.value(value, register)?;
                register
            }
            Some(register) => {
                let src = self.scratch(|this| this.operand(value))?;
                self.emit(Op::Bind { dst: register, src })?;
                if constant {
                    let name = self.constant(name);
                    let src = Operand::variable(register);
                    self.emit(Op::Publish { name, src })?;
                    // The cell remembers that it is a constant after this evaluation has ended.
                    self.emit(Op::Share {
                        variable: register,
                        constant,
                    })?;
                }
                register
            }
        };
        if flags.contains(ASTFlags::EXPORTED) {
            self.code.exports.push((name.into(), register));
        }
        self.declare(
            name,
            Local {
                register,
                constant,
                literal,
            },
        );
        Ok(())
    }

    fn assignment(
        &mut self,
        how: &OpAssignment,
        BinaryExpr { lhs, rhs }: &BinaryExpr,
    ) -> Result<()> {
        let operator = how
            .get_op_assignment_info()
            .and_then(|(.., symbol)| Operator::named(symbol));
        if matches!(lhs, Expr::Dot(..) | Expr::Index(..)) {
            return self.assign_through(lhs, operator, rhs, how.position());
        }
        if matches!(lhs, Expr::ThisPtr(_)) {
            self.root(lhs)?;
        }
        let start = self.code.ops.len();
        let src = self.operand(rhs)?;
        let computed = self.code.ops.len();
        let place = self.root(lhs)?;
        self.at(how.position());
        let variable = place.root;
        let is_plain = place.kind == RootKind::Variable;
        let retargets = src.is_temporary()
            && start < computed
            && computed == self.code.ops.len()
            && self.last_target < computed;
        match (operator, self.code.ops.last_mut()) {
            _ if !is_plain => self.set(place, operator, src),
            (Some(operator), _) => self
                .emit(Op::Update {
                    operator,
                    variable,
                    src,
                })
                .map(drop),
            // These write their result last, so it can go straight to the variable.
            (
                None,
                Some(
                    Op::Binary { dst, .. }
                    | Op::Get { dst, .. }
                    | Op::Call { dst, .. }
                    | Op::Concat { dst, .. },
                ),
            ) if retargets && *dst as usize == src.index() => {
                *dst = variable;
                Ok(())
            }
            (None, _) => self.emit(Op::Move { dst: variable, src }).map(drop),
        }
    }

    fn branch(&mut self, flow: &FlowControl, dst: Option<Reg>) -> Result<()> {
        let otherwise = self.jump_if(&flow.expr, false)?;
        self.block(flow.body.statements(), dst)?;
        let end = (dst.is_some() || !flow.branch.is_empty())
            .then(|| self.jump())
            .transpose()?;
        self.land(otherwise);
        self.block(flow.branch.statements(), dst)?;
        self.land(end);
        Ok(())
    }

    /// Rhai tries the arms with an equal value, then those with a range, and then the default.
    fn switch(
        &mut self,
        subject: &Expr,
        cases: &SwitchCasesCollection,
        dst: Option<Reg>,
    ) -> Result<()> {
        let src = self.allocate(1);
        self.value(subject, src)?;
        let mut tests = vec![Vec::new(); cases.expressions.len()];
        for case in cases.cases.values() {
            let value = Value::from_dynamic(case.value.clone()).unwrap_or(Value::Unit);
            for &arm in &case.blocks {
                tests[arm].push(value.clone());
            }
        }
        // Rhai keeps the cases in the order of their hashes, which differs between processes.
        for values in &mut tests {
            values.sort_by_cached_key(|value| format!("{value:?}"));
        }
        let exact = tests
            .into_iter()
            .enumerate()
            .map(|(arm, values)| (arm, values, false));
        let ranges = cases.ranges.iter().map(|range| {
            let value = match range {
                RangeCase::ExclusiveInt(range, _) => Record::range(range.start, range.end),
                RangeCase::InclusiveInt(range, _) => {
                    Record::range_inclusive(*range.start(), *range.end())
                }
            };
            (range.index(), vec![value.into()], true)
        });

        let mut entries = vec![Vec::new(); cases.expressions.len()];
        for (arm, values, range) in exact
            .chain(ranges)
            .filter(|(_, values, _)| !values.is_empty())
        {
            let mut matches = Vec::new();
            for value in values {
                let case = self.constant(value);
                matches.push(self.emit(Op::JumpIfCase {
                    src,
                    case,
                    range,
                    to: 0,
                })?);
            }
            match &cases.expressions[arm].lhs {
                Expr::BoolConstant(true, _) => entries[arm].extend(matches),
                guard => {
                    let no_match = self.jump()?;
                    self.land(matches);
                    entries[arm].extend(self.jump_if(guard, true)?);
                    self.land([no_match]);
                }
            }
        }
        let mut ends = Vec::new();
        match cases.def_case {
            Some(arm) => entries[arm].push(self.jump()?),
            None => self.unit(dst)?,
        }
        for (arm, entries) in cases.expressions.iter().zip(entries) {
            ends.push(self.jump()?);
            self.land(entries);
            self.value_or_effect(&arm.rhs, dst)?;
        }
        self.land(ends);
        self.clear_from(src)
    }

    fn loop_body(&mut self, flow: &FlowControl, result: Option<Reg>) -> Result<(u32, Loop)> {
        let start = self.label();
        self.loops.push(Loop {
            body: self.next,
            result,
            breaks: Vec::new(),
            continues: Vec::new(),
        });
        self.block(flow.body.statements(), None)?;
        Ok((start, self.loops.pop().ok_or_else(unknown_syntax)?))
    }

    fn while_loop(&mut self, flow: &FlowControl, dst: Option<Reg>) -> Result<()> {
        let entry = self.jump()?;
        let (start, exits) = self.loop_body(flow, dst)?;
        self.land(exits.continues.into_iter().chain([entry]));
        let again = self.jump_if(&flow.expr, true)?;
        self.end_loop(again, start, exits.breaks, dst)
    }

    fn do_loop(&mut self, flow: &FlowControl, when: bool, dst: Option<Reg>) -> Result<()> {
        let (start, exits) = self.loop_body(flow, dst)?;
        // In Rhai, `continue` in a `do` loop skips the test.
        self.aim(exits.continues, start);
        let again = self.jump_if(&flow.expr, when)?;
        self.end_loop(again, start, exits.breaks, dst)
    }

    fn end_loop(
        &mut self,
        again: Vec<usize>,
        start: u32,
        breaks: Vec<usize>,
        dst: Option<Reg>,
    ) -> Result<()> {
        self.aim(again, start);
        self.unit(dst)?;
        self.land(breaks);
        Ok(())
    }

    fn for_loop(
        &mut self,
        name: &Ident,
        counter: Option<&Ident>,
        flow: &FlowControl,
        dst: Option<Reg>,
    ) -> Result<()> {
        let mark = self.open_block();
        let state = self.allocate(2);
        let src = self.scratch(|this| this.operand(&flow.expr))?;
        self.at(flow.expr.start_position())
            .emit(Op::Iterate { state, src })?;
        let count = counter.map(|counter| (counter, self.allocate(2)));
        if let Some((counter, count)) = count {
            let src = self.constant(-1_i64);
            self.emit(Op::Move { dst: count, src })?;
            self.declare(counter.as_str(), Local::plain(count + 1));
        }
        // One variable serves every turn, so closures that capture it share it, as in Rhai.
        let variable = self.allocate(1);
        self.declare(name.as_str(), Local::plain(variable));

        let entry = self.jump()?;
        let to = self.label();
        if let Some((_, count)) = count {
            let src = self.constant(1_i64);
            self.emit(Op::Update {
                operator: Operator::Add,
                variable: count,
                src,
            })?;
            self.emit(Op::Move {
                dst: count + 1,
                src: Operand::variable(count),
            })?;
        }
        let (_, exits) = self.loop_body(flow, dst)?;
        self.land(exits.continues.into_iter().chain([entry]));
        self.at(flow.expr.start_position()).emit(Op::Next {
            state,
            variable,
            to,
        })?;
        self.end_loop(Vec::new(), to, exits.breaks, dst)?;
        self.close_block(mark)
    }

    fn leave_loop(&mut self, value: Option<&Expr>, flags: ASTFlags) -> Result<()> {
        let breaks = flags.contains(ASTFlags::BREAK);
        let Some(&Loop { body, result, .. }) = self.loops.last() else {
            // Rhai's parser lets a `break` through in the condition of an outermost loop.
            return self.unsupported("`break` or `continue` outside the body of a loop");
        };
        match value {
            Some(value) => self.value_or_effect(value, result)?,
            None => self.unit(result.filter(|_| breaks))?,
        }
        self.clear_from(body)?;
        let jump = self.jump()?;
        if let Some(innermost) = self.loops.last_mut() {
            if breaks {
                &mut innermost.breaks
            } else {
                &mut innermost.continues
            }
            .push(jump);
        }
        Ok(())
    }

    fn try_catch(&mut self, flow: &FlowControl, dst: Option<Reg>) -> Result<()> {
        let error = self.next;
        let start = self.label();
        self.block(flow.body.statements(), dst)?;
        let done = self.jump()?;
        self.forget_required_since(start as usize);
        let target = self.label();
        self.code.handlers.push(Handler {
            start,
            end: target,
            error,
            target: Some(target),
        });

        let mark = self.open_block();
        self.allocate(1);
        if let Expr::Variable(variable, ..) = &flow.expr {
            let dst = self.allocate(1);
            self.emit(Op::Caught { dst, error })?;
            self.declare(&variable.1, Local::plain(dst));
        }
        self.block(flow.branch.statements(), None)?;
        let end = self.label();
        self.code.handlers.push(Handler {
            start: target,
            end,
            error,
            target: None,
        });
        self.close_block(mark)?;
        self.unit(dst)?;
        self.land([done]);
        Ok(())
    }
}
