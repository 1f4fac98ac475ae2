//! Adaptive search: Thompson sampling between a new attempt and going on from a good one.
//!
//! It works in sweeps. A sweep starts at the depth that a draw makes most promising, which for a new
//! attempt is 0, and takes a round at each depth from there to the end. The first is a single
//! attempt, which shows how long the program is and what it costs. Each later one is as wide as the
//! steps and the money that are left allow, so that it can still reach the end.

use rand::{Rng, RngExt};
use rand_distr::StandardNormal;

use super::BestOf;
use super::attempts::{Attempts, BranchPoint, Start, Stepped};
use crate::error::{Code, Result};

/// How far the worth of an untried branch may lie from its score, in standard deviations of a step's gain.
const PRIOR_DOUBT: f64 = 0.5;
const MAX_DRAWS: usize = 256;

/// What steps have added to the score. A step that failed is minus infinity.
#[derive(Default)]
struct Gains {
    all: Vec<f64>,
    successes: f64,
    mean: f64,
    squares: f64,
}

impl Gains {
    fn add(&mut self, gain: f64) {
        self.all.push(gain);
        if gain.is_finite() {
            self.successes += 1.0;
            let deviation = gain - self.mean;
            self.mean += deviation / self.successes;
            self.squares += deviation * (gain - self.mean);
        }
    }

    fn sd(&self) -> f64 {
        (self.squares / self.successes.max(1.0)).sqrt()
    }

    /// One of the gains, or now and then one of the `prior`.
    fn resample(&self, prior: &Self, rng: &mut impl Rng) -> f64 {
        let mut pick = |count: usize| rng.random_range(0..count.max(1) as u64) as usize;
        let own = self.all.get(pick(self.all.len() + 1));
        own.or_else(|| prior.all.get(pick(prior.all.len())))
            .copied()
            .unwrap_or(0.0)
    }
}

/// A place to go on from: a branch, or else the start of the program.
#[derive(Default)]
struct Arm {
    point: Option<BranchPoint>,
    /// How many copies have been made of it.
    copies: usize,
    gains: Gains,
}

impl Arm {
    fn score(&self) -> f64 {
        self.point
            .as_ref()
            .and_then(BranchPoint::score)
            .unwrap_or(0.0)
    }

    /// A draw of what it is worth: its score, and how its copies have done beside the `usual` gain.
    fn draw(&self, usual: f64, sd: f64, rng: &mut impl Rng) -> f64 {
        let successes = self.gains.successes;
        let tries = self.gains.all.len() as f64;
        if rng.random::<f64>() * (tries + 1.0) < tries - successes {
            return f64::NEG_INFINITY;
        }
        let advantage = (self.gains.mean - usual) * successes / (successes + 1.0);
        let doubt = PRIOR_DOUBT * sd / (successes + 1.0).sqrt();
        self.score() + advantage + doubt * rng.sample::<f64, _>(StandardNormal)
    }
}

/// The branches that are kept at one depth.
#[derive(Default)]
struct BranchLevel {
    arms: Vec<Arm>,
    gains: Gains,
}

impl BranchLevel {
    /// The index of the arm with the best draw, and that draw. The newest wins a tie.
    fn draw_best(&self, sd: f64, rng: &mut impl Rng) -> (usize, f64) {
        let draws = self
            .arms
            .iter()
            .map(|arm| arm.draw(self.gains.mean, sd, rng));
        let best = draws.enumerate().max_by(|a, b| a.1.total_cmp(&b.1));
        best.unwrap_or((0, f64::NEG_INFINITY))
    }
}

struct AdaptiveSearch<'s, 'a> {
    attempts: &'s mut Attempts<'a>,
    width: usize,
    keep: usize,
    max_steps: Option<usize>,
    stages: Vec<BranchLevel>,
    /// Those of all stages together.
    gains: Gains,
    steps: usize,
    is_out_of_money: bool,
}

pub async fn search(attempts: &mut Attempts<'_>, options: &BestOf) -> Result<()> {
    let BestOf {
        width, max_steps, ..
    } = *options;
    let start = BranchLevel {
        arms: vec![Arm::default()],
        ..BranchLevel::default()
    };
    let mut search = AdaptiveSearch {
        attempts,
        width,
        keep: options.keep.unwrap_or(width),
        max_steps,
        stages: vec![start],
        gains: Gains::default(),
        steps: 0,
        is_out_of_money: false,
    };
    search.sweep(0, 1).await?;
    while !search.is_out_of_money && search.steps_left() > 0 {
        let spent = search.attempts.spent.clone();
        let depth = search.draw_depth()?;
        search.sweep(depth, width).await?;
        // A grant that nothing draws on any more would never end the search.
        if max_steps.is_none()
            && search.attempts.spent == spent
            && search.steps >= search.default_steps()
        {
            break;
        }
    }
    Ok(())
}

impl AdaptiveSearch<'_, '_> {
    /// As many as a beam of the same width takes.
    fn default_steps(&self) -> usize {
        self.width.saturating_mul(self.stages.len())
    }

    fn steps_left(&self) -> usize {
        let balance = self.attempts.balance();
        let affordable = self.attempts.spent.iter().map(|(resource, &spent)| {
            let left = balance.get(resource).copied().unwrap_or(0);
            (left as f64 * self.steps as f64 / spent as f64) as usize
        });
        let affordable = affordable.min();
        let allowed = match self.max_steps {
            Some(most) => most,
            None if affordable.is_some() => usize::MAX,
            None => self.default_steps(),
        };
        allowed
            .saturating_sub(self.steps)
            .min(affordable.unwrap_or(usize::MAX))
    }

    /// How many steps a round at `depth` can take, if as many are to be left for each later depth.
    fn pace(&self, depth: usize) -> usize {
        (self.steps_left() / (self.stages.len() - depth)).clamp(1, self.width)
    }

    /// Draws the final score of a sweep from each depth, and gives the depth with the highest.
    fn draw_depth(&mut self) -> Result<usize> {
        let first = self.stages.len().saturating_sub(self.steps_left());
        // More draws than this would hardly raise their maximum.
        let copies = self.pace(first).min(MAX_DRAWS);
        let mut ahead = 0.0;
        let mut best = (first, f64::NEG_INFINITY);
        for (depth, stage) in self.stages.iter().enumerate().skip(first).rev() {
            self.attempts.meter.burn(4 * (copies + stage.arms.len()))?;
            let rng = &mut self.attempts.stream.rng;
            let gains = (0..copies).map(|_| stage.gains.resample(&self.gains, rng));
            ahead += gains.fold(f64::NEG_INFINITY, f64::max);
            let outlook = stage.draw_best(self.gains.sd(), rng).1 + ahead;
            // With nothing to tell two apart, the earlier start leaves more to find.
            if outlook >= best.1 {
                best = (depth, outlook);
            }
        }
        Ok(best.0)
    }

    async fn sweep(&mut self, start: usize, width: usize) -> Result<()> {
        let mut places = width;
        for depth in start.. {
            let allowed = self.max_steps.unwrap_or(usize::MAX) - self.steps;
            let copies = self.pace(depth).min(places).min(allowed);
            let (branched, finished) = self.round(depth, copies).await?;
            if branched == 0 {
                break;
            }
            places -= finished;
        }
        Ok(())
    }

    /// Takes a step with each of `copies` from this depth. It tells how many branched, and how many finished.
    async fn round(&mut self, depth: usize, copies: usize) -> Result<(usize, usize)> {
        let stage = &mut self.stages[depth];
        self.attempts.meter.reserve_each(copies, size_of::<Arm>())?;
        let mut picks = Vec::new();
        for _ in 0..copies {
            self.attempts.meter.burn(4 * stage.arms.len())?;
            let (arm, _) = stage.draw_best(self.gains.sd(), &mut self.attempts.stream.rng);
            picks.push((arm, stage.arms[arm].copies));
            stage.arms[arm].copies += 1;
        }
        let starts = Vec::from_iter(picks.iter().map(
            |&(arm, number)| match &stage.arms[arm].point {
                Some(point) => Start::Copy(point, number),
                None => Start::New,
            },
        ));
        let stepped = self.attempts.round(starts.into_iter()).await?;
        self.steps += copies;

        let mut arms = Vec::new();
        let mut finished = 0;
        for ((arm, _), step) in picks.into_iter().zip(stepped) {
            let score = match step {
                Stepped::Branched(point) => {
                    let score = point.score().unwrap_or(0.0);
                    arms.push(Arm {
                        point: Some(point),
                        ..Arm::default()
                    });
                    score
                }
                Stepped::Finished(score) => {
                    finished += 1;
                    score
                }
                Stepped::Failed(code) => {
                    self.is_out_of_money |= code == Code::BudgetExceeded;
                    f64::NEG_INFINITY
                }
            };
            let gain = score - stage.arms[arm].score();
            stage.arms[arm].gains.add(gain);
            stage.gains.add(gain);
            self.gains.add(gain);
        }
        let branched = arms.len();
        if branched > 0 {
            self.keep_best(depth + 1, arms)?;
        }
        Ok((branched, finished))
    }

    /// Adds `arms` to the stage at `depth`, and prunes its worst.
    fn keep_best(&mut self, depth: usize, arms: Vec<Arm>) -> Result<()> {
        if depth == self.stages.len() {
            self.stages.push(BranchLevel::default());
        }
        let kept = &mut self.stages[depth].arms;
        kept.extend(arms);
        // One whose copies have all failed goes first, and among equals the oldest.
        let has_hope = |arm: &Arm| arm.gains.all.is_empty() || arm.gains.successes > 0.0;
        kept.sort_by(|a, b| {
            has_hope(a)
                .cmp(&has_hope(b))
                .then(a.score().total_cmp(&b.score()))
        });
        let excess = kept.len().saturating_sub(self.keep);
        for point in kept.drain(..excess).filter_map(|arm| arm.point) {
            self.attempts.prune(point)?;
        }
        Ok(())
    }
}
