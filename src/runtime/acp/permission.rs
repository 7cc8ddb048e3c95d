//! An agent's request for permission, as a pending question. Only a person's yes grants it.

use agent_client_protocol::v1::{
    Responder,
    schema::{
        PermissionOption, PermissionOptionKind, RequestPermissionOutcome, RequestPermissionRequest,
        RequestPermissionResponse, SelectedPermissionOutcome,
    },
};

use super::calls::Calls;
use crate::{
    runtime::RunContext,
    types::{Error, text},
};

/// Dropping it answers `cancelled`.
pub(super) struct Permission {
    request: RequestPermissionRequest,
    responder: Option<Responder<RequestPermissionResponse>>,
}

impl Permission {
    pub fn new(
        request: RequestPermissionRequest,
        responder: Responder<RequestPermissionResponse>,
    ) -> Self {
        Self { request, responder: Some(responder) }
    }

    /// The whole of what a yes would allow, or `None`: a person would grant unseen what was cut.
    pub fn question(&self, calls: &Calls) -> Option<String> {
        let [title, input, files, content] = calls.describe(&self.request.tool_call)?;
        let title = format!("Allow this? {}", title.as_deref().unwrap_or("a tool call"));
        let yes =
            self.yes().map(|yes| format!("A yes chooses \"{}\".", text::line(&yes.name, 200)));
        let parts = [Some(title), input, files, content, yes].into_iter().flatten();
        Some(parts.filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n"))
    }

    /// Asks, tells the agent, and says whether it was refused, as it is if the question expires or
    /// is too long to ask.
    pub async fn ask(mut self, question: Option<String>, run: &RunContext) -> Result<bool, Error> {
        let Some(withdrawn) = self.responder.as_ref().map(Responder::cancellation) else {
            return Ok(false);
        };
        let asking = async {
            match run.approve(&question?).await {
                Err(Error::TooLarge { .. }) => None,
                answer => Some(answer),
            }
        };
        let is_granted = tokio::select! {
            biased;
            () = withdrawn.cancelled() => return Ok(false),
            answer = asking => answer.unwrap_or(Ok(false))?,
        };
        let chosen =
            if is_granted { self.yes() } else { self.option(PermissionOptionKind::RejectOnce) };
        if let Some(id) = chosen.map(|option| option.option_id.clone()) {
            self.answer(RequestPermissionOutcome::Selected(SelectedPermissionOutcome::new(id)));
        }
        Ok(!is_granted)
    }

    /// The narrowest way to allow it that the agent offers.
    fn yes(&self) -> Option<&PermissionOption> {
        self.option(PermissionOptionKind::AllowOnce)
            .or(self.option(PermissionOptionKind::AllowAlways))
    }

    fn option(&self, kind: PermissionOptionKind) -> Option<&PermissionOption> {
        self.request.options.iter().find(|option| option.kind == kind)
    }

    fn answer(&mut self, outcome: RequestPermissionOutcome) {
        if let Some(responder) = self.responder.take() {
            // If the agent has gone, the turn hears of it.
            _ = responder.respond(RequestPermissionResponse::new(outcome));
        }
    }
}

impl Drop for Permission {
    fn drop(&mut self) {
        self.answer(RequestPermissionOutcome::Cancelled);
    }
}
