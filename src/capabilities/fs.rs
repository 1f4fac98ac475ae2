//! `fs::`, the world's own files. Nothing here touches the machine's disk.

mod call;
mod editing;
mod modules;
mod search;

pub use modules::read_module;

use super::arguments::{must_be, prefix, text};
use super::ranking::{self, SearchRequest};
use super::{gather, quick, reply};
use crate::error::{Code, Error, Result, did_you_mean};
use crate::interp::Reply;
use crate::knowledge::TextSelector;
use crate::limits::Meter;
use crate::runtime::{CapabilityFunction, Context, LaneRole};
use crate::value::{Array, Table, Text, Value};
use crate::worlds::systems::{self, FS};

/// How many paths are searched for the one that a wrong path may have meant.
const SUGGESTED_AMONG: usize = 1000;

pub fn functions() -> Vec<CapabilityFunction> {
    vec![
        quick(
            "fs::write(path, contents)",
            "Writes a string or a blob to a file of the world's own.",
            write,
        ),
        quick("fs::read(path)", "A file's text.", |cx, args, meter| {
            let fs = cx.world.table(FS)?;
            let path = path(&args[0], meter)?;
            reply(systems::file_text(&path, contents(fs, &path, meter)?)?)
        })
        .in_lockstep(LaneRole::Pure),
        quick(
            "fs::read_blob(path)",
            "A file's bytes.",
            |cx, args, meter| match contents(cx.world.table(FS)?, &path(&args[0], meter)?, meter)? {
                Value::Text(text) => meter
                    .reserve(text.len())
                    .and_then(|()| reply(Value::Blob(text.as_bytes().to_vec().into()))),
                blob => reply(blob.clone()),
            },
        ),
        quick(
            "fs::exists(path)",
            "Whether there is a file at the path.",
            |cx, args, meter| {
                let fs = cx.world.table(FS)?;
                let path = text(&args[0], "the path")?;
                meter.burn(path.len())?;
                reply(fs.get(&systems::plain_path(path)?).is_some())
            },
        )
        .in_lockstep(LaneRole::Pure),
        quick("fs::remove(path)", "Deletes a file.", |cx, args, meter| {
            let path = path(&args[0], meter)?;
            let fs = cx.world.table_mut(FS)?;
            contents(fs, &path, meter)?;
            systems::remove_file(fs, &path);
            reply(())
        }),
        quick(
            "fs::rename(from, to)",
            "Moves a file with its permission bits, and replaces any file at `to`.",
            rename,
        ),
        quick(
            "fs::list(prefix?)",
            "The paths that start with `prefix`, sorted.",
            list,
        ),
        quick(
            "fs::glob(pattern)",
            "The paths that match, sorted. `*` stays within a folder and `**` goes to any depth, as in \
             \"src/**/*.{rs,toml}\".",
            search::glob,
        ),
        quick(
            "fs::grep(pattern, glob?)",
            "Searches the text files for a regex, and gives each matching line as `#{path, line, text}`. \
             Lines count from 1. The glob \"**/*.py\" takes such files at any depth.",
            search::grep,
        ),
        quick(
            "fs::search(text, options?)",
            "Like `kb::search`, over the text files. Each `key` is a path.",
            |cx, args, meter| {
                let mut request = SearchRequest::read("fs::search", args, meter)?;
                request.prefix = path_prefix(&request.prefix)?;
                let corpus = &mut cx.world.corpus(FS, Text::default())?;
                let select: TextSelector = |path, file| (!systems::is_note(path)).then_some(file);
                reply(ranking::listed(request.run(corpus, select, meter)?, meter)?)
            },
        ),
        quick(
            "fs::edit(path, old, new)",
            "Replaces the one place in a file where `old` stands. None, or several, is an error.",
            editing::edit,
        ),
        quick(
            "fs::append(path, text)",
            "Adds to the end of a file, which is made if it is missing.",
            editing::append,
        ),
    ]
}

fn path(given: &Value, meter: &mut Meter) -> Result<Text> {
    let path = systems::file_path(text(given, "the path")?)?;
    meter.burn(path.len()).map(|()| path)
}

fn contents<'a>(fs: &'a Table, path: &Text, meter: &mut Meter) -> Result<&'a Value> {
    if let Some(contents) = fs.get(path) {
        return Ok(contents);
    }
    meter.burn(fs.len().min(SUGGESTED_AMONG) * 8)?;
    let hint = did_you_mean(
        path,
        systems::files(fs)
            .take(SUGGESTED_AMONG)
            .map(|(path, _)| path.as_str()),
    );
    Err(
        Error::new(Code::NotFound, format!("there is no file {path:?}")).with_hint(
            hint.unwrap_or_else(|| {
                "a world has only its own files, which `fs::list(\"\")` lists".into()
            }),
        ),
    )
}

fn write(cx: &mut Context, args: &mut [Value], meter: &mut Meter) -> Result<Reply> {
    let path = path(&args[0], meter)?;
    let contents = match &args[1] {
        Value::Text(_) => args[1].take(),
        Value::Blob(blob) => {
            meter.reserve(blob.bytes().len())?;
            systems::file_contents(blob.bytes().to_vec())
        }
        other => {
            meter.admit_data(other, "only data can be stored")?;
            return Err(must_be("a file's contents", "a string or a blob", other)
                .with_hint("write its text: `to_json(x)` or `x.to_string()`"));
        }
    };
    let fs = cx.world.table_mut(FS)?;
    require_no_clash(fs, &path)?;
    systems::write_file(fs, path, contents);
    reply(())
}

fn rename(cx: &mut Context, args: &mut [Value], meter: &mut Meter) -> Result<Reply> {
    let from = path(&args[0], meter)?;
    let to = path(&args[1], meter)?;
    let fs = cx.world.table_mut(FS)?;
    contents(fs, &from, meter)?;
    // The file makes way for itself, as when `a` becomes `a/b`.
    let mut others = fs.clone();
    others.remove(&from);
    require_no_clash(&others, &to)?;
    systems::rename_file(fs, &from, to);
    reply(())
}

fn require_no_clash(fs: &Table, path: &Text) -> Result<()> {
    if let Some(other) = systems::clashing_file(fs, path) {
        return Err(Error::bad_argument(format!(
            "{path:?} and {other:?} cannot both be files, since one is the other's folder"
        ))
        .with_hint("choose another path, or `fs::remove` the other file"));
    }
    Ok(())
}

/// What the paths start with that a script means by the prefix `given`.
fn path_prefix(given: &str) -> Result<Text> {
    let mut prefix = systems::plain_path(given)?;
    if matches!(given.rsplit('/').next(), Some("" | "." | "..")) && !prefix.is_empty() {
        prefix.push_str("/");
    }
    Ok(prefix)
}

fn list(cx: &mut Context, args: &mut [Value], meter: &mut Meter) -> Result<Reply> {
    let fs = cx.world.table(FS)?;
    let prefix = path_prefix(&prefix(args, meter)?)?;
    let paths = systems::files_under(fs, &prefix).map(|(path, _)| path);
    reply(gather::<_, Array>(
        paths.map(|path| Value::from(path.clone())),
        meter,
    )?)
}
