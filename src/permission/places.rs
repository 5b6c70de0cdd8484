//! Decides which paths an agent may read and write without a question, after following symlinks.

use std::{
    cell::RefCell,
    collections::HashMap,
    path::{Path, PathBuf},
    rc::Rc,
    sync::Arc,
};

use super::git::{Git, setup::Setup};
use crate::{
    agent::Agent,
    config::{
        Environment, MCP_FILE,
        paths::{project_of, resolve},
        repository::{is_git_dir, work_tree_top},
    },
    id::Id,
    library,
    library::Skill,
    provider::AgentEnv,
    sandbox::Place,
    secrets,
};

/// Writes to directories with these names ask, because their hooks, settings and extensions run commands later.
const GUARDED: [&str; 2] = [".git", ".rouse"];

/// The directories that decide whether one agent's access to a path asks.
pub struct Places<'a> {
    /// The project, or the worktree that the agent works in.
    pub project: PathBuf,
    /// The project that the agent's worktree was made from, and that its changes go back to.
    pub origin: Option<PathBuf>,
    pub home: Option<PathBuf>,
    /// The variables that the agent's commands get.
    pub env: Environment,
    /// How git is set up in each directory that has been asked about.
    pub git_setups: RefCell<HashMap<PathBuf, Rc<Setup>>>,
    /// The paths that settings and extensions are loaded from. Writes there ask, even inside the project.
    pub settings: Vec<PathBuf>,
    /// The state directory. It holds keys, so it counts as outside even if the project contains it.
    pub state: PathBuf,
    /// Whether a job or child belongs to the agent, which may then read its log or journal.
    pub owns: Box<dyn Fn(&Id) -> bool + 'a>,
    /// Whether a file outside the project is free to read, because it belongs to a skill, to rouse's manuals,
    /// to a tool's saved results, or to the project that the agent's worktree was made from.
    pub is_reference: Box<dyn Fn(&Path) -> bool + 'a>,
}

impl<'a> Places<'a> {
    pub fn of(agent: &'a Arc<Agent>, agent_env: &'a AgentEnv) -> Self {
        let (config, header) = (&agent_env.config, &agent.header);
        let loaded = [library::sources_of_code(config), agent.root().settings().extensions];
        let is_reference = |file: &Path| {
            let origin = header
                .worktree()
                .map(|_| header.project.clone())
                .filter(|_| !file.starts_with(config.state.root()))
                .filter(|origin| {
                    let home = agent_env.variables.home();
                    secrets::is_dot_path(origin, home.as_deref())
                        || !secrets::is_dot_path(file, home.as_deref())
                });
            let outputs = Place::of(&header.project, &config.state).outputs();
            [config.state.manuals(), outputs].into_iter().chain(origin).any(|dir| file.starts_with(dir))
                || Skill::all(config).items.iter().any(|skill| skill.item.holds(file))
        };
        let env = agent_env.variables.clone();
        let home = env.home();
        let project = match header.worktree() {
            Some(worktree) => worktree.to_owned(),
            // Earlier versions stored the home as the project wherever a dotfiles repository reached.
            None if home.as_ref().is_some_and(|home| home.starts_with(&header.project)) => {
                let narrow = project_of(&agent.root().header.cwd, home.as_deref());
                if narrow.starts_with(&header.project) { narrow } else { header.project.clone() }
            }
            None => header.project.clone(),
        };
        Self {
            is_reference: Box::new(is_reference),
            project,
            origin: header.worktree().map(|_| header.project.clone()),
            home,
            env,
            git_setups: RefCell::default(),
            settings: loaded.iter().flatten().map(|path| resolve(path)).collect(),
            state: config.state.root().to_owned(),
            owns: Box::new(|id| agent.subtree().iter().any(|(_, work)| work.id == *id)),
        }
    }

    /// Whether the path's name says that it may hold secrets. Where the project takes in the whole home, so
    /// does the name of every dot-path.
    pub fn is_private(&self, path: &Path) -> bool {
        let home = self.home.as_deref();
        let spans_home = home.is_some_and(|home| home.starts_with(&self.project));
        secrets::is_secret(path, home) || (spans_home && secrets::is_dot_path(path, home))
    }

    /// Whether a path without symlinks lies where an agent's free edits can reach.
    pub fn is_in_project(&self, real: &Path) -> bool {
        let is_below = |top: &Path| {
            let spans_home = self.home.as_ref().is_some_and(|home| home.starts_with(top));
            real.starts_with(top) && !(spans_home && secrets::is_dot_path(real, self.home.as_deref()))
        };
        is_below(&self.project) || self.origin.as_deref().is_some_and(is_below)
    }

    pub fn git(&self) -> Git<'_> {
        Git { env: &self.env, is_in_project: Box::new(|real| self.is_in_project(real)) }
    }

    pub fn git_setup(&self, dir: &Path) -> Result<Rc<Setup>, String> {
        if let Some(known) = self.git_setups.borrow().get(dir) {
            return Ok(known.clone());
        }
        let mut setup = Setup::of(dir, &self.git())?;
        if self.read(&setup.top).is_err() {
            setup.objection =
                Some(format!("the repository at {} is wider than the project", setup.top.display()));
        }
        let setup = Rc::new(setup);
        self.git_setups.borrow_mut().insert(dir.to_owned(), setup.clone());
        Ok(setup)
    }

    /// Fails, with the reason to show the user, if reading the path must ask.
    pub fn read(&self, path: &Path) -> Result<(), String> {
        let real = resolve(path);
        let own_record = || {
            let name = real.strip_prefix(&self.state).ok()?.iter().nth(1)?;
            Id::parse(Path::new(name).file_stem()?.to_str()?).filter(&self.owns)
        };
        let is_offered = || {
            !secrets::is_secret(&real, self.home.as_deref())
                && (own_record().is_some() || (self.is_reference)(&real))
        };
        self.check_in_project(path, &real).or_else(|why| if is_offered() { Ok(()) } else { Err(why) })
    }

    /// Fails, with the reason to show the user, if writing the path must ask.
    pub fn write(&self, path: &Path) -> Result<(), String> {
        self.check_in_project(path, &resolve(path))?;
        self.write_elsewhere(path)
    }

    /// Like [`Self::write`], for a path that need not be in the project.
    pub fn write_elsewhere(&self, path: &Path) -> Result<(), String> {
        let real = resolve(path);
        if self.is_private(path) || self.is_private(&real) {
            return Err(format!("{} may hold secrets", real.display()));
        }
        let parts =
            [path, &real].into_iter().flat_map(|path| path.strip_prefix(&self.project).unwrap_or(path));
        match parts
            .into_iter()
            .find_map(|part| GUARDED.iter().find(|guarded| part.eq_ignore_ascii_case(guarded)))
        {
            Some(guarded) => Err(format!("it may write to {guarded}/")),
            None if real == self.project.join(MCP_FILE) => {
                Err("it may change which servers are started".into())
            }
            None if self.settings.iter().any(|path| real.starts_with(path)) => {
                Err("it may change rouse's own settings".into())
            }
            None => self.check_unused_by_git(&real),
        }
    }

    /// Fails if git would load or run the file: its own directory may have any name, and its configuration
    /// may lead anywhere.
    fn check_unused_by_git(&self, real: &Path) -> Result<(), String> {
        let mut dirs = real.ancestors().take_while(|dir| dir.starts_with(&self.project));
        if dirs.any(is_git_dir) {
            return Err("it may write to a git directory".into());
        }
        let in_origin = self.origin.as_ref().zip(real.strip_prefix(&self.project).ok());
        let in_origin = in_origin.map(|(origin, relative)| origin.join(relative));
        // The file may belong to a submodule, which has a configuration of its own.
        for top in [work_tree_top(real), work_tree_top(&self.project)].into_iter().flatten() {
            let is_used = |used: &PathBuf| {
                real.starts_with(used) || in_origin.as_ref().is_some_and(|file| file.starts_with(used))
            };
            if self.git_setup(top)?.files.iter().any(is_used) {
                return Err("it may change git's settings, or a program that git runs".into());
            }
        }
        Ok(())
    }

    /// Checks what reads and writes share: the path stays in the project, and is no secret by the name that
    /// was written or by the name of the file that it leads to.
    fn check_in_project(&self, written: &Path, real: &Path) -> Result<(), String> {
        let is_state = real.starts_with(&self.state) && !self.project.starts_with(&self.state);
        if !real.starts_with(&self.project) || is_state {
            Err(format!("{} is outside the project", real.display()))
        } else if self.is_private(written) || self.is_private(real) {
            Err(format!("{} may hold secrets", real.strip_prefix(&self.project).unwrap_or(real).display()))
        } else {
            Ok(())
        }
    }
}
