//! What is fixed for all the worlds of a host: the engine, and what each name of a function means.

use std::any::TypeId;
use std::cell::RefCell;
use std::ops::RangeInclusive;
use std::sync::{Arc, LazyLock};

use foldhash::{HashMap, HashSet};
use rhai::Engine;
use rhai::packages::{Package, StandardPackage};

use super::builtins::{self, Builtin};
use super::natives::Natives;
use super::prelude::{self, PreludeFunction};
use super::prototype::{FunctionMode, Prototype};
use super::special::{SPECIALS, Special};
use crate::interp::compile::code::{Bytecode, CallSite, hash_name};
use crate::interp::compile::parse;
use crate::value::{Text, Value};

/// A function that the machine's driver serves. Its id is its index in the list.
#[derive(Clone)]
pub struct HostFunction {
    /// `kb::put`, `sample`, or for a method `run`.
    pub name: String,
    /// The type of the first argument, for a method.
    pub receiver: Option<Box<str>>,
    /// How many arguments it takes, a receiver included.
    pub arity: RangeInclusive<usize>,
    /// How it is called, for error messages.
    pub signature: String,
    /// Whether it is looked up at each call, since another host may run the same code without it.
    pub is_late_bound: bool,
}

/// All that a name can mean, apart from a script's own functions.
#[derive(Clone, Default)]
pub struct Overloads {
    pub special: Option<Special>,
    pub builtins: Vec<&'static Builtin>,
    pub prelude: Vec<PreludeFunction>,
    pub host: Vec<(u32, HostFunction)>,
    /// The parameter types of each overload that the embedder registered.
    pub embedder: Vec<Vec<TypeId>>,
    /// The declarations of `special`, `builtins` and `prelude`.
    pub prototypes: Vec<&'static Prototype>,
    has_more_than_builtins: bool,
}

impl Overloads {
    /// Whether a call can only mean one of the host's functions, or else a builtin.
    #[inline(always)]
    pub fn are_ordinary(&self) -> bool {
        self.special.is_none() && self.embedder.is_empty() && self.prelude.is_empty()
    }

    /// Whether a call on a value of this type can only mean a builtin.
    pub fn are_plain_for(&self, type_name: &str) -> bool {
        let is_for_others = |receiver: &str| receiver != type_name;
        let mut host = self
            .host
            .iter()
            .map(|(_, function)| function.receiver.as_deref());
        self.are_ordinary() && host.all(|receiver| receiver.is_some_and(is_for_others))
    }

    /// The builtin that takes `args`, unless something that comes before builtins may take them.
    #[inline(always)]
    pub fn builtin_unless_overridden(&self, args: &[Value]) -> Option<&'static Builtin> {
        if self.has_more_than_builtins && self.may_override(args) {
            return None;
        }
        self.builtin(args)
    }

    #[inline(never)]
    fn may_override(&self, args: &[Value]) -> bool {
        let fits = |function: &PreludeFunction| {
            function.count + 1 == args.len() && function.is_method_of(args[0].type_name())
        };
        self.special.is_some()
            || !self.embedder.is_empty()
            || self.host_function(args).is_some()
            || self.prelude.iter().any(fits)
    }

    fn are_late_bound(&self) -> bool {
        self.host.iter().any(|(_, function)| function.is_late_bound)
    }

    /// Whether the language itself has a function of this name, which every world may call.
    pub fn are_built_in(&self) -> bool {
        !self.prototypes.is_empty()
    }

    /// The builtin that takes `args`.
    #[inline(always)]
    pub fn builtin(&self, args: &[Value]) -> Option<&'static Builtin> {
        self.builtins
            .iter()
            .copied()
            .find(|builtin| (builtin.accepts)(args))
    }

    /// The id of the host function that takes `args`.
    #[inline(always)]
    pub fn host_function(&self, args: &[Value]) -> Option<u32> {
        let takes = |function: &HostFunction| {
            function.arity.contains(&args.len())
                && function.receiver.as_deref().is_none_or(|receiver| {
                    args.first()
                        .is_some_and(|first| first.type_name() == receiver)
                })
        };
        self.host
            .iter()
            .find(|(_, function)| takes(function))
            .map(|(id, _)| *id)
    }
}

/// A name, resolved once so that calls need not look it up.
#[derive(Clone, Default)]
pub struct Symbol {
    hash: u64,
    pub overloads: Option<Arc<Overloads>>,
}

/// Which of 256 bits stands for a name, and for the others that hash alike.
#[derive(Clone, Copy)]
pub struct NameBit(pub u8);

impl NameBit {
    pub fn of(name: &str) -> Self {
        Self(hash_name(name) as u8)
    }
}

impl Symbol {
    /// This name, standing for what `other` does.
    pub fn with_overloads(&self, other: Self) -> Self {
        Self {
            hash: self.hash,
            overloads: other.overloads,
        }
    }

    #[inline(always)]
    pub fn bit(&self) -> NameBit {
        NameBit(self.hash as u8)
    }

    /// The key of the script function with this name and `count` parameters.
    #[inline]
    pub fn key(&self, count: usize) -> u64 {
        function_key(self.hash, count)
    }
}

#[inline]
pub fn function_key(name_hash: u64, count: usize) -> u64 {
    name_hash.wrapping_add((count as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15))
}

/// The key under which a script's function is defined.
pub fn key_of(code: &Bytecode) -> u64 {
    let key = function_key(hash_name(&code.name), code.params.len());
    match &code.this_type {
        Some(this_type) => typed_key(key, this_type),
        None => key,
    }
}

/// The key of a method that is defined for one type only.
pub fn typed_key(key: u64, type_name: &str) -> u64 {
    key ^ hash_name(type_name).rotate_left(17)
}

/// What a name stands for in the prelude, which sees nothing of the host's or the embedder's.
pub fn link_in_prelude(name: &Text) -> Symbol {
    static NAMES: LazyLock<SymbolTable> = LazyLock::new(|| names_in_prelude(&prelude::LOWERED.1));
    link(&NAMES, name)
}

/// The declaration of every function that all worlds have.
pub fn prototypes() -> impl Iterator<Item = &'static Prototype> {
    let specials = SPECIALS.iter().map(|(prototype, _)| prototype);
    builtins::all()
        .map(|builtin| &builtin.prototype)
        .chain(prelude::DECLARED.iter().map(|declared| &declared.prototype))
        .chain(specials)
        .chain(builtins::standard::ALL)
}

type SymbolTable = HashMap<Text, Arc<Overloads>>;

/// A table of names that is being filled.
#[derive(Default)]
struct SymbolTableBuilder(HashMap<Text, Overloads>);

impl SymbolTableBuilder {
    /// Starts with those of the machine's functions and the builtins that are `visible`.
    fn new(visible: impl Fn(&Prototype) -> bool) -> Self {
        let mut names = Self::default();
        for (prototype, special) in SPECIALS {
            if visible(prototype) {
                names.declare(prototype, |overloads| overloads.special = Some(*special));
            }
        }
        for builtin in builtins::all().filter(|builtin| visible(&builtin.prototype)) {
            names.declare(&builtin.prototype, |overloads| {
                overloads.builtins.push(builtin)
            });
        }
        names
    }

    fn declare(&mut self, prototype: &'static Prototype, implement: impl Fn(&mut Overloads)) {
        for name in prototype.names() {
            let overloads = self.overloads(name);
            overloads.prototypes.push(prototype);
            implement(overloads);
        }
    }

    fn overloads(&mut self, name: Text) -> &mut Overloads {
        self.0.entry(name).or_default()
    }

    fn finish(self) -> SymbolTable {
        let mut table = SymbolTable::default();
        for (name, mut overloads) in self.0 {
            overloads.has_more_than_builtins = !overloads.are_ordinary();
            table.insert(name, Arc::new(overloads));
        }
        table
    }
}

/// The prelude calls its own functions by the names that they are defined with.
fn names_in_prelude(functions: &[Bytecode]) -> SymbolTable {
    let mut names = SymbolTableBuilder::new(|_| true);
    for (code, function) in prelude::callable(functions) {
        names.overloads(code.name.clone()).prelude.push(function);
    }
    names.finish()
}

fn names_in_scripts(embedder: Vec<(Text, Vec<TypeId>)>) -> SymbolTable {
    let mut names = SymbolTableBuilder::new(|prototype| prototype.mode != FunctionMode::Private);
    for (code, function) in prelude::callable(&prelude::LOWERED.1) {
        if let Some(declared) = prelude::declaration_of(code) {
            names.declare(&declared.prototype, |overloads| {
                overloads.prelude.push(function)
            });
        }
    }
    for (name, params) in embedder {
        names.overloads(name).embedder.push(params);
    }
    names.finish()
}

fn link(names: &SymbolTable, name: &Text) -> Symbol {
    Symbol {
        hash: hash_name(name),
        overloads: names.get(name).cloned(),
    }
}

/// The engine and the table of names. It is immutable, so every world of a host shares it, and
/// hosts share what they have not added to.
#[derive(Clone)]
pub struct Language {
    pub natives: Arc<Natives>,
    names: Arc<SymbolTable>,
    modules: HashSet<Text>,
}

impl Language {
    /// An engine with Rhai's standard package, which cannot print or read files.
    pub fn engine() -> Engine {
        static STANDARD: LazyLock<StandardPackage> = LazyLock::new(StandardPackage::new);
        let mut engine = Engine::new_raw();
        STANDARD.register_into_engine(&mut engine);
        engine
    }

    pub fn new(mut engine: Engine) -> Self {
        parse::configure(&mut engine);
        let modules = RefCell::new(HashSet::default());
        let global = |function: rhai::FuncInfo| {
            let module = function
                .namespace
                .split("::")
                .next()
                .filter(|module| !module.is_empty())
                .map(Text::from);
            let rhai::FuncMetadata {
                name,
                param_types,
                namespace,
                ..
            } = function.metadata;
            modules.borrow_mut().extend(module.clone());
            (module.is_none() || namespace.is_global_namespace())
                .then(|| (name.as_str().into(), param_types.to_vec()))
        };
        let embedder: Vec<(Text, _)> = engine.collect_fn_metadata(None, global, false);
        let embedders_names = embedder.iter().map(|(name, _)| name.to_string()).collect();
        Self {
            natives: Natives::new(engine, embedders_names).into(),
            names: names_in_scripts(embedder).into(),
            modules: modules.into_inner(),
        }
    }

    /// Lets scripts call the driver's `function` by its `id`.
    pub fn add_host_function(&mut self, id: u32, function: HostFunction) {
        let names = Arc::make_mut(&mut self.names);
        let overloads = Arc::make_mut(names.entry(function.name.as_str().into()).or_default());
        overloads.host.push((id, function));
        overloads.has_more_than_builtins = true;
    }

    /// What the name at a call's site stands for.
    pub fn link_site(&self, site: &CallSite) -> Symbol {
        let mut link = self.link(&site.name);
        if !site.path.is_empty() {
            let overloads = self.names.get(&site.qualified_name());
            link.overloads = overloads.filter(|it| !it.are_late_bound()).cloned();
        }
        link
    }

    /// Whether the embedder registered a static module of this name.
    pub fn has_module(&self, name: &Text) -> bool {
        self.modules.contains(name)
    }

    /// Whether the language itself or an embedder's module has this namespace, as it has `re`.
    pub fn has_namespace(&self, name: &Text) -> bool {
        static BUILT_IN: LazyLock<Vec<Text>> = LazyLock::new(|| {
            let names = prototypes().flat_map(Prototype::names);
            let namespaces = names.filter_map(|name| Some(name.split_once("::")?.0.into()));
            namespaces.chain(["global".into()]).collect()
        });
        BUILT_IN.contains(name) || self.has_module(name)
    }

    pub fn link(&self, name: &Text) -> Symbol {
        link(&self.names, name)
    }

    /// Every name of a function that a script can call without defining it, in no order. A
    /// capability's has its namespace.
    pub fn function_names(&self) -> impl Iterator<Item = Text> {
        let ours = self.names.keys();
        let is_word = |name: &&Text| name.starts_with(char::is_alphabetic) && !name.contains('$');
        ours.chain(self.natives.arities().keys())
            .filter(is_word)
            .cloned()
    }
}
