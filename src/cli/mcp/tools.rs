//! The tools: how each is declared, and what it does.

use std::collections::HashSet;

use manyworlds::{CancelToken, Code, Error, MergeOptions, Result, Review, Script, World};
use parking_lot::Mutex;
use rmcp::model::{JsonObject, Tool, ToolAnnotations};
use serde_json::json;

use super::reach::Reach;
use crate::arguments::Common;
use crate::report::Report;
use crate::{check, commands};

const PRIMER: &str = include_str!("../../../docs/primer.md");

#[derive(Clone, serde::Deserialize)]
#[serde(rename_all = "lowercase", deny_unknown_fields)]
pub enum Request {
    Eval {
        code: String,
        world: Option<String>,
    },
    Check {
        code: String,
    },
    Describe {
        name: Option<String>,
    },
    Fork {
        name: String,
        from: Option<String>,
    },
    Diff {
        world: String,
    },
    Merge {
        world: String,
        reviewed: Option<String>,
    },
    Discard {
        world: String,
    },
    Worlds {},
}

#[derive(Clone, Copy, PartialEq)]
enum Effect {
    Reads,
    Adds,
    Destroys,
}

/// A tool. Each argument is a string, and a `?` after its name makes it optional.
struct Declaration {
    name: &'static str,
    effect: Effect,
    description: &'static str,
    arguments: &'static [(&'static str, &'static str)],
}

const CODE: (&str, &str) = ("code", "Rhai source text");
const FORK: (&str, &str) = ("world", "The name of a fork");

const DECLARATIONS: &[Declaration] = &[
    Declaration {
        name: "eval",
        effect: Effect::Destroys,
        description: "Run a Rhai script in a world, and give what it printed and its last value. Variables, \
                      functions and data last from call to call. A script that fails is rolled back. \
                      Read `describe` first.",
        arguments: &[CODE, ("world?", "The world to run in, if not the top one")],
    },
    Declaration {
        name: "check",
        effect: Effect::Reads,
        description: "Find the errors and likely mistakes in a Rhai script without running it.",
        arguments: &[CODE],
    },
    Declaration {
        name: "describe",
        effect: Effect::Reads,
        description: "Give a one-page Rhai primer, the signatures that scripts may call here, and the top \
                      world's variables. With a name, give only the help on that.",
        arguments: &[(
            "name?",
            "A namespace or a function, such as `kb` or `infer::smc_infer`",
        )],
    },
    Declaration {
        name: "fork",
        effect: Effect::Adds,
        description: "Make a named copy of a world, at once. Nothing done in it reaches its parent until it is merged.",
        arguments: &[
            ("name", "A name that no open world has"),
            ("from?", "The world to fork, if not the top one"),
        ],
    },
    Declaration {
        name: "diff",
        effect: Effect::Reads,
        description: "Show what a fork has changed in kb, fs, log and counter, its conflicts, and a review token.",
        arguments: &[FORK],
    },
    Declaration {
        name: "merge",
        effect: Effect::Destroys,
        description: "Merge a fork's kb, fs, log and counter, but not its variables, into its parent, and end \
                      the fork. A conflict changes nothing.",
        arguments: &[
            FORK,
            (
                "reviewed?",
                "The token from `diff`: refuse if the fork has changed since",
            ),
        ],
    },
    Declaration {
        name: "discard",
        effect: Effect::Destroys,
        description: "Drop a fork with all of its changes, and stop what runs in it.",
        arguments: &[FORK],
    },
    Declaration {
        name: "worlds",
        effect: Effect::Reads,
        description: "List the open worlds as a tree, the top one first.",
        arguments: &[],
    },
];

impl Request {
    /// The request that a call stands for, or `None` if there is no such tool.
    pub fn read(tool: &str, arguments: JsonObject) -> Option<Result<Self>> {
        let declaration = DECLARATIONS
            .iter()
            .find(|declaration| declaration.name == tool)?;
        Some(
            serde_json::from_value(json!({ tool: arguments })).map_err(|error| {
                let names = Vec::from_iter(declaration.arguments.iter().map(|(name, _)| *name));
                Error::new(
                    Code::BadArgument,
                    format!("the arguments of `{tool}` are wrong: {error}"),
                )
                .with_hint(format!(
                    "it takes {{{}}}, and each is a string",
                    names.join(", ")
                ))
            }),
        )
    }
}

pub struct Tools {
    pub reach: Reach,
    common: Common,
    /// The ids of the worlds that have yet to get the constants of `--data`. A fork has its parent's.
    without_data: Mutex<HashSet<String>>,
}

impl Tools {
    pub fn new(reach: Reach, common: Common) -> Self {
        let without_data = Mutex::new(reach.top().worlds().iter().map(World::id).collect());
        Self {
            reach,
            common,
            without_data,
        }
    }

    pub fn list(&self) -> Vec<Tool> {
        let tool = |&Declaration {
                        name,
                        effect,
                        description,
                        arguments,
                    }: &Declaration| {
            let property = |(name, about): &(&str, &str)| {
                (
                    name.trim_end_matches('?').into(),
                    json!({ "type": "string", "description": about }),
                )
            };
            let required = arguments
                .iter()
                .map(|(name, _)| *name)
                .filter(|name| !name.ends_with('?'));
            let schema = rmcp::model::object(json!({
                "type": "object",
                "properties": JsonObject::from_iter(arguments.iter().map(property)),
                "required": Vec::from_iter(required),
                "additionalProperties": false,
            }));
            let hints = ToolAnnotations::new()
                .read_only(effect == Effect::Reads)
                .destructive(effect == Effect::Destroys)
                .open_world(name == "eval" && !self.common.tool.is_empty());
            Tool::new(name, description, schema).with_annotations(hints)
        };
        DECLARATIONS.iter().map(tool).collect()
    }

    pub fn perform(&self, request: &Request, stop: &CancelToken) -> Result<Report> {
        let (reach, top) = (&self.reach, self.reach.top());
        Ok(match request {
            Request::Eval { code, world } => self.eval(
                &reach.world(world.as_deref())?,
                Script::new(code).cancelled_by(stop),
            ),
            Request::Check { code } => check::check(
                top,
                &self.common.with_data(Script::new(code)).cancelled_by(stop),
            ),
            Request::Describe { name } => Ok(self.describe(name.as_deref())?.into()).into(),
            Request::Fork { name, from } => {
                let parent = reach.world(from.as_deref())?;
                reach.require_name(name)?;
                let report = commands::fork(&parent, name)?;
                if self.without_data.lock().contains(&parent.id()) {
                    self.without_data.lock().insert(parent.named(name)?.id());
                }
                report
            }
            Request::Diff { world } => {
                let world = reach.world(Some(world))?;
                let mut review: Review = world.review()?;
                if reach.is_boundary(&world) {
                    // A conflict quotes what the parent holds now.
                    review.conflicts = std::iter::empty::<()>().collect();
                }
                commands::review(review)
            }
            Request::Merge { world, reviewed } => {
                let options = reviewed.iter().fold(MergeOptions::new(), |options, token| {
                    options.reviewed(token)
                });
                commands::settlement(
                    reach
                        .to_settle(world)?
                        .merge_with(&options)
                        .map_err(explain_conflict)?,
                )
            }
            Request::Discard { world } => commands::settlement(reach.to_settle(world)?.discard()?),
            Request::Worlds {} => commands::worlds(top),
        })
    }

    fn eval(&self, world: &World, script: Script) -> Report {
        let has_data = !self.without_data.lock().contains(&world.id());
        let script = if has_data {
            script
        } else {
            self.common.with_data(script)
        };
        let report = check::with_warnings(world, script, |script| world.evaluate(script));
        if report.result.is_ok() {
            self.without_data.lock().remove(&world.id());
        }
        report
    }

    fn describe(&self, name: Option<&str>) -> Result<String> {
        let top = self.reach.top();
        match name.map(str::trim) {
            None | Some("") => {}
            Some("rhai" | "Rhai" | "primer") => return Ok(PRIMER.into()),
            topic => return top.help(topic),
        }
        let wallet = top
            .balance()?
            .into_iter()
            .map(|(resource, amount)| format!("{amount} {resource}"));
        let lists = [
            (
                "Constants from files",
                self.common
                    .data
                    .iter()
                    .map(|(name, _)| name.clone())
                    .collect(),
            ),
            ("Variables", top.variables()?),
            ("Functions", top.functions()?),
            ("Budget", wallet.collect()),
        ];
        let mut text = format!(
            "{PRIMER}\n## What scripts may call here\n\n{}\n\n",
            top.help(None)?
        );
        text += &format!("## The top world, {}\n", top.name().unwrap_or_default());
        for (heading, names) in lists.iter().filter(|(_, names)| !names.is_empty()) {
            let more = if names.len() > 100 { ", and more" } else { "" };
            text += &format!(
                "\n{heading}: {}{more}",
                names[..names.len().min(100)].join(", ")
            );
        }
        Ok(text)
    }
}

/// The library's remedy is an option that this tool does not have.
fn explain_conflict(error: Error) -> Error {
    match error.code() {
        Code::Conflict => error.with_hint(
            "`diff` shows both sides; make them agree with `eval`, or fork again and redo the change",
        ),
        _ => error,
    }
}
