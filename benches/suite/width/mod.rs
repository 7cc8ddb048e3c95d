//! Times each feature through each interface that has it, on small and on large inputs.

mod faces;
mod features;
mod scripts;

use self::{faces::Face, features::Row};
use crate::{
    measure::{Figure, Result},
    process::patiently,
};

/// How large everything in one service is.
#[derive(Clone, Copy)]
struct Sizes {
    /// Bytes of a message, and of a tool's result.
    text: usize,
    /// Bytes of an attachment, before Base64.
    attachment: usize,
    /// Messages that wait in one session.
    inbox: usize,
    /// Turns in the long session, other sessions, and cron jobs.
    stored: usize,
    tasks: u32,
}

const SMALL: Sizes = Sizes { text: 100, attachment: 3000, inbox: 10, stored: 100, tasks: 1000 };
/// The inbox and the jobs stop just short of their limits, so that more can be added.
const LARGE: Sizes =
    Sizes { text: 1 << 20, attachment: 10 << 20, inbox: 950, stored: 9900, tasks: 100_000 };

pub fn run() -> Result {
    for (name, Sizes { text, attachment, inbox, stored, tasks }) in
        [("small", SMALL), ("large", LARGE)]
    {
        println!(
            "  {name}: text {text} B, attachment {attachment} B, inbox {inbox}, \
             {stored} each of turns, sessions and jobs, {tasks} tasks"
        );
    }
    let (small, large) = (patiently(features::time(SMALL))?, patiently(features::time(LARGE))?);
    let names = Face::ALL.map(|face| format!("{:>18}", format!("{face:?}"))).concat();
    println!("  {:<34}{names}", "ms, small / large");
    for (Row { name, times: small }, Row { times: large, .. }) in small.into_iter().zip(large) {
        let cell = |(small, large): (Option<f64>, Option<f64>)| match small.zip(large) {
            Some((small, large)) => {
                format!("{:>9} / {:<6}", Figure(small / 1e3), Figure(large / 1e3))
            }
            None => format!("{:>11}{:7}", "-", ""),
        };
        let cells: String = small.into_iter().zip(large).map(cell).collect();
        println!("  {name:<34}{}", cells.trim_end());
    }
    scripts::run()
}
