// The functions with a callback that Rhai lacks, or that do more here. Most get all their keys first,
// which is where they can pause, and leave the rest to a private builtin.

private fn "array".keys_by(f) {
    let keys = project(this, f);
    if keys != () { return keys; }
    if arity(f, 0, 2) != 1 { return this.map(f); }
    keys = [];
    for item in this { keys.push(f.call(item)); }
    keys
}

/// updates: array.sort_by(closure)
/// Sorts stably by the key that `|item|` gives, smallest first. An array as key compares item by item, as in `|r| [r.team, -r.score]`. `|a, b|` is a comparator.
fn "array".sort_by(f) { this = this.order_by(f); }

/// reads: array.order_by(closure)
/// A copy, sorted as by `sort_by`.
fn "array".order_by(f) {
    if arity(f, 0, 2) == 2 { return this.order(f); }
    let items = this;
    order_by_keys(items, items.keys_by(f))
}

/// reads: array.group_by(closure)
/// A map from the text of each key that `closure` gives to the array of its items.
fn "array".group_by(f) {
    let items = this;
    group_by_part(items, f) ?? group_by_keys(items, items.keys_by(f))
}

/// reads: array.count_by(closure)
/// A map from the text of each key that `closure` gives to its frequency.
fn "array".count_by(f) { count_keys(this.keys_by(f)) }

/// reads: array.flat_map(closure)
/// The items of the arrays that `closure` gives, one after another.
fn "array".flat_map(f) { flatten(this.map(f)) }

/// reads: range.map(closure)
/// An array of what `closure` gives for each number of a range.
fn "range".map(f) { to_array(this).map(f) }

/// reads: range.filter(closure)
/// An array of the numbers of a range for which `closure` gives `true`.
fn "range".filter(f) {
    if arity(f, 0, 2) != 1 { return to_array(this).filter(f); }
    // The range may be far longer than an array could be.
    let kept = [];
    let verdict;
    for item in this {
        verdict = f.call(item);
        if verdict == true { kept.push(item); }
    }
    if kept.is_empty() { doubt_test(verdict); }
    kept
}

/// reads: re::replace(pattern, text, closure)
/// A copy with every match of a regex replaced by what `closure` gives for the match's map.
fn "string".replace_matches(text, f) { fill_matches(this, text, find_matches(this, text).map(f)) }

/// reads: array.max_by(closure)
/// The item for which `closure` gives the most. It may instead compare two items.
fn "array".max_by(f) { this.extreme(f, true) }

/// reads: array.min_by(closure)
/// The item for which `closure` gives the least. It may instead compare two items.
fn "array".min_by(f) { this.extreme(f, false) }

// `f` gives an item's key, or compares two items as it would for `sort`. The first of equals wins.
private fn "array".extreme(f, largest) {
    if this.is_empty() { return; }
    if arity(f, 0, 2) < 2 { return this[position_of_extreme(this.keys_by(f), largest)]; }
    let best = this[0];
    for item in this.extract(1) {
        if goes_before(if largest { f.call(best, item) } else { f.call(item, best) }) { best = item; }
    }
    best
}

/// reads: Posterior.map(closure)
/// The posterior of what `closure` gives for each value.
fn "Posterior".map(f) {
    let values = this.values.map(f);
    // The replicas come from other runs, for which `f` need not be meant.
    let replicas = [];
    try { replicas = this.replicas.map(f); } catch {}
    with_property(with_property(this, "replicas", replicas), "values", values)
}
