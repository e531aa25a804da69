//! Wording that reasons, prompts and commit messages share.

use std::borrow::Cow;

/// The word that JSON has for a state or a kind.
pub fn word(value: impl serde::Serialize) -> String {
    super::to_json(&value).trim_matches('"').into()
}

/// "1 test", "3 tests".
pub fn counted<N: std::fmt::Display + PartialEq + From<u8>>(count: N, noun: &str) -> String {
    let plural = if count == N::from(1) { "" } else { "s" };
    format!("{count} {noun}{plural}")
}

/// "`a`, `b`, `c` and 4 more".
pub fn some_of<S: AsRef<str>>(names: &[S]) -> String {
    const SHOWN: usize = 3;
    let shown = names
        .iter()
        .take(SHOWN)
        .map(|name| format!("`{}`", headline(name.as_ref(), 160)))
        .collect::<Vec<_>>()
        .join(", ");
    match names.len().saturating_sub(SHOWN) {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}

/// The first line that says something, in at most `width` characters.
pub fn headline(text: &str, width: usize) -> String {
    let line = text.trim_start().lines().next().unwrap_or_default().trim_end();
    if line.chars().nth(width).is_none() {
        return line.into();
    }
    line.chars().take(width.saturating_sub(1)).chain(['…']).collect()
}

/// About `bytes` of `text`: a little of its start and more of its end, where failures are summed up.
pub fn excerpt(text: &str, bytes: usize) -> Cow<'_, str> {
    let text = text.trim_end();
    if text.len() <= bytes {
        return text.into();
    }
    let head = text.floor_char_boundary(bytes / 4);
    let tail = text.ceil_char_boundary(text.len() - (bytes - bytes / 4));
    format!("{}\n[… {} bytes left out …]\n{}", &text[..head], tail - head, &text[tail..]).into()
}

/// The last `count` lines.
pub fn last_lines(text: &str, count: usize) -> &str {
    let text = text.trim_end();
    text.rmatch_indices('\n').nth(count.saturating_sub(1)).map_or(text, |(at, _)| &text[at + 1..])
}

/// Text with no control characters but line ends and tabs, so that it cannot steer a terminal.
pub fn printable(text: &str) -> String {
    let reorders = |c| matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    let harmful = |c: char| (c.is_control() && c != '\n' && c != '\t') || reorders(c);
    text.replace("\r\n", "\n").replace(harmful, "\u{fffd}")
}

/// A measured value in six significant digits.
pub fn number(value: f64) -> String {
    let rounded: f64 = format!("{value:.5e}").parse().unwrap_or(value);
    if rounded != 0.0 && !(1e-5..1e12).contains(&rounded.abs()) { format!("{rounded:e}") } else { rounded.to_string() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_keep_six_digits() {
        assert_eq!([120.0, 0.123_456_789, -2.5e-9, 0.0].map(number), ["120", "0.123457", "-2.5e-9", "0"]);
    }

    #[test]
    fn cuts_fall_between_characters() {
        assert_eq!(headline("\n  ééééé\nmore", 3), "éé…");
        assert_eq!(excerpt(&"é".repeat(20), 9), "é\n[… 32 bytes left out …]\nééé");
    }

    #[test]
    fn escapes_do_not_reach_a_terminal() {
        assert_eq!(printable("a\x1b[2Jb\r\n\tc\r"), "a\u{fffd}[2Jb\n\tc\u{fffd}");
    }
}
