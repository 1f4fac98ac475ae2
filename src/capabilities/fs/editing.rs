//! `fs::edit` and `fs::append`.

use std::borrow::Cow;

use memchr::{memchr_iter, memmem};

use super::{contents, path, write};
use crate::capabilities::arguments::{must_be, text};
use crate::capabilities::reply;
use crate::error::{Error, Result};
use crate::interp::Reply;
use crate::limits::Meter;
use crate::runtime::Context;
use crate::value::{Text, Value};
use crate::worlds::systems::{self, FS};

/// How many of the places of an ambiguous edit are named.
const PLACES_NAMED: usize = 5;

pub fn edit(cx: &mut Context, args: &mut [Value], meter: &mut Meter) -> Result<Reply> {
    let path = path(&args[0], meter)?;
    let old = text(&args[1], "the old text")?;
    let new = text(&args[2], "the new text")?;
    if old.is_empty() {
        return Err(
            Error::bad_argument("the old text is empty, so it marks no place")
                .with_hint("`fs::append` adds to a file, and `fs::write` replaces all of it"),
        );
    }
    let fs = cx.world.table_mut(FS)?;
    let file = systems::file_text(&path, contents(fs, &path, meter)?)?;
    meter.reserve(file.len() + 4 * (old.len() + new.len()))?;
    let (old, new) = with_line_ends_of(&file, old, new, meter)?;
    let start = only_place(&path, &file, &old, meter)?;
    let edited = [&file[..start], &new, &file[start + old.len()..]].concat();
    systems::write_file(fs, path, edited.into());
    reply(())
}

/// The two texts with CRLF, if they are written with LF and every line of `file` ends with CRLF.
fn with_line_ends_of<'a>(
    file: &str,
    old: &'a str,
    new: &'a str,
    meter: &mut Meter,
) -> Result<(Cow<'a, str>, Cow<'a, str>)> {
    let unchanged = (old.into(), new.into());
    if old.contains('\r') || new.contains('\r') || !file.contains('\n') {
        return Ok(unchanged);
    }
    for at in memchr_iter(b'\n', file.as_bytes()) {
        meter.burn(1)?;
        if !file[..at].ends_with('\r') {
            return Ok(unchanged);
        }
    }
    meter.burn((old.len() + new.len()) / 2)?;
    let with_crlf = |text: &str| text.replace('\n', "\r\n").into();
    Ok((with_crlf(old), with_crlf(new)))
}

/// The byte at which `old` starts in `file`, if there is just one.
fn only_place(path: &Text, file: &str, old: &str, meter: &mut Meter) -> Result<usize> {
    let bytes = file.as_bytes();
    let finder = memmem::Finder::new(old);
    let mut places = Vec::new();
    let mut count = 0;
    for start in finder.find_iter(bytes) {
        meter.burn(1)?;
        count += 1;
        if places.len() < PLACES_NAMED {
            places.push(start);
        }
    }
    // A second place may overlap the first, as "aa" stands twice in "aaa".
    if let [first] = places[..] {
        let Some(offset) = finder.find(&bytes[first + 1..]) else {
            return Ok(first);
        };
        places.push(first + 1 + offset);
        count += 1;
    }
    let old = Value::from(old).preview(200);
    let message = format!("{old} stands in {count} places in {path:?}, and must stand in one");
    if places.is_empty() {
        return Err(Error::bad_argument(message)
            .with_hint("copy it exactly from `fs::read(path)`, with its indentation"));
    }
    let line_of = |&start: &usize| (1 + memchr_iter(b'\n', &bytes[..start]).count()).to_string();
    let lines = Vec::from_iter(places.iter().map(line_of)).join(", ");
    let more = if count > places.len() {
        " and more"
    } else {
        ""
    };
    Err(Error::bad_argument(message).with_hint(format!(
        "it is on lines {lines}{more}: include some of the text around the one that you mean"
    )))
}

pub fn append(cx: &mut Context, args: &mut [Value], meter: &mut Meter) -> Result<Reply> {
    let path = path(&args[0], meter)?;
    if !matches!(args[1], Value::Text(_) | Value::Blob(_)) {
        return Err(must_be("what is appended", "a string or a blob", &args[1])
            .with_hint("append its text: `to_json(x)` or `x.to_string()`"));
    }
    let fs = cx.world.table_mut(FS)?;
    let appended = match (fs.get_mut(&path), &args[1]) {
        (None, _) => return write(cx, args, meter),
        (Some(Value::Text(file)), Value::Text(more)) => {
            meter.reserve(file.shared_len() + more.len())?;
            file.push_str(more);
            file.clone().into()
        }
        // Two parts that are not UTF-8 may make a whole that is.
        (Some(file), more) => {
            let parts = [systems::file_bytes(file), systems::file_bytes(more)];
            meter.reserve(parts[0].len() + parts[1].len())?;
            systems::file_contents(parts.concat())
        }
    };
    systems::write_file(fs, path, appended);
    reply(())
}
