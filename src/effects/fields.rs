//! The keys of the map that a function takes as its argument.

use super::Declaration;
use crate::error::{Error, Result, did_you_mean};

/// One key of the map that a function takes as its only argument.
#[derive(Clone, Debug, PartialEq, serde::Serialize)]
#[non_exhaustive]
pub struct Field {
    /// The key.
    pub name: String,
    /// Its type and its meaning, in a line.
    pub doc: String,
    /// Whether a call must give it.
    pub is_required: bool,
}

impl Field {
    /// A key that every call must give.
    pub fn required(name: &str, doc: &str) -> Self {
        Self {
            is_required: true,
            ..Self::optional(name, doc)
        }
    }

    /// A key that may be left out.
    pub fn optional(name: &str, doc: &str) -> Self {
        Self {
            name: name.into(),
            doc: doc.into(),
            is_required: false,
        }
    }
}

impl Declaration {
    /// Fails if a map with these keys has one that is unknown, or lacks one that is required.
    pub(crate) fn check_keys(&self, keys: &[&str]) -> Result<()> {
        let name = self.name();
        let known = || self.fields.iter().map(|field| field.name.as_str());
        let unknown = keys.iter().find(|key| known().all(|known| known != **key));
        if let Some(key) = unknown
            && self.refuses_other_fields
        {
            let hint = did_you_mean(key, known()).unwrap_or_else(|| self.usage());
            let message = format!("`{name}` has no parameter `{key}`");
            return Err(Error::bad_argument(message).with_hint(hint));
        }
        let is_missing = |field: &&Field| field.is_required && !keys.contains(&field.name.as_str());
        if let Some(field) = self.fields.iter().find(is_missing) {
            let message = format!("`{name}` needs the parameter `{}`", field.name);
            return Err(Error::bad_argument(message).with_hint(self.usage()));
        }
        Ok(())
    }

    /// A hint that shows how it is called.
    pub(crate) fn usage(&self) -> String {
        if self.fields.is_empty() {
            return format!("it is called as `{}`", self.signature);
        }
        let key = |field: &Field| {
            let mark = if field.is_required { "" } else { "?" };
            format!("{}{mark}: ..", field.name)
        };
        let keys = Vec::from_iter(self.fields.iter().map(key));
        format!(
            "it is called as `{}(#{{{}}})`",
            self.name(),
            keys.join(", ")
        )
    }
}
