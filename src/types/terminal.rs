//! Text that a terminal shows and never obeys.

/// Whether a terminal would act on `c`: a control character, or one that reorders what follows.
fn is_active(c: char) -> bool {
    let reorders = matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    reorders || (c.is_control() && !matches!(c, '\n' | '\t'))
}

/// `text` with each active character as `spell` writes it.
pub(crate) fn replace_active(text: &str, spell: impl Fn(char) -> String) -> String {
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
pub(crate) fn plain(text: &str) -> String {
    replace_active(text, |c| if c == '\r' { String::new() } else { c.escape_unicode().to_string() })
}
