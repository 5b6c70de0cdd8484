//! Loading and saving a file so that nothing but its content changes.

use std::{
    collections::BTreeMap,
    fs,
    fs::{File, Metadata},
    io,
    io::{Read, Write},
    os::unix::fs::{FileExt, MetadataExt, fchown},
    path::Path,
    process::Command,
};

use anyhow::{Context, Result, ensure};
use ignore::gitignore::Gitignore;
use rustix::{
    fs::{
        OFlags, XattrFlags, fgetxattr, fgetxattr_query, flistxattr, flistxattr_query, fremovexattr, fsetxattr,
    },
    io::Errno,
};
use tempfile::NamedTempFile;

use super::pinned::Pinned;
use crate::config::{Environment, paths, process::Umask, repository::HOOK_VARIABLES};

pub const LARGEST_FILE: u64 = 32 << 20;

/// Refuses pipes and devices, which might never end, and a path with a symlink in it.
pub fn open(path: &Path) -> Result<File> {
    let context = || format!("Cannot read {}", path.display());
    let metadata = fs::metadata(path).with_context(context)?;
    ensure!(!metadata.is_dir(), "{} is a directory; list it with ls", path.display());
    ensure!(metadata.is_file(), "{} is not a regular file", path.display());
    Pinned::new(path).and_then(|file| file.open(OFlags::RDONLY)).with_context(context)
}

pub fn load(path: &Path) -> Result<Vec<u8>> {
    let file = open(path)?;
    let mut bytes = Vec::with_capacity(file.metadata()?.len().min(LARGEST_FILE) as usize + 1);
    file.take(LARGEST_FILE + 1).read_to_end(&mut bytes)?;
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
    let removed = Pinned::new(path).and_then(|file| fs::remove_file(file.path()));
    removed.with_context(|| format!("Cannot delete {}", path.display()))
}

/// Keeps the mode, the owner, extended attributes and hard links. The path must have no symlink in it. A file that
/// has to be created gets the mode, the owner and the extended attributes of `original`.
///
/// An ignored file with several hard links gets a copy of its own instead, because pnpm and uv link such files
/// to a store that other projects share.
pub fn save(path: &Path, bytes: &[u8], umask: Umask, original: Option<&File>) -> Result<()> {
    let saved = match Pinned::new(path).and_then(|pinned| Ok((pinned.open(OFlags::WRONLY)?, pinned))) {
        Ok((file, pinned)) => replace(path, &pinned.path(), file, bytes),
        Err(error) if error.kind() == io::ErrorKind::NotFound => create(path, bytes, umask, original),
        Err(error) => Err(error),
    };
    saved.with_context(|| format!("Cannot write {}", path.display()))
}

/// A failure leaves no part of the file, and none of the directories that were made for it.
fn create(path: &Path, bytes: &[u8], umask: Umask, original: Option<&File>) -> io::Result<()> {
    let dir = path.parent().unwrap_or(path);
    let missing: Vec<&Path> = dir.ancestors().take_while(|dir| !dir.exists()).collect();
    let created = umask.create_dir_all(dir).and_then(|()| Pinned::new(path)).and_then(|pinned| {
        let mut file = umask.create_new(&pinned.path())?;
        let permitted = original.map_or(Ok(()), |original| {
            let metadata = original.metadata()?;
            // As with `mv`, the move goes ahead where the new place cannot have the same attributes or owner.
            let _ = imitate(original, &metadata, &file);
            file.set_permissions(metadata.permissions())
        });
        let written = permitted.and_then(|()| file.write_all(bytes));
        if written.is_err() {
            let _ = fs::remove_file(pinned.path());
        }
        written
    });
    if created.is_err() {
        for dir in missing {
            let _ = fs::remove_dir(dir);
        }
    }
    created
}

fn replace(path: &Path, pinned: &Path, mut file: File, bytes: &[u8]) -> io::Result<()> {
    let (dir, old) = (pinned.parent().unwrap_or(pinned), file.metadata()?);
    // A rename cannot leave half a file, so it is preferred wherever it changes nothing else.
    let new = if old.nlink() == 1 {
        NamedTempFile::new_in(dir).ok().filter(|new| imitate(&file, &old, new.as_file()).is_ok())
    } else if is_ignored(path) {
        let new = NamedTempFile::new_in(dir)?;
        // The copy is used even if it cannot have the same owner, since the store must not change.
        let _ = imitate(&file, &old, new.as_file());
        Some(new)
    } else {
        None
    };
    match new {
        Some(mut new) => {
            new.write_all(bytes)?;
            new.as_file().set_permissions(old.permissions())?;
            new.persist(pinned)?;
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

/// Gives `new` the extended attributes and the owner of `old`. On Linux the attributes include the ACL.
fn imitate(old: &File, metadata: &Metadata, new: &File) -> io::Result<()> {
    let (wanted, inherited) = (attributes(old)?, attributes(new)?);
    for name in inherited.keys().filter(|name| !wanted.contains_key(*name)) {
        fremovexattr(new, name)?;
    }
    for (name, value) in wanted.iter().filter(|(name, value)| inherited.get(*name) != Some(value)) {
        fsetxattr(new, name, value, XattrFlags::empty())?;
    }
    let (owner, made) = ((metadata.uid(), metadata.gid()), new.metadata()?);
    if owner != (made.uid(), made.gid()) {
        fchown(new, Some(owner.0), Some(owner.1))?;
    }
    Ok(())
}

/// A file's extended attributes, by name.
fn attributes(file: &File) -> io::Result<BTreeMap<Vec<u8>, Vec<u8>>> {
    let mut names = match flistxattr_query(file) {
        Ok(0) | Err(Errno::NOTSUP) => return Ok(BTreeMap::new()),
        size => vec![0; size?],
    };
    let size = flistxattr(file, &mut names[..])?;
    let with_value = |name: &[u8]| {
        let mut value = vec![0; fgetxattr_query(file, name)?];
        let size = fgetxattr(file, name, &mut value[..])?;
        value.truncate(size);
        Ok((name.to_vec(), value))
    };
    names[..size].split(|byte| *byte == 0).filter(|name| !name.is_empty()).map(with_value).collect()
}

/// Asks git, which knows that a tracked file is never ignored. Where git has no answer, as outside a
/// repository, the `.gitignore` files above the path decide.
fn is_ignored(path: &Path) -> bool {
    let mut git = Command::new(paths::program_for(path, "git", &Environment::current()));
    git.args(["-c", "core.fsmonitor=false", "check-ignore", "--quiet", "--"]).arg(path);
    for name in HOOK_VARIABLES {
        git.env_remove(name);
    }
    match git.current_dir(path.parent().unwrap_or(path)).output().map(|output| output.status.code()) {
        Ok(Some(0)) => true,
        Ok(Some(1)) => false,
        _ => path.ancestors().skip(1).any(|dir| {
            Gitignore::new(dir.join(".gitignore")).0.matched_path_or_any_parents(path, false).is_ignore()
        }),
    }
}
