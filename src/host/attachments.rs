//! What goes along with a message: whatever it mentions with `@`, and the selection.

use std::{
    fs,
    path::{Path, PathBuf},
    sync::LazyLock,
};

use anyhow::{Context, Result};
use bstr::{BString, ByteSlice};
use regex::Regex;

use crate::{
    config::{Environment, paths},
    files::Files,
    git::Repo,
    id::Id,
    journal::Attachment,
    rpc::Selection,
    text,
    tools::{Contents, read_file},
};

const MOST_ENTRIES: usize = 500;
const LARGEST_CONTEXT: usize = 100 << 10;

/// `@path`, or `@"path with spaces"`, but not the middle of an e-mail address.
static MENTION: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"(?:^|[\s(])@(?:"([^"\n]+)"|(\S+))"#).expect("the pattern is valid"));

/// Where mentions are looked up.
pub struct Sources<'a> {
    pub cwd: &'a Path,
    pub env: &'a Environment,
    pub files: &'a Files,
    pub agent: Option<&'a Id>,
    /// The text of mentions such as `@buffer`, which the editor supplied, by name.
    pub context: &'a [(String, BString)],
}

#[derive(Default)]
pub struct Mentioned {
    pub attachments: Vec<Attachment>,
    /// The attached files with their fingerprints. The agent counts as having read them.
    pub seen: Vec<(PathBuf, String)>,
}

impl Sources<'_> {
    /// A mention of something that does not exist, such as `@Override`, is only text.
    pub async fn mentioned(&self, text: &str) -> Result<Mentioned> {
        let mut found = Mentioned::default();
        for mention in MENTION.captures_iter(text) {
            let (_, [written]) = mention.extract();
            let without_punctuation = written.trim_end_matches([',', '.', ';', ':', '!', '?', ')']);
            for label in [without_punctuation, written].into_iter().filter(|label| !label.is_empty()) {
                let is_known = found.attachments.iter().any(|known| known.label == label);
                if is_known
                    || self
                        .attach(label, &mut found)
                        .await
                        .with_context(|| format!("cannot attach @{label}"))?
                {
                    break;
                }
            }
        }
        Ok(found)
    }

    /// Attaches whatever `label` names. Returns false if it names nothing.
    async fn attach(&self, label: &str, found: &mut Mentioned) -> Result<bool> {
        let path = paths::expand(label, self.cwd, self.env);
        let file = |body: &str| {
            format!("<file path=\"{}\">\n{}\n</file>", path.display(), body.trim_end_matches('\n'))
        };
        let (text, image) = match self.context.iter().find(|(name, _)| name == label) {
            Some((_, body)) => (tagged(label, &body.to_str_lossy()), None),
            None if label == "diff" => (tagged(label, &self.diff().await?), None),
            None if path.is_dir() => (file(&listing(&path)?), None),
            None if path.exists() => {
                let source = self.files.peek(&path, self.agent);
                let (contents, fingerprint) = read_file(&source).await?;
                found.seen.extend(fingerprint.map(|fingerprint| (source.path, fingerprint)));
                match contents {
                    Contents::Text(text) => (file(&text), None),
                    Contents::Image(image) => (file("(the image that follows)"), Some(image)),
                }
            }
            None => return Ok(false),
        };
        found.attachments.push(Attachment { label: label.to_owned(), text, image });
        Ok(true)
    }

    /// The uncommitted changes, followed by the names of untracked files.
    async fn diff(&self) -> Result<String> {
        let repo = Repo::discover(self.cwd, self.env).await?;
        let diff = |against| repo.git(["diff", "--no-color", "--no-ext-diff", against, "--"]).text();
        let changed = match diff("HEAD").await {
            Ok(changed) => changed,
            // There is no `HEAD` before the first commit.
            Err(_) => diff("--cached").await?,
        };
        let untracked =
            repo.git(["ls-files", "--others", "--exclude-standard", "--directory"]).text().await?;
        Ok(untracked.lines().fold(changed, |text, name| format!("{text}\nUntracked: {name}")))
    }
}

fn tagged(name: &str, body: &str) -> String {
    let cut = if body.len() > LARGEST_CONTEXT { "\n[Cut at 100 KB.]" } else { "" };
    let body = if body.trim().is_empty() {
        "(nothing)"
    } else {
        text::head(body, LARGEST_CONTEXT).trim_matches('\n')
    };
    format!("<{name}>\n{body}{cut}\n</{name}>")
}

fn listing(dir: &Path) -> Result<String> {
    let mut names: Vec<_> =
        fs::read_dir(dir)?.flatten().map(|entry| entry.file_name().display().to_string()).collect();
    names.sort();
    names.truncate(MOST_ENTRIES);
    Ok(names.join("\n"))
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
