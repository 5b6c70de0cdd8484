//! `git blame`, as records.

use std::collections::HashMap;

use anyhow::{Context, Result};
use bstr::{BString, ByteSlice};
use jiff::{Timestamp, tz::TimeZone};

use super::{Repo, quoting::unquote};
use crate::{
    rpc::git::{Batches, Blame, Origin, Span},
    text,
};

pub async fn read(
    repo: &Repo,
    words: &[BString],
    path: &BString,
    contents: Option<BString>,
) -> Result<Blame> {
    // With `textconv`, git would number the lines of another text than the buffer's.
    let call = repo.git(["blame", "--incremental", "--root", "--no-textconv"]).args(words);
    let call = match contents {
        Some(contents) => call.args(["--contents", "-"]).input(contents),
        None => call,
    };
    let output = call.args(["--"]).args([repo.relative(path)?]).run().await?;
    let (origins, mut spans) = parse(&output).context("git's blame cannot be read with these options")?;
    spans.sort_by_key(|span| span.line);
    Ok(Blame { origins: Batches::of(&origins)?, spans: Batches::of(&spans)? })
}

/// An entry is a line with a hash and three numbers, then facts, of which the file's name is the last. The
/// facts about a commit are given only the first time that it appears.
fn parse(output: &[u8]) -> Option<(Vec<Origin>, Vec<Span>)> {
    let mut commits: HashMap<&[u8], Origin> = HashMap::new();
    let (mut origins, mut numbers, mut spans) = (Vec::new(), HashMap::new(), Vec::new());
    let mut lines = output.lines();
    while let Some(header) = lines.next() {
        let mut fields = header.fields();
        let hash = fields.next()?;
        let mut number = || fields.next()?.to_str().ok()?.parse().ok();
        let (original_line, line, count) = (number()?, number()?, number()?);
        let commit = commits.entry(hash).or_default();
        let path = loop {
            let fact = lines.next()?;
            match fact.split_once_str(" ").unwrap_or((fact, b"")) {
                (b"author", name) => commit.author = text::sanitize_for_terminal(&name.to_str_lossy()),
                (b"author-time", seconds) => commit.date = day(seconds).unwrap_or_default(),
                (b"boundary", _) => commit.boundary = true,
                (b"filename", path) => break path,
                _ => {}
            }
        };
        let origin = *numbers.entry((hash, path)).or_insert_with(|| {
            let hash = hash.iter().any(|digit| *digit != b'0').then(|| hash.to_str_lossy().into());
            origins.push(Origin { hash, path: unquote(path), ..commit.clone() });
            origins.len()
        });
        spans.push(Span { origin, line, original_line, count });
    }
    Some((origins, spans))
}

fn day(seconds: &[u8]) -> Option<String> {
    let time = Timestamp::from_second(seconds.to_str().ok()?.parse().ok()?).ok()?;
    Some(time.to_zoned_datetime(TimeZone::system()).date().to_string())
}
