//! Values as text, by Python's format specifications, and text as lines.

use super::BuiltinContext;
use crate::error::{Error, Result};
use crate::limits::Meter;
use crate::value::{Array, Style, Text, VALUE_BYTES, Value};

/// The most digits that a number can be asked for.
const MAX_PRECISION: usize = 1000;
/// The fuel that writing a number costs, apart from its digits.
const NUMBER_STEPS: usize = 32;

builtins! { Added, args, cx;
    /// The text, `count` times over.
    reads "string.repeat(count)" [Value::Text(text), count @ (Value::Int(_) | Value::Float(_))] => {
        repeat(text, count, cx.meter)?
    };
    /// A copy without the white space at its start.
    reads "string.trim_start()" [Value::Text(text)] => {
        cx.meter.reserve(text.len())?;
        text.trim_start()
    };
    /// A copy without the white space at its end.
    reads "string.trim_end()" [Value::Text(text)] => {
        cx.meter.reserve(text.len())?;
        text.trim_end()
    };
    /// The character with this Unicode code point. `to_int` is the way back.
    reads "to_char(code)" [Value::Int(code)] => {
        let character = u32::try_from(*code).ok().and_then(char::from_u32);
        character.ok_or_else(|| Error::bad_argument(format!("no character has the code {code}")))?
    };
    /// A number or any other value as text, by one of Python's specs: ",.2f" for decimals and
    /// thousands, ".1%", "03d", "x", or ">8", "<8" and "^8" to pad and align.
    reads "format(value, spec)" [value, Value::Text(spec)] => format(value, spec, cx)?;
    /// A number as text, with this many decimals.
    reads "number.to_fixed(digits)" [x @ (Value::Int(_) | Value::Float(_)), Value::Int(digits)] => {
        if !(0..=MAX_PRECISION as i64).contains(digits) {
            let message = format!("the digits must be from 0 to {MAX_PRECISION}, and are {digits}");
            return Err(Error::bad_argument(message).with_hint("`round(x, -2)` rounds to hundreds"));
        }
        format(x, &format!(".{digits}f").into(), cx)?
    };
    /// The lines, without their LF or CRLF. A last line break starts no further line.
    reads "string.lines()" [Value::Text(text)] => lines(text, cx.meter)?;
}

fn lines(text: &str, meter: &mut Meter) -> Result<Array> {
    let mut lines = Array::new();
    for line in text.strip_prefix('\u{feff}').unwrap_or(text).lines() {
        meter.grow(VALUE_BYTES + line.len())?;
        lines.push(line.into());
    }
    Ok(lines)
}

/// `[[fill]align][sign][z][#][0][width][grouping][.precision][type]`
#[derive(Default)]
struct Spec {
    fill: Option<char>,
    align: Option<char>,
    sign: Option<char>,
    /// Whether a number that rounds to zero loses its minus.
    unsigned_zero: bool,
    /// Whether a radix has its prefix, and a float always its point.
    alternate: bool,
    pads_with_zeros: bool,
    width: usize,
    grouping: Option<char>,
    precision: Option<usize>,
    kind: Option<char>,
}

/// What is left of a spec while it is read.
struct SpecReader<'a>(&'a str);

impl SpecReader<'_> {
    fn one_of(&mut self, options: &str) -> Option<char> {
        let first = self.0.chars().next().filter(|&c| options.contains(c))?;
        self.0 = &self.0[first.len_utf8()..];
        Some(first)
    }

    fn number(&mut self) -> Option<usize> {
        let len = self.0.bytes().take_while(u8::is_ascii_digit).count();
        let number = self.0[..len].parse().ok()?;
        self.0 = &self.0[len..];
        Some(number)
    }
}

impl Spec {
    fn parse(text: &str) -> Option<Self> {
        const ALIGNMENTS: &str = "<>^=";
        let mut spec = Self::default();
        let mut reader = SpecReader(text);
        let mut chars = text.chars();
        let first = chars.next();
        if chars.as_str().starts_with(|c| ALIGNMENTS.contains(c)) {
            spec.fill = first;
            reader.0 = chars.as_str();
        }
        spec.align = reader.one_of(ALIGNMENTS);
        spec.sign = reader.one_of("+- ");
        spec.unsigned_zero = reader.one_of("z").is_some();
        spec.alternate = reader.one_of("#").is_some();
        spec.pads_with_zeros = reader.one_of("0").is_some();
        spec.width = reader.number().unwrap_or(0);
        spec.grouping = reader.one_of(",_");
        if reader.one_of(".").is_some() {
            spec.precision = Some(reader.number()?);
        }
        spec.kind = reader.one_of("sdnbcoxXeEfFgG%");
        reader.0.is_empty().then_some(spec)
    }

    fn fill(&self) -> char {
        let usual = if self.pads_with_zeros { '0' } else { ' ' };
        self.fill.unwrap_or(usual)
    }

    fn is_for_text(&self) -> bool {
        matches!(self.kind, None | Some('s'))
            && self.sign.or(self.grouping).is_none()
            && self.align != Some('=')
            && !self.alternate
    }
}

/// A number in the parts between which padding and separators go.
struct Numeral {
    is_negative: bool,
    radix_prefix: &'static str,
    whole_digits: String,
    /// The point, the fraction, the exponent or the percent sign, or all of `inf` and `nan`.
    tail: String,
}

fn format(value: &Value, spec_text: &Text, cx: &mut BuiltinContext) -> Result<String> {
    cx.meter.burn(NUMBER_STEPS + spec_text.len())?;
    let spec = Spec::parse(spec_text).ok_or_else(|| {
        Error::bad_argument(format!("{spec_text:?} is no format spec")).with_hint(
            "the value comes first, then a bare spec: `format(x, \",.2f\")`; \
             put it into other text between backticks: `total: ${format(x, \">8\")}`",
        )
    })?;
    let unfit = || {
        let hint = match value {
            Value::Float(_) => "a float takes `f`, `e`, `g` or `%`, as in \".0f\"",
            Value::Int(_) => "an integer with decimals takes `f`, as in \".2f\"",
            _ => {
                "only a number takes it: read one with `parse_float(text)`, or supply one with `x ?? 0`"
            }
        };
        let value = value.preview(60);
        Error::bad_argument(format!("the spec {spec_text:?} does not fit {value}")).with_hint(hint)
    };
    // The digits or the padding are copied twice, and a character may have four bytes.
    cx.meter
        .reserve_each(spec.width, 3 * spec.fill().len_utf8())?;
    let numeral = match *value {
        Value::Int(code) if spec.kind == Some('c') => {
            let c = u32::try_from(code).ok().and_then(char::from_u32);
            return Ok(pad("", &c.ok_or_else(unfit)?.to_string(), &spec, '>'));
        }
        Value::Int(_) | Value::Float(_) if spec.precision > Some(MAX_PRECISION) => {
            let message = format!("a number can have at most {MAX_PRECISION} decimals");
            return Err(Error::bad_argument(message));
        }
        Value::Int(n) => integer_numeral(n, &spec).ok_or_else(unfit)?,
        Value::Float(x) => float_numeral(x, &spec).ok_or_else(unfit)?,
        _ if spec.is_for_text() => {
            let text = cx.language.natives.to_text(value, Style::Plain, cx.meter)?;
            cx.meter.reserve(text.len())?;
            let kept = text.slice(0, spec.precision.unwrap_or(usize::MAX));
            return Ok(pad("", kept, &spec, '<'));
        }
        _ => return Err(unfit()),
    };
    cx.meter
        .burn(4 * (numeral.whole_digits.len() + numeral.tail.len()))?;
    write_numeral(numeral, &spec, cx.meter)
}

fn integer_numeral(n: i64, spec: &Spec) -> Option<Numeral> {
    let magnitude = n.unsigned_abs();
    let (radix_prefix, whole_digits) = match spec.kind {
        None | Some('d' | 'n') => ("", magnitude.to_string()),
        Some('b') => ("0b", format!("{magnitude:b}")),
        Some('o') => ("0o", format!("{magnitude:o}")),
        Some('x') => ("0x", format!("{magnitude:x}")),
        Some('X') => ("0X", format!("{magnitude:X}")),
        _ => return float_numeral(n as f64, spec),
    };
    spec.precision.is_none().then(|| Numeral {
        is_negative: n < 0,
        radix_prefix: if spec.alternate { radix_prefix } else { "" },
        whole_digits,
        tail: String::new(),
    })
}

fn float_numeral(x: f64, spec: &Spec) -> Option<Numeral> {
    let is_percent = spec.kind == Some('%');
    let magnitude = if is_percent { x.abs() * 100.0 } else { x.abs() };
    let precision = spec.precision.unwrap_or(6);
    let mut text = match spec.kind.map(|kind| kind.to_ascii_lowercase()) {
        Some('s' | 'd' | 'b' | 'c' | 'o' | 'x') => return None,
        _ if magnitude.is_nan() => "nan".into(),
        _ if magnitude.is_infinite() => "inf".into(),
        Some('f' | '%') => with_point(format!("{magnitude:.precision$}"), spec),
        Some('e') => {
            let (mantissa, exponent) = scientific(magnitude, Some(precision));
            format!("{}e{exponent:+03}", with_point(mantissa, spec))
        }
        _ => general(magnitude, spec),
    };
    if spec.kind.is_some_and(|kind| kind.is_ascii_uppercase()) {
        text.make_ascii_uppercase();
    }
    let mantissa = text.split(['e', 'E']).next().unwrap_or_default();
    let is_zero = mantissa.bytes().all(|byte| matches!(byte, b'0' | b'.'));
    if is_percent {
        text.push('%');
    }
    let tail = text.split_off(text.bytes().take_while(u8::is_ascii_digit).count());
    Some(Numeral {
        is_negative: x.is_sign_negative() && !x.is_nan() && !(is_zero && spec.unsigned_zero),
        radix_prefix: "",
        whole_digits: text,
        tail,
    })
}

/// The mantissa and the exponent. Without `decimals`, the fewest digits that tell `x` apart.
fn scientific(x: f64, decimals: Option<usize>) -> (String, i32) {
    let text = match decimals {
        Some(decimals) => format!("{x:.decimals$e}"),
        None => format!("{x:e}"),
    };
    let (mantissa, exponent) = text.split_once('e').unwrap_or_default();
    (mantissa.into(), exponent.parse().unwrap_or_default())
}

/// The type `g`, or no type: fixed or scientific by the size of `x`, without trailing zeros.
fn general(x: f64, spec: &Spec) -> String {
    let is_untyped = spec.kind.is_none();
    let digits = match spec.precision {
        None if is_untyped => None,
        precision => Some(precision.unwrap_or(6).max(1)),
    };
    let (mantissa, exponent) = scientific(x, digits.map(|digits| digits - 1));
    let finish = |mut text: String| {
        if !spec.alternate && text.contains('.') {
            text.truncate(text.trim_end_matches('0').trim_end_matches('.').len());
        }
        with_point(text, spec)
    };
    // Without a type, a fixed number keeps one digit for after its point.
    let fixed_below = digits.map_or(16, |digits| digits as i32 - i32::from(is_untyped));
    if !(-4..fixed_below).contains(&exponent) {
        return format!("{}e{exponent:+03}", finish(mantissa));
    }
    let mut text = finish(match digits {
        Some(digits) => format!("{x:.*}", (digits as i32 - 1 - exponent) as usize),
        None => x.to_string(),
    });
    if is_untyped && !text.trim_end_matches('.').contains('.') {
        text = format!("{}.0", text.trim_end_matches('.'));
    }
    text
}

fn with_point(mut digits: String, spec: &Spec) -> String {
    if spec.alternate && !digits.contains('.') {
        digits.push('.');
    }
    digits
}

fn write_numeral(numeral: Numeral, spec: &Spec, meter: &mut Meter) -> Result<String> {
    let sign = match spec.sign {
        _ if numeral.is_negative => "-",
        Some('+') => "+",
        Some(' ') => " ",
        _ => "",
    };
    let head = format!("{sign}{}", numeral.radix_prefix);
    let usual_align = if spec.pads_with_zeros { '=' } else { '>' };
    let mut digits = numeral.whole_digits;
    if let Some(separator) = spec.grouping.filter(|_| !digits.is_empty()) {
        // Leading zeros are grouped like any other digits.
        let fills_with_digits = spec.fill() == '0' && spec.align.unwrap_or(usual_align) == '=';
        let width = if fills_with_digits {
            spec.width.saturating_sub(head.len() + numeral.tail.len())
        } else {
            0
        };
        let is_decimal = !matches!(spec.kind, Some('b' | 'o' | 'x' | 'X'));
        let group = if is_decimal { 3 } else { 4 };
        digits = grouped(&digits, separator, group, width, meter)?;
    }
    Ok(pad(
        &head,
        &(digits + numeral.tail.as_str()),
        spec,
        usual_align,
    ))
}

/// `digits` in groups, after as many zeros as make it at least `width` long.
fn grouped(
    digits: &str,
    separator: char,
    group: usize,
    width: usize,
    meter: &mut Meter,
) -> Result<String> {
    let count = digits
        .len()
        .max(width - width.saturating_sub(1) / (group + 1));
    let zeros = std::iter::repeat_n('0', count - digits.len());
    let mut text = String::new();
    for (at, digit) in zeros.chain(digits.chars()).enumerate() {
        if at > 0 && (count - at).is_multiple_of(group) {
            meter.burn(1)?;
            text.push(separator);
        }
        text.push(digit);
    }
    Ok(text)
}

/// `head` and `body`, filled to the spec's width. The alignment `=` fills between them.
fn pad(head: &str, body: &str, spec: &Spec, usual_align: char) -> String {
    let missing = spec.width.saturating_sub(head.len() + body.chars().count());
    let fill = |count: usize| spec.fill().to_string().repeat(count);
    let (before, between, after) = match spec.align.unwrap_or(usual_align) {
        '<' => (0, 0, missing),
        '^' => (missing / 2, 0, missing - missing / 2),
        '=' => (0, missing, 0),
        _ => (missing, 0, 0),
    };
    [&fill(before), head, &fill(between), body, &fill(after)].concat()
}

/// `round` and `floor` give floats, so a float serves as a count if it is whole.
fn repeat(text: &str, count: &Value, meter: &mut Meter) -> Result<String> {
    let Some(times) = count.as_number().filter(|times| times.fract() == 0.0) else {
        let message = format!("text cannot be repeated {count:?} times");
        return Err(Error::bad_argument(message).with_hint("round the count first"));
    };
    let times = if text.is_empty() { 0 } else { times as usize };
    meter.reserve_each(text.len(), times)?;
    Ok(text.repeat(times))
}
