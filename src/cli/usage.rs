//! Reading the command line: help, completions and wrong usage.

mod help;

use std::io::Write;

use clap::error::ErrorKind;
use clap::parser::ValueSource;
use clap::{ArgMatches, CommandFactory, FromArgMatches};

use crate::cli::arguments::{Arguments, Common};
use crate::cli::launch;
use crate::cli::tools::SCRIPT_OPTIONS;

/// What `merge` counts as when it makes calls, and so needs tools.
const MERGE_AND_SEND: &str = "merge --send";

/// The common options that would have no effect on a command.
fn idle_options(command: &str) -> Vec<&'static str> {
    let beyond_calls = [
        "data",
        "data_option",
        "threads",
        "max_fuel",
        "record",
        "replay",
    ];
    let for_scripts = [&beyond_calls[..], &SCRIPT_OPTIONS].concat();
    // A merge may run checks, which burn fuel.
    let mut beyond_checks = for_scripts.clone();
    beyond_checks.retain(|option| *option != "max_fuel");
    match command {
        "merge" | "release" => [&beyond_checks[..], &["world", "budget"]].concat(),
        "revert" => [&beyond_checks[..], &["budget"]].concat(),
        "outbox" => beyond_calls.into(),
        MERGE_AND_SEND => vec![
            "data",
            "data_option",
            "threads",
            "record",
            "replay",
            "world",
        ],
        "check" | "serve" => vec!["record", "replay"],
        "fork" => for_scripts,
        "init" => {
            let others = [
                "read_only",
                "room",
                "actor",
                "world",
                "seed",
                "budget",
                "timeout",
                "max_memory",
            ];
            [&for_scripts[..], &others].concat()
        }
        "worlds" | "history" | "import" | "export" => [&for_scripts[..], &["budget"]].concat(),
        "diff" | "propose" | "comment" | "discard" | "cancel" | "runs" | "receipts" => {
            [&for_scripts[..], &["world", "budget"]].concat()
        }
        "resume" => vec!["world", "replay"],
        "completions" => {
            let others = [
                "home",
                "read_only",
                "room",
                "actor",
                "config",
                "world",
                "seed",
                "budget",
                "json",
                "timeout",
                "max_memory",
            ];
            [&for_scripts[..], &others].concat()
        }
        _ => Vec::new(),
    }
}

/// The grammar, in which each command has its help and shows only the options that it uses.
fn grammar() -> clap::Command {
    let mut top = Arguments::command();
    if std::env::var_os("MANYWORLDS_HOME").is_some_and(|home| home.is_empty()) {
        top = top.mut_arg("home", |home| home.env(None));
    }
    let common = Vec::from_iter(top.get_arguments().cloned());
    top.after_help(help::of_program())
        .mut_subcommands(|command| {
            let idle = idle_options(command.get_name());
            let hidden = common
                .iter()
                .filter(|option| idle.contains(&option.get_id().as_str()));
            let help = help::of_command(command.get_name());
            command
                .args(hidden.map(|option| option.clone().hide(true)))
                .after_help(help)
        })
}

/// The arguments of this process. Help and wrong usage end it.
pub fn parse() -> Arguments {
    let matches = grammar()
        .try_get_matches_from(launch::words())
        .unwrap_or_else(|error| exit(&error));
    let arguments = Arguments::from_arg_matches(&matches).unwrap_or_else(|error| exit(&error));
    refuse_idle_options(&matches);
    arguments.common.refuse_repeats();
    if let Some(message) = arguments.common.stray_data_option() {
        wrong_usage(&message);
    }
    arguments
}

fn refuse_idle_options(matches: &ArgMatches) {
    let Some((command, matches)) = matches.subcommand() else {
        return;
    };
    let sends = command == "merge" && matches.get_flag("send");
    let command = if sends { MERGE_AND_SEND } else { command };
    let is_given = |option: &&str| matches.value_source(option) == Some(ValueSource::CommandLine);
    if let Some(option) = idle_options(command).into_iter().find(is_given) {
        wrong_usage(&format!(
            "--{} has no effect on `{command}`: leave it out",
            option.replace('_', "-")
        ));
    }
}

impl Common {
    fn refuse_repeats(&self) {
        let names =
            |pairs: &[(String, String)]| Vec::from_iter(pairs.iter().map(|(name, _)| name.clone()));
        let costs = self
            .tools
            .tool_cost
            .iter()
            .map(|(name, resource, _)| format!("{name}={resource}"))
            .collect();
        for (option, names) in [
            ("data", names(&self.data)),
            ("tool", names(&self.tools.tool)),
            ("tool-cost", costs),
        ] {
            if let Some((_, name)) = names
                .iter()
                .enumerate()
                .find(|(at, name)| names[..*at].contains(name))
            {
                wrong_usage(&format!(
                    "--{option} names `{name}` twice: keep one, or rename the other"
                ));
            }
        }
    }
}

/// Ends the process as wrong usage.
pub fn wrong_usage(message: &str) -> ! {
    let mut grammar = grammar();
    grammar.build();
    let name = grammar
        .clone()
        .try_get_matches_from(launch::words())
        .ok()
        .and_then(|matches| matches.subcommand_name().map(String::from));
    let mut command = name
        .and_then(|name| grammar.find_subcommand(name).cloned())
        .unwrap_or(grammar);
    exit(&command.error(ErrorKind::ArgumentConflict, message))
}

fn exit(error: &clap::Error) -> ! {
    if error.use_stderr() && launch::words().iter().any(|word| word == "--json") {
        let text = error.to_string();
        let message = text.trim_start_matches("error: ").split("\n\n").next();
        let error = serde_json::json!({
            "code": "usage", "message": message, "line": null, "column": null, "hint": "--help lists the options",
        });
        let _ = writeln!(
            std::io::stdout(),
            "{}",
            serde_json::json!({ "error": error, "output": "", "seed": null })
        );
    }
    error.exit()
}

/// The script that makes a shell complete our commands and options.
pub fn completions(shell: clap_complete::Shell) -> String {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut grammar(), "manyworlds", &mut script);
    String::from_utf8_lossy(&script).into()
}
