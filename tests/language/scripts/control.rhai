[if true { 1 }, if false { 1 }, if false { 1 } else if true { 2 } else { 3 }]

let n = 1; if n { 1 }

let n; while n { }

let n = 1; true && n

let n = 1; false && n

let i = 0; let r = while i < 5 { i += 1; if i == 3 { break i * 2; } }; r

let r = while false { }; r

let r = for i in 0..3 { i }; r

let r = for i in 0..9 { if i == 4 { break [i]; } }; r

let i = 0; let r = do { i += 1; if i == 2 { break "b"; } } while true; r

let i = 0; do { i += 1; if i < 4 { continue; } } while false; i

let i = 0; do { i += 1; } until i >= 3; i

let r = loop { break; }; r

let r = []; for i in 0..3 { for j in 0..3 { if j == 1 { continue; } if i == 1 { break; } r.push([i, j]); } } r

let r = []; for i in 0..3 { r.push([i, if i == 1 { continue; } else { 0 }]); } r

let r = []; for i in 0..3 { r.push(10 + { if i == 1 { break; } i }); } r

let r = []; for i in 0..4 { switch i { 1 => continue, 3 => break, _ => r.push(i) } } r

let r = []; for i in 0..3 { let n = 0; while ({ n += 1; if i == 1 { break; } n < 3 }) { r.push([i, n]); } } r

let r = []; for i in 0..3 { for j in ({ if i == 1 { continue; } 0..2 }) { r.push([i, j]); } } r

loop { break loop { break 3; } + 1; }

fn f() { for i in 0..9 { loop { return i + 1; } } } f()

fn f() { return; } f()

for i in 0..3 { if i == 1 { return [i]; } } 9

fn f() { exit(3); 4 } f(); 5

exit()

let a = [1, 2]; for x in a { a.push(x); } a

let a = [[1]]; for x in a { x.push(2); } a

let r = []; for (c, i) in "añ😀" { r.push([c, i]); } r

let r = []; for (x, i) in [5, 6, 7] { i += 10; r.push(i); } r

let r = []; for i in 3..0 { r.push(i); } for i in 2..=2 { r.push(i); } r

let r = []; for i in 9223372036854775805..=9223372036854775807 { r.push(i); } r

let r = []; for i in range(9223372036854775800, 9223372036854775807, 5) { r.push(i); } r

let r = []; for x in range(0.0, 1.0, 0.3) { r.push(x); } for i in range(5, 0, -2) { r.push(i); } r

for i in range(0, 5, 0) { }

let r = []; for i in (2..) { r.push(i); if i > 3 { break; } } r

let r = []; for i in ..3 { r.push(i); } r

let r = []; for b in blob(2, 7) { r.push(b.to_int()); } for b in 5.bits(0, 3) { r.push(b); } r

let m = #{a: 1}; for x in m { }

let n = 3; for x in n { }

let span = 1..3; let r = []; for i in span { r.push(i); } for i in span { r.push(i); } r

let n = 3; let r = []; for i in 0..n { n = 0; r.push(i); } r

[1, 1.0, "1", '1', true, (), [1], #{a: 1}].map(|v| switch v { 1 => "int", 1.0 => "float", "1" => "text", '1' => "char", true => "bool", () => "unit", [1] => "array", #{a: 1} => "map" })

[0, 5, 9, 10, 100, -1, 5.5, 99.5, "a"].map(|v| switch v { 0..10 => "low", 10..=100 => "high", _ => "other" })

[0.0, -0.0, 0.0 / 0.0, 2.0].map(|v| switch v { 0.0 => "zero", 2 => "int", _ => "other" })

[1, 2, 3].map(|v| switch v { 1 if false => "a", 1 => "b", 2 | 3 if v > 2 => "c", 0..5 if v == 2 => "d" })

[1, 50, 2].map(|v| switch v { 1 | 40..60 => "a", _ => "b" })

[-1, -5].map(|v| switch v { -1 => "a", -9..-2 => "b" })

switch 1 { 1 => "first", 1 => "second" }

let n = 1; switch 1 { 1 if n => 2 }

switch 3 { }

switch || 1 { 1 => 1, _ => 2 }

let a = 1; let f = || a; switch a { 1 => "one", 0..9 => "range", _ => "other" }

switch [1, [2, "x"]] { [1, [2, "y"]] => 1, [1, [2, "x"]] => 2 }

let a = 0; switch 1 { 1 => a = 5, _ => a = 6 } a

switch 1 { 1 => throw "x", _ => 2 }

let u; [u?.a, u?.a.b, u?[0], u?[0][1], u?.f(), u?.f().g(), u ?? 1, false ?? 1]

let m = #{}; m?.a.b

let u; u?.a = 1; u?[0] = 1; u

let m = #{}; m.a?.b = 1; m.a?.push(1); m

let m = #{a: [1]}; m?.a?.push(2); m.a?[0] += 1; m

let u; fn f() { u ?? return 5; 6 } fn g(u) { u ?? return 5; 6 } [g(()), g(1)]

let u; u ?? throw "none"

for i in 0..3 { let v = [1, (), 3][i] ?? continue; print(v); }

let u; let f = || u; [u?.len(), u ?? 2, u?.a]
