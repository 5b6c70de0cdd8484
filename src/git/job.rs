//! Runs a git command that writes as a job, and relays its progress and its prompts to the editor.

use std::{fs, os::unix::fs::PermissionsExt, path::PathBuf, sync::Arc, time::Duration};

use anyhow::{Context, Result};
use bstr::{BString, ByteSlice};
use parking_lot::Mutex;
use tempfile::NamedTempFile;

use super::{Git, Repo, command::Command, kept, kept::Kept, repo::FOR_BUFFERS, turns::JobTurn};
use crate::{
    config,
    config::Config,
    editor::Editor,
    id::Id,
    job::{Job, Record, log},
    rpc::{
        editor::{AskSecret, EditForGit, GitProgress, GitWantsTerminal},
        git::{GitPrompt, Ran},
    },
    text,
};

const PROGRESS_EVERY: Duration = Duration::from_millis(100);
/// These commands wait for earlier writes, but do not block later writes while they talk to a remote.
const REMOTE_ONLY: [&str; 3] = ["push", "fetch", "ls-remote"];

pub struct Running {
    repo: Repo,
    editor: Option<Arc<Editor>>,
    /// The number that the editor gave to the command.
    key: u32,
    /// The files that keep the messages written for this command, until the command succeeds.
    kept: Mutex<Vec<PathBuf>>,
}

impl Git {
    pub(super) async fn run_job(
        &self,
        repo: Repo,
        command: Command,
        turn: JobTurn<'_>,
        editor: Option<Arc<Editor>>,
        key: u32,
    ) -> Result<Ran> {
        let _turn = (!REMOTE_ONLY.contains(&command.name())).then_some(turn);
        // A mistake in the settings is no reason to keep the user from git.
        let settings =
            Config::load(&repo.env, None).map_or_else(|_| config::Jobs::default(), |config| config.jobs);
        let words: Vec<String> = command.words.iter().map(quote).collect();
        let git = config::paths::program_for(&repo.top, "git", &repo.env);
        let git = shlex::try_quote(&git.to_string_lossy())?.into_owned();
        // A terminal would mix the output with git's remarks, and change its line endings.
        let capture = command.captures.then(NamedTempFile::new).transpose()?;
        let capturing = capture.as_ref().map_or_else(String::new, |file| {
            let file = quote(&file.path().as_os_str().as_encoded_bytes().into());
            format!(">{file} -c {} ", FOR_BUFFERS.join(" -c "))
        });
        // Git's "waiting for your editor" advice would fill the statusline while the user writes a message.
        let line = format!(
            "GPG_TTY=$(command -p tty) exec {git} -c advice.waitingForEditor=false {capturing}{}",
            words.join(" ")
        );
        let record = Record::new(line, repo.top.clone(), &settings);
        // Leftover processes are spared, because git leaves gc, credential caches and gpg-agent running on
        // purpose.
        let record = Record {
            name: format!("git-{}", command.name()),
            title: Some(format!("git {}", words.join(" "))),
            spare_leftovers: true,
            ..record
        };

        let mut env = repo.env.clone();
        let (rouse, askpass) =
            (shlex::try_quote(&self.jobs.executable().to_string_lossy())?.into_owned(), self.askpass()?);
        for name in ["GIT_EDITOR", "GIT_SEQUENCE_EDITOR"] {
            env.set(name, &format!("{rouse} git-editor"));
        }
        for name in ["GIT_ASKPASS", "SSH_ASKPASS"] {
            env.set(name, &askpass.to_string_lossy());
        }
        env.set("SSH_ASKPASS_REQUIRE", "force");
        env.set("GIT_PAGER", "cat");
        env.set("TERM", "xterm-256color");

        let unmerged_before = unmerged(&repo).await;
        let (id, running) =
            (record.id.clone(), Arc::new(Running { repo, editor, key, kept: Mutex::default() }));
        self.running.lock().insert(id.clone(), running.clone());
        let job = self.jobs.start(record, &env);
        let exit = tokio::select! {
            exit = job.ended() => exit,
            () = running.report_progress(&job) => job.ended().await,
        };
        self.running.lock().remove(&id);
        if exit.succeeded() {
            for path in running.kept.lock().iter() {
                Kept::forget(path);
            }
        }

        let output =
            log::tail(&job.log()).map_or_else(|_| crate::job::report::status(&job), |tail| tail.text);
        let remarks = output.trim_end().as_bytes().lines_with_terminator().filter(|line| !is_progress(line));
        let remarks = bstr::concat(remarks);
        let stdout = capture.map(fs::read).transpose()?.unwrap_or_default();
        let unmerged = if exit.succeeded() { Vec::new() } else { unmerged(&running.repo).await };
        let mut paths: Vec<_> =
            unmerged.iter().filter_map(|entry| Some(entry.split_once_str("\t")?.1)).collect();
        paths.dedup();
        Ok(Ran {
            conflicts: (!paths.is_empty() && unmerged != unmerged_before).then_some(paths.len()),
            job: Some(id),
            log: Some(job.log()),
            ..command.ran(&running.repo, exit.code, stdout, &remarks)?
        })
    }

    /// Writes the askpass script and returns its path. Git and ssh run that program without a shell, so it
    /// cannot be a command line with arguments.
    fn askpass(&self) -> Result<PathBuf> {
        let path = self.state.root().join("askpass");
        let script = format!(
            "#!/bin/sh\nexec {} git-askpass -- \"$1\"\n",
            shlex::try_quote(&self.jobs.executable().to_string_lossy())?
        );
        if fs::read_to_string(&path).ok().as_ref() != Some(&script) {
            fs::write(&path, script)
                .and_then(|()| fs::set_permissions(&path, fs::Permissions::from_mode(0o700)))?;
        }
        Ok(path)
    }

    /// Passes a helper's request to the Neovim that started the job. `None` if the user declined.
    pub async fn prompt(&self, job: &Id, prompt: GitPrompt) -> Result<Option<BString>> {
        let running =
            self.running.lock().get(job).cloned().context("this git was not started by :AgentGit")?;
        let editor = running.editor.as_ref().context("no editor started this command")?;
        match prompt {
            GitPrompt::Secret { prompt } => editor.ask(AskSecret { key: running.key, prompt }).await,
            GitPrompt::Edit { file } => {
                let path = file.to_path()?;
                let comment = kept::comment_prefix(&running.repo, path).await;
                let (kept, offered) = path
                    .ends_with("COMMIT_EDITMSG")
                    .then(|| Kept::offer(&running.repo, path, &comment))
                    .transpose()?
                    .unzip();
                let (key, top) = (running.key, running.repo.top_bytes());
                let request = EditForGit {
                    key,
                    file: file.clone(),
                    top,
                    comment: comment.clone(),
                    offered: offered.flatten(),
                };
                let edited = editor.ask(request).await;
                if let Some(kept) = kept {
                    running.kept.lock().push(kept.path(&running.repo));
                    kept.keep(&running.repo, path, &comment, edited.is_ok())?;
                }
                edited.map(|()| Some(BString::default()))
            }
        }
    }
}

impl Running {
    /// Sends the editor the job's latest line of output, and tells the editor when the job waits for terminal
    /// input.
    async fn report_progress(&self, job: &Job) {
        let Some(editor) = &self.editor else { return };
        let mut written = 0;
        loop {
            let tail = log::tail(&job.log()).map(|tail| tail.text).unwrap_or_default();
            let line = text::headline(tail.trim_end().lines().last().unwrap_or_default(), 60);
            editor.tell(GitProgress { key: self.key, job: job.record.id.clone(), line }).await;
            tokio::time::sleep(PROGRESS_EVERY).await;
            tokio::select! {
                extent = job.await_output(written + 1) => match extent {
                    Some(extent) => written = extent.written,
                    None => return,
                },
                _ = job.next_prompt() => editor.tell(GitWantsTerminal { key: self.key, job: job.record.id.clone() }).await,
            }
        }
    }
}

/// The index's entries for conflicts. Outside a repository there are none.
async fn unmerged(repo: &Repo) -> Vec<BString> {
    let listed = repo.git(["ls-files", "--unmerged"]).run().await.unwrap_or_default();
    listed.lines().map(BString::from).collect()
}

/// Quotes a word for bash, using `$'…'` for bytes that are not UTF-8.
fn quote(word: &BString) -> String {
    match word.to_str().ok().and_then(|word| shlex::try_quote(word).ok()) {
        Some(quoted) => quoted.into_owned(),
        None => format!("$'{}'", word.iter().map(|byte| format!("\\x{byte:02x}")).collect::<String>()),
    }
}

/// True for the final line of one of git's progress meters, which is not worth showing.
fn is_progress(line: &[u8]) -> bool {
    let line = line.strip_prefix(b"remote: ").unwrap_or(line).trim_end();
    line.ends_with(b", done.")
        || line.starts_with(b"Delta compression ")
        || (line.starts_with(b"Total ") && line.contains_str("(delta "))
}
