//! What came of the moves: how often they were accepted, and what they say about the evidence.

use foldhash::HashMap;

use crate::infer::distribution::log_add;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Move {
    /// A new trace from the prior.
    Restart,
    /// A new trace from the fitted proposal.
    Independent,
    /// A step of all floats at once, with the proposal's covariance.
    Walk,
    /// A change of one choice.
    Single,
    /// A change of each choice of one colour.
    Coloured,
}

pub(super) const MOVES: [Move; 5] = [
    Move::Restart,
    Move::Independent,
    Move::Walk,
    Move::Single,
    Move::Coloured,
];

/// How often something was tried and accepted.
#[derive(Clone, Copy, Default)]
pub(super) struct Acceptance {
    pub tried: f64,
    pub accepted: f64,
}

impl Acceptance {
    pub fn record(&mut self, is_accepted: bool) {
        self.tried += 1.0;
        self.accepted += f64::from(is_accepted);
    }

    pub fn add(&mut self, other: Self) {
        self.tried += other.tried;
        self.accepted += other.accepted;
    }

    /// By what a step should be multiplied, to be accepted at the `wanted` rate.
    pub fn correction(self, wanted: f64) -> f64 {
        let rate = (self.accepted + 2.0 * wanted) / (self.tried + 2.0);
        (rate / wanted * (1.0 - wanted) / (1.0 - rate))
            .powf(0.7)
            .clamp(0.1, 3.0)
    }
}

/// The importance weights of the independent proposals, whose mean is the evidence.
#[derive(Clone, Copy)]
pub(super) struct Importance {
    count: f64,
    log_sum: f64,
    log_sum_of_squares: f64,
}

impl Default for Importance {
    fn default() -> Self {
        Self {
            count: 0.0,
            log_sum: f64::NEG_INFINITY,
            log_sum_of_squares: f64::NEG_INFINITY,
        }
    }
}

impl Importance {
    pub fn record(&mut self, log_weight: f64) {
        self.add(Self {
            count: 1.0,
            log_sum: log_weight,
            log_sum_of_squares: 2.0 * log_weight,
        });
    }

    pub fn add(&mut self, other: Self) {
        self.count += other.count;
        self.log_sum = log_add(self.log_sum, other.log_sum);
        self.log_sum_of_squares = log_add(self.log_sum_of_squares, other.log_sum_of_squares);
    }

    pub fn ess(self) -> f64 {
        (2.0 * self.log_sum - self.log_sum_of_squares).exp()
    }

    /// The effective sample size for each draw.
    pub fn efficiency(self) -> f64 {
        self.ess() / self.count
    }

    pub fn log_evidence(self) -> f64 {
        self.log_sum - self.count.ln()
    }
}

/// What came of some moves.
#[derive(Default)]
pub(super) struct Statistics {
    pub by_move: [Acceptance; MOVES.len()],
    /// Of the steps of single floats, by their address.
    pub nudges: HashMap<u64, Acceptance>,
    pub importance: Importance,
    /// Whether a choice was found to bear on more than its colouring says.
    pub has_miscoloured: bool,
    pub lockstep: crate::infer::trace::LockstepRecord,
}

impl Statistics {
    pub fn add(&mut self, other: Self) {
        for (own, other) in self.by_move.iter_mut().zip(other.by_move) {
            own.add(other);
        }
        for (address, acceptance) in other.nudges {
            self.nudges.entry(address).or_default().add(acceptance);
        }
        self.importance.add(other.importance);
        self.lockstep.add(other.lockstep);
        self.has_miscoloured |= other.has_miscoloured;
    }
}
