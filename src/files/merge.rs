//! Three-way merges of a file's bytes.

use std::ops::Range;

use bstr::ByteSlice;

use crate::text::LineDiff;

/// A file's bytes, or `None` where there is no file.
pub type Bytes = Option<Vec<u8>>;

/// Lines that take the place of a range of the base's lines.
#[derive(PartialEq)]
struct Hunk<'a> {
    old: Range<usize>,
    new: Vec<&'a [u8]>,
}

/// Makes in `present` the change that leads from `from` to `to`. Changes to neighbouring lines do not
/// conflict. After a conflict, the error is `present` with those parts of the change that do fit.
pub fn carry(from: &Bytes, to: &Bytes, present: &Bytes) -> Result<Bytes, Bytes> {
    match (from, to, present) {
        _ if present == from || present == to => Ok(to.clone()),
        _ if from == to => Ok(present.clone()),
        (Some(from), Some(to), Some(present))
            if [from, to, present].iter().all(|text| !text.contains(&0)) =>
        {
            merge_lines(from, to, present).map(Some).map_err(Some)
        }
        _ => Err(present.clone()),
    }
}

fn merge_lines(from: &[u8], to: &[u8], present: &[u8]) -> Result<Vec<u8>, Vec<u8>> {
    let (mut all, mut fitting, mut is_clean) = (hunks(from, present), Vec::new(), true);
    for hunk in hunks(from, to) {
        let near = all[all.partition_point(|other| other.old.end < hunk.old.start)..].iter();
        match near.take_while(|other| other.old.start <= hunk.old.end).find(|other| hunk.overlaps(other)) {
            Some(other) => is_clean &= *other == hunk,
            None => fitting.push(hunk),
        }
    }
    all.extend(fitting);
    all.sort_by_key(|hunk| (hunk.old.start, hunk.old.end));

    let base: Vec<&[u8]> = from.lines_with_terminator().collect();
    let (mut lines, mut next) = (Vec::<&[u8]>::new(), 0);
    for hunk in all {
        lines.extend(base[next..hunk.old.start].iter().chain(&hunk.new));
        next = hunk.old.end;
    }
    lines.extend(&base[next..]);
    let mut merged = Vec::with_capacity(present.len());
    for line in lines {
        // One side's last line may lack a newline, while the other side has added lines after it.
        if merged.last().is_some_and(|last| *last != b'\n') {
            merged.push(b'\n');
        }
        merged.extend(line);
    }
    if is_clean { Ok(merged) } else { Err(merged) }
}

/// A coarse diff can cause a conflict, but no wrong merge.
fn hunks<'a>(old: &'a [u8], new: &'a [u8]) -> Vec<Hunk<'a>> {
    let diff = LineDiff::of(old, new);
    diff.changes().map(|op| Hunk { old: op.old_range(), new: diff.new[op.new_range()].to_vec() }).collect()
}

impl Hunk<'_> {
    /// Two insertions at one place overlap too, because nothing tells their order.
    fn overlaps(&self, other: &Self) -> bool {
        self.old == other.old || (self.old.start < other.old.end && other.old.start < self.old.end)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn text(text: &str) -> Bytes {
        Some(text.into())
    }

    #[test]
    fn a_change_is_carried_past_other_changes() {
        for (from, to, present, merged) in [
            ("a\nb\nc\nd\n", "A\nb\nc\nd\n", "a\nb\nc\nD\n", "A\nb\nc\nD\n"),
            ("a\nb\n", "A\nb\n", "a\nB\n", "A\nB\n"),
            ("a\nadded\n", "a\n", "a\nadded\nmine\n", "a\nmine\n"),
            ("a\nb\n", "a\nB\n", "a\nmine\nb\n", "a\nmine\nB\n"),
            ("a\nb\n", "a\nB", "a\nb\nmine\n", "a\nB\nmine\n"),
            ("a\nb\nc\n", "A\nb\nc\n", "A\nb\nC\n", "A\nb\nC\n"),
        ] {
            assert_eq!(carry(&text(from), &text(to), &text(present)), Ok(text(merged)), "{present:?}");
        }
    }

    #[test]
    fn the_present_text_wins_a_conflict() {
        let (from, to) = (text("a\nb\nc\nd\n"), text("A\nb\nc\nD\n"));
        assert_eq!(carry(&from, &to, &text("mine\nb\nc\nd\n")), Err(text("mine\nb\nc\nD\n")));
        assert_eq!(carry(&text("a\n"), &text("a\nb\n"), &text("a\nmine\n")), Err(text("a\nmine\n")));
        assert_eq!(carry(&from, &None, &text("mine\n")), Err(text("mine\n")));
    }
}
