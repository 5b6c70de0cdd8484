//! What goes along with a message: whatever it mentions with `@`, and what the user has collected.

use std::{fs, path::Path, sync::LazyLock};

use anyhow::{Context, Result, ensure};
use bstr::ByteSlice;
use regex::Regex;

use super::mcp::Reach;
use crate::{
    config::{Environment, paths},
    files::Files,
    git::Repo,
    id::Id,
    journal::{Attachment, Seen},
    rpc::{Collected, Supplied},
    storage::fingerprint,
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
    /// The project, if the agent is about to get a copy of it in a worktree.
    pub copied: Option<&'a Path>,
    pub env: &'a Environment,
    pub files: &'a Files,
    pub agent: Option<&'a Id>,
    /// The text of mentions such as `@buffer`, which the editor supplied, by name.
    pub context: &'a [Supplied],
    pub servers: Reach<'a>,
}

impl Sources<'_> {
    /// How the model is to know a file. One that will be copied gets a relative path, which leads to the copy.
    fn name(&self, path: &Path) -> String {
        let is_copied = |dir: &Path| self.copied.is_some_and(|project| dir.starts_with(project));
        let mut dirs = self.cwd.ancestors().take_while(|dir| is_copied(dir)).enumerate();
        match dirs.find_map(|(up, dir)| Some((up, path.strip_prefix(dir).ok()?))) {
            Some((0, below)) => Path::new(".").join(below).display().to_string(),
            Some((up, below)) => format!("{}{}", "../".repeat(up), below.display()),
            None => path.display().to_string(),
        }
    }

    /// The text of a mention such as `@buffer`, which begins with the name of its file.
    fn supplied(&self, Supplied { text, file, .. }: &Supplied) -> String {
        match file.as_ref().and_then(|file| Some((&file.path, text.strip_prefix(file.path.as_slice())?))) {
            Some((path, rest)) => self.name(&path.to_path_lossy()) + &rest.to_str_lossy(),
            None => text.to_string(),
        }
    }

    pub async fn collected(&self, all: &[Collected]) -> Result<Vec<Attachment>> {
        let short = |path: &Path| path.strip_prefix(self.cwd).unwrap_or(path).display().to_string();
        let plain = |label, text| Attachment { label, text, image: None, seen: None };
        let mut attachments = Vec::new();
        for collected in all {
            attachments.push(match collected {
                Collected::Selection { path, first, last, text } => plain(
                    format!("{}:{first}-{last}", short(&path.to_path_lossy())),
                    format!(
                        "<selection path=\"{}\" lines=\"{first}-{last}\">\n{text}\n</selection>",
                        self.name(&path.to_path_lossy())
                    ),
                ),
                Collected::Text { label, text } => {
                    plain(label.to_string(), format!("<context label={label:?}>\n{text}\n</context>"))
                }
                Collected::Path { path } => {
                    let path = path.to_path_lossy();
                    let label = if path == self.cwd { ".".to_owned() } else { short(&path) };
                    ensure!(path.exists(), "cannot attach {label}: it no longer exists");
                    self.path(&label, &path).await.with_context(|| format!("cannot attach {label}"))?
                }
            });
        }
        Ok(attachments)
    }

    /// Adds to `found` what the text mentions. A mention of something that does not exist, such as
    /// `@Override`, is only text.
    pub async fn mentioned(&self, text: &str, mut found: Vec<Attachment>) -> Result<Vec<Attachment>> {
        // Compiling the pattern would delay a new host's first request.
        if !text.contains('@') {
            return Ok(found);
        }
        for mention in MENTION.captures_iter(text) {
            let (_, [written]) = mention.extract();
            let without_punctuation = written.trim_end_matches([',', '.', ';', ':', '!', '?', ')']);
            for label in [without_punctuation, written].into_iter().filter(|label| !label.is_empty()) {
                let is_known = found.iter().any(|known| known.label == label);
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
    async fn attach(&self, label: &str, found: &mut Vec<Attachment>) -> Result<bool> {
        let path = paths::expand(label, self.cwd, self.env);
        let special = |body: &str, seen| Attachment {
            label: label.to_owned(),
            text: tagged(label, body),
            image: None,
            seen,
        };
        found.push(match self.context.iter().find(|supplied| supplied.name == label) {
            Some(supplied) => special(&self.supplied(supplied), shown_by(supplied)),
            None if label == "diff" => special(&self.diff().await?, None),
            None if path.exists() => self.path(label, &path).await?,
            None => {
                return Ok(self.servers.resource(label).await?.map(|parts| found.extend(parts)).is_some());
            }
        });
        Ok(true)
    }

    /// A file, an image, or a directory's listing.
    async fn path(&self, label: &str, path: &Path) -> Result<Attachment> {
        let (body, image, seen) = if path.is_dir() {
            (listing(path)?, None, None)
        } else {
            let source = self.files.peek(path, self.agent);
            let (contents, seen) = read_file(&source).await?;
            let seen = seen.map(|seen| (source.path.display().to_string(), seen));
            match contents {
                Contents::Text(text) => (text, None, seen),
                Contents::Image(image) => ("(the image that follows)".to_owned(), Some(image), seen),
            }
        };
        let text = format!("<file path=\"{}\">\n{}\n</file>", self.name(path), body.trim_end_matches('\n'));
        Ok(Attachment { label: label.to_owned(), text, image, seen })
    }

    /// The uncommitted changes, except those of secret files, followed by the names of untracked files.
    async fn diff(&self) -> Result<String> {
        let repo = Repo::discover(self.cwd, self.env).await?;
        let against = if repo.resolve("HEAD").await.is_some() { "HEAD" } else { "--cached" };
        let changed = repo.redacted_diff(against, &[]).await?;
        let untracked =
            repo.git(["ls-files", "--others", "--exclude-standard", "--directory"]).text().await?;
        Ok(untracked.lines().fold(changed, |text, name| format!("{text}\nUntracked: {name}")))
    }
}

/// The file that `@buffer` shows, unless its text is cut.
fn shown_by(supplied: &Supplied) -> Option<(String, Seen)> {
    let file = supplied.file.as_ref().filter(|_| supplied.text.to_str_lossy().len() <= LARGEST_CONTEXT)?;
    let path = paths::resolve(&file.path.to_path_lossy());
    Some((path.display().to_string(), Seen::whole(fingerprint(&file.contents))))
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
    if names.len() > MOST_ENTRIES {
        let rest = names.split_off(MOST_ENTRIES).len();
        names.push(format!("[{rest} more are left out.]"));
    }
    Ok(names.join("\n"))
}
