//! A user and two agents work in one repository in a random order, and the user takes things back.
//!
//! Every line is unique and begins with its author, and no agent is told to remove another's line.
//! - Only the user's own steps change which of the user's lines a file or a buffer holds.
//! - Undo, redo, revert and apply for one agent change none of the other's lines.
//! - Redo after an undo, and undo after a revert or an apply, give back the same bytes.
//! - Undo removes the lines of the last turn, except from a file that it names and that somebody else changed.
//!
//! `ROUSE_UNDO_ROUNDS` says how many rounds to play, and `ROUSE_UNDO_SEED` with which seed to begin.

mod round;
mod stage;

use std::{
    collections::BTreeMap,
    panic::{self, AssertUnwindSafe},
};

use round::{AGENTS, Round};
use stage::Stage;

/// The scripted model keeps every request, so a stage is replaced after this many rounds.
const ROUNDS_PER_STAGE: usize = 25;
/// A run of this many rounds must have put every check to use.
const ROUNDS_FOR_EVERY_CHECK: u64 = 200;

#[test]
#[expect(clippy::print_stderr, reason = "`make soak` shows what was checked")]
fn no_undo_redo_revert_or_apply_loses_a_line() {
    let number = |name, default| std::env::var(name).map_or(default, |text| text.parse().unwrap());
    let (first, rounds): (u64, u64) = (number("ROUSE_UNDO_SEED", 0), number("ROUSE_UNDO_ROUNDS", 12));
    let mut seeds = (first..first + rounds).peekable();
    let mut checked = BTreeMap::new();
    while seeds.peek().is_some() {
        let mut stage = Stage::new(&AGENTS);
        for seed in seeds.by_ref().take(ROUNDS_PER_STAGE) {
            stage.enter_new_project(&format!("project-{seed}"));
            let mut round = Round::new(&stage, seed, &mut checked);
            let outcome = panic::catch_unwind(AssertUnwindSafe(|| round.play()));
            assert!(
                outcome.is_ok(),
                "{}\nPlay it again with ROUSE_UNDO_SEED={seed} ROUSE_UNDO_ROUNDS=1",
                round.steps.join("\n")
            );
            // Neovim waits longer and longer before it restarts a host that keeps dying.
            if round.has_killed_host {
                break;
            }
        }
        eprintln!("{} rounds: {checked:?}", seeds.peek().map_or(rounds, |next| next - first));
    }
    if rounds >= ROUNDS_FOR_EVERY_CHECK {
        assert_eq!(Vec::from_iter(checked.into_keys()), round::Check::ALL);
    }
}
