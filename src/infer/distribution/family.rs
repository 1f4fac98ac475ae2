//! The families of distributions, and the checks on their parameters.

use super::{Distribution, Support, numbers};
use crate::error::{Error, Result};
use crate::infer::cholesky::{Cholesky, triangle};
use crate::infer::weights::running_totals;
use crate::limits::Meter;
use crate::runtime::NumericFault;
use crate::value::column::LaneContext;
use crate::value::{Array, Kind, Record, VALUE_BYTES, Value};

/// The bounds of a shape or a count, within which the samplers are known to be exact.
pub(super) const LARGEST: f64 = 1e15;
const SMALLEST: f64 = 1e-300;
/// How far a covariance may be from symmetric, as a share of the two standard deviations' product.
const SYMMETRY_TOLERANCE: f64 = 1e-8;
/// A draw goes through this many weights sooner than it searches their running totals.
const FEW_WEIGHTS: usize = 32;

macro_rules! families {
    ($($variant:ident = $name:literal,)*) => {
        #[derive(Clone, Copy, PartialEq)]
        pub enum Family { $($variant,)* }

        pub(super) const BY_TAG: &[Family] = &[$(Family::$variant,)*];

        /// The kind of each family's records, in the order of [`Family`].
        pub static FAMILIES: [Kind; BY_TAG.len()] = [$(Family::$variant.new_kind($name),)*];
    };
}

families! {
    Normal = "normal", LogNormal = "log_normal", StudentT = "student_t", Uniform = "uniform", Beta = "beta",
    Gamma = "gamma", Exponential = "exponential", Dirichlet = "dirichlet", Bernoulli = "bernoulli",
    Binomial = "binomial", Poisson = "poisson", Categorical = "categorical", Choice = "choice",
    Cauchy = "cauchy", HalfNormal = "half_normal", HalfCauchy = "half_cauchy", Laplace = "laplace",
    NegativeBinomial = "negative_binomial", MultivariateNormal = "multivariate_normal",
    Truncated = "truncated", Mixture = "mixture",
}

/// What a parameter must be.
#[derive(Clone, Copy)]
pub(in crate::infer) enum Rule {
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
    pub fn allows(self, x: f64) -> bool {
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

    pub fn allows_all(self, numbers: &[f64], cx: &LaneContext) -> bool {
        // The commonest rules have loops of their own, which the compiler can vectorise.
        match self {
            Self::Finite => cx.all(numbers, |x| Self::Finite.allows(x)),
            Self::Positive => cx.all(numbers, |x| Self::Positive.allows(x)),
            _ => cx.all(numbers, |x| self.allows(x)),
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

/// Why a family refuses its arguments.
pub struct Refusal {
    pub error: Error,
    /// Set if right arithmetic can give such arguments, through the limits of floats.
    pub fault: Option<NumericFault>,
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        Self { error, fault: None }
    }
}

/// The text of a multivariate normal, without the factor that its record keeps.
fn multivariate_text(fields: &[Value]) -> String {
    match fields {
        [mean, covariance, _] => format!("multivariate_normal({mean:?}, {covariance:?})"),
        _ => "multivariate_normal".into(),
    }
}

/// The text of a categorical distribution, without the running totals that its record may keep.
fn categorical_text(fields: &[Value]) -> String {
    match fields {
        [weights, ..] => format!("categorical({weights:?})"),
        _ => "categorical".into(),
    }
}

/// The text of a truncated distribution, without the mass that its record keeps.
fn truncated_text(fields: &[Value]) -> String {
    match fields {
        [Value::Array(kept), low, high] if let Some(whole) = kept.get(0) => {
            format!("truncated({whole:?}, {low:?}, {high:?})")
        }
        _ => "truncated".into(),
    }
}

impl Family {
    const fn new_kind(self, name: &'static str) -> Kind {
        let text: Option<fn(&[Value]) -> String> = match self {
            Self::MultivariateNormal => Some(multivariate_text),
            Self::Categorical => Some(categorical_text),
            Self::Truncated => Some(truncated_text),
            _ => None,
        };
        Kind {
            text,
            ..Kind::plain("Distribution", name, self as u8)
        }
    }

    pub(in crate::infer) fn kind(self) -> &'static Kind {
        &FAMILIES[self as usize]
    }

    /// The family of `record`, if that is a distribution and no posterior.
    pub(in crate::infer) fn of(record: &Record) -> Option<Self> {
        let family = BY_TAG.get(usize::from(record.kind().tag))?;
        record.is_a(family.kind()).then_some(*family)
    }

    pub(in crate::infer) fn with_tag(tag: u8) -> Self {
        BY_TAG[usize::from(tag)]
    }

    /// Whether these can be the bounds of a uniform distribution.
    pub(in crate::infer) fn is_interval(low: f64, high: f64) -> bool {
        Rule::Positive.allows(high - low)
    }

    /// The parameters, if all are single numbers.
    #[inline(always)]
    pub(in crate::infer) fn parameters(self) -> &'static [(&'static str, Rule)] {
        match self {
            Self::Normal => &[("mean", Rule::Finite), ("sd", Rule::Positive)],
            Self::LogNormal => &[("mu", Rule::Finite), ("sigma", Rule::Positive)],
            Self::StudentT => &[
                ("df", Rule::Shape),
                ("location", Rule::Finite),
                ("scale", Rule::Positive),
            ],
            Self::Cauchy | Self::Laplace => {
                &[("location", Rule::Finite), ("scale", Rule::Positive)]
            }
            Self::HalfNormal => &[("sd", Rule::Positive)],
            Self::HalfCauchy => &[("scale", Rule::Positive)],
            Self::Uniform => &[("low", Rule::Finite), ("high", Rule::Finite)],
            Self::Beta => &[("a", Rule::Shape), ("b", Rule::Shape)],
            Self::Gamma => &[("shape", Rule::Shape), ("scale", Rule::Positive)],
            Self::Exponential => &[("rate", Rule::Positive)],
            Self::Bernoulli => &[("p", Rule::Probability)],
            Self::Binomial => &[("n", Rule::Count), ("p", Rule::Probability)],
            Self::Poisson => &[("rate", Rule::Rate)],
            Self::NegativeBinomial => &[("mean", Rule::Rate), ("dispersion", Rule::Shape)],
            Self::Dirichlet
            | Self::Categorical
            | Self::Choice
            | Self::MultivariateNormal
            | Self::Truncated
            | Self::Mixture => &[],
        }
    }

    #[inline(always)]
    fn number(self, name: &str, rule: Rule, given: &Value) -> Result<f64, Refusal> {
        given
            .as_number()
            .filter(|&x| rule.allows(x))
            .ok_or_else(|| self.refuse(name, rule.wording(), given))
    }

    #[cold]
    fn refuse(self, name: &str, wanted: &str, given: &Value) -> Refusal {
        let family = self.kind().name;
        let message = format!("in `{family}`, {name} must be {wanted}, and is {given:?}");
        let fault = match *given {
            Value::Float(x) if x.is_infinite() || x > LARGEST => Some(NumericFault::Overflow),
            Value::Float(x) if x.is_nan() || x.abs() < SMALLEST => Some(NumericFault::Undefined),
            _ => None,
        };
        let error = Error::bad_argument(message);
        Refusal { error, fault }
    }

    /// The distribution with these parameters, in the allocation of `spare` if that is free.
    #[inline(always)]
    pub fn with(
        self,
        args: &[Value],
        spare: Option<Record>,
        meter: &mut Meter,
    ) -> Result<Record, Refusal> {
        let parameters = self.parameters();
        if parameters.is_empty() {
            return self.compound(args, meter);
        }
        let mut numbers = [0.0; Record::MAX_FIELDS];
        for ((number, &(name, rule)), given) in numbers.iter_mut().zip(parameters).zip(args) {
            *number = self.number(name, rule, given)?;
        }
        if self == Self::Uniform && !Self::is_interval(numbers[0], numbers[1]) {
            return Err(self.refuse("high", &format!("above low ({})", numbers[0]), &args[1]));
        }
        let numbers = &numbers[..parameters.len()];
        Ok(Record::of_floats(self.kind(), numbers, spare))
    }

    /// A distribution whose parameters are arrays or other distributions.
    fn compound(self, args: &[Value], meter: &mut Meter) -> Result<Record, Refusal> {
        match self {
            Self::MultivariateNormal => return self.multivariate(&args[0], &args[1], meter),
            Self::Truncated => return self.truncated(&args[0], &args[1], &args[2], meter),
            Self::Mixture => self.check_mixture(&args[0], &args[1], meter)?,
            Self::Dirichlet => self.check_weights("the argument", Rule::Shape, &args[0], meter)?,
            Self::Categorical => return self.categorical(&args[0], meter),
            _ => {
                self.array("the argument", &args[0])?;
            }
        }
        Ok(Record::new(self.kind(), args.iter().cloned()))
    }

    fn array<'a>(self, name: &str, given: &'a Value) -> Result<&'a Array, Refusal> {
        given
            .as_array()
            .filter(|items| !items.is_empty())
            .ok_or_else(|| self.refuse(name, "an array that is not empty", given))
    }

    fn check_weights(
        self,
        name: &str,
        rule: Rule,
        given: &Value,
        meter: &mut Meter,
    ) -> Result<(), Refusal> {
        let items = self.array(name, given)?;
        meter.burn(items.len())?;
        let mut total = 0.0;
        for item in items.iter() {
            total += self.number("each item", rule, item)?;
        }
        self.number("the sum", Rule::Positive, &total.into())?;
        Ok(())
    }

    fn check_mixture(
        self,
        weights: &Value,
        components: &Value,
        meter: &mut Meter,
    ) -> Result<(), Refusal> {
        self.check_weights("weights", Rule::Weight, weights, meter)?;
        let count = self.array("weights", weights)?.len();
        let Some(each) = components.as_array().filter(|each| each.len() == count) else {
            let wanted = format!("an array of {count} distributions, one for each weight");
            return Err(self.refuse("dists", &wanted, components));
        };
        // That bounds every walk over mixtures of mixtures.
        let bytes = meter.admit(components)?.bytes();
        meter.burn_bytes(bytes)?;
        for component in each.iter() {
            Distribution::of(component)?;
        }
        Ok(())
    }

    /// Its record holds the weights and, if they are many, their running totals.
    fn categorical(self, given: &Value, meter: &mut Meter) -> Result<Record, Refusal> {
        self.check_weights("the argument", Rule::Weight, given, meter)?;
        let weights = self.array("the argument", given)?;
        if weights.len() <= FEW_WEIGHTS {
            return Ok(Record::new(self.kind(), [given.clone()]));
        }
        meter.reserve_each(weights.len(), VALUE_BYTES)?;
        let totals = running_totals(numbers(weights));
        Ok(Record::new(self.kind(), [given.clone(), totals]))
    }

    /// Its record holds the mean, the covariance and the covariance's Cholesky factor.
    fn multivariate(
        self,
        mean: &Value,
        covariance: &Value,
        meter: &mut Meter,
    ) -> Result<Record, Refusal> {
        let means = self.array("mean", mean)?;
        let size = means.len();
        meter.reserve_each(triangle(size), 2 * VALUE_BYTES)?;
        meter.burn(size.saturating_pow(3) / 16)?;
        for item in means.iter() {
            self.number("each item of mean", Rule::Finite, item)?;
        }
        let misshapen = || {
            let wanted = format!("an array of {size} rows of {size} numbers");
            self.refuse("covariance", &wanted, covariance)
        };
        let is_full = |items: &&Array| items.len() == size;
        let mut rows = Vec::with_capacity(size);
        for row in covariance
            .as_array()
            .filter(is_full)
            .ok_or_else(misshapen)?
            .iter()
        {
            let row = row.as_array().filter(is_full).ok_or_else(misshapen)?;
            for item in row.iter() {
                self.number("each item of covariance", Rule::Finite, item)?;
            }
            rows.push(Vec::from_iter(numbers(row)));
        }
        let mut lower = Vec::with_capacity(triangle(size));
        for (i, row) in rows.iter().enumerate() {
            for (j, other) in rows[..=i].iter().enumerate() {
                let scale = row[i].abs().sqrt() * other[j].abs().sqrt();
                if (row[j] - other[i]).abs() > SYMMETRY_TOLERANCE * scale {
                    return Err(self.refuse("covariance", "symmetric", covariance));
                }
                lower.push(row[j]);
            }
        }
        let factor = Cholesky::of(lower, size).ok_or_else(|| Refusal {
            fault: Some(NumericFault::Undefined),
            ..self.refuse("covariance", "positive definite", covariance)
        })?;
        let fields = [
            mean.clone(),
            covariance.clone(),
            Value::from_iter(factor.packed),
        ];
        Ok(Record::new(self.kind(), fields))
    }

    /// Its record holds the whole distribution with the log of the mass that is kept, and the bounds.
    fn truncated(
        self,
        whole: &Value,
        low: &Value,
        high: &Value,
        meter: &mut Meter,
    ) -> Result<Record, Refusal> {
        meter.admit(whole)?;
        let distribution = Distribution::of(whole)?;
        if distribution.support() == Support::Other {
            return Err(self.refuse("dist", "a distribution of floats or of counts", whole));
        }
        let bound = |name: &str, given: &Value, open: f64| match given.as_number() {
            Some(x) if !x.is_nan() => Ok(x),
            None if given.is_unit() => Ok(open),
            _ => Err(self.refuse(name, "a number, or () for no bound", given)),
        };
        let from = bound("low", low, f64::NEG_INFINITY)?;
        let to = bound("high", high, f64::INFINITY)?;
        if to < from {
            return Err(self.refuse("high", &format!("at least low ({from})"), high));
        }
        let log_mass = distribution.log_mass_between(from, to, meter)?;
        if !log_mass.is_finite() {
            let message = format!("in `truncated`, {whole:?} has no mass from {from} to {to}");
            return Err(Refusal {
                error: Error::bad_argument(message),
                fault: Some(NumericFault::Undefined),
            });
        }
        let kept = Value::from_iter([whole.clone(), log_mass.into()]);
        Ok(Record::new(self.kind(), [kept, low.clone(), high.clone()]))
    }
}
