//! Turns a request into a handle with its authority, before any route sees it.

use actix_web::{
    HttpMessage,
    body::MessageBody,
    dev::{ServiceRequest, ServiceResponse},
    middleware::Next,
    web::ReqData,
};

use super::{Api, Failure};
use crate::{service::Handle, types::Error};

/// The handle that [`admit`] made for this request. Routes can reach no other.
pub(super) type Admitted = ReqData<Handle>;

pub(super) async fn admit(
    request: ServiceRequest,
    next: Next<impl MessageBody + 'static>,
) -> actix_web::Result<ServiceResponse> {
    match handle_for(&request) {
        Ok(handle) => {
            request.extensions_mut().insert(handle);
            Ok(next.call(request).await?.map_into_boxed_body())
        }
        Err(failure) => Ok(request.error_response(failure)),
    }
}

fn handle_for(request: &ServiceRequest) -> Result<Handle, Failure> {
    let api = request.app_data::<Api>().expect("`Api::scope` adds it");
    let authority = (api.authenticate)(request.request()).ok_or_else(Failure::unauthorized)?;
    let needed = if request.method().is_safe() { "read" } else { "write" };
    if !authority.permissions.allow(needed) {
        let refusal = format!("`{}` does not have the permission `{needed}`", authority.principal);
        return Err(Error::Forbidden(refusal).into());
    }
    // The router would replace the bad bytes, and so give different keys one session.
    if percent_encoding::percent_decode_str(request.uri().path()).decode_utf8().is_err() {
        return Err(Error::Invalid("the path is not percent-encoded UTF-8".into()).into());
    }
    Ok(api.handle.with_authority(authority))
}
