//! The host's own work under a session and then a lane, beside `p-queue` and two bare actors.

use std::{cell::Cell, collections::VecDeque, rc::Rc, time::Instant};

use actix::{Actor, Addr, AsyncContext, Context, Handler, Message};
use turnlane::LaneName;

use crate::{
    load,
    measure::{ROUND_TIME, ROUNDS, Result, Target, alternate, compare, figures, on_actix, scratch},
    peers,
};

const SESSIONS: usize = 1000;
const SLOTS: usize = 8;

pub fn run() -> Result {
    let p_queue = &mut || {
        let arguments = [SESSIONS, SLOTS, ROUND_TIME.as_millis() as usize].map(|n| n.to_string());
        figures(peers::node("p-queue.mjs")?.args(arguments))
    };
    let [ours, p_queue, bare] = alternate(
        ROUNDS,
        [
            ("turnlane", &mut || on_actix(turnlane())),
            ("p-queue", p_queue),
            ("bare actix", &mut || on_actix(bare_actix())),
        ],
    )?;
    compare("turns/s", &ours, &p_queue, Target::AtLeast(2.0));
    compare("turns/s", &ours, &bare, Target::AtLeast(0.5));
    Ok(())
}

pub async fn turnlane() -> Result<f64> {
    let directory = scratch()?;
    let handle = load::builder(directory.path(), SLOTS).start().await?;
    let client = |session| {
        let (handle, key, lane) = (handle.clone(), load::key(session), LaneName::default());
        let done = Cell::new(0);
        async move |turn| {
            let work = async { done.replace(done.get() + 1) };
            match handle.run(&key, lane.clone(), work).await? == turn {
                true => Ok(()),
                false => Err("work ran out of order".into()),
            }
        }
    };
    let rate = load::saturate(ROUND_TIME, (0..SESSIONS).map(client)).await;
    handle.shutdown().await;
    rate
}

/// No caller and no work: a session asks, is granted, releases and asks again.
pub async fn bare_actix() -> Result<f64> {
    let (turns, start) = (Rc::new(Cell::new(0)), Instant::now());
    let lane = Lane { free: SLOTS, waiting: VecDeque::new() }.start();
    for _ in 0..SESSIONS {
        lane.do_send(Request::Ask(Session { lane: lane.clone(), turns: turns.clone() }.start()));
    }
    tokio::time::sleep(ROUND_TIME).await;
    Ok(turns.get() as f64 / start.elapsed().as_secs_f64())
}

struct Lane {
    free: usize,
    waiting: VecDeque<Addr<Session>>,
}

struct Session {
    lane: Addr<Lane>,
    turns: Rc<Cell<u64>>,
}

enum Request {
    Ask(Addr<Session>),
    Release,
}

struct Grant;

impl Actor for Lane {
    type Context = Context<Self>;
}

impl Actor for Session {
    type Context = Context<Self>;
}

impl Message for Request {
    type Result = ();
}

impl Message for Grant {
    type Result = ();
}

impl Handler<Request> for Lane {
    type Result = ();

    fn handle(&mut self, request: Request, _: &mut Context<Self>) {
        match request {
            Request::Ask(session) => self.waiting.push_back(session),
            Request::Release => self.free += 1,
        }
        if let Some(session) = self.waiting.pop_front_if(|_| self.free > 0) {
            self.free -= 1;
            session.do_send(Grant);
        }
    }
}

impl Handler<Grant> for Session {
    type Result = ();

    fn handle(&mut self, _: Grant, ctx: &mut Context<Self>) {
        self.turns.set(self.turns.get() + 1);
        self.lane.do_send(Request::Release);
        self.lane.do_send(Request::Ask(ctx.address()));
    }
}
