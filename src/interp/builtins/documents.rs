//! Reading and writing documents.

use crate::value::{Code, Value, parse_json, to_json};

builtins! { Added, args, cx;
    /// Any value as JSON text.
    reads "to_json(value)" [value] => to_json(value, cx.meter)?;
    /// Any JSON value. `null` becomes `()`.
    reads "parse_json(text)" [Value::Text(text)] => parse_json(text, Code::Runtime, cx.meter)?;
}
