//! Imports, `global::` constants, and names with `::` in them.

use std::collections::VecDeque;
use std::sync::Arc;

use foldhash::HashSet;

use super::calls::{CallResult, StackedCall};
use super::heap::UNBOUND;
use super::library::{FunctionId, Library, Namespace};
use super::program::Program;
use super::{Evaluator, Machine, Reply, Services};
use crate::error::{Error, Result};
use crate::interp::compile::code::{CallSite, Op, THIS};
use crate::interp::fault::Fault;
use crate::interp::stdlib::builtins::IMPORT;
use crate::interp::stdlib::language::{Language, Symbol};
use crate::limits::Meter;
use crate::value::{Function, Record, Table, Target, Text, Value};

impl Machine {
    /// Runs the current instruction, which changes the library.
    pub(super) fn define(
        &mut self,
        language: &Language,
        services: &mut dyn Services,
        meter: &mut Meter,
    ) -> Result<()> {
        let mut evaluator = self.evaluator(language, meter);
        let frame = evaluator.frame();
        let code = evaluator.code();
        let module = match code.ops[frame.pc as usize] {
            Op::Publish { name, src } => {
                let name = evaluator.take(name).as_text().cloned().unwrap_or_default();
                let value = evaluator.take(src);
                evaluator.go_to(frame.pc + 1);
                self.library_mut()
                    .namespace_mut(frame.function.unit)
                    .constants
                    .insert(name, value);
                return Ok(());
            }
            Op::Import { path, .. } => {
                let Value::Text(path) = evaluator.take(path) else {
                    return Err(Error::runtime("`import` takes a path as a string"));
                };
                evaluator.meter.reserve_each(path.len(), 4)?;
                let (file, text) = services.read_module(&path)?;
                match evaluator.loaded(&path, &text, services)? {
                    Some(module) => module,
                    None => {
                        return self.load(
                            path,
                            Program::compile(language, &file, &text, meter)?,
                            language,
                            meter,
                        );
                    }
                }
            }
            _ => return self.end_module(language, meter),
        };
        self.bind_import(module, language, meter);
        Ok(())
    }

    /// Leaves a module's top level, and gives the module to the `import` that ran it.
    pub(super) fn end_module(&mut self, language: &Language, meter: &mut Meter) -> Result<()> {
        let mut evaluator = self.evaluator(language, meter);
        let module = evaluator.frame().function.unit;
        let code = evaluator.code();
        let export = |(name, register): &(Text, _)| {
            (name.clone(), &evaluator.stack[evaluator.slot(*register)])
        };
        let exports = code
            .exports
            .iter()
            .map(export)
            .filter(|(_, value)| !matches!(value, Value::Cell(UNBOUND)));
        let exports: Table = exports.map(|(name, value)| (name, value.clone())).collect();
        evaluator.pop_frame(code)?;
        self.library_mut().namespace_mut(module).exports = Some(exports);
        self.bind_import(module, language, meter);
        Ok(())
    }

    fn library_mut(&mut self) -> &mut Library {
        Arc::make_mut(&mut self.interpreter.library)
    }

    fn load(
        &mut self,
        path: Text,
        program: Arc<Program>,
        language: &Language,
        meter: &mut Meter,
    ) -> Result<()> {
        let unit = self.interpreter.add_unit(program, Some(path));
        let mut evaluator = self.evaluator(language, meter);
        let window = evaluator.slot(evaluator.code().registers);
        let top_level = FunctionId { unit, ordinal: 0 };
        evaluator.enter(top_level, evaluator.library.code(top_level), window, None)?;
        let globals = evaluator.code().globals.len();
        evaluator.stack[window + 1..][..globals].fill(Value::Cell(UNBOUND));
        Ok(())
    }

    fn bind_import(&mut self, module: u32, language: &Language, meter: &mut Meter) {
        let mut evaluator = self.evaluator(language, meter);
        let frame = evaluator.frame();
        let Op::Import { alias, slot, .. } = evaluator.code().ops[frame.pc as usize] else {
            return;
        };
        let alias = evaluator.take(alias).as_text().cloned().unwrap_or_default();
        evaluator.go_to(frame.pc + 1);
        if slot == THIS {
            self.library_mut()
                .namespace_mut(frame.function.unit)
                .imports
                .insert(alias, i64::from(module).into());
        } else {
            let pointer = Function::new(
                Target::Named {
                    name: alias,
                    unit: module,
                },
                None,
            );
            self.stack[(frame.base + slot) as usize] =
                Record::new(&IMPORT, [pointer.into()]).into();
            self.imports_in_blocks = true;
        }
    }
}

impl<'a> Evaluator<'a> {
    /// The module that has already been made of this file, unless it or one that it imports has changed.
    fn loaded(
        &mut self,
        path: &Text,
        text: &Text,
        services: &mut dyn Services,
    ) -> Result<Option<u32>> {
        let library = self.library;
        let is_at_path = |unit: &u32| {
            library
                .module(*unit)
                .is_some_and(|module| module.path == *path)
        };
        self.meter
            .burn(self.frames.len() + library.units.len() + text.len() / 32)?;
        if self
            .frames
            .iter()
            .any(|frame| frame.function.ordinal == 0 && is_at_path(&frame.function.unit))
        {
            return Err(Error::runtime(format!(
                "the module {path:?} imports itself, directly or through others"
            ))
            .with_hint("move what the modules share into a third one"));
        }
        let mut compared = 0;
        let mut is_current = |first: &u32| {
            let mut units = vec![*first];
            for at in 0.. {
                let Some(&unit) = units.get(at) else { break };
                let Some(module) = library
                    .module(unit)
                    .filter(|module| module.exports.is_some())
                else {
                    return false;
                };
                let source = &library.program(unit).source;
                compared += source.text().len();
                if !services.read_module(&module.path).is_ok_and(|(_, text)| {
                    crate::interp::compile::parse::is_source_of(&text, source)
                }) {
                    return false;
                }
                let imported = module
                    .imports
                    .iter()
                    .filter_map(|(alias, _)| module.import(alias));
                let unseen: Vec<_> = imported.filter(|unit| !units.contains(unit)).collect();
                units.extend(unseen);
            }
            true
        };
        let found = (0..library.units.len() as u32)
            .filter(is_at_path)
            .find(|unit| is_current(unit));
        self.meter.burn_bytes(compared).map(|()| found)
    }

    /// The module that `path` names where the machine is.
    #[inline]
    pub(super) fn module(&mut self, path: &[Text]) -> Option<u32> {
        let (alias, inner) = path.split_first()?;
        let frame = self.frame();
        let library = self.library;
        let in_block = self
            .imports_in_blocks
            .then(|| self.import_in_block(alias))
            .flatten();
        let outermost = in_block.or_else(|| library.module(frame.function.unit)?.import(alias));
        let outermost = outermost.or_else(|| library.main.import(alias))?;
        inner
            .iter()
            .try_fold(outermost, |unit, alias| library.module(unit)?.import(alias))
    }

    fn import_in_block(&mut self, alias: &Text) -> Option<u32> {
        self.meter.credit -= self.slot(self.code().registers) as i64 / 8;
        self.block_imports()
            .find(|(name, _)| *name == alias)
            .map(|(_, unit)| unit)
    }

    /// The alias and the module of each import in a block that has not ended, innermost first.
    fn block_imports(&self) -> impl Iterator<Item = (&Text, u32)> {
        let live = if self.imports_in_blocks {
            self.slot(self.code().registers)
        } else {
            0
        };
        self.stack[..live]
            .iter()
            .rev()
            .filter_map(|register| match register {
                Value::Record(import)
                    if import.is_a(&IMPORT)
                        && let [Value::Function(pointer)] = import.fields()
                        && let Target::Named { name, unit } = pointer.target() =>
                {
                    Some((name, *unit))
                }
                _ => None,
            })
    }

    /// The method for one type that an imported module defines, or one that it imports in turn.
    /// It needs no `module::` before it.
    #[inline(never)]
    pub(super) fn imported_method(&mut self, key: u64) -> Option<FunctionId> {
        let library = self.library;
        let imports = |within: &'a Namespace| {
            within
                .imports
                .iter()
                .filter_map(|(alias, _)| within.import(alias))
        };
        let namespaces = library
            .module(self.frame().function.unit)
            .into_iter()
            .chain([&library.main]);
        let mut pending: VecDeque<_> = self
            .block_imports()
            .map(|(_, unit)| unit)
            .chain(namespaces.flat_map(imports))
            .collect();
        self.meter.credit -= if self.imports_in_blocks {
            self.slot(self.code().registers) as i64 / 8
        } else {
            0
        };
        let mut seen = HashSet::default();
        while let Some(unit) = pending.pop_front() {
            self.meter.credit -= 1;
            let Some(module) = library.module(unit).filter(|_| seen.insert(unit)) else {
                continue;
            };
            match module.functions.get(&key) {
                Some(&function) if !library.code(function).private => return Some(function),
                _ => pending.extend(imports(module)),
            }
        }
        None
    }

    /// Calls `a::name(..)`: in an import, a capability, an embedder's module, or a stub.
    pub(super) fn call_qualified(
        &mut self,
        site: &'a CallSite,
        link: &Symbol,
        call: StackedCall<'a>,
        services: &mut dyn Services,
    ) -> CallResult {
        let module = self.module(&site.path);
        if let Some(unit) = module {
            let function = self
                .library
                .namespace(unit)
                .functions
                .get(&link.key(call.count))
                .copied();
            if let Some(function) =
                function.filter(|function| !self.library.code(*function).private)
            {
                return self.call_script(function, call);
            }
        } else if let Some(function) = link
            .overloads
            .as_ref()
            .and_then(|m| m.host_function(&self.stack[call.args()]))
        {
            return self.call_host(function, call, services);
        }
        let name = site.qualified_name();
        if module.is_some() {
            return Err(self.no_function(&name, &call));
        }
        let mut link = link;
        let late_link;
        if link.overloads.is_none() {
            late_link = link.with_overloads(self.language.link(&name));
            link = &late_link;
            if let Some(overloads) = &link.overloads
                && let Some(function) = overloads.host_function(&self.stack[call.args()])
            {
                return self.call_host(function, call, services);
            }
        }
        let overloads = link.overloads.as_ref();
        let is_declared = overloads.is_some_and(|overloads| !overloads.host.is_empty());
        if !is_declared
            && self.language.has_module(&site.path[0])
            && let Some(value) = self.call_engine(call, |args, cx, access| {
                cx.language
                    .natives
                    .call_in_module(&name, args, access, cx.meter)
            })?
        {
            return self.complete(call, Reply::Value(value));
        }
        if overloads.is_some_and(|overloads| overloads.are_built_in()) {
            let unit = self.frame().function.unit;
            return self.call_provided(&name, link, unit, call, services);
        }
        // The refusal is the same whether or not the namespace has this name.
        services.require_namespace(&site.path[0])?;
        if !is_declared
            && let Some(reply) = services.call_undeclared(&name, &mut self.stack[call.args()])
        {
            return self.complete(call, reply);
        }
        Err(self.no_function(&name, &call))
    }

    /// The value of a name that is no variable: a function, or a constant of a module.
    pub(super) fn look_up(&mut self, name: &Text) -> Result<Value> {
        let unit = self.frame().function.unit;
        let library = self.library;
        let found = match name.rsplit_once("::") {
            Some((path, last)) => {
                match self.module(&path.split("::").map(Text::from).collect::<Vec<_>>()) {
                    Some(module) => library
                        .namespace(module)
                        .exports
                        .as_ref()
                        .and_then(|exports| exports.get(&last.into())),
                    None if path == "global" => library.namespace(unit).constants.get(&last.into()),
                    None => None,
                }
                .map(|value| self.heap.resolve(value).clone())
            }
            None => {
                self.meter
                    .burn(library.namespace(unit).functions.len() / 8 + name.len() / 32)?;
                let link = self.language.link(name);
                let is_defined =
                    (0..=16).any(|count| library.find(unit, link.key(count)).is_some());
                (is_defined || library.functions(unit).any(|code| code.name == *name))
                    .then(|| self.pointer_to(name.clone()).into())
            }
        };
        match found {
            Some(value) => Ok(value),
            None => self
                .language
                .natives
                .constant(name, self.meter)?
                .ok_or_else(|| Fault::NoVariable(name.clone()).into()),
        }
    }
}
