//! Three-way merges of a file's bytes.

use std::sync::LazyLock;

use diffy::{ConflictStyle, MergeOptions};
use regex::bytes::Regex;

/// Longer than the markers that a file may hold already.
const MARKER: usize = 61;

static CONFLICT: LazyLock<Regex> = LazyLock::new(|| {
    let pattern =
        format!(r"(?s-u)<{{{MARKER}}} ours\r?\n.*?={{{MARKER}}}\r?\n(.*?)>{{{MARKER}}} theirs\r?\n");
    Regex::new(&pattern).expect("the pattern is valid")
});

/// A file's bytes, or `None` where there is no file.
pub type Bytes = Option<Vec<u8>>;

/// Makes in `present` the change that leads from `from` to `to`.
/// Where the two conflict, the error is the result with the change winning.
pub fn carry(from: &Bytes, to: &Bytes, present: &Bytes) -> Result<Bytes, Bytes> {
    match (from, to, present) {
        _ if present == from || present == to => Ok(to.clone()),
        _ if from == to => Ok(present.clone()),
        (Some(from), Some(to), Some(present))
            if [from, to, present].iter().all(|text| !text.contains(&0)) =>
        {
            let mut options = MergeOptions::new();
            options.set_conflict_marker_length(MARKER).set_conflict_style(ConflictStyle::Merge);
            let merged = options.merge_bytes(from, present, to);
            merged.map(Some).map_err(|marked| Some(CONFLICT.replace_all(&marked, &b"$1"[..]).into_owned()))
        }
        _ => Err(to.clone()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn text(text: &str) -> Bytes {
        Some(text.into())
    }

    #[test]
    fn other_changes_are_kept_even_where_one_conflicts() {
        let (from, to) = (text("a\nb\nc\nd\n"), text("A\nb\nc\nd\n"));
        assert_eq!(carry(&from, &to, &text("a\nb\nc\nD\n")), Ok(text("A\nb\nc\nD\n")));
        assert_eq!(carry(&from, &to, &text("mine\nb\nc\nD\n")), Err(text("A\nb\nc\nD\n")));
        assert_eq!(carry(&from, &None, &text("mine\n")), Err(None));
    }
}
