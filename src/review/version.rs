//! A file's bytes and mode together: reading them, merging them, and putting them in place.

use std::{
    ffi::OsStr,
    fs::{self, Permissions},
    os::unix::{
        ffi::{OsStrExt, OsStringExt},
        fs::{PermissionsExt, symlink},
    },
    path::Path,
    sync::Arc,
};

use anyhow::{Context, Result, anyhow};

use super::store::Blobs;
use crate::{
    files::{Bytes, Files, Landed, disk, merge},
    protocol::{Blob, Change, Id, Mode},
};

/// A symlink's bytes are its target.
#[derive(Clone, Default, PartialEq)]
pub struct Version {
    pub bytes: Bytes,
    pub mode: Mode,
}

/// Changes to make in a file, each from one version to another.
#[derive(Default)]
pub struct Steps(Vec<(Version, Version)>);

pub fn mode(path: &Path) -> Mode {
    match fs::symlink_metadata(path) {
        Ok(file) if file.is_symlink() => Mode::Symlink,
        Ok(file) if file.is_file() && file.permissions().mode() & 0o100 != 0 => Mode::Executable,
        _ => Mode::File,
    }
}

impl Version {
    fn stored(blob: &Option<Blob>, blobs: &Blobs) -> Self {
        Self { bytes: blobs.get(blob), mode: blob.as_ref().map(|blob| blob.mode).unwrap_or_default() }
    }

    /// As the user sees it now.
    pub async fn present(files: &Files, path: &Path, agent: &Id) -> Result<Self> {
        let mode = mode(path);
        let bytes = match mode {
            Mode::Symlink => Some(fs::read_link(path)?.into_os_string().into_vec()),
            _ if path.is_dir() => None,
            _ => files.peek(path, Some(agent)).load().await?,
        };
        Ok(Self { bytes, mode })
    }

    pub fn is_text(&self) -> bool {
        self.mode != Mode::Symlink && self.bytes.as_ref().is_none_or(|bytes| !bytes.contains(&0))
    }
}

impl Steps {
    pub fn forward(change: &Change, blobs: &Blobs) -> Self {
        Self::between(Version::stored(&change.before, blobs), Version::stored(&change.after, blobs))
    }

    /// Takes back changes, which are given oldest first.
    pub fn backward(changes: &[Change], blobs: &Blobs) -> Self {
        let reverse = |it: &Change| (Version::stored(&it.after, blobs), Version::stored(&it.before, blobs));
        Self(changes.iter().rev().map(reverse).collect())
    }

    pub fn between(from: Version, to: Version) -> Self {
        Self(vec![(from, to)])
    }

    /// Where they conflict with `present`, the error is the result with the steps winning.
    pub fn take(&self, present: &Version) -> Result<Version, Version> {
        let (mut version, mut is_clean) = (present.clone(), true);
        for (from, to) in &self.0 {
            let merged = merge::carry(&from.bytes, &to.bytes, &version.bytes);
            is_clean &= merged.is_ok();
            let bytes = merged.unwrap_or_else(|forced| forced);
            let follows = from.mode != to.mode || version.bytes.is_none() || bytes.is_none();
            version = Version { mode: if follows { to.mode } else { version.mode }, bytes };
        }
        if is_clean { Ok(version) } else { Err(version) }
    }

    /// Takes the steps in the real file, which was `present` a moment ago and is to become `target`.
    pub async fn apply(
        self,
        files: &Files,
        path: &Path,
        agent: &Id,
        present: &Version,
        target: &Version,
    ) -> Result<()> {
        let context = || format!("cannot change {}", path.display());
        // A link is replaced, never written through.
        if present.mode == Mode::Symlink || (target.mode == Mode::Symlink && present.bytes.is_some()) {
            disk::remove(path)?;
        }
        if [present.mode, target.mode].contains(&Mode::Symlink) {
            match &target.bytes {
                Some(link) if target.mode == Mode::Symlink => {
                    fs::create_dir_all(path.with_file_name("")).with_context(context)?;
                    symlink(OsStr::from_bytes(link), path).with_context(context)?;
                }
                Some(bytes) => disk::save(path, bytes)?,
                None => {}
            }
        } else if present.bytes != target.bytes {
            self.change_bytes(files, path, agent, present.mode).await.with_context(context)?;
        }
        if target.bytes.is_some() && mode(path) != target.mode {
            let bits = fs::metadata(path)?.permissions().mode();
            let bits =
                if target.mode == Mode::Executable { bits | (bits & 0o444) >> 2 } else { bits & !0o111 };
            fs::set_permissions(path, Permissions::from_mode(bits)).with_context(context)?;
        }
        Ok(())
    }

    async fn change_bytes(self, files: &Files, path: &Path, agent: &Id, mode: Mode) -> Result<()> {
        let edit = Arc::new(move |bytes: &Bytes| {
            let taken = self.take(&Version { bytes: bytes.clone(), mode });
            taken.map(|version| version.bytes).map_err(|_| anyhow!("it has just been changed"))
        });
        let (file, first) = (files.lock(path, agent).await, edit.clone());
        if file.change(move |bytes, _| first(bytes)).await?.landed == Landed::Buffer {
            // The disk gets as much as applies to it. The user's unsaved text stays unsaved.
            let _ = file.change_disk(move |bytes| edit(bytes)).await;
        }
        Ok(())
    }
}
