//! What `--help` says after the options: a command's rules, and examples.

const FIRST_EXAMPLES: &str = "\
manyworlds eval '[1, 2, 3].sum()'
manyworlds run model.rhai --data rows=sales.csv --seed 1
manyworlds run edit.rhai --home h --settle review --name draft
manyworlds diff draft --home h
manyworlds merge draft --home h";

const STATUSES: &str = "The exit status is 0 for success, 1 for failure and 2 for wrong usage.";

/// Each command's examples, one a line, without the program's name.
const EXAMPLES: &[(&str, &str)] = &[
    (
        "run",
        "run model.rhai --data rows=sales.csv --json\n\
         run tidy.rhai --in notes --out notes\n\
         run agent.rhai --tool ask=./ask.sh --tool-cost ask=tokens:10 --budget tokens=500\n\
         run edit.rhai --home h --settle review --name draft",
    ),
    (
        "eval",
        "eval 'sample(normal(0, 1))' --seed 7\neval 'kb::put(\"price\", 4)' --home h --world draft",
    ),
    ("check", "check model.rhai"),
    (
        "fork",
        "fork draft --home h --grant tokens=5000\nfork variant --from draft --home h\nfork before --at 12 --home h",
    ),
    (
        "diff",
        "diff draft --home h\ndiff draft --home h --patch | git apply",
    ),
    (
        "history",
        "history --home h\nhistory 12 --home h --world draft",
    ),
    ("revert", "revert 12 --home h --as ada"),
    ("cancel", "cancel job --home h"),
    (
        "serve",
        "serve --home h\nserve --home h --http 8731 --world draft",
    ),
    (
        "merge",
        "merge draft --home h --reviewed TOKEN\nmerge draft --home h --only kb --on-conflict child\n\
         merge draft --home h --only fs:src/",
    ),
    (
        "propose",
        "propose draft --home h --why 'tea is dearer' --check 'kb::get(\"price\") <= 10'",
    ),
    ("comment", "comment draft 'looks fair' --home h --as ada"),
    ("discard", "discard draft --home h"),
    ("init", "init --home h\ninit --config tools.toml"),
    ("worlds", "worlds --home h"),
    ("runs", "runs --home h"),
    (
        "resume",
        "resume job --home h --tool ask=./ask.sh\nresume job --home h --approve\n\
         resume job --home h --answer '\"yes\"' --call KEY",
    ),
    ("release", "release job --home h"),
    (
        "receipts",
        "receipts --home h\nreceipts --home h --prune --keep-days 30",
    ),
    (
        "outbox",
        "outbox --home h\noutbox --home h --send --approve",
    ),
    (
        "import",
        "import notes --home h\nimport ../library --at vendor --home h",
    ),
    (
        "export",
        "export notes --home h --dry-run\nexport backup --home h --overwrite",
    ),
    ("repl", "repl --home h --data rows=sales.csv"),
    ("mcp", "mcp --home h --world draft"),
    (
        "completions",
        "completions bash > ~/.local/share/bash-completion/completions/manyworlds",
    ),
];

/// Each command's rules, under a line such as `== run`.
const RULES: &str = include_str!("rules.txt");

pub fn of_program() -> String {
    let examples = section("Examples", FIRST_EXAMPLES.lines());
    format!("{examples}\n\n{STATUSES}")
}

pub fn of_command(command: &str) -> String {
    let mut sections = Vec::new();
    if let Some((_, rest)) = RULES.split_once(&format!("== {command}\n")) {
        let rules = rest.split_once("\n== ").map_or(rest, |(own, _)| own);
        sections.push(section("Rules", rules.trim_end().lines()));
    }
    if let Some((_, examples)) = EXAMPLES.iter().find(|(name, _)| *name == command) {
        let lines = examples.lines().map(|line| format!("manyworlds {line}"));
        sections.push(section("Examples", lines));
    }
    sections.join("\n\n")
}

fn section(title: &str, lines: impl Iterator<Item = impl AsRef<str>>) -> String {
    let style = anstyle::Style::new().bold().underline();
    let mut text = format!("{style}{title}:{style:#}");
    for line in lines {
        text += format!("\n  {}", line.as_ref()).trim_end_matches(' ');
    }
    text
}
