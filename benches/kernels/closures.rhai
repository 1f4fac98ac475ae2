let xs = [];
for i in 0..20000 { xs.push(i * 7919 % 10007); }
let scale = 3;
let kept = xs.map(|x| x * scale).filter(|x| x % 2 == 0);
kept.sort(|a, b| b - a);
kept.reduce(|sum, x, i| sum + x * (i % 3), 0)
