//! Checks against outside programs. `tests/peers/run` starts the program and then its check.

#[cfg(feature = "openai")]
mod llama;
