//! Lowers expressions, conditions and calls in function style.

use rhai::{Expr, FnCallExpr, FnPtr, Position};

use super::{Lowerer, unknown_syntax};
use crate::error::Result;
use crate::interp::compile::code::{
    CallSite, Op, Operand, Operator, PlaceExpr, Prefix, Reg, RootKind, THIS,
};
use crate::value::{Array, Map, Text, Value};

/// Whether evaluating `expr` could change a variable, so that one read earlier must be copied.
pub(super) fn may_write(expr: &Expr) -> bool {
    match expr {
        Expr::FnCall(call, _) => call.op_token.is_none() || call.args.iter().any(may_write),
        Expr::Dot(pair, ..) | Expr::Index(pair, ..) => may_write(&pair.lhs) || may_write(&pair.rhs),
        Expr::And(items, _) | Expr::Or(items, _) | Expr::Coalesce(items, _) => {
            items.iter().any(may_write)
        }
        Expr::Array(items, _) | Expr::InterpolatedString(items, _) => items.iter().any(may_write),
        Expr::Map(map, _) => map.0.iter().any(|(_, value)| may_write(value)),
        Expr::Stmt(_) | Expr::MethodCall(..) | Expr::Custom(..) => true,
        _ => false,
    }
}

fn binary_operator(call: &FnCallExpr) -> Option<(Operator, &Expr, &Expr)> {
    match (call.op_token.is_some(), call.args.as_slice()) {
        (true, [a, b]) => Some((Operator::named(&call.name)?, a, b)),
        _ => None,
    }
}

/// Every field of a map literal, in key order. The parser has evaluated those that are constants,
/// and left `()` for the rest.
fn template(fields: &rhai::Map) -> Result<Vec<(Text, Value)>> {
    fields
        .iter()
        .map(|(key, value)| Ok((key.as_str().into(), Value::from_dynamic(value.clone())?)))
        .collect()
}

pub fn closure_name(expr: &Expr) -> Option<String> {
    let Expr::DynamicConstant(constant, _) = expr else {
        return None;
    };
    constant
        .read_lock::<FnPtr>()
        .map(|pointer| pointer.fn_name().into())
}

/// Whether a call is written `f(x)` or `x.f()`.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum CallSyntax {
    Function,
    Method,
}

impl Lowerer<'_, '_> {
    /// The value of an expression that needs no evaluation.
    pub(super) fn literal(&mut self, expr: &Expr) -> Option<Value> {
        // Each level of a nest that is not a literal is tried again.
        self.script.meter.credit -= 1;
        Some(match expr {
            Expr::Unit(_) => Value::Unit,
            Expr::BoolConstant(b, _) => (*b).into(),
            Expr::IntegerConstant(n, _) => (*n).into(),
            Expr::FloatConstant(x, _) => (**x).into(),
            Expr::CharConstant(c, _) => (*c).into(),
            Expr::StringConstant(text, _) => Value::Text(text.clone().into()),
            Expr::DynamicConstant(constant, _) => Value::from_dynamic((**constant).clone()).ok()?,
            Expr::Array(items, _) => items
                .iter()
                .map(|item| self.literal(item))
                .collect::<Option<Array>>()?
                .into(),
            Expr::Map(map, _) => {
                let computed = map
                    .0
                    .iter()
                    .map(|(key, value)| Some((key.as_str().into(), self.literal(value)?)));
                let computed = computed.collect::<Option<Vec<_>>>()?;
                template(&map.1)
                    .ok()?
                    .into_iter()
                    .chain(computed)
                    .collect::<Map>()
                    .into()
            }
            _ => return None,
        })
    }

    pub(super) fn temporary(
        &mut self,
        lower: impl FnOnce(&mut Self, Reg) -> Result<()>,
    ) -> Result<Operand> {
        let dst = self.allocate(1);
        lower(self, dst).map(|()| Operand::temporary(dst))
    }

    /// Where the value of `expr` can be read. A variable is read when the operand is used.
    pub(super) fn operand(&mut self, expr: &Expr) -> Result<Operand> {
        if let Some(value) = self.literal(expr) {
            return Ok(self.constant(value));
        }
        match expr {
            Expr::Variable(variable, ..)
                if variable.2.is_empty()
                    && let Some(literal) =
                        self.declared(&variable.1).and_then(|known| known.literal) =>
            {
                Ok(literal)
            }
            Expr::Variable(..) | Expr::ThisPtr(_) => {
                let place = self.root(expr)?;
                Ok(if self.is_variable(expr) {
                    Operand::variable(place.root)
                } else {
                    Operand::temporary(place.root)
                })
            }
            _ => self.temporary(|this, dst| this.value(expr, dst)),
        }
    }

    /// Like [`Self::operand`], but with the value as it is now if a variable `may_change`.
    pub(super) fn operand_now(&mut self, expr: &Expr, may_change: bool) -> Result<Operand> {
        match self.operand(expr)? {
            src if may_change && !src.is_constant() && !src.is_temporary() => {
                self.temporary(|this, dst| this.emit(Op::Move { dst, src }).map(drop))
            }
            operand => Ok(operand),
        }
    }

    /// Whether `expr` names something that has a register of its own.
    pub(super) fn is_variable(&self, expr: &Expr) -> bool {
        match expr {
            Expr::Variable(name, ..) => {
                name.2.is_empty() && (self.globals.is_some() || self.declared(&name.1).is_some())
            }
            _ => matches!(expr, Expr::ThisPtr(_)),
        }
    }

    /// The start of a chain or the target of an assignment, as a place without steps.
    pub(super) fn root(&mut self, expr: &Expr) -> Result<PlaceExpr> {
        let place = |root, kind| {
            Ok(PlaceExpr {
                root,
                kind,
                steps: Vec::new(),
            })
        };
        match expr {
            Expr::ThisPtr(position) => {
                self.code.uses_this = true;
                self.at(*position).require(THIS)?;
                place(THIS, RootKind::Variable)
            }
            Expr::Variable(parts, _, position) => {
                let (_, name, path, _) = &**parts;
                if path.is_empty()
                    && let Some(variable) = self.variable(name, *position)?
                {
                    return place(
                        variable.register,
                        if variable.constant {
                            RootKind::Constant
                        } else {
                            RootKind::Variable
                        },
                    );
                }
                let name = self.constant(if path.is_empty() {
                    name.to_string()
                } else {
                    format!("{path}::{name}")
                });
                let dst = self.allocate(1);
                self.at(*position).emit(Op::Lookup { dst, name })?;
                place(dst, RootKind::Constant)
            }
            _ => {
                let dst = self.allocate(1);
                self.value(expr, dst)?;
                place(dst, RootKind::Temporary)
            }
        }
    }

    /// Evaluates `expr` into `dst`, which must be a register that `expr` cannot see.
    pub(super) fn value(&mut self, expr: &Expr, dst: Reg) -> Result<()> {
        self.script.meter.burn(1)?;
        self.scratch(|this| this.value_with_scratch(expr, dst))
    }

    fn value_with_scratch(&mut self, expr: &Expr, dst: Reg) -> Result<()> {
        let position = expr.position();
        let op = match expr {
            Expr::FnCall(call, _) => return self.call(call, position, dst),
            Expr::Dot(..) | Expr::Index(..) => return self.chain(expr, dst),
            Expr::Stmt(block) => return self.block(block.statements(), Some(dst)),
            Expr::Custom(..) => return self.at(position).unsupported("custom syntax"),
            Expr::And(..) | Expr::Or(..) => return self.boolean(expr, dst),
            Expr::Coalesce(items, _) => {
                let (last, before) = items.split_last().ok_or_else(unknown_syntax)?;
                let mut found = Vec::new();
                for item in before {
                    self.value(item, dst)?;
                    found.push(self.emit(Op::JumpIfUnit {
                        src: dst,
                        when: false,
                        to: 0,
                    })?);
                }
                self.value(last, dst)?;
                self.land(found);
                return Ok(());
            }
            Expr::Variable(..) | Expr::ThisPtr(_) => Op::Move {
                dst,
                src: self.operand(expr)?,
            },
            _ if let Some(value) = self.literal(expr) => Op::Move {
                dst,
                src: self.constant(value),
            },
            _ if let Some(name) = closure_name(expr) => Op::Closure {
                dst,
                ordinal: self.closure(&name)?,
            },
            Expr::Array(items, _) => Op::Array {
                dst,
                first: self.values(items)?,
                count: items.len() as u32,
            },
            Expr::InterpolatedString(parts, _) => Op::Concat {
                dst,
                first: self.values(parts)?,
                count: parts.len() as u32,
            },
            Expr::Map(map, _) => {
                let (keys, mut fixed): (Vec<_>, Vec<_>) = template(&map.1)?
                    .into_iter()
                    .map(|(key, value)| (key, Some(value)))
                    .unzip();
                let first = self.allocate(keys.len());
                for (key, value) in &map.0 {
                    let at = keys
                        .binary_search(&key.as_str().into())
                        .map_err(|_| unknown_syntax())?;
                    self.value(value, first + at as Reg)?;
                    fixed[at] = None;
                }
                for (dst, value) in (first..)
                    .zip(fixed)
                    .filter_map(|(dst, value)| Some((dst, value?)))
                {
                    let src = self.constant(value);
                    self.emit(Op::Move { dst, src })?;
                }
                Op::Map {
                    dst,
                    first,
                    keys: self.constant(Value::from_iter(keys)),
                }
            }
            _ => return Err(unknown_syntax()),
        };
        self.at(position).emit(op).map(drop)
    }

    /// Evaluates `exprs` into new, consecutive registers, and gives the first.
    pub(super) fn values(&mut self, exprs: &[Expr]) -> Result<Reg> {
        let first = self.next;
        for expr in exprs {
            let dst = self.allocate(1);
            self.value(expr, dst)?;
        }
        Ok(first)
    }

    fn boolean(&mut self, condition: &Expr, dst: Reg) -> Result<()> {
        let yes = self.constant(true);
        let no = self.constant(false);
        let fails = self.jump_if(condition, false)?;
        self.emit(Op::Move { dst, src: yes })?;
        let end = self.jump()?;
        self.land(fails);
        self.emit(Op::Move { dst, src: no })?;
        self.land([end]);
        Ok(())
    }

    /// Emits jumps, yet to be aimed, that are taken if `condition` is `when`.
    pub(super) fn jump_if(&mut self, condition: &Expr, when: bool) -> Result<Vec<usize>> {
        self.scratch(|this| match condition {
            Expr::BoolConstant(constant, _) => (*constant == when)
                .then(|| this.jump())
                .into_iter()
                .collect(),
            Expr::And(items, _) | Expr::Or(items, _) => {
                // The value of one item that decides the whole.
                let decisive = matches!(condition, Expr::Or(..));
                let (last, before) = items.split_last().ok_or_else(unknown_syntax)?;
                let mut decided = Vec::new();
                for item in before {
                    decided.extend(this.jump_if(item, decisive)?);
                }
                let mut jumps = this.jump_if(last, when)?;
                if decisive == when {
                    jumps.extend(decided)
                } else {
                    this.land(decided)
                }
                Ok(jumps)
            }
            Expr::FnCall(call, position)
                if let Some((operator, a, b)) =
                    binary_operator(call).filter(|(op, ..)| op.compares()) =>
            {
                let a = this.operand_now(a, may_write(b))?;
                let b = this.operand(b)?;
                Ok(vec![this.at(*position).emit(Op::JumpIfCompare {
                    operator,
                    a,
                    b,
                    when,
                    to: 0,
                })?])
            }
            _ => {
                let position = condition.position();
                let condition = this.operand(condition)?;
                Ok(vec![this.at(position).emit(Op::JumpIf {
                    condition,
                    when,
                    to: 0,
                })?])
            }
        })
    }

    pub(super) fn call(&mut self, call: &FnCallExpr, position: Position, dst: Reg) -> Result<()> {
        let prefix = [
            ("-", Prefix::Minus),
            ("+", Prefix::Plus),
            ("!", Prefix::Not),
        ];
        let prefix = prefix.into_iter().find(|(symbol, _)| call.name == *symbol);
        let name = if call.is_qualified() {
            ""
        } else {
            call.name.as_str()
        };
        let op = match (name, call.args.as_slice()) {
            _ if call.capture_parent_scope => {
                return self.at(position).unsupported(&format!("{name}!"));
            }
            _ if let Some((operator, a, b)) = binary_operator(call) => Op::Binary {
                operator,
                dst,
                a: self.operand_now(a, may_write(b))?,
                b: self.operand(b)?,
            },
            (_, [src]) if let Some((_, operator)) = prefix => Op::Unary {
                operator,
                dst,
                src: self.operand(src)?,
            },
            ("is_def_var", [name]) => {
                self.script
                    .meter
                    .reserve_each(self.variables.len(), size_of::<Value>())?;
                let in_scope = self
                    .variables
                    .iter()
                    .filter(|(_, shadows)| !shadows.is_empty());
                let locals = Value::from_iter(in_scope.map(|(name, _)| name.clone()));
                Op::IsDefined {
                    dst,
                    name: self.operand(name)?,
                    locals: self.constant(locals),
                }
            }
            _ => return self.function_call(call, position, dst),
        };
        self.at(position).emit(op).map(drop)
    }

    fn function_call(&mut self, call: &FnCallExpr, position: Position, dst: Reg) -> Result<()> {
        let window = self.allocate(2) + 1;
        // These two pass a captured variable itself, which is how a closure gets its captures.
        let aliases = !call.is_qualified() && (call.name == "curry" || call.name == "call");
        if let (true, Some(name)) = (
            call.name == "curry",
            call.args.first().and_then(closure_name),
        ) {
            self.script
                .captures
                .entry(name.into())
                .or_insert(call.args.len() as u32 - 1);
        }
        // A variable in first place is read last, and a native may change it.
        // That is not so for an operator, which `!in` counts as, though `in` does not.
        let by_reference = call
            .args
            .first()
            .filter(|first| !aliases && call.op_token.is_none() && self.is_variable(first));
        for (at, arg) in call.args.iter().enumerate() {
            let dst = self.allocate(1);
            match arg {
                _ if at == 0 && by_reference.is_some() => {}
                Expr::Variable(..) if aliases && at > 0 && self.is_variable(arg) => {
                    let variable = self.root(arg)?.root;
                    self.emit(Op::Alias { dst, variable })?;
                }
                _ => self.value(arg, dst)?,
            }
        }
        let place = by_reference.map(|first| self.root(first)).transpose()?;
        self.at(call
            .namespace
            .path
            .first()
            .map_or(position, |module| module.pos));
        self.emit_call(call, CallSyntax::Function, window, place, dst)
    }

    pub(super) fn emit_call(
        &mut self,
        call: &FnCallExpr,
        syntax: CallSyntax,
        window: Reg,
        place: Option<PlaceExpr>,
        dst: Reg,
    ) -> Result<()> {
        self.code.sites.push(CallSite {
            path: call
                .namespace
                .path
                .iter()
                .map(|module| module.as_str().into())
                .collect(),
            name: call.name.clone().into(),
            method: syntax == CallSyntax::Method,
            window,
            count: call.args.len() as u32,
            place,
        });
        self.emit(Op::Call {
            dst,
            site: self.code.sites.len() as u32 - 1,
        })
        .map(drop)
    }
}
