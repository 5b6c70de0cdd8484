//! Anthropic's Messages API.

mod decode;
mod encode;
mod search;

pub use decode::Stream;
pub use encode::{encode, items};
