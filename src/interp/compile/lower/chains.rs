//! Lowers chains such as `a.b[i].f(x)`.
//!
//! Rhai evaluates every index and argument of a chain first, then its start, and only then follows it.

use rhai::{ASTFlags, Expr, FnCallExpr, Position};

use super::expressions::CallSyntax;
use super::expressions::may_write;
use super::{Lowerer, unknown_syntax};
use crate::error::Result;
use crate::interp::compile::code::{Op, Operand, Operator, PathStep, PlaceExpr, Reg, RootKind};

pub enum ChainLink<'e> {
    Field(&'e str),
    Index(&'e Expr),
    Method(&'e FnCallExpr),
}

pub struct ChainPart<'e> {
    pub link: ChainLink<'e>,
    optional: bool,
    pub position: Position,
}

impl ChainPart<'_> {
    fn may_write(&self) -> bool {
        match self.link {
            ChainLink::Field(_) => false,
            ChainLink::Index(index) => may_write(index),
            ChainLink::Method(_) => true,
        }
    }
}

/// Unrolls Rhai's right-leaning tree into the start of the chain and what follows it.
pub fn unroll(mut node: &Expr) -> Result<(&Expr, Vec<ChainPart<'_>>)> {
    let (Expr::Dot(first, ..) | Expr::Index(first, ..)) = node else {
        return Err(unknown_syntax());
    };
    let mut parts = Vec::new();
    while let Expr::Dot(pair, flags, _) | Expr::Index(pair, flags, _) = node {
        let (expr, goes_on) = match &pair.rhs {
            Expr::Dot(next, ..) | Expr::Index(next, ..) if !flags.contains(ASTFlags::BREAK) => {
                (&next.lhs, true)
            }
            last => (last, false),
        };
        let link = match (node, expr) {
            (Expr::Index(..), _) => ChainLink::Index(expr),
            (_, Expr::Property(property, _)) => ChainLink::Field(&property.2),
            (_, Expr::MethodCall(call, _)) => ChainLink::Method(call),
            _ => return Err(unknown_syntax()),
        };
        parts.push(ChainPart {
            link,
            optional: flags.contains(ASTFlags::NEGATED),
            position: expr.start_position(),
        });
        if !goes_on {
            break;
        }
        node = &pair.rhs;
    }
    Ok((&first.lhs, parts))
}

impl Lowerer<'_, '_> {
    /// Evaluates a part's index or arguments. For a method, gives the register of the first.
    fn prepare(&mut self, part: &ChainPart, may_change: bool) -> Result<Operand> {
        match part.link {
            ChainLink::Field(name) => Ok(self.constant(name)),
            ChainLink::Index(index) => self.operand_now(index, may_change),
            ChainLink::Method(call) => {
                self.allocate(2);
                self.values(&call.args).map(Operand::temporary)
            }
        }
    }

    pub(super) fn chain(&mut self, expr: &Expr, dst: Reg) -> Result<()> {
        let (start, parts) = unroll(expr)?;
        let may_change = may_write(start) || parts.iter().any(ChainPart::may_write);
        let keys = parts
            .iter()
            .map(|part| self.prepare(part, may_change))
            .collect::<Result<Vec<_>>>()?;
        let prepared = self.next;
        let mut place = self.root(start)?;
        let mut skips = Vec::new();
        for (at, (part, key)) in parts.iter().zip(keys).enumerate() {
            let is_last = at + 1 == parts.len();
            let optional = part.optional;
            self.at(part.position);
            let ChainLink::Method(call) = part.link else {
                place.steps.push(PathStep {
                    key,
                    field: matches!(part.link, ChainLink::Field(_)),
                    optional,
                });
                if is_last {
                    self.get(place, dst)?;
                    break;
                }
                continue;
            };
            skips.extend(self.skip_if_unit(&place, optional, dst)?);
            // A callee's frame starts at its window, so that must be above all that is in use.
            let mut window = key.index() as Reg - 1;
            if !is_last || self.next > prepared {
                let first = window + 1;
                window = self.allocate(2 + call.args.len()) + 1;
                for offset in 0..call.args.len() as Reg {
                    self.emit(Op::Move {
                        dst: window + 1 + offset,
                        src: Operand::temporary(first + offset),
                    })?;
                }
            }
            // The register before the window is free again once the call returns.
            let result = if is_last { dst } else { window - 1 };
            let receiver = std::mem::replace(
                &mut place,
                PlaceExpr {
                    root: result,
                    kind: RootKind::Temporary,
                    steps: Vec::new(),
                },
            );
            if receiver.kind == RootKind::Temporary {
                self.get(receiver, window)?;
                self.emit_call(call, CallSyntax::Method, window, None, result)?;
            } else {
                self.emit_call(call, CallSyntax::Method, window, Some(receiver), result)?;
            }
        }
        self.land(skips);
        Ok(())
    }

    /// Ends the chain with `()` in `dst` if an optional step on the way to a method meets `()`.
    fn skip_if_unit(&mut self, place: &PlaceExpr, optional: bool, dst: Reg) -> Result<Vec<usize>> {
        let optional = place
            .steps
            .iter()
            .map(|step| step.optional)
            .chain([optional]);
        let mut skips = Vec::new();
        for (len, _) in optional.enumerate().filter(|(_, optional)| *optional) {
            // The call needs the keys again, so this look must not use them up.
            let kept = |step: &PathStep| {
                if step.key.is_temporary() {
                    PathStep {
                        key: Operand::variable(step.key.index() as Reg),
                        ..*step
                    }
                } else {
                    *step
                }
            };
            let steps = place.steps[..len].iter().map(kept).collect();
            self.get(
                PlaceExpr {
                    root: place.root,
                    kind: RootKind::Variable,
                    steps,
                },
                dst,
            )?;
            skips.push(self.emit(Op::JumpIfUnit {
                src: dst,
                when: true,
                to: 0,
            })?);
            self.emit(Op::Clear {
                from: dst,
                count: 1,
            })?;
        }
        Ok(skips)
    }

    fn get(&mut self, place: PlaceExpr, dst: Reg) -> Result<()> {
        let op = if place.steps.is_empty() && place.kind == RootKind::Temporary {
            Op::Move {
                dst,
                src: Operand::temporary(place.root),
            }
        } else {
            self.code.places.push(place);
            Op::Get {
                dst,
                place: self.code.places.len() as u32 - 1,
            }
        };
        self.emit(op).map(drop)
    }

    pub(super) fn set(
        &mut self,
        place: PlaceExpr,
        operator: Option<Operator>,
        src: Operand,
    ) -> Result<()> {
        self.code.places.push(place);
        self.emit(Op::Set {
            place: self.code.places.len() as u32 - 1,
            operator,
            src,
        })
        .map(drop)
    }

    pub(super) fn assign_through(
        &mut self,
        target: &Expr,
        operator: Option<Operator>,
        value: &Expr,
        position: Position,
    ) -> Result<()> {
        let (start, parts) = unroll(target)?;
        let may_change = parts.iter().any(ChainPart::may_write);
        let src = self.operand_now(value, may_change)?;
        let mut steps = Vec::new();
        for part in &parts {
            if let ChainLink::Method(_) = part.link {
                return self
                    .at(part.position)
                    .unsupported("an assignment to the result of a method");
            }
            let key = self.prepare(part, may_change)?;
            steps.push(PathStep {
                key,
                field: matches!(part.link, ChainLink::Field(_)),
                optional: part.optional,
            });
        }
        let place = self.root(start)?;
        // The root is moved out while it is changed, so a key must not be read from it.
        for step in steps
            .iter_mut()
            .filter(|step| step.key == Operand::variable(place.root))
        {
            let src = step.key;
            step.key = self.temporary(|this, dst| this.emit(Op::Move { dst, src }).map(drop))?;
        }
        self.at(position)
            .set(PlaceExpr { steps, ..place }, operator, src)
    }
}
