//! Tables as text.

use super::arguments::{must_be, text};
use super::{quick, reply};
use crate::formats::csv;
use crate::interp::Reply;
use crate::runtime::{Context, Function};
use crate::value::{Meter, Result, Value};

pub fn functions() -> Vec<Function> {
    vec![
        quick(
            "parse_csv(text)",
            "A CSV or TSV table, as an array of maps. Each column has one type.",
            parse_csv,
        ),
        quick(
            "to_csv(rows, columns?)",
            "CSV of an array of maps or of arrays. Text that looks like a formula gets a `'` before it.",
            to_csv,
        ),
    ]
}

fn parse_csv(cx: &mut Context, args: &mut [Value], meter: &mut Meter) -> Result<Reply> {
    let mut warnings = Vec::new();
    let table = csv::parse_table(text(&args[0], "the table")?, None, &mut warnings, meter)?;
    warnings
        .into_iter()
        .for_each(|warning| cx.output.warn(format!("`parse_csv`: {warning}")));
    reply(table)
}

fn to_csv(_: &mut Context, args: &mut [Value], meter: &mut Meter) -> Result<Reply> {
    let rows = args[0]
        .as_array()
        .ok_or_else(|| must_be("the rows", "an array of maps or of arrays", &args[0]))?;
    let names = |given: &Value| {
        let names = given
            .as_array()
            .and_then(|names| names.iter().map(|name| name.as_text().cloned()).collect());
        names.ok_or_else(|| must_be("the columns", "an array of strings", given))
    };
    args.iter().try_for_each(|arg| meter.admit(arg).map(drop))?;
    reply(csv::to_csv(
        rows,
        args.get(1).map(names).transpose()?,
        meter,
    )?)
}
