//! Reads the secret files that were ever committed. A confined `git log -p` asks nobody, so the values that it can
//! print must be known, to be masked.

use std::{collections::HashMap, path::Path};

use bstr::ByteSlice;

use super::Git;
use crate::{secrets, text};

/// The subcommands that can print what a commit holds.
pub const PRINTERS: [&str; 10] =
    ["blame", "cat-file", "diff", "diff-tree", "format-patch", "grep", "log", "reflog", "show", "stash"];
/// For all the versions together. Their headers must fit beside them in one of git's answers.
const MOST_BYTES: usize = 8 << 20;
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
    let versions: Vec<_> = versions.filter(|(_, path)| secrets::is_secret(path.as_ref(), None)).collect();
    let ids = small_blobs(top, git, versions.iter().map(|(id, _)| format!("{id}\n")).collect());
    let paths: HashMap<&str, &str> = versions.into_iter().collect();
    let answer = git.ask_about(top, &["cat-file", "--batch"], ids).unwrap_or_default();
    let (mut rest, mut files) = (answer.as_slice(), Vec::new());
    while let Some((header, body)) = rest.split_once_str("\n")
        && let Some((id, size)) = header.to_str().ok().and_then(blob_header)
        && let Some((blob, path)) = body.get(..size).zip(paths.get(id))
    {
        files.push((path.to_string(), text::decode(blob).replace("\r\n", "\n")));
        rest = body.get(size + 1..).unwrap_or_default();
    }
    files
}

/// Takes and gives one id a line. A large file with a secret's name, such as a Keynote `.key`, is left out.
fn small_blobs(top: &Path, git: &Git, ids: String) -> String {
    let headers = git.ask_about(top, &["cat-file", "--batch-check"], ids).unwrap_or_default();
    let (mut total, mut small) = (0, String::new());
    for (id, size) in text::decode(&headers).lines().filter_map(blob_header) {
        if size <= LARGEST_FILE && total + size <= MOST_BYTES {
            total += size;
            small.extend([id, "\n"]);
        }
    }
    small
}

/// The id and size in a header of `git cat-file`.
fn blob_header(line: &str) -> Option<(&str, usize)> {
    let (id, size) = line.split_once(" blob ")?;
    Some((id, size.parse().ok()?))
}
