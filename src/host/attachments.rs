//! What goes along with a message: `@path` mentions and the selection.

use std::{fs, path::Path, sync::LazyLock};

use anyhow::{Context, Result};
use bstr::ByteSlice;
use ignore::WalkBuilder;
use regex::Regex;

use crate::{
    config::paths,
    protocol::{Attachment, Environment, Selection},
    tools::{Contents, read_file},
};

const MOST_ENTRIES: usize = 500;
const MOST_SEARCHED: usize = 100_000;
const MOST_COMPLETIONS: usize = 100;

/// `@path`, or `@"path with spaces"`, but not the middle of an e-mail address.
static MENTION: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"(?:^|[\s(])@(?:"([^"\n]+)"|(\S+))"#).expect("the pattern is valid"));

/// A mention of something that does not exist, such as `@Override`, is only text.
pub fn mentioned(text: &str, cwd: &Path, env: &Environment) -> Result<Vec<Attachment>> {
    let mut attachments: Vec<Attachment> = Vec::new();
    for mention in MENTION.captures_iter(text) {
        let (_, [written]) = mention.extract();
        let without_punctuation = written.trim_end_matches([',', '.', ';', ':', '!', '?', ')']);
        let candidates = [without_punctuation, written].into_iter().filter(|label| !label.is_empty());
        let found =
            candidates.map(|label| (label, paths::expand(label, cwd, env))).find(|(_, path)| path.exists());
        if let Some((label, path)) =
            found.filter(|(label, _)| attachments.iter().all(|known| known.label != *label))
        {
            attachments.push(attach(label, &path).with_context(|| format!("cannot attach @{label}"))?);
        }
    }
    Ok(attachments)
}

fn attach(label: &str, path: &Path) -> Result<Attachment> {
    let (body, image) = if path.is_dir() {
        let mut names: Vec<_> =
            fs::read_dir(path)?.flatten().map(|entry| entry.file_name().display().to_string()).collect();
        names.sort();
        names.truncate(MOST_ENTRIES);
        (names.join("\n"), None)
    } else {
        match read_file(path)? {
            Contents::Text(text) => (text, None),
            Contents::Image(image) => ("(the image that follows)".to_owned(), Some(image)),
        }
    };
    let text = format!("<file path=\"{}\">\n{}\n</file>", path.display(), body.trim_end_matches('\n'));
    Ok(Attachment { label: label.to_owned(), text, image })
}

/// Searches everything below `cwd`, or lists one directory for a path that leads elsewhere.
pub fn complete(query: &str, cwd: &Path, env: &Environment) -> Vec<String> {
    let elsewhere = ["/", "~/", "./", "../"].iter().any(|start| query.starts_with(start));
    let written = query.rfind('/').filter(|_| elsewhere).map_or("", |slash| &query[..=slash]);
    let root = paths::expand(written, cwd, env);
    let mut walk = WalkBuilder::new(&root);
    walk.hidden(false).require_git(false).max_depth(elsewhere.then_some(1));
    let entries = walk.filter_entry(|entry| entry.file_name() != ".git").build().flatten().skip(1);

    let query = query.to_lowercase();
    let ranked = entries.take(MOST_SEARCHED).filter_map(|entry| {
        let slash = if entry.file_type()?.is_dir() { "/" } else { "" };
        let path = format!("{written}{}{slash}", entry.path().strip_prefix(&root).ok()?.to_str()?);
        let lower = path.to_lowercase();
        let mut letters = lower.chars();
        let scattered = query.chars().all(|wanted| letters.any(|letter| letter == wanted));
        let rank =
            [lower.starts_with(&query), lower.contains(&query), scattered].iter().position(|holds| *holds)?;
        Some((rank, entry.depth(), path))
    });
    let mut ranked: Vec<_> = ranked.collect();
    ranked.sort_unstable();
    ranked.into_iter().take(MOST_COMPLETIONS).map(|(_, _, path)| path).collect()
}

pub fn selected(Selection { path, first, last, text }: &Selection, cwd: &Path) -> Attachment {
    let path = path.to_path_lossy();
    let short = path.strip_prefix(cwd).unwrap_or(&path).display();
    Attachment {
        label: format!("{short}:{first}-{last}"),
        text: format!(
            "<selection path=\"{}\" lines=\"{first}-{last}\">\n{text}\n</selection>",
            path.display()
        ),
        image: None,
    }
}
