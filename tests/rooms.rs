//! Conversation, proposals and agents.

mod chat;
