fn f() { 0 } fn f(a) { 1 } fn f(a, b) { 2 } [f(), f(1), f(1, 2), 1.f(), 1.f(1)]

fn f(a) { a } f()

fn f(a) { a } 1.f()

print(later()); fn later() { 1 }

fn even(n) { n == 0 || odd(n - 1) } fn odd(n) { n != 0 && even(n - 1) } even(9)

fn f() { } f()

fn f() { let a = 1; } f()

private fn f() { 1 } f()

fn f() { this } f()

fn f() { this += 1; this } [1.f(), (1 + 1).f().f()]

fn f() { g() } fn g() { this } 1.f()

fn f() { this.g(); this.g(); } fn g() { this *= 2; } let a = 1; a.f(); a

fn f() { this = [this]; } let m = #{a: 1}; m.a.f(); m.a[0].f(); m

fn f() { this = 1; } let m = #{}; m.a.f(); m

fn f(x) { this.push(x); x.push(0); x } let a = [1]; [a.f(a), a]

fn f() { let old = this; this.push(1); old } let a = []; [a.f(), a]

fn f() { push(this, 1); } let a = []; a.f(); a

fn f() { for x in this { this.push(x); } } let a = [1, 2]; a.f(); a

fn f() { [1].map(|x| this) } 5.f()

fn f(n) { if n > 0 { this.push(n); this.f(n - 1); } } let a = []; a.f(3); a

fn int.f() { "int" } fn float.f() { "float" } fn string.f() { "string" } fn f() { "any" } [1.f(), 1.0.f(), "".f(), [].f(), f()]

fn array.f() { 1 } fn map.f() { 2 } fn "()".f() { 3 } fn bool.f() { 4 } fn char.f() { 5 } fn blob.f() { 6 } let u; [[].f(), #{}.f(), u.f(), true.f(), 'a'.f(), blob().f()]

fn int.f() { 1 } "a".f()

fn int.f() { 1 } f()

fn int.f() { this + 1 } 1.call(Fn("f"))

fn range.f() { 1 } fn "Fn".f() { 2 } [(1..2).f(), (|| 1).f()]

fn len(a) { "mine" } fn push(x) { "pushed" } let a = [1]; [len(a), a.len(), a.len, a.push(1), a]

fn len() { 0 } fn push(x) { } fn min(a, b) { 9 } [[1, 2].map(|x| x), [2, 1].order(|a, b| a - b)]

fn to_string() { "mine" } fn to_string(x) { "also" } print(1); [`${1}`, 1.to_string(), "" + 1]

fn contains(x) { true } 5 in [1]

fn contains(a, x) { "mine" } 5 in [1]

fn exit(x) { x + 1 } exit(1)

fn f(a) { } fn int.g() { } [is_def_fn("f", 1), is_def_fn("f", 0), is_def_fn("len", 1), is_def_fn("f", -1), is_def_fn("int", "g", 0), is_def_fn("i64", "g", 0), is_def_fn("g", 0)]

fn f(a, b) { } get_fn_metadata_list()

private fn f(a) { } fn f() { } fn g() { } [get_fn_metadata_list("f", 1), get_fn_metadata_list("f").len(), get_fn_metadata_list("h")]

fn f(a, b) { a - b } [Fn("f").call(3, 1), call(Fn("f"), 3, 1), f.call(3, 1), f.curry(5).call(1), curry(f, 5, 2).call(), f.curry().call(1, 1)]

fn f(a) { 1 } fn f(a, b) { 2 } [Fn("f").call(0), Fn("f").call(0, 0), f.call(0), f.call(0, 0)]

let p = Fn("missing"); [p.name, p.is_anonymous, type_of(p), (|| 1).is_anonymous]

Fn("missing").call()

let name = "fn"; Fn(name)

let name = "+"; Fn(name).call(1, 2)

let name = 1; Fn(name)

let name = "print"; Fn(name).call(1)

let name = "type_of"; Fn(name).call(1)

let name = "call"; Fn(name)

[Fn("len").call([1]), [1].call(Fn("len")), Fn("max").curry(1).call(2)]

let a = [1]; a.call(Fn("push"), 2); Fn("push").call(a, 3); a

fn f(x) { this += x; } let a = 1; a.call(f, 2); a.call(f.curry(4)); a

let p = Fn("f"); [p.to_string(), `${p}`, [p].to_string(), p.to_debug(), "" + p]

print(Fn("f")); debug(Fn("f")); print(#{p: Fn("f").curry(1)});

let m = #{n: 1, up: |by| this.n += by, get: || this.n}; m.up(2); [m.get(), m.n]

fn get() { this.n } let m = #{n: 1, read: Fn("get"), get: 5}; [m.read(), m.get()]

let m = #{len: || 7, size: Fn("len"), put: Fn("set").curry("k")}; m.put(1); [m.len(), m.size(), m.k]

let m = #{f: |x| x}; m.f()

let m = #{f: || this}; m.f.call()

let m = #{f: || 1}; [m["f"].call(), call(m.f)]

let a = [#{n: 1, up: || this.n += 1}]; a[0].up(); a[0].n

let f = |x| x; f(1)

let f = |x| x; f.call(1, 2)

let n = 1; n.curry(2)

let f = |x| x; curry(f)

let f = |g| g.call(); f.call(|| 4)

[type_of(1), 1.0.type_of(), type_of(""), type_of('a'), type_of(()), type_of([]), type_of(#{}), type_of(blob()), type_of(true)]

[type_of(range(0, 4, 2)), type_of(range(0.0, 1.0, 0.5)), type_of("a".chars()), type_of(1.bits())]

let m = #{"call": || 1, "curry": || 2}; m.call(|| 3)

let m = #{"type_of": || 1, to_string: || "m"}; [m.type_of(), m.to_string()]

fn abs(x) { 0 } [abs(-1), (-1).abs()]
