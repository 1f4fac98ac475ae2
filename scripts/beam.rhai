// Beam search over any program that pauses at its choices, here a courier's round.
//
//     manyworlds run scripts/beam.rhai

// `program` calls `savepoint("choose", #{options, cost})` for each choice, and gives its final cost.
// The cheapest `width` ways go on each time, and the best one's world is merged.
fn beam_search(program, width) {
    let first = world::fork();
    let beam = [#{world: first, at: first.start(program)}];
    let cost = |way| if way.at.status == "done" { way.at.value } else { way.at.payload.cost };
    while beam.some(|way| way.at.status == "paused") {
        let next = beam.filter(|way| way.at.status == "done");
        for way in beam.filter(|way| way.at.status == "paused") {
            for option in way.at.payload.options {
                let copy = way.world.copy();
                next.push(#{world: copy, at: copy.resume(option)});
            }
            way.world.discard();
        }
        next.sort(|a, b| cost.call(a) - cost.call(b));
        for loser in next.split(width) { loser.world.discard(); }
        beam = next;
    }
    beam[0].world.merge(); // which discards the other copies
    beam[0].at.value
}

// The round is ordinary code. It never learns that it is being copied.
let places = #{depot: [0, 0], bank: [1, 1], cafe: [-2, 0], docks: [7, 1], mill: [3, 5], park: [-1, 6], zoo: [4, -2]};
let distance = |a, b| hypot(1.0 * (places[a][0] - places[b][0]), 1.0 * (places[a][1] - places[b][1]));
let deliver = || {
    let here = "depot";
    let km = 0.0;
    let left = places.keys().filter(|place| place != here);
    while !left.is_empty() {
        let stop = savepoint("choose", #{options: left, cost: km});
        km += distance.call(here, stop);
        here = stop;
        left.retain(|place| place != stop);
        log::append(stop);
    }
    km + distance.call(here, "depot")
};

[1, 5, 50].map(|width| {
    let trial = world::fork();
    let best = trial.run(|| #{km: round(beam_search(deliver, width), 2), stops: log::entries()});
    trial.discard();
    print(`width ${width}: ${best.km} km by ${best.stops.join(", ")}`);
    best.km
})
