//! Reading and writing the small JSON files that rouse keeps, and deriving stable file names.

use std::{
    fs, io,
    io::Write,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use anyhow::Context;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use sha2::{Digest, Sha256};

/// Why a versioned file could not be loaded.
#[derive(Debug, thiserror::Error)]
pub enum LoadError {
    #[error("{} does not exist", .0.display())]
    Missing(PathBuf),
    /// The system refused to read the file, for example because the process has too many files open. This
    /// says nothing about the file's content, and a later attempt may succeed.
    #[error("cannot read {}", .0.display())]
    Unreadable(PathBuf, #[source] io::Error),
    #[error("cannot read {}", .0.display())]
    Damaged(PathBuf, #[source] serde_json::Error),
    #[error("{} was written by a newer rouse; update to open it", .0.display())]
    Newer(PathBuf),
}

#[derive(Deserialize)]
struct Versioned {
    version: u64,
}

/// A short hash of `bytes`. Stored files are named by this hash, so the algorithm must never change.
pub fn fingerprint(bytes: &[u8]) -> String {
    Sha256::digest(bytes)[..8].iter().map(|byte| format!("{byte:02x}")).collect()
}

/// The bytes that a file or a folder takes, as `du` counts them. Symlinks are not followed.
pub fn size_on_disk(path: &Path) -> u64 {
    let (mut bytes, mut unvisited) = (0, vec![path.to_owned()]);
    while let Some(path) = unvisited.pop() {
        let Ok(found) = path.symlink_metadata() else { continue };
        bytes += found.blocks() * 512;
        if found.is_dir() {
            unvisited.extend(entries(&path));
        }
    }
    bytes
}

/// The paths in a folder. One that cannot be read has none.
pub fn entries(dir: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(dir).into_iter().flatten().flatten().map(|entry| entry.path())
}

/// Deletes a folder with all that is in it, if it exists.
pub fn delete_dir(dir: &Path) -> anyhow::Result<()> {
    match fs::remove_dir_all(dir) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        deleted => deleted.with_context(|| format!("cannot delete {}", dir.display())),
    }
}

/// Replaces a file atomically, so that no reader sees a partial write. Only the user can read the new file.
pub fn save(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path))?;
    file.write_all(bytes)?;
    file.persist(path)?;
    Ok(())
}

pub fn save_json(path: &Path, data: &impl Serialize) -> io::Result<()> {
    save(path, &serde_json::to_vec(data)?)
}

pub fn load_json<T: DeserializeOwned>(path: &Path) -> io::Result<T> {
    Ok(serde_json::from_slice(&fs::read(path)?)?)
}

/// Like [`load_existing`], but a file that does not exist yet gives the default value.
pub fn load_versioned<T: DeserializeOwned + Default>(path: &Path, newest: u32) -> anyhow::Result<T> {
    match load_existing(path, newest) {
        Err(LoadError::Missing(_)) => Ok(T::default()),
        loaded => Ok(loaded?),
    }
}

/// Loads a JSON object whose `version` field is absent or at most `newest`.
///
/// A newer file is refused, because its fields may have changed meaning, and saving it again would drop the
/// fields that this version does not know. The version is checked before the other fields are parsed, so a
/// newer file of a different shape is not mistaken for a damaged one.
pub fn load_existing<T: DeserializeOwned>(path: &Path, newest: u32) -> Result<T, LoadError> {
    let bytes = fs::read(path).map_err(|error| match error.kind() {
        io::ErrorKind::NotFound => LoadError::Missing(path.to_owned()),
        _ => LoadError::Unreadable(path.to_owned(), error),
    })?;
    if serde_json::from_slice(&bytes).is_ok_and(|Versioned { version }| version > newest.into()) {
        return Err(LoadError::Newer(path.to_owned()));
    }
    serde_json::from_slice(&bytes).map_err(|error| LoadError::Damaged(path.to_owned(), error))
}
