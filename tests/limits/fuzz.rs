//! Mutated source text never panics, aborts or overruns, and its world works on.

use std::time::{Duration, Instant};

use manyworlds::Limits;
use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;

use crate::common::{cases, show};
use crate::limits::{DEADLINE, limited, on_small_stack};

const WITH_WORLDS: &[&str] = &[
    r#"let w = world::fork(#{limits: #{fuel: 9000}, systems: ["kb"]}); w.run(`kb::put("a", [1])`); [w.diff(), w.merge(), kb::scan("")]"#,
    "let w = world::fork(); let n = 1; w.start(|| [1, 2].map(|x| n += savepoint(x, n))); let c = w.copy(); [w.resume(2), c.resume(3), c.discard()]",
    "let p = infer::smc_infer(|| { let x = sample(normal(0, 1)); observe(normal(x, 1), 2); x }, 5); [p.mean(), p.map(|x| [x]), sample(p)]",
    "infer::enumerate(|| { let a = sample(choice([1, 2])); condition(a > 1); a }).summary()",
    "mcts::search(#{actions: |s| [1, 2], transition: |s, a| s + a, terminal: |s| s > 3, reward: |s| s}, 0, #{max_simulations: 5})",
    r#"fs::write("m.rhai", "export let f = || 1; fn int.g() { this += 1 }"); import "m" as m; log::append(m::f.call().g()); fs::list("")"#,
    r#"[[1, 2].sum(), ["a"].join("-"), parse_json([1.5].to_json()), round(1.25, 1), [3].max_by(|x| x), help("kb"), assert_near(1, 1, 0)]"#,
];

const PIECES: &[&str] = &[
    "9223372036854775807",
    "-9223372036854775808",
    "4294967296",
    "1e308",
    "(0.0 / 0.0)",
    "\"\"",
    "'😀'",
    "\u{feff}",
    "\0",
    "\r",
    "\n",
    "`",
    "${",
    "\\",
    "#\"",
    "this",
    "global::",
    "?.",
    "?[",
    "..=",
    "||",
    "|",
    "!",
    "loop",
    "break",
    "continue",
    "return",
    "throw",
    "const",
    "fn",
    "call",
    "curry",
    "export",
    "import",
    "in",
];

/// Words, and single other characters.
fn tokens(script: &str) -> Vec<String> {
    let characters: Vec<char> = script.chars().collect();
    let is_word = |c: &char| c.is_alphanumeric() || *c == '_';
    characters
        .chunk_by(|a, b| is_word(a) && is_word(b))
        .map(String::from_iter)
        .collect()
}

fn corpus() -> Vec<Vec<String>> {
    let mut files: Vec<_> = std::fs::read_dir("tests/language/scripts")
        .unwrap()
        .map(|file| file.unwrap().path())
        .collect();
    files.sort();
    let mut scripts: Vec<_> = WITH_WORLDS.repeat(10).into_iter().map(tokens).collect();
    for file in files {
        scripts.extend(
            std::fs::read_to_string(file)
                .unwrap()
                .split("\n\n")
                .map(tokens),
        );
    }
    scripts
}

fn mutant(corpus: &[Vec<String>], seed: u64) -> String {
    let mut random = Xoshiro256PlusPlus::seed_from_u64(seed);
    let mut below = |count: usize| random.random_range(0..count);
    let mut script = corpus[below(corpus.len())].clone();
    for _ in 0..=below(3) {
        let other = &corpus[below(corpus.len())];
        let at = below(script.len());
        let from = below(other.len());
        let end = (at + 1 + below(8)).min(script.len());
        let first = |token: &String| token.chars().next().unwrap_or(' ');
        let class = |token: &String| {
            (
                first(token).is_alphabetic(),
                first(token).is_numeric(),
                "+-*/%<>&".contains(first(token)),
            )
        };
        match below(10) {
            0 => script[at] = PIECES[below(PIECES.len())].into(),
            1 => script[at..end].fill(String::new()),
            2 => {
                script[at] = script[at..end]
                    .concat()
                    .repeat([2, 3, 70, 600][below(4)])
                    .chars()
                    .take(50_000)
                    .collect()
            }
            3 => script[at] = other[from..(from + 1 + below(12)).min(other.len())].concat(),
            4 => script = [&script[..], &[";".into()], other].concat(),
            5 => {
                script = tokens(
                    &[
                        "loop { try { @ } catch {} }",
                        "world::fork().run(|| { @ })",
                        "[1].map(|x| { @ })",
                    ][below(3)]
                    .replace('@', &script.concat()),
                )
            }
            // The rest keep the syntax, so that most mutants run.
            kind => {
                let Some(at) =
                    (at..script.len()).find(|&at| class(&script[at]) != (false, false, false))
                else {
                    continue;
                };
                let source = if kind == 6 { &script } else { other };
                let alike: Vec<_> = source
                    .iter()
                    .filter(|token| class(token) == class(&script[at]))
                    .cloned()
                    .collect();
                if kind == 7 && first(&script[at]).is_numeric() {
                    script[at] = PIECES[below(6)].into();
                } else if !alike.is_empty() {
                    script[at] = alike[below(alike.len())].clone();
                }
            }
        }
    }
    script.concat()
}

#[test]
fn mutated_scripts_do_no_harm() {
    on_small_stack(|| {
        let limits = Limits {
            time: Some(Duration::from_secs(1)),
            fuel: Some(200_000),
            memory: 16 << 20,
        };
        let corpus = corpus();
        let count = cases(10_000);
        let mut world = limited(limits);
        let mut ran = 0;
        for seed in 0..count {
            // A few scripts share a world, and meet what the earlier ones have left.
            if seed % 16 == 15 {
                assert!(
                    world.eval("1 + 1").is_ok_and(|sum| sum == 2.into()),
                    "after seed {seed}"
                );
                world = limited(limits);
                show(
                    &world,
                    "let a = [1, [2]]; let m = #{a: 1}; let s = `text`; let f = |x| a;",
                );
            }
            if seed % 100_000 == 0 {
                println!("{seed} scripts, of which {ran} parsed");
            }
            let script = mutant(&corpus, seed);
            let start = Instant::now();
            let work = || match world.eval(&script) {
                Ok(value) => value.preview(1000),
                Err(error) => error.render(false),
            };
            let shown = std::panic::catch_unwind(std::panic::AssertUnwindSafe(work));
            let shown = shown.unwrap_or_else(|_| panic!("seed {seed} panicked: {script}"));
            assert!(start.elapsed() < DEADLINE, "seed {seed} overran: {script}");
            ran += u64::from(!shown.contains("syntax"));
        }
        println!("{count} scripts, of which {ran} parsed");
        assert!(ran * 4 > count);
    });
}
