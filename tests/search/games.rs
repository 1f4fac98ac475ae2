//! Tree search against minimax and dynamic programming.

use std::collections::BTreeMap;

use crate::common::expect::value;
use crate::common::{cases, world};

/// Noughts and crosses, with each player's marks as nine bits.
const NOUGHTS_AND_CROSSES: &str = "
    const LINES = [7, 56, 448, 73, 146, 292, 273, 84];
    let wins = (0..512).map(|marks| LINES.some(|line| (marks & line) == line));
    let free = (0..512).map(|marks| (0..9).filter(|cell| (marks & (1 << cell)) == 0));
    let game = #{
        player: |s| s[2],
        actions: |s| free[s[0] | s[1]],
        transition: |s, cell| [s[1], s[0] | (1 << cell), 1 - s[2]],
        terminal: |s| wins[s[1]] || (s[0] | s[1]) == 511,
        reward: |s| if !wins[s[1]] { [0, 0] } else if s[2] == 1 { [1, -1] } else { [-1, 1] },
    };";

/// The marks of the player to move, and those of the other.
type Board = (u32, u32);

fn has_won(marks: u32) -> bool {
    [7, 56, 448, 73, 146, 292, 273, 84]
        .iter()
        .any(|line| marks & line == *line)
}

fn moves((own, other): Board) -> impl Iterator<Item = u32> {
    (0..9).filter(move |cell| !has_won(other) && (own | other) & 1 << cell == 0)
}

/// What the player to move gets, and with it the same for every later board.
fn minimax(board: Board, known: &mut BTreeMap<Board, i32>) -> i32 {
    if let Some(&worth) = known.get(&board) {
        return worth;
    }
    let (own, other) = board;
    let best = moves(board)
        .map(|cell| -minimax((other, own | 1 << cell), known))
        .max();
    let worth = best.unwrap_or(-i32::from(has_won(other)));
    known.insert(board, worth);
    worth
}

#[test]
fn at_the_defaults_it_never_blunders_in_noughts_and_crosses() {
    let mut worth = BTreeMap::new();
    minimax((0, 0), &mut worth);
    let keeps_worth =
        |(own, other): Board, cell: u32| worth[&(other, own | 1 << cell)] == -worth[&(own, other)];
    let marks = |(own, other): &Board| (own | other).count_ones();
    let risky = worth
        .keys()
        .copied()
        .filter(|&board| moves(board).any(|cell| !keeps_worth(board, cell)));
    // The openings are the hard ones, so all of those are played.
    let (openings, later): (Vec<Board>, Vec<Board>) = risky.partition(|board| marks(board) <= 2);
    let stride = (later.len() / cases(60) as usize).max(1);
    let main = world();
    main.eval(NOUGHTS_AND_CROSSES).unwrap();
    for (seed, &board) in openings
        .iter()
        .chain(later.iter().step_by(stride))
        .enumerate()
    {
        let state = format!("[{}, {}, {}]", board.0, board.1, marks(&board) % 2);
        let cell = value(
            &main,
            &format!("mcts::search(game, {state}, #{{seed: {seed}}}).selected_action"),
        );
        assert!(
            keeps_worth(board, cell.as_u64().unwrap() as u32),
            "{cell} in {state}, seed {seed}"
        );
    }
}

const DAYS: u32 = 3;
const SHELF: usize = 4;

/// The expected profit of an order. An item costs 2, sells for 5 and costs 1 to keep overnight, a
/// delivery costs 1, and the demand is 0, 1, 2 or 3.
fn profit_of(day: u32, stock: usize, order: usize) -> f64 {
    let given = |demand: usize| {
        let sold = demand.min(stock + order);
        let left = stock + order - sold;
        5.0 * sold as f64 - left as f64 + best_profit(day + 1, left)
    };
    (0..4).map(given).sum::<f64>() / 4.0 - (2 * order + order.min(1)) as f64
}

fn best_profit(day: u32, stock: usize) -> f64 {
    if day == DAYS {
        return 0.0;
    }
    let orders = 0..=SHELF - stock;
    orders
        .map(|order| profit_of(day, stock, order))
        .fold(f64::MIN, f64::max)
}

#[test]
fn it_orders_stock_as_dynamic_programming_does() {
    let main = world();
    main.eval(format!(
        r#"let shop = #{{
               actions: |day| (0..={SHELF} - kb::get("stock")).to_array(),
               transition: |day, order| {{
                   let sold = min(sample(categorical([1, 1, 1, 1])), kb::get("stock") + order);
                   kb::put("stock", kb::get("stock") + order - sold);
                   counter::add("profit", 5 * sold - kb::get("stock") - 2 * order - min(order, 1));
                   day + 1
               }},
               terminal: |day| day == {DAYS},
               reward: |day| counter::get("profit"),
           }};"#
    ))
    .unwrap();
    for day in 0..DAYS {
        for stock in 0..SHELF {
            let search = format!(
                "kb::put(\"stock\", {stock}); mcts::search(shop, {day}, #{{max_simulations: 5000}}).selected_action"
            );
            let order = value(&main, &search).as_u64().unwrap() as usize;
            let regret = best_profit(day, stock) - profit_of(day, stock, order);
            assert!(
                regret < 0.3,
                "{order} on day {day} with {stock} loses {regret}"
            );
        }
    }
}
