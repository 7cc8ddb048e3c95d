//! The `[server]` table.

use std::net::SocketAddr;

use serde::{Deserialize, Deserializer, de};

use crate::types::text;

/// The `[server]` table.
#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct ServerConfig {
    /// The address to listen on. Port 0 picks a free one.
    pub bind: SocketAddr,
    /// The names that the service is reached by, as web origins such as `https://agent.example`.
    /// Its own IP address and `localhost` need no entry.
    #[serde(deserialize_with = "origins")]
    pub allowed_origins: Vec<String>,
}

impl Default for ServerConfig {
    fn default() -> Self {
        Self { bind: SocketAddr::from(([127, 0, 0, 1], 18700)), allowed_origins: Vec::new() }
    }
}

/// Reads origins into the form that a browser sends.
fn origins<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<String>, D::Error> {
    let read = |given: &String| {
        let lower = given.trim_end_matches('/').to_ascii_lowercase();
        let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b".-_:[]".contains(&byte);
        match lower.split_once("://") {
            Some((scheme, host)) if !host.is_empty() && host.bytes().all(is_plain) => {
                let usual_port = if scheme == "https" { ":443" } else { ":80" };
                Ok(lower.strip_suffix(usual_port).unwrap_or(&lower).to_owned())
            }
            _ => Err(de::Error::custom(format!(
                "`{}` is not an origin; write one such as https://agent.example, with no path or `*`",
                text::line(given, 60)
            ))),
        }
    };
    Vec::deserialize(from)?.iter().map(read).collect()
}
