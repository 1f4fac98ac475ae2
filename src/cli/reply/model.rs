//! A report as a tool's result: text, and the object of `--json` beside it. Clients show a model only
//! one of the two, so each tells all that matters.

use crate::Data;
use anstream::adapter::strip_str;

use super::CommandReply;
use crate::cli::hints;
use crate::cli::report::CommandReport;

/// The most bytes of each part of a result. More would crowd out the rest of a model's context.
pub const MAX_PART: usize = 24_000;
/// Some clients' JSON parsers stop at about twice this depth, and the call is then never answered.
const MAX_DEPTH: usize = 60;

/// Leaves out the middle of a long text, and tells whether it did.
fn cut(text: &mut String) -> bool {
    if text.len() <= MAX_PART {
        return false;
    }
    let start = text.floor_char_boundary(MAX_PART * 3 / 4);
    let end = text.ceil_char_boundary(text.len() - MAX_PART / 4);
    let notice = format!("\n[truncated: {} bytes are cut here]\n", end - start);
    text.replace_range(start..end, &notice);
    true
}

fn is_deeper_than(depth: usize, value: &Data) -> bool {
    let mut parts = value.items().chain(value.entries().map(|(_, item)| item));
    parts.any(|part| depth == 0 || is_deeper_than(depth - 1, &part))
}

/// Whether a value can be given as it is.
pub fn fits(value: &Data) -> bool {
    let mut room = [0; MAX_PART];
    serde_json::to_writer(room.as_mut_slice(), value).is_ok() && !is_deeper_than(MAX_DEPTH, value)
}

/// Replaces a long or deep value with the start of its text, and tells whether it did.
fn cut_value(value: &mut Data) -> bool {
    if fits(value) {
        return false;
    }
    let notice =
        "[truncated: the rest of the value is cut; keep it in a variable, and ask for a part]";
    *value = format!("{}\n{notice}", value.preview(MAX_PART)).into();
    true
}

/// Cuts each part of `report` that is too long, and tells whether there was one.
fn cut_parts(report: &mut CommandReport) -> bool {
    let mut is_cut = cut(&mut report.output);
    if let Ok(value) = &mut report.result {
        is_cut |= cut_value(value);
    }
    for (_, value) in &mut report.fields {
        is_cut |= cut_value(value);
    }
    if let Some(text) = &mut report.text {
        is_cut |= cut(text);
    }
    is_cut
}

fn text_of(report: &CommandReport) -> String {
    let output = report.output.strip_suffix('\n').unwrap_or(&report.output);
    let result = match (&report.result, &report.text) {
        (Err(error), _) => hints::reworded(error).render(false),
        (Ok(_), Some(text)) => text.clone(),
        (Ok(value), None) if value.is_unit() => String::new(),
        (Ok(value), None) => value.to_string(),
    };
    let mut remarks = if report.diagnostics.is_empty() {
        let warnings = report.warnings.iter().map(|it| format!("warning: {it}"));
        Vec::from_iter(warnings).join("\n")
    } else {
        strip_str(&report.diagnostics.join("\n")).to_string()
    };
    cut(&mut remarks);
    let mut parts = vec![output, &result, &remarks];
    parts.retain(|part| !part.is_empty());
    if parts.is_empty() {
        return "()".into();
    }
    parts.join("\n")
}

pub fn of(mut report: CommandReport, seed: u64) -> CommandReply {
    report.text = report.text.map(|text| strip_str(&text).to_string());
    if !report.is_sized && cut_parts(&mut report) {
        report = report.with("truncated", true);
    }
    CommandReply {
        is_failure: report.result.is_err(),
        text: Some(text_of(&report)),
        json: serde_json::to_string(&report.json(seed)).ok(),
        ..CommandReply::default()
    }
}
