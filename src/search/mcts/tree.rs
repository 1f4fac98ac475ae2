//! The tree of a search, and how a simulation's rewards are backed up through it.

use rand::Rng;

use super::estimate::{Proof, Rewards};
use super::node::{Outcomes, SearchNode, Standards};
use super::scale::RewardScale;
use crate::error::Result;
use crate::limits::Meter;
use crate::value::{Array, fields};

/// What the result takes for each node.
const DESCRIPTION_BYTES: usize = 1024;

/// An edge that a simulation has followed.
#[derive(Clone, Copy)]
pub struct FollowedEdge {
    pub node: usize,
    pub edge: usize,
}

#[derive(Default)]
pub struct SearchTree {
    /// The root is the first.
    pub nodes: Vec<SearchNode>,
    /// One for each player who has had a choice.
    scales: Vec<RewardScale>,
    /// How many times a player has had more than ever before.
    records: usize,
    /// The highest index of a player who has had a choice.
    pub last_player: usize,
}

impl SearchTree {
    pub fn add(&mut self, node: SearchNode) -> usize {
        self.last_player = self.last_player.max(node.position.player);
        self.nodes.push(node);
        self.nodes.len() - 1
    }

    /// Runs `work` on a node, with the standards of the player who chooses there.
    fn with_node<T>(
        &mut self,
        id: usize,
        work: impl FnOnce(&mut SearchNode, &Standards) -> T,
    ) -> T {
        let node = &mut self.nodes[id];
        let unknown = RewardScale::default();
        let standards = Standards {
            scale: self.scales.get(node.position.player).unwrap_or(&unknown),
            records: self.records,
        };
        work(node, &standards)
    }

    pub fn select(&mut self, node: usize, exploration: f64, rng: &mut impl Rng) -> FollowedEdge {
        let edge = self.with_node(node, |node, standards| {
            node.select(standards, exploration, rng)
        });
        FollowedEdge { node, edge }
    }

    /// The root, with all that the simulations have found.
    pub fn reviewed_root(&mut self) -> &SearchNode {
        if !self.nodes[0].edges.is_empty() {
            self.with_node(0, SearchNode::review);
        }
        &self.nodes[0]
    }

    pub fn records(&self) -> usize {
        self.records
    }

    /// The most that `player` has ever had.
    pub fn highest(&self, player: usize) -> f64 {
        self.scales
            .get(player)
            .map_or(f64::INFINITY, RewardScale::highest)
    }

    pub fn is_proven(&self, id: usize) -> bool {
        self.nodes[id].estimate.is_proven(self.records)
    }

    /// Counts a simulation that left the tree at the node `leaf`, or else at the end of `path`.
    pub fn back_up(&mut self, path: &[FollowedEdge], leaf: Option<usize>, rewards: &Rewards) {
        if let Some(id) = leaf {
            self.visit(id, rewards);
            self.nodes[id].add_rollout(rewards);
        }
        let mut outcome = leaf;
        for &step in path.iter().rev() {
            self.update_edge(step, outcome, rewards);
            self.visit(step.node, rewards);
            self.with_node(step.node, SearchNode::review_if_due);
            outcome = Some(step.node);
        }
    }

    /// Fits the players' scales to the rewards of a line.
    pub fn note(&mut self, rewards: &Rewards) {
        self.scales
            .resize_with(self.last_player + 1, RewardScale::default);
        for (player, scale) in self.scales.iter_mut().enumerate() {
            if rewards.of(player) > scale.highest() {
                self.records += 1;
            }
            scale.note(rewards.of(player));
        }
    }

    fn visit(&mut self, id: usize, rewards: &Rewards) {
        let chooser = self.nodes[self.nodes[id].parent.unwrap_or(0)]
            .position
            .player;
        let node = &mut self.nodes[id];
        node.visits += 1;
        node.mean += (rewards.of(chooser) - node.mean) / node.visits as f64;
    }

    fn update_edge(&mut self, step: FollowedEdge, outcome: Option<usize>, rewards: &Rewards) {
        let Some(outcome) = outcome else {
            let edge = &mut self.nodes[step.node].edges[step.edge];
            edge.visits += 1;
            edge.estimate.rewards.average_in(rewards, edge.visits);
            return;
        };
        let outcome = &mut self.nodes[outcome];
        let now = outcome.estimate.clone();
        let before = std::mem::replace(&mut outcome.backed_up, now.rewards.clone());
        let earlier_visits = outcome.visits - 1;
        let edge = &mut self.nodes[step.node].edges[step.edge];
        edge.visits += 1;
        if let Outcomes::Single(_) = edge.outcomes {
            edge.estimate = now;
            if edge.is_live {
                edge.estimate.proof = Proof::None;
            }
            return;
        }
        // An outcome counts at its present worth for each time that chance has led to it.
        let mean = &mut edge.estimate.rewards;
        mean.average_in(&now.rewards, edge.visits);
        let share = earlier_visits as f64 / edge.visits as f64;
        mean.shift(&before, &now.rewards, share);
    }

    /// The nodes and the descriptors of their worlds, as a search gives them.
    pub fn describe(&self, meter: &mut Meter) -> Result<(Array, Array)> {
        let mut nodes = Array::new();
        let mut worlds = Array::new();
        for (id, node) in self.nodes.iter().enumerate() {
            meter.grow(DESCRIPTION_BYTES)?;
            nodes.push(fields! {
                "action" => node.action.clone(),
                "depth" => node.depth,
                "id" => id,
                "mean" => Rewards::restore(node.mean),
                "parent" => node.parent,
                "terminal" => node.position.is_terminal,
                "visits" => node.visits,
            });
            worlds.push(node.position.execution.world.final_descriptor());
        }
        Ok((nodes, worlds))
    }
}
