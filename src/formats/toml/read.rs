//! Reading TOML.

use toml_edit::{Document, Item, Table, TableLike};
use toml_parser::lexer::TokenKind;

use crate::error::{Code, Error, Result};
use crate::formats::lines::{Place, line_start, split_bom};
use crate::limits::Meter;
use crate::memory::Charge;
use crate::value::{Array, MAX_VALUE_DEPTH, Map, VALUE_BYTES, Value};

/// The parser allows 80 levels of brackets, each with a key of 80 parts, and drops its tree by
/// recursion.
const STACK_BYTES: usize = 16 << 20;

/// Parses `text` under the limits, and gives `then` the syntax tree, which has no byte order mark,
/// and its value. Malformed text gives an error with `code`.
pub fn read<T>(
    text: &str,
    code: Code,
    meter: &mut Meter,
    then: impl FnOnce(&Table, Map, &mut Meter) -> Result<T>,
) -> Result<T> {
    let (_, text) = split_bom(text);
    let _charge = pay_for_tree(text, meter)?;
    stacker::maybe_grow(STACK_BYTES, STACK_BYTES, || {
        let document = Document::parse(text).map_err(|error| malformed(&error, text, code))?;
        let table = Converter { text, meter }.table(document.as_table(), 1)?;
        then(document.as_table(), table, meter)
    })
}

/// The parser cannot be stopped, so its tree is paid for first, by the tokens that it is made of.
fn pay_for_tree(text: &str, meter: &mut Meter) -> Result<Charge> {
    const TOKEN: usize = 48;
    const ENTRY: usize = size_of::<toml_edit::Key>() + size_of::<Item>();
    let mut bytes = 2 * text.len();
    meter.reserve(bytes)?;
    for token in toml_parser::Source::new(text).lex() {
        meter.burn(1)?;
        bytes += TOKEN;
        // Vectors double, and start with room for four.
        bytes += match token.kind() {
            TokenKind::Comma => size_of::<Item>(),
            TokenKind::Equals => 2 * ENTRY,
            TokenKind::Dot | TokenKind::LeftSquareBracket | TokenKind::LeftCurlyBracket => {
                3 * ENTRY
            }
            _ => 0,
        };
    }
    meter.require(bytes)?;
    Ok(Charge::new(bytes))
}

fn malformed(error: &toml_edit::TomlError, text: &str, code: Code) -> Error {
    let cause = error.message().trim_end().replace('\n', ", ");
    if cause.contains("recurs") {
        return Error::new(
            Code::LimitDepth,
            "the TOML is nested more than 80 levels deep",
        )
        .with_hint("flatten it");
    }
    let at = text.floor_char_boundary(error.span().unwrap_or_default().start);
    let hint = if cause.starts_with("duplicate") {
        Some("keep one of the two")
    } else if cause.contains("escape") {
        Some("double each backslash, or put the text in single quotes")
    } else if text[line_start(text, at)..].starts_with("```") {
        Some("delete the lines of the Markdown code fence")
    } else {
        None
    };
    Place::of(text, at)
        .malformed(code, "TOML", cause)
        .maybe_hint(hint.map(String::from))
}

struct Converter<'a> {
    text: &'a str,
    meter: &'a mut Meter,
}

impl Converter<'_> {
    fn table(&mut self, table: &dyn TableLike, depth: u32) -> Result<Map> {
        require_depth(depth)?;
        let mut entries = Vec::new();
        for (key, item) in table.iter() {
            self.meter.grow(4 * VALUE_BYTES + key.len())?;
            let value = match item {
                Item::None => continue,
                Item::Value(value) => self.value(value, depth + 1)?,
                Item::Table(table) => self.table(table, depth + 1)?.into(),
                Item::ArrayOfTables(tables) => {
                    let tables = tables.iter().map(|table| self.table(table, depth + 2));
                    tables.collect::<Result<Value>>()?
                }
            };
            entries.push((key.into(), value));
        }
        Ok(entries.into_iter().collect())
    }

    fn value(&mut self, value: &toml_edit::Value, depth: u32) -> Result<Value> {
        use toml_edit::Value as Toml;
        self.meter.grow(VALUE_BYTES)?;
        Ok(match value {
            Toml::Boolean(holds) => (*holds.value()).into(),
            Toml::Integer(n) => (*n.value()).into(),
            Toml::Float(x) => (*x.value()).into(),
            Toml::Datetime(time) => time.value().to_string().into(),
            Toml::String(string) => {
                let source = &self.text[string.span().unwrap_or_default()];
                self.meter.reserve(source.len())?;
                with_plain_newlines(source).unwrap_or_else(|| string.value().as_str().into())
            }
            Toml::Array(items) => {
                require_depth(depth)?;
                let items = items.iter().map(|item| self.value(item, depth + 1));
                items.collect::<Result<Array>>()?.into()
            }
            Toml::InlineTable(table) => self.table(table, depth)?.into(),
        })
    }
}

/// A string whose lines end with CRLF, as if they ended with LF. An escaped `\r` stays.
fn with_plain_newlines(source: &str) -> Option<Value> {
    if !source.contains('\r') {
        return None;
    }
    let string: toml_edit::Value = source.replace("\r\n", "\n").parse().ok()?;
    string.as_str().map(Value::from)
}

fn require_depth(depth: u32) -> Result<()> {
    if depth > MAX_VALUE_DEPTH {
        return Err(Error::too_deep());
    }
    Ok(())
}
