//! Rhai's maths. A function of floats also takes integers.

use crate::value::Value;

builtins! { Rhai, args, cx;
    /// The sine of an angle in radians.
    reads "sin(x)" [x @ (Value::Float(_) | Value::Int(_))] => number(x).sin();
    /// The cosine of an angle in radians.
    reads "cos(x)" [x @ (Value::Float(_) | Value::Int(_))] => number(x).cos();
    /// The tangent of an angle in radians.
    reads "tan(x)" [x @ (Value::Float(_) | Value::Int(_))] => number(x).tan();
    /// The hyperbolic sine.
    reads "sinh(x)" [x @ (Value::Float(_) | Value::Int(_))] => number(x).sinh();
    /// The hyperbolic cosine.
    reads "cosh(x)" [x @ (Value::Float(_) | Value::Int(_))] => number(x).cosh();
    /// The hyperbolic tangent.
    reads "tanh(x)" [x @ (Value::Float(_) | Value::Int(_))] => number(x).tanh();
    /// The arc sine, in radians.
    reads "asin(x)" [x @ (Value::Float(_) | Value::Int(_))] => number(x).asin();
    /// The arc cosine, in radians.
    reads "acos(x)" [x @ (Value::Float(_) | Value::Int(_))] => number(x).acos();
    /// The arc tangent, in radians.
    reads "atan(x)" [x @ (Value::Float(_) | Value::Int(_))] => number(x).atan();
    /// The inverse hyperbolic sine.
    reads "asinh(x)" [x @ (Value::Float(_) | Value::Int(_))] => number(x).asinh();
    /// The inverse hyperbolic cosine.
    reads "acosh(x)" [x @ (Value::Float(_) | Value::Int(_))] => number(x).acosh();
    /// The inverse hyperbolic tangent.
    reads "atanh(x)" [x @ (Value::Float(_) | Value::Int(_))] => number(x).atanh();
    /// Degrees as radians.
    reads "to_radians(x)" [x @ (Value::Float(_) | Value::Int(_))] => number(x).to_radians();
    /// Radians as degrees.
    reads "to_degrees(x)" [x @ (Value::Float(_) | Value::Int(_))] => number(x).to_degrees();
    /// The square root.
    reads "sqrt(x)" [x @ (Value::Float(_) | Value::Int(_))] => number(x).sqrt();
    /// e to the power of `x`.
    reads "exp(x)" [x @ (Value::Float(_) | Value::Int(_))] => number(x).exp();
    /// The natural logarithm.
    reads "ln(x)" [x @ (Value::Float(_) | Value::Int(_))] => number(x).ln();
    /// The logarithm to base 10.
    reads "log(x)" [x @ (Value::Float(_) | Value::Int(_))] => number(x).log10();
    /// `x` rounded down, as a float.
    property "floor(x)" [x @ (Value::Float(_) | Value::Int(_))] => number(x).floor();
    /// `x` rounded up, as a float.
    property "ceiling(x)" [x @ (Value::Float(_) | Value::Int(_))] => number(x).ceil();
    /// The nearest whole number, as a float. Halves round away from zero.
    property "round(x)" [x @ (Value::Float(_) | Value::Int(_))] => number(x).round();
    /// The whole part, as a float.
    property "int(x)" [x @ (Value::Float(_) | Value::Int(_))] => number(x).trunc();
    /// The part after the decimal point.
    property "fraction(x)" [x @ (Value::Float(_) | Value::Int(_))] => number(x).fract();
    /// Whether it is not a number.
    property "is_nan(x)" [x @ (Value::Float(_) | Value::Int(_))] => number(x).is_nan();
    /// Whether it is neither infinite nor NaN.
    property "is_finite(x)" [x @ (Value::Float(_) | Value::Int(_))] => number(x).is_finite();
    /// Whether it is infinite.
    property "is_infinite(x)" [x @ (Value::Float(_) | Value::Int(_))] => number(x).is_infinite();
    /// The angle of the point (x, y), in radians.
    reads "atan(y, x)" [y, x] if are_numbers(y, x) => number(y).atan2(number(x));
    /// The distance of the point (x, y) from the origin.
    reads "hypot(x, y)" [x, y] if are_numbers(x, y) => number(x).hypot(number(y));
    /// The logarithm to this base.
    reads "log(x, base)" [x, base] if are_numbers(x, base) => number(x).log(number(base));
    /// The absolute value of a float.
    reads "abs(x)" [Value::Float(x)] => x.abs();
    /// The absolute value of an integer.
    reads "abs(n)" [Value::Int(n @ -0x7fff_ffff_ffff_ffff..)] => n.abs();
    /// A number as a float.
    reads "to_float(n)" [x @ (Value::Float(_) | Value::Int(_))] => number(x);
    /// A float without its fraction, or a character's code, as an integer.
    reads "to_int(x)" [x @ (Value::Float(_) | Value::Int(_) | Value::Char(_))] => match *x {
        Value::Int(n) => n.into(),
        Value::Char(c) => i64::from(u32::from(c)).into(),
        Value::Float(x) if x.abs() < i64::MAX as f64 => (x as i64).into(),
        _ => cx.delegate("to_int", args)?,
    };
    /// -1, 0 or 1.
    reads "sign(x)" [x] if x.as_number().is_some_and(|x| !x.is_nan()) => {
        i64::from(number(x) > 0.0) - i64::from(number(x) < 0.0)
    };
    /// Whether the number is zero.
    property "is_zero(x)" [x @ (Value::Float(_) | Value::Int(_))] => number(x) == 0.0;
    /// Whether the integer is odd.
    property "is_odd(n)" [Value::Int(n)] => *n % 2 != 0;
    /// Whether the integer is even.
    property "is_even(n)" [Value::Int(n)] => *n % 2 == 0;
    /// The number pi.
    reads "PI()" [] => std::f64::consts::PI;
    /// Euler's number.
    reads "E()" [] => std::f64::consts::E;
    /// The larger of two integers.
    reads "max(m, n)" [Value::Int(a), Value::Int(b)] => *a.max(b);
    /// The smaller of two integers.
    reads "min(m, n)" [Value::Int(a), Value::Int(b)] => *a.min(b);
    /// The larger of two numbers, as a float.
    reads "max(x, y)" [a, b] if are_numbers(a, b) => if number(a) >= number(b) { number(a) } else { number(b) };
    /// The smaller of two numbers, as a float.
    reads "min(x, y)" [a, b] if are_numbers(a, b) => if number(a) <= number(b) { number(a) } else { number(b) };
}

#[inline]
pub(super) fn number(value: &Value) -> f64 {
    value.as_number().unwrap_or(f64::NAN)
}

fn are_numbers(a: &Value, b: &Value) -> bool {
    a.as_number().and(b.as_number()).is_some()
}
