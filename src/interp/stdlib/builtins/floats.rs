//! The functions from one float to another. Each also takes an integer.

use super::Builtin;
use super::numbers::number;
use crate::value::Value;

/// Like `builtins!`, with a Rust function in place of the pattern and the value.
macro_rules! float_functions {
    ($origin:ident, $table:ident; $(
        $(#[doc = $doc:literal])+
        $mode:ident $signature:literal => $function:path;
    )*) => {
        pub(super) static $table: &[Builtin] = &[$(Builtin {
            prototype: prototype!($origin $mode $signature concat!($($doc),+)),
            writes: false,
            accepts: |args| matches!(args, [Value::Float(_) | Value::Int(_)]),
            run: |args, _| Ok(args.first().map(number).map($function).into()),
            of_float: Some($function),
        }),*];
    };
}

float_functions! { Rhai, STANDARD;
    /// The sine of an angle in radians.
    reads "sin(x)" => f64::sin;
    /// The cosine of an angle in radians.
    reads "cos(x)" => f64::cos;
    /// The tangent of an angle in radians.
    reads "tan(x)" => f64::tan;
    /// The hyperbolic sine.
    reads "sinh(x)" => f64::sinh;
    /// The hyperbolic cosine.
    reads "cosh(x)" => f64::cosh;
    /// The hyperbolic tangent.
    reads "tanh(x)" => f64::tanh;
    /// The arc sine, in radians.
    reads "asin(x)" => f64::asin;
    /// The arc cosine, in radians.
    reads "acos(x)" => f64::acos;
    /// The arc tangent, in radians.
    reads "atan(x)" => f64::atan;
    /// The inverse hyperbolic sine.
    reads "asinh(x)" => f64::asinh;
    /// The inverse hyperbolic cosine.
    reads "acosh(x)" => f64::acosh;
    /// The inverse hyperbolic tangent.
    reads "atanh(x)" => f64::atanh;
    /// Degrees as radians.
    reads "to_radians(x)" => f64::to_radians;
    /// Radians as degrees.
    reads "to_degrees(x)" => f64::to_degrees;
    /// The square root.
    reads "sqrt(x)" => f64::sqrt;
    /// e to the power of `x`.
    reads "exp(x)" => f64::exp;
    /// The natural logarithm.
    reads "ln(x)" => f64::ln;
    /// The logarithm to base 10.
    reads "log(x)" => f64::log10;
    /// `x` rounded down, as a float.
    property "floor(x)" => f64::floor;
    /// `x` rounded up, as a float.
    property "ceiling(x)" => f64::ceil;
    /// The nearest whole number, as a float. Halves round away from zero.
    property "round(x)" => f64::round;
    /// The whole part, as a float.
    property "int(x)" => f64::trunc;
    /// The part after the decimal point.
    property "fraction(x)" => f64::fract;
}

float_functions! { Added, ADDED;
    /// The natural logarithm of the gamma function's size. `ln_gamma(n + 1)` is that of n factorial.
    reads "ln_gamma(x)" => libm::lgamma;
    /// The error function.
    reads "erf(x)" => libm::erf;
    /// The sigmoid `1 / (1 + exp(-x))`, which is the inverse of the logit.
    reads "logistic(x)" => logistic;
}

/// Never takes `exp` of a large number, so the far left tail is not rounded to zero.
fn logistic(x: f64) -> f64 {
    let small = (-x.abs()).exp();
    let numerator = if x < 0.0 { small } else { 1.0 };
    numerator / (1.0 + small)
}
