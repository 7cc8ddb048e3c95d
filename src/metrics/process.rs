//! What the process uses, where `/proc` tells.

use std::fs;

#[derive(Default)]
pub(crate) struct Process {
    pub resident_bytes: Option<u64>,
    pub open_fds: Option<u64>,
    pub max_fds: Option<u64>,
}

impl Process {
    /// It blocks.
    pub fn read() -> Self {
        Self {
            resident_bytes: number_after("/proc/self/status", "VmRSS:").map(|kib| kib * 1024),
            open_fds: fs::read_dir("/proc/self/fd").ok().map(|fds| fds.count() as u64),
            max_fds: number_after("/proc/self/limits", "Max open files"),
        }
    }
}

fn number_after(file: &str, name: &str) -> Option<u64> {
    fs::read_to_string(file).ok()?.split_once(name)?.1.split_whitespace().next()?.parse().ok()
}
