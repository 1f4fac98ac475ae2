//! Writes random programs that end, and that mostly have the right types.
//!
//! Expressions print and assign, so a wrong order of evaluation shows. A callback never sees the
//! variable that it is called on, since stock Rhai has no answer there.

use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;

/// The types: integer, float, boolean, string, array of integers, map and closure.
const TYPES: [char; 7] = ['i', 'x', 'b', 's', 'a', 'm', 'f'];

/// In a form, `$i` is an expression of type `i`, and `@i` a place of that type. `$k` is a small
/// index, `$e` a character, `$*` any data, and `$B` a block. `$L` is the body of a loop.
/// `<p:i,q:s>` declares variables up to the next `~`; a leading `!` makes that a closure's body,
/// and `!!` that of a callback on the place before it. `{a/b}` after `%` is one of the choices.
fn forms(kind: char) -> &'static [&'static str] {
    match kind {
        'i' => &[
            "($i %{+/-/*/+/-/&/|/^} $i)",
            "($i %{//%} $i)",
            "($i %{<</>>/**} $k)",
            "(-$i)",
            "@a[$k]",
            "$a.len()",
            "(@a.%{pop/shift}() ?? $i)",
            "(%{pop/shift}(@a) ?? 0)",
            "(@a.%{get/remove}($k) ?? $i)",
            "@s.len",
            "@m.len()",
            "(@m[$s] ?? $i)",
            "(@m?.none?.n ?? $i)",
            "(@s[$k]?.to_int() ?? $i)",
            "(@m.rows[$k]?.len?.abs() ?? $i)",
            "%{abs/sign/twice}($i)",
            "%{min/max}($i, $i)",
            "@a.index_of($i)",
            "@s.index_of($e)",
            "$e.to_int()",
            "@f.call($i)",
            "call(@f, $i)",
            "$f.call($i)",
            "@i.bump($i)",
            "@a.grow($i)",
            "@m.touch($i)",
            "grow(@a, $i)",
            "@i[%{0..3/2..=5}]",
            "first($i, $i)",
            "first(@i, $i)",
            "@i.call(|p| <!!p:i,this:i>$i~, $i)",
            "@a.reduce%{/_rev}(|p, q| <!!p:i,q:i>$i~, $i)",
            "@a.index_of(|p| <!!p:i>$b~)",
            "($a.find(|p| <!p:i>$b~) ?? $i)",
            "(loop { break $i; })",
            "((for v in $a { <v:i>if $b { break $i; }~ }) ?? $i)",
            "Fn(\"first\").curry($i).call($i)",
            "(switch $i { 0 => $i, 1 | 2 if $b => $i, 3..7 => $i, _ => $i })",
            "(switch $s { \"a\" => $i, \"\" => $i, _ => $i })",
        ],
        'x' => &[
            "($x %{+/-/*} $x)",
            "($x %{+/*/-} $i)",
            "($i %{+/*} $x)",
            "($x / 4.0)",
            "(-$x)",
            "$i.to_float()",
            "$x.%{abs/floor/round}()",
            "max($x, $i)",
        ],
        'b' => &[
            "($i %{</<=/==/!=/>/>=} $i)",
            "($i %{</>} $i)",
            "($x %{</<=/==/>} $x)",
            "($s %{</==/!=} $s)",
            "($* %{==/!=} $*)",
            "($b %{&&/||/&&/||/&/|/^} $b)",
            "(!$b)",
            "($i %{in/!in} $a)",
            "(@i in @a)",
            "($s in $m)",
            "($e in @s)",
            "($i in 0..5)",
            "@i[$k]",
            "@a.%{some/all}(|p| <!!p:i>$b~)",
            "@a.is_empty()",
            "@s.%{contains/starts_with}($s)",
        ],
        's' => &[
            "($s + $*)",
            "($* + $s)",
            "($s + $e)",
            "`${$*}-${$*}`",
            "$*.to_string()",
            "type_of($*)",
            "$s.to_upper()",
            "@s.sub_string($k, $k)",
            "@s[%{0..2/1..=3}]",
            "to_debug($*)",
        ],
        'a' => &[
            "[$i, $i, $i]",
            "[@i, $i]",
            "($a + $a)",
            "@a.map(|p| <!!p:i>$i~)",
            "@a.map(|p, q| <!!p:i,q:i>$i~)",
            "@a.map(|| <!!this:i>this + $i~)",
            "@a.%{filter/drain/retain}(|p| <!!p:i>$b~)",
            "$a.filter(|p| <!p:i>$b~).map(|q| <!q:i>$i~)",
            "@a.%{extract/drain/retain}($k, $k)",
            "@a.split($k)",
            "$a.order(|p, q| %{p - q/q - p/p > q/p % 3 - q % 3})",
            "@a.zip($a, |p, q| <!!p:i,q:i>$i~)",
            "$a.map(%{twice/Fn(\"abs\")})",
        ],
        'm' => &[
            "#{n: $i, s: $s, xs: $a, rows: [$a, $a], inner: #{n: $i}}",
            "($m + #{n: $i})",
            "($m + #{xs: $a, a: $i})",
        ],
        'f' => &[
            "(|p| <!p:i>$i~)",
            "(|p| <!p:i>{ $B $i }~)",
            "(|p, q| <!p:i,q:i>$i~).curry($i)",
            "Fn(\"twice\")",
        ],
        _ => &[
            "@i %{=/=/+=/-=/*=/|=/^=/%=} $i;",
            "@i %{=/+=} $i;",
            "@x %{=/+=/*=} $x;",
            "@b %{=/&=/|=} $b;",
            "@s %{=/+=} $s;",
            "@s += $*;",
            "@a %{=/+=} $a;",
            "@a += $i;",
            "@m = $m;",
            "@m += #{n: $i};",
            "@m[$s + \"_\"] = $i;",
            "@a.push($i);",
            "push(@a, $i);",
            "@a.%{insert/set/pad}($k, $i);",
            "@a.%{sort/reverse/dedup}();",
            "@a.%{truncate/chop}($k);",
            "@a.splice($k, $k, $a);",
            "@a.for_each(|| <!!this:i>{ $B }~);",
            "@s[$k] = $e;",
            "@i[$k] = $b;",
            "@s.%{trim/make_upper/pop}();",
            // Stock Rhai checks a string's size only once it is made, which could take gigabytes.
            "@s.replace($e, $s.sub_string(0, 3));",
            "@s.%{crop/truncate}($k);",
            "print($*);",
            "print($*);",
            "$*;",
            "savepoint(0, ());",
            "if $b { $B }",
            "if $b { $B } else { $B }",
            "if $b { $B } else if $b { $B } else { $B }",
            "{ $B }",
            "for v in %{0..3/1..=2/range(4, 0, -2)} { <v:i>$L~ }",
            "for (v, w) in $a.extract(0, 3) { <v:i,w:i>$L~ }",
            "for v in $s.chars(0, 3) { print(v); $L }",
            "{ let n = 0; while n < 3 && $b { n += 1; $L } }",
            "{ let n = 0; loop { n += 1; if n > 2 { break; } $L } }",
            "{ let n = 0; do { n += 1; if n > 3 { break; } $L } %{while/until} $b; }",
            "try { $B } catch (e) { print(caught(e)); $B }",
            "try { $B if $b { throw $*; } $B } catch (e) { print(caught(e)); }",
            "try { try { $B throw $i; } catch (e) { caught(e); $B throw; } } catch (e) { print(caught(e)); }",
            "switch $i { 1 => { $B } 0 | 2 if $b => { $B } 2..=9 => { $B } }",
            "{ let all = []; for v in 0..2 { let w = $i; <v:i,w:i>all.push($f);~ } for g in all { print(g.call($i)); } }",
        ],
    }
}

fn literals(kind: char) -> &'static str {
    match kind {
        'i' => "%{0/1/1/2/2/3/4/5/7/(-1)/(-3)/12/100}",
        'k' => "%{0/0/1/1/2/-1/-2/3}",
        'e' => "%{'a'/'b'/'é'/' '}",
        'x' => "%{0.0/0.5/1.0/(-2.25)/0.1/1e10}",
        'b' => "%{true/false}",
        's' => r#"%{""/"a"/"n"/"abc"/" é b "/"a string that is not short"}"#,
        'a' => "%{[1, 2, 3]/[5, 0, 5, -2]/[7, 1, 4]/[]/[3, 3, 9, 8, 2, 6]/long()}",
        'm' => r#"#{n: 1, s: "ab", xs: [4, 5, 6], rows: [[1, 2, 3], [3, 2, 1]], inner: #{n: 2}}"#,
        _ => "%{(|p| p + 1)/Fn(\"twice\")}",
    }
}

/// The functions that every program has: what they are called, what they see, and how they end.
const FUNCTIONS: &str = "\
fn t(v) { print(v); v }
fn long() { let a = []; for i in 0..66 { a.push(i % 11); } a }
fn twice(p) { p * 2 }
fn first(p, q) { <p:i,q:i>$B p~ }
fn bump(p) { <this:i,p:i>$B this += p; $i~ }
fn grow(q, p) { <q:a,p:i>$B q.push(p); q.len()~ }
fn grow(p) { <this:a,p:i>this.push(p); $B $i~ }
fn touch(p) { <this:m,p:i>$B this.n += p; $i~ }
";

#[derive(Clone)]
struct Variable {
    name: String,
    kind: char,
    constant: bool,
}

#[derive(Clone, Default)]
struct Scope {
    variables: Vec<Variable>,
    in_loop: bool,
    in_function: bool,
}

struct Generator {
    random: Xoshiro256PlusPlus,
    scope: Scope,
    /// The variable that the latest place starts from.
    root: String,
    /// The functions that are not yet written, which cannot be called.
    pending: Vec<&'static str>,
}

pub fn program(seed: u64) -> String {
    let random = Xoshiro256PlusPlus::seed_from_u64(seed);
    let pending = vec!["first", "bump", "grow", "touch"];
    let scope = Scope {
        in_function: true,
        ..Scope::default()
    };
    let mut generator = Generator {
        random,
        scope,
        root: String::new(),
        pending,
    };
    let mut text = String::new();
    for (at, function) in FUNCTIONS.lines().enumerate() {
        text += &(generator.expand(function, 1) + "\n");
        if matches!(at, 3 | 4 | 6 | 7) {
            generator.pending.remove(0);
        }
    }
    generator.scope.in_function = false;
    for kind in TYPES {
        text += &generator.declaration(kind, 0);
    }
    for _ in 0..1 + seed % 6 {
        let kind = generator.pick(&TYPES);
        let depth = generator.pick(&[2, 3, 3, 4]);
        text += &match generator.pick(&[0, 1, 1, 1, 1, 1, 2]) {
            0 => generator.declaration(kind, 1),
            1 => format!(
                "\ntry {{ {} }} catch (e) {{ print(caught(e)); }}",
                generator.statement(depth)
            ),
            _ => format!("\n{}", generator.statement(depth)),
        };
        text += " savepoint(0, ());";
    }
    let shown = generator
        .scope
        .variables
        .iter()
        .map(|variable| match variable.kind {
            'f' => format!("type_of({})", variable.name),
            _ => variable.name.clone(),
        });
    format!("{text}\n[{}]", shown.collect::<Vec<_>>().join(", "))
}

impl Generator {
    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.random.random_range(0..choices.len())].clone()
    }

    fn one_in(&mut self, count: u32) -> bool {
        self.random.random_ratio(1, count)
    }

    fn declare(&mut self, name: &str, kind: char, constant: bool) {
        self.scope
            .variables
            .retain(|variable| variable.name != name);
        self.scope.variables.push(Variable {
            name: name.into(),
            kind,
            constant,
        });
    }

    /// A name always has one type, so a variable that is hidden and shown again keeps its own.
    fn declaration(&mut self, kind: char, depth: u32) -> String {
        let value = self.expression(kind, depth);
        let name = format!("{kind}{}", self.pick(&[1, 2]));
        let constant = self.one_in(10);
        self.declare(&name, kind, constant);
        format!(
            "{} {name} = {value}; ",
            if constant { "const" } else { "let" }
        )
    }

    fn place(&mut self, kind: char, depth: u32, no_constants: bool) -> Option<String> {
        let mut places = Vec::new();
        for variable in self
            .scope
            .variables
            .iter()
            .filter(|variable| !(no_constants && variable.constant))
        {
            let paths: &[&str] = match (variable.kind, kind) {
                (own, _) if own == kind => &["", "", ""],
                ('a', 'i') => &["[$k]"],
                ('m', 'i') => &[
                    "%{.n/.inner.n/[\"n\"]/?.inner?.n}",
                    "%{.xs[$k]/.rows[1][$k]}",
                ],
                ('m', 'a') => &["%{.xs/.rows[0]/.rows[-1]}"],
                ('m', 's') => &[".s"],
                _ => &[],
            };
            places.extend(paths.iter().map(|path| (variable.name.clone(), *path)));
        }
        let (root, path) = (!places.is_empty()).then(|| self.pick(&places))?;
        let place = format!("{root}{}", self.expand(path, depth));
        self.root = root;
        Some(place)
    }

    /// One of the forms of `kind` that can be written here.
    fn form(&mut self, kind: char) -> Option<&'static str> {
        let form = self.pick(forms(kind));
        let has = |kind: &str| {
            let mut visible = self
                .scope
                .variables
                .iter()
                .filter(|variable| !variable.constant);
            visible.any(|variable| kind.starts_with(variable.kind))
        };
        let is_pending = self.pending.iter().any(|name| form.contains(name));
        (!is_pending && form.split('@').skip(1).all(has)).then_some(form)
    }

    fn expression(&mut self, kind: char, depth: u32) -> String {
        let kind = match kind {
            '*' => self.pick(&TYPES[..6]),
            'k' if depth > 0 && self.one_in(4) => return self.expand("($i % 3)", depth - 1),
            'k' | 'e' => return self.expand(literals(kind), 0),
            'i' | 'b' | 's' if self.one_in(300) => self.pick(&['i', 'b', 's']),
            _ => kind,
        };
        if depth == 0 || self.one_in(5) {
            let place = if self.one_in(3) {
                None
            } else {
                self.place(kind, depth.saturating_sub(1), false)
            };
            return place.unwrap_or_else(|| self.expand(literals(kind), 0));
        }
        let wrappers = [
            "t($?)",
            "({ $B $? })",
            "(if $b { $? } else { $? })",
            "({ savepoint(0, ()); $? })",
        ];
        match self.form(kind).filter(|_| kind == 'f' || !self.one_in(4)) {
            Some(form) => self.expand(form, depth - 1),
            None if kind == 'f' => self.expression(kind, 0),
            None => {
                let wrapper = self.pick(&wrappers).replace('?', &kind.to_string());
                self.expand(&wrapper, depth - 1)
            }
        }
    }

    fn statement(&mut self, depth: u32) -> String {
        let form = loop {
            match self.form(';') {
                _ if self.scope.in_loop && self.one_in(6) => break "if $b { %{break/continue}; }",
                _ if self.scope.in_function && self.one_in(16) => break "if $b { return $i; }",
                Some(form) if depth > 0 || !(form.contains("$B") || form.contains("$L")) => {
                    break form;
                }
                _ => {}
            }
        };
        self.expand(form, depth.saturating_sub(1))
    }

    fn block(&mut self, depth: u32) -> String {
        let statements = (0..self.pick(&[1, 1, 2, 3])).map(|_| match self.one_in(4) {
            true => {
                let kind = self.pick(&TYPES);
                self.declaration(kind, depth.min(2))
            }
            false => self.statement(depth),
        });
        statements.collect::<Vec<_>>().join(" ")
    }

    fn open(&mut self, declarations: &str, root: &str) {
        if declarations.starts_with('!') {
            self.scope.in_loop = false;
            self.scope.in_function = true;
            let is_callback = declarations.starts_with("!!");
            let is_locked = |variable: &Variable| {
                is_callback && (variable.name == root || variable.kind == 'f')
            };
            self.scope
                .variables
                .retain(|variable| variable.name != "this" && !is_locked(variable));
        }
        for declaration in declarations.trim_start_matches('!').split(',') {
            let (name, kind) = declaration.split_once(':').unwrap();
            self.declare(name, kind.parse().unwrap(), false);
        }
    }

    fn expand(&mut self, form: &str, depth: u32) -> String {
        // What a form declares ends with it, or with the braces around it.
        let mut scopes = vec![self.scope.clone()];
        let mut text = String::new();
        let mut root = String::new();
        let mut rest = form;
        while let Some(c) = rest.chars().next() {
            rest = &rest[c.len_utf8()..];
            let next = rest.chars().next().unwrap_or(' ');
            match c {
                '%' if next == '{' => {
                    let (choices, after) = rest[1..].split_once('}').unwrap();
                    let choices: Vec<_> = if choices == "//%" {
                        vec!["/", "%"]
                    } else {
                        choices.split('/').collect()
                    };
                    let choice = self.pick(&choices);
                    text += &self.expand(choice, depth);
                    rest = after;
                }
                '$' if next != '{' => {
                    let in_loop = self.scope.in_loop;
                    self.scope.in_loop |= next == 'L';
                    text += &if "BL".contains(next) {
                        self.block(depth)
                    } else {
                        self.expression(next, depth)
                    };
                    self.scope.in_loop = in_loop;
                    rest = &rest[1..];
                }
                '@' => {
                    let is_assigned = text.is_empty() && form.ends_with(';');
                    // In stock Rhai, bits and characters of a constant stay constant wherever they are put.
                    let is_sliced = "is".contains(next) && rest[1..].starts_with('[');
                    let place = self.place(next, depth, is_assigned || is_sliced);
                    text += &place.unwrap_or_else(|| self.expand(literals(next), 0));
                    root = self.root.clone();
                    rest = &rest[1..];
                }
                '<' if next == '!' || next.is_alphabetic() => {
                    let (declarations, after) = rest.split_once('>').unwrap();
                    scopes.push(self.scope.clone());
                    self.open(declarations, &root);
                    rest = after;
                }
                '~' => self.scope = scopes.pop().unwrap(),
                '{' | '}' => {
                    if c == '{' {
                        scopes.push(self.scope.clone())
                    } else {
                        self.scope = scopes.pop().unwrap()
                    }
                    text.push(c);
                }
                _ => text.push(c),
            }
        }
        self.scope = scopes.swap_remove(0);
        text
    }
}
