//! Monte Carlo tree search with UCT. Each node owns a world, and each rollout a scratch fork.

use rand::RngExt;

use super::Environment;
use super::environment::{Callbacks, Rewards, SearchState};
use crate::error::Result;
use crate::infer::{Execution, Simulator};
use crate::memory::Charge;
use crate::value::{Array, Value, fields};

pub struct Search {
    pub max_simulations: usize,
    pub max_depth: usize,
    pub max_nodes: usize,
    pub exploration: f64,
}

struct Node {
    execution: Execution<SearchState>,
    parent: Option<usize>,
    action: Value,
    depth: usize,
    is_terminal: bool,
    /// Who chooses here.
    player: usize,
    /// Empty where a simulation must end.
    actions: Array,
    /// One for each action that has been tried, in their order.
    children: Vec<usize>,
    _charge: Charge,
}

/// A node's record. These lie together, since selection reads little else.
#[derive(Clone, Copy, Default)]
struct Tally {
    visits: usize,
    /// Of the rewards of the player who chose the node. The root's is its own player's.
    mean: f64,
}

struct Tree<'a> {
    search: &'a Search,
    nodes: Vec<Node>,
    tallies: Vec<Tally>,
    /// The lowest and the highest reward that each player has had.
    ranges: Vec<(f64, f64)>,
    last_player: usize,
    simulations: usize,
    /// The actions of the simulation in hand.
    line: Vec<Value>,
    best: Option<(f64, Value)>,
}

impl Search {
    pub async fn run(
        &self,
        simulator: &mut Simulator<'_>,
        environment: &Environment,
        state: Value,
    ) -> Result<Value> {
        let (nodes, tallies, ranges, line) = Default::default();
        let mut tree = Tree {
            search: self,
            nodes,
            tallies,
            ranges,
            last_player: 0,
            simulations: 0,
            line,
            best: None,
        };
        let root = SearchState {
            closures: environment.closures.clone(),
            value: state,
        };
        let root = Execution::new(simulator, root)?;
        let found = tree
            .grow(&mut Callbacks::new(simulator, environment), root)
            .await;
        simulator
            .scope
            .discard(tree.nodes, |node| &node.execution.world);
        found
    }
}

impl Tree<'_> {
    async fn grow(
        &mut self,
        callbacks: &mut Callbacks<'_, '_>,
        root: Execution<SearchState>,
    ) -> Result<Value> {
        self.add(callbacks, root, None, Value::Unit).await?;
        while self.simulations < self.search.max_simulations
            && callbacks
                .proceeds(
                    &mut self.nodes[0].execution,
                    self.simulations,
                    self.tallies.len(),
                )
                .await?
        {
            self.line.clear();
            let leaf = self.descend(callbacks).await?;
            let rewards = self.roll_out(callbacks, leaf).await?;
            self.record(leaf, &rewards);
            callbacks.simulator.pay(32 + self.line.len()).await?;
            callbacks.simulator.report(
                "simulations",
                self.simulations,
                Some(self.search.max_simulations),
            );
        }
        self.result(callbacks.simulator)
    }

    async fn add(
        &mut self,
        callbacks: &mut Callbacks<'_, '_>,
        mut execution: Execution<SearchState>,
        parent: Option<usize>,
        action: Value,
    ) -> Result<usize> {
        let depth = parent.map_or(0, |parent| self.nodes[parent].depth + 1);
        let is_terminal = callbacks.is_terminal(&mut execution).await?;
        let goes_on = !is_terminal && depth < self.search.max_depth;
        let actions = if goes_on {
            callbacks.actions(&mut execution).await?
        } else {
            Array::new()
        };
        let chooses = parent.is_none() || !actions.is_empty();
        let player = if chooses {
            callbacks.player(&mut execution).await?
        } else {
            0
        };
        self.last_player = self.last_player.max(player);
        let (id, children, _charge) =
            (self.nodes.len(), Vec::new(), Charge::new(size_of::<Node>()));
        self.nodes.push(Node {
            execution,
            parent,
            action,
            depth,
            is_terminal,
            player,
            actions,
            children,
            _charge,
        });
        self.tallies.push(Tally::default());
        parent
            .into_iter()
            .for_each(|parent| self.nodes[parent].children.push(id));
        Ok(id)
    }

    /// Follows the best children down, and adds a node if there is room for one.
    async fn descend(&mut self, callbacks: &mut Callbacks<'_, '_>) -> Result<usize> {
        let mut at = 0;
        loop {
            let node = &self.nodes[at];
            let untried = node.actions.get(node.children.len());
            if let Some(action) = untried
                .filter(|_| self.nodes.len() < self.search.max_nodes)
                .cloned()
            {
                let mut execution = node.execution.fork(callbacks.simulator)?;
                callbacks.play(&mut execution, action.clone()).await?;
                self.line.push(action.clone());
                return self.add(callbacks, execution, Some(at), action).await;
            }
            // In a full tree, only a rollout can reach the untried actions. The root must choose a child.
            if untried.is_some() && node.parent.is_some() {
                return Ok(at);
            }
            callbacks.simulator.meter.burn(node.children.len())?;
            let Some(child) = self.select(at) else {
                return Ok(at);
            };
            self.line.push(self.nodes[child].action.clone());
            at = child;
        }
    }

    /// The child with the highest upper confidence bound. The first wins a tie.
    fn select(&self, parent: usize) -> Option<usize> {
        let (node, log_visits) = (
            &self.nodes[parent],
            (self.tallies[parent].visits as f64).ln(),
        );
        let (low, high) = *self.ranges.get(node.player)?;
        let bound = |child: usize| {
            let Tally { visits, mean } = self.tallies[child];
            // The halves keep a range as wide as the floats from overflowing.
            let scaled = if high > low {
                (0.5 * mean - 0.5 * low) / (0.5 * high - 0.5 * low)
            } else {
                0.5
            };
            (
                scaled + self.search.exploration * (log_visits / visits as f64).sqrt(),
                child,
            )
        };
        let bounds = node.children.iter().copied().map(bound);
        bounds
            .reduce(|best, next| if next.0 > best.0 { next } else { best })
            .map(|(_, child)| child)
    }

    async fn roll_out(
        &mut self,
        callbacks: &mut Callbacks<'_, '_>,
        leaf: usize,
    ) -> Result<Rewards> {
        let (worlds, leaf) = (self.nodes.len() + 1, &mut self.nodes[leaf]);
        if leaf.actions.is_empty() {
            return callbacks
                .rewards(&mut leaf.execution, self.last_player)
                .await;
        }
        let (mut scratch, mut actions) = (
            leaf.execution.fork(callbacks.simulator)?,
            leaf.actions.clone(),
        );
        debug_assert!(
            callbacks.simulator.scope.alive() <= worlds,
            "a search keeps a world per node, and one more"
        );
        while !actions.is_empty() {
            let chosen = callbacks
                .rollout_index(&mut scratch, &actions, self.simulations, self.line.len())
                .await?;
            let rng = &mut callbacks.simulator.scope.stream.rng;
            let index =
                chosen.unwrap_or_else(|| rng.random_range(0..actions.len() as u64) as usize);
            let action = actions.get(index).cloned().unwrap_or_default();
            if self.line.len() == self.line.capacity() {
                callbacks
                    .simulator
                    .meter
                    .reserve_each(2 * self.line.len(), size_of::<Value>())?;
            }
            self.line.push(action.clone());
            callbacks.play(&mut scratch, action).await?;
            if self.line.len() >= self.search.max_depth
                || callbacks.is_terminal(&mut scratch).await?
            {
                break;
            }
            actions = callbacks.actions(&mut scratch).await?;
        }
        callbacks.rewards(&mut scratch, self.last_player).await
    }

    fn record(&mut self, leaf: usize, rewards: &Rewards) {
        self.simulations += 1;
        self.ranges
            .resize(self.last_player + 1, (f64::INFINITY, f64::NEG_INFINITY));
        for ((low, high), &reward) in self.ranges.iter_mut().zip(rewards) {
            (*low, *high) = (low.min(reward), high.max(reward));
        }
        for at in std::iter::successors(Some(leaf), |&at| self.nodes[at].parent) {
            let (chooser, tally) = (
                self.nodes[self.nodes[at].parent.unwrap_or(0)].player,
                &mut self.tallies[at],
            );
            tally.visits += 1;
            tally.mean += rewards[chooser] / tally.visits as f64 - tally.mean / tally.visits as f64;
        }
        let reward = rewards[self.nodes[0].player];
        if self.best.as_ref().is_none_or(|(best, _)| reward > *best) {
            self.best = Some((reward, self.line.iter().cloned().collect()));
        }
    }

    fn result(&self, simulator: &mut Simulator) -> Result<Value> {
        let (mut nodes, mut worlds) = (Array::new(), Array::new());
        for (id, (node, tally)) in self.nodes.iter().zip(&self.tallies).enumerate() {
            simulator.meter.grow(1024)?;
            nodes.push(fields! {
                "id" => id, "parent" => node.parent, "action" => node.action.clone(), "depth" => node.depth,
                "visits" => tally.visits, "mean" => tally.mean, "terminal" => node.is_terminal,
            });
            worlds.push(node.execution.world.final_descriptor());
        }
        let (reward, line) = self.best.clone().unzip();
        let line = line.unwrap_or_else(|| Array::new().into());
        let order = |&a: &usize, &b: &usize| {
            let (a, b) = (self.tallies[a], self.tallies[b]);
            a.visits.cmp(&b.visits).then(a.mean.total_cmp(&b.mean))
        };
        let selected = match self.nodes[0].children.iter().copied().rev().max_by(order) {
            Some(child) => Some(&self.nodes[child].action),
            None => line.as_array().and_then(|line| line.get(0)),
        };
        Ok(fields! {
            "selected_action" => selected.cloned(), "simulations" => self.simulations,
            "best" => fields! { "actions" => line.clone(), "reward" => reward },
            "nodes" => nodes, "worlds" => worlds,
        })
    }
}
