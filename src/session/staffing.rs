//! Gets a run both a worker and a slot, and holds neither while it waits for the other. Otherwise
//! a full lane could idle the workers, and absent workers could fill the lane.

use std::sync::Arc;

use actix::Addr;

use super::actor::{Mail, Session};
use crate::{
    lane::SeatNews,
    runtime::Booking,
    types::{LaneName, Wait},
};

pub(super) struct Staffing {
    booking: Box<dyn Booking>,
    pub lane: LaneName,
    pub tenant: Arc<str>,
    session: Arc<Addr<Session>>,
    /// The number of the seat, which news of the worker carries too.
    number: u64,
    state: State,
}

#[derive(PartialEq)]
enum State {
    Seeking,
    Booked,
    /// It has let its worker go, since it waits in the lane.
    Waived,
}

impl Staffing {
    pub fn seek(
        booking: Box<dyn Booking>,
        (lane, tenant): (LaneName, Arc<str>),
        session: Arc<Addr<Session>>,
        number: u64,
    ) -> Self {
        let mut staffing = Self { booking, lane, tenant, session, number, state: State::Waived };
        staffing.ask();
        staffing
    }

    /// Takes news of the worker.
    pub fn heard(&mut self, news: Result<(), Wait>) {
        self.state = if news.is_ok() { State::Booked } else { State::Seeking };
    }

    /// Takes the lane's news, and says whether the rules should hear it. A slot that comes with no
    /// worker is news only once the roster has answered.
    pub fn passes(&mut self, news: SeatNews) -> bool {
        match (&self.state, news) {
            (State::Seeking, _) => return false,
            (State::Waived, SeatNews::Granted) => self.ask(),
            (_, SeatNews::Granted) => {}
            (_, SeatNews::Waiting | SeatNews::Parked) => {
                self.booking.waive();
                self.state = State::Waived;
            }
        }
        self.state != State::Seeking
    }

    fn ask(&mut self) {
        let (session, number) = (self.session.clone(), self.number);
        self.state = State::Seeking;
        self.booking.seek(Box::new(move |news| session.do_send(Mail::Worker(number, news))));
    }
}
