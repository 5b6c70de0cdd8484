//! Replaces secret values in text by labels that say what they hide.
//!
//! Output often holds only a part of a value, because a program cut it short or wrapped it. So the search is
//! for short pieces of each value, in the text without its line breaks, and each hit is extended both ways.

use std::ops::Range;

use aho_corasick::AhoCorasick;

use super::values::{SHORTEST_VALUE, switches};

const PIECE: usize = SHORTEST_VALUE;
/// Pieces start this far apart, so that every part of `SHORTEST_PART` bytes holds one.
const STRIDE: usize = 4;
const SHORTEST_PART: usize = PIECE + STRIDE;
/// A part with this many [`switches`] is unlikely to be ordinary text.
const FEWEST_SWITCHES: usize = 4;

/// The default masks nothing.
#[derive(Default)]
pub struct Mask {
    /// Each value without its line breaks, and its label.
    secrets: Vec<(Vec<u8>, String)>,
    /// For each pattern of `search`, its index in `secrets` and its offset in that value.
    pieces: Vec<(usize, usize)>,
    search: Option<AhoCorasick>,
}

/// A text without its line breaks and the blanks around them.
struct Joined {
    bytes: Vec<u8>,
    /// Where each line starts in `bytes`, and in the text.
    starts: Vec<(usize, usize)>,
}

impl Mask {
    /// Takes each value with a description of where it comes from.
    pub fn new<'a>(values: impl IntoIterator<Item = (&'a str, &'a str)>) -> Self {
        let mut mask = Self::default();
        for (value, source) in values {
            let value = Joined::new(value).bytes;
            let Some(last) = value.len().checked_sub(PIECE) else { continue };
            mask.pieces.extend((0..=last).step_by(STRIDE).map(|offset| (mask.secrets.len(), offset)));
            mask.secrets.push((value, format!("[masked: {source}]")));
        }
        if !mask.pieces.is_empty() {
            let pieces =
                mask.pieces.iter().map(|(secret, offset)| &mask.secrets[*secret].0[*offset..][..PIECE]);
            mask.search = Some(AhoCorasick::new(pieces).expect("the limit is billions of pieces"));
        }
        mask
    }

    /// Masks text that has no escape codes left in it. The number of lines stays the same.
    pub fn apply(&self, text: String) -> String {
        let Some(search) = &self.search else { return text };
        let joined = Joined::new(&text);
        let mut masked = String::new();
        let mut done = 0;
        for (found, label) in self.find(search, &joined.bytes) {
            let start = text.floor_char_boundary(joined.in_text(found.start)).max(done);
            let end = text.ceil_char_boundary(joined.in_text(found.end - 1) + 1).max(start);
            masked += &text[done..start];
            masked += &vec![label; text[start..end].split('\n').count()].join("\n");
            done = end;
        }
        masked + &text[done..]
    }

    pub fn apply_to_error(&self, error: anyhow::Error) -> anyhow::Error {
        anyhow::anyhow!(self.apply(format!("{error:#}")))
    }

    /// The ranges to mask, in order, with none inside another.
    fn find(&self, search: &AhoCorasick, text: &[u8]) -> Vec<(Range<usize>, &str)> {
        let mut found: Vec<(Range<usize>, &str)> = Vec::new();
        for hit in search.find_overlapping_iter(text) {
            let (secret, offset) = self.pieces[hit.pattern()];
            let ((value, label), at) = (&self.secrets[secret], hit.start());
            let before =
                text[..at].iter().rev().zip(value[..offset].iter().rev()).take_while(|(a, b)| a == b);
            let before = before.take(STRIDE).count();
            // The piece before this one has matched too, and has been extended over the same range.
            if before == STRIDE {
                continue;
            }
            let after = text[at..].iter().zip(&value[offset..]).take_while(|(a, b)| a == b).count();
            let range = at - before..at + after;
            if gives_away(&text[range.clone()], value) {
                found.push((range, label));
            }
        }
        // Two keys can share a long start. The whole value comes first, so that the label is the right one.
        found.sort_by_key(|(range, _)| (range.start, usize::MAX - range.end));
        found.dedup_by(|(next, _), (kept, _)| next.end <= kept.end);
        found
    }
}

/// Whether a part of a value must be masked. A few words of `development-secret-change-me` must not be.
fn gives_away(part: &[u8], value: &[u8]) -> bool {
    let is_most = part.len() * 3 >= value.len() * 2;
    part.len() == value.len()
        || (part.len() >= SHORTEST_PART && (is_most || switches(part) >= FEWEST_SWITCHES))
}

impl Joined {
    fn new(text: &str) -> Self {
        let mut joined = Self { bytes: Vec::with_capacity(text.len()), starts: Vec::new() };
        let mut position = 0;
        for line in text.split_inclusive('\n') {
            let indent = line.len() - line.trim_start().len();
            joined.starts.push((joined.bytes.len(), position + indent));
            joined.bytes.extend_from_slice(line.trim().as_bytes());
            position += line.len();
        }
        joined
    }

    /// Where the byte at `index` is in the text.
    fn in_text(&self, index: usize) -> usize {
        let (start, in_text) = self.starts[self.starts.partition_point(|(start, _)| *start <= index) - 1];
        in_text + index - start
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_are_masked_whole_cut_or_wrapped() {
        let mask = Mask::new([
            ("fake-a1b2c3d4e5f6g7h8i9j0k1l2", "A"),
            ("fake-a1b2c3d4e5-other", "B"),
            ("development-secret-change-me", "C"),
            ("pässwörd1", "D"),
            ("tiny", "E"),
        ]);
        for (text, masked) in [
            ("x=fake-a1b2c3d4e5f6g7h8i9j0k1l2;\n", "x=[A];\n"),
            ("fake-a1b2c3d4e5-other fake-a1b2c3d4e5-other", "[B] [B]"),
            ("'fake-a1b2c3d4e5f...", "'[A]..."),
            ("...6g7h8i9j0k1l2'", "...[A]'"),
            ("a fak\r\n\n  e-a1b2c3d4e5f6g7h8i9j0k1l\n2 b", "a [A]\n[A]\n[A]\n[A] b"),
            ("development-secret-change-me, development-secret-chan…", "[C], [C]…"),
            ("épässwörd1pässwörd1é", "é[D][D]é"),
            ("the development-server, fake-a1b2, tiny\n\n", "the development-server, fake-a1b2, tiny\n\n"),
            ("", ""),
        ] {
            assert_eq!(mask.apply(text.into()), masked.replace('[', "[masked: "), "{text}");
        }
    }
}
