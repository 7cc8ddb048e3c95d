//! Lines of standard input, for a task that must not block.

use std::io::{self, BufRead, Read};

use anyhow::{Context, Result, ensure};
use tokio::sync::mpsc;

/// The lines up to the end of the input, or up to the first that is not text within `limit` bytes.
pub(super) fn lines(limit: usize) -> mpsc::Receiver<Result<String>> {
    let (to, lines) = mpsc::channel(1);
    // A read cannot be cancelled, so it has a thread that nothing waits for.
    std::thread::spawn(move || {
        while let Some(line) = read_line(limit).transpose() {
            let failed = line.is_err();
            if to.blocking_send(line).is_err() || failed {
                break;
            }
        }
    });
    lines
}

fn read_line(limit: usize) -> Result<Option<String>> {
    let mut line = Vec::new();
    let with_ending = (limit as u64).saturating_add(2);
    if io::stdin().lock().take(with_ending).read_until(b'\n', &mut line)? == 0 {
        return Ok(None);
    }
    line.pop_if(|last| *last == b'\n');
    line.pop_if(|last| *last == b'\r');
    ensure!(line.len() <= limit, "a line is over the limit of {limit} bytes (`limits.text_bytes`)");
    String::from_utf8(line).map(Some).context("a line is not UTF-8")
}
