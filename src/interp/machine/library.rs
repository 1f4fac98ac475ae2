//! What lasts from one evaluation to the next: variables, functions, closures and imports.

use std::sync::Arc;

use im::{OrdMap, OrdSet, Vector};

use super::heap::Heap;
use super::program::{PRELUDE, Program, Routine};
use crate::interp::compile::code::Bytecode;
use crate::interp::stdlib::language::{NameBit, key_of};
use crate::memory::Charge;
use crate::value::{Function, Shape, Table, Target, Text, Value};

/// The unit of the prelude, which no library holds.
pub const PRELUDE_UNIT: u32 = u32::MAX;
/// Stands for any unit that is not a module.
pub const MAIN_UNIT: u32 = u32::MAX - 1;
/// A unit weighs as much as this many captured variables in deciding when to collect.
const UNIT_WEIGHT: u32 = 32;

/// What the first changes to a copy of a library take, since they copy nodes of its tables.
const COPIED_BYTES: usize = 2048;

/// An interpreter at rest. Cloning it takes constant time.
#[derive(Clone, Default)]
pub struct Interpreter {
    /// The top-level variables. A constant is a constant cell.
    pub(super) scope: Table,
    pub(super) heap: Heap,
    pub library: Arc<Library>,
}

impl Interpreter {
    /// Each top-level variable with its value, and whether it is a constant, in order of name.
    pub fn variables(&self) -> impl Iterator<Item = (&Text, &Value, bool)> {
        self.scope.iter().map(|(name, value)| {
            (
                name,
                self.heap.resolve(value),
                matches!(value, Value::Cell(cell) if cell.constant),
            )
        })
    }

    pub fn variable(&self, name: &Text) -> Option<&Value> {
        self.scope.get(name).map(|value| self.heap.resolve(value))
    }

    /// The closure in the variable `name`, or else a pointer to whatever function has that name.
    pub fn function_named(&self, name: &Text) -> Value {
        let held = self
            .variable(name)
            .filter(|value| matches!(value, Value::Function(_)))
            .cloned();
        held.unwrap_or_else(|| {
            Function::new(
                Target::Named {
                    name: name.clone(),
                    unit: MAIN_UNIT,
                },
                None,
            )
            .into()
        })
    }

    /// Starts a new top-level variable, as `let` would.
    pub fn define(&mut self, name: Text, value: Value) {
        self.scope.insert(name, value);
    }

    /// Starts a new top-level constant, as `const` would.
    pub fn define_constant(&mut self, name: Text, value: Value) {
        let constants = &mut Arc::make_mut(&mut self.library).main.constants;
        constants.insert(name.clone(), value.clone());
        let cell = self.heap.allocate_constant(value);
        self.define(name, Value::Cell(cell));
    }

    /// The name and the parameters of each function that was defined with `fn`, in no order.
    pub fn functions(&self) -> impl Iterator<Item = (&Text, &[Text])> {
        self.library
            .functions(MAIN_UNIT)
            .map(|code| (&code.name, code.params.as_slice()))
    }

    /// The values that differ in `newer`, each as it is here and as it is there.
    pub fn changes<'a>(
        &'a self,
        newer: &'a Self,
    ) -> impl Iterator<Item = (Option<&'a Value>, Option<&'a Value>)> {
        let old = &self.heap.slots;
        let new = &newer.heap.slots;
        let cells = old
            .changed_indices(new)
            .into_iter()
            .map(|at| (old.get(at), new.get(at)));
        self.scope
            .changes(&newer.scope)
            .map(|(_, old, new)| (old, new))
            .chain(cells)
    }

    /// What its code, its constants and its modules would take if nothing in them were shared.
    pub fn library_bytes(&self) -> usize {
        let mut bytes = self.library.main.bytes();
        for unit in self.library.units.iter().flatten() {
            let module = unit.module.as_deref().map_or(0, Namespace::bytes);
            bytes = bytes
                .saturating_add(unit.program.bytes())
                .saturating_add(module);
        }
        bytes
    }

    /// Whether neither has defined a function or an import since one was copied from the other.
    pub fn has_same_definitions(&self, other: &Self) -> bool {
        let own = &self.library.main;
        let other = &other.library.main;
        own.functions.ptr_eq(&other.functions) && own.imports.is(&other.imports)
    }

    /// Adds a script and defines its functions: in the main namespace, or in its own if it is the
    /// module at `path`.
    pub(super) fn add_unit(&mut self, program: Arc<Program>, path: Option<Text>) -> u32 {
        self.heap
            .age(if program.functions.len() > 1 || path.is_some() {
                UNIT_WEIGHT
            } else {
                0
            });
        let library = Arc::make_mut(&mut self.library);
        let module = path.map(|path| {
            Box::new(Namespace {
                path,
                ..Namespace::default()
            })
        });
        let unit = library.insert(Unit {
            program: program.clone(),
            module,
        });
        for (ordinal, code) in (0..)
            .zip(&program.functions)
            .filter(|(_, code)| !code.name.is_empty())
        {
            let replaced = library
                .namespace_mut(unit)
                .define(code, FunctionId { unit, ordinal });
            library.has_redefinitions |= replaced.is_some();
        }
        unit
    }

    /// Forgets a script that has ended, if it defined nothing.
    pub(super) fn remove_if_spent(&mut self, unit: u32) {
        if self
            .library
            .unit(unit)
            .is_some_and(|unit| unit.program.functions.len() == 1)
        {
            Arc::make_mut(&mut self.library).remove(unit);
        }
    }
}

/// One function of one script.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize,
)]
pub struct FunctionId {
    pub unit: u32,
    pub ordinal: u32,
}

/// The names that the main script, or one module, has defined.
#[derive(Clone, Default)]
pub struct Namespace {
    pub functions: OrdMap<u64, FunctionId>,
    /// What `global::` reaches.
    pub constants: Table,
    /// The unit of each module that was imported at the top level, by alias.
    pub imports: Table,
    /// A module's exported variables, once its top level has run.
    pub exports: Option<Table>,
    pub path: Text,
}

impl Namespace {
    /// Gives the function that had the same key, if any.
    pub fn define(&mut self, code: &Bytecode, id: FunctionId) -> Option<FunctionId> {
        self.functions.insert(key_of(code), id)
    }

    /// What its constants, imports and exports would take, written out.
    fn bytes(&self) -> usize {
        let tables = self.exports.iter().chain([&self.constants, &self.imports]);
        let mut bytes: usize = 0;
        for (name, value) in tables.flat_map(Table::iter) {
            let size = Shape::of(value).map_or(usize::MAX, Shape::bytes);
            bytes = bytes.saturating_add(name.len()).saturating_add(size);
        }
        bytes
    }

    pub fn import(&self, alias: &Text) -> Option<u32> {
        self.imports
            .get(alias)?
            .as_int()
            .and_then(|unit| u32::try_from(unit).ok())
    }
}

/// A script whose code is still needed.
#[derive(Clone)]
pub struct Unit {
    pub program: Arc<Program>,
    pub module: Option<Box<Namespace>>,
}

/// The code of an interpreter. Frames and closures refer to it by number, so they are plain data.
#[derive(Clone)]
pub struct Library {
    pub units: Vector<Option<Unit>>,
    /// The numbers below the last that no unit has.
    free: OrdSet<u32>,
    pub main: Namespace,
    /// The prelude, followed by the stored code of the prelude's frames in a savepoint.
    pub prelude: Option<Arc<Program>>,
    /// Whether any unit has defined a method for one type only.
    pub has_typed_methods: bool,
    /// Whether a script may no longer find its own function under that function's name.
    pub has_redefinitions: bool,
    /// The bit of each name that a unit has defined, so that most other calls need no lookup.
    names: [u64; 4],
    _charge: Charge,
}

impl Default for Library {
    fn default() -> Self {
        Self {
            units: Vector::new(),
            free: OrdSet::new(),
            has_redefinitions: false,
            main: Namespace::default(),
            prelude: None,
            has_typed_methods: false,
            names: [0; 4],
            _charge: Charge::new(size_of::<Self>() + COPIED_BYTES),
        }
    }
}

impl Library {
    /// Adds a unit under the lowest number that is free.
    pub fn insert(&mut self, unit: Unit) -> u32 {
        self.note_names(&unit);
        let Some(number) = self.free.remove_min() else {
            self.units.push_back(Some(unit));
            return self.units.len() as u32 - 1;
        };
        self.units.set(number as usize, Some(unit));
        number
    }

    /// Adds a unit, or a free number, after the last.
    pub fn push(&mut self, unit: Option<Unit>) {
        match &unit {
            Some(unit) => self.note_names(unit),
            None => drop(self.free.insert(self.units.len() as u32)),
        }
        self.units.push_back(unit);
    }

    pub fn remove(&mut self, unit: u32) {
        self.units.set(unit as usize, None);
        self.free.insert(unit);
    }

    /// Sets [`Self::has_redefinitions`] in a library whose namespaces have been restored.
    pub fn find_redefinitions(&mut self) {
        let is_redefined = |(unit, stored): (u32, &Option<Unit>)| {
            let functions = stored.iter().flat_map(|stored| &stored.program.functions);
            (0..).zip(functions).any(|(ordinal, code)| {
                !code.name.is_empty()
                    && self.find(unit, key_of(code)) != Some(FunctionId { unit, ordinal })
            })
        };
        self.has_redefinitions = (0..).zip(&self.units).any(is_redefined);
    }

    fn note_names(&mut self, unit: &Unit) {
        for code in unit
            .program
            .functions
            .iter()
            .filter(|code| !code.name.is_empty())
        {
            let NameBit(bit) = NameBit::of(&code.name);
            self.names[usize::from(bit / 64)] |= 1 << (bit % 64);
            self.has_typed_methods |= code.this_type.is_some();
        }
    }

    /// Whether a script's function could have this name.
    #[inline(always)]
    pub fn may_define(&self, NameBit(bit): NameBit) -> bool {
        self.names[usize::from(bit / 64)] >> (bit % 64) & 1 == 1
    }

    #[inline(always)]
    pub fn unit(&self, unit: u32) -> Option<&Unit> {
        self.units.get(unit as usize)?.as_ref()
    }

    #[inline(always)]
    pub fn program(&self, unit: u32) -> &Program {
        self.unit(unit).map_or_else(
            || self.prelude.as_deref().unwrap_or_else(|| &PRELUDE),
            |unit| &unit.program,
        )
    }

    #[inline(always)]
    pub fn code(&self, id: FunctionId) -> &Routine {
        &self.program(id.unit).functions[id.ordinal as usize]
    }

    #[inline]
    pub fn module(&self, unit: u32) -> Option<&Namespace> {
        self.unit(unit)?.module.as_deref()
    }

    pub fn namespace(&self, unit: u32) -> &Namespace {
        self.module(unit).unwrap_or(&self.main)
    }

    pub fn namespace_mut(&mut self, unit: u32) -> &mut Namespace {
        let unit = self.units.get_mut(unit as usize).and_then(Option::as_mut);
        unit.and_then(|unit| unit.module.as_deref_mut())
            .unwrap_or(&mut self.main)
    }

    /// The function with this key, as code in `unit` sees it: a module's own come first.
    #[inline]
    pub fn find(&self, unit: u32, key: u64) -> Option<FunctionId> {
        let own = self
            .module(unit)
            .and_then(|module| module.functions.get(&key));
        own.or_else(|| self.main.functions.get(&key)).copied()
    }

    /// Whether code in `unit` may see a module that was imported at a top level.
    #[inline]
    pub fn has_imports(&self, unit: u32) -> bool {
        self.main.imports.len() > 0 || self.module(unit).is_some()
    }

    /// The named functions that code in `unit` sees.
    pub fn functions(&self, unit: u32) -> impl Iterator<Item = &Routine> {
        let namespaces = self.module(unit).into_iter().chain([&self.main]);
        namespaces
            .flat_map(|namespace| namespace.functions.values())
            .map(|id| self.code(*id))
    }
}
