//! `git log`, as records.

use anyhow::{Result, ensure};
use bstr::{BString, ByteSlice};

use super::{Repo, quoting::unquote};
use crate::{
    rpc::git::{Batches, Logged},
    text,
};

/// A commit's line starts with NUL, which no line of a patch or of a list of names does.
const FORMAT: &str = "--format=%x00%H%x00%h%x00%as%x00%aN%x00%D%x00%s";
/// Options that would replace or garble [`FORMAT`].
const LAYOUTS: [&str; 5] = ["--format", "--pretty", "--oneline", "--graph", "--line-prefix"];

/// There is no way to ask for a later page, because `--skip` loses track of renames under `--follow`.
pub async fn read(repo: &Repo, words: &[BString], limit: usize) -> Result<Batches> {
    // The words can come from a buffer's name, and opening a buffer must write nothing.
    ensure!(!words.iter().any(|word| word.starts_with(b"--output")), "a list of commits takes no --output");
    let words = words.iter().filter(|word| !LAYOUTS.iter().any(|layout| word.starts_with_str(layout)));
    let log = repo.parsable(["log", FORMAT, "--no-ext-diff", &format!("--max-count={limit}")]);
    Batches::of(&parse(&log.args(words).run().await?))
}

fn parse(output: &[u8]) -> Vec<Logged> {
    let mut commits: Vec<Logged> = Vec::new();
    for line in output.split_str("\n") {
        if let Some(fields) = line.strip_prefix(b"\0") {
            let mut fields =
                fields.split_str("\0").map(|field| text::sanitize_for_terminal(&field.to_str_lossy()));
            let [hash, short, date, author, refs, subject] =
                [(); 6].map(|()| fields.next().unwrap_or_default());
            commits.push(Logged { hash, short, date, author, subject, refs, path: None, line: None });
        } else if let Some(commit) = commits.last_mut().filter(|commit| commit.line.is_none()) {
            read_detail(commit, line);
        }
    }
    commits
}

/// Takes the file's name from a line of `--name-status`, or its name and first line from a patch of `-L`.
fn read_detail(commit: &mut Logged, line: &[u8]) {
    if let Some(name) = line.strip_prefix(b"+++ ") {
        commit.path =
            unquote(name.strip_suffix(b"\t").unwrap_or(name)).strip_prefix(b"b/").map(BString::from);
    } else if line.starts_with(b"@@ ") {
        let start = line.fields().nth(2).and_then(|range| range.split_str(",").next());
        commit.line = start.and_then(|start| start.to_str().ok()?.parse().ok());
    } else if let ([b'A' | b'C' | b'M' | b'R' | b'T', ..], Some((_, name))) =
        (line, line.rsplit_once_str("\t"))
    {
        commit.path = Some(unquote(name));
    }
}
