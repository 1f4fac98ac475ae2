fn fib(n) { if n < 2 { n } else { fib(n - 1) + fib(n - 2) } }
fn add(x) { this.push(x); }
fn scale(xs, by) { xs.map(|x| x * by) }
fn counter() { let n = 0; || { n += 1; n } }
let xs = [];
xs.add(fib(5));
kb::put("xs", scale(xs, 2));
