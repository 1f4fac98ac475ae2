//! A service holds many waiting Runs on disk. `MANYWORLDS_CASES=10000` makes it as many as `cargo bench --bench calls` has.

use manyworlds::{Decision, RunOptions, RunStatus, Script};

use crate::calls::shop::{Shop, shown};
use crate::common::{cases, show};

#[test]
fn waiting_runs_outlast_their_process_and_are_decided_in_any_order() {
    let count = cases(200) as i64;
    let shop = Shop::with_money(count);
    let main = shop.open();
    let script = Script::new(r#"kb::put(`order/${n}`, shop::refund(n))"#);
    for n in 0..count {
        let options = RunOptions::new().name(&format!("refund-{n}"));
        let run = main.run(script.clone().input("n", n), &options);
        assert_eq!(shown(run.result), "waiting");
    }
    drop(main);

    let main = shop.open();
    let waiting = main.run_infos();
    assert_eq!(waiting.len() as i64, count);
    for run in waiting.iter().rev() {
        assert_eq!(run.status, RunStatus::Waiting);
        let n = run.pending[0].args().items().next().unwrap();
        assert_eq!(run.name, format!("refund-{n}"));
        let (decision, expected) = match n.as_int().unwrap() % 2 {
            0 => (Decision::Approve, "()"),
            _ => (Decision::Deny, "effect_denied"),
        };
        assert_eq!(
            shown(main.resume_with(&run.name, &decision).result),
            expected
        );
    }
    assert_eq!(show(&main, "kb::keys().len()"), (count / 2).to_string());
    drop(main);
    assert_eq!(shop.spent(), count / 2);
}
