//! Runs each program in scripts/ with the command at its top.

use std::process::Command;

use crate::common::cli::{BINARY, Scratch};
use crate::tools::mocks::http::{Response, Server};
use serde_json::json;

/// What the script printed, and its value.
fn run(name: &str) -> (String, serde_json::Value) {
    run_with(name, |command| command)
}

/// The command at the top of a script.
fn command_of(name: &str) -> String {
    let source = std::fs::read_to_string(format!("scripts/{name}.rhai")).unwrap();
    let lines = source.lines();
    Vec::from_iter(lines.filter_map(|line| line.strip_prefix("//     "))).join("\n")
}

/// Like [`run`], after a `change` to the command.
fn run_with(name: &str, change: impl FnOnce(String) -> String) -> (String, serde_json::Value) {
    let command = change(command_of(name));
    let arguments = command.strip_prefix("manyworlds ").unwrap();
    let mut shell = Command::new("sh");
    shell.args([
        "-c",
        &format!("\"$0\" {arguments} --seed 1 --timeout 600 --json"),
        BINARY,
    ]);
    let output = shell.env_remove("MANYWORLDS_HOME").output().unwrap();
    assert!(output.status.success(), "{output:?}");
    let mut reply: serde_json::Value = serde_json::from_slice(&output.stdout).unwrap();
    (
        reply["output"].as_str().unwrap().into(),
        reply["value"].take(),
    )
}

fn integers(line: &str) -> Vec<usize> {
    line.split(|c: char| !c.is_ascii_digit())
        .filter_map(|digits| digits.parse().ok())
        .collect()
}

#[test]
fn the_bakery_bakes_most_on_friday_and_within_its_flour() {
    let (output, status) = run("bakery");
    let plan = output
        .lines()
        .find_map(|line| line.strip_prefix("plan: ")?.split_once("->"))
        .unwrap()
        .1;
    let [friday, others @ ..] = &integers(plan)[..] else {
        panic!("{output}")
    };
    assert!(
        others.len() == 4 && others.iter().all(|day| (30..*friday).contains(day)),
        "{output}"
    );
    assert!(friday + others.iter().sum::<usize>() <= 200);
    assert_eq!(status, "merged");
}

fn shortest_round(here: [f64; 2], left: &[[f64; 2]]) -> f64 {
    let to = |there: [f64; 2]| (here[0] - there[0]).hypot(here[1] - there[1]);
    let through = |at: usize| {
        to(left[at]) + shortest_round(left[at], &[&left[..at], &left[at + 1..]].concat())
    };
    (0..left.len())
        .map(through)
        .reduce(f64::min)
        .unwrap_or(to([0.0, 0.0]))
}

#[test]
fn a_wide_beam_finds_the_shortest_round() {
    let places = [
        [1.0, 1.0],
        [-2.0, 0.0],
        [7.0, 1.0],
        [3.0, 5.0],
        [-1.0, 6.0],
        [4.0, -2.0],
    ];
    let [greedy, _, wide]: [f64; 3] = serde_json::from_value(run("beam").1).unwrap();
    assert!((wide - shortest_round([0.0, 0.0], &places)).abs() < 0.01 && greedy > wide);
}

#[test]
fn the_forecasts_intervals_widen_and_cover() {
    let (output, _) = run("forecast");
    let rows = Vec::from_iter(
        output
            .lines()
            .map(|line| <[usize; 5]>::try_from(integers(line)).unwrap()),
    );
    let covered = rows
        .iter()
        .filter(|[.., low, high, actual]| (low..=high).contains(&actual))
        .count();
    let width = |[_, _, low, high, _]: [usize; 5]| high - low;
    assert!(rows.len() == 8 && covered >= 6, "{output}");
    assert!(
        width(rows[0]) < rows[0][1] / 3 && width(rows[0]) < width(rows[7]),
        "{output}"
    );
}

/// The earliest end of the `jobs`, whose steps are a machine and its minutes, over every order.
fn earliest_end(jobs: [&[(usize, usize)]; 4], free: [usize; 7]) -> usize {
    let starting_with = |job: usize| {
        let mut jobs = jobs;
        let mut free = free;
        let &(machine, minutes) = jobs[job].split_off_first()?;
        free[job] = free[job].max(free[4 + machine]) + minutes;
        free[4 + machine] = free[job];
        Some(earliest_end(jobs, free))
    };
    (0..4)
        .filter_map(starting_with)
        .min()
        .unwrap_or(free.into_iter().fold(0, usize::max))
}

#[test]
fn the_schedule_is_the_shortest_there_is() {
    let saw = 0;
    let drill = 1;
    let paint = 2;
    let jobs: [&[_]; 4] = [
        &[(saw, 30), (drill, 20), (paint, 40)],
        &[(drill, 40), (saw, 20), (paint, 30)],
        &[(saw, 20), (paint, 20), (drill, 30)],
        &[(paint, 10), (saw, 50), (drill, 30)],
    ];
    let (output, done) = run("schedule");
    assert_eq!(
        done,
        format!("done in {} minutes", earliest_end(jobs, [0; 7]))
    );
    assert!(
        output
            .lines()
            .map(integers)
            .all(|times| times.len() == 8 && times.is_sorted()),
        "{output}"
    );
}

#[test]
fn the_steered_text_keeps_its_rule_and_its_budget() {
    let (output, text) = run("steer");
    let text = text.as_str().unwrap();
    assert!(
        text.split(' ').count() == 11 && !text.contains('e'),
        "{text}"
    );
    assert_eq!(integers(&output)[..2], [400 / 11 * 11, 400]);
}

/// Runs a script with the configuration for a real model, whose server answers each prompt by `answer`.
fn run_with_model(name: &str, answer: fn(&str) -> String) -> (String, serde_json::Value) {
    let server = Server::start(move |request, _| {
        let prompt = request.body["messages"].as_array().unwrap().last().unwrap();
        let message = json!({ "content": answer(prompt["content"].as_str().unwrap()) });
        let usage = json!({ "prompt_tokens": 90, "completion_tokens": 10, "total_tokens": 100 });
        let choice = json!({ "message": message, "finish_reason": "stop" });
        Response::new(200, json!({ "choices": [choice], "usage": usage }))
    });
    let flags = format!("model.toml --model-url {}", server.url);
    run_with(name, |command| command.replace("stand_in.toml", &flags))
}

#[cfg(target_os = "linux")]
#[test]
fn the_repaired_project_passes_its_tests() {
    let scratch = Scratch::new();
    let folder = scratch.path("repaired");
    let (output, status) = run_with("repair", |command| {
        format!("{command} --out {}", folder.display())
    });
    assert_eq!(status, "merged");
    assert!(output.starts_with("At first, 3 tests fail."), "{output}");
    let tests = Command::new("sh")
        .arg("test.sh")
        .current_dir(folder)
        .output();
    assert_eq!(tests.unwrap().stdout, b"0 failed\n");
}

#[cfg(target_os = "linux")]
#[test]
fn a_model_repairs_what_the_tests_report() {
    let (output, status) = run_with_model("repair", |prompt| {
        let (before, after) = if prompt.contains("1900: wanted") {
            ("$1 % 4)", "$1 % 4 + ($1 == 1900))")
        } else if prompt.contains("11: wanted") {
            ("| 9)", "| 9 | 11)")
        } else {
            ("$1 / 3 + 1", "($1 + 2) / 3")
        };
        json!({ "before": before, "after": after }).to_string()
    });
    assert_eq!(status, "merged");
    assert!(output.contains("After 2400 tokens, 0 fail."), "{output}");
}

#[test]
fn the_long_text_is_searched_for_a_small_part_of_its_length() {
    let (output, answer) = run("long_text");
    assert_eq!(answer, "Ingrid");
    let [characters, spent, grant] = integers(&output)[..] else {
        panic!("{output}")
    };
    assert!(
        0 < spent && spent < grant && grant < characters / 20,
        "{output}"
    );
}

#[test]
fn a_models_code_is_corrected_and_nests_in_the_long_text() {
    let (output, answer) = run_with_model("long_text", |prompt| {
        let code = if !prompt.contains("Write Rhai") {
            return if prompt.contains("Ingrid") {
                "Ingrid"
            } else {
                "unknown"
            }
            .into();
        } else if prompt.contains("It failed") {
            r#"let lines = text.lines();
               let pieces = lines.chunks(lines.len() / 30 + 1).map(|piece| piece.join("\n"));
               reader::answer(question, pieces.find(|piece| piece.contains("key to the lighthouse")))"#
        } else {
            "fs::list(\"\")"
        };
        format!("```rhai\n{code}\n```")
    });
    assert_eq!(answer, "Ingrid");
    // Two tries at each of two depths, and one reading.
    assert_eq!(integers(&output)[1], 500);
}

#[test]
fn the_refunds_are_logged_in_order_and_use_up_their_budget() {
    let (_, value) = run("refunds");
    let orders = Vec::from_iter(0..200);
    let expected = serde_json::json!({"refunded": 200, "orders": orders, "left": 0});
    assert_eq!(value, expected);
}

#[test]
fn of_two_proposals_that_fit_alone_a_check_refuses_the_second() {
    let command = command_of("proposals").replace("manyworlds ", "\"$0\" --as ann ");
    let mut shell = Command::new("sh");
    shell.args(["-c", &command, BINARY]);
    let output = shell.env_remove("MANYWORLDS_HOME").output().unwrap();
    let stdout = String::from_utf8_lossy(&output.stdout);
    for part in [
        "The marketer proposes posters",
        "authors: ann, ann/baker",
        "- 45\n+ 60",
        "flour is merged",
    ] {
        assert!(stdout.contains(part), "{part} is not in {output:?}");
    }
    let stderr = String::from_utf8_lossy(&output.stderr);
    assert!(stderr.contains("check_failed"), "{stderr}");
}
