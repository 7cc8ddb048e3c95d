//! `turnlane agent`.

use anyhow::{Context, Result, bail};
use futures_util::StreamExt;

use super::{
    args::Format,
    output,
    service::{Events, Service},
    signals::Signals,
    stdin,
};
use crate::{
    config::Config,
    types::{EventKind, InputState, InputStatus, NewInput, Receipt, SessionKey},
};

pub(super) async fn run(
    config: Config,
    key: &SessionKey,
    message: String,
    format: Format,
) -> Result<()> {
    let limit = config.limits.text_bytes;
    let service = Service::find_or_embed_briefly(config).await?;
    let printed = turn(&service, key, message, limit).await.and_then(|end| print(&end, format));
    printed.and(service.close().await)
}

async fn turn(
    service: &Service,
    key: &SessionKey,
    message: String,
    limit: usize,
) -> Result<InputStatus> {
    let events = service.events(key, None).await?;
    let signals = Signals::listen()?;
    let receipt = service.submit(key, message.into()).await?;
    receipt.notices.iter().for_each(|notice| output::aside(&format!("note: {notice}")));
    let mut status = attend(service, receipt, events, signals, limit).await?;
    if let Some(carrier) = &status.answered_with {
        status.reply = service.input(key, carrier).await?.status.reply;
    }
    Ok(status)
}

/// Follows an input to its outcome, and puts its run's questions to the person at standard input.
async fn attend(
    service: &Service,
    Receipt { session: key, mut status, .. }: Receipt,
    mut events: Events,
    mut signals: Signals,
    limit: usize,
) -> Result<InputStatus> {
    let id = status.id.clone();
    let lost = || {
        let look_up =
            format!("turnlane inputs show {id} --session {}", shell_words::quote(key.short()));
        format!("the service went away; `{look_up}` says what became of the message")
    };
    // Standard input is left alone until there is a question: it may be a shell loop's.
    let (mut question, mut answers) = (None, None);
    let mut is_cancelled = false;
    while !status.state.is_outcome() {
        let answer = async { answers.get_or_insert_with(|| stdin::lines(limit)).recv().await };
        tokio::select! {
            event = events.next() => match &event.with_context(lost)?.with_context(lost)?.kind {
                EventKind::Input(changed) if changed.id == id => status = changed.clone(),
                EventKind::Asked(asked) if status.run_id == Some(asked.run_id) => {
                    output::aside(&format!("The agent asks: {}", asked.text));
                    question = Some(asked.id);
                }
                EventKind::QuestionClosed { id } if question == Some(*id) => question = None,
                _ => {}
            },
            answer = answer, if question.is_some() => match (answer.transpose()?, question.take()) {
                (Some(text), asked) if text.trim().is_empty() => question = asked,
                (Some(text), Some(asked)) => {
                    service.submit(&key, NewInput::new(text).answers(asked)).await?;
                }
                _ => {
                    service.cancel(&key, &id).await?;
                    bail!("standard input has no answer to that, so the run was stopped");
                }
            },
            _ = signals.next() => {
                if std::mem::replace(&mut is_cancelled, true) {
                    bail!("left before the run had stopped");
                }
                service.cancel(&key, &id).await?;
            }
            fault = service.fault() => return Err(fault.into()),
        }
    }
    Ok(status)
}

fn print(status: &InputStatus, format: Format) -> Result<()> {
    match &status.reply {
        _ if format.json => output::json(status)?,
        Some(reply) => output::line(&reply.text)?,
        None => {}
    }
    match status.state {
        InputState::Answered => Ok(()),
        state => bail!(status.explain().unwrap_or_else(|| format!("the message was {state}"))),
    }
}
