//! Turns the last read of a variable into a move, so that a string or an array that nothing else
//! holds is changed in place.

use smallvec::SmallVec;

use super::code::{Bytecode, Op, Operand, Operator, PlaceExpr, Reg, RootKind, THIS};

/// How many instructions are searched for another read, before one is assumed.
const MAX_SEARCHED: usize = 48;

/// Marks as temporaries the variables of `code` that a copy, a `+` or a call reads for the last time.
pub fn mark_last_reads(code: &mut Bytecode) {
    let is_guarded = guarded(code);
    for pc in 0..code.ops.len() {
        let liveness = Liveness {
            code,
            is_guarded: &is_guarded,
        };
        let Some(variable) = liveness
            .candidate(pc)
            .filter(|&variable| liveness.is_last_read(pc, variable))
        else {
            continue;
        };
        match &mut code.ops[pc] {
            Op::Move { src, .. } | Op::Binary { a: src, .. } => *src = Operand::temporary(variable),
            Op::Call { site, .. } if let Some(place) = &mut code.sites[*site as usize].place => {
                place.kind = RootKind::Temporary;
            }
            _ => {}
        }
    }
}

/// Whether each instruction lies in a `try` block, whose `catch` may read any variable.
fn guarded(code: &Bytecode) -> Vec<bool> {
    let mut changes = vec![0_i32; code.ops.len() + 1];
    for handler in code
        .handlers
        .iter()
        .filter(|handler| handler.target.is_some())
    {
        changes[handler.start as usize] += 1;
        changes[handler.end as usize] -= 1;
    }
    let mut depth = 0;
    let mut is_guarded = Vec::with_capacity(changes.len());
    for change in changes {
        depth += change;
        is_guarded.push(depth > 0);
    }
    is_guarded
}

fn names(operand: Operand, variable: Reg) -> bool {
    !operand.is_constant() && operand.index() == variable as usize
}

fn mentions(place: &PlaceExpr, variable: Reg) -> bool {
    // Searching a long chain again and again would take quadratic time.
    place.root == variable
        || place.steps.len() > MAX_SEARCHED
        || place.steps.iter().any(|step| names(step.key, variable))
}

struct Liveness<'a> {
    code: &'a Bytecode,
    is_guarded: &'a [bool],
}

impl Liveness<'_> {
    /// The variable that the instruction reads once, and would gain by owning.
    fn candidate(&self, pc: usize) -> Option<Reg> {
        let operand = match self.code.ops[pc] {
            Op::Move { dst, src } if !names(src, dst) => src,
            Op::Binary {
                operator: Operator::Add,
                dst,
                a,
                b,
            } if a != b && !names(a, dst) => a,
            Op::Call { site, .. } => {
                let site = &self.code.sites[site as usize];
                let place = site
                    .place
                    .as_ref()
                    .filter(|place| place.kind == RootKind::Variable)?;
                (!site.method && !self.is_global(place.root)).then(|| place.root_operand())?
            }
            _ => return None,
        };
        let variable = operand.index() as Reg;
        (operand == Operand::variable(variable) && variable != THIS).then_some(variable)
    }

    fn is_global(&self, variable: Reg) -> bool {
        variable as usize <= self.code.globals.len()
    }

    fn is_last_read(&self, pc: usize, variable: Reg) -> bool {
        if self.is_guarded[pc] {
            return false;
        }
        let mut reached = self
            .successors(pc, variable)
            .into_iter()
            .flatten()
            .collect::<SmallVec<[usize; MAX_SEARCHED + 2]>>();
        let mut searched = 0;
        while let Some(&pc) = reached.get(searched) {
            searched += 1;
            if reached.len() > MAX_SEARCHED || self.is_guarded[pc] || self.reads(pc, variable) {
                return false;
            }
            for next in self.successors(pc, variable).into_iter().flatten() {
                if !reached.contains(&next) {
                    reached.push(next);
                }
            }
        }
        true
    }

    /// Whether the instruction may read the variable. A top-level one is seen by all that a call
    /// leads to, and by later evaluations.
    fn reads(&self, pc: usize, variable: Reg) -> bool {
        let code = self.code;
        let is = |operand| names(operand, variable);
        let is_global = self.is_global(variable);
        match code.ops[pc] {
            Op::Move { src, .. }
            | Op::Bind { src, .. }
            | Op::Unary { src, .. }
            | Op::Iterate { src, .. }
            | Op::Publish { src, .. }
            | Op::JumpIf { condition: src, .. }
            | Op::IsDefined { name: src, .. } => is(src),
            Op::Binary { a, b, .. } | Op::JumpIfCompare { a, b, .. } => is(a) || is(b),
            Op::Alias { variable: read, .. }
            | Op::Share { variable: read, .. }
            | Op::Require { variable: read }
            | Op::JumpIfUnit { src: read, .. }
            | Op::JumpIfCase { src: read, .. } => read == variable,
            Op::Update {
                variable: target,
                src,
                ..
            } => target == variable || is(src),
            Op::Get { place, .. } => mentions(&code.places[place as usize], variable),
            Op::Set { place, src, .. } => {
                is(src) || mentions(&code.places[place as usize], variable)
            }
            Op::Call { site, .. } => {
                let place = code.sites[site as usize].place.as_ref();
                is_global || place.is_some_and(|place| mentions(place, variable))
            }
            Op::Return { src } | Op::Throw { src } | Op::Import { path: src, .. } => {
                is_global || is(src)
            }
            Op::Clear { .. }
            | Op::Lookup { .. }
            | Op::Jump { .. }
            | Op::Next { .. }
            | Op::Array { .. }
            | Op::Map { .. }
            | Op::Concat { .. }
            | Op::Closure { .. }
            | Op::Caught { .. }
            | Op::Unsupported { .. } => false,
        }
    }

    /// The instructions that can follow this one with the variable's value still in it.
    fn successors(&self, pc: usize, variable: Reg) -> [Option<usize>; 2] {
        let next = Some(pc + 1).filter(|&next| next < self.code.ops.len());
        match self.code.ops[pc] {
            Op::Return { .. } | Op::Throw { .. } | Op::Unsupported { .. } => [None, None],
            Op::Jump { to } => [Some(to as usize), None],
            Op::Next { variable: item, .. } if item == variable => [next, None],
            Op::JumpIf { to, .. }
            | Op::JumpIfCompare { to, .. }
            | Op::JumpIfUnit { to, .. }
            | Op::JumpIfCase { to, .. }
            | Op::Next { to, .. } => [next, Some(to as usize)],
            Op::Clear { from, count } if (from..from + count).contains(&variable) => [None, None],
            Op::Move { dst, .. }
            | Op::Bind { dst, .. }
            | Op::Binary { dst, .. }
            | Op::Get { dst, .. }
            | Op::Concat { dst, .. }
            | Op::Call { dst, .. }
                if dst == variable =>
            {
                [None, None]
            }
            _ => [next, None],
        }
    }
}
