//! Puts a session in the configured mode.
//!
//! A mode decides what an agent does without asking, and the protocol does not say which modes are
//! careful. An agent's default may approve its own actions, so one that has modes is never left in it.

use agent_client_protocol::v1::schema::{
    SessionConfigOption, SessionConfigOptionCategory, SessionId, SessionModeState,
    SetSessionConfigOptionRequest, SetSessionModeRequest,
};
use serde_json::{Value, json};

use super::Connection;
use crate::types::{BoxError, text};

/// The two ways in which an agent that has opened a session can offer modes.
pub(super) struct Offer(pub Option<SessionModeState>, pub Option<Vec<SessionConfigOption>>);

impl Offer {
    pub async fn choose(
        self,
        connection: &Connection,
        session: &SessionId,
        mode: Option<&str>,
    ) -> Result<(), BoxError> {
        let modes = self.0.map(|state| state.available_modes).unwrap_or_default();
        let is_mode = |it: &SessionConfigOption| {
            modes.is_empty() && it.category == Some(SessionConfigOptionCategory::Mode)
        };
        let option = self.1.into_iter().flatten().find(is_mode);
        let offered = match &option {
            Some(option) => values(&json!(option)),
            None => modes.iter().map(|mode| mode.id.to_string()).collect(),
        };
        if !offered.is_empty() && !offered.iter().any(|it| Some(it.as_str()) == mode) {
            let offered = text::line(&offered.join(", "), 1000);
            let why = "it decides what the agent does without asking";
            return Err(format!("set `acp.mode` to one of {offered}: {why}").into());
        }
        let (Some(mode), session) = (mode, session.clone()) else { return Ok(()) };
        let set = match option {
            Some(option) => {
                let request = SetSessionConfigOptionRequest::new(session, option.id, mode);
                connection.request(request).await.map(drop)
            }
            None => {
                let request = SetSessionModeRequest::new(session, mode.to_owned());
                connection.request(request).await.map(drop)
            }
        };
        set.map_err(|error| format!("cannot set `acp.mode`: {error}").into())
    }
}

/// An option's values, which may be in groups.
fn values(option: &Value) -> Vec<String> {
    let within = option["options"].as_array().into_iter().flatten().flat_map(values);
    option["value"].as_str().map(Into::into).into_iter().chain(within).collect()
}
