//! The specialised form of each instruction, which the inner loop runs.
//!
//! It is derived from [`Op`] one for one and never stored, so it can change in any release.

use std::num::NonZeroU16;

use crate::interp::compile::code::{
    Bytecode, CallSite, Op, Operand, Operator, PlaceExpr, Prefix, Reg, RootKind,
};
use crate::interp::stdlib::language::{NameBit, Symbol};

/// `dst = a ? b`
#[derive(Clone, Copy)]
pub struct Terms {
    pub dst: Reg,
    pub a: Operand,
    pub b: Operand,
}

/// A set of the ways in which two integers can be ordered.
#[derive(Clone, Copy)]
pub struct Orders(u8);

impl Orders {
    /// Those in which `operator` gives `when`.
    fn giving(operator: Operator, when: bool) -> Self {
        let less = 1;
        let equal = 2;
        let greater = 4;
        let holding = match operator {
            Operator::Equal => equal,
            Operator::NotEqual => less | greater,
            Operator::Less => less,
            Operator::LessOrEqual => less | equal,
            Operator::Greater => greater,
            _ => greater | equal,
        };
        Self(if when { holding } else { !holding })
    }

    #[inline(always)]
    pub fn include(self, a: i64, b: i64) -> bool {
        self.0 >> (u8::from(a >= b) + u8::from(a > b)) & 1 == 1
    }
}

/// A call in function style that can only mean one function of the host's, unless a script has
/// defined its name, or for a qualified one imported something.
#[derive(Clone, Copy)]
pub struct HostCall {
    pub function: u16,
    pub dst: u16,
    pub first: u16,
    /// The variable that is still to be copied to `first`.
    pub variable: Option<NonZeroU16>,
    pub count: u8,
    pub name: NameBit,
    pub is_qualified: bool,
}

impl HostCall {
    fn at(site: &CallSite, link: &Symbol, dst: Reg) -> Option<Self> {
        let overloads = link
            .overloads
            .as_ref()
            .filter(|overloads| overloads.are_ordinary())?;
        let [(id, function)] = &overloads.host[..] else {
            return None;
        };
        let variable = match &site.place {
            Some(place) => Some(NonZeroU16::new(place.root.try_into().ok()?)?),
            None => None,
        };
        (function.receiver.is_none() && function.arity.contains(&(site.count as usize))).then_some(
            Self {
                function: (*id).try_into().ok()?,
                dst: dst.try_into().ok()?,
                first: (site.window + 1).try_into().ok()?,
                variable,
                count: site.count.try_into().ok()?,
                name: link.bit(),
                is_qualified: !site.path.is_empty(),
            },
        )
    }
}

/// What is not explained here means what the [`Op`] of that name does.
#[derive(Clone, Copy)]
pub enum Specialised {
    /// Left to the rest of the machine.
    Slow,
    Copy {
        dst: Reg,
        src: Operand,
    },
    /// Moves a temporary.
    Take {
        dst: Reg,
        src: Reg,
    },
    ClearOne {
        register: Reg,
    },
    Clear {
        from: Reg,
        count: u32,
    },
    Require {
        variable: Reg,
    },
    Unary {
        operator: Prefix,
        dst: Reg,
        src: Operand,
    },
    Add(Terms),
    Subtract(Terms),
    Multiply(Terms),
    Divide(Terms),
    Remainder(Terms),
    Arithmetic(Operator, Terms),
    Compare(Operator, Terms),
    Jump {
        to: u32,
    },
    JumpIf {
        condition: Operand,
        when: bool,
        to: u32,
    },
    JumpIfCompare {
        operator: Operator,
        when: bool,
        orders: Orders,
        a: Operand,
        b: Operand,
        to: u32,
    },
    JumpIfUnit {
        src: Reg,
        when: bool,
        to: u32,
    },
    JumpIfCase {
        src: Reg,
        case: Operand,
        to: u32,
    },
    /// A range and the `Iterate` after it, without making the range.
    Count {
        inclusive: bool,
        state: Reg,
        from: Operand,
        to: Operand,
    },
    Next {
        state: Reg,
        variable: Reg,
        to: u32,
    },
    /// A `Get` of one step.
    Part {
        dst: Reg,
        root: Reg,
        key: Operand,
    },
    Get {
        dst: Reg,
        place: u32,
    },
    /// A plain `Set` of one step.
    SetPart {
        root: Reg,
        key: Operand,
        src: Operand,
    },
    Set {
        operator: Option<Operator>,
        place: u32,
        src: Operand,
    },
    CallHost(HostCall),
    /// Any other call in function style.
    CallFunction {
        dst: Reg,
        site: u32,
    },
    /// `variable.name(..)` or `name(variable, ..)`, where only builtins and a script's functions can have that name.
    CallBuiltin {
        dst: Reg,
        site: u32,
    },
    /// `variable.call(..)`
    CallClosure {
        site: u32,
    },
    Return {
        src: Operand,
    },
}

/// The specialised form of `code`, whose sites are linked.
pub fn specialise(code: &Bytecode, links: &[Symbol]) -> Box<[Specialised]> {
    let following = code.ops.iter().skip(1).map(Some).chain([None]);
    code.ops
        .iter()
        .zip(following)
        .map(|(op, next)| specialise_op(code, links, *op, next))
        .collect()
}

fn specialise_op(code: &Bytecode, links: &[Symbol], op: Op, next: Option<&Op>) -> Specialised {
    match op {
        Op::Move { dst, src } if src.is_temporary() => Specialised::Take {
            dst,
            src: src.index() as Reg,
        },
        Op::Move { dst, src } => Specialised::Copy { dst, src },
        Op::Clear { from, count: 1 } => Specialised::ClearOne { register: from },
        Op::Clear { from, count } => Specialised::Clear { from, count },
        Op::Require { variable } => Specialised::Require { variable },
        Op::Unary { operator, dst, src } => Specialised::Unary { operator, dst, src },
        Op::Binary {
            operator: operator @ (Operator::Range | Operator::RangeInclusive),
            dst,
            a,
            b,
        } => match next {
            Some(&Op::Iterate { state, src }) if src == Operand::temporary(dst) => {
                Specialised::Count {
                    inclusive: operator == Operator::RangeInclusive,
                    state,
                    from: a,
                    to: b,
                }
            }
            _ => Specialised::Slow,
        },
        Op::Binary {
            operator,
            dst,
            a,
            b,
        } => binary(operator, Terms { dst, a, b }),
        Op::Update {
            operator,
            variable,
            src,
        } => binary(
            operator,
            Terms {
                dst: variable,
                a: Operand::variable(variable),
                b: src,
            },
        ),
        Op::Jump { to } => Specialised::Jump { to },
        Op::JumpIf {
            condition,
            when,
            to,
        } => Specialised::JumpIf {
            condition,
            when,
            to,
        },
        Op::JumpIfCompare {
            operator,
            a,
            b,
            when,
            to,
        } => Specialised::JumpIfCompare {
            operator,
            when,
            orders: Orders::giving(operator, when),
            a,
            b,
            to,
        },
        Op::JumpIfUnit { src, when, to } => Specialised::JumpIfUnit { src, when, to },
        Op::JumpIfCase {
            src,
            case,
            range: false,
            to,
        } => Specialised::JumpIfCase { src, case, to },
        Op::Next {
            state,
            variable,
            to,
        } => Specialised::Next {
            state,
            variable,
            to,
        },
        Op::Get { dst, place } => match &code.places[place as usize] {
            PlaceExpr {
                kind: RootKind::Temporary,
                ..
            } => Specialised::Slow,
            PlaceExpr { root, steps, .. } if let [step] = steps[..] => Specialised::Part {
                dst,
                root: *root,
                key: step.key,
            },
            _ => Specialised::Get { dst, place },
        },
        Op::Set {
            place,
            operator,
            src,
        } => match &code.places[place as usize] {
            PlaceExpr {
                kind: RootKind::Constant | RootKind::Temporary,
                ..
            } => Specialised::Slow,
            PlaceExpr { root, steps, .. } if let ([step], None) = (&steps[..], operator) => {
                Specialised::SetPart {
                    root: *root,
                    key: step.key,
                    src,
                }
            }
            _ => Specialised::Set {
                operator,
                place,
                src,
            },
        },
        Op::Call { dst, site } => {
            call(&code.sites[site as usize], &links[site as usize], dst, site)
        }
        Op::Return { src } => Specialised::Return { src },
        _ => Specialised::Slow,
    }
}

fn binary(operator: Operator, terms: Terms) -> Specialised {
    match operator {
        Operator::Add => Specialised::Add(terms),
        Operator::Subtract => Specialised::Subtract(terms),
        Operator::Multiply => Specialised::Multiply(terms),
        Operator::Divide => Specialised::Divide(terms),
        Operator::Remainder => Specialised::Remainder(terms),
        _ if operator.compares() => Specialised::Compare(operator, terms),
        _ => Specialised::Arithmetic(operator, terms),
    }
}

fn call(about: &CallSite, link: &Symbol, dst: Reg, site: u32) -> Specialised {
    let is_on_variable = about
        .place
        .as_ref()
        .is_some_and(|place| place.steps.is_empty());
    let builtins = link
        .overloads
        .as_ref()
        .filter(|overloads| overloads.are_only_builtins());
    let may_write =
        builtins.is_some_and(|overloads| overloads.builtins.iter().any(|builtin| builtin.writes));
    if !about.method
        && let Some(call) = HostCall::at(about, link, dst)
    {
        Specialised::CallHost(call)
    } else if !about.path.is_empty() {
        Specialised::Slow
    } else if !about.method && is_on_variable && may_write {
        Specialised::CallBuiltin { dst, site }
    } else if !about.method {
        Specialised::CallFunction { dst, site }
    } else if is_on_variable && about.name.as_bytes() == b"call" {
        Specialised::CallClosure { site }
    } else if is_on_variable && builtins.is_some() {
        Specialised::CallBuiltin { dst, site }
    } else {
        Specialised::Slow
    }
}
