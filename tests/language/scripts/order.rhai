let a = 1; a + { a = 10; a }

let a = 1; [a, { a += 1; a }, a]

let a = 1; a += { a = 10; 5 }; a

let a = 1; a = a + { a = 10; 5 }; a

let a = 1; fn f(x, y) { [x, y] } f(a, { a = 2; a })

let a = 1; fn f(x, y, z) { [x, y, z] } f(0, a, { a = 2; a })

let a = [1]; a.push({ a.push(2); 3 }); a

let a = [1]; push(a, { a = [7]; 3 }); a

let a = [0, 0]; let i = 0; a[i] = { i = 1; 5 }; a

let a = [0, 0]; let v = 1; a[{ v = 2; 0 }] = v; a

let a = [[1, 2], [3, 4]]; let i = 0; a[i][{ i = 1; i }]

let a = [1, 2]; a[{ a = [8, 9]; 1 }]

fn t(x) { print(x); x } t([[1, 2]])[t(0)][t(1)]

fn t(x) { print(x); x } t("abc").sub_string(t(1)).sub_string(t(0), t(1))

fn t(x) { print(x); x } #{b: t(1), a: t(2), c: 3}

fn t(x) { print(x); x } t(1) + t(2) * t(3) - t(4) ** t(1) ** t(2)

fn t(x) { print(x); x } t(1) in t([1, 2])

fn t(x) { print(x); x } [t(false) && t(true), t(true) || t(false), t(false) & t(true), t(()) ?? t(1) ?? t(2)]

fn t(x) { print(x); x } let u; u?.foo(t(1))?[t(2)]

fn t(x) { print(x); x } let m = #{}; m[t("a")] = t(1); m[t("a")] += t(2); m

let a = 1; `${a} ${a += 1; a} ${a}`

let a = [1]; a.len() + a.pop() + a.len()

let a = [1, 2]; a[a.pop() - 2] + a.len()

let a = [1, 2, 3]; a[0] = a.pop(); a

let a = [1, 2, 3]; a[a.len() - 1] += a.shift(); a

let a = 1; let f = || { a += 1; a }; [a, f.call(), a, a + f.call(), f.call() + a]

let a = 1; let f = || { a += 1; a }; a += f.call(); a

let a = 1; let f = || { a += 1; a }; a < f.call()

let s = "a"; s = s + { s = "b"; s }; s

let s = "a long enough string"; s += s; s = s + s; s

let a = [1]; a += a; a = a + a; a.push(a); a

let a = [1, 2]; a[0] = a; a[0][1] = a; a

let m = #{a: 1}; m.b = m; m.b.c = m; m

let i = 1; i[i] = true; i

let a = [1, 0]; a[a[0]] = a[a[1]] + 5; a

fn t(x) { print(x); x } try { missing(t(1), t(2)) } catch { print("caught") }

fn t(x) { print(x); x } try { missing = t(1) } catch { print("caught") }

fn t(x) { print(x); x } try { missing.f(t(1)) } catch { print("caught") }

let a = 5; a = if a > 1 { a - 1 } else { 0 }; a = a ?? 1; a = -a; a

let a = true; a = !a || a; a = a && !a; a

let a = 1; a = [a, a + 1]; a = #{x: a, y: a}; a

let a = 1; try { a = a + 1 + "x".len() / 0; } catch {} a

let a = 2; switch a { 2 if ({ a = 3; false }) => "x", 3 => "y", 0..3 => "z" }

[-2 ** 2, 2 ** 3 ** 2, 1 + 2 << 3, 1 | 2 ^ 3 & 4, !true == false, 7 - 2 - 1, -7 / 2, -7 % 3, 1 < 2 == true]

let a = [3]; let b = [3]; [a.shift() !in a, b.shift() in b]
