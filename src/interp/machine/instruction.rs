//! The specialised form of each instruction, which the inner loop runs.
//!
//! It is derived from [`Op`](crate::interp::compile::code::Op) one for one and never stored, so it
//! can change in any release. One that stands for two skips the second, which keeps its own form
//! for when the first is declined or is jumped over.

use std::num::NonZeroU16;

use crate::interp::compile::code::{Operand, Operator, Prefix, Reg};
use crate::interp::stdlib::language::NameBit;
use crate::value::{CachedKey, Value};

/// Where a jump goes, and the fuel that it burns.
#[derive(Clone, Copy)]
pub struct JumpTarget {
    pub pc: u32,
    pub fuel: u32,
}

/// When a comparison jumps.
#[derive(Clone, Copy)]
pub struct JumpCondition {
    pub operator: Operator,
    pub when: bool,
    /// One bit for each of less, equal and greater.
    orders: u8,
    /// Whether each operand is a temporary.
    pub releases: [bool; 2],
}

impl JumpCondition {
    pub fn new(operator: Operator, when: bool, operands: [Operand; 2]) -> Self {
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
        Self {
            operator,
            when,
            orders: if when { holding } else { !holding },
            releases: operands.map(Operand::is_temporary),
        }
    }

    /// Whether it jumps for two values whose plain order is the one that scripts see.
    #[inline(always)]
    pub fn holds_for<T: PartialOrd>(self, a: T, b: T) -> bool {
        self.orders >> (u8::from(a >= b) + u8::from(a > b)) & 1 == 1
    }
}

/// The integers from `first` on, which may wrap around.
#[derive(Clone, Copy)]
pub struct IntRange {
    first: i64,
    others: u64,
}

impl IntRange {
    /// Those that jump when they are compared with `n`.
    pub fn of(condition: JumpCondition, n: i32) -> Self {
        let n = i64::from(n);
        let (first, last) = match [n - 1, n, n + 1].map(|a| condition.holds_for(a, n)) {
            [true, false, false] => (i64::MIN, n - 1),
            [true, true, _] => (i64::MIN, n),
            [true, false, true] => (n + 1, n - 1),
            [false, true, false] => (n, n),
            [false, true, true] => (n, i64::MAX),
            [false, false, _] => (n + 1, i64::MAX),
        };
        Self {
            first,
            others: last.wrapping_sub(first) as u64,
        }
    }

    #[inline(always)]
    pub fn contains(&self, n: i64) -> bool {
        n.wrapping_sub(self.first) as u64 <= self.others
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

/// One step of a place, decoded.
#[derive(Clone)]
#[repr(u8)]
pub enum Selector {
    Register(Reg),
    Index(i64),
    Key(CachedKey),
    /// `.len`, which is a key only in a map.
    Length(CachedKey),
}

pub type Selectors = Box<[Selector]>;

/// What is not explained here means what the `Op` of that name does. In a name, `Int` and `Float`
/// stand for a second operand that is such a literal.
#[derive(Clone)]
#[repr(u8)]
#[rustfmt::skip]
pub enum Specialised {
    /// Left to the general path.
    General,
    Copy { dst: Reg, src: Reg },
    /// Moves a temporary.
    Take { dst: Reg, src: Reg },
    LoadInt { dst: Reg, n: i64 },
    Load { dst: Reg, constant: Value },
    /// A `Lookup` of `global::name`.
    Global { dst: Reg, name: CachedKey },
    ClearOne { register: Reg },
    Clear { from: Reg, count: u32 },
    Require { variable: Reg },
    Unary { operator: Prefix, dst: Reg, src: Operand },

    Add { dst: Reg, a: Reg, b: Reg },
    Subtract { dst: Reg, a: Reg, b: Reg },
    Multiply { dst: Reg, a: Reg, b: Reg },
    Divide { dst: Reg, a: Reg, b: Reg },
    Remainder { dst: Reg, a: Reg, b: Reg },
    AddInt { dst: Reg, a: Reg, n: i64 },
    MultiplyInt { dst: Reg, a: Reg, n: i64 },
    DivideInt { dst: Reg, a: Reg, n: i64 },
    RemainderInt { dst: Reg, a: Reg, n: i64 },
    ArithmeticInt { operator: Operator, dst: Reg, a: Reg, n: i64 },
    /// An `AddInt` in place.
    Increment { variable: Reg, by: i64 },
    /// A product and the sum that it goes into. If the sum is declined, the product goes to `product`.
    MultiplyAdd { product: Reg, dst: Reg, a: Reg, b: Reg, c: Reg },
    MultiplyIntAdd { product: Reg, dst: Reg, a: Reg, c: Reg, n: i64 },
    MultiplyFloatAdd { product: Reg, dst: Reg, a: Reg, c: Reg, x: f64 },
    AddFloat { dst: Reg, a: Reg, x: f64 },
    MultiplyFloat { dst: Reg, a: Reg, x: f64 },
    Arithmetic { operator: Operator, dst: Reg, a: Operand, b: Operand },
    Compare { operator: Operator, dst: Reg, a: Operand, b: Operand },

    Jump { to: JumpTarget },
    JumpIf { when: bool, condition: Reg, to: JumpTarget },
    /// A `!` and the `JumpIf` on its result.
    JumpIfNot { when: bool, condition: Reg, to: JumpTarget },
    JumpIfCompare { condition: JumpCondition, a: Reg, b: Reg, to: JumpTarget },
    JumpIfCompareInt { condition: JumpCondition, a: Reg, to: JumpTarget, n: i32, range: IntRange },
    JumpIfCompareConstant { condition: JumpCondition, a: Reg, constant: u32, to: JumpTarget },
    JumpIfUnit { when: bool, src: Reg, to: JumpTarget },
    /// A `JumpIfCase` of a case that [`Value::is`] can tell.
    JumpIfCase { src: Reg, to: JumpTarget, case: Value },
    /// A range and the `Iterate` after it, without making the range. It goes on at `then`.
    Count { inclusive: bool, state: Reg, from: Operand, to: Operand, then: u32 },
    Iterate { state: Reg, src: Operand },
    Next { state: Reg, variable: Reg, to: JumpTarget },

    Array { dst: Reg, first: Reg, count: u32 },
    Map { dst: Reg, first: Reg, keys: Operand },
    Concat { dst: Reg, first: Reg, count: u32 },
    GetItem { dst: Reg, root: Reg, index: Reg },
    GetField { dst: Reg, root: Reg, key: CachedKey },
    /// `root[first][second]`
    GetItemOfItem { dst: Reg, root: Reg, first: Reg, second: Reg },
    /// `root[index].key`
    GetFieldOfItem { dst: Reg, root: Reg, index: Reg, key: CachedKey },
    /// `root.key[index]`
    GetItemOfField { dst: Reg, root: Reg, index: Reg, key: CachedKey },
    Get { releases_root: bool, dst: Reg, root: Reg, path: Selectors },
    SetItem { root: Reg, index: Reg, src: Operand },
    Set { operator: Option<Operator>, root: Reg, src: Operand, path: Selectors },

    CallHost(HostCall),
    /// A call in function style of the function `ordinal` of the same script. `first` is the
    /// variable that is still to be put in the place of the first argument.
    CallLocal { window: Reg, ordinal: u32, first: Option<Operand>, site: u32, dst: Reg },
    /// `place.call(..)`
    CallClosure { window: Reg, count: u32, root: Reg, path: Selectors },
    /// `variable.len()` or `len(variable)`, which is an array's unless a script has defined `name`.
    Length { name: Option<NameBit>, dst: Reg, root: Reg, site: u32 },
    /// `variable.push(src)`, likewise, and the `Clear` of its result.
    Push { name: Option<NameBit>, dst: Reg, root: Reg, src: Reg, site: u32 },
    /// Any other call without a namespace. `path` is that of the site's place.
    Call { dst: Reg, site: u32, path: Selectors },
    /// Only the first `in_use` registers need clearing.
    Return { src: Operand, in_use: u32 },
}
