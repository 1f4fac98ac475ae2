let a = 1; { let a = 2; a += 1; } a

let a = 1; let a = a + 1; let a = [a]; a

let a = 1; { a = 2; let a = a * 5; print(a); } a

{ let a = 1; } a

let a; a

let a = { let a = 2; a * 2 }; a

let a = 1; if true { let a = 2; } else { let a = 3; } a

let i = 9; for i in 0..3 { i += 10; print(i); } i

for i in 0..2 { let x; print(x); x = i; }

let e = 1; try { throw 2; } catch (e) { e += 1; } e

let a = 1; fn f() { a } f()

fn f(a) { a += 1; let a = a * 2; a } let a = 1; [f(a), a]

const A = 1; let A = 2; A += 1; A

let A = 1; const A = 2; A

const A = 1; { let A = 2; A = 3; print(A); } A

const A = [1]; A.push(2)

const A = [1]; push(A, 2); A

const A = [1]; let b = A; b.push(2); b[0] = 5; [A, b]

const A = #{xs: [1]}; A.xs.push(2); A

const A = #{xs: [1]}; let b = A.xs; b.push(2); b

const A = [[1]]; for row in A { row.push(2); print(row); } A

const A = [1]; fn f(a) { a.push(2); a[0] = 3; a } [f(A), A]

const A = 1; fn f() { this = 2; } A.f(); A

const A = [1]; fn f() { this.push(2); } A.f(); A

const A = #{n: 1}; fn f() { this.n = 2; } A.f(); A

const A = #{n: 1}; fn f() { this.n + 1 } A.f()

const A = [[1]]; fn f() { this[0] = 2; } A[0].f(); A

const A = [1]; fn f() { push(this, 2); this } A.f()

const A = [3, 1]; A.sort(|a, b| a - b); A

const A = [3, 1]; [A.map(|x| x + 1), A.len(), A.contains(1), A.order(), A.reduce(|s, x| s + x, 0)]

const S = " a "; S.trim(); S

const S = "ab"; [S.to_upper(), S.len, S[0], S.split(""), S.contains('a'), S.index_of("b")]

const K = 2; fn f() { global::K * 2 } f()

fn f() { global::K } let r = []; try { f() } catch { r.push("early") } const K = 1; r.push(f()); const K = 2; r + [f()]

fn f() { global::K } { const K = 1; f() }

let k = 1; fn f() { global::k } f()

const K = [1]; fn f() { global::K.push(2); } f()

const K = [1]; fn f() { let k = global::K; k.push(2); k } f()

const K = 1; let f = || K + 1; f.call()

const K = [1]; let f = || K.push(2); f.call(); K

const K = 1; let f = || { K = 2; }; f.call(); K

let a = 1; [is_def_var("a"), is_def_var("b"), { let b; is_def_var("b") }, is_def_var("b")]

let a = 1; fn f(p) { [is_def_var("a"), is_def_var("p")] } f(1)

let r = is_def_var("late"); let late = 1; r

let a = 1; let b = 2; (|| a > 0 && is_def_var("a") && !is_def_var("b")).call()

fn f() { 1 } let f = 2; [f, f()]

fn f() { 1 } let r = f; let f = 2; [r.call(), f]

fn f() { 1 } f = 2

missing += 1

let x = x;

export let a = 1; export const B = 2; export a as c; a + B

let a = 1;

1; 2;

{ 1; }

{ let a = 1; }

;;

const A = [1]; A[0] = 2

const A = #{b: 1}; A.b += 2

const A = [1, 1]; try { A.dedup(|a, b| { print(a); true }); } catch { print("no") }
