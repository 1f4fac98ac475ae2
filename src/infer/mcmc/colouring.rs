//! Moves many choices in one run of the model, where each bears on only a few terms of the density:
//! the effects of groups, the labels of a mixture, or the states of a series.
//!
//! Choices that share no term get one colour. All of a colour are changed at once, and each is
//! accepted or rejected by its own terms, as in a chromatic Gibbs sampler. Which terms those are is
//! learnt by trying, and checked again at every move.

use std::sync::Arc;

use crate::error::Result;
use crate::infer::Simulator;
use crate::infer::parallel::ParallelTask;
use crate::infer::survey::nudged;
use crate::infer::trace::{Guidance, Guide, Site, TargetDensity, Trace};
use crate::memory::Charge;

/// A choice that bears on more than this share of the terms is moved alone.
const LOCAL_SHARE: f64 = 0.2;
const MAX_COLOURS: usize = 8;
/// A colour with fewer choices than this is not worth its second run.
const MIN_MEMBERS: usize = 4;
/// The most terms that are kept for one choice.
const MAX_TERMS: usize = 2048;
const BATCHES: usize = 16;

/// A choice, with the terms that it bears on.
pub(super) struct LocalChoice {
    pub index: usize,
    terms: Vec<usize>,
}

pub(super) struct Colouring {
    structure: u64,
    observations: usize,
    pub colours: Vec<Vec<LocalChoice>>,
    /// The indices of the choices that have no colour.
    pub globals: Vec<usize>,
    _charge: Charge,
}

/// The terms of a trace's log density: the priors of its choices, and then its observations.
fn terms_of(trace: &Trace) -> impl Iterator<Item = f64> {
    let priors = trace.choices.iter().map(|choice| choice.log_prior);
    priors.chain(trace.log_weights.iter().copied())
}

/// Gives each choice its coordinate, by its index.
pub(super) struct Assignment<'a>(pub &'a [f64]);

impl Guide for Assignment<'_> {
    fn decide(&mut self, index: usize, _: &Site) -> Guidance {
        self.0
            .get(index)
            .map_or(Guidance::Abandon, |&coordinate| Guidance::Take(coordinate))
    }
}

/// Finds the terms of some choices, by changing each in a few traces.
struct Probe<'a> {
    target: &'a TargetDensity,
    traces: &'a [Arc<Trace>],
    /// Each index, with its terms if they are few and the same in every trace.
    choices: Vec<(usize, Option<Vec<usize>>)>,
}

impl Probe<'_> {
    async fn terms(
        &self,
        simulator: &mut Simulator<'_>,
        index: usize,
    ) -> Result<Option<Vec<usize>>> {
        let mut found = None;
        for old in self.traces {
            let Some(new) = nudged(simulator, self.target, old, index).await? else {
                continue;
            };
            let pairs = terms_of(old).zip(terms_of(&new)).enumerate();
            let changed = pairs.filter(|(term, (old, new))| *term == index || old != new);
            let terms = Vec::from_iter(changed.map(|(term, _)| term));
            let most = (LOCAL_SHARE * terms_of(old).count() as f64) as usize;
            if new.structure != old.structure
                || terms.len() > most.min(MAX_TERMS)
                || found.as_ref().is_some_and(|known| *known != terms)
            {
                return Ok(None);
            }
            simulator
                .meter
                .reserve_each(terms.len(), size_of::<usize>())?;
            found = Some(terms);
        }
        Ok(found)
    }
}

impl ParallelTask for Probe<'_> {
    async fn run(&mut self, simulator: &mut Simulator<'_>) -> Result<()> {
        for at in 0..self.choices.len() {
            self.choices[at].1 = self.terms(simulator, self.choices[at].0).await?;
        }
        Ok(())
    }
}

impl Colouring {
    /// Learns from `traces`, which have one structure. Gives nothing if too few choices are local.
    pub async fn learn(
        simulator: &mut Simulator<'_>,
        target: &TargetDensity,
        traces: &[Arc<Trace>],
    ) -> Result<Option<Self>> {
        let first = &traces[0];
        let indices = Vec::from_iter(0..first.choices.len());
        let mut probes =
            Vec::from_iter(
                indices
                    .chunks(indices.len() / BATCHES + 1)
                    .map(|batch| Probe {
                        target,
                        traces,
                        choices: batch.iter().map(|&index| (index, None)).collect(),
                    }),
            );
        simulator.run_all(&target.model, &mut probes).await?;
        let mut colours = Vec::from_iter((0..MAX_COLOURS).map(|_| Vec::new()));
        let mut globals = Vec::new();
        // For each term, a bit for each colour that has a choice which bears on it.
        let mut taken = vec![0_u32; terms_of(first).count()];
        let mut bytes = 0;
        for (index, terms) in probes.into_iter().flat_map(|probe| probe.choices) {
            let Some(terms) = terms else {
                globals.push(index);
                continue;
            };
            let colour = terms
                .iter()
                .fold(0, |all, &term| all | taken[term])
                .trailing_ones() as usize;
            if colour >= MAX_COLOURS {
                globals.push(index);
                continue;
            }
            for &term in &terms {
                taken[term] |= 1 << colour;
            }
            bytes += size_of::<LocalChoice>() + size_of_val(&terms[..]);
            colours[colour].push(LocalChoice { index, terms });
        }
        for small in colours.extract_if(.., |colour| colour.len() < MIN_MEMBERS) {
            globals.extend(small.iter().map(|local| local.index));
        }
        Ok((2 * globals.len() < first.choices.len()).then(|| Self {
            structure: first.structure,
            observations: first.outcome.observations,
            colours,
            globals,
            _charge: Charge::new(bytes),
        }))
    }

    /// Whether it is about traces like this one.
    pub fn fits(&self, trace: &Trace) -> bool {
        trace.structure == self.structure && trace.outcome.observations == self.observations
    }
}

impl LocalChoice {
    /// By how much the tempered log density has grown from `old` to `new`, in this choice's terms.
    pub fn gain(&self, old: &Trace, new: &Trace, temperature: f64) -> f64 {
        let of_term = |&term: &usize| match term.checked_sub(old.choices.len()) {
            Some(seen) => temperature * (new.log_weights[seen] - old.log_weights[seen]),
            None => new.choices[term].log_prior - old.choices[term].log_prior,
        };
        self.terms.iter().map(of_term).sum()
    }
}

/// Whether `trace` has the terms of `proposed` where `changed` choices bear, and elsewhere those of
/// `old`. If not, the choices bear on more than was learnt.
pub(super) fn is_patchwork<'a>(
    trace: &Trace,
    old: &Trace,
    proposed: &Trace,
    changed: impl IntoIterator<Item = &'a LocalChoice>,
) -> bool {
    let mut expected = Vec::from_iter(terms_of(old));
    let patches = Vec::from_iter(terms_of(proposed));
    for &term in changed.into_iter().flat_map(|local| &local.terms) {
        expected[term] = patches[term];
    }
    terms_of(trace).eq(expected)
}
