let rows = [#{id: 1, tags: []}];
let i = 0;
rows[i].tags.push("a");
rows[i].id += rows[-1]?.id ?? 0;
rows.push(#{id: i, tags: [i]});
rows[0].tags[0].to_upper().len()
