//! Tests of the whole product: the real executable, a real Neovim, real PTYs. Only the model is scripted.

mod accounts;
mod approval;
mod attach;
mod buffers;
mod chat;
mod children;
mod crash;
mod demo;
mod extensions;
mod faults;
mod files;
mod git;
mod guard;
mod history;
mod host;
mod hostile;
mod install;
mod jobs;
mod keys;
mod language;
mod layers;
mod limits;
#[cfg(feature = "live")]
mod live;
mod manual;
mod privacy;
mod providers;
mod review;
mod skills;
mod stored;
mod support;
mod usage;
mod waking;
mod watching;
mod workers;
mod worktrees;
