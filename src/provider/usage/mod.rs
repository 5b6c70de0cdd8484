//! How much of a plan or a rate limit is used, as Codex and providers' replies report it.

pub mod codex;
pub(super) mod replies;
