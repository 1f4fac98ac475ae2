//! The tools that the server offers. Each one's schema is derived from the type of its arguments.

use std::collections::BTreeMap;
use std::sync::Arc;

use manyworlds::{Code, Error, Result};
use rmcp::model::{JsonObject, Tool, ToolAnnotations};
use rmcp::schemars::generate::SchemaSettings;
use rmcp::schemars::{self, JsonSchema};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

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
pub struct Check {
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
}

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Target {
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

#[derive(Clone)]
pub enum Request {
    Eval(Eval),
    Check(Check),
    Describe(Describe),
    Fork(Fork),
    Diff(Target),
    Merge(Merge),
    Discard(Target),
    Worlds,
}

#[derive(Clone, Copy, PartialEq)]
enum Effect {
    Reads,
    Adds,
    Destroys,
}

type Parser = Box<dyn Fn(Value) -> serde_json::Result<Request> + Send + Sync>;

struct Declaration {
    name: &'static str,
    effect: Effect,
    description: &'static str,
    schema: Arc<JsonObject>,
    parse: Parser,
}

fn declare<T: DeserializeOwned + JsonSchema + 'static>(
    name: &'static str,
    effect: Effect,
    request: fn(T) -> Request,
    description: &'static str,
) -> Declaration {
    Declaration {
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

pub struct Catalog(Vec<Declaration>);

impl Catalog {
    pub fn new() -> Self {
        Self(vec![
            declare(
                "eval",
                Effect::Destroys,
                Request::Eval,
                "Run a Rhai script in a world, and give what it printed and its last value. Variables, \
                 functions and data last from call to call. A script that fails is rolled back. \
                 Read `describe` first.",
            ),
            declare(
                "check",
                Effect::Reads,
                Request::Check,
                "Find the errors and likely mistakes in a Rhai script without running it.",
            ),
            declare(
                "describe",
                Effect::Reads,
                Request::Describe,
                "Give a one-page Rhai primer, what scripts may call here, and the top world's \
                 variables. With a name, give the help on that, or on the functions that a word finds.",
            ),
            declare(
                "fork",
                Effect::Adds,
                Request::Fork,
                "Make a named copy of a world, at once. Nothing done in it reaches its parent until it \
                 is merged.",
            ),
            declare(
                "diff",
                Effect::Reads,
                Request::Diff,
                "Show what a fork has changed in kb, fs, log and counter, its conflicts, and a review token.",
            ),
            declare(
                "merge",
                Effect::Destroys,
                Request::Merge,
                "Merge a fork's kb, fs, log and counter, but not its variables, into its parent, and end \
                 the fork. A conflict or a stale read changes nothing.",
            ),
            declare(
                "discard",
                Effect::Destroys,
                Request::Discard,
                "Drop a fork with all of its changes, and stop what runs in it.",
            ),
            declare(
                "worlds",
                Effect::Reads,
                |Nothing {}| Request::Worlds,
                "List the open worlds as a tree, the top one first.",
            ),
        ])
    }

    /// The tools as a client sees them.
    pub fn list(&self, reach: Outreach) -> Vec<Tool> {
        let tool = |declaration: &Declaration| {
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
    pub fn read(&self, tool: &str, mut arguments: JsonObject) -> Option<Result<Request>> {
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

impl Declaration {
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
