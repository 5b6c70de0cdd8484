//! The steps of one round, and what must hold after each.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::File,
    io::Write,
};

use fastrand::Rng;

use super::stage::{Files, Stage, Texts, orders};
use crate::support::*;

pub const AGENTS: [&str; 2] = ["ann", "bob"];

/// Git may refuse any of these, or stop at a conflict.
const GIT_COMMANDS: [&[&str]; 9] = [
    &["add -A"],
    &["add -A", "commit -m work"],
    &["stash -u"],
    &["stash pop"],
    &["stash -u", "stash pop"],
    &["switch other"],
    &["stash -u", "switch other"],
    &["add -A", "commit -m work", "switch -"],
    &["stash -u", "merge --no-edit other", "stash pop"],
];

/// The checks that apply only if a step has changed something.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Check {
    TurnRemoved,
    UndoRedone,
    RevertUndone,
    ApplyUndone,
}

impl Check {
    pub const ALL: [Self; 4] = [Self::TurnRemoved, Self::UndoRedone, Self::RevertUndone, Self::ApplyUndone];
}

/// A new line, and where it goes.
#[derive(Clone)]
struct Insertion {
    file: String,
    /// `None` for a new file.
    after: Option<String>,
    line: String,
}

impl Insertion {
    fn command(&self) -> String {
        let Self { file, after, line } = self;
        match after {
            Some(after) => format!("sed -i '/^{after}$/a {line}' {file}"),
            None => format!("echo '{line}' > {file}"),
        }
    }

    fn tool_call(&self) -> (&'static str, Value) {
        let Self { file, after, line } = self;
        match after {
            Some(old) => (
                "edit",
                json!({ "path": file, "edits": [{ "oldText": old, "newText": format!("{old}\n{line}") }] }),
            ),
            None => ("write", json!({ "path": file, "content": format!("{line}\n") })),
        }
    }
}

/// A command that waits at its agent's gate.
struct Held {
    gate: File,
    is_inline: bool,
    /// The line that it writes after the gate.
    last_line: String,
}

/// What the next undo has to take back.
#[derive(Default)]
struct Turn {
    by_tools: Vec<Insertion>,
    /// Emptied when something else could have made these changes, for all that the host can tell.
    by_commands: Vec<Insertion>,
    /// The files in which the undo may meet a conflict.
    contested: BTreeSet<String>,
}

#[derive(Default)]
struct Agent {
    id: Option<String>,
    held: Option<Held>,
    last_turn: Option<Turn>,
    /// The child whose worktree has changes to apply.
    child: Option<String>,
}

pub struct Round<'a> {
    stage: &'a Stage,
    random: Rng,
    agents: [Agent; 2],
    /// The files as they were after the last step.
    files: Files,
    /// The user's lines.
    written: Vec<String>,
    /// The lines of jobs, for which any inline command that runs meanwhile may get the blame.
    unowned: BTreeSet<String>,
    serial: usize,
    checked: &'a mut BTreeMap<Check, usize>,
    pub steps: Vec<String>,
    pub has_killed_host: bool,
}

/// Each line by `author`, in order, with its file.
fn lines_by<'a>(author: &str, texts: &'a Texts) -> Vec<(&'a str, &'a str)> {
    let lines = texts.iter().flat_map(|(file, text)| text.lines().map(move |line| (file.as_str(), line)));
    lines.filter(|(_, line)| line.starts_with(author)).collect()
}

impl<'a> Round<'a> {
    pub fn new(stage: &'a Stage, seed: u64, checked: &'a mut BTreeMap<Check, usize>) -> Self {
        Self {
            stage,
            random: Rng::with_seed(seed),
            agents: Default::default(),
            files: stage.files(),
            written: Vec::new(),
            unowned: BTreeSet::new(),
            serial: 0,
            checked,
            steps: Vec::new(),
            has_killed_host: false,
        }
    }

    pub fn play(&mut self) {
        self.advance(0);
        for _ in 0..self.random.usize(2..9) {
            let who = self.pick_agent();
            let is_inline = self.agents.iter().flat_map(|agent| &agent.held).any(|held| held.is_inline);
            match self.random.u8(..40) {
                0..12 => self.advance(who),
                12..17 if !is_inline => self.edit_by_shell(),
                17..23 => self.run_git(is_inline),
                23..26 if !is_inline => self.run_git(is_inline),
                26 if !self.has_killed_host => self.kill_host(is_inline),
                27..31 if self.is_idle(who) => self.take_back(who),
                _ => self.save(),
            }
        }
        let first = self.random.usize(..2);
        self.release(first);
        self.release(1 - first);
        // Unsaved text comes last, because a shell edit or a git command would leave its buffer out of date.
        for _ in 0..self.random.usize(2..6) {
            let who = Some(self.pick_agent()).filter(|who| self.is_idle(*who)).unwrap_or(0);
            match self.random.u8(..10) {
                0 => self.save(),
                1 => self.type_line(),
                _ => self.take_back(who),
            }
        }
        self.find_every_line();
    }

    fn pick_agent(&mut self) -> usize {
        usize::from(self.random.u8(..3) == 0)
    }

    fn is_idle(&self, who: usize) -> bool {
        self.agents[who].id.is_some() && self.agents[who].held.is_none()
    }

    fn id(&self, who: usize) -> String {
        self.agents[who].id.clone().unwrap()
    }

    fn new_line(&mut self, author: &str) -> Insertion {
        self.serial += 1;
        let line = format!("{author} {}.", self.serial);
        let places =
            self.files.disk.iter().flat_map(|(file, text)| text.lines().map(move |line| (file, line)));
        // Git's conflict markers are not unique, and have no full stop.
        let places: Vec<_> = places.filter(|(_, line)| line.ends_with('.')).collect();
        // Half of the changes go beside an earlier one or in a new file, which is where merging is hard.
        let is_recent = |line: &str| line.split(' ').nth(1).unwrap().starts_with(char::is_numeric);
        let recent: Vec<_> = places.iter().copied().filter(|(_, line)| is_recent(line)).collect();
        let place = match self.random.u8(..6) {
            0 => None,
            1..3 => self.random.choice(recent),
            _ => self.random.choice(places),
        };
        match place {
            Some((file, after)) => Insertion { file: file.clone(), after: Some(after.into()), line },
            None => Insertion { file: format!("new{}", self.serial), after: None, line },
        }
    }

    /// Reads the files after a step, and returns them as they were before it.
    fn look(&mut self, actor: Option<usize>) -> Files {
        let before = std::mem::replace(&mut self.files, self.stage.files());
        let mut changed = BTreeSet::new();
        for (then, now) in [(&before.disk, &self.files.disk), (&before.unsaved, &self.files.unsaved)] {
            changed.extend(then.keys().chain(now.keys()).filter(|file| then.get(*file) != now.get(*file)));
        }
        for (_, agent) in self.agents.iter_mut().enumerate().filter(|(who, _)| Some(*who) != actor) {
            if let Some(turn) = &mut agent.last_turn {
                turn.contested.extend(changed.iter().copied().cloned());
            }
        }
        before
    }

    /// Like [`Self::look`], for a step that must leave the lines of the user and of the other agent alone.
    #[track_caller]
    fn look_after_agent(&mut self, who: usize, actor: Option<usize>) -> Files {
        let before = self.look(actor);
        let after = &self.files;
        for author in ["user", AGENTS[1 - who]] {
            let [then, now] = [&before, after].map(|files| {
                let mut copies = [lines_by(author, &files.disk), lines_by(author, &files.unsaved)];
                for lines in &mut copies {
                    lines.retain(|(_, line)| !self.unowned.contains(*line));
                }
                copies
            });
            assert!(then == now, "{author}'s lines have changed from {before:#?} to {after:#?}");
        }
        before
    }

    fn blur_commands(&mut self, who: usize) {
        if let Some(turn) = &mut self.agents[who].last_turn {
            turn.contested.extend(turn.by_commands.drain(..).map(|insertion| insertion.file));
        }
    }

    fn blur_inline_commands(&mut self) {
        for who in 0..2 {
            if self.agents[who].held.as_ref().is_some_and(|held| held.is_inline) {
                self.blur_commands(who);
            }
        }
    }

    // The agents' steps.

    fn advance(&mut self, who: usize) {
        match (&self.agents[who].held, self.random.u8(..12)) {
            (Some(_), _) => self.release(who),
            (None, 0) => self.delegate(who),
            (None, _) => self.begin_turn(who),
        }
    }

    fn order(&mut self, who: usize, calls: &[(&str, Value)]) -> String {
        let (message, agent) = (orders(calls), &mut self.agents[who]);
        self.steps.push(format!("{}: {message}", AGENTS[who]));
        let sent = self.stage.send(agent.id.as_deref(), &message).unwrap();
        agent.id.insert(sent["id"].as_str().unwrap().into()).clone()
    }

    fn begin_turn(&mut self, who: usize) {
        let (name, mut turn, mut calls) = (AGENTS[who], Turn::default(), Vec::new());
        for _ in 0..self.random.usize(1..3) {
            let insertion = self.new_line(name);
            if self.random.u8(..3) > 0 {
                calls.push(insertion.tool_call());
                turn.by_tools.push(insertion);
                continue;
            }
            let mut command = insertion.command();
            if let Some((file, line)) = self.random.choice(lines_by(name, &self.files.disk)) {
                command += &format!("; sed -i '/^{line}$/d' {file}");
            }
            calls.push(("bash", json!({ "command": command })));
            turn.by_commands.push(insertion);
        }
        if let Some(child) = self.agents[who].child.take_if(|_| self.random.bool()) {
            calls.insert(0, ("apply", json!({ "id": child })));
        }
        let ending = self.random.u8(..5);
        let (is_inline, is_job) = (ending < 2, ending == 2);
        let [early, late] = [(); 2].map(|()| self.new_line(name));
        let (rest, last_line) = (format!("{}; {}", held(name), late.command()), late.line.clone());
        if is_inline {
            calls.push(("bash", json!({ "command": format!("{}; {rest}", early.command()) })));
            turn.by_commands.extend([early, late]);
        } else if is_job {
            calls.push(("background_monitor", json!({ "command": rest })));
            self.unowned.insert(late.line);
        }

        let id = self.order(who, &calls);
        self.agents[who].last_turn = Some(turn);
        if is_inline || is_job {
            self.agents[who].held = Some(Held { gate: self.stage.await_gate(name), is_inline, last_line });
        }
        if !is_inline {
            self.stage.await_state(&id, if is_job { "waiting" } else { "done" });
        }
        if self.agents[1 - who].held.is_some() {
            self.blur_commands(0);
            self.blur_commands(1);
        }
        self.look_after_agent(who, Some(who));
    }

    fn release(&mut self, who: usize) {
        let Some(Held { mut gate, is_inline, .. }) = self.agents[who].held.take() else { return };
        self.steps.push(format!("{}'s command ends", AGENTS[who]));
        gate.write_all(b"\n").unwrap();
        self.stage.await_state(&self.id(who), "done");
        self.look_after_agent(who, is_inline.then_some(who));
    }

    fn delegate(&mut self, who: usize) {
        let task = orders(&[(); 2].map(|()| self.new_line(AGENTS[who]).tool_call()));
        let spec = json!({ "task": task, "worktree": true });
        let id = self.order(who, &[("spawn_agents", json!({ "agents": [spec] }))]);
        self.stage.await_state(&id, "done");
        let rows = self.stage.ask("list", json!({})).unwrap();
        let children =
            rows.as_array().unwrap().iter().filter(|row| row["owner"] == *id && row["kind"] == "agent");
        let child = children.max_by_key(|row| row["started"].as_str()).unwrap();
        self.agents[who].child = Some(child["id"].as_str().unwrap().into());
        self.agents[who].last_turn = None;
        assert_eq!(self.look(None), self.files, "a child has changed the project");
    }

    // The user's steps.

    fn users_line(&mut self, how: &str) -> Insertion {
        let insertion = self.new_line("user");
        self.steps.push(format!("{how}: {}", insertion.command()));
        self.written.push(insertion.line.clone());
        insertion
    }

    fn edit_in_neovim(&mut self, how: &str, then: &str) {
        let Insertion { file, after, line } = self.users_line(how);
        let after = after.unwrap_or_default();
        self.stage.neovim.lua(&format!("insert('{file}', '{after}', '{line}'); vim.cmd('{then}')"));
        self.look(None);
    }

    fn type_line(&mut self) {
        self.edit_in_neovim("unsaved", "");
    }

    fn save(&mut self) {
        // A write from an autocommand, which is how autosaving works, fires no autocommands itself.
        let command = if self.random.u8(..4) == 0 { "noautocmd write!" } else { "write!" };
        self.edit_in_neovim(command, &format!("silent {command}"));
    }

    fn edit_by_shell(&mut self) {
        let command = self.users_line("shell").command();
        assert!(self.stage.succeeds(&command));
        self.look(None);
    }

    /// Beside an inline command, only what goes through rouse can be told from the command's own changes.
    fn run_git(&mut self, is_inline: bool) {
        let in_neovim = is_inline || self.random.u8(..4) == 0;
        for line in self.random.choice(GIT_COMMANDS).unwrap() {
            let (program, succeeded) = match in_neovim {
                true => (":AgentGit", self.stage.git_in_neovim(line)),
                false => ("git", self.stage.succeeds(&format!("git {line}"))),
            };
            self.steps.push(format!("{program} {line}{}", if succeeded { "" } else { " (failed)" }));
            self.look(None);
        }
        self.blur_inline_commands();
    }

    /// Neovim starts the next host, by which time the user has changed a file.
    fn kill_host(&mut self, is_inline: bool) {
        self.steps.push("the host is killed".into());
        self.has_killed_host = true;
        let pid = self.stage.ask("status", json!({})).unwrap()["pid"].clone();
        kill(&pid);
        if is_inline || self.random.bool() {
            self.save();
        } else {
            self.edit_by_shell();
        }
        let host = "require('rouse.host.connection').host";
        self.stage.neovim.lua(&format!("await(function() return {host} ~= nil and {host}.pid ~= {pid} end)"));
        self.blur_inline_commands();
        // A command that outlives its host is a job from then on.
        let held = self.agents.iter().flat_map(|agent| &agent.held);
        self.unowned.extend(held.map(|held| held.last_line.clone()));
    }

    // Taking back.

    fn take_back(&mut self, who: usize) {
        let turn = self.agents[who].last_turn.take();
        match (self.agents[who].child.take(), self.random.u8(..6)) {
            (Some(child), _) => self.apply(who, &child),
            (None, 0) if turn.is_none() => drop(self.slash(who, "/redo")),
            (None, 0..2) => self.revert(who),
            (None, _) => self.undo(who, turn),
        }
    }

    /// Returns the report or the refusal.
    fn slash(&mut self, who: usize, command: &str) -> String {
        let answer = self.stage.send(Some(&self.id(who)), command);
        let answer = answer.map(|sent| sent["output"].as_str().unwrap().to_owned());
        self.steps.push(format!("{}: {command} → {answer:?}", AGENTS[who]));
        self.look_after_agent(who, None);
        answer.unwrap_or_else(|refusal| refusal)
    }

    fn undo(&mut self, who: usize, turn: Option<Turn>) {
        let before = self.files.clone();
        let report = self.slash(who, "/undo");
        if let Some(turn) = turn {
            self.check_removed(&turn, &before, &report);
        }
        self.step_back(who, &before, "/redo", Check::UndoRedone);
    }

    fn check_removed(&mut self, turn: &Turn, before: &Files, report: &str) {
        let excuses = report
            .lines()
            .filter(|line| line.starts_with("Not restored: ") || line.starts_with("Left alone"));
        let named: Vec<&str> = excuses.flat_map(|line| line.split(|c: char| !c.is_alphanumeric())).collect();
        for Insertion { file, line, .. } in turn.by_tools.iter().chain(&turn.by_commands) {
            let holds = |files: &Files| {
                [&files.disk, &files.unsaved]
                    .iter()
                    .flat_map(|texts| texts.get(file))
                    .any(|text| text.contains(line))
            };
            if holds(&self.files) {
                let is_excused = turn.contested.contains(file) && named.contains(&file.as_str());
                assert!(is_excused, "`{line}` is still in {file}: {:#?}", self.files);
            } else if holds(before) {
                *self.checked.entry(Check::TurnRemoved).or_default() += 1;
            }
        }
    }

    fn revert(&mut self, who: usize) {
        let (before, id, whole) = (self.files.clone(), self.id(who), self.random.bool());
        let review = self.stage.ask("review", json!({ "agent": id, "whole": whole })).unwrap();
        // To revert a change of unknown cause is the user's own choice, whoever made it.
        let known = review["files"].as_array().unwrap().iter().filter(|file| file["unknown"] != true);
        let Some(file) = self.random.choice(Vec::from_iter(known)) else { return };
        let path = file["path"].as_str().unwrap();
        let request = json!({ "agent": id, "whole": whole, "path": path });
        // The revert of a hunk copies it from the base, so the base must hold the user's lines.
        if file["status"] == "M" && !before.unsaved.contains_key(path) {
            let base = self.stage.ask("review_base", request.clone()).unwrap();
            let mut texts = before.disk.clone();
            texts.insert(path.into(), base.as_str().unwrap().into());
            assert_eq!(lines_by("user", &texts), lines_by("user", &before.disk), "the base of {path}");
        }
        let answer = self.stage.ask("revert", request);
        self.steps.push(format!("{}: revert {path}, whole: {whole} → {answer:?}", AGENTS[who]));
        self.look_after_agent(who, None);
        self.step_back(who, &before, "/undo", Check::RevertUndone);
    }

    fn apply(&mut self, who: usize, child: &str) {
        let answer =
            self.stage.ask("apply_worktree", json!({ "agent": child, "selection": { "what": "changes" } }));
        self.steps.push(format!("{}: apply the worktree → {answer:?}", AGENTS[who]));
        let before = self.look_after_agent(who, None);
        self.step_back(who, &before, "/undo", Check::ApplyUndone);
    }

    /// Now and then, reverses a step that has changed something, and expects the bytes from before it.
    fn step_back(&mut self, who: usize, before: &Files, command: &str, check: Check) {
        if self.random.bool() && self.files != *before {
            self.slash(who, command);
            assert!(self.files == *before, "{command} should give {before:#?}, but gave {:#?}", self.files);
            *self.checked.entry(check).or_default() += 1;
        }
    }

    /// A line that the user's git commands took out of the files must be on a branch or in a stash.
    fn find_every_line(&mut self) {
        let texts = self.files.disk.values().chain(self.files.unsaved.values());
        let present: String = texts.map(String::as_str).collect();
        self.written.retain(|line| !present.contains(line));
        if !self.written.is_empty() {
            // The third parent of a stash holds its untracked files.
            let stored =
                self.stage.world.sh("git grep -h ^user main other $(git stash list --format='%H %P')");
            for line in &self.written {
                stored.has(line);
            }
        }
    }
}
