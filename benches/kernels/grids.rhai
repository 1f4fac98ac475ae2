// The edit distance of two sequences, in a table of rows.
const SIZE = 900;
fn distance(a, b) {
    let table = [];
    for i in 0..=global::SIZE {
        let row = [];
        row.pad(global::SIZE + 1, i);
        table.push(row);
    }
    for j in 0..=b.len() { table[0][j] = j; }
    for i in 1..=a.len() {
        for j in 1..=b.len() {
            let cost = if a[i - 1] == b[j - 1] { 0 } else { 1 };
            table[i][j] = min(min(table[i - 1][j], table[i][j - 1]) + 1, table[i - 1][j - 1] + cost);
        }
    }
    table[-1][-1]
}
let a = [];
let b = [];
for i in 0..SIZE { a.push(i * i % 7); b.push(i * 5 % 11); }
distance(a, b)
