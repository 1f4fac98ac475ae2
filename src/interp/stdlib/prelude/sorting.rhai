// Sorting with a comparator. It is a powersort that compares the same pairs as Rhai's, in the same
// order, so a comparator that prints, fails or contradicts itself has the same effect here.

/// updates, by name: array.sort(closure)
/// Sorts by a comparator: `|a, b| a - b`, or `|a, b| a < b`.
fn "array".sort(f) { this = this.order(f); }

/// reads: array.order(closure)
/// A copy, sorted by a comparator.
fn "array".order(f) {
    let items = this;
    let len = items.len();
    if len < 2 { return items; }
    let sorted = sort_by_part(items, f);
    if sorted != () { return sorted; }
    // The sorted runs before `run`, each with the depth of the boundary that ends it.
    let waiting = [];
    let run = items.sorted_run(f, 0);
    let end = run.len();
    while end < len {
        let next = items.sorted_run(f, end);
        // How often the array must be halved to part the middles of the two runs.
        let depth = 0;
        let left_middle = 2 * end - run.len();
        let right_middle = 2 * end + next.len();
        while (left_middle << depth) / len == (right_middle << depth) / len { depth += 1; }
        while !waiting.is_empty() && waiting[-1].depth > depth {
            run = waiting.pop().run.merge_runs(f, run);
        }
        waiting.push(#{run: run, depth: depth});
        end += next.len();
        run = next;
    }
    while !waiting.is_empty() { run = waiting.pop().run.merge_runs(f, run); }
    run
}

// The items from `start` on that already rise or fall, but at least 16, in order.
private fn "array".sorted_run(f, start) {
    let len = this.len();
    if start + 1 == len { return [this[start]]; }
    let verdict = f.call(this[start + 1], this[start]);
    doubt_comparator(verdict);
    let falls = goes_before(verdict);
    let end = start + 2;
    while end < len && goes_before(f.call(this[end], this[end - 1])) == falls { end += 1; }
    let run = this.extract(start, end - start);
    if falls { run.reverse(); }
    for i in end..min(start + 16, len) {
        let item = this[i];
        let low = 0;
        let high = i - start;
        while low < high {
            let middle = (low + high) / 2;
            if goes_before(f.call(item, run[middle])) { high = middle; } else { low = middle + 1; }
        }
        run.insert(low, item);
    }
    run
}

private fn "array".merge_runs(f, right) {
    let left = this;
    if !goes_before(f.call(right[0], left[-1])) { return left + right; }
    let merged = [];
    let i = 0;
    let j = 0;
    let lefts = left.len();
    let rights = right.len();
    // How many items in a row each side gave. After seven, it pays to search for longer stretches.
    let left_stretch = 0;
    let right_stretch = 0;
    while i < lefts && j < rights {
        if left_stretch >= 7 || right_stretch >= 7 {
            left_stretch = left.stretch_before(f, i, right[j], false);
            merged += left.extract(i, left_stretch);
            i += left_stretch;
            if i == lefts { break; }
            merged.push(right[j]);
            j += 1;
            right_stretch = right.stretch_before(f, j, left[i], true);
            merged += right.extract(j, right_stretch);
            j += right_stretch;
            merged.push(left[i]);
            i += 1;
            if left_stretch < 7 && right_stretch < 7 {
                left_stretch = 0;
                right_stretch = 0;
            }
        } else if goes_before(f.call(right[j], left[i])) {
            merged.push(right[j]);
            j += 1;
            left_stretch = 0;
            right_stretch += 1;
        } else {
            merged.push(left[i]);
            i += 1;
            left_stretch += 1;
            right_stretch = 0;
        }
    }
    merged += left.extract(i);
    merged += right.extract(j);
    merged
}

// How many items from `start` on belong before `rival`, the next item of the other run. The search
// doubles its reach until it overshoots, and then bisects.
private fn "array".stretch_before(f, start, rival, is_right) {
    let low = 0;
    let high = this.len() - start;
    let reach = 0;
    while low < high {
        let at = if reach < high { reach } else { (low + high) / 2 };
        let item = this[start + at];
        let belongs = if is_right { goes_before(f.call(item, rival)) } else { !goes_before(f.call(rival, item)) };
        if belongs { low = at + 1; } else { high = at; }
        if belongs && at == reach { reach = 2 * reach + 1; }
    }
    low
}
