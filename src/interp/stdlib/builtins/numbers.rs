//! Rhai's maths. A function of floats also takes integers.

use crate::value::Value;

builtins! { Rhai, args, cx;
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
