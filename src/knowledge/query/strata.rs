//! Stratification: a relation can be negated only once all of it is known.

use super::{Clause, Relation};
use crate::error::{Error, Result};
use crate::limits::Meter;

/// That the rules of `user` name another relation.
#[derive(Clone, Copy)]
struct Dependence {
    user: usize,
    is_negated: bool,
}

/// Gives each relation the least stratum that it can have, and fails if one depends on its own negation.
pub(super) fn assign(relations: &mut [Relation], meter: &mut Meter) -> Result<()> {
    let mut users = vec![Vec::new(); relations.len()];
    for (user, relation) in relations.iter().enumerate() {
        for clause in relation.rules.iter().flat_map(|rule| &rule.body) {
            if let Clause::Use(used, _) = clause.innermost() {
                let is_negated = !clause.binds();
                users[*used].push(Dependence { user, is_negated });
            }
        }
    }
    let negated = (0..relations.len()).filter(|&it| users[it].iter().any(|it| it.is_negated));
    let mut pending = Vec::from_iter(negated);
    for &relation in &pending {
        require_no_circle(relation, &users, relations, meter)?;
    }
    while let Some(used) = pending.pop() {
        for dependence in &users[used] {
            meter.burn(1)?;
            let least = relations[used].stratum + usize::from(dependence.is_negated);
            if relations[dependence.user].stratum < least {
                relations[dependence.user].stratum = least;
                pending.push(dependence.user);
            }
        }
    }
    Ok(())
}

/// Fails if `negated` itself depends on a relation that negates it.
fn require_no_circle(
    negated: usize,
    users: &[Vec<Dependence>],
    relations: &[Relation],
    meter: &mut Meter,
) -> Result<()> {
    meter.burn_bytes(users.len())?;
    let mut is_reached = vec![false; users.len()];
    let negating = users[negated].iter().filter(|it| it.is_negated);
    let mut pending = Vec::from_iter(negating.map(|it| it.user));
    while let Some(relation) = pending.pop() {
        meter.burn(1)?;
        if relation == negated {
            let name = &relations[negated].name;
            let message = format!("the rule {name:?} depends on its own negation");
            return Err(Error::bad_argument(message)
                .with_hint("a `not` can name only a rule that does not lead back to it"));
        }
        if !std::mem::replace(&mut is_reached[relation], true) {
            pending.extend(users[relation].iter().map(|it| it.user));
        }
    }
    Ok(())
}
