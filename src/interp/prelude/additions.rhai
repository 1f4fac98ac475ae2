// The functions with a callback that Rhai lacks.

/// reads: array.max_by(closure)
/// The item for which `closure` gives the most. It may instead compare two items.
fn "array".max_by(f) { this.extreme(f, true) }

/// reads: array.min_by(closure)
/// The item for which `closure` gives the least. It may instead compare two items.
fn "array".min_by(f) { this.extreme(f, false) }

// `f` gives an item's key, or compares two items as it would for `sort`. The first of equals wins.
private fn "array".extreme(f, largest) {
    if this.is_empty() { return; }
    if arity(f, 0, 2) < 2 { return this[position_of_extreme(this.map(f), largest)]; }
    let best = this[0];
    for item in this.extract(1) {
        if goes_before(if largest { f.call(best, item) } else { f.call(item, best) }) { best = item; }
    }
    best
}

/// reads: Posterior.map(closure)
/// The posterior of what `closure` gives for each value.
fn "Posterior".map(f) { with_property(this, "values", this.values.map(f)) }
