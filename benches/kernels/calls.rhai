fn ackermann(m, n) {
    if m == 0 { n + 1 } else if n == 0 { ackermann(m - 1, 1) } else { ackermann(m - 1, ackermann(m, n - 1)) }
}
let total = 0;
for round in 0..100 { total += ackermann(2, 20); }
total
