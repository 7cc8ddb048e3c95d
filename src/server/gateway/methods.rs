//! The methods, and the scope that each needs.

use futures_util::future::LocalBoxFuture;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::json;

use super::{
    agent, chat,
    connection::Connection,
    frame::{Refusal, Request, Response},
    history, overview, sessions, tasks,
};
use crate::{
    service::Handle,
    types::Scope::{self, Admin, Read, Write},
};

/// A method responds through its [`Call`], or returns why it will not.
pub(super) type Done = Result<(), Refusal>;

pub(super) struct Method {
    pub name: &'static str,
    scope: Option<Scope>,
    run: for<'a> fn(Call<'a>) -> LocalBoxFuture<'a, Done>,
}

macro_rules! methods {
    ($($name:literal, $scope:expr, $run:expr;)+) => {
        &[$(Method { name: $name, scope: $scope, run: |call| Box::pin($run(call)) }),+]
    };
}

pub(super) const METHODS: &[Method] = methods! {
    "chat.send", Some(Write), chat::send;
    "chat.abort", Some(Write), chat::abort;
    "chat.history", Some(Read), history::history;
    "agent", Some(Write), agent::run;
    "agent.wait", Some(Write), agent::wait;
    "sessions.list", Some(Read), sessions::list;
    "sessions.describe", Some(Read), sessions::describe;
    "sessions.subscribe", Some(Read), sessions::subscribe;
    "sessions.patch", Some(Write), sessions::patch;
    "sessions.delete", Some(Admin), sessions::delete;
    "agents.list", Some(Read), overview::agents;
    "diagnostics.lanes", Some(Read), overview::lanes;
    "health", Some(Read), overview::health;
    "status", Some(Read), overview::status;
    "tasks.list", Some(Read), tasks::list;
    "tasks.get", Some(Read), tasks::get;
    "tasks.cancel", Some(Write), tasks::cancel;
    "tasks.retry", Some(Write), tasks::retry;
    "tasks.dismiss", Some(Write), tasks::dismiss;
    // OpenClaw's terminal asks for these as it starts. turnlane has none of them.
    "commands.list", None, async |it: Call<'_>| it.respond(json!({ "commands": [] }));
    "question.list", None, async |it: Call<'_>| it.respond(json!({ "questions": [] }));
    "plugin.approval.list", None, async |it: Call<'_>| it.respond(json!([]));
    "taskSuggestions.list", None, async |it: Call<'_>| it.respond(json!({ "suggestions": [] }));
};

/// One request that is being answered.
#[derive(Clone, Copy)]
pub(super) struct Call<'a> {
    pub connection: &'a Connection<'a>,
    pub handle: &'a Handle,
    request: &'a Request,
}

impl Call<'_> {
    pub fn params<T: DeserializeOwned>(self) -> Result<T, Refusal> {
        self.request.params()
    }

    pub fn respond(self, payload: impl Serialize) -> Done {
        self.connection.outbox.send(&Response::ok(&self.request.id, payload));
        Ok(())
    }
}

pub(super) async fn answer(connection: &Connection<'_>, request: Request) {
    let call = Call { connection, handle: &connection.client.handle, request: &request };
    if let Err(refusal) = dispatch(call).await {
        connection.outbox.send(&Response::refused(&request.id, &refusal));
    }
}

async fn dispatch(call: Call<'_>) -> Done {
    let name = &call.request.method;
    let method = METHODS.iter().find(|method| method.name == name);
    let method = method.ok_or_else(|| Refusal::invalid(format!("unknown method: {name}")))?;
    if let Some(scope) = method.scope {
        call.handle.caller().check_scope(scope).map_err(|_| Refusal::missing(scope))?;
    }
    let _turn;
    if method.scope == Some(Read) {
        _turn = call.connection.reading.lock().await;
        call.connection.outbox.room().await;
    }
    (method.run)(call).await
}
