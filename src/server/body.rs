//! Request bodies, and the parts of a request that several routes share.

use actix_web::{FromRequest, HttpMessage, HttpRequest, dev, http::header::ContentLength, web};
use futures_util::future::LocalBoxFuture;
use serde::{Deserialize, de::DeserializeOwned};

use super::{Api, Failure};
use crate::{service::Handle, types::Error};

/// A JSON object within `limits.request_bytes`. No body at all reads as `{}`.
pub(super) struct Body<T>(pub T);

impl<T: DeserializeOwned> FromRequest for Body<T> {
    type Error = actix_web::Error;
    type Future = LocalBoxFuture<'static, actix_web::Result<Self>>;

    fn from_request(request: &HttpRequest, payload: &mut dev::Payload) -> Self::Future {
        let api = request.app_data::<Api>().expect("`Api::scope` adds it");
        let limit = api.handle.config().limits.request_bytes;
        let declared = request.get_header::<ContentLength>().map_or(0, |length| length.0);
        let payload = web::Payload::from_request(request, payload);
        Box::pin(async move {
            if declared > limit {
                return Err(Failure::too_large(limit).into());
            }
            let read = payload.await?.to_bytes_limited(limit).await;
            let bytes = read.map_err(|_| Failure::too_large(limit))?.map_err(bad_body)?;
            Ok(Self(parse(&bytes)?))
        })
    }
}

fn parse<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, Failure> {
    match bytes.trim_ascii_start().first() {
        None => serde_json::from_str("{}").map_err(bad_body),
        Some(b'{') => serde_json::from_slice(bytes).map_err(bad_body),
        // serde would fill a struct from an array, by position.
        Some(_) => Err(bad_body("it must be a JSON object")),
    }
}

fn bad_body(cause: impl std::fmt::Display) -> Failure {
    Error::Invalid(format!("cannot read the body: {cause}")).into()
}

/// The body of a route that changes something and needs no more than to know for whom.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct OnBehalf {
    pub sender: Option<String>,
}

impl OnBehalf {
    pub fn narrow(&self, handle: &Handle) -> Result<Handle, Error> {
        self.sender.as_deref().map_or_else(|| Ok(handle.clone()), |sender| handle.as_sender(sender))
    }
}
