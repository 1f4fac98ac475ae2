//! The specialised form of each instruction, which the inner loop runs.
//!
//! It is derived from [`Op`] one for one and never stored, so it can change in any release.

use std::num::NonZeroU16;

use crate::interp::compile::code::{
    Code, Op, Operand, Operator, Place, Prefix, Reg, RootKind, Site,
};
use crate::interp::stdlib::language::{Link, NameBit};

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
    fn at(site: &Site, link: &Link, dst: Reg) -> Option<Self> {
        let meanings = link
            .meanings
            .as_ref()
            .filter(|meanings| meanings.are_ordinary())?;
        let [(id, function)] = &meanings.host[..] else {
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
pub enum Quick {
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
pub fn specialise(code: &Code, links: &[Link]) -> Box<[Quick]> {
    let following = code.ops.iter().skip(1).map(Some).chain([None]);
    code.ops
        .iter()
        .zip(following)
        .map(|(op, next)| quicken(code, links, *op, next))
        .collect()
}

fn quicken(code: &Code, links: &[Link], op: Op, next: Option<&Op>) -> Quick {
    match op {
        Op::Move { dst, src } if src.is_temporary() => Quick::Take {
            dst,
            src: src.index() as Reg,
        },
        Op::Move { dst, src } => Quick::Copy { dst, src },
        Op::Clear { from, count: 1 } => Quick::ClearOne { register: from },
        Op::Clear { from, count } => Quick::Clear { from, count },
        Op::Require { variable } => Quick::Require { variable },
        Op::Unary { operator, dst, src } => Quick::Unary { operator, dst, src },
        Op::Binary {
            operator: operator @ (Operator::Range | Operator::RangeInclusive),
            dst,
            a,
            b,
        } => match next {
            Some(&Op::Iterate { state, src }) if src == Operand::temporary(dst) => Quick::Count {
                inclusive: operator == Operator::RangeInclusive,
                state,
                from: a,
                to: b,
            },
            _ => Quick::Slow,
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
        Op::Jump { to } => Quick::Jump { to },
        Op::JumpIf {
            condition,
            when,
            to,
        } => Quick::JumpIf {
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
        } => Quick::JumpIfCompare {
            operator,
            when,
            orders: Orders::giving(operator, when),
            a,
            b,
            to,
        },
        Op::JumpIfUnit { src, when, to } => Quick::JumpIfUnit { src, when, to },
        Op::JumpIfCase {
            src,
            case,
            range: false,
            to,
        } => Quick::JumpIfCase { src, case, to },
        Op::Next {
            state,
            variable,
            to,
        } => Quick::Next {
            state,
            variable,
            to,
        },
        Op::Get { dst, place } => match &code.places[place as usize] {
            Place {
                kind: RootKind::Temporary,
                ..
            } => Quick::Slow,
            Place { root, steps, .. } if let [step] = steps[..] => Quick::Part {
                dst,
                root: *root,
                key: step.key,
            },
            _ => Quick::Get { dst, place },
        },
        Op::Set {
            place,
            operator,
            src,
        } => match &code.places[place as usize] {
            Place {
                kind: RootKind::Constant | RootKind::Temporary,
                ..
            } => Quick::Slow,
            Place { root, steps, .. } if let ([step], None) = (&steps[..], operator) => {
                Quick::SetPart {
                    root: *root,
                    key: step.key,
                    src,
                }
            }
            _ => Quick::Set {
                operator,
                place,
                src,
            },
        },
        Op::Call { dst, site } => {
            call(&code.sites[site as usize], &links[site as usize], dst, site)
        }
        Op::Return { src } => Quick::Return { src },
        _ => Quick::Slow,
    }
}

fn binary(operator: Operator, terms: Terms) -> Quick {
    match operator {
        Operator::Add => Quick::Add(terms),
        Operator::Subtract => Quick::Subtract(terms),
        Operator::Multiply => Quick::Multiply(terms),
        Operator::Divide => Quick::Divide(terms),
        Operator::Remainder => Quick::Remainder(terms),
        _ if operator.compares() => Quick::Compare(operator, terms),
        _ => Quick::Arithmetic(operator, terms),
    }
}

fn call(about: &Site, link: &Link, dst: Reg, site: u32) -> Quick {
    let is_on_variable = about
        .place
        .as_ref()
        .is_some_and(|place| place.steps.is_empty());
    let builtins = link
        .meanings
        .as_ref()
        .filter(|meanings| meanings.are_only_builtins());
    let may_write =
        builtins.is_some_and(|meanings| meanings.builtins.iter().any(|builtin| builtin.writes));
    if !about.method
        && let Some(call) = HostCall::at(about, link, dst)
    {
        Quick::CallHost(call)
    } else if !about.path.is_empty() {
        Quick::Slow
    } else if !about.method && is_on_variable && may_write {
        Quick::CallBuiltin { dst, site }
    } else if !about.method {
        Quick::CallFunction { dst, site }
    } else if is_on_variable && about.name.as_bytes() == b"call" {
        Quick::CallClosure { site }
    } else if is_on_variable && builtins.is_some() {
        Quick::CallBuiltin { dst, site }
    } else {
        Quick::Slow
    }
}
