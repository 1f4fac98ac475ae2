//! Commands, MCP servers and a model as capabilities, and the configuration that describes them.
//!
//! It is built on the rest of the public API alone, and needs the feature `connect`.
//!
//! ```
//! use manyworlds::Host;
//! use manyworlds::connect::{Config, Tool};
//!
//! let mut config = Config::parse("[budget]\ncalls = 3")?;
//! let mut shout = Tool::new("tr a-z A-Z");
//! shout.cost.insert("calls".into(), 1);
//! config.tools.insert("shout".into(), shout);
//!
//! let main = config.connect(Host::builder())?.build()?.main()?;
//! config.fund(&main)?;
//! assert_eq!(main.eval(r#"tool::shout("hi")[0]"#)?.as_str(), Some("HI"));
//! assert_eq!(main.balance()?["calls"], 2);
//! # Ok::<(), manyworlds::Error>(())
//! ```

mod background;
mod command;
mod config;
mod connections;
mod environment;
mod http;
mod llm;
mod mcp;
mod names;
mod process;
mod schema;
mod secrets;

pub use command::{FileAccess, Tool};
pub use config::{Config, Persona, Room};
pub use connections::Connections;
pub use environment::Environment;
pub use llm::ChatModel;
pub use mcp::Server;

use crate::{Code, Error};

fn tool_failed(message: impl Into<String>) -> Error {
    Error::new(Code::ToolFailed, message)
}

fn bad_argument(message: impl Into<String>) -> Error {
    Error::new(Code::BadArgument, message)
}
