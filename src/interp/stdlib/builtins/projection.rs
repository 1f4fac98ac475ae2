//! A short cut for the commonest key, a closure such as `|row| row.team`, which needs no call.

use super::indexing::stored;
use crate::error::Result;
use crate::interp::compile::code::{Bytecode, Op, THIS};
use crate::limits::Meter;
use crate::value::{Array, VALUE_BYTES, Value};

/// What `closure` would give for each item, if all that it does is read a part that each one has.
pub fn project(items: &Array, closure: &Bytecode, meter: &mut Meter) -> Result<Option<Array>> {
    let Some(path) = path_read_by(closure) else {
        return Ok(None);
    };
    meter.reserve_each(items.len(), VALUE_BYTES)?;
    let mut parts = Array::new();
    for item in items.iter() {
        meter.burn(path.len())?;
        let Some(part) = path.iter().try_fold(item, |value, key| stored(value, key)) else {
            return Ok(None);
        };
        parts.push(part.clone());
    }
    Ok(Some(parts))
}

/// The constant keys that lead from the only parameter to the result.
fn path_read_by(closure: &Bytecode) -> Option<Vec<&Value>> {
    let [Op::Get { dst, place }, Op::Return { src }, ..] = closure.ops[..] else {
        return None;
    };
    let place = closure.places.get(place as usize)?;
    let reads_parameter = closure.params.len() == 1 && place.root == THIS + 1;
    let returns_part = !src.is_constant() && src.index() == dst as usize;
    if !(reads_parameter && returns_part) {
        return None;
    }
    let keys = place.steps.iter().map(|step| step.key);
    keys.map(|key| {
        closure
            .constants
            .get(key.index())
            .filter(|_| key.is_constant())
    })
    .collect()
}
