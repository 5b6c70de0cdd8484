//! Which of the stored things a choice covers, and which of those must stay.

use std::{collections::HashSet, path::PathBuf, sync::Arc};

use anyhow::{Result, ensure};
use jiff::Timestamp;
use tokio::task::block_in_place;

use super::inventory::{Conversation, Facts, Inventory, Worktree, includes, is_gone};
use crate::{
    agent::Agent,
    host::client::Client,
    id::Id,
    journal::{State, saved},
    rpc::{ErrorCode, Loss, Projects, Prunable, PruneChoice, Stored},
    text,
    worktree::Branch,
};

pub const WORKTREE_STAYS: &str = "a worktree of it stays";

pub const AT_WORK: &str = "its conversation is at work";

#[derive(Default)]
pub struct Plan {
    /// In the order of [`Stored`].
    pub steps: Vec<(Prunable, Step)>,
    pub kept: Vec<(Prunable, String)>,
}

pub enum Step {
    Worktree {
        agent: Id,
    },
    /// A worktree whose project or journal is gone, so that git can say nothing about it.
    StrayWorktree {
        dirs: Vec<PathBuf>,
    },
    Conversation {
        root: Id,
        children: Vec<Id>,
        jobs: Vec<Id>,
    },
    Log {
        job: Id,
    },
    /// Gives up the checkpoints of these conversations, and deletes all that no other needs.
    Checkpoints {
        dir: PathBuf,
        conversations: Vec<Id>,
    },
}

struct Planner<'a> {
    client: &'a Client,
    choice: &'a PruneChoice,
    projects: Projects,
    inventory: Inventory,
    busy: HashSet<Id>,
    plan: Plan,
}

impl Plan {
    pub async fn make(client: &Client, choice: &PruneChoice) -> Result<Self> {
        let inventory = block_in_place(|| Inventory::take(&client.host.state));
        for agent in &choice.discard {
            let has_worktree = inventory.worktrees.iter().any(|worktree| worktree.agent == *agent);
            ensure!(has_worktree, ErrorCode::NotFound.error(format!("{agent} has no worktree")));
        }
        let projects = inventory.resolve(&choice.projects, client.origin()?.env.home().as_deref());
        let busy = busy_conversations(client);
        let mut planner = Planner { client, choice, projects, inventory, busy, plan: Self::default() };
        let with_worktrees = planner.worktrees().await;
        let removed = block_in_place(|| planner.conversations(&with_worktrees));
        planner.logs(&removed);
        planner.checkpoints(&removed);
        Ok(planner.plan)
    }

    fn add(&mut self, item: Prunable, step: Result<Step, String>) {
        match step {
            Ok(step) => self.steps.push((item, step)),
            Err(reason) => self.kept.push((item, reason)),
        }
    }
}

impl Planner<'_> {
    fn covers(&self, kind: Stored, facts: &Facts) -> bool {
        let age = Timestamp::now().duration_since(facts.changed);
        self.choice.kinds.contains(&kind)
            && includes(&self.projects, facts.project.as_deref())
            && self.choice.older_than.is_none_or(|least| age.is_positive() && age.unsigned_abs() >= least)
    }

    fn is_busy(&self, conversation: Option<&Id>) -> bool {
        conversation.is_some_and(|root| self.busy.contains(root))
    }

    /// Why a conversation must stay, whatever its worktrees hold.
    fn obstacle(&self, root: &Id) -> Option<String> {
        let conversation = &self.inventory.conversations[root];
        let is_open =
            conversation.children.iter().chain([root]).any(|id| self.client.host.board.is_watched(id));
        (conversation.problem.clone())
            .or_else(|| self.busy.contains(root).then(|| "it is at work".into()))
            .or_else(|| is_open.then(|| "it is open in Neovim or in a terminal".into()))
    }

    /// Returns the conversations that will still have a worktree.
    async fn worktrees(&mut self) -> HashSet<Id> {
        let mut remaining = HashSet::new();
        // A child's worktree may have been made from its parent's, so it is removed first.
        let mut worktrees: Vec<&Worktree> = self.inventory.worktrees.iter().collect();
        worktrees.sort_by_key(|worktree| worktree.conversation.as_ref() == Some(&worktree.agent));
        for worktree in worktrees {
            let Worktree { facts, agent, name, conversation, .. } = worktree;
            let is_named = self.choice.discard.contains(agent);
            let goes_with_conversation = conversation.as_ref().is_some_and(|root| {
                self.covers(Stored::Conversations, &self.inventory.conversations[root].facts)
                    && self.obstacle(root).is_none()
            });
            if !is_named && !goes_with_conversation && !self.covers(Stored::Worktrees, facts) {
                remaining.extend(conversation.clone());
                continue;
            }
            let mut item = prunable(Stored::Worktrees, agent.as_str(), name.clone(), facts);
            let step = if self.is_busy(conversation.as_ref()) {
                Err(AT_WORK.to_owned())
            } else {
                let step;
                (step, item.losses) = self.examine(worktree).await;
                let unapplied = format!("it holds work that was not applied; --discard {agent} deletes that");
                step.and_then(
                    |step| if is_named || item.losses.is_empty() { Ok(step) } else { Err(unapplied) },
                )
            };
            remaining.extend(conversation.clone().filter(|_| step.is_err()));
            self.plan.add(item, step);
        }
        remaining
    }

    async fn examine(&self, worktree: &Worktree) -> (Result<Step, String>, Vec<Loss>) {
        let Worktree { facts, agent, dirs, .. } = worktree;
        let host = &self.client.host;
        let has_no_repository = is_gone(facts.project.as_ref().map(|it| it.join(".git")).as_deref());
        if has_no_repository && (facts.project.is_some() || !host.state.journal(agent).exists()) {
            let name = "all of its files, as there is no project to compare them with".into();
            let losses = vec![Loss { name, mark: facts.bytes.to_string() }];
            return (Ok(Step::StrayWorktree { dirs: dirs.clone() }), losses);
        }
        match async { host.worktrees.losses(&load_with_env(self.client, agent)?, Branch::Deleted).await }
            .await
        {
            Ok(losses) => (Ok(Step::Worktree { agent: agent.clone() }), losses),
            Err(error) => (Err(format!("{error:#}")), Vec::new()),
        }
    }

    /// Returns the conversations that will be removed.
    fn conversations(&mut self, with_worktrees: &HashSet<Id>) -> HashSet<Id> {
        let mut removed = HashSet::new();
        for (root, conversation) in &self.inventory.conversations {
            if !self.covers(Stored::Conversations, &conversation.facts) {
                continue;
            }
            let title = saved::title(&self.client.host.state.journal(root)).unwrap_or_default();
            let mut item = prunable(Stored::Conversations, root.as_str(), title, &conversation.facts);
            let logs = self.inventory.logs.iter().filter(|log| log.conversation.as_ref() == Some(root));
            item.bytes += logs.clone().map(|log| log.facts.bytes).sum::<u64>();
            let step = match self.obstacle(root) {
                Some(reason) => Err(reason),
                None if with_worktrees.contains(root) => Err(WORKTREE_STAYS.into()),
                None => {
                    removed.insert(root.clone());
                    let jobs = logs.filter(|log| log.has_ended).map(|log| log.job.clone()).collect();
                    Ok(Step::Conversation {
                        root: root.clone(),
                        children: conversation.children.clone(),
                        jobs,
                    })
                }
            };
            self.plan.add(item, step);
        }
        removed
    }

    fn logs(&mut self, removed: &HashSet<Id>) {
        for log in &self.inventory.logs {
            let conversation = log.conversation.as_ref();
            if !self.covers(Stored::Logs, &log.facts)
                || conversation.is_some_and(|root| removed.contains(root))
            {
                continue;
            }
            let step = match (log.has_ended, self.is_busy(conversation)) {
                (false, _) => Err("it has not ended".into()),
                (true, true) => Err(AT_WORK.into()),
                (true, false) => Ok(Step::Log { job: log.job.clone() }),
            };
            self.plan.add(prunable(Stored::Logs, log.job.as_str(), log.name.clone(), &log.facts), step);
        }
    }

    fn checkpoints(&mut self, removed: &HashSet<Id>) {
        let unreadable = self.inventory.conversations.values().find_map(|it| it.problem.clone());
        for store in &self.inventory.stores {
            let own = self.inventory.conversations.iter();
            let own: Vec<_> = own.filter(|(_, it)| it.facts.project == store.facts.project).collect();
            let chosen = own
                .iter()
                .filter(|(root, it)| removed.contains(*root) || self.covers(Stored::Checkpoints, &it.facts));
            let (busy, idle): (Vec<_>, Vec<_>) = chosen.partition(|(root, _)| self.busy.contains(*root));
            let is_stray = own.is_empty() && self.covers(Stored::Checkpoints, &store.facts);

            let name = store.dir.file_name().unwrap_or_default().to_string_lossy();
            let describe = |conversations: &[&(&Id, &Conversation)]| {
                let title = format!("of {}", text::count(conversations.len(), "conversation"));
                let changed = conversations.iter().map(|(_, it)| it.facts.changed).max().unwrap_or_default();
                Prunable { changed, ..prunable(Stored::Checkpoints, &name, title, &store.facts) }
            };
            if !busy.is_empty() {
                self.plan.add(describe(&busy), Err("they are in use".into()));
            }
            if is_stray || !idle.is_empty() {
                let given_up = idle.iter().map(|(root, _)| (*root).clone());
                let conversations = given_up.filter(|root| !removed.contains(root)).collect();
                let step = Step::Checkpoints { dir: store.dir.clone(), conversations };
                // A journal that cannot be read may be of any project, and may need any checkpoint.
                self.plan.add(describe(&idle), unreadable.clone().map_or(Ok(step), Err));
            }
        }
    }
}

/// The top-level agents that are in a turn or wait for one, or that have a child or a job running.
pub fn busy_conversations(client: &Client) -> HashSet<Id> {
    let host = &client.host;
    let rows = host.board.rows();
    let live = rows.iter().filter(|row| !row.state.is_over() && row.state != State::Paused);
    let owners = live.flat_map(|row| row.owner.iter().chain([&row.id]).cloned());
    let job_owners = host.services.jobs.running().into_iter().filter_map(|job| job.record.owner.clone());
    let loaded = host.agents.loaded().into_iter();
    let at_work =
        loaded.filter(|agent| agent.is_in_turn() || agent.has_tasks()).map(|agent| agent.id().clone());
    let root_of = |id: Id| host.agents.get(&id).map_or(id, |agent| agent.root().id().clone());
    owners.chain(job_owners).chain(at_work).map(root_of).collect()
}

/// Git needs an environment, and an agent of another project may have had none since the host started.
pub fn load_with_env(client: &Client, id: &Id) -> Result<Arc<Agent>> {
    let agent = client.host.agents.load(id)?;
    if agent.env().is_none() {
        agent.supply(agent.load_env(client.origin()?.env.clone())?);
    }
    Ok(agent)
}

fn prunable(kind: Stored, id: &str, title: String, facts: &Facts) -> Prunable {
    let Facts { project, bytes, changed } = facts.clone();
    Prunable { kind, project, id: id.to_owned(), title, bytes, changed, losses: Vec::new() }
}
