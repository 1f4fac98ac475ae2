//! Conversation, proposals and agents.

mod agents;
mod chat;
mod checks;
#[cfg(all(feature = "mcp", target_os = "linux"))]
mod commands;
mod proposals;
