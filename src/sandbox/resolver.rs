//! Resolves the many paths of one policy. They share their directories, and most do not exist.

use std::{
    cell::RefCell,
    collections::HashMap,
    ffi::OsString,
    path::{Path, PathBuf},
};

use crate::config::paths::resolve;

/// Looks at each directory once. [`resolve`] walks down from the root for each path, which for a whole policy
/// takes longer than starting the job.
#[derive(Default)]
pub struct Resolver(RefCell<HashMap<OsString, Found>>);

#[derive(Clone)]
struct Found {
    real: PathBuf,
    exists: bool,
}

impl Resolver {
    /// As [`resolve`].
    pub fn resolve(&self, path: &Path) -> PathBuf {
        self.find(path).real
    }

    pub fn exists(&self, path: &Path) -> bool {
        self.find(path).exists
    }

    fn find(&self, path: &Path) -> Found {
        if let Some(found) = self.0.borrow().get(path.as_os_str()) {
            return found.clone();
        }
        let missing = path.parent().filter(|_| path.is_absolute()).zip(path.file_name());
        let missing = missing.and_then(|(parent, name)| {
            let parent = self.find(parent);
            let real = parent.real.join(name);
            (!parent.exists || real.symlink_metadata().is_err()).then_some(Found { real, exists: false })
        });
        let found = missing.unwrap_or_else(|| match path.canonicalize() {
            Ok(real) => Found { real, exists: true },
            Err(_) => {
                let real = resolve(path);
                Found { exists: real.exists(), real }
            }
        });
        self.0.borrow_mut().insert(path.into(), found.clone());
        found
    }
}

#[cfg(test)]
mod tests {
    use std::{fs, os::unix::fs::symlink};

    use super::*;

    #[test]
    fn every_path_leads_where_it_would_without_the_memory() {
        let top = tempfile::tempdir().unwrap();
        fs::create_dir_all(top.path().join("dir/dir")).unwrap();
        for (link, target) in [("link", "dir/dir"), ("dir/link", ".."), ("dangling", "link/missing")] {
            symlink(target, top.path().join(link)).unwrap();
        }
        let (resolver, names) = (Resolver::default(), ["dir", "link", "dangling", "missing", ""]);
        for path in names.iter().flat_map(|a| names.map(|b| names.map(|c| [*a, b, c]))).flatten() {
            let path = top.path().join(PathBuf::from_iter(path));
            assert_eq!((resolver.resolve(&path), resolver.exists(&path)), (resolve(&path), path.exists()));
        }
    }
}
