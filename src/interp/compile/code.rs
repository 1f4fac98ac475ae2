//! The lowered form of a script: compact code for a register machine.
//!
//! A savepoint stores the code that its frames point into, so what is serialised here is part of
//! the home's format. Constants are stored beside it.

use serde::{Deserialize, Serialize};

use crate::value::{Text, Value};

/// A register, counted from the base of its frame.
pub type Reg = u32;

/// The register that holds `this`. Parameters follow it.
pub const THIS: Reg = 0;

/// Where an instruction reads a value: a variable, a temporary or a constant.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Operand(u32);

impl Operand {
    const CONSTANT: u32 = 1 << 31;
    const TEMPORARY: u32 = 1 << 30;

    pub fn variable(register: Reg) -> Self {
        Self(register)
    }

    /// A register that is read for the last time, so that its value may be moved out.
    pub fn temporary(register: Reg) -> Self {
        Self(register | Self::TEMPORARY)
    }

    pub fn constant(index: u32) -> Self {
        Self(index | Self::CONSTANT)
    }

    #[inline(always)]
    pub fn is_constant(self) -> bool {
        self.0 & Self::CONSTANT != 0
    }

    #[inline(always)]
    pub fn is_temporary(self) -> bool {
        self.0 & Self::TEMPORARY != 0
    }

    #[inline(always)]
    pub fn index(self) -> usize {
        (self.0 & (Self::TEMPORARY - 1)) as usize
    }
}

macro_rules! binary_operators {
    ($($variant:ident = $symbol:literal,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
        pub enum Operator { $($variant,)* }

        impl Operator {
            pub fn named(symbol: &str) -> Option<Self> {
                match symbol { $($symbol => Some(Self::$variant),)* _ => None }
            }

            pub fn symbol(self) -> &'static str {
                match self { $(Self::$variant => $symbol,)* }
            }

            /// The symbol of the assignment, such as `+=`.
            pub fn assignment(self) -> &'static str {
                match self { $(Self::$variant => concat!($symbol, "="),)* }
            }
        }
    };
}

binary_operators! {
    Equal = "==", NotEqual = "!=", Less = "<", LessOrEqual = "<=", Greater = ">", GreaterOrEqual = ">=",
    Add = "+", Subtract = "-", Multiply = "*", Divide = "/", Remainder = "%", Power = "**",
    And = "&", Or = "|", Xor = "^", ShiftLeft = "<<", ShiftRight = ">>", Range = "..", RangeInclusive = "..=",
}

impl Operator {
    #[inline(always)]
    pub fn compares(self) -> bool {
        self as u8 <= Self::GreaterOrEqual as u8
    }

    #[inline(always)]
    pub fn equates(self) -> bool {
        matches!(self, Self::Equal | Self::NotEqual)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Prefix {
    Minus,
    Plus,
    Not,
}

/// One instruction. A write to `dst` goes through to the heap if a closure has captured it.
/// A jump backward burns as much fuel as it spans.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Op {
    Move {
        dst: Reg,
        src: Operand,
    },
    /// Starts a new variable in `dst`, leaving any captured one behind.
    Bind {
        dst: Reg,
        src: Operand,
    },
    /// Copies a variable itself: if it is captured, both registers then stand for it.
    Alias {
        dst: Reg,
        variable: Reg,
    },
    /// Moves a variable to the heap, so that a closure can capture it.
    Share {
        variable: Reg,
        constant: bool,
    },
    /// Ends the variables and imports of a block.
    Clear {
        from: Reg,
        count: u32,
    },
    /// Fails unless `this`, or a top-level variable from outside this script, exists.
    Require {
        variable: Reg,
    },
    /// Loads a name that is no variable: a function, or a constant of a module.
    Lookup {
        dst: Reg,
        name: Operand,
    },
    /// Makes a top-level constant known as `global::name`.
    Publish {
        name: Operand,
        src: Operand,
    },
    /// Whether `name` is one of the array `locals`, or a top-level variable.
    IsDefined {
        dst: Reg,
        name: Operand,
        locals: Operand,
    },
    Unary {
        operator: Prefix,
        dst: Reg,
        src: Operand,
    },
    Binary {
        operator: Operator,
        dst: Reg,
        a: Operand,
        b: Operand,
    },
    /// `variable += src` and its kin.
    Update {
        operator: Operator,
        variable: Reg,
        src: Operand,
    },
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
        a: Operand,
        b: Operand,
        when: bool,
        to: u32,
    },
    JumpIfUnit {
        src: Reg,
        when: bool,
        to: u32,
    },
    /// Jumps if `src` is exactly the constant `case`, or a number within it if `range`.
    JumpIfCase {
        src: Reg,
        case: Operand,
        range: bool,
        to: u32,
    },
    /// Starts a `for` loop, whose state takes the two registers from `state`.
    Iterate {
        state: Reg,
        src: Operand,
    },
    /// Stores the loop's next item in `variable` and jumps, or falls through at its end.
    Next {
        state: Reg,
        variable: Reg,
        to: u32,
    },
    Array {
        dst: Reg,
        first: Reg,
        count: u32,
    },
    /// A map of the sorted array `keys` and as many registers.
    Map {
        dst: Reg,
        first: Reg,
        keys: Operand,
    },
    /// An interpolated string.
    Concat {
        dst: Reg,
        first: Reg,
        count: u32,
    },
    Closure {
        dst: Reg,
        ordinal: u32,
    },
    Get {
        dst: Reg,
        place: u32,
    },
    Set {
        place: u32,
        operator: Option<Operator>,
        src: Operand,
    },
    Call {
        dst: Reg,
        site: u32,
    },
    Return {
        src: Operand,
    },
    Throw {
        src: Operand,
    },
    /// Loads what `catch` binds from the error that a handler left in `error`.
    Caught {
        dst: Reg,
        error: Reg,
    },
    /// Imports a module for as long as the register `slot` lives, or for good if that is `THIS`.
    Import {
        path: Operand,
        alias: Operand,
        slot: Reg,
    },
    Unsupported {
        what: Operand,
    },
}

/// A variable and a path into it, such as `a.b[i]`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PlaceExpr {
    pub root: Reg,
    pub kind: RootKind,
    pub steps: Vec<PathStep>,
}

impl PlaceExpr {
    /// Its root, as an operand.
    pub fn root_operand(&self) -> Operand {
        match self.kind {
            RootKind::Temporary => Operand::temporary(self.root),
            _ => Operand::variable(self.root),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum RootKind {
    Variable,
    Constant,
    /// A value that nothing else can see, and that is dropped after use.
    Temporary,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct PathStep {
    pub key: Operand,
    /// `.key`, as against `[key]`.
    pub field: bool,
    /// `?.` or `?[`: the whole chain gives `()` if this step starts from `()`.
    pub optional: bool,
}

/// A call. The register `window` is the callee's `this`, and the arguments follow it. The one
/// before it is the machine's, for the duration of the call.
#[derive(Clone, Serialize, Deserialize)]
pub struct CallSite {
    /// The modules before the name, as in `a::b::name()`.
    pub path: Vec<Text>,
    pub name: Text,
    /// `x.name()`, as against `name(x)`.
    pub method: bool,
    pub window: Reg,
    pub count: u32,
    /// Where the receiver or the first argument lies, if it is not already in the window.
    pub place: Option<PlaceExpr>,
}

impl CallSite {
    pub fn qualified_name(&self) -> Text {
        (self
            .path
            .iter()
            .map(|part| format!("{part}::"))
            .collect::<String>()
            + self.name.as_str())
        .into()
    }
}

/// Catches the errors of the instructions from `start` up to `end`.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Handler {
    pub start: u32,
    pub end: u32,
    /// The register for the error. Those above it are cleared.
    pub error: Reg,
    /// The `catch` block. Without one, this covers a `catch` block and turns its bare `throw`
    /// into the error that was caught.
    pub target: Option<u32>,
}

/// One function, closure or top level.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Bytecode {
    /// Empty for a closure and for the top level.
    pub name: Text,
    pub this_type: Option<Text>,
    pub private: bool,
    /// A closure's first parameters are the variables that it captures.
    pub params: Vec<Text>,
    pub captures: u32,
    pub uses_this: bool,
    pub registers: u32,
    pub ops: Vec<Op>,
    /// The line and the column of each instruction.
    pub positions: Vec<(u16, u16)>,
    pub places: Vec<PlaceExpr>,
    pub sites: Vec<CallSite>,
    /// Innermost first.
    pub handlers: Vec<Handler>,
    /// The top-level variables that the script mentions, in the registers after `THIS`.
    pub globals: Vec<Text>,
    /// The names under which a module exports its registers.
    pub exports: Vec<(Text, Reg)>,
    #[serde(skip)]
    pub constants: Vec<Value>,
    /// Each `Return` in order, with how many registers are in use there. It is not stored.
    #[serde(skip)]
    pub returns: Vec<(u32, u32)>,
}

impl Bytecode {
    /// How many registers may be in use at the `Return` at `pc`.
    pub fn in_use_at_return(&self, pc: u32) -> u32 {
        match self.returns.binary_search_by_key(&pc, |&(at, _)| at) {
            Ok(found) => self.returns[found].1,
            Err(_) => self.registers,
        }
    }
}

/// The hash of a name, which is the same in every process.
pub fn hash_name(name: &str) -> u64 {
    use std::hash::BuildHasher;
    foldhash::quality::FixedState::default().hash_one(name)
}
