//! What a configuration connects, apart from any one host.

use super::Config;
use super::mcp::SharedServer;
use super::secrets::ApiKey;
use crate::{Builder, Capability, Result};

/// The tools, the model and the servers of a [`Config`]. The hosts that it is added to share each
/// server's process, which ends with the last of them and of its clones.
#[derive(Clone)]
pub struct Connections {
    capabilities: Vec<Capability>,
    servers: Vec<SharedServer>,
}

impl Connections {
    pub(super) fn new(config: &Config) -> Result<Self> {
        let model = config.llm.as_ref();
        let variable = model.and_then(|model| model.key_variable.as_deref());
        let key = ApiKey::from_variable(variable, &config.environment);
        let mut capabilities = Vec::new();
        for (name, tool) in &config.tools {
            capabilities.push(tool.capability(name, &key)?);
        }
        if let Some(model) = model {
            capabilities.push(model.capability(&key)?);
        }
        let share = |(name, server): (&String, _)| SharedServer::new(name, server, &key);
        Ok(Self {
            capabilities,
            servers: config.mcp.iter().map(share).collect(),
        })
    }

    /// Lets the host's scripts call them.
    pub fn add_to(&self, mut builder: Builder) -> Builder {
        for capability in &self.capabilities {
            builder = builder.capability(capability.clone());
        }
        for server in &self.servers {
            builder = server.mount(builder);
        }
        builder
    }
}
