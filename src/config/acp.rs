//! The `[agents.NAME.acp]` table.

use std::time::Duration;

use super::{file, program::program_table};

program_table! {
    /// A program that speaks the Agent Client Protocol on its standard input and output.
    pub struct AcpConfig {
        /// The mode that each of its sessions is put in. An agent that has modes needs one.
        pub mode: Option<String>,
        /// How long it has to start, and to open a session.
        #[serde(default = "default_start_timeout", deserialize_with = "file::positive_duration")]
        pub start_timeout: Duration,
    }
}

fn default_start_timeout() -> Duration {
    Duration::from_mins(1)
}
