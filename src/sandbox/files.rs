//! The paths for which a policy has a rule.

use std::{
    collections::BTreeMap,
    iter,
    ops::Bound,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Access {
    Hidden,
    Read,
    Write,
}

/// Each path is kept as text in one spelling, and compared byte by byte. Comparing by components, as `Path` does,
/// would take a tenth of a confined command's start.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(from = "BTreeMap<String, Access>")]
pub struct FileRules(BTreeMap<String, Access>);

impl FileRules {
    /// The rule for this very path.
    pub fn get(&self, path: &Path) -> Option<Access> {
        self.0.get(&key(path)?).copied()
    }

    /// JSON cannot hold a path that is not UTF-8, so that gets no rule.
    pub fn insert(&mut self, path: &Path, access: Access) {
        self.0.extend(key(path).map(|key| (key, access)));
    }

    pub fn remove(&mut self, path: &Path) {
        if let Some(key) = key(path) {
            self.0.remove(&key);
        }
    }

    /// A directory comes before what is in it.
    pub fn iter(&self) -> impl Iterator<Item = (&Path, Access)> {
        self.0.iter().map(|(path, access)| (path.as_ref(), *access))
    }

    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        self.0.keys().map(Path::new)
    }

    /// The rules for a path and its ancestors, the nearest first.
    pub fn upwards(&self, path: &Path) -> impl Iterator<Item = Access> {
        let mut path = path.ancestors().find_map(key).unwrap_or_default();
        let rules = iter::from_fn(move || {
            let rule = (!path.is_empty()).then(|| self.0.get(&path).copied())?;
            path.truncate(Path::new(&path).parent().map_or(0, |parent| parent.as_os_str().len()));
            Some(rule)
        });
        rules.flatten()
    }

    /// The rules for what lies in a directory, at any depth.
    pub fn below(&self, dir: &Path) -> impl Iterator<Item = Access> {
        key(dir).into_iter().flat_map(|dir| {
            let start = format!("{}/", dir.trim_end_matches('/'));
            let later = self.0.range::<str, _>((Bound::Excluded(&*start), Bound::Unbounded));
            later.take_while(move |(path, _)| path.starts_with(&start)).map(|(_, access)| *access)
        })
    }
}

impl From<BTreeMap<String, Access>> for FileRules {
    fn from(stored: BTreeMap<String, Access>) -> Self {
        Self(stored.into_iter().filter_map(|(path, access)| Some((key(path.as_ref())?, access))).collect())
    }
}

/// The path without a `.`, a doubled slash or a final one.
fn key(path: &Path) -> Option<String> {
    let mut plain = PathBuf::with_capacity(path.as_os_str().len());
    plain.extend(path);
    plain.into_os_string().into_string().ok()
}

#[cfg(test)]
mod tests {
    use std::{ffi::OsStr, os::unix::ffi::OsStrExt};

    use super::*;

    /// `-` and `.` sort before a slash and `0` after it, so these names come between a directory and its contents.
    const NAMES: [&[u8]; 7] = [b"a", b"a-", b"a.b", b"a0", b".", b"", b"\xff"];

    fn random_path(random: &mut fastrand::Rng) -> PathBuf {
        let names: Vec<_> = (0..random.usize(..4)).map(|_| NAMES[random.usize(..NAMES.len())]).collect();
        OsStr::from_bytes(&[b"/".to_vec(), names.join(&b'/')].concat()).into()
    }

    #[test]
    fn rules_are_found_as_by_comparing_components() {
        for seed in 0..200 {
            let mut random = fastrand::Rng::with_seed(seed);
            let (mut rules, mut expected) = (FileRules::default(), BTreeMap::new());
            for _ in 0..12 {
                let path = random_path(&mut random);
                match random
                    .choice([Some(Access::Hidden), Some(Access::Read), Some(Access::Write), None])
                    .unwrap()
                {
                    Some(access) => {
                        rules.insert(&path, access);
                        expected.extend(path.to_str().map(|_| (path.clone(), access)));
                    }
                    None => {
                        rules.remove(&path);
                        expected.remove(&path);
                    }
                }
            }
            let stored: FileRules = serde_json::from_str(&serde_json::to_string(&expected).unwrap()).unwrap();
            assert_eq!(stored.0, rules.0, "seed {seed}");

            let paths: Vec<_> = rules.paths().collect();
            assert!((0..paths.len()).all(|at| !paths[..at].iter().any(|path| path.starts_with(paths[at]))));
            for path in iter::repeat_with(|| random_path(&mut random)).take(30) {
                let upwards: Vec<_> = path.ancestors().filter_map(|dir| expected.get(dir).copied()).collect();
                let below =
                    rules.iter().filter(|(it, _)| it.starts_with(&path) && *it != path).map(|it| it.1);
                assert_eq!(
                    (
                        rules.get(&path),
                        Vec::from_iter(rules.upwards(&path)),
                        Vec::from_iter(rules.below(&path))
                    ),
                    (expected.get(&path).copied(), upwards, below.collect()),
                    "seed {seed}, {path:?}"
                );
            }
        }
    }
}
