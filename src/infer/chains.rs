//! How well Markov chains have mixed: split R-hat and the effective sample size.

use super::posterior::{Sample, numeric};
use crate::error::Result;
use crate::limits::Meter;
use crate::value::Value;

/// A longer chain is averaged in blocks, which keeps its autocorrelations cheap.
const MAX_BLOCKS: usize = 1000;
/// How many numbers in an array or a map are looked at.
const MAX_COMPONENTS: usize = 16;

/// The worst figures among the numbers in the values, and the paths' scores.
pub(super) struct Mixing {
    pub ess: f64,
    pub r_hat: f64,
}

fn component(value: &Value, at: usize) -> Option<f64> {
    match value {
        Value::Array(items) => numeric(items.get(at)?),
        Value::Map(fields) => numeric(fields.values().nth(at)?),
        single => numeric(single).filter(|_| at == 0),
    }
}

pub(super) fn mixing(samples: &[Sample], chains: usize, meter: &mut Meter) -> Result<Mixing> {
    let (mut found, half) = (Vec::new(), samples.len() / chains / 2);
    let mut look_at = |of: &dyn Fn(&Sample) -> Option<f64>, found: &mut Vec<Mixing>| {
        meter.burn(samples.len())?;
        let series = samples
            .iter()
            .map(|sample| of(sample).filter(|x| x.is_finite()))
            .collect::<Option<Vec<_>>>();
        let Some(series) = series.filter(|_| half >= 2) else {
            return Ok(());
        };
        let halves = series
            .chunks(series.len() / chains)
            .flat_map(|chain| chain.chunks_exact(half).take(2));
        of_series(&Vec::from_iter(halves), meter).map(|mixing| found.extend(mixing))
    };
    (0..MAX_COMPONENTS)
        .try_for_each(|at| look_at(&|sample| component(&sample.value, at), &mut found))?;
    if found.is_empty() {
        look_at(&|sample| Some(sample.score), &mut found)?;
    }
    // Floats that never change are far likelier a chain that is stuck than a certainty.
    let is_stuck = found.is_empty()
        && samples
            .first()
            .is_some_and(|first| first.score != 0.0 && matches!(first.value, Value::Float(_)));
    Ok(Mixing {
        ess: found
            .iter()
            .map(|it| it.ess)
            .fold(if is_stuck { 1.0 } else { samples.len() as f64 }, f64::min),
        r_hat: found.iter().map(|it| it.r_hat).fold(1.0, f64::max),
    })
}

fn mean(xs: &[f64]) -> f64 {
    xs.iter().sum::<f64>() / xs.len() as f64
}

fn covariance(xs: &[f64], centre: f64, lag: usize) -> f64 {
    xs.iter()
        .zip(&xs[lag..])
        .map(|(a, b)| (a - centre) * (b - centre))
        .sum::<f64>()
        / xs.len() as f64
}

/// The variance within chains, and the estimate of the whole variance that adds the one between them.
fn variances<C: AsRef<[f64]>>(chains: &[C], means: &[f64]) -> (f64, f64) {
    let within =
        mean(&Vec::from_iter(chains.iter().zip(means).map(
            |(chain, &centre)| covariance(chain.as_ref(), centre, 0),
        )));
    let between = covariance(means, mean(means), 0) * means.len() as f64 / (means.len() - 1) as f64;
    let len = chains[0].as_ref().len() as f64;
    (within * len / (len - 1.0), within + between)
}

/// Gives nothing for a constant.
fn of_series(chains: &[&[f64]], meter: &mut Meter) -> Result<Option<Mixing>> {
    if chains
        .iter()
        .all(|chain| chain.iter().all(|&x| x == chains[0][0]))
    {
        return Ok(None);
    }
    let (within, whole) = variances(
        chains,
        &Vec::from_iter(chains.iter().map(|chain| mean(chain))),
    );
    let size = chains[0].len().div_ceil(MAX_BLOCKS);
    let blocks = Vec::from_iter(
        chains
            .iter()
            .map(|chain| Vec::from_iter(chain.chunks_exact(size).map(mean))),
    );
    let means = Vec::from_iter(blocks.iter().map(|chain| mean(chain)));
    let (len, (block_within, block_whole)) = (blocks[0].len(), variances(&blocks, &means));
    let correlation = |lag: usize| {
        let each = blocks
            .iter()
            .zip(&means)
            .map(|(chain, &centre)| covariance(chain, centre, lag));
        1.0 - (block_within - each.sum::<f64>() / blocks.len() as f64) / block_whole
    };
    // Geyer's rule: add pairs of lags for as long as they stay positive, and let none rise.
    let (mut time, mut previous) = (-1.0, f64::INFINITY);
    for lag in (0..len - 1).step_by(2) {
        meter.burn(len * blocks.len())?;
        previous = previous.min(correlation(lag) + correlation(lag + 1));
        if previous <= 0.0 {
            break;
        }
        time += 2.0 * previous;
    }
    let ess = (len * blocks.len()) as f64 / time.max(0.5) * whole / block_whole;
    Ok(Some(Mixing {
        ess,
        r_hat: (whole / within).sqrt(),
    }))
}
