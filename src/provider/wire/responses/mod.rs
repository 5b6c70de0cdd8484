//! OpenAI's Responses API, used without server-side storage.

mod decode;
mod encode;

pub use decode::Stream;
pub use encode::{encode, items};
