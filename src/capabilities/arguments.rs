//! Checks on arguments and on maps of options.

use std::ops::RangeInclusive;

use crate::error::{Error, Result, did_you_mean};
use crate::limits::Meter;
use crate::value::{Map, Text, Value};
use crate::worlds::{Amounts, Stream};

/// The error for an argument or an option. `what` names it, as in "the key".
#[cold]
pub fn must_be(what: &str, wanted: &str, given: &Value) -> Error {
    Error::bad_argument(format!("{what} must be {wanted}, and is {given:?}"))
}

#[inline]
pub fn text<'a>(given: &'a Value, what: &str) -> Result<&'a Text> {
    given.as_text().ok_or_else(|| {
        must_be(what, "a string", given)
            .with_hint("make it one, as in `x.to_string()` or `row${i}` in backticks")
    })
}

/// An argument that may be left out, which is then `()`.
pub fn optional(args: &[Value], at: usize) -> &Value {
    args.get(at).unwrap_or(const { &Value::Unit })
}

/// The only argument as a prefix. Without one, everything matches.
pub fn prefix(args: &[Value], meter: &mut Meter) -> Result<Text> {
    let prefix = match args.first() {
        Some(given) => text(given, "the prefix")?.clone(),
        None => Text::default(),
    };
    meter.burn_bytes(prefix.len()).map(|()| prefix)
}

pub fn count(given: &Value, what: &str, least: usize) -> Result<usize> {
    let count = given
        .as_int()
        .and_then(|count| usize::try_from(count).ok())
        .filter(|&count| count >= least);
    count.ok_or_else(|| must_be(what, &format!("a whole number from {least} up"), given))
}

pub fn function(given: &Value, what: &str) -> Result<Value> {
    match given {
        Value::Function(_) => Ok(given.clone()),
        _ => Err(
            must_be(what, "a closure or a function pointer", given).with_hint(
                "pass the function itself, as in `|| { .. }` or `Fn(\"name\")`, and not its result",
            ),
        ),
    }
}

/// A map such as `#{tokens: 5}`. The ledger checks that the amounts are positive.
pub fn amounts(given: &Value, what: &str) -> Result<Amounts> {
    let wrong = || {
        must_be(
            what,
            "a map of positive integers, such as #{tokens: 5}",
            given,
        )
    };
    let amount =
        |(resource, amount): (&Text, &Value)| Some((resource.to_string(), amount.as_int()?));
    given
        .as_map()
        .and_then(|map| map.iter().map(amount).collect())
        .ok_or_else(wrong)
}

/// A map of options whose names have been checked. An option that is `()` counts as left out.
#[derive(Clone, Copy)]
pub struct Options<'a>(Option<&'a Map>);

impl<'a> Options<'a> {
    /// `owner` is the function or the option that takes them.
    pub fn new(owner: &str, given: &'a Value, known: &[&[&str]]) -> Result<Self> {
        let known = || known.iter().flat_map(|names| names.iter().copied());
        let map = match given {
            Value::Unit => return Ok(Self(None)),
            Value::Map(map) => map,
            _ => {
                return Err(must_be(
                    &format!("the options of `{owner}`"),
                    "a map, written `#{name: value}`",
                    given,
                ));
            }
        };
        match map
            .keys()
            .find(|name| !known().any(|known| known == name.as_str()))
        {
            None => Ok(Self(Some(map))),
            Some(name) => Err(
                Error::bad_argument(format!("`{owner}` has no option {name:?}")).with_hint(
                    did_you_mean(name, known())
                        .or_else(|| {
                            let shares_word = |known: &&str| {
                                name.split('_').any(|word| {
                                    word.len() > 3 && known.split('_').any(|own| own == word)
                                })
                            };
                            known()
                                .find(shares_word)
                                .map(|meant| format!("did you mean `{meant}`?"))
                        })
                        .unwrap_or_else(|| {
                            format!("it takes {}", Vec::from_iter(known()).join(", "))
                        }),
                ),
            ),
        }
    }

    pub fn are_absent(self) -> bool {
        self.0.is_none()
    }

    pub fn get(self, name: &str) -> Option<&'a Value> {
        self.0?.field(name).filter(|value| !value.is_unit())
    }

    /// Reads an option with one of this module's checks.
    pub fn read<T>(
        self,
        name: &str,
        check: impl FnOnce(&'a Value, &str) -> Result<T>,
    ) -> Result<Option<T>> {
        self.get(name)
            .map(|given| check(given, &format!("`{name}`")))
            .transpose()
    }

    pub fn count(self, name: &str, least: usize) -> Result<Option<usize>> {
        self.read(name, |given, what| count(given, what, least))
    }

    pub fn number(
        self,
        name: &str,
        range: RangeInclusive<f64>,
        wanted: &str,
    ) -> Result<Option<f64>> {
        self.read(name, |given, what| {
            given
                .as_number()
                .filter(|x| range.contains(x))
                .ok_or_else(|| must_be(what, wanted, given))
        })
    }

    pub fn choice<T: Copy>(self, name: &str, choices: &[(&str, T)]) -> Result<Option<T>> {
        self.read(name, |given, what| choice(given, what, choices))
    }

    pub fn names<C: FromIterator<Text>>(self, name: &str) -> Result<Option<C>> {
        self.read(name, |given, what| {
            let names = given
                .as_array()
                .and_then(|items| items.iter().map(|item| item.as_text().cloned()).collect());
            names.ok_or_else(|| must_be(what, "an array of strings", given))
        })
    }

    /// The entries of an option that is a map.
    pub fn entries(
        self,
        name: &str,
    ) -> Result<impl Iterator<Item = (&'a Text, &'a Value)> + use<'a>> {
        let map = self.read(name, |given, what| {
            given.as_map().ok_or_else(|| must_be(what, "a map", given))
        })?;
        Ok(map.into_iter().flat_map(Map::iter))
    }

    pub fn seed(self) -> Result<Option<u64>> {
        self.read("seed", |given, what| match given {
            Value::Int(seed) => Ok(seed.cast_unsigned()),
            Value::Text(seed) => Ok(Stream::seed_of(0, seed)),
            _ => Err(must_be(what, "an integer or a string", given)),
        })
    }
}

pub fn choice<T: Copy>(given: &Value, what: &str, choices: &[(&str, T)]) -> Result<T> {
    let given_name = given.as_text().map_or("", Text::as_str);
    let names = || choices.iter().map(|(name, _)| *name);
    choices
        .iter()
        .find(|(name, _)| *name == given_name)
        .map(|(_, chosen)| *chosen)
        .ok_or_else(|| {
            let wanted = Vec::from_iter(names().map(|name| format!("{name:?}"))).join(" or ");
            must_be(what, &wanted, given).maybe_hint(did_you_mean(given_name, names()))
        })
}
