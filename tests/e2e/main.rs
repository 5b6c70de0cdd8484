//! Tests of the whole product: the real executable, a real Neovim, real PTYs. Only the model is scripted.

mod accounts;
mod approval;
mod attach;
mod chat;
mod children;
mod extensions;
mod files;
mod git;
mod history;
mod host;
mod jobs;
#[cfg(feature = "live")]
mod live;
mod providers;
mod skills;
mod support;
mod usage;
mod waking;
mod watching;
