//! A state in the tree, with an edge for each action that has been tried: which to follow next, and
//! what the state is worth.

use std::collections::VecDeque;

use foldhash::HashMap;
use rand::{Rng, RngExt};

use super::environment::EvaluatedState;
use super::estimate::{Estimate, Proof, Rewards};
use super::scale::RewardScale;
use crate::memory::Charge;
use crate::value::Value;

/// A node looks at all of its edges once in as many visits as it has this many edges, so that a
/// visit costs the same however wide the node is.
const EDGES_PER_VISIT: usize = 64;
/// Scales `exploration`. Values are backed up from the best actions, which needs less of it than a
/// plain mean does.
const EXPLORATION_UNIT: f64 = 0.5;
/// By how many spreads of the rewards two single simulations may differ through luck alone. Less
/// plays weaker, as measured in Connect Four against plain UCT.
const NOISE_SPREADS: f64 = 4.0;

/// Where an action leads.
pub enum Outcomes {
    /// Nowhere yet, or the tree had no room.
    Unknown,
    /// Nothing drew on the way, so it always leads to this node.
    Single(usize),
    Chance(Box<ChanceNode>),
}

impl Outcomes {
    /// The chance node, which this becomes if it is none yet.
    pub fn chance(&mut self) -> &mut ChanceNode {
        match self {
            Self::Chance(chance) => chance,
            _ => {
                *self = Self::Chance(Box::default());
                self.chance()
            }
        }
    }
}

/// The outcomes of an action whose transition draws.
#[derive(Default)]
pub struct ChanceNode {
    /// The nodes of the outcomes that can be told again.
    pub known: HashMap<Value, usize>,
    /// How many outcomes have a node.
    pub count: usize,
    /// The nodes that stand in for draws that get none, in turn.
    pub stand_ins: VecDeque<usize>,
}

pub struct Edge {
    pub action: Value,
    pub outcomes: Outcomes,
    /// Whether a live call was made on the way, whose answer is not certain.
    pub is_live: bool,
    pub visits: usize,
    pub estimate: Estimate,
    _charge: Charge,
}

/// What a node needs to know of the whole search.
pub struct Standards<'a> {
    /// For the player who chooses at the node.
    pub scale: &'a RewardScale,
    /// How many times a player has had more than ever before.
    pub records: usize,
}

pub struct SearchNode {
    pub position: EvaluatedState,
    pub parent: Option<usize>,
    pub action: Value,
    pub depth: usize,
    pub visits: usize,
    /// The plain mean of what the player who chose the node got. The root's is its own player's.
    pub mean: f64,
    pub estimate: Estimate,
    /// What it is worth, if that was proven without its edges.
    pub solution: Option<Estimate>,
    /// What the edge that leads here last took it to be worth.
    pub backed_up: Rewards,
    /// Whether chance has led here more than once.
    pub is_repeated: bool,
    pub edges: Vec<Edge>,
    /// The number and the mean of the simulations that left the tree here.
    rollouts: (usize, Rewards),
    /// The indices of the actions without an edge, once there is an edge.
    untried: Vec<u32>,
    /// The edges to follow next, last first.
    planned: Vec<usize>,
    best_edge: Option<usize>,
    /// Whether every action has an edge whose worth is exact.
    is_settled: bool,
    visits_until_review: usize,
    charge: Charge,
}

impl SearchNode {
    pub fn new(
        position: EvaluatedState,
        parent: Option<usize>,
        action: Value,
        depth: usize,
    ) -> Self {
        Self {
            position,
            parent,
            action,
            depth,
            visits: 0,
            mean: 0.0,
            estimate: Estimate::default(),
            solution: None,
            backed_up: Rewards::default(),
            is_repeated: false,
            edges: Vec::new(),
            rollouts: Default::default(),
            untried: Vec::new(),
            planned: Vec::new(),
            best_edge: None,
            is_settled: false,
            visits_until_review: 0,
            charge: Charge::new(size_of::<Self>()),
        }
    }

    /// How many actions have never been played from here.
    pub fn untried(&self) -> usize {
        self.position.actions.len() - self.edges.len()
    }

    /// The fuel that a visit costs.
    pub fn visit_cost(&self) -> usize {
        4 + self.edges.len().min(EDGES_PER_VISIT)
    }

    /// The edge that a simulation follows. The node must have actions.
    pub fn select(&mut self, standards: &Standards, exploration: f64, rng: &mut impl Rng) -> usize {
        if self.untried() > 0 {
            return self.add_edge(rng);
        }
        if self.planned.is_empty() && !self.is_settled {
            self.plan(standards, exploration);
        }
        self.planned.pop().or(self.best_edge).unwrap_or(0)
    }

    /// Actions are tried in a random order, so that none is favoured for its place.
    fn add_edge(&mut self, rng: &mut impl Rng) -> usize {
        let actions = &self.position.actions;
        if self.edges.is_empty() {
            self.untried = (0..actions.len() as u32).collect();
            self.charge = Charge::new(size_of::<Self>() + size_of_val(&*self.untried));
        }
        let pick = rng.random_range(0..self.untried.len() as u64) as usize;
        let index = self.untried.swap_remove(pick) as usize;
        self.edges.push(Edge {
            action: actions.get(index).cloned().unwrap_or_default(),
            outcomes: Outcomes::Unknown,
            is_live: false,
            visits: 0,
            estimate: Estimate::default(),
            _charge: Charge::new(size_of::<Edge>()),
        });
        self.edges.len() - 1
    }

    /// Plans the edges with the highest upper confidence bounds, of those that can teach anything.
    fn plan(&mut self, standards: &Standards, exploration: f64) {
        let player = self.position.player;
        let log_visits = (self.visits as f64).ln();
        let bound = |edge: &Edge| {
            let doubt = (log_visits / edge.visits as f64).sqrt();
            standards.scale.rank(edge.estimate.rewards.of(player))
                + EXPLORATION_UNIT * exploration * doubt
        };
        // A presumption is put to the test only when nothing else is left to learn here.
        let tests_presumptions = self.estimate.is_proven(standards.records);
        let is_open = |edge: &Edge| {
            if tests_presumptions {
                edge.estimate.proof != Proof::Exact
            } else {
                !edge.estimate.is_proven(standards.records)
            }
        };
        let open = self.edges.iter().enumerate().filter(|(_, it)| is_open(it));
        let bounds = open.map(|(index, edge)| (index, bound(edge)));
        let batch = self.edges.len().div_ceil(EDGES_PER_VISIT);
        if batch == 1 {
            let highest = bounds.max_by(|a, b| a.1.total_cmp(&b.1));
            self.planned.extend(highest.map(|(index, _)| index));
            return;
        }
        let mut bounds = Vec::from_iter(bounds);
        if bounds.len() > batch {
            bounds.select_nth_unstable_by(batch, |a, b| b.1.total_cmp(&a.1));
            bounds.truncate(batch);
        }
        let best = bounds.iter().map(|(index, _)| *index);
        self.planned.extend(best.cycle().take(batch));
        if self.planned.is_empty() {
            self.review(standards);
        }
    }

    /// Counts a simulation that left the tree here.
    pub fn add_rollout(&mut self, rewards: &Rewards) {
        let (count, mean) = &mut self.rollouts;
        *count += 1;
        mean.average_in(rewards, *count);
        self.estimate.rewards = mean.clone();
        if let Some(solution) = &self.solution {
            self.estimate = solution.clone();
        }
    }

    /// Notes that the estimate of an edge has changed.
    pub fn review_if_due(&mut self, standards: &Standards) {
        if self.visits_until_review > 0 {
            self.visits_until_review -= 1;
        } else if !self.is_settled {
            self.review(standards);
        }
    }

    /// Works out the best edge and the node's worth from the edges.
    pub fn review(&mut self, standards: &Standards) {
        self.visits_until_review = self.edges.len() / EDGES_PER_VISIT;
        self.weigh_edges(standards);
        self.is_settled = self.estimate.proof == Proof::Exact;
        let Some(solution) = &self.solution else {
            return;
        };
        if solution.is_proven(standards.records) && !self.estimate.is_proven(standards.records) {
            self.estimate = solution.clone();
        }
    }

    fn weigh_edges(&mut self, standards: &Standards) {
        let player = self.position.player;
        let is_proven = |edge: &Edge| edge.estimate.is_proven(standards.records);
        let open = || self.edges.iter().filter(|edge| !is_proven(edge));
        // An estimate from far fewer visits than another's is more likely to be luck.
        let most_visits = open().map(|edge| edge.visits).max().unwrap_or(0);
        let leader = self.best_of(|edge| !is_proven(edge) && 2 * edge.visits >= most_visits);
        let proven = self.best_of(is_proven);

        let (rollouts, rollout_mean) = &self.rollouts;
        let mut samples = SampleList::from_iter(open().map(|it| (it.visits, &it.estimate.rewards)));
        if self.untried() > 0 && *rollouts > 0 {
            samples.push((*rollouts, rollout_mean));
        }
        let guess = match leader {
            Some(leader) => Some(self.blend(&self.edges[leader], &samples, standards.scale)),
            None => samples.first().map(|(_, mean)| Estimate {
                rewards: (*mean).clone(),
                ..Estimate::default()
            }),
        };
        let Some(proven) = proven else {
            self.best_edge = leader;
            self.estimate = guess.unwrap_or_default();
            return;
        };

        let sure = &self.edges[proven].estimate;
        let reward = sure.rewards.of(player);
        let beats_sure = |rewards: &Rewards| {
            // Any doubt is better than the worst for certain.
            let is_worst = reward <= standards.scale.lowest() && reward < standards.scale.highest();
            rewards.of(player) > reward || is_worst
        };
        let better_leader = leader.filter(|&it| beats_sure(&self.edges[it].estimate.rewards));
        self.best_edge = better_leader.or(Some(proven));
        let is_complete = self.untried() == 0 && leader.is_none();
        let is_exact = |edge: &Edge| edge.estimate.proof == Proof::Exact;
        let proof = if is_complete && self.edges.iter().all(is_exact) {
            Proof::Exact
        } else if is_complete || reward >= standards.scale.highest() {
            Proof::Presumed(standards.records)
        } else {
            Proof::None
        };
        self.estimate = match guess.filter(|guess| guess.rewards.of(player) > reward) {
            Some(guess) if proof == Proof::None => guess,
            _ => Estimate {
                proof,
                ..sure.clone()
            },
        };
    }

    fn best_of(&self, is_eligible: impl Fn(&Edge) -> bool) -> Option<usize> {
        let eligible = self
            .edges
            .iter()
            .enumerate()
            .filter(|(_, it)| is_eligible(it));
        let player = self.position.player;
        let best = eligible.max_by(|(_, a), (_, b)| a.estimate.compare(&b.estimate, player));
        best.map(|(index, _)| index)
    }

    /// The mean of `samples`, in which each counts the less the more clearly it differs from the
    /// `leader`. So it starts as a plain mean, which luck cannot inflate, and ends as the maximum.
    fn blend(&self, leader: &Edge, samples: &SampleList, scale: &RewardScale) -> Estimate {
        let player = self.position.player;
        let lead = &leader.estimate.rewards;
        let noise = NOISE_SPREADS * scale.spread() / (leader.visits as f64).sqrt();
        let mut mean = lead.clone();
        let mut total = 0.0;
        for &(visits, rewards) in samples {
            let gap = rewards.of(player) - lead.of(player);
            let distance = if gap == 0.0 { 0.0 } else { gap / noise };
            let weight = visits as f64 / (1.0 + distance * distance);
            if weight > 0.0 {
                total += weight;
                mean.shift(&mean.clone(), rewards, weight / total);
            }
        }
        Estimate {
            end: leader
                .estimate
                .end
                .filter(|_| mean.of(player) == lead.of(player)),
            rewards: mean,
            proof: Proof::None,
        }
    }

    /// The action that the chooser should play, as of the last review.
    pub fn best_action(&self) -> Option<&Value> {
        Some(&self.edges[self.best_edge?].action)
    }
}

/// Means, each with the number of simulations behind it.
type SampleList<'a> = smallvec::SmallVec<[(usize, &'a Rewards); 16]>;
