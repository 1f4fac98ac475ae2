//! Runs each program in scripts/ with the command at its top.
#![cfg(all(feature = "cli", unix))]

mod common;

use std::process::Command;

use common::cli::BINARY;

/// What the script printed, and its value.
fn run(name: &str) -> (String, serde_json::Value) {
    let source = std::fs::read_to_string(format!("scripts/{name}.rhai")).unwrap();
    let command = Vec::from_iter(
        source
            .lines()
            .filter_map(|line| line.strip_prefix("//     ")),
    )
    .join("\n");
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
        let (mut jobs, mut free) = (jobs, free);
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
    let (saw, drill, paint) = (0, 1, 2);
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
