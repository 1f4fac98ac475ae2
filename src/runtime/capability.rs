//! The ways in which a capability is served.

use std::sync::Arc;

use futures_util::future::BoxFuture;

use super::{Computation, Context, Mount};
use crate::effects::{CallHandler, Callee, Declaration, Estimator, Validator};
use crate::error::Result;
use crate::interp::{Closures, HostFunction, Interpreter, Reply};
use crate::limits::Meter;
use crate::value::{Text, Value};
use crate::worlds::Policy;

/// How a function is served.
#[derive(Clone)]
pub enum Body {
    /// At once, without leaving the machine's loop.
    Quick(fn(&mut Context, &mut [Value], &mut Meter) -> Result<Reply>),
    /// While the machine waits: it needs the caller's variables, or runs other computations.
    Nested(for<'a, 'c> fn(Request<'a, 'c>) -> BoxFuture<'a, Result<Value>>),
    /// By code that is not ours, which may wait.
    External(CallHandler),
    /// By one of the functions of a namespace that is loaded when it is first needed.
    Mounted(Arc<Mount>),
}

/// What a function does, as far as particles in lockstep must know in order to make one call for all.
#[derive(Clone, Copy)]
pub enum LaneRole {
    /// It changes nothing, and reads nothing that another function with a role can change.
    Pure,
    /// It makes a distribution of the family with this tag.
    Distribution(u8),
    Sample,
    Observe,
    ObserveAll,
    Factor,
    Condition,
    LogProb,
    /// It stores a value under a key of the knowledge base.
    Put,
    Get,
    Has,
}

/// One function of a capability.
#[derive(Clone)]
pub struct CapabilityFunction {
    pub declaration: Declaration,
    /// As a call writes it: a method's is without its type.
    pub name: Text,
    pub namespace: Option<Text>,
    pub body: Body,
    /// What is reserved before a call, in place of the declared cost.
    pub estimator: Option<Estimator>,
    /// Without one, particles leave lockstep to call it.
    pub role: Option<LaneRole>,
    /// Checks a call that is made later, if at all.
    pub validator: Option<Validator>,
}

impl CapabilityFunction {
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
            validator: None,
            role: None,
        }
    }

    pub fn in_lockstep(self, role: LaneRole) -> Self {
        Self {
            role: Some(role),
            ..self
        }
    }

    /// The function as the layer of effects calls it.
    pub fn callee(&self) -> Callee<'_> {
        Callee {
            name: &self.name,
            namespace: self.namespace.as_ref(),
            declaration: &self.declaration,
            estimator: self.estimator.as_ref(),
            validator: self.validator.as_ref(),
            handler: match &self.body {
                Body::External(handler) => Some(handler),
                _ => None,
            },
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

    pub fn for_language(&self) -> HostFunction {
        let declaration = &self.declaration;
        let arity = self.declaration.arity();
        let receivers = usize::from(declaration.receiver().is_some());
        HostFunction {
            name: self.name.to_string(),
            receiver: declaration.receiver().map(Into::into),
            arity: arity.start() + receivers..=arity.end().saturating_add(receivers),
            signature: declaration.signature.clone(),
            is_late_bound: self.is_late_bound(),
        }
    }

    /// Whether code calls it by name and not by id, as it does all that a host adds in a namespace.
    pub fn is_late_bound(&self) -> bool {
        matches!(self.body, Body::External(_) | Body::Mounted(_)) && self.name.contains("::")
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
