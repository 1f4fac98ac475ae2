//! What is refused, what is marked, and the rows and pictures of a posterior.

use manyworlds::Code;

use crate::common::expect::{all_fail, failure, gives, gives_in, value};
use crate::common::world;

/// A filter in which `early` collapses, `late` is sound and `fixed` never varies.
const COLLAPSED: &str = "let model = || {
    let early = sample(normal(0, 100));
    for i in 0..30 { observe(normal(early, 0.01), 5); }
    #{deep: [#{early: early}], late: sample(normal(0, 1)), fixed: 2.5}
};";

#[test]
fn only_the_number_that_has_collapsed_is_refused() {
    let main = world();
    main.eval(format!(
        "{COLLAPSED} let p = infer::smc_infer(model, 1000, #{{moves: false}}); let early = p.map(|v| v.deep[0].early);"
    ))
    .unwrap();
    let figures = [
        "early.mean()",
        "early.sd()",
        "early.quantile(0.5)",
        "early.map(|x| x > 5).prob(true)",
        "early.map(|x| exp(x)).mean()",
        "sample(early)",
        "infer::smc_infer(|| sample(p), 10)",
    ];
    all_fail(&main, "unconverged", &figures);
    assert!(
        failure(&main, "sample(p)")
            .message()
            .contains("`deep[0].early`")
    );
    gives_in(
        &main,
        "[p.map(|v| v.fixed).mean(), round(p.map(|v| v.late).sd(), 0), p.ess < 2, p.map(|v| v.late).ess > 300,
          p.table().filter(|row| row.unconverged == true).map(|row| row.name), p.best().fixed, `${p}`.contains(\"unconverged\")]",
        r#"[2.5, 1.0, true, true, ["deep[0].early"], 2.5, true]"#,
    );
}

#[test]
fn a_small_run_or_an_option_turns_the_refusal_into_a_warning() {
    for call in [
        "1000, #{moves: false, check: \"warn\"}",
        "999, #{moves: false}",
    ] {
        let script =
            format!("{COLLAPSED} infer::smc_infer(model, {call}).map(|v| v.deep[0].early).mean()");
        let outcome = world().evaluate(script);
        outcome.result.unwrap();
        assert!(
            outcome.warnings[0].contains("few ancestors"),
            "{:?}",
            outcome.warnings
        );
    }
}

#[test]
fn chains_that_disagree_are_refused() {
    let error = failure(
        &world(),
        "let model = || { let x = sample(normal(0, 3)); observe(normal(abs(x), 0.001), 3); x };
         infer::kernel_infer(model, 500, #{step: 0.001, chains: 8}).mean()",
    );
    assert_eq!(error.code(), Code::Unconverged);
    assert!(error.message().contains("R-hat"), "{error}");
}

#[test]
fn a_filter_that_goes_on_from_day_to_day_remembers_its_ancestors() {
    // No day's filter loses much, and yet the label that was drawn first dwindles to a few values.
    let days = |count: usize| {
        format!(
            "let p = infer::smc_infer(|| [sample(normal(0, 1)), 0.0], 1000);
             for day in 0..{count} {{
                 p = infer::smc_infer(|| {{
                     let last = sample(p); let x = sample(normal(0, 1)); observe(normal(x, 0.5), 0); [last[0], x]
                 }}, 1000);
             }}
             p.table().map(|row| row.ess)"
        )
    };
    let sizes: [f64; 2] = serde_json::from_value(value(&world(), &days(6))).unwrap();
    assert!(sizes[0] < 150.0 && sizes[1] > 300.0, "{sizes:?}");
    assert_eq!(failure(&world(), &days(100)).code(), Code::Unconverged);
}

#[test]
fn the_monte_carlo_error_predicts_the_error() {
    // By symmetry the means are 0, so each term is about chi-squared with one degree of freedom.
    let model = "let x = 0.0; let path = (0..12).map(|t| { x = sample(normal(x, 1)); observe(normal(x, 1), 0); x }); [path[0], x]";
    // Uneven weights count against every number, so there the error is only never understated.
    for (method, least) in [
        ("smc_infer(model, 300, #{moves: false})", 0.45),
        ("kernel_infer(short, 400)", 0.45),
        ("importance_sampling(short, 300)", 0.1),
    ] {
        let script = format!(
            "let model = || {{ {model} }}; let short = || {{ let x = sample(normal(0, 1)); observe(normal(x, 0.5), 0); [x, x ** 3] }};
             let tables = (0..100).map(|i| infer::{method}.table());
             [0, 1].map(|at| tables.map(|rows| (rows[at].mean / rows[at].mcse) ** 2).mean())"
        );
        let ratios: [f64; 2] = serde_json::from_value(value(&world(), &script)).unwrap();
        assert!(
            ratios.iter().all(|ratio| (least..1.7).contains(ratio)),
            "{method}: {ratios:?}"
        );
    }
}

#[test]
fn many_failures_and_a_random_answer_inside_an_enumeration_earn_warnings() {
    let warnings = |script: &str| {
        let outcome = world().evaluate(script);
        outcome.result.unwrap();
        outcome.warnings.join("\n")
    };
    let dropping = |share: f64| {
        warnings(&format!(
            "infer::smc_infer(|| if sample(bernoulli({share})) {{ throw \"odd\" }}, 1000, #{{on_error: \"drop\"}})"
        ))
    };
    assert!(dropping(0.3).contains("dropped") && dropping(0.3).contains("odd"));
    assert_eq!(dropping(0.005), "");
    let nested = |inner: &str| {
        warnings(&format!(
            "let coin = || sample(bernoulli(0.5)); infer::enumerate(|| infer::{inner}.mean())"
        ))
    };
    assert!(nested("smc_infer(coin, 10)").contains("not exact"));
    assert_eq!(nested("enumerate(coin)"), "");
}

#[test]
fn the_table_and_the_draws_have_every_part_of_the_result() {
    let posterior = "let p = infer::enumerate(|| {
        let n = sample(categorical([3, 1])); #{fit: #{slope: n}, extra: (0..n).map(|i| 7), weight: 2 * n, tag: \"a\"}
    });";
    gives(
        &format!(
            "{posterior} p.table().map(|row| [row.name, round(row.mean, 9), row.q05, row.q95, row.mcse])"
        ),
        r#"[["extra[0]", 7.0, 7.0, 7.0, 0.0], ["fit.slope", 0.25, 0.0, 1.0, 0.0], ["weight", 0.5, 0.0, 2.0, 0.0]]"#,
    );
    gives(
        &format!("{posterior} let row = p.draws()[1]; row.weight = round(row.weight, 9); row"),
        r#"{"chain": 0, "draw": 1, "weight": 0.25, "extra[0]": 7, "fit.slope": 1, "tag": "a", "value.weight": 2}"#,
    );
    gives(
        r#"code_of(|| infer::enumerate(|| #{"a.b": 1, a: #{b: 2}}).draws())"#,
        r#""bad_argument""#,
    );
    gives(
        "infer::kernel_infer(|| 1, 6).draws().map(|row| [row.chain, row.draw, row.value])",
        "[[0, 0, 1], [1, 0, 1], [1, 1, 1], [2, 0, 1], [3, 0, 1], [3, 1, 1]]",
    );
}

#[test]
fn a_picture_has_a_panel_for_each_number_and_keeps_names_as_text() {
    let picture = |result: &str| {
        let script = format!(
            "infer::kernel_infer(|| {{ let x = sample(normal(0, 1)); {result} }}, 40).to_svg()"
        );
        value(&world(), &script).as_str().unwrap().to_string()
    };
    let svg = picture("#{\"<b>&\": x, path: (0..20).map(|t| x * t)}");
    assert!(svg.contains("&lt;b&gt;&amp;") && !svg.contains("<b>"));
    assert!(svg.contains("path[i]") && svg.contains("<polygon") && svg.contains("<polyline"));
    for odd in [
        "1",
        "x > 0",
        "1e308 * x",
        "1e-320 * x",
        "1e15 + x",
        "sqrt(x)",
        "1.0 / 0.0",
    ] {
        assert!(picture(odd).trim_end().ends_with("</svg>"), "{odd}");
    }
    all_fail(
        &world(),
        "bad_argument",
        &["infer::enumerate(|| \"a\").to_svg()"],
    );
}
