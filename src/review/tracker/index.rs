//! What the project's own repository tracks. A clean tracked file needs no copy, since git has its bytes.

use std::{
    collections::{HashMap, HashSet},
    ffi::{OsStr, OsString},
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use anyhow::Result;
use bstr::ByteSlice;

use crate::{git::Repo, review::project::UNFILTERED};

/// Selects the files whose blobs may hold other bytes than the disk does. Line endings are not among the
/// reasons, because the size tells when they were converted.
const FILTERED: &str = ":(exclude,attr:!filter !ident !working-tree-encoding)";
const SUBMODULE: &str = "160000";

#[derive(Default)]
pub struct Index {
    files: HashMap<OsString, Tracked>,
    dirs: HashSet<OsString>,
}

pub struct Tracked {
    pub id: String,
    /// True if the file held the blob's bytes when the index was read.
    pub is_clean: bool,
}

/// Where git keeps the two files that decide what a checkpoint covers.
pub struct GitFiles {
    pub index: PathBuf,
    pub exclude: PathBuf,
}

impl GitFiles {
    pub async fn locate(repo: &Repo) -> Result<Self> {
        let path = async |name: &str| -> Result<PathBuf> {
            let output = repo.git(["rev-parse", "--git-path", name]).run().await?;
            Ok(repo.top.join(OsStr::from_bytes(output.strip_suffix(b"\n").unwrap_or(&output))))
        };
        let (index, exclude) = tokio::try_join!(path("index"), path("info/exclude"))?;
        Ok(Self { index, exclude })
    }
}

impl Index {
    pub async fn read(repo: &Repo) -> Result<Self> {
        let git = |arguments: &[&str]| repo.as_typed(["-c", "core.fsmonitor=false"]).args(arguments).run();
        let (mut index, modified, filtered) = tokio::try_join!(
            // The list is parsed while the slower commands still run.
            async { Self::parse(&git(&["ls-files", "-z", "--stage", "-v"]).await?) },
            git(&["diff-files", "-z", "--name-only", "--ignore-submodules", "--", UNFILTERED]),
            git(&["ls-files", "-z", "--", FILTERED]),
        )?;
        for name in modified.split_str("\0").chain(filtered.split_str("\0")) {
            if let Some(tracked) = index.files.get_mut(OsStr::from_bytes(name)) {
                tracked.is_clean = false;
            }
        }
        Ok(index)
    }

    /// Each record is `TAG MODE ID STAGE`, a tab, and the name.
    fn parse(staged: &[u8]) -> Result<Self> {
        let (mut index, mut last_dir) = (Self::default(), None);
        index.files.reserve(staged.find_iter("\0").count());
        for record in staged.split_str("\0") {
            let Some(tab) = record.find_byte(b'\t') else { continue };
            let (mut fields, name) = (record[..tab].to_str()?.split(' '), &record[tab + 1..]);
            let (Some(tag), Some(mode), Some(id)) = (fields.next(), fields.next(), fields.next()) else {
                continue;
            };
            if mode == SUBMODULE {
                continue;
            }
            let dir = &name[..name.rfind_byte(b'/').unwrap_or(0)];
            if last_dir.replace(dir) != Some(dir) {
                index.dirs.extend(Path::new(OsStr::from_bytes(dir)).ancestors().map(OsString::from));
            }
            // Any other tag marks a conflict, or a file that git was told not to look at.
            let tracked = Tracked { id: id.to_owned(), is_clean: tag == "H" };
            index.files.insert(OsStr::from_bytes(name).to_owned(), tracked);
        }
        Ok(index)
    }

    pub fn get(&self, path: &Path) -> Option<&Tracked> {
        self.files.get(path.as_os_str())
    }

    pub fn file_count(&self) -> usize {
        self.files.len()
    }

    /// The directories with a tracked file below them.
    pub fn dirs(&self) -> impl Iterator<Item = &Path> {
        self.dirs.iter().map(Path::new)
    }

    /// Whether `path` is a tracked file, or a directory with one below it.
    pub fn tracks(&self, path: &Path) -> bool {
        self.files.contains_key(path.as_os_str()) || self.dirs.contains(path.as_os_str())
    }
}
