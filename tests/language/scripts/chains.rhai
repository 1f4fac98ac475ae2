let a = [[1, 2], [3]]; a[0][1] = 5; a[-1].push(4); a[1][-1] *= 2; a

let m = #{a: #{b: #{c: 1}}}; let n = m; n.a.b.c += 1; n["a"].b["d"] = 2; [m, n]

let m = #{}; [m.a, m["a"], m.len()]

let m = #{}; m.a.b

let m = #{len: 5}; [m.len, m.len(), #{}.len, #{a: 1}.is_empty]

let m = #{"a b": 1, "": 2}; [m["a b"], m[""], "a b" in m]

let m = #{xs: [#{s: "abc"}]}; m.xs[0].s[1] = 'é'; m.xs[0].s += 1; m.xs[0].s.make_upper(); m

let a = ["abc"]; a[0][1..3] = "Z"; a

let s = "abc"; s[0].make_upper(); s

let s = "abc"; s[0..2].make_upper(); s

let s = "abc"; s[0..2][0] = 'z'; s

let s = "abc"; fn up() { this = 'Z'; } s[1].up(); s

let b = blob(2, 1); fn up() { this += 1; } b[1].up(); b

let b = blob(2, 1); b[0][3] = true; b

let n = 0; n[0..4][1] = true; n

let n = 0; n[0..8].set_bit(1, true); n

let n = 0; fn on() { this = true; } n[2].on(); n

let a = [5]; a[0][1] = true; a[0][4..8] = 3; a[0][0] ^= true; a

let s = "abcdef"; [s[..2], s[2..], s[..=2], s[-1], s[1..1], s[4..99]]

let n = 1234; [n[..4], n[4..], n[-1]]

let a = [[1]]; a.get(0).push(2); a

let a = [[1]]; a.pop().push(2); a

let a = [1]; (a).push(2); a

let a = [1]; ({ a }).push(2); a

let a = [[1]]; (a[0]).push(2); a

let m = #{a: [1]}; (m.a).push(2); m

let a = [[1]]; push(a[0], 2); a

let a = [1]; let f = || a; push(a, 2); a.push(3); f.call()

fn fresh() { [1] } for i in 0..2 { let a = fresh(); a.push(i); print(a); }

for i in 0..2 { print([1, 2].pop()); let m = #{a: [0]}; m.a[0] += 1; print(m); }

[[1, 2], [3, 4]][1][0]

#{a: #{b: [7]}}.a.b[0]

"a,b".split(",")[1].to_upper().len

let a = [[0, 1], [1, 0]]; a[a[0][1]][a[1][1]]

let a = [[1, 2]]; let i = [0]; a[i[0]].len() + a[i.len() - 1][i[0]]

let a = [1, 2]; a.len = 1; a

let a = [1, 2]; a.len.abs()

let a = [1, 2]; fn up() { this += 1; } a.len.up(); a

let s = "abc"; s.len += 1;

let a = [1]; a.first = 1;

let a = [1]; a[1] = 1;

let a = [1]; a[-2]

let a = [1]; let k = "x"; a[k]

let m = #{}; let k = 1; m[k] = 1;

let r = 1..5; [r.start, r.end, r.is_empty, r.contains(2), (1..=5).is_inclusive, type_of(r), type_of(1..=2)]

let x = 2.5; [x.floor, x.floor(), x.is_nan, 3.is_odd, 'a'.to_int(), (-1).abs(), -1.abs()]

let a = [1, 2]; let b = take(a); let m = #{x: [3]}; [a, b, m.x.take(), m]

let a = []; for i in 0..2000 { a.push(i); } let b = a; b[1000] = -1; for i in 0..1100 { b.shift(); } for i in 0..850 { b.pop(); } [a[1000], a.len(), b]

let q = []; let n = 0; for i in 0..1500 { q.push(i); q.push(-i); n += q.shift(); } [n, q.len(), q[0], q[700], q[-1], q.extract(30, 5)]

let q = []; for round in 0..3 { for i in 0..100 { q.push(i); } let n = 0; while !q.is_empty() { n += q.shift(); n -= q.pop() ?? 0; } print(n); } q

let q = []; q.pad(1100, 1); q.chop(70); q.insert(3, 5); q.remove(40); q[0] = 9; q.reverse(); q.truncate(68); q

let m = #{}; for i in 0..60 { m[`k${i * 7 % 60}`] = i; } let n = m; for i in 0..50 { n.remove(`k${i}`); } [m.len(), n, m.keys()[10], m == n]

let key = ""; key.pad(300, 'k'); let m = #{}; m[key] = [1]; m[key].push(2); m[key][0] += 1; [m[key], key in m]

let s = "abc"; let i = 1; [s[i + 0]?.to_upper(), s[0..2]?.to_upper(), s[i]?.to_upper()]

let m = #{a: [1]}; let k = "a"; [m[k]?.len?.to_string(), m[k + "b"]?.len?.to_string()]

let o = #{call_on: || 2}; o.call_on()
