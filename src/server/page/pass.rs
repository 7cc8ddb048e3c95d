//! What a browser holds in place of a token: an expiry, signed with that token's secret.
//!
//! Nothing is stored, so a pass outlasts a restart, and is worthless once its token has gone.

use std::time::Duration;

use aws_lc_rs::hmac;
use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use subtle::ConstantTimeEq;

use crate::{
    server::{Api, Token, access::Grant},
    types::time,
};

const PREFIX: &str = "pass.";
const LIFE: Duration = Duration::from_hours(30 * 24);

pub(super) fn issue(token: &Token, principal: &str, now: i64) -> String {
    sign(token, principal, now + LIFE.as_millis() as i64)
}

fn sign(token: &Token, principal: &str, expires: i64) -> String {
    let key = hmac::Key::new(hmac::HMAC_SHA256, token.secret().as_bytes());
    let signature = hmac::sign(&key, format!("turnlane page {expires} {principal}").as_bytes());
    format!("{PREFIX}{expires}.{}", BASE64_URL_SAFE_NO_PAD.encode(signature))
}

/// `None` for what is not a pass, or has expired.
fn expiry(pass: &str, now: i64) -> Option<i64> {
    let (expires, _) = pass.strip_prefix(PREFIX)?.split_once('.')?;
    expires.parse().ok().filter(|expires| now < *expires)
}

impl Api {
    /// The grant of the token that `pass` was issued from.
    pub(in crate::server) fn admit_pass(&self, pass: &str) -> Option<Grant> {
        let expires = expiry(pass, time::unix_ms())?;
        self.admit_where(|token, authority| {
            sign(token, &authority.principal, expires).as_bytes().ct_eq(pass.as_bytes()).into()
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pass_expires_after_thirty_days() {
        let pass = issue(&Token::new("secret").unwrap(), "admin", 0);
        let days = |count: i64| count * 24 * 3600 * 1000;
        assert!(expiry(&pass, days(29)).is_some());
        assert!(expiry(&pass, days(30)).is_none());
    }
}
