//! How much of a file the model has been shown, which decides whether `write` may replace that file.

use std::ops::Range;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::id::EntryId;

/// What the model has been shown of one version of a file.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Seen {
    pub fingerprint: String,
    /// The lines that the model has yet to see, counted from 1 and in order.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unread: Vec<Range<u32>>,
    /// The reply whose `read` showed the last of these lines. The model wrote the other calls of that reply
    /// before it had the result, so they gain nothing from it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub read_in: Option<EntryId>,
}

impl Seen {
    /// Stands for the end of the file in a range of lines.
    pub const END: u32 = u32::MAX;

    pub fn whole(fingerprint: String) -> Self {
        Self::page(fingerprint, 1..Self::END)
    }

    pub fn page(fingerprint: String, shown: Range<u32>) -> Self {
        let unread = [1..shown.start, shown.end..Self::END].into_iter().filter(|lines| !lines.is_empty());
        Self { fingerprint, unread: unread.collect(), read_in: None }
    }

    /// Reads a stored record. Earlier releases stored a bare fingerprint, which stands for the whole file.
    pub fn from_value(value: &Value) -> Option<Self> {
        match value {
            Value::String(fingerprint) => Some(Self::whole(fingerprint.clone())),
            _ => Self::deserialize(value).ok(),
        }
    }

    /// The record to store in place of `stored`. Pages add up only if they are of the same version.
    pub fn added_to(&self, stored: &Value) -> Value {
        let Some(earlier) = Self::from_value(stored).filter(|seen| seen.fingerprint == self.fingerprint)
        else {
            return json!(self);
        };
        if earlier.unread.is_empty() {
            return stored.clone();
        }
        let overlaps = earlier
            .unread
            .iter()
            .flat_map(|old| self.unread.iter().map(|new| old.start.max(new.start)..old.end.min(new.end)));
        json!(Self { unread: overlaps.filter(|lines| !lines.is_empty()).collect(), ..self.clone() })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pages_of_one_version_add_up_in_any_order() {
        let page = |version: &str, lines| Seen::page(version.into(), lines);
        let sum = |pages: &[Seen]| {
            Seen::from_value(&pages.iter().fold(Value::Null, |stored, page| page.added_to(&stored))).unwrap()
        };
        let (start, middle, end) = (page("a", 1..10), page("a", 8..20), page("a", 20..Seen::END));
        assert_eq!(sum(&[end.clone(), start.clone(), middle.clone()]), Seen::whole("a".into()));
        assert_eq!(sum(&[start.clone(), page("a", 15..20)]).unread, [10..15, 20..Seen::END]);
        assert_eq!(sum(&[page("b", 1..20), end.clone()]), end);
        assert_eq!(sum(&[Seen::whole("a".into()), middle]), Seen::whole("a".into()));
    }

    #[test]
    fn the_bare_fingerprint_of_an_earlier_release_stands_for_the_whole_file() {
        assert_eq!(Seen::from_value(&json!("a")), Some(Seen::whole("a".into())));
    }
}
