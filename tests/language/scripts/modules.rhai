import "counter" as c; [c::LIMIT, c::items, c::shown, c::next(1)]

import "counter" as c; c::hidden

import "counter" as c; c::STEP

import "counter" as c; c::helper(1)

import "counter" as c; next(1)

import "counter" as c; c::items.push(4)

import "counter" as c; let mine = c::items; mine.push(4); [mine, c::items, c::items.len(), c::items[0]]

import "counter" as c; c::add.call(1)

import "counter" as c; fn helper(n) { 0 } const STEP = 100; c::next(1)

import "counter" as c; let n = 5; c::apply(|x| x + n, 1)

import "counter" as c; fn mine(x) { x * 3 } [c::apply(Fn("mine"), 1), c::apply(mine, 2)]

import "counter" as c; c::closure(1).call(2)

import "counter" as c; c::mapped([1, 2])

import "counter" as c; let a = [1]; [c::grow(a), a]

import "counter" as c; fn defined_by_importer() { 7 } c::outer()

import "counter" as c; let r; try { c::fails() } catch (e) { r = e; } r

import "counter" as c; 2.doubled()

import "counter" as c; fn f() { c::next(2) + c::LIMIT } f()

import "counter" as c; [1].map(|x| c::next(x))

fn f() { import "lib/geo" as g; g::area(2) } [f(), f()]

fn f() { import "counter" as c; 1 } f(); c::LIMIT

fn g() { c::LIMIT } fn f() { import "counter" as c; g() } f()

{ import "counter" as c; print(c::LIMIT); } c::LIMIT

let r = []; for path in ["other", "lib/geo"] { import path as m; r.push(m::name()); } r

import "lib/" + "geo" as geo; [geo::area(geo::SIDES), geo::stepped(1), geo::counter::LIMIT, geo::counter::next(0)]

import "lib/geo" as geo; fn name() { "main" } [geo::calls_name(), name()]

import "lib/geo" as geo; counter::LIMIT

import "other" as o; o::early

import "other" as o; o::late

import "other"; 1

import "missing" as m; 1

let r = 0; try { import "missing" as m; } catch { r = 1; } r

let r = 0; try { import "throws" as m; } catch { r = 1; } r

let r = 0; try { import "broken" as m; } catch { r = 1; } r

let n = 1; import n as m;

nowhere::f()

nowhere::X

import "counter" as units; units::LIMIT

import "counter" as kb; kb::next(1)

{ import "counter" as c; print(2.doubled()); } 2.doubled()

import "counter" as c; fn doubled() { 0 } fn f() { 3.doubled() } [f(), "a".doubled()]

import "lib/geo" as geo; 2.doubled()

import "exits" as m; [m::A, 5]

fn f() { import "exits" as m; m::A + 1 } [f(), 5]

import "exits" as m; m::leave(); 5
