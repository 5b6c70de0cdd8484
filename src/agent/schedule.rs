//! Orders the calls of one reply: calls that conflict run in the order written, and the rest side by side.
//!
//! A call is over when it returns. So a command that goes to the background stops holding up later calls.

use std::path::PathBuf;

use tokio::sync::watch;

use super::Effect;
use crate::config::paths;

/// What a call touches, as far as its order among other calls depends on that.
#[derive(Clone, Debug)]
pub struct Footprint(Vec<Use>);

#[derive(Clone, Debug)]
enum Use {
    /// Symlinks in these paths are resolved, so that two names for one file conflict.
    Read(PathBuf),
    Write(PathBuf),
    /// Children and background commands may read and write anything, but they are meant to run beside each
    /// other.
    Background,
    Everything,
}

pub struct Schedule(Vec<watch::Sender<Progress>>);

enum Progress {
    /// An extension may still rewrite the call, so what it touches is not known yet.
    Open,
    Planned(Footprint),
    Ended,
}

impl Footprint {
    /// Resolves paths, so it reads the file system.
    pub fn of(effects: &[Effect]) -> Self {
        let uses = effects.iter().map(|effect| match effect {
            Effect::Read(path) => Use::Read(paths::resolve(path)),
            Effect::Write(path) => Use::Write(paths::resolve(path)),
            Effect::Command { in_background: true, .. }
            | Effect::Delegate
            | Effect::Checkout
            | Effect::Download(_) => Use::Background,
            // A page may be one that a server of the project's makes from its files.
            Effect::Command { only_reads: true, .. }
            | Effect::Extension { only_reads: true }
            | Effect::Mcp { only_reads: true, .. }
            | Effect::Fetch(_) => Use::Read("/".into()),
            Effect::Command { only_reads: false, .. }
            | Effect::Extension { only_reads: false }
            | Effect::Mcp { only_reads: false, .. }
            | Effect::Input { .. }
            | Effect::Control
            | Effect::Unknown => Use::Everything,
        });
        Self(uses.collect())
    }

    fn conflicts_with(&self, other: &Self) -> bool {
        let conflict = |ours: &Use, theirs: &Use| match (ours, theirs) {
            (Use::Read(_), Use::Read(_)) | (Use::Background, Use::Background) => false,
            (Use::Read(a) | Use::Write(a), Use::Read(b) | Use::Write(b)) => {
                a.starts_with(b) || b.starts_with(a)
            }
            (Use::Background | Use::Everything, _) | (_, Use::Background | Use::Everything) => true,
        };
        self.0.iter().any(|ours| other.0.iter().any(|theirs| conflict(ours, theirs)))
    }
}

impl Schedule {
    pub fn new(calls: usize) -> Self {
        Self((0..calls).map(|_| watch::Sender::new(Progress::Open)).collect())
    }

    /// Waits until no call before the one at `index` can conflict with `footprint` any more.
    pub async fn wait_for_earlier(&self, index: usize, footprint: &Footprint) {
        let is_out_of_the_way = |progress: &Progress| match progress {
            Progress::Open => false,
            Progress::Planned(theirs) => !theirs.conflicts_with(footprint),
            Progress::Ended => true,
        };
        // The nearest call is usually the last to clear, so starting there saves a wake-up for each of the others.
        for earlier in self.0[..index].iter().rev().filter(|earlier| !is_out_of_the_way(&earlier.borrow())) {
            earlier.subscribe().wait_for(is_out_of_the_way).await.expect("the schedule holds the sender");
        }
    }

    /// Fixes what the call at `index` touches, so that later calls which do not conflict with it can start.
    pub fn planned(&self, index: usize, footprint: Footprint) {
        self.0[index].send_replace(Progress::Planned(footprint));
    }

    pub fn ended(&self, index: usize) {
        self.0[index].send_replace(Progress::Ended);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_calls_that_could_see_each_other_conflict() {
        let read = |path: &str| Effect::Read(path.into());
        let write = |path: &str| Effect::Write(path.into());
        let command = |only_reads| Effect::Command {
            line: String::new(),
            cwd: "/".into(),
            only_reads,
            in_background: false,
            unsandboxed: None,
        };
        let monitor = || Effect::Command {
            line: String::new(),
            cwd: "/".into(),
            only_reads: false,
            in_background: true,
            unsandboxed: None,
        };
        for (a, b, expected) in [
            (read("/p/a"), read("/p/a"), false),
            (write("/p/a"), read("/p/a"), true),
            (write("/p/src/a"), read("/p"), true),
            (write("/p/a"), read("/p/ab"), false),
            (write("/p/a"), write("/p/b"), false),
            (write("/p/x/../a"), write("/p/a"), true),
            (command(true), command(true), false),
            (command(true), read("/p/a"), false),
            (command(true), write("/p/a"), true),
            (command(false), read("/p/a"), true),
            (command(false), command(false), true),
            (monitor(), monitor(), false),
            (monitor(), Effect::Delegate, false),
            (monitor(), write("/p/a"), true),
            (monitor(), command(false), true),
            (Effect::Delegate, Effect::Delegate, false),
            (Effect::Delegate, write("/p/a"), true),
            (Effect::Control, read("/p/a"), true),
            (Effect::Extension { only_reads: true }, read("/p/a"), false),
            (Effect::Extension { only_reads: false }, read("/p/a"), true),
            (Effect::Unknown, read("/p/a"), true),
        ] {
            let [ours, theirs] = [&a, &b].map(|effect| Footprint::of(std::slice::from_ref(effect)));
            assert_eq!(
                [ours.conflicts_with(&theirs), theirs.conflicts_with(&ours)],
                [expected; 2],
                "{a:?} {b:?}"
            );
        }
    }
}
