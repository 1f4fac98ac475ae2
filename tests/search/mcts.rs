//! Monte Carlo tree search.

use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus as Rng;

use crate::common::expect::{all_fail, gives, gives_in, value};
use crate::common::notes::Notes;
use crate::common::{builder, world};
use crate::search::probes::funded;

/// Three moves of three, whose sum is the reward.
const SUMS: &str = "let env = #{actions: |s| [1, 2, 3], transition: |s, a| s + [a], terminal: |s| s.len() == 3, reward: |s| s.sum()};";

#[track_caller]
fn sums_give(script: &str, json: &str) {
    gives(&format!("{SUMS} {script}"), json);
}

/// What the first player gets from a tree of three-way choices with these `leaves`, when each player
/// in turn maximises their own reward.
fn best_play(leaves: &[Vec<i32>], turn: usize) -> &Vec<i32> {
    if let [leaf] = leaves {
        return leaf;
    }
    let outcomes = leaves
        .chunks(leaves.len() / 3)
        .map(|rest| best_play(rest, turn + 1));
    outcomes
        .max_by_key(|rewards| rewards[turn % rewards.len()])
        .unwrap()
}

#[test]
fn it_finds_the_minimax_move_of_random_games() {
    for (seed, players) in (0..12).zip([1, 2, 3].into_iter().cycle()) {
        let rng = &mut Rng::seed_from_u64(seed);
        // No two leaves tie, and two players' rewards add up to zero.
        let mut ranks = || {
            let mut order = Vec::from_iter(0..27);
            order.sort_by_cached_key(|_| rng.random::<u64>());
            order
        };
        let first = ranks();
        let second = ranks();
        let third = ranks();
        let leaves = Vec::from_iter((0..27).map(|at| match players {
            1 => vec![first[at]],
            2 => vec![first[at], -first[at]],
            _ => vec![first[at], second[at], third[at]],
        }));
        let best = leaves
            .iter()
            .position(|leaf| leaf == best_play(&leaves, 0))
            .unwrap()
            / 9;
        let script = format!(
            "let leaves = {leaves:?};
             mcts::search(#{{
                 player: |s| s.len() % {players}, actions: |s| [0, 1, 2], transition: |s, a| s + [a], terminal: |s| s.len() == 3,
                 reward: |s| leaves[9 * s[0] + 3 * s[1] + s[2]],
             }}, []).selected_action"
        );
        assert_eq!(value(&world(), &script), best, "seed {seed}");
    }
}

#[test]
fn the_result_is_a_tree_whose_counts_add_up() {
    sums_give(
        r#"let r = mcts::search(env, []); kb::put("it is data", r);
           for (node, at) in r.nodes {
               let children = r.nodes.filter(|n| n.parent == at);
               assert(node.id == at && node.terminal == (node.depth == 3) && children.all(|n| n.depth == node.depth + 1));
               if !node.terminal { assert_eq(node.visits, children.map(|n| n.visits).sum() + sign(at)); }
           }
           let moves = r.nodes.filter(|n| n.parent == 0);
           assert_near(r.nodes[0].mean, moves.map(|n| n.mean * n.visits).sum() / 1000, 1e-9);
           [r.keys(), r.nodes[0].keys(), r.nodes[0].parent, r.simulations, r.selected_action, moves.max_by(|n| n.visits).action, r.best,
            r.worlds.len() == r.nodes.len()]"#,
        r#"[["best", "nodes", "selected_action", "simulations", "worlds"], ["action", "depth", "id", "mean", "parent", "terminal", "visits"],
            null, 1000, 3, 3, {"actions": [3, 3, 3], "reward": 9.0}, true]"#,
    );
}

#[test]
fn one_simulation_for_each_action_finds_the_best_last_move() {
    sums_give(
        "mcts::search(env + #{actions: |s| [1, 3, 2]}, [0, 0], #{max_simulations: 3}).selected_action",
        "3",
    );
}

#[test]
fn a_state_is_scored_when_it_is_terminal_too_deep_or_without_actions() {
    sums_give(
        "let stuck = env + #{actions: |s| if s.is_empty() { [1, 2] } else { [] }};
         [mcts::search(env, [], #{max_depth: 2}), mcts::search(stuck, []), mcts::search(stuck, [5]), mcts::search(env, [1, 1, 1])]
             .map(|r| [r.selected_action, r.best.actions, r.best.reward])",
        "[[3, [3, 3], 6.0], [2, [2], 2.0], [null, [], 5.0], [null, [], 3.0]]",
    );
}

#[test]
fn a_full_tree_goes_on_simulating_every_line() {
    sums_give(
        "[1, 4, 5, 7].map(|most| {
             let r = mcts::search(env, [], #{max_nodes: most, max_simulations: 400});
             [r.nodes.len(), r.simulations, r.selected_action, r.best.reward]
         })",
        "[[1, 400, 3, 9.0], [4, 400, 3, 9.0], [5, 400, 3, 9.0], [7, 400, 3, 9.0]]",
    );
}

#[test]
fn the_seed_decides_and_the_scale_of_rewards_does_not() {
    sums_give(
        "fn visits(env, options) { mcts::search(env, [], options).nodes.map(|n| n.visits) }
         let plain = visits(env, #{});
         [plain == visits(env, #{seed: 0}), plain == visits(env, #{seed: 1}), plain == visits(env, #{exploration: 0.1}),
          plain == visits(env + #{reward: |s| s.sum() / 1048576.0}, #{}), plain == visits(env + #{reward: |s| (s.sum() - 6) * 2.0 ** 1022}, #{})]",
        "[true, false, false, true, true]",
    );
}

#[test]
fn rollout_action_and_proceed_are_told_where_the_search_is() {
    let outcome = world().evaluate(format!(
        "{SUMS} env.actions = |s| if s == [] {{ [2] }} else if s == [2] {{ [3] }} else {{ [1, 2, 3] }};
         mcts::search(env, [], #{{
             rollout_action: |actions, at| {{ print(`${{at.simulation}} ${{at.depth}} ${{at.state}}`); actions.len() - 1 }},
             proceed: |at| {{ print(`${{at.simulations}} of ${{at.nodes}}`); at.simulations < 2 }},
         }}).best.actions"
    ));
    assert_eq!(outcome.result.unwrap().to_string(), "[2, 3, 3]");
    assert_eq!(
        outcome.output,
        "0 of 1\n0 1 [2]\n0 2 [2, 3]\n1 of 2\n1 2 [2, 3]\n2 of 3\n"
    );
    sums_give(
        "let r = mcts::search(env, [], #{proceed: |at| false}); [r.simulations, r.selected_action]",
        "[0, null]",
    );
}

#[test]
fn each_line_has_its_own_world_and_variables() {
    sums_give(
        r#"let moves = []; log::append(0);
           env.transition = |s, a| { moves.push(a); log::append(a); s + [a] };
           env.reward = |s| { assert_eq(moves, s); assert_eq(log::entries(), [0] + s); moves.push("dropped"); s.sum() };
           [mcts::search(env, [], #{max_nodes: 9}).selected_action, moves, log::entries()]"#,
        "[3, [], [0]]",
    );
}

#[test]
fn only_transition_may_write() {
    let main = world();
    main.eval(format!("{SUMS} fn write() {{ kb::put(\"k\", 1) }}"))
        .unwrap();
    for write in [
        "write()",
        "world::fork().run(|| write())",
        "infer::enumerate(|| write(), #{world_policy: \"fork\"})",
    ] {
        for name in ["actions", "terminal", "reward", "player"] {
            all_fail(
                &main,
                "not_granted",
                &[&format!("mcts::search(env + #{{{name}: |s| {write}}}, [])")],
            );
        }
        all_fail(
            &main,
            "not_granted",
            &[
                &format!("mcts::search(env, [], #{{proceed: |at| {write}}})"),
                &format!("mcts::search(env, [], #{{rollout_action: |actions, at| {write}}})"),
            ],
        );
    }
}

#[test]
fn a_broken_environment_is_refused() {
    let main = world();
    main.eval(SUMS).unwrap();
    let many = "actions: |s| { let all = [7]; for i in 0..100 { all.push(i); } all }";
    for change in [
        "actions: |s| [[1], [1]]",
        many,
        "actions: |s| 1",
        "terminal: |s| 1",
        "reward: |s| ln(0.0)",
        "reward: |s| [1]",
        "reward: ()",
        "player: |s| 0",
        "player: |s| -1",
        "player: |s| 2, reward: |s| [1, 2]",
        "rewards: |s| 1",
    ] {
        all_fail(
            &main,
            "bad_argument",
            &[&format!("mcts::search(env + #{{{change}}}, [])")],
        );
    }
    for option in [
        "x: 1",
        "max_simulations: 0",
        "max_nodes: 0",
        "exploration: -1",
        "rollout_action: |actions, at| 3",
        "proceed: |at| 1",
    ] {
        all_fail(
            &main,
            "bad_argument",
            &[&format!("mcts::search(env, [], #{{{option}}})")],
        );
    }
    all_fail(
        &main,
        "not_data",
        &["mcts::search(env + #{actions: |s| [world::current()]}, [])"],
    );
}

#[test]
fn effects_stubs_and_money_must_be_asked_for() {
    sums_give(
        r#"let timed = env + #{reward: |s| clock::now()}; let paid = env + #{reward: |s| { budget::spend(#{tokens: 2}); 0 }};
           [code_of(|| mcts::search(timed, [])), code_of(|| mcts::search(timed, [], #{effects: ["clock"]})),
            mcts::search(timed, [], #{stubs: #{"clock::now": || 7}}).best.reward, code_of(|| mcts::search(paid, [])),
            code_of(|| mcts::search(env + #{reward: |s| log::len()}, [], #{systems: ["kb"]})),
            mcts::search(paid, [], #{grant: #{tokens: 21}, proceed: |at| budget::balance().tokens >= 2}).simulations, budget::balance().tokens]"#,
        r#"["effect_denied", "none", 7.0, "budget_exceeded", "no_system", 10, 80]"#,
    );
}

#[test]
fn search_and_inference_nest_in_each_other() {
    sums_give(
        "[infer::enumerate(|| { let sign = sample(choice([1, -1])); mcts::search(env + #{reward: |s| sign * s.sum()}, []).selected_action }).values,
          mcts::search(env + #{reward: |s| infer::enumerate(|| sample(choice(s))).mean()}, []).selected_action]",
        "[[3, 1], 3]",
    );
}

#[test]
fn one_world_is_alive_for_each_node_and_one_more() {
    for (reward, code) in [
        ("s.sum()", "none"),
        ("if s == [3, 3, 3] { throw 0; } else { 0 }", "thrown"),
    ] {
        let notes = Notes::default();
        let main = notes
            .install(builder(), "notes")
            .build()
            .unwrap()
            .main()
            .unwrap();
        let search = format!(
            "mcts::search(env + #{{reward: |s| {reward}}}, [], #{{max_nodes: 6, max_simulations: 500}})"
        );
        gives_in(
            &main,
            &format!("{SUMS} code_of(|| {search})"),
            &format!("{code:?}"),
        );
        let books = notes.books();
        books.assert_tidy();
        assert!(
            books.most_alive <= 7 && (code == "thrown" || books.forks > 400),
            "{} worlds",
            books.most_alive
        );
        assert!(books.discarded.ends_with(&[2, 1]), "the oldest go last");
    }
}

/// Whether `selected` is the choice for each of ten seeds. `env` and `state` are scripts.
#[track_caller]
fn always_selects(env: &str, state: &str, selected: &str) {
    let script = format!(
        "let env = {env}; (0..10).map(|seed| mcts::search(env, {state}, #{{seed: seed}}).selected_action).unique()"
    );
    gives(&script, &format!("[{selected}]"));
}

#[test]
fn a_gamble_is_worth_its_mean_however_it_draws() {
    let gambles = [
        ("if sample(bernoulli(0.95)) { 2 } else { -100 }", "safe"),
        ("if sample(bernoulli(0.95)) { 0 } else { 100 }", "gamble"),
        ("sample(normal(0.5, 3))", "safe"),
        ("sample(normal(1.5, 3))", "gamble"),
        ("world::map([0], |i| sample(uniform(-9, 9)))[0]", "safe"),
    ];
    for (gamble, better) in gambles {
        let env = format!(
            r#"#{{actions: |s| ["gamble", "safe"], transition: |s, a| if a == "safe" {{ 1 }} else {{ {gamble} }},
                  terminal: |s| s != (), reward: |s| s}}"#
        );
        always_selects(&env, "()", &format!("{better:?}"));
    }
    always_selects(
        "#{actions: |s| [0, 1], transition: |s, a| a, terminal: |s| s != (), reward: |s| if s == 0 { 1 } else { sample(normal(0, 5)) }}",
        "()",
        "0",
    );
}

#[test]
fn a_later_action_depends_on_a_draw_wherever_that_is_kept() {
    // Calling a coin that one has seen is worth 1, and leaving 0.8.
    let places = [
        ("s.coin = sample(bernoulli(0.5))", "s.coin"),
        ("s.coin = sample(normal(0, 1))", "s.coin > 0"),
        (
            "kb::put(\"coin\", sample(bernoulli(0.5)))",
            "kb::get(\"coin\")",
        ),
        ("coin = sample(bernoulli(0.5))", "coin"),
    ];
    for (toss, coin) in places {
        let env = format!(
            r#"{{ let coin = (); #{{
                 actions: |s| if "seen" in s {{ [true, false] }} else {{ ["leave", "look"] }},
                 transition: |s, a| {{
                     if a == "leave" {{ s.won = 0.8 }} else if a == "look" {{ s.seen = true; {toss} }}
                     else {{ s.won = if a == ({coin}) {{ 1 }} else {{ 0 }} }}
                     s
                 }},
                 terminal: |s| "won" in s, reward: |s| s.won,
             }} }}"#
        );
        always_selects(&env, "#{}", "\"look\"");
    }
}

#[test]
fn equal_draws_share_a_node_and_many_are_widened() {
    gives(
        "fn outcomes(draw) {
             let env = #{actions: |s| [0], transition: |s, a| s + [sample(draw)], terminal: |s| s.len() == 2, reward: |s| 0};
             mcts::search(env, []).nodes.filter(|n| n.depth == 1).len()
         }
         [outcomes(choice([1, 2, 3])), outcomes(normal(0, 1)) in 30..200]",
        "[3, true]",
    );
}

#[test]
fn among_equal_outcomes_the_shorter_line_wins() {
    let env = r#"#{actions: |s| ["wait", "pass", "finish"], transition: |s, a| a == "finish", terminal: |s| s, reward: |s| if s { 1 } else { 0 }}"#;
    always_selects(env, "false", "\"finish\"");
    let game = format!("{env} + #{{player: |s| 0, reward: |s| if s {{ [1] }} else {{ [0] }}}}");
    always_selects(&game, "false", "\"finish\"");
}

#[test]
fn an_outlier_hides_no_difference_among_the_other_rewards() {
    // Noise keeps anything from being exact. One move in five of the better branch is a disaster.
    always_selects(
        r#"#{actions: |s| if s == [] { ["plain", "clever", "crash"] } else { [0, 1, 2, 3, 4] },
             transition: |s, a| s + [a], terminal: |s| s.len() == 2,
             reward: |s| sample(normal(0, 0.05)) + if s[0] == "crash" || s == ["clever", 0] { -1e9 }
                 else if s[0] == "plain" { 0.6 } else if s[1] == 3 { 1.0 } else { 0.2 }}"#,
        "[]",
        "\"clever\"",
    );
}

#[test]
fn no_action_is_favoured_for_its_place() {
    gives(
        "let env = #{actions: |s| (0..40).to_array(), transition: |s, a| a, terminal: |s| s != (), reward: |s| 0};
         [5, 80].map(|most| {
             let picks = (0..100).map(|seed| mcts::search(env, (), #{seed: seed, max_simulations: most}).selected_action);
             abs(picks.mean() - 19.5) < 4
         })",
        "[true, true]",
    );
}

#[test]
fn the_defaults_follow_the_root_and_what_a_simulation_may_cost() {
    sums_give(
        r#"let wide = #{actions: |s| (0..300).to_array(), transition: |s, a| s + [a], terminal: |s| s.len() == 2, reward: |s| s.sum()};
           let found = mcts::search(wide, []);
           [found.simulations, found.nodes.len(), mcts::search(env, [], #{effects: ["clock"]}).simulations,
            mcts::search(env, [], #{grant: #{tokens: 1}}).simulations]"#,
        "[3000, 3001, 100, 100]",
    );
}

#[test]
fn a_tree_of_default_size_stops_growing_before_memory_runs_out() {
    let small = manyworlds::ForkOptions::new().max_memory(8 << 20);
    gives_in(
        &world().fork_with(None, &small).unwrap(),
        "let env = #{actions: |s| [1, 2, 3], transition: |s, a| s + 1, terminal: |s| s == 9, reward: |s| 0};
         let found = mcts::search(env, 0, #{max_simulations: 9000}); [found.simulations, found.nodes.len() < 5000]",
        "[9000, true]",
    );
}

#[test]
fn a_live_answer_is_not_exact_and_a_live_move_is_made_once() {
    let main = funded(builder());
    let script = r#"mcts::search(#{actions: |s| [1, 2], transition: |s, a| { clock::sleep(0); a }, terminal: |s| s > 0,
                                   reward: |s| { clock::now(); s }}, 0, #{effects: ["clock"]}).nodes.all(|n| n.visits > 1)"#;
    gives_in(&main, script, "true");
    let receipts = main.receipts().unwrap();
    let moves = receipts
        .iter()
        .filter(|receipt| receipt.capability == "clock::sleep");
    assert_eq!(moves.count(), 2);
}

#[test]
fn it_warns_of_untried_actions_and_of_the_default_depth() {
    let warnings = |change: &str, options: &str| {
        let script = format!("{SUMS} mcts::search(env + #{{{change}}}, [], #{{{options}}});");
        world().evaluate(script).warnings.join("\n")
    };
    assert_eq!(warnings("", ""), "");
    assert!(warnings("", "max_simulations: 2").contains("1 of the root's 3 actions"));
    let endless = "terminal: |s| false";
    assert!(warnings(endless, "max_simulations: 9").contains("`max_depth`"));
    assert_eq!(warnings(endless, "max_simulations: 9, max_depth: 32"), "");
}
