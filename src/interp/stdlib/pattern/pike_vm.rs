//! Pike's simulation of the regex crate's own automaton, which asks the meter at every byte.

use std::ops::Range;

use regex_automata::MatchKind;
use regex_automata::nfa::thompson::{NFA, State};
use regex_automata::util::prefilter::Prefilter;
use regex_automata::util::primitives::{NonMaxUsize, StateID};
use regex_syntax::hir::Hir;

use super::{GroupSlot, too_large, with_deep_stack};
use crate::error::Result;
use crate::limits::Meter;

pub struct PikeVm {
    nfa: NFA,
    /// Finds the places where a match could start.
    prefilter: Option<Prefilter>,
    /// For each state, the last round in which a thread came to it. Only the first to come goes on.
    visited: Vec<u64>,
    round: u64,
    /// The states that were visited since the meter was last paid.
    visits: usize,
    pending: Vec<EpsilonTask>,
}

/// The attempts at a match that are still alive, the preferred first.
#[derive(Default)]
struct ThreadList {
    states: Vec<StateID>,
    /// Each thread's slots, one after another.
    slots: Vec<GroupSlot>,
}

impl ThreadList {
    fn clear(&mut self) {
        self.states.clear();
        self.slots.clear();
    }
}

enum EpsilonTask {
    Visit(StateID),
    RestoreSlot(usize, GroupSlot),
}

impl PikeVm {
    pub fn new(hir: &Hir, meter: &mut Meter) -> Result<Self> {
        let nfa = with_deep_stack(|| NFA::compiler().build_from_hir(hir).ok());
        let nfa = nfa.ok_or_else(too_large)?;
        meter.burn(nfa.memory_usage() / 4)?;
        let prefilter =
            with_deep_stack(|| Prefilter::from_hir_prefix(MatchKind::LeftmostFirst, hir));
        Ok(Self {
            prefilter: prefilter.filter(Prefilter::is_fast),
            visited: vec![0; nfa.states().len()],
            round: 0,
            visits: 0,
            pending: Vec::new(),
            nfa,
        })
    }

    pub fn bytes(&self) -> usize {
        self.nfa.memory_usage() + size_of_val(self.visited.as_slice())
    }

    /// Writes the first match within `range` to `found`, which stays as it is if there is none.
    pub fn search(
        &mut self,
        text: &str,
        range: Range<usize>,
        found: &mut [GroupSlot],
        meter: &mut Meter,
    ) -> Result<()> {
        let haystack = text.as_bytes();
        let mut current = ThreadList::default();
        let mut next = ThreadList::default();
        let mut slots = vec![None; found.len()];
        let mut has_matched = false;
        let mut at = range.start;
        while at <= range.end {
            if current.states.is_empty() {
                if has_matched {
                    break;
                }
                let Some(start) = self.next_start(haystack, at..range.end, meter)? else {
                    break;
                };
                at = start;
                self.round += 1;
            }
            if !has_matched && text.is_char_boundary(at) {
                slots.fill(None);
                let start = self.nfa.start_anchored();
                self.spawn(start, &mut slots, haystack, at, &mut current);
            }
            self.round += 1;
            let byte = haystack[..range.end].get(at).copied();
            let threads = current.states.iter().zip(current.slots.chunks(found.len()));
            for (&state, own_slots) in threads {
                let state = self.nfa.state(state);
                if matches!(state, State::Match { .. }) {
                    found.copy_from_slice(own_slots);
                    has_matched = true;
                    // The threads after this one could only find matches that are less preferred.
                    break;
                }
                if let Some(state) = byte.and_then(|byte| after_byte(state, byte)) {
                    slots.copy_from_slice(own_slots);
                    self.spawn(state, &mut slots, haystack, at + 1, &mut next);
                }
            }
            meter.burn(1 + std::mem::take(&mut self.visits) * (1 + slots.len() / 16))?;
            std::mem::swap(&mut current, &mut next);
            next.clear();
            at += 1;
        }
        Ok(())
    }

    /// The first place in `range` where a match could start.
    fn next_start(
        &self,
        haystack: &[u8],
        range: Range<usize>,
        meter: &mut Meter,
    ) -> Result<Option<usize>> {
        if self.nfa.is_always_start_anchored() {
            return Ok((range.start == 0).then_some(0));
        }
        let Some(prefilter) = &self.prefilter else {
            return Ok(Some(range.start));
        };
        let candidate = prefilter.find(haystack, range.clone().into());
        let start = candidate.map(|candidate| candidate.start);
        meter.burn_bytes(start.unwrap_or(range.end) - range.start)?;
        Ok(start)
    }

    /// Adds a thread for each state that `start` leads to without reading a byte.
    fn spawn(
        &mut self,
        start: StateID,
        slots: &mut [GroupSlot],
        haystack: &[u8],
        at: usize,
        threads: &mut ThreadList,
    ) {
        self.pending.push(EpsilonTask::Visit(start));
        while let Some(task) = self.pending.pop() {
            let id = match task {
                EpsilonTask::Visit(id) => id,
                EpsilonTask::RestoreSlot(slot, value) => {
                    slots[slot] = value;
                    continue;
                }
            };
            self.visits += 1;
            if std::mem::replace(&mut self.visited[id], self.round) == self.round {
                continue;
            }
            match self.nfa.state(id) {
                State::Look { look, next } => {
                    if self.nfa.look_matcher().matches(*look, haystack, at) {
                        self.pending.push(EpsilonTask::Visit(*next));
                    }
                }
                State::Union { alternates } => {
                    let last_first = alternates.iter().rev();
                    self.pending
                        .extend(last_first.copied().map(EpsilonTask::Visit));
                }
                State::BinaryUnion { alt1, alt2 } => {
                    self.pending.extend([*alt2, *alt1].map(EpsilonTask::Visit));
                }
                State::Capture { next, slot, .. } => {
                    if let Some(value) = slots.get_mut(slot.as_usize()) {
                        let before = std::mem::replace(value, NonMaxUsize::new(at));
                        self.pending
                            .push(EpsilonTask::RestoreSlot(slot.as_usize(), before));
                    }
                    self.pending.push(EpsilonTask::Visit(*next));
                }
                State::Fail => {}
                State::ByteRange { .. }
                | State::Sparse(_)
                | State::Dense(_)
                | State::Match { .. } => {
                    threads.states.push(id);
                    threads.slots.extend_from_slice(slots);
                }
            }
        }
    }
}

fn after_byte(state: &State, byte: u8) -> Option<StateID> {
    match state {
        State::ByteRange { trans } => trans.matches_byte(byte).then_some(trans.next),
        State::Sparse(transitions) => transitions.matches_byte(byte),
        State::Dense(transitions) => transitions.matches_byte(byte),
        _ => None,
    }
}
