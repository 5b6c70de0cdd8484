//! A file's bytes and mode together, and carrying a change over to them.

use std::{
    fs,
    fs::Metadata,
    os::unix::{ffi::OsStringExt, fs::MetadataExt},
    path::Path,
};

use anyhow::Result;

use super::store::{Reader, Store, id_of};
use crate::{
    files::{disk, merge},
    journal::{Blob, Mode},
};

/// A symlink's bytes are its target, and a directory has none.
#[derive(Clone, Default, PartialEq)]
pub struct Version {
    pub bytes: Vec<u8>,
    pub mode: Mode,
    pub bits: Option<u32>,
}

/// The result of carrying changes over to a file. After a conflict, the error is the file with those parts
/// of the changes that do fit.
pub type Carried = Result<Option<Version>, Option<Version>>;

/// The kind of a file and its permission bits, from `st_mode`.
pub fn split_mode(raw: u32) -> (Mode, Option<u32>) {
    let bits = Some(raw & 0o7777);
    match raw & 0o170000 {
        0o120000 => (Mode::Symlink, None),
        0o040000 => (Mode::Directory, bits),
        _ if raw & 0o100 != 0 => (Mode::Executable, bits),
        _ => (Mode::File, bits),
    }
}

impl Version {
    /// The file as it is on disk now.
    pub fn read(path: &Path) -> Result<Option<Self>> {
        fs::symlink_metadata(path).ok().map(|file| Self::read_known(path, &file)).transpose()
    }

    pub fn read_known(path: &Path, file: &Metadata) -> Result<Self> {
        let (mode, bits) = split_mode(file.mode());
        let bytes = match mode {
            Mode::Symlink => fs::read_link(path)?.into_os_string().into_vec(),
            Mode::Directory => Vec::new(),
            Mode::File | Mode::Executable => disk::load(path)?,
        };
        Ok(Self { bytes, mode, bits })
    }

    /// These bytes, with the mode that the file at `path` has now.
    pub fn with_mode_of(path: &Path, bytes: Vec<u8>) -> Self {
        let (mode, bits) = fs::metadata(path).map(|file| split_mode(file.mode())).unwrap_or_default();
        Self { bytes, mode, bits }
    }

    /// Whether this is the version that `blob` names, which can be told without reading the blob.
    pub fn is(&self, blob: &Blob) -> bool {
        (self.mode, self.bits) == (blob.mode, blob.bits)
            && blob.id.as_ref().is_none_or(|id| *id == id_of(&self.bytes))
    }

    fn to_blob(&self, put: impl FnOnce(&[u8]) -> Result<String>) -> Result<Blob> {
        let id = (self.mode != Mode::Directory).then(|| put(&self.bytes)).transpose()?;
        Ok(Blob { id, mode: self.mode, bits: self.bits })
    }

    pub fn is_file(&self) -> bool {
        matches!(self.mode, Mode::File | Mode::Executable)
    }

    pub fn is_text(&self) -> bool {
        self.is_file() && !self.bytes.contains(&0)
    }
}

impl Store {
    pub fn put_version(&self, version: Option<&Version>) -> Result<Option<Blob>> {
        version.map(|version| version.to_blob(|bytes| self.put(bytes))).transpose()
    }
}

impl Reader {
    pub fn put_version(&mut self, version: Option<&Version>) -> Result<Option<Blob>> {
        version.map(|version| version.to_blob(|bytes| self.put(bytes))).transpose()
    }

    pub fn get_version(&mut self, blob: Option<&Blob>) -> Result<Option<Version>> {
        let Some(Blob { id, mode, bits }) = blob else { return Ok(None) };
        let bytes = id.as_ref().map(|id| self.get(id)).transpose()?.unwrap_or_default();
        Ok(Some(Version { bytes, mode: *mode, bits: *bits }))
    }
}

/// Makes in `present` the change that leads from `from` to `to`.
pub fn carry(from: Option<Version>, to: Option<Version>, present: Option<Version>) -> Carried {
    match (from, to, present) {
        (Some(from), Some(to), Some(present)) if from.is_file() && to.is_file() && present.is_file() => {
            let keeps_mode = (from.mode, from.bits) == (to.mode, to.bits);
            let (mode, bits) = if keeps_mode { (present.mode, present.bits) } else { (to.mode, to.bits) };
            let version = |bytes: merge::Bytes| bytes.map(|bytes| Version { bytes, mode, bits });
            merge::carry(&Some(from.bytes), &Some(to.bytes), &Some(present.bytes))
                .map(version)
                .map_err(version)
        }
        (from, to, present) if has_same_content(&present, &from) => Ok(to),
        (_, to, present) if has_same_content(&present, &to) => Ok(present),
        // A review still lists a new file as new after the user has edited it.
        (_, None, _) => Err(None),
        (.., present) => Err(present),
    }
}

fn has_same_content(a: &Option<Version>, b: &Option<Version>) -> bool {
    match (a, b) {
        (Some(a), Some(b)) => a.bytes == b.bytes && (a.mode == b.mode || (a.is_file() && b.is_file())),
        _ => a.is_none() && b.is_none(),
    }
}
