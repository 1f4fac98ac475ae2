//! `re::`, regular expressions.

use std::ops::Range;

use super::BuiltinContext;
use crate::error::{Error, Result};
use crate::interp::stdlib::pattern::{Matches, Pattern, Subject};
use crate::limits::Meter;
use crate::value::{Array, Map, Style, Text, VALUE_BYTES, Value};

/// What a match's map takes, apart from its texts and its groups.
const MATCH_BYTES: usize = 256;

builtins! { Added, args, cx;
    /// Whether the regular expression (regex) matches anywhere in `text`. Write it as a raw string,
    /// `#"\d+"#`, with flags inside, as in `(?i)`. There is no look-around or backreference.
    reads "re::test(pattern, text)" [Value::Text(pattern), Value::Text(text)] => {
        Pattern::with(pattern, Subject::Text, cx.meter, |pattern, meter| {
            Ok(pattern.spans(text).next(meter)?.is_some())
        })?
    };
    /// Searches for the first match of a regex, and gives `#{text, start, groups, named}` or `()`.
    /// The first group is `groups[0]`, and one that took no part is `()`.
    reads "re::find(pattern, text)" [Value::Text(pattern), Value::Text(text)] => {
        find(pattern, text, 1, cx.meter)?.pop()
    };
    /// Every match of a regex, each a map as from `re::find`.
    reads "re::find_all(pattern, text)" [Value::Text(pattern), Value::Text(text)] => {
        find(pattern, text, usize::MAX, cx.meter)?
    };
    /// The pieces between the matches of a regex.
    reads "re::split(pattern, text)" [Value::Text(pattern), Value::Text(text)] => split(pattern, text, cx.meter)?;
    /// A copy with every match of a regex replaced. In `with`, `$1`, `${1}` and `${name}` substitute
    /// groups, `$0` the match, and `$$` a dollar sign.
    reads "re::replace(pattern, text, with)" [Value::Text(pattern), Value::Text(text), Value::Text(with)] => {
        replace(pattern, text, with, cx.meter)?
    };
    /// A regex that matches just this text.
    reads "re::escape(text)" [Value::Text(text)] => {
        cx.meter.reserve_each(text.len(), 2)?;
        regex_syntax::escape(text)
    };

    /// `re::find_all`, under a name that no import can hide.
    private "find_matches(pattern, text)" [Value::Text(pattern), Value::Text(text)] => {
        find(pattern, text, usize::MAX, cx.meter)?
    };
    /// Replaces each match with the next of `values`.
    private "fill_matches(pattern, text, values)" [Value::Text(pattern), Value::Text(text), Value::Array(values)] => {
        fill(pattern, text, values, cx)?
    };
}

/// The maps of the first `most` matches.
fn find(pattern: &Text, text: &str, most: usize, meter: &mut Meter) -> Result<Array> {
    Pattern::with(pattern, Subject::Text, meter, |pattern, meter| {
        let mut matches = pattern.captures(text);
        let mut found = Array::new();
        let empty = Empty::default();
        let mut counted_bytes = 0;
        let mut position = 0;
        while found.len() < most
            && let Some(span) = matches.next(meter)?
        {
            position += text[counted_bytes..span.start].chars().count();
            counted_bytes = span.start;
            found.push(describe(&matches, position, &empty, meter)?.into());
        }
        Ok(found)
    })
}

/// What all the matches without groups, or without names, share.
#[derive(Default)]
struct Empty {
    groups: Array,
    named: Map,
}

/// The map of the last match, which starts at the character `position`.
fn describe(matches: &Matches, position: usize, empty: &Empty, meter: &mut Meter) -> Result<Map> {
    let whole = matches.group(0).unwrap_or_default();
    meter.grow(MATCH_BYTES + whole.len())?;
    let mut groups = empty.groups.clone();
    for group in matches.groups() {
        meter.grow(VALUE_BYTES + group.map_or(0, str::len))?;
        groups.push(group.into());
    }
    let mut named = empty.named.clone();
    for (name, group) in matches.names() {
        meter.grow(2 * VALUE_BYTES + name.len())?;
        named.insert(name.as_str().into(), groups.get(group - 1).cloned().into());
    }
    Ok(Map::from_sorted(vec![
        ("groups".into(), groups.into()),
        ("named".into(), named.into()),
        ("start".into(), position.into()),
        ("text".into(), whole.into()),
    ]))
}

fn split(pattern: &Text, text: &str, meter: &mut Meter) -> Result<Array> {
    Pattern::with(pattern, Subject::Text, meter, |pattern, meter| {
        let mut matches = pattern.spans(text);
        let mut pieces = Array::new();
        let mut start = 0;
        loop {
            let separator = matches.next(meter)?;
            let end = separator.as_ref().map_or(text.len(), |span| span.start);
            meter.grow(VALUE_BYTES + end - start)?;
            pieces.push(text[start..end].into());
            match separator {
                Some(span) => start = span.end,
                None => return Ok(pieces),
            }
        }
    })
}

fn replace(pattern: &Text, text: &str, with: &str, meter: &mut Meter) -> Result<Text> {
    Pattern::with(pattern, Subject::Text, meter, |pattern, meter| {
        let template = parse_template(with, pattern, meter)?;
        let has_groups = template
            .iter()
            .any(|part| matches!(part, ReplacementPart::Group(1..)));
        let matches = if has_groups {
            pattern.captures(text)
        } else {
            pattern.spans(text)
        };
        rewrite(matches, text, meter, |matches, out, meter| {
            for part in &template {
                let piece = match part {
                    ReplacementPart::Literal(span) => &with[span.clone()],
                    ReplacementPart::Group(group) => matches.group(*group).unwrap_or_default(),
                };
                push(out, piece, meter)?;
            }
            Ok(())
        })
    })
}

fn fill(pattern: &Text, text: &str, values: &Array, cx: &mut BuiltinContext) -> Result<Text> {
    // Printing may call an embedder's code, so it is done before the pattern is borrowed.
    let mut replacements = Array::new();
    for value in values.iter() {
        cx.meter.grow(VALUE_BYTES)?;
        let text = cx.language.natives.to_text(value, Style::Plain, cx.meter)?;
        replacements.push(text.into());
    }
    let mut replacements = replacements.iter().filter_map(Value::as_text);
    Pattern::with(pattern, Subject::Text, cx.meter, |pattern, meter| {
        rewrite(pattern.spans(text), text, meter, |_, out, meter| {
            push(out, replacements.next().map_or("", Text::as_str), meter)
        })
    })
}

/// A copy of `text`, with what `replace` writes in the place of each match.
fn rewrite(
    mut matches: Matches,
    text: &str,
    meter: &mut Meter,
    mut replace: impl FnMut(&Matches, &mut Text, &mut Meter) -> Result<()>,
) -> Result<Text> {
    let mut out = Text::default();
    let mut copied = 0;
    while let Some(span) = matches.next(meter)? {
        push(&mut out, &text[copied..span.start], meter)?;
        replace(&matches, &mut out, meter)?;
        copied = span.end;
    }
    push(&mut out, &text[copied..], meter)?;
    Ok(out)
}

fn push(out: &mut Text, piece: &str, meter: &mut Meter) -> Result<()> {
    meter.grow(piece.len())?;
    out.push_str(piece);
    Ok(())
}

/// A part of a replacement.
enum ReplacementPart {
    /// These bytes of the template.
    Literal(Range<usize>),
    Group(usize),
}

fn parse_template(
    template: &str,
    pattern: &Pattern,
    meter: &mut Meter,
) -> Result<Vec<ReplacementPart>> {
    meter.burn_bytes(template.len())?;
    refuse_backslash_groups(template, pattern, meter)?;
    let dollars = memchr::memchr_iter(b'$', template.as_bytes()).count();
    meter.reserve_each(dollars, 4 * size_of::<ReplacementPart>())?;
    let mut parts = Vec::new();
    let mut at = 0;
    while let Some(offset) = template[at..].find('$') {
        meter.burn(1)?;
        let dollar = at + offset;
        let after = &template[dollar + 1..];
        match group_reference(after)? {
            Some((name, len)) => {
                parts.push(ReplacementPart::Literal(at..dollar));
                parts.push(ReplacementPart::Group(group_number(name, pattern)?));
                at = dollar + 1 + len;
            }
            None => {
                parts.push(ReplacementPart::Literal(at..dollar + 1));
                at = dollar + 1 + usize::from(after.starts_with('$'));
            }
        }
    }
    parts.push(ReplacementPart::Literal(at..template.len()));
    Ok(parts)
}

/// The group that the text after a `$` names, and how many bytes name it. `$&` and `$<name>` are
/// JavaScript's forms.
fn group_reference(after: &str) -> Result<Option<(&str, usize)>> {
    let run = |belongs: fn(char) -> bool| {
        let len = after.find(|c| !belongs(c)).unwrap_or(after.len());
        Some((&after[..len], len))
    };
    let enclosed = |close: char| match after.find(close) {
        Some(end) => Ok(Some((&after[1..end], end + 1))),
        None => Err(
            Error::bad_argument(format!("a group in the replacement lacks its `{close}`"))
                .with_hint("write a group as `${1}`, and a dollar sign as `$$`"),
        ),
    };
    Ok(match after.chars().next() {
        Some('&') => Some(("0", 1)),
        Some('{') => enclosed('}')?,
        Some('<') => enclosed('>')?,
        Some('0'..='9') => run(|c| c.is_ascii_digit()),
        Some(c) if c.is_alphabetic() || c == '_' => run(|c| c.is_alphanumeric() || c == '_'),
        _ => None,
    })
}

fn group_number(name: &str, pattern: &Pattern) -> Result<usize> {
    let numbered = name.parse().ok();
    numbered
        .filter(|&group| group <= pattern.group_count())
        .or_else(|| pattern.group_named(name))
        .ok_or_else(|| {
            let name = Value::from(name).preview(60);
            Error::bad_argument(format!(
                "the replacement names the group {name}, which the pattern does not have"
            ))
            .with_hint("write a dollar sign as `$$`, and a group before a digit as `${1}0`")
        })
}

/// Python's `\1` and `\g<name>` would otherwise go into the text as they stand.
fn refuse_backslash_groups(template: &str, pattern: &Pattern, meter: &mut Meter) -> Result<()> {
    for after in template.split('\\').skip(1) {
        meter.burn(1)?;
        let digit = after.chars().next().and_then(|c| c.to_digit(10));
        let is_group = |digit: u32| (1..=pattern.group_count()).contains(&(digit as usize));
        if after.starts_with("g<") || digit.is_some_and(is_group) {
            return Err(
                Error::bad_argument("a backslash names no group in a replacement").with_hint(
                    "write `${1}` or `${name}`; for the text as it stands, give a closure: `|m| text`",
                ),
            );
        }
    }
    Ok(())
}
