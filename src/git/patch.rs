//! Builds a patch that applies or reverses only the selected lines of a diff.

use anyhow::{Context, Result, ensure};
use bstr::{BString, ByteSlice, ByteVec};

use super::quoting::quote;
use crate::rpc::git::{Lines, Target};

#[derive(Clone, Copy, PartialEq)]
pub enum Direction {
    /// From the diff's old side towards its new one.
    Forward,
    Backward,
}

/// One hunk, as the lines before and after the patch. Each line includes its own line ending.
#[derive(Default)]
struct Hunk {
    start: usize,
    from: Vec<BString>,
    to: Vec<BString>,
}

/// The patch for the target's lines, or `None` if the whole file is meant. A link or a submodule has no lines
/// to choose among.
pub fn of(target: &Target, direction: Direction) -> Result<Option<BString>> {
    let lines = target.lines.as_ref().filter(|lines| target.kind.is_none() && !is_whole_file(lines));
    lines.map(|lines| build(&target.path, lines, direction)).transpose()
}

/// True if the selection covers all of an added or deleted file. Such a change is made to the whole file,
/// because a patch of lines would leave an empty file behind.
fn is_whole_file(lines: &Lines) -> bool {
    let chosen = |number: usize| (lines.first..=lines.last).contains(&number);
    let all = lines
        .diff
        .hunks
        .iter()
        .zip(1..)
        .all(|(line, number)| chosen(number) || !matches!(line.first(), Some(b'+' | b'-')));
    all && ["\nnew file mode ", "\ndeleted file mode "]
        .iter()
        .any(|mark| lines.diff.header.contains_str(mark))
}

fn build(path: &[u8], lines: &Lines, direction: Direction) -> Result<BString> {
    let hunks =
        hunks(lines, direction).context("these lines cannot be taken singly; use the file's own line")?;
    ensure!(hunks.iter().any(|hunk| hunk.from != hunk.to), "none of these lines is a change");

    let (old, new) = (quote(b"a/", path), quote(b"b/", path));
    let mut patch = BString::from(format!("diff --git {old} {new}\n"));
    let fact = |name: &str| lines.diff.header.lines().find_map(|line| line.strip_prefix(name.as_bytes()));
    let (absent, modes) = match direction {
        Direction::Forward => ("new file mode ", fact("old mode ").zip(fact("new mode "))),
        Direction::Backward => ("deleted file mode ", fact("new mode ").zip(fact("old mode "))),
    };
    // A change of mode has no line to select, so it goes along with any.
    if let Some((from, to)) = modes {
        patch.push_str(format!("old mode {}\nnew mode {}\n", from.as_bstr(), to.as_bstr()));
    }
    match fact(absent) {
        Some(mode) => patch.push_str(format!("new file mode {}\n--- /dev/null\n+++ {new}\n", mode.as_bstr())),
        None => patch.push_str(format!("--- {old}\n+++ {new}\n")),
    }
    let mut growth = 0;
    for Hunk { start, from, to } in hunks.iter().filter(|hunk| hunk.from != hunk.to) {
        let new_start = if to.is_empty() { 0 } else { start.saturating_add_signed(growth).max(1) };
        patch.push_str(format!("@@ -{start},{} +{new_start},{} @@\n", from.len(), to.len()));
        growth += to.len().cast_signed() - from.len().cast_signed();

        let before = from.iter().zip(to).take_while(|(a, b)| a == b).count();
        let after =
            from[before..].iter().rev().zip(to[before..].iter().rev()).take_while(|(a, b)| a == b).count();
        let (removed, added) = (&from[before..from.len() - after], &to[before..to.len() - after]);
        for (sign, part) in
            [(b' ', &from[..before]), (b'-', removed), (b'+', added), (b' ', &from[from.len() - after..])]
        {
            for line in part {
                patch.push(sign);
                patch.push_str(line);
                patch.push_str(if line.ends_with(b"\n") { "" } else { "\n\\ No newline at end of file\n" });
            }
        }
    }
    Ok(patch)
}

/// Returns `None` for the combined diff of a conflict, which cannot be applied.
fn hunks(lines: &Lines, direction: Direction) -> Option<Vec<Hunk>> {
    let (present, side) = if direction == Direction::Forward { (b'-', 1) } else { (b'+', 2) };
    let all = &lines.diff.hunks;
    let mut hunks: Vec<Hunk> = Vec::new();
    for (index, line) in all.iter().enumerate() {
        let (&sign, text) = line.split_first()?;
        if sign == b'@' {
            let range = line.fields().nth(side).filter(|_| line.starts_with(b"@@ "))?;
            hunks.push(Hunk {
                start: range[1..].split_str(",").next()?.to_str().ok()?.parse().ok()?,
                ..Hunk::default()
            });
        }
        if !b" +-".contains(&sign) {
            continue;
        }
        let has_ending = all.get(index + 1).is_none_or(|next| !next.starts_with(b"\\"));
        let text = BString::from([text, if has_ending { b"\n" } else { b"" }].concat());
        let (hunk, is_there) = (hunks.last_mut()?, sign == b' ' || sign == present);
        let changes = sign != b' ' && (lines.first..=lines.last).contains(&(index + 1));
        if is_there != changes {
            // The previous line had no line ending, and needs one now that another line follows it.
            if let Some(last) = hunk.to.last_mut().filter(|last| !last.ends_with(b"\n")) {
                last.push_str(if text.ends_with(b"\r\n") { "\r\n" } else { "\n" });
            }
            hunk.to.push(text.clone());
        }
        hunk.from.extend(is_there.then_some(text));
    }
    Some(hunks)
}
