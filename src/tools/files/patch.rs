//! Applying text replacements to bytes, leaving every other byte as it was.

use std::ops::Range;

use anyhow::{Context, Result, bail, ensure};
use bstr::ByteSlice;
use encoding_rs::{Encoding, UTF_8, UTF_16LE};
use schemars::JsonSchema;
use serde::Deserialize;
use similar::TextDiff;

use crate::text;

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Replacement {
    old_text: String,
    new_text: String,
}

pub fn apply(file: &[u8], edits: &[Replacement]) -> Result<Vec<u8>> {
    ensure!(!edits.is_empty(), "`edits` is empty.");
    let (encoding, bom) = Encoding::for_bom(file).unwrap_or((UTF_8, 0));
    let (bom, body) = file.split_at(bom);
    if encoding == UTF_8 {
        return Ok([bom, &splice(body, edits)?].concat());
    }
    let decoded = encoding.decode_without_bom_handling_and_without_replacement(body);
    let edited =
        String::from_utf8(splice(decoded.context("The file is damaged UTF-16.")?.as_bytes(), edits)?)?;
    let to_bytes = if encoding == UTF_16LE { u16::to_le_bytes } else { u16::to_be_bytes };
    Ok(bom.iter().copied().chain(edited.encode_utf16().flat_map(to_bytes)).collect())
}

fn splice(file: &[u8], edits: &[Replacement]) -> Result<Vec<u8>> {
    let exact = View::new(file, Strictness::Exact);
    let mut changes = Vec::new();
    for (index, edit) in edits.iter().enumerate() {
        changes.push(
            locate(file, &exact, edit).with_context(|| format!("Nothing was changed. In edits[{index}]"))?,
        );
    }
    changes.sort_by_key(|change| change.matched.start);
    let overlap = changes.windows(2).any(|pair| pair[1].matched.start < pair[0].matched.end);
    ensure!(!overlap, "Nothing was changed. Two edits overlap; merge them into one.");

    let mut edited = Vec::new();
    let mut copied = 0;
    for change in changes {
        edited.extend_from_slice(&file[copied..change.replaced.start]);
        edited.extend(change.text.replace('\n', line_ending(file, change.replaced.start)).bytes());
        copied = change.replaced.end;
    }
    Ok([&edited, &file[copied..]].concat())
}

struct Change {
    matched: Range<usize>,
    /// The part of `matched` in which the old and the new text differ.
    replaced: Range<usize>,
    text: String,
}

fn locate(file: &[u8], exact: &View, edit: &Replacement) -> Result<Change> {
    let [old, new] = [&edit.old_text, &edit.new_text].map(|text| text.replace("\r\n", "\n"));
    ensure!(!old.is_empty(), "oldText is empty.");
    ensure!(old != new, "oldText and newText are the same.");

    let loose;
    let (view, needle) = if exact.text.contains(&old) {
        (exact, View::new(old.as_bytes(), Strictness::Exact))
    } else {
        loose = View::new(file, Strictness::Loose);
        (&loose, View::new(old.as_bytes(), Strictness::Loose))
    };
    let Some(start) = view.text.find(&needle.text) else {
        bail!("oldText was not found.{}", nearest(&exact.text, &old))
    };
    if let Some(last) = view.text.rfind(&needle.text).filter(|last| *last != start) {
        let [first, last] = [start, last].map(|at| view.text[..at].matches('\n').count() + 1);
        bail!(
            "oldText occurs more than once, first on line {first} and last on line {last}. Include more of the text around it."
        );
    }

    let same = |pair: &(char, char)| pair.0 == pair.1;
    let prefix: usize = old.chars().zip(new.chars()).take_while(same).map(|(c, _)| c.len_utf8()).sum();
    let backwards = old[prefix..].chars().rev().zip(new[prefix..].chars().rev());
    let suffix: usize = backwards.take_while(same).map(|(c, _)| c.len_utf8()).sum();
    let in_file = |in_old: usize| {
        view.offsets[start + needle.offsets.partition_point(|at| (*at as usize) < in_old)] as usize
    };
    let replaced = in_file(prefix)..in_file(old.len() - suffix);
    let text = new[prefix..new.len() - suffix].to_owned();
    ensure!(
        file[replaced.clone()].is_utf8() || !text.contains(char::REPLACEMENT_CHARACTER),
        "\u{fffd} stands for bytes that are not UTF-8, and they would be lost. Make separate edits on either side."
    );
    Ok(Change { matched: in_file(0)..in_file(old.len()), replaced, text })
}

/// The line ending of the line that contains `at`. A last line without an ending gets that of the line
/// before.
fn line_ending(file: &[u8], at: usize) -> &'static str {
    let newline = file[at..].find_byte(b'\n').map(|ahead| at + ahead).or_else(|| file.rfind_byte(b'\n'));
    if newline.is_some_and(|newline| file[..newline].ends_with(b"\r")) { "\r\n" } else { "\n" }
}

#[derive(Clone, Copy, PartialEq)]
enum Strictness {
    /// Matches the text as the `read` tool shows it.
    Exact,
    /// Also ignores trailing spaces, and treats typographic punctuation as the ASCII that models retype it
    /// as.
    Loose,
}

/// A file's bytes as normalised text to search, with a map from the text back to the bytes.
struct View {
    text: String,
    /// For each byte of `text` and for its end, the offset in the source.
    offsets: Vec<u32>,
}

impl View {
    fn new(source: &[u8], strictness: Strictness) -> Self {
        let mut view =
            Self { text: String::with_capacity(source.len()), offsets: Vec::with_capacity(source.len() + 1) };
        let mut chars = source.char_indices().peekable();
        while let Some((at, _, mut c)) = chars.next() {
            if c == '\r' && chars.next_if(|(_, _, next)| *next == '\n').is_some() {
                c = '\n';
            }
            if strictness == Strictness::Loose {
                c = plain(c);
                if c == '\n' {
                    view.text.truncate(view.text.trim_end_matches([' ', '\t']).len());
                    view.offsets.truncate(view.text.len());
                }
            }
            view.text.push(c);
            view.offsets.resize(view.text.len(), at as u32);
        }
        view.offsets.push(source.len() as u32);
        view
    }
}

fn plain(c: char) -> char {
    match c {
        '\u{2018}'..='\u{201b}' => '\'',
        '\u{201c}'..='\u{201f}' => '"',
        '\u{2010}'..='\u{2015}' | '\u{2212}' => '-',
        '\u{a0}' | '\u{2002}'..='\u{200a}' | '\u{202f}' | '\u{3000}' => ' ',
        c => c,
    }
}

/// The lines most like `wanted`, placed by the best match for its longest line.
fn nearest(file: &str, wanted: &str) -> String {
    let lines: Vec<&str> = file.lines().collect();
    let wanted: Vec<&str> = wanted.lines().map(str::trim).collect();
    let Some((offset, anchor)) = wanted.iter().enumerate().max_by_key(|(_, line)| line.len()) else {
        return String::new();
    };
    let clipped = |line| text::head(str::trim(line), 200);
    let candidates: Vec<&str> = lines.iter().map(|line| clipped(line)).collect();
    let close = similar::get_close_matches(clipped(anchor), &candidates, 1, 0.3);
    let starts = (0..lines.len())
        .filter(|at| close.first() == Some(&candidates[*at]))
        .map(|at| at.saturating_sub(offset));
    let window = |start: usize| start..lines.len().min(start + wanted.len());
    let likeness = |start: &usize| TextDiff::from_slices(&candidates[window(*start)], &wanted).ratio();
    let Some(start) = starts.take(50).max_by(|a, b| likeness(a).total_cmp(&likeness(b))) else {
        return " Nothing in the file is like it; read the file again.".to_owned();
    };
    let shown = lines[window(start)].join("\n");
    format!(" The nearest text starts on line {}:\n{}", start + 1, text::head(&shown, 4000))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn edited(file: &[u8], edits: &[(&str, &str)]) -> Result<bstr::BString, String> {
        let edits: Vec<_> = edits
            .iter()
            .map(|(old, new)| Replacement { old_text: (*old).into(), new_text: (*new).into() })
            .collect();
        apply(file, &edits).map(Into::into).map_err(|error| format!("{error:#}"))
    }

    #[test]
    fn only_the_matched_bytes_change() {
        let cases: [(&[u8], &str, &str, &[u8]); 9] = [
            (b"caf\xe9\nx = 1\n", "x = 1", "x = 2", b"caf\xe9\nx = 2\n"),
            (b"caf\xe9 = 1", "caf\u{fffd} = 1", "caf\u{fffd} = 2", b"caf\xe9 = 2"),
            (b"\xef\xbb\xbfa\r\nb\r\n", "a\nb", "a\nnew\nb", b"\xef\xbb\xbfa\r\nnew\r\nb\r\n"),
            (b"a\r\nb\nc", "b\n", "b1\nb2\n", b"a\r\nb1\nb2\nc"),
            (b"a\r\nb", "b", "b\nc", b"a\r\nb\r\nc"),
            (b"\xff\xfea\0\r\0\n\0b\0", "b", "é", b"\xff\xfea\0\r\0\n\0\xe9\0"),
            ("x² = “a”  \nend".as_bytes(), "\"a\"\nend", "\"a\"\nfin", "x² = “a”  \nfin".as_bytes()),
            ("“a” \"a\"".as_bytes(), "\"a\"", "b", "“a” b".as_bytes()),
            (b"a \nb\n", "a  \nb", "a  \nc", b"a \nc\n"),
        ];
        for (file, old, new, expected) in cases {
            assert_eq!(edited(file, &[(old, new)]), Ok(expected.into()));
        }
    }

    #[test]
    fn a_bad_edit_says_what_to_do() {
        let file = b"fn one() {\n    let total = 1;\n}\naaa \xe9 b\n";
        let cases: [(&[(&str, &str)], &str); 6] = [
            (
                &[("one", "two"), ("let totl = 1;\n}", "x")],
                "nearest text starts on line 2:\n    let total = 1;\n}",
            ),
            (&[("aa", "b")], "more than once"),
            (&[("fn one", "x"), ("one()", "y")], "overlap"),
            (&[("", "x")], "empty"),
            (&[("one", "one")], "the same"),
            (&[("a \u{fffd} b", "x \u{fffd} y")], "would be lost"),
        ];
        for (edits, complaint) in cases {
            let error = edited(file, edits).unwrap_err();
            assert!(error.contains(complaint), "{error}");
        }
    }
}
