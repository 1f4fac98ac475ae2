//! Plays a small endgame out in full, which settles in one simulation what sampling takes many for.

use std::cmp::Ordering;

use futures_util::future::BoxFuture;

use super::TreeSearch;
use super::environment::{Doubts, EvaluatedState};
use super::estimate::{Estimate, Proof};
use crate::error::Result;

/// An endgame is tried if a rollout from it had no more lines than this to choose among.
const MAX_LINES: usize = 1000;
/// It is given up after this many moves.
const MAX_MOVES: usize = 1500;
/// Nor may it be longer than this, which bounds the recursion.
const MAX_LENGTH: usize = 16;
/// The moves that endgames may take beyond as many as rollouts have taken.
const ALLOWANCE: usize = 30_000;
/// Endgames that are given up may take this many, and one for every so many moves of rollouts.
const WASTE_ALLOWANCE: usize = 8000;
const WASTE_DIVISOR: usize = 100;

/// How many moves a search has played outside its tree, and for what.
#[derive(Default)]
pub struct Effort {
    pub in_rollouts: usize,
    in_endgames: usize,
    wasted: usize,
}

/// Where an endgame is given up.
#[derive(Clone, Copy)]
struct Horizon {
    moves: usize,
    depth: usize,
}

impl TreeSearch<'_, '_> {
    /// What the new node `id` is worth under best play, if that is cheap to find. `lines` is the
    /// product of the numbers of actions along its rollout.
    pub(super) async fn solve(&mut self, id: usize, lines: usize) -> Result<Option<Estimate>> {
        if lines > MAX_LINES || !self.may_solve() {
            return Ok(None);
        }
        let start = self.effort.in_endgames;
        let records = self.tree.records();
        let node = &self.tree.nodes[id];
        self.line.truncate(node.depth);
        let horizon = Horizon {
            moves: start + MAX_MOVES,
            depth: node.depth + MAX_LENGTH,
        };
        let position = node.position.fork(self.callbacks.simulator)?;
        let solved = self.best_play(position, horizon).await?;
        let is_sound = self.callbacks.doubts == Doubts::default() && self.tree.records() == records;
        if solved.is_none() || !is_sound {
            self.effort.wasted += self.effort.in_endgames - start;
            return Ok(None);
        }
        Ok(solved)
    }

    /// Only a game without chance has endgames, and only where a move costs nothing but time.
    fn may_solve(&self) -> bool {
        let effort = &self.effort;
        let is_needed = !self.path.iter().any(|step| self.tree.is_proven(step.node));
        self.tree.last_player > 0
            && self.callbacks.doubts == Doubts::default()
            && !self.options.is_live
            && self.callbacks.simulator.scope.has_only_built_in_systems()
            && effort.in_endgames < ALLOWANCE + effort.in_rollouts
            && effort.wasted < WASTE_ALLOWANCE + effort.in_rollouts / WASTE_DIVISOR
            && is_needed
    }

    /// Minimax, in which a player looks no further once they have the most that they ever had.
    fn best_play(
        &mut self,
        from: EvaluatedState,
        horizon: Horizon,
    ) -> BoxFuture<'_, Result<Option<Estimate>>> {
        Box::pin(async move {
            self.tree.last_player = self.tree.last_player.max(from.player);
            let mut so_far = BestMove::new(from.player);
            let mut unfinished = Vec::new();
            // A win in hand spares all the rest, so the moves that end the game come first.
            for action in from.actions.iter() {
                if self.effort.in_endgames >= horizon.moves || self.line.len() >= horizon.depth {
                    return Ok(None);
                }
                self.effort.in_endgames += 1;
                self.callbacks.simulator.pay(32).await?;
                self.line.push(action.clone());
                let mut execution = from.execution.fork(self.callbacks.simulator)?;
                self.callbacks.play(&mut execution, action.clone()).await?;
                let mut next = self.position(execution).await?;
                if next.actions.is_empty() {
                    let rewards = self.rewards_at(&mut next).await?;
                    so_far.consider(Estimate::exact(rewards, self.line.len()));
                } else {
                    unfinished.push((action.clone(), next));
                }
                self.line.pop();
                if let Some(won) = self.won(&so_far) {
                    return Ok(Some(won));
                }
            }
            for (action, next) in unfinished {
                self.line.push(action);
                let Some(worth) = self.best_play(next, horizon).await? else {
                    return Ok(None);
                };
                self.line.pop();
                so_far.consider(worth);
                if let Some(won) = self.won(&so_far) {
                    return Ok(Some(won));
                }
            }
            let proof = so_far.proof;
            Ok(so_far.best.map(|best| Estimate { proof, ..best }))
        })
    }

    /// The best of `so_far`, if no other action is likely to be better.
    fn won(&self, so_far: &BestMove) -> Option<Estimate> {
        let best = so_far.best.as_ref()?;
        let is_highest = best.rewards.of(so_far.player) >= self.tree.highest(so_far.player);
        is_highest.then(|| Estimate {
            proof: Proof::Presumed(self.tree.records()),
            ..best.clone()
        })
    }
}

/// One player's choice among the actions that have been solved so far.
struct BestMove {
    player: usize,
    best: Option<Estimate>,
    /// The weakest of their proofs.
    proof: Proof,
}

impl BestMove {
    fn new(player: usize) -> Self {
        Self {
            player,
            best: None,
            proof: Proof::Exact,
        }
    }

    fn consider(&mut self, worth: Estimate) {
        if worth.proof != Proof::Exact {
            self.proof = worth.proof;
        }
        let is_better = |best: &Estimate| worth.compare(best, self.player) == Ordering::Greater;
        if self.best.as_ref().is_none_or(is_better) {
            self.best = Some(worth);
        }
    }
}
