//! One pass over the tree, in the order of evaluation.

use rhai::{
    AST, ASTFlags, Dynamic, Expr, FlowControl, FnCallExpr, Position, ScriptFuncDef,
    ScriptFuncPayload, Stmt,
};

use super::parameters::QualifiedCall;
use super::variables::VariableRole;
use super::{Linter, MAX_FINDINGS, Name, Surroundings, traps};
use crate::diagnose::advice;
use crate::error::Result;
use crate::interp::compile::lower::{ChainLink, closure_name, unroll};
use crate::interp::fault::Fault;
use crate::limits::with_stack;

/// The fuel that one node costs.
const NODE_STEPS: usize = 4;

/// The functions, and a world's method, that run a closure on a copy of its variables.
const FORKERS: [&str; 3] = ["world::map", "search::best", "run"];

/// What becomes of an expression's value.
#[derive(Clone, Copy, PartialEq)]
pub enum Fate {
    Dropped,
    Used,
    /// It ends a function or the script, whose caller may not want it.
    Returned,
}

/// The name of a variable that has no namespace.
pub fn plain_name(expr: &Expr) -> Option<&str> {
    match expr {
        Expr::Variable(parts, ..) if parts.2.is_empty() => Some(&parts.1),
        _ => None,
    }
}

impl<'t> Linter<'t> {
    pub(super) fn script(&mut self, tree: &'t AST) -> Result<()> {
        for statement in tree.statements() {
            if let Stmt::Var(parts, flags, _) = statement {
                *self.top_level.entry(parts.0.as_str()).or_default() |=
                    flags.contains(ASTFlags::CONSTANT);
            }
        }
        self.block(tree.statements(), Fate::Returned)?;
        self.surroundings.in_fn = true;
        let mut named = Vec::from_iter(
            tree.iter_fn_def()
                .filter(|def| !def.name.starts_with("anon$")),
        );
        named.sort_by_key(|def| {
            (
                def.body.start_position().line(),
                def.body.start_position().position(),
            )
        });
        named.into_iter().try_for_each(|def| self.function(def, 0))
    }

    fn function(&mut self, def: &'t ScriptFuncDef, captures: usize) -> Result<()> {
        let ScriptFuncPayload::Statements(body) = &def.body else {
            return Ok(());
        };
        let forked = self.forked.take();
        let outer = std::mem::take(&mut self.variables);
        for (at, param) in def.params.iter().enumerate() {
            self.declare(
                param,
                if at < captures {
                    VariableRole::Captured
                } else {
                    VariableRole::Parameter
                },
            );
        }
        self.block(body.statements(), Fate::Returned)?;
        if let Some(forked) = forked {
            self.changes_in_fork(forked);
        }
        self.close(0);
        self.variables = outer;
        Ok(())
    }

    fn closure(&mut self, name: &str, captures: usize) -> Result<()> {
        // Closures with the same text share a definition, which one visit is enough for.
        let Some(def) = self
            .definitions
            .remove(name)
            .and_then(|mut defs| defs.pop())
        else {
            return Ok(());
        };
        let outer = self.surroundings;
        self.surroundings = Surroundings {
            in_closure: true,
            ..outer
        };
        self.function(def, captures)?;
        self.surroundings = outer;
        Ok(())
    }

    fn declare(&mut self, name: &'t str, role: VariableRole) {
        if role != VariableRole::Captured {
            self.declared.insert(name);
        }
        self.variables.declare(name, role);
    }

    fn block(&mut self, statements: &'t [Stmt], fate: Fate) -> Result<()> {
        let len = self.variables.len();
        for (at, statement) in statements.iter().enumerate() {
            self.meter.burn(NODE_STEPS)?;
            with_stack(|| {
                self.statement(
                    statement,
                    if at + 1 == statements.len() {
                        fate
                    } else {
                        Fate::Dropped
                    },
                )
            })?;
        }
        self.close(len);
        Ok(())
    }

    fn statement(&mut self, statement: &'t Stmt, fate: Fate) -> Result<()> {
        match statement {
            Stmt::Expr(expr) => self.expr(expr, fate)?,
            Stmt::FnCall(call, position) => self.call(call, *position, fate)?,
            Stmt::Block(block) => self.block(block.statements(), fate)?,
            Stmt::If(flow, _) => {
                self.expr(&flow.expr, Fate::Used)?;
                self.block(flow.body.statements(), fate)?;
                self.block(flow.branch.statements(), fate)?;
            }
            Stmt::Switch(switch, _) => {
                self.expr(&switch.0, Fate::Used)?;
                for arm in &switch.1.expressions {
                    self.expr(&arm.lhs, Fate::Used)?;
                    self.expr(&arm.rhs, fate)?;
                }
            }
            Stmt::While(flow, _) | Stmt::Do(flow, ..) => {
                self.variables.enter_loop();
                self.expr(&flow.expr, Fate::Used)?;
                self.block(flow.body.statements(), Fate::Dropped)?;
                self.variables.leave_loop();
            }
            Stmt::For(parts, _) => {
                let (item, counter, flow) = &**parts;
                let len = self.variables.len();
                self.expr(&flow.expr, Fate::Used)?;
                if let Some(counter) = counter {
                    self.counted_loop(item, counter);
                    self.loop_over_pairs(item, counter)?;
                }
                self.variables.enter_loop();
                for name in counter.iter().chain([item]) {
                    self.declare(name.as_str(), VariableRole::Item);
                }
                self.block(flow.body.statements(), Fate::Dropped)?;
                self.variables.leave_loop();
                self.close(len);
            }
            Stmt::TryCatch(flow, _) => self.try_catch(flow, fate)?,
            Stmt::BreakLoop(Some(value), ..) | Stmt::Return(Some(value), ..) => {
                self.expr(value, Fate::Used)?
            }
            Stmt::Var(parts, ..) => {
                let name = parts.0.as_str();
                let keeps = self.kept_item(&parts.1);
                self.value(&parts.1)?;
                self.declared.insert(name);
                let variable = self.variables.declare(name, VariableRole::Local);
                variable.keeps = keeps;
                variable.is_literal_map = matches!(parts.1, Expr::Map(..));
            }
            Stmt::Assignment(parts) => self.assignment(&parts.1.lhs, &parts.1.rhs)?,
            Stmt::Import(parts, _) => {
                self.expr(&parts.0, Fate::Used)?;
                self.modules.insert(parts.1.as_str());
            }
            Stmt::Share(names) => {
                for (name, _) in names.iter() {
                    if let Some(variable) = self.variables.get(name.as_str()) {
                        variable.is_shared = true;
                    }
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn try_catch(&mut self, flow: &'t FlowControl, fate: Fate) -> Result<()> {
        let outer = self.surroundings;
        let len = self.variables.len();
        self.surroundings.in_try = true;
        // Its value is seldom wanted, even where the statement's is.
        self.block(
            flow.body.statements(),
            if fate == Fate::Used {
                fate
            } else {
                Fate::Dropped
            },
        )?;
        self.surroundings = outer;
        if let Some(name) = plain_name(&flow.expr) {
            self.declare(name, VariableRole::Local);
        }
        self.block(flow.branch.statements(), Fate::Dropped)?;
        self.close(len);
        Ok(())
    }

    fn assignment(&mut self, target: &'t Expr, value: &'t Expr) -> Result<()> {
        self.value(value)?;
        let (root, parts) = unroll(target).unwrap_or((target, Vec::new()));
        for part in parts {
            match part.link {
                ChainLink::Field(name) => drop(self.mentioned.insert(name.into())),
                ChainLink::Index(index) => {
                    self.computes_keys |= !index.is_constant();
                    self.expr(index, Fate::Used)?;
                }
                ChainLink::Method(call) => self.all(&call.args)?,
            }
        }
        if let Some(variable) = plain_name(target).and_then(|name| self.variables.get(name)) {
            variable.is_literal_map &= matches!(value, Expr::Map(..));
        }
        self.closure_kept(root, value);
        self.write(root)
    }

    fn write(&mut self, root: &'t Expr) -> Result<()> {
        let written = plain_name(root).and_then(|name| self.variables.write(name, root.position()));
        written.map_or_else(|| self.expr(root, Fate::Used), Ok)
    }

    fn all(&mut self, exprs: &'t [Expr]) -> Result<()> {
        exprs.iter().try_for_each(|expr| self.value(expr))
    }

    /// The arguments of the function `name`, which may run a closure among them in a fork.
    fn arguments(&mut self, name: &str, args: &'t [Expr]) -> Result<()> {
        let forker = FORKERS.into_iter().find(|forker| *forker == name);
        for arg in args {
            self.forked = forker.and_then(|forker| self.forked_closure(forker, arg));
            self.value(arg)?;
            self.forked = None;
        }
        Ok(())
    }

    /// An expression that is stored or passed on.
    fn value(&mut self, expr: &'t Expr) -> Result<()> {
        if matches!(expr, Expr::Stmt(block) if block.is_empty()) {
            self.empty_block(expr.start_position());
        }
        self.expr(expr, Fate::Used)
    }

    fn expr(&mut self, expr: &'t Expr, fate: Fate) -> Result<()> {
        self.meter.burn(NODE_STEPS)?;
        with_stack(|| match expr {
            Expr::Variable(parts, _, position) => {
                let (_, name, path, _) = &**parts;
                if let Some(module) = path.path.first() {
                    self.note(Name::Variable(format!("{path}::{name}")), module.pos);
                } else if self.variables.read(name).is_none() {
                    self.note(Name::Variable(name.to_string()), *position);
                }
                Ok(())
            }
            Expr::StringConstant(text, position) => {
                self.mentioned.insert(text.as_str().into());
                self.plain_text(text, *position)
            }
            Expr::InterpolatedString(pieces, position) => {
                let mut texts = Vec::new();
                for piece in pieces.iter() {
                    match piece {
                        Expr::StringConstant(text, _) => texts.push(text.as_str()),
                        code => self.expr(code, Fate::Used)?,
                    }
                }
                self.mentioned.extend(texts.iter().map(|&text| text.into()));
                self.raw_text(&texts, *position);
                Ok(())
            }
            Expr::Coalesce(items, _) => {
                if let Some(default) = items.last() {
                    self.default_value(default);
                }
                self.all(items)
            }
            Expr::Array(items, _) => self.all(items),
            Expr::And(items, _) | Expr::Or(items, _) => self.all(items),
            Expr::Map(map, position) => {
                self.constant_fields(&map.1, *position);
                map.0.iter().try_for_each(|(_, value)| self.value(value))
            }
            Expr::Stmt(block) => self.block(block.statements(), fate),
            Expr::FnCall(call, position) => self.call(call, *position, fate),
            Expr::Dot(..) | Expr::Index(..) => self.chain(expr, fate),
            _ => match closure_name(expr) {
                Some(name) => self.closure(&name, 0),
                None => Ok(()),
            },
        })
    }

    /// The keys of a map, and the values that the parser has already worked out.
    fn constant_fields(&mut self, fields: &rhai::Map, position: Position) {
        for (key, value) in fields {
            self.mentioned.insert(key.as_str().into());
            self.constant(value, position);
        }
    }

    fn constant(&mut self, value: &Dynamic, position: Position) {
        if let Ok(text) = value.as_immutable_string_ref() {
            self.mentioned.insert(text.as_str().into());
            self.placeholder(&text, position);
        } else if let Ok(fields) = value.as_map_ref() {
            with_stack(|| self.constant_fields(&fields, position));
        } else if let Ok(items) = value.as_array_ref() {
            for item in items.iter() {
                with_stack(|| self.constant(item, position));
            }
        }
    }

    fn call(&mut self, call: &'t FnCallExpr, position: Position, fate: Fate) -> Result<()> {
        let name = call.name.as_str();
        let count = call.args.len();
        if let Some((first, captured)) = call.args.split_first().filter(|_| name == "curry")
            && let Some(closure) = closure_name(first)
        {
            self.all(captured)?;
            return self.closure(&closure, captured.len());
        }
        if call.namespace.is_empty() {
            self.all(&call.args)?;
        } else {
            self.arguments(&format!("{}::{name}", call.namespace), &call.args)?;
        }
        if call.capture_parent_scope {
            if self.errors.len() < MAX_FINDINGS {
                let error =
                    advice::explain(Fault::ScopeCall(name.into()).into(), self.context.language);
                self.errors.push(error.at(self.locate(position)));
            }
        } else if let Some(module) = call.namespace.path.first() {
            self.qualified_calls.push(QualifiedCall {
                call,
                at: module.pos,
                surroundings: self.surroundings,
            });
            self.note(
                Name::Call {
                    name: format!("{}::{name}", call.namespace),
                    count,
                    method: false,
                },
                module.pos,
            );
        } else if call.op_token.is_some()
            || !name.starts_with(|c: char| c.is_alphabetic() || c == '_')
        {
            self.operator(call, position)?;
        } else {
            self.note(
                Name::Call {
                    name: name.into(),
                    count,
                    method: false,
                },
                position,
            );
            if name == "log" && count == 1 && self.is_standard_function(name) {
                self.logarithm(position);
            }
            if fate == Fate::Used && traps::changes_in_place(name) {
                self.result_used(name, position);
            }
        }
        Ok(())
    }

    fn chain(&mut self, expr: &'t Expr, fate: Fate) -> Result<()> {
        let (root, parts) = unroll(expr)?;
        // Whether the chain still stands for a part of its root, and whether it only changes that.
        let mut is_place = matches!(root, Expr::Variable(..) | Expr::ThisPtr(_));
        let mut only_changes = false;
        for (at, part) in parts.iter().enumerate() {
            let call = match part.link {
                ChainLink::Field(name) if at == 0 => {
                    self.property_of_map(root, name, part.position);
                    continue;
                }
                ChainLink::Field(_) => continue,
                ChainLink::Index(index) => {
                    self.expr(index, Fate::Used)?;
                    continue;
                }
                ChainLink::Method(call) => call,
            };
            let name = call.name.as_str();
            let fate = if at + 1 == parts.len() {
                fate
            } else {
                Fate::Used
            };
            match name {
                // Their text is what is sought, so a `${` in it is meant.
                "replace" | "contains" | "split" | "index_of"
                    if call.args.first().is_some_and(Expr::is_constant) =>
                {
                    self.all(&call.args[1..])?;
                }
                _ => self.arguments(name, &call.args)?,
            }
            self.note(
                Name::Call {
                    name: name.into(),
                    count: call.args.len() + 1,
                    method: true,
                },
                part.position,
            );
            if name == "log" && call.args.is_empty() {
                self.logarithm(part.position).function = Some(name);
            }
            self.pattern_as_text(name, call, part.position);
            if name == "entries" {
                self.closure_over_pairs(part.position)?;
            }
            self.computes_keys |= name == "set";
            if name == "for_each" {
                self.for_each(part.position)?;
            }
            if fate == Fate::Dropped {
                self.result_dropped(name, part.position);
            }
            if traps::changes_in_place(name) {
                for arg in &call.args {
                    self.closure_kept(root, arg);
                }
                let is_wasted = !is_place || self.is_own_variable(root);
                if fate == Fate::Used
                    || (fate == Fate::Returned && is_wasted && traps::looks_pure(name))
                {
                    self.result_used(name, part.position);
                } else if !is_place && fate == Fate::Dropped {
                    self.result_changed(name, part.position);
                } else {
                    only_changes = is_place && self.is_standard(name);
                }
            }
            is_place = false;
        }
        if only_changes {
            self.write(root)
        } else {
            self.expr(root, Fate::Used)
        }
    }

    /// Whether `root` is a variable that ends with the function that is being walked.
    fn is_own_variable(&mut self, root: &Expr) -> bool {
        let variable = plain_name(root).and_then(|name| self.variables.get(name));
        (self.surroundings.in_fn || self.surroundings.in_closure)
            && variable.is_some_and(|variable| variable.role != VariableRole::Captured)
    }
}
