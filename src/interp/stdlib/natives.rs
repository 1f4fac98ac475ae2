//! Calls into the engine: Rhai's packages, and whatever the embedder registered.

use std::any::TypeId;
use std::cell::Cell;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use foldhash::{HashMap, HashSet};
use parking_lot::RwLock;
use rhai::{AST, Caches, Dynamic, Engine, EvalAltResult, EvalContext, GlobalRuntimeState, Scope};
use smallvec::SmallVec;

use crate::error::{Code, Error, Result};
use crate::interp::compile::parse;
use crate::limits::Meter;
use crate::value::{DisplayWriter, Style, Text, Value};

/// The fuel that crossing into the engine costs.
const CALL_STEPS: usize = 16;
/// What an item of an embedder's iterator is taken to weigh, there and here.
const ITEM_BYTES: usize = 96;

/// The most arguments that are passed without allocating.
const FEW: usize = 4;
/// More than `register_fn` allows. Rhai's search for a native may hash all the arguments 65,536 times.
const MAX_ARGUMENTS: usize = 32;

/// Rhai's resolution cache for one engine on one thread.
struct EngineCache {
    engine: u64,
    global: GlobalRuntimeState,
    caches: Caches,
}

thread_local! {
    static ENGINE_CACHE: Cell<Option<Box<EngineCache>>> = const { Cell::new(None) };
}

/// What a native may do to its first argument.
#[derive(Clone, Copy, PartialEq)]
pub enum ReceiverAccess {
    /// Change it in place.
    Write,
    /// Nothing: it is a constant, and a native that would change it fails.
    Refuse,
}

pub struct Natives {
    id: u64,
    engine: Engine,
    /// The names of the functions that the embedder registered.
    embedders: HashSet<String>,
    /// One-line stock scripts, for what the engine offers in no other way.
    snippets: RwLock<HashMap<String, Arc<AST>>>,
    arities: OnceLock<HashMap<Text, u32>>,
}

impl Natives {
    pub fn new(engine: Engine, embedders: HashSet<String>) -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Self {
            id: NEXT.fetch_add(1, Relaxed),
            engine,
            embedders,
            snippets: RwLock::default(),
            arities: OnceLock::new(),
        }
    }

    pub fn engine(&self) -> &Engine {
        &self.engine
    }

    /// The engine's function names, each with a bit for every number of parameters that it takes.
    pub fn arities(&self) -> &HashMap<Text, u32> {
        self.arities.get_or_init(|| {
            let mut arities = HashMap::<Text, u32>::default();
            let describe =
                |f: rhai::FuncInfo| Some((f.metadata.name.as_str().into(), f.metadata.num_params));
            for (name, count) in self.engine.collect_fn_metadata(None, describe, true) {
                *arities.entry(name).or_default() |= 1 << count.min(31);
            }
            arities
        })
    }

    pub fn type_name<'a>(&'a self, value: &'a Value) -> &'a str {
        match value {
            Value::Host(_) => self.engine.map_type_name(value.type_name()),
            _ => value.type_name(),
        }
    }

    /// Whether a native with these parameter types takes `args`.
    pub fn accepts(params: &[TypeId], args: &[Value]) -> bool {
        let type_of = |value: &Value| match value {
            Value::Int(_) => TypeId::of::<i64>(),
            Value::Float(_) => TypeId::of::<f64>(),
            Value::Array(_) => TypeId::of::<rhai::Array>(),
            Value::Map(_) => TypeId::of::<rhai::Map>(),
            Value::Blob(_) => TypeId::of::<rhai::Blob>(),
            Value::Text(_) => TypeId::of::<rhai::ImmutableString>(),
            Value::Function(_) => TypeId::of::<rhai::FnPtr>(),
            Value::Host(host) => host.dynamic().type_id(),
            other => other
                .clone()
                .into_dynamic()
                .map_or(TypeId::of::<Value>(), |scalar| scalar.type_id()),
        };
        let fits = |(param, arg): (&TypeId, &Value)| {
            *param == TypeId::of::<Dynamic>() || *param == type_of(arg)
        };
        params.len() == args.len() && params.iter().zip(args).all(fits)
    }

    /// Calls the native `name`, or gives `None` if none takes these arguments. A change to the first
    /// argument is left in `args`.
    pub fn call(
        &self,
        name: &str,
        args: &mut [Value],
        access: ReceiverAccess,
        meter: &mut Meter,
    ) -> Result<Option<Value>> {
        if access == ReceiverAccess::Write
            && args.len() <= FEW
            && args.iter().all(|arg| arg.as_number().is_some())
        {
            self.pay_for_crossing(name, meter)?;
            return self.call_on_numbers(name, args);
        }
        self.cross(name, args, access, meter, |args, _| {
            Error::guard(name, || Ok(self.call_raw(name, args)))
        })
    }

    /// Like [`Self::call`], for a function of one of an embedder's static modules.
    pub fn call_in_module(
        &self,
        name: &str,
        args: &mut [Value],
        access: ReceiverAccess,
        meter: &mut Meter,
    ) -> Result<Option<Value>> {
        self.cross(name, args, access, meter, |args, meter| {
            self.call_by_snippet(name, args, meter)
        })
    }

    /// No fuel stands for the time that an embedder's native takes, so each call of one looks at the clock.
    #[inline]
    fn pay_for_crossing(&self, name: &str, meter: &mut Meter) -> Result<()> {
        meter.burn(CALL_STEPS)?;
        if self.embedders.contains(name) || name.contains(':') {
            meter.check_clock()?;
        }
        Ok(())
    }

    /// Pays for `native`, and takes the arguments to it and the results back.
    fn cross(
        &self,
        name: &str,
        args: &mut [Value],
        access: ReceiverAccess,
        meter: &mut Meter,
        native: impl FnOnce(&mut [Dynamic], &Meter) -> Result<Evaluated>,
    ) -> Result<Option<Value>> {
        if args.len() > MAX_ARGUMENTS {
            return Ok(None);
        }
        pay_for_arguments(name, args, meter)?;
        self.pay_for_crossing(name, meter)?;

        let mut dynamics = SmallVec::<[Dynamic; FEW]>::new();
        for arg in args.iter().skip(1) {
            dynamics.push(arg.clone().into_dynamic()?);
        }
        if let Some(first) = args.first_mut() {
            let moves =
                access == ReceiverAccess::Write && matches!(first, Value::Blob(_) | Value::Host(_));
            let dynamic = if moves { first.take() } else { first.clone() }.into_dynamic()?;
            dynamics.insert(
                0,
                if access == ReceiverAccess::Refuse {
                    dynamic.into_read_only()
                } else {
                    dynamic
                },
            );
        }
        let result = native(&mut dynamics, meter);
        if let (Some(first), Some(after), ReceiverAccess::Write) =
            (args.first_mut(), dynamics.into_iter().next(), access)
        {
            let unchanged = |text: &Text| {
                after
                    .as_immutable_string_ref()
                    .is_ok_and(|after| text.as_bytes() == after.as_bytes())
            };
            if !first.as_text().is_some_and(unchanged) && !matches!(first, Value::Record(_)) {
                *first = Value::from_dynamic(after)?;
            }
        }
        returned(name, result?)
    }

    /// Numbers need no metering, and cross over in place.
    #[inline]
    fn call_on_numbers(&self, name: &str, args: &mut [Value]) -> Result<Option<Value>> {
        let mut dynamics: [Dynamic; FEW] = std::array::from_fn(|at| match args.get(at) {
            Some(&Value::Int(n)) => Dynamic::from_int(n),
            Some(&Value::Float(x)) => Dynamic::from_float(x),
            _ => Dynamic::UNIT,
        });
        let result = Error::guard(
            name,
            || Ok(self.call_raw(name, &mut dynamics[..args.len()])),
        );
        match args.first_mut() {
            Some(Value::Int(n)) if dynamics[0].as_int() == Ok(*n) => {}
            Some(first) => *first = Value::from_dynamic(dynamics[0].take())?,
            None => {}
        }
        returned(name, result?)
    }

    fn call_raw(&self, name: &str, args: &mut [Dynamic]) -> Result<Dynamic, Box<EvalAltResult>> {
        let mut cache = ENGINE_CACHE
            .take()
            .filter(|cache| cache.engine == self.id)
            .unwrap_or_else(|| {
                let global = self.engine.new_global_runtime_state();
                Box::new(EngineCache {
                    engine: self.id,
                    global,
                    caches: Caches::new(),
                })
            });
        let mut scope = Scope::new();
        let mut args = args.iter_mut().collect::<SmallVec<[_; FEW]>>();
        let result = EvalContext::new(
            &self.engine,
            &mut cache.global,
            &mut cache.caches,
            &mut scope,
            None,
        )
        .call_native_fn_raw(name, true, &mut args);
        // The cache also remembers misses, whose names a script chooses.
        if cache.caches.fn_resolution_cache_mut().dict.len() < 4096 {
            ENGINE_CACHE.set(Some(cache));
        }
        result
    }

    fn call_by_snippet(
        &self,
        name: &str,
        args: &mut [Dynamic],
        meter: &Meter,
    ) -> Result<Evaluated> {
        let params = (0..args.len())
            .map(|at| format!("a{at}"))
            .collect::<Vec<_>>();
        let mut scope = Scope::new();
        for (param, arg) in params.iter().zip(args.iter_mut()) {
            scope.push_dynamic(param.as_str(), arg.take());
        }
        let result = self.evaluate(format!("{name}({})", params.join(",")), &mut scope, meter);
        if let Some((first, after)) = args.first_mut().zip(scope.remove::<Dynamic>("a0")) {
            *first = after;
        }
        result
    }

    fn evaluate(&self, snippet: String, scope: &mut Scope, meter: &Meter) -> Result<Evaluated> {
        let known = self.snippets.read().get(&snippet).cloned();
        parse::watched(meter, &snippet, || {
            let tree = match &known {
                Some(tree) => tree.clone(),
                None => Arc::new(self.engine.compile(&snippet)?),
            };
            let value = self.engine.eval_ast_with_scope(scope, &tree)?;
            // Only what works is kept, so that a script cannot fill the cache with made-up names.
            if known.is_none() {
                self.snippets.write().insert(snippet.clone(), tree);
            }
            Ok(value)
        })
    }

    /// A constant of one of the embedder's packages or static modules.
    pub fn constant(&self, name: &str, meter: &mut Meter) -> Result<Option<Value>> {
        meter.burn(CALL_STEPS)?;
        self.evaluate(name.into(), &mut Scope::new(), meter)?
            .ok()
            .map(Value::from_dynamic)
            .transpose()
    }

    /// The items of an embedder's iterable type, or `None` if the type is not one.
    pub fn drain(&self, iterable: &Value, meter: &mut Meter) -> Result<Option<Value>> {
        const DRAIN: &str = "let all = []; for item in items { if all.len() == most { throw; } all.push(item); } all";
        let mut scope = Scope::new();
        scope.push_dynamic("items", iterable.clone().into_dynamic()?);
        scope.push(
            "most",
            i64::try_from(meter.full_room() / ITEM_BYTES).unwrap_or(i64::MAX),
        );
        match self
            .evaluate(DRAIN.into(), &mut scope, meter)?
            .map_err(|error| *error)
        {
            Ok(items) => {
                meter.burn(items.as_array_ref().map_or(0, |items| items.len()))?;
                Value::from_dynamic(items).map(Some)
            }
            Err(EvalAltResult::ErrorFor(_)) => Ok(None),
            Err(EvalAltResult::ErrorRuntime(thrown, _)) if thrown.is_unit() => {
                meter.require(usize::MAX).map(|()| None)
            }
            Err(error) => Err(convert(error)),
        }
    }

    /// Appends the text of `value` to `out`. If that fails, `out` may hold a part of it.
    pub fn print(
        &self,
        out: &mut Text,
        value: &Value,
        style: Style,
        meter: &mut Meter,
    ) -> Result<()> {
        struct Metered<'a>(&'a mut Text, &'a mut Meter, Result<()>);
        impl std::fmt::Write for Metered<'_> {
            fn write_str(&mut self, more: &str) -> std::fmt::Result {
                self.2 = self.1.grow(more.len());
                self.2
                    .is_ok()
                    .then(|| self.0.push_str(more))
                    .ok_or(std::fmt::Error)
            }
        }
        let mut append = |piece: &str| meter.grow(piece.len()).map(|()| out.push_str(piece));
        match (value, style) {
            (Value::Int(n), _) => return append(itoa::Buffer::new().format(*n)),
            (Value::Bool(holds), _) => return append(if *holds { "true" } else { "false" }),
            (Value::Text(text), Style::Plain) => {
                return meter.grow(text.len()).map(|()| out.push_text(text));
            }
            (Value::Char(c), Style::Plain) => return append(c.encode_utf8(&mut [0; 4])),
            _ => {}
        }
        let shape = meter.admit(value)?;
        meter.burn_bytes(shape.bytes())?;
        let host = |dynamic: &Dynamic, style| {
            let name = if style == Style::Plain {
                "to_string"
            } else {
                "to_debug"
            };
            let text = Error::guard(name, || Ok(self.call_raw(name, &mut [dynamic.clone()])));
            match text {
                Ok(Ok(text)) => text.to_string(),
                _ => self.engine.map_type_name(dynamic.type_name()).into(),
            }
        };
        let mut out = Metered(out, meter, Ok(()));
        let _ = DisplayWriter {
            host: &host,
            ..DisplayWriter::BARE
        }
        .write(&mut out, value, style);
        out.2
    }

    pub fn to_text(&self, value: &Value, style: Style, meter: &mut Meter) -> Result<Text> {
        if let (Value::Text(text), Style::Plain) = (value, style) {
            return Ok(text.clone());
        }
        let mut text = Text::default();
        self.print(&mut text, value, style, meter).map(|()| text)
    }
}

type Evaluated = Result<Dynamic, Box<EvalAltResult>>;

/// Asks for the copies that are made of the arguments, and pays for a pass over each.
fn pay_for_arguments(name: &str, args: &[Value], meter: &mut Meter) -> Result<()> {
    let mut copied = 0;
    for (at, arg) in args.iter().enumerate() {
        copied += match arg {
            // A native may make a copy of the copy that it is given.
            Value::Text(text) => 2 * text.len(),
            Value::Blob(blob) if at == 0 => {
                meter.burn_bytes(if touches_little_of_a_blob(name) {
                    0
                } else {
                    blob.bytes().len()
                })?;
                blob.shared_len()
            }
            Value::Blob(_) | Value::Array(_) | Value::Map(_) => 2 * meter.admit(arg)?.bytes(),
            _ => 0,
        };
    }
    meter.reserve(copied)
}

/// Whether the work of this standard function does not grow with the blob that it is called on.
fn touches_little_of_a_blob(name: &str) -> bool {
    matches!(
        name,
        "push" | "append" | "+=" | "pad" | "pop" | "set" | "truncate" | "clear"
    ) || name.starts_with("parse_")
        || name.starts_with("write_")
}

/// What the native `name` gave, or `None` if there is no such native.
#[inline(always)]
fn returned(name: &str, result: Evaluated) -> Result<Option<Value>> {
    match result {
        Ok(value) if let Ok(n) = value.as_int() => Ok(Some(Value::Int(n))),
        Ok(value) => Value::from_dynamic(value).map(Some),
        Err(error) if is_missing(&error, name) => Ok(None),
        Err(error) => Err(convert(*error)),
    }
}

/// Whether the engine found no function `name`, as against one that failed.
fn is_missing(error: &EvalAltResult, name: &str) -> bool {
    match error {
        EvalAltResult::ErrorFunctionNotFound(signature, _) => signature.starts_with(name),
        EvalAltResult::ErrorModuleNotFound(..) | EvalAltResult::ErrorParsing(..) => {
            name.contains("::")
        }
        EvalAltResult::ErrorDotExpr(..) | EvalAltResult::ErrorIndexingType(..) => {
            name.contains('$')
        }
        _ => false,
    }
}

fn convert(mut error: EvalAltResult) -> Error {
    error.clear_position();
    match error {
        EvalAltResult::ErrorInFunctionCall(_, _, inner, _) => convert(*inner),
        EvalAltResult::ErrorRuntime(thrown, _) => {
            Value::from_dynamic(thrown).map_or_else(|error| error, Error::throw)
        }
        EvalAltResult::ErrorDataTooLarge(..) => Error::new(Code::LimitMemory, error.to_string()),
        other => Error::runtime(other.to_string()),
    }
}
