//! Names from JavaScript, Python and Rust, each with the way to say it in Rhai.

use super::names::WrittenCall;

pub const INTERPOLATE: &str = "put values into text between backticks: `x is ${x}`";
pub const NOTHING: &str = "nothing is written `()`";
pub const LITERALS: &str = "an empty array is `[]`, an empty map `#{}`, and empty text `\"\"`";
pub const FORMAT: &str = "format one value with `format(x, \".2f\")`, and put it between backticks: `x is ${format(x, \">8\")}`";
pub const PATTERN: &str = "a pattern is a raw string, with its flags inside: `re::test(#\"(?i)\\d+\"#, text)`, \
                           likewise `re::find`, `re::find_all` and `re::split`, and `re::replace(pattern, text, with)`";
pub const DATES: &str = "a time is a number of seconds: see `time::parse(text)`, `time::format(seconds)`, \
                         `time::add(seconds, \"1 day\")`, `clock::now()` and `clock::sleep(seconds)`";
pub const SETS: &str =
    "`xs.unique()` drops duplicates, and a map's keys can serve as a set: `seen[x] = true`";
pub const SORT_KEY: &str = "sort in place with `xs.sort()` or `xs.sort_by(|x| x.age)`, or get a copy with `xs.order_by(|x| x.age)`";
const BASE64: &str = "write `to_base64(text)` and `parse_base64(text).as_string()`";
const URLS: &str = "write `url_encode(text)` and `url_decode(text)`";
const SHA256: &str = "`sha256(text)` gives the hash in hexadecimal";
const SLEEP: &str = "write `clock::sleep(seconds)`";
const NOW: &str = "`clock::now()` gives the time in seconds";
const COUNT: &str = "write `xs.count_by(|x| x)`, or `rows.group_by(|row| row.team)`";
const RANDOM: &str = "draw from a distribution: `sample(uniform(0, 1))`, or `sample(choice(xs))`";

/// The names, and the fix.
const VARIABLES: &[(&str, &str)] = &[
    ("None undefined NULL Null none", NOTHING),
    ("True TRUE", "write `true`"),
    ("False FALSE", "write `false`"),
    ("self", "in a method, the receiver is `this`"),
    ("pass", "an empty block is `{}`"),
    ("console System fmt", "write `print(x)`"),
    (
        "JSON json serde_json",
        "write `to_json(value)` and `parse_json(text)`",
    ),
    (
        "Math math np numpy f64",
        "maths functions need no prefix: `sqrt(x)`, `floor(x)`, `max(a, b)`, `PI()`",
    ),
    ("PI pi", "write `PI()`"),
    ("Infinity INFINITY inf", "write `1.0 / 0.0`"),
    (
        "MAX MAX_SAFE_INTEGER maxsize",
        "the largest integer is `9223372036854775807`, and infinity is `1.0 / 0.0`",
    ),
    (
        "MIN NEG_INFINITY",
        "the least integer is `-9223372036854775808`, and minus infinity is `-1.0 / 0.0`",
    ),
    ("move", "drop `move`: a closure is written `|x| x + 1`"),
    (
        "Object",
        "a map has the methods `m.keys()`, `m.values()` and `m.entries()`, and pairs have `to_map()`",
    ),
    ("Array Vec HashMap BTreeMap HashSet String", LITERALS),
    ("Number", "write `parse_int(text)` or `parse_float(text)`"),
    ("random rand rng", RANDOM),
    ("Date datetime date time timedelta chrono Instant", DATES),
    ("re regex Regex RegExp", PATTERN),
    ("base64 Buffer", BASE64),
    ("hashlib crypto", SHA256),
    ("urllib", URLS),
    ("collections itertools", COUNT),
    ("yaml YAML", "write `parse_yaml(text)` and `to_yaml(value)`"),
    (
        "toml tomllib",
        "write `parse_toml(text)` and `to_toml(value)`",
    ),
    ("glob", "write `fs::glob(\"**/*.py\")`"),
    (
        "os sys process std",
        "a script cannot reach the machine; `help()` lists what it can call",
    ),
];

/// The names, the types of the first argument (any, if there are none), and the fix.
const FUNCTIONS: &[(&str, &str, &str)] = &[
    (
        "count",
        "array",
        "write `xs.len()`, or count some with `xs.filter(|x| x == 1).len()`",
    ),
    ("count", "string", "write `text.split(part).len() - 1`"),
    ("length size count", "", "write `xs.len()`"),
    ("println puts printf echo", "", "write `print(x)`"),
    (
        "print",
        "",
        "it takes one value; put several into text: print(`${a} ${b}`)",
    ),
    ("format sprintf toLocaleString toPrecision", "", FORMAT),
    ("str String toString repr", "", "write `x.to_string()`"),
    (
        "int parseInt Number parse",
        "",
        "`parse_int(text)` reads text, and `x.to_int()` cuts a float",
    ),
    (
        "float parseFloat",
        "",
        "`parse_float(text)` reads text, and `n.to_float()` converts an integer",
    ),
    ("to_int", "string", "write `parse_int(text)`"),
    ("to_float", "string", "write `parse_float(text)`"),
    (
        "chr fromCharCode fromCodePoint",
        "",
        "write `code.to_char()`",
    ),
    (
        "parse_int",
        "f64",
        "it is a number already: convert it with `x.to_int()`",
    ),
    ("toFixed", "", "write `x.to_fixed(2)`"),
    ("lgamma gammaln", "", "write `ln_gamma(x)`"),
    ("sigmoid expit", "", "write `logistic(x)`"),
    (
        "strftime toISOString isoformat toLocaleDateString",
        "",
        "write `time::format(seconds, \"%Y-%m-%d\")`",
    ),
    (
        "strptime fromisoformat parse_date parse_time",
        "",
        "write `time::parse(text)`, or `time::parse(text, \"%d/%m/%Y\")`",
    ),
    (
        "getFullYear getMonth getDate getDay getHours weekday year month",
        "",
        "`time::parts(seconds)` has `year`, `month`, `day`, `hour` and `weekday`",
    ),
    ("Date datetime timedelta getTime", "", DATES),
    ("setTimeout delay", "", SLEEP),
    (
        "RegExp Regex regex matches matchAll findall is_match",
        "",
        PATTERN,
    ),
    ("test exec search sub gsub", "string", PATTERN),
    (
        "group groups",
        "map",
        "a match has `m.text`, its first group `m.groups[0]`, and `m.named.name`",
    ),
    (
        "btoa atob b64encode b64decode base64_encode base64_decode",
        "",
        BASE64,
    ),
    (
        "encodeURIComponent decodeURIComponent quote unquote urlencode",
        "",
        URLS,
    ),
    ("hash hexdigest md5 sha1", "", SHA256),
    ("Counter groupBy groupby countBy value_counts", "", COUNT),
    ("Set uniq distinct", "", SETS),
    ("set", "array", SETS),
    ("chunk batched", "", "write `xs.chunks(n)`"),
    (
        "sum sum_by mean",
        "array",
        "it takes no closure: write `rows.map(|row| row.n).sum()`",
    ),
    (
        "unique unique_by",
        "array",
        "for one item of each key: `rows.group_by(|row| row.id).values().map(|all| all[0])`",
    ),
    (
        "to_map key_by",
        "array",
        "make the pairs first: `rows.map(|row| [row.id, row]).to_map()`",
    ),
    ("fromEntries", "", "write `pairs.to_map()`"),
    ("dict", "array", "write `pairs.to_map()`"),
    ("pow powi powf", "", "a power is `x ** 2`"),
    ("ceil", "", "write `ceiling(x)`"),
    ("trunc", "", "write `x.to_int()`"),
    ("log10", "", "`log(x)` has base 10, and `ln(x)` base e"),
    ("log2", "", "write `log(x, 2)`"),
    (
        "max min",
        "i64 f64",
        "it takes two numbers, or an array: `[a, b, c].max()`",
    ),
    ("type typeof isinstance", "", "write `type_of(x)`"),
    ("random rand randint rand_int rand_float", "", RANDOM),
    ("now time", "", NOW),
    ("range", "i64", "a range has two ends: `0..n`"),
    (
        "reduce sum collect len some all find flat_map for_each list",
        "range range=",
        "make it an array first: `(0..n).to_array()`",
    ),
    ("list dict Array Map vec", "", LITERALS),
    (
        "iter into_iter collect clone cloned copy to_owned to_vec as_str unwrap",
        "",
        "drop the call: values are copied, and used as they are",
    ),
    (
        "Some Ok",
        "",
        "drop the wrapper: a value stands for itself, and nothing is `()`",
    ),
    (
        "Err Error Exception ValueError panic",
        "",
        "throw any value: `throw \"why\"`",
    ),
    ("unwrap_or getOrDefault", "", "a default is `x ?? 0`"),
    ("is_none is_null", "", "compare with `()`: `x == ()`"),
    ("is_some", "", "compare with `()`: `x != ()`"),
    (
        "get",
        "map",
        "a default is `m[key] ?? 0`, and a key is a string",
    ),
    ("insert put", "map", "write `m[key] = value`"),
    (
        "has has_key hasOwnProperty contains_key",
        "",
        "write `key in m`",
    ),
    (
        "items",
        "",
        "`m.entries()` gives `[key, value]` pairs, and `m.keys()` the keys",
    ),
    ("update assign", "", "write `m.mixin(other)`"),
    ("delete pop", "map", "write `m.remove(key)`"),
    ("includes", "", "write `xs.contains(x)`"),
    (
        "index findIndex position",
        "",
        "write `xs.index_of(x)`, which also takes a closure",
    ),
    ("find", "string", "write `text.index_of(part)`"),
    ("append add", "array", "add one item with `xs.push(x)`"),
    ("extend concat", "", "join two arrays with `xs + ys`"),
    ("unshift prepend", "", "write `xs.insert(0, x)`"),
    ("first", "", "write `xs[0]`"),
    ("last at", "", "write `xs[-1]`"),
    (
        "slice substring substr",
        "string",
        "write `text.sub_string(start, count)`",
    ),
    ("slice take skip", "", "write `xs.extract(start, count)`"),
    (
        "substring substr",
        "",
        "write `text.sub_string(start, count)`",
    ),
    ("charAt", "", "write `text[i]`"),
    ("forEach each", "", "write `for x in xs { }`"),
    (
        "enumerate",
        "array",
        "a loop can count: `for (x, i) in xs { }`",
    ),
    (
        "zip",
        "array",
        "it takes a closure: `xs.zip(ys, |x, y| [x, y])`",
    ),
    ("any", "", "write `xs.some(|x| x > 0)`"),
    ("every", "", "write `xs.all(|x| x > 0)`"),
    ("fold", "", "write `xs.reduce(|total, x| total + x, 0)`"),
    ("flat", "", "write `xs.flatten()`"),
    ("flatMap", "", "write `xs.flat_map(|x| x.items)`"),
    ("sorted toSorted sort_by_key sortBy", "", SORT_KEY),
    (
        "reversed reverse rev step_by",
        "range range=",
        "a range takes a step: `range(9, -1, -1)`, or `range(0, 10, 2)`",
    ),
    (
        "localeCompare cmp partial_cmp compare_to compareTo",
        "",
        "a comparator may be a test: `xs.sort(|a, b| a < b)`",
    ),
    (
        "max_by_key min_by_key",
        "",
        "`max_by` and `min_by` take a key: `xs.max_by(|x| x.age)`",
    ),
    (
        "pop",
        "array",
        "`xs.pop()` takes the last item, `xs.shift()` the first, and `xs.remove(i)` any",
    ),
    ("push push_str", "string", "write `text += more`"),
    ("clamp", "", "write `max(low, min(x, high))`"),
    ("median", "Posterior", "write `posterior.quantile(0.5)`"),
    (
        "median",
        "",
        "take the middle of them in order: `xs.order()[xs.len() / 2]`",
    ),
    (
        "std stdev sd variance",
        "array",
        "work it out: `let mean = xs.mean(); sqrt(xs.map(|x| (x - mean) ** 2).mean())`",
    ),
    ("commit apply", "World", "write `w.merge()`"),
    ("rollback abort close", "World", "write `w.discard()`"),
    (
        "put get set write read exec execute",
        "World",
        "run code in it: `w.run(|| kb::put(key, value))`",
    ),
    ("reversed rev", "", "reverse in place: `xs.reverse()`"),
    (
        "reverse",
        "string",
        "reverse its characters: `let cs = text.to_chars(); cs.reverse(); cs.join(\"\")`",
    ),
    ("avg average", "", "write `xs.mean()`"),
    (
        "join",
        "string array",
        "the array comes first, then the separator: `xs.join(\", \")`",
    ),
    (
        "upper toUpperCase to_uppercase",
        "",
        "write `text.to_upper()`",
    ),
    (
        "lower toLowerCase to_lowercase",
        "",
        "write `text.to_lower()`",
    ),
    (
        "strip lstrip rstrip trimStart trimEnd",
        "",
        "trim in place: `text.trim();`; `trim_start()` and `trim_end()` give a copy",
    ),
    (
        "replaceAll replace_all",
        "",
        "replace in place: `text.replace(old, with_this);`",
    ),
    ("splitlines readlines", "", "write `text.lines()`"),
    ("split_whitespace", "", "write `text.split()`"),
    (
        "repeat",
        "",
        "text has `repeat`; to repeat an item, pad an array: `let xs = []; xs.pad(3, 0);`",
    ),
    (
        "padStart padEnd pad_start pad_left pad_right ljust rjust center zfill",
        "",
        "align with `format(x, \">8\")`, `\"<8\"` or `\"^8\"`, and fill with zeros as in `format(n, \"03d\")`",
    ),
    ("stringify dumps", "", "write `to_json(value)`"),
    ("loads from_json", "", "write `parse_json(text)`"),
    (
        "open read_file readFile",
        "",
        "a world has its own files: `fs::read(path)`, `fs::write(path, text)`",
    ),
    (
        "require",
        "",
        "a module is one of the world's files: `import \"lib\" as lib;`",
    ),
];

/// Words that stand for one another in a capability's functions.
const SYNONYMS: &[&str] = &[
    "put write append add set insert store save push info increment incr write_file",
    "get read entries load fetch read_file read_to_string",
    "has exists contains",
    "delete remove del rm unlink",
    "keys list ls",
    "len count length size",
    "fork create clone",
    "kernel_infer mcmc mh",
    "balance remaining",
    "replace sub replace_all",
    "find search captures exec",
    "find_all findall finditer matches captures_iter",
    "test is_match",
    "format strftime",
    "parse strptime",
    "edit replace",
    "rename move mv",
    "glob find walk",
];

/// Calls that are sought in the wrong namespace, and the fix.
const QUALIFIED: &[(&str, &str)] = &[
    ("time::sleep thread::sleep", SLEEP),
    ("time::now time::time time::today", NOW),
    ("re::compile re::new", PATTERN),
    (
        "time::diff time::since time::sub",
        "times are seconds, so subtract them: `(later - earlier) / 86400` is in days",
    ),
];

fn has(words: &str, word: &str) -> bool {
    words.split(' ').any(|known| known == word)
}

pub fn variable(name: &str) -> Option<&'static str> {
    VARIABLES
        .iter()
        .find(|(names, _)| has(names, name))
        .map(|(_, fix)| *fix)
}

pub fn qualified(name: &str) -> Option<&'static str> {
    QUALIFIED
        .iter()
        .find(|(names, _)| has(names, name))
        .map(|(_, fix)| *fix)
}

/// The fix for a call whose first argument has the type `first`, if that is known.
pub fn function(call: WrittenCall, first: Option<&str>) -> Option<&'static str> {
    let fits = |types: &str| match first {
        Some(first) => types.is_empty() || has(types, first),
        None => types.is_empty() || call.name == "range",
    };
    FUNCTIONS
        .iter()
        .find(|(names, types, _)| has(names, call.name) && fits(types))
        .map(|(.., fix)| *fix)
}

/// The fix for a function that exists, but not for arguments of these types.
pub fn types(types: &[&str]) -> Option<&'static str> {
    match types {
        _ if types.contains(&"()") => Some(super::UNIT),
        ["Distribution", ..] => Some("draw a value first: `sample(normal(0, 1))`"),
        ["array", _, "Fn"] => Some("the closure comes first: `xs.reduce(|sum, x| sum + x, 0)`"),
        ["map", ..] => {
            Some("a map's contents are the arrays `m.keys()`, `m.values()` and `m.entries()`")
        }
        ["string", "Fn"] => Some("take its characters first: `text.to_chars()`"),
        _ => None,
    }
}

pub fn synonyms(word: &str) -> impl Iterator<Item = &'static str> {
    SYNONYMS
        .iter()
        .filter(move |words| has(words, word))
        .flat_map(|words| words.split(' '))
}
