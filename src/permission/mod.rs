//! Deciding which calls need a person's approval, and asking for it.

mod command;
mod confinement;
mod connections;
mod consent;
mod deletions;
mod detach;
mod environment;
mod gate;
mod git;
mod globs;
mod grants;
mod judge;
mod limits;
mod made;
mod outside;
mod places;
mod precious;
mod prefix;
mod reach;
mod reading;
mod readonly;
pub mod shell;
mod steps;

pub use confinement::hiding_policy;
pub use consent::Consent;
pub use environment::neutralize;
pub use gate::Gate;
pub use reading::only_reads;

use self::prefix::Prefix;

const UNSURE: &str = "what it would touch cannot be told before it runs";

/// Why a command is not free.
#[derive(Debug, PartialEq)]
struct Objection {
    reason: String,
    /// The prefixes that, once granted, would free it.
    always: Vec<Prefix>,
}

impl From<String> for Objection {
    fn from(reason: String) -> Self {
        Self { reason, always: Vec::new() }
    }
}
