//! Live capabilities that show how calls overlap, without looking at a clock.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use manyworlds::{Builder, Capability, Code, Declaration, ForkOptions, World};
use tokio::sync::Barrier;

use crate::common::builder;

/// Adds `probe::meet()`, which costs a token and returns only once `parties` calls wait in it.
/// The counter is the most calls that were ever under way.
pub fn with_meeting(builder: Builder, parties: usize) -> (Builder, Arc<AtomicUsize>) {
    let barrier = Arc::new(Barrier::new(parties));
    let under_way = Arc::new(AtomicUsize::new(0));
    let most = Arc::new(AtomicUsize::new(0));
    let seen = most.clone();
    let declaration = Declaration::new("probe::meet()", "Waits for other calls.");
    let meet =
        Capability::asynchronous(declaration.effect("net").cost("tokens", 1), move |_, ()| {
            let barrier = barrier.clone();
            let under_way = under_way.clone();
            most.fetch_max(under_way.fetch_add(1, SeqCst) + 1, SeqCst);
            async move {
                barrier.wait().await;
                under_way.fetch_sub(1, SeqCst);
                Ok(())
            }
        });
    (builder.capability(meet), seen)
}

/// Adds `probe::tokio_sleep()`, which panics on a thread that is not tokio's.
pub fn with_tokio_sleep(builder: Builder) -> Builder {
    let declaration = Declaration::new("probe::tokio_sleep()", "Waits a moment.").effect("net");
    builder.capability(Capability::asynchronous(declaration, |_, ()| async {
        tokio::time::sleep(Duration::from_millis(1)).await;
        Ok(())
    }))
}

/// A root world with 1,000 tokens.
pub fn funded(builder: Builder) -> World {
    let main = builder.build().unwrap().main().unwrap();
    main.mint("tokens", 1000).unwrap();
    main
}

pub fn on_threads(count: usize) -> World {
    funded(builder().threads(count))
}

/// All that is not spent is back in the wallet of `main`.
#[track_caller]
fn assert_money_is_back(main: &World) {
    let spent = main.totals().spent.get("tokens").copied().unwrap_or(0);
    assert_eq!(main.balance().unwrap()["tokens"] + spent, 1000);
}

/// `script` fails with `code` in a fork that has 100 tokens, and what it has not spent comes back.
#[track_caller]
pub fn fails_and_returns_its_money(script: &str, code: Code) {
    let main = on_threads(2);
    let mut options = ForkOptions::new().grant("tokens", 100);
    if code == Code::LimitTime {
        options = options.timeout(Duration::from_millis(50));
    }
    let caller = main.fork_with(None, &options).unwrap();
    assert_eq!(caller.eval(script).unwrap_err().code(), code, "{script}");
    caller.discard().unwrap();
    assert_money_is_back(&main);
}
