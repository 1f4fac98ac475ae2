let 1a = 1;

let a = 1 let b = 2

const A = 1; A = 2

1 = 2

f() = 2

let a = [1]; a.pop() = 2

break;

continue;

loop { let f = || { break; }; }

fn f() { fn g() { } }

{ fn g() { } }

fn f(a, a) { }

fn f() { } fn f() { }

#{a: 1, a: 2}

"unterminated

`unterminated ${1

'ab'

"\q"

let var = 1;

let this = 1;

if 1 { }

if true 1

switch 1 { _ => 1, 2 => 2 }

let a = 1; switch 1 { a => 1 }

switch 1 { 1..2 => 1, 5 => 2 }

for (a, a) in [] { }

try { }

{ export let a = 1; }

[1, 2]["a"]

let a = 1; a++

let a = 1; a === 1

(1, 2)

let a = [1]; { a }.push(2); a

this

let m = #{call: || 1};

for i in 2.. { }

for j in { 0..2 } { }
