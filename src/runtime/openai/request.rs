//! The body of a request: the window of history in the server's terms.

use std::{borrow::Cow, collections::HashSet, fmt::Write};

use serde::Serialize;
use serde_json::{Map, Value, json};

use crate::{
    config::ModelConfig,
    runtime::{ModelRequest, ToolSpec},
    types::{Attachment, AttachmentSource, Error, Message, Origin, ToolCall, text},
};

const OWN_FIELDS: [&str; 4] = ["model", "messages", "tools", "stream"];
/// Servers refuse these in a request that has no tools.
const TOOL_FIELDS: [&str; 2] = ["tool_choice", "parallel_tool_calls"];
const IMAGE_TYPES: [&str; 5] = ["image/png", "image/jpeg", "image/jpg", "image/gif", "image/webp"];

/// Which user messages show their images. The others only name them.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Images {
    All,
    Latest,
}

#[derive(Serialize)]
pub(super) struct Body<'a> {
    #[serde(flatten)]
    fields: Map<String, Value>,
    messages: Vec<Said<'a>>,
}

/// One message. Nearly all are plain text, which is written out with no copy.
#[derive(Serialize)]
#[serde(untagged)]
enum Said<'a> {
    Text { role: &'static str, content: Cow<'a, str> },
    Result { role: &'static str, tool_call_id: &'a str, content: &'a str },
    Parts(Value),
}

pub(super) fn check_params(params: &Map<String, Value>) -> Result<(), Error> {
    match OWN_FIELDS.iter().find(|field| params.contains_key(**field)) {
        Some(field) => Err(Error::Config(format!(
            "turnlane sets `{field}` itself; take it out of `model.params`"
        ))),
        None => Ok(()),
    }
}

pub(super) fn body<'a>(
    config: &ModelConfig,
    request: ModelRequest<'a>,
    images: Images,
) -> Body<'a> {
    let (name_senders, latest) = (has_several_senders(request.messages), latest(request.messages));
    let system = request.system.map(|prompt| Said::Text { role: "system", content: prompt.into() });
    let history = request.messages.iter().enumerate().map(|(at, message)| match message {
        Message::User { text, attachments, sender, .. } => {
            let sender = sender.as_deref().filter(|_| name_senders);
            user(text, sender, attachments, images == Images::All || at == latest)
        }
        Message::Assistant { text, calls } => assistant(text, calls),
        Message::Tool(result) => {
            Said::Result { role: "tool", tool_call_id: &result.call_id, content: &result.text }
        }
    });
    let mut fields = config.params.clone();
    fields.insert("model".into(), config.name.as_str().into());
    fields.insert("stream".into(), true.into());
    if request.tools.is_empty() {
        fields.retain(|field, _| !TOOL_FIELDS.contains(&field.as_str()));
    } else {
        fields.insert("tools".into(), request.tools.iter().map(tool).collect());
    }
    Body { fields, messages: system.into_iter().chain(history).collect() }
}

/// Whether [`Images::Latest`] leaves any out.
pub(super) fn has_earlier_images(messages: &[Message]) -> bool {
    messages[..latest(messages)].iter().any(|message| {
        matches!(message, Message::User { attachments, .. } if attachments.iter().any(is_image))
    })
}

fn latest(messages: &[Message]) -> usize {
    messages.iter().rposition(|message| matches!(message, Message::User { .. })).unwrap_or(0)
}

/// A merged turn or a summary names its senders in its text, and counts as one more.
fn has_several_senders(messages: &[Message]) -> bool {
    let senders = messages.iter().filter_map(|message| match message {
        Message::User { sender, origin: Origin::Person | Origin::Summary, .. } => Some(sender),
        _ => None,
    });
    senders.collect::<HashSet<_>>().len() > 1
}

fn user<'a>(
    words: &'a str,
    sender: Option<&str>,
    attachments: &[Attachment],
    show: bool,
) -> Said<'a> {
    // The name goes in the text, because most chat templates drop a message's `name` field.
    let mut caption = text::signed(sender, words);
    let (images, named): (Vec<_>, Vec<_>) = attachments.iter().partition(|a| show && is_image(a));
    for Attachment { name, media_type, .. } in named {
        let name = text::line(name.as_deref().unwrap_or("a file"), 200);
        _ = write!(
            caption.to_mut(),
            "\n[Attached, not shown: {name} ({})]",
            text::line(media_type, 100)
        );
    }
    if images.is_empty() {
        return Said::Text { role: "user", content: caption };
    }
    let caption = (!caption.trim().is_empty()).then(|| json!({"type": "text", "text": caption}));
    let parts: Vec<_> = caption.into_iter().chain(images.into_iter().map(image)).collect();
    Said::Parts(json!({"role": "user", "content": parts}))
}

fn is_image(attachment: &Attachment) -> bool {
    IMAGE_TYPES.iter().any(|known| attachment.media_type.eq_ignore_ascii_case(known))
}

fn image(attachment: &Attachment) -> Value {
    let url = match &attachment.source {
        AttachmentSource::Url(url) => url.to_string(),
        AttachmentSource::Data(data) => {
            format!("data:{};base64,{data}", attachment.media_type.to_ascii_lowercase())
        }
    };
    json!({"type": "image_url", "image_url": {"url": url}})
}

fn assistant<'a>(words: &'a str, calls: &[ToolCall]) -> Said<'a> {
    if calls.is_empty() {
        return Said::Text { role: "assistant", content: words.into() };
    }
    let calls: Vec<_> = calls.iter().map(call).collect();
    let content = Some(words).filter(|words| !words.is_empty());
    Said::Parts(json!({"role": "assistant", "content": content, "tool_calls": calls}))
}

/// llama.cpp and vLLM parse the arguments of past calls, and refuse the whole request if one is
/// not a JSON object. The call's result has already told the model what was wrong.
fn call(call: &ToolCall) -> Value {
    let is_object = serde_json::from_str::<Map<String, Value>>(&call.arguments).is_ok();
    let arguments = if is_object { &call.arguments } else { "{}" };
    json!({"id": call.id, "type": "function", "function": {"name": call.name, "arguments": arguments}})
}

fn tool(ToolSpec { name, description, parameters, .. }: &ToolSpec) -> Value {
    let function = json!({"name": name, "description": description, "parameters": parameters});
    json!({"type": "function", "function": function})
}
