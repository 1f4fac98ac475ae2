//! Honest work takes fuel in proportion to its size. Copying the container at each step would take
//! many times what these are allowed.

use manyworlds::Script;

use crate::limits::with_fuel;

const N: i64 = 50_000;
const FUEL_PER_ITEM: u64 = 400;

#[test]
fn honest_work_is_linear() {
    let prefix = r#"let a = []; a.pad(n, 1); let s = ""; s.pad(n, 'x'); let m = #{xs: [], s: ""}; let r = 0;"#;
    let scripts = [
        "a = []; for i in 0..n { a.push(i); } a.len()",
        "a = []; for i in 0..n { a += i; } a.len()",
        "a = []; for i in 0..n { a = a + [i]; } a.len()",
        "a = []; for i in 0..n { push(a, i); } a.len()",
        "fn plus(xs, x) { xs.push(x); xs } a = []; for i in 0..n { a = plus(a, i); } a.len()",
        "fn at(xs, i) { xs[i] } for i in 0..n { r += at(a, i); } r",
        "fn add(x) { this.xs.push(x); } for i in 0..n { m.add(i); } m.xs.len()",
        "let add = |x| m.xs.push(x); for i in 0..n { add.call(i); } m.xs.len()",
        "for i in 0..n { let before = a; a[i] = 0; r += before[i]; } r",
        "while !a.is_empty() { r += a.pop(); } r",
        "while !a.is_empty() { r += a.shift(); } r",
        "while !a.is_empty() { r += a.remove(0); } r",
        "while !a.is_empty() { r += a.remove(-1); } r",
        "for i in 0..n { r += a.extract(i, 1).len(); } r",
        "for i in 0..n { a.push(1); a.chop(n); } a.len()",
        "a.map(|x| x).filter(|x| true).reduce(|all, x| { all.push(x); all }, []).len()",
        "a.for_each(|| this += 1); a.drain(|x| x == 2).len()",
        "for i in 0..n { m[`k${i}`] = i; } for i in 0..n { if `k${i}` in m { r += 1; } } r",
        "for i in 0..n { m += #{s: i}; m.set(`${i}`, 1); r += m.remove(`${i}`); } r",
        r#"s = ""; for i in 0..n { s += "abcd"; } s.len / 4"#,
        r#"s = ""; for i in 0..n { s = s + "abcd"; } s.len / 4"#,
        r#"s = ""; while s.len() < 4 * n { s.append("éééé"); } s.len / 4"#,
        r#"for i in 0..n { m.s += "abcd"; } m.s.len / 4"#,
        r#"fn add() { this.s += "abcd"; } for i in 0..n { m.add(); } m.s.len / 4"#,
        r#"s = ""; let add = || s += "abcd"; for i in 0..n { add.call(); } s.len / 4"#,
        r#"a.reduce(|all, x| { all += "abcd"; all }, "").len / 4"#,
        "for i in 0..s.len { if s[i] == 'x' && s.sub_string(i, 1) == s[i..=i] { r += 1; } } r",
        "for c in s { r += 1; } r",
        "while !a.is_empty() { r += a[0]; a = a.extract(1); } r",
        "a = []; for i in 0..n { a = [i] + a; } a.len()",
        "s[0] = 'é'; for i in 0..n { if s[i] != 'y' { r += s.sub_string(i, 1).len; } } r",
        "for i in 0..n { if s.index_of('x', i) == i { r += 1; } } r",
        "for i in 0..n { s[i] = 'y'; s.set(i, 'z'); } s.len",
        "while s != `` { r += s.pop(1).len; } r",
        r#"s = ""; for i in 0..n { s = `${s}ab${"c".to_upper()}d`; } s.len / 4"#,
        r#"s = ""; for i in 0..n { s = s + "ab" + "cd"; } s.len / 4"#,
        r#"s = ""; for i in 0..n { s = s + "abcd".to_upper(); } s.len / 4"#,
        r#"a.reduce(|all, x| all + "abcd", "").len / 4"#,
        r#"fn plus(s) { s + "abcd" } fn all(n) { let s = ""; for i in 0..n { s = plus(s); } s } all(n).len / 4"#,
        "a = []; for i in 0..n { a.insert(0, i); } a.len()",
        "for i in 0..n { a.splice(i, 1, [i]); a.insert(2, i); a.remove(1); } a.len()",
        "for i in 0..n { log::append(i); if log::entries()[-1] == i { r += 1; } } r",
        "while s.pop() != () { r += 1; } r",
        "let b = blob(); for i in 0..n { b.push(1); b += 1; } b.len() / 2",
        "let b = blob(n); for i in 0..n { b[i] = 1; r += b[i] * b.get(i); } r",
        "let b = blob(n); for i in 0..n { b.write_le(i, 1, 1); r += b.parse_le_int(i, 1) * b.extract(i, 1).len(); } r",
        "const B = blob(n, 1); for i in 0..n { r += B[i] * B.get(i); } r",
        "for i in 0..n { try { throw a; } catch (e) { r += e[0]; } } r",
        r#"for i in 0..n { kb::put(`${i}`, i); log::append(i); } log::len()"#,
        "parse_json(a.to_json()).join().len",
    ];
    let failures: Vec<_> = scripts
        .iter()
        .filter_map(|script| {
            let result = with_fuel(N as u64 * FUEL_PER_ITEM)
                .eval(Script::new(&format!("{prefix} {script}")).input("n", N));
            (result.as_ref().ok() != Some(&N.into())).then(|| format!("{script}: {result:?}"))
        })
        .collect();
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}
