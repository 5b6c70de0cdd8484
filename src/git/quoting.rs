//! Git's C-style quoting of paths, which can represent any bytes.

use bstr::BString;

const ESCAPES: [(u8, u8); 7] =
    [(b'a', 7), (b'b', 8), (b't', b'\t'), (b'n', b'\n'), (b'v', 11), (b'f', 12), (b'r', b'\r')];

pub fn quote(prefix: &[u8], path: &[u8]) -> String {
    let spell = |&byte: &u8| match byte {
        b' '..=b'~' if !b"\"\\".contains(&byte) => char::from(byte).to_string(),
        _ => format!("\\{byte:03o}"),
    };
    format!("\"{}\"", prefix.iter().chain(path).map(spell).collect::<String>())
}

/// A path as git printed it, with or without quotes.
pub fn unquote(printed: &[u8]) -> BString {
    let Some(mut rest) = printed.strip_prefix(b"\"").and_then(|rest| rest.strip_suffix(b"\"")) else {
        return printed.into();
    };
    let mut path = BString::default();
    loop {
        let (byte, after) = match rest {
            [b'\\', high @ b'0'..=b'3', middle @ b'0'..=b'7', low @ b'0'..=b'7', after @ ..] => {
                ((high - b'0') * 64 + (middle - b'0') * 8 + (low - b'0'), after)
            }
            [b'\\', letter, after @ ..] => {
                (ESCAPES.iter().find(|(name, _)| name == letter).map_or(*letter, |(_, byte)| *byte), after)
            }
            [byte, after @ ..] => (*byte, after),
            [] => return path,
        };
        path.push(byte);
        rest = after;
    }
}
