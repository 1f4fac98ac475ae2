//! Fails each write of a scenario in turn. Only the failure needs to be inside the crate.

use std::cell::Cell;
use std::path::Path;

use crate::{Capability, Change, Code, Conflict, Data, Declaration, Error, Host, Result};
use crate::{RunOptions, Side, Sides, System, World};

thread_local! {
    /// How many more steps succeed on this thread.
    static STEPS_LEFT: Cell<Option<usize>> = const { Cell::new(None) };
    /// Whether every step fails on this thread.
    static IS_FULL: Cell<bool> = const { Cell::new(false) };
}

pub fn step() -> Result<()> {
    let left = STEPS_LEFT.replace(STEPS_LEFT.get().and_then(|left| left.checked_sub(1)));
    if left == Some(0) || IS_FULL.get() {
        return Err(Error::new(Code::Io, "the disk is full"));
    }
    Ok(())
}

/// A system whose merges would show if they were made twice.
struct Sum;

impl System for Sum {
    type State = i64;

    fn open(&self) -> Result<i64> {
        Ok(0)
    }

    fn diff(&self, _: &Sides<i64>) -> Result<Vec<Change>> {
        Ok(Vec::new())
    }

    fn precheck(&self, _: &Sides<i64>) -> Result<Vec<Conflict>> {
        Ok(Vec::new())
    }

    fn merge(&self, sides: &Sides<i64>, _: Side) -> Result<i64> {
        Ok(sides.parent + sides.child - sides.base)
    }

    fn save(&self, sum: &i64) -> Result<Data> {
        Ok(Data::from(*sum))
    }

    fn load(&self, saved: &Data) -> Result<i64> {
        saved.to()
    }
}

fn open(home: &Path) -> Result<World> {
    let add = Capability::inline(
        Declaration::new("sum::add(n)", "Adds, and gives the sum."),
        |call, (n,): (i64,)| call.change_state("sum", |sum: &mut i64| Ok((*sum += n, *sum).1)),
    );
    Host::builder()
        .system("sum", Sum)
        .capability(add)
        .home(home)
        .build()?
        .main()
}

/// The first world of this name, or a new fork.
fn fork_once(main: &World, name: &str) -> Result<World> {
    main.named(name).or_else(|_| main.fork_named(name))
}

const JOB: &str = r#"for i in 0..3 { log::append(i); savepoint("turn", i); }"#;

fn run_job(main: &World) -> Result<()> {
    main.run(JOB, &RunOptions::new().name("job"))
        .result
        .map(drop)
}

/// Each can be tried again after a failure, and then has its effect once.
const SCENARIO: &[fn(&World) -> Result<()>] = &[
    |main| {
        if main.totals().minted.is_empty() {
            main.mint("tokens", 10)
        } else {
            Ok(())
        }
    },
    |main| {
        main.eval(r#"kb::put("base", 1); let kept = [1, 2];"#)
            .map(drop)
    },
    |main| fork_once(main, "draft").map(drop),
    |main| {
        main.named("draft")?
            .eval(r#"if !kb::has("draft") { kb::put("draft", 1); counter::add("n", 1); sum::add(5); }"#)
            .map(drop)
    },
    // This is large enough to have the store rewritten.
    |main| {
        let large = "let large = blob(600000); for i in 0..6000 { large.write_le(i * 100, 8, i); }";
        main.eval(format!(
            r#"{large} kb::put("base", 2); fs::write("large", large);"#
        ))
        .map(drop)
    },
    |main| main.named("draft")?.merge().map(drop),
    |main| match main.named("proposal") {
        Ok(_) => Ok(()),
        Err(_) => main
            .eval(r#"world::fork(#{grant: #{tokens: 4}}).transfer("proposal")"#)
            .map(drop),
    },
    |main| match main
        .runs()
        .first()
        .and_then(|run| run.get("status"))
        .map(|status| status.to_string())
        .as_deref()
    {
        Some("merged") => Ok(()),
        Some("review") => main.named("job")?.merge().map(drop),
        Some(_) if main.named("job")?.is_open() => match main.resume("job").result {
            // It has stored no savepoint, and then could not even be dropped.
            Err(error) if error.code() == Code::NotFound => {
                main.named("job")?.discard()?;
                run_job(main)
            }
            resumed => resumed.map(drop),
        },
        _ => run_job(main),
    },
    |main| main.named("proposal")?.discard().map(drop),
];

/// What [`built_in`] gives after the whole scenario.
const OUTCOME: &str = r#"[#{"base": 2, "draft": 1}, 1, ["large"], [0, 1, 2], true]"#;

/// All of the scenario's state that is in built-in systems, which change all at once or not at all.
fn built_in(main: &World) -> String {
    let script =
        r#"[kb::scan(""), counter::get("n"), fs::list(""), log::entries(), is_def_var("kept")]"#;
    main.eval(script).unwrap().to_string()
}

#[test]
fn a_failure_at_any_write_loses_nothing_and_can_be_resumed() {
    let whole = tempfile::tempdir().unwrap();
    let main = open(whole.path()).unwrap();
    let mut states = vec![built_in(&main)];
    states.extend(
        SCENARIO
            .iter()
            .map(|act| act(&main).map(|()| built_in(&main)).unwrap()),
    );
    assert_eq!(states.last().unwrap(), OUTCOME);

    for steps in 0.. {
        let home = tempfile::tempdir().unwrap();
        STEPS_LEFT.set(Some(steps));
        let acknowledged = open(home.path()).map_or(0, |main| {
            SCENARIO.iter().take_while(|act| act(&main).is_ok()).count()
        });
        if STEPS_LEFT.take().is_some() {
            return assert!(steps > 2 * SCENARIO.len(), "only {steps} steps could fail");
        }
        let main = open(home.path()).unwrap();
        let found = built_in(&main);
        assert!(
            states[acknowledged..]
                .iter()
                .take(2)
                .any(|state| *state == found),
            "step {steps} left {found}"
        );
        SCENARIO[acknowledged..]
            .iter()
            .for_each(|act| act(&main).unwrap());
        assert_eq!(
            built_in(&main),
            *states.last().unwrap(),
            "after step {steps}"
        );
        assert_eq!(
            main.eval("[sum::add(0), budget::balance().tokens]")
                .unwrap()
                .to_string(),
            "[5, 10]",
            "after step {steps}"
        );
    }
}

#[test]
fn an_open_home_goes_on_after_a_write_that_stored_nothing() {
    let mut recoveries = 0;
    for steps in 0.. {
        let home = tempfile::tempdir().unwrap();
        let main = open(home.path()).unwrap();
        STEPS_LEFT.set(Some(steps));
        let acknowledged = SCENARIO.iter().take_while(|act| act(&main).is_ok()).count();
        if STEPS_LEFT.take().is_some() {
            return assert!(recoveries > SCENARIO.len(), "only {recoveries} recoveries");
        }
        if let Err(error) = SCENARIO[acknowledged..]
            .iter()
            .try_for_each(|act| act(&main))
        {
            let asks_to_reopen = |hint: &str| hint.contains("open the home again");
            assert!(error.hint().is_some_and(asks_to_reopen), "{steps}: {error}");
            continue;
        }
        recoveries += usize::from(acknowledged < SCENARIO.len());
        drop(main);
        let main = open(home.path()).unwrap();
        assert_eq!(built_in(&main), OUTCOME, "after step {steps}");
        let others = main.eval("[sum::add(0), budget::balance().tokens]");
        assert_eq!(others.unwrap().to_string(), "[5, 10]", "after step {steps}");
    }
}

#[test]
fn a_failure_at_any_step_of_a_migration_loses_nothing() {
    const STATE: &str = r#"[kb::scan(""), fs::read("long.txt"), numbers, budget::balance()]"#;
    let open = |home: &Path| Host::builder().home(home).build()?.main();
    let mut states = Vec::new();
    for steps in 0.. {
        let home = tempfile::tempdir().unwrap();
        dircpy::copy_dir("tests/fixtures/home-1-large", home.path()).unwrap();
        STEPS_LEFT.set(Some(steps));
        let main = open(home.path()).unwrap();
        let has_failed = STEPS_LEFT.take().is_none();
        states.push(main.eval(STATE).unwrap());
        let acknowledged = main.eval(r#"counter::add("n", 1)"#).is_ok();
        drop(main);
        let main = open(home.path()).unwrap();
        states.push(main.eval(STATE).unwrap());
        let count = main.eval(r#"counter::get("n")"#).unwrap();
        assert_eq!(count, Data::from(i64::from(acknowledged)), "step {steps}");
        if !has_failed {
            assert!(steps >= 4, "only {steps} steps could fail");
            break;
        }
    }
    assert!(states.iter().all(|state| *state == states[0]));
}

#[test]
fn a_home_whose_disk_is_full_is_still_read_and_exported() {
    let folder = tempfile::tempdir().unwrap();
    let main = open(&folder.path().join("home")).unwrap();
    main.eval(r#"fs::write("a.txt", "kept"); kb::put("k", 1);"#)
        .unwrap();
    let draft = main.fork_named("draft").unwrap();
    IS_FULL.set(true);
    let error = main.eval(r#"kb::put("k", 2)"#).unwrap_err();
    assert_eq!(error.code(), Code::Io);
    assert_eq!(main.mint("tokens", 5).unwrap_err().code(), Code::Io);
    for world in [&main, &draft] {
        assert_eq!(world.eval(r#"kb::get("k")"#).unwrap(), Data::from(1));
    }
    main.export(folder.path().join("out")).unwrap();
    assert_eq!(
        std::fs::read(folder.path().join("out/a.txt")).unwrap(),
        b"kept"
    );

    IS_FULL.set(false);
    main.eval(r#"kb::put("later", 3)"#).unwrap();
    drop((main, draft));
    let main = open(&folder.path().join("home")).unwrap();
    assert!(main.totals().minted.is_empty());
    let stored = main.eval(r#"kb::scan("")"#).unwrap();
    assert_eq!(stored.to_string(), r#"#{"k": 1, "later": 3}"#);
}
