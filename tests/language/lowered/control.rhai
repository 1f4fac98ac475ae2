let n = 0;
while n < 9 {
    n += 1;
    if n % 2 == 0 { continue; }
    let kind = switch n { 1 | 3 => "low", 4..8 if n > 5 => "high", _ => "other" };
    try { throw kind; } catch (e) { if e == "high" { break; } }
}
for (item, at) in [5, 6] { n += item * at; }
n
