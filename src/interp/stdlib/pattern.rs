//! Regular expressions, compiled once for each thread and searched under the meter.

mod matches;
mod pike_vm;
mod syntax;

use std::cell::RefCell;

use foldhash::HashMap;
use regex_automata::util::captures::GroupInfo;
use regex_automata::util::primitives::NonMaxUsize;
use regex_automata::{PatternID, meta};
use regex_syntax::hir::Hir;

pub use matches::Matches;
use pike_vm::PikeVm;
use syntax::Barriers;

use crate::error::{Error, Result};
use crate::limits::Meter;
use crate::value::Text;

/// The most that a pattern's automaton may take.
const MAX_COMPILED_BYTES: usize = 10 << 20;
/// The most that one thread keeps of compiled patterns. No world is charged for it.
const MAX_CACHED_BYTES: usize = 32 << 20;
/// What a compiled pattern takes beyond what the engine reports.
const OVERHEAD_BYTES: usize = 8 << 10;
/// About what one state of an automaton takes.
const STATE_BYTES: usize = 32;
/// The fuel that finding a compiled pattern and starting a search cost.
const LOOKUP_STEPS: usize = 8;

/// Where a group starts or ends. Group `n` has the slots `2n` and `2n + 1`.
type GroupSlot = Option<NonMaxUsize>;

/// What a pattern is matched against.
#[derive(Clone, Copy, PartialEq)]
pub enum Subject {
    /// A text as a whole.
    Text,
    /// Each line of a text: no match holds a line break, and `^` and `$` are the line's ends.
    Lines,
}

/// A compiled pattern, with the scratch space of its searches.
pub struct Pattern {
    hir: Hir,
    regex: meta::Regex,
    scratch: meta::Cache,
    /// Built when a search first needs it.
    pike_vm: Option<PikeVm>,
    /// The most work that one byte of text can cause.
    weight: usize,
    barriers: Barriers,
    /// The name and the number of each named group.
    names: Vec<(String, usize)>,
    /// What it takes apart from `scratch` and `pike_vm`.
    fixed_bytes: usize,
}

#[derive(Default)]
struct Cache {
    /// By [`Subject`]. The keys are not `Text`s, which would stay charged to a world.
    patterns: [HashMap<String, Box<Pattern>>; 2],
    bytes: usize,
}

thread_local! {
    static CACHE: RefCell<Cache> = RefCell::default();
}

impl Pattern {
    /// Lends the compiled form of `source` to `search`, which must not ask for another pattern.
    pub fn with<T>(
        source: &Text,
        subject: Subject,
        meter: &mut Meter,
        search: impl FnOnce(&mut Self, &mut Meter) -> Result<T>,
    ) -> Result<T> {
        meter.burn(LOOKUP_STEPS + source.len() / 32)?;
        CACHE.with_borrow_mut(|cache| {
            let patterns = &mut cache.patterns[subject as usize];
            let pattern = match patterns.get_mut(source.as_str()) {
                Some(pattern) => pattern,
                None => {
                    let pattern = Box::new(Self::compile(source, subject, meter)?);
                    cache.bytes += pattern.bytes();
                    patterns.entry(source.to_string()).or_insert(pattern)
                }
            };
            let before = pattern.bytes();
            let result = search(pattern, meter);
            cache.bytes = cache.bytes + pattern.bytes() - before;
            if cache.bytes > MAX_CACHED_BYTES {
                *cache = Cache::default();
            }
            result
        })
    }

    fn compile(source: &Text, subject: Subject, meter: &mut Meter) -> Result<Self> {
        let hir = with_deep_stack(|| syntax::parse(source, subject, meter))?;
        let config = meta::Config::new().nfa_size_limit(Some(MAX_COMPILED_BYTES));
        let built = with_deep_stack(|| {
            let regex = meta::Builder::new().configure(config).build_from_hir(&hir);
            regex.ok()
        });
        let size = built
            .as_ref()
            .map_or(MAX_COMPILED_BYTES, meta::Regex::memory_usage);
        meter.burn(OVERHEAD_BYTES + size / 4)?;
        let regex = built.ok_or_else(too_large)?;
        // A search may keep two sets of slots for each state.
        let slots = regex.group_info().slot_len();
        meter.require(size + size / STATE_BYTES * slots * 2 * size_of::<GroupSlot>())?;
        Ok(Self {
            scratch: regex.create_cache(),
            pike_vm: None,
            weight: with_deep_stack(|| syntax::weight(&hir)).saturating_mul(1 + slots / 16),
            barriers: with_deep_stack(|| Barriers::of(&hir)),
            names: group_names(regex.group_info()),
            fixed_bytes: OVERHEAD_BYTES + size + size / 4 + 64 * source.len(),
            hir,
            regex,
        })
    }

    fn bytes(&self) -> usize {
        let pike_vm = self.pike_vm.as_ref().map_or(0, PikeVm::bytes);
        self.fixed_bytes + self.scratch.memory_usage() + pike_vm
    }

    /// How many groups it has, the whole match aside.
    pub fn group_count(&self) -> usize {
        self.regex.captures_len() - 1
    }

    /// The number of the group with this name.
    pub fn group_named(&self, name: &str) -> Option<usize> {
        self.regex.group_info().to_index(PatternID::ZERO, name)
    }

    /// Its matches in `text`, without their groups.
    pub fn spans<'a>(&'a mut self, text: &'a str) -> Matches<'a> {
        Matches::new(self, text, 0)
    }

    /// Its matches in `text`, with their groups.
    pub fn captures<'a>(&'a mut self, text: &'a str) -> Matches<'a> {
        let groups = self.group_count();
        Matches::new(self, text, groups)
    }
}

fn group_names(groups: &GroupInfo) -> Vec<(String, usize)> {
    let named = groups.pattern_names(PatternID::ZERO).enumerate();
    Vec::from_iter(named.filter_map(|(group, name)| Some((name?.into(), group))))
}

/// Compiling recurses as deep as the pattern nests.
fn with_deep_stack<T>(work: impl FnOnce() -> T) -> T {
    stacker::maybe_grow(1 << 20, 2 << 20, work)
}

fn too_large() -> Error {
    Error::bad_argument("the pattern is too large").with_hint(
        "lower its counts, write `[a-zA-Z0-9_]` for `\\w`, or search with several smaller patterns",
    )
}
