//! Reads chat commands. Case and extra spaces do not matter.

use crate::{
    config::{ChatCommand, QueueConfig},
    types::{Error, Mode, QueueOptions, names, time},
};

const QUEUE_USAGE: &str =
    "Usage: /queue [MODE] [debounce:0.5s] [cap:20] [drop:summarize] [TEXT], or /queue reset";
const OPTIONS: [&str; 3] = ["debounce", "cap", "drop"];

/// A command that the session answers itself.
#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Command {
    ShowQueue,
    SetQueue(QueueOptions),
    ResetQueue,
    // The session knows nothing of tasks, so the service fills in the fields of these three.
    Stop {
        children: usize,
    },
    Status {
        tasks: Option<String>,
    },
    Tasks {
        report: String,
    },
    /// The service carries it out, and leaves the answer in `report`.
    AcpSteer {
        child: Option<String>,
        text: String,
        report: String,
    },
    /// A command that could not be read, and what to say about it.
    Usage(String),
}

#[derive(Debug, PartialEq)]
pub(super) enum Parsed<'a> {
    Command(Command),
    /// A prompt with settings of its own, without its prefix.
    Prompt(&'a str, QueueOptions),
}

/// `None` for text that is not an enabled command, even if it starts with `/`.
pub(super) fn parse<'a>(
    text: &'a str,
    config: &QueueConfig,
    notices: &mut Vec<String>,
) -> Option<Parsed<'a>> {
    let (name, rest) =
        Some(text.trim_start()).filter(|text| text.starts_with('/')).map(first_word)?;
    let command =
        ChatCommand::from_name(name).filter(|command| config.commands.contains(command))?;
    Some(match command {
        ChatCommand::Stop => Parsed::Command(Command::Stop { children: 0 }),
        ChatCommand::Status => Parsed::Command(Command::Status { tasks: None }),
        ChatCommand::Tasks => Parsed::Command(Command::Tasks { report: String::new() }),
        ChatCommand::Acp => Parsed::Command(
            acp_steer(rest)
                .unwrap_or_else(|| Command::Usage("Usage: /acp steer [--session KEY] TEXT".into())),
        ),
        ChatCommand::Steer if rest.is_empty() => {
            Parsed::Command(Command::Usage("Usage: /steer TEXT".into()))
        }
        ChatCommand::Steer => {
            Parsed::Prompt(rest, QueueOptions { mode: Some(Mode::Steer), ..Default::default() })
        }
        ChatCommand::Queue => queue(rest, config, notices).unwrap_or_else(|error| {
            notices.clear();
            Parsed::Command(Command::Usage(format!("Nothing changed: {error}.\n{QUEUE_USAGE}")))
        }),
    })
}

fn acp_steer(arguments: &str) -> Option<Command> {
    let (verb, rest) = first_word(arguments);
    let (option, after) = first_word(rest);
    let (child, text) = match option.split_once('=').unwrap_or((option, "")) {
        (name, _) if !name.eq_ignore_ascii_case("--session") => (None, rest),
        (_, "") => (Some(first_word(after).0), first_word(after).1),
        (_, key) => (Some(key), after),
    };
    let (child, report) = (child.map(Into::into), String::new());
    (verb.eq_ignore_ascii_case("steer") && !text.is_empty()).then(|| Command::AcpSteer {
        child,
        text: text.into(),
        report,
    })
}

fn queue<'a>(
    arguments: &'a str,
    config: &QueueConfig,
    notices: &mut Vec<String>,
) -> Result<Parsed<'a>, Error> {
    if arguments.is_empty() {
        return Ok(Parsed::Command(Command::ShowQueue));
    }
    if ["default", "reset"].iter().any(|word| arguments.trim_end().eq_ignore_ascii_case(word)) {
        return Ok(Parsed::Command(Command::ResetQueue));
    }
    let mut options = QueueOptions::default();
    let mut rest = arguments;
    // The mode may be anywhere among the options, and only what follows it can be text.
    while !rest.is_empty() {
        let (key, (value, after)) = match option(rest) {
            Some((key, after_colon)) => (key, first_word(after_colon)),
            None if options.mode.is_none() => ("", first_word(rest)),
            None => return Ok(Parsed::Prompt(rest, options)),
        };
        match key.to_ascii_lowercase().as_str() {
            "" => options.mode = Some(value.parse()?),
            "debounce" => options.debounce = Some(time::parse_duration(value)?),
            "drop" => options.drop = Some(value.parse()?),
            "cap" => {
                let cap = value
                    .parse()
                    .map_err(|_| Error::Invalid("the cap must be a whole number".into()))?;
                options.cap = config.usable_cap(cap, notices);
            }
            _ => return Err(Error::Invalid(names::unknown("option", key, &OPTIONS))),
        }
        rest = after;
    }
    Ok(Parsed::Command(Command::SetQueue(options)))
}

/// Splits `key:value ...` at its colon. An unknown key counts only if it is joined to a value,
/// as in a mistyped option, so that `Note: this` and `https://that` stay text.
fn option(text: &str) -> Option<(&str, &str)> {
    let (key, after) = text.split_at(text.find(|c: char| !c.is_ascii_alphabetic())?);
    let is_known = OPTIONS.iter().any(|known| key.eq_ignore_ascii_case(known));
    match is_known {
        true => after.trim_start().strip_prefix([':', '=']),
        false => after.strip_prefix(':').filter(|value| value.starts_with(char::is_alphanumeric)),
    }
    .filter(|_| !key.is_empty())
    .map(|value| (key, value))
}

fn first_word(text: &str) -> (&str, &str) {
    let text = text.trim_start();
    let (word, rest) = text.split_once(char::is_whitespace).unwrap_or((text, ""));
    (word, rest.trim_start())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn read(text: &str) -> Option<Parsed<'_>> {
        parse(text, &QueueConfig::default(), &mut Vec::new())
    }

    #[test]
    fn text_that_looks_like_an_option_stays_text() {
        let followup = QueueOptions { mode: Some(Mode::Followup), ..Default::default() };
        for text in ["https://example.com", "Note: 안녕 🦀", "12:30 works", "drop the table"] {
            assert_eq!(
                read(&format!("/queue followup {text}")),
                Some(Parsed::Prompt(text, followup))
            );
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn no_text_panics_and_a_prompt_is_a_tail_of_it(
            text in "[ \u{3000}]?/(queue|QUEUE|steer|tell|stop|큐)( {0,2}(collect|reset|cap|drop|debounce|한|🦀|-?[0-9]{1,22}|s)[:= \n]?){0,6}|\\PC*",
        ) {
            if let Some(Parsed::Prompt(prompt, _)) = read(&text) {
                prop_assert!(!prompt.is_empty() && text.ends_with(prompt));
            }
        }

        #[test]
        fn case_and_spaces_do_not_matter(gaps in prop::collection::vec("[ \t]{1,3}", 4), upper: bool) {
            let [a, b, c, d] = &gaps[..] else { unreachable!() };
            let text = format!("{a}/queue{b}collect{c}cap:{d}5 drop:old debounce:0.5s{a}");
            let text = if upper { text.to_uppercase() } else { text };
            let clean = read("/queue collect cap:5 drop:old debounce:500");
            prop_assert!(matches!(clean, Some(Parsed::Command(Command::SetQueue(_)))));
            prop_assert_eq!(read(&text), clean);
        }
    }
}
