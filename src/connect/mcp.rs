//! An MCP server as a namespace.

mod connection;
mod fault;
mod stdio;
mod tools;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use super::config::{Mistake, require_positive};
use super::secrets::ApiKey;
use super::{http, names};
use crate::{Amounts, Builder};
use connection::Client;

/// The namespaces and effect classes that are ours, even on a host that lacks them.
const RESERVED: [&str; 11] = [
    "agent", "chat", "db", "global", "llm", "outbox", "person", "re", "search", "time", "tool",
];

/// An MCP server, whose tools scripts call as `NAME::tool(#{..})`, with the effect class `"NAME"`.
///
/// It is started when it is first needed, and kept until the host ends. In `args`, `env`, `url` and
/// `headers`, `${NAME}` stands for one of our environment variables.
#[derive(Clone, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Server {
    /// The program of a server on stdio. Without `args`, it may be a line for the shell.
    pub command: Option<String>,
    /// The program's arguments.
    pub args: Vec<String>,
    /// Variables that are added to the program's environment.
    pub env: BTreeMap<String, String>,
    /// The folder that the program runs in, if not ours.
    pub cwd: Option<PathBuf>,
    /// The address of a server over streamable HTTP.
    pub url: Option<String>,
    /// The headers of each request to `url`.
    pub headers: BTreeMap<String, String>,
    /// The tools whose calls a person must approve.
    pub approve: Vec<String>,
    /// What each call costs.
    pub cost: Amounts,
    /// The seconds that it has to start, and to answer each call. Without this it has 20 to start,
    /// and a call may take as long as the evaluation.
    pub timeout: Option<f64>,
}

impl Server {
    /// A server on stdio, which a program or a line for the shell starts.
    pub fn command(command: &str) -> Self {
        Self {
            command: Some(command.into()),
            ..Self::default()
        }
    }

    /// A server over streamable HTTP.
    pub fn url(url: &str) -> Self {
        Self {
            url: Some(url.into()),
            ..Self::default()
        }
    }

    pub(super) fn validate(&self, name: &str) -> Result<(), Mistake> {
        if RESERVED.contains(&name) {
            return Err(Mistake::new(
                "that is one of our own namespaces: choose another name",
            ));
        }
        if !names::is_namespace(name) {
            let why = "a name is a letter, then letters, digits and `_`, and no word of Rhai's own";
            return Err(Mistake::new(why));
        }
        let misplaced = match (&self.command, &self.url) {
            (Some(_), None) => vec![("headers", !self.headers.is_empty(), "url")],
            (None, Some(_)) => vec![
                ("args", !self.args.is_empty(), "command"),
                ("env", !self.env.is_empty(), "command"),
                ("cwd", self.cwd.is_some(), "command"),
            ],
            _ => return Err(Mistake::new("it needs either a `command` or a `url`")),
        };
        if let Some((key, _, needed)) = misplaced.iter().find(|(_, is_given, _)| *is_given) {
            return Err(
                Mistake::new(format!("only a server with a `{needed}` has this")).within(key),
            );
        }
        if let Some(url) = self.url.as_ref().filter(|url| !url.contains("${")) {
            http::parse_url(url).map_err(|why| Mistake::new(why).within("url"))?;
        }
        if self.timeout.is_some() && self.time_allowed().is_none_or(|time| time.is_zero()) {
            return Err(Mistake::new("it must be a number of seconds above 0").within("timeout"));
        }
        require_positive(&self.cost).map_err(|mistake| mistake.within("cost"))
    }

    fn time_allowed(&self) -> Option<Duration> {
        Duration::try_from_secs_f64(self.timeout?).ok()
    }
}

/// One server, which is started once, however many hosts mount it.
#[derive(Clone)]
pub(super) struct SharedServer {
    name: String,
    client: Arc<Client>,
}

impl SharedServer {
    pub fn new(name: &str, server: &Server, key: &ApiKey) -> Self {
        Self {
            name: name.into(),
            client: Arc::new(Client::new(name, server, key)),
        }
    }

    pub fn mount(&self, builder: Builder) -> Builder {
        let client = self.client.clone();
        builder.mount(&self.name, move || tools::load(client.clone()))
    }
}
