//! A scale for one player's rewards that depends on no unit, and that an outlier cannot flatten.

/// The most rewards that a scale keeps.
const MAX_KNOTS: usize = 63;

/// Maps a reward to its rank among the distinct rewards seen, from 0 to 1. It is linear between
/// them, so the win, draw and loss of a game keep their distances.
#[derive(Clone, Default)]
pub struct RewardScale {
    /// Distinct and in order, with the lowest and the highest of all.
    knots: Vec<f64>,
    spread: f64,
}

impl RewardScale {
    pub fn note(&mut self, reward: f64) {
        let at = self.knots.partition_point(|&knot| knot < reward);
        if self.knots.get(at) == Some(&reward) {
            return;
        }
        self.knots.insert(at, reward);
        if self.knots.len() >= MAX_KNOTS {
            // Thinning the old ones sharpens the scale where the search has gone since.
            self.knots = self.knots.iter().copied().step_by(2).collect();
        }
        let mut gaps = Vec::from_iter(self.knots.windows(2).map(|pair| pair[1] - pair[0]));
        if !gaps.is_empty() {
            let count = gaps.len();
            let (_, median, _) = gaps.select_nth_unstable_by((count - 1) / 2, f64::total_cmp);
            self.spread = *median * count as f64;
        }
    }

    pub fn lowest(&self) -> f64 {
        self.knots.first().copied().unwrap_or(f64::NEG_INFINITY)
    }

    pub fn highest(&self) -> f64 {
        self.knots.last().copied().unwrap_or(f64::INFINITY)
    }

    /// The range that the rewards would have if all of their gaps were typical.
    pub fn spread(&self) -> f64 {
        self.spread
    }

    pub fn rank(&self, reward: f64) -> f64 {
        let above = self.knots.partition_point(|&knot| knot <= reward);
        if above == 0 {
            return 0.0;
        }
        let Some(&high) = self.knots.get(above) else {
            return 1.0;
        };
        let low = self.knots[above - 1];
        let between = (reward - low) / (high - low);
        ((above - 1) as f64 + between) / (self.knots.len() - 1) as f64
    }
}
