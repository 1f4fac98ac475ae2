//! Runs the examples in the README and the manual. Those in Rust run as doctests.
//!
//! A `rhai` block runs in a new world that holds 1,000 tokens. Its last line may be `// => VALUE`,
//! the debug form of its value, or `// error: CODE`. The `console` blocks of one page run in order,
//! in one scratch folder that holds a copy of `scripts/`. Each `$ ` line must succeed unless it is
//! followed by an `error` line, and write the lines that follow it, where `...` stands for anything.

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::common::cli::{BINARY, Scratch};

fn pages() -> Vec<(PathBuf, String)> {
    let manual = std::fs::read_dir("docs")
        .unwrap()
        .map(|entry| entry.unwrap().path());
    manual
        .chain(["README.md".into(), "CHANGELOG.md".into()])
        .map(|path| (path.clone(), std::fs::read_to_string(path).unwrap()))
        .collect()
}

fn blocks<'a>(page: &'a str, language: &str) -> Vec<&'a str> {
    page.split("\n```")
        .skip(1)
        .step_by(2)
        .filter_map(|block| block.strip_prefix(language)?.strip_prefix('\n'))
        .collect()
}

#[test]
fn scripts_give_what_the_manual_says() {
    for (path, page) in pages() {
        for script in blocks(&page, "rhai") {
            let world = crate::common::world();
            let last = script.lines().last().unwrap();
            world.mint("tokens", 1000).unwrap();
            let got = match world.eval(script) {
                Ok(value) if last.starts_with("// => ") || last.starts_with("// error: ") => format!("// => {value:?}"),
                Ok(_) => continue,
                Err(error) if last.starts_with("// error: ") => format!("// error: {}", error.code()),
                Err(error) => error.render(false),
            };
            assert!(
                matches(last, &got),
                "in {}:\n{script}\ngave {got}",
                path.display()
            );
        }
    }
}

fn matches(pattern: &str, text: &str) -> bool {
    match pattern.split_once("...") {
        None => pattern == text,
        Some((start, rest)) => text.strip_prefix(start).is_some_and(|text| {
            (0..=text.len())
                .filter_map(|at| text.get(at..))
                .any(|tail| matches(rest, tail))
        }),
    }
}

#[test]
fn commands_write_what_the_manual_says() {
    let path = format!(
        "{}:{}",
        Path::new(BINARY).parent().unwrap().display(),
        std::env::var("PATH").unwrap()
    );
    for (page_path, page) in pages() {
        let scratch = Scratch::new();
        assert!(
            Command::new("cp")
                .args(["-r", "scripts"])
                .arg(scratch.path(""))
                .status()
                .unwrap()
                .success()
        );
        let session = format!("\n{}", blocks(&page, "console").join("\n"));
        for step in session.split("\n$ ").skip(1) {
            let step = step.replace("\\\n", "");
            let (line, expected) = step.split_once('\n').unwrap_or((&step, ""));
            let mut shell = Command::new("sh");
            shell
                .args(["-c", &format!("exec 2>&1; {line}")])
                .current_dir(scratch.path(""));
            let output = shell
                .env("PATH", &path)
                .env_remove("MANYWORLDS_HOME")
                .output()
                .unwrap();
            let got = String::from_utf8_lossy(&output.stdout);
            let place = format!("in {}: $ {line}\n{got}", page_path.display());
            assert_eq!(
                output.status.success(),
                !expected.lines().any(|line| line.starts_with("error")),
                "{place}"
            );
            assert!(
                expected.trim().is_empty() || matches(expected.trim(), got.trim()),
                "{place}"
            );
        }
    }
}

/// The name by which a link finds a heading.
fn anchor(heading: &str) -> String {
    let is_kept = |c: &char| c.is_alphanumeric() || " -_".contains(*c);
    let kept = String::from_iter(heading.trim().chars().filter(is_kept));
    kept.to_lowercase().replace(' ', "-")
}

#[test]
fn links_lead_somewhere() {
    let link = regex::Regex::new(r"\]\(([\w./-]*)(?:#([\w-]+))?\)").unwrap();
    for (path, page) in pages() {
        let prose = String::from_iter(page.split("\n```").step_by(2));
        for found in link.captures_iter(&prose) {
            let target = match &found[1] {
                "" => path.clone(),
                file => path.with_file_name(file),
            };
            let place = format!("{} in {}", &found[0], path.display());
            assert!(target.exists(), "{place}");
            if let Some(wanted) = found.get(2) {
                let text = std::fs::read_to_string(target).unwrap();
                let mut headings = text.lines().filter(|line| line.starts_with('#'));
                let is_wanted =
                    |line: &str| anchor(line.trim_start_matches('#')) == wanted.as_str();
                assert!(headings.any(is_wanted), "{place}");
            }
        }
    }
}
