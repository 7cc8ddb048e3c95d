//! What becomes of waiting inputs when their token is removed or narrowed.

use super::{
    Decision, Request,
    inbox::{Entry, Folded, Stage},
};
use crate::types::{Error, InputState, InputStatus, Origin};

/// Rejects the waiting inputs whose tokens no longer allow them. The active run goes on.
pub(super) struct Revoke;

impl Request for Revoke {
    type Answer = ();

    fn decide(&self, decision: &mut Decision<'_>) -> Result<(), Error> {
        let (config, mut revoked) = (decision.config, Vec::new());
        decision.state.inbox.retain_mut(|entry| {
            let Entry { input, folded, .. } = entry;
            let has_lost = |it: &Folded| !config.still_grants(&it.caller, &input.tenant);
            let is_lost = match input.origin {
                Origin::Summary => folded.iter().any(|it| has_lost(it)),
                _ => !config.still_grants(&input.caller, &input.tenant),
            };
            match (input.origin, entry.stage) {
                _ if !is_lost => {}
                (_, Stage::Answering | Stage::Forwarding) => {}
                (_, Stage::Delivering) => entry.withdrawn = true,
                // An update is never dropped, but it starts no turn.
                (Origin::Internal, _) => entry.stage = Stage::Dormant,
                (Origin::Summary, _) => {
                    let lost = folded.extract_if(.., |it| has_lost(it));
                    revoked.extend(lost.map(|it| (input.clone(), it.status.clone())));
                    return !folded.is_empty();
                }
                _ => {
                    revoked.push((input.clone(), entry.status.clone()));
                    return false;
                }
            }
            true
        });
        for (input, status) in revoked {
            let error = Some("the token that sent it was removed or narrowed".into());
            let status = InputStatus { error, ..status.moved_to(InputState::Rejected, None) };
            decision.report(&input, status);
        }
        Ok(())
    }

    fn is_owed(&self) -> bool {
        true
    }
}
