//! Chooses the specialised form of each instruction, by the kinds of its operands.

mod places;

use foldhash::HashMap;

use super::instruction::{IntRange, JumpCondition, JumpTarget, Specialised};
use crate::interp::compile::code::{Bytecode, Op, Operand, Operator, Prefix, Reg};
use crate::interp::stdlib::language::Symbol;
use crate::value::{CachedKey, Value};

/// The ordinals of the functions that a script defines for any type, by key.
pub type LocalFunctions = HashMap<u64, u32>;

pub struct Specialiser<'a> {
    pub code: &'a Bytecode,
    pub links: &'a [Symbol],
    /// `None` in the prelude, which sees no function of a script's.
    pub locals: Option<&'a LocalFunctions>,
}

/// The register of an operand that is not a constant.
fn register(operand: Operand) -> Option<Reg> {
    (!operand.is_constant()).then(|| operand.index() as Reg)
}

fn target(pc: u32, to: u32) -> JumpTarget {
    JumpTarget {
        pc: to,
        fuel: (pc + 1).saturating_sub(to),
    }
}

/// The operator that gives the same with its operands swapped.
fn mirrored(operator: Operator) -> Operator {
    match operator {
        Operator::Less => Operator::Greater,
        Operator::LessOrEqual => Operator::GreaterOrEqual,
        Operator::Greater => Operator::Less,
        Operator::GreaterOrEqual => Operator::LessOrEqual,
        symmetric => symmetric,
    }
}

impl Specialiser<'_> {
    pub fn all(&self) -> Box<[Specialised]> {
        let pcs = 0..self.code.ops.len() as u32;
        pcs.map(|pc| self.at(pc).unwrap_or(Specialised::General))
            .collect()
    }

    fn op(&self, pc: u32) -> Option<Op> {
        self.code.ops.get(pc as usize).copied()
    }

    fn constant(&self, operand: Operand) -> Option<&Value> {
        self.code
            .constants
            .get(operand.index())
            .filter(|_| operand.is_constant())
    }

    fn at(&self, pc: u32) -> Option<Specialised> {
        Some(match self.op(pc)? {
            Op::Move { dst, src } => match self.constant(src) {
                Some(&Value::Int(n)) => Specialised::LoadInt { dst, n },
                Some(constant) => Specialised::Load {
                    dst,
                    constant: constant.clone(),
                },
                None if src.is_temporary() => Specialised::Take {
                    dst,
                    src: register(src)?,
                },
                None => Specialised::Copy {
                    dst,
                    src: register(src)?,
                },
            },
            Op::Lookup { dst, name } => {
                let name = self.constant(name)?.as_text()?.strip_prefix("global::")?;
                Specialised::Global {
                    dst,
                    name: CachedKey::new(name.into()),
                }
            }
            Op::Clear { from, count: 1 } => Specialised::ClearOne { register: from },
            Op::Clear { from, count } => Specialised::Clear { from, count },
            Op::Require { variable } => Specialised::Require { variable },
            Op::Unary { operator, dst, src } => match (operator, register(src), self.op(pc + 1)) {
                (
                    Prefix::Not,
                    Some(src),
                    Some(Op::JumpIf {
                        condition,
                        when,
                        to,
                    }),
                ) if condition == Operand::temporary(dst) => Specialised::JumpIfNot {
                    when,
                    condition: src,
                    to: target(pc + 1, to),
                },
                _ => Specialised::Unary { operator, dst, src },
            },
            Op::Binary {
                operator,
                dst,
                a,
                b,
            } => match operator {
                Operator::Range | Operator::RangeInclusive => {
                    self.count(pc, operator, dst, [a, b])?
                }
                _ if operator.compares() => Specialised::Compare {
                    operator,
                    dst,
                    a,
                    b,
                },
                _ => self.fused(self.arithmetic(operator, dst, a, b), pc),
            },
            Op::Update {
                operator,
                variable,
                src,
            } => self.arithmetic(operator, variable, Operand::variable(variable), src),
            Op::Jump { to } => Specialised::Jump { to: target(pc, to) },
            Op::JumpIf {
                condition,
                when,
                to,
            } => Specialised::JumpIf {
                when,
                condition: register(condition)?,
                to: target(pc, to),
            },
            Op::JumpIfCompare {
                operator,
                a,
                b,
                when,
                to,
            } if a.is_constant() => {
                self.comparison(mirrored(operator), when, [b, a], target(pc, to))?
            }
            Op::JumpIfCompare {
                operator,
                a,
                b,
                when,
                to,
            } => self.comparison(operator, when, [a, b], target(pc, to))?,
            Op::JumpIfUnit { src, when, to } => Specialised::JumpIfUnit {
                when,
                src,
                to: target(pc, to),
            },
            Op::JumpIfCase {
                src,
                case,
                range: false,
                to,
            } => {
                let case = self.constant(case)?.clone();
                let is_small =
                    case.is_scalar() || case.as_text().is_some_and(|text| text.is_short());
                is_small.then(|| Specialised::JumpIfCase {
                    src,
                    to: target(pc, to),
                    case,
                })?
            }
            Op::Iterate { state, src } => Specialised::Iterate { state, src },
            Op::Next {
                state,
                variable,
                to,
            } => Specialised::Next {
                state,
                variable,
                to: target(pc, to),
            },
            Op::Array { dst, first, count } => Specialised::Array { dst, first, count },
            Op::Map { dst, first, keys } => Specialised::Map { dst, first, keys },
            Op::Concat { dst, first, count } => Specialised::Concat { dst, first, count },
            Op::Get { dst, place } => self.get(dst, self.code.places.get(place as usize)?)?,
            Op::Set {
                place,
                operator,
                src,
            } => self.set(self.code.places.get(place as usize)?, operator, src)?,
            Op::Call { dst, site } => self.call(pc, dst, site)?,
            Op::Return { src } => Specialised::Return {
                src,
                in_use: self.code.in_use_at_return(pc),
            },
            _ => return None,
        })
    }

    fn count(
        &self,
        pc: u32,
        operator: Operator,
        dst: Reg,
        [from, to]: [Operand; 2],
    ) -> Option<Specialised> {
        let Op::Iterate { state, src } = self.op(pc + 1)? else {
            return None;
        };
        let then = match self.op(pc + 2)? {
            Op::Jump { to } if to > pc => to,
            _ => pc + 2,
        };
        let inclusive = operator == Operator::RangeInclusive;
        (src == Operand::temporary(dst)).then_some(Specialised::Count {
            inclusive,
            state,
            from,
            to,
            then,
        })
    }

    fn arithmetic(&self, operator: Operator, dst: Reg, a: Operand, b: Operand) -> Specialised {
        let commutes = matches!(operator, Operator::Add | Operator::Multiply);
        let specific = match (register(a), register(b)) {
            (Some(a), Some(b)) => match operator {
                Operator::Add => Some(Specialised::Add { dst, a, b }),
                Operator::Subtract => Some(Specialised::Subtract { dst, a, b }),
                Operator::Multiply => Some(Specialised::Multiply { dst, a, b }),
                Operator::Divide => Some(Specialised::Divide { dst, a, b }),
                Operator::Remainder => Some(Specialised::Remainder { dst, a, b }),
                _ => None,
            },
            (Some(a), None) => self.with_literal(operator, dst, a, b),
            (None, Some(b)) if commutes => self.with_literal(operator, dst, b, a),
            _ => None,
        };
        specific.unwrap_or(Specialised::Arithmetic {
            operator,
            dst,
            a,
            b,
        })
    }

    /// `first`, joined with the next instruction if that adds its product to a register.
    fn fused(&self, first: Specialised, pc: u32) -> Specialised {
        let sum = |product: Reg| {
            let (dst, a, b) = match self.op(pc + 1)? {
                Op::Binary {
                    operator: Operator::Add,
                    dst,
                    a,
                    b,
                } => (dst, a, b),
                Op::Update {
                    operator: Operator::Add,
                    variable,
                    src,
                } => (variable, Operand::variable(variable), src),
                _ => return None,
            };
            let other = match Operand::temporary(product) {
                read if read == a => b,
                read if read == b => a,
                _ => return None,
            };
            Some((dst, register(other).filter(|&other| other != product)?))
        };
        match first {
            Specialised::Multiply { dst: product, a, b } if let Some((dst, c)) = sum(product) => {
                Specialised::MultiplyAdd {
                    product,
                    dst,
                    a,
                    b,
                    c,
                }
            }
            Specialised::MultiplyInt { dst: product, a, n }
                if let Some((dst, c)) = sum(product) =>
            {
                Specialised::MultiplyIntAdd {
                    product,
                    dst,
                    a,
                    c,
                    n,
                }
            }
            Specialised::MultiplyFloat { dst: product, a, x }
                if let Some((dst, c)) = sum(product) =>
            {
                Specialised::MultiplyFloatAdd {
                    product,
                    dst,
                    a,
                    c,
                    x,
                }
            }
            _ => first,
        }
    }

    fn with_literal(
        &self,
        operator: Operator,
        dst: Reg,
        a: Reg,
        literal: Operand,
    ) -> Option<Specialised> {
        Some(match (operator, self.constant(literal)?) {
            (Operator::Add, &Value::Int(by)) if dst == a => {
                Specialised::Increment { variable: a, by }
            }
            (Operator::Subtract, &Value::Int(n @ 1..)) if dst == a => Specialised::Increment {
                variable: a,
                by: -n,
            },
            (Operator::Add, &Value::Int(n)) => Specialised::AddInt { dst, a, n },
            // Zero is left out, since subtracting it keeps the sign of -0.0 and adding it does not.
            (Operator::Subtract, &Value::Int(n @ 1..)) => Specialised::AddInt { dst, a, n: -n },
            (Operator::Multiply, &Value::Int(n)) => Specialised::MultiplyInt { dst, a, n },
            (Operator::Divide, &Value::Int(n)) => Specialised::DivideInt { dst, a, n },
            (Operator::Remainder, &Value::Int(n)) => Specialised::RemainderInt { dst, a, n },
            (_, &Value::Int(n)) => Specialised::ArithmeticInt {
                operator,
                dst,
                a,
                n,
            },
            (Operator::Add, &Value::Float(x)) => Specialised::AddFloat { dst, a, x },
            (Operator::Subtract, &Value::Float(x)) => Specialised::AddFloat { dst, a, x: -x },
            (Operator::Multiply, &Value::Float(x)) => Specialised::MultiplyFloat { dst, a, x },
            _ => return None,
        })
    }

    fn comparison(
        &self,
        operator: Operator,
        when: bool,
        [a, b]: [Operand; 2],
        to: JumpTarget,
    ) -> Option<Specialised> {
        let condition = JumpCondition::new(operator, when, [a, b]);
        let a = register(a)?;
        Some(match self.constant(b) {
            Some(&Value::Int(n)) if let Ok(n) = i32::try_from(n) => Specialised::JumpIfCompareInt {
                condition,
                a,
                to,
                n,
                range: IntRange::of(condition, n),
            },
            Some(_) => Specialised::JumpIfCompareConstant {
                condition,
                a,
                constant: b.index() as u32,
                to,
            },
            None => Specialised::JumpIfCompare {
                condition,
                a,
                b: register(b)?,
                to,
            },
        })
    }
}
