//! Finding saved conversations without reading them whole.

use std::{
    cmp::Reverse,
    fs,
    io::BufRead,
    path::{Path, PathBuf},
    time::SystemTime,
};

use anyhow::Result;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Body, Entry, Header, read_header};
use crate::{config::paths::StateDir, id::Id, text};

#[derive(Debug, Serialize, Deserialize)]
pub struct Saved {
    pub id: Id,
    pub name: String,
    pub title: String,
    pub cwd: PathBuf,
    pub modified: Timestamp,
}

/// The conversations whose header is `wanted` and that have a message, newest first.
pub fn list(state: &StateDir, wanted: impl Fn(&Header) -> bool) -> impl Iterator<Item = Saved> {
    let files = fs::read_dir(state.journals()).into_iter().flatten().flatten();
    let mut files: Vec<_> =
        files.filter_map(|file| Some((file.metadata().ok()?.modified().ok()?, file.path()))).collect();
    files.sort_unstable_by_key(|(modified, _)| Reverse(*modified));
    files.into_iter().filter_map(move |(modified, path)| describe(&path, modified, &wanted))
}

pub fn header(journal: &Path) -> Result<Header> {
    Ok(read_header(journal)?.0)
}

/// The start of a conversation's first message.
pub fn title(journal: &Path) -> Option<String> {
    Some(describe(journal, SystemTime::UNIX_EPOCH, |_| true)?.title)
}

fn describe(path: &Path, modified: SystemTime, wanted: impl Fn(&Header) -> bool) -> Option<Saved> {
    let (header, reader) = read_header(path).ok().filter(|(header, _)| wanted(header))?;
    let mut entries =
        reader.split(b'\n').map_while(Result::ok).filter_map(|line| serde_json::from_slice(&line).ok());
    let title = entries.find_map(|entry: Entry| match entry.body {
        Body::Queued { message, .. } => Some(text::headline(&message.text, 100)),
        _ => None,
    })?;
    Some(Saved {
        id: header.id,
        name: header.name,
        title,
        cwd: header.cwd,
        modified: modified.try_into().ok()?,
    })
}
