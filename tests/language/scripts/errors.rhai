throw;

throw #{a: [1]};

let r; try { throw 1; } catch (e) { r = e; } r

let r; try { throw; } catch (e) { r = [e]; } r

try { 1 } catch { 2 }

try { throw 1 } catch { 2 }

try { } catch { 2 }

try { throw 1; } catch { throw; }

try { throw 1; } catch (e) { e = 2; throw; }

try { throw 1; } catch (e) { throw e + 1; }

try { 1 / 0; } catch { throw; }

try { throw 1; } catch { throw (); }

fn again() { throw; } try { throw 7; } catch { again(); }

try { throw 1; } catch { try { throw; } catch (e) { print([e]); } }

try { throw 1; } catch { try { throw 2; } catch { } throw; }

try { throw 1; } catch { try { throw 2; } catch { throw; } }

let r = []; for i in 0..4 { try { if i == 1 { continue; } if i == 2 { throw i; } if i == 3 { break; } r.push(i); } catch (e) { r.push(-e); } } r

for i in 0..3 { try { throw i; } catch (e) { if e == 0 { continue; } break; } } throw;

fn f() { try { return 1; } catch { return 2; } } f()

fn f() { try { throw 1; } catch (e) { return e + 1; } 9 } f()

fn f(n) { if n == 0 { throw "deep"; } f(n - 1) + 1 } let r; try { f(9) } catch (e) { r = e; } r

let a = [1]; try { a.push(2); a[9] = 1; a.push(3); } catch { } a

let a = [1]; fn f() { this.push(2); throw 1; } try { a.f(); } catch { } a

let m = #{a: [[1]]}; fn f() { this.push(2); throw 1; } fn g() { this[0].f(); } try { m.a.g(); } catch { } m

let a = [1, 2, 3]; try { a.for_each(|| { if this == 3 { throw 1; } this *= 2; }); } catch { } a

let a = [1, 2, 3, 4]; try { a.drain(|x| { if x == 3 { throw 1; } x == 1 }); } catch { } a

let a = [3, 1, 2]; try { a.sort(|a, b| throw 1); } catch { } a

let a = [1, 1]; a.dedup(|a, b| throw 1); a

let r; try { [1].map(|x| throw [x]); } catch (e) { r = e; } r

let r; try { 1 / 0 } catch (e) { r = [type_of(e), e.line, e.position, type_of(e.message)]; } r

let n = 9223372036854775807; try { n += 1; } catch { } n

let a = [9223372036854775807]; try { a[0] += 1; } catch { } a

let m = #{}; try { m.a += 1; } catch { } m

let m = #{}; try { m.a.b = 1; } catch { } m

let a = [1]; try { a -= 1; } catch { } a

let x = 1; try { let x = 2; let f = || x; throw 1; } catch { let y = 5; y += 1; print(y); } x

let keep; try { let x = 2; keep = || x; throw 1; } catch (e) { let y = 5; y += e; } let z = 7; keep.call()

let f; try { throw 1; } catch (e) { f = || e; } f.call()

let n = 1; try { throw || n += 1; } catch (e) { e.call(); } n

[1, { try { [2, 3, 1 / 0] } catch { } 4 }, 5]

fn f(a, b) { a + b } f(1, { try { f(2, { throw 1; }) } catch { } 4 })

let r = []; for bad in [|| missing(), || [][0], || "a"[5], || 1[64], || "a".nope, || 1 + true, || parse_int("x"), || 2 ** -1, || 5.call(1)] { try { bad.call(); } catch { r.push(1); } } r

fn f() { try { this } catch { return 1; } } f()

let r = 0; try { Fn("no good") } catch { r = 1; } r

const A = [1]; let r = 0; try { A.push(1) } catch { r = 1; } r

-9223372036854775807 - 2

let n = -9223372036854775807 - 1; -n

let n = -9223372036854775807 - 1; n % -1

1e300.to_int()

fn again() { throw; } let r; try { try { throw 7; } catch { again(); } } catch (e) { r = [e]; } r

let seen = []; for i in 0..6 { try { try { throw i; } catch { seen.push(0); throw; } } catch (e) { seen.push(e); } } seen

fn again(x) { try { if x % 2 == 0 { throw [x]; } x / 0 } catch { x += 1; throw; } } let seen = []; for i in 0..5 { try { again(i); } catch (e) { seen.push(caught(e)); } } seen
