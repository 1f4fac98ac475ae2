// The points of a grid that lie in the Mandelbrot set.
let inside = 0;
for row in 0..300 {
    for column in 0..300 {
        let cx = column / 100.0 - 2.0;
        let cy = row / 100.0 - 1.5;
        let x = 0.0;
        let y = 0.0;
        let turns = 0;
        while turns < 100 && x ** 2 + y ** 2 < 4.0 {
            let next = x * x - y * y + cx;
            y = 2.0 * x * y + cy;
            x = next;
            turns += 1;
        }
        inside += (turns / 100.0).to_int();
    }
}
inside
