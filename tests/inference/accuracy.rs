//! The samplers against closed forms, a Kalman filter and the forward-backward algorithm.

use std::f64::consts::TAU;

use crate::common::expect::{gives, value};
use crate::common::world;
use crate::inference::replicas::{REPLICAS, SAMPLERS, assert_agrees};

const SCHEMES: [&str; 4] = ["systematic", "stratified", "residual", "multinomial"];

/// Every sampler gives these `figures` of the posterior `p` of `model`.
#[track_caller]
fn assert_all_agree(model: &str, options: &str, figures: &str, exact: &[f64]) {
    for method in SAMPLERS {
        let body = format!(
            "let model = || {{ {model} }}; let p = {}; [{figures}]",
            method.replace("OPTIONS", options)
        );
        assert_agrees(&body, REPLICAS, exact);
    }
}

fn normal_density(x: f64, mean: f64, variance: f64) -> f64 {
    (-(x - mean).powi(2) / (2.0 * variance)).exp() / (TAU * variance).sqrt()
}

#[test]
fn a_normal_mean() {
    let precision: f64 = 1.0 / 4.0 + 3.0 / 2.25;
    assert_all_agree(
        "let mu = sample(normal(1, 2)); for y in [0.5, 2.5, 3.0] { observe(normal(mu, 1.5), y); } factor(fault * mu); mu",
        "",
        "p.mean(), p.sd()",
        &[(1.0 / 4.0 + 6.0 / 2.25) / precision, precision.powf(-0.5)],
    );
}

#[test]
fn a_coins_bias() {
    assert_all_agree(
        "let p = sample(beta(2, 3)); observe(binomial(6, p), 4); observe(bernoulli(p), false); factor(5 * fault * p); p",
        "",
        "p.mean(), p.sd()",
        &[0.5, (0.25_f64 / 13.0).sqrt()],
    );
}

#[test]
fn a_poisson_rate_observed_in_recursion() {
    let shape = 2.0_f64 + 8.0;
    let rate = 1.0 / 1.5 + 2.0;
    assert_all_agree(
        "let rate = sample(gamma(2, 1.5)); let see; see = |ns| if !ns.is_empty() { observe(poisson(rate), ns.pop()); see.call(ns) };
         see.call([3, 5]); factor(fault * rate); rate",
        "",
        "p.mean(), p.sd()",
        &[shape / rate, shape.sqrt() / rate],
    );
}

#[test]
fn dirichlet_shares() {
    assert_all_agree(
        "let shares = sample(dirichlet([1, 2, 1])); [0, 0, 2].for_each(|| observe(categorical(shares), this));
         factor(3 * fault * shares[0]); shares",
        "",
        "p.map(|s| s[0]).mean(), p.map(|s| s[1]).mean()",
        &[3.0 / 7.0, 2.0 / 7.0],
    );
}

/// The last filtered mean and sd, and the evidence, of `x = 0.9 x + N(0, 1)`, `y = x + N(0, 0.7²)`.
fn kalman(ys: &[f64]) -> [f64; 3] {
    let mut mean = 0.0;
    let mut variance = 0.0_f64;
    let mut evidence = 1.0;
    for y in ys {
        mean *= 0.9;
        variance = 0.81 * variance + 1.0;
        evidence *= normal_density(*y, mean, variance + 0.49);
        let gain = variance / (variance + 0.49);
        mean = mean + gain * (y - mean);
        variance *= 1.0 - gain;
    }
    [mean, variance.sqrt(), evidence]
}

fn tracking(ys: &[f64]) -> String {
    format!(
        "let x = 0; for y in {ys:?} {{ x = sample(normal(0.9 * x, 1)); observe(normal(x, 0.7), y); }} factor(fault * (x + 1)); x"
    )
}

#[test]
fn a_filter_under_every_scheme_and_threshold() {
    let ys = Vec::from_iter((0..20).map(|t| 2.0 * (f64::from(t) / 3.0).sin()));
    let [mean, sd, evidence] = kalman(&ys);
    for (scheme, threshold) in SCHEMES
        .into_iter()
        .flat_map(|scheme| [(scheme, 0.5), (scheme, 1.0)])
    {
        let body = format!(
            "let p = infer::smc_infer(|| {{ {} }}, 600, #{{resampling: {scheme:?}, resample_threshold: {threshold}}});
             [p.mean(), p.sd(), exp(p.log_evidence - ({:?}))]",
            tracking(&ys),
            evidence.ln()
        );
        assert_agrees(&body, REPLICAS, &[mean, sd, 1.0]);
    }
}

#[test]
fn samples_and_observations_interleaved() {
    let ys = [1.0, -0.5, 1.5];
    assert_all_agree(&tracking(&ys), "", "p.mean(), p.sd()", &kalman(&ys)[..2]);
}

#[test]
fn the_evidence_is_unbiased_even_with_three_particles() {
    let ys = [1.0, -0.5, 1.5, 0.3];
    let smc = SCHEMES.map(|scheme| {
        format!("smc_infer(model, 3, #{{resampling: {scheme:?}, resample_threshold: 0.8}})")
    });
    for method in smc
        .into_iter()
        .chain(["importance_sampling(model, 3)".into()])
    {
        let body = format!(
            "let model = || {{ {} }}; [exp(infer::{method}.log_evidence)]",
            tracking(&ys)
        );
        assert_agrees(&body, 8000, &kalman(&ys)[2..]);
    }
}

#[test]
fn a_hidden_markov_model() {
    let moves = [[0.7, 0.3], [0.2, 0.8]];
    let emits = [[0.8, 0.2], [0.3, 0.7]];
    let ys = [0, 1, 1, 0, 1];
    let mut forward = vec![[1.0, 0.0]];
    let mut backward = vec![[1.0, 1.0]];
    for (&y, &late) in ys.iter().zip(ys.iter().rev()) {
        let a = *forward.last().unwrap();
        let b = backward[0];
        forward.push([0, 1].map(|to| (a[0] * moves[0][to] + a[1] * moves[1][to]) * emits[to][y]));
        backward.insert(
            0,
            [0, 1].map(|from| {
                (0..2)
                    .map(|to| moves[from][to] * emits[to][late] * b[to])
                    .sum()
            }),
        );
    }
    let evidence: f64 = forward[5].iter().sum();
    let smoothed = Vec::from_iter((1..=5).map(|t| forward[t][1] * backward[t][1] / evidence));
    // The state lives in `kb`, so a rejected move or a sibling's write would show.
    let model = format!(
        "for y in {ys:?} {{
             kb::put(\"s\", sample(categorical({moves:?}[kb::get(\"s\") ?? 0]))); log::append(kb::get(\"s\"));
             observe(categorical({emits:?}[kb::get(\"s\")]), y); factor(fault * kb::get(\"s\"));
         }}
         assert_eq(log::len(), 5); log::entries()"
    );
    let figures = [0, 1, 2, 3, 4]
        .map(|t| format!("p.map(|path| path[{t}]).mean()"))
        .join(", ");
    assert_all_agree(&model, "world_policy: \"fork\"", &figures, &smoothed);
    let exact = format!(
        "let p = infer::enumerate(|| {{ {model} }}, #{{world_policy: \"fork\"}}); [{figures}, exp(p.log_evidence)]"
    );
    assert_agrees(&exact, 2, &[&smoothed[..], &[evidence]].concat());
}

#[test]
fn a_varying_number_of_choices_and_observations() {
    // Of n coins, each head is observed; then the number of heads is seen through noise.
    let mut by_n = [0.0; 4];
    let mut heads_total = 0.0;
    for (n, prior) in [0.4, 0.1, 0.2, 0.3].into_iter().enumerate() {
        for coins in 0..1_u32 << n {
            let heads = f64::from(coins.count_ones());
            let weight = prior
                * (0.6_f64 * 0.7).powf(heads)
                * 0.4_f64.powf(n as f64 - heads)
                * normal_density(1.6, heads, 1.0);
            by_n[n] += weight;
            heads_total += heads * weight;
        }
    }
    let total: f64 = by_n.iter().sum();
    let exact = [by_n[0] / total, by_n[3] / total, heads_total / total];
    let model = "let n = sample(categorical([4, 1, 2, 3])); let heads = 0;
                 for i in 0..n { if sample(bernoulli(0.6)) { heads += 1; observe(bernoulli(0.7), true); } }
                 observe(normal(heads, 1), 1.6); factor(fault * n); [n, heads]";
    let figures = "p.map(|v| v[0]).prob(0), p.map(|v| v[0]).prob(3), p.map(|v| v[1]).mean()";
    assert_all_agree(model, "", figures, &exact);
    assert_agrees(
        &format!("let p = infer::enumerate(|| {{ {model} }}); [{figures}]"),
        2,
        &exact,
    );
}

#[test]
fn a_choice_whose_support_depends_on_an_earlier_one() {
    // No value of `x` is possible on both sides, so a chain must change both choices at once.
    assert_all_agree(
        "let far = sample(bernoulli(0.5)); let x = sample(if far { uniform(2, 4) } else { uniform(0, 1) });
         factor(ln(x) + fault * x); far",
        "",
        "p.mean()",
        &[3.0 / 3.5],
    );
}

#[test]
fn a_number_of_choices_without_a_bound() {
    // The prior 2^-(n + 1), weighed by 1.2^n, is geometric again.
    assert_all_agree(
        "let n = 0; while sample(bernoulli(0.5)) { n += 1; } factor(n * (ln(1.2) - fault)); n",
        "",
        "p.prob(0), p.prob(2)",
        &[0.4, 0.4 * 0.36],
    );
}

#[test]
fn every_method_nests_in_every_other() {
    // The inner posterior has 1 with probability 3/4, or 1/2 if `a` is false.
    let inner = "|| { let b = sample(choice([0, 1])); if a { observe(bernoulli(if b == 1 { 0.9 } else { 0.3 }), true); } b }";
    let sized = |size: usize| {
        ["smc_infer", "importance_sampling", "kernel_infer"]
            .map(|name| format!("{name}(@, {size})"))
    };
    for outer in sized(60).iter().chain(&["enumerate(@)".into()]) {
        for method in sized(40).iter().chain(&["enumerate(@)".into()]) {
            let model = format!(
                "|| {{ let a = sample(bernoulli(0.5)); let b = sample(infer::{}); factor(4 * fault * b); b }}",
                method.replace('@', inner)
            );
            assert_agrees(
                &format!("[infer::{}.mean()]", outer.replace('@', &model)),
                REPLICAS,
                &[0.625],
            );
        }
    }
}

#[test]
fn a_chains_ess_predicts_its_error() {
    let script = "let all = []; for i in 0..200 {
                      let p = infer::kernel_infer(|| sample(normal(0, 1)), 600, #{kernel: \"random_walk\", step: 0.3});
                      all.push(p.mean() ** 2 * p.ess);
                  } all.mean()";
    // Each term is about chi-squared with one degree of freedom, so their mean has the sd 0.1.
    let ratio = value(&world(), script).as_f64().unwrap();
    assert!((0.6..1.5).contains(&ratio), "{ratio}");
}

#[test]
fn a_chain_is_not_misled_by_draws_that_round_to_the_edge() {
    for distribution in [
        "gamma(shape, 1)",
        "beta(shape, 1)",
        "beta(1, shape)",
        "dirichlet([1, shape])",
    ] {
        let script = format!(
            "infer::kernel_infer(|| {{
                let is_low = sample(bernoulli(0.5));
                let shape = if is_low {{ 0.0005 }} else {{ 0.003 }};
                sample({distribution});
                is_low
            }}, 20000).mean()"
        );
        let mean = value(&world(), &script).as_f64().unwrap();
        assert!((mean - 0.5).abs() < 0.025, "{distribution}: {mean}");
    }
}

#[test]
fn r_hat_tells_chains_that_mix_from_chains_that_do_not() {
    gives(
        "let p = infer::kernel_infer(|| sample(normal(0, 1)), 500, #{chains: 4}); [p.r_hat < 1.02, p.values.len()]",
        "[true, 2000]",
    );
    let stuck = world().evaluate(
        "infer::kernel_infer(|| { let x = sample(normal(0, 1)); observe(normal(abs(x), 0.0001), 1); x }, 300, #{chains: 8, kernel: \"mh\"}).r_hat",
    );
    assert!(stuck.result.unwrap().as_float().unwrap() > 1.5);
    assert!(stuck.warnings[0].contains("R-hat"), "{:?}", stuck.warnings);
}
