[`a${1}b${"c"}${()}${'d'}${1.5}${[1, "x", 'y', ()]}${#{a: "b"}}`, ``, `${`${1}`}`, `${}`, `a``b`]

["a\tb\n\\\"\x41\u00e9\U0001F600", '\'', #"raw "text" \n"#, "a""b"]

[1.0, 0.1 + 0.2, 1e13, 1e14, 1e-13, 1e-14, 1e100, -0.0, 1.0 / 0.0, 0.0 / 0.0, 123456789.125].map(|x| `${x} ${[x]} ${x.to_debug()} ${#{a: x}}`)

[0x1F, 0o17, 0b101, 1_000, 1e3, 1_0.5, -9223372036854775808, 0xFFFFFFFFFFFFFFFF]

print("a"); print('a'); print(()); print([(), 'a', "é\n"]); print(blob(10, 1)); print(1..2); print(1..=2); print(#{"a\"": 1..2});

debug("a\n"); debug('a'); debug(()); debug([1.0, 'a']); debug(blob(2)); debug(1..2); debug(true);

[`${2..}`, `${..2}`, `${[blob(9, 255)]}`, `${range(0, 4, 2)}`, `${"a".chars()}`]

["a" + 1 + 2, 1 + 2 + "a", 'a' + 'b', "a" + (), () + "a", "a" + [1], true + "", "a" + 1.0, "ab" - "b", "ab" - 'a']

["a" == 'a', 'a' < "b", "a" < "B", "" < "a", "é" > "z", "1" == 1, "1" != 1, () < 1, () == (), () < ()]

[1 == 1.0, [1] == [1.0], #{a: 1} == #{a: 1.0}, [1, 2] != [1], 0.1 + 0.2 == 0.3, [0.0 / 0.0] == [0.0 / 0.0], (1..2) == (1..2)]

let s = "0123456789abcd"; let t = s; t += "e"; let u = t; u += "é"; [s, t, u, u.len, u.bytes, u[-1], s < t, t == s + 'e']

let s = "a string that is long"; s.len; s += "é"; s += 'x'; [s.len, s[21], s[22], s.sub_string(20, 2)]

let m = #{}; m["a\x00"] = 1; m["a"] = 2; m["a string that is long"] = 3; m["b"] = 4; m.keys()

let s = "héllo wörld, and more"; s.replace("l", "LL"); s.crop(1, 15); s.pad(18, "xy"); s.remove('ö'); [s.pop(), s.pop(2), s]

let s = "a string that is long"; let t = s; t.truncate(16); t.pop(); t.clear(); [s, t]

let b = "héllo".to_blob(); let c = b; c[0] = 72; c.push(33); c += 1; c += "é"; [b, c, c.as_string(), b + c, "" + b]

[parse_int("42"), parse_int(" ff ", 16), parse_float("1e3"), 255.to_hex(), 5.to_binary(), 2.9.to_int(), PI(), E()]

[#{a: 1, b: [true, (), 1.5, "x"], c: #{}}.to_json(), parse_json(`{"a": [1, null, 2.5], "b": {"c": "d"}}`)]

#{a: 'c', b: blob(2, 1), c: 1e100, d: 1.0}.to_json()

/* a /* nested */ comment */ 1 + /* inside */ 2 // at the end

[[1, 2,], #{a: 1,}, max(1, 2,)]

99999999999999999999

let s = "a string that is long, é"; s.len; let t = s; let r = []; while !s.is_empty() { r.push([s.pop(), s.len]); } [r, s.pop(), t]
