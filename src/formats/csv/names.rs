//! The key of each column.

use foldhash::{HashMap, HashSet};

use super::FirstPass;
use super::columns::ColumnSurvey;
use super::layout::{HeaderNames, TableLayout};
use super::rows::CsvCell;
use crate::error::{Error, Result, did_you_mean};
use crate::formats::messages::quoted;
use crate::limits::Meter;
use crate::value::Text;

/// Names each column that has a name or a value, and gives a warning for each name that is made up.
pub fn assign(
    layout: &TableLayout,
    survey: &mut FirstPass,
    meter: &mut Meter,
) -> Result<Vec<String>> {
    let header = &layout.header;
    let line = header.line;
    meter.reserve(header.cells.iter().map(|name| 2 * name.raw.len()).sum())?;
    let written = Vec::from_iter(header.cells.iter().map(key));
    let mut keys = Keys::new(&written);
    let mut warnings = Vec::new();
    if layout.names == HeaderNames::OneShort {
        warnings.push(format!(
            "line {line}: the header is one cell short, so it names the last columns, and the first has the key \"\""
        ));
    }
    for (at, (name, column)) in written.iter().zip(&mut survey.columns).enumerate() {
        let number = at + 1;
        let has_values =
            column.has_cells() || survey.first.cells.get(at).is_some_and(CsvCell::is_filled);
        column.name = if layout.names == HeaderNames::Absent {
            has_values.then(|| number.to_string().into())
        } else if !name.is_empty() {
            let key = keys.take_written(name);
            if key != *name {
                warnings.push(format!(
                    "line {line}: the name {} is used again, so column {number} is read as {}",
                    quoted(name),
                    quoted(&key)
                ));
            }
            Some(key)
        } else if !has_values {
            None
        } else if at == 0 {
            // An index, as R and pandas write one.
            Some(Text::default())
        } else {
            let key = keys.take_unwritten(&number.to_string().into());
            warnings.push(format!(
                "line {line}: column {number} has no name, so it is read as {}",
                quoted(&key)
            ));
            Some(key)
        };
    }
    Ok(warnings)
}

/// A column's name as a script types it: a no-break space would make `row["unit price"]` miss.
fn key(name: &CsvCell) -> Text {
    name.text().replace(['\u{a0}', '\u{202f}'], " ").into()
}

/// Hands out distinct keys. One that is made up never takes a name that the header has.
struct Keys {
    written: HashSet<Text>,
    taken: HashSet<Text>,
    /// The last number that was put after each name.
    suffixes: HashMap<Text, usize>,
}

impl Keys {
    fn new(written: &[Text]) -> Self {
        Self {
            written: written.iter().cloned().collect(),
            taken: HashSet::default(),
            suffixes: HashMap::default(),
        }
    }

    fn take_written(&mut self, name: &Text) -> Text {
        if self.taken.insert(name.clone()) {
            name.clone()
        } else {
            self.take_unwritten(name)
        }
    }

    fn take_unwritten(&mut self, name: &Text) -> Text {
        let suffix = self.suffixes.entry(name.clone()).or_default();
        let mut key = name.clone();
        while self.written.contains(&key) || !self.taken.insert(key.clone()) {
            *suffix += 1;
            key = format!("{name}.{suffix}").into();
        }
        key
    }
}

/// Marks the columns that the option `text` names.
pub fn leave_as_text(
    names: &[String],
    columns: &mut [ColumnSurvey],
    meter: &mut Meter,
) -> Result<()> {
    for name in names {
        meter.burn(columns.len())?;
        let is_named = |column: &&mut ColumnSurvey| column.name.as_deref() == Some(name.as_str());
        if let Some(column) = columns.iter_mut().find(is_named) {
            column.is_left_as_text = true;
            continue;
        }
        let known = columns.iter().filter_map(|column| column.name.as_deref());
        let hint = did_you_mean(name, known)
            .unwrap_or_else(|| "name each column as the header does".into());
        let cause = format!(
            "the option `text` names {}, which is no column",
            quoted(name)
        );
        return Err(Error::bad_argument(cause).with_option_hint(hint));
    }
    Ok(())
}
