//! Requests that list, follow and end agents and jobs.

use std::{cmp::Reverse, collections::BTreeMap, path::PathBuf, sync::Arc};

use anyhow::{Result, bail, ensure};
use jiff::{SignedDuration, Timestamp, tz::TimeZone};
use tokio::task::spawn_blocking;

use crate::{
    config::{paths, repository},
    host::{Subject, client::Client},
    id::Id,
    job::{Job, log, report},
    journal::{
        State, Usage,
        saved::{self, Saved, Search},
    },
    rpc::{
        DayTotal, Disconnected, ErrorCode, Row, Standing,
        request::{
            Attend, Branches, Dismiss, Find, Handle, JobSocket, Kill, Latest, List, ListSaved, MarkRead,
            ReadTotals, Snapshot, Subscribe, Tails, TypeLine, Unwatch, Wait, Watch,
        },
    },
    secrets::Mask,
    text,
};

const TOTALLED_DAYS: i64 = 7;

impl Handle<Subscribe> for Client {
    async fn handle(&self, _: Subscribe) -> Result<()> {
        self.host.board.subscribe(&self.outbox);
        Ok(())
    }
}

impl Handle<Watch> for Client {
    async fn handle(&self, Watch { target, since }: Watch) -> Result<Id> {
        let agent = self.agent(&target)?;
        self.outbox.watch(&agent, since);
        self.attend(&agent);
        if let Some(editor) = self.editor() {
            self.host.editors.showed(&editor, agent.root().id());
            let (extensions, agent) = (self.host.extensions.clone(), agent.clone());
            tokio::spawn(async move { extensions.prepare(&agent).await });
        }
        Ok(agent.id().clone())
    }
}

impl Handle<Unwatch> for Client {
    async fn handle(&self, Unwatch { agent }: Unwatch) -> Result<()> {
        self.outbox.unwatch(&agent);
        Ok(())
    }
}

impl Handle<Attend> for Client {
    async fn handle(&self, Attend { agent }: Attend) -> Result<()> {
        self.attend(&*self.agent(agent.as_str())?);
        Ok(())
    }
}

impl Handle<List> for Client {
    async fn handle(&self, _: List) -> Result<Vec<Row>> {
        Ok(self.host.board.rows())
    }
}

impl Handle<Find> for Client {
    async fn handle(&self, Find { target }: Find) -> Result<Row> {
        Ok(self.find(&target)?.row())
    }
}

impl Handle<ListSaved> for Client {
    async fn handle(&self, ListSaved { cwd, limit, words }: ListSaved) -> Result<Vec<Saved>> {
        let search = words.as_deref().map(Search::new).transpose()?;
        let (state, home) = (self.host.state.clone(), self.origin()?.env.home());
        let listing = spawn_blocking(move || {
            let project = paths::project_of(&cwd, home.as_deref());
            let saved = saved::list(&state, |header| header.child.is_none() && header.belongs_to(&project));
            let found = saved.filter_map(|saved| match &search {
                Some(search) => {
                    Some(Saved { excerpt: Some(search.excerpt(&state.journal(&saved.id))?), ..saved })
                }
                None => Some(saved),
            });
            found.take(limit.unwrap_or(usize::MAX)).collect()
        });
        Ok(listing.await?)
    }
}

impl Handle<Latest> for Client {
    async fn handle(&self, Latest { cwd, abandoned }: Latest) -> Result<Option<Id>> {
        let (board, project) = (&self.host.board, self.project_of(&cwd)?);
        let is_under_way = |row: &Row| !row.state.is_over() && row.state != State::Paused;
        let mut rows = board.rows();
        rows.retain(|row| row.agent().is_some() && row.owner.is_none() && row.project == project);
        rows.retain(|row| !abandoned || (is_under_way(row) && !board.is_watched(&row.id)));
        // An agent that only waits for a job gets no priority, because the user may have left it long ago.
        let is_in_turn = |row: &Row| is_under_way(row) && row.state != State::Waiting;
        let last_change =
            |row: &Row| row.ended.or_else(|| Some(self.host.agents.get(&row.id)?.last_change()));
        Ok(rows
            .into_iter()
            .max_by_key(|row| (is_in_turn(row), last_change(row).unwrap_or(row.started)))
            .map(|row| row.id))
    }
}

impl Handle<Snapshot> for Client {
    async fn handle(&self, Snapshot { target }: Snapshot) -> Result<String> {
        // A snapshot is for a person. If an agent's job asks for one, that job's own output is masked.
        let mask = &Mask::default();
        Ok(match self.find(&target)? {
            Subject::Agent(agent) => agent.progress(),
            Subject::Call(call) => {
                let progress = call.row.job().and_then(|job| text::read(&job.log).ok()).unwrap_or_default();
                format!("{} ({}): {}\n{progress}", call.row.title, call.row.id, call.row.state)
            }
            Subject::Job(job) if job.exit().is_some() || !job.record.pty => report::full(&job, mask),
            Subject::Job(job) => {
                let (status, screen, output) =
                    (report::status(&job), job.screen(mask).await?, report::output(&job, mask));
                let has_scrolled =
                    output.split_whitespace().ne(screen.split_whitespace()) && !screen.is_empty();
                let output = if has_scrolled { format!("\n\nOutput:\n{output}") } else { String::new() };
                format!("{status}\n\nScreen:\n{screen}{output}")
            }
        })
    }
}

impl Handle<Tails> for Client {
    async fn handle(&self, Tails { jobs, lines }: Tails) -> Result<Vec<Vec<String>>> {
        let board = self.host.board.clone();
        let tail = move |id: &Id| log::last_lines(&board.row(id)?.job()?.log, lines).ok();
        Ok(spawn_blocking(move || jobs.iter().map(|id| tail(id).unwrap_or_default()).collect()).await?)
    }
}

impl Handle<Wait> for Client {
    async fn handle(&self, Wait { target }: Wait) -> Result<Row> {
        Ok(self.gone.run_until_cancelled(self.find(&target)?.over()).await.ok_or(Disconnected)?)
    }
}

impl Handle<Kill> for Client {
    async fn handle(&self, Kill { target }: Kill) -> Result<Row> {
        Ok(self.find(&target)?.kill(self.sender()).await)
    }
}

impl Handle<MarkRead> for Client {
    async fn handle(&self, MarkRead { agent }: MarkRead) -> Result<()> {
        self.host.board.set_standing(&agent, |standing| match standing {
            Standing::Read | Standing::Unread => Standing::Read,
            Standing::Dismissed => Standing::Dismissed,
        });
        Ok(())
    }
}

impl Handle<Dismiss> for Client {
    async fn handle(&self, Dismiss { agent }: Dismiss) -> Result<()> {
        ensure!(self.host.board.set_standing(&agent, |_| Standing::Dismissed), "{agent} has not ended");
        Ok(())
    }
}

impl Handle<Branches> for Client {
    async fn handle(&self, Branches { dirs }: Branches) -> Result<Vec<String>> {
        let read = move || dirs.iter().map(|dir| repository::branch(dir).unwrap_or_default()).collect();
        Ok(spawn_blocking(read).await?)
    }
}

impl Handle<ReadTotals> for Client {
    async fn handle(&self, _: ReadTotals) -> Result<Vec<DayTotal>> {
        let state = self.host.state.clone();
        let add_up = move || {
            let day_of = |time: Timestamp| time.to_zoned_datetime(TimeZone::system()).date();
            // The day that began before `since` is left out, because only a part of it would be counted.
            let since = Timestamp::now() - SignedDuration::from_hours(24 * TOTALLED_DAYS);
            let mut totals: BTreeMap<_, Usage> = BTreeMap::new();
            saved::spending(&state, since, |project, at, usage| {
                *totals.entry((Reverse(day_of(at)), project.to_owned())).or_default() += usage;
            });
            totals.retain(|(Reverse(day), _), usage| *day > day_of(since) && usage.tokens() > 0);
            let total = |((Reverse(day), project), usage)| DayTotal { day: format!("{day}"), project, usage };
            totals.into_iter().map(total).collect()
        };
        Ok(spawn_blocking(add_up).await?)
    }
}

impl Handle<TypeLine> for Client {
    async fn handle(&self, TypeLine { job, text }: TypeLine) -> Result<()> {
        let job = self.job_to_type_into(&job)?;
        if !self.is_user() {
            job.give_way_to_user().await?;
        }
        job.type_in(text, vec!["Enter".into()]).await?;
        Ok(())
    }
}

impl Handle<JobSocket> for Client {
    async fn handle(&self, JobSocket { job }: JobSocket) -> Result<PathBuf> {
        Ok(self.job_to_type_into(&job)?.socket().to_owned())
    }
}

impl Client {
    /// Finds a job that the caller may type into. A job without an owner, such as the user's git, runs with
    /// the user's rights, so agents' jobs are refused.
    fn job_to_type_into(&self, id: &Id) -> Result<Arc<Job>> {
        let job = match self.find(id.as_str())? {
            Subject::Job(job) => job,
            Subject::Agent(_) => bail!(ErrorCode::NotFound.error(format!("{id} is an agent, not a job"))),
            Subject::Call(_) => {
                bail!(ErrorCode::BadRequest.error(format!("{id} is an MCP call, which has no terminal")))
            }
        };
        if job.record.owner.is_none() {
            self.require_user("type into the user's own jobs")?;
        }
        Ok(job)
    }
}
