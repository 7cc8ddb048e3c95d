//! Printing. Other people's text passes through here, so that a terminal shows it and never obeys it.

use std::{
    io::{self, Write},
    time::{Duration, SystemTime},
};

use anyhow::Result;
use comfy_table::{Table, presets};
use serde::Serialize;

use super::args::Format;

/// Whether a terminal would act on `c`: a control character, or one that reorders what follows.
fn is_active(c: char) -> bool {
    let reorders = matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    reorders || (c.is_control() && !matches!(c, '\n' | '\t'))
}

fn replace_active(text: &str, spell: impl Fn(char) -> String) -> String {
    text.chars().fold(String::with_capacity(text.len()), |mut plain, c| {
        if is_active(c) {
            plain.push_str(&spell(c))
        } else {
            plain.push(c)
        }
        plain
    })
}

/// `text` with its active characters spelled out, as in `\u{1b}`. Carriage returns are left out.
pub(super) fn plain(text: &str) -> String {
    replace_active(text, |c| if c == '\r' { String::new() } else { c.escape_unicode().to_string() })
}

/// Prints a result.
pub(super) fn line(text: &str) -> Result<()> {
    Ok(writeln!(io::stdout(), "{}", plain(text))?)
}

/// Prints what is not a result.
pub(super) fn aside(text: &str) {
    _ = writeln!(io::stderr(), "{}", plain(text));
}

pub(super) fn json(value: &impl Serialize) -> Result<()> {
    // JSON lets some active characters stand in a string. Escaped, they read back the same.
    let json = serde_json::to_string_pretty(value)?;
    line(&replace_active(&json, |c| format!("\\u{:04x}", u32::from(c))))
}

/// Prints `items` as JSON or as a table. A table with no rows is the words `none` instead.
pub(super) fn list<T: Serialize, const N: usize>(
    format: Format,
    items: &[T],
    none: &str,
    header: [&str; N],
    row: impl Fn(&T) -> [String; N],
) -> Result<()> {
    match items {
        _ if format.json => json(&items),
        [] => line(none),
        _ => table([header.map(Into::into)].into_iter().chain(items.iter().map(row))),
    }
}

/// Prints names and values, and leaves out the names that have none.
pub(super) fn fields<'a>(
    fields: impl IntoIterator<Item = (&'a str, Option<String>)>,
) -> Result<()> {
    table(fields.into_iter().filter_map(|(name, value)| Some([name.into(), value?])))
}

fn table<const N: usize>(rows: impl Iterator<Item = [String; N]>) -> Result<()> {
    let mut table = Table::new();
    table.load_style(presets::NOTHING).add_rows(rows.map(|row| row.map(|cell| plain(&cell))));
    table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 2)));
    line(&table.trim_fmt())
}

/// A stored time, in UTC.
pub(super) fn time(unix_ms: i64) -> String {
    const YEAR_9999: i64 = 253_370_764_800_000;
    let since = Duration::from_millis(unix_ms.clamp(0, YEAR_9999).unsigned_abs());
    humantime::format_rfc3339_seconds(SystemTime::UNIX_EPOCH + since).to_string()
}
