//! How a capability is declared, and the ways in which one is served.

use std::ops::RangeInclusive;
use std::sync::Arc;

use futures_lite::future::Boxed;
use futures_util::future::BoxFuture;

use super::{Call, Computation, Context, Field, Mount};
use crate::error::Result;
use crate::interp::{Closures, HostFunction, Interpreter, Reply};
use crate::limits::Meter;
use crate::value::{Data, Text, Value};
use crate::worlds::{Amounts, Policy};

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
    /// Whether a person must approve each call. A call that has no approval gives `effect_denied`.
    pub needs_approval: bool,
    /// Whether making a call twice does no more than making it once.
    pub is_idempotent: bool,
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

/// How a function is served.
#[derive(Clone)]
pub enum Body {
    /// At once, without leaving the machine's loop.
    Quick(fn(&mut Context, &mut [Value], &mut Meter) -> Result<Reply>),
    /// While the machine waits: it needs the caller's variables, or runs other computations.
    Nested(for<'a, 'c> fn(Request<'a, 'c>) -> BoxFuture<'a, Result<Value>>),
    /// By code that is not ours, which may wait.
    Outside(Arc<dyn Fn(Call) -> Boxed<Result<Value>> + Send + Sync>),
    /// By one of the functions of a namespace that is loaded when it is first needed.
    Mounted(Arc<Mount>),
}

/// Gives the most that a call with these arguments can cost.
pub type Estimator = Arc<dyn Fn(&[Data]) -> Result<Amounts> + Send + Sync>;

/// One function of a capability.
#[derive(Clone)]
pub struct Function {
    pub declaration: Declaration,
    /// As a call writes it: a method's is without its type.
    pub name: Text,
    pub namespace: Option<Text>,
    pub body: Body,
    /// What is reserved before a call, in place of the declared cost.
    pub estimator: Option<Estimator>,
}

impl Function {
    pub fn new(declaration: Declaration, body: Body) -> Self {
        let name = declaration
            .name()
            .rsplit('.')
            .next()
            .unwrap_or_default()
            .into();
        Self {
            name,
            namespace: declaration.namespace().map(Text::from),
            declaration,
            body,
            estimator: None,
        }
    }

    /// The namespace that it stands for, if it is a placeholder.
    pub fn mount(&self) -> Option<&Mount> {
        match &self.body {
            Body::Mounted(mount) => Some(mount),
            _ => None,
        }
    }

    /// Whether a world with this policy could call it.
    pub fn is_offered(&self, policy: &Policy) -> bool {
        let holds = |class: &String| policy.effects.contains(&Text::from(class.as_str()));
        self.namespace
            .as_ref()
            .is_none_or(|namespace| policy.capabilities.contains(namespace))
            && (self.declaration.effects.iter().all(holds) || policy.stubs.contains_key(&self.name))
    }

    pub(super) fn for_language(&self) -> HostFunction {
        let (declaration, arity) = (&self.declaration, self.declaration.arity());
        let receivers = usize::from(declaration.receiver().is_some());
        HostFunction {
            name: self.name.to_string(),
            receiver: declaration.receiver().map(Into::into),
            arity: arity.start() + receivers..=arity.end().saturating_add(receivers),
            signature: declaration.signature.clone(),
        }
    }
}

/// A call of a [`Body::Nested`] function.
pub struct Request<'a, 'c> {
    pub cx: &'a mut Context<'c>,
    pub meter: &'a mut Meter,
    pub args: Vec<Value>,
    pub(super) caller: &'a mut Computation,
}

impl Request<'_, '_> {
    /// An argument, or `()` if it was left out.
    pub fn arg(&self, at: usize) -> &Value {
        self.args.get(at).unwrap_or(const { &Value::Unit })
    }

    /// What the closures among the arguments need in order to run elsewhere.
    pub fn closures(&self) -> Closures {
        self.caller.innermost().closures()
    }

    /// The selected world's own variables and functions, as they are now.
    pub fn interpreter(&mut self) -> Arc<Interpreter> {
        self.caller.own_interpreter(self.cx, self.meter)
    }
}
