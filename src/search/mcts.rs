//! Monte Carlo tree search. Each node owns a world, and each rollout a scratch fork.
//!
//! Selection is UCT. Values are backed up as in expectimax: a state is worth what its best actions
//! are, an action whose transition draws the mean of its outcomes, and where nothing is left to
//! chance, values are exact and no more simulations are spent on them.

mod chance;
mod endgame;
mod environment;
mod estimate;
mod node;
mod scale;
mod tree;

pub use environment::SearchEnvironment;

use crate::error::Result;
use crate::infer::{Execution, Simulator};
use crate::value::{Array, VALUE_BYTES, Value, fields};
use endgame::Effort;
use environment::{Callbacks, Doubts, EvaluatedState, SearchState};
use estimate::{Estimate, Rewards};
use node::{Outcomes, SearchNode};
use tree::{FollowedEdge, SearchTree};

const DEFAULT_MAX_DEPTH: usize = 32;
/// The default number of simulations where each may cost money or reach outside.
const LIVE_SIMULATIONS: usize = 100;
/// The least default number where they cost only time. A default tree has room for as many nodes.
const FREE_SIMULATIONS: usize = 1000;
const SIMULATIONS_PER_ROOT_ACTION: usize = 10;

/// The options of a search. A bound that is `None` has its default.
pub struct Mcts {
    pub max_simulations: Option<usize>,
    pub max_depth: Option<usize>,
    pub max_nodes: Option<usize>,
    pub exploration: f64,
    /// Whether the search has effects or a grant.
    pub is_live: bool,
}

/// The line that was best for the root's player.
struct BestLine {
    reward: f64,
    actions: Array,
}

/// What following an edge has come to.
enum NodeArrival {
    Known(usize),
    Added(usize),
    /// A position that got no node.
    Outside(Box<EvaluatedState>),
}

/// A search that is under way.
struct TreeSearch<'a, 'j> {
    options: &'a Mcts,
    callbacks: Callbacks<'a, 'j>,
    tree: SearchTree,
    max_simulations: usize,
    max_depth: usize,
    /// A tree of default size stops growing once less memory than this is free.
    least_room: usize,
    simulations: usize,
    /// How many lines were cut at `max_depth`.
    cut_lines: usize,
    effort: Effort,
    /// The edges and the actions of the simulation in hand.
    path: Vec<FollowedEdge>,
    line: Vec<Value>,
    best: Option<BestLine>,
}

impl Mcts {
    pub async fn run(
        &self,
        simulator: &mut Simulator<'_>,
        environment: &SearchEnvironment,
        state: Value,
    ) -> Result<Value> {
        let root = SearchState {
            closures: environment.closures.clone(),
            value: state,
        };
        let root = Execution::new(simulator, root)?;
        let mut search = TreeSearch {
            options: self,
            least_room: simulator.meter.room() / 3 * 2,
            callbacks: Callbacks::new(simulator, environment, self),
            tree: SearchTree::default(),
            max_simulations: 0,
            max_depth: self.max_depth.unwrap_or(DEFAULT_MAX_DEPTH),
            simulations: 0,
            cut_lines: 0,
            effort: Effort::default(),
            path: Vec::new(),
            line: Vec::new(),
            best: None,
        };
        let found = search.run(root).await;
        let scope = &search.callbacks.simulator.scope;
        scope.discard(search.tree.nodes, |node| &node.position.execution.world);
        found
    }

    fn simulations_for(&self, root_actions: usize) -> usize {
        match self.max_simulations {
            Some(given) => given,
            None if self.is_live => LIVE_SIMULATIONS,
            None => FREE_SIMULATIONS.max(SIMULATIONS_PER_ROOT_ACTION * root_actions),
        }
    }
}

impl TreeSearch<'_, '_> {
    async fn run(&mut self, root: Execution<SearchState>) -> Result<Value> {
        let mut root = self.position(root).await?;
        if root.actions.is_empty() {
            root.player = self.callbacks.player(&mut root.execution).await?;
        }
        self.max_simulations = self.options.simulations_for(root.actions.len());
        self.tree.add(SearchNode::new(root, None, Value::Unit, 0));
        while self.simulations < self.max_simulations {
            let nodes = self.tree.nodes.len();
            let root = &mut self.tree.nodes[0].position.execution;
            if !self
                .callbacks
                .proceeds(root, self.simulations, nodes)
                .await?
            {
                break;
            }
            self.simulate().await?;
            self.simulations += 1;
            let simulator = &mut self.callbacks.simulator;
            simulator.pay(32 + self.line.len()).await?;
            simulator.report("simulations", self.simulations, Some(self.max_simulations));
        }
        self.warn();
        self.result()
    }

    /// Asks what can be done where the line in hand has come to.
    async fn position(&mut self, mut execution: Execution<SearchState>) -> Result<EvaluatedState> {
        let is_terminal = self.callbacks.is_terminal(&mut execution).await?;
        let mut actions = Array::new();
        if !is_terminal && self.line.len() < self.max_depth {
            actions = self.callbacks.actions(&mut execution).await?;
        }
        let mut player = 0;
        if !actions.is_empty() {
            player = self.callbacks.player(&mut execution).await?;
        }
        Ok(EvaluatedState {
            execution,
            is_terminal,
            actions,
            player,
        })
    }

    async fn simulate(&mut self) -> Result<()> {
        self.path.clear();
        self.line.clear();
        let mut at = 0;
        while !self.tree.nodes[at].position.actions.is_empty() {
            match self.follow_edge(at).await? {
                NodeArrival::Known(id) => at = id,
                NodeArrival::Added(id) if self.tree.nodes[id].position.actions.is_empty() => {
                    at = id
                }
                NodeArrival::Added(id) => return self.score_new_node(id).await,
                NodeArrival::Outside(position) => {
                    let (rewards, _) = self.roll_out(*position).await?;
                    self.tree.back_up(&self.path, None, &rewards);
                    return Ok(());
                }
            }
        }
        self.score_end(at).await
    }

    async fn score_new_node(&mut self, id: usize) -> Result<()> {
        let scratch = self.tree.nodes[id]
            .position
            .fork(self.callbacks.simulator)?;
        let (rewards, lines) = self.roll_out(scratch).await?;
        self.tree.nodes[id].solution = self.solve(id, lines).await?;
        self.tree.back_up(&self.path, Some(id), &rewards);
        Ok(())
    }

    /// Asks for the rewards at a node without actions.
    async fn score_end(&mut self, id: usize) -> Result<()> {
        let node = &mut self.tree.nodes[id];
        let end = &mut node.position;
        let before = self.callbacks.doubts;
        let last_player = self.tree.last_player;
        let rewards = self
            .callbacks
            .rewards(&mut end.execution, last_player)
            .await?;
        if self.callbacks.doubts == before {
            node.solution = Some(Estimate::exact(rewards.clone(), node.depth));
        }
        let is_terminal = end.is_terminal;
        self.end_line(&rewards, is_terminal);
        self.tree.back_up(&self.path, Some(id), &rewards);
        Ok(())
    }

    /// Chooses an action at the node `at`, and plays it unless its outcome is known.
    async fn follow_edge(&mut self, at: usize) -> Result<NodeArrival> {
        let simulator = &mut *self.callbacks.simulator;
        let rng = &mut simulator.scope.stream.rng;
        let step = self.tree.select(at, self.options.exploration, rng);
        let node = &self.tree.nodes[at];
        simulator.meter.burn(node.visit_cost())?;
        let edge = &node.edges[step.edge];
        let action = edge.action.clone();
        self.path.push(step);
        self.line.push(action.clone());
        if let Outcomes::Single(id) = edge.outcomes {
            return Ok(NodeArrival::Known(id));
        }
        // A draw that would get no node is not worth a live call.
        if edge.is_live
            && !self.may_widen(step)
            && let Some(id) = self.stand_in(step)
        {
            return Ok(NodeArrival::Known(id));
        }

        let before = self.callbacks.doubts;
        let origin = &self.tree.nodes[at].position.execution;
        let mut execution = origin.fork(self.callbacks.simulator)?;
        self.callbacks.play(&mut execution, action).await?;
        let position = self.position(execution).await?;
        let after = self.callbacks.doubts;
        self.tree.nodes[at].edges[step.edge].is_live |= after.live_calls != before.live_calls;
        let is_chance = matches!(self.outcomes(step), Outcomes::Chance(_));
        if is_chance || after.draws != before.draws {
            return self.place_draw(step, position);
        }
        if !self.has_room() {
            return Ok(NodeArrival::Outside(Box::new(position)));
        }
        let id = self.add(step, position);
        *self.outcomes(step) = Outcomes::Single(id);
        Ok(NodeArrival::Added(id))
    }

    fn outcomes(&mut self, step: FollowedEdge) -> &mut Outcomes {
        &mut self.tree.nodes[step.node].edges[step.edge].outcomes
    }

    fn has_room(&self) -> bool {
        let nodes = self.tree.nodes.len();
        match self.options.max_nodes {
            Some(most) => nodes < most,
            // Each simulation adds at most one node.
            None => {
                nodes < FREE_SIMULATIONS || self.callbacks.simulator.meter.room() > self.least_room
            }
        }
    }

    fn add(&mut self, step: FollowedEdge, position: EvaluatedState) -> usize {
        let action = self.tree.nodes[step.node].edges[step.edge].action.clone();
        let depth = self.line.len();
        self.tree
            .add(SearchNode::new(position, Some(step.node), action, depth))
    }

    /// Plays on from a position outside the tree to the end of the line. It gives the rewards, and
    /// the product of the numbers of actions on the way.
    async fn roll_out(&mut self, mut at: EvaluatedState) -> Result<(Rewards, usize)> {
        let callbacks = &mut self.callbacks;
        let mut lines = 1_usize;
        while !at.actions.is_empty() {
            lines = lines.saturating_mul(at.actions.len());
            self.effort.in_rollouts += 1;
            let depth = self.line.len();
            let action = callbacks
                .rollout_action(&mut at, self.simulations, depth)
                .await?;
            if depth == self.line.capacity() {
                callbacks
                    .simulator
                    .meter
                    .reserve_each(2 * depth, VALUE_BYTES)?;
            }
            self.line.push(action.clone());
            callbacks.play(&mut at.execution, action).await?;
            at.is_terminal = callbacks.is_terminal(&mut at.execution).await?;
            if at.is_terminal || self.line.len() >= self.max_depth {
                break;
            }
            at.actions = callbacks.actions(&mut at.execution).await?;
        }
        Ok((self.rewards_at(&mut at).await?, lines))
    }

    /// The rewards of the line in hand, which ends outside the tree.
    async fn rewards_at(&mut self, end: &mut EvaluatedState) -> Result<Rewards> {
        let last_player = self.tree.last_player;
        let rewards = self
            .callbacks
            .rewards(&mut end.execution, last_player)
            .await?;
        self.end_line(&rewards, end.is_terminal);
        Ok(rewards)
    }

    /// Takes note of how the line in hand has ended.
    fn end_line(&mut self, rewards: &Rewards, is_terminal: bool) {
        self.tree.note(rewards);
        if !is_terminal && self.line.len() >= self.max_depth {
            self.cut_lines += 1;
        }
        let reward = rewards.of(self.tree.nodes[0].position.player);
        let is_better = self.best.as_ref().is_none_or(|best| {
            reward > best.reward || (reward == best.reward && self.line.len() < best.actions.len())
        });
        if is_better {
            let actions = self.line.iter().cloned().collect();
            self.best = Some(BestLine { reward, actions });
        }
    }

    fn warn(&mut self) {
        let simulator = &mut self.callbacks.simulator;
        let root = &self.tree.nodes[0];
        if root.untried() > 0 {
            simulator.warn(format!(
                "the search left {} of the root's {} actions untried; allow more simulations, or offer fewer actions",
                root.untried(),
                root.position.actions.len()
            ));
        }
        if self.cut_lines > 0 && self.options.max_depth.is_none() {
            simulator.warn(format!(
                "the search cut lines at the default `max_depth` of {DEFAULT_MAX_DEPTH}, where `reward` judged an \
                 unfinished state; set `max_depth` to the length that is meant"
            ));
        }
    }

    fn result(&mut self) -> Result<Value> {
        let (nodes, worlds) = self.tree.describe(&mut self.callbacks.simulator.meter)?;
        let reward = self.best.as_ref().map(|best| Rewards::restore(best.reward));
        let line = self
            .best
            .take()
            .map(|best| best.actions)
            .unwrap_or_default();
        // With no opponent and no chance, the best line that was played can be played again.
        let is_puzzle = !self.callbacks.has_players() && self.callbacks.doubts == Doubts::default();
        let selected = if is_puzzle {
            line.get(0)
        } else {
            self.tree.reviewed_root().best_action()
        };
        Ok(fields! {
            "selected_action" => selected.cloned(),
            "simulations" => self.simulations,
            "best" => fields! { "actions" => line.clone(), "reward" => reward },
            "nodes" => nodes,
            "worlds" => worlds,
        })
    }
}
