//! Items between brackets, as JSON, TOML and YAML write them: what stands around each, kept in an edit.

use std::ops::Range;

use super::lines::{indentation, line_start, next_line};
use super::output::MeteredText;
use crate::error::Result;
use crate::limits::Meter;
use crate::memory::Charge;

/// What an editor keeps for each item of a list.
pub const ITEM_BYTES: usize = 256;
/// An added item is laid out like the one before it, if that is at most this long. A longer one
/// would cost too much to go through again for each.
pub const MAX_MODEL_BYTES: usize = 2048;

/// The layout of an array or a table.
pub struct Brackets<'a> {
    /// The opening bracket.
    open: &'a str,
    /// The rest of its line, if no item is there.
    after_open: &'a str,
    items: Vec<BracketedItem<'a>>,
    has_last_comma: bool,
    /// The closing bracket, and the lines before it.
    close: &'a str,
    /// What stands before an added item, unless it is the first.
    usual_lead: &'a str,
    newline: &'a str,
    _charge: Charge,
}

#[derive(Clone, Copy, Default)]
struct BracketedItem<'a> {
    /// The lines above it that are blank or comments, each after its line end.
    above: &'a str,
    /// The line end and the margin before it, or else the space.
    lead: &'a str,
    before_comma: &'a str,
    /// The rest of its line.
    trail: &'a str,
}

impl<'a> Brackets<'a> {
    /// The list at `span` of `text`, which has `spans` for its items. `space` follows a comma
    /// within a line, if the list does not show what does.
    pub fn new(
        text: &'a str,
        span: Range<usize>,
        spans: &[Range<usize>],
        space: &'a str,
        newline: &'a str,
        meter: &mut Meter,
    ) -> Result<Self> {
        meter.reserve_each(spans.len(), ITEM_BYTES)?;
        let mut items = vec![BracketedItem::default(); spans.len()];
        let mut starts = spans.iter().map(|item| item.start).chain([span.end]);
        let first = starts.next().unwrap_or(span.end);
        let (after_open, mut rest) = split_trail(&text[span.start + 1..first]);
        let mut has_last_comma = false;
        for ((item, span), next) in items.iter_mut().zip(spans).zip(starts) {
            (item.above, item.lead) = split_lead(rest);
            let mut gap = &text[span.end..next];
            let comma = comma_in(gap);
            if let Some(comma) = comma {
                item.before_comma = &gap[..comma];
                gap = &gap[comma + 1..];
            }
            has_last_comma = comma.is_some();
            (item.trail, rest) = split_trail(gap);
        }
        let usual_lead = match items.as_slice() {
            [only] if only.lead.contains('\n') => only.lead,
            [_, .., last] => last.lead,
            [] => split_lead(&rest[..rest.len() - rest.trim_start().len()]).1,
            _ => space,
        };
        Ok(Self {
            open: &text[span.start..span.start + 1],
            after_open,
            _charge: Charge::new(items.len() * ITEM_BYTES),
            items,
            has_last_comma,
            close: rest,
            usual_lead,
            newline,
        })
    }

    /// The margin of the lines of the items, if they start lines.
    pub fn margin(&self) -> Option<&'a str> {
        let (_, margin) = self.usual_lead.rsplit_once('\n')?;
        Some(margin)
    }

    /// Writes the list with other items. `origins` has the old index of each, if it has one, and
    /// `write_item` writes the one at a position.
    pub fn write(
        &self,
        origins: &[Option<usize>],
        out: &mut MeteredText,
        mut write_item: impl FnMut(usize, &mut MeteredText) -> Result<()>,
    ) -> Result<()> {
        let mut is_kept = vec![false; self.items.len()];
        for &origin in origins.iter().flatten() {
            is_kept[origin] = true;
        }
        out.push_all(&[self.open, self.after_open])?;
        let mut in_comment = self.after_open.contains('#');
        for (position, &origin) in origins.iter().enumerate() {
            out.meter.burn(1)?;
            let item = origin.map(|at| self.items[at]).unwrap_or_default();
            if let Some(origin) = origin {
                in_comment |= self.write_orphans(&is_kept[..origin], out)?;
            }
            if position > 0 || origin == Some(0) || item.above.contains('#') {
                out.push(item.above)?;
                in_comment |= item.above.contains('#');
            }
            let lead = match origin {
                _ if position == 0 && !self.items.is_empty() => self.items[0].lead,
                None | Some(0) => self.usual_lead,
                Some(_) => item.lead,
            };
            self.write_after(in_comment, lead, out)?;
            write_item(position, out)?;
            if position + 1 < origins.len() || self.has_last_comma {
                out.push_all(&[item.before_comma, ","])?;
            } else if item.before_comma.contains('#') {
                out.push(item.before_comma)?;
            }
            out.push(item.trail)?;
            in_comment = item.trail.contains('#');
        }
        in_comment |= self.write_orphans(&is_kept, out)?;
        if origins.is_empty() && !in_comment && !self.close.contains('#') {
            return out.push(self.close.trim_start());
        }
        self.write_after(in_comment, self.close, out)
    }

    /// Writes the comments above the removed items with which `is_kept` ends, and says if there
    /// were any. They may be about more than that item.
    fn write_orphans(&self, is_kept: &[bool], out: &mut MeteredText) -> Result<bool> {
        let first = is_kept
            .iter()
            .rposition(|&kept| kept)
            .map_or(0, |at| at + 1);
        let mut wrote = false;
        for item in &self.items[first..is_kept.len()] {
            if item.above.contains('#') {
                out.push(item.above)?;
                wrote = true;
            }
        }
        Ok(wrote)
    }

    /// Writes `gap`, on a new line if a comment would swallow it.
    fn write_after(&self, in_comment: bool, gap: &str, out: &mut MeteredText) -> Result<()> {
        if in_comment && !gap.contains('\n') {
            out.push(self.newline)?;
        }
        out.push(gap)
    }
}

/// The margin of the line on which an item starts at `at`, given that of the one before it, or of
/// its list, which starts at `previous`.
pub fn margin_at<'a>(text: &'a str, previous: usize, margin: &'a str, at: usize) -> &'a str {
    match line_start(&text[previous..], at - previous) {
        0 => margin,
        start => indentation(&text[previous + start..]),
    }
}

/// Where the next item starts, or the list ends, from a place between items.
pub fn skip_gap(text: &str, mut at: usize) -> usize {
    loop {
        match text.as_bytes().get(at) {
            Some(b' ' | b'\t' | b'\r' | b'\n' | b',') => at += 1,
            Some(b'#') => at = next_line(text, at),
            _ => return at,
        }
    }
}

/// Where the comma is, among white space and comments.
fn comma_in(gap: &str) -> Option<usize> {
    let mut at = 0;
    loop {
        at += gap[at..].find([',', '#'])?;
        if gap[at..].starts_with(',') {
            return Some(at);
        }
        at = next_line(gap, at);
    }
}

/// Splits before the first line end. Without one, all belongs to what follows.
fn split_trail(gap: &str) -> (&str, &str) {
    split_before_newline(gap, gap.find('\n'))
}

/// Splits before the last line end.
fn split_lead(gap: &str) -> (&str, &str) {
    split_before_newline(gap, gap.rfind('\n'))
}

fn split_before_newline(gap: &str, newline: Option<usize>) -> (&str, &str) {
    let before = &gap[..newline.unwrap_or(0)];
    gap.split_at(before.trim_end_matches('\r').len())
}
