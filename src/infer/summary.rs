//! A posterior in brief: as data, and as a short table for a person.

use std::fmt::Write;

use foldhash::HashMap;

use super::Posterior;
use super::posterior::{Numbers, numeric};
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
    let (mut places, mut groups) = (HashMap::default(), Vec::new());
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
    let copied = ["ess", "r_hat", "ancestors", "dropped", "log_evidence"];
    let mut about =
        Map::from_iter(copied.map(|name| (name.into(), posterior.property(name).clone())));
    about.insert("count".into(), posterior.values.len().into());
    if let Ok(numbers) = posterior.numbers() {
        about.insert("mean".into(), numbers.mean().into());
        about.insert("sd".into(), numbers.sd().into());
        for ((name, _), index) in QUANTILES
            .into_iter()
            .zip(numbers.quantiles(QUANTILES.map(|pair| pair.1)))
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
fn rounded(x: f64, scale: f64) -> String {
    match 2.0 - scale.abs().log10().floor() {
        decimals if !decimals.is_finite() => x.to_string(),
        decimals if decimals > 9.0 || x.abs() >= 1e12 => format!("{x:.3e}"),
        decimals => format!("{x:.*}", decimals.max(0.0) as usize),
    }
}

fn histogram(numbers: &Numbers) -> Vec<(String, f64)> {
    let [low, high] = numbers
        .quantiles([0.005, 0.995])
        .map(|index| numbers.0.get(index).map_or(0.0, |it| it.0));
    // Bins that hold different numbers of integers would show bumps that are not there.
    let are_whole = numbers
        .0
        .iter()
        .all(|(x, _)| x.fract() == 0.0 && x.abs() < 1e12);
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
    numbers
        .0
        .iter()
        .for_each(|(x, weight)| bins[(((x - low) / width) as usize).min(last)] += weight);
    let label = |start: f64| match are_whole {
        true if width == 1.0 => start.to_string(),
        true => format!("{start} to {}", start + width - 1.0),
        false => rounded(start + 0.5 * width, 10.0 * width),
    };
    (0..=last)
        .map(|bin| (label(low + bin as f64 * width), bins[bin]))
        .collect()
}

fn figures(numbers: &Numbers) -> String {
    let [low, median, high] = numbers
        .quantiles([0.05, 0.5, 0.95])
        .map(|index| numbers.0[index].0);
    let spread = numbers.sd();
    let [mean, sd, low, median, high] =
        [numbers.mean(), spread, low, median, high].map(|x| rounded(x, spread));
    format!("mean {mean}  sd {sd}  5% {low}  median {median}  95% {high}")
}

/// The figures of each field or item that is a number in every value.
fn parts(posterior: Posterior) -> Vec<(String, String)> {
    let of = |part: &dyn Fn(&Value) -> Option<&Value>| {
        let pair = |(value, weight)| Some((numeric(part(value)?)?, weight));
        let pairs = posterior
            .values
            .iter()
            .zip(posterior.weights())
            .map(pair)
            .collect::<Option<_>>();
        pairs.map(|pairs| figures(&Numbers(pairs)))
    };
    match posterior.values.get(0) {
        Some(Value::Map(first)) => (first.keys().take(MAX_PARTS))
            .filter_map(|key| {
                Some((
                    key.slice(0, MAX_LABEL).into(),
                    of(&|value| value.as_map()?.get(key))?,
                ))
            })
            .collect(),
        Some(Value::Array(first)) => (0..first.len().min(MAX_PARTS))
            .filter_map(|at| Some((format!("[{at}]"), of(&|value| value.as_array()?.get(at))?)))
            .collect(),
        _ => Vec::new(),
    }
}

fn widest<T>(rows: &[(String, T)]) -> usize {
    rows.iter()
        .map(|(label, _)| label.chars().count())
        .max()
        .unwrap_or(0)
}

pub fn text(posterior: Posterior) -> String {
    let mut text = format!("Posterior of {} values", posterior.values.len());
    let diagnostics = [
        ("ess", "ess", 0),
        ("r_hat", "R-hat", 3),
        ("log_evidence", "log evidence", 2),
        ("dropped", "dropped", 0),
    ];
    for (name, label, decimals) in diagnostics {
        if let Some(figure) = posterior
            .property(name)
            .as_number()
            .filter(|&figure| figure != 0.0)
        {
            let _ = write!(text, ", {label} {figure:.decimals$}");
        }
    }
    let numbers = posterior
        .numbers()
        .ok()
        .filter(|numbers| !numbers.0.is_empty());
    if let Some(numbers) = numbers
        .as_ref()
        .filter(|_| !matches!(posterior.best(), Value::Bool(_)))
    {
        let _ = write!(text, "\n  {}", figures(numbers));
    }
    let parts = parts(posterior);
    for (label, figures) in &parts {
        let _ = write!(
            text,
            "\n  {label:width$}  {figures}",
            width = widest(&parts)
        );
    }
    let rows = match (likeliest(posterior), &numbers) {
        (Some(mut groups), _)
            if groups.len() <= ROWS || (numbers.is_none() && parts.is_empty()) =>
        {
            if numbers.is_some() {
                groups.sort_by(|a, b| {
                    numeric(a.0)
                        .unwrap_or(0.0)
                        .total_cmp(&numeric(b.0).unwrap_or(0.0))
                });
            }
            groups
                .iter()
                .take(ROWS)
                .map(|(value, prob)| (value.preview(MAX_LABEL), *prob))
                .collect()
        }
        (_, Some(numbers)) => histogram(numbers),
        _ => Vec::new(),
    };
    let width = widest(&rows);
    let tallest = rows.iter().map(|row| row.1).fold(0.0, f64::max);
    for (label, share) in rows {
        let bar = "#".repeat((BAR * share / tallest).round() as usize);
        let _ = write!(
            text,
            "\n{}",
            format!("  {label:>width$} {:5.1}% {bar}", 100.0 * share).trim_end()
        );
    }
    text
}
