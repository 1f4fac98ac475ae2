//! `time::` and `clock::sleep`.

use crate::common::expect::gives;
use crate::library::all_refused;

#[test]
fn the_standard_forms_need_no_format() {
    for (text, seconds) in [
        ("2024-01-31T23:30:00+01:00", "1706740200"),
        ("2024-01-31T22:30:00Z", "1706740200"),
        (" 2024-01-31 22:30 ", "1706740200"),
        ("20240131T223000Z", "1706740200"),
        ("2024-01-31 23:30:00 +0100", "1706740200"),
        ("2024-01-31 22:30:00 UTC", "1706740200"),
        ("2024-01-31T23:30:00[Europe/Paris]", "1706740200"),
        ("Wed, 31 Jan 2024 17:30:00 -0500", "1706740200"),
        ("Wed, 31 Jan 2024 22:30:00 GMT", "1706740200"),
        ("2024-01-31T22:30:00.25Z", "1706740200.25"),
        ("2024-01-31 22:30:00,250", "1706740200.25"),
        ("1969-12-31T23:59:59.5Z", "-0.5"),
        ("Mon, 31 Jan 2024 22:30:00 GMT", "1706740200"),
        ("2024-02", "1706745600"),
        ("2024-032", "1706745600"),
        ("2024-W05-4", "1706745600"),
    ] {
        gives(&format!("time::parse({text:?})"), seconds);
    }
}

#[test]
fn a_format_reads_what_strptime_reads() {
    for (arguments, seconds) in [
        (
            r#""31/Jan/2024:23:30:00 +0100", "%d/%b/%Y:%H:%M:%S %z""#,
            "1706740200",
        ),
        (
            r#""2024-01-31 23:30+01:00", "%Y-%m-%d %H:%M%z""#,
            "1706740200",
        ),
        (
            r#""2024-01-31 22:30Z", "%Y-%m-%d %H:%M%z", "Asia/Tokyo""#,
            "1706740200",
        ),
        (r#""2024-01-31 22:30 UTC", "%F %R %Z""#, "1706740200"),
        (
            r#""January 31, 2024 10:30 PM", "%B %d, %Y %I:%M %p""#,
            "1706740200",
        ),
        (r#""1706740200", "%s""#, "1706740200"),
        (r#""2/2024", "%m/%Y""#, "1706745600"),
        (r#""Mon Jan  2", "%a %b %d""#, "86400"),
        (r#""2/1/24", "%m/%d/%y""#, "1706745600"),
        (r#""0001-01-01", "%F""#, "-62135596800"),
        (r#""01:02:03", "%H:%M:%S""#, "3723"),
        (r#""02:03", "%M:%S""#, "123"),
        (r#""2024-01-31 23:30", (), "Europe/Paris""#, "1706740200"),
    ] {
        gives(&format!("time::parse({arguments})"), seconds);
    }
}

#[test]
fn times_are_written_in_any_zone() {
    gives(
        r#"let t = 1706740200;
           [time::format(t), time::format(t + 0.1), time::format(t, (), "Asia/Kolkata"), time::format(-1),
            time::format(t, "%A %-d %B %H:%M %Z", "America/New_York"), time::format(t, "%R", "-03:30"),
            time::format(t + 0.25, "%S.%f %%f"), time::format(t, "%c")]"#,
        r#"["2024-01-31T22:30:00Z", "2024-01-31T22:30:00.1Z", "2024-02-01T04:00:00+05:30", "1969-12-31T23:59:59Z",
            "Wednesday 31 January 17:30 EST", "19:00", "00.250000 %f", "Wed Jan 31 22:30:00 2024"]"#,
    );
    gives(
        r#"time::parts(1706740200.9, "Asia/Tokyo")"#,
        r#"{"year": 2024, "month": 2, "day": 1, "hour": 7, "minute": 30, "second": 0, "weekday": 4}"#,
    );
}

#[test]
fn spans_follow_the_calendar() {
    gives(
        r#"let t = time::parse("2024-03-31");
           ["-1 month", "1 year 2 days", "P1M", "2 weeks ago", "+90 minutes"].map(|span| time::format(time::add(t, span), "%F %R"))"#,
        r#"["2024-02-29 00:00", "2025-04-02 00:00", "2024-04-30 00:00", "2024-03-17 00:00", "2024-03-31 01:30"]"#,
    );
    // The clocks of Paris went forward in that night.
    gives(
        r#"let t = time::parse("2024-03-30T12:00+01:00");
           ["1 day", "24 hours"].map(|span| (time::add(t, span, "Europe/Paris") - t) / 3600)"#,
        "[23, 24]",
    );
}

#[test]
fn what_is_no_time_is_refused() {
    all_refused(&[
        r#"time::parse("2023-02-30")"#,
        r#"time::parse("01/02/2024")"#,
        r#"time::parse("")"#,
        r#"time::parse("12/25/99", "%m/%d/%Y")"#,
        r#"time::parse("2024-01-31 22:30 EST", "%F %R %Z")"#,
        r#"time::parse("2024-01-31 and more", "%F")"#,
        r#"time::format("2024-01-31")"#,
        "time::format(1706740200000)",
        "time::format(9223372036854775807)",
        "time::format(1e300)",
        "time::format(-1e300)",
        "time::format(0.0 / 0.0)",
        r#"time::format(0, "YYYY-MM-DD")"#,
        r#"time::format(0, "%")"#,
        r#"time::format(0, "%F", "Mars/Olympus")"#,
        r#"time::add(0, "soon")"#,
        r#"time::add(0, "19000 years")"#,
        "clock::sleep(-1)",
        r#"clock::sleep("1")"#,
    ]);
}

#[test]
fn sleeping_waits_and_needs_the_clock() {
    gives(
        "let start = clock::now(); clock::sleep(0.05);
         [clock::now() - start >= 0.04, code_of(|| world::fork(#{effects: []}).run(|| clock::sleep(0))),
          code_of(|| world::fork(#{limits: #{seconds: 0.01}}).run(|| clock::sleep(1e300)))]",
        r#"[true, "effect_denied", "limit_time"]"#,
    );
}
