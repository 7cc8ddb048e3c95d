//! turnlane as a host uses it: through the public API, on real SQLite and loopback sockets.

#[cfg(feature = "openai")]
mod openai;
mod support;
