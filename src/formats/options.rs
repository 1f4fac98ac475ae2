//! What a user says about a data file, in place of the reader's guesses.

use encoding_rs::Encoding;

use super::messages::quoted;
use crate::error::{Error, Result};

/// How the text of a data file becomes a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum DataFormat {
    /// A table, whatever its separator, as an array of maps.
    Csv,
    /// One JSON value.
    Json,
    /// One JSON value on each line, as an array.
    JsonLines,
    /// The text itself, as a string.
    Text,
}

/// The character between a number's whole part and its fraction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DecimalMark {
    /// As in `1,234.5`.
    Point,
    /// As in `1.234,5`.
    Comma,
}

/// How to read a data file. What is left unsaid is worked out from its name and its contents.
///
/// ```
/// use manyworlds::{DataOptions, DecimalMark, Host, Script};
///
/// # let folder = tempfile::tempdir()?;
/// # let path = folder.path().join("prices.csv");
/// std::fs::write(&path, "version|price\n1.10|2,5\n1.20|?\n")?;
/// let options = DataOptions::new()
///     .separator('|')
///     .decimal(DecimalMark::Comma)
///     .missing(["?"])
///     .text(["version"]);
/// let script = Script::new("[t[0].version, t[0].price, t[1].price]");
/// let read = Host::new().main()?.eval(script.data_file_with("t", path, &options))?;
/// assert_eq!(read.to_string(), r#"["1.10", 2.5, ()]"#);
/// # Ok::<(), manyworlds::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct DataOptions {
    pub(super) format: Option<DataFormat>,
    encoding: Option<String>,
    separator: Option<char>,
    pub(super) decimal: Option<DecimalMark>,
    pub(super) missing: Vec<String>,
    pub(super) text: Vec<String>,
    pub(super) header: Option<usize>,
    pub(super) footer: Option<usize>,
}

impl DataOptions {
    /// Options that leave everything to the reader.
    pub fn new() -> Self {
        Self::default()
    }

    /// Reads the file in this format, whatever its name.
    pub fn format(mut self, format: DataFormat) -> Self {
        self.format = Some(format);
        self
    }

    /// Decodes the file by a label of the WHATWG Encoding Standard, such as `windows-1252`.
    /// A byte-order mark comes first.
    pub fn encoding(mut self, label: &str) -> Self {
        self.encoding = Some(label.into());
        self
    }

    /// Splits rows at this ASCII character. A space stands for any run of spaces.
    pub fn separator(mut self, separator: char) -> Self {
        self.separator = Some(separator);
        self
    }

    /// Reads every number with this decimal mark. The other one may group thousands.
    pub fn decimal(mut self, mark: DecimalMark) -> Self {
        self.decimal = Some(mark);
        self
    }

    /// Adds cells that stand for a missing value in any column, such as `?` or `-999`.
    pub fn missing(mut self, cells: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.missing.extend(cells.into_iter().map(Into::into));
        self
    }

    /// Adds columns to leave as text.
    pub fn text(mut self, columns: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.text.extend(columns.into_iter().map(Into::into));
        self
    }

    /// Takes the names from this line, counted from 1, and skips the lines above it. With 0 there
    /// is no header, and the columns are named `1`, `2` and so on.
    pub fn header(mut self, line: usize) -> Self {
        self.header = Some(line);
        self
    }

    /// Skips this many lines at the end, not counting blank ones. With 0, a row of totals is data.
    pub fn footer(mut self, lines: usize) -> Self {
        self.footer = Some(lines);
        self
    }

    pub(super) fn checked_encoding(&self) -> Result<&'static Encoding> {
        let Some(label) = &self.encoding else {
            return Ok(encoding_rs::UTF_8);
        };
        Encoding::for_label_no_replacement(label.as_bytes()).ok_or_else(|| {
            Error::bad_argument(format!("the `encoding` {} is unknown", quoted(label))).with_hint(
                "use a name such as utf-8, utf-16le, windows-1252, latin1, macintosh or shift_jis",
            )
        })
    }

    pub(super) fn checked_separator(&self) -> Result<Option<u8>> {
        match self.separator {
            None => Ok(None),
            Some(c) if c.is_ascii() && !matches!(c, '"' | '\r' | '\n') => Ok(Some(c as u8)),
            Some(c) => Err(
                Error::bad_argument(format!("the `separator` cannot be {c:?}"))
                    .with_hint("give an ASCII character that is no quote and no line end"),
            ),
        }
    }

    /// The name of an option that is given, and that only a table has a use for.
    pub(super) fn table_option(&self) -> Option<&'static str> {
        let options = [
            ("separator", self.separator.is_some()),
            ("decimal", self.decimal.is_some()),
            ("missing", !self.missing.is_empty()),
            ("text", !self.text.is_empty()),
            ("header", self.header.is_some()),
            ("footer", self.footer.is_some()),
        ];
        let (name, _) = options.into_iter().find(|&(_, is_given)| is_given)?;
        Some(name)
    }
}
