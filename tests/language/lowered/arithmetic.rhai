const RATE = 0.5;
let total = 0.0;
for i in 0..10 { total += -i * RATE + 2 ** i; }
let small = total < 10 && total != 0;
`${total} is small: ${small}`
