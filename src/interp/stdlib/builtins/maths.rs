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
    /// The natural logarithm of the gamma function's size. `ln_gamma(n + 1)` is that of n factorial.
    reads "ln_gamma(x)" [x @ (Value::Float(_) | Value::Int(_))] => libm::lgamma(number(x));
    /// The error function.
    reads "erf(x)" [x @ (Value::Float(_) | Value::Int(_))] => libm::erf(number(x));
    /// The sigmoid `1 / (1 + exp(-x))`, which is the inverse of the logit.
    reads "logistic(x)" [x @ (Value::Float(_) | Value::Int(_))] => logistic(number(x));
}

/// Never takes `exp` of a large number, so the far left tail is not rounded to zero.
fn logistic(x: f64) -> f64 {
    let small = (-x.abs()).exp();
    let numerator = if x < 0.0 { small } else { 1.0 };
    numerator / (1.0 + small)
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
