//! Functions on any value, and what the sandbox leaves out.

use crate::error::{Code, Error, Result};
use crate::value::{Style, Target, Value};

builtins! { Rhai, args, cx;
    /// The name of its type: "i64", "f64", "string", "array", "map", "bool", "()" and so on.
    reads "type_of(value)" [value] => cx.language.natives.type_name(value);
    /// Its text, as `print` writes it.
    reads "to_string(value)" [value] => cx.language.natives.to_text(value, Style::Plain, cx.meter)?;
    /// Its text, with strings in quotes.
    reads "to_debug(value)" [value] => cx.language.natives.to_text(value, Style::Debug, cx.meter)?;
    /// Gives a variable's value, and leaves `()` in it.
    writes "take(variable)" [value] => value.take();
    /// The function's name.
    property "Fn.name()" [Value::Function(function)] => function.name();
    /// Whether it is a closure.
    property "Fn.is_anonymous()" [Value::Function(function)] => {
        matches!(function.target(), Target::Closure { .. })
    };

    /// Text runs only in a world of its own.
    refuses "eval(text)" [_] => {
        left_out("`eval`", "run the text in a world of its own: `world::fork().run(text)`")?
    };
    /// It would hold a thread.
    refuses "sleep(seconds)" [_] => {
        left_out("`sleep`", "write `clock::sleep(seconds)`")?
    };
    /// Reading the clock is an effect.
    refuses "timestamp()" [] => left_out("`timestamp`", "`clock::now()` gives the time in seconds")?;
    /// Captured variables are not shared pointers.
    refuses "is_shared(variable)" [_] => {
        left_out("`is_shared`", "remove the test: a captured variable acts like any other")?
    };
    /// Values have no room for a tag.
    refuses "tag(value) | get$tag(value) | set_tag(value, tag) | set$tag(value, tag)" [_, ..] => {
        left_out("`tag`", "keep the value and its tag in a map: `#{value: x, tag: 1}`")?
    };
}

fn left_out(what: &str, instead: &str) -> Result<()> {
    Err(Error::new(Code::Unsupported, format!("{what} is not supported")).with_hint(instead))
}
