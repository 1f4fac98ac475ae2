//! Warnings about scripts that run, but not as their authors meant.

use super::assert_clean;

#[test]
fn each_trap_is_one_warning_and_its_fix_is_none() {
    for (kind, trap, fix) in [
        (
            "unit_result",
            r#"let s = " a"; let t = s.trim();"#,
            r#"let s = " a"; s.trim(); let t = s;"#,
        ),
        (
            "unit_result",
            r#"let s = "a"; s = s.replace("a", "b");"#,
            r#"let s = "a"; s.replace("a", "b");"#,
        ),
        (
            "unit_result",
            "let xs = [1]; print(xs.sort());",
            "let xs = [1]; xs.sort()",
        ),
        (
            "unit_result",
            "let xs = [1]; let ys = reverse(xs);",
            "let xs = [1]; reverse(xs);",
        ),
        (
            "unit_result",
            r#"["a "].map(|s| s.trim())"#,
            r#"["a "].map(|s| { s.trim(); s })"#,
        ),
        (
            "unit_result",
            "fn f(xs) { xs.sort() } f([1])",
            "fn f() { this.sort() } [1].f()",
        ),
        (
            "unit_result",
            "[2, 1].sort()",
            "let xs = [[2, 1]]; xs[0].sort()",
        ),
        (
            "index_as_item",
            "let t = 0; [5].for_each(|x| t += x);",
            "let t = 0; [5].for_each(|i| t += this * i);",
        ),
        (
            "index_as_item",
            "for (i, x) in [5] { x + i; }",
            "for (i, j) in 1..3 { j + i; }",
        ),
        (
            "block_as_map",
            "let m = {};",
            "let m = #{}; let f = || {}; if true {}",
        ),
        (
            "block_as_map",
            r#"kb::put("a", {})"#,
            r#"switch 1 { 1 => {} }"#,
        ),
        (
            "method_as_key",
            "let m = #{}; m.length",
            "let m = #{length: 1}; m.length + [1].len",
        ),
        (
            "default_precedence",
            "let m = #{}; m.a ?? 0 + 1",
            "let m = #{}; (m.a ?? 0) + (m.b ?? 2 * 3)",
        ),
        ("log_base_ten", "#{log: log(2.0)}", "ln(2.0) + log(2.0, 10)"),
        (
            "log_base_ten",
            "let p = 0.5; p.log()",
            "fn log(text) { print(text) } log(1); log::append(1)",
        ),
        (
            "chained_comparison",
            "let n = 2; 1 < n < 3",
            "let n = 2; 1 < n && n < 3 == true",
        ),
        (
            "plain_escape",
            r"`a\nb`",
            r#"`a` + "\n" + "a\\n" + `print("\n")`"#,
        ),
        ("plain_escape", r"`a\n${1}\n`", r#"`print("${1}\n${2}")`"#),
        (
            "pattern_as_text",
            r##""a b".split(#"\s+"#)"##,
            r##"re::split(#"\s+"#, "a b") + "a.b".split(".")"##,
        ),
        (
            "index_as_item",
            "for (key, value) in #{a: 1}.entries() { [key, value]; }",
            "for (pair, i) in #{a: 1}.entries() { pair[1] + i; }",
        ),
        (
            "index_as_item",
            "#{a: 1}.entries().map(|key, value| [key, value])",
            "#{a: 1}.entries().map(|pair, i| pair[1] + i).reduce(|sum, x| sum + x, 0)",
        ),
        ("idle_main", "fn main() { 1 }", "fn main() { 1 } main()"),
        (
            "lost_change",
            r#"kb::put("a", []); kb::get("a").push(1); 0"#,
            r#"kb::put("a", []); let a = kb::get("a"); a.push(1); kb::put("a", a)"#,
        ),
        ("code_fence", "```rhai\n1 + 1\n```", "1 + 1"),
        ("integer_division", "1 / 2", "1.0 / 2.0 + 10 / 2"),
        ("integer_division", "#{p: -1 / 3}", "let n = 1; n / 3"),
        (
            "xor_as_power",
            "let x = 3; x ^ 2",
            "let x = 3; x ** 2 + (x ^ 0x2) + (x ^ x) + (x ^ 1)",
        ),
        ("xor_as_power", "2 ^ 10", "0b10 ^ 0b1010"),
        (
            "plain_interpolation",
            r#"let x = 1; "a ${x}""#,
            r#"let x = 1; `a ${x}` + "${HOME}" + "`${x}`""#,
        ),
        (
            "plain_interpolation",
            r#"[1].map(|x| #{a: "${x}"})"#,
            "[1].map(|x| #{a: `${x}`})",
        ),
        (
            "lost_change",
            "fn add(xs) { xs.push(1); } add([])",
            "fn add(xs) { xs.push(1); xs } add([])",
        ),
        (
            "lost_change",
            "fn f(m) { m.n += 1; } f(#{n: 1})",
            "fn f() { this.n += 1; } #{n: 1}.f()",
        ),
        (
            "lost_change",
            "fn f(n) { n = n - 1; } f(1)",
            "fn f(n) { while n > 0 { n -= 1; } } f(1)",
        ),
        (
            "lost_change",
            "for p in [#{}] { p.n = 1; }",
            "for p in [#{}] { p.n = 1; print(p); }",
        ),
        (
            "lost_change",
            "for x in [1] { print(x); x *= 2; }",
            "for x in [1] { let f = || x; x *= 2; f.call(); }",
        ),
        (
            "lost_change",
            "let n = 0; world::map([1, 2], |x| { n += x; }); n",
            "let n = 0; world::map([1].map(|x| { n += x; }), |x| { n += 1; n }); n",
        ),
        (
            "lost_change",
            "let xs = []; world::fork().run(|| xs.push(1)); xs",
            "let xs = []; #{run: |f| f.call()}.run(|| xs.push(1)); xs",
        ),
        (
            "lost_change",
            "let top = 0; search::best(|| { top = 1; search::score(1) }); top",
            "let top = 0; let f = || top; search::best(|| { top = 1; search::score(f.call()) })",
        ),
        (
            "shared_loop_variable",
            "let fs = []; for i in 0..3 { fs.push(|| i); }",
            "let fs = []; for i in 0..3 { let i = i; fs.push(|| i); }",
        ),
        (
            "shared_loop_variable",
            "let m = #{}; for i in 0..3 { let f = || i; m.f = [f]; }",
            "let m = #{}; for i in 0..3 { m.f = [1].map(|x| x + i); }",
        ),
        (
            "likely_failure",
            r#"try { kb::delte("a"); } catch { }"#,
            r#"try { kb::delete("a"); } catch { }"#,
        ),
        (
            "likely_failure",
            "fn f(xs) { xs.includes(1) }",
            "fn f(env) { env.step_once(1) }",
        ),
    ] {
        let world = crate::common::world();
        let check = world.check(trap);
        assert!(check.errors.is_empty(), "{trap}\n{check:?}");
        assert_eq!(
            Vec::from_iter(check.warnings.iter().map(|warning| warning.kind)),
            [kind],
            "{trap}"
        );
        assert_clean(&world, fix);
        for script in [trap, fix] {
            crate::common::show(&crate::common::world(), script);
        }
    }
}
