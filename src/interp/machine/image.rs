//! Interpreters and paused machines as plain tables of values, which a home can store and compare.
//!
//! An image is two tables: the top-level variables, and all the rest. A function is kept as its
//! script's text and its ordinal there. Only the code that a frame is in the middle of is kept lowered.

mod foreign;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;

use foldhash::HashMap;

use super::heap::Heap;
use super::library::{FunctionId, Interpreter, Library, Namespace, PRELUDE_UNIT, Unit};
use super::program::{PRELUDE, Program, Routine, local_functions};
use super::{CallFrame, Machine};
use crate::error::{self, Error, Result};
use crate::interp::compile::code::{Bytecode, THIS};
use crate::interp::stdlib::language::Language;
use crate::limits::{Bounds, Meter};
use crate::value::{Array, Map, Table, Text, Value, fields};

pub type Image = [Table; 2];

/// A key that starts with this holds the name of another key, whose value it shares.
const ALIAS: char = '=';
const MAIN: &str = "main";
/// How deeply stored code may nest, in fields that are not known too.
const MAX_PACKED_DEPTH: usize = 16;

fn malformed() -> Error {
    Error::new(
        error::Code::HomeCorrupt,
        "it is damaged: a stored interpreter is malformed",
    )
}

#[derive(Default)]
struct ImageWriter {
    table: Table,
    /// The first key of each container. A constant, for one, is held in three places.
    keys: HashMap<usize, Text>,
}

impl ImageWriter {
    fn put(&mut self, key: String, value: &Value) {
        let address = value
            .as_array()
            .map(Array::address)
            .or(value.as_map().map(Map::address));
        match address.map(|address| {
            self.keys
                .entry(address)
                .or_insert_with(|| key.as_str().into())
        }) {
            Some(first) if first.as_str() != key => self
                .table
                .insert(format!("{ALIAS}{key}").into(), first.clone().into()),
            _ => self.table.insert(key.into(), value.clone()),
        }
    }

    fn put_all<'a>(&mut self, list: &str, values: impl Iterator<Item = &'a Value>) {
        let len = values
            .enumerate()
            .map(|(at, value)| self.put(format!("{list}/{at}"), value))
            .count();
        self.put(list.into(), &len.into());
    }

    fn put_namespace(&mut self, owner: &str, namespace: &Namespace) {
        let mut functions = Vec::from_iter(namespace.functions.values());
        functions.sort();
        let functions = functions
            .into_iter()
            .flat_map(|id| [id.unit, id.ordinal].map(i64::from));
        self.put(format!("functions/{owner}"), &functions.collect());
        let exports = namespace.exports.iter().map(|exports| ("export", exports));
        for (part, table) in [
            ("constant", &namespace.constants),
            ("import", &namespace.imports),
        ]
        .into_iter()
        .chain(exports)
        {
            for (name, value) in table.iter() {
                self.put(format!("{part}/{owner}/{name}"), value);
            }
        }
    }

    fn put_interpreter(&mut self, Interpreter { heap, library, .. }: &Interpreter) {
        self.put_all("cells", heap.slots.iter());
        self.put("first_free".into(), &heap.first_free.into());
        self.put_namespace(MAIN, &library.main);
        self.put("units".into(), &library.units.len().into());
        for (at, Unit { program, module }) in library
            .units
            .iter()
            .enumerate()
            .filter_map(|(at, unit)| Some((at, unit.as_ref()?)))
        {
            let about = fields! {
                "name" => program.source.name(), "text" => program.source.text(),
                "module" => module.as_ref().map(|module| module.path.clone()),
                "has_run" => module.as_ref().is_some_and(|module| module.exports.is_some()),
            };
            self.put(format!("units/{at}"), &about);
            if let Some(module) = module {
                self.put_namespace(&at.to_string(), module);
            }
        }
    }
}

/// Compiles each script once for all the images that hold it, so that they share its code again.
pub struct Compiler<'a> {
    language: &'a Language,
    meter: Meter,
    programs: RefCell<HashMap<(Text, Text), Arc<Program>>>,
}

impl<'a> Compiler<'a> {
    pub fn new(language: &'a Language) -> Self {
        Self::within(language, Meter::new(Bounds::default()))
    }

    /// A compiler that keeps to the limits of `meter`.
    pub fn within(language: &'a Language, meter: Meter) -> Self {
        Self {
            language,
            meter,
            programs: RefCell::default(),
        }
    }

    fn compile(&self, name: &Text, source: &Text) -> Result<Arc<Program>> {
        Ok(
            match self
                .programs
                .borrow_mut()
                .entry((name.clone(), source.clone()))
            {
                Entry::Occupied(known) => known.get().clone(),
                Entry::Vacant(new) => new
                    .insert(Program::compile(
                        self.language,
                        name,
                        source,
                        &mut self.meter.share(),
                    )?)
                    .clone(),
            },
        )
    }
}

struct ImageReader<'a> {
    table: Table,
    compiler: &'a Compiler<'a>,
}

impl<'a> ImageReader<'a> {
    fn new(image: &Table, compiler: &'a Compiler<'a>) -> Self {
        let mut table = image.clone();
        for (alias, first) in image.with_prefix(&ALIAS.to_string().into()) {
            table.set(
                &alias[1..].into(),
                first.as_text().and_then(|first| image.get(first)).cloned(),
            );
        }
        Self { table, compiler }
    }

    fn get(&self, key: &str) -> Result<&Value> {
        self.table.get(&key.into()).ok_or_else(malformed)
    }

    fn int<T: TryFrom<i64>>(value: &Value) -> Result<T> {
        value
            .as_int()
            .and_then(|n| n.try_into().ok())
            .ok_or_else(malformed)
    }

    fn list<C: FromIterator<Value>>(&self, list: &str) -> Result<C> {
        (0..Self::int::<usize>(self.get(list)?)?)
            .map(|at| self.get(&format!("{list}/{at}")).cloned())
            .collect()
    }

    fn part(&self, part: &str, owner: &str) -> Table {
        let prefix = Text::from(format!("{part}/{owner}/"));
        self.table
            .with_prefix(&prefix)
            .map(|(key, value)| (key[prefix.len()..].into(), value.clone()))
            .collect()
    }

    fn namespace(&self, owner: &str, library: &Library) -> Result<Namespace> {
        let mut namespace = Namespace {
            constants: self.part("constant", owner),
            imports: self.part("import", owner),
            ..Namespace::default()
        };
        let numbers = self
            .get(&format!("functions/{owner}"))?
            .as_array()
            .ok_or_else(malformed)?;
        for &[unit, ordinal] in numbers
            .iter()
            .map(Self::int)
            .collect::<Result<Vec<u32>>>()?
            .as_chunks()
            .0
        {
            let code = library
                .unit(unit)
                .and_then(|unit| unit.program.functions.get(ordinal as usize));
            namespace.define(code.ok_or_else(malformed)?, FunctionId { unit, ordinal });
        }
        Ok(namespace)
    }

    fn interpreter(&self, scope: &Table) -> Result<Interpreter> {
        let mut library = Library::default();
        let mut modules = Vec::new();
        for at in 0..Self::int::<usize>(self.get("units")?)? {
            let Ok(Value::Map(about)) = self.get(&format!("units/{at}")) else {
                library.push(None);
                continue;
            };
            let text = |key| about.field(key).and_then(Value::as_text);
            let (name, source) = text("name").zip(text("text")).ok_or_else(malformed)?;
            let program = self.compiler.compile(name, source)?;
            library.push(Some(Unit {
                program,
                module: None,
            }));
            modules.extend(text("module").map(|path| {
                (
                    at,
                    path.clone(),
                    about.field("has_run") == Some(&true.into()),
                )
            }));
        }
        library.main = self.namespace(MAIN, &library)?;
        for (at, path, has_run) in modules {
            let owner = at.to_string();
            let module = Namespace {
                path,
                exports: has_run.then(|| self.part("export", &owner)),
                ..self.namespace(&owner, &library)?
            };
            if let Some(unit) = &mut library.units[at] {
                unit.module = Some(Box::new(module));
            }
        }
        library.find_redefinitions();
        let heap = Heap::restored(self.list("cells")?, Self::int(self.get("first_free")?)?);
        Ok(Interpreter {
            scope: scope.clone(),
            heap,
            library: Arc::new(library),
        })
    }

    fn packed<T: serde::de::DeserializeOwned>(&self, key: &str) -> Result<T> {
        let Value::Blob(blob) = self.get(key)? else {
            return Err(malformed());
        };
        let mut decoder = rmp_serde::Deserializer::from_read_ref(blob.bytes());
        decoder.set_max_depth(MAX_PACKED_DEPTH);
        T::deserialize(&mut decoder).map_err(|_| malformed())
    }

    /// The machine with its registers and frames, which have yet to be checked against its code.
    fn machine(&self, interpreter: Interpreter) -> Result<Machine> {
        let mut machine = Machine::idle(interpreter);
        machine.published = self.list("published")?;
        machine.stack = self.list("stack")?;
        machine.imports_in_blocks = *self.get("imports_in_blocks")? == true.into();
        machine.frames = self.packed("frames")?;
        Ok(machine)
    }

    /// Puts the stored code of each frame into `library`, whatever this release would lower its text to.
    fn restore_code(&self, frames: &mut [CallFrame], library: &mut Library) -> Result<()> {
        let mut units = BTreeMap::new();
        let mut ordinals = BTreeMap::new();
        for id @ FunctionId { unit, ordinal } in frames.iter().map(|frame| frame.function) {
            if ordinals.contains_key(&id) {
                continue;
            }
            let key = format!("code/{unit}/{ordinal}");
            let mut code: Bytecode = self.packed(&key)?;
            code.constants = self.list(&format!("{key}/constants"))?;
            let functions = units
                .entry(unit)
                .or_insert_with(|| library.program(unit).functions.clone());
            if unit == PRELUDE_UNIT {
                // The prelude's text is this release's, so its stored code goes after the rest.
                ordinals.insert(id, functions.len() as u32);
                functions.push(Routine::in_prelude(code));
            } else {
                let locals =
                    local_functions(library.program(unit).functions.iter().map(|code| &**code));
                let code = Routine::new(code, self.compiler.language, &locals);
                ordinals.insert(id, ordinal);
                *functions
                    .get_mut(ordinal as usize)
                    .filter(|_| library.unit(unit).is_some())
                    .ok_or_else(malformed)? = code;
            }
        }
        for frame in &mut *frames {
            frame.function.ordinal = ordinals[&frame.function];
        }
        for (unit, functions) in units {
            match library
                .units
                .get_mut(unit as usize)
                .and_then(Option::as_mut)
            {
                Some(unit) => {
                    unit.program = Arc::new(Program::new(unit.program.source.clone(), functions))
                }
                None => {
                    library.prelude = Some(Arc::new(Program::prelude(
                        PRELUDE.source.clone(),
                        functions,
                    )))
                }
            }
        }
        Ok(())
    }
}

fn packed(value: &impl serde::Serialize) -> Result<Value> {
    rmp_serde::to_vec_named(value)
        .map(|bytes| Value::Blob(bytes.into()))
        .map_err(|error| Error::runtime(error.to_string()))
}

impl Interpreter {
    /// The first table of its image.
    pub fn scope(&self) -> &Table {
        &self.scope
    }

    pub fn image(&self) -> Image {
        let mut writer = ImageWriter::default();
        writer.put_interpreter(self);
        [self.scope.clone(), writer.table]
    }

    pub fn from_image([variables, rest]: &Image, compiler: &Compiler) -> Result<Self> {
        ImageReader::new(rest, compiler).interpreter(variables)
    }

    /// The top-level variable that holds this very value.
    pub fn variable_holding(&self, value: &Value) -> Option<&Text> {
        self.variables()
            .find(|(_, held, _)| held.is(value))
            .map(|(name, ..)| name)
    }
}

impl Machine {
    /// The first table of its image.
    pub fn scope(&self) -> &Table {
        &self.interpreter.scope
    }

    pub fn image(&self) -> Result<Image> {
        let mut writer = ImageWriter::default();
        writer.put_interpreter(&self.interpreter);
        writer.put_all("published", self.published.iter());
        writer.put_all("stack", self.live_stack().iter());
        writer.put("imports_in_blocks".into(), &self.imports_in_blocks.into());
        writer.put("frames".into(), &packed(&self.frames)?);
        for id in
            std::collections::BTreeSet::from_iter(self.frames.iter().map(|frame| frame.function))
        {
            let key = format!("code/{}/{}", id.unit, id.ordinal);
            let code: &Bytecode = self.interpreter.library.code(id);
            writer.put_all(&format!("{key}/constants"), code.constants.iter());
            writer.put(key, &packed(code)?);
        }
        Ok([self.interpreter.scope.clone(), writer.table])
    }

    pub fn from_image([variables, rest]: &Image, compiler: &Compiler) -> Result<Self> {
        let reader = ImageReader::new(rest, compiler);
        let mut machine = reader.machine(reader.interpreter(variables)?)?;
        reader.restore_code(
            &mut machine.frames,
            Arc::make_mut(&mut machine.interpreter.library),
        )?;
        let fits = |frame: &CallFrame| {
            let code = machine.interpreter.library.code(frame.function);
            (frame.pc as usize) < code.ops.len()
                && frame.base as usize + code.registers as usize <= machine.stack.len()
        };
        if machine.frames.is_empty() || !machine.frames.iter().all(fits) {
            return Err(malformed());
        }
        machine.recharge();
        Ok(machine)
    }

    /// The top-level variable that holds this very value.
    pub fn variable_holding(&self, value: &Value) -> Option<&Text> {
        let Interpreter { heap, library, .. } = &self.interpreter;
        let mut variables = library
            .code(self.frames.first()?.function)
            .globals
            .iter()
            .zip(&self.stack[THIS as usize + 1..]);
        let found = variables
            .find(|(_, register)| heap.resolve(register).is(value))
            .map(|(name, _)| name);
        found.or_else(|| self.interpreter.variable_holding(value))
    }
}
