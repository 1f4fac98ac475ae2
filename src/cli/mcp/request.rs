//! The tools that the server offers. Each one's schema is derived from the type of its arguments.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::{Code, Error, Result};
use rmcp::model::{JsonObject, Tool, ToolAnnotations};
use rmcp::schemars::generate::SchemaSettings;
use rmcp::schemars::{self, JsonSchema};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::cli::arguments::Common;
use crate::cli::command::{
    Command, CommandRequest, EvalArguments, ForkArguments, Inspection, MergeArguments,
};
use crate::cli::source::ScriptSource;

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Eval {
    /// Rhai source text
    pub code: String,
    /// The world to run in, if not the top one
    pub world: Option<String>,
    /// Variables for the script, by name. Pass text and data here instead of quoting them in the code
    pub inputs: Option<JsonObject>,
}

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CheckArguments {
    /// Rhai source text
    pub code: String,
    /// The world whose variables and functions it may use, if not the top one
    pub world: Option<String>,
}

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Describe {
    /// A namespace, a function or a word to search for, such as `kb`, `re::find` or `date`
    pub name: Option<String>,
}

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Fork {
    /// A name that no open world has
    pub name: String,
    /// The world to fork, if not the top one
    pub from: Option<String>,
    /// Money to move into the fork, such as {"tokens": 1000}. What is left returns when it ends
    pub grant: Option<BTreeMap<String, i64>>,
    /// A commit from `history`: start from the data as that left it
    pub at: Option<u64>,
}

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct WorldArgument {
    /// The name of a fork
    pub world: String,
}

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Merge {
    /// The name of a fork
    pub world: String,
    /// The token from `diff`: refuse if the changes or the conflicts are no longer those
    pub reviewed: Option<String>,
    /// With "accept", merge even if the parent has changed what the fork read
    pub stale: Option<Stale>,
    /// Merge only these parts, such as "kb" or "fs:src/", and leave the fork open with the rest
    pub only: Option<Vec<String>>,
}

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Diff {
    /// The name of a fork
    pub world: String,
    /// Give only its files' changes, as a patch for `git apply`
    pub patch: Option<bool>,
}

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Propose {
    /// The name of a fork, if not the top world
    pub world: Option<String>,
    /// Why it should be merged
    pub why: String,
    /// Rhai source texts, each of which must give `true` on the merged state. None can be taken back
    pub checks: Option<Vec<String>>,
}

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CommentArguments {
    /// The name of a fork, if not the top world
    pub world: Option<String>,
    /// What to say
    pub text: String,
}

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct History {
    /// The world, if not the top one
    pub world: Option<String>,
    /// The commit to show with its changes
    pub id: Option<u64>,
}

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Revert {
    /// A commit from `history`
    pub id: u64,
    /// The world, if not the top one
    pub world: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Stale {
    Accept,
    Refuse,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Nothing {}

fn eval(eval: Eval) -> CommandRequest {
    let arguments = EvalArguments {
        inputs: eval.inputs.unwrap_or_default(),
        ..EvalArguments::new(ScriptSource::code(&eval.code))
    };
    Command::Eval(arguments).in_world(eval.world.as_deref())
}

fn check(check: CheckArguments) -> CommandRequest {
    let command = Command::Check {
        file: ScriptSource::code(&check.code),
        lowered: false,
    };
    command.in_world(check.world.as_deref())
}

fn describe(describe: Describe) -> CommandRequest {
    Command::Inspect(Inspection::Help(describe.name)).in_world(None)
}

fn fork(fork: Fork) -> CommandRequest {
    let arguments = ForkArguments {
        name: fork.name,
        from: fork.from,
        at: fork.at,
        grant: fork.grant.into_iter().flatten().collect(),
    };
    Command::Fork(arguments).in_world(None)
}

fn diff(diff: Diff) -> CommandRequest {
    let command = Command::Diff {
        name: diff.world,
        patch: diff.patch.unwrap_or_default(),
    };
    command.in_world(None)
}

fn merge(merge: Merge) -> CommandRequest {
    let arguments = MergeArguments {
        name: merge.world,
        only: merge.only.unwrap_or_default(),
        accept_stale: merge.stale == Some(Stale::Accept),
        reviewed: merge.reviewed,
        ..MergeArguments::default()
    };
    Command::Merge(arguments).in_world(None)
}

fn propose(propose: Propose) -> CommandRequest {
    let command = Command::Propose {
        name: propose.world.unwrap_or_default(),
        why: Some(propose.why),
        checks: propose.checks.unwrap_or_default(),
    };
    command.in_world(None)
}

fn comment(comment: CommentArguments) -> CommandRequest {
    let command = Command::Comment {
        name: comment.world.unwrap_or_default(),
        text: comment.text,
    };
    command.in_world(None)
}

fn discard(target: WorldArgument) -> CommandRequest {
    Command::Discard { name: target.world }.in_world(None)
}

fn history(history: History) -> CommandRequest {
    Command::History { id: history.id }.in_world(history.world.as_deref())
}

fn revert(revert: Revert) -> CommandRequest {
    let command = Command::Revert {
        id: revert.id,
        on_conflict: None,
    };
    command.in_world(revert.world.as_deref())
}

#[derive(Clone, Copy, PartialEq)]
enum Effect {
    Reads,
    Adds,
    Destroys,
}

type Parser = Box<dyn Fn(Value) -> serde_json::Result<CommandRequest> + Send + Sync>;

struct ToolDeclaration {
    name: &'static str,
    effect: Effect,
    description: &'static str,
    schema: Arc<JsonObject>,
    parse: Parser,
}

fn declare<T: DeserializeOwned + JsonSchema + 'static>(
    name: &'static str,
    effect: Effect,
    request: fn(T) -> CommandRequest,
    description: &'static str,
) -> ToolDeclaration {
    ToolDeclaration {
        name,
        effect,
        description,
        schema: Arc::new(schema_of::<T>()),
        parse: Box::new(move |arguments| serde_json::from_value(arguments).map(request)),
    }
}

/// A schema in the plain form that all clients take: no references, and one type for each argument.
fn schema_of<T: JsonSchema>() -> JsonObject {
    let settings = SchemaSettings::draft2020_12().with(|it| it.inline_subschemas = true);
    let derived = settings.into_generator().into_root_schema_for::<T>();
    let mut properties = derived.get("properties").cloned().unwrap_or_default();
    let mut properties = properties
        .as_object_mut()
        .map(std::mem::take)
        .unwrap_or_default();
    for property in properties.values_mut().filter_map(Value::as_object_mut) {
        // Clients know no such format as `uint64`.
        property.remove("format");
        // An argument that is optional may be left out, so the schema need not offer `null`.
        if let Some(Value::Array(types)) = property.get("type") {
            let first = types.first().cloned().unwrap_or_default();
            property.insert("type".into(), first);
        }
        if let Some(Value::Array(choices)) = property.get_mut("enum") {
            choices.retain(|choice| !choice.is_null());
        }
    }
    rmcp::model::object(serde_json::json!({
        "type": "object",
        "properties": properties,
        "required": derived.get("required").unwrap_or(&Value::Array(Vec::new())),
        "additionalProperties": false,
    }))
}

pub struct ToolCatalog(Vec<ToolDeclaration>);

impl ToolCatalog {
    pub fn new(common: &Common) -> Self {
        let mut tools = vec![
            declare(
                "eval",
                Effect::Destroys,
                eval,
                "Run a Rhai script in a world, and give what it printed and its last value. Variables, \
                 functions and data last from call to call. A script that fails is rolled back. \
                 Read `describe` first.",
            ),
            declare(
                "check",
                Effect::Reads,
                check,
                "Find the errors and likely mistakes in a Rhai script without running it.",
            ),
            declare(
                "describe",
                Effect::Reads,
                describe,
                "Give a one-page Rhai primer, what scripts may call here, and the top world's \
                 variables. With a name, give the help on that, or on the functions that a word finds.",
            ),
            declare(
                "fork",
                Effect::Adds,
                fork,
                "Make a named copy of a world, at once. Nothing done in it reaches its parent until it \
                 is merged.",
            ),
            declare(
                "diff",
                Effect::Reads,
                diff,
                "Show what a fork has changed in its systems, its conflicts, its proposal and comments, \
                 and a review token.",
            ),
            declare(
                "propose",
                Effect::Adds,
                propose,
                "Put a fork up for review, with a reason and with checks that its merge must pass.",
            ),
            declare(
                "comment",
                Effect::Adds,
                comment,
                "Add to a fork's discussion, which `diff` shows.",
            ),
            declare(
                "merge",
                Effect::Destroys,
                merge,
                "Merge a fork's systems, such as kb and fs, but not its variables, into its parent, and \
                 end the fork. A conflict, a stale read or a failed check changes nothing.",
            ),
            declare(
                "discard",
                Effect::Destroys,
                discard,
                "Drop a fork with all of its changes, and stop what runs in it.",
            ),
            declare(
                "worlds",
                Effect::Reads,
                |Nothing {}| Command::Worlds.in_world(None),
                "List the open worlds as a tree, the top one first.",
            ),
        ];
        // Only a home has a history.
        if common.home.is_some() {
            tools.push(declare(
                "history",
                Effect::Reads,
                history,
                "List the commits that changed a world's data, newest first, with who made each. \
                 With an id, show what that commit changed.",
            ));
            tools.push(declare(
                "revert",
                Effect::Destroys,
                revert,
                "Undo one commit of a world, as a new commit. If its keys have changed again since, \
                 that is a conflict, and nothing changes.",
            ));
        }
        Self(tools)
    }

    /// The tools as a client sees them.
    pub fn list(&self, reach: Outreach) -> Vec<Tool> {
        let tool = |declaration: &ToolDeclaration| {
            let hints = ToolAnnotations::new()
                .read_only(declaration.effect == Effect::Reads)
                .destructive(declaration.effect == Effect::Destroys)
                .open_world(declaration.name == "eval" && reach == Outreach::Open);
            let schema = declaration.schema.clone();
            Tool::new(declaration.name, declaration.description, schema).with_annotations(hints)
        };
        self.0.iter().map(tool).collect()
    }

    /// The request that a call stands for, or `None` if there is no such tool.
    pub fn read(&self, tool: &str, mut arguments: JsonObject) -> Option<Result<CommandRequest>> {
        let declaration = self.0.iter().find(|declaration| declaration.name == tool)?;
        // Some clients fill in every argument, and leave empty those that they do not mean.
        arguments.retain(|name, value| !(is_empty(value) && declaration.is_optional(name)));
        Some((declaration.parse)(arguments.into()).map_err(|error| {
            let message = format!("the arguments of `{tool}` are wrong: {error}");
            Error::new(Code::BadArgument, message).with_hint(declaration.usage())
        }))
    }
}

/// Whether scripts have tools that reach outside the sandbox.
#[derive(Clone, Copy, PartialEq)]
pub enum Outreach {
    Open,
    Closed,
}

fn is_empty(value: &Value) -> bool {
    value.is_null() || value.as_str() == Some("")
}

impl ToolDeclaration {
    fn arguments(&self) -> impl Iterator<Item = (&String, &Value)> {
        self.schema["properties"].as_object().into_iter().flatten()
    }

    fn is_optional(&self, argument: &str) -> bool {
        let mut required = self.schema["required"].as_array().into_iter().flatten();
        self.schema["properties"].get(argument).is_some() && required.all(|name| name != argument)
    }

    fn usage(&self) -> String {
        let arguments = self.arguments().map(|(name, schema)| {
            let mark = if self.is_optional(name) { "?" } else { "" };
            format!("{name}{mark}: {}", schema["type"].as_str().unwrap_or("any"))
        });
        format!("it takes {{{}}}", Vec::from_iter(arguments).join(", "))
    }
}
