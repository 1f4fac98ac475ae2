//! Runs a script on stock Rhai and in a world, and says how the two differ.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use manyworlds::rhai::module_resolvers::FileModuleResolver;
use manyworlds::rhai::{self, Dynamic, Engine, EvalAltResult, OptimizationLevel};
use manyworlds::{Code, Data, Limits, Script, World};

use crate::{common, embedding};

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
        let (printed, gave_up) = (
            Arc::<Mutex<String>>::default(),
            Arc::<AtomicBool>::default(),
        );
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
        let (print, debug) = (printed.clone(), printed.clone());
        stock.on_print(move |line| *print.lock().unwrap() += &format!("{line}\n"));
        stock.on_debug(move |line, _, _| *debug.lock().unwrap() += &format!("{line}\n"));
        stock.register_fn("savepoint", |_: Dynamic, payload: Dynamic| payload);
        embedding::register(&mut stock);
        register_caught(&mut stock, gave_up.clone());

        let limits = Limits {
            memory: 32 << 20,
            ..Limits::default()
        };
        let builder = common::builder().limits(limits).engine(embedding::register);
        let host = builder
            .engine(|engine| register_caught(engine, Arc::default()))
            .build()
            .unwrap();
        let world = host.main().unwrap();
        for folder in ["", "lib/"] {
            for file in std::fs::read_dir(format!("{MODULES}/{folder}"))
                .unwrap()
                .map(Result::unwrap)
            {
                if file.path().is_file() {
                    let (name, text) = (
                        file.file_name(),
                        std::fs::read_to_string(file.path()).unwrap(),
                    );
                    let write = format!("fs::write(\"{folder}{}\", text)", name.display());
                    let fork = world.fork().unwrap();
                    fork.eval(Script::new(&write).input("text", text)).unwrap();
                    fork.merge().unwrap();
                }
            }
        }
        Self {
            stock,
            printed,
            gave_up,
            world,
        }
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
        let (printed, gave_up) = (
            std::mem::take(&mut *self.printed.lock().unwrap()),
            self.gave_up.swap(false, Relaxed),
        );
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

    /// What a new world gives and prints. What was thrown is compared by [`Self::forked`].
    pub fn actual(&self, script: &str) -> (End, String) {
        let outcome = self.world.fork().unwrap().evaluate(script);
        let end = match outcome.result {
            Ok(value) => End::Value(self.write_data(&value)),
            Err(error) if error.code() == Code::Thrown => End::Thrown(String::new()),
            Err(error) => failure(&error.code().to_string(), error.message()),
        };
        (end, outcome.output)
    }

    /// How a world differs from what is `expected` of stock Rhai, if it does.
    pub fn difference(&self, script: &str, expected: &(End, String)) -> Option<String> {
        let actual = self.actual(script);
        let same = matches!((&actual.0, &expected.0), (End::Thrown(_), End::Thrown(_)))
            || actual.0 == expected.0;
        (!same || actual.1 != expected.1)
            .then(|| format!("{script}\n  stock: {expected:?}\n  ours:  {actual:?}"))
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
