//! A report as a tool's result: text for the model, and the object of `--json` beside it.

use anstream::adapter::strip_str;
use manyworlds::Data;
use rmcp::model::{CallToolResult, ContentBlock};

use crate::report::Report;

/// The most bytes of each part of a result. More would crowd out the rest of a model's context.
const MAX_PART: usize = 24_000;
/// Some clients' JSON parsers stop at about twice this depth, and the call is then never answered.
const MAX_DEPTH: usize = 60;

/// Leaves out the middle of a long text, and tells whether it did.
fn cut(text: &mut String) -> bool {
    let is_long = text.len() > MAX_PART;
    if is_long {
        let middle = text.floor_char_boundary(MAX_PART * 3 / 4)
            ..text.ceil_char_boundary(text.len() - MAX_PART / 4);
        let notice = format!("\n[truncated: {} bytes are cut here]\n", middle.len());
        text.replace_range(middle, &notice);
    }
    is_long
}

fn is_deeper_than(depth: usize, value: &Data) -> bool {
    let mut parts = value.items().chain(value.entries().map(|(_, item)| item));
    parts.any(|part| depth == 0 || is_deeper_than(depth - 1, &part))
}

/// Replaces a long or deep value with the start of its text, and tells whether it did.
fn cut_value(value: &mut Data) -> bool {
    let is_long = serde_json::to_writer(vec![0; MAX_PART].as_mut_slice(), value).is_err()
        || is_deeper_than(MAX_DEPTH, value);
    if is_long {
        let notice =
            "[truncated: the rest of the value is cut; keep it in a variable, and ask for a part]";
        *value = format!("{}\n{notice}", value.preview(MAX_PART)).into();
    }
    is_long
}

pub fn of(mut report: Report, seed: u64) -> CallToolResult {
    let values = report
        .result
        .iter_mut()
        .chain(report.fields.iter_mut().map(|(_, value)| value));
    let mut cuts = Vec::from_iter(values.map(cut_value));
    cuts.push(cut(&mut report.output));
    let mut shown = report
        .text
        .as_deref()
        .map(|text| strip_str(text).to_string());
    cuts.extend(shown.as_mut().map(cut));
    if cuts.contains(&true) {
        report = report.with("truncated", true);
    }

    let mut parts = Vec::from_iter(
        report
            .output
            .strip_suffix('\n')
            .or(Some(&report.output))
            .map(String::from),
    );
    parts.push(match &report.result {
        Ok(value) => shown.unwrap_or_else(|| {
            if value.is_unit() {
                String::new()
            } else {
                value.to_string()
            }
        }),
        Err(error) => error.render(false),
    });
    let mut remarks = match report.diagnostics.as_slice() {
        [] => Vec::from_iter(
            report
                .warnings
                .iter()
                .map(|warning| format!("warning: {warning}")),
        )
        .join("\n"),
        diagnostics => strip_str(&diagnostics.join("\n")).to_string(),
    };
    cut(&mut remarks);
    parts.push(remarks);
    parts.retain(|part| !part.is_empty());

    let content = vec![ContentBlock::text(if parts.is_empty() {
        "()".into()
    } else {
        parts.join("\n")
    })];
    let mut result = if report.result.is_ok() {
        CallToolResult::success(content)
    } else {
        CallToolResult::error(content)
    };
    result.structured_content = serde_json::to_value(report.json(seed)).ok();
    result
}
