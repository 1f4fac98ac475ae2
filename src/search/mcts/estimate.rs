//! What a search believes that a state or an action is worth.

use std::cmp::Ordering;

use smallvec::SmallVec;

/// Rewards are held at this share of their size, so that no difference of two overflows.
const SHRINK: f64 = 0.25;

/// One reward for each player.
#[derive(Clone, Default)]
pub struct Rewards(SmallVec<[f64; 2]>);

impl FromIterator<f64> for Rewards {
    fn from_iter<I: IntoIterator<Item = f64>>(given: I) -> Self {
        Self(given.into_iter().map(|reward| SHRINK * reward).collect())
    }
}

impl Rewards {
    /// The reward of `player`, in the search's own unit.
    pub fn of(&self, player: usize) -> f64 {
        self.0.get(player).copied().unwrap_or(0.0)
    }

    /// A reward in the script's unit.
    pub fn restore(reward: f64) -> f64 {
        reward / SHRINK
    }

    /// Adds `share` of the way `from` one vector `to` another.
    pub fn shift(&mut self, from: &Self, to: &Self, share: f64) {
        self.0.resize(self.0.len().max(to.0.len()), 0.0);
        for (player, own) in self.0.iter_mut().enumerate() {
            *own += share * (to.of(player) - from.of(player));
        }
    }

    /// Makes this the mean of `count` samples, of which `last` is the one that it lacks.
    pub fn average_in(&mut self, last: &Self, count: usize) {
        self.shift(&self.clone(), last, 1.0 / count as f64);
    }
}

/// How sure an [`Estimate`] is.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Proof {
    #[default]
    None,
    /// It is exact unless some player can get more than they have ever had, as when one of them has
    /// a win in hand. The number counts the records so far, and a new record voids the proof.
    Presumed(usize),
    Exact,
}

#[derive(Clone, Default)]
pub struct Estimate {
    pub rewards: Rewards,
    /// The depth at which best play ends, if the rewards are those of one such line.
    pub end: Option<usize>,
    pub proof: Proof,
}

impl Estimate {
    /// The worth of a line that ends at this depth, with `rewards` that are certain.
    pub fn exact(rewards: Rewards, end: usize) -> Self {
        Self {
            rewards,
            end: Some(end),
            proof: Proof::Exact,
        }
    }

    pub fn is_proven(&self, records: usize) -> bool {
        self.proof == Proof::Exact || self.proof == Proof::Presumed(records)
    }

    /// Which of the two `player` prefers. Among equal outcomes that is the shorter line.
    pub fn compare(&self, other: &Self, player: usize) -> Ordering {
        let length = |estimate: &Self| estimate.end.unwrap_or(usize::MAX);
        let by_reward = self
            .rewards
            .of(player)
            .partial_cmp(&other.rewards.of(player));
        let by_length = length(other).cmp(&length(self));
        by_reward.unwrap_or(Ordering::Equal).then(by_length)
    }
}
