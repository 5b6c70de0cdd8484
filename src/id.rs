//! Identifiers for agents, jobs and journal entries.

use std::fmt;

use serde::{Deserialize, Serialize};

/// Crockford's base 32, which leaves out the letters that are easily mistaken for digits.
const ALPHABET: &[u8] = b"0123456789abcdefghjkmnpqrstvwxyz";
const RANDOM_LENGTH: usize = 6;

/// The short id of an agent, a job or a function. An id is safe to use as a file name.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Id(String);

/// What an [`Id`] names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Kind {
    Agent,
    Job,
    Function,
}

/// An entry's number within its journal. Later entries have higher numbers.
pub type EntryId = u32;

impl Id {
    pub fn random(kind: Kind) -> Self {
        let initial = match kind {
            Kind::Agent => 'a',
            Kind::Job => 'j',
            Kind::Function => 'f',
        };
        let suffix = (0..RANDOM_LENGTH).map(|_| char::from(ALPHABET[fastrand::usize(..ALPHABET.len())]));
        Self([initial].into_iter().chain(suffix).collect())
    }

    pub fn parse(text: &str) -> Option<Self> {
        let suffix = text.strip_prefix(['a', 'j', 'f'])?;
        let valid = suffix.len() == RANDOM_LENGTH && suffix.bytes().all(|byte| ALPHABET.contains(&byte));
        valid.then(|| Self(text.to_owned()))
    }

    pub fn kind(&self) -> Kind {
        match self.0.as_bytes()[0] {
            b'a' => Kind::Agent,
            b'j' => Kind::Job,
            _ => Kind::Function,
        }
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl TryFrom<String> for Id {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        Self::parse(&text).ok_or_else(|| format!("`{text}` is not an id"))
    }
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
