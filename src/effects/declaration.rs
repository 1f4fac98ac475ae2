//! How a capability is declared.

use std::ops::RangeInclusive;

use super::Field;
use crate::worlds::Amounts;

/// What a script may know of a function. `help`, completion and the reference all come from these.
#[derive(Clone, Debug, PartialEq, serde::Serialize)]
#[non_exhaustive]
pub struct Declaration {
    /// How it is called: `kb::put(key, data)`, or `World.run(source, inputs?)` for a method.
    /// A `?` marks an optional argument, and `...` any number of them.
    pub signature: String,
    /// What it does, in a line.
    pub doc: String,
    /// The effect classes that a world must hold to call it.
    pub effects: Vec<String>,
    /// What is reserved before each call.
    pub cost: Amounts,
    /// The keys of the map that it takes, if that is its only argument.
    pub fields: Vec<Field>,
    /// Whether a key that is not among `fields` is refused.
    pub refuses_other_fields: bool,
    /// Whether a person must approve each call. A Run waits for that, and elsewhere it gives `effect_denied`.
    pub needs_approval: bool,
    /// Whether making a call twice does no more than making it once.
    pub is_idempotent: bool,
    /// Whether a call leaves no trace beyond this process, so that nothing need be stored before it.
    #[serde(skip)]
    pub(crate) is_local: bool,
    /// Whether a person gives its result.
    #[serde(skip)]
    pub(crate) is_question: bool,
}

impl Declaration {
    /// A function with no effect and no cost.
    pub fn new(signature: &str, doc: &str) -> Self {
        Self {
            signature: signature.into(),
            doc: doc.into(),
            effects: Vec::new(),
            cost: Amounts::new(),
            fields: Vec::new(),
            refuses_other_fields: false,
            needs_approval: false,
            is_idempotent: false,
            is_local: false,
            is_question: false,
        }
    }

    /// Adds an effect class, such as `"net"`. Anything that reaches outside the world needs one.
    #[must_use]
    pub fn effect(mut self, class: &str) -> Self {
        self.effects.push(class.into());
        self
    }

    /// Adds to what is reserved before each call.
    #[must_use]
    pub fn cost(mut self, resource: &str, amount: i64) -> Self {
        self.cost.insert(resource.into(), amount);
        self
    }

    #[must_use]
    pub(crate) fn local(mut self) -> Self {
        self.is_local = true;
        self
    }

    /// The signature without its arguments: `kb::put`, `sample` or `World.run`.
    pub fn name(&self) -> &str {
        self.signature.split('(').next().unwrap_or_default().trim()
    }

    /// The part of the name before `::`, which a world must have among its `capabilities`.
    pub fn namespace(&self) -> Option<&str> {
        self.name().split_once("::").map(|(namespace, _)| namespace)
    }

    /// The type that it is a method of.
    pub fn receiver(&self) -> Option<&str> {
        self.name().split_once('.').map(|(receiver, _)| receiver)
    }

    /// The arguments, as the signature writes them.
    pub fn parameters(&self) -> impl Iterator<Item = &str> {
        let list = self.signature.split(['(', ')']).nth(1).unwrap_or_default();
        list.split(',')
            .map(str::trim)
            .filter(|parameter| !parameter.is_empty())
    }

    /// How many arguments it takes, a receiver aside.
    pub fn arity(&self) -> RangeInclusive<usize> {
        let required = self
            .parameters()
            .filter(|parameter| !parameter.ends_with(['?', '.']))
            .count();
        let is_open = self
            .parameters()
            .any(|parameter| parameter.ends_with("..."));
        required..=if is_open {
            usize::MAX
        } else {
            self.parameters().count()
        }
    }

    /// Whether it reaches outside the world, so that it leaves receipts and can be stubbed.
    pub fn is_live(&self) -> bool {
        !self.effects.is_empty() || !self.cost.is_empty()
    }
}
