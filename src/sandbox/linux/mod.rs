//! The sandbox on Linux: read-only mounts, Landlock, and a seccomp filter that hands connections to the worker.
//!
//! There is no network or PID namespace, so ports and pids mean the same inside and outside.

mod broker;
mod filter;
mod landlock;
mod launcher;
mod listeners;
mod mounts;

pub use broker::Broker;
pub use launcher::{command, start};
pub use listeners::Listeners;
