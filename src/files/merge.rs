//! Three-way merges of a file's bytes.

use similar::{MergeResolution, TextMergeConfig};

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
            let merge = TextMergeConfig::default().merge_lines(&from[..], &present[..], &to[..]);
            let lines = merge.regions().iter().flat_map(|region| match region.resolution() {
                MergeResolution::Ours => region.ours_range().filter_map(|at| merge.ours_line(at)).collect(),
                _ => region.theirs_range().filter_map(|at| merge.theirs_line(at)).collect::<Vec<_>>(),
            });
            let merged = Some(lines.collect::<Vec<_>>().concat());
            if merge.is_conflicted() { Err(merged) } else { Ok(merged) }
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
