//! `fs::glob` and `fs::grep`.

use globset::{GlobBuilder, GlobSet, GlobSetBuilder};
use memchr::{memchr, memchr_iter, memrchr};

use crate::capabilities::arguments::{optional, text};
use crate::capabilities::reply;
use crate::error::{Error, Result};
use crate::interp::{Pattern, Reply, Subject};
use crate::limits::Meter;
use crate::runtime::Context;
use crate::value::{Array, Map, Table, Text, VALUE_BYTES, Value};
use crate::worlds::systems::{self, FS};

const MAX_GLOB_BYTES: usize = 4096;
/// The fuel that compiling one byte of a glob costs.
const COMPILE_STEPS: usize = 256;
/// What the map of one matching line takes, apart from its text.
const HIT_BYTES: usize = 256;

pub fn glob(cx: &mut Context, args: &mut [Value], meter: &mut Meter) -> Result<Reply> {
    let glob = Glob::new(text(&args[0], "the pattern")?, meter)?;
    let mut paths = Array::new();
    glob.visit(cx.world.table(FS)?, meter, |path, _, meter| {
        meter.grow(VALUE_BYTES)?;
        paths.push(path.clone().into());
        Ok(())
    })?;
    if paths.is_empty() {
        glob.warn_if_too_shallow(cx, meter)?;
    }
    reply(paths)
}

pub fn grep(cx: &mut Context, args: &mut [Value], meter: &mut Meter) -> Result<Reply> {
    let pattern = text(&args[0], "the pattern")?;
    let glob = match optional(args, 1) {
        Value::Unit => Glob::default(),
        given => Glob::new(text(given, "the glob")?, meter)?,
    };
    let fs = cx.world.table(FS)?;
    let mut hits = Array::new();
    Pattern::with(pattern, Subject::Lines, meter, |pattern, meter| {
        glob.visit(fs, meter, |path, contents, meter| match contents {
            Value::Text(text) => grep_file(pattern, path, text, &mut hits, meter),
            _ => Ok(()),
        })
    })?;
    // Other greps take such a glob for a file's name at any depth.
    glob.warn_if_too_shallow(cx, meter)?;
    reply(hits)
}

/// Searches the whole text, and looks for the ends and the number of a line only where it matches.
fn grep_file(
    pattern: &mut Pattern,
    path: &Text,
    text: &str,
    hits: &mut Array,
    meter: &mut Meter,
) -> Result<()> {
    let text = text.strip_prefix('\u{feff}').unwrap_or(text);
    let bytes = text.as_bytes();
    let mut matches = pattern.spans(text);
    // The first line that has not been looked at, and where it starts.
    let mut line: usize = 1;
    let mut unseen = 0;
    while let Some(found) = matches.next(meter)? {
        if unseen == 0 {
            meter.burn_bytes(bytes.len())?;
            if memchr(0, bytes).is_some() {
                break;
            }
        }
        let passed = &bytes[unseen..found.start];
        let start = memrchr(b'\n', passed).map_or(unseen, |at| unseen + at + 1);
        if start == bytes.len() {
            break;
        }
        line += memchr_iter(b'\n', passed).count();
        let end = memchr(b'\n', &bytes[found.end..]).map_or(bytes.len(), |at| found.end + at);
        let content = text[start..end]
            .strip_suffix('\r')
            .unwrap_or(&text[start..end]);
        let content_end = start + content.len();
        // A match that needs the CR of a CRLF is none.
        if found.end <= content_end || matches.matches_within(start..content_end, meter)? {
            meter.grow(HIT_BYTES + content.len())?;
            let hit = Map::from_sorted(vec![
                ("line".into(), line.into()),
                ("path".into(), path.clone().into()),
                ("text".into(), content.into()),
            ]);
            hits.push(hit.into());
        }
        line += 1;
        unseen = end + 1;
        matches.skip_to(unseen);
    }
    Ok(())
}

/// A pattern of paths. The default matches all.
#[derive(Default)]
struct Glob {
    /// What every matching path starts with.
    prefix: Text,
    matcher: Option<GlobSet>,
    pattern: String,
}

impl Glob {
    fn new(given: &Text, meter: &mut Meter) -> Result<Self> {
        let malformed = |why: &dyn std::fmt::Display| {
            Error::bad_argument(format!("the glob {given:?} is malformed: {why}")).with_hint(
                "write it from the root of the world's files, as in \"src/**/*.{rs,toml}\"",
            )
        };
        if given.len() > MAX_GLOB_BYTES {
            return Err(malformed(&format!(
                "it has more than {MAX_GLOB_BYTES} bytes"
            )));
        }
        if given.starts_with('/') {
            return Err(malformed(&"it leaves the root"));
        }
        meter.burn(COMPILE_STEPS * (8 + given.len()))?;
        let mut pattern = String::from(given.trim_start_matches("./"));
        if pattern.ends_with('/') {
            pattern.push_str("**");
        }
        let compile = || {
            let glob = GlobBuilder::new(&pattern)
                .literal_separator(true)
                .backslash_escape(true)
                .empty_alternates(true)
                .build()?;
            GlobSetBuilder::new().add(glob).build()
        };
        // Compiling recurses as deep as the braces nest.
        let matcher = stacker::maybe_grow(2 << 20, 4 << 20, compile);
        let literal = pattern.split(['*', '?', '[', '{', '\\']).next();
        Ok(Self {
            prefix: literal.unwrap_or_default().into(),
            matcher: Some(matcher.map_err(|error| malformed(error.kind()))?),
            pattern,
        })
    }

    /// Gives `visit` each matching file with its contents, in order of path.
    fn visit(
        &self,
        fs: &Table,
        meter: &mut Meter,
        mut visit: impl FnMut(&Text, &Value, &mut Meter) -> Result<()>,
    ) -> Result<()> {
        for (path, contents) in systems::files_under(fs, &self.prefix) {
            if self.matches(path, meter)? {
                visit(path, contents, meter)?;
            }
        }
        Ok(())
    }

    fn matches(&self, path: &str, meter: &mut Meter) -> Result<bool> {
        meter.burn(4 + path.len() * self.pattern.len() / 64)?;
        Ok(self.matcher.as_ref().is_none_or(|set| set.is_match(path)))
    }

    /// Warns of a glob such as `*.py`, if it passes over a file in a folder that has such a name.
    fn warn_if_too_shallow(&self, cx: &mut Context, meter: &mut Meter) -> Result<()> {
        let pattern = &self.pattern;
        if !pattern.contains('*') || pattern.contains('/') || pattern == "*" || pattern == "**" {
            return Ok(());
        }
        for (path, _) in systems::files(cx.world.table(FS)?) {
            meter.burn(1)?;
            if let Some((_, name)) = path.rsplit_once('/')
                && self.matches(name, meter)?
            {
                cx.output.warn(format!(
                    "the glob {pattern:?} does not look into folders, so it passes over {path:?}; \
                     for any depth, write \"**/{pattern}\""
                ));
                break;
            }
        }
        Ok(())
    }
}
