//! Lowers Rhai's syntax tree to [`Bytecode`], keeping Rhai's order of evaluation.
//!
//! This file holds the bookkeeping: registers, variables, constants and jumps.

mod chains;
mod expressions;
mod statements;

pub use chains::{ChainLink, unroll};
pub use expressions::closure_name;

use foldhash::HashMap;
use rhai::{AST, ImmutableString, Position, ScriptFuncDef, ScriptFuncPayload, Stmt};

use super::code::{Bytecode, Op, Operand, Reg, THIS};
use super::moves::mark_last_reads;
use crate::error::{Error, Result};
use crate::limits::Meter;
use crate::value::{Text, Value};

/// What one instruction takes, with its share of the tables beside it.
const OP_BYTES: usize = 64;
/// How many earlier checks of a variable are searched for one that makes another needless.
const RECENTLY_REQUIRED: usize = 16;

/// Gives the top level, then the named functions in source order, then the closures as they are met.
pub fn lower(tree: &AST, meter: &mut Meter) -> Result<Vec<Bytecode>> {
    let (closures, mut queue): (Vec<_>, Vec<_>) = tree
        .iter_fn_def()
        .map(|def| &**def)
        .partition(|def| def.name.starts_with("anon$"));
    // Positions stop counting in a long script, and the order must still be the same in every process.
    queue.sort_by_key(|def| {
        let start = def.body.start_position();
        (
            start.line(),
            start.position(),
            &def.name,
            def.params.len(),
            &def.this_type,
        )
    });
    let closures = closures
        .into_iter()
        .map(|def| (def.name.clone(), (def, None)))
        .collect();
    let mut script = SharedLowering {
        meter,
        queue,
        closures,
        captures: HashMap::default(),
    };

    // Top-level variables take the lowest registers, so a first pass finds out which there are.
    let globals = Lowerer::new(&mut script, Some(Vec::new()))
        .top_level(tree.statements())?
        .globals;
    let mut functions =
        vec![Lowerer::new(&mut script, Some(globals)).top_level(tree.statements())?];
    while let Some(&def) = script.queue.get(functions.len() - 1) {
        functions.push(Lowerer::new(&mut script, None).function(def)?);
    }
    for code in &mut functions {
        mark_last_reads(code);
    }
    Ok(functions)
}

/// What the functions of one script share.
struct SharedLowering<'a> {
    meter: &'a mut Meter,
    /// The functions after the top level, in the order of their ordinals.
    queue: Vec<&'a ScriptFuncDef>,
    closures: HashMap<ImmutableString, (&'a ScriptFuncDef, Option<u32>)>,
    /// How many variables each closure captures, by its name.
    captures: HashMap<ImmutableString, u32>,
}

#[derive(Clone, Copy)]
struct Local {
    register: Reg,
    constant: bool,
    /// The value of a constant that is a literal.
    literal: Option<Operand>,
}

impl Local {
    fn plain(register: Reg) -> Self {
        Self {
            register,
            constant: false,
            literal: None,
        }
    }
}

/// The jumps that leave a loop's body, to be patched at its end.
struct Loop {
    /// The first register of the body.
    body: Reg,
    result: Option<Reg>,
    breaks: Vec<usize>,
    continues: Vec<usize>,
}

/// The state of the registers and the names at the start of a block.
#[derive(Clone, Copy)]
struct BlockStart {
    next: Reg,
    declared: usize,
}

/// Lowers one function.
struct Lowerer<'s, 'a> {
    script: &'s mut SharedLowering<'a>,
    code: Bytecode,
    /// The variables in scope, innermost last for each name.
    variables: HashMap<Text, Vec<Local>>,
    declared: Vec<Text>,
    /// The register of each top-level variable, when this is the top level.
    globals: Option<HashMap<Text, Reg>>,
    /// The first free register.
    next: Reg,
    blocks: usize,
    loops: Vec<Loop>,
    /// The variables that are sure to have been required by now, each with the instruction that does it.
    required: Vec<(Reg, usize)>,
    /// The latest instruction that a jump lands on.
    last_target: usize,
    position: Position,
}

impl<'s, 'a> Lowerer<'s, 'a> {
    fn new(script: &'s mut SharedLowering<'a>, globals: Option<Vec<Text>>) -> Self {
        let registers = globals
            .as_ref()
            .map(|names| names.iter().cloned().zip(THIS + 1..).collect());
        let globals = globals.unwrap_or_default();
        let next = THIS + 1 + globals.len() as Reg;
        Self {
            script,
            code: Bytecode {
                globals,
                registers: next,
                ..Bytecode::default()
            },
            variables: HashMap::default(),
            declared: Vec::new(),
            globals: registers,
            next,
            blocks: 0,
            loops: Vec::new(),
            required: Vec::new(),
            last_target: 0,
            position: Position::START,
        }
    }

    fn top_level(mut self, statements: &[Stmt]) -> Result<Bytecode> {
        self.returning(statements)?;
        Ok(self.code)
    }

    fn function(mut self, def: &ScriptFuncDef) -> Result<Bytecode> {
        let ScriptFuncPayload::Statements(body) = &def.body else {
            return Err(unknown_syntax());
        };
        if !self.script.closures.contains_key(&def.name) {
            self.code.name = def.name.clone().into();
        }
        self.code.captures = self.script.captures.get(&def.name).copied().unwrap_or(0);
        self.code.this_type = def.this_type.clone().map(Into::into);
        self.code.private = def.access.is_private();
        self.code.params = def.params.iter().cloned().map(Into::into).collect();
        for param in &def.params {
            let register = self.allocate(1);
            self.declare(param, Local::plain(register));
        }
        self.at(body.position());
        self.returning(body.statements())?;
        Ok(self.code)
    }

    /// The ordinal of the closure that Rhai calls `name`.
    fn closure(&mut self, name: &str) -> Result<u32> {
        let SharedLowering {
            closures, queue, ..
        } = &mut *self.script;
        let (def, ordinal) = closures.get_mut(name).ok_or_else(unknown_syntax)?;
        Ok(*ordinal.get_or_insert_with(|| {
            queue.push(def);
            queue.len() as u32
        }))
    }

    /// Sets the place that errors of the next instructions name.
    fn at(&mut self, position: Position) -> &mut Self {
        self.position = position.or_else(self.position);
        self
    }

    fn emit(&mut self, op: Op) -> Result<usize> {
        self.script.meter.grow(OP_BYTES)?;
        let part =
            |part: Option<usize>| part.and_then(|part| u16::try_from(part).ok()).unwrap_or(1);
        self.code
            .positions
            .push((part(self.position.line()), part(self.position.position())));
        if let Op::Return { src } = op {
            let read = if src.is_constant() {
                0
            } else {
                src.index() as Reg + 1
            };
            self.code
                .returns
                .push((self.code.ops.len() as u32, self.next.max(read)));
        }
        self.code.ops.push(op);
        Ok(self.code.ops.len() - 1)
    }

    /// The next instruction, as the target of a jump.
    fn label(&mut self) -> u32 {
        self.last_target = self.code.ops.len();
        self.last_target as u32
    }

    fn jump(&mut self) -> Result<usize> {
        self.emit(Op::Jump { to: 0 })
    }

    fn aim(&mut self, jumps: impl IntoIterator<Item = usize>, target: u32) {
        for jump in jumps {
            if let Op::Jump { to }
            | Op::JumpIf { to, .. }
            | Op::JumpIfCompare { to, .. }
            | Op::JumpIfUnit { to, .. }
            | Op::JumpIfCase { to, .. } = &mut self.code.ops[jump]
            {
                *to = target;
            }
        }
    }

    /// Aims `jumps` at the next instruction.
    fn land(&mut self, jumps: impl IntoIterator<Item = usize>) {
        for jump in jumps {
            self.forget_required_since(jump);
            let here = self.label();
            self.aim([jump], here);
        }
    }

    /// Checks that `this` or a variable from outside exists, unless every way here has just done so.
    fn require(&mut self, variable: Reg) -> Result<()> {
        let mut recent = self.required.iter().rev().take(RECENTLY_REQUIRED);
        if !recent.any(|(required, _)| *required == variable) {
            let at = self.emit(Op::Require { variable })?;
            self.required.push((variable, at));
        }
        Ok(())
    }

    /// Notes that the next instruction can be reached without passing those from `start` on.
    fn forget_required_since(&mut self, start: usize) {
        while self.required.pop_if(|(_, at)| *at >= start).is_some() {}
    }

    fn constant(&mut self, value: impl Into<Value>) -> Operand {
        self.code.constants.push(value.into());
        Operand::constant(self.code.constants.len() as u32 - 1)
    }

    fn allocate(&mut self, count: usize) -> Reg {
        self.next += count as Reg;
        self.code.registers = self.code.registers.max(self.next);
        self.next - count as Reg
    }

    /// Runs `lower`, and then frees the temporaries that it took.
    fn scratch<T>(&mut self, lower: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let next = self.next;
        let result = lower(self);
        self.next = next;
        result
    }

    fn open_block(&mut self) -> BlockStart {
        self.blocks += 1;
        BlockStart {
            next: self.next,
            declared: self.declared.len(),
        }
    }

    /// Forgets a block's variables without clearing their registers.
    fn forget_block(&mut self, mark: BlockStart) {
        for name in self.declared.drain(mark.declared..) {
            self.variables.get_mut(&name).and_then(Vec::pop);
        }
        self.blocks -= 1;
        self.next = mark.next;
    }

    fn close_block(&mut self, mark: BlockStart) -> Result<()> {
        self.clear_from(mark.next)?;
        self.forget_block(mark);
        Ok(())
    }

    fn clear_from(&mut self, from: Reg) -> Result<()> {
        if self.next > from {
            self.emit(Op::Clear {
                from,
                count: self.next - from,
            })?;
        }
        Ok(())
    }

    fn is_top_level(&self) -> bool {
        self.globals.is_some() && self.blocks == 0
    }

    fn declare(&mut self, name: &str, variable: Local) {
        self.variables
            .entry(name.into())
            .or_default()
            .push(variable);
        self.declared.push(name.into());
    }

    fn declared(&self, name: &str) -> Option<Local> {
        self.variables.get(&Text::from(name))?.last().copied()
    }

    /// The register of a top-level variable, if this is the top level.
    fn global(&mut self, name: &str) -> Option<Reg> {
        let names = &mut self.code.globals;
        Some(
            *self
                .globals
                .as_mut()?
                .entry(name.into())
                .or_insert_with(|| {
                    names.push(name.into());
                    names.len() as Reg
                }),
        )
    }

    /// The variable `name`, with a check that it exists if an earlier evaluation must have made it.
    fn variable(&mut self, name: &str, position: Position) -> Result<Option<Local>> {
        if let Some(variable) = self.declared(name) {
            return Ok(Some(variable));
        }
        let Some(variable) = self.global(name) else {
            return Ok(None);
        };
        self.at(position).require(variable)?;
        Ok(Some(Local::plain(variable)))
    }

    fn unsupported(&mut self, what: &str) -> Result<()> {
        let what = self.constant(what);
        self.emit(Op::Unsupported { what }).map(drop)
    }
}

fn unknown_syntax() -> Error {
    Error::new(
        crate::error::Code::Unsupported,
        "this syntax is not supported",
    )
}
