//! Requests, responses and refusals as they are on the wire.

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Value, json, value::RawValue};

use crate::{
    server::body,
    types::{Error, Scope, text},
};

/// Ids come back in responses, so they are bounded.
const ID_BYTES: usize = 512;

#[derive(Deserialize)]
enum RequestTag {
    #[serde(rename = "req")]
    Request,
}

#[derive(Deserialize)]
pub(super) struct Request {
    #[serde(rename = "type")]
    _tag: RequestTag,
    pub id: String,
    pub method: String,
    params: Option<Box<RawValue>>,
}

impl Request {
    /// The request, or else a refusal and the id to send it under.
    pub fn parse(frame: &[u8]) -> Result<Self, (String, Refusal)> {
        #[derive(Deserialize)]
        struct Named {
            id: String,
        }
        let is_usable = |id: &String| (1..=ID_BYTES).contains(&id.len());
        let problem = match body::parse::<Self>(frame) {
            Ok(request) if is_usable(&request.id) => return Ok(request),
            Ok(_) => format!("its `id` must have 1 to {ID_BYTES} bytes"),
            Err(error) => error.to_string(),
        };
        let id = serde_json::from_slice::<Named>(frame).ok().map(|named| named.id);
        let refusal = Refusal::invalid(format!("invalid request frame: {problem}"));
        Err((id.filter(is_usable).unwrap_or_else(|| "invalid".into()), refusal))
    }

    /// Names that `T` does not know are ignored.
    pub fn params<T: DeserializeOwned>(&self) -> Result<T, Refusal> {
        serde_json::from_str(self.params.as_deref().map_or("{}", RawValue::get))
            .map_err(|error| Refusal::invalid(format!("invalid {} params: {error}", self.method)))
    }
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "res")]
pub(super) struct Response<'a, T> {
    id: &'a str,
    ok: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    payload: Option<T>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<&'a Refusal>,
}

impl<'a, T> Response<'a, T> {
    pub fn ok(id: &'a str, payload: T) -> Self {
        Self { id, ok: true, payload: Some(payload), error: None }
    }
}

impl<'a> Response<'a, &'a Value> {
    pub fn refused(id: &'a str, refusal: &'a Refusal) -> Self {
        Self { id, ok: false, payload: refusal.payload.as_deref(), error: Some(refusal) }
    }
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "event")]
pub(super) struct Notice<T> {
    pub event: &'static str,
    pub payload: T,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub seq: Option<u64>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Refusal {
    code: &'static str,
    pub message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    details: Option<Box<Value>>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    retryable: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    retry_after_ms: Option<u32>,
    #[serde(skip)]
    payload: Option<Box<Value>>,
}

impl Refusal {
    /// Messages can quote the request, so they are cut to one line.
    pub fn new(code: &'static str, message: impl AsRef<str>) -> Self {
        let message = text::line(message.as_ref(), 600);
        Self { code, message, details: None, retryable: false, retry_after_ms: None, payload: None }
    }

    pub fn invalid(message: impl AsRef<str>) -> Self {
        Self::new("INVALID_REQUEST", message)
    }

    pub fn unavailable(message: impl AsRef<str>) -> Self {
        Self::new("UNAVAILABLE", message)
    }

    pub fn for_now(message: impl AsRef<str>) -> Self {
        Self { retryable: true, retry_after_ms: Some(1000), ..Self::unavailable(message) }
    }

    pub fn missing(scope: Scope) -> Self {
        let name = scope_name(scope);
        let details =
            json!({ "code": "MISSING_SCOPE", "missingScope": name, "requiredScopes": [name] });
        Self::new("FORBIDDEN", format!("missing scope: {name}")).details(details)
    }

    pub fn details(self, details: Value) -> Self {
        Self { details: Some(details.into()), ..self }
    }

    pub fn payload(self, payload: Value) -> Self {
        Self { payload: Some(payload.into()), ..self }
    }
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        let message = error.to_string();
        let refusal = match error {
            Error::Forbidden(_) => Self::new("FORBIDDEN", message),
            Error::Overloaded { .. } | Error::Store(_) | Error::ShuttingDown => {
                Self::for_now(message)
            }
            Error::Config(_) | Error::Fault(_) => Self::unavailable(message),
            _ => Self::invalid(message),
        };
        refusal.details(json!({ "reason": error.code() }))
    }
}

pub(super) fn scope_name(scope: Scope) -> String {
    format!("operator.{scope}")
}

/// An object without its `null` members, which OpenClaw's schemas do not take for absent ones.
pub(super) fn sparse(mut object: Value) -> Value {
    if let Some(members) = object.as_object_mut() {
        members.retain(|_, value| !value.is_null());
    }
    object
}
