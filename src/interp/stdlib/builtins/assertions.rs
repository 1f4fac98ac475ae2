//! Assertions.

use super::BuiltinContext;
use super::operators::items_equal;
use crate::error::{Code, Error, Result};
use crate::value::Value;

builtins! { Added, args, cx;
    /// Fails with `assertion` unless `holds`.
    reads "assert(holds)" [Value::Bool(holds)] => assert(*holds, || "the assertion is false".into())?;
    /// Fails with `assertion` and this message unless `holds`.
    reads "assert(holds, why)" [Value::Bool(holds), Value::Text(why)] => assert(*holds, || why.to_string())?;
    /// Fails unless the two are equal.
    reads "assert_eq(a, b)" [a, b] => {
        assert(items_equal(a, b, 0, cx)?, || format!("{} is not equal to {}", a.preview(400), b.preview(400)))?
    };
    /// Fails unless the two numbers are this close.
    reads "assert_near(a, b, tolerance)" [a, b, tolerance] => assert_near([a, b, tolerance], cx)?;
}

fn assert(holds: bool, message: impl FnOnce() -> String) -> Result<()> {
    if holds {
        Ok(())
    } else {
        Err(Error::new(Code::Assertion, message()))
    }
}

fn assert_near(args: [&Value; 3], cx: &BuiltinContext) -> Result<()> {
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
