//! Preparing text for people and models: decoding, shortening, and removing control codes.

mod diff;
mod terminal;

use std::{borrow::Cow, fmt::Display, fs, io, path::Path, time::Duration};

pub use diff::LineDiff;
pub use terminal::clean;
use unicode_width::UnicodeWidthChar;

/// How many names [`list`] shows.
const LISTED: usize = 8;

/// Decodes UTF-8, or the encoding that a byte order mark names.
pub fn decode(bytes: &[u8]) -> Cow<'_, str> {
    encoding_rs::UTF_8.decode(bytes).0
}

/// Reads a text file, honouring a byte order mark and converting every line ending to `\n`.
pub fn read(path: &Path) -> io::Result<String> {
    Ok(read_checked(path)?.0)
}

/// Like [`read`], and also returns whether every byte could be decoded.
pub fn read_checked(path: &Path) -> io::Result<(String, bool)> {
    let bytes = fs::read(path)?;
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
    Ok((text.replace("\r\n", "\n").replace('\r', "\n"), !is_malformed && !text.contains('\0')))
}

/// The warning for a file of instructions that [`read_checked`] could not wholly decode.
pub fn not_unicode(path: &Path) -> String {
    format!("{} is not UTF-8, so the model gets some of it garbled. Save it as UTF-8.", path.display())
}

/// Replaces the characters that a terminal would obey with visible symbols.
pub fn sanitize_for_terminal(text: &str) -> String {
    let visible = |c: char| match c {
        '\n' | '\t' => c,
        '\0'..' ' => char::from_u32(0x2400 + c as u32).unwrap_or(char::REPLACEMENT_CHARACTER),
        _ if c.is_control() => char::REPLACEMENT_CHARACTER,
        _ => c,
    };
    text.replace("\r\n", "\n").chars().map(visible).collect()
}

/// The first line that is not blank, cut to `width` columns.
pub fn headline(text: &str, width: usize) -> String {
    let line = text.lines().map(str::trim).find(|line| !line.is_empty()).unwrap_or_default();
    fit(line, width)
}

/// One line, cut to `width` columns.
pub fn fit(line: &str, width: usize) -> String {
    let mut used = 0;
    let mut fitting = 0;
    for (at, c) in line.char_indices() {
        if used < width {
            fitting = at;
        }
        used += c.width().unwrap_or(1);
        if used > width {
            return format!("{}…", sanitize_for_terminal(&line[..fitting]));
        }
    }
    sanitize_for_terminal(line)
}

/// At most the first `limit` bytes.
pub fn head(text: &str, limit: usize) -> &str {
    &text[..text.floor_char_boundary(limit)]
}

/// At most the last `limit` bytes, starting at the beginning of a line if possible.
pub fn tail(text: &str, limit: usize) -> &str {
    if text.len() <= limit {
        return text;
    }
    let cut = &text[text.ceil_char_boundary(text.len() - limit)..];
    cut.split_once('\n').map(|(_, lines)| lines).filter(|lines| !lines.trim().is_empty()).unwrap_or(cut)
}

/// The start and the end of a text that is longer than `limit` bytes, with a mark between them.
pub fn abridge(text: &str, limit: usize) -> Cow<'_, str> {
    if text.len() <= limit {
        return text.into();
    }
    format!("{}\n[…]\n{}", head(text, limit / 2), tail(text, limit / 2)).into()
}

/// Formats a duration for people: `0.3s`, `42s`, `5m 3s`.
pub fn duration(duration: Duration) -> String {
    match duration.as_secs() {
        0..10 => format!("{:.1}s", duration.as_secs_f64()),
        seconds => humantime::format_duration(Duration::from_secs(seconds)).to_string(),
    }
}

/// Formats a Unix time in the local time zone. A time on another day also gets its weekday.
pub fn local_time(at: i64) -> String {
    let local = |time: jiff::Timestamp| time.to_zoned_datetime(jiff::tz::TimeZone::system());
    let time = local(jiff::Timestamp::from_second(at).unwrap_or_default());
    time.strftime(if time.date() == local(jiff::Timestamp::now()).date() { "%H:%M" } else { "%a %H:%M" })
        .to_string()
}

/// Joins the first few names with commas, and says how many more there are.
pub fn list(names: impl ExactSizeIterator<Item: Display>) -> String {
    let more = names.len().checked_sub(LISTED).filter(|more| *more > 0);
    let first: Vec<String> = names.take(LISTED).map(|name| name.to_string()).collect();
    first.join(", ") + &more.map_or(String::new(), |more| format!(" and {more} more"))
}

/// `1 job`, `2 jobs`.
pub fn count(n: usize, noun: &str) -> String {
    format!("{n} {noun}{}", if n == 1 { "" } else { "s" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn headlines_are_cut_by_display_width() {
        assert_eq!(headline("\n  日本語のテキスト\nmore", 7), "日本語…");
        assert_eq!(headline("exact", 5), "exact");
        assert_eq!(headline("longer", 5), "long…");
    }

    #[test]
    fn control_codes_become_visible() {
        assert_eq!(sanitize_for_terminal("a\x1b]52;c;x\x07\r\nb\u{9b}"), "a␛]52;c;x␇\nb\u{fffd}");
    }

    #[test]
    fn a_tail_starts_at_a_line_unless_there_is_only_one() {
        assert_eq!(tail("first\nsecond\nthird", 9), "third");
        assert_eq!(tail("ééééé\n", 4), "é\n");
    }
}
