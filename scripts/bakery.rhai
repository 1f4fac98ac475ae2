// A bakery plans next week's baking from two weeks of sales.
//
//     manyworlds run scripts/bakery.rhai

kb::put("plan", #{mon: 60, tue: 60, wed: 60, thu: 60, fri: 60});
kb::put("flour", 200); // in loaves; there is no more until Saturday
let sold = [31, 38, 35, 33, 52, 36, 41, 37, 39, 58];
const DAYS = ["mon", "tue", "wed", "thu", "fri"];

// 1. Infer the demand. It drifts from day to day, and Fridays are busier by an unknown factor.
let demand = infer::smc_infer(|| {
    let level = sample(gamma(10, 4));
    let friday = sample(uniform(1, 2));
    for (loaves, day) in sold {
        level *= sample(log_normal(0, 0.03));
        observe(poisson(if day % 5 == 4 { level * friday } else { level }), loaves);
    }
    DAYS.map(|day| sample(poisson(if day == "fri" { level * friday } else { level })))
}, 4000);
print(`Loaves wanted on Friday: ${demand.map(|week| week[4])}`);

// A loaf costs 1 to bake and sells for 3.
const BATCHES = [0, 30, 35, 40, 45, 50, 55, 60];
let profit = DAYS.map(|name, day| BATCHES.map(|baked| demand.map(|week| 3 * min(week[day], baked) - baked).mean()));

// 2. Search for a plan. Each branch bakes from its own copy of the flour.
let bakery = #{
    actions: |day| BATCHES.filter(|baked| baked <= kb::get("flour")),
    transition: |day, baked| {
        let plan = kb::get("plan");
        plan[DAYS[day]] = baked;
        kb::put("plan", plan);
        kb::put("flour", kb::get("flour") - baked);
        day + 1
    },
    terminal: |day| day == DAYS.len(),
    reward: |day| DAYS.map(|name, day| profit[day][BATCHES.index_of(kb::get("plan")[name])]).sum(),
};
let found = mcts::search(bakery, 0, #{max_simulations: 20000, max_nodes: 10000});
print(`The best plan found earns ${round(found.best.reward, 0)}.`);

// 3. Apply it in a fork, look at what changed, and merge.
let draft = world::fork();
draft.run(|| found.best.actions.reduce(bakery.transition, 0));
for change in draft.diff() {
    print(`${change.key}: ${change.before} -> ${change.after}`);
}
draft.merge().status
