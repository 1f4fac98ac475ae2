// Forecasts weekly orders with 90% intervals, and checks them against weeks that it has not seen.
//
//     manyworlds run scripts/forecast.rhai --data weeks=scripts/data/synthetic_orders.csv

const HORIZON = 8;
let past = weeks.extract(0, weeks.len() - HORIZON);
let future = weeks.extract(past.len());

let forecast = infer::smc_infer(|| {
    // Demand grows by a rate that itself drifts, and each week's orders scatter around it.
    let level = sample(log_normal(ln(past[0].orders), 0.2));
    let growth = sample(normal(0, 0.02));
    let next_week = || {
        growth = sample(normal(0.95 * growth, 0.004));
        level *= sample(log_normal(growth, 0.02));
        poisson(level)
    };
    for week in past { observe(next_week.call(), week.orders); }
    future.map(|week| sample(next_week.call()))
}, 5000);

let inside = 0;
for (week, ahead) in future {
    let orders = forecast.map(|path| path[ahead]);
    let low = orders.quantile(0.05);
    let high = orders.quantile(0.95);
    print(`week ${week.week}: ${orders.quantile(0.5)} (${low} to ${high}), and it was ${week.orders}`);
    if week.orders in low..=high { inside += 1; }
}
`${inside} of ${HORIZON} weeks fell inside their intervals`
