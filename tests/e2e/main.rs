//! Tests of the whole product: the real executable, a real Neovim, real PTYs. Only the model is scripted.

mod accounts;
mod approval;
mod attach;
mod chat;
mod children;
mod files;
mod git;
mod host;
mod jobs;
#[cfg(feature = "live")]
mod live;
mod providers;
mod support;
mod usage;
mod waking;
mod watching;
