//! The Chat Completions API, including the dialects of the many providers that offer it.

mod calls;
mod decode;
mod encode;
mod tags;

pub use decode::Stream;
pub use encode::{encode, items};

/// Where `native` keeps each call's `extra_content`, in call order. Its other fields are those of a message.
const CALL_EXTRAS: &str = "extra_content";
