//! Finding saved conversations without decoding them whole.

use std::{
    cmp::Reverse,
    fs,
    io::BufRead,
    path::{Path, PathBuf},
    time::SystemTime,
};

use anyhow::Result;
use bstr::ByteSlice;
use jiff::Timestamp;
use regex::{Regex, RegexBuilder};
use serde::{Deserialize, Serialize};

use super::{Body, Entry, Header, Usage, consulted, read_header};
use crate::{config::paths::StateDir, id::Id, text};

/// An entry's type comes within this many bytes of the start of its line, after its ids and its time.
const TYPE_WITHIN: usize = 128;
const BEFORE_MATCH: usize = 20;

#[derive(Debug, Serialize, Deserialize)]
pub struct Saved {
    pub id: Id,
    pub name: Option<String>,
    /// True if the name only repeats the title's first words.
    pub is_name_default: bool,
    pub title: String,
    pub cwd: PathBuf,
    pub modified: Timestamp,
    /// The text around what a search found.
    pub excerpt: Option<String>,
}

/// The conversations whose header is `wanted` and that have a message, newest first.
pub fn list(state: &StateDir, wanted: impl Fn(&Header) -> bool) -> impl Iterator<Item = Saved> {
    journals(state).into_iter().filter_map(move |(modified, path)| describe(&path, modified, &wanted))
}

/// Calls `count` with the project, time and usage of every model request that was made at `since` or later.
pub fn spending(state: &StateDir, since: Timestamp, mut count: impl FnMut(&Path, Timestamp, Usage)) {
    for request in consulted::all(state).unwrap_or_default().iter().filter(|request| request.at >= since) {
        count(&request.project, request.at, request.usage);
    }
    let is_recent = |modified: SystemTime| Timestamp::try_from(modified).is_ok_and(|time| time >= since);
    for (_, path) in journals(state).into_iter().take_while(|(modified, _)| is_recent(*modified)) {
        let Ok(header) = header(&path) else { continue };
        // What is older than its journal was copied by a fork, and is counted where it was spent.
        let since = since.max(header.created);
        for entry in
            entries(&path, &["reply", "compacted", "discarded", "aside"]).filter(|entry| entry.at >= since)
        {
            match entry.body {
                Body::Reply(reply) => count(&header.project, entry.at, reply.usage),
                Body::Compacted { usage, .. } | Body::Discarded { usage } | Body::Aside { usage } => {
                    count(&header.project, entry.at, usage);
                }
                _ => {}
            }
        }
    }
}

/// Every journal with the time of its last change, newest first.
fn journals(state: &StateDir) -> Vec<(SystemTime, PathBuf)> {
    let files = fs::read_dir(state.journals()).into_iter().flatten().flatten();
    let mut files: Vec<_> =
        files.filter_map(|file| Some((file.metadata().ok()?.modified().ok()?, file.path()))).collect();
    files.sort_unstable_by_key(|(modified, _)| Reverse(*modified));
    files
}

pub fn header(journal: &Path) -> Result<Header> {
    Ok(read_header(journal)?.0)
}

/// The start of a conversation's first message.
pub fn title(journal: &Path) -> Option<String> {
    bodies(journal, &["queued"]).find_map(|body| match body {
        Body::Queued { message, .. } => Some(text::headline(&message.text, 100)),
        _ => None,
    })
}

/// Words to look for, in any letter case and any order.
pub struct Search(Vec<Regex>);

impl Search {
    pub fn new(words: &str) -> Result<Self> {
        let pattern = |word| RegexBuilder::new(&regex::escape(word)).case_insensitive(true).build();
        Ok(Self(words.split_whitespace().map(pattern).collect::<Result<_, _>>()?))
    }

    /// The text around the first word, if the conversation's messages, answers and names hold every word.
    pub fn excerpt(&self, journal: &Path) -> Option<String> {
        let (first, mut missing, mut excerpt) = (self.0.first()?, Vec::from_iter(&self.0), None);
        for body in bodies(journal, &["queued", "reply", "named"]) {
            let said = match body {
                Body::Queued { message, .. } => message.text,
                Body::Reply(reply) => reply.text(),
                Body::Named { name, is_default: false } => name,
                _ => continue,
            };
            excerpt = excerpt.or_else(|| {
                let (before, rest) = said.split_at(first.find(&said)?.start());
                let line_start = before.rsplit('\n').next()?;
                Some(text::headline(&format!("{}{rest}", text::tail(line_start, BEFORE_MATCH)), 100))
            });
            missing.retain(|word| !word.is_match(&said));
            if missing.is_empty() {
                return excerpt;
            }
        }
        None
    }
}

fn describe(path: &Path, modified: SystemTime, wanted: impl Fn(&Header) -> bool) -> Option<Saved> {
    let header = header(path).ok().filter(wanted)?;
    let title = title(path)?;
    let (name, is_name_default) = match bodies(path, &["named", "forked"]).last() {
        Some(Body::Named { name, is_default }) => (Some(name), is_default),
        _ => (None, false),
    };
    Some(Saved {
        id: header.id,
        name,
        is_name_default,
        title,
        cwd: header.cwd,
        modified: modified.try_into().ok()?,
        excerpt: None,
    })
}

fn bodies(journal: &Path, types: &[&str]) -> impl Iterator<Item = Body> + use<> {
    entries(journal, types).map(|entry| entry.body)
}

/// The entries of these types. No other line is decoded, since most of a journal is the output of tools.
fn entries(journal: &Path, types: &[&str]) -> impl Iterator<Item = Entry> + use<> {
    let tags: Vec<String> = types.iter().map(|name| format!(r#""type":"{name}""#)).collect();
    let reader = read_header(journal).ok().map(|(_, reader)| reader);
    let lines = reader.into_iter().flat_map(|reader| reader.split(b'\n').map_while(Result::ok));
    lines
        .filter(move |line| tags.iter().any(|tag| line[..line.len().min(TYPE_WITHIN)].contains_str(tag)))
        .filter_map(|line| serde_json::from_slice(&line).ok())
}
