//! Turning text into the terms that are searched.

use std::collections::HashMap;

use foldhash::fast::RandomState;
use rust_stemmers::{Algorithm, Stemmer};
use unicode_normalization::UnicodeNormalization;
use unicode_segmentation::UnicodeSegmentation;

use crate::error::Result;
use crate::limits::{Meter, with_stack};
use crate::value::{Text, Value};

/// The rest of a longer word is not looked at.
const MAX_WORD_BYTES: usize = 128;
/// A long text is read in blocks of up to this many bytes, with a look at the limits for each.
const BLOCK_BYTES: usize = 64 << 10;
/// How many bytes of text are split into words for one step of fuel.
const BYTES_PER_STEP: usize = 4;
/// The fuel for stemming one word.
const STEM_STEPS: usize = 32;
/// How many words' terms are remembered.
const MAX_REMEMBERED: usize = 1 << 15;
/// What an entry of a hash table of terms takes.
const ENTRY_BYTES: usize = 64;

/// How often each term occurs.
pub type TermCounts = HashMap<Text, u32, RandomState>;

/// Splits text at Unicode's word boundaries and at punctuation. A word's term is its English stem, in
/// lower case and without accents.
pub struct Analyzer {
    stemmer: Stemmer,
    terms: HashMap<Text, Text, RandomState>,
}

impl Analyzer {
    pub fn new() -> Self {
        Self {
            stemmer: Stemmer::create(Algorithm::English),
            terms: HashMap::default(),
        }
    }

    /// The terms of all the strings in `value`, at any depth.
    pub fn count_terms(&mut self, value: &Value, meter: &mut Meter) -> Result<TermCounts> {
        let mut counts = TermCounts::with_capacity_and_hasher(14, RandomState::default());
        self.add_value(value, &mut counts, meter)?;
        Ok(counts)
    }

    fn add_value(
        &mut self,
        value: &Value,
        counts: &mut TermCounts,
        meter: &mut Meter,
    ) -> Result<()> {
        meter.burn(1)?;
        let mut add = |part| self.add_value(part, counts, meter);
        match value {
            Value::Array(items) => with_stack(|| items.iter().try_for_each(&mut add)),
            Value::Map(fields) => with_stack(|| fields.values().try_for_each(&mut add)),
            Value::Text(text) => self.add_text(text, counts, meter),
            _ => Ok(()),
        }
    }

    fn add_text(
        &mut self,
        mut text: &str,
        counts: &mut TermCounts,
        meter: &mut Meter,
    ) -> Result<()> {
        while !text.is_empty() {
            let (block, rest) = text.split_at(block_len(text));
            text = rest;
            meter.burn(block.len() / BYTES_PER_STEP)?;
            for word in block.split(is_separator).flat_map(words_of) {
                let count = counts.entry(self.term(word, meter)?).or_default();
                *count = count.saturating_add(1);
            }
            if block.len() > BLOCK_BYTES / 2 {
                meter.require(2 * counts.len() * ENTRY_BYTES)?;
            }
        }
        Ok(())
    }

    fn term(&mut self, word: &str, meter: &mut Meter) -> Result<Text> {
        let word = Text::from(&word[..word.floor_char_boundary(MAX_WORD_BYTES)]);
        if let Some(term) = self.terms.get(&word) {
            return Ok(term.clone());
        }
        meter.burn(STEM_STEPS)?;
        meter.grow(ENTRY_BYTES)?;
        let term = Text::from(&*self.stemmer.stem(&folded(&word)));
        if self.terms.len() == MAX_REMEMBERED {
            self.terms.clear();
        }
        self.terms.insert(word, term.clone());
        Ok(term)
    }
}

/// Unicode keeps `os.path` and `snake_case` whole, but whoever searches code expects their parts.
fn is_separator(c: char) -> bool {
    c.is_ascii() && !c.is_ascii_alphanumeric() && c != '\''
}

/// The words of a piece of text that has no separator.
fn words_of(piece: &str) -> impl Iterator<Item = &str> {
    let is_one_word = piece.bytes().all(|byte| byte.is_ascii_alphanumeric());
    let whole = (is_one_word && !piece.is_empty()).then_some(piece);
    let parts = (!is_one_word).then(|| piece.unicode_words());
    parts.into_iter().flatten().chain(whole)
}

/// Where the first block ends: after a separator, if it has one.
fn block_len(text: &str) -> usize {
    if text.len() <= BLOCK_BYTES {
        return text.len();
    }
    let most = text.floor_char_boundary(BLOCK_BYTES);
    text[..most].rfind(is_separator).map_or(most, |at| at + 1)
}

fn folded(word: &str) -> String {
    if word.is_ascii() {
        return word.to_ascii_lowercase();
    }
    let is_accent = |c: &char| ('\u{300}'..='\u{36f}').contains(c);
    let plain: String = word.nfkd().filter(|c| !is_accent(c)).collect();
    // Going through upper case makes `ß` into `ss`.
    plain.to_uppercase().to_lowercase().replace('’', "'")
}
