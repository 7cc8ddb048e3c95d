//! The text of the user messages that turnlane writes: merged turns and summaries.

use std::{fmt::Write, sync::Arc};

use super::inbox::Folded;
use crate::types::{Input, text};

const SUMMARY_LINES: usize = 100;
const SUMMARY_LINE_CHARS: usize = 160;

/// One input's text as it is, or several numbered, with their senders.
pub(super) fn turn(inputs: &[Arc<Input>]) -> Arc<str> {
    if let [only] = inputs {
        return only.text.clone();
    }
    let mut turn = format!("[{} messages arrived together]", inputs.len());
    for (number, input) in (1..).zip(inputs) {
        // Indenting keeps a line of one message from passing for the start of another.
        let text = input.text.replace('\n', "\n   ");
        _ = write!(turn, "\n{number}. {}{}{text}", sender(input), attachments(input));
    }
    turn.into()
}

pub(super) fn summary_line(input: &Input) -> String {
    let text = text::line(&input.text, SUMMARY_LINE_CHARS);
    format!("{}{}{text}", sender(input), attachments(input))
}

pub(super) fn summary(folded: &[Arc<Folded>]) -> Arc<str> {
    let mut summary =
        String::from("[The queue was full. These earlier messages are given in short]");
    for folded in folded.iter().take(SUMMARY_LINES) {
        _ = write!(summary, "\n- {}", folded.line);
    }
    if folded.len() > SUMMARY_LINES {
        _ = write!(summary, "\n- and {} more", folded.len() - SUMMARY_LINES);
    }
    summary.into()
}

fn sender(input: &Input) -> String {
    input.sender().map(|sender| format!("{sender}: ")).unwrap_or_default()
}

fn attachments(input: &Input) -> String {
    match input.attachments.len() {
        0 => String::new(),
        1 => "[1 attachment] ".into(),
        count => format!("[{count} attachments] "),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::types::{Authority, Caller, InputState, InputStatus, Mode};

    #[test]
    fn a_summary_has_a_hundred_lines_and_then_a_count() {
        let folded = |number: usize| Folded {
            status: InputStatus::new("id".into(), InputState::Queued, Mode::Steer),
            caller: Caller::from(Authority::admin()),
            line: number.to_string(),
            _hold: None,
        };
        let summary = summary(&(1..=103).map(folded).map(Arc::new).collect::<Vec<_>>());
        assert!(summary.contains("]\n- 1\n- 2\n") && summary.ends_with("\n- 100\n- and 3 more"));
    }
}
