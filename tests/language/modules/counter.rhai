const STEP = 2;
let hidden = 1;
export const LIMIT = 10;
export let items = [1, 2];
export hidden as shown;
export let add = |x| x + hidden;
items.push(3);

fn next(n) { helper(n) + global::STEP }
private fn helper(n) { n * 10 }
fn apply(f, x) { f.call(x) }
fn pointer() { Fn("helper") }
fn closure(n) { |x| helper(x) + n }
fn grow(xs) { xs.push(0); xs }
fn outer() { defined_by_importer() }
fn mapped(xs) { xs.map(|x| helper(x)) }
fn fails() { throw "from counter"; }
fn int.doubled() { this * 2 }
