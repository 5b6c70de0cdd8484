//! An agent's state for others: as a row, as a progress report, and as a child's answer.

use jiff::Timestamp;

use super::{Agent, Core, checklist};
use crate::{
    id::EntryId,
    journal::{Halt, Outcome, Role, State, Usage, WorkUpdate, spoken},
    rpc::{AgentDetail, Detail, Row, Standing},
    text,
};

const LARGEST_ANSWER: usize = 50_000;
const PARTIAL_ANSWER: usize = 2_000;
const LARGEST_QUOTE: usize = 2_000;

pub fn row(agent: &Agent, core: &Core) -> Row {
    let header = &agent.header;
    let state = core.state();
    let agent_env = agent.env();
    let model = agent_env.as_ref().and_then(|agent_env| agent_env.model(&core.settings.model).ok());
    let awaiting_env = (state == State::Queued && agent_env.is_none())
        .then(|| "carries on once Neovim or rouse runs in its project".to_owned());

    Row {
        id: header.id.clone(),
        name: name(agent, core).to_owned(),
        state,
        owner: header.child.as_ref().map(|child| child.parent.clone()),
        project: header.project.clone(),
        title: if header.child.is_some() {
            core.task.title.clone()
        } else {
            core.title.clone().unwrap_or_default()
        },
        started: core.task.started.max(header.created),
        ended: state.is_over().then_some(core.last_change.max(header.created)),
        detail: Detail::Agent(Box::new(AgentDetail {
            cwd: header.cwd.clone(),
            worktree: header.own_worktree().map(Into::into),
            branch: core.worktree.branch.clone(),
            unapplied: core.worktree.unapplied,
            model: core.settings.model.clone(),
            thinking: model
                .as_ref()
                .map_or(core.settings.thinking, |model| model.thinking(core.settings.thinking)),
            approval: agent.approval(),
            lacks_sandbox: agent.known_problem().is_some(),
            after_plan: agent.after_plan(core),
            usage: total_usage(core),
            dollars_passed: agent_env.and_then(|env| core.meter.dollars_passed(&env.config.budget)),
            context_tokens: core.context_tokens,
            context_window: model.and_then(|model| model.context_window()),
            tools: core.task.tools,
            step: awaiting_env.clone().or_else(|| step(core, state)),
            activity: awaiting_env.or_else(|| core.task.recent_calls.back().cloned()),
            error: error(core).map(str::to_owned),
            progress: (core.progress.clone())
                .or_else(|| core.compaction.as_ref().map(|_| "Compacting".to_owned()))
                .or_else(|| core.slow_commands.last().map(|name| format!("Running /{name}"))),
            handover: core.handover.clone(),
            segments: core.segments.clone(),
            has_timers: !core.timers.is_empty(),
            retry: core.retry.clone(),
            questions: core.questions.iter().map(|(question, _)| question.clone()).collect(),
            todo: checklist::items(core),
            queued: core.queued_messages().map(|message| text::headline(&message.text, 200)).collect(),
            loaded: true,
            standing: Standing::default(),
        })),
    }
}

pub fn name<'a>(agent: &'a Agent, core: &'a Core) -> &'a str {
    core.name.as_ref().unwrap_or(&agent.header.name)
}

fn step(core: &Core, state: State) -> Option<String> {
    match (core.open_calls.first(), state) {
        (Some(call), State::Working) => {
            Some(format!("{} {}", call.tool.as_ref().unwrap_or(&call.name), call.title))
        }
        (None, State::Working) => Some("thinking".to_owned()),
        (_, State::Waiting) => {
            let task = core.ledger.running().find(|work| work.role == Role::Task)?;
            Some(format!("waiting for {}", task.title))
        }
        _ => None,
    }
}

fn total_usage(core: &Core) -> Usage {
    let mut total = core.usage;
    for usage in core.ledger.children_usage() {
        total += usage;
    }
    total
}

fn error(core: &Core) -> Option<&str> {
    if let Some(Halt::Failed { error }) = &core.halt { Some(error) } else { None }
}

pub fn progress(agent: &Agent, core: &Core) -> String {
    let task = &core.task;
    let mut lines = vec![
        format!("Agent \"{}\" ({}) is {}", name(agent, core), agent.id(), core.state()),
        format!("Task: {}", task.title),
        format!(
            "{}, {}",
            text::count(task.requests as usize, "turn"),
            text::count(task.tools as usize, "tool call")
        ),
    ];
    lines.extend(task.recent_calls.iter().map(|call| format!("- {call}")));
    lines.extend(core.ledger.running().map(|work| format!("Running: {} ({})", work.name, work.id)));
    lines.extend(core.questions.iter().map(|(question, _)| {
        format!("Waiting for the user: it {}", text::headline(&question.phrase(), 200))
    }));
    lines.extend(error(core).map(|error| format!("Error: {error}")));
    let live = spoken(&core.live);
    let answer = if live.is_empty() { &task.answer } else { &live };
    if !answer.is_empty() {
        lines.push(format!("Latest text:\n{}", text::tail(answer, PARTIAL_ANSWER)));
    }
    lines.join("\n")
}

/// Lists the running work for a model that has lost track of it, after a compaction or a change of branch.
pub fn running_work(core: &Core) -> String {
    let running = core.ledger.reported().filter(|work| work.role != Role::Shared);
    let lines: String = running
        .map(|work| format!("\n- {} \"{}\" ({}): {}", work.id.kind(), work.name, work.id, work.title))
        .collect();
    if lines.is_empty() {
        return "You have no work running.".to_owned();
    }
    format!(
        "This work, and no other, is running. Do not start it again; a notice tells when each ends.{lines}"
    )
}

/// What a parent is told when its child's task is over.
pub fn ending(agent: &Agent, core: &Core, state: State) -> WorkUpdate {
    let task = &core.task;
    let verdict = match state {
        State::Done => "completed",
        State::Failed => "failed",
        _ => "aborted",
    };
    let mut status = format!("### [{}] {verdict}\nid: {}\n\n", agent.header.name, agent.id());
    status += &interventions(core, state);
    if let Some(error) = error(core) {
        status += &format!("Error: {error}\n\n");
    }
    if task.answer.is_empty() {
        status += "(It wrote no answer.)";
    } else if state != State::Done {
        status += "It was interrupted, having written:\n";
    }
    let truncated = task.answer.len() > LARGEST_ANSWER;
    let cut = truncated
        .then(|| format!("[Cut at 50 KB. The whole answer is in {}]", core.journal.path().display()));
    let outcome = Outcome {
        error: error(core).map(str::to_owned),
        truncated,
        tools: task.tools,
        usage: total_usage(core),
        ..Outcome::new(state, Timestamp::now().duration_since(task.started).as_secs_f64())
    };
    WorkUpdate {
        unseen: None,
        status,
        body: text::head(&task.answer, LARGEST_ANSWER).to_owned(),
        footer: cut.iter().chain(&task.postscript).map(|part| format!("\n\n{part}")).collect(),
        outcome: Some(outcome),
        wakes: true,
    }
}

/// What the user did to a child during its task. Without this, an answer to the user's words would read to the
/// parent like a child that ignored its orders.
fn interventions(core: &Core, state: State) -> String {
    let is_delivered = |id: &&EntryId| core.queue.iter().all(|(waiting, _)| waiting != *id);
    let messages = core.task.past_parent.iter().filter(is_delivered);
    let mut told = String::new();
    for message in messages.filter_map(|id| core.journal.message(*id)) {
        let quote = text::abridge(&message.text, LARGEST_QUOTE).replace('\n', "\n> ");
        told += &format!("The user wrote to it directly:\n> {quote}\n\n");
    }
    if state == State::Killed && core.task.is_killed_by_user {
        told += "The user killed it. Do not start it again unless they ask.\n\n";
    }
    told
}
