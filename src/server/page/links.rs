//! Sign-in links. Each holds a code that can be exchanged for a pass, once and soon.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use actix_web::{HttpRequest, web::Json};
use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use subtle::ConstantTimeEq;

use super::pass;
use crate::{
    server::{Api, Failure, answer::Created, token::bearer},
    types::{Error, time},
};

const LIFE: Duration = Duration::from_mins(10);
/// A principal's oldest link gives way once it has this many.
const PER_PRINCIPAL: usize = 16;

/// The links that have not been used, oldest first.
#[derive(Clone, Default)]
pub(in crate::server) struct Links(Arc<Mutex<Vec<Unused>>>);

struct Unused {
    code: String,
    principal: Arc<str>,
    pass: String,
    expires: Instant,
}

impl Links {
    fn add(&self, principal: Arc<str>, pass: String, now: Instant) -> Result<String, Error> {
        let mut bytes = [0; 18];
        aws_lc_rs::rand::fill(&mut bytes).map_err(|_| Error::Fault("no randomness".into()))?;
        let code = BASE64_URL_SAFE_NO_PAD.encode(bytes);
        let mut links = self.0.lock();
        links.retain(|link| now < link.expires);
        let own = || (0..links.len()).filter(|at| links[*at].principal == principal);
        if let Some(oldest) = own().next().filter(|_| own().count() >= PER_PRINCIPAL) {
            links.remove(oldest);
        }
        links.push(Unused { code: code.clone(), principal, pass, expires: now + LIFE });
        Ok(code)
    }

    fn take(&self, code: &str, now: Instant) -> Option<String> {
        let mut links = self.0.lock();
        let at =
            links.iter().position(|link| link.code.as_bytes().ct_eq(code.as_bytes()).into())?;
        Some(links.remove(at)).filter(|link| now < link.expires).map(|link| link.pass)
    }
}

impl Api {
    /// The code of a link that signs a browser in as the token with this secret. A pass makes
    /// none, or it could renew itself for ever.
    pub(crate) fn sign_in_code(&self, secret: &str) -> Result<String, Error> {
        let found = self.tokens.borrow().find(|token, _| token.is(secret)).cloned();
        let refusal = || Error::Forbidden("only a token can make a sign-in link".into());
        let (token, authority) = found.ok_or_else(refusal)?;
        let pass = pass::issue(&token, &authority.principal, time::unix_ms());
        self.links.add(authority.principal, pass, time::now())
    }
}

/// What the page needs to know before anyone has signed in.
#[derive(Serialize, JsonSchema)]
pub(in crate::server) struct Standing {
    /// Whether this request's credentials are accepted.
    admitted: bool,
    /// Whether there are tokens to make links from. A host with its own accounts has none.
    links: bool,
}

pub(in crate::server) async fn standing(request: HttpRequest) -> Json<Standing> {
    let api = Api::of(&request);
    let links = api.tokens.borrow().find(|_, _| true).is_some();
    Json(Standing { admitted: api.admit(&request).is_some(), links })
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(in crate::server) struct SignInLink {
    /// It follows `#code=` in the page's address, and works once, within ten minutes.
    code: String,
}

pub(in crate::server) async fn mint(request: HttpRequest) -> Result<Created<SignInLink>, Failure> {
    let code = Api::of(&request).sign_in_code(bearer(&request).unwrap_or_default())?;
    Ok(Created(SignInLink { code }))
}

#[derive(Serialize, JsonSchema)]
pub(in crate::server) struct BrowserPass {
    /// A bearer credential with its token's authority, for 30 days or until that token goes.
    pass: String,
}

pub(in crate::server) async fn redeem(
    request: HttpRequest,
) -> Result<Created<BrowserPass>, Failure> {
    let code = bearer(&request).unwrap_or_default();
    let pass = Api::of(&request).links.take(code, time::now());
    Ok(Created(BrowserPass { pass: pass.ok_or_else(Failure::unauthorized)? }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_code_works_once_and_not_late() {
        let (links, now) = (Links::default(), Instant::now());
        let [used, late] = [(); 2].map(|()| links.add("a".into(), "pass".into(), now).unwrap());
        assert_eq!(links.take(&used, now + LIFE / 2).as_deref(), Some("pass"));
        assert_eq!(links.take(&used, now), None);
        assert_eq!(links.take(&late, now + LIFE), None);
    }

    #[test]
    fn a_principal_with_many_links_loses_only_its_own_oldest() {
        let (links, now) = (Links::default(), Instant::now());
        let add = |principal: &str| links.add(principal.into(), String::new(), now).unwrap();
        let other = add("other");
        let own: Vec<_> = (0..=PER_PRINCIPAL).map(|_| add("eager")).collect();
        let works = [&other, &own[0], &own[1]].map(|code| links.take(code, now).is_some());
        assert_eq!(works, [true, false, true]);
    }
}
