[[1, 2].map(|x| x * 2), [1, 2].map(|x, i| x * i), [1, 2].map(|| this + 1), map([1], |x| x)]

[1].map(|a, b, c| a)

[].map(|a, b, c| a)

let a = [1, 2]; [a.map(|| { this += 1; 0 }), a]

let a = [1, 2]; [a.map(|x| { x += 1; 0 }), a]

let a = [1, 2]; [a.filter(|| { this += 1; true }), a]

let a = [1, 2]; a.for_each(|i| this += i * 10); a

let a = [1, 2]; for_each(a, || this += 1); a

let a = [1]; a.for_each(|x, i| x)

let a = [[1], [2]]; a.for_each(|| this.for_each(|| this *= 2)); a

let a = [[1], [2]]; a.for_each(Fn("clear")); a

[[1, 2].filter(|x| x), [1].some(|x| 1), [1].all(|x| ()), [].all(|x| false), [].some(|x| true)]

[1, 2, 3].some(|x| { print(x); x == 2 })

[[1, 2, 1].index_of(|x| x == 1, 1), [1, 2].index_of(|x| false), [1, 2].index_of(|x| true, -1), [1].index_of(|x| true, 5), [1].index_of(|x| true, -5)]

[[1, 2].find(|x| x > 1), [1].find(|x| false), [1, 2].find_map(|x| if x > 1 { [x] }), [1, 2].find_map(|x, i| i, 1)]

[[1, 2].reduce(|s, x| [s, x]), [1, 2].reduce(|s, x, i| s + x * i, 0), [1, 2].reduce(|s| s + this, 0), [].reduce(|s, x| 1), [1, 2].reduce_rev(|s, x, i| s + [x, i], [])]

[[1, 2, 3].zip([4, 5], |a, b| a * b), [1].zip([4], |a, b, i| i), [1, 7].zip([4, 5], Fn("max"))]

let a = [1, 2, 3, 4]; [a.drain(|x, i| i % 2 == 0), a.retain(|| this > 2), a]

let a = [1, 2, 4, 5, 7]; a.dedup(|a, b| { print([a, b]); b - a == 1 }); a

let a = [[2, "a"], [1, "b"], [2, "c"], [1, "d"]]; a.sort(|a, b| a[0] - b[0]); a

let a = [[2, "a"], [1, "b"], [2, "c"], [1, "d"]]; [a.order(|a, b| a[0] < b[0]), a.order(|a, b| a[0] <= b[0]), a.order(|a, b| a[0] > b[0])]

let a = []; for i in 0..90 { a.push(i * 37 % 41); } [a.order(|a, b| -1), a.order(|a, b| 1), a.order(|a, b| a % 5 >= b % 5)]

let a = []; for i in 0..700 { a.push(i * 37 % 541); } [a.order(), a.order_desc()]

for len in [2, 3, 15, 16, 17, 33, 100, 257] { let a = []; for i in 0..len { a.push(i * i * 37 % 101); } print(a.order(|a, b| { print(`${a} ${b}`); a - b })); }

for width in [5, 9, 20, 70] { let a = []; for i in 0..300 { a.push(i % 100 / width * 3 * width + i / 100 * width + i % 100 % width); } print(a.order(|a, b| { print(`${a} ${b}`); a - b })); }

let a = []; for i in 0..400 { a.push(if i % 150 < 60 { -i } else { i % 90 }); } a.order(|a, b| { print(`${a} ${b}`); a <= b })

let a = []; for i in 0..150 { a.push(i); } let n = 1; for odds in [2, 3, 12, 30] { for flip in [true, false] { print(a.order(|a, b| { n = n * 48271 % 2147483647; (n % odds == 0) == flip })); } } n

[0, 5, 9223372036854775807, -2, 1].order(|a, b| a - b)

let a = [3, 1, 2]; sort(a, |a, b| a - b); a

let a = [3, 1, 2]; a.sort(|a, b| "x"); a

let a = [1, "a"]; a.sort()

let a = [2.0, 0.0 / 0.0, 1.0]; a.sort(); a

fn big(x) { x > 1 } fn add(a, b) { a + b } [[1, 2].filter("big"), [1, 2].map("big"), [1, 2].reduce("add", 0), [1, 2].some("big")]

fn big(x) { x > 1 } [[1, 2].index_of("big"), ["a", "b"].index_of("b"), ["a", "b"].index_of("b", 1)]

fn f(x) { "one" } fn f(x, i) { "two" } [1].map(Fn("f"))

fn f() { "none" } fn f(x) { "one" } [1].map(Fn("f"))

fn add(a, b) { a + b } [[1, 2].map(add.curry(10)), [1, 2].map(add)]

[[-1].map(Fn("abs")), ["a"].map(Fn("to_upper")), [1].map(Fn("to_string")), [[1]].map(Fn("len")), [1, 5].reduce(Fn("max"), 0), [4.0].map(Fn("sqrt"))]

let a = [[1, 2], [3]]; [a.map(Fn("pop")), a]

let m = #{a: 1, b: 2}; [m.map(|k, v| v + 1), m.map(|k| this * 2), m.filter(|k, v| v > 1)]

let m = #{a: 1, b: 2, c: 3}; [m.drain(|k, v| v == 1), m.retain(|k| this == 2), m]

let m = #{a: 1, map: || 5}; m.map()

let n = 0; [[1, 2], [3]].map(|row| row.map(|x| { n += x; n }))

let m = #{xs: [3, 1, 2]}; m.xs.sort(|a, b| a - b); m.xs.retain(|x| x > 1); m

let a = [1]; let n = 5; a.map(n)

let a = [1]; a.zip(1, |a, b| a)

let a = [1]; a.find(|x| true, "x")

let a = [1]; a.seek(|x| true, 0, true)

arity(|x| x, 0, 2)

let r = []; let fs = [|| 1, || 2]; fs.for_each(|| r.push(this.call())); [r, fs.map(|| this.call()), fs.reduce(|s| s + this.call(), 0), #{f: || 3}.map(|k| this.call())]

[#{"call": || 1, call_on: || 2}].map(|| this.len())
