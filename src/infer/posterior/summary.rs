//! A posterior in brief: as data, and as a short table for a person.

use std::fmt::Write;

use foldhash::HashMap;

use super::diagnostics::{Examiner, Severity};
use super::{Design, Numbers, Posterior, numeric};
use crate::limits::{Bounds, Meter};
use crate::value::{Map, Shape, Value, fields};

const QUANTILES: [(&str, f64); 5] = [
    ("q05", 0.05),
    ("q25", 0.25),
    ("median", 0.5),
    ("q75", 0.75),
    ("q95", 0.95),
];
const ROWS: usize = 10;
const MAX_PARTS: usize = 20;
const MAX_LABEL: usize = 48;
const BAR: f64 = 32.0;
/// Values that take more than this, written out, are not grouped.
const MAX_GROUPED_BYTES: usize = 64 << 20;

/// The values with their probabilities, the likeliest first, unless they are many floats.
fn likeliest(posterior: Posterior<'_>) -> Option<Vec<(&Value, f64)>> {
    Shape::of(posterior.property("values"))
        .filter(|all| all.is_data() && all.bytes() <= MAX_GROUPED_BYTES)?;
    let mut places = HashMap::default();
    let mut groups = Vec::new();
    for (value, weight) in posterior.values.iter().zip(posterior.weights()) {
        let place = *places.entry(value).or_insert(groups.len());
        groups.resize(groups.len().max(place + 1), (value, 0.0));
        groups[place].1 += weight;
        if groups.len() > ROWS && matches!(value, Value::Float(_)) {
            return None;
        }
    }
    groups.sort_by(|a, b| b.1.total_cmp(&a.1));
    Some(groups)
}

pub fn summary(posterior: Posterior) -> Value {
    let copied = [
        "method",
        "ess",
        "r_hat",
        "unconverged",
        "complete",
        "ancestors",
        "dropped",
        "log_evidence",
    ];
    let mut about =
        Map::from_iter(copied.map(|name| (name.into(), posterior.property(name).clone())));
    about.insert("count".into(), posterior.values.len().into());
    if let Ok(numbers) = posterior.numbers() {
        about.insert("mean".into(), numbers.mean().into());
        about.insert("sd".into(), numbers.sd().into());
        for ((name, _), index) in QUANTILES
            .into_iter()
            .zip(numbers.quantile_indices(QUANTILES.map(|pair| pair.1)))
        {
            about.insert(name.into(), posterior.values.get(index).cloned().into());
        }
    }
    if let Some(groups) = likeliest(posterior) {
        let row =
            |&(value, prob): &(&Value, f64)| fields! { "value" => value.clone(), "prob" => prob };
        about.insert(
            "likeliest".into(),
            groups.iter().take(ROWS).map(row).collect(),
        );
    }
    about.into()
}

/// A number to the precision that a spread of `scale` warrants.
pub(super) fn rounded(x: f64, scale: f64) -> String {
    match 2.0 - scale.abs().log10().floor() {
        decimals if !decimals.is_finite() => x.to_string(),
        decimals if decimals > 9.0 || x.abs() >= 1e12 => format!("{x:.3e}"),
        decimals => format!("{x:.*}", decimals.max(0.0) as usize),
    }
}

fn histogram(numbers: &Numbers) -> Vec<(String, f64)> {
    let [low, high] = numbers.quantiles([0.005, 0.995]);
    // Bins that hold different numbers of integers would show bumps that are not there.
    let are_whole = numbers.are_whole();
    let width = if are_whole {
        ((high - low + 1.0) / ROWS as f64).ceil()
    } else {
        (high - low) / ROWS as f64
    };
    if !width.is_normal() {
        return Vec::new();
    }
    let last = (((high - low) / width) as usize).min(ROWS - 1);
    let mut bins = vec![0.0; last + 1];
    for (x, weight) in &numbers.0 {
        bins[(((x - low) / width) as usize).min(last)] += weight;
    }
    let label = |start: f64| {
        if !are_whole {
            rounded(start + 0.5 * width, 10.0 * width)
        } else if width == 1.0 {
            start.to_string()
        } else {
            format!("{start} to {}", start + width - 1.0)
        }
    };
    (0..=last)
        .map(|bin| (label(low + bin as f64 * width), bins[bin]))
        .collect()
}

fn figures(numbers: &Numbers) -> [(&'static str, String); 5] {
    let [low, median, high] = numbers.quantiles([0.05, 0.5, 0.95]);
    let spread = numbers.sd();
    let figures = [
        ("mean", numbers.mean()),
        ("sd", spread),
        ("5%", low),
        ("median", median),
        ("95%", high),
    ];
    figures.map(|(label, x)| (label, rounded(x, spread)))
}

/// A line for each number inside an array or a map, in columns.
fn table(posterior: Posterior) -> Vec<String> {
    let examiner = Examiner::new(posterior);
    let mut rows = Vec::new();
    // The limit on the parts bounds the work.
    let meter = &mut Meter::new(Bounds::default());
    let is_complete = examiner.each_column(MAX_PARTS, meter, &mut |column, meter| {
        let Some(numbers) = examiner.numbers(&column) else {
            return Ok(());
        };
        let mut cells = vec![("", column.name.chars().take(MAX_LABEL).collect())];
        cells.extend(figures(&numbers));
        let diagnosis = examiner.diagnose(&column, meter)?;
        if posterior.design() != Design::Exact {
            cells.push(("ess", format!("{:.0}", diagnosis.ess)));
        }
        cells.extend(
            diagnosis
                .r_hat
                .map(|r_hat| ("R-hat", format!("{r_hat:.2}"))),
        );
        if examiner.severity(diagnosis) == Severity::Gross {
            cells.push(("", "unconverged".into()));
        }
        rows.push(cells);
        Ok(())
    });
    let mut lines = aligned(&rows);
    if !lines.is_empty() && !matches!(is_complete, Ok(true)) {
        lines.push("  and more, which `table()` lists".into());
    }
    lines
}

/// Rows of labelled cells, with each column as wide as its widest cell.
fn aligned(rows: &[Vec<(&str, String)>]) -> Vec<String> {
    let width_of = |column: usize| {
        let cells = rows.iter().filter_map(|row| row.get(column));
        cells
            .map(|(_, text)| text.chars().count())
            .max()
            .unwrap_or(0)
    };
    let line = |row: &Vec<(&str, String)>| {
        let cells = row.iter().enumerate().map(|(column, (label, text))| {
            let width = width_of(column);
            if label.is_empty() {
                format!("  {text:width$}")
            } else {
                format!("  {label} {text:>width$}")
            }
        });
        cells.collect()
    };
    rows.iter().map(line).collect()
}

fn heading(posterior: Posterior) -> String {
    let mut text = format!("Posterior of {} values", posterior.values.len());
    let diagnostics = [
        ("ess", "ess", 0),
        ("r_hat", "R-hat", 3),
        ("log_evidence", "log evidence", 2),
        ("dropped", "dropped", 0),
    ];
    for (name, label, decimals) in diagnostics {
        match posterior.property(name).as_number() {
            Some(f64::INFINITY) if name == "ess" => text.push_str(", exact"),
            Some(figure) if figure != 0.0 => {
                let _ = write!(text, ", {label} {figure:.decimals$}");
            }
            _ => {}
        }
    }
    if let Value::Bool(false) = posterior.property("complete") {
        text.push_str(", cut short");
    }
    text
}

fn bars(rows: &[(String, f64)]) -> Vec<String> {
    let width = rows
        .iter()
        .map(|(label, _)| label.chars().count())
        .max()
        .unwrap_or(0);
    let tallest = rows.iter().map(|row| row.1).fold(0.0, f64::max);
    let line = |(label, share): &(String, f64)| {
        let bar = "#".repeat((BAR * share / tallest).round() as usize);
        let line = format!("  {label:>width$} {:5.1}% {bar}", 100.0 * share);
        line.trim_end().into()
    };
    rows.iter().map(line).collect()
}

pub fn text(posterior: Posterior) -> String {
    let mut lines = vec![heading(posterior)];
    let numbers = posterior
        .numbers()
        .ok()
        .filter(|numbers| !numbers.0.is_empty());
    match &numbers {
        Some(_) if matches!(posterior.best(), Value::Bool(_)) => {}
        Some(numbers) => lines.extend(aligned(&[figures(numbers).into()])),
        None => lines.extend(table(posterior)),
    }
    let has_figures = numbers.is_some() || lines.len() > 1;
    let groups = likeliest(posterior).filter(|groups| groups.len() <= ROWS || !has_figures);
    if let Some(mut groups) = groups {
        if numbers.is_some() {
            let number = |value| numeric(value).unwrap_or(0.0);
            groups.sort_by(|a, b| number(a.0).total_cmp(&number(b.0)));
        }
        let labelled = |(value, prob): &(&Value, f64)| (value.preview(MAX_LABEL), *prob);
        lines.extend(bars(&Vec::from_iter(
            groups.iter().take(ROWS).map(labelled),
        )));
    } else if let Some(numbers) = &numbers {
        lines.extend(bars(&histogram(numbers)));
    }
    lines.extend(
        posterior
            .unconverged()
            .map(|reason| format!("  unconverged: {reason}")),
    );
    lines.join("\n")
}
