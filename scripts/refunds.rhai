// Refunds 200 orders at a dollar each, half of them side by side. No kill makes it refund one twice.
//
//     manyworlds run scripts/refunds.rhai --budget usd=200 \
//         --tool 'refund=sh scripts/tools/refund.sh' --tool-cost refund=usd:1
//
// Add `--home h --name refunds`, kill it at any moment, and go on with
// `manyworlds resume refunds --home h --tool 'refund=sh scripts/tools/refund.sh'`.
// It needs no savepoint: each finished call is answered from its receipt. A call that the kill cut
// short gives `uncertain_call`, and `--retry` makes it again under the key that the service has seen.

fn refund(order) {
    log::append(tool::refund(order).order);
    counter::add("refunded", 1);
}

for order in 0..100 {
    refund(order);
}
world::map(100..200, |order| refund(order), #{concurrency: 8});

#{refunded: counter::get("refunded"), orders: log::entries(), left: budget::balance().usd}
