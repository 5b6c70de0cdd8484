//! What each request in [`crate::rpc::request`] does, by topic.

mod agents;
mod extensions;
mod files;
mod handshake;
mod models;
mod work;
mod worktrees;
