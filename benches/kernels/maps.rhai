// A walk that remembers the cells that it has visited.
let visits = #{};
let seed = 9;
let x = 0;
let y = 0;
for i in 0..300000 {
    seed = seed * 16807 % 2147483647;
    switch seed / 8 % 4 { 0 => x += 1, 1 => x -= 1, 2 => y += 1, _ => y -= 1 }
    let cell = `${x},${y}`;
    if cell in visits { visits[cell] += 1; } else { visits[cell] = 1; }
}
visits.len()
