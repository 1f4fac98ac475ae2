// Edit distance, by dynamic programming.
let a = [];
let b = [];
for i in 0..250 { a.push(i * 7 % 13); b.push(i * 5 % 11); }
let row = [];
for j in 0..=b.len() { row.push(j); }
for i in 0..a.len() {
    let diagonal = row[0];
    row[0] = i + 1;
    for j in 0..b.len() {
        let cost = if a[i] == b[j] { 0 } else { 1 };
        let best = min(diagonal + cost, min(row[j], row[j + 1]) + 1);
        diagonal = row[j + 1];
        row[j + 1] = best;
    }
}
row[-1]
