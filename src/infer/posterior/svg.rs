//! A picture of a posterior: a density and the chains' traces for each number, and a band for each
//! long array.

use std::ops::Range;

use plotters::coord::Shift;
use plotters::coord::types::RangedCoordf64;
use plotters::prelude::*;

use super::diagnostics::{Examiner, Severity};
use super::summary::rounded;
use super::{Numbers, Posterior, rows_of_chain};
use crate::error::{Error, Result};
use crate::limits::Meter;
use crate::memory::Charge;

const WIDTH: u32 = 840;
const PANEL_HEIGHT: u32 = 190;
const MAX_PANELS: usize = 16;
/// The most numbers that are looked at. Of a longer array, evenly spaced items are drawn.
const MAX_COLUMNS: usize = 600;
/// An array with more items than this is drawn as a band.
const FEW_ITEMS: usize = 6;
const BINS: usize = 40;
const MAX_TRACES: usize = 8;
const TRACE_POINTS: usize = 300;
const MAX_TITLE: usize = 40;
const FONT: &str = "sans-serif";
const INK: RGBColor = RGBColor(31, 119, 180);
const CHAIN_COLOURS: [RGBColor; 4] = [
    INK,
    RGBColor(255, 127, 14),
    RGBColor(44, 160, 44),
    RGBColor(148, 103, 189),
];

type Area<'a> = DrawingArea<SVGBackend<'a>, Shift>;
type Chart<'a, 'b> = ChartContext<'a, SVGBackend<'b>, Cartesian2d<RangedCoordf64, RangedCoordf64>>;
type Drawn<T = ()> = Result<T, DrawingAreaErrorKind<std::io::Error>>;

/// What is drawn of one number.
struct Marginal {
    name: String,
    is_unconverged: bool,
    /// The quantiles at 5, 25, 50, 75 and 95%.
    quantiles: [f64; 5],
    /// The left edge, the right edge and the density of each bin.
    bins: Vec<[f64; 3]>,
    /// Each chain's draws, by their number.
    traces: Vec<Vec<(f64, f64)>>,
}

/// The numbers whose names differ only in their last index, or a number that has none.
struct PlotSeries {
    name: String,
    items: Vec<(usize, Marginal)>,
}

enum Panel<'a> {
    Single(&'a Marginal),
    Band(&'a PlotSeries),
}

/// Axes cannot be laid out over the very largest floats.
fn drawable(x: f64) -> f64 {
    if x.is_nan() {
        0.0
    } else {
        x.clamp(-1e100, 1e100)
    }
}

/// A range that holds all of `xs`, and is wide enough to be divided.
fn extent(xs: impl Iterator<Item = f64> + Clone) -> Range<f64> {
    let low = xs.clone().reduce(f64::min).unwrap_or(0.0);
    let high = xs.reduce(f64::max).unwrap_or(0.0);
    let size = low.abs().max(high.abs());
    let margin = if high - low > (1e-10 * size).max(1e-100) {
        0.03 * (high - low)
    } else {
        (0.01 * size).max(0.5)
    };
    low - margin..high + margin
}

fn histogram(numbers: &Numbers) -> Vec<[f64; 3]> {
    let [low, high] = numbers.quantiles([0.002, 0.998]).map(drawable);
    let (start, width, count) = if numbers.are_whole() {
        let width = ((high - low + 1.0) / BINS as f64).ceil();
        (low - 0.5, width, ((high - low) / width) as usize + 1)
    } else {
        let range = extent([low, high].into_iter());
        (range.start, (range.end - range.start) / BINS as f64, BINS)
    };
    let edge = |bin: usize| start + bin as f64 * width;
    let mut bins = Vec::from_iter((0..count).map(|bin| [edge(bin), edge(bin + 1), 0.0]));
    for &(x, weight) in numbers.0.iter().filter(|(x, _)| *x >= start) {
        if let Some([.., density]) = bins.get_mut(((x - start) / width) as usize) {
            *density += weight / width;
        }
    }
    bins
}

fn traces(numbers: &Numbers, chains: usize) -> Vec<Vec<(f64, f64)>> {
    let trace = |chain| {
        let draws = &numbers.0[rows_of_chain(chain, chains, numbers.0.len())];
        let points = draws
            .iter()
            .enumerate()
            .step_by(draws.len().div_ceil(TRACE_POINTS).max(1));
        points
            .map(|(draw, &(x, _))| (draw as f64, drawable(x)))
            .collect()
    };
    (0..chains.min(MAX_TRACES)).map(trace).collect()
}

fn title(name: &str, is_unconverged: bool) -> String {
    let printable = name
        .chars()
        .filter(|&c| !c.is_control() && !matches!(c, '\u{fffe}' | '\u{ffff}'));
    let mark = if is_unconverged { " (unconverged)" } else { "" };
    format!("{}{mark}", String::from_iter(printable.take(MAX_TITLE)))
}

fn chart<'a, 'b>(
    area: &'a Area<'b>,
    title: &str,
    x: Range<f64>,
    y: Range<f64>,
) -> Drawn<Chart<'a, 'b>> {
    let label = |range: &Range<f64>| {
        let scale = range.end - range.start;
        move |tick: &f64| {
            let text = rounded(*tick, scale);
            if text.contains('.') && !text.contains('e') {
                text.trim_end_matches('0').trim_end_matches('.').to_string()
            } else {
                text
            }
        }
    };
    let x_label = label(&x);
    let y_label = label(&y);
    let mut chart = ChartBuilder::on(area)
        .caption(title, (FONT, 16))
        .margin(8)
        .margin_right(20)
        .x_label_area_size(22)
        .y_label_area_size(60)
        .build_cartesian_2d(x, y)?;
    chart
        .configure_mesh()
        .disable_mesh()
        .x_labels(7)
        .y_labels(5)
        .x_label_formatter(&x_label)
        .y_label_formatter(&y_label)
        .label_style((FONT, 13))
        .draw()?;
    Ok(chart)
}

impl Marginal {
    fn draw(&self, area: &Area) -> Drawn {
        if self.traces.is_empty() {
            return self.draw_density(area);
        }
        let (left, right) = area.split_horizontally(WIDTH / 2);
        self.draw_density(&left)?;
        let points = self.traces.iter().flatten();
        let draws = extent(points.clone().map(|point| point.0));
        let values = extent(points.map(|point| point.1));
        let mut chart = chart(&right, "draws of each chain", draws, values)?;
        for (trace, colour) in self.traces.iter().zip(CHAIN_COLOURS.iter().cycle()) {
            chart.draw_series(LineSeries::new(trace.iter().copied(), colour.mix(0.5)))?;
        }
        Ok(())
    }

    fn draw_density(&self, area: &Area) -> Drawn {
        let values = extent(self.bins.iter().flat_map(|bin| [bin[0], bin[1]]));
        let top = extent(self.bins.iter().map(|bin| drawable(bin[2])).chain([0.0])).end;
        let title = title(&self.name, self.is_unconverged);
        let bar = |&[left, right, density]: &[f64; 3]| {
            Rectangle::new(
                [(left, 0.0), (right, drawable(density))],
                INK.mix(0.7).filled(),
            )
        };
        chart(area, &title, values, 0.0..top)?.draw_series(self.bins.iter().map(bar))?;
        Ok(())
    }
}

impl PlotSeries {
    fn draw_band(&self, area: &Area) -> Drawn {
        let line = |quantile: usize| {
            let items = self.items.iter();
            items.map(move |(index, item)| (*index as f64, item.quantiles[quantile]))
        };
        let is_unconverged = self.items.iter().any(|(_, item)| item.is_unconverged);
        let title = format!("{}: median, 50% and 90%", title(&self.name, is_unconverged));
        let indices = extent(line(0).map(|point| point.0));
        let values = extent(line(0).chain(line(4)).map(|point| point.1));
        let mut chart = chart(area, &title, indices, values)?;
        for (low, high) in [(0, 4), (1, 3)] {
            let outline = Vec::from_iter(line(low).chain(line(high).rev()));
            chart.draw_series([Polygon::new(outline, INK.mix(0.25))])?;
        }
        chart.draw_series(LineSeries::new(line(2), INK.stroke_width(2)))?;
        Ok(())
    }
}

fn draw(panels: &[Panel], svg: &mut String) -> Drawn {
    let size = (WIDTH, PANEL_HEIGHT * panels.len() as u32);
    let picture = SVGBackend::with_string(svg, size).into_drawing_area();
    picture.fill(&WHITE)?;
    for (panel, area) in panels.iter().zip(picture.split_evenly((panels.len(), 1))) {
        match panel {
            Panel::Single(marginal) => marginal.draw(&area)?,
            Panel::Band(series) => series.draw_band(&area)?,
        }
    }
    picture.present()
}

impl Posterior<'_> {
    fn series(self, meter: &mut Meter) -> Result<Vec<PlotSeries>> {
        let examiner = Examiner::new(self);
        let mut all = Vec::<PlotSeries>::new();
        examiner.each_column(MAX_COLUMNS, meter, &mut |column, meter| {
            let Some(numbers) = examiner.numbers(&column) else {
                return Ok(());
            };
            meter.burn(16 * column.cells.len())?;
            let mut name = column.name.to_string();
            let mut index = 0;
            if let Some((number, digits)) = column.index.clone() {
                name.replace_range(digits, "i");
                index = number;
            }
            let known = all.iter().position(|series| series.name == name);
            if known.is_none() {
                if all.len() == MAX_PANELS {
                    return Ok(());
                }
                all.push(PlotSeries {
                    name,
                    items: Vec::new(),
                });
            }
            let last = all.len() - 1;
            let items = &mut all[known.unwrap_or(last)].items;
            let is_whole_column = numbers.0.len() == self.values.len();
            let chains = self
                .design()
                .chains()
                .filter(|_| is_whole_column && items.len() < FEW_ITEMS);
            let severity = examiner.severity(examiner.diagnose(&column, meter)?);
            let marginal = Marginal {
                name: column.name.chars().take(MAX_TITLE).collect(),
                is_unconverged: severity == Severity::Gross,
                quantiles: numbers
                    .quantiles([0.05, 0.25, 0.5, 0.75, 0.95])
                    .map(drawable),
                bins: histogram(&numbers),
                traces: traces(&numbers, chains.unwrap_or(0)),
            };
            items.push((index, marginal));
            Ok(())
        })?;
        Ok(all)
    }

    /// The picture, as the text of an SVG file.
    pub fn to_svg(self, meter: &mut Meter) -> Result<String> {
        const BYTES: usize = 2 << 20;
        meter.reserve(BYTES)?;
        let _charge = Charge::new(BYTES);
        let all = self.series(meter)?;
        let mut panels = Vec::new();
        for series in &all {
            if series.items.len() > FEW_ITEMS {
                panels.push(Panel::Band(series));
            } else {
                panels.extend(series.items.iter().map(|(_, item)| Panel::Single(item)));
            }
        }
        panels.truncate(MAX_PANELS);
        if panels.is_empty() {
            return Err(Error::bad_argument("the posterior holds no number to draw")
                .with_hint("make one first, as in `post.map(|v| v == \"rain\").to_svg()`"));
        }
        let mut svg = String::new();
        draw(&panels, &mut svg)
            .map_err(|error| Error::runtime(format!("the picture cannot be drawn: {error}")))?;
        Ok(svg)
    }
}
