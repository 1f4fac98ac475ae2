//! Settlements that race.

use std::sync::Barrier;
use std::thread::scope;

use manyworlds::{Code, Data, ForkOptions, Result};

use crate::common::expect::gives_in;
use crate::common::{cases, world};

/// Starts the `rivals` together, beginning with a different one in each round.
fn race(round: u64, rivals: &[&(dyn Fn() -> Result<Data> + Sync)]) -> Vec<Result<Data>> {
    let start = &Barrier::new(rivals.len());
    let shift = round as usize % rivals.len();
    let mut results: Vec<_> = scope(|threads| {
        let order = rivals.iter().cycle().skip(shift).take(rivals.len());
        let running = Vec::from_iter(order.map(|rival| {
            threads.spawn(move || {
                start.wait();
                rival()
            })
        }));
        running
            .into_iter()
            .map(|thread| thread.join().unwrap())
            .collect()
    });
    results.rotate_right(shift);
    results
}

#[test]
fn exactly_one_of_merge_discard_and_transfer_wins() {
    let main = world();
    let mut merges = 0;
    main.mint("tokens", 10).unwrap();
    for round in 0..cases(300) {
        main.eval(
            r#"let w = world::fork(#{grant: #{tokens: 10}}); w.run(|| counter::add("n", 1));"#,
        )
        .unwrap();
        let results = race(
            round,
            &[
                &|| main.eval("w.merge()"),
                &|| main.eval("w.discard()"),
                &|| main.eval("w.transfer(\"t\")"),
            ],
        );
        let losses = Vec::from_iter(
            results
                .iter()
                .filter_map(|result| Some(result.as_ref().err()?.code())),
        );
        assert_eq!(
            losses,
            [if results[2].is_ok() {
                Code::NotOwner
            } else {
                Code::AlreadySettled
            }; 2]
        );
        merges += i32::from(results[0].is_ok());
        if results[2].is_ok() {
            main.named("t").unwrap().discard().unwrap();
        }
        gives_in(
            &main,
            r#"[counter::get("n"), budget::balance().tokens]"#,
            &format!("[{merges}, 10]"),
        );
    }
}

#[test]
fn the_hosts_merges_and_discards_agree_on_one_ending() {
    let main = world();
    let mut merges = 0;
    main.mint("tokens", 10).unwrap();
    for round in 0..cases(300) {
        let fork = main
            .fork_with(Some("t"), &ForkOptions::new().grant("tokens", 10))
            .unwrap();
        fork.eval(r#"counter::add("n", 1)"#).unwrap();
        let results = race(
            round,
            &[
                &|| fork.merge(),
                &|| fork.discard(),
                &|| fork.merge(),
                &|| fork.discard(),
            ],
        );
        let is_merged = results[0].is_ok();
        for (at, result) in results.into_iter().enumerate() {
            let expected = if (at % 2 == 0) == is_merged {
                Ok(fork.describe())
            } else {
                Err(Code::AlreadySettled)
            };
            assert_eq!(result.map_err(|error| error.code()), expected);
        }
        merges += i32::from(is_merged);
        gives_in(
            &main,
            r#"[counter::get("n"), budget::balance().tokens]"#,
            &format!("[{merges}, 10]"),
        );
    }
}

#[test]
fn no_money_is_stranded_when_a_child_and_its_parent_end_together() {
    let main = world();
    main.mint("tokens", 10).unwrap();
    let all = ForkOptions::new().grant("tokens", 10);
    for round in 0..cases(100) {
        let parent = main.fork_with(None, &all).unwrap();
        let child = parent.fork_with(None, &all).unwrap();
        // These make the child slow to end.
        child.eval("for i in 0..200 { world::fork(); }").unwrap();
        let once_it_can = || loop {
            match parent.merge() {
                Err(error) if error.code() == Code::OpenChildren => std::thread::yield_now(),
                other => return other,
            }
        };
        assert!(
            race(round, &[&|| child.discard(), &once_it_can])
                .iter()
                .all(Result::is_ok)
        );
        assert_eq!(main.balance().unwrap()["tokens"], 10);
    }
}

#[test]
fn merges_from_many_threads_lose_nothing() {
    let main = world();
    let work = || {
        for _ in 0..100 {
            let fork = main.fork()?;
            fork.eval(
                r#"counter::add("n", 1); log::append(1); kb::put(world::current().describe().id, 1);"#,
            )?;
            fork.merge()?;
        }
        Ok(Data::UNIT)
    };
    assert!(
        race(0, &[&work, &work, &work, &work])
            .iter()
            .all(Result::is_ok)
    );
    gives_in(
        &main,
        r#"[counter::get("n"), log::len(), kb::keys("").len()]"#,
        "[400, 400, 400]",
    );
}
