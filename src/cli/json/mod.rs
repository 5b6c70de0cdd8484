//! Everything that `--json` prints. Scripts depend on these names, so fields may be added but never changed.
//!
//! The types repeat the RPC's on purpose: the RPC is private, and a change to it must not reach scripts.

mod prune;
mod row;
mod run;
mod usage;

use std::io;

pub use prune::{Footprint, Pruning};
pub use row::Row;
pub use run::RunEvent;
use serde::Serialize;
pub use usage::UsageReport;

use super::output;
use crate::{config::Thinking, journal, rpc::Offer};

pub fn print(value: &impl Serialize) -> io::Result<()> {
    output(&serde_json::to_string(value)?)
}

#[derive(Serialize)]
pub struct Usage {
    input: u64,
    output: u64,
    cache_read: u64,
    cache_write: u64,
    cost: f64,
}

impl Usage {
    pub fn of(journal::Usage { input, output, cache_read, cache_write, cost }: journal::Usage) -> Self {
        Self { input, output, cache_read, cache_write, cost }
    }
}

/// One element of `rouse models --json`. Prices are dollars per million tokens.
#[derive(Serialize)]
pub struct Model<'a> {
    model: &'a str,
    context: Option<u64>,
    input: Option<f64>,
    output: Option<f64>,
    thinking: &'a [Thinking],
    images: Option<bool>,
}

impl<'a> Model<'a> {
    pub fn of(offer: &'a Offer) -> Self {
        let Offer { ref model, context, input, output, ref levels, images } = *offer;
        Self { model, context, input, output, thinking: levels, images }
    }
}
