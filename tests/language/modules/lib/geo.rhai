import "counter" as counter;
export const SIDES = 4;

fn area(side) { side * side }
fn stepped(n) { counter::next(n) }
fn name() { "geo" }
fn calls_name() { name() }
