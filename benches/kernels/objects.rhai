// Methods on a map of arrays: union and find.
fn root(at) {
    while this.parent[at] != at {
        this.parent[at] = this.parent[this.parent[at]];
        at = this.parent[at];
    }
    at
}
fn unite(a, b) {
    let a = this.root(a);
    let b = this.root(b);
    if a != b { this.parent[a] = b; this.groups -= 1; }
}
let sets = #{parent: [], groups: 50000};
for i in 0..50000 { sets.parent.push(i); }
let seed = 5;
let total = 0;
for i in 0..400000 {
    seed = seed * 16807 % 2147483647;
    sets.unite(seed % 50000, seed / 50000 % 50000);
    total += sets.groups;
}
total
