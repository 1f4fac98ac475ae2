//! `--data` and `--data-option`.

use crate::{DataFormat, DataOptions, DecimalMark, Script};
use serde::{Deserialize, Serialize};

use crate::cli::arguments::Common;

const OPTIONS: &str = "format, encoding, separator, decimal, missing, text, header or footer";

/// One `--data-option NAME.OPTION=VALUE`.
#[derive(Clone, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct DataOption {
    /// As it was typed.
    text: String,
    /// The name of the `--data` that it is for.
    pub name: String,
    setting: DataSetting,
}

#[derive(Clone)]
enum DataSetting {
    Format(DataFormat),
    Encoding(String),
    Separator(char),
    Decimal(DecimalMark),
    Missing(Vec<String>),
    Text(Vec<String>),
    Header(usize),
    Footer(usize),
}

impl DataOption {
    pub fn parse(text: &str) -> Result<Self, String> {
        const FORM: &str = "write it as in `rows.decimal=,`, where `rows` is the name in --data";
        let (key, value) = text.split_once('=').ok_or(FORM)?;
        let (name, option) = key.split_once('.').ok_or(FORM)?;
        let setting = match option {
            "format" => DataSetting::Format(format(value)?),
            "encoding" => DataSetting::Encoding(value.into()),
            "separator" => DataSetting::Separator(separator(value)?),
            "decimal" => DataSetting::Decimal(decimal(value)?),
            "missing" => DataSetting::Missing(list(value)?),
            "text" => DataSetting::Text(list(value)?),
            "header" => DataSetting::Header(count(value)?),
            "footer" => DataSetting::Footer(count(value)?),
            _ => return Err(format!("there is no option {option:?}: use {OPTIONS}")),
        };
        Ok(Self {
            text: text.into(),
            name: name.into(),
            setting,
        })
    }

    fn apply(&self, options: DataOptions) -> DataOptions {
        match &self.setting {
            DataSetting::Format(format) => options.format(*format),
            DataSetting::Encoding(label) => options.encoding(label),
            DataSetting::Separator(separator) => options.separator(*separator),
            DataSetting::Decimal(mark) => options.decimal(*mark),
            DataSetting::Missing(cells) => options.missing(cells),
            DataSetting::Text(columns) => options.text(columns),
            DataSetting::Header(line) => options.header(*line),
            DataSetting::Footer(lines) => options.footer(*lines),
        }
    }
}

impl TryFrom<String> for DataOption {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        Self::parse(&text)
    }
}

impl From<DataOption> for String {
    fn from(option: DataOption) -> Self {
        option.text
    }
}

fn format(value: &str) -> Result<DataFormat, &'static str> {
    match value {
        "csv" => Ok(DataFormat::Csv),
        "json" => Ok(DataFormat::Json),
        "jsonl" => Ok(DataFormat::JsonLines),
        "text" => Ok(DataFormat::Text),
        _ => Err("the format must be csv, json, jsonl or text"),
    }
}

fn separator(value: &str) -> Result<char, &'static str> {
    match value {
        "tab" | "\\t" => Ok('\t'),
        "space" => Ok(' '),
        _ => value
            .parse()
            .map_err(|_| "the separator must be one character, `tab` or `space`"),
    }
}

fn decimal(value: &str) -> Result<DecimalMark, &'static str> {
    match value {
        "." => Ok(DecimalMark::Point),
        "," => Ok(DecimalMark::Comma),
        _ => Err("the decimal mark must be `.` or `,`"),
    }
}

/// Items with commas between them, or a JSON array for items that hold commas.
fn list(value: &str) -> Result<Vec<String>, String> {
    if value.starts_with("[\"") {
        return serde_json::from_str(value)
            .map_err(|error| format!("this is no JSON array of strings: {error}"));
    }
    Ok(value.split(',').map(|item| item.trim().into()).collect())
}

fn count(value: &str) -> Result<usize, &'static str> {
    value
        .parse()
        .map_err(|_| "the value must be a whole number from 0 up")
}

impl Common {
    /// `script` with the constants of `--data`.
    pub fn with_data(&self, mut script: Script) -> Script {
        for (name, path) in &self.data {
            let mut options = DataOptions::new();
            for option in self.data_option.iter().filter(|given| given.name == *name) {
                options = option.apply(options);
            }
            script = script.data_file_with(name, path, &options);
        }
        script
    }

    /// What is wrong with the usage, if an option is for a name that no `--data` has.
    pub fn stray_data_option(&self) -> Option<String> {
        let is_bound =
            |option: &&DataOption| self.data.iter().any(|(name, _)| *name == option.name);
        let name = &self
            .data_option
            .iter()
            .find(|option| !is_bound(option))?
            .name;
        Some(format!(
            "--data-option names `{name}`, and no --data does: add `--data {name}=FILE`, or mend the name"
        ))
    }
}
