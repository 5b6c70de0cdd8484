mod backend;
pub mod changes;
mod front;
mod model;
mod neovim;
mod snapshot;
mod terminal;
mod vendors;
mod wire;
mod world;

use std::{
    thread,
    time::{Duration, Instant},
};

pub use backend::Backend;
pub use front::front;
pub use model::*;
pub use neovim::Neovim;
pub use serde_json::{Value, json};
pub use terminal::Terminal;
pub use vendors::Vendor;
pub use wire::{Api, Role, list};
pub use world::*;

/// Shorter than rouse's own 30 s timeouts, so that none of them can end a hang unnoticed. A real model needs
/// longer to read the prompt.
const WAIT_TIMEOUT: Duration = Duration::from_secs(if cfg!(feature = "live") { 180 } else { 25 });

/// Calls `attempt` until it succeeds. On a timeout, panics with the last error, which says what was seen.
#[track_caller]
pub fn eventually<T>(mut attempt: impl FnMut() -> Result<T, String>) -> T {
    let deadline = Instant::now() + WAIT_TIMEOUT;
    loop {
        match attempt() {
            Ok(value) => return value,
            Err(seen) if Instant::now() > deadline => panic!("gave up waiting: {seen}"),
            Err(_) => thread::sleep(Duration::from_millis(10)),
        }
    }
}

#[track_caller]
pub fn until(what: &str, mut holds: impl FnMut() -> bool) {
    eventually(|| holds().then_some(()).ok_or(what.to_owned()));
}

#[track_caller]
pub fn until_shown(wanted: &str, mut look: impl FnMut() -> String) -> String {
    eventually(|| {
        let seen = look();
        if seen.contains(wanted) { Ok(seen) } else { Err(format!("no `{wanted}` in:\n{seen}")) }
    })
}

pub trait Expect {
    fn has(&self, wanted: &str) -> &Self;
    fn lacks(&self, unwanted: &str) -> &Self;
}

impl Expect for str {
    #[track_caller]
    fn has(&self, wanted: &str) -> &Self {
        assert!(self.contains(wanted), "no `{wanted}` in:\n{}", &self[..self.floor_char_boundary(6000)]);
        self
    }

    #[track_caller]
    fn lacks(&self, unwanted: &str) -> &Self {
        assert!(!self.contains(unwanted), "`{unwanted}` is in:\n{}", &self[..self.floor_char_boundary(6000)]);
        self
    }
}
