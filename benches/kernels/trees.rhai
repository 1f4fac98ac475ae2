// Builds and walks many small trees.
fn grow(depth) { if depth == 0 { #{size: depth + 1} } else { #{left: grow(depth - 1), right: grow(depth - 1)} } }
fn weigh(tree) { if tree.left == () { tree.size } else { 1 + weigh(tree.left) + weigh(tree.right) } }
let total = 0;
for i in 0..60 { total += weigh(grow(12)); }
total
