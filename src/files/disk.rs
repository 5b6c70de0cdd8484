//! Loading and saving a file so that nothing but its content changes.

use std::{
    fs,
    fs::{File, OpenOptions},
    io,
    io::{Read, Write},
    os::unix::fs::{FileExt, MetadataExt},
    path::Path,
};

use anyhow::{Context, Result, ensure};
use tempfile::NamedTempFile;

use crate::config::paths;

pub const LARGEST_FILE: u64 = 32 << 20;

/// Refuses pipes and devices, which might never end.
pub fn open(path: &Path) -> Result<File> {
    let context = || format!("Cannot read {}", path.display());
    let metadata = fs::metadata(path).with_context(context)?;
    ensure!(!metadata.is_dir(), "{} is a directory; list it with ls", path.display());
    ensure!(metadata.is_file(), "{} is not a regular file", path.display());
    File::open(path).with_context(context)
}

pub fn load(path: &Path) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    open(path)?.take(LARGEST_FILE + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() as u64 <= LARGEST_FILE, "{} is larger than 32 MiB", path.display());
    Ok(bytes)
}

pub fn load_if_there(path: &Path) -> Result<Option<Vec<u8>>> {
    path.exists().then(|| load(path)).transpose()
}

/// What Neovim goes by to tell whether a file has changed. `lua/rouse/editor/buffers/disk.lua` makes the same.
pub fn stamp(path: &Path) -> String {
    fs::metadata(path)
        .map_or(String::new(), |file| format!("{} {} {}", file.len(), file.mtime(), file.mtime_nsec()))
}

pub fn remove(path: &Path) -> Result<()> {
    fs::remove_file(path).with_context(|| format!("Cannot delete {}", path.display()))
}

/// Writes through symlinks, and keeps the mode, the owner and any hard links.
pub fn save(path: &Path, bytes: &[u8]) -> Result<()> {
    replace(&paths::resolve(path), bytes).with_context(|| format!("Cannot write {}", path.display()))
}

fn replace(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let dir = path.parent().unwrap_or(path);
    let mut file = match OpenOptions::new().write(true).open(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            return fs::create_dir_all(dir).and_then(|()| fs::write(path, bytes));
        }
        opened => opened?,
    };
    let old = file.metadata()?;
    let same_owner = |new: &NamedTempFile| {
        new.as_file().metadata().is_ok_and(|new| (new.uid(), new.gid()) == (old.uid(), old.gid()))
    };
    // A rename cannot leave half a file, so it is preferred wherever it changes nothing else.
    match NamedTempFile::new_in(dir).ok().filter(|new| old.nlink() == 1 && same_owner(new)) {
        Some(mut new) => {
            new.write_all(bytes)?;
            new.as_file().set_permissions(old.permissions())?;
            new.persist(path)?;
            Ok(())
        }
        None => {
            // What needs new room goes first, so that a full disk stops it before anything is overwritten.
            let (within, beyond) = bytes.split_at(bytes.len().min(old.len() as usize));
            file.write_all_at(beyond, old.len()).or_else(|error| file.set_len(old.len()).and(Err(error)))?;
            file.write_all(within).and_then(|()| file.set_len(bytes.len() as u64))
        }
    }
}
