let text = "";
for i in 0..5000 { text += `word${i % 97} Line-${i}, `; }
let count = 0;
for word in text.split(" ") {
    word.trim();
    if word.starts_with("word") && word.to_upper().contains("D1") { count += word.len(); }
    if word.index_of("-") > 0 { count += word.sub_string(1, 3).len(); }
}
for c in text { if c == ',' { count += 1; } }
count
