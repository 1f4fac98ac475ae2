//! The fix for a syntax error, from the words around the place where the parser stopped.

use rhai::{LexError, ParseErrorType};

use super::foreign::{DATES, FORMAT, INTERPOLATE, LITERALS, NOTHING, PATTERN, SETS, SORT_KEY};
use super::scene::{Scene, TEXT, brace, is_number, is_word, tokens};
use crate::error::Location;

const MAP: &str = "a map starts with `#{`, as in `#{name: \"a\"}`";
const CLOSURE: &str = "a closure is written `|x| x + 1`";
const FUNCTION: &str = "a function is written `fn add(a, b) { a + b }`, and a closure `|x| x + 1`";
const SWITCH: &str = "write `switch x { 1 => \"one\", _ => \"other\" }`";
const CHOICE: &str = "`if` gives a value: `if c { a } else { b }`";
const TYPES: &str = "drop the type: `let x = 1;`, `fn add(a, b) { a + b }`";
const BRACES: &str = "a body goes between braces, also one of a single line: `if x > 0 { ... }`";
const RECORDS: &str =
    "there are no classes: keep the fields in a map, `#{x: 1}`, and use `this` in a `fn`";
const IMPORT: &str = "capabilities need no import, and a module is one of the world's files: `import \"lib\" as lib;`";
const EXPORT: &str =
    "a module's `fn` needs no `export`, and a value takes `export const NAME = 1;`";
const TURBOFISH: &str = "drop the `::<...>`: nothing is told its type";
const TRY: &str = "write `try { ... } catch (e) { ... }`, and what must always run after it";
const EACH: &str = "write `for x in xs { }`, or count with `for i in 0..n { }`";

impl Scene<'_> {
    /// A word that Rhai keeps for itself, where a name belongs.
    fn reserved_name(&self, cause: &ParseErrorType) -> Option<String> {
        use ParseErrorType::{FnMissingName, PropertyExpected, Reserved, VariableExpected};
        let [previous, word, next] = [-1, 0, 1].map(|offset| self.token(offset));
        if is_word(word) && word.bytes().all(|byte| byte == b'_') && next != "=>" {
            return Some("a name needs a letter, also one that is not used: write `_i`".into());
        }
        let is_refused = matches!(
            cause,
            Reserved(_) | VariableExpected | PropertyExpected | FnMissingName
        );
        if !is_refused
            || !is_word(word)
            || is_number(word)
            || matches!(word, "await" | "null" | "nil")
        {
            return None;
        }
        let is_parameter = matches!(previous, "(" | ",") && self.statement().first() == Some(&"fn");
        match (previous, next) {
            ("." | "?.", "(") => None,
            ("." | "?.", _) => Some(format!(
                "`{word}` is a reserved word: write `m[\"{word}\"]`"
            )),
            ("#{" | ",", ":") => Some(format!(
                "`{word}` is a reserved word: quote the key, as in `#{{\"{word}\": 1}}`"
            )),
            ("let" | "const" | "fn" | "for" | "|", _) | (_, "=" | "|") => Some(rename(word)),
            _ => is_parameter.then(|| rename(word)),
        }
    }

    /// A keyword of another language. One that Rhai takes for a name trips the parser a word later.
    fn foreign_word(&self) -> Option<&'static str> {
        let of = |word| match word {
            "null" | "nil" | "void" => Some(NOTHING),
            "var" | "static" => Some("declare a variable with `let`, or a constant with `const`"),
            "mut" => Some("drop `mut`: every variable of `let x = 1;` can change"),
            "match" if matches!(self.token(-1), "." | "::") => Some(PATTERN),
            "default" if self.token(-1) == "export" => Some(EXPORT),
            "default" if self.bracket().1 == "{" && self.bracket().0 == "=" => Some(MAP),
            "match" | "case" | "default" => Some(SWITCH),
            "eval" if self.token(-1) == "." => Some("a world evaluates text with `w.run(source)`"),
            "await" | "async" => Some("drop `async` and `await`: every call waits for its result"),
            "new" if self.token(-1) == "throw" => Some("write `throw \"why\"`"),
            "new" if self.token(1) == "RegExp" => Some(PATTERN),
            "new" if self.token(1) == "Date" => Some(DATES),
            "new" if self.token(1) == "Set" => Some(SETS),
            "new" => Some(LITERALS),
            "function" | "def" | "func" => Some(FUNCTION),
            "lambda" | "move" => Some(CLOSURE),
            "class" | "struct" | "enum" | "impl" | "interface" | "trait" => Some(RECORDS),
            "use" | "from" => Some(IMPORT),
            "pub" | "public" => Some("drop it: a `fn` is public unless it is `private`"),
            "elif" | "elsif" | "elseif" => Some("write `else if`"),
            "and" => Some("write `&&`"),
            "or" => Some("write `||`"),
            "not" => Some("write `!`, as in `!done` or `x !in xs`"),
            "is" => Some("compare with `==`, as in `x == ()`"),
            "raise" => Some("write `throw \"why\"`"),
            "except" | "finally" => Some(TRY),
            "del" | "delete" => Some("write `m.remove(key)`"),
            "typeof" | "instanceof" => Some("write `type_of(x)`"),
            "as" => Some("convert with `x.to_int()`, `x.to_float()` or `x.to_string()`"),
            "yield" => Some("there are no generators: `push` the items onto an array"),
            "assert" => Some("write `assert(x > 0)`"),
            _ => None,
        };
        let is_name = |offset| matches!(self.token(offset), "let" | "const" | "fn" | "." | "|");
        let previous = self.token(-1);
        let here = self.token(0);
        let before = of(previous).filter(|_| {
            (previous == "mut" || !is_name(-2)) && !self.starts_line && previous != "as"
        });
        before
            .or_else(|| of(here))
            .or_else(|| of(self.token(1)).filter(|_| self.token(1) == "mut" && here == "&"))
    }

    fn symbol(&self) -> Option<&'static str> {
        let [previous, here, next] = [-1, 0, 1].map(|offset| self.token(offset));
        let statement = self.statement();
        let (opener, bracket) = self.bracket();
        let first = statement.first().copied().unwrap_or_default();
        let is_declaration =
            matches!(self.token(-2), "let" | "const" | "|") || (first == "fn" && bracket == "(");
        let is_header = matches!(first, "if" | "else" | "while" | "for" | "fn" | "try")
            && matches!(bracket, "" | "{");
        let is_strict = |token: &&str| matches!(*token, "===" | "!==");
        let in_switch = bracket == "{" && self.is_in_switch();
        Some(match (previous, here) {
            (_, ":" | "->" | ";") if in_switch => SWITCH,
            _ if in_switch
                && is_word(here)
                && matches!(next, "=>" | "if")
                && matches!(previous, "{" | "," | "}") =>
            {
                "a case is a literal or a range, perhaps with a guard, as in `0..9 if x > 1 =>`; else use `if`"
            }
            ("export", "fn") => EXPORT,
            ("??", "=") => "write `x = x ?? 1`",
            ("]" | ")", "(") if !self.starts_line && !is_header => {
                "a closure is called with `.call`, as in `fs[0].call(1)`, and a product needs its `*`"
            }
            (_, "::") if bracket == "[" && next == "-" => "reverse in place: `xs.reverse()`",
            (_, "::") if bracket == "[" => "pick by index: `xs.filter(|x, i| i % 2 == 0)`",
            (_, "::") if next == "<" => TURBOFISH,
            ("::", "<") => TURBOFISH,
            (_, ";") if bracket == "[" && self.token(2) == "]" => {
                "to repeat an item, pad an array: `let xs = []; xs.pad(3, 0);`"
            }
            (_, ",")
                if matches!(first, "let" | "const")
                    && matches!(bracket, "" | "{")
                    && self.token(2) == "=" =>
            {
                "each variable has its own `let`: `let a = 1; let b = 2;`"
            }
            (_, ",") if bracket == "{" && opener == "=" && self.token(-2) == "{" => {
                "a map is written `#{x: x, y: y}`"
            }
            ("for", "[") => {
                "a loop has one variable: `for key in m.keys() { let value = m[key]; }`"
            }
            ("in", _) if first == "for" && is_number(here) => EACH,
            (_, "'") if bracket == "#{" => {
                "a key is a name, or text in double quotes: `#{\"a b\": 1}`"
            }
            _ if is_strict(&here) || (is_header && self.after.iter().any(is_strict)) => {
                "compare with `==` and `!=`"
            }
            (_, ":") if matches!(next, "." | "?" | ">" | "<" | "," | "^") => FORMAT,
            ("(" | "=" | ",", "/") | ("/", "\\") => PATTERN,
            ("key", "=") if bracket == "(" && matches!(opener, "sorted" | "sort") => SORT_KEY,
            ("=" | "return" | "(", "try") => {
                "`try` gives no value: assign inside it, `let x; try { x = f(); } catch { }`"
            }
            (_, "++") => "write `n += 1`",
            (_, "--") => "write `n -= 1`",
            (_, ":=") => "write `let x = 1;`",
            (_, "->") => TYPES,
            (_, "...") => "there is no spreading: join arrays or maps with `a + b`",
            (_, "#") => "a comment starts with `//`",
            (_, "?") if matches!(next, ";" | "." | ")" | "") => {
                "drop the `?`: an error goes to the caller by itself"
            }
            (_, "?") => CHOICE,
            (_, "“" | "”" | "‘" | "’") => "write straight double quotes: `\"text\"`",
            ("if" | "while", "let") => "test for nothing: `let x = m.a; if x != () { }`",
            ("import", _) if here != TEXT => IMPORT,
            _ if first == "import" && !statement.contains(&TEXT) => IMPORT,
            _ if first == "for" && matches!(statement, [_, "(", ..]) && bracket == "(" => EACH,
            (_, "of") if first == "for" => EACH,
            (_, ",") if self.token(-2) == "for" => {
                "a loop has one variable: `for key in m.keys() { }`, or with a count `for (x, i) in xs { }`"
            }
            ("let" | "const", "(" | "[" | "{") | ("|", "(" | "[") => {
                "name each part on its own: `let a = pair[0]; let b = pair[1];`"
            }
            (_, "=>") => CLOSURE,
            (")", _) if next == "=>" => CLOSURE,
            (_, ",") if bracket == "(" && self.after.windows(2).any(|pair| pair == [")", "=>"]) => {
                CLOSURE
            }
            (_, "fn") if matches!(previous, "=" | "(" | "," | ":") => CLOSURE,
            (_, "{")
                if self.after.len() > 1
                    && self.token(-1) == ")"
                    && statement.contains(&"function") =>
            {
                FUNCTION
            }
            (_, ":") if is_declaration => TYPES,
            (_, ":") if is_header => BRACES,
            (_, ":") if statement.contains(&"lambda") => CLOSURE,
            (_, ":") if bracket == "[" => {
                "take a part with `xs.extract(1..3)`, or of text with `text[1..3]`"
            }
            (_, ":") if bracket == "{" => MAP,
            (_, "=" | ":") if bracket == "(" && first == "fn" => {
                "there are no default arguments: define `fn f(a)` beside `fn f(a, b)`"
            }
            (_, "=" | ":")
                if bracket == "(" && is_word(opener) && !matches!(opener, "if" | "while") =>
            {
                "arguments have no names: pass them in order, and options as a map, `#{seed: 1}`"
            }
            (_, "=") if matches!(first, "if" | "while") => "compare with `==`",
            (_, "=") if bracket == "#{" => "a field is written `#{name: \"a\"}`",
            (_, "," | "}")
                if bracket == "#{" && matches!(self.token(-2), "#{" | ",") && is_word(previous) =>
            {
                "a field needs its value: `#{x: x}`"
            }
            ("#{" | ",", _) if bracket == "#{" && (here == "[" || is_number(here)) => {
                "a key is a name or a string; set any other with `m[key.to_string()] = value`"
            }
            (_, ",") if bracket == "(" || first == "return" => {
                "there are no tuples: use an array, `[a, b]`"
            }
            (_, "for") if matches!(bracket, "[" | "(") => {
                "write `xs.filter(|x| x > 0).map(|x| x * 2)`"
            }
            (_, "if") if !self.starts_line && self.after.contains(&"else") => CHOICE,
            ("f", TEXT) => INTERPOLATE,
            ("r", TEXT) => "a raw string is written `#\"a\\b\"#`",
            (TEXT, TEXT) => "join two strings with `+`",
            ("!", "[") => "drop `vec!`: an array is `[1, 2]`",
            (_, "&" | "*") if !is_word(previous) => {
                "there are no references: drop the `&` or `*`, since values are copied"
            }
            (".", _) if is_number(here) => "index with brackets: `pair[0]`",
            (_, ".") if is_number(next) => "a float starts with a digit: `0.5`",
            ("catch", _) if here != "(" => TRY,
            ("int" | "float" | "double" | "string" | "bool" | "String", _)
                if is_word(here) && next == "=" =>
            {
                TYPES
            }
            (_, "print") if next != "(" => "write `print(x)`",
            _ => return None,
        })
    }
}

fn rename(word: &str) -> String {
    format!("`{word}` is a reserved word: choose another name, such as `{word}_`")
}

/// The fix for a syntax error.
pub fn for_syntax(cause: &ParseErrorType, at: &Location) -> Option<String> {
    use ParseErrorType as Cause;
    let scene = Scene::new(at);
    let certain = match cause {
        Cause::BadInput(LexError::UnexpectedInput(odd)) if odd.chars().all(char::is_whitespace) => {
            Some("this only looks like a space, as in text from a web page: type a plain one")
        }
        Cause::BadInput(LexError::MalformedChar(_)) => {
            Some("text takes double quotes, as in `\"text\"`; single quotes hold one character")
        }
        Cause::BadInput(LexError::UnterminatedString) => {
            Some("close the quote; text of several lines goes between backticks")
        }
        Cause::BadInput(LexError::MalformedEscapeSequence(escape)) if escape == "\\'" => {
            Some("drop the backslash: `'` needs none between double quotes")
        }
        Cause::BadInput(LexError::MalformedEscapeSequence(_)) => {
            Some("write a pattern as a raw string, `#\"\\d+\"#`, or double the backslash")
        }
        Cause::WrongFnDefinition
            if tokens(at.source.text()).into_iter().map(brace).sum::<i32>() > 0 =>
        {
            Some("a `}` is missing above: close each `{` of the function before this one")
        }
        Cause::MissingToken(..) if scene.divides_with_comment() => {
            Some("`//` starts a comment; `n / 2` already gives an integer for integers")
        }
        Cause::WrongFnDefinition => {
            Some("move the `fn` to the top level, or write a closure: `let f = |x| x + 1;`")
        }
        Cause::AssignmentToConstant(_) => {
            Some("declare it with `let`, since nothing in a `const` can change")
        }
        Cause::WrongDocComment => Some("a plain comment starts with `//` or `/*`"),
        Cause::LoopBreak => {
            Some("leave a function or a closure with `return`; an arm of `switch` needs no `break`")
        }
        _ => None,
    };
    let by_cause = || match cause {
        Cause::MissingToken(token, _) if token == "catch" => Some(TRY),
        Cause::MissingToken(token, _) if token == "{" => Some(BRACES),
        Cause::MissingToken(..) | Cause::UnexpectedEOF if scene.ends_script => {
            Some("the script ends too soon: close each `(`, `[` and `{`")
        }
        Cause::MissingToken(token, _) if token == ";" && scene.after.is_empty() => {
            Some("end the line with `;`")
        }
        Cause::MissingToken(token, _) if token == "," && scene.after.is_empty() => {
            Some("end the line with `,`, or close the bracket")
        }
        Cause::FnMissingName => Some(FUNCTION),
        _ => None,
    };
    (certain.map(String::from))
        .or_else(|| scene.reserved_name(cause))
        .or_else(|| {
            // In `for (var i = 0; ..` the loop is the mistake, whatever the word.
            let is_counted_loop = matches!(scene.statement(), ["for", "("]);
            let word = scene.foreign_word().filter(|_| !is_counted_loop);
            word.or_else(|| scene.symbol())
                .or_else(by_cause)
                .map(String::from)
        })
        .or_else(|| match cause {
            Cause::Reserved(word) if is_word(word) => Some(rename(word)),
            _ => None,
        })
}
