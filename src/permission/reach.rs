//! Checks the files that a command would open, from every directory that the shell may be in.

use std::{
    fs,
    path::{Component, Path, PathBuf},
};

use ignore::WalkBuilder;

use super::{
    UNSURE,
    environment::find_program,
    git::output,
    globs,
    places::Places,
    reading::Reading,
    readonly::Operands,
    shell::{HARMLESS_FILES, Word},
};
use crate::config::{paths, paths::resolve, repository::work_tree_top};

/// Past this many files, asking the user is quicker than looking for a secret among them.
const MOST_FILES: usize = 20_000;
const MOST_DIRECTORIES: usize = 16;

/// Follows one command line from its first command to its last. Each error says why the line must ask.
pub struct Reach<'a> {
    places: &'a Places<'a>,
    /// Every directory that the shell may be in by now. A `cd` adds to them and removes none, because it may
    /// fail or be confined to a subshell.
    dirs: Vec<PathBuf>,
    /// Whether a git command that may write has come by now.
    follows_git: bool,
}

/// Which files below a directory a program opens.
#[derive(Clone, Copy, PartialEq)]
enum Descent {
    Everything,
    /// The files that are neither hidden nor ignored.
    LikeRipgrep,
    /// Like `LikeRipgrep`, without the ignore files above the directory. Given a subdirectory, ripgrep 13
    /// misses a rule such as `/config/prod.env` in those files.
    LikeOldRipgrep,
}

impl<'a> Reach<'a> {
    pub fn new(places: &'a Places<'a>, cwd: &Path) -> Result<Self, String> {
        places.read(cwd)?;
        Ok(Self { places, dirs: vec![cwd.to_owned()], follows_git: false })
    }

    pub fn read(&self, path: &str) -> Result<(), String> {
        self.locations(path).try_for_each(|path| self.places.read(&path))
    }

    pub fn write(&self, path: &str) -> Result<(), String> {
        self.locations(path).try_for_each(|path| self.places.write(&path))
    }

    /// The words that a program may receive. A glob gives its matches and also itself, because bash passes on
    /// a glob that matches nothing.
    pub fn expand<'w>(&self, words: impl IntoIterator<Item = &'w Word>) -> Result<Vec<String>, String> {
        let mut expanded = Vec::new();
        for word in words {
            expanded.push(word.pattern().ok_or(UNSURE)?.to_owned());
            if let Word::Glob(pattern) = word {
                for dir in &self.dirs {
                    expanded.extend(globs::matches(pattern, dir).ok_or(UNSURE)?);
                }
            }
        }
        Ok(expanded)
    }

    /// Checks the arguments of a program that is not known to only read, taking each for a path that the
    /// program writes. A path may also be part of an argument, as in `--out=x`, `-ox` and `host:x`.
    pub fn check_unknown(&self, arguments: &[Word]) -> Result<(), String> {
        for argument in self.expand(arguments)? {
            let attached = argument.get(2..).filter(|_| argument.starts_with('-'));
            let parts = argument.split(['=', ':', '@', ',']).filter(|part| !part.starts_with("//"));
            for path in [argument.as_str()].into_iter().chain(attached).chain(parts) {
                self.write(path)?;
            }
        }
        Ok(())
    }

    /// Checks what a read-only command reads, and follows it if it is a `cd`.
    pub fn check_reading(&mut self, reading: &Reading) -> Result<(), String> {
        let operands = self.expand(reading.operands.iter().copied())?;
        for word in reading.operands.iter().filter(|word| word.literal().is_none()) {
            // Even `echo ../*` shows what a directory holds.
            for path in self.expand([*word])? {
                if path.starts_with('-') {
                    return Err(format!("a glob matches {path}, which could be taken for an option"));
                }
                self.read(&path)?;
            }
        }
        match reading.program.operands {
            Operands::None | Operands::Text | Operands::Branches => Ok(()),
            Operands::Paths => self.check_files(reading, &operands),
            Operands::Directory => self.enter(&operands[0]),
            Operands::Search => self.check_search(reading, &operands),
            Operands::Revisions => self.check_revisions(reading, &operands),
        }
    }

    /// Checks that the shell would not find the program in the project, where a free edit can change it.
    pub fn check_program(&self, name: &str) -> Result<(), String> {
        let mut found = self.dirs.iter().filter_map(|dir| find_program(name, dir, &self.places.env));
        match found.find(|file| self.places.is_in_project(file)) {
            Some(file) => Err(format!("`{name}` is {}, a program in the project", file.display())),
            None => Ok(()),
        }
    }

    /// Checks that the script which bash runs before any command is not in the project.
    pub fn check_start_up_script(&self) -> Result<(), String> {
        let Some(script) = self.places.env.get("BASH_ENV") else { return Ok(()) };
        let in_home = script.replacen("${HOME}", "~", 1).replacen("$HOME", "~", 1);
        let file = resolve(&paths::expand(&in_home, &self.dirs[0], &self.places.env));
        if in_home.contains(['$', '`']) || self.places.is_in_project(&file) {
            return Err("$BASH_ENV may run a script in the project".into());
        }
        Ok(())
    }

    /// Why git may do more here than its words say, if it may.
    pub fn git_objection(&self) -> Result<Option<String>, String> {
        if self.may_be_in_bare_repository() {
            return Ok(Some("git may take a directory here for a bare repository".into()));
        }
        for dir in &self.dirs {
            if let Some(objection) = &self.places.git_setup(dir)?.objection {
                return Ok(Some(objection.clone()));
            }
        }
        Ok(None)
    }

    /// Checks what a git command that only reads would print. Call it only if there is no `git_objection`,
    /// because it runs a form of the command.
    pub fn check_git_reading(&self, reading: &Reading) -> Result<(), String> {
        for dir in &self.dirs {
            output::check_listed(reading, dir, &*self.places.git_setup(dir)?, self.places, self.follows_git)?;
        }
        Ok(())
    }

    /// Checks what any other git command would print.
    pub fn check_other_git(&mut self, words: &[Word]) -> Result<(), String> {
        self.follows_git = true;
        for dir in &self.dirs {
            output::check_unlisted(words, &*self.places.git_setup(dir)?, self.places)?;
        }
        Ok(())
    }

    /// Whether git might take a directory here for a bare repository. Edits that ask nothing could have laid
    /// one out, with a configuration that makes `git status` run a command.
    fn may_be_in_bare_repository(&self) -> bool {
        let has_head = |dir: &Path| fs::symlink_metadata(dir.join("HEAD")).is_ok_and(|head| !head.is_dir());
        self.dirs.iter().any(|dir| resolve(dir).ancestors().any(has_head))
    }

    fn locations(&self, path: &str) -> impl Iterator<Item = PathBuf> {
        self.dirs.iter().filter(move |_| !HARMLESS_FILES.contains(&path)).map(move |dir| dir.join(path))
    }

    fn check_files(&self, reading: &Reading, operands: &[String]) -> Result<(), String> {
        for path in operands.iter().chain(&self.expand(reading.late_options.iter().copied())?) {
            self.read(path)?;
        }
        Ok(())
    }

    fn enter(&mut self, target: &str) -> Result<(), String> {
        self.read(target)?;
        // Bash takes `link/..` for the directory that holds the link, unless that path fails.
        if climbs(Path::new(target)) || self.dirs.len() >= MOST_DIRECTORIES {
            return Err(UNSURE.into());
        }
        let entered: Vec<PathBuf> = self.dirs.iter().map(|dir| dir.join(target)).collect();
        self.dirs.extend(entered);
        Ok(())
    }

    fn check_search(&self, reading: &Reading, operands: &[String]) -> Result<(), String> {
        self.check_files(reading, operands)?;
        let descent = if reading.program.command == "rg" {
            Descent::LikeRipgrep
        } else if reading.has("-r") || reading.has("--recursive") {
            Descent::Everything
        } else {
            return Ok(());
        };
        let mut roots = self.expand(reading.late_options.iter().copied())?;
        roots.extend_from_slice(operands);
        if operands.is_empty() {
            roots.push(".".into());
        }
        for root in &roots {
            for dir in self.locations(root) {
                self.check_tree(&dir, descent)?;
                if descent == Descent::LikeRipgrep && root != "." {
                    self.check_tree(&dir, Descent::LikeOldRipgrep)?;
                }
            }
        }
        Ok(())
    }

    fn check_revisions(&self, reading: &Reading, operands: &[String]) -> Result<(), String> {
        for operand in operands {
            // Splitting finds the path in `REVISION:PATH` and `:STAGE:PATH`.
            for path in [operand, operand.trim_start_matches(':')].into_iter().chain(operand.split(':')) {
                self.read(path)?;
                // Git removes `link/..` from a pathspec without looking where the link leads.
                for dir in self.dirs.iter().filter(|_| climbs(Path::new(path))) {
                    self.places.read(&without_climbs(&resolve(dir).join(path)))?;
                }
            }
        }
        if reading.program.command != "git diff" || operands.len() < 2 {
            return Ok(());
        }
        for dir in self.dirs.iter().filter(|dir| may_diff_without_index(&resolve(dir), operands)) {
            for operand in operands {
                self.check_tree(&dir.join(operand), Descent::Everything)?;
            }
        }
        Ok(())
    }

    fn check_tree(&self, root: &Path, descent: Descent) -> Result<(), String> {
        let mut walk = WalkBuilder::new(resolve(root));
        // A line such as `!.env` in `.rgignore` makes ripgrep search a file that is hidden and ignored by git.
        match descent {
            Descent::Everything => walk.standard_filters(false),
            Descent::LikeRipgrep => walk.add_custom_ignore_filename(".rgignore"),
            Descent::LikeOldRipgrep => {
                walk.add_custom_ignore_filename(".rgignore").parents(false).require_git(false)
            }
        };
        for (count, entry) in walk.build().flatten().enumerate() {
            if count == MOST_FILES || self.places.is_private(entry.path()) {
                return Err("it may read a file that holds secrets".into());
            }
            if entry.path() == self.places.state {
                return Err("it may read rouse's own records".into());
            }
        }
        Ok(())
    }
}

/// Whether `git diff` in `dir` might compare its operands as plain directories, ignored files included. It
/// does so outside a repository, and when the spelling of an operand leaves the work tree, as in `../project`.
fn may_diff_without_index(dir: &Path, operands: &[String]) -> bool {
    let Some(top) = work_tree_top(dir) else { return true };
    operands.iter().map(Path::new).any(|path| climbs(path) || !dir.join(path).starts_with(top))
}

fn climbs(path: &Path) -> bool {
    path.components().any(|component| component == Component::ParentDir)
}

fn without_climbs(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for component in path.components() {
        if component == Component::ParentDir {
            plain.pop();
        } else {
            plain.push(component);
        }
    }
    plain
}
