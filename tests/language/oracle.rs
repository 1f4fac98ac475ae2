//! Runs a script on stock Rhai and in a world, and says how the two differ.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use manyworlds::rhai::module_resolvers::FileModuleResolver;
use manyworlds::rhai::{
    self, Dynamic, Engine, EvalAltResult, ImmutableString, OptimizationLevel, Scope,
};
use manyworlds::{Builder, Code, Data, Limits, Outcome, Script, World};

use crate::common;
use crate::language::embedding;

const MODULES: &str = "tests/language/modules";

/// Runs `source` in a child that is copied at some of its pauses, and then finishes every copy.
const FORKING: &str = r#"
{
    let finish = |w, begin| {
        try {
            let step = begin.call(w);
            while step.status == "paused" { step = w.resume(()); }
            return #{value: step.value};
        } catch (e) { return #{error: e}; }
    };
    let copies = [];
    let ends = [finish.call(world::fork(), |w| {
        let step = w.start(source);
        for pause in 0..40 {
            if step.status != "paused" { break; }
            if pause < 3 || pause % 7 == 0 { copies.push(w.copy()); }
            step = w.resume(());
        }
        step
    })];
    for w in copies { ends.push(finish.call(w, |w| w.resume(()))); }
    ends
}
"#;

/// How a script ended. Values are written out, with their types.
#[derive(Clone, Debug, PartialEq)]
pub enum End {
    Value(String),
    Thrown(String),
    Rejected,
    Failed,
    Other(String),
}

pub struct Oracle {
    stock: Engine,
    printed: Arc<Mutex<String>>,
    gave_up: Arc<AtomicBool>,
    world: World,
}

impl Oracle {
    pub fn new() -> Self {
        let printed = Arc::<Mutex<String>>::default();
        let gave_up = Arc::<AtomicBool>::default();
        let mut stock = Engine::new();
        stock
            .set_optimization_level(OptimizationLevel::None)
            .set_max_expr_depths(0, 0);
        stock.set_max_call_levels(32).set_max_operations(200_000);
        stock
            .set_max_string_size(20_000)
            .set_max_array_size(20_000)
            .set_max_map_size(20_000);
        let mut modules = FileModuleResolver::new_with_path(MODULES);
        modules.enable_cache(false);
        stock.set_module_resolver(modules);
        let print = printed.clone();
        let debug = printed.clone();
        stock.on_print(move |line| *print.lock().unwrap() += &format!("{line}\n"));
        stock.on_debug(move |line, _, _| *debug.lock().unwrap() += &format!("{line}\n"));
        stock.register_fn("savepoint", |_: Dynamic, payload: Dynamic| payload);
        embedding::register(&mut stock);
        register_caught(&mut stock, gave_up.clone());

        let world = builder().build().unwrap().main().unwrap();
        write_modules(&world);
        Self {
            stock,
            printed,
            gave_up,
            world,
        }
    }

    /// An oracle that compares as we do. That takes Rhai's slow operators, which read their
    /// operands in another order, so it suits only operands without effects.
    pub fn with_our_comparisons() -> Self {
        let mut oracle = Self::new();
        register_our_comparisons(&mut oracle.stock);
        oracle
    }

    pub fn parses(&self, script: &str) -> bool {
        self.stock.compile(script).is_ok()
    }

    /// What stock Rhai gives and prints, unless it has no answer: it panics, meets a data race, or
    /// passes a limit that is only there to keep the tests quick.
    pub fn expected(&self, script: &str) -> Option<(End, String)> {
        let result = catch_unwind(AssertUnwindSafe(|| match self.stock.compile(script) {
            Ok(tree) => Some(self.stock.eval_ast::<Dynamic>(&tree)),
            Err(_) => None,
        }));
        let printed = std::mem::take(&mut *self.printed.lock().unwrap());
        let gave_up = self.gave_up.swap(false, Relaxed);
        let end = match result.ok().filter(|_| !gave_up)? {
            None => End::Rejected,
            Some(Ok(value)) => End::Value(self.write_dynamic(value)),
            Some(Err(error)) => match error.unwrap_inner() {
                EvalAltResult::ErrorRuntime(thrown, _) => {
                    End::Thrown(self.write_dynamic(thrown.clone()))
                }
                EvalAltResult::ErrorDataRace(..)
                | EvalAltResult::ErrorDataTooLarge(..)
                | EvalAltResult::ErrorTooManyOperations(..)
                | EvalAltResult::ErrorStackOverflow(..) => return None,
                _ => End::Failed,
            },
        };
        Some((end, printed))
    }

    /// What a new world gives and prints.
    pub fn actual(&self, script: &str) -> (End, String) {
        self.ending(self.world.fork().unwrap().evaluate(script))
    }

    /// How an evaluation ended, and what it printed. What was thrown is compared by [`Self::forked`].
    pub fn ending(&self, outcome: Outcome) -> (End, String) {
        let end = match outcome.result {
            Ok(value) => End::Value(self.write_data(&value)),
            Err(error) if error.code() == Code::Thrown => End::Thrown(String::new()),
            Err(error) => failure(&error.code().to_string(), error.message()),
        };
        (end, outcome.output)
    }

    /// How a world differs from what is `expected` of stock Rhai, if it does.
    pub fn difference(&self, script: &str, expected: &(End, String)) -> Option<String> {
        mismatch(script, expected, &self.actual(script))
    }

    /// Each item of the array that a script gives in a new world, or else its failure.
    pub fn items(&self, script: &str) -> Vec<End> {
        match self.world.fork().unwrap().eval(script) {
            Ok(array) => array
                .items()
                .map(|item| End::Value(self.write_data(&item)))
                .collect(),
            Err(error) => vec![failure(&error.code().to_string(), error.message())],
        }
    }

    /// How the script ends in a world, and in each copy that is made at its `savepoint` calls.
    pub fn forked(&self, script: &str) -> Vec<End> {
        let ends = self
            .world
            .fork()
            .unwrap()
            .eval(Script::new(FORKING).input("source", script))
            .unwrap();
        let end = |end: Data| match end.get("error") {
            None => End::Value(self.write_data(&end.get("value").unwrap())),
            Some(error) => match error.get("code").unwrap().as_str().unwrap() {
                "thrown" => End::Thrown(
                    error
                        .get("value")
                        .map_or("?".into(), |value| self.write_data(&value)),
                ),
                code => failure(code, &error.to_string()),
            },
        };
        ends.items().map(end).collect()
    }

    fn write_dynamic(&self, value: Dynamic) -> String {
        let value = value.flatten();
        if value.is_array() {
            list(
                value
                    .cast::<rhai::Array>()
                    .into_iter()
                    .map(|item| self.write_dynamic(item)),
            )
        } else if value.is_map() {
            let entry = |(key, item)| format!("{key:?}: {}", self.write_dynamic(item));
            format!(
                "#{}",
                list(value.cast::<rhai::Map>().into_iter().map(entry))
            )
        } else if value.is_fnptr() {
            "<Fn>".into()
        } else if value.is_variant() {
            let type_name = self.stock.map_type_name(value.type_name());
            if type_name.starts_with("range") {
                "<range>".into()
            } else {
                format!("<{type_name}>")
            }
        } else {
            format!("{value:?}")
        }
    }

    fn write_data(&self, value: &Data) -> String {
        match value.type_name() {
            "array" => list(value.items().map(|item| self.write_data(&item))),
            "map" => {
                format!(
                    "#{}",
                    list(
                        value
                            .entries()
                            .map(|(key, item)| format!("{key:?}: {}", self.write_data(&item)))
                    )
                )
            }
            other => value
                .to_dynamic()
                .map_or_else(|_| format!("<{other}>"), |value| self.write_dynamic(value)),
        }
    }
}

/// A host with all that the scripts call.
pub fn builder() -> Builder {
    let limits = Limits {
        memory: 32 << 20,
        ..Limits::default()
    };
    common::builder()
        .limits(limits)
        .engine(embedding::register)
        .engine(|engine| register_caught(engine, Arc::default()))
}

/// Gives a world the modules that stock Rhai reads from the disk.
pub fn write_modules(world: &World) {
    for folder in ["", "lib/"] {
        for file in std::fs::read_dir(format!("{MODULES}/{folder}")).unwrap() {
            let file = file.unwrap();
            if file.path().is_file() {
                let write = format!(
                    "fs::write(\"{folder}{}\", text)",
                    file.file_name().display()
                );
                let text = std::fs::read_to_string(file.path()).unwrap();
                let fork = world.fork().unwrap();
                fork.eval(Script::new(&write).input("text", text)).unwrap();
                fork.merge().unwrap();
            }
        }
    }
}

/// Describes the difference between two endings of `script`, if there is one.
pub fn mismatch(script: &str, expected: &(End, String), actual: &(End, String)) -> Option<String> {
    let both_threw = matches!((&actual.0, &expected.0), (End::Thrown(_), End::Thrown(_)));
    let is_same = (both_threw || actual.0 == expected.0) && actual.1 == expected.1;
    (!is_same).then(|| format!("{script}\n  stock: {expected:?}\n  ours:  {actual:?}"))
}

/// Gives stock Rhai the manual's two rules: only zero equals zero, and text has no order against a number.
fn register_our_comparisons(engine: &mut Engine) {
    fn refuse<A: Clone + Send + Sync + 'static, B: Clone + Send + Sync + 'static>(
        engine: &mut Engine,
    ) {
        let refusal = || {
            Err::<bool, _>(Box::new(EvalAltResult::ErrorArithmetic(
                "no order".into(),
                rhai::Position::NONE,
            )))
        };
        for operator in ["<", "<=", ">", ">="] {
            engine.register_fn(operator, move |_: A, _: B| refusal());
            engine.register_fn(operator, move |_: B, _: A| refusal());
        }
    }
    engine.set_fast_operators(false);
    refuse::<ImmutableString, i64>(engine);
    refuse::<ImmutableString, f64>(engine);
    refuse::<ImmutableString, u8>(engine);
    refuse::<char, i64>(engine);
    refuse::<char, f64>(engine);
    refuse::<char, u8>(engine);

    let untouched = Arc::new(Engine::new_raw());
    for operator in ["==", "!=", "<", "<=", ">", ">="] {
        let untouched = untouched.clone();
        let tree = untouched.compile(format!("a {operator} b")).unwrap();
        let compare = move |a: f64, b: f64| {
            // Against zero only the sign counts.
            let is_against_zero = a == 0.0 || b == 0.0;
            let scaled = |x: f64| {
                if is_against_zero && x != 0.0 {
                    x.signum()
                } else {
                    x
                }
            };
            let mut scope = Scope::new();
            scope.push("a", scaled(a)).push("b", scaled(b));
            untouched
                .eval_ast_with_scope::<bool>(&mut scope, &tree)
                .unwrap()
        };
        let int_first = compare.clone();
        let int_second = compare.clone();
        engine.register_fn(operator, compare);
        engine.register_fn(operator, move |a: i64, b: f64| int_first(a as f64, b));
        engine.register_fn(operator, move |a: f64, b: i64| int_second(a, b as f64));
    }
}

fn list(items: impl Iterator<Item = String>) -> String {
    format!("[{}]", items.collect::<Vec<_>>().join(", "))
}

fn failure(code: &str, message: &str) -> End {
    match code {
        "syntax" => End::Rejected,
        "runtime" | "not_found" => End::Failed,
        _ => End::Other(format!("{code}: {message}")),
    }
}

/// `caught(e)` is a thrown value as it is, and `"error"` for any other error, whose words differ.
fn register_caught(engine: &mut Engine, gave_up: Arc<AtomicBool>) {
    engine.register_fn("caught", move |error: Dynamic| {
        let is_error = error
            .as_map_ref()
            .is_ok_and(|map| map.contains_key("message"));
        let text = error.to_string();
        gave_up.fetch_or(
            is_error
                && ["ata race", "too large", "Too many"]
                    .iter()
                    .any(|why| text.contains(why)),
            Relaxed,
        );
        if is_error { "error".into() } else { error }
    });
}

/// Fails with the shortest of the differences.
#[track_caller]
pub fn assert_none(mut differences: Vec<String>) {
    let count = differences.len();
    differences.sort_by_key(String::len);
    differences.truncate(100);
    assert!(
        count == 0,
        "{count} differences:\n\n{}",
        differences.join("\n\n")
    );
}
