//! Checks against outside programs. `tests/peers/run` starts the program and then its check.

#[cfg(all(feature = "acp", feature = "mcp"))]
mod acp;
#[cfg(feature = "openai")]
mod llama;
#[cfg(all(feature = "acp", feature = "mcp"))]
mod mcp;
