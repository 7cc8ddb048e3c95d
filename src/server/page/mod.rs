//! The control page: its files, and signing in to it. The rest it does through the HTTP API.

mod files;
mod links;
mod pass;

pub(super) use self::{
    files::{asset, index, to_index},
    links::{Links, mint, redeem, standing},
};
