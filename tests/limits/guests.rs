//! A guest can neither end its host's evaluation, nor reach or learn what it was not given.

use manyworlds::{Capability, Code, Declaration, ForkOptions, World};

use crate::common::expect::{all_fail, gives, gives_in};
use crate::common::{builder, code, show, world};
use crate::limits::{with_fuel, with_mebibytes};

const VAST: &str = "let a = [1]; for i in 0..60 { a = [a, a]; }";

#[test]
fn a_guest_with_limits_contains_its_depth() {
    let recursions = [
        "fn f() { f() } f()",
        "fn f() { try { f() } catch { 1 } } f()",
        "fn f() { try { world::fork().run(|| f()) } catch { 1 } } f()",
        "fn f() { infer::enumerate(|| f()) } f()",
        "let a = []; for i in 0..300 { a = [a]; } a",
        "let a = []; for i in 0..300 { a = [a]; } print(a)",
    ];
    for recursion in recursions {
        for limits in ["fuel: 1000000", "memory: 64 << 20", "seconds: 600"] {
            let script =
                format!("code_of(|| world::fork(#{{limits: #{{{limits}}}}}).run({recursion:?}))");
            gives(&script, r#""limit_depth""#);
        }
        let unlimited = format!("code_of(|| world::fork().run({recursion:?}))");
        all_fail(&world(), "limit_depth", &[&unlimited]);
    }
}

/// What the host catches from a guest with these limits.
fn in_guest(limits: &str, script: &str) -> String {
    format!("code_of(|| world::fork(#{{limits: #{{{limits}}}}}).start({script:?}))")
}

#[test]
fn a_guest_with_limits_contains_a_value_that_is_vast_when_written_out() {
    for use_of_it in ["a", "print(a)", "kb::put(`a`, a)", "savepoint(0, a)"] {
        let script = format!("{VAST} try {{ return {use_of_it}; }} catch {{}}");
        for limits in ["memory: 1 << 20", "fuel: 1000000"] {
            gives(&in_guest(limits, &script), r#""limit_memory""#);
        }
        let unlimited = format!("code_of(|| world::fork().start({script:?}))");
        all_fail(&world(), "limit_memory", &[&unlimited]);
    }
}

#[test]
fn a_guests_memory_limit_contains_what_is_too_large_for_its_host_as_well() {
    for script in [
        "blob(1 << 50)",
        "[].pad(9223372036854775807, 0)",
        "try { world::fork(#{effects: []}).run(|| blob(1 << 50)) } catch { 1 }",
    ] {
        gives(&in_guest("memory: 1 << 20", script), r#""limit_memory""#);
        // The only memory limit of this guest is the evaluation's.
        let timed = in_guest("seconds: 600", script);
        all_fail(&world(), "limit_memory", &[&timed]);
    }
}

#[test]
fn the_hosts_memory_still_ends_everything() {
    let script = "code_of(|| world::fork(#{limits: #{memory: 1 << 30}}).run(|| blob(100 << 20)))";
    all_fail(&with_mebibytes(8), "limit_memory", &[script]);
}

#[test]
fn a_vast_value_that_a_guest_throws_stays_behind() {
    let script = format!(
        "let guest = interp::create(#{{limits: #{{memory: 1 << 20}}}});
         try {{ guest.run(`{VAST} throw a`) }} catch (e) {{ print(e); return [e.code, e.value]; }}"
    );
    gives(&script, r#"["thrown", null]"#);
}

#[test]
fn work_that_a_guests_fuel_refuses_costs_its_host_nothing() {
    let script = "code_of(|| world::fork(#{limits: #{fuel: 1000}}).run(|| blob(50 << 20)))";
    gives_in(&with_fuel(100_000), script, r#""limit_fuel""#);
}

#[test]
fn whatever_a_world_keeps_in_small_steps_counts_against_its_memory() {
    let steps = [
        r#"guest.run(`fn f${i}() { "${pad}" }`)"#,
        r#"guest.run(`fn f${i}() { /* ${pad} */ }`)"#,
        r#"guest.run(`fs::write("m.rhai", "export const B = blob(10000, ${i});"); import "m" as m${i};`)"#,
        r#"guest.run(`let all = #{}; all["${pad}${i}"] = 1; kb::put("${i}", all);`)"#,
        r#"if i == 0 { guest.start("let all = []; loop { all.push(blob(10000)); savepoint(0); }") }
           else { guest.resume() }"#,
    ];
    for step in steps {
        let script = format!(
            r#"let guest = world::fork(#{{limits: #{{memory: 1 << 20}}}});
               let pad = ""; pad.pad(10000, "x");
               let steps = 0;
               let code = code_of(|| for i in 0..300 {{ {step}; steps += 1; }});
               [code, steps > 20, steps < 110]"#
        );
        gives(&script, r#"["limit_memory", true, true]"#);
    }
}

#[test]
fn a_full_world_cannot_grow_for_long_by_shrinking_what_it_only_shares() {
    let script = r#"
        let guest = world::fork(#{limits: #{memory: 1 << 20}});
        guest.run("let kept = []; let copies = []; copies.pad(1000, blob(200000));");
        code_of(|| for i in 0..300 { guest.run("copies.pop(); kept.push(blob(100000));") })"#;
    gives(script, r#""limit_memory""#);
}

#[test]
fn a_world_that_is_full_of_code_can_be_used_and_emptied() {
    let world = with_mebibytes(1);
    let define = |n: usize| format!("fn f{n}() {{ {:?} }}", "x".repeat(10_000));
    let refused = (0..300).find(|&n| world.eval(define(n)).is_err()).unwrap();
    assert_eq!(code(&world, &define(refused)), Code::LimitMemory);
    assert_eq!(show(&world, "[f0()].map(|s| s.len())"), "[10000]");
    show(&world, "fn f0() {} fn f1() {} fn f2() {}");
    show(&world, &define(refused));
}

#[test]
fn a_stub_answers_only_a_world_that_has_its_namespace() {
    for name in ["clock::now", "absent::ask"] {
        let namespace = name.split_once("::").unwrap().0;
        let script = format!(
            r#"let stubs = #{{"{name}": || 7}};
               let source = "{name}()";
               let stubbed = world::fork(#{{stubs: stubs}});
               let given = #{{capabilities: ["{namespace}"]}};
               [code_of(|| interp::create(#{{stubs: stubs}}).run(source)),
                code_of(|| stubbed.run(|| interp::create().run(source))),
                code_of(|| world::fork(#{{capabilities: ["interp"], stubs: stubs}}).run(|| interp::create(given))),
                interp::create(given + #{{stubs: stubs}}).run(source),
                stubbed.run(|| interp::create(given).run(source))]"#
        );
        gives(
            &script,
            r#"["not_granted", "not_granted", "not_granted", 7, 7]"#,
        );
    }
}

/// A world with `vault::unseal(key)`, and a guest of it without that namespace.
fn vault() -> (World, World) {
    let declaration = Declaration::new("vault::unseal(key)", "Opens the vault.");
    let capability = Capability::inline(declaration, |_, (key,): (i64,)| Ok(key));
    let host = builder().capability(capability).build().unwrap();
    let main = host.main().unwrap();
    let options = ForkOptions::new().capabilities(&["kb", "world"]);
    let guest = main.fork_with(None, &options).unwrap();
    (main, guest)
}

/// All that running and checking `script` tells.
fn told(world: &World, script: &str) -> String {
    let errors = world.check(script).errors.into_iter();
    let errors = errors.chain(world.eval(script).err());
    let words =
        errors.map(|error| format!("{} {} {:?}", error.code(), error.message(), error.hint()));
    words.collect()
}

#[test]
fn a_guest_learns_no_name_of_a_namespace_that_it_lacks() {
    let (main, guest) = vault();
    for (script, secret) in [
        ("vault::unsael(1)", "unseal"),
        ("vault::x()", "unseal"),
        ("vault::unseal()", "key"),
        ("unseal(1)", "vault"),
        ("valt::x(1)", "vault"),
        ("vault.x(1)", "namespace"),
        ("vault::unseal", "function"),
        (r#"help("unsael")"#, "unseal"),
        (r#"throw help("vault")"#, "unseal"),
        (
            r#"world::fork(#{stubs: #{"vault::unseal": |k| 1}})"#,
            "live",
        ),
    ] {
        assert!(told(&main, script).contains(secret), "{script}");
        let told = told(&guest, script);
        assert!(!told.contains(secret), "{script}: {told}");
    }
    assert_eq!(
        told(&guest, "vault::unseal(1)"),
        told(&guest, "vault::absent(1)")
    );
    assert!(told(&guest, "kb::gte(1)").contains("kb::get"));
    assert!(told(&guest, "re::tset(1)").contains("re::test"));
}

#[test]
fn a_guest_cannot_tell_a_withheld_namespace_from_one_that_nobody_has() {
    let withheld = vault().1;
    let options = ForkOptions::new().capabilities(&["kb", "world"]);
    let absent = world().fork_with(None, &options).unwrap();
    for script in [
        "vault::unseal(1)",
        "vault::unseal()",
        "vault::unseal(|| 1)",
        "vault::x(1)",
        "vault::inner::x(1)",
        "vault::unseal",
        "try { vault::unseal(1) } catch (e) { throw e.to_debug() }",
        r#"throw help("vault")"#,
        r#"Fn("vault::unseal").call(1)"#,
        r#"world::fork(#{capabilities: ["vault"]})"#,
        r#"world::fork(#{stubs: #{"vault::unseal": |k| 1}}).run(|| vault::unseal(1))"#,
    ] {
        assert_eq!(told(&withheld, script), told(&absent, script), "{script}");
    }
}
