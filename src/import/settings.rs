//! Which of OpenClaw's settings become which of turnlane's.
//!
//! Only numbers and the names of modes and drop policies are carried, so no secret can be. Nothing
//! else is ever quoted.

use std::path::Path;

use toml::{Table, Value};

use super::document::{self, Node};
use crate::{
    config::QueueConfig,
    types::{DropPolicy, Error, Mode, text, time::LONGEST},
};

#[derive(Clone, Copy)]
enum Kind {
    Mode,
    Drop,
    Count,
    Milliseconds,
}

/// OpenClaw's key, turnlane's, and what it holds. `*` is a channel.
const KEYS: &[(&str, &str, Kind)] = &[
    ("messages.queue.mode", "queue.mode", Kind::Mode),
    ("messages.queue.debounceMs", "queue.debounce", Kind::Milliseconds),
    ("messages.queue.cap", "queue.cap", Kind::Count),
    ("messages.queue.drop", "queue.drop", Kind::Drop),
    ("messages.queue.byChannel.*", "queue.by_channel.*", Kind::Mode),
    ("messages.queue.debounceMsByChannel.*", "queue.debounce_by_channel.*", Kind::Milliseconds),
    ("messages.inbound.debounceMs", "queue.idle_debounce", Kind::Milliseconds),
    ("messages.inbound.byChannel.*", "queue.idle_debounce_by_channel.*", Kind::Milliseconds),
    ("agents.defaults.maxConcurrent", "lanes.main", Kind::Count),
    ("agents.defaults.subagents.maxConcurrent", "lanes.subagent", Kind::Count),
    ("agents.defaults.subagents.maxSpawnDepth", "tasks.max_depth", Kind::Count),
    ("agents.defaults.subagents.maxChildrenPerAgent", "tasks.max_children", Kind::Count),
    ("cron.maxConcurrentRuns", "lanes.cron", Kind::Count),
    ("cron.maxConcurrentRuns", "lanes.cron-nested", Kind::Count),
];

/// OpenClaw's settings, sorted into those that carry over and those that do not.
#[derive(Default)]
pub(crate) struct Settings {
    /// As they are in `config.toml`.
    pub table: Table,
    /// Keys that turnlane has no use for. One stands for all that is under it.
    pub left: Vec<String>,
    /// Keys whose values cannot be used, each with the reason.
    pub refused: Vec<(String, String)>,
}

impl Settings {
    pub(super) fn read(file: &Path) -> Result<Self, Error> {
        let mut settings = Self::default();
        settings.sort(&document::read(file, |keys| rules_under(keys).next().is_some())?, &[]);
        // OpenClaw has no ceiling on the cap.
        let cap = settings.table.get("queue").and_then(|queue| queue.get("cap")?.as_integer());
        if let Some(cap) = cap.filter(|cap| *cap > QueueConfig::default().max_cap as i64) {
            set(&mut settings.table, &["queue", "max_cap"], cap.into());
        }
        Ok(settings)
    }

    fn sort(&mut self, node: &Node, keys: &[&str]) {
        let name = || text::line(&keys.join("."), 100);
        let rules: Vec<_> = rules_under(keys).collect();
        let is_setting = rules.first().is_some_and(|rule| rule.0.split('.').count() == keys.len());
        match node {
            Node::Null => {}
            _ if rules.is_empty() => self.left.push(name()),
            _ if is_setting => match rules[0].2.read(node) {
                Ok(value) => {
                    let channel = keys[keys.len() - 1];
                    for (_, to, _) in rules {
                        let to = to.split('.').map(|key| if key == "*" { channel } else { key });
                        set(&mut self.table, &Vec::from_iter(to), value.clone());
                    }
                }
                Err(reason) => self.refused.push((name(), reason)),
            },
            Node::Table(table) => {
                table.iter().for_each(|(key, node)| self.sort(node, &[keys, &[key]].concat()));
            }
            _ => self.refused.push((name(), "it is not an object".into())),
        }
    }
}

/// The rows of [`KEYS`] for this key or for any below it.
fn rules_under<'a>(
    keys: &'a [&str],
) -> impl Iterator<Item = &'static (&'static str, &'static str, Kind)> + 'a {
    KEYS.iter().filter(|(from, ..)| {
        let mut parts = from.split('.');
        keys.iter().all(|key| parts.next().is_some_and(|part| part == "*" || part == *key))
    })
}

fn set(table: &mut Table, keys: &[&str], value: Value) {
    match keys {
        [] => {}
        [key] => _ = table.insert((*key).into(), value),
        [key, rest @ ..] => {
            if let Value::Table(inner) = table.entry(*key).or_insert(Table::new().into()) {
                set(inner, rest, value);
            }
        }
    }
}

impl Kind {
    fn read(self, node: &Node) -> Result<Value, String> {
        let word = match node {
            Node::Text(text) => substitute(text.trim())?.trim().to_ascii_lowercase(),
            Node::Number(number) => number.to_string(),
            _ => String::new(),
        };
        let number = |least, most| word.parse().ok().filter(|it| (least..=most).contains(it));
        let (value, expected) = match self {
            Self::Mode => (mode(&word).map(|it| it.as_str().into()), "a queue mode"),
            Self::Drop => (drop_policy(&word).map(|it| it.as_str().into()), "a drop policy"),
            Self::Count => {
                (number(1, u32::MAX.into()).map(Value::Integer), "a whole number from 1 up")
            }
            Self::Milliseconds => (
                number(0, LONGEST.as_millis() as i64).map(Value::Integer),
                "a whole number of milliseconds",
            ),
        };
        value.ok_or_else(|| format!("it is not {expected}"))
    }
}

/// A value that is `${NAME}` stands for that variable.
fn substitute(text: &str) -> Result<String, String> {
    let is_name = |name: &&str| {
        !name.is_empty() && name.chars().all(|c| matches!(c, 'A'..='Z' | '0'..='9' | '_'))
    };
    match text.strip_prefix("${").and_then(|rest| rest.strip_suffix('}')).filter(is_name) {
        Some(name) => std::env::var(name).map_err(|_| "it names a variable that is not set".into()),
        None => Ok(text.into()),
    }
}

/// With the other spellings that OpenClaw has known.
fn mode(word: &str) -> Option<Mode> {
    match word {
        "steering" | "queued" => Some(Mode::Steer),
        "followups" | "follow-ups" => Some(Mode::Followup),
        "coalesce" => Some(Mode::Collect),
        "interrupts" | "abort" => Some(Mode::Interrupt),
        "steer_backlog" => Some(Mode::SteerBacklog),
        _ => Mode::from_name(word),
    }
}

fn drop_policy(word: &str) -> Option<DropPolicy> {
    match word {
        "summary" => Some(DropPolicy::Summarize),
        "oldest" => Some(DropPolicy::Old),
        "newest" => Some(DropPolicy::New),
        _ => DropPolicy::from_name(word),
    }
}
