// Writes lines of fields, parses them again, and scans their characters.
let total = 0;
for i in 0..60000 {
    let line = `item ${i}, ${i % 97} ,` + "tag" + i % 13;
    let fields = line.split(",");
    let count = fields[1];
    count.trim();
    total += parse_int(count) + line.index_of("tag");
    let name = fields[0].to_upper();
    for at in 0..name.len() { if name[at] == 'I' { total += 1; } }
}
total
