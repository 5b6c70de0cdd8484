//! Judges a call's effects by the approval mode: what is free, what asks, and how a command is confined.

use std::{
    cell::OnceCell,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};

use super::{
    Consent, Objection, command,
    confinement::{Confinement, outline},
    deletions,
    deletions::Target,
    git::{history, writes::GitCommand},
    grants::Grant,
    only_reads, outside, prefix,
    reading::Reading,
    shell,
    shell::{Script, Word},
    steps,
    steps::Step,
};
use crate::{
    agent::{Effect, Mode},
    config::{Approval, in_home, paths::resolve, repository::work_tree_top},
    id::Id,
    job::JobDir,
    sandbox,
    sandbox::{Access, Place, Policy, Scope},
    secrets,
};

const PLANNING: &str = "Not run: this is plan mode, in which nothing may change. Put this step in your plan.";
/// Reading these means something else in the host than in a job.
const NOT_FILES: [&str; 3] = ["/dev", "/proc", "/sys"];

#[derive(Default)]
pub struct Verdict {
    /// The call runs only if a person allows all of these.
    pub held: Vec<Held>,
    /// How the call's command is confined.
    pub policy: Option<Policy>,
    /// What that command plainly deletes or overwrites, which is still to be judged.
    pub targets: Vec<Target>,
    /// True if the command leaves the sandbox.
    pub steps_out: bool,
    /// With the sandbox: where the paths that the call reads and writes lead.
    pub files: Option<Vec<PathBuf>>,
}

/// An effect that needs approval.
pub struct Held {
    pub effect: Effect,
    pub reason: String,
    /// What an answer of "always" would grant. With nothing, "always" is not offered.
    pub always: Vec<Grant>,
}

pub struct Judge<'a> {
    mode: Mode,
    /// False for an extension's tool, whose code no sandbox holds even if it replaces `bash`.
    is_builtin: bool,
    confinement: Confinement<'a>,
    outline: OnceCell<Policy>,
}

/// Why an effect is held, and what "always" would grant.
type Doubt = Option<(String, Vec<Grant>)>;

impl<'a> Judge<'a> {
    pub fn new(mode: Mode, is_builtin: bool, confinement: Confinement<'a>) -> Self {
        Self { mode, is_builtin, confinement, outline: OnceCell::new() }
    }

    /// Fails if the mode forbids the call.
    pub fn verdict(&self, effects: &[Effect]) -> Result<Verdict> {
        let mut verdict = Verdict { files: self.mode.confines.then(Vec::new), ..Verdict::default() };
        for effect in effects {
            if let Some((reason, always)) = self.doubt(effect, &mut verdict)? {
                verdict.held.push(Held { effect: effect.clone(), reason, always });
            }
        }
        Ok(verdict)
    }

    fn doubt(&self, effect: &Effect, verdict: &mut Verdict) -> Result<Doubt> {
        let approval = self.mode.approval;
        let reason = match effect {
            Effect::Delegate | Effect::Control => None,
            Effect::Read(path) => self.pin(path, Self::read, verdict)?,
            Effect::Write(_) if approval == Approval::Ask => Some("every change asks in this mode".into()),
            Effect::Write(path) => self.pin(path, Self::write, verdict)?,
            Effect::Command { line, cwd, unsandboxed, .. } => {
                return match unsandboxed {
                    _ if !self.mode.confines || !self.is_builtin => self.unconfined(line, cwd),
                    Some(_) if approval == Approval::Plan => bail!(PLANNING),
                    Some(reason) => {
                        verdict.steps_out = true;
                        let doubt = self.step_out(line, cwd, reason)?;
                        // A grant covers the command's words, and not the loss of what it overwrites.
                        if doubt.is_none() {
                            verdict.targets = self.targets(line, &self.steps(line, cwd))?;
                        }
                        Ok(doubt)
                    }
                    None => self.confined(line, cwd, verdict),
                };
            }
            Effect::Input { id, .. } => {
                (!self.is_confined(id)).then(|| "typing into a job can run anything".into())
            }
            Effect::Checkout => self.checkout(),
            Effect::Download(repository) => {
                let grant = Grant::Download { download: repository.clone() };
                let reason = "you have not chosen this model, and it may be gigabytes";
                return Ok(
                    (!self.confinement.granted()?.contains(&grant)).then(|| (reason.into(), vec![grant]))
                );
            }
            Effect::Extension { only_reads } => (approval == Approval::Ask
                || (approval == Approval::Plan && !only_reads))
                .then(|| "an extension's tool asks in this mode".into()),
            Effect::Mcp { server, tool, only_reads } => return self.server_tool(server, tool, *only_reads),
            Effect::Fetch(url) => {
                let consent = Consent::to_fetch(url, self.confinement.agent, self.confinement.agent_env)?;
                return Ok(consent.map(|Consent { reason, grant, .. }| (reason, vec![grant])));
            }
            Effect::Unknown => Some("what this call would do cannot be told before it runs".into()),
        };
        Ok(reason.map(|reason| (reason, Vec::new())))
    }

    /// Judges a path as it is written, and also the one file that the tool will then be held to.
    fn pin(
        &self,
        path: &Path,
        judge: fn(&Self, &Path) -> Result<Option<String>>,
        verdict: &mut Verdict,
    ) -> Result<Option<String>> {
        let (real, objection) = (resolve(path), judge(self, path)?);
        let Some(files) = &mut verdict.files else { return Ok(objection) };
        let objection = if objection.is_none() && real != path { judge(self, &real)? } else { objection };
        files.push(real);
        Ok(objection)
    }

    /// With the sandbox, a file tool may read whatever a command could, other than secrets, which it would show
    /// unmasked.
    fn read(&self, path: &Path) -> Result<Option<String>> {
        let (places, real) = (self.confinement.places, resolve(path));
        let objection = places.read(path).err();
        if !self.mode.confines || (objection.is_none() && !self.is_hidden_by_user(&real)?) {
            return Ok(objection);
        }
        let mut registries = secrets::REGISTRY_SETTINGS.iter().flat_map(|name| in_home(name, &places.env));
        let is_free = self.outline()?.access(&real) != Access::Hidden
            && !registries.any(|settings| resolve(&settings) == real)
            && !places.is_private(path)
            && !places.is_private(&real)
            && !NOT_FILES.iter().any(|dir| real.starts_with(dir))
            && (!Place::may_replace(&real) || self.is_added(&real)?);
        Ok((!is_free).then(|| objection.unwrap_or_else(|| "sandbox.hide names it".into())))
    }

    fn write(&self, path: &Path) -> Result<Option<String>> {
        let (places, real) = (self.confinement.places, resolve(path));
        let is_elsewhere = self.mode.confines && !real.starts_with(&places.project);
        if is_elsewhere && real.starts_with(self.outline()?.place.scratch()) {
            return Ok(None);
        }
        ensure!(self.mode.approval != Approval::Plan, PLANNING);
        if self.mode.confines && self.is_hidden_by_user(&real)? {
            return Ok(Some("sandbox.hide names it".into()));
        }
        let is_added =
            is_elsewhere && self.outline()?.access(&real) == Access::Write && self.is_added(&real)?;
        Ok(if is_added { places.write_elsewhere(path) } else { places.write(path) }.err())
    }

    fn server_tool(&self, server: &str, tool: &str, only_reads: bool) -> Result<Doubt> {
        let reason = match self.mode.approval {
            Approval::Ask => "every MCP call asks in this mode",
            _ if only_reads => return Ok(None),
            Approval::Plan => bail!(PLANNING),
            _ => "its server does not mark it read-only, and runs outside the sandbox",
        };
        let grant = Grant::Tool { server: server.to_owned(), tool: tool.to_owned() };
        Ok((!self.confinement.granted()?.contains(&grant)).then(|| (reason.into(), vec![grant])))
    }

    /// rouse's own git is not confined, so it must not run what a confined job may have edited.
    fn checkout(&self) -> Option<String> {
        let places = self.confinement.places;
        match self.mode.confines.then(|| places.git_setup(&places.project))? {
            Ok(setup) => {
                setup.filters_with_project.then(|| "a git filter may run a program in the project".into())
            }
            Err(problem) => Some(problem),
        }
    }

    fn is_hidden_by_user(&self, real: &Path) -> Result<bool> {
        let config = &self.confinement.agent_env.config;
        Ok(!config.sandbox.hide.is_empty()
            && !real.starts_with(config.state.root())
            && self.outline()?.access(real) == Access::Hidden)
    }

    /// Whether the path lies in the scratch directory, or in one that the settings make writable.
    fn is_added(&self, real: &Path) -> Result<bool> {
        let Confinement { agent, agent_env, .. } = self.confinement;
        let added = sandbox::added_dirs(&agent_env.config, &agent.header.project, &agent_env.variables);
        Ok(real.starts_with(self.outline()?.place.scratch())
            || added.iter().any(|dir| real.starts_with(resolve(dir))))
    }

    fn outline(&self) -> Result<&Policy> {
        if let Some(known) = self.outline.get() {
            return Ok(known);
        }
        let policy = outline(Scope::Files, self.confinement.agent, self.confinement.agent_env)?;
        Ok(self.outline.get_or_init(|| policy))
    }

    /// Whether the job runs in the sandbox, and can change no more than the mode allows.
    fn is_confined(&self, job: &Id) -> bool {
        let record = JobDir(self.confinement.agent_env.config.state.jobs().join(job.as_str())).load_record();
        let scope = record.ok().and_then(|record| record.sandbox).map(|policy| policy.scope);
        let fits = |scope| scope == Scope::Nothing || self.mode.approval != Approval::Plan;
        self.mode.confines && self.is_builtin && scope.is_some_and(fits)
    }

    /// A command that no sandbox holds is free only if its words show that it is harmless, or are granted.
    fn unconfined(&self, line: &str, cwd: &Path) -> Result<Doubt> {
        let Confinement { agent, places, .. } = self.confinement;
        let is_planning = self.mode.approval == Approval::Plan;
        ensure!(!is_planning || only_reads(line), PLANNING);
        let real = resolve(cwd);
        // A skill's folder, or the project that a worktree came from, is free to read but not to work in.
        if cwd != agent.header.cwd && !real.starts_with(&places.project) {
            return Ok(Some((format!("{} is outside the project", real.display()), Vec::new())));
        }
        let granted = self.confinement.granted()?.into_iter().filter_map(Grant::into_prefix);
        let granted: Vec<_> = granted.filter(|_| !is_planning).collect();
        let rules = if self.mode.approval == Approval::Ask { Approval::Ask } else { Approval::Edits };
        Ok(command::judge(line, &real, places, rules, &granted).err().map(|Objection { reason, always }| {
            (reason, always.into_iter().filter(|_| !is_planning).map(Grant::Prefix).collect())
        }))
    }

    fn step_out(&self, line: &str, cwd: &Path, reason: &str) -> Result<Doubt> {
        if !self.confinement.agent_env.config.sandbox.hide.is_empty() && self.may_read_hidden(line, cwd)? {
            return Ok(Some((format!("{reason}; it may read what sandbox.hide names"), Vec::new())));
        }
        let granted: Vec<_> =
            self.confinement.granted()?.into_iter().filter_map(Grant::into_unsandboxed).collect();
        Ok(outside::judge(line, &resolve(cwd), self.confinement.places, &granted).err().map(|always| {
            let always = always.into_iter().map(|unsandboxed| Grant::Unsandboxed { unsandboxed });
            (reason.to_owned(), always.collect())
        }))
    }

    /// Whether a word of the line names something hidden, or a directory that holds something hidden.
    fn may_read_hidden(&self, line: &str, cwd: &Path) -> Result<bool> {
        let (script, policy) = (Script::parse(line), self.outline()?);
        let is_hidden = |word: &Word| {
            let real = word.literal().map(|path| resolve(&cwd.join(path)));
            real.is_none_or(|real| policy.access(&real) == Access::Hidden || policy.hides_below(&real))
        };
        let searches = |words: &Vec<Word>| {
            matches!(shell::program(words), Some("grep" | "rg")) && policy.hides_below(cwd)
        };
        Ok(script.commands.iter().flatten().chain(&script.reads).any(is_hidden)
            || script.commands.iter().any(searches))
    }

    fn confined(&self, line: &str, cwd: &Path, verdict: &mut Verdict) -> Result<Doubt> {
        let is_planning = self.mode.approval == Approval::Plan;
        let mut steps = self.steps(line, cwd);
        if steps.iter().filter_map(GitCommand::of).any(|git| history::PRINTERS.contains(&git.name)) {
            let Confinement { agent, places, secrets, .. } = self.confinement;
            let project = &agent.header.project;
            secrets.learn_history(project, || history::secret_files(project, &places.git()));
        }
        if is_planning {
            steps.clear();
        }
        let repositories = self.written_repositories(&steps);
        let scope = match repositories.is_empty() {
            _ if is_planning => Scope::Nothing,
            true => Scope::Files,
            false => Scope::Repository,
        };
        let policy = self.confinement.policy(scope, &repositories, line);
        verdict.policy = Some(policy.context("Not run: the sandbox cannot be set up")?);
        verdict.targets = self.targets(line, &steps)?;
        Ok(if scope == Scope::Repository { git_doubt(line, self.confinement.granted()?) } else { None })
    }

    fn steps(&self, line: &str, cwd: &Path) -> Vec<Step> {
        let places = self.confinement.places;
        steps::of(&steps::spell_out(line, places.home.as_deref(), &places.project), cwd)
    }

    /// What the steps delete or overwrite, where the user may keep work.
    fn targets(&self, line: &str, steps: &[Step]) -> Result<Vec<Target>> {
        let mut kept = Vec::new();
        for target in deletions::targets(steps, !steps::mentions_temporary_files(line)) {
            // A worktree begins with nothing but what git has, and scratch files and caches are nobody's work.
            let is_kept = match self.confinement.agent.header.worktree() {
                None if target.path.starts_with(&self.confinement.places.project) => true,
                _ => {
                    self.is_added(&target.path)? && !target.path.starts_with(self.outline()?.place.scratch())
                }
            };
            kept.extend(is_kept.then_some(target));
        }
        Ok(kept)
    }

    /// The tops of the user's repositories that git commands among the steps write to.
    fn written_repositories(&self, steps: &[Step]) -> Vec<PathBuf> {
        let writers = steps.iter().filter_map(GitCommand::of).filter(GitCommand::writes);
        let mut tops: Vec<PathBuf> =
            writers.filter_map(|git| work_tree_top(&resolve(&git.dir)).map(Path::to_owned)).collect();
        tops.sort_unstable();
        tops.dedup();
        tops.retain(|top| self.confinement.guards_repository(top));
        tops
    }
}

/// The whole line runs with git's directory writable, so a grant frees it only if the rest of it only reads.
fn git_doubt(line: &str, grants: Vec<Grant>) -> Doubt {
    let script = Script::parse(line);
    let mut granted: Vec<_> = grants.into_iter().filter_map(Grant::into_git).collect();
    // Whoever lets an agent commit does not want to be asked about staging.
    if granted.iter().any(|prefix| prefix == &["git", "commit"]) {
        granted.push(vec!["git".into(), "add".into()]);
    }
    let is_plain = !script.opaque
        && script.writes.iter().all(|file| file.literal().is_some_and(|file| !file.contains(".git")));
    let others = script.commands.iter().filter(|words| Reading::of(words).is_none());
    let ungranted = others.filter(|words| !granted.iter().any(|prefix| prefix::covers(prefix, words)));
    let offered = ungranted
        .map(|words| prefix::of(words).filter(|prefix| prefix[0] == "git").map(|git| Grant::Git { git }));
    let always = offered.collect::<Option<Vec<_>>>().filter(|_| is_plain);
    match always {
        Some(missing) if missing.is_empty() => None,
        always => Some((
            "it writes to the repository, which undo does not cover".into(),
            always.unwrap_or_default(),
        )),
    }
}
