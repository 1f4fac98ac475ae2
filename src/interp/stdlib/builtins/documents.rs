//! Reading and writing documents.

use crate::error::{Code, Error, Result, did_you_mean};
use crate::formats::{json, toml, yaml};
use crate::limits::Meter;
use crate::value::{Map, Text, Value};

/// The widest indentation of one level.
const MAX_INDENT: usize = 16;

builtins! { Added, args, cx;
    /// Any value as compact JSON text.
    reads "to_json(value)" [value] => json::to_json(value, None, None, cx.meter)?;
    /// With `#{indent: 2}`, one item to a line. With `#{like: text}`, the text that the value came
    /// from, changed only where the value was.
    reads "to_json(value, options)" [value, Value::Map(options)] => {
        let options = DocumentOptions::new("to_json", options, &["indent", "like"])?;
        json::to_json(value, options.indent()?.as_deref(), options.like()?, cx.meter)?
    };
    /// Any JSON value. `null` becomes `()`.
    reads "parse_json(text)" [Value::Text(text)] => json::parse_json(text, Code::Runtime, cx.meter)?;

    /// A map as TOML text.
    reads "to_toml(value)" [value] => toml::to_toml(value, None, cx.meter)?;
    /// With `#{like: text}`, the text that the value came from, comments included, changed only
    /// where the value was.
    reads "to_toml(value, options)" [value, Value::Map(options)] => {
        toml::to_toml(value, DocumentOptions::new("to_toml", options, &["like"])?.like()?, cx.meter)?
    };
    /// The map that TOML text holds. Dates and times become text.
    reads "parse_toml(text)" [Value::Text(text)] => toml::parse_toml(text, cx.meter)?;

    /// Data as YAML text.
    reads "to_yaml(value)" [value] => yaml::to_yaml(value, None, cx.meter)?;
    /// With `#{like: text}`, the text that the value came from, comments included, changed only
    /// where the value was.
    reads "to_yaml(value, options)" [value, Value::Map(options)] => {
        yaml::to_yaml(value, DocumentOptions::new("to_yaml", options, &["like"])?.like()?, cx.meter)?
    };
    /// The value of a YAML 1.2 document, in which `no` and `on` are text.
    reads "parse_yaml(text)" [Value::Text(text)] => yaml::parse_yaml(text, cx.meter)?;
    /// With `#{all: true}`, an array of all the documents in the text.
    reads "parse_yaml(text, options)" [Value::Text(text), Value::Map(options)] => {
        parse_yaml(text, options, cx.meter)?
    };
}

fn parse_yaml(text: &str, options: &Map, meter: &mut Meter) -> Result<Value> {
    let options = DocumentOptions::new("parse_yaml", options, &["all"])?;
    match options.get("all") {
        Some(Value::Bool(true)) => yaml::parse_yaml_stream(text, meter),
        Some(Value::Bool(false)) | None => yaml::parse_yaml(text, meter),
        Some(other) => Err(options.wrong("all", "`true` or `false`", other)),
    }
}

/// The options of one call. One that is `()` is absent.
struct DocumentOptions<'a> {
    function: &'static str,
    given: &'a Map,
}

impl<'a> DocumentOptions<'a> {
    fn new(function: &'static str, given: &'a Map, known: &[&str]) -> Result<Self> {
        let Some(unknown) = given.keys().find(|key| !known.contains(&key.as_str())) else {
            return Ok(Self { function, given });
        };
        let hint = did_you_mean(unknown, known.iter().copied())
            .unwrap_or_else(|| format!("it takes `{}`", known.join("` and `")));
        let message = format!("`{function}` has no option `{unknown:.60}`");
        Err(Error::bad_argument(message).with_hint(hint))
    }

    fn get(&self, name: &str) -> Option<&'a Value> {
        self.given.field(name).filter(|value| !value.is_unit())
    }

    fn like(&self) -> Result<Option<&'a str>> {
        match self.get("like") {
            None => Ok(None),
            Some(Value::Text(text)) => Ok(Some(text)),
            Some(other) => Err(self.wrong("like", "the text that the value came from", other)),
        }
    }

    fn indent(&self) -> Result<Option<Text>> {
        let indent: Text = match self.get("indent") {
            None => return Ok(None),
            Some(&Value::Int(n)) if (0..=MAX_INDENT as i64).contains(&n) => {
                " ".repeat(n as usize).into()
            }
            Some(Value::Char('\t')) => "\t".into(),
            Some(Value::Text(text))
                if text.len() <= MAX_INDENT && text.trim_matches([' ', '\t']).is_empty() =>
            {
                text.clone()
            }
            Some(other) => {
                let wanted = format!("a number of spaces up to {MAX_INDENT}, or \"\\t\"");
                return Err(self.wrong("indent", &wanted, other));
            }
        };
        Ok(Some(indent))
    }

    fn wrong(&self, name: &str, wanted: &str, found: &Value) -> Error {
        let function = self.function;
        let found = found.preview(60);
        Error::bad_argument(format!(
            "the option `{name}` of `{function}` is {wanted}, not {found}"
        ))
    }
}
