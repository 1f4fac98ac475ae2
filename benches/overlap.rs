//! How well live calls overlap: 1,000 calls of 50 ms, 100 at a time, cannot take less than 0.5 s.

use std::time::Duration;

use criterion::{Criterion, criterion_group, criterion_main};
use manyworlds::{Builder, Capability, Declaration, Host, World};

const CALLS: &str = "world::map(0..1000, |i| net::wait(), #{concurrency: 100}).len()";

/// A world with a paid call, whose receipt must be durable before it is made.
fn with_slow_call(builder: Builder) -> World {
    let declaration = Declaration::new("net::wait()", "Takes 50 ms.")
        .effect("net")
        .cost("calls", 1);
    let wait = Capability::asynchronous(declaration, |_, ()| async {
        futures_timer::Delay::new(Duration::from_millis(50)).await;
        Ok(())
    });
    let main = builder.capability(wait).build().unwrap().main().unwrap();
    main.mint("calls", 1 << 40).unwrap();
    main
}

fn calls(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("1000 calls");
    group.sample_size(10);
    let home = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let hosts = [
        ("memory", Host::builder()),
        ("home", Host::builder().home(home.path())),
    ];
    for (name, builder) in hosts {
        let main = with_slow_call(builder);
        group.bench_function(name, |bencher| bencher.iter(|| main.eval(CALLS).unwrap()));
    }
}

criterion_group!(benches, calls);
criterion_main!(benches);
