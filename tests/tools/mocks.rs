//! The servers that these tests talk to.

pub mod http;
pub mod mcp;
