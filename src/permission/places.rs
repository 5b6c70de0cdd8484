//! Decides which paths an agent may read and write without a question, after following symlinks.

use std::path::{Path, PathBuf};

use crate::{
    agent::Call,
    config::paths::{StateDir, resolve},
    id::Id,
    library,
    library::Skill,
    secrets,
};

/// Writes to directories with these names ask, because their hooks, settings and extensions run commands later.
const GUARDED: [&str; 2] = [".git", ".rouse"];

/// The directories that decide whether one agent's access to a path asks.
pub struct Places<'a> {
    /// The project, or the worktree of a child that has one.
    pub project: PathBuf,
    pub home: Option<PathBuf>,
    /// The paths that settings and extensions are loaded from. Writes there ask, even inside the project.
    pub settings: Vec<PathBuf>,
    /// The state directory. It holds keys, so it counts as outside even if the project contains it.
    pub state: PathBuf,
    /// Whether a job or child belongs to the agent, which may then read its log or journal.
    pub owns: Box<dyn Fn(&Id) -> bool + 'a>,
    /// Whether a file outside the project is free to read, because it belongs to a skill, to rouse's manuals,
    /// or to the project that the agent's worktree was made from.
    pub is_reference: Box<dyn Fn(&Path) -> bool + 'a>,
}

impl<'a> Places<'a> {
    pub fn of(call: &'a Call, state: &StateDir) -> Self {
        let (config, header) = (&call.agent_env.config, &call.agent.header);
        let loaded =
            [library::extensions(config), call.agent.root().settings().extensions, vec![config.dir.clone()]];
        let is_reference = |file: &Path| {
            let skills =
                Skill::all(config).into_iter().flatten().map(|skill| resolve(&skill.file.with_file_name("")));
            let origin = header
                .worktree()
                .map(|_| header.project.clone())
                .filter(|_| !file.starts_with(config.state.root()));
            skills.chain([config.state.manuals()]).chain(origin).any(|dir| file.starts_with(dir))
        };
        Self {
            is_reference: Box::new(is_reference),
            project: header.worktree().unwrap_or(&header.project).to_owned(),
            home: config.home.as_deref().map(resolve),
            settings: loaded.iter().flatten().map(|path| resolve(path)).collect(),
            state: state.root().to_owned(),
            owns: Box::new(|id| call.agent.subtree().iter().any(|(_, work)| work.id == *id)),
        }
    }

    pub fn is_secret(&self, path: &Path) -> bool {
        secrets::is_secret(path, self.home.as_deref())
    }

    /// Fails, with the reason to show the user, if reading the path must ask.
    pub fn read(&self, path: &Path) -> Result<(), String> {
        let real = resolve(path);
        let own_record = || {
            let name = real.strip_prefix(&self.state).ok()?.iter().nth(1)?;
            Id::parse(Path::new(name).file_stem()?.to_str()?).filter(&self.owns)
        };
        let is_offered = || !self.is_secret(&real) && (own_record().is_some() || (self.is_reference)(&real));
        self.check_in_project(path, &real).or_else(|why| if is_offered() { Ok(()) } else { Err(why) })
    }

    /// Fails, with the reason to show the user, if writing the path must ask.
    pub fn write(&self, path: &Path) -> Result<(), String> {
        let real = resolve(path);
        self.check_in_project(path, &real)?;
        let parts =
            [path, &real].into_iter().flat_map(|path| path.strip_prefix(&self.project).unwrap_or(path));
        match parts
            .into_iter()
            .find_map(|part| GUARDED.iter().find(|guarded| part.eq_ignore_ascii_case(guarded)))
        {
            Some(guarded) => Err(format!("it may write to {guarded}/")),
            None if self.settings.iter().any(|path| real.starts_with(path)) => {
                Err("it may change rouse's own settings".into())
            }
            None => Ok(()),
        }
    }

    /// Checks what reads and writes share: the path stays in the project, and is no secret by the name that
    /// was written or by the name of the file that it leads to.
    fn check_in_project(&self, written: &Path, real: &Path) -> Result<(), String> {
        let is_state = real.starts_with(&self.state) && !self.project.starts_with(&self.state);
        if !real.starts_with(&self.project) || is_state {
            Err(format!("{} is outside the project", real.display()))
        } else if self.is_secret(written) || self.is_secret(real) {
            Err(format!("{} may hold secrets", real.strip_prefix(&self.project).unwrap_or(real).display()))
        } else {
            Ok(())
        }
    }
}
