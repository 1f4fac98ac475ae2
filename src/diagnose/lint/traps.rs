//! Rhai's silent traps: code that runs, and gives a wrong answer.

use std::sync::LazyLock;

use foldhash::HashSet;
use rhai::{Expr, FnCallExpr, Ident, Position, Stmt};

use super::habits::is_index;
use super::variables::VariableRole;
use super::walk::plain_name;
use super::{ForkedClosure, Linter};
use crate::error::Result;
use crate::interp::{FunctionMode, Prototype, prototypes};
use crate::value::Text;

/// How many bytes of a line are read on from a place.
const MAX_READ: usize = 200;

/// Whether other languages have a method of this name that gives the changed value.
pub fn looks_pure(name: &str) -> bool {
    matches!(
        name,
        "trim"
            | "replace"
            | "sort"
            | "sort_by"
            | "sort_desc"
            | "reverse"
            | "dedup"
            | "crop"
            | "pad"
    )
}

/// Whether the standard function of this name changes its first argument and gives `()`.
pub fn changes_in_place(name: &str) -> bool {
    static NAMES: LazyLock<HashSet<Text>> = LazyLock::new(|| {
        let updating = prototypes().filter(|prototype| prototype.mode == FunctionMode::Updates);
        updating.flat_map(Prototype::names).collect()
    });
    NAMES.contains(&Text::from(name))
}

/// The variables that `expr` captures, with their places, if it is a closure that captures any.
fn captured_names(expr: &Expr) -> Option<impl Iterator<Item = (&str, Position)>> {
    let Expr::Stmt(block) = expr else {
        return None;
    };
    let [Stmt::Share(names), _] = block.statements() else {
        return None;
    };
    Some(names.iter().map(|(name, _)| (name.as_str(), name.pos)))
}

impl<'t> Linter<'t> {
    pub(super) fn result_used(&mut self, name: &'t str, at: Position) {
        let message =
            format!("`{name}` changes its variable in place and gives `()`, which is used here");
        let hint = format!("call it as a statement, and then use the variable: `x.{name}(...); x`");
        self.warn("unit_result", at, message, hint).function = Some(name);
    }

    /// Notes a call whose result is dropped, if it is easily taken for one that works in place.
    pub(super) fn result_dropped(&mut self, name: &'t str, at: Position) {
        if matches!(name, "trim_start" | "trim_end" | "to_upper" | "to_lower") {
            let message = format!("`{name}` gives a copy, which is dropped here");
            let hint = format!("keep it: `text = text.{name}();`");
            self.warn("lost_change", at, message, hint).function = Some(name);
        }
    }

    pub(super) fn operator(&mut self, call: &FnCallExpr, at: Position) -> Result<()> {
        use Expr::{FloatConstant as Float, IntegerConstant as Int};
        match (call.name.as_str(), call.args.as_slice()) {
            ("/", [Int(a, _), Int(b, _)]) if a.checked_rem(*b).is_some_and(|rest| rest != 0) => {
                let message = format!("`{a} / {b}` divides integers, and gives {}", a / b);
                self.warn(
                    "integer_division",
                    at,
                    message,
                    format!("write `{a}.0 / {b}.0` for the fraction"),
                );
            }
            (
                "^",
                operands @ ([Int(2 | 10, _), _]
                | [_, Int(2 | 3, _)]
                | [Int(..), Int(..)]
                | [Float(..), _]
                | [_, Float(..)]),
            ) => {
                for literal in operands.iter().filter(|operand| matches!(operand, Int(..))) {
                    if ["0x", "0b", "0o"]
                        .iter()
                        .any(|base| self.text_at(literal.position()).starts_with(base))
                    {
                        return Ok(());
                    }
                }
                self.meter.burn(at.position().unwrap_or(0))?;
                let hint = "a power is `x ** 2`; if bits are meant, write the number as `0x2`";
                self.warn(
                    "xor_as_power",
                    at,
                    "`^` is exclusive or, not a power".into(),
                    hint.into(),
                );
            }
            _ => self.comparison(call, at),
        }
        Ok(())
    }

    pub(super) fn result_changed(&mut self, name: &'t str, at: Position) {
        let message = format!("`{name}` changes a copy that a call gave, so this change is lost");
        let hint =
            format!("keep it in a variable, and store that back: `let x = ...; x.{name}(...);`");
        self.warn("lost_change", at, message, hint).function = Some(name);
    }

    /// Warns of a closure's parameter that does not look like the index that it gets.
    pub(super) fn for_each(&mut self, at: Position) -> Result<()> {
        self.meter.burn(at.position().unwrap_or(0))?;
        let params = self
            .text_at(at)
            .strip_prefix("for_each(|")
            .and_then(|rest| rest.split('|').next());
        if let Some(name) = params
            .map(str::trim)
            .filter(|name| !is_index(name) && name.len() < 64)
        {
            let message =
                format!("`for_each` passes the index as `{name}`, and the item as `this`");
            self.warn(
                "index_as_item",
                at,
                message,
                "write `for x in xs { }`".into(),
            )
            .function = Some("for_each");
        }
        Ok(())
    }

    /// Warns of `for (key, value) in m.entries()`.
    pub(super) fn loop_over_pairs(&mut self, item: &Ident, counter: &Ident) -> Result<()> {
        self.meter.burn(item.pos.position().unwrap_or(0))?;
        let rest = self.text_at(item.pos);
        let header = rest[..rest.floor_char_boundary(MAX_READ)]
            .split(" {")
            .next();
        if header.is_some_and(|header| header.ends_with(".entries()")) {
            self.pair_taken_apart(counter.as_str(), counter.pos);
        }
        Ok(())
    }

    /// Warns of `m.entries().map(|key, value| ..)`, where `at` is the place of `entries`.
    pub(super) fn closure_over_pairs(&mut self, at: Position) -> Result<()> {
        self.meter.burn(at.position().unwrap_or(0))?;
        let rest = self.text_at(at);
        let rest = &rest[..rest.floor_char_boundary(MAX_READ)];
        if let Some((method, closure)) = rest.split_once("(|")
            && let Some("map" | "filter" | "flat_map" | "find" | "some" | "all") =
                method.strip_prefix("entries().")
            && let Some((params, _)) = closure.split_once('|')
            && let Some((_, second)) = params.split_once(',')
        {
            self.pair_taken_apart(second.trim(), at);
        }
        Ok(())
    }

    fn pair_taken_apart(&mut self, second: &str, at: Position) {
        if !is_index(second) && second != "rank" {
            let message = format!("`{second}` is the pair's index, and not its value");
            let hint = "take the pair as one variable, and read `pair[0]` and `pair[1]`";
            self.warn("index_as_item", at, message, hint.into())
                .function = Some("entries");
        }
    }

    /// Warns of a script that is still inside Markdown's fence, which makes it one string.
    pub(super) fn code_fence(&mut self) {
        if self.source.text().trim_start().starts_with("```") {
            let message =
                "the script is inside a Markdown code fence, so it is only text and does not run";
            self.warn(
                "code_fence",
                Position::new(1, 1),
                message.into(),
                "delete the lines with the backticks".into(),
            );
        }
    }

    /// The source from `position` to the end of its line.
    fn text_at(&self, position: Position) -> &'t str {
        let line = position
            .line()
            .and_then(|line| self.lines.get(line - 1))
            .copied()
            .unwrap_or_default();
        let start = line
            .char_indices()
            .nth(position.position().unwrap_or(1) - 1);
        start.map_or("", |(start, _)| &line[start..])
    }

    pub(super) fn plain_text(&mut self, text: &str, at: Position) -> Result<()> {
        if text.contains("${") || text.contains('\\') {
            self.meter.burn(at.position().unwrap_or(0))?;
            match self.text_at(at).chars().next() {
                Some('"') => self.placeholder(text, at),
                Some('`') => self.raw_text(&[text], at),
                _ => {}
            }
        }
        Ok(())
    }

    /// Warns of `${x}` in text that is not interpolated. With a backtick, it is a child's source.
    pub(super) fn placeholder(&mut self, text: &str, at: Position) {
        let inside = text
            .split_once("${")
            .and_then(|(_, rest)| rest.split_once('}'))
            .map(|(inside, _)| inside.trim());
        let Some(inside) = inside.filter(|_| !text.contains('`')) else {
            return;
        };
        let name = inside
            .split(|c: char| !c.is_alphanumeric() && c != '_')
            .next()
            .unwrap_or_default();
        let rest = &inside[name.len()..];
        // `${HOME}` may be meant for a shell, so a bare name must be one of the script's own.
        let is_code = rest.starts_with('(')
            || rest.starts_with("::")
            || rest.starts_with(' ')
            || name == "this";
        let message = "`${...}` is plain text between double quotes";
        let hint = "put the text between backticks: `x is ${x}`";
        self.warn("plain_interpolation", at, message.into(), hint.into())
            .variable = (!is_code).then(|| name.into());
    }

    /// Ends the variables after the first `len`, and warns of changes that end with them.
    pub(super) fn close(&mut self, len: usize) {
        for variable in self.variables.close(len) {
            let (name, Some(at)) = (variable.name, variable.lost_change()) else {
                continue;
            };
            let (what, hint) = match variable.role {
                VariableRole::Parameter => (
                    "the argument",
                    format!("return `{name}`, or change `this` in a method"),
                ),
                VariableRole::Item => (
                    "the loop's item",
                    "change the array itself: `for i in 0..xs.len() { xs[i] = ...; }`".into(),
                ),
                VariableRole::Local | VariableRole::Captured => continue,
            };
            self.warn(
                "lost_change",
                at,
                format!("`{name}` is a copy of {what}, so this change is lost"),
                hint,
            );
        }
    }

    /// The argument `arg` of `forker`, if it is a closure that captures something.
    pub(super) fn forked_closure(
        &mut self,
        forker: &'static str,
        arg: &'t Expr,
    ) -> Option<ForkedClosure<'t>> {
        if self.defined(forker).next().is_some() {
            return None;
        }
        let names = captured_names(arg)?.map(|(name, _)| name);
        let is_own = |name: &&str| self.variables.get(name).is_some_and(|it| !it.is_shared);
        Some(ForkedClosure {
            forker,
            own_captures: names.filter(is_own).collect(),
        })
    }

    /// Warns of the changes that the closure in hand makes to its captures, and that end with its fork.
    pub(super) fn changes_in_fork(&mut self, closure: ForkedClosure) {
        let forker = closure.forker;
        for name in closure.own_captures {
            let Some(at) = self.variables.get(name).and_then(|it| it.lost_change()) else {
                continue;
            };
            let message =
                format!("`{forker}` gives its fork a copy of `{name}`, so this change is lost");
            let hint =
                "give the value back as the closure's result, or write it to `kb` or `counter`";
            // A map may hold a closure of that name.
            self.warn("lost_change", at, message, hint.into()).key = Some(forker);
        }
    }

    /// The loop variable that a closure in the value of `expr` has captured, and where.
    pub(super) fn kept_item(&mut self, expr: &'t Expr) -> Option<(&'t str, Position)> {
        match expr {
            Expr::Variable(..) => self.variables.get(plain_name(expr)?)?.keeps,
            Expr::Array(items, _) => items.iter().find_map(|item| self.kept_item(item)),
            Expr::Map(map, _) => map.0.iter().find_map(|(_, value)| self.kept_item(value)),
            Expr::Stmt(_) => captured_names(expr)?.find(|(name, _)| {
                self.variables
                    .get(name)
                    .is_some_and(|variable| variable.role == VariableRole::Item)
            }),
            _ => None,
        }
    }

    /// Warns if `value`, which is being stored in `holder`, takes a loop variable beyond its turn.
    pub(super) fn closure_kept(&mut self, holder: &Expr, value: &'t Expr) {
        let Some((item, at)) = self.kept_item(value) else {
            return;
        };
        if plain_name(holder).is_none_or(|holder| self.variables.outlasts(holder, item)) {
            let message = format!(
                "every turn of the loop shares `{item}`, so this closure will see its last value"
            );
            let hint = format!("give each turn its own: `let {item} = {item};` before the closure");
            self.warn("shared_loop_variable", at, message, hint);
        }
    }
}
