//! One file's entries in the index: reading them, and staging a buffer's text.

use std::fs;

use anyhow::{Result, bail, ensure};
use bstr::{BString, ByteSlice};

use super::{Repo, copy};
use crate::rpc::git::{Write, Written};

pub struct Entry {
    pub mode: String,
    pub hash: String,
    /// `0`, or `1` to `3` in a conflict.
    pub stage: String,
}

pub async fn entries(repo: &Repo, path: &BString) -> Result<Vec<Entry>> {
    let listed = repo.git(["ls-files", "--stage", "-z", "--"]).args([path]).run().await?;
    let entry = |record: &[u8]| {
        let (fields, _) = record.split_once_str("\t").filter(|(_, name)| name == path)?;
        let mut fields = fields.fields().map(|field| field.to_str_lossy().into_owned());
        Some(Entry { mode: fields.next()?, hash: fields.next()?, stage: fields.next()? })
    };
    Ok(listed.split_str("\0").filter_map(entry).collect())
}

pub async fn write(repo: &Repo, write: Write) -> Result<Written> {
    let path = repo.relative(&write.path)?;
    let Some(contents) = write.contents else {
        repo.write(|| repo.git(["add"]).args(write.force.then_some("--force")).paths(&[&path])).await?;
        return Ok(Written::default());
    };
    let entries = entries(repo, &path).await?;
    let staged = entries.iter().find(|entry| entry.stage == "0").map_or("", |entry| &entry.hash);
    ensure!(
        write.base.is_none_or(|base| base == staged),
        "the index has another version of {path} by now; :write! replaces it"
    );
    let (mut recovery, mut mode) = (None, entries.last().map_or("100644", |entry| &entry.mode));
    if write.checkout {
        if let Some(why) = copy::in_the_way(repo, &path) {
            bail!("{path} {why}");
        }
        recovery = copy::keep_uncommitted(repo, std::slice::from_ref(&path)).await?;
        mode = mode_on_disk(repo, &path).await.unwrap_or(mode);
    }
    let blob =
        repo.git(["hash-object", "-w", "--stdin", "--path"]).args([&path]).input(contents).text().await?;
    repo.write(|| repo.git(["update-index", "--add", "--cacheinfo", mode, &blob]).args([&path])).await?;
    if write.checkout {
        repo.write(|| repo.git(["checkout-index", "--force", "--index", "--"]).args([&path])).await?;
    }
    Ok(Written { blob: Some(blob), recovery })
}

/// The mode that `git add` would give a plain file, unless git is told to distrust the file system's.
async fn mode_on_disk(repo: &Repo, path: &BString) -> Option<&'static str> {
    let file =
        fs::symlink_metadata(repo.top.join(path.to_path().ok()?)).ok().filter(fs::Metadata::is_file)?;
    let trusted = repo.git(["config", "--type=bool", "--default=true", "core.fileMode"]).text().await.ok()?;
    (trusted == "true").then(|| copy::mode_of(&file))
}
