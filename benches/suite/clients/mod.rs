//! What drives a service over the network. turnlane and its peers get the same clients.

mod connection;
mod events;
mod socket;
mod worker;

pub use self::{
    connection::{Connection, Outcome},
    events::Events,
    socket::Socket,
    worker::Worker,
};
