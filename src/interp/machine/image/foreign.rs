//! Images that somebody else may have made up.
//!
//! The machine indexes code and registers without asking, so no such code is ever run. Each script
//! is compiled again from its text, and the frames and the closures must fit what that gives.

use foldhash::HashSet;

use super::{Compiler, Image, ImageReader, malformed, packed};
use crate::error::{Code, Error, Result};
use crate::interp::compile::code::{Bytecode, Op};
use crate::interp::machine::library::{FunctionId, Interpreter, Library, PRELUDE_UNIT};
use crate::interp::machine::program::PRELUDE;
use crate::interp::machine::{Binding, CallFrame, Machine};
use crate::limits::{MAX_CALL_DEPTH, Meter};
use crate::value::{Array, Shape, Target, Value};

/// What a unit's number is taken to weigh, even if it is free.
const UNIT_BYTES: usize = 4096;
/// About how much more than its text a script takes once it is compiled.
const CODE_FACTOR: usize = 16;

impl Interpreter {
    /// Like [`Self::from_image`], for an image that is not trusted.
    pub fn from_foreign_image(image: &Image, compiler: &Compiler) -> Result<Self> {
        ImageReader::new(&image[1], compiler).checked_interpreter(image)
    }
}

impl Machine {
    /// Like [`Self::from_image`], for an image that is not trusted.
    pub fn from_foreign_image(image: &Image, compiler: &Compiler) -> Result<Self> {
        let reader = ImageReader::new(&image[1], compiler);
        let mut machine = reader.machine(reader.checked_interpreter(image)?)?;
        if machine.frames.len() > MAX_CALL_DEPTH + 1 {
            return Err(malformed());
        }
        let library = &machine.interpreter.library;
        let mut stored = Vec::from_iter(machine.frames.iter().map(|frame| frame.function));
        stored.sort();
        stored.dedup();
        let compiled = stored.iter().map(|&id| reader.compiled_as(id, library));
        let compiled = compiled.collect::<Result<Vec<_>>>()?;
        for frame in &mut machine.frames {
            frame.function = compiled[stored.partition_point(|id| *id < frame.function)];
        }
        if !are_stacked(&machine.frames, machine.stack.len(), library) {
            return Err(malformed());
        }
        machine.recharge();
        Ok(machine)
    }
}

impl ImageReader<'_> {
    fn checked_interpreter(&self, image: &Image) -> Result<Interpreter> {
        self.admit_scripts()?;
        let mut interpreter = self.interpreter(&image[0])?;
        interpreter.heap.forget_free_slots();
        let library = &interpreter.library;
        if !defines_only_named_functions(library) {
            return Err(malformed());
        }
        let values = image.iter().flat_map(|table| table.iter());
        let values = Vec::from_iter(values.map(|(_, value)| value));
        require_closures(values, library, &self.compiler.meter)?;
        Ok(interpreter)
    }

    /// Many units can share one long text, so they are weighed before any is compiled.
    fn admit_scripts(&self) -> Result<()> {
        let units: usize = Self::int(self.get("units")?)?;
        let mut bytes = units.saturating_mul(UNIT_BYTES);
        for list in ["units/", "functions/"] {
            for (_, value) in self.table.with_prefix(&list.into()) {
                let written = Shape::require(value)?.bytes();
                bytes = bytes.saturating_add(written.saturating_mul(CODE_FACTOR));
            }
        }
        self.compiler.meter.admit_bytes(bytes)
    }

    /// The function of `library` that has the very code which the image holds for a frame.
    fn compiled_as(&self, id: FunctionId, library: &Library) -> Result<FunctionId> {
        self.compiler.meter.check_clock()?;
        let stored = self.get(&format!("code/{}/{}", id.unit, id.ordinal))?;
        let is_same = |code: &Bytecode| packed(code).is_ok_and(|code| code == *stored);
        let ordinal = if id.unit == PRELUDE_UNIT {
            // A machine that was read from a home has the prelude's code at a later place.
            let found = PRELUDE.functions.iter().position(|code| is_same(code));
            found.map(|ordinal| ordinal as u32)
        } else {
            let code = code_of(id, library).ok_or_else(malformed)?;
            is_same(code).then_some(id.ordinal)
        };
        let ordinal = ordinal.ok_or_else(|| {
            let message = "its paused code is not what this release makes of its script";
            Error::new(Code::BadFile, message).with_hint("use the release that paused it")
        })?;
        Ok(FunctionId { ordinal, ..id })
    }
}

fn code_of(id: FunctionId, library: &Library) -> Option<&Bytecode> {
    let program = match id.unit {
        PRELUDE_UNIT => &*PRELUDE,
        unit => &library.unit(unit)?.program,
    };
    program.functions.get(id.ordinal as usize).map(|it| &**it)
}

fn defines_only_named_functions(library: &Library) -> bool {
    let units = library.units.iter().flatten();
    let modules = units.filter_map(|unit| unit.module.as_deref());
    let namespaces = modules.chain([&library.main]);
    let mut defined = namespaces.flat_map(|namespace| namespace.functions.values());
    defined.all(|id| !library.code(*id).name.is_empty())
}

/// Fails unless each closure among the `pending` values, at any depth, is one that `library` has.
fn require_closures(mut pending: Vec<&Value>, library: &Library, meter: &Meter) -> Result<()> {
    let mut seen = HashSet::default();
    while let Some(value) = pending.pop() {
        if Shape::require(value)?.is_data() {
            continue;
        }
        meter.check_clock()?;
        meter.require(size_of_val(&pending[..]))?;
        match value {
            Value::Array(array) if seen.insert(array.address()) => pending.extend(array.iter()),
            Value::Map(map) if seen.insert(map.address()) => pending.extend(map.values()),
            Value::Record(record) => pending.extend(record.fields()),
            Value::Handle(handle) => {
                pending.extend(handle.object::<Error>().and_then(Error::thrown));
            }
            Value::Function(function) => {
                if let Target::Closure { unit, ordinal } = *function.target() {
                    let code = code_of(FunctionId { unit, ordinal }, library);
                    if !code.is_some_and(|code| ordinal > 0 && code.name.is_empty()) {
                        return Err(malformed());
                    }
                }
                let curry = function.curry().filter(|it| seen.insert(it.address()));
                pending.extend(curry.into_iter().flat_map(Array::iter));
            }
            _ => {}
        }
    }
    Ok(())
}

/// Whether a script's top level could have come to these frames by its calls and imports.
fn are_stacked(frames: &[CallFrame], stack_len: usize, library: &Library) -> bool {
    let (Some(first), Some(last)) = (frames.first(), frames.last()) else {
        return false;
    };
    let is_script = library.unit(first.function.unit).is_some()
        && library.module(first.function.unit).is_none();
    let is_top_level = is_script
        && first.function.ordinal == 0
        && first.base == 0
        && first.reach == library.code(first.function).registers
        && first.binding == Binding::None;
    let ops = &library.code(last.function).ops;
    let pc = last.pc as usize;
    let is_at_rest = pc == 0 || (pc < ops.len() && matches!(ops[pc - 1], Op::Call { .. }));
    let mut callers = frames.iter().zip(&frames[1..]);
    is_top_level
        && is_at_rest
        && last.reach as usize == stack_len
        && callers.all(|(caller, callee)| has_entered(caller, callee, library))
}

/// Whether the instruction that `caller` rests on makes such a frame as `callee`.
fn has_entered(caller: &CallFrame, callee: &CallFrame, library: &Library) -> bool {
    let code = library.code(caller.function);
    let is_top_level = callee.function.ordinal == 0;
    let is_bound = callee.binding != Binding::None;
    let window = match code.ops.get(caller.pc as usize) {
        Some(&Op::Call { site, .. }) if !is_top_level => {
            let site = &code.sites[site as usize];
            if is_bound && site.place.is_none() {
                return false;
            }
            site.window
        }
        Some(Op::Import { .. }) if is_top_level && !is_bound => {
            if library.module(callee.function.unit).is_none() {
                return false;
            }
            code.registers
        }
        _ => return false,
    };
    let base = u64::from(caller.base) + u64::from(window);
    let end = base + u64::from(library.code(callee.function).registers);
    u64::from(callee.base) == base && u64::from(callee.reach) == end.max(caller.reach.into())
}
