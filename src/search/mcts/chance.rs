//! Chance nodes: which draws are the same outcome, and which outcomes get a node.

use super::environment::EvaluatedState;
use super::node::Outcomes;
use super::tree::FollowedEdge;
use super::{NodeArrival, TreeSearch};
use crate::error::Result;
use crate::limits::Meter;
use crate::value::{Array, Shape, Value};

impl TreeSearch<'_, '_> {
    /// Finds the node for an outcome of chance.
    pub(super) fn place_draw(
        &mut self,
        step: FollowedEdge,
        position: EvaluatedState,
    ) -> Result<NodeArrival> {
        let origin = &self.tree.nodes[step.node].position;
        let key = key_of(&position, origin, &mut self.callbacks.simulator.meter)?;
        let chance = self.outcomes(step).chance();
        if let Some(&id) = key.as_ref().and_then(|key| chance.known.get(key)) {
            self.tree.nodes[id].is_repeated = true;
            return Ok(NodeArrival::Known(id));
        }
        let goes_on = !position.actions.is_empty();
        if self.may_widen(step) {
            let id = self.add(step, position);
            let chance = self.outcomes(step).chance();
            chance.count += 1;
            chance.known.extend(key.map(|key| (key, id)));
            if goes_on {
                chance.stand_ins.push_front(id);
            }
            return Ok(NodeArrival::Added(id));
        }
        // Where a line ends there is nothing to learn by coming back, so each draw counts itself.
        if goes_on && let Some(id) = self.stand_in(step) {
            return Ok(NodeArrival::Known(id));
        }
        Ok(NodeArrival::Outside(Box::new(position)))
    }

    /// Progressive widening: the outcomes of a chance node grow more slowly than its visits, so that
    /// each is visited often enough to learn what to do there.
    pub(super) fn may_widen(&self, step: FollowedEdge) -> bool {
        let edge = &self.tree.nodes[step.node].edges[step.edge];
        let Outcomes::Chance(chance) = &edge.outcomes else {
            return self.has_room();
        };
        let count = chance.count as f64;
        let visits = edge.visits as f64;
        count * count * count <= 3.0 * visits * visits && self.has_room()
    }

    /// A node to visit in place of a new outcome. One that chance has led to only once is as rare as
    /// that, while the likely ones already get their share.
    pub(super) fn stand_in(&mut self, step: FollowedEdge) -> Option<usize> {
        loop {
            let Outcomes::Chance(chance) = self.outcomes(step) else {
                return None;
            };
            let id = chance.stand_ins.pop_front()?;
            if !self.tree.nodes[id].is_repeated {
                self.outcomes(step).chance().stand_ins.push_back(id);
                return Some(id);
            }
        }
    }
}

/// All in which `outcome` may differ from the other outcomes of an action at `origin`: its state, its
/// choices, and what it has changed in the systems and the captured variables. It is `None` if some of
/// that is not data, and so cannot be compared.
fn key_of(
    outcome: &EvaluatedState,
    origin: &EvaluatedState,
    meter: &mut Meter,
) -> Result<Option<Value>> {
    let now = &outcome.execution;
    let before = &origin.execution;
    let mut parts = Array::new();
    parts.push(now.state.value.clone());
    parts.push(outcome.is_terminal.into());
    parts.push(outcome.actions.clone().into());
    parts.push(outcome.player.into());
    for (index, value) in now.state.closures.changes_since(&before.state.closures) {
        parts.push(Value::from_iter([index.into(), value]));
    }
    for ((system, new), (_, old)) in now.world.slots().iter().zip(before.world.slots().iter()) {
        let (Some(old), Some(new)) = (old.head.as_table(), new.head.as_table()) else {
            return Ok(None);
        };
        for (key, old, new) in old.changes(new) {
            let change = [system.into(), key.clone().into()];
            if !old.zip(new).is_some_and(|(old, new)| old.is(new)) {
                parts.push(change.into_iter().chain(new.cloned()).collect());
            }
        }
    }
    let key = Value::from(parts);
    let is_comparable = |shape: &Shape| shape.is_data() && shape.bytes() <= meter.memory_limit();
    let Some(shape) = Shape::of(&key).filter(is_comparable) else {
        return Ok(None);
    };
    meter.burn_bytes(2 * shape.bytes())?;
    Ok(Some(key))
}
