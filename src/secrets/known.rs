//! Finds and remembers the secret values of each project.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    fs,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::Arc,
    time::Instant,
};

use parking_lot::Mutex;
use tokio::task::spawn_blocking;

use super::{
    Mask, REGISTRY_SETTINGS, is_secret,
    survey::{Arrivals, MOST_FILES, Survey, entries},
    values,
};
use crate::{
    config::{Environment, in_home},
    text,
};

/// A walk's result is used for this many times as long as the walk took. So a new file is found at once in a
/// small project, and walking never takes more than 1% of the time in a large one.
const WALK_LIFETIME: u32 = 100;
/// A project with at most this many paths is walked before each confined command. That takes about a millisecond,
/// and one walk that a busy machine slowed down must not leave a new secret writable for long.
const SMALL_PROJECT: usize = 1_000;
const LARGEST_FILE: u64 = 64 << 10;

/// The values are kept in memory only.
#[derive(Default)]
pub struct KnownSecrets {
    projects: Mutex<HashMap<PathBuf, Arc<Mutex<Project>>>>,
}

#[derive(Default)]
struct Project {
    /// Each secret file, and its stamp when it was last read.
    files: BTreeMap<PathBuf, Option<Stamp>>,
    walked: Survey,
    next_walk: Option<Instant>,
    knows_history: bool,
    /// Each value, and where it comes from. None is forgotten, because a log may still hold a replaced key.
    values: BTreeMap<String, String>,
    mask: Arc<Mask>,
    /// How many of the values the mask was made from.
    masked: usize,
}

/// A file's size, and the time of its last change in seconds and nanoseconds.
type Stamp = (u64, i64, i64);

impl KnownSecrets {
    /// The mask for commands that run in `cwd` with these variables, as the project's files are now.
    pub async fn mask(&self, project: &Path, cwd: &Path, env: Environment) -> Arc<Mask> {
        self.mask_with(Vec::new(), project, cwd, env).await
    }

    /// Like [`Self::mask`], but first learns further values, each with where it comes from.
    pub async fn mask_with(
        &self,
        values: Vec<(String, String)>,
        project: &Path,
        cwd: &Path,
        env: Environment,
    ) -> Arc<Mask> {
        let known = self.project(project);
        let (top, cwd) = (project.to_owned(), cwd.to_owned());
        let refresh = move || {
            let mut known = known.lock();
            for (value, source) in values {
                known.values.entry(value).or_insert(source);
            }
            known.refresh(&top, &cwd, &env)
        };
        match spawn_blocking(refresh).await {
            Ok(mask) => mask,
            Err(error) if error.is_panic() => std::panic::resume_unwind(error.into_panic()),
            // The runtime is shutting down, and no output may be reported unmasked.
            Err(_) => std::future::pending().await,
        }
    }

    /// This may walk the project, so it belongs on a blocking thread.
    pub fn survey(&self, project: &Path, cwd: &Path) -> Survey {
        let known = self.project(project);
        let mut known = known.lock();
        if known.walked.arrivals.count() <= SMALL_PROJECT {
            known.next_walk = None;
        }
        known.survey(project, cwd, None)
    }

    /// When each of the project's paths appeared, as of the last walk. This waits for a walk that is under way.
    pub fn arrivals(&self, project: &Path) -> Arc<Arrivals> {
        self.project(project).lock().walked.arrivals.clone()
    }

    /// Learns the values in a project's committed secret files, which `read` gives by name. That is done once,
    /// since whatever the user commits later has been on disk.
    pub fn learn_history(&self, project: &Path, read: impl FnOnce() -> Vec<(String, String)>) {
        let known = self.project(project);
        let mut known = known.lock();
        if !std::mem::replace(&mut known.knows_history, true) {
            for (name, content) in read() {
                known.learn(&content, &name);
            }
        }
    }

    fn project(&self, top: &Path) -> Arc<Mutex<Project>> {
        self.projects.lock().entry(top.to_owned()).or_default().clone()
    }
}

impl Project {
    fn refresh(&mut self, top: &Path, cwd: &Path, env: &Environment) -> Arc<Mask> {
        let registries = REGISTRY_SETTINGS.iter().flat_map(|name| in_home(name, env));
        for path in self.survey(top, cwd, env.home().as_deref()).secrets.into_iter().chain(registries) {
            self.files.entry(path).or_default();
        }
        self.read_changed_files(top);
        for (name, value) in env.iter() {
            let name = name.to_string_lossy();
            for secret in values::in_variable(&name, &value.to_string_lossy()) {
                self.values.entry(secret).or_insert_with(|| format!("${name}"));
            }
        }
        if self.values.len() > self.masked {
            self.masked = self.values.len();
            let values = self.values.iter().map(|(value, source)| (value.as_str(), source.as_str()));
            self.mask = Arc::new(Mask::new(values));
        }
        self.mask.clone()
    }

    /// Lists the folders from `cwd` up to `top`, where commands look for `.env`, and walks the rest if that is
    /// due. The home is never walked: it is no project, and macOS asks the user about each of its folders.
    fn survey(&mut self, top: &Path, cwd: &Path, home: Option<&Path>) -> Survey {
        let started = Instant::now();
        if self.next_walk.is_none_or(|due| due <= started) && !home.is_some_and(|home| home.starts_with(top))
        {
            self.walked = Survey::of(top, &self.walked.arrivals);
            self.next_walk = Some(Instant::now() + started.elapsed() * WALK_LIFETIME);
        }
        let near: BTreeSet<&Path> = cwd.ancestors().filter(|dir| dir.starts_with(top)).chain([top]).collect();
        let near = near.into_iter().flat_map(entries).map(|entry| entry.path());
        let mut found = self.walked.clone();
        found.secrets.extend(near.filter(|path| is_secret(path, None) && !path.is_dir()).take(MOST_FILES));
        found
    }

    fn learn(&mut self, content: &str, file: &str) {
        for (name, secret) in values::in_file(content) {
            self.values.entry(secret).or_insert_with(|| format!("{name} in {file}"));
        }
    }

    fn read_changed_files(&mut self, top: &Path) {
        let mut changed = Vec::new();
        self.files.retain(|path, last_read| {
            // Opening a named pipe would block, and some password managers make `.env` one.
            let file = fs::metadata(path).ok().filter(|file| file.is_file() && file.len() <= LARGEST_FILE);
            let Some(stamp) = file.map(|file| (file.len(), file.ctime(), file.ctime_nsec())) else {
                return false;
            };
            if *last_read != Some(stamp)
                && let Ok(content) = text::read(path)
            {
                *last_read = Some(stamp);
                changed.push((content, path.strip_prefix(top).unwrap_or(path).display().to_string()));
            }
            true
        });
        for (content, file) in changed {
            self.learn(&content, &file);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn between_walks_only_known_files_and_the_nearest_folders_are_looked_at() {
        let dir = tempfile::tempdir().unwrap();
        let write = |path: &str, value: &str| {
            let path = dir.path().join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, format!("\u{feff}KEY={value}\r\n")).unwrap();
        };
        let mut project = Project::default();
        let masked = |project: &mut Project, text: &str| {
            project.refresh(dir.path(), &dir.path().join("cwd"), &Environment::default()).apply(text.into())
        };
        write("a/b/.env", "fake-first");
        write("node_modules/x/.env", "fake-other");
        assert_eq!(masked(&mut project, "fake-first fake-other"), "[masked: KEY in a/b/.env] fake-other");

        project.next_walk = Some(Instant::now() + Duration::from_secs(3600));
        write("a/b/.env", "fake-second");
        write("cwd/.env", "fake-near");
        write("far/.env", "fake-far");
        assert_eq!(
            masked(&mut project, "fake-first fake-second fake-near fake-far"),
            "[masked: KEY in a/b/.env] [masked: KEY in a/b/.env] [masked: KEY in cwd/.env] fake-far"
        );
        project.next_walk = Some(Instant::now());
        assert_eq!(masked(&mut project, "fake-far"), "[masked: KEY in far/.env]");
    }
}
