// Plans a workshop's day by tree search. The state is all in `kb`, and each branch has its own fork of it.
//
//     manyworlds run scripts/schedule.rhai

// Each job's steps, in order, as a machine and its minutes. A machine does one step at a time.
const JOBS = #{
    bench: [["saw", 30], ["drill", 20], ["paint", 40]],
    chair: [["drill", 40], ["saw", 20], ["paint", 30]],
    shelf: [["saw", 20], ["paint", 20], ["drill", 30]],
    table: [["paint", 10], ["saw", 50], ["drill", 30]],
};
for name in JOBS.keys() { kb::put(`todo/${name}`, JOBS[name]); }

// Books a job's next step, as soon as both the job and the machine are free.
fn book(job) {
    let todo = kb::get(`todo/${job}`);
    let step = todo.shift();
    let from = max(kb::get(`free/${job}`) ?? 0, kb::get(`free/${step[0]}`) ?? 0);
    let to = from + step[1];
    kb::put(`free/${job}`, to);
    kb::put(`free/${step[0]}`, to);
    kb::put(`plan/${step[0]}`, (kb::get(`plan/${step[0]}`) ?? []) + [#{job: job, from: from, to: to}]);
    if todo.is_empty() { kb::delete(`todo/${job}`); } else { kb::put(`todo/${job}`, todo); }
}

fn minutes() { kb::scan("free/").values().max() }

let found = mcts::search(#{
    actions: |state| kb::keys("todo/").map(|key| key.sub_string("todo/".len())),
    transition: |state, job| book(job),
    terminal: |state| kb::keys("todo/").is_empty(),
    reward: |state| -minutes(),
}, (), #{max_simulations: 3000});

// The search has changed nothing here, so replay its best line.
for job in found.best.actions { book(job); }
for machine in ["saw", "drill", "paint"] {
    print(`${machine}: ` + kb::get(`plan/${machine}`).map(|slot| `${slot.job} ${slot.from}-${slot.to}`).join(", "));
}
`done in ${minutes()} minutes`
