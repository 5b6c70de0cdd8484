//! The tree on disk, so that a host which starts after a crash can tell what changed in between.
//!
//! The file is a series of MessagePack records. Each gives one directory's entries, or says that the
//! directory is gone, and replaces any earlier record for it.

use std::{
    ffi::OsString,
    fs,
    fs::OpenOptions,
    io::Write,
    os::unix::ffi::{OsStrExt, OsStringExt},
    path::PathBuf,
};

use anyhow::Result;
use bstr::{BString, ByteSlice};

use super::tree::{Entry, Tree};

type Record = (PathBuf, Option<Vec<(BString, Entry)>>);

pub struct Log {
    path: PathBuf,
    /// How many more records may be appended before the file is written afresh.
    room: usize,
}

impl Log {
    pub fn new(path: PathBuf) -> Self {
        Self { path, room: 0 }
    }

    /// A missing or damaged file gives an empty tree.
    pub fn read(&self) -> Tree {
        let (bytes, mut tree) = (fs::read(&self.path).unwrap_or_default(), Tree::default());
        let mut rest = bytes.as_slice();
        while !rest.is_empty() {
            match rmp_serde::from_read::<_, Record>(&mut rest) {
                Ok((dir, Some(entries))) => {
                    let named = |(name, entry): (BString, Entry)| (OsString::from_vec(name.into()), entry);
                    tree.0.insert(dir, entries.into_iter().map(named).collect())
                }
                Ok((dir, None)) => tree.0.remove(&dir),
                Err(_) => return Tree::default(),
            };
        }
        tree
    }

    /// Saves the directories that a scan has changed. After a failure there is no file, since a partial
    /// one would make old files look new.
    pub fn save(&mut self, tree: &Tree, dirs: &[PathBuf]) {
        let appends = dirs.len() < self.room;
        self.room = if appends { self.room - dirs.len() } else { tree.0.len() + 100 };
        let written = match appends {
            true => self.append(tree, dirs.iter()),
            false => {
                fs::write(&self.path, "").map_err(Into::into).and_then(|()| self.append(tree, tree.0.keys()))
            }
        };
        if written.is_err() {
            self.remove();
        }
    }

    pub fn remove(&mut self) {
        self.room = 0;
        let _ = fs::remove_file(&self.path);
    }

    fn append<'a>(&self, tree: &Tree, dirs: impl Iterator<Item = &'a PathBuf>) -> Result<()> {
        let mut bytes = Vec::new();
        for dir in dirs {
            let entries = tree.0.get(dir).map(|entries| {
                entries.iter().map(|(name, entry)| (name.as_bytes().as_bstr(), entry)).collect::<Vec<_>>()
            });
            rmp_serde::encode::write(&mut bytes, &(dir, entries))?;
        }
        Ok(OpenOptions::new().append(true).open(&self.path)?.write_all(&bytes)?)
    }
}
