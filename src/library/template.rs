//! `prompts/*.md`: messages with arguments, sent as slash commands.

use std::{path::Path, sync::LazyLock};

use anyhow::{Result, ensure};
use regex::{Captures, Regex};

use super::{frontmatter::Document, search};
use crate::{config::Config, text};

static PLACEHOLDER: LazyLock<Regex> = LazyLock::new(|| {
    let plain = r"(?<plain>[1-9]|@|ARGUMENTS)";
    let braced =
        r"\{(?<braced>[1-9]\d*|@|ARGUMENTS)(?::-(?<default>[^}]*)|:(?<from>\d+)(?::(?<count>\d+))?)?\}";
    Regex::new(&format!(r"\$(?:{plain}|{braced})")).expect("the pattern is valid")
});

pub struct Template {
    pub name: String,
    pub description: String,
    body: String,
}

impl Template {
    /// Each template, or why its file cannot be used.
    pub fn all(config: &Config) -> Vec<Result<Self>> {
        search::read_all(search::documents(config, "prompts"), Self::read, |template| &template.name)
    }

    fn read(file: &Path) -> Result<Self> {
        let document = Document::read(file)?;
        ensure!(!document.body.is_empty(), "it has no text");
        let description = document.get("description").unwrap_or(&document.body);
        let hint = document.get("argument-hint").map(|hint| format!("{hint}  ")).unwrap_or_default();
        Ok(Self {
            name: search::one_word(&file.file_stem().unwrap_or_default().to_string_lossy()),
            description: hint + &text::headline(description, 80),
            body: document.body,
        })
    }

    /// Fills in the placeholders. If the template has none, the arguments are appended to the text.
    pub fn expand(&self, arguments: &str) -> String {
        if !PLACEHOLDER.is_match(&self.body) {
            return format!("{}\n\n{arguments}", self.body).trim_end().to_owned();
        }
        let words = words(arguments);
        let fill = |found: &Captures| {
            let part = |name| found.name(name).map(|part| part.as_str());
            let number = |name| part(name)?.parse::<usize>().ok();
            let slice = |from: usize, count| {
                words.iter().skip(from.saturating_sub(1)).take(count).copied().collect::<Vec<_>>().join(" ")
            };
            let value = match (number("plain").or(number("braced")), number("from")) {
                (Some(index), _) => slice(index, 1),
                (None, Some(from)) => slice(from, number("count").unwrap_or(usize::MAX)),
                (None, None) => arguments.to_owned(),
            };
            if value.is_empty() { part("default").unwrap_or_default().to_owned() } else { value }
        };
        PLACEHOLDER.replace_all(&self.body, fill).into_owned()
    }
}

/// Splits arguments at whitespace, and keeps quoted text together. A shell's rules do not apply, because the
/// arguments are prose: `it's` and `#12` are plain words.
fn words(arguments: &str) -> Vec<&str> {
    static WORD: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r#""([^"]*)"|'([^']*)'|(\S+)"#).expect("the pattern is valid"));
    WORD.captures_iter(arguments).map(|word| word.extract::<1>().1[0]).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn arguments_fill_their_places_once() {
        for (body, arguments, expected) in [
            ("$2, $1", "'a b' it's", "it's, a b"),
            ("[$ARGUMENTS] [$@]", "#12  $1", "[#12  $1] [#12  $1]"),
            ("${1:-HEAD} ${2:-main}", "x", "x main"),
            ("${@:2} / ${@:1:2}", "a b c", "b c / a b"),
            ("Review $HOME", "closely", "Review $HOME\n\nclosely"),
        ] {
            let template = Template { name: String::new(), description: String::new(), body: body.into() };
            assert_eq!(template.expand(arguments), expected);
        }
    }
}
