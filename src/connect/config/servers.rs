//! The `mcpServers` JSON that other MCP clients read.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::{Config, read_text};
use crate::connect::{Server, bad_argument, names};
use crate::{Code, Error, Result};

#[derive(serde::Deserialize)]
struct ServersFile {
    #[serde(rename = "mcpServers", alias = "servers")]
    servers: BTreeMap<String, ServerEntry>,
}

/// Each client keeps settings of its own here, so those that we do not know are passed over.
#[derive(Default, serde::Deserialize)]
#[serde(default)]
struct ServerEntry {
    command: Option<String>,
    args: Vec<String>,
    env: BTreeMap<String, String>,
    cwd: Option<PathBuf>,
    #[serde(alias = "serverUrl", alias = "httpUrl")]
    url: Option<String>,
    headers: BTreeMap<String, String>,
    #[serde(rename = "type")]
    transport: Option<String>,
    disabled: bool,
    approve: Vec<String>,
}

impl Config {
    /// Adds a server, unless there is one of that name.
    pub fn add_server(&mut self, name: &str, server: Server) -> Result<()> {
        if self.mcp.contains_key(name) {
            let message = format!("there are two MCP servers named `{name}`");
            return Err(bad_argument(message).with_hint("rename one"));
        }
        self.mcp.insert(name.into(), server);
        Ok(())
    }

    /// Adds the servers of a file in the usual `mcpServers` JSON. A name that Rhai cannot spell gets
    /// `_` for each odd character.
    pub fn add_servers_from(&mut self, path: impl AsRef<Path>) -> Result<()> {
        let path = path.as_ref();
        let wrong = |why: String| Error::new(Code::BadFile, format!("{}: {why}", path.display()));
        let file: ServersFile = serde_json::from_str(&read_text(path)?).map_err(|error| {
            let hint = r#"it looks like {"mcpServers": {"crm": {"command": "python3", "args": ["crm.py"]}}}"#;
            wrong(error.to_string()).with_hint(hint)
        })?;
        for (given, entry) in file.servers {
            if entry.disabled {
                continue;
            }
            if entry.transport.as_deref() == Some("sse") {
                let why = format!("`{given}` has the type \"sse\", which MCP has withdrawn");
                return Err(
                    wrong(why).with_hint("give its streamable HTTP url, with the type \"http\"")
                );
            }
            let server = Server {
                command: entry.command,
                args: entry.args,
                env: entry.env,
                cwd: entry.cwd,
                url: entry.url,
                headers: entry.headers,
                approve: entry.approve,
                ..Server::default()
            };
            let name = names::spell(&given);
            let name = name.trim_start_matches('_');
            server
                .validate(name)
                .map_err(|mistake| wrong(mistake.within(&given).to_string()))?;
            self.add_server(name, server)?;
        }
        Ok(())
    }
}
