let orders = [];
for i in 0..20000 { orders.push(#{shop: `shop${i % 40}`, count: i % 7, price: 3 + i % 5}); }
let takings = #{};
for order in orders { takings[order.shop] = (takings[order.shop] ?? 0) + order.count * order.price; }
takings["shop7"]
