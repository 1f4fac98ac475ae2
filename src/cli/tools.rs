//! The options that say what scripts can reach, and `init`.

use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use crate::connect::{Config, Server, Tool};
use crate::{Code, Error, Result};
use clap::Args;

use crate::cli::arguments::{budget, named};
use crate::cli::report::CommandReport;
use crate::cli::usage::wrong_usage;

/// The ids of the options that only matter to a script.
pub const SCRIPT_OPTIONS: [&str; 7] = [
    "tool",
    "tool_cost",
    "mcp",
    "mcp_config",
    "model",
    "model_url",
    "model_key_variable",
];

#[derive(Args, Clone, serde::Serialize, serde::Deserialize)]
#[command(next_help_heading = "Tools")]
pub struct ToolOptions {
    /// Read tools, servers, a model and a budget from this file [default: manyworlds.toml in the home]
    #[arg(long, global = true, value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// Add `tool::NAME(args...)`: a shell command with JSON on its stdin and stdout
    #[arg(long, global = true, value_name = "NAME=COMMAND", value_parser = named)]
    pub tool: Vec<(String, String)>,
    /// Set what a call of a tool costs
    #[arg(long, global = true, value_name = "NAME=RESOURCE:N", value_parser = tool_cost)]
    pub tool_cost: Vec<(String, String, i64)>,
    /// Add the tools of an MCP server as `NAME::`, by its shell command or its URL
    #[arg(long, global = true, value_name = "NAME=COMMAND", value_parser = named)]
    pub mcp: Vec<(String, String)>,
    /// Add the MCP servers of a file with `mcpServers`
    #[arg(long, global = true, value_name = "FILE")]
    pub mcp_config: Vec<PathBuf>,
    /// The model that `llm::ask` asks
    #[arg(long, global = true, value_name = "NAME")]
    pub model: Option<String>,
    /// The model's server, such as `http://127.0.0.1:8080/v1`
    #[arg(long, global = true, value_name = "URL")]
    pub model_url: Option<String>,
    /// The environment variable that holds the model's key
    #[arg(long, global = true, value_name = "VARIABLE")]
    pub model_key_variable: Option<String>,
}

fn tool_cost(text: &str) -> Result<(String, String, i64), String> {
    let (name, rest) = named(text)?;
    let (resource, cost) = rest
        .split_once(':')
        .ok_or("write the cost as in `ask=tokens:10`")?;
    let (resource, cost) = budget(&format!("{resource}={cost}"))?;
    Ok((name, resource, cost))
}

impl ToolOptions {
    /// The configuration file, with what the options add to it.
    pub fn load(&self, home: Option<&Path>) -> Result<Config> {
        // A link that leads nowhere is there, and so is reported.
        let in_home = home
            .map(|home| home.join(Config::FILE_NAME))
            .filter(|path| path.symlink_metadata().is_ok());
        let mut config = match self.config.as_ref().or(in_home.as_ref()) {
            Some(path) => Config::read(path)?,
            None => Config::default(),
        };
        self.add_tools(&mut config);
        self.add_servers(&mut config)?;
        self.add_model(&mut config);
        Ok(config)
    }

    fn add_tools(&self, config: &mut Config) {
        for (name, command) in &self.tool {
            if config
                .tools
                .insert(name.clone(), Tool::new(command))
                .is_some()
            {
                wrong_usage(&format!(
                    "--tool names `{name}`, and so does the configuration: rename one"
                ));
            }
        }
        for (name, resource, amount) in &self.tool_cost {
            let Some(tool) = config.tools.get_mut(name) else {
                wrong_usage(&format!("--tool-cost names `{name}`, and no --tool does"));
            };
            tool.cost.insert(resource.clone(), *amount);
        }
    }

    fn add_servers(&self, config: &mut Config) -> Result<()> {
        for path in &self.mcp_config {
            config.add_servers_from(path)?;
        }
        for (name, place) in &self.mcp {
            let server = if place.starts_with("http://") || place.starts_with("https://") {
                Server::url(place)
            } else {
                Server::command(place)
            };
            config.add_server(name, server)?;
        }
        Ok(())
    }

    fn add_model(&self, config: &mut Config) {
        if let Some(name) = &self.model {
            config.llm.get_or_insert_default().model.clone_from(name);
        }
        if let Some(url) = &self.model_url {
            config.llm.get_or_insert_default().url.clone_from(url);
        }
        if let Some(variable) = &self.model_key_variable {
            config.llm.get_or_insert_default().key_variable = Some(variable.clone());
        }
        let Some(model) = &config.llm else { return };
        if model.model.is_empty() {
            wrong_usage("the model has no name: add --model NAME, or `model` under [llm]");
        }
        if model.url.is_empty() {
            wrong_usage("the model has no server: add --model-url URL, or `url` under [llm]");
        }
    }

    /// Writes a commented configuration where it would be read, or else in the working directory.
    pub fn init(&self, home: Option<&Path>) -> Result<CommandReport> {
        let in_home = home.map(|home| home.join(Config::FILE_NAME));
        let path = self.config.clone().or(in_home.clone());
        let path = path.unwrap_or_else(|| Config::FILE_NAME.into());
        let name = path.display().to_string();
        write_new(&path).map_err(|error| {
            if error.kind() == ErrorKind::AlreadyExists && path.exists() {
                return Error::new(
                    Code::Conflict,
                    format!("{name} exists, and was left as it is"),
                )
                .with_hint("edit it, or name another file with --config");
            }
            Error::new(Code::Io, format!("{name} cannot be written: {error}"))
        })?;
        let use_of_it = if Some(&path) == in_home.as_ref() {
            "every command in that home reads it".into()
        } else {
            format!("`--config {name}` reads it")
        };
        let text = format!("wrote {name}: {use_of_it}");
        Ok(CommandReport::new(name.into(), text))
    }
}

fn write_new(path: &Path) -> std::io::Result<()> {
    if let Some(folder) = path.parent() {
        std::fs::create_dir_all(folder)?;
    }
    std::fs::File::create_new(path)?.write_all(Config::TEMPLATE.as_bytes())
}
