//! One file's entries in the index: reading them, and staging the file or a buffer's text.

use std::fs;

use anyhow::{Context, Result, bail, ensure};
use bstr::{BString, ByteSlice};

use super::{
    Repo, copy,
    repo::{LINK, SUBMODULE},
};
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

pub async fn add(repo: &Repo, files: &[BString], force: bool) -> Result<()> {
    let paths = files.iter().map(|file| repo.relative(file)).collect::<Result<Vec<_>>>()?;
    repo.write(|| repo.git(["add"]).args(force.then_some("--force")).args(["--"]).args(&paths)).await?;
    Ok(())
}

pub async fn write(repo: &Repo, write: Write) -> Result<Written> {
    let path = repo.relative(&write.path)?;
    let entries = entries(repo, &path).await?;
    let staged = entries.iter().find(|entry| entry.stage == "0").map_or("", |entry| &entry.hash);
    ensure!(
        write.base.is_none_or(|base| base == staged),
        "the index has another version of {path} by now; :write! replaces it"
    );
    ensure!(entries.iter().all(|entry| entry.mode != SUBMODULE), "{path} is a submodule");
    if entries.is_empty() && !write.force && is_ignored(repo, &path).await? {
        bail!("{path} is ignored (add ! to override)");
    }
    // Text that takes a link's place makes a plain file.
    let plain = entries.iter().rfind(|entry| entry.mode != LINK);
    let (mut recovery, mut mode) = (None, plain.map_or("100644", |entry| &entry.mode));
    if write.checkout {
        if let Some(why) = copy::in_the_way(repo, &path) {
            bail!("{path} {why}");
        }
        recovery = copy::keep_uncommitted(repo, std::slice::from_ref(&path)).await?;
        mode = mode_on_disk(repo, &path).await.unwrap_or(mode);
    }
    let store = repo.git(["hash-object", "-w", "--stdin"]).input(write.contents.clone());
    let (mode, store) =
        if write.is_link { (LINK, store) } else { (mode, store.args(["--path"]).args([&path])) };
    let blob = store.text().await?;
    repo.write(|| repo.git(["update-index", "--add", "--cacheinfo", mode, &blob]).args([&path])).await?;
    if write.checkout {
        repo.write(|| repo.git(["checkout-index", "--force", "--index", "--"]).args([&path])).await?;
        // The text has been through git's filters, which may have dropped a part of it.
        let file = repo.top.join(path.to_path()?);
        if !write.is_link && fs::read(&file)? != *write.contents {
            fs::write(&file, &write.contents).with_context(|| format!("cannot write {path}"))?;
            repo.write(|| repo.git(["update-index", "--"]).args([&path])).await?;
        }
    }
    Ok(Written { blob, recovery })
}

async fn is_ignored(repo: &Repo, path: &BString) -> Result<bool> {
    // `check-ignore` refuses `--literal-pathspecs`, but finds no magic in a path that starts with a dot.
    let check =
        repo.parsable(["check-ignore", "--quiet", "--no-index"]).args([[b"./", path.as_slice()].concat()]);
    Ok(check.output().await?.status.success())
}

/// The mode that `git add` would give a plain file, unless git is told to distrust the file system's.
async fn mode_on_disk(repo: &Repo, path: &BString) -> Option<&'static str> {
    let file =
        fs::symlink_metadata(repo.top.join(path.to_path().ok()?)).ok().filter(fs::Metadata::is_file)?;
    let trusted = repo.git(["config", "--type=bool", "--default=true", "core.fileMode"]).text().await.ok()?;
    (trusted == "true").then(|| copy::mode_of(&file))
}
