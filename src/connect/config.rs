//! What a host has, as a configuration file says it.

mod servers;

use std::collections::BTreeMap;
use std::io::Read;
use std::path::Path;

use toml_edit::{Document, Item};

use super::Connections;
use super::{ChatModel, Environment, Server, Tool, bad_argument};
use crate::{Amounts, Builder, Code, Error, Host, Result, World};

const MAX_FILE_BYTES: u64 = 16 << 20;

/// A host's tools, servers, model and money.
#[derive(Clone, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Config {
    /// Commands, which scripts call as `tool::NAME`.
    pub tools: BTreeMap<String, Tool>,
    /// MCP servers, each of which is the namespace of its name.
    pub mcp: BTreeMap<String, Server>,
    /// The model behind `llm::ask`.
    pub llm: Option<ChatModel>,
    /// The most that [`Self::fund`] ever mints of each resource.
    pub budget: Amounts,
    /// How many commits of each world's history a home keeps, if not 1,000.
    pub history: Option<u64>,
    /// The personas of `agent::run`, by name.
    pub agents: BTreeMap<String, Persona>,
    /// For each world by its name, what must hold after any merge into it. See [`Builder::merge_check`].
    pub checks: BTreeMap<String, Vec<String>>,
    /// What the scripts of each room may do beyond it.
    pub rooms: BTreeMap<String, Room>,
    /// Where the tools and servers run. No file says this.
    #[serde(skip)]
    pub environment: Environment,
}

/// How an agent is told to behave.
#[derive(Clone, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Persona {
    /// The start of its model's system prompt.
    pub system: String,
}

/// The settings of one root world.
#[derive(Clone, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Room {
    /// The rooms whose `kb` its scripts may read, with `db::attach`.
    pub attach: Vec<String>,
}

impl Room {
    fn validate(&self, name: &str) -> Result<(), Mistake> {
        for other in &self.attach {
            Host::check_attachment(name, other)
                .map_err(|error| Mistake::new(error.message()).within("attach"))?;
        }
        Ok(())
    }
}

/// What is wrong with one setting.
pub(super) struct Mistake {
    /// The keys that lead to it, outermost first.
    keys: Vec<String>,
    why: String,
}

impl Mistake {
    pub fn new(why: impl Into<String>) -> Self {
        Self {
            keys: Vec::new(),
            why: why.into(),
        }
    }

    pub fn within(mut self, key: &str) -> Self {
        self.keys.insert(0, key.into());
        self
    }

    /// Where in the document the innermost of its keys is.
    fn offset(&self, document: &Item) -> Option<usize> {
        let mut item = document;
        let mut offset = None;
        for key in &self.keys {
            let Some((key, inner)) = item
                .as_table_like()
                .and_then(|table| table.get_key_value(key))
            else {
                break;
            };
            offset = key.span().map(|span| span.start).or(offset);
            item = inner;
        }
        offset
    }
}

impl std::fmt::Display for Mistake {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "`{}`: {}", self.keys.join("."), self.why)
    }
}

pub(super) fn require_positive(amounts: &Amounts) -> Result<(), Mistake> {
    match amounts.iter().find(|(_, amount)| **amount <= 0) {
        Some((resource, _)) => Err(Mistake::new("it must be above 0").within(resource)),
        None => Ok(()),
    }
}

impl Config {
    /// The name of a home's configuration file.
    pub const FILE_NAME: &str = "manyworlds.toml";

    /// A configuration that says nothing, and shows each setting in a comment.
    pub const TEMPLATE: &str = include_str!("config/template.toml");

    /// Reads TOML text. A mistake gives `bad_file`, with its line.
    pub fn parse(text: &str) -> Result<Self> {
        Self::parse_named(text, "the configuration")
    }

    /// Reads a TOML file.
    pub fn read(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        Self::parse_named(&read_text(path)?, &path.display().to_string())
    }

    fn parse_named(text: &str, name: &str) -> Result<Self> {
        let error_at = |offset: Option<usize>, why: &str| {
            let before = text.as_bytes().iter().take(offset.unwrap_or_default());
            let line = 1 + before.filter(|&&byte| byte == b'\n').count();
            Error::new(
                Code::BadFile,
                format!("{name}, line {line}: {}", why.trim()),
            )
        };
        let document = Document::parse(text.to_owned())
            .map_err(|error| error_at(error.span().map(|span| span.start), error.message()))?;
        let config: Self = toml_edit::de::from_document(document.clone())
            .map_err(|error| error_at(error.span().map(|span| span.start), error.message()))?;
        if let Err(mistake) = config.validate() {
            return Err(error_at(
                mistake.offset(document.as_item()),
                &mistake.to_string(),
            ));
        }
        Ok(config)
    }

    fn validate(&self) -> Result<(), Mistake> {
        for (name, tool) in &self.tools {
            tool.validate(name)
                .map_err(|mistake| mistake.within(name).within("tools"))?;
        }
        for (name, server) in &self.mcp {
            server
                .validate(name)
                .map_err(|mistake| mistake.within(name).within("mcp"))?;
        }
        if let Some(model) = &self.llm {
            model.validate().map_err(|mistake| mistake.within("llm"))?;
        }
        for (name, room) in &self.rooms {
            room.validate(name)
                .map_err(|mistake| mistake.within(name).within("rooms"))?;
        }
        require_positive(&self.budget).map_err(|mistake| mistake.within("budget"))
    }

    /// Whether scripts can reach anything outside through it.
    pub fn has_connections(&self) -> bool {
        !self.tools.is_empty() || !self.mcp.is_empty() || self.llm.is_some()
    }

    /// Adds the tools, the servers and the model to a host. Nothing is started until a script
    /// needs it, and what was started ends with the host.
    pub fn connect(&self, builder: Builder) -> Result<Builder> {
        Ok(self.connections()?.add_to(self.govern(builder)))
    }

    /// The tools, the servers and the model, for several hosts to share.
    pub fn connections(&self) -> Result<Connections> {
        self.validate()
            .map_err(|mistake| bad_argument(mistake.to_string()))?;
        Connections::new(self)
    }

    /// Gives a host the part that reaches nothing outside. [`Self::connect`] does this too.
    pub fn govern(&self, mut builder: Builder) -> Builder {
        if let Some(commits) = self.history {
            builder = builder.history(commits);
        }
        for (name, persona) in &self.agents {
            builder = builder.persona(name, &persona.system);
        }
        for (name, room) in &self.rooms {
            for other in &room.attach {
                builder = builder.allow_attach(name, other);
            }
        }
        for (world, checks) in &self.checks {
            for source in checks {
                builder = builder.merge_check(world, source);
            }
        }
        builder
    }

    /// Mints for `world` what its root has not yet had of the budget.
    pub fn fund(&self, world: &World) -> Result<()> {
        for (resource, cap) in &self.budget {
            world.mint_up_to(resource, *cap)?;
        }
        Ok(())
    }
}

/// A file's text, in UTF-8 or in the encoding that its byte order mark names.
fn read_text(path: &Path) -> Result<String> {
    let name = path.display();
    let mut bytes = Vec::new();
    std::fs::File::open(path)
        .and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes))
        .map_err(|error| Error::new(Code::Io, format!("{name} cannot be read: {error}")))?;
    if bytes.len() as u64 > MAX_FILE_BYTES {
        let message = format!("{name} has more than {} MiB", MAX_FILE_BYTES >> 20);
        return Err(Error::new(Code::BadFile, message));
    }
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
    if is_malformed {
        let before = text.split('\u{fffd}').next().unwrap_or_default();
        let line = 1 + before.matches('\n').count();
        let message = format!("{name}, line {line}: it is not UTF-8 text");
        return Err(Error::new(Code::BadFile, message).with_hint("save it as UTF-8"));
    }
    Ok(text.into_owned())
}
