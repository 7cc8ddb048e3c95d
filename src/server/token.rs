//! A bearer token.

use std::sync::Arc;

use actix_web::{HttpRequest, http::header};
use subtle::ConstantTimeEq;

use crate::types::Error;

/// A secret that requests carry as `Authorization: Bearer <secret>`. `Debug` does not show it.
#[derive(Clone)]
pub struct Token(Arc<str>);

impl Token {
    /// Refuses a secret that is empty or that a header could not carry.
    pub fn new(secret: &str) -> Result<Self, Error> {
        if secret.is_empty() || !secret.bytes().all(|byte| byte.is_ascii_graphic()) {
            let rule = "a token is one or more visible ASCII characters, with no spaces";
            return Err(Error::Config(rule.into()));
        }
        Ok(Self(secret.into()))
    }

    /// Whether `request` carries this token. The time taken says nothing of how much was right.
    pub fn is_on(&self, request: &HttpRequest) -> bool {
        let value = request.headers().get(header::AUTHORIZATION);
        let parts = value.and_then(|value| value.to_str().ok()?.split_once(' '));
        parts.is_some_and(|(scheme, given)| {
            scheme.eq_ignore_ascii_case("bearer")
                && given.trim().as_bytes().ct_eq(self.0.as_bytes()).into()
        })
    }

    #[cfg(feature = "cli")]
    pub(crate) fn secret(&self) -> &str {
        &self.0
    }
}

impl std::fmt::Debug for Token {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Token").finish_non_exhaustive()
    }
}
