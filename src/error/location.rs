//! Places in scripts.

use std::fmt;
use std::sync::Arc;

use crate::memory::Charge;

/// The text of a script, with the name that errors call it by.
pub struct Source {
    name: String,
    text: String,
    _charge: Charge,
}

impl Source {
    pub(crate) fn new(name: &str, text: &str) -> Arc<Self> {
        let _charge = Charge::new(96 + name.len() + text.len());
        Arc::new(Self {
            name: name.into(),
            text: text.into(),
            _charge,
        })
    }

    /// The file's name, or a label such as `<eval>`.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The whole text.
    pub fn text(&self) -> &str {
        &self.text
    }
}

/// A place in a script.
#[derive(Clone)]
pub struct Location {
    /// The script.
    pub source: Arc<Source>,
    /// The line, from 1. See [`Self::is_exact`].
    pub line: usize,
    /// The character in the line, from 1.
    pub column: usize,
    /// The function that the place is in, or empty at the top level.
    pub function: String,
    /// The child world or the particle that ran this code, if an error came out of one here.
    pub within: Option<String>,
}

impl Location {
    /// Rhai's parser counts lines and columns only up to this.
    const LAST_COUNTED: usize = u16::MAX as usize;

    /// Whether it is the very place. Otherwise its line or its column is 65,535, which stands for
    /// that one and all after it.
    pub fn is_exact(&self) -> bool {
        self.line.max(self.column) < Self::LAST_COUNTED
    }
}

impl fmt::Debug for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}:{}", self.source.name, self.line, self.column)?;
        if !self.is_exact() {
            f.write_str(" or later")?;
        }
        Ok(())
    }
}
