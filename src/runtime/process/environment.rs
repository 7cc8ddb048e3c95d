//! The variables that a child gets, and keeping their values out of errors.

use std::{cmp::Reverse, ffi::OsString};

use crate::config::Program;

/// What any program needs to find its tools and files, and to speak the user's language.
const BASICS: [&str; 9] =
    ["HOME", "LANG", "LC_ALL", "LOGNAME", "PATH", "SHELL", "TMPDIR", "TZ", "USER"];

/// A shorter value is a switch such as `1` or `true`, and masking it would garble the text.
const SHORTEST_SECRET: usize = 6;

pub(super) struct Environment {
    /// A later one replaces an earlier one of the same name.
    pub variables: Vec<(String, OsString)>,
    pub secrets: Secrets,
}

impl Environment {
    /// `ours` looks up one of the service's variables.
    pub fn of(program: &Program, ours: impl Fn(&str) -> Option<OsString>) -> Result<Self, String> {
        let mut given = Vec::new();
        for name in &program.pass_env {
            Program::check_passed(name)?;
            let unset = || format!("`pass_env` names `{name}`, which is not set");
            given.push((name.clone(), ours(name).ok_or_else(unset)?));
        }
        given.extend(program.env.iter().map(|(name, value)| (name.clone(), value.into())));
        let values = given.iter().map(|(name, value)| (&**name, value.to_string_lossy().into()));
        let secrets = Secrets::new(values);
        let basics = BASICS.iter().filter_map(|&name| Some((name.to_owned(), ours(name)?)));
        Ok(Self { variables: basics.chain(given).collect(), secrets })
    }
}

/// Values, longest first, each with the text that is shown in its place.
#[derive(Default)]
pub(crate) struct Secrets(Vec<(String, String)>);

impl Secrets {
    /// Each value is shown as `$NAME`.
    pub fn new<'a>(values: impl IntoIterator<Item = (&'a str, String)>) -> Self {
        let long = values.into_iter().filter(|(_, value)| value.len() >= SHORTEST_SECRET);
        let mut secrets: Vec<_> = long.map(|(name, value)| (value, format!("${name}"))).collect();
        secrets.sort_by_key(|(value, _)| Reverse(value.len()));
        Self(secrets)
    }

    pub fn mask(&self, said: &str) -> String {
        self.0.iter().fold(said.to_owned(), |said, (value, shown)| said.replace(value, shown))
    }

    pub(super) fn longest(&self) -> usize {
        self.0.first().map_or(0, |(value, _)| value.len())
    }
}
