let a = 1; let f = || a; a = 2; f.call()

let a = 1; let f = || a += 1; f.call(); f.call(); a

let a = 1; let f = || a; let a = 2; [f.call(), a]

let a = 1; let f = || a; let b = a; b += 1; [f.call(), b]

let a = 1; let f = |a| a += 1; f.call(5); a

let a = 1; let f = || { let a = a + 1; a }; [f.call(), a]

let fs = []; for i in 0..3 { fs.push(|| i); } fs.map(|f| f.call())

let fs = []; for i in 0..3 { let j = i; fs.push(|| j); } fs.map(|f| f.call())

let fs = []; for (x, i) in [5, 6] { fs.push(|| [x, i]); } fs.map(|f| f.call())

let fs = []; for n in 0..2 { for i in 0..n + 1 { fs.push(|| i); } } fs.map(|f| f.call())

let fs = []; let i = 0; while i < 3 { let j = i; i += 1; fs.push(|| [i, j]); if j == 1 { continue; } } fs.map(|f| f.call())

let fs = []; for i in 0..2 { loop { let j = i; fs.push(|| j); break; } let k = 9; } fs.map(|f| f.call())

fn counter() { let n = 0; || { n += 1; n } } let a = counter(); let b = counter(); let c = a; [a.call(), c.call(), b.call()]

fn pair(n) { [|| n += 1, || n] } let p = pair(5); p[0].call(); p[1].call()

let add = |a| |b| |c| a + b + c; add.call(1).call(2).call(3)

let a = 1; let f = || || a += 1; f.call().call(); a

let fact; fact = |n| if n < 2 { 1 } else { n * call(fact, n - 1) }; call(fact, 5)

let a = [1]; let f = || a.push(2); f.call(); let g = f; g.call(); a

let m = #{xs: [1]}; let f = || m.xs[0] += 1; f.call(); m.xs.push(5); f.call(); m

let a = 1; let f = || a; fn g(x) { x += 1; x } [g(a), f.call()]

let a = 1; let f = || a; fn g() { this += 1; } a.g(); f.call()

let a = 1; let f = || a; let g = |x| x += 1; g.call(a); a

let a = 1; let f = || a; let g = |x| x += 1; call(g, a); a

let a = 1; let f = || a; fn g(x) { x += 1; } call(Fn("g"), a); a

let a = 1; let f = || a; let g = curry(|x| x, a); let h = (|x| x).curry(a); a = 2; [g.call(), h.call()]

let a = 1; let f = || a; let g = curry(Fn("abs"), a); a = -2; g.call()

let a = 1; let f = || a; let all = [a]; let m = #{a: a}; a = 2; [all, m]

let a = 1; let f = || a; let b = f.call(); b += 1; a

let a = [1]; let f = || a; f.call().push(2); a

let a = 1; let f = |x, y| a + x + y; f.curry(10).curry(100).call()

let f = || missing; 1

fn f() { || missing } f(); 1

fn g(x) { x + 1 } let f = || g(1); f.call()

fn g(x) { x + 1 } let f = || g.call(1); f.call()

fn g(x) { x + 1 } fn h() { [[1]].map(|xs| xs.map(g)) } h()

let f = || { return 1; 2 }; [f.call(), 3]

let f = || 1; f == f

let f = || 1; [f == 1, f != (), [f].len()]

let a = 1; let b = 2; let f = || a; let g = || b; [f.call(), g.call(), (|| a).call()]

let a = 1; let b = 2; [(|| [a, b]).call(), (|| [b, a]).call(), (|a| [a, b]).call(7)]

let keep = []; for i in 0..3000 { let n = [i]; let f = || n; if i % 1000 == 0 { keep.push(f); } } keep.map(|f| f.call())

let s = "a"; let f = || s += "b"; f.call(); s = s + "c"; s[0] = 'z'; f.call(); s

let n = 0; let r = for i in 0..3 { let f = || i += 10; f.call(); n += i; }; n

let a = 1; let f = || take(a); [f.call(), a]

let a = 1; let f = || a.take(); [f.call(), a]
