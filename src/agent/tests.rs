//! Tables for the state that an agent folds out of its journal. In each case, entries are numbered from 1.

use std::sync::Arc;

use serde_json::json;
use tempfile::TempDir;
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

use super::{core::Core, ledger::Ledger};
use crate::{
    config::{Environment, paths::StateDir},
    id::{EntryId, Id},
    journal::{
        Block, Body, Delivery, FORMAT, Halt, Journal, Message, Outcome, Reply, Role, Settings, State, Stop,
        ToolCall, ToolOutput, Usage, Work, WorkUpdate,
    },
    rpc::{Event, Observer, Question},
};

const JOB: &str = "j000000";
const CHILD: &str = "a111111";

struct NoClients;

impl Observer for NoClients {
    fn publish(&self, _: Event) {}
}

/// The state after recording `bodies`, and the state that a new host rebuilds from the same file.
fn recorded_and_replayed(bodies: Vec<Body>) -> ([Core; 2], TempDir) {
    let dir = TempDir::new().unwrap();
    let mut env = Environment::default();
    env.set("XDG_STATE_HOME", dir.path().to_str().unwrap());
    let replay =
        |journal| Core::replay(id("a000000"), journal, StateDir::locate(&env).unwrap(), Arc::new(NoClients));
    let header = json!({
        "version": FORMAT, "id": "a000000", "name": "x", "created": "2026-01-01T00:00:00Z", "cwd": "/", "project": "/",
    });
    let path = dir.path().join("journal");
    let mut core =
        replay(Journal::create(path.clone(), &serde_json::from_value(header).unwrap(), Vec::new()).unwrap());
    for body in bodies {
        core.commit(body).unwrap();
    }
    ([core, replay(Journal::open(path).unwrap().1)], dir)
}

fn id(text: &str) -> Id {
    Id::parse(text).unwrap()
}

fn tokens(output: u64) -> Usage {
    Usage { output, ..Usage::default() }
}

fn queued(text: &str) -> Body {
    Body::Queued { message: Message::plain(text), delivery: Delivery::Steer, past_parent: false }
}

/// Entries 1 and 2 deliver the message "first", and `rest` starts at 3.
fn asked(rest: impl IntoIterator<Item = Body>) -> Vec<Body> {
    [queued("first"), Body::Delivered { queued: 1 }].into_iter().chain(rest).collect()
}

fn reply(text: &str, calls: &[&str], stop: Stop) -> Body {
    let calls = calls.iter().map(|id| Block::Call(ToolCall { id: (*id).into(), ..ToolCall::default() }));
    let blocks = [Block::Text { text: text.into() }].into_iter().chain(calls).collect();
    Body::Reply(Reply { model: String::new(), blocks, native: json!(null), usage: tokens(10), stop })
}

fn answer() -> Body {
    reply("answer", &[], Stop::Finished)
}

fn result(call: &str, told: &[EntryId]) -> Body {
    Body::ToolResult {
        call: call.into(),
        output: ToolOutput::default(),
        told: told.into(),
        repeats_told: false,
    }
}

fn started(work: &str, role: Role, task_bound: bool) -> Body {
    let (name, title) = Default::default();
    Body::WorkStarted {
        work: Work { id: id(work), name, title, role, call: None, task_bound, is_private: false },
    }
}

fn task(work: &str) -> Body {
    started(work, Role::Task, false)
}

/// The job that the entry `work` started waits for input.
fn prompted(work: EntryId) -> Body {
    Body::WorkUpdate { work, update: WorkUpdate { wakes: true, ..WorkUpdate::default() } }
}

fn ended_with(work: EntryId, wakes: bool, usage: Usage) -> Body {
    let outcome = Some(Outcome { usage, ..Outcome::new(State::Done, 0.0) });
    Body::WorkUpdate { work, update: WorkUpdate { outcome, wakes, ..WorkUpdate::default() } }
}

fn ended(work: EntryId) -> Body {
    ended_with(work, true, Usage::default())
}

fn ended_quietly(work: EntryId) -> Body {
    ended_with(work, false, Usage::default())
}

fn notice(told: &[EntryId]) -> Body {
    Body::Notice { told: told.into() }
}

fn halted(halt: Halt) -> Body {
    Body::Halted { halt, withdrawn: Vec::new() }
}

fn failed() -> Body {
    halted(Halt::Failed { error: String::new() })
}

fn ask(core: &mut Core, work: Option<&str>) {
    let question = Question { work: work.map(id), ..Question::choice(String::new(), ["Yes"]) };
    core.questions.push((question, oneshot::channel().0));
}

#[test]
fn the_state_follows_from_the_journal() {
    let task_bound = || Body::Settings(Settings { task_bound: true, ..Settings::default() });
    for (case, bodies, expected) in [
        ("no message yet", vec![], State::Done),
        ("a message in the queue", vec![queued("first")], State::Queued),
        ("a message with no reply", asked([]), State::Queued),
        ("an answer", asked([answer()]), State::Done),
        (
            "a result with no reply",
            asked([reply("", &["a"], Stop::Finished), result("a", &[])]),
            State::Queued,
        ),
        ("a reply to be continued", asked([reply("", &[], Stop::Continue)]), State::Queued),
        ("a running job", asked([task(JOB), answer()]), State::Waiting),
        ("a running service", asked([started(JOB, Role::Service, false), answer()]), State::Done),
        (
            "a service that must end first",
            asked([started(JOB, Role::Service, true), answer()]),
            State::Working,
        ),
        ("the user's own command", asked([started(JOB, Role::Shared, true), answer()]), State::Done),
        ("a job at a prompt", asked([task(JOB), answer(), prompted(3)]), State::Queued),
        ("an untold ending", asked([task(JOB), answer(), ended(3)]), State::Queued),
        ("a quiet ending", asked([task(JOB), answer(), ended_quietly(3)]), State::Done),
        ("a notice with no reply", asked([task(JOB), answer(), ended(3), notice(&[5])]), State::Queued),
        (
            "an ending told in a result",
            asked([task(JOB), ended(3), result("a", &[4]), answer()]),
            State::Done,
        ),
        ("a note for the model", asked([answer(), Body::ModelNote { text: String::new() }]), State::Done),
        ("a pause", asked([halted(Halt::Paused)]), State::Paused),
        ("an ending during a pause", asked([task(JOB), halted(Halt::Paused), ended(3)]), State::Paused),
        ("a message after a pause", asked([halted(Halt::Paused), queued("more")]), State::Queued),
        ("a failure", asked([failed()]), State::Failed),
        ("an ending after a failure", asked([task(JOB), failed(), ended(3)]), State::Queued),
        ("an ending after a run failed", asked([task_bound(), task(JOB), failed(), ended(4)]), State::Failed),
        ("a kill with work left", asked([task(JOB), halted(Halt::Killed)]), State::Working),
        ("a kill", asked([task(JOB), halted(Halt::Killed), ended(3)]), State::Killed),
        ("going back after a failure", asked([failed(), Body::Jumped]), State::Done),
        ("a fork", asked([task(JOB), queued("more"), Body::Forked { from: id(CHILD) }]), State::Done),
    ] {
        let (cores, _dir) = recorded_and_replayed(bodies);
        assert_eq!(cores.map(|core| core.state()), [expected; 2], "{case}");
    }
}

#[test]
fn only_an_unfinished_agent_is_shown_as_asking() {
    for (bodies, is_in_turn, without_question, with_question) in [
        (asked([]), true, State::Working, State::Asking),
        (asked([halted(Halt::Paused)]), true, State::Working, State::Asking),
        (asked([]), false, State::Queued, State::Asking),
        (asked([task(JOB), answer()]), false, State::Waiting, State::Asking),
        (asked([answer()]), false, State::Done, State::Done),
        (asked([halted(Halt::Paused)]), false, State::Paused, State::Paused),
        (asked([failed()]), false, State::Failed, State::Failed),
    ] {
        let ([mut core, _], _dir) = recorded_and_replayed(bodies);
        core.loop_stop = is_in_turn.then(CancellationToken::new);
        let before = core.state();
        ask(&mut core, None);
        assert_eq!([before, core.state()], [without_question, with_question]);
    }
}

#[test]
fn a_question_ends_with_the_work_that_asked_it() {
    let ([mut core, _], _dir) = recorded_and_replayed(asked([task(JOB), task(CHILD)]));
    for work in [None, Some(JOB), Some(CHILD)] {
        ask(&mut core, work);
    }
    core.record(prompted(4));
    core.record(ended(3));
    let askers: Vec<_> = core.questions.iter().map(|(question, _)| question.work.clone()).collect();
    assert_eq!(askers, [None, Some(id(CHILD))]);
}

#[test]
fn entries_fold_into_the_queue_the_open_calls_and_the_task() {
    let calls = || reply("looking", &["a", "b"], Stop::Finished);
    let withdrawal = Body::Halted { halt: Halt::Paused, withdrawn: vec![3] };
    let silence = reply("", &[], Stop::Finished);
    // Each case has its queue, its open calls, the task's title, answer and requests, and the tokens of all tasks.
    for (case, bodies, expected) in [
        ("queued", vec![queued("first\nmore")], json!([[1], [], "first", "", 0, 0])),
        ("calls", asked([calls()]), json!([[], ["a", "b"], "first", "looking", 1, 10])),
        ("one result", asked([calls(), result("b", &[])]), json!([[], ["a"], "first", "looking", 1, 10])),
        ("a silent reply", asked([calls(), silence]), json!([[], [], "first", "looking", 2, 20])),
        ("steering", asked([queued("second")]), json!([[3], [], "first", "", 0, 0])),
        ("a withdrawal", asked([queued("second"), withdrawal]), json!([[], [], "first", "", 0, 0])),
        ("a new task", asked([answer(), queued("second")]), json!([[4], [], "second", "", 0, 10])),
        (
            "while waiting",
            asked([task(JOB), answer(), queued("second")]),
            json!([[5], [], "first", "answer", 1, 10]),
        ),
        (
            "after a pause",
            asked([halted(Halt::Paused), queued("second")]),
            json!([[4], [], "first", "", 0, 0]),
        ),
        ("after a failure", asked([failed(), queued("second")]), json!([[4], [], "second", "", 0, 0])),
        ("going back", asked([answer(), Body::Jumped]), json!([[], [], "first", "", 1, 10])),
        (
            "a fork",
            asked([calls(), queued("x"), Body::Forked { from: id(CHILD) }]),
            json!([[], [], "", "", 0, 0]),
        ),
    ] {
        for core in recorded_and_replayed(bodies).0 {
            let queue: Vec<_> = core.queue.iter().map(|(entry, _)| entry).collect();
            let open: Vec<_> = core.open_calls.iter().map(|call| &call.id).collect();
            let task = &core.task;
            let found = json!([queue, open, task.title, task.answer, task.requests, core.usage.tokens()]);
            assert_eq!(found, expected, "{case}");
        }
    }
}

#[test]
fn the_ledger_keeps_each_update_until_it_is_told() {
    let model_note = || Body::ModelNote { text: String::new() };
    // Each case has the running work, the untold entries, and whether those wake the agent.
    for (case, bodies, running, untold, wakes) in [
        ("started", vec![task(JOB), task(CHILD)], vec![JOB, CHILD], vec![], false),
        ("ended", vec![task(JOB), task(CHILD), ended(1)], vec![CHILD], vec![3], true),
        ("ended quietly", vec![task(JOB), ended_quietly(1)], vec![], vec![2], false),
        ("ended twice", vec![task(JOB), ended(1), ended(1)], vec![], vec![2], true),
        ("unknown work", vec![model_note(), ended(1)], vec![], vec![1], false),
        ("told in a notice", vec![task(JOB), ended(1), model_note(), notice(&[2])], vec![], vec![3], false),
        ("told in a result", vec![task(JOB), prompted(1), result("a", &[2])], vec![JOB], vec![], false),
        ("a later prompt", vec![task(JOB), prompted(1), prompted(1)], vec![JOB], vec![3], true),
        ("a prompt, then the end", vec![task(JOB), prompted(1), ended_quietly(1)], vec![], vec![3], false),
        (
            "another's prompt",
            vec![task(JOB), task(CHILD), prompted(1), ended(2)],
            vec![JOB],
            vec![3, 4],
            true,
        ),
        ("a child's two tasks", vec![task(CHILD), ended(1), task(CHILD), ended(3)], vec![], vec![2, 4], true),
    ] {
        for Core { ledger, .. } in recorded_and_replayed(bodies).0 {
            let work: Vec<_> = ledger.running().map(|work| work.id.as_str()).collect();
            assert_eq!(
                (&work, &ledger.untold().collect(), ledger.wakes()),
                (&running, &untold, wakes),
                "{case}"
            );
        }
    }
}

fn ledger_after(bodies: Vec<Body>) -> Ledger {
    let ([core, _], _dir) = recorded_and_replayed(bodies);
    core.ledger
}

#[test]
fn a_reserved_update_is_offered_to_no_other_call_and_stays_untold() {
    let mut ledger = ledger_after(vec![task(JOB), task(CHILD), ended(1), ended(2)]);
    assert_eq!(Vec::from_iter(ledger.untold_about(&id(JOB))), [3]);
    ledger.reserve(3);
    assert_eq!((ledger.untold_about(&id(JOB)).count(), ledger.untold().collect()), (0, vec![3, 4]));
}

#[test]
fn a_childs_latest_total_replaces_its_earlier_one() {
    let tasks =
        [(1, 10), (3, 25), (5, 0)].map(|(work, total)| [task(CHILD), ended_with(work, true, tokens(total))]);
    assert_eq!(Vec::from_iter(ledger_after(tasks.concat()).children_usage()), [tokens(25)]);
}

#[test]
fn only_the_unwanted_work_is_ended_and_quietly() {
    let mut ledger = ledger_after(vec![task(JOB), task(CHILD)]);
    assert!(!ledger.is_ending_work());
    ledger.end_quietly(|work| work.id == id(JOB));
    let ending =
        [1, 2].map(|entry| ledger.get(entry).map(|running| (running.kill.is_cancelled(), running.quiet)));
    assert_eq!((ending, ledger.is_ending_work()), ([Some((true, true)), Some((false, false))], true));
}
