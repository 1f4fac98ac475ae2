//! A search algorithm of one's own on the world scope: `cargo run --example best_first`.
//!
//! The script knows the puzzle, and keeps its state in `kb`. Rust knows only how to search, and has
//! no cleanup code: a world is gone when its lease is, and the scope sees to the rest.

use std::collections::{BTreeMap, HashSet};

use manyworlds::{Data, ForkOptions, Host, Lease, Result, World};

/// Measure 4 litres with jugs of 8, 5 and 3.
const PUZZLE: &str = r#"
    const SIZES = [8, 5, 3];
    kb::put("jugs", [8, 0, 0]);

    fn state() { kb::get("jugs") }
    fn is_solved() { 4 in state() }
    fn moves() { [[0, 1], [0, 2], [1, 0], [1, 2], [2, 0], [2, 1]] }

    // Gives the litres that were poured, which is the move's cost.
    fn play(pour) {
        let jugs = state();
        let litres = min(jugs[pour[0]], global::SIZES[pour[1]] - jugs[pour[1]]);
        jugs[pour[0]] -= litres;
        jugs[pour[1]] += litres;
        kb::put("jugs", jugs);
        litres
    }
"#;

/// The cheapest moves that solve the puzzle in `world`, with their cost.
fn cheapest(world: &World) -> Result<Option<(i64, Vec<Data>)>> {
    let scope = world.scope(&ForkOptions::new().purpose("best-first").max_fuel(100_000))?;
    let mut frontier =
        BTreeMap::<(i64, usize), (Lease, Vec<Data>)>::from([((0, 0), (scope.fork()?, Vec::new()))]);
    let mut seen = HashSet::new();
    let mut made = 0;
    let mut found = None;
    while let Some(((cost, _), (mut position, moves))) = frontier.pop_first() {
        if position.call("is_solved", [])?.as_bool() == Some(true) {
            found = Some((cost, moves));
            break;
        } else if !seen.insert(position.call("state", [])?.to_string()) {
            continue;
        }
        for pour in position.call("moves", [])?.items() {
            let mut next = position.fork()?;
            let litres: i64 = next.call("play", [pour.clone()])?.to()?;
            made += 1;
            frontier.insert(
                (cost + litres, made),
                (next, [&moves[..], &[pour]].concat()),
            );
        }
    }
    println!(
        "made {made} worlds, of which {} were left to discard",
        scope.close()?.len()
    );
    Ok(found)
}

fn main() -> Result<()> {
    let main = Host::new().main()?;
    main.eval(PUZZLE)?;
    let (litres, moves) = cheapest(&main)?.expect("the puzzle has a solution");
    println!("{moves:?} pours {litres} litres");
    assert_eq!(
        main.call("state", [])?.to::<[i64; 3]>()?,
        [8, 0, 0],
        "the search changed nothing"
    );
    moves
        .into_iter()
        .try_for_each(|pour| main.call("play", [pour]).map(drop))?;
    assert_eq!(main.call("is_solved", [])?.as_bool(), Some(true));
    Ok(())
}
