//! Markdown files that begin with `key: value` lines between `---` fences.
//!
//! This is deliberately not a YAML parser, because people write `description: Use when: …`, which YAML
//! rejects.

use std::{collections::BTreeMap, path::Path};

use anyhow::{Context, Result, bail};

use crate::text;

/// The fields in which `#` is ordinary text, as in `Closes #12`, and does not start a comment.
const PROSE_FIELDS: [&str; 2] = ["description", "argument-hint"];

#[derive(Debug, Default, PartialEq)]
pub struct Document {
    fields: BTreeMap<String, String>,
    pub body: String,
}

impl Document {
    pub fn read(path: &Path) -> Result<Self> {
        Self::parse(&text::read(path)?)
    }

    fn parse(source: &str) -> Result<Self> {
        let mut lines = source.trim_start().lines();
        if lines.next().map(str::trim_end) != Some("---") {
            return Ok(Self { body: source.trim().to_owned(), ..Self::default() });
        }
        let mut fields: Vec<(String, Vec<&str>)> = Vec::new();
        loop {
            let line = lines.next().context("its front matter has no closing ---")?.trim_end();
            let continues = line.starts_with([' ', '\t', '-']) || !line.contains(':');
            match (fields.last_mut(), line.split_once(':')) {
                _ if line == "---" => break,
                _ if line.is_empty() || line.starts_with('#') => {}
                (Some((_, parts)), _) if continues => parts.push(line.trim()),
                (_, Some((key, value))) => fields.push((key.trim().to_lowercase(), vec![value.trim()])),
                (_, None) => bail!("expected `key: value` in its front matter, not `{line}`"),
            }
        }
        for (_, parts) in fields.iter_mut().filter(|(key, _)| !PROSE_FIELDS.contains(&key.as_str())) {
            for part in parts {
                *part = without_comment(part);
            }
        }
        let fields = fields.into_iter().map(|(key, parts)| (key, join(&parts))).collect();
        Ok(Self { fields, body: lines.collect::<Vec<_>>().join("\n").trim().to_owned() })
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        self.fields.get(key).map(String::as_str).filter(|value| !value.is_empty())
    }

    /// A list of single words, in any of YAML's forms or simply separated by commas.
    pub fn words(&self, key: &str) -> Option<Vec<String>> {
        let words = self.get(key)?.split([',', ' ', '[', ']', '"', '\'']);
        Some(words.filter(|word| !["", "-"].contains(word)).map(str::to_owned).collect())
    }
}

fn without_comment(line: &str) -> &str {
    if line.starts_with('#') { "" } else { line.split_once(" #").map_or(line, |(value, _)| value.trim_end()) }
}

/// Joins a value's lines with spaces, and removes the markers of block and quoted scalars.
fn join(parts: &[&str]) -> String {
    let is_marker = parts[0].trim_end_matches(['-', '+']).trim_start_matches(['>', '|']).is_empty();
    let value = parts[usize::from(is_marker)..].join(" ");
    let inside = |quote| value.strip_prefix(quote)?.strip_suffix(quote);
    match (inside('"'), inside('\'')) {
        (Some(inner), _) => inner.replace("\\\"", "\""),
        (_, Some(inner)) => inner.replace("''", "'"),
        _ => value,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_are_read_as_people_write_them() {
        for written in [
            "Use when: it's late",
            "\"Use when: it's late\"",
            "'Use when: it''s late'",
            ">-\n  Use when:\n  it's late",
        ] {
            let document =
                Document::parse(&format!("---\nDescription: {written}\nname: x\n---\n\nBody\n")).unwrap();
            assert_eq!(
                (document.get("description"), document.body.as_str()),
                (Some("Use when: it's late"), "Body")
            );
        }
        for written in [
            "read, grep",
            "[read, \"grep\"]",
            "\n  - read\n  - grep",
            "read, grep # no bash",
            "# few\n  - read\n  # - bash\n  - grep",
        ] {
            let document = Document::parse(&format!("---\ntools: {written}\n---")).unwrap();
            assert_eq!(document.words("tools").unwrap(), ["read", "grep"]);
        }
        let document = Document::parse("---\nname: 'x' # short\ndescription: Closes #12\n---").unwrap();
        assert_eq!((document.get("name"), document.get("description")), (Some("x"), Some("Closes #12")));
    }
}
