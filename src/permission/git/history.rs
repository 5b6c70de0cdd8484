//! Reads the secret files that were ever committed. A confined `git log -p` asks nobody, so the values that it can
//! print must be known, to be masked.

use std::path::Path;

use super::Git;
use crate::{secrets, text};

/// The subcommands that can print what a commit holds.
pub const PRINTERS: [&str; 10] =
    ["blame", "cat-file", "diff", "diff-tree", "format-patch", "grep", "log", "reflog", "show", "stash"];
const MOST_VERSIONS: usize = 100;
const LARGEST_FILE: usize = 64 << 10;

/// The name and content of the newest versions. There are none if git takes too long over the history.
pub fn secret_files(top: &Path, git: &Git) -> Vec<(String, String)> {
    let log = "log --all --reflog --root --format= --raw -z --no-abbrev --no-renames --no-show-signature \
        --diff-filter=d --";
    let arguments: Vec<_> = log.split(' ').map(String::from).chain(secrets::pathspecs()).collect();
    let listing = git.ask(top, &arguments).unwrap_or_default();
    let listing = text::decode(&listing);
    let fields: Vec<&str> = listing.split('\0').collect();
    // A change is two modes, two ids and a letter, and then the path.
    let versions =
        fields.chunks_exact(2).filter_map(|change| Some((change[0].split(' ').nth(3)?, change[1])));
    let versions = versions.filter(|(_, path)| secrets::is_secret(path.as_ref(), None));
    let read = |(id, path): (&str, &str)| {
        let blob = git.ask(top, &["cat-file", "blob", id]).ok().filter(|blob| blob.len() <= LARGEST_FILE)?;
        Some((path.to_owned(), text::decode(&blob).replace("\r\n", "\n")))
    };
    versions.take(MOST_VERSIONS).filter_map(read).collect()
}
