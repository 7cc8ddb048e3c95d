//! Who is asking, and what they may do.

use std::{collections::BTreeSet, sync::Arc};

use serde::{Deserialize, Serialize};

use super::{Error, text};

const ADMIN: &str = "admin";

/// A set of permission names. `admin` covers every other; the rest mean what the host's tools
/// and hooks make of them.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Permissions(Arc<BTreeSet<String>>);

impl Permissions {
    /// Whether these permissions include or cover `name`.
    pub fn allow(&self, name: &str) -> bool {
        self.is_admin() || self.0.contains(name)
    }

    /// Whether these are an admin's.
    pub fn is_admin(&self) -> bool {
        self.0.contains(ADMIN)
    }

    /// Whether these allow all that `other` does.
    pub fn cover(&self, other: &Self) -> bool {
        other.iter().all(|name| self.allow(name))
    }

    /// The names, in order.
    pub fn iter(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(String::as_str)
    }
}

impl<T: Into<String>> FromIterator<T> for Permissions {
    fn from_iter<I: IntoIterator<Item = T>>(names: I) -> Self {
        Self(Arc::new(names.into_iter().map(Into::into).collect()))
    }
}

/// An authenticated principal and its permissions.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Authority {
    /// Who authenticated: a token's name, or the host.
    pub principal: Arc<str>,
    /// What the principal may do.
    pub permissions: Permissions,
}

impl Authority {
    /// A principal with the given permissions.
    pub fn new<T: Into<String>>(principal: &str, permissions: impl IntoIterator<Item = T>) -> Self {
        Self { principal: principal.into(), permissions: permissions.into_iter().collect() }
    }

    /// The principal `admin`, who may do anything. A [`Handle`](crate::Handle) starts with it.
    pub fn admin() -> Self {
        Self::new(ADMIN, ["read", "write", ADMIN])
    }
}

/// A principal and the sender it speaks for, so the users of one chat bridge are different people.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Owner {
    /// Who authenticated.
    pub principal: Arc<str>,
    /// The person behind the principal, if it named one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sender: Option<Arc<str>>,
}

/// Who makes a call: an owner and the permissions in force.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Caller {
    /// Who it is.
    pub owner: Owner,
    /// What they may do.
    pub permissions: Permissions,
}

impl Caller {
    /// Narrows this caller to `sender` and to the permissions asked for. It never widens.
    /// A named sender is an admin only if the request says so.
    pub(crate) fn narrow(
        &self,
        sender: Option<Arc<str>>,
        asked: Option<Permissions>,
        as_admin: bool,
    ) -> Result<Self, Error> {
        let wanted = asked.iter().flat_map(Permissions::iter).chain(as_admin.then_some(ADMIN));
        if let Some(name) = wanted.into_iter().find(|name| !self.permissions.allow(name)) {
            return Err(Error::Forbidden(format!(
                "`{}` does not have the permission `{}`; a request can only narrow permissions",
                self.owner.principal,
                text::line(name, 60)
            )));
        }
        if sender.is_some() && self.owner.sender.is_some() && sender != self.owner.sender {
            return Err(Error::Forbidden("one sender cannot speak for another".into()));
        }
        let permissions = match asked {
            Some(asked) if as_admin => asked.iter().chain([ADMIN]).collect(),
            Some(asked) => asked,
            None if sender.is_some() && !as_admin && self.permissions.is_admin() => {
                self.permissions.iter().filter(|name| *name != ADMIN).collect()
            }
            None => self.permissions.clone(),
        };
        let sender = sender.or_else(|| self.owner.sender.clone());
        Ok(Self { owner: Owner { principal: self.owner.principal.clone(), sender }, permissions })
    }

    /// An owner may cancel or change its own work; an admin anyone's.
    pub(crate) fn controls(&self, owner: &Owner) -> bool {
        self.permissions.is_admin() || self.owner == *owner
    }

    /// Refuses to let the caller act on `id`, which is `owner`'s, unless it controls that.
    pub(crate) fn check_controls(
        &self,
        owner: &Owner,
        id: &dyn std::fmt::Display,
    ) -> Result<(), Error> {
        let refusal =
            || format!("`{id}` is someone else's; only its owner or an admin may do that");
        self.controls(owner).then_some(()).ok_or_else(|| Error::Forbidden(refusal()))
    }

    pub(crate) fn check_admin(&self, action: &str) -> Result<(), Error> {
        self.permissions
            .is_admin()
            .then_some(())
            .ok_or_else(|| Error::Forbidden(format!("only an admin may {action}")))
    }
}

impl From<Authority> for Caller {
    fn from(Authority { principal, permissions }: Authority) -> Self {
        Self { owner: Owner { principal, sender: None }, permissions }
    }
}
