//! What the searches of `kb`, `db`, `fs` and `chat` have in common.

use super::arguments::{Options, optional, text};
use crate::error::Result;
use crate::knowledge::{Corpus, Hit, TextSelector};
use crate::limits::Meter;
use crate::value::{Array, Map, Text, Value};

/// What the map of one hit takes.
const HIT_BYTES: usize = 192;

pub struct SearchRequest {
    pub text: Text,
    pub prefix: Text,
    pub limit: usize,
}

impl SearchRequest {
    /// Reads the arguments `(text, options?)` of the function `owner`.
    pub fn read(owner: &str, args: &[Value], meter: &mut Meter) -> Result<Self> {
        let options = Options::new(owner, optional(args, 1), &[&["prefix", "limit"]])?;
        let prefix = options.read("prefix", text)?.cloned().unwrap_or_default();
        meter.burn_bytes(prefix.len())?;
        Ok(Self {
            text: text(&args[0], "what is sought")?.clone(),
            prefix,
            limit: options.count("limit", 0)?.unwrap_or(usize::MAX),
        })
    }

    pub fn run(
        &self,
        corpus: &mut Corpus,
        select: TextSelector,
        meter: &mut Meter,
    ) -> Result<Vec<Hit>> {
        corpus.search(&self.text, select, &self.prefix, self.limit, meter)
    }
}

/// `[#{key, score}]`
pub fn listed(hits: Vec<Hit>, meter: &mut Meter) -> Result<Array> {
    let described = |hit: Hit| {
        meter.grow(HIT_BYTES)?;
        let fields = vec![
            ("key".into(), hit.key.into()),
            ("score".into(), hit.score.into()),
        ];
        Ok(Value::from(Map::from_sorted(fields)))
    };
    hits.into_iter().map(described).collect()
}
