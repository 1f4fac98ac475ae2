//! Queries and searches on 100,000 records, beside SQLite in memory with indexes and FTS5.

use std::time::{Duration, Instant};

use manyworlds::{Data, Host, World};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use rusqlite::Connection;

const RECORDS: usize = 100_000;
const VOCABULARY: f64 = 20_000.0;
const WORDS_OF_A_RECORD: usize = 12;
/// The links of `next` form chains of this many records, and those of `parent` one tree.
const CHAIN: usize = 10;

const SCHEMA: &str = "
    CREATE TABLE record (key TEXT PRIMARY KEY, team TEXT, age INT, parent TEXT, next TEXT) WITHOUT ROWID;
    CREATE INDEX by_team ON record (team);
    CREATE INDEX by_parent ON record (parent);
    CREATE VIRTUAL TABLE body USING fts5 (key UNINDEXED, text, tokenize = 'porter unicode61');";
const RULES: &str = r#"
    fn path(from, to) { #{rule: "path", args: [from, to]} }
    fn paths(field) {
        [[path("?a", "?b"), ["?a", field, "?b"]], [path("?a", "?c"), ["?a", field, "?b"], path("?b", "?c")]]
    }"#;
const WRITE: &str =
    r#"kb::put("new", #{team: "none", age: 1, parent: "none", text: "w1 w2 w3 w500"})"#;

struct Job {
    name: &'static str,
    script: &'static str,
    sql: &'static str,
    turns: usize,
}

const JOBS: [Job; 7] = [
    Job {
        name: "A join of three clauses",
        script: r#"kb::query(#{find: ["?k", "?age"], where: [["?k", "parent", "?p"], ["?p", "age", "?age"], ["?k", "team", "t7"]]})"#,
        sql: "SELECT DISTINCT k.key, p.age FROM record k, record p WHERE k.team = 't7' AND p.key = k.parent ORDER BY 1, 2",
        turns: 101,
    },
    Job {
        name: "The best 10 for two rare words",
        script: r#"kb::search("w500 w900", #{limit: 10})"#,
        sql: "SELECT key, rank FROM body WHERE body MATCH 'w500 OR w900' ORDER BY rank LIMIT 10",
        turns: 101,
    },
    Job {
        name: "The best 10 for a rare word and the commonest",
        script: r#"kb::search("w500 w1", #{limit: 10})"#,
        sql: "SELECT key, rank FROM body WHERE body MATCH 'w500 OR w1' ORDER BY rank LIMIT 10",
        turns: 21,
    },
    Job {
        name: "The best 10 for the two commonest",
        script: r#"kb::search("w1 w2", #{limit: 10})"#,
        sql: "SELECT key, rank FROM body WHERE body MATCH 'w1 OR w2' ORDER BY rank LIMIT 10",
        turns: 21,
    },
    Job {
        name: "All hits for two rare words",
        script: r#"kb::search("w500 w900")"#,
        sql: "SELECT key, rank FROM body WHERE body MATCH 'w500 OR w900' ORDER BY rank",
        turns: 101,
    },
    Job {
        name: "All that lies under a tree's root",
        script: r#"kb::query(#{find: ["?k"], where: [path("?k", "r0")], rules: paths("parent")})"#,
        sql: "WITH RECURSIVE under (key) AS (SELECT key FROM record WHERE parent = 'r0' UNION
              SELECT record.key FROM under, record WHERE record.parent = under.key) SELECT key FROM under ORDER BY 1",
        turns: 5,
    },
    Job {
        name: "The whole closure of 10,000 chains",
        script: r#"kb::query(#{find: ["?a", "?b"], where: [path("?a", "?b")], rules: paths("next")})"#,
        sql: "WITH RECURSIVE path (a, b) AS (SELECT key, next FROM record WHERE next NOT NULL UNION
              SELECT a, next FROM path, record WHERE key = b AND next NOT NULL) SELECT a, b FROM path ORDER BY 1, 2",
        turns: 3,
    },
];

/// The same records in both. Words follow Zipf's law, so `w1` is in more than half of them.
fn load(world: &World, sqlite: &Connection) {
    let mut rng = StdRng::seed_from_u64(1);
    let mut script = String::new();
    sqlite.execute_batch(&format!("{SCHEMA} BEGIN")).unwrap();
    for i in 0..RECORDS {
        let key = format!("r{i}");
        let team = format!("t{}", rng.random_range(0..1000));
        let age = rng.random_range(20..70);
        let parent = (i > 0).then(|| format!("r{}", rng.random_range(0..i)));
        let next = (i % CHAIN < CHAIN - 1).then(|| format!("r{}", i + 1));
        let word = |_| format!("w{}", VOCABULARY.powf(rng.random()) as u32);
        let text = Vec::from_iter((0..WORDS_OF_A_RECORD).map(word)).join(" ");

        let insert = "INSERT INTO record VALUES (?, ?, ?, ?, ?)";
        sqlite
            .execute(insert, (&key, &team, age, &parent, &next))
            .unwrap();
        sqlite
            .execute("INSERT INTO body VALUES (?, ?)", (&key, &text))
            .unwrap();
        script += &format!("kb::put({key:?}, #{{team: {team:?}, age: {age}, text: {text:?}");
        for (field, link) in [("parent", parent), ("next", next)] {
            script.extend(link.map(|link| format!(", {field}: {link:?}")));
        }
        script += "});";
        if (i + 1) % 1000 == 0 {
            world.eval(std::mem::take(&mut script)).unwrap();
        }
    }
    let tidy = "COMMIT; ANALYZE; INSERT INTO body (body) VALUES ('optimize');";
    sqlite.execute_batch(tidy).unwrap();
}

/// How long the work takes, and how many rows it gives.
fn timed(work: impl FnOnce() -> usize) -> (Duration, usize) {
    let began = Instant::now();
    let rows = work();
    (began.elapsed(), rows)
}

fn median(turns: usize, rows: usize, mut turn: impl FnMut() -> (Duration, usize)) -> Duration {
    let mut times = Vec::new();
    for _ in 0..turns {
        let (time, given) = turn();
        // The one write adds a hit.
        assert!(
            given == rows || given == rows + 1,
            "{given} rows for {rows}"
        );
        times.push(time);
    }
    times.sort();
    times[turns / 2]
}

fn main() {
    let main = Host::new().main().unwrap();
    let sqlite = Connection::open_in_memory().unwrap();
    main.eval(RULES).unwrap();
    load(&main, &sqlite);
    println!(
        "| Job | Rows | First time | Indexed | New fork, one write | SQLite | Speed against SQLite |"
    );
    for job in JOBS {
        let script = main.host().compile(job.script).unwrap();
        let count = |rows: Data| rows.items().count();
        let ask = |world: &World| timed(|| count(world.eval(&script).unwrap()));
        let (first, rows) = ask(&main);
        let indexed = median(job.turns, rows, || ask(&main));
        let forked = median(job.turns, rows, || {
            let fork = main.fork().unwrap();
            fork.eval(WRITE).unwrap();
            let asked = ask(&fork);
            fork.discard().unwrap();
            asked
        });
        let mut statement = sqlite.prepare(job.sql).unwrap();
        let peer = median(job.turns, rows, || {
            timed(|| {
                let keys = statement.query_map((), |row| row.get::<_, String>(0));
                Vec::from_iter(keys.unwrap().map(Result::unwrap)).len()
            })
        });
        let ratio = peer.as_secs_f64() / indexed.as_secs_f64();
        let name = job.name;
        println!(
            "| {name} | {rows} | {first:.0?} | {indexed:.0?} | {forked:.0?} | {peer:.0?} | {ratio:.1} |"
        );
    }
}
