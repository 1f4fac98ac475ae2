//! What committing and opening cost as a home grows and ages.

use std::path::Path;

use criterion::{BenchmarkId, Criterion, criterion_group, criterion_main};
use manyworlds::{Host, World};

const ONE_KEY: &str = r#"kb::put("k7", kb::get("k7") + 1)"#;

fn open(home: &Path) -> World {
    Host::builder().home(home).build().unwrap().main().unwrap()
}

fn home_with(keys: usize, commits: usize) -> tempfile::TempDir {
    let home = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let main = open(home.path());
    main.eval(format!("for i in 0..{keys} {{ kb::put(`k${{i}}`, i); }}"))
        .unwrap();
    for _ in 0..commits {
        main.eval(ONE_KEY).unwrap();
    }
    home
}

fn by_size(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("keys");
    group.sample_size(10);
    for keys in [1000, 100_000, 1_000_000] {
        let home = home_with(keys, 0);
        group.bench_function(BenchmarkId::new("open", keys), |bencher| {
            bencher.iter(|| open(home.path()))
        });
        let main = open(home.path());
        group.bench_function(BenchmarkId::new("commit", keys), |bencher| {
            bencher.iter(|| main.eval(ONE_KEY).unwrap())
        });
    }
}

fn by_age(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("commits");
    group.sample_size(10);
    for commits in [100, 20_000] {
        let home = home_with(10, commits);
        group.bench_function(BenchmarkId::new("open", commits), |bencher| {
            bencher.iter(|| open(home.path()))
        });
        let main = open(home.path());
        group.bench_function(BenchmarkId::new("commit", commits), |bencher| {
            bencher.iter(|| main.eval(ONE_KEY).unwrap())
        });
    }
}

fn by_forks(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("forks");
    group.sample_size(10);
    for forks in [0, 1000] {
        let home = home_with(1000, 0);
        let main = open(home.path());
        for number in 0..forks {
            main.fork_named(&format!("idle-{number}")).unwrap();
        }
        group.bench_function(BenchmarkId::new("commit beside idle", forks), |bencher| {
            bencher.iter(|| main.eval(ONE_KEY).unwrap())
        });
    }
    for earlier in [0, 20_000] {
        let home = home_with(10, 0);
        let main = open(home.path());
        let mut number = 0;
        let mut fork_and_discard = || {
            number += 1;
            let fork = main.fork_named(&format!("draft-{number}")).unwrap();
            fork.discard().unwrap();
        };
        for _ in 0..earlier {
            fork_and_discard();
        }
        group.bench_function(BenchmarkId::new("fork and discard", earlier), |bencher| {
            bencher.iter(&mut fork_and_discard)
        });
    }
}

criterion_group!(benches, by_size, by_age, by_forks);
criterion_main!(benches);
