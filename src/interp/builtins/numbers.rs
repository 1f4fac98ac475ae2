//! Maths. A function of floats also takes integers.

use crate::value::Value;

macro_rules! maths {
    ($([$($name:literal),+] $function:expr;)*) => {
        builtins! { args, cx;
            $(reads [$($name),+] [x @ (Value::Float(_) | Value::Int(_))] => $function(number(x));)*
            reads ["atan"] [y, x] if are_numbers(y, x) => number(y).atan2(number(x));
            reads ["hypot"] [x, y] if are_numbers(x, y) => number(x).hypot(number(y));
            reads ["log"] [x, base] if are_numbers(x, base) => number(x).log(number(base));
            reads ["round"] [x @ (Value::Float(_) | Value::Int(_)), Value::Int(digits)] => round(number(x), *digits);
            reads ["abs"] [Value::Float(x)] => x.abs();
            reads ["abs"] [Value::Int(n @ -0x7fff_ffff_ffff_ffff..)] => n.abs();
            reads ["to_float"] [x @ (Value::Float(_) | Value::Int(_))] => number(x);
            reads ["max"] [Value::Int(a), Value::Int(b)] => *a.max(b);
            reads ["min"] [Value::Int(a), Value::Int(b)] => *a.min(b);
            reads ["max"] [a, b] if are_numbers(a, b) => if number(a) >= number(b) { number(a) } else { number(b) };
            reads ["min"] [a, b] if are_numbers(a, b) => if number(a) <= number(b) { number(a) } else { number(b) };
        }
    };
}

maths! {
    ["sin"] f64::sin; ["cos"] f64::cos; ["tan"] f64::tan;
    ["sinh"] f64::sinh; ["cosh"] f64::cosh; ["tanh"] f64::tanh;
    ["asin"] f64::asin; ["acos"] f64::acos; ["atan"] f64::atan;
    ["asinh"] f64::asinh; ["acosh"] f64::acosh; ["atanh"] f64::atanh;
    ["to_radians"] f64::to_radians; ["to_degrees"] f64::to_degrees;
    ["sqrt"] f64::sqrt; ["exp"] f64::exp; ["ln"] f64::ln; ["log"] f64::log10;
    ["floor", "get$floor"] f64::floor; ["ceiling", "get$ceiling"] f64::ceil; ["round", "get$round"] f64::round;
    ["int", "get$int"] f64::trunc; ["fraction", "get$fraction"] f64::fract;
    ["is_nan", "get$is_nan"] f64::is_nan; ["is_finite", "get$is_finite"] f64::is_finite;
    ["is_infinite", "get$is_infinite"] f64::is_infinite;
}

#[inline]
fn number(value: &Value) -> f64 {
    value.as_number().unwrap_or(f64::NAN)
}

fn are_numbers(a: &Value, b: &Value) -> bool {
    a.as_number().and(b.as_number()).is_some()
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
