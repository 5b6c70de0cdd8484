//! The differences between two texts, line by line.
//!
//! The library's own `TextDiff` can choose among six algorithms, and compiling them all takes a minute and a megabyte.

use std::{
    fmt::Write,
    time::{Duration, Instant},
};

use bstr::ByteSlice;
use similar::{
    DiffOp, DiffTag,
    algorithms::{Capture, Compact, Replace, myers},
    udiff::UnifiedHunkHeader,
};

/// A diff that runs out of time is coarser, but still leads from the old text to the new.
const TIMEOUT: Duration = Duration::from_secs(1);
const CONTEXT_LINES: usize = 3;

pub struct LineDiff<'a> {
    pub old: Vec<&'a [u8]>,
    pub new: Vec<&'a [u8]>,
    ops: Vec<DiffOp>,
}

impl<'a> LineDiff<'a> {
    pub fn of(old: &'a [u8], new: &'a [u8]) -> Self {
        Self::until(Instant::now() + TIMEOUT, old, new)
    }

    pub fn until(deadline: Instant, old: &'a [u8], new: &'a [u8]) -> Self {
        let [old, new] = [old, new].map(|text| Vec::from_iter(text.lines_with_terminator()));
        let mut ops = Compact::new(Replace::new(Capture::new()), &old, &new);
        let Ok(()) = myers::diff_deadline(&mut ops, &old, 0..old.len(), &new, 0..new.len(), Some(deadline));
        Self { ops: ops.into_inner().into_inner().into_ops(), old, new }
    }

    pub fn changes(&self) -> impl Iterator<Item = &DiffOp> {
        self.ops.iter().filter(|op| op.tag() != DiffTag::Equal)
    }

    pub fn added(&self) -> usize {
        self.changes().map(|op| op.new_range().len()).sum()
    }

    pub fn removed(&self) -> usize {
        self.changes().map(|op| op.old_range().len()).sum()
    }

    /// The hunks of a unified diff, each with its `@@` line.
    pub fn hunks(&self) -> impl Iterator<Item = String> {
        similar::group_diff_ops(self.ops.clone(), CONTEXT_LINES).into_iter().map(|ops| {
            let mut hunk = format!("{}\n", UnifiedHunkHeader::new(&ops));
            for change in ops.iter().flat_map(|op| op.iter_changes(&self.old, &self.new)) {
                let line = change.value();
                let end = if line.ends_with(b"\n") { "" } else { "\n\\ No newline at end of file\n" };
                let _ = write!(hunk, "{}{}{end}", change.tag(), line.as_bstr());
            }
            hunk
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hunks_are_as_git_writes_them() {
        let diff = LineDiff::of(b"a\n1\n2\n3\n4\n5\n6\n7\nz\n", b"1\n2\n3\n4\n5\n6\n7\ny\nZ");
        let hunks = [
            "@@ -1,4 +1,3 @@\n-a\n 1\n 2\n 3\n",
            "@@ -6,4 +5,5 @@\n 5\n 6\n 7\n-z\n+y\n+Z\n\\ No newline at end of file\n",
        ];
        assert_eq!(Vec::from_iter(diff.hunks()), hunks);
        assert_eq!((diff.added(), diff.removed()), (2, 2));
        assert_eq!(LineDiff::of(b"same\n", b"same\n").hunks().count(), 0);
    }
}
