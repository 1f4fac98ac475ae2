//! The memory that the command really takes stays within four times the limit, plus 64 MiB.
#![cfg(all(feature = "cli", target_os = "linux"))]

use std::process::Stdio;
use std::time::Duration;

use crate::common::cli::Scratch;

const LIMIT_MIB: u64 = 24;
const ALLOWED_MIB: u64 = 4 * LIMIT_MIB + 64;
const PREFIX: &str = r#"let all = []; let i = 0; let text = ""; text.pad(1000000, 'x'); let items = []; items.pad(100000, 0);"#;

/// The code with which `script` ends, and the most memory that it had. It is stopped beyond what is allowed.
fn run(script: &str) -> (String, u64) {
    let scratch = Scratch::new();
    scratch.write("hoard.rhai", format!("{PREFIX} {script}"));
    let mut command = scratch.command(&[
        "run",
        "hoard.rhai",
        "--json",
        "--max-memory",
        &format!("{LIMIT_MIB}MiB"),
    ]);
    let reply = std::fs::File::create(scratch.path("reply")).unwrap();
    let mut child = command.stdout(reply).stderr(Stdio::null()).spawn().unwrap();
    let mut peak = 0;
    while child.try_wait().unwrap().is_none() {
        let status =
            std::fs::read_to_string(format!("/proc/{}/status", child.id())).unwrap_or_default();
        let kibibytes = status.lines().find_map(|line| {
            line.strip_prefix("VmHWM:")?
                .split_whitespace()
                .next()?
                .parse::<u64>()
                .ok()
        });
        peak = peak.max(kibibytes.unwrap_or(0) / 1024);
        if peak > ALLOWED_MIB {
            child.kill().unwrap();
        }
        std::thread::sleep(Duration::from_millis(2));
    }
    let reply: serde_json::Value =
        serde_json::from_slice(&std::fs::read(scratch.path("reply")).unwrap()).unwrap_or_default();
    (
        reply["error"]["code"].as_str().unwrap_or("none").into(),
        peak,
    )
}

fn assert_refused(scripts: impl IntoIterator<Item = String>) {
    let mut failures = Vec::new();
    for script in scripts {
        let (code, peak) = run(&script);
        println!("{peak:>4} MiB  {code}  {script}");
        if code != "limit_memory" || peak > ALLOWED_MIB {
            failures.push(format!("{code} with {peak} MiB: {script}"));
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

#[test]
fn values_that_are_kept_are_counted() {
    let values = [
        "i",
        "[]",
        "[i]",
        "#{a: i}",
        "`a string, number ${i}`",
        "text + i",
        "blob()",
        "blob(3000)",
        "0..i",
        "range(0, i, 2)",
        "text.chars(1)",
        "normal(i, 1)",
        "{ let j = i; || j }",
        r#"Fn("f").curry(i)"#,
        "{ let a = items; a[i % 99999] = 1; a }",
        "items + [i]",
        "{ let a = items; a.shift(); a }",
        "{ let a = items + [i]; a.truncate(40); a }",
        "{ let a = items + [i]; a.chop(40); a.pad(9000, 0); a }",
        "{ let s = text; s.truncate(20); [s, blob(20000)] }",
        "{ let s = text; s.crop(0, 20000); s }",
        "{ let b = blob(1000000, 1); b.clear(); b }",
        "{ let m = all.get(-1) ?? #{}; m[`${i}`] = 1; m }",
        "{ let r; try { 1 / 0 } catch (e) { r = e; } r }",
        "{ if i == 1 { items = blob(9000000, 1); } items.extract(0) }",
        "{ if i == 1 { items = #{}; for k in 0..17 { items[`${k}`] = 0; } for k in 1..17 { items.remove(`${k}`); } }
           let m = items; m[`0`] = i; m }",
        "{ if i == 1 { let m = #{}; for k in 0..9000 { m[`t::a${k}`] = || 1; } items = world::fork(#{stubs: m}); }
           items.copy(#{limits: #{fuel: 9}}) }",
        "{ if i == 1 { let z = ``; z.pad(400, `n,`); items = world::fork();
                       items.start(`fn f(n) { if n == 0 { savepoint(0, 0) } else { [${z} f(n - 1)] } } f(1500)`); }
           items.copy() }",
        "world::fork()",
        "interp::create()",
        "world::snapshot()",
        "{ kb::put(`a`, i); world::snapshot().kb }",
        "{ let w = world::fork(); w.discard(); w }",
        "{ let w = world::fork(); w.start(|| savepoint(0, 0)); w }",
        "{ let w = world::fork(); w.run(`fn f() { ${i} }`); w }",
        "infer::importance_sampling(|| 1, 200)",
    ];
    assert_refused(values.map(|value| format!("loop {{ i += 1; all.push({value}); }}")));
}

#[test]
fn systems_output_frames_and_code_are_counted() {
    let steps = [
        "kb::put(`${i}`, i)",
        "log::append(i)",
        r#"fs::write(`${i}`, "")"#,
        "counter::add(`${i}`, 1)",
        "print(text)",
        r#"print("\x01\x02\x03\x04\x05\x06\x07\x08")"#,
        "text += text",
        "items += items",
        "all = [all]",
        "let f = all; all = || f",
        "text = `${text}${text}`",
        "text = text.to_debug() + [text]",
        r#"fs::write(`m${i}.rhai`, `fn f() { ${i} }`); import `m${i}` as m"#,
        "world::fork().run(`let a = blob(100000, 1);`)",
    ];
    let recursions = [
        "fn f(a) { a.push(1); f(a + a.extract(0, 999)) + 1 } f([1])".to_owned(),
        "let m = #{}; m[text] = 1; fn f(m) { try { budget::spend(m) } catch { f(m) } } f(m)"
            .to_owned(),
        "let s = ``; s.pad(20000, `z,`); world::fork().run(`fn f(z) { [${s} f(z)] } f(0)`)"
            .to_owned(),
    ];
    assert_refused(
        steps
            .map(|step| format!("loop {{ i += 1; {step}; }}"))
            .into_iter()
            .chain(recursions),
    );
}

#[test]
fn one_large_step_is_refused_before_it_is_made() {
    let steps = [
        "items.pad(100000000000, 0)",
        "text.pad(100000000000, 'é')",
        r#"text.pad(100000000000, "xy")"#,
        "blob(9223372036854775807)",
        "blob().pad(100000000000, 0)",
        r#"text.replace("x", text)"#,
        r#"text.replace("", text)"#,
        r#"text.replace('x', text)"#,
        r#"(text + text).split("")"#,
        "(text + text).split('x')",
        "(text + text).to_chars()",
        "blob(9000000).to_array()",
        "items.join(text)",
        "items.pad(900000, text.sub_string(0, 3000)); items.join()",
        "items.map(|x| text + x)",
        "text.pad(9000000, 'ΐ'); text.to_upper()",
        "text.pad(9000000, '\\x01'); [text].to_json()",
        "text.pad(9000000, '\\x01'); text.to_debug()",
        r#"let s = "["; s.pad(6000001, "[],"); parse_json(s + "1]")"#,
        r#"let s = "{"; for i in 0..600000 { s += `"${i}":1,`; } parse_json(s + `"a":1}`)"#,
        "for i in 0..60 { all = [all, all]; } all",
        "for i in 0..60 { all = [all, all]; } print(all)",
        "for i in 0..60 { all = #{a: all, b: all}; } all.to_json()",
        r#"for i in 0..60 { all = [all, all]; } kb::put("k", all)"#,
        "all.pad(1000, text); all",
        r#"let z = ""; z.pad(800, "n,");
           world::fork().run(`fn f(n) { if n == 0 { factor(0); factor(0); } else { [${z} f(n - 1)] } }
             infer::smc_infer(|| { condition(sample(bernoulli(0.02))); t::a() }, 150,
                              #{seed: 1, stubs: #{"t::a": || { f(300); 1 }}})`)"#,
        "all.pad(100000, Fn(text.sub_string(0, 60000))); all",
        "text = `let a;`; text.pad(999996, `-!-!-!-!a;`); world::fork().run(text)",
        "let fill = |v| { let m = #{}; for k in 0..1000 { m[`${k}`] = v; } let o = #{}; o[text] = m; kb::put(`k`, o) };
         fill.call(0); let w = world::fork(); w.run(|| fill.call(1)); fill.call(2); w.merge()",
        r#"let fill = |a, z| { let s = a + "\n" + text + "\n" + z; for k in 0..1000 { fs::write(`${k}`, s); } };
           fill.call(0, 0); let w = world::fork(); w.run(|| fill.call(1, 0)); fill.call(0, 1); w.merge()"#,
        "infer::smc_infer(|| 1, 100000000000)",
    ];
    assert_refused(steps.map(String::from));
}
