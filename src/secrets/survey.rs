//! Walks a project, ignored folders included, for what checkpoints do not hold and the sandbox must protect.

use std::{
    collections::{HashMap, VecDeque},
    ffi::OsStr,
    fs,
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    ops::RangeInclusive,
    path::{Path, PathBuf},
    sync::{Arc, OnceLock},
    time::{Duration, Instant},
};

use jiff::Timestamp;

use super::is_secret;

/// A walk goes level by level, and gives up after this long, because a command is waiting for it.
const LONGEST_WALK: Duration = Duration::from_secs(10);
/// The most secret files, and the most repositories, that are kept. Each costs every confined job a mount.
pub(super) const MOST_FILES: usize = 200;
/// Large folders that tools fill. Other ignored folders are walked, since people keep secrets in them.
const NOT_WALKED: &[&str] = &[
    ".build",
    ".next",
    ".nox",
    ".nuxt",
    ".svelte-kit",
    ".tox",
    "_build",
    "_deps",
    ".venv",
    "__pycache__",
    "node_modules",
    "target",
    "vendor",
    "venv",
];

/// What a walk of a project finds.
#[derive(Clone, Default)]
pub struct Survey {
    pub secrets: Vec<PathBuf>,
    /// The `.git` of each nested repository.
    pub repositories: Vec<PathBuf>,
    pub arrivals: Arc<Arrivals>,
}

/// When each path appeared. A file's time of birth does not tell, because many editors save by replacing the file.
#[derive(Default)]
pub struct Arrivals {
    /// When the walk began.
    began: Option<Timestamp>,
    /// By the hash of the path, which keeps a large project small in memory.
    paths: HashMap<u64, Arc<Period>>,
}

/// From the start of one walk to the end of the next, so it is known only once that walk has ended.
type Period = OnceLock<RangeInclusive<Timestamp>>;

impl Arrivals {
    /// How many paths the last walk saw.
    pub fn count(&self) -> usize {
        self.paths.len()
    }

    /// The period within which the path appeared, or `None` if the last walk did not see it.
    pub fn period_of(&self, path: &Path) -> Option<&RangeInclusive<Timestamp>> {
        self.paths.get(&key(hash(path.parent()?), path.file_name()?))?.get()
    }
}

impl Survey {
    pub(super) fn of(top: &Path, earlier: &Arrivals) -> Self {
        let (deadline, since_earlier) = (Instant::now() + LONGEST_WALK, Arc::new(Period::new()));
        let mut arrivals = Arrivals { began: Some(Timestamp::now()), paths: HashMap::new() };
        let (mut pending, mut by_folder, mut repositories) =
            (VecDeque::from([top.to_owned()]), vec![], vec![]);
        while let Some(dir) = pending.pop_front() {
            let (folder, mut secrets) = (hash(&dir), Vec::new());
            for entry in entries(&dir).take_while(|_| Instant::now() < deadline) {
                let name = entry.file_name();
                let key = key(folder, &name);
                arrivals.paths.insert(key, earlier.paths.get(&key).unwrap_or(&since_earlier).clone());
                if name == ".git" {
                    repositories.extend((dir != top).then(|| entry.path()));
                } else if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                    pending.extend(NOT_WALKED.iter().all(|skipped| name != *skipped).then(|| entry.path()));
                    // People keep clones of their dependencies there.
                    let clones = (name == "vendor").then(|| entries(&entry.path())).into_iter().flatten();
                    repositories.extend(clones.map(|dir| dir.path().join(".git")).filter(|it| it.exists()));
                } else if is_secret(name.as_ref(), None) {
                    secrets.push(entry.path());
                }
            }
            by_folder.extend((!secrets.is_empty()).then_some(secrets));
            if Instant::now() >= deadline {
                break;
            }
        }
        since_earlier.get_or_init(|| earlier.began.unwrap_or(Timestamp::MIN)..=Timestamp::now());
        // A folder full of test certificates must not crowd out a real key that lies deeper.
        by_folder.sort_by_key(Vec::len);
        repositories.truncate(MOST_FILES);
        let secrets = by_folder.into_iter().flatten().take(MOST_FILES).collect();
        Self { secrets, repositories, arrivals: arrivals.into() }
    }
}

pub(super) fn entries(dir: &Path) -> impl Iterator<Item = fs::DirEntry> + use<> {
    fs::read_dir(dir).into_iter().flatten().flatten()
}

fn hash(folder: &Path) -> u64 {
    BuildHasherDefault::<DefaultHasher>::new().hash_one(folder)
}

fn key(folder: u64, name: &OsStr) -> u64 {
    BuildHasherDefault::<DefaultHasher>::new().hash_one((folder, name))
}
