//! Reading the past: the log, blame, and old versions of a file.

use std::collections::HashMap;

use anyhow::Result;
use bstr::{BString, ByteSlice};
use jiff::{Timestamp, tz::TimeZone};
use unicode_width::UnicodeWidthStr;

use super::{Repo, command, repo::Call};
use crate::{
    rpc::git::{Blame, Commit, Version},
    text,
};

const WIDEST_AUTHOR: usize = 18;

/// Runs a git command that prints a full hash, a space and a label on each line, and parses the commits.
pub async fn commits(call: Call) -> Result<Vec<Commit>> {
    let output = call.run().await?;
    let lines = output.lines().filter_map(|line| line.split_once_str(" "));
    Ok(lines
        .map(|(hash, label)| Commit {
            hash: hash.to_str_lossy().into(),
            label: text::sanitize_for_terminal(&label.to_str_lossy()),
        })
        .collect())
}

pub async fn log(
    repo: &Repo,
    line: &BString,
    file: Option<&BString>,
    skip: usize,
    count: usize,
) -> Result<Vec<Commit>> {
    let page = [format!("--skip={skip}"), format!("--max-count={count}")];
    let format = format!("--format=%H %h %as %<({WIDEST_AUTHOR},trunc)%an %s%d");
    commits(repo.as_typed(["log", &format]).args(page).args(command::split(repo, line, file)?)).await
}

pub async fn blame(repo: &Repo, file: &BString, contents: Option<BString>) -> Result<Blame> {
    let call = repo.git(["blame", "--porcelain"]);
    let call = match contents {
        Some(contents) => call.args(["--contents", "-"]).input(contents),
        None => call,
    };
    let porcelain = call.args(["--"]).args([repo.relative(file)?]).run().await?;

    // Each line of the file follows a header that starts with the commit's hash. The author and the date
    // appear only in a commit's first header.
    let mut commits: HashMap<&[u8], (String, String)> = HashMap::new();
    let (mut lines, mut current) = (Vec::new(), None);
    for line in porcelain.split_str("\n") {
        let (key, value) = line.split_once_str(" ").unwrap_or((line, b""));
        let commit = *current.get_or_insert(key);
        let (author, date) = commits.entry(commit).or_default();
        match key {
            _ if line.starts_with(b"\t") => lines.extend(current.take()),
            b"author" => *author = text::fit(&value.to_str_lossy(), WIDEST_AUTHOR),
            b"author-time" => *date = day(value).unwrap_or_default(),
            _ => {}
        }
    }
    let widest = commits.values().map(|(author, _)| author.width()).max().unwrap_or(0);
    let label = |commit: &[u8]| {
        let (author, date) = &commits[commit];
        format!("{:.8} {author}{} {date}", commit.to_str_lossy(), " ".repeat(widest - author.width()))
    };
    Ok(Blame { top: repo.top_bytes(), labels: lines.into_iter().map(label).collect() })
}

fn day(seconds: &[u8]) -> Option<String> {
    let time = Timestamp::from_second(seconds.to_str().ok()?.parse().ok()?).ok()?;
    Some(time.to_zoned_datetime(TimeZone::system()).date().to_string())
}

/// The file in each revision, as it would be checked out. The contents are empty if a revision lacks the
/// file.
pub async fn versions(repo: &Repo, file: &BString, mut revisions: Vec<String>) -> Result<Vec<Version>> {
    let path = repo.relative(file)?;
    if revisions.is_empty() {
        let in_conflict = !repo.git(["ls-files", "--unmerged", "--"]).args([&path]).run().await?.is_empty();
        revisions = if in_conflict { vec![":2".into(), ":3".into()] } else { vec![":0".into()] };
    }
    let mut versions = Vec::new();
    for revision in revisions {
        if !revision.starts_with(':') && revision != "HEAD" {
            repo.git(["rev-parse", "--verify", "--end-of-options", &revision]).run().await?;
        }
        let object = [revision.as_bytes(), b":", &path].concat();
        let exists = repo.git(["cat-file", "-e"]).args([&object]).run().await.is_ok();
        let contents = if exists {
            repo.git(["cat-file", "--filters"]).args([object]).run().await?
        } else {
            BString::default()
        };
        versions.push(Version { revision, contents, exists });
    }
    Ok(versions)
}
