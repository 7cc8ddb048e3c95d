//! The real executable and its HTTP API, each test on its own state directory and a free port.

mod chat;
mod commands;
mod crashes;
mod events;
mod guards;
mod lifecycle;
mod model;
mod routes;
mod support;
mod terminal;
mod webhook;
