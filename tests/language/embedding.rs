//! What an embedder registers. Both engines get it, and `scripts/embedder.rhai` uses it.

use std::collections::BTreeMap;

use manyworlds::Code;
use manyworlds::rhai::{
    Array, Dynamic, Engine, EvalAltResult, FnNamespace, FnPtr, FuncRegistration, Map, Module,
};

use crate::common::{builder, code, show};

#[derive(Clone, Debug, PartialEq)]
struct Point {
    x: i64,
    y: i64,
}

#[derive(Clone)]
struct Shape {
    origin: Point,
    marks: Array,
}

#[derive(Clone, Default)]
struct Bag(BTreeMap<String, Dynamic>);

#[derive(Clone)]
struct Countdown(i64);

impl IntoIterator for Countdown {
    type Item = i64;
    type IntoIter = std::iter::Rev<std::ops::Range<i64>>;

    fn into_iter(self) -> Self::IntoIter {
        (0..self.0).rev()
    }
}

type Fallible<T> = Result<T, Box<EvalAltResult>>;

pub fn register(engine: &mut Engine) {
    engine
        .register_type_with_name::<Point>("Point")
        .register_fn("point", |x, y| Point { x, y });
    engine.register_get_set("x", |p: &mut Point| p.x, |p: &mut Point, x: i64| p.x = x);
    engine
        .register_get("y", |p: &mut Point| p.y)
        .register_get("len", |p: &mut Point| p.x + p.y);
    engine.register_fn("slide", |p: &mut Point, by: i64| {
        (p.x, p.y) = (p.x + by, p.y + by)
    });
    engine.register_fn("to_string", |p: &mut Point| format!("({}; {})", p.x, p.y));
    engine.register_fn("to_debug", |p: &mut Point| format!("{p:?}"));
    engine.register_fn("+", |a: Point, b: Point| Point {
        x: a.x + b.x,
        y: a.y + b.y,
    });
    engine.register_fn("*", |by: i64, p: Point| Point {
        x: p.x * by,
        y: p.y * by,
    });
    engine.register_fn("-", |p: Point| Point { x: -p.x, y: -p.y });
    engine.register_fn("-=", |p: &mut Point, by: i64| p.x -= by);
    engine
        .register_fn("==", |a: Point, b: Point| a == b)
        .register_fn("<", |a: Point, b: Point| a.x < b.x);
    engine.register_fn("contains", |p: &mut Point, n: i64| p.x == n || p.y == n);

    engine.register_type_with_name::<Shape>("Shape");
    engine.register_fn("shape", || Shape {
        origin: Point { x: 1, y: 2 },
        marks: Array::new(),
    });
    engine.register_get_set(
        "origin",
        |s: &mut Shape| s.origin.clone(),
        |s: &mut Shape, p: Point| s.origin = p,
    );
    engine.register_get_set(
        "marks",
        |s: &mut Shape| s.marks.clone(),
        |s: &mut Shape, all: Array| s.marks = all,
    );
    engine.register_get("corner", |s: &mut Shape| s.origin.clone());
    engine.register_fn("with_marks", |s: &mut Shape, marks: Array| s.marks = marks);

    engine
        .register_type_with_name::<Bag>("Bag")
        .register_fn("bag", Bag::default);
    engine.register_indexer_get(|bag: &mut Bag, key: &str| -> Fallible<Dynamic> {
        bag.0
            .get(key)
            .cloned()
            .ok_or_else(|| format!("no {key}").into())
    });
    engine.register_indexer_set(|bag: &mut Bag, key: &str, value: Dynamic| {
        drop(bag.0.insert(key.into(), value))
    });
    engine
        .register_type_with_name::<Countdown>("Countdown")
        .register_fn("countdown", Countdown);
    engine.register_iterator::<Countdown>();

    engine.register_fn("total", |items: Array| {
        items
            .iter()
            .filter_map(|item| item.as_int().ok())
            .sum::<i64>()
    });
    engine.register_fn("stamp", |map: &mut Map| {
        drop(map.insert("stamped".into(), true.into()))
    });
    engine.register_fn("shout", |text: &mut manyworlds::rhai::ImmutableString| {
        *text += "!"
    });
    engine
        .register_fn("increment", |n: &mut i64| *n += 1)
        .register_fn("abs", |b: bool| i64::from(b));
    engine.register_fn("reverse", |items: &mut Array, times: i64| {
        items.rotate_left(times as usize)
    });
    engine.register_fn("fail", |thrown: Dynamic| -> Fallible<()> {
        Err(EvalAltResult::ErrorRuntime(thrown, Default::default()).into())
    });
    engine.register_fn("*", |text: &str, times: i64| {
        text.repeat(times.clamp(0, 3) as usize).len() as i64
    });
    engine.register_fn("-", |a: Array, b: Map| (a.len() + b.len()) as i64);
    engine.register_custom_operator("dot", 160).unwrap();
    engine.register_fn("dot", |a: Point, b: Point| a.x * b.x + a.y * b.y);
    macro_rules! numbers {
        ($($type:ident)*) => { $(engine.register_fn(concat!("as_", stringify!($type)), |n: i64| n as $type);)* };
    }
    numbers!(i8 i16 i32 i128 u8 u16 u32 u64 u128 f32);

    let mut units = Module::new();
    let mut inner = Module::new();
    let mut package = Module::new();
    units
        .set_var("INCH", 25.4)
        .set_var("ORIGIN", Point { x: 0, y: 0 });
    units.set_native_fn("double", |n: i64| Ok(2 * n));
    FuncRegistration::new("zero")
        .with_purity(false)
        .set_into_module(&mut units, |items: &mut Array| {
            items.fill(Dynamic::from_int(0))
        });
    FuncRegistration::new("triple")
        .with_namespace(FnNamespace::Global)
        .set_into_module(&mut units, |n: i64| 3 * n);
    inner
        .set_var("DEPTH", 2_i64)
        .set_native_fn("name", || Ok("inner"));
    units.set_sub_module("inner", inner);
    package.set_var("ANSWER", 42_i64);
    engine
        .register_static_module("units", units.into())
        .register_global_module(package.into());
}

#[test]
fn a_value_of_an_embedders_type_lasts_and_forks_by_value() {
    let world = builder().engine(register).build().unwrap().main().unwrap();
    show(&world, "let p = point(1, 2); let s = shape();");
    let fork = world.fork().unwrap();
    assert_eq!(
        show(&fork, "p.slide(10); s.origin.x = 7; [p.x, s.origin.x]"),
        "[11, 7]"
    );
    assert_eq!(code(&world, "p.slide(5); throw 1"), Code::Thrown);
    assert_eq!(show(&world, "[p.x, s.origin.x]"), "[1, 1]");
    assert_eq!(show(&world, "const P = point(1, 2); P.slide(1); P.x"), "1");
    assert_eq!(code(&world, r#"kb::put("p", p)"#), Code::NotData);
}

#[test]
fn closures_and_custom_syntax_do_not_reach_an_embedder() {
    let host = builder().engine(|engine| {
        engine
            .register_fn("apply", |_: FnPtr| 1_i64)
            .register_fn("keep", |_: Dynamic| 1_i64);
        engine
            .register_custom_syntax(["twice", "$expr$"], false, |_, _| Ok(Dynamic::UNIT))
            .unwrap();
    });
    let world = host.build().unwrap().main().unwrap();
    for script in ["apply(|| 1)", "keep([|| 1])", "twice 1"] {
        assert_eq!(code(&world, script), Code::Unsupported, "{script}");
    }
}
