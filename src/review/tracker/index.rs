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
        let (staged, modified, filtered) = tokio::try_join!(
            git(&["ls-files", "-z", "--stage", "-v"]),
            git(&["diff-files", "-z", "--name-only", "--ignore-submodules", "--", UNFILTERED]),
            git(&["ls-files", "-z", "--", FILTERED]),
        )?;
        let doubtful: HashSet<&[u8]> = modified.split_str("\0").chain(filtered.split_str("\0")).collect();
        let mut index = Self::default();
        index.files.reserve(staged.find_iter("\0").count());
        for (fields, name) in staged.split_str("\0").filter_map(|record| record.split_once_str("\t")) {
            let [tag, mode, id, _stage] = fields.to_str()?.split(' ').collect::<Vec<_>>()[..] else {
                continue;
            };
            if mode == "160000" {
                continue;
            }
            // Any other tag marks a conflict, or a file that git was told not to look at.
            let is_clean = tag == "H" && !doubtful.contains(name);
            let name = OsStr::from_bytes(name);
            for dir in Path::new(name).ancestors().skip(1) {
                if index.dirs.contains(dir.as_os_str()) {
                    break;
                }
                index.dirs.insert(dir.into());
            }
            index.files.insert(name.to_owned(), Tracked { id: id.to_owned(), is_clean });
        }
        Ok(index)
    }

    pub fn get(&self, path: &Path) -> Option<&Tracked> {
        self.files.get(path.as_os_str())
    }

    /// Whether `path` is a tracked file, or a directory with one below it.
    pub fn tracks(&self, path: &Path) -> bool {
        self.files.contains_key(path.as_os_str()) || self.dirs.contains(path.as_os_str())
    }
}
