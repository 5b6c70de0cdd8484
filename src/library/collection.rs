//! All the items of one kind, each under a name that no other has.

use std::{
    collections::HashSet,
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Result, anyhow, ensure};

use super::{
    frontmatter::Document,
    search::Kind,
    walk::{Walk, unreadable},
};
use crate::{
    config::{Config, paths},
    text,
};

const LARGEST_FILE: u64 = 1 << 20;

/// A skill, a prompt or a preset.
pub trait Item: Sized {
    const KIND: Kind;

    /// `None` if the file is not meant to be an item.
    fn parse(source: &Source) -> Result<Option<Self>>;

    /// The name that the item gives itself, in place of its file's.
    fn name(&self) -> Option<String>;
}

pub struct Source<'a> {
    pub config: &'a Config,
    pub file: &'a Path,
    pub text: &'a str,
    /// True if the file is in a subfolder, where a collection also keeps files of other sorts.
    pub is_nested: bool,
}

impl Source<'_> {
    /// The file as Markdown, with Claude Code's variables for its own location filled in.
    pub fn document(&self) -> Result<Document> {
        let mut document = Document::parse(self.text)?;
        if document.body.contains("CLAUDE_") {
            let real = paths::resolve(self.file);
            let plugin = real.ancestors().find(|dir| dir.join(".claude-plugin").is_dir());
            for (name, dir) in [("CLAUDE_PLUGIN_ROOT", plugin), ("CLAUDE_SKILL_DIR", self.file.parent())] {
                let Some(dir) = dir.and_then(Path::to_str) else { continue };
                document.body =
                    document.body.replace(&format!("${{{name}}}"), dir).replace(&format!("${name}"), dir);
            }
        }
        Ok(document)
    }
}

pub struct Collection<T> {
    /// In order of precedence.
    pub items: Vec<Named<T>>,
    pub problems: Vec<String>,
}

pub struct Named<T> {
    /// The item's own name, after as many of its folders as it takes to tell it from the earlier items.
    pub name: String,
    /// The item's own name and its file's, each after all of its folders, as in `:tools:review`.
    full_names: [String; 2],
    pub item: T,
}

impl<T: Item> Collection<T> {
    pub fn load(config: &Config) -> Self {
        Self::load_from(config, T::KIND.dirs(config))
    }

    pub(super) fn load_from(config: &Config, roots: Vec<PathBuf>) -> Self {
        let kind = T::KIND;
        let (mut walk, mut items) = (Walk::new(&kind), Vec::new());
        let (mut names, mut loaded, mut named) = (HashSet::new(), HashSet::new(), HashSet::new());
        for root in roots {
            for file in walk.files(&root) {
                let real = file.canonicalize().unwrap_or_else(|_| file.clone());
                let folders = folders(&kind, &root, &file);
                let mut problem = None;
                let parsed = read(&file).and_then(|(text, is_intact)| {
                    let source =
                        Source { config, file: &file, text: &text, is_nested: file.parent() != Some(&root) };
                    let parsed = T::parse(&source)?;
                    problem = (parsed.is_some() && !is_intact).then(|| text::not_unicode(&file));
                    Ok(parsed)
                });
                match parsed {
                    Ok(Some(item)) => {
                        let file_name = file_name(&kind, &file);
                        let name = item.name().unwrap_or_else(|| file_name.clone());
                        if loaded.insert((real.clone(), name.to_lowercase())) {
                            items.extend(Named::new(item, [&name, &file_name], &folders, &mut names));
                        }
                    }
                    Ok(None) => {}
                    Err(error) => problem = Some(format!("Skipped {}: {error:#}", file.display())),
                }
                walk.problems.extend(problem.filter(|_| named.insert(real)));
            }
        }
        Self { items, problems: walk.problems }
    }

    pub fn names(self) -> Vec<String> {
        self.items.into_iter().map(|item| item.name).collect()
    }

    /// The item with this name, which may come after any number of the item's folders.
    pub fn take(mut self, name: &str) -> Option<T> {
        Some(self.items.swap_remove(self.position(name)?).item)
    }

    pub fn position(&self, name: &str) -> Option<usize> {
        // Other agents put `/` or `::` between a folder and a name.
        let parts = name.split(['/', ':']).filter(|part| !part.is_empty());
        let ending = joined(parts);
        let has_ending =
            |index: usize| self.items.iter().position(|item| item.full_names[index].ends_with(&ending));
        let exact =
            self.items.iter().position(|item| item.name.to_lowercase() == one_word(name).to_lowercase());
        exact.or_else(|| has_ending(0)).or_else(|| has_ending(1)).filter(|_| !ending.is_empty())
    }
}

impl<T> Named<T> {
    /// `None` if earlier items have taken every name that this one could have.
    fn new(item: T, names: [&str; 2], folders: &[String], taken: &mut HashSet<String>) -> Option<Self> {
        let after_folders = |name| folders.iter().map(String::as_str).chain([name]);
        let parts: Vec<String> = after_folders(names[0]).map(one_word).collect();
        let mut candidates = (0..parts.len()).rev().map(|start| parts[start..].join(":"));
        let name = candidates.find(|name| taken.insert(name.to_lowercase()))?;
        Some(Self { name, full_names: names.map(|name| joined(after_folders(name))), item })
    }
}

/// The parts in lower case, each after a colon.
fn joined<'a>(parts: impl Iterator<Item = &'a str>) -> String {
    parts.flat_map(|part| [":".to_owned(), one_word(part).to_lowercase()]).collect()
}

/// The name that an item has from its file, or from its directory if it is one.
fn file_name(kind: &Kind, file: &Path) -> String {
    let name =
        if kind.manifest.is_some() { file.parent().and_then(Path::file_name) } else { file.file_stem() };
    name.unwrap_or_default().to_string_lossy().into_owned()
}

/// The folders between `root` and an item, without those that only say what kind it is.
fn folders(kind: &Kind, root: &Path, file: &Path) -> Vec<String> {
    let mut path: PathBuf = file.strip_prefix(root).unwrap_or(file).with_file_name("");
    if kind.manifest.is_some() {
        path.pop();
    }
    let names = path.iter().map(|name| name.to_string_lossy().into_owned());
    names.filter(|name| !name.starts_with('.') && !kind.folders.contains(&name.as_str())).collect()
}

/// The text of a file, and whether all of it was Unicode.
fn read(file: &Path) -> Result<(String, bool)> {
    let metadata = fs::metadata(file).map_err(|error| anyhow!(unreadable(file, &error)))?;
    // Opening a named pipe would block.
    ensure!(metadata.is_file(), "it is not a regular file");
    ensure!(metadata.len() <= LARGEST_FILE, "it is over 1 MiB");
    check_link(file)?;
    Ok(text::read_checked(file)?)
}

/// Fails if the file links to one of another type, which is how a clone could get a secret into a prompt.
pub fn check_link(file: &Path) -> Result<()> {
    if !file.is_symlink() {
        return Ok(());
    }
    let (real, extension) = (paths::resolve(file), file.extension().unwrap_or_default().to_string_lossy());
    let name = real.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    // yadm puts conditions after the name, as in `review.md##os.Linux`.
    let is_alike =
        name.split("##").next().is_some_and(|name| name.ends_with(&format!(".{extension}").to_lowercase()));
    ensure!(is_alike, "it links to {}, which is no .{extension} file", real.display());
    Ok(())
}

/// Replaces whitespace and slashes with hyphens, so that the name can be typed as a slash command.
fn one_word(name: &str) -> String {
    let words = name.split(|c: char| c.is_whitespace() || c == '/').filter(|word| !word.is_empty());
    text::head(&words.collect::<Vec<_>>().join("-"), 100).to_owned()
}
