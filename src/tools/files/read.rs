//! `read`.

use std::{
    io,
    io::{BufRead, BufReader, Cursor, Read as _},
    num::NonZeroUsize,
    path::Path,
    sync::Arc,
};

use anyhow::{Result, ensure};
use bstr::ByteSlice;
use encoding_rs_io::DecodeReaderBytesBuilder;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{LARGEST_OUTPUT, change};
use crate::{
    agent::{Agent, Call, CallPlan, Effect},
    files::{File, disk, image},
    journal::{Image, ToolKind, ToolOutput},
    storage::fingerprint,
    text,
    tools::{ToolServices, builtin::Builtin},
};

const MOST_LINES: usize = 2000;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Read {
    path: String,
    /// First line, from 1
    offset: Option<usize>,
    /// Number of lines
    limit: Option<NonZeroUsize>,
}

pub enum Contents {
    Text(String),
    Image(Image),
}

impl Builtin for Read {
    const NAME: &str = "read";
    const KIND: ToolKind = ToolKind::Read;
    const DESCRIPTION: &str = "Read a text file (at most 2000 lines or 50 KB a call) or an image.";

    fn plan(&self, agent: &Arc<Agent>) -> Result<CallPlan> {
        Ok(CallPlan::new(Self::KIND, &self.path, [Effect::Read(agent.locate(&self.path))]))
    }

    async fn run(self, call: &Call, services: &Arc<ToolServices>) -> Result<ToolOutput> {
        let path = call.agent.locate(&self.path);
        let is_log = path.starts_with(services.state.jobs());
        let file = services.files.lock(&path, call.agent.root().id()).await;
        let (first, limit) =
            (self.offset.unwrap_or(1).max(1), self.limit.map_or(MOST_LINES, NonZeroUsize::get));
        let (contents, fingerprint) = read(&file, first, limit).await?;
        if let Some(fingerprint) = fingerprint.filter(|_| !is_log) {
            change::see(&call.agent, &file.path, fingerprint)?;
        }
        Ok(match contents {
            Contents::Text(text) if text.is_empty() => ToolOutput::text("(The file is empty.)"),
            Contents::Text(text) if is_log => ToolOutput::text(text::clean(text.as_bytes())),
            Contents::Text(text) => ToolOutput::text(text),
            Contents::Image(image) => {
                ToolOutput { image: Some(image), ..ToolOutput::text(format!("Image {}", self.path)) }
            }
        })
    }
}

/// As much of a file as one `read` gives, with its fingerprint.
pub async fn read_file(file: &File) -> Result<(Contents, Option<String>)> {
    read(file, 1, MOST_LINES).await
}

/// Returns the contents and the fingerprint. A file that is too large to edit has no fingerprint.
async fn read(file: &File, first: usize, limit: usize) -> Result<(Contents, Option<String>)> {
    let (path, unsaved) = (file.path.clone(), file.unsaved().await);
    let note = match &unsaved {
        Ok(None) => "",
        Ok(Some(_)) => "\n[This is the user's unsaved text; the disk differs.]",
        Err(_) => "\n[This is the saved text. The user has unsaved changes, but their Neovim is busy.]",
    };
    tokio::task::spawn_blocking(move || {
        let bytes = match unsaved {
            Ok(Some(unsaved)) => unsaved,
            _ if is_large_text(&path)? => {
                return Ok((Contents::Text(lines(disk::open(&path)?, &path, first, limit)? + note), None));
            }
            _ => disk::load(&path)?,
        };
        let contents = match image::is_image(&bytes) {
            true => Contents::Image(image::prepare(&bytes)?),
            false => Contents::Text(lines(Cursor::new(&bytes), &path, first, limit)? + note),
        };
        Ok((contents, Some(fingerprint(&bytes))))
    })
    .await?
}

fn is_large_text(path: &Path) -> Result<bool> {
    let mut start = [0; 16];
    if path.metadata().is_ok_and(|file| file.len() > disk::LARGEST_FILE) {
        return Ok(disk::open(path)?.read_exact(&mut start).is_ok() && !image::is_image(&start));
    }
    Ok(false)
}

fn lines(file: impl io::Read, path: &Path, first: usize, limit: usize) -> Result<String> {
    let mut reader = BufReader::new(DecodeReaderBytesBuilder::new().strip_bom(true).build(file));
    let mut skipped = 0;
    while skipped + 1 < first && reader.skip_until(b'\n')? > 0 {
        skipped += 1;
    }
    let mut bytes = Vec::new();
    reader.take(LARGEST_OUTPUT as u64 + 1).read_to_end(&mut bytes)?;
    ensure!(first == 1 || !bytes.is_empty(), "{} has only {}", path.display(), text::count(skipped, "line"));
    ensure!(!bytes.contains(&0), "{} is a binary file", path.display());

    let ends = bytes.find_iter("\n").map(|at| at + 1);
    let ends =
        ends.chain((!bytes.ends_with(b"\n")).then_some(bytes.len())).filter(|end| *end <= LARGEST_OUTPUT);
    let (end, note) = match ends.take(limit.min(MOST_LINES)).enumerate().last() {
        Some((_, end)) if end == bytes.len() => (end, String::new()),
        Some((index, end)) => (
            end,
            format!("\n[Lines {first}-{} shown. Go on with offset={}.]", first + index, first + index + 1),
        ),
        None => {
            (LARGEST_OUTPUT, format!("\n[Line {first} is cut at 50 KB. Go on with offset={}.]", first + 1))
        }
    };
    Ok(String::from_utf8_lossy(&bytes[..end]).replace("\r\n", "\n") + &note)
}
