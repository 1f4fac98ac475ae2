//! An embedder's capabilities, with typed arguments.

use std::any::Any;
use std::future::Future;
use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::background;
use crate::effects::{Call, Declaration};
use crate::error::{Error, Result};
use crate::runtime::{Body, CapabilityFunction};
use crate::value::{Data, Shape, Value};
use crate::worlds::{Amounts, ForkOptions, Stub};

/// A function that scripts call as `namespace::name(..)`, if their world has that namespace.
///
/// The arguments arrive through serde as a tuple, with an `Option` for each that may be left out,
/// or as a `Vec` if there may be any number. The result goes back through serde, and must be data.
///
/// ```
/// use manyworlds::{Capability, Declaration, Host};
///
/// let declaration = Declaration::new("geo::find(city)", "A city's latitude.").effect("net").cost("calls", 1);
/// let find = Capability::blocking(declaration, |_call, (city,): (String,)| Ok(city.len() as f64));
/// let main = Host::builder().capability(find).build()?.main()?;
/// main.mint("calls", 1)?;
/// assert_eq!(main.eval(r#"geo::find("Oslo")"#)?.as_float(), Some(4.0));
/// assert_eq!(main.eval(r#"geo::find("Oslo")"#).unwrap_err().code(), manyworlds::Code::BudgetExceeded);
/// # Ok::<(), manyworlds::Error>(())
/// ```
#[derive(Clone)]
pub struct Capability(pub(super) CapabilityFunction);

impl Capability {
    /// A capability that waits without holding a thread. A limit or a cancellation drops its future.
    pub fn asynchronous<A, T, F>(
        declaration: Declaration,
        serve: impl Fn(Call, A) -> F + Send + Sync + 'static,
    ) -> Self
    where
        A: DeserializeOwned,
        T: Serialize + 'static,
        F: Future<Output = Result<T>> + Send + 'static,
    {
        let declared = declaration.clone();
        let body = Body::External(Arc::new(move |call: Call| {
            let arguments = arguments(&declared, call.args()).inspect_err(|_| {
                // Nothing ran, so nothing is owed.
                for resource in declared.cost.keys() {
                    call.report_cost(resource, 0);
                }
            });
            let work = arguments.map(|arguments| serve(call, arguments));
            Box::pin(async move { result(work?.await?).map_err(Error::with_lost_result) })
        }));
        let mut function = CapabilityFunction::new(declaration.clone(), body);
        let has_types = move |args: &[Data]| arguments::<A>(&declaration, args).map(drop);
        function.validator = Some(Arc::new(has_types));
        Self(function)
    }

    /// Like [`Self::asynchronous`], without serde: `serve` reads [`Call::args`] itself, and every
    /// value crosses exactly as it is.
    pub fn untyped<F>(
        declaration: Declaration,
        serve: impl Fn(Call) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<Data>> + Send + 'static,
    {
        let body = Body::External(Arc::new(move |call| {
            let work = serve(call);
            Box::pin(async move { result(work.await?).map_err(Error::with_lost_result) })
        }));
        Self(CapabilityFunction::new(declaration, body))
    }

    /// A capability that may block, and so runs on a thread of its own. A limit or a cancellation
    /// ends the evaluation at once, but the thread only learns of it from [`Call::check_limits`].
    pub fn blocking<A, T>(
        declaration: Declaration,
        serve: impl Fn(Call, A) -> Result<T> + Send + Sync + 'static,
    ) -> Self
    where
        A: DeserializeOwned + Send + 'static,
        T: Serialize + Send + 'static,
    {
        let serve = Arc::new(serve);
        Self::asynchronous(declaration, move |call: Call, arguments| {
            let serve = serve.clone();
            background::unblock("a capability", move || {
                let _entered = call.memory_pool().enter();
                serve(call, arguments)
            })
        })
    }

    /// A capability that answers in microseconds, and so runs on the evaluation's own thread.
    pub fn inline<A, T>(
        declaration: Declaration,
        serve: impl Fn(Call, A) -> Result<T> + Send + Sync + 'static,
    ) -> Self
    where
        A: DeserializeOwned,
        T: Serialize + Send + 'static,
    {
        Self::asynchronous(declaration, move |call, arguments| {
            std::future::ready(serve(call, arguments))
        })
    }

    /// Reserves what `estimate` gives for a call's arguments, in place of the declared cost. That is
    /// the most that the call can cost, and [`Call::report_cost`] returns the rest. A call waits while
    /// others' reservations are in its way. If `estimate` fails, the call is refused and costs nothing.
    #[must_use]
    pub fn reserving(
        mut self,
        estimate: impl Fn(&[Data]) -> Result<Amounts> + Send + Sync + 'static,
    ) -> Self {
        self.0.estimator = Some(Arc::new(estimate));
        self
    }

    /// Has `check`, and not their types, judge the arguments of a call before a person is asked to approve it, and before
    /// it is noted in an outbox. It does not see the calls that are made at once.
    #[must_use]
    pub fn checking(
        mut self,
        check: impl Fn(&[Data]) -> Result<()> + Send + Sync + 'static,
    ) -> Self {
        self.0.validator = Some(Arc::new(check));
        self
    }

    pub(super) fn check(declaration: &Declaration) -> Result<()> {
        let name = declaration.name();
        let is_word = |word: &str| {
            word.starts_with(|c: char| c.is_ascii_alphabetic())
                && word.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        };
        if declaration.namespace().is_none()
            || !name.split("::").all(is_word)
            || !declaration.signature.ends_with(')')
        {
            return Err(Error::bad_argument(format!(
                "{:?} cannot be a capability's signature",
                declaration.signature
            ))
            .with_hint(
                "write it as `namespace::name(a, b?)`, with letters, digits and `_` in the names",
            ));
        }
        if declaration.cost.values().any(|&amount| amount <= 0) {
            let message = format!("the cost of `{name}` must be positive");
            return Err(Error::bad_argument(message));
        }
        Ok(())
    }
}

impl ForkOptions {
    /// Has `stub` answer the calls of the live capability that it is named like. It needs no effect,
    /// costs nothing and leaves no receipt, whatever it declares. The fork can have no name.
    ///
    /// ```
    /// use manyworlds::{Capability, Declaration, ForkOptions, Host};
    ///
    /// let price = Declaration::new("shop::price(item)", "Always the same.");
    /// let price = Capability::inline(price, |_call, (_item,): (String,)| Ok(4));
    /// let trial = Host::new().main()?.fork_with(None, &ForkOptions::new().stub(price))?;
    /// assert_eq!(trial.eval(r#"shop::price("tea")"#)?.as_int(), Some(4));
    /// # Ok::<(), manyworlds::Error>(())
    /// ```
    #[must_use]
    pub fn stub(mut self, Capability(stub): Capability) -> Self {
        let declaration = Declaration::new(&stub.declaration.signature, "");
        let function = CapabilityFunction {
            // Its namespace may be one that only stubs have.
            namespace: None,
            ..CapabilityFunction::new(declaration, stub.body)
        };
        self.stubs.insert(stub.name, Stub::Host(Arc::new(function)));
        self
    }
}

fn arguments<A: DeserializeOwned>(declaration: &Declaration, args: &[Data]) -> Result<A> {
    let given = args.iter().cloned();
    let arguments = match *declaration.arity().end() {
        0 => Data::UNIT,
        usize::MAX => given.collect(),
        most => given
            .chain(std::iter::repeat(Data::UNIT))
            .take(most)
            .collect(),
    };
    arguments.to().map_err(|error| {
        error
            .about(format!("in `{}`", declaration.name()))
            .with_hint(declaration.usage())
    })
}

fn result<T: Serialize + 'static>(result: T) -> Result<Value> {
    let value = match (&result as &dyn Any).downcast_ref::<Data>() {
        Some(data) => data.0.clone(),
        None => Data::from_serde(result)?.0,
    };
    if Shape::require(&value)?.is_data() {
        Ok(value)
    } else {
        Err(value.not_data("a capability must give data"))
    }
}
