//! The maths that Rhai lacks.

use super::numbers::number;
use crate::value::Value;

builtins! { Added, args, cx;
    /// `x`, rounded to this many decimals.
    reads "round(x, digits)" [x @ (Value::Float(_) | Value::Int(_)), Value::Int(digits)] => {
        round(number(x), *digits)
    };
    /// An integer as it is, since a table's cell may have been read as one already.
    reads "parse_int(integer)" [Value::Int(n)] => *n;
    /// A number as a float, since a table's cell may have been read as one already.
    reads "parse_float(number)" [x @ (Value::Float(_) | Value::Int(_))] => number(x);
}

/// Rounds half away from zero, as `round(x)` does. Negative `digits` round to tens, hundreds and so on.
fn round(x: f64, digits: i64) -> f64 {
    let scale = 10_f64.powi(digits.unsigned_abs().min(308) as i32);
    match digits {
        ..0 => (x / scale).round() * scale,
        // From here on a float has no fraction left to round.
        _ if (x * scale).abs() >= 2_f64.powi(52) => x,
        _ => (x * scale).round() / scale,
    }
}
