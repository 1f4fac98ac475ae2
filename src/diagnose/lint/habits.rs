//! Habits from other languages that are legal Rhai, and mean something else there.

use rhai::{Expr, FnCallExpr, Ident, Position};

use super::walk::plain_name;
use super::{Linter, Suspicion};

/// Whether a variable is named as an index would be.
pub fn is_index(name: &str) -> bool {
    matches!(name, "" | "i" | "j" | "k" | "at" | "pos")
        || ["_", "ind", "idx"]
            .iter()
            .any(|start| name.starts_with(start))
}

fn is_ordering(call: &FnCallExpr) -> bool {
    matches!(call.name.as_str(), "<" | "<=" | ">" | ">=")
}

impl<'t> Linter<'t> {
    pub(super) fn empty_block(&mut self, at: Position) {
        let message = "`{}` is an empty block, which gives `()`";
        self.warn(
            "block_as_map",
            at,
            message.into(),
            "an empty map is `#{}`".into(),
        );
    }

    /// Warns of `m.length` and its like, where `m` is a map that the script wrote out.
    pub(super) fn property_of_map(&mut self, root: &Expr, name: &'t str, at: Position) {
        let method = match name {
            "len" | "length" | "size" => "len",
            "keys" | "values" | "is_empty" => name,
            _ => return,
        };
        if plain_name(root)
            .and_then(|root| self.variables.get(root))
            .is_some_and(|root| root.is_literal_map)
        {
            let message =
                format!("`.{name}` reads a key of the map, and gives `()` if there is none");
            self.warn("method_as_key", at, message, format!("write `.{method}()`"))
                .key = Some(name);
        }
    }

    /// Warns of `x ?? 0 + 1`.
    pub(super) fn default_value(&mut self, default: &Expr) {
        if let Expr::FnCall(call, at) = default
            && let [first, _] = call.args.as_slice()
            && (matches!(first, Expr::IntegerConstant(0, _))
                || matches!(first, Expr::FloatConstant(x, _) if **x == 0.0))
            && matches!(call.name.as_str(), "+" | "-")
        {
            let message = format!(
                "`{}` binds more tightly than `??`, so it is part of the default",
                call.name
            );
            self.warn(
                "default_precedence",
                *at,
                message,
                "write `(x ?? 0) + 1`".into(),
            );
        }
    }

    /// Warns of `a < b < c`.
    pub(super) fn comparison(&mut self, call: &FnCallExpr, at: Position) {
        if is_ordering(call)
            && matches!(call.args.first(), Some(Expr::FnCall(first, _)) if is_ordering(first))
        {
            let message = "comparisons do not chain: this one gets the other's `true` or `false`";
            self.warn(
                "chained_comparison",
                at,
                message.into(),
                "write `a < b && b < c`".into(),
            );
        }
    }

    /// Warns of `log(x)`.
    pub(super) fn logarithm(&mut self, at: Position) -> &mut Suspicion<'t> {
        let message = "`log(x)` is the logarithm to base 10";
        let hint = "the natural logarithm is `ln(x)`; if base 10 is meant, write `log(x, 10)`";
        self.warn("log_base_ten", at, message.into(), hint.into())
    }

    /// Warns of `for (i, x) in xs`.
    pub(super) fn counted_loop(&mut self, item: &Ident, counter: &Ident) {
        let first = item.as_str();
        let second = counter.as_str();
        if matches!(first, "i" | "idx" | "index")
            && !is_index(second)
            && !matches!(second, "n" | "count")
        {
            let message =
                format!("the item comes first, so `{first}` is the item and `{second}` the index");
            self.warn(
                "index_as_item",
                item.pos,
                message,
                format!("write `for ({second}, {first}) in`"),
            );
        }
    }

    /// Warns of `\n` between backticks. It may be meant in a child's source, in JSON or in a path.
    pub(super) fn raw_text(&mut self, pieces: &[&str], at: Position) {
        let has = |part: &str| pieces.iter().any(|piece| piece.contains(part));
        if has("\\n") && !["\"", "'", ":\\"].into_iter().any(has) {
            let message = "between backticks, `\\n` is a backslash and an `n`";
            let hint = "break the line there, or add the break outside: `a` + \"\\n\"";
            self.warn("plain_escape", at, message.into(), hint.into());
        }
    }

    /// Warns of `text.split(#"\s+"#)` and its like, which look for those very characters.
    pub(super) fn pattern_as_text(&mut self, name: &'t str, call: &FnCallExpr, at: Position) {
        let instead = match name {
            "split" => "re::split(pattern, text)",
            "replace" => "re::replace(pattern, text, with)",
            "contains" => "re::test(pattern, text)",
            _ => return,
        };
        let signs = [r"\s+", r"\s*", r"\d+", r"\d{", r"\w+", r"\W+", "]+"];
        if let Some(Expr::StringConstant(text, _)) = call.args.first()
            && signs.iter().any(|sign| text.contains(sign))
        {
            let message = format!("`{name}` looks for plain text, and this looks like a pattern");
            self.warn("pattern_as_text", at, message, format!("write `{instead}`"))
                .function = Some(name);
        }
    }

    /// Warns of a script that only defines `main`.
    pub(super) fn idle_main(&mut self) {
        let main = self
            .definitions
            .get("main")
            .and_then(|all| all.iter().find(|def| def.params.is_empty()));
        let is_called =
            self.uses.keys().any(|(name, _)| name.word() == "main") || self.is_mentioned("main");
        if let Some(at) = main
            .filter(|_| !is_called)
            .map(|main| main.body.start_position())
        {
            let hint = "a script runs from its top: add the line `main();`";
            self.warn("idle_main", at, "nothing calls `main`".into(), hint.into());
        }
    }
}
