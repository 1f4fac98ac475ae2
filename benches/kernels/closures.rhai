// Closures that capture, in chains of callbacks and as a comparator.
let calls = 0;
let numbers = [];
for i in 0..2000 { numbers.push(i * 7919 % 2003); }
let total = 0;
for scale in 1..=100 {
    let scaled = numbers.map(|n| { calls += 1; n * scale });
    total += scaled.filter(|n| n % 3 != 0).reduce(|sum, n| sum + n, 0);
    if scale % 5 == 0 {
        scaled.sort(|a, b| a % 1000 - b % 1000);
        total += scaled[1000] % 1000;
    }
}
total + calls
