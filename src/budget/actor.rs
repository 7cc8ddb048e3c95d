//! The Budget actor.

use actix::Context;
use tokio::sync::oneshot;

use super::rules::BudgetRules;
use crate::{
    lane::{Claims, Desk, DeskMail, Sharing},
    metrics::Waits,
    supervise::{self, Fatal, Supervised, Supervision},
    types::{Confinement, LaneName, LaneView},
};

pub(super) enum Mail {
    Desk(DeskMail),
    View(oneshot::Sender<LaneView>),
    Claims(Box<(Confinement, oneshot::Sender<Claims>)>),
    #[cfg(feature = "script")]
    Panic,
}

pub(super) struct Budget {
    desk: Desk<BudgetRules>,
    supervision: Supervision<Mail>,
}

impl Budget {
    pub fn new(waits: Waits, fatal: Fatal) -> Self {
        Self { desk: Desk::new(BudgetRules, waits), supervision: Supervision::new(fatal) }
    }
}

supervise::actor!(Budget, Mail);

impl Supervised for Budget {
    type Mail = Mail;

    fn name(&self) -> String {
        "the background budget".into()
    }

    fn supervision(&mut self) -> &mut Supervision<Mail> {
        &mut self.supervision
    }

    fn process(&mut self, mail: Mail, _: &mut Context<Self>) {
        match mail {
            Mail::Desk(mail) => self.desk.handle(mail),
            Mail::Claims(ask) => _ = ask.1.send(self.desk.claims(&ask.0)),
            Mail::View(to) => {
                let (name, (active, waiting)) = (LaneName::background(), self.desk.load());
                let slots = BudgetRules.slots();
                _ = to.send(LaneView { name, slots, per_tenant: None, active, waiting });
            }
            #[cfg(feature = "script")]
            Mail::Panic => self.desk.inject_panic(),
        }
    }

    fn restart(&mut self, _: &mut Context<Self>) {
        self.desk.recover();
    }
}
