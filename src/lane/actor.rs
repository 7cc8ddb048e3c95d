//! The Lane actor: one lane's slots.

use actix::Context;
use tokio::sync::oneshot;

use super::{Claims, Desk, DeskMail, Sharing};
use crate::{
    config::LaneLimit,
    metrics::Waits,
    supervise::{self, Fatal, Supervised, Supervision},
    types::{Confinement, LaneName, LaneView},
};

impl Sharing for LaneLimit {
    fn slots(&self) -> usize {
        self.slots.get()
    }

    fn share(&self, _tenant: &str) -> usize {
        self.per_tenant.map_or(usize::MAX, Into::into)
    }
}

pub(super) enum Mail {
    Desk(DeskMail),
    SetLimit(LaneLimit),
    View(oneshot::Sender<LaneView>),
    Claims(Box<(Confinement, oneshot::Sender<Claims>)>),
    #[cfg(feature = "script")]
    Panic,
}

pub(super) struct Lane {
    name: LaneName,
    desk: Desk<LaneLimit>,
    supervision: Supervision<Mail>,
}

impl Lane {
    pub fn new(name: LaneName, limit: LaneLimit, waits: Waits, fatal: Fatal) -> Self {
        Self { name, desk: Desk::new(limit, waits), supervision: Supervision::new(fatal) }
    }
}

supervise::actor!(Lane, Mail);

impl Supervised for Lane {
    type Mail = Mail;

    fn name(&self) -> String {
        format!("lane {}", self.name)
    }

    fn supervision(&mut self) -> &mut Supervision<Mail> {
        &mut self.supervision
    }

    fn process(&mut self, mail: Mail, _: &mut Context<Self>) {
        match mail {
            Mail::Desk(mail) => self.desk.handle(mail),
            Mail::SetLimit(limit) => self.desk.rebuild(limit),
            Mail::Claims(ask) => _ = ask.1.send(self.desk.claims(&ask.0)),
            Mail::View(to) => {
                let (limit, (active, waiting)) = (self.desk.sharing(), self.desk.load());
                let (slots, per_tenant) = (limit.slots(), limit.per_tenant.map(Into::into));
                _ = to.send(LaneView {
                    name: self.name.clone(),
                    slots,
                    per_tenant,
                    active,
                    waiting,
                });
            }
            #[cfg(feature = "script")]
            Mail::Panic => self.desk.inject_panic(),
        }
    }

    fn restart(&mut self, _: &mut Context<Self>) {
        self.desk.recover();
    }
}
