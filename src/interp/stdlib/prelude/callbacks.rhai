// The standard functions that take a callback. They run on the machine, so a callback can pause
// and be forked. A call comes here if its receiver has the right type and its argument `f` is a
// function.
//
// As in Rhai, a callback takes the item as `this`, as an argument, or as an argument followed by
// its index. `arity(f, low, high)` tells how many arguments `f` takes. Any result other than
// `true` counts as false, and `doubt_test` warns of it. `item.call_on(f)` is `item.call(f)`, also
// where the item is a function.

// The bottom frame of a computation that starts with a call.
fn enter(f) { f.call() }
fn enter(f, a) { f.call(a) }
fn enter(f, a, b) { f.call(a, b) }

private fn "array".visit(f, form, i) {
    if form == 0 { this[i].call_on(f) } else { f.call(this[i], i) }
}

private fn "array".fold(f, form, total, i) {
    if form == 1 { this[i].call_on(f, total) } else { f.call(total, this[i], i) }
}

/// writes: array.for_each(closure)
/// Calls `closure` with each item as `this`. A parameter gets the index, not the item.
fn "array".for_each(f) {
    if !is_script(f) { this.map(f); return; }
    let form = arity(f, 0, 1);
    for i in 0..this.len() {
        if form == 0 { this[i].call_on(f); } else { this[i].call_on(f, i); }
    }
}

/// reads, by name: array.map(closure)
/// An array of what `|item|` or `|item, index|` gives for each item.
fn "array".map(f) {
    let form = arity(f, 0, 2);
    let mapped = [];
    if form == 1 {
        for item in this { mapped.push(f.call(item)); }
        return mapped;
    }
    for (item, i) in this {
        mapped.push(if form == 2 { f.call(item, i) } else { this[i].call_on(f) });
    }
    mapped
}

/// reads, by name: array.filter(closure)
/// The items for which `closure` gives `true`.
fn "array".filter(f) {
    let form = arity(f, 0, 2);
    let kept = [];
    let verdict;
    if form == 1 {
        for item in this {
            verdict = f.call(item);
            if verdict == true { kept.push(item); }
        }
    } else {
        for (item, i) in this {
            verdict = if form == 2 { f.call(item, i) } else { this[i].call_on(f) };
            if verdict == true { kept.push(this[i]); }
        }
    }
    if kept.is_empty() { doubt_test(verdict); }
    kept
}

// The index of the first item from `start` on for which `f` gives `wanted`, or -1.
private fn "array".seek(f, start, wanted) {
    let form = arity(f, 0, 2);
    let verdict;
    let found = for i in if start < 0 { max(this.len() + start, 0) } else { start }..this.len() {
        verdict = if form == 1 { f.call(this[i]) } else { this.visit(f, form, i) };
        if (verdict == true) == wanted { break i; }
    };
    doubt_test(verdict);
    found ?? -1
}

/// reads: array.index_of(closure, start?)
/// The index of the first item for which `closure` gives `true`, or -1.
fn "array".index_of(f) { this.seek(f, 0, true) }
fn "array".index_of(f, start) { this.seek(f, start, true) }

/// reads, by name: array.some(closure)
/// Whether `closure` gives `true` for any item.
fn "array".some(f) { this.seek(f, 0, true) >= 0 }

/// reads, by name: array.all(closure)
/// Whether `closure` gives `true` for every item.
fn "array".all(f) { this.seek(f, 0, false) < 0 }

/// reads: array.find(closure, start?)
/// The first item for which `closure` gives `true`, or `()`.
fn "array".find(f) { this.find(f, 0) }

fn "array".find(f, start) {
    let i = this.seek(f, start, true);
    if i >= 0 { this[i] }
}

/// reads: array.find_map(closure, start?)
/// The first result of `closure` that is not `()`.
fn "array".find_map(f) { this.find_map(f, 0) }

fn "array".find_map(f, start) {
    let form = arity(f, 0, 2);
    for i in if start < 0 { max(this.len() + start, 0) } else { start }..this.len() {
        let found = if form == 1 { f.call(this[i]) } else { this.visit(f, form, i) };
        if found != () { return found; }
    }
}

/// reads, by name: array.reduce(closure, start?)
/// Folds the items with `|total, item|`. Without `start`, the first total is `()`.
fn "array".reduce(f) { this.reduce(f, ()) }

fn "array".reduce(f, total) {
    let form = arity(f, 1, 3);
    if form == 2 {
        for item in this { total = f.call(total, item); }
    } else {
        for i in 0..this.len() { total = this.fold(f, form, take(total), i); }
    }
    total
}

/// reads, by name: array.reduce_rev(closure, start?)
/// Like `reduce`, from the last item to the first.
fn "array".reduce_rev(f) { this.reduce_rev(f, ()) }

fn "array".reduce_rev(f, total) {
    let form = arity(f, 1, 3);
    for i in range(this.len() - 1, -1, -1) {
        total = if form == 2 { f.call(total, this[i]) } else { this.fold(f, form, take(total), i) };
    }
    total
}

/// reads: array.zip(other, closure)
/// What `|a, b|` gives for the items of two arrays, as far as the shorter goes.
fn "array".zip(other, f) {
    if type_of(other) != "array" { other.zip(); }
    let indexed = is_script(f) && arity(f, 2, 3) == 3;
    let zipped = [];
    for i in 0..min(this.len(), other.len()) {
        zipped.push(if indexed { f.call(this[i], other[i], i) } else { f.call(this[i], other[i]) });
    }
    zipped
}

// Removes the items for which `f` gives `removes`, and gives them.
private fn "array".sift(f, removes) {
    let form = arity(f, 0, 2);
    let kept = [];
    let removed = [];
    let verdict;
    try {
        for (item, i) in this {
            verdict = if form == 1 { f.call(item) } else if form == 2 { f.call(item, i) } else { this[i].call_on(f) };
            if form == 0 { item = this[i]; }
            if (verdict == true) == removes { removed.push(item); } else { kept.push(item); }
        }
    } catch {
        this = kept + this.extract(kept.len() + removed.len());
        throw;
    }
    doubt_test(verdict);
    this = kept;
    removed
}

/// writes, by name: array.drain(closure)
/// Removes the items for which `closure` gives `true`, and gives them.
fn "array".drain(f) { this.sift(f, true) }

/// writes, by name: array.retain(closure)
/// Keeps the items for which `closure` gives `true`, and gives the others.
fn "array".retain(f) { this.sift(f, false) }

/// updates, by name: array.dedup(closure)
/// Drops an item if `|before, item|` gives `true` for it and its neighbour.
fn "array".dedup(f) {
    let kept = [];
    for item in this {
        let same = false;
        try { same = !kept.is_empty() && f.call(kept[-1], item) == true; } catch {}
        if !same { kept.push(item); }
    }
    this = kept;
}

// A map's callback takes the key, and the value as `this` or as a second argument.
private fn "map".visit(f, key) {
    if arity(f, 1, 2) == 1 { this[key].call_on(f, key) } else { f.call(key, this[key]) }
}

/// reads: map.map(closure)
/// A map of what `|key, value|` gives for each key.
fn "map".map(f) {
    let mapped = #{};
    for key in keys(this) { mapped[key] = visit(this, f, key); }
    mapped
}

/// reads: map.filter(closure)
/// A map of the entries for which `|key, value|` gives `true`.
fn "map".filter(f) {
    let kept = #{};
    for key in keys(this) {
        if visit(this, f, key) == true { kept[key] = this[key]; }
    }
    kept
}

private fn "map".sift(f, removes) {
    let removed = #{};
    for key in keys(this) {
        if (visit(this, f, key) == true) == removes { removed[key] = remove(this, key); }
    }
    removed
}

/// writes: map.drain(closure)
/// Removes the entries for which `|key, value|` gives `true`, and gives them.
fn "map".drain(f) { sift(this, f, true) }

/// writes: map.retain(closure)
/// Keeps the entries for which `|key, value|` gives `true`, and gives the others.
fn "map".retain(f) { sift(this, f, false) }
