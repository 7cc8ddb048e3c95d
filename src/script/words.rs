//! The words of one command: some in order, then options in any order.

use std::{collections::VecDeque, fmt::Display, str::FromStr, time::Duration};

use crate::types::{names, time};

pub(super) struct Words {
    words: VecDeque<String>,
    /// The options that have been looked for, to list when a word is left over.
    options: Vec<&'static str>,
}

impl Words {
    pub fn split(line: &str) -> Result<Self, String> {
        let words = shell_words::split(line).map_err(|error| error.to_string())?;
        Ok(Self { words: words.into(), options: Vec::new() })
    }

    pub fn next(&mut self, what: &str) -> Result<String, String> {
        self.words.pop_front().ok_or_else(|| format!("{what} is missing"))
    }

    /// The next word, in which `\n` is a line break.
    pub fn text(&mut self) -> Result<String, String> {
        Ok(self.next("the text")?.replace("\\n", "\n"))
    }

    pub fn text_or(&mut self, default: &str) -> String {
        self.text().unwrap_or_else(|_| default.into())
    }

    pub fn duration(&mut self) -> Result<Duration, String> {
        duration(&self.next("the duration")?)
    }

    /// The next word, which must be one of `valid`, in any letter case.
    pub fn choice(&mut self, what: &str, valid: &[&'static str]) -> Result<&'static str, String> {
        let word = self.next(&format!("the {what} ({})", valid.join(", ")))?;
        let found = valid.iter().find(|name| word.eq_ignore_ascii_case(name));
        found.copied().ok_or_else(|| names::unknown(what, &word, valid))
    }

    pub fn rest(&mut self) -> Vec<String> {
        self.words.drain(..).collect()
    }

    pub fn flag(&mut self, name: &'static str) -> bool {
        self.options.push(name);
        let at = self.words.iter().position(|word| word.eq_ignore_ascii_case(name));
        at.and_then(|at| self.words.remove(at)).is_some()
    }

    /// The value of `name=value`, read with `parse`.
    pub fn option_with<T, E: Display>(
        &mut self,
        name: &'static str,
        parse: impl FnOnce(&str) -> Result<T, E>,
    ) -> Result<Option<T>, String> {
        self.options.push(name);
        let value = |word: &str| {
            Some(
                word.split_once('=')
                    .filter(|(key, _)| key.eq_ignore_ascii_case(name))?
                    .1
                    .to_owned(),
            )
        };
        let Some((at, value)) =
            self.words.iter().enumerate().find_map(|(at, word)| Some((at, value(word)?)))
        else {
            return Ok(None);
        };
        self.words.remove(at);
        parse(&value).map(Some).map_err(|error| format!("{name}: {error}"))
    }

    pub fn option<T: FromStr<Err: Display>>(
        &mut self,
        name: &'static str,
    ) -> Result<Option<T>, String> {
        self.option_with(name, str::parse)
    }

    /// Refuses what is left over.
    pub fn finish(self) -> Result<(), String> {
        match self.words.front() {
            None => Ok(()),
            Some(word) if self.options.is_empty() => {
                Err(format!("`{word}` is left over; put quotes around text"))
            }
            Some(word) => {
                Err(names::unknown("option", word.split('=').next().unwrap_or(word), &self.options))
            }
        }
    }
}

pub(super) fn duration(text: &str) -> Result<Duration, String> {
    time::parse_duration(text).map_err(|error| error.to_string())
}
