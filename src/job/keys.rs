//! Named keys, as the bytes that a terminal sends for them.

use anyhow::{Result, bail};

/// `application_cursor` is the mode in which full-screen programs expect arrows as `ESC O x`.
pub fn encode(name: &str, application_cursor: bool) -> Result<String> {
    if name.chars().count() == 1 {
        return Ok(name.to_owned());
    }
    let lower = name.trim_start_matches('<').trim_end_matches('>').to_lowercase();
    let modified = |prefixes: &[&str]| prefixes.iter().find_map(|prefix| lower.strip_prefix(prefix));
    if let Some(&[letter @ (b'a'..=b'z' | b'@' | b'['..=b'_')]) =
        modified(&["c-", "ctrl-", "ctrl+"]).map(str::as_bytes)
    {
        return Ok(char::from(letter & 0x1f).into());
    }
    if let Some(key) = modified(&["m-", "alt-", "alt+"]) {
        return Ok(format!("\x1b{}", encode(key, application_cursor)?));
    }
    let cursor = |letter| format!("\x1b{}{letter}", if application_cursor { 'O' } else { '[' });
    Ok(match lower.as_str() {
        "enter" | "return" | "cr" => "\r".into(),
        "esc" | "escape" => "\x1b".into(),
        "tab" => "\t".into(),
        "s-tab" => "\x1b[Z".into(),
        "space" => " ".into(),
        "backspace" | "bs" => "\x7f".into(),
        "up" => cursor('A'),
        "down" => cursor('B'),
        "right" => cursor('C'),
        "left" => cursor('D'),
        "home" => cursor('H'),
        "end" => cursor('F'),
        "insert" => "\x1b[2~".into(),
        "delete" | "del" => "\x1b[3~".into(),
        "pageup" => "\x1b[5~".into(),
        "pagedown" => "\x1b[6~".into(),
        other => match other.strip_prefix('f').and_then(|number| number.parse::<u8>().ok()) {
            Some(number @ 1..=4) => format!("\x1bO{}", char::from(b'O' + number)),
            Some(number @ 5..=12) => {
                format!("\x1b[{}~", [15, 17, 18, 19, 20, 21, 23, 24][usize::from(number) - 5])
            }
            _ => bail!(
                "there is no key named `{name}`; there are Enter, Esc, Tab, Space, Backspace, Delete, Up, Down, \
                 Left, Right, Home, End, PageUp, PageDown, F1 to F12, C-x, M-x and single characters"
            ),
        },
    })
}
