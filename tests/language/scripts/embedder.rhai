let p = point(1, 2); p.x = 5; p.x += 1; p.slide(1); slide(p, 1); [p.x, p.y, p.len, type_of(p)]

let p = point(1, 2); let q = p; q.slide(1); [p.x, q.x]

let p = point(1, 2); p.y = 5;

let p = point(1, 2); p.z

let p = point(1, 2); try { p.x = "a"; } catch { } p.x

let p = point(1, 2); p[0]

const P = point(1, 2); [P.x, P.len]

const P = point(1, 2); slide(P, 1); P.x

let p = point(1, 2); print(p); debug(p); [`${p}`, `${[p]}`, "" + p, p + "", p.to_string(), #{p: p}.to_string(), `${shape()}`, `${[shape()]}`]

let s = "a"; s += point(1, 2); s

let p = point(1, 2) + 2 * -point(3, 4); p += p; p -= 1; [p.x, p.y]

let p = point(1, 2); [p == p, p < point(2, 0), p == 1, p != 1, p == (), [p] == [p], p in [1, p], 2 in p, [1, p].index_of(p)]

let p = point(1, 2); p != p

shape() == shape()

[shape()].contains(shape())

point(1, 2) * 2

point(1, 2) dot point(3, 4) + 1

let a = [point(1, 2)]; a += point(3, 4); a[0].slide(1); a[1].x *= 2; a[0] += a[1]; a.map(|p| p.x)

let m = #{p: point(1, 2)}; m.p.x = 9; m.p.slide(1); m.p.x

let p = point(1, 2); let f = || p.slide(1); f.call(); p.x += 1; p.x

fn Point.norm() { this.x += 1; this.x } fn norm() { 0 } let p = point(1, 2); [p.norm(), p.x, 1.norm()]

let s = shape(); s.origin.x = 5; s.origin.x += 1; s.origin.slide(1); s.origin.x

let s = shape(); s.corner.x = 5; s.corner.slide(1); s.origin.x

let s = shape(); fn up() { this.x += 1; } s.origin.up(); s.origin.x.increment(); s.origin.x

let s = shape(); s.marks.push(1); s.marks += 2; s.marks[0] += 5; s.marks.sort(|a, b| a - b); s.marks

let s = shape(); s.with_marks([[1]]); s.marks[0].push(2); [s.marks.pop(), s.marks.len]

let b = bag(); b["a"] = 1; b["a"] += 1; b.c = [1]; b.c.push(2); b["c"][0] = 7; [b.a, b["c"]]

let b = bag(); b.p = point(1, 2); b["p"].x = 4; b.p.slide(1); b.p.x

let b = bag(); b["none"]

let b = bag(); b.none

let b = bag(); let k = 1; b[k] = 1

let r = []; for (n, i) in countdown(3) { r.push([n, i]); } r

let r = []; for n in countdown(9) { if n < 7 { break; } r.push(n); } r

for n in point(1, 2) { }

[total([1, "a", 2]), [4].total(), abs(true), abs(-1), "ab" * 2, [1] - #{a: 1}]

let m = #{}; m.stamp(); let n = #{}; stamp(n); let s = "a"; s.shout(); let i = 1; i.increment(); increment(i); [m, n, s, i]

let a = [1, 2, 3]; a.reverse(1); a.reverse(); a

let r; try { fail([1]); } catch (e) { r = e; } r

[point(2, 0), point(1, 0)].order(|a, b| a < b).map(|p| p.x)

let a = [point(1, 1), point(1, 1), shape(), shape()]; a.dedup(); a.len()

[[1, 2].map(Fn("triple")), Fn("point").curry(1).call(2).y]

switch point(1, 2) { 1 => 1, _ => 2 }

[units::INCH, units::double(2), units::triple(1), 2.triple(), units::inner::DEPTH, units::inner::name(), units::ORIGIN.x]

let a = [1, 2]; units::zero(a); a

units::ORIGIN.slide(1); units::ORIGIN.x

units::double("a")

units::MISSING

double(2)

fn f() { ANSWER } let r = [ANSWER, f()]; let ANSWER = 1; r + [ANSWER]

ANSWER = 1

let n = as_u8(200); [`${n}`, `${[n]}`, type_of(n), n.to_int(), n == as_u8(200), n == 200, `${as_f32(2) * 1.5}`]

let r = []; for n in range(as_u8(1), as_u8(4)) { r.push(n.to_int()); } r
