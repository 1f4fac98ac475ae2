//! Replaying 10,000 calls, and holding 10,000 Runs that wait for a person. Every answer is checked.

use std::path::Path;
use std::time::Instant;

use manyworlds::{Builder, Capability, Code, Decision, Declaration, Host};
use manyworlds::{RunOptions, Script, World};

// The allocator of the command.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const COUNT: i64 = 10_000;
const IN_A_ROW: &str = "(0..10000).map(|n| shop::pay(#{order: n}).order).sum()";
const SIDE_BY_SIDE: &str = "world::map(0..10000, |n| shop::pay(#{order: n}).order).sum()";
const SUM: i64 = COUNT * (COUNT - 1) / 2;

fn shop() -> Builder {
    let declare = |name| {
        let declaration = Declaration::new(&format!("shop::{name}(what)"), "");
        declaration.effect("shop").cost("usd", 1)
    };
    let mut refund = declare("refund");
    refund.needs_approval = true;
    let echo =
        |declaration| Capability::inline(declaration, |_, (what,): (manyworlds::Data,)| Ok(what));
    let builder = Host::builder().capability(echo(declare("pay")));
    builder.capability(echo(refund))
}

fn open(home: &Path) -> World {
    shop().home(home).build().unwrap().main().unwrap()
}

fn scratch() -> tempfile::TempDir {
    tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap()
}

fn timed<T>(what: &str, work: impl FnOnce() -> T) -> T {
    let began = Instant::now();
    let result = work();
    println!("{what}: {:.0} ms", began.elapsed().as_secs_f64() * 1e3);
    result
}

fn from_receipts(name: &str, calls: &str) {
    let home = scratch();
    let main = open(home.path());
    main.mint("usd", COUNT).unwrap();
    let script = format!("let sum = {calls}; person::ask(0); sum");
    let options = RunOptions::new().name("job");
    let stopped = timed(&format!("make 10,000 calls {name}"), || {
        main.run(script, &options)
    });
    assert_eq!(stopped.result.unwrap_err().code(), Code::Waiting);
    drop(main);
    let resumed = timed("  open the home, and replay them from receipts", || {
        open(home.path()).resume_with("job", &Decision::Answer(0.into()))
    });
    assert_eq!(resumed.result.unwrap().as_int(), Some(SUM));
}

fn from_a_recording() {
    let folder = scratch();
    let path = folder.path().join("calls.jsonl");
    let recording = shop().record(std::fs::File::create(&path).unwrap());
    let main = recording.build().unwrap().main().unwrap();
    main.mint("usd", COUNT).unwrap();
    main.eval(IN_A_ROW).unwrap();
    drop(main);
    let sum = timed("read a recording of 10,000 calls, and replay it", || {
        let text = std::fs::read_to_string(&path).unwrap();
        let host = Host::builder()
            .replay(text.as_bytes())
            .unwrap()
            .build()
            .unwrap();
        host.main().unwrap().eval(IN_A_ROW).unwrap()
    });
    assert_eq!(sum.as_int(), Some(SUM));
}

fn waiting_runs() {
    let home = scratch();
    let main = open(home.path());
    main.mint("usd", COUNT).unwrap();
    let script = Script::new("kb::put(`order/${n}`, shop::refund(n))");
    timed("start 10,000 Runs that wait", || {
        for n in 0..COUNT {
            let run = main.run(script.clone().input("n", n), &RunOptions::new());
            assert_eq!(run.result.unwrap_err().code(), Code::Waiting);
        }
    });
    drop(main);
    let main = timed("  open their home", || open(home.path()));
    println!("  memory: {} MB", main.memory_used() / 1_000_000);
    let runs = timed("  list them", || main.run_infos());
    timed("  approve each, which merges it", || {
        for run in &runs {
            let approved = main.resume_with(&run.name, &Decision::Approve);
            approved.result.unwrap();
        }
    });
    assert_eq!(main.eval("kb::keys().len()").unwrap().as_int(), Some(COUNT));
}

fn main() {
    let chosen = std::env::args().skip(1).find(|arg| !arg.starts_with('-'));
    if chosen.as_deref() != Some("waiting") {
        from_receipts("in a row", IN_A_ROW);
        from_receipts("side by side", SIDE_BY_SIDE);
        from_a_recording();
    }
    if chosen.as_deref() != Some("replay") {
        waiting_runs();
    }
}
