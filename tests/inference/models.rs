//! Generates random models, whose particles branch, loop and fail in different ways.

use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;

/// What the models call, and the data that they capture.
pub const PRELUDE: &str = r#"
    fn half(x) { x / 2.0 }
    fn step(x, noise) { if x > 1.0 { return x - 1.0; } sample(normal(x, noise)) }
    fn depth(p) { if sample(bernoulli(p)) { 1 + depth(p * 0.7) } else { 0 } }
    fn shift(by) { this += by; }
    fn maybe_shift(by) { if by > 0.3 { this += by; } }
    fn weigh(x) { observe(normal(x, 2.0), 0.5); x }
    let ys = [0.3, -0.8, 1.1, 0.4, 2.0];
    let rows = [#{w: 0.5, v: [1, 2]}, #{w: 1.5, v: [3]}, #{w: -1.0, v: [4, 5]}];
    let outer = 0.25;
"#;

const FLOAT_LEAVES: &[&str] = &[
    "x",
    "y",
    "z",
    "x",
    "y",
    "0.5",
    "-1.25",
    "2.0",
    "m.p",
    "m.inner.q",
    "a[0]",
    "a[-1]",
    "outer",
    "fixed[1]",
    "sample(normal(0, 1))",
    "sample(uniform(-1, 2))",
];
const FLOATS: &[&str] = &[
    "(F + F)",
    "(F - F)",
    "(F * F)",
    "(F / (1.5 + abs(F)))",
    "(F + I)",
    "(I * F)",
    "(-F)",
    "(F % 2.0)",
    "(F ** 2)",
    "(abs(F) ** 0.5)",
    "sin(F)",
    "max(F, F)",
    "min(F, I)",
    "sqrt(abs(F))",
    "to_float(I)",
    "x.abs()",
    "y.floor",
    "logistic(F)",
    "half(F)",
    "step(F, 0.5)",
    "(if B { F } else { F })",
    "ys[K]",
    "fixed[K]",
    "rows[K].w",
    "half(fixed[K])",
    "fixed[K].abs()",
    "[F, F, F][K]",
    "sample(normal(F, S))",
    "sample(uniform(-S, S))",
    "sample(gamma(S, S))",
    "sample(beta(S, 2))",
    "sample(student_t(5, F, S))",
    "sample(laplace(F, 1))",
    "sample(exponential(S))",
    "sample(dirichlet([S, 1, 2]))[K]",
    "sample(choice([F, F, 1.0]))",
    "sample(mixture([S, 1], [normal(F, 1), uniform(0, 1)]))",
    "sample(truncated(normal(sin(F), 1), -1, 1))",
    "(0.1 * log_prob(normal(F, S), F))",
    "cdf(normal(F, 1), F)",
    "sample(d)",
    "a.sum()",
    "scale.call(F)",
    "a.reduce(|sum, v| sum + sin(v), 0.0)",
    "fixed.map(|v| v * y)[1]",
    "(u ?? 0.5)",
    "(m.extra ?? F)",
    "switch K { 0 => F, 1 => F, _ => F }",
    "weigh(F)",
    "Fn(\"half\").call(F)",
    "[scale, |v| v + 1.0][K % 2].call(F)",
    "sample(earlier)",
    "object.get_it()",
];
const INT_LEAVES: &[&str] = &[
    "n",
    "k",
    "1",
    "3",
    "a.len()",
    "a.len",
    "counts[0]",
    "sample(poisson(1.5))",
];
const INTS: &[&str] = &[
    "(I + I)",
    "(I - I)",
    "(I * I % 7)",
    "(I / 2)",
    "(I & 5)",
    "(-I)",
    "abs(I)",
    "max(I, I)",
    "to_int(sin(F) * 3.0)",
    "K",
    "depth(0.5)",
    "(if B { I } else { I })",
    "sample(binomial(4, logistic(F)))",
    "rows[K].v.len()",
    "s.len()",
    "fixed.filter(|v| v > x).len()",
    "sign(F)",
    "counts[K]",
];
const BOOL_LEAVES: &[&str] = &["b", "true", "m.on", "sample(bernoulli(0.3))", "(x > 0.0)"];
const BOOLS: &[&str] = &[
    "(F < F)",
    "(F >= F)",
    "(F <= I)",
    "(I == I)",
    "(I > I)",
    "(F != F)",
    "(B && B)",
    "(B || B)",
    "(!B)",
    "(B == B)",
    "(B ^ B)",
    "sample(bernoulli(logistic(F)))",
    "(s == \"up\")",
    "(u == ())",
    "(type_of(u) == \"f64\")",
    "a.some(|v| v > y)",
    "(I in 0..3)",
    "([x, k] == [x, 1])",
    "(\"extra\" in m)",
    "counts.contains(I)",
];
const INDICES: &[&str] = &[
    "k",
    "0",
    "sample(categorical([1, 2, 1]))",
    "sample(categorical([S, 1, S]))",
    "(abs(I) % 3)",
];
const SCALES: &[&str] = &["0.7", "2", "(0.5 + abs(sin(F)))", "sd", "sd"];
const STATEMENTS: &[&str] = &[
    "x = F;",
    "y = F;",
    "z = F;",
    "x += F;",
    "y *= sin(F);",
    "n = I;",
    "n += I;",
    "k = K;",
    "b = B;",
    "m.p = F;",
    "m.p -= F;",
    "m.inner.q = F;",
    "m.on = !m.on;",
    "a[0] = F;",
    "a[-1] += F;",
    "fixed[K] = F;",
    "counts[K] += 1;",
    "a.push(F);",
    "a += F;",
    "a += [F, F];",
    "if a.len() > 1 { z = a.pop(); }",
    "fixed.reverse();",
    "outer += F;",
    "x.shift(F);",
    "fixed[K].shift(F);",
    "m.p.maybe_shift(F);",
    "outer.maybe_shift(F);",
    "d = normal(F, S);",
    "u = if B { F } else { () };",
    "s = if B { \"up\" } else { \"down\" };",
    "s = sample(choice([\"up\", \"left\"]));",
    "bump.call(F);",
    "object.add(F);",
    "fixed.for_each(|| this += y);",
    "fixed.set(K, F);",
    "{ let c = F; scale = |v| v * c; }",
    "{ let t = F; z = t * t; }",
    "observe(normal(F, S), 0.4);",
    "observe(normal(x, 1.0), y);",
    "observe(normal(0, 2), F);",
    "observe(d, F);",
    "observe(poisson(S), 2);",
    "observe(bernoulli(0.7), B);",
    "observe_all(normal(F, 3), ys);",
    "observe(student_t(4, F, S), ys[K]);",
    "observe(uniform(-3, 3), F);",
    "factor(-abs(sin(F)));",
    "factor(-abs(I));",
    "condition(B || sample(bernoulli(0.7)));",
];
const BLOCKS: &[&str] = &[
    "if B { X }",
    "if B { X } else { X }",
    "if B { X } else if B { X }",
    "for obs in ys { X observe(normal(x, 2.0), obs); }",
    "for i in 0..3 { X }",
    "for i in 0..K { X n += i; }",
    "for (v, i) in fixed { z += v * i; X }",
    "while turns < 12 && sample(bernoulli(0.4)) { turns += 1; X }",
    "for i in 0..4 { if B { continue; } X if B { break; } }",
    "do { turns += 1; X } until turns > 12 || sample(bernoulli(0.6));",
    "switch K { 0 => { X } 1..3 => { X } }",
    "try { X } catch { n += 1; }",
    "for v in rows[K].v { n += v; }",
    "if B && B { return [x, n]; }",
];
const KB: &[&str] = &[
    "kb::put(\"x\", F);",
    "kb::put(\"state\", m);",
    "y = kb::get(\"x\") ?? 0.0;",
    "b = kb::has(\"state\");",
    "kb::put(\"u\", u);",
    "z += kb::get(\"base\");",
];
/// What makes particles leave lockstep, or fail.
const HAZARDS: &[&str] = &[
    "if B && B { throw #{at: x}; }",
    "try { if B { throw y; } } catch (e) { z = e; }",
    "x = ys[I];",
    "n = 6 / I;",
    "try { x = ys[I * 2]; } catch { x = 0.0; }",
    "s += `${k}`;",
    "print([x, m]);",
    "m.extra = F;",
    "fixed.sort();",
    "x = sample(normal(0, F));",
    "factor(ln(F));",
    "z = log_prob(d, sqrt(F));",
    "if u { n = 1; }",
    "z = u + 1.0;",
    "n = kb::keys().len();",
    "fixed.sort(|p, q| p < q);",
    "s = to_string([x, b]);",
    "factor(1e308); factor(1e308 * k);",
    "n = n * 4000000000 * 4000000000;",
    "if B { exit(x); }",
    "kb::put(\"f\", [x, scale]);",
    "if B { return scale; }",
    "x = infer::importance_sampling(|| sample(normal(y, 1)), 8).mean();",
    "a = [a.len() * x]; m.old = [m.old, y];",
];

pub struct ModelGenerator {
    rng: Xoshiro256PlusPlus,
    has_kb: bool,
    hazard: f64,
}

impl ModelGenerator {
    pub fn new(seed: u64) -> Self {
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(seed);
        Self {
            has_kb: rng.random_bool(0.3),
            hazard: *[0.0, 0.0, 0.1].choose(&mut rng).unwrap(),
            rng,
        }
    }

    pub fn pick<T: Copy>(&mut self, options: &[T]) -> T {
        *options.choose(&mut self.rng).unwrap()
    }

    /// The options that the model needs, and sometimes that to drop its errors.
    pub fn options(&mut self) -> String {
        let policy = if self.has_kb { "fork" } else { "fresh" };
        let on_error = self.pick(&["drop", "drop", "fail"]);
        format!("world_policy: \"{policy}\", on_error: \"{on_error}\", check: \"warn\"")
    }

    /// Fills in each capital that stands alone: a Float, Int, Bool, Key, Scale, or X for statements.
    fn expand(&mut self, template: &str, depth: u32) -> String {
        let chars: Vec<char> = template.chars().collect();
        let mut text = String::new();
        for (at, &c) in chars.iter().enumerate() {
            if !c.is_ascii_uppercase() || chars.get(at + 1).is_some_and(|next| next.is_alphabetic())
            {
                text.push(c);
                continue;
            }
            let is_leaf = depth == 0 || self.rng.random_bool(0.45);
            let options = match c {
                'X' => {
                    text += &self.statements(depth.saturating_sub(1), 2);
                    continue;
                }
                'F' if is_leaf => FLOAT_LEAVES,
                'F' => FLOATS,
                'I' if is_leaf => INT_LEAVES,
                'I' => INTS,
                'B' if is_leaf => BOOL_LEAVES,
                'B' => BOOLS,
                'K' => INDICES,
                _ => SCALES,
            };
            let inner = self.pick(options);
            let inner = self.expand(inner, depth.saturating_sub(1));
            // A block is no operand, and two signs are no operator.
            let needs_brackets = inner.starts_with('-') || inner.starts_with("switch");
            text += &if needs_brackets {
                format!("({inner})")
            } else {
                inner
            };
        }
        text
    }

    fn statements(&mut self, depth: u32, most: usize) -> String {
        let mut text = String::new();
        for _ in 0..self.rng.random_range(most.div_ceil(3)..=most) {
            let options = if self.rng.random_bool(self.hazard) {
                HAZARDS
            } else if depth > 0 && self.rng.random_bool(0.35) {
                BLOCKS
            } else if self.has_kb && self.rng.random_bool(0.2) {
                KB
            } else {
                STATEMENTS
            };
            let template = self.pick(options);
            text += &self.expand(template, depth.max(1));
            text.push('\n');
        }
        text
    }

    /// A closure that needs [`PRELUDE`], and a posterior of floats called `earlier`.
    pub fn model(&mut self) -> String {
        let body = self.statements(3, 9);
        let stored = if self.has_kb {
            self.pick(&["kb::get(\"x\")", "kb::scan()"])
        } else {
            "()"
        };
        format!(
            "|| {{
            let x = sample(normal(0, 1)); let y = 0.5; let z = -0.5; let sd = sample(uniform(0.5, 2));
            let n = 1; let k = sample(categorical([1, 1, 1])); let b = false; let s = \"up\"; let u = ();
            let a = [x]; let fixed = [0.1, x, 0.3]; let counts = [0, 0, 0]; let d = normal(0, 3);
            let m = #{{p: 0.2, on: true, inner: #{{q: x}}}};
            let turns = 0; let total = 0.0; let bump = |by| {{ total += by; }}; let scale = |v| v * sd;
            let object = #{{it: x, add: |by| this.it += by, get_it: || this.it}};
            {body}
            [x, y, z, n, k, b, s, u, a, fixed, counts, m, total, outer, object.it, {stored}]
            }}"
        )
    }
}
