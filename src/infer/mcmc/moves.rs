//! Metropolis-Hastings moves on a trace, and the tuning of their sizes and of how often each is made.
//!
//! Tuning happens only between rounds, so that within one every move keeps the target invariant.

mod attempt;

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use rand::RngExt;
use rand_distr::{Exp1, StandardNormal};

use super::colouring::{Assignment, Colouring, is_patchwork};
use super::proposal::{ProposalDensity, Weighted};
use super::statistics::{Acceptance, MOVES, Move, Statistics};
use super::strata::Strata;
use crate::error::Result;
use crate::infer::Simulator;
use crate::infer::trace::{Choice, Domain, Random, TargetDensity, Trace};

pub(super) use attempt::ProposalStock;

/// The length of a joint step that is best for a normal target, and how often it is then accepted.
const WALK_LENGTH: f64 = 2.38;
const WALK_ACCEPTANCE: f64 = 0.25;
/// How often the best step of a single float is accepted.
const NUDGE_ACCEPTANCE: f64 = 0.4;

/// A trace that a move proposes, with the log of its acceptance ratio apart from the likelihoods.
type Candidate = Option<(Arc<Trace>, f64)>;

/// The choices among which one is changed.
#[derive(Clone, Copy)]
pub(super) enum Among {
    All,
    BeforeObservations,
}

impl Among {
    pub fn count(self, trace: &Trace) -> usize {
        match self {
            Self::All => trace.choices.len(),
            Self::BeforeObservations => trace
                .choices
                .partition_point(|choice| choice.site.observations == 0),
        }
    }
}

pub(super) struct Moves {
    pub target: TargetDensity,
    /// The power that the likelihood is raised to.
    pub temperature: f64,
    pub strata: Strata,
    pub colouring: Option<Colouring>,
    pub proposal: ProposalDensity,
    /// The keys of the choices whose sign does not matter.
    pub mirrored: HashSet<u64>,
    /// The population's standard deviation of each choice, by its key.
    spreads: HashMap<u64, f64>,
    /// The step of a single float as a multiple of its spread, by its address.
    nudges: HashMap<u64, f64>,
    walk_length: f64,
    /// The mean number of choices in a trace.
    choices: f64,
    /// Whether some choices are discrete, or not always made.
    is_irregular: bool,
    /// The recent fortunes of each move.
    history: [Acceptance; MOVES.len()],
    /// How often each move is made.
    shares: [f64; MOVES.len()],
}

impl Moves {
    pub fn new(target: TargetDensity, mirrored: HashSet<u64>) -> Self {
        Self {
            target,
            temperature: 1.0,
            strata: Strata::default(),
            colouring: None,
            proposal: ProposalDensity::default(),
            mirrored,
            spreads: HashMap::default(),
            nudges: HashMap::default(),
            walk_length: WALK_LENGTH,
            choices: 1.0,
            is_irregular: false,
            history: Default::default(),
            shares: MOVES.map(|kind| f64::from(matches!(kind, Move::Restart | Move::Single))),
        }
    }

    /// Learns the shape of a `population` whose weights add up to 1.
    pub fn fit(&mut self, population: &[Weighted], simulator: &mut Simulator) -> Result<()> {
        self.fit_spreads(population, simulator)?;
        let rng = &mut simulator.scope.stream.rng;
        self.proposal =
            ProposalDensity::fit(population, &self.mirrored, rng, &mut simulator.meter)?;
        self.share_out();
        Ok(())
    }

    /// Takes a `proposal` that was not fitted to a population, and is expected to be good.
    pub fn adopt(&mut self, proposal: ProposalDensity) {
        self.proposal = proposal;
        self.shares = MOVES.map(|kind| f64::from(kind == Move::Independent));
    }

    /// Learns what the changes of single choices need.
    pub fn fit_spreads(
        &mut self,
        population: &[Weighted],
        simulator: &mut Simulator,
    ) -> Result<()> {
        // The weight, the mean and the sum of squares of each choice, updated as West (1979) does.
        let mut moments = HashMap::<u64, [f64; 3]>::default();
        self.choices = 0.0;
        self.is_irregular = false;
        for &(trace, weight) in population.iter().filter(|(_, weight)| *weight > 0.0) {
            simulator.meter.burn(2 * trace.choices.len())?;
            self.choices += weight * trace.choices.len() as f64;
            self.is_irregular |= trace.structure != population[0].0.structure;
            for choice in &trace.choices {
                self.is_irregular |= choice.is_discrete();
                let mut x = choice.coordinate;
                if self.mirrored.contains(&choice.site.key) {
                    x = x.abs();
                }
                let [total, mean, squares] = moments.entry(choice.site.key).or_default();
                *total += weight;
                let offset = x - *mean;
                *mean += weight / *total * offset;
                *squares += weight * offset * (x - *mean);
            }
        }
        for (key, [total, mean, squares]) in moments {
            let spread = (squares / total).sqrt();
            if spread.is_normal() && spread > 1e-13 * mean.abs() {
                self.spreads.insert(key, spread);
            }
        }
        Ok(())
    }

    /// The mean squared distance that an accepted move carries a choice, in its variances.
    fn reach(&self, kind: Move) -> f64 {
        let choices = self.choices.max(1.0);
        match kind {
            Move::Restart | Move::Independent => 2.0,
            Move::Walk => (0.7 * self.walk_length.powi(2) / choices).min(1.5),
            Move::Single => (2.0 / choices).min(1.0),
            Move::Coloured => self
                .colouring
                .as_ref()
                .map_or(0.0, |it| 0.3 / it.colours.len() as f64),
        }
    }

    /// Favours the moves that have carried furthest, and keeps a little of each for what it alone can do.
    fn share_out(&mut self) {
        let is_possible = |kind: Move| match kind {
            Move::Restart => true,
            Move::Independent | Move::Walk => !self.proposal.is_empty(),
            Move::Single => self.choices > 0.0,
            Move::Coloured => self.colouring.is_some(),
        };
        let merit = |kind: Move| {
            let Acceptance { tried, accepted } = self.history[kind as usize];
            let rate = if tried > 0.0 { accepted / tried } else { 0.3 };
            if is_possible(kind) {
                (rate * self.reach(kind)).powi(2)
            } else {
                0.0
            }
        };
        let total = MOVES.map(merit).iter().sum::<f64>().max(f64::MIN_POSITIVE);
        self.shares = MOVES.map(|kind| {
            let least = match kind {
                _ if !is_possible(kind) => 0.0,
                Move::Restart => 0.01,
                Move::Independent | Move::Walk => 0.06,
                Move::Coloured => 0.1,
                // Each choice without a colour is to move about as often as each with one.
                Move::Single if let Some(colouring) = &self.colouring => {
                    0.1 + colouring.globals.len() as f64 / colouring.colours.len() as f64
                }
                Move::Single if self.is_irregular => 0.4,
                Move::Single if self.choices > 16.0 => 0.2,
                Move::Single => 0.04,
            };
            least + merit(kind) / total
        });
    }

    /// Learns from a round of moves. Gives the squared distance, in variances, that they have
    /// carried a choice on average for each move.
    pub fn tune(&mut self, statistics: &Statistics) -> f64 {
        if statistics.has_miscoloured {
            self.colouring = None;
        }
        if statistics.lockstep.is_wasteful() {
            self.target.tries_lockstep = false;
        }
        let mut distance = 0.0;
        let mut tried = 0.0;
        for (kind, recent) in MOVES.into_iter().zip(statistics.by_move) {
            distance += recent.accepted * self.reach(kind);
            tried += recent.tried;
            let history = &mut self.history[kind as usize];
            history.tried *= 0.5;
            history.accepted *= 0.5;
            history.add(recent);
        }
        // A filter's noise rejects even the shortest steps.
        let patience = if self.target.hidden_states.is_some() {
            0.5
        } else {
            1.0
        };
        let walks = statistics.by_move[Move::Walk as usize];
        let correction = walks.correction(patience * WALK_ACCEPTANCE).sqrt();
        self.walk_length = (self.walk_length * correction).clamp(1e-3, 2.0 * WALK_LENGTH);
        for (address, acceptance) in &statistics.nudges {
            let nudge = self.nudges.entry(*address).or_insert(2.0);
            *nudge =
                (*nudge * acceptance.correction(patience * NUDGE_ACCEPTANCE)).clamp(1e-9, 100.0);
        }
        self.share_out();
        distance / tried.max(1.0)
    }

    /// Accepts or rejects a candidate, and tells which.
    fn settle(
        &self,
        simulator: &mut Simulator,
        trace: &mut Arc<Trace>,
        candidate: Candidate,
    ) -> bool {
        let Some((new, log_ratio)) = candidate else {
            return false;
        };
        let gain = self.temperature * (new.log_likelihood - trace.log_likelihood)
            + self.strata.favour(&new)
            - self.strata.favour(trace);
        let is_accepted = -simulator.scope.stream.rng.sample::<f64, _>(Exp1) < log_ratio + gain;
        if is_accepted {
            *trace = new;
        }
        is_accepted
    }

    /// A coordinate near that of `choice`, from which the step back is as likely.
    fn stepped(&self, choice: &Choice, rng: &mut Random) -> f64 {
        let spread = self.spreads.get(&choice.site.key).copied().unwrap_or(1.0);
        let noise = jitter(rng) * rng.sample::<f64, _>(StandardNormal);
        let Domain::Discrete(outcomes) = choice.site.domain else {
            let nudge = self
                .nudges
                .get(&choice.site.address)
                .copied()
                .unwrap_or(2.0);
            return choice.coordinate + nudge * spread * noise;
        };
        let next = choice.coordinate + (spread * noise).trunc() + noise.signum();
        if outcomes.is_finite() {
            // The remainder may be minus zero, which would pass for another outcome.
            next.rem_euclid(outcomes).abs()
        } else if next < 0.0 {
            choice.coordinate
        } else {
            next
        }
    }

    /// The choices of `trace` that a single change picks from, if colours take care of the others.
    fn globals_of(&self, trace: &Trace) -> Option<&[usize]> {
        let colouring = self
            .colouring
            .as_ref()
            .filter(|it| it.fits(trace) && !it.globals.is_empty())?;
        Some(&colouring.globals)
    }

    /// Proposes to change each choice of one colour, and runs the model again with those that are accepted.
    async fn change_colour(
        &self,
        simulator: &mut Simulator<'_>,
        trace: &mut Arc<Trace>,
        statistics: &mut Statistics,
    ) -> Result<()> {
        let Some(colouring) = self
            .colouring
            .as_ref()
            .filter(|colouring| colouring.fits(trace))
        else {
            statistics.has_miscoloured = true;
            return Ok(());
        };
        let rng = &mut simulator.scope.stream.rng;
        let colour =
            &colouring.colours[rng.random_range(0..colouring.colours.len() as u64) as usize];
        let mut coordinates = Vec::from_iter(trace.choices.iter().map(|choice| choice.coordinate));
        for local in colour {
            coordinates[local.index] = self.stepped(&trace.choices[local.index], rng);
        }
        let Some(proposed) = self
            .target
            .run(simulator, &mut Assignment(&coordinates))
            .await?
        else {
            // Where one impossible change undoes all the others, colours are of no use.
            statistics.has_miscoloured = true;
            return Ok(());
        };
        if !colouring.fits(&proposed) || !is_patchwork(&proposed, trace, &proposed, colour) {
            statistics.has_miscoloured = true;
            return Ok(());
        }
        let mut accepted = Vec::new();
        for local in colour {
            let choice = &trace.choices[local.index];
            let threshold = -simulator.scope.stream.rng.sample::<f64, _>(Exp1);
            let is_accepted = threshold < local.gain(trace, &proposed, self.temperature);
            if is_accepted {
                accepted.push(local);
            } else {
                coordinates[local.index] = choice.coordinate;
            }
            if !choice.is_discrete() {
                statistics
                    .nudges
                    .entry(choice.site.address)
                    .or_default()
                    .record(is_accepted);
            }
        }
        let new = self
            .target
            .run(simulator, &mut Assignment(&coordinates))
            .await?;
        match new.filter(|new| colouring.fits(new) && is_patchwork(new, trace, &proposed, accepted))
        {
            Some(new) => *trace = new,
            None => statistics.has_miscoloured = true,
        }
        statistics.by_move[Move::Coloured as usize].record(true);
        Ok(())
    }
}

/// A random factor about 1, so that some steps suit a part of the target that is narrower or wider.
fn jitter(rng: &mut Random) -> f64 {
    (0.5 * rng.sample::<f64, _>(StandardNormal)).exp()
}
