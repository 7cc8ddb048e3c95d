//! MCP servers and ACP agents, played by the small programs in `tests/fakes`.

mod acp;
pub mod acp_children;
mod acp_sessions;
mod mcp;
pub mod support;
