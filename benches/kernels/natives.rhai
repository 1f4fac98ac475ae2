// `blend` is registered from Rust.
let total = 0;
for i in 0..100000 { total = blend(total, i); }
total
