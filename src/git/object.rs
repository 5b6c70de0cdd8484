//! One object as a buffer shows it: a blob, a tree, a commit or a tag.

use anyhow::{Result, bail, ensure};
use bstr::{BString, ByteSlice};

use super::{
    Repo, command, index,
    repo::{LARGEST_OUTPUT, LINK, SUBMODULE},
    status::PLAIN_DIFF,
};
use crate::rpc::git::Object;

/// The message is indented, so that none of its lines can be taken for a header or a part of the patch.
const COMMIT_FORMAT: &str = "--format=commit %H%ntree %T%nparent %P%nauthor %aN <%aE> %ai%n\
    committer %cN <%cE> %ci%n%n%w(0,4,4)%B";

struct Found {
    hash: String,
    kind: String,
    size: usize,
    is_link: bool,
}

pub async fn read(
    repo: &Repo,
    revision: &BString,
    path: Option<BString>,
    is_brief: bool,
) -> Result<Option<Object>> {
    let path = path.map(|path| repo.relative(&path)).transpose()?;
    let mut is_conflicted = false;
    let (revision, found) = match (revision.as_slice(), &path) {
        ([b':', stage @ b'0'..=b'3'], Some(path)) => {
            ensure!(!path.is_empty(), "a stage of the index needs the name of a file");
            let entries = index::entries(repo, path).await?;
            is_conflicted = entries.iter().any(|entry| entry.stage != "0");
            let found = match entries.iter().find(|entry| entry.stage.as_bytes() == [*stage]) {
                Some(entry) if entry.mode == SUBMODULE => bail!("{path} is a submodule"),
                Some(entry) => {
                    let found = find(repo, entry.hash.as_bytes()).await?;
                    found.map(|found| Found { is_link: entry.mode == LINK, ..found })
                }
                None => None,
            };
            (revision.to_string(), found)
        }
        (_, None) => {
            let Some(found) = resolve(repo, revision).await? else { return Ok(None) };
            (found.hash.clone(), Some(found))
        }
        (_, Some(path)) => {
            let Some(root) = root(repo, revision).await? else { return Ok(None) };
            (root.hash.clone(), below(repo, root, path).await?)
        }
    };
    let contents = match &found {
        Some(found) if !is_brief => contents(repo, found, path.as_ref()).await?,
        _ => BString::default(),
    };
    let is_link = found.as_ref().is_some_and(|found| found.is_link);
    let (hash, kind) = found.map(|found| (found.hash, found.kind)).unzip();
    let is_utf8 = contents.is_utf8();
    Ok(Some(Object {
        top: repo.top_bytes(),
        revision,
        path,
        kind,
        hash,
        contents,
        is_utf8,
        is_link,
        is_conflicted,
    }))
}

async fn find(repo: &Repo, name: &[u8]) -> Result<Option<Found>> {
    ensure!(!name.contains(&b'\n'), "a revision cannot have a line break");
    // Git exits with an error on some names, such as `@{upstream}` where there is none, and says why.
    let line = repo.git(["cat-file", "--batch-check"]).input([name, b"\n"].concat()).text().await?;
    Ok(match line.split(' ').collect::<Vec<_>>()[..] {
        [hash, kind, size] => {
            size.parse().ok().map(|size| Found { hash: hash.into(), kind: kind.into(), size, is_link: false })
        }
        _ => None,
    })
}

/// Finds a revision, where `a...b` stands for the merge base of the two.
async fn resolve(repo: &Repo, revision: &[u8]) -> Result<Option<Found>> {
    let found = find(repo, revision).await?;
    let Some((one, other)) = revision.split_once_str("...").filter(|_| found.is_none()) else {
        return Ok(found);
    };
    let sides = [one, other].map(|side| if side.is_empty() { b"HEAD" } else { side });
    find(repo, repo.git(["merge-base", "--end-of-options"]).args(sides).text().await?.as_bytes()).await
}

/// What a path is looked up in. Before the first commit, `HEAD` is the empty tree.
async fn root(repo: &Repo, revision: &[u8]) -> Result<Option<Found>> {
    match resolve(repo, revision).await? {
        Some(tag) if tag.kind == "tag" => find(repo, format!("{}^{{}}", tag.hash).as_bytes()).await,
        None if revision == b"HEAD" => {
            find(repo, repo.git(["hash-object", "-t", "tree", "/dev/null"]).text().await?.as_bytes()).await
        }
        found => Ok(found),
    }
}

/// A blob is its own file under any name, which lets a diff that names only blobs be followed.
async fn below(repo: &Repo, root: Found, path: &BString) -> Result<Option<Found>> {
    if root.kind == "blob" {
        return Ok(Some(root));
    } else if path.is_empty() {
        return find(repo, format!("{}^{{tree}}", root.hash).as_bytes()).await;
    }
    let entry = repo.git(["ls-tree", "-z", "--long", &root.hash, "--"]).args([path]).text().await?;
    Ok(match entry.split_whitespace().collect::<Vec<_>>()[..] {
        [SUBMODULE, ..] => bail!("{path} is a submodule"),
        [mode, kind, hash, size, ..] => Some(Found {
            hash: hash.into(),
            kind: kind.into(),
            size: size.parse().unwrap_or(0),
            is_link: mode == LINK,
        }),
        _ => None,
    })
}

async fn contents(repo: &Repo, found: &Found, path: Option<&BString>) -> Result<BString> {
    let Found { hash, kind, size, is_link } = found;
    ensure!(*size <= LARGEST_OUTPUT, "this {kind} is over {} MiB", LARGEST_OUTPUT >> 20);
    match (kind.as_str(), path) {
        ("commit", _) => commit(repo, hash).await,
        ("tree", _) => repo.git(["ls-tree", "-z", hash]).run().await,
        (_, Some(path)) if !is_link => {
            repo.git(["cat-file", "--filters", "--path"]).args([path]).args([hash]).run().await
        }
        _ => repo.git(["cat-file", kind, hash]).run().await,
    }
}

/// The commit with its changes since its first parent. Each parent has a line of its own.
async fn commit(repo: &Repo, hash: &str) -> Result<BString> {
    let options = [COMMIT_FORMAT, "--root", "--find-renames", "--diff-merges=first-parent", hash, "--"];
    let shown = repo.git(["show"]).args(PLAIN_DIFF).args(options).run().await?;
    let mut lines = command::cut(shown.split_str("\n"));
    if let Some(parents) = lines.get(2).cloned() {
        lines.splice(2..3, parents.fields().skip(1).map(|parent| [b"parent ", parent].concat().into()));
    }
    Ok(bstr::join("\n", lines).into())
}
