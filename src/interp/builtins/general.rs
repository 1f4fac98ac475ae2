//! Functions on any value: text, JSON, assertions, and what the sandbox leaves out.

use super::Context;
use super::operators::items_equal;
use crate::value::{Code, Error, Result, Style, Target, Value, parse_json, to_json};

builtins! { args, cx;
    reads ["type_of"] [value] => cx.language.natives.type_name(value);
    reads ["to_string"] [value] => cx.language.natives.to_text(value, Style::Plain, cx.meter)?;
    reads ["to_debug"] [value] => cx.language.natives.to_text(value, Style::Debug, cx.meter)?;
    writes ["take"] [value] => value.take();
    reads ["to_json"] [value] => to_json(value, cx.meter)?;
    reads ["parse_json"] [Value::Text(text)] => {
        parse_json(text, Code::Runtime, cx.meter)?
    };
    reads ["name", "get$name"] [Value::Function(function)] => function.name();
    reads ["is_anonymous", "get$is_anonymous"] [Value::Function(function)] => {
        matches!(function.target(), Target::Closure { .. })
    };

    reads ["assert"] [Value::Bool(holds)] => assert(*holds, || "the assertion is false".into())?;
    reads ["assert"] [Value::Bool(holds), Value::Text(why)] => assert(*holds, || why.to_string())?;
    reads ["assert_eq"] [a, b] => {
        assert(items_equal(a, b, 0, cx)?, || format!("{} is not equal to {}", a.preview(400), b.preview(400)))?
    };
    reads ["assert_near"] [a, b, tolerance] => assert_near([a, b, tolerance], cx)?;

    reads ["eval"] [_] => left_out("`eval`", "run the text in a world of its own: `world::fork().run(text)`")?;
    reads ["sleep"] [_] => left_out("`sleep`", "remove the call: nothing happens in a world while it waits")?;
    reads ["timestamp"] [] => left_out("`timestamp`", "`clock::now()` gives the time in seconds")?;
    reads ["is_shared"] [_] => left_out("`is_shared`", "remove the test: a captured variable acts like any other")?;
    reads ["tag", "get$tag", "set_tag", "set$tag"] [_, ..] => {
        left_out("`tag`", "keep the value and its tag in a map: `#{value: x, tag: 1}`")?
    };
}

fn assert(holds: bool, message: impl FnOnce() -> String) -> Result<()> {
    if holds {
        Ok(())
    } else {
        Err(Error::new(Code::Assertion, message()))
    }
}

fn assert_near(args: [&Value; 3], cx: &Context) -> Result<()> {
    let [Some(a), Some(b), Some(tolerance)] = args.map(Value::as_number) else {
        let types = args.map(|arg| cx.type_name(arg)).join(", ");
        return Err(Error::bad_argument(format!(
            "`assert_near` takes three numbers, not {types}"
        )));
    };
    assert(a == b || (a - b).abs() <= tolerance, || {
        format!("{a} is not within {tolerance} of {b}")
    })
}

fn left_out(what: &str, instead: &str) -> Result<()> {
    Err(Error::new(Code::Unsupported, format!("{what} is not supported")).with_hint(instead))
}
