//! The real executable and its HTTP API, each test on its own state directory and a free port.

mod chat;
mod commands;
mod completions;
mod crashes;
mod cron;
mod events;
mod guards;
mod lifecycle;
mod model;
mod routes;
mod subagents;
mod support;
mod tasks;
mod terminal;
mod webhook;
