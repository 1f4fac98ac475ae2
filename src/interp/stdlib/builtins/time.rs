//! `time::`, dates and times as Unix seconds. The zones are bundled, so no machine's setting counts.

use jiff::fmt::rfc2822;
use jiff::fmt::strtime::{self, BrokenDownTime, PosixCustom};
use jiff::fmt::temporal::{DateTimeParser, Pieces};
use jiff::tz::TimeZone;
use jiff::{Span, Timestamp, ZonedDateTime};

use crate::error::{Error, Result};
use crate::limits::Meter;
use crate::value::{Quoted, Text, Value, fields};

/// No date, format, span or zone is longer.
const MAX_TEXT_BYTES: usize = 1000;
/// The fuel that a call costs.
const CALL_STEPS: usize = 64;
/// Like Python, it goes by the date where the weekday disagrees.
static MAIL_DATES: rfc2822::DateTimeParser = rfc2822::DateTimeParser::new().relaxed_weekday(true);

builtins! { Added, args, cx;
    /// A date or time as Unix seconds. It reads ISO 8601 and RFC 2822, or a strptime format such as
    /// "%d/%m/%Y". Text without a zone is in `zone`, or else UTC.
    reads "time::parse(text, format?, zone?)" [Value::Text(text), rest @ ..] if rest.len() <= 2 => {
        let text = short_text(text, "date", cx.meter)?;
        let format = optional_text(rest.first(), "format", cx.meter)?;
        seconds_of(parse(text.trim(), format, zone(rest.get(1), cx.meter)?)?)
    };
    /// Unix seconds as a date in ISO 8601, or in a strftime format such as "%Y-%m-%d %H:%M". The
    /// time zone is UTC, a name such as "Asia/Tokyo", or an offset such as "+02:00".
    reads "time::format(seconds, format?, zone?)" [seconds, rest @ ..] if rest.len() <= 2 => {
        let format = optional_text(rest.first(), "format", cx.meter)?;
        format_time(&zoned(seconds, rest.get(1), cx.meter)?, format)?
    };
    /// Unix seconds, later by a duration such as "1 month", "2 days 3 hours" or "-1 week". Days and
    /// months follow the calendar of `zone`.
    reads "time::add(seconds, span, zone?)" [seconds, Value::Text(span), rest @ ..] if rest.len() <= 1 => {
        let span = short_text(span, "span", cx.meter)?;
        seconds_of(add(&zoned(seconds, rest.first(), cx.meter)?, span)?)
    };
    /// The date of Unix seconds, as `#{year, month, day, hour, minute, second, weekday}`. Monday is 1.
    reads "time::parts(seconds, zone?)" [seconds, rest @ ..] if rest.len() <= 1 => {
        parts(&zoned(seconds, rest.first(), cx.meter)?)
    };
}

fn short_text<'a>(text: &'a Text, what: &str, meter: &mut Meter) -> Result<&'a str> {
    if text.len() > MAX_TEXT_BYTES {
        let message = format!("the {what} has more than {MAX_TEXT_BYTES} bytes");
        return Err(Error::bad_argument(message).with_hint("pass only that part of the text"));
    }
    meter.burn(CALL_STEPS + text.len())?;
    Ok(text)
}

/// An argument that may be left out, or be `()`.
fn optional_text<'a>(
    given: Option<&'a Value>,
    what: &str,
    meter: &mut Meter,
) -> Result<Option<&'a str>> {
    match given {
        None | Some(Value::Unit) => Ok(None),
        Some(Value::Text(text)) => short_text(text, what, meter).map(Some),
        Some(other) => Err(Error::bad_argument(format!(
            "the {what} must be a string, and is {}",
            other.preview(60)
        ))),
    }
}

fn zone(given: Option<&Value>, meter: &mut Meter) -> Result<TimeZone> {
    let zone = match optional_text(given, "zone", meter)? {
        None | Some("Z") => return Ok(TimeZone::UTC),
        Some(offset) if offset.starts_with(['+', '-']) => {
            DateTimeParser::new().parse_time_zone(offset)
        }
        Some(name) => TimeZone::get(name),
    };
    zone.map_err(|_| {
        let given = given.map(|given| given.preview(60)).unwrap_or_default();
        Error::bad_argument(format!("there is no time zone {given}"))
            .with_hint("give a name such as \"Europe/Paris\", or an offset such as \"+02:00\"")
    })
}

fn zoned(seconds: &Value, given_zone: Option<&Value>, meter: &mut Meter) -> Result<ZonedDateTime> {
    meter.burn(CALL_STEPS)?;
    Ok(timestamp(seconds)?.to_zoned_datetime(zone(given_zone, meter)?))
}

fn timestamp(seconds: &Value) -> Result<Timestamp> {
    let timestamp = match *seconds {
        Value::Int(seconds) => Timestamp::from_second(seconds).ok(),
        // A float holds today's times to about a microsecond, and further digits would be noise.
        Value::Float(seconds) if seconds.is_finite() => {
            let whole = (seconds.trunc() as i64).saturating_mul(1_000_000);
            let fraction = (seconds.fract() * 1e6).round() as i64;
            Timestamp::from_microsecond(whole.saturating_add(fraction)).ok()
        }
        _ => {
            return Err(Error::bad_argument(format!(
                "a time must be a number of seconds since 1970, and is {}",
                seconds.preview(60)
            ))
            .with_hint("`time::parse(text)` gives the seconds of a date"));
        }
    };
    timestamp.ok_or_else(|| {
        Error::bad_argument(format!(
            "{} seconds since 1970 lie beyond the years -9999 to 9999",
            seconds.preview(60)
        ))
        .with_hint("if they are milliseconds, divide them by 1000")
    })
}

/// An integer, unless the time has a fraction of a second.
fn seconds_of(timestamp: Timestamp) -> Value {
    match timestamp.subsec_nanosecond() {
        0 => timestamp.as_second().into(),
        nanoseconds => (timestamp.as_second() as f64 + f64::from(nanoseconds) / 1e9).into(),
    }
}

type Parsed = std::result::Result<Timestamp, jiff::Error>;

fn parse(text: &str, format: Option<&str>, zone: TimeZone) -> Result<Timestamp> {
    let Some(format) = format else {
        return parse_standard(text, &zone).map_err(|error| {
            Error::bad_argument(format!(
                "{} is no date in ISO 8601 or RFC 2822: {error}",
                Quoted(text)
            ))
            .with_hint("for another form, give its format: `time::parse(text, \"%d/%m/%Y %H:%M\")`")
        });
    };
    parse_with_format(text, format.trim(), &zone).map_err(|error| {
        Error::bad_argument(format!(
            "{} is no date in the format {}: {error}",
            Quoted(text),
            Quoted(format)
        ))
        .with_hint(DIRECTIVES)
    })
}

const DIRECTIVES: &str = "a format has strftime's directives, as in \"%Y-%m-%d %H:%M:%S %z\"";

fn parse_standard(text: &str, zone: &TimeZone) -> Parsed {
    let error = match parse_iso(text, zone) {
        Ok(timestamp) => return Ok(timestamp),
        Err(error) => error,
    };
    // What ISO 8601 has beyond calendar dates, and a space before the zone as git and SQL write it.
    let format = match text.as_bytes() {
        [_, _, _, _, b'-', _, _] => "%Y-%m",
        [_, _, _, _, b'-', b'0'..=b'3', b'0'..=b'9', b'0'..=b'9'] => "%Y-%j",
        [_, _, _, _, b'-', b'W', ..] => "%G-W%V-%u",
        [_, _, _, _, b'-', ..] => "%F %T%.f %z",
        _ if text.contains(' ') => return MAIL_DATES.parse_timestamp(text),
        _ => return Err(error),
    };
    parse_with_format(text, format, zone).map_err(|_| error)
}

fn parse_iso(text: &str, zone: &TimeZone) -> Parsed {
    let pieces = Pieces::parse(text)?;
    let civil = pieces.date().to_datetime(pieces.time().unwrap_or_default());
    match (pieces.to_numeric_offset(), pieces.to_time_zone()?) {
        (Some(offset), _) => offset.to_timestamp(civil),
        (None, Some(own_zone)) => own_zone.to_timestamp(civil),
        (None, None) => zone.to_timestamp(civil),
    }
}

fn parse_with_format(text: &str, format: &str, zone: &TimeZone) -> Parsed {
    let error = match strtime::parse(format, text) {
        Ok(fields) => return resolve(fields, text, zone),
        Err(error) => error,
    };
    // As in C and Python, `%z` and `%Z` each read more than one spelling of a zone.
    for spelling in ["%:z", "Z", "UTC", "GMT", "%Q"] {
        let respelled = respell(format, |directive| {
            matches!(directive, 'z' | 'Z').then_some(spelling)
        });
        // An abbreviation such as IST names several zones, even where the database has it as one.
        if let Ok(fields) = strtime::parse(respelled, text)
            && fields
                .iana_time_zone()
                .is_none_or(|name| name.contains('/'))
        {
            return resolve(fields, text, &TimeZone::UTC);
        }
    }
    Err(error)
}

/// The time that parsed fields mean. What they leave out is taken from the start of 1970.
fn resolve(mut fields: BrokenDownTime, text: &str, zone: &TimeZone) -> Parsed {
    if let Some(timestamp) = fields.timestamp() {
        return Ok(timestamp);
    }
    // `%Y` would read the 24 of "1/2/24" as a year of antiquity.
    if let Some(year @ 0..1000) = fields.year()
        && !text.contains(&format!("{year:04}"))
    {
        let why = format_args!("`%Y` takes four digits, and `%y` two");
        return Err(jiff::Error::from_args(why));
    }
    let week = fields
        .iso_week()
        .or(fields.sunday_based_week())
        .or(fields.monday_based_week());
    if fields.iso_week_year().is_none() {
        fields.set_year(fields.year().or(Some(1970)))?;
    }
    if week.is_none() && fields.day_of_year().is_none() {
        fields.set_month(fields.month().or(Some(1)))?;
        fields.set_day(fields.day().or(Some(1)))?;
        fields.set_weekday(None);
    }
    if fields.hour().is_none() {
        fields.set_hour(Some(0))?;
    }
    fields.set_minute(fields.minute().or(Some(0)))?;
    if fields.offset().is_some() || fields.iana_time_zone().is_some() {
        return Ok(fields.to_zoned_datetime()?.timestamp());
    }
    zone.to_timestamp(fields.to_datetime()?)
}

/// `format`, with what `replacement` gives in the place of a directive such as `%z`.
fn respell(format: &str, replacement: impl Fn(char) -> Option<&'static str>) -> String {
    let mut respelled = String::new();
    let mut chars = format.chars();
    while let Some(c) = chars.next() {
        let directive = if c == '%' { chars.next() } else { None };
        match directive.and_then(&replacement) {
            Some(spelling) => respelled.push_str(spelling),
            None => respelled.extend([c].into_iter().chain(directive)),
        }
    }
    respelled
}

fn format_time(time: &ZonedDateTime, format: Option<&str>) -> Result<String> {
    let Some(format) = format else {
        if time.offset().is_zero() {
            return Ok(time.timestamp().to_string());
        }
        return Ok(time
            .timestamp()
            .display_with_offset(time.offset())
            .to_string());
    };
    let malformed = |why: &dyn std::fmt::Display| {
        Error::bad_argument(format!("the format {format:?} is malformed: {why}"))
            .with_hint(DIRECTIVES)
    };
    // "YYYY-MM-DD", or a zone in the place of the format, would be given back as it is.
    if !format.contains('%') {
        return Err(malformed(&"it has no `%`"));
    }
    // Python's `%f` always has six digits.
    let respelled = respell(format, |directive| (directive == 'f').then_some("%6f"));
    let config = strtime::Config::new().custom(PosixCustom::new());
    BrokenDownTime::from(time)
        .to_string_with_config(&config, respelled)
        .map_err(|error| malformed(&error))
}

fn add(time: &ZonedDateTime, span: &str) -> Result<Timestamp> {
    let parsed: Span = span.trim().parse().map_err(|error| {
        Error::bad_argument(format!("{span:?} is no span of time: {error}"))
            .with_hint("write it as \"1 month\", \"2 days 3 hours\" or \"-1 week\"")
    })?;
    match time.checked_add(parsed) {
        Ok(sum) => Ok(sum.timestamp()),
        Err(_) => Err(Error::bad_argument(format!(
            "adding {span:?} leaves the years -9999 to 9999"
        ))),
    }
}

fn parts(time: &ZonedDateTime) -> Value {
    fields! {
        "year" => i64::from(time.year()),
        "month" => i64::from(time.month()),
        "day" => i64::from(time.day()),
        "hour" => i64::from(time.hour()),
        "minute" => i64::from(time.minute()),
        "second" => i64::from(time.second()),
        "weekday" => i64::from(time.weekday().to_monday_one_offset()),
    }
}
