//! The bounds on depth, and that nothing overflows a small stack.

use crate::common::{code, show, world};
use crate::limits::on_small_stack;
use manyworlds::Code;

#[test]
fn depth_has_its_stated_bounds_on_a_small_stack() {
    on_small_stack(|| {
        let world = world();
        show(
            &world,
            "fn down(n) { if n == 1 { 1 } else { 1 + down(n - 1) } }",
        );
        show(
            &world,
            "fn dive(n) { if n == 0 { 0 } else { 1 + world::fork().run(`dive(${n - 1})`) } }",
        );
        show(
            &world,
            "fn nest(n) { let a = 0; for i in 0..n { a = if i % 2 == 0 { [a] } else { #{a: a} }; } a }",
        );
        assert_eq!(show(&world, "[down(10000), dive(64)]"), "[10000, 64]");
        assert_eq!(code(&world, "down(10001)"), Code::LimitDepth);
        assert_eq!(code(&world, "dive(65)"), Code::LimitDepth);
        let walks = [
            "a",
            "a.to_string()",
            "`${a}`",
            "print(a)",
            "a == nest(n)",
            "parse_json(a.to_json())",
            r#"kb::put("a", a)"#,
            "log::append(a)",
            "world::fork().run(|| a)",
            "assert_eq(a, nest(n))",
            "[a].contains(nest(n))",
            "[a].join()",
        ];
        for walk in walks {
            world
                .eval(format!("let n = 256; let a = nest(n); {walk}"))
                .unwrap();
            assert_eq!(
                code(&world, &format!("let n = 257; let a = nest(n); {walk}")),
                Code::LimitDepth,
                "{walk}"
            );
        }
    });
}

#[test]
fn no_recursion_overflows_a_small_stack() {
    on_small_stack(|| {
        let recursions = [
            "fn f(x) { [x].map(f) } f(0)",
            "fn f(a, b) { [1, 2].order(f) } f(0, 0)",
            "fn f() { this.f() } let m = #{}; m.f()",
            "fn f() { try { f() } catch { f() } } f()",
            "fn f() { infer::smc_infer(|| f(), 1) } f()",
            "fn f() { infer::enumerate(|| f()) } f()",
            "fn f() { mcts::search(#{actions: |s| f(), transition: |s, a| s, terminal: |s| false, reward: |s| 0}, 0) } f()",
            r#"world::fork(#{stubs: #{"clock::now": || clock::now()}}).run("clock::now()")"#,
            r#"let s = ""; s.pad(100000, '['); parse_json(s)"#,
        ];
        for script in recursions {
            assert_eq!(code(&world(), script), Code::LimitDepth, "{script}");
        }
        for link in [
            "[a]",
            "#{a: a}",
            "{ let b = a; || b }",
            r#"Fn("f").curry(a)"#,
            "{ let b = [a]; b.pad(40, 0); b }",
        ] {
            let script = format!(
                "let a; for i in 0..50000 {{ a = {link}; }} try {{ throw a; }} catch {{}} a = (); 1"
            );
            assert_eq!(show(&world(), &script), "1");
        }
    });
}

#[test]
fn a_long_line_of_ever_narrower_copies_fits_a_small_stack() {
    on_small_stack(|| {
        let script = "let w = world::fork();
            for i in 0..40000 { let copy = w.copy(#{limits: #{memory: (1 << 25) - i}}); w.discard(); w = copy; }
            w.discard().status";
        assert_eq!(show(&world(), script), r#""discarded""#);
    });
}

#[test]
fn no_nesting_of_text_overflows_a_small_stack() {
    on_small_stack(|| {
        let nests = [
            ("(", ")"),
            ("[", "]"),
            ("{", "}"),
            ("#{a: ", "}"),
            ("-", ""),
            ("!", ""),
            ("|| ", ""),
            ("`${", "}`"),
            ("abs(", ")"),
            ("", " + 1"),
            ("1 ** ", ""),
            ("", ".abs()"),
            ("", "[0..9]"),
            ("", "?.a"),
            ("() ?? ", ""),
            ("true && ", ""),
            ("if false { 0 } else ", ""),
            ("switch 1 { _ => ", "}"),
            ("try { ", "} catch {}"),
            ("loop { break ", "}"),
            ("return ", ""),
            ("a::", ""),
            ("/*", "*/"),
            ("a[", "]"),
        ];
        let world = world();
        show(&world, "let a = [0, 0];");
        for (open, close) in nests {
            for depth in [20, 120, 250, 500, 40_000] {
                let script = format!("{} {{ 1 }} {}", open.repeat(depth), close.repeat(depth));
                for script in [script.replace("{ 1 }", "1"), script] {
                    if let Err(error) = world.eval(script) {
                        assert!(
                            [Code::LimitDepth, Code::Syntax, Code::Runtime].contains(&error.code()),
                            "{open} {error}"
                        );
                        assert!(!error.render(false).contains("panicked"), "{open} {error}");
                    }
                }
            }
        }
        assert_eq!(
            code(
                &world,
                &format!("{}1{}", "(".repeat(9999), ")".repeat(9999))
            ),
            Code::LimitDepth
        );
        assert_eq!(
            show(&world, &format!("{}1{}", "(".repeat(100), ")".repeat(100))),
            "1"
        );
    });
}
