//! The checks that outside data passes before a session stores it.

use serde_json::Value;

use crate::{
    config::Limits,
    types::{Attachment, Error, Input, LaneName, check_name},
};

/// Well under the depth at which the store could no longer read the value back.
const MAX_JSON_DEPTH: usize = 64;
const MAX_ATTACHMENTS: usize = 100;

pub(super) fn input(input: &Input, limits: &Limits) -> Result<(), Error> {
    text(&input.text, &input.attachments, limits)?;
    attachments(&input.attachments, limits)?;
    if !input.kind.is_chat() && !input.attachments.is_empty() {
        return Err(Error::Invalid(format!("a {} takes no attachments", input.kind)));
    }
    name("the input id", input.id.as_str(), limits)?;
    name("the tenant", &input.tenant, limits)?;
    lane(&input.lane, limits)?;
    input.sender().map(|sender| name("the sender", sender, limits)).transpose()?;
    let route = &input.route;
    for part in [&route.channel, &route.account, &route.peer, &route.thread] {
        (!part.is_empty()).then(|| name("a part of the route", part, limits)).transpose()?;
    }
    let permissions = input.caller.permissions.iter().map(str::len).sum();
    Error::check_size(
        "the list of permissions",
        permissions,
        limits.context_bytes,
        "limits.context_bytes",
    )?;
    json("the context", &input.context, limits)?;
    json("the metadata", &input.metadata, limits)
}

pub(crate) fn text(text: &str, attachments: &[Attachment], limits: &Limits) -> Result<(), Error> {
    Error::check_size("the text", text.len(), limits.text_bytes, "limits.text_bytes")?;
    if text.trim().is_empty() && attachments.is_empty() {
        return Err(Error::Invalid("the text is empty".into()));
    }
    Ok(())
}

pub(super) fn answer(text: &str, limits: &Limits) -> Result<(), Error> {
    Error::check_size("the answer", text.len(), limits.model_bytes, "limits.model_bytes")
}

pub(crate) fn name(what: &'static str, name: &str, limits: &Limits) -> Result<(), Error> {
    Error::check_size(what, name.len(), limits.name_bytes, "limits.name_bytes")?;
    check_name(what, name)
}

pub(super) fn lane(lane: &LaneName, limits: &Limits) -> Result<(), Error> {
    if lane.is_background() {
        return Err(Error::Invalid("`background` is the budget's name, not a lane's".into()));
    }
    name("the lane", lane.as_str(), limits)
}

pub(crate) fn json(what: &'static str, value: &Value, limits: &Limits) -> Result<(), Error> {
    if value.is_null() {
        return Ok(());
    }
    if !is_within_depth(value, MAX_JSON_DEPTH) {
        return Err(Error::Invalid(format!("{what} is nested more than {MAX_JSON_DEPTH} deep")));
    }
    Error::check_size(what, value.to_string().len(), limits.context_bytes, "limits.context_bytes")
}

fn is_within_depth(value: &Value, depth: usize) -> bool {
    let fits = |inner| depth > 0 && is_within_depth(inner, depth - 1);
    match value {
        Value::Array(items) => items.iter().all(fits),
        Value::Object(fields) => fields.values().all(fits),
        _ => true,
    }
}

fn attachments(attachments: &[Attachment], limits: &Limits) -> Result<(), Error> {
    if attachments.len() > MAX_ATTACHMENTS {
        return Err(Error::Invalid(format!(
            "an input may have {MAX_ATTACHMENTS} attachments at most"
        )));
    }
    let size = attachments.iter().map(Attachment::size).sum();
    for attachment in attachments {
        name("an attachment's media type", &attachment.media_type, limits)?;
        attachment
            .name
            .as_ref()
            .map(|file| name("an attachment's name", file, limits))
            .transpose()?;
    }
    Error::check_size(
        "the attachments' content",
        size,
        limits.request_bytes,
        "limits.request_bytes",
    )
}
