//! A file's bytes and mode together, and carrying changes over to them.

use std::{
    fs,
    os::unix::{ffi::OsStringExt, fs::PermissionsExt},
    path::Path,
};

use anyhow::Result;

use super::store::Blobs;
use crate::{
    files::{Bytes, Files, disk, merge},
    id::Id,
    journal::{Blob, Change, Mode},
};

/// A symlink's bytes are its target.
#[derive(Clone, PartialEq)]
pub struct Version {
    pub bytes: Bytes,
    pub mode: Mode,
}

/// A file as it is now.
pub struct Present {
    unsaved: Option<Version>,
    disk: Version,
}

/// Changes to make in a file, in order.
pub struct Steps(Vec<Step>);

struct Step {
    from: Version,
    to: Version,
    unsaved: bool,
}

/// Where steps conflict, the error is the result with the steps winning.
pub type Taken = Result<Version, Version>;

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

    pub fn is_text(&self) -> bool {
        self.mode != Mode::Symlink && self.bytes.as_ref().is_none_or(|bytes| !bytes.contains(&0))
    }
}

impl Present {
    pub async fn of(files: &Files, path: &Path, agent: &Id) -> Result<Self> {
        let mode = mode(path);
        let (unsaved, bytes) = match mode {
            Mode::Symlink => (None, Some(fs::read_link(path)?.into_os_string().into_vec())),
            _ if path.is_dir() => (None, None),
            _ => (files.peek(path, Some(agent)).unsaved().await?, disk::load_if_there(path)?),
        };
        Ok(Self {
            unsaved: unsaved.map(|text| Version { bytes: Some(text), mode }),
            disk: Version { bytes, mode },
        })
    }

    /// The unsaved text, if there is any, and then the disk's: each with what the steps make of it, and which it is.
    pub fn take(self, steps: &Steps) -> Vec<(Version, Taken, bool)> {
        // Text that the user has not saved must not reach the disk this way.
        let on_disk = take(steps.0.iter().filter(|step| !step.unsaved || self.unsaved.is_none()), &self.disk);
        let unsaved = self.unsaved.map(|text| (text.clone(), take(steps.0.iter(), &text), true));
        unsaved.into_iter().chain([(self.disk, on_disk, false)]).collect()
    }
}

impl Steps {
    pub fn forward(change: &Change, blobs: &Blobs) -> Self {
        let [from, to] = [&change.before, &change.after].map(|blob| Version::stored(blob, blobs));
        Self(vec![Step { from, to, unsaved: false }])
    }

    /// Takes back changes, which are given oldest first.
    pub fn backward(changes: &[Change], blobs: &Blobs) -> Self {
        let reverse = |change: &Change| {
            let [from, to] = [&change.after, &change.before].map(|blob| Version::stored(blob, blobs));
            Step { from, to, unsaved: change.unsaved }
        };
        Self(changes.iter().rev().map(reverse).collect())
    }
}

fn take<'a>(steps: impl Iterator<Item = &'a Step>, present: &Version) -> Taken {
    let (mut version, mut is_clean) = (present.clone(), true);
    for Step { from, to, .. } in steps {
        let merged = merge::carry(&from.bytes, &to.bytes, &version.bytes);
        is_clean &= merged.is_ok();
        let bytes = merged.unwrap_or_else(|forced| forced);
        let follows = from.mode != to.mode || version.bytes.is_none() || bytes.is_none();
        version = Version { mode: if follows { to.mode } else { version.mode }, bytes };
    }
    if is_clean { Ok(version) } else { Err(version) }
}
