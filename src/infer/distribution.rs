//! The families of distributions, and the checks on their parameters.

use super::Posterior;
use crate::error::{Error, Result};
use crate::limits::Meter;
use crate::value::{Array, Kind, Record, Value};

/// The bounds of a shape or a count, within which the samplers are known to be exact.
const LARGEST: f64 = 1e15;
const SMALLEST: f64 = 1e-300;

macro_rules! families {
    ($($variant:ident = $name:literal,)*) => {
        #[derive(Clone, Copy, PartialEq)]
        pub enum Family { $($variant,)* }

        const BY_TAG: &[Family] = &[$(Family::$variant,)*];

        /// The kind of each family's records, in the order of [`Family`].
        pub static FAMILIES: [Kind; BY_TAG.len()] =
            [$(Kind::plain("Distribution", $name, Family::$variant as u8),)*];
    };
}

families! {
    Normal = "normal", LogNormal = "log_normal", StudentT = "student_t", Uniform = "uniform", Beta = "beta",
    Gamma = "gamma", Exponential = "exponential", Dirichlet = "dirichlet", Bernoulli = "bernoulli",
    Binomial = "binomial", Poisson = "poisson", Categorical = "categorical", Choice = "choice",
}

/// What a parameter must be.
#[derive(Clone, Copy)]
enum Rule {
    Finite,
    Positive,
    Shape,
    Probability,
    Count,
    Rate,
    Weight,
}

impl Rule {
    #[inline(always)]
    fn allows(self, x: f64) -> bool {
        match self {
            Self::Finite => x.is_finite(),
            Self::Positive => x > 0.0 && x.is_finite(),
            Self::Shape => (SMALLEST..=LARGEST).contains(&x),
            Self::Probability => (0.0..=1.0).contains(&x),
            Self::Count => (0.0..=LARGEST).contains(&x) && x.fract() == 0.0,
            Self::Rate => (0.0..=LARGEST).contains(&x),
            Self::Weight => x >= 0.0 && x.is_finite(),
        }
    }

    fn wording(self) -> &'static str {
        match self {
            Self::Finite => "a finite number",
            Self::Positive => "a finite number above 0",
            Self::Shape => "a number above 0 and up to 1e15",
            Self::Probability => "a number from 0 to 1",
            Self::Count => "a whole number from 0 to 1e15",
            Self::Rate => "a number from 0 to 1e15",
            Self::Weight => "a finite number that is not negative",
        }
    }
}

impl Family {
    fn kind(self) -> &'static Kind {
        &FAMILIES[self as usize]
    }

    #[inline(always)]
    fn parameters(self) -> &'static [(&'static str, Rule)] {
        match self {
            Self::Normal => &[("mean", Rule::Finite), ("sd", Rule::Positive)],
            Self::LogNormal => &[("mu", Rule::Finite), ("sigma", Rule::Positive)],
            Self::StudentT => &[
                ("df", Rule::Shape),
                ("location", Rule::Finite),
                ("scale", Rule::Positive),
            ],
            Self::Uniform => &[("low", Rule::Finite), ("high", Rule::Finite)],
            Self::Beta => &[("a", Rule::Shape), ("b", Rule::Shape)],
            Self::Gamma => &[("shape", Rule::Shape), ("scale", Rule::Positive)],
            Self::Exponential => &[("rate", Rule::Positive)],
            Self::Bernoulli => &[("p", Rule::Probability)],
            Self::Binomial => &[("n", Rule::Count), ("p", Rule::Probability)],
            Self::Poisson => &[("rate", Rule::Rate)],
            Self::Dirichlet | Self::Categorical | Self::Choice => &[],
        }
    }

    #[inline(always)]
    fn number(self, name: &str, rule: Rule, given: &Value) -> Result<f64> {
        given
            .as_number()
            .filter(|&x| rule.allows(x))
            .ok_or_else(|| self.refuse(name, rule.wording(), given))
    }

    #[cold]
    fn refuse(self, name: &str, wanted: &str, given: &Value) -> Error {
        Error::bad_argument(format!(
            "in `{}`, {name} must be {wanted}, and is {given:?}",
            self.kind().name
        ))
    }

    /// The distribution with these parameters, in the allocation of `spare` if that is free.
    #[inline(always)]
    pub fn with(self, args: &[Value], spare: Option<Record>, meter: &mut Meter) -> Result<Record> {
        let (parameters, mut numbers) = (self.parameters(), [0.0; Record::MAX_FIELDS]);
        if let ([], [items]) = (parameters, args) {
            return self.over(items, meter);
        }
        for ((number, &(name, rule)), given) in numbers.iter_mut().zip(parameters).zip(args) {
            *number = self.number(name, rule, given)?;
        }
        if self == Self::Uniform && !Rule::Positive.allows(numbers[1] - numbers[0]) {
            return Err(self.refuse("high", &format!("above low ({})", numbers[0]), &args[1]));
        }
        Ok(Record::of_floats(
            self.kind(),
            &numbers[..parameters.len()],
            spare,
        ))
    }

    fn over(self, given: &Value, meter: &mut Meter) -> Result<Record> {
        let items = given.as_array().filter(|items| !items.is_empty());
        let items = items
            .ok_or_else(|| self.refuse("the argument", "an array that is not empty", given))?;
        if self != Self::Choice {
            meter.burn(items.len())?;
            let rule = if self == Self::Dirichlet {
                Rule::Shape
            } else {
                Rule::Weight
            };
            let total = items
                .iter()
                .map(|item| self.number("each item", rule, item))
                .sum::<Result<f64>>()?;
            self.number("the sum", Rule::Positive, &total.into())?;
        }
        Ok(Record::new(self.kind(), [given.clone()]))
    }
}

/// A view of a distribution whose parameters have been checked.
#[derive(Clone, Copy)]
pub enum Distribution<'a> {
    Normal { mean: f64, sd: f64 },
    LogNormal { mu: f64, sigma: f64 },
    StudentT { df: f64, location: f64, scale: f64 },
    Uniform { low: f64, high: f64 },
    Beta { a: f64, b: f64 },
    Gamma { shape: f64, scale: f64 },
    Exponential { rate: f64 },
    Dirichlet(&'a Array),
    Bernoulli { p: f64 },
    Binomial { n: f64, p: f64 },
    Poisson { rate: f64 },
    Categorical(&'a Array),
    Choice(&'a Array),
    Posterior(Posterior<'a>),
}

impl<'a> Distribution<'a> {
    #[inline(always)]
    pub fn of(value: &'a Value) -> Result<Self> {
        let found = if let Value::Record(record) = value {
            Self::in_record(record)
        } else {
            None
        };
        found.ok_or_else(|| no_distribution(value))
    }

    #[inline(always)]
    pub fn in_record(record: &'a Record) -> Option<Self> {
        use Value::{Array, Float};
        let Some(family) = BY_TAG
            .get(usize::from(record.kind().tag))
            .filter(|it| record.is_a(it.kind()))
        else {
            return Posterior::in_record(record).map(Self::Posterior);
        };
        Some(match (family, record.fields()) {
            (Family::Normal, &[Float(mean), Float(sd)]) => Self::Normal { mean, sd },
            (Family::LogNormal, &[Float(mu), Float(sigma)]) => Self::LogNormal { mu, sigma },
            (Family::StudentT, &[Float(df), Float(location), Float(scale)]) => Self::StudentT {
                df,
                location,
                scale,
            },
            (Family::Uniform, &[Float(low), Float(high)]) => Self::Uniform { low, high },
            (Family::Beta, &[Float(a), Float(b)]) => Self::Beta { a, b },
            (Family::Gamma, &[Float(shape), Float(scale)]) => Self::Gamma { shape, scale },
            (Family::Exponential, &[Float(rate)]) => Self::Exponential { rate },
            (Family::Dirichlet, [Array(alphas)]) => Self::Dirichlet(alphas),
            (Family::Bernoulli, &[Float(p)]) => Self::Bernoulli { p },
            (Family::Binomial, &[Float(n), Float(p)]) => Self::Binomial { n, p },
            (Family::Poisson, &[Float(rate)]) => Self::Poisson { rate },
            (Family::Categorical, [Array(weights)]) => Self::Categorical(weights),
            (Family::Choice, [Array(items)]) => Self::Choice(items),
            _ => return None,
        })
    }

    /// Whether its values are single real numbers.
    pub fn is_continuous(self) -> bool {
        !matches!(self, Self::Dirichlet(_) | Self::Poisson { .. }) && self.outcomes().is_none()
    }

    /// How many draws there can be, if finitely many.
    pub fn outcomes(self) -> Option<usize> {
        match self {
            Self::Bernoulli { .. } => Some(2),
            Self::Binomial { n, .. } => Some(n as usize + 1),
            Self::Categorical(items) | Self::Choice(items) => Some(items.len()),
            Self::Posterior(posterior) => Some(posterior.values.len()),
            _ => None,
        }
    }

    /// One of the [`Self::outcomes`].
    pub fn outcome(self, index: usize) -> Value {
        if let Self::Bernoulli { .. } = self {
            (index == 1).into()
        } else {
            index.into()
        }
    }

    /// The value that a draw stands for. A draw from a list of values is an index into it.
    #[inline(always)]
    pub fn value_of(self, draw: Value) -> Value {
        match (self, &draw) {
            (
                Self::Choice(values) | Self::Posterior(Posterior { values, .. }),
                Value::Int(index),
            ) => values.get(*index as usize).cloned().into(),
            _ => draw,
        }
    }
}

#[cold]
fn no_distribution(value: &Value) -> Error {
    Error::bad_argument(format!("{value:?} is not a distribution")).with_hint(match value {
        Value::Array(_) => "`choice(array)` draws an item, and `categorical(weights)` an index",
        _ => "make one with a function such as `normal(0, 1)` or `bernoulli(0.5)`",
    })
}

/// The items of an array that holds only numbers.
pub(super) fn numbers(array: &Array) -> impl Iterator<Item = f64> + Clone {
    array.iter().filter_map(Value::as_number)
}
