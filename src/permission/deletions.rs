//! Finds the files that a command line plainly deletes or overwrites.

use std::path::{Path, PathBuf};

use glob::Pattern;

use super::{
    git::writes::GitCommand,
    globs,
    shell::Word,
    steps::{OVERWRITE, Step},
};
use crate::config::paths::resolve;

/// An existing file, or a directory with all that is in it.
#[derive(Debug, Default)]
pub struct Target {
    /// Only its last part can be a symlink.
    pub path: PathBuf,
    /// If there are any, only what has a matching name is deleted, with all that is below it.
    pub names: Vec<Pattern>,
    pub spares_ignored: bool,
    /// True if the command names its files by variables, so that they could be anywhere below `path`.
    pub is_guess: bool,
}

impl Target {
    pub fn includes(&self, file: &Path) -> bool {
        let mut names = file.strip_prefix(self.path.with_file_name("")).unwrap_or(file).iter();
        let is_named =
            |name: &std::ffi::OsStr| self.names.iter().any(|pattern| pattern.matches_path(name.as_ref()));
        file.starts_with(&self.path) && (self.names.is_empty() || names.any(is_named))
    }
}

/// With `guesses`, an `rm` of unknown words is taken to threaten its whole directory.
pub fn targets(steps: &[Step], guesses: bool) -> Vec<Target> {
    let mut targets: Vec<Target> = steps.iter().flat_map(of_step).collect();
    targets.retain(|target| (guesses || !target.is_guess) && target.path.symlink_metadata().is_ok());
    targets
}

fn of_step(step: &Step) -> Vec<Target> {
    let words = match step.program() {
        "cp" | "install" | "ln" | "mv" => with_destination_last(step.arguments()),
        _ => step.arguments().to_vec(),
    };
    let (dir, arguments) = (&step.dir, Arguments::of(&words));
    let paths = match step.program() {
        "cp" if arguments.has('n', "--no-clobber") => Vec::new(),
        "rsync" if arguments.has('n', "--dry-run") => Vec::new(),
        "rm" | "unlink" => {
            match arguments.operands.iter().map(|word| expand(word, dir)).collect::<Option<Vec<_>>>() {
                Some(paths) => paths.concat().iter().map(|path| unfollowed(path)).collect(),
                None => {
                    let known = arguments.paths(dir).into_iter().map(|path| whole(unfollowed(&path)));
                    let guess = Target { path: resolve(dir), is_guess: true, ..Target::default() };
                    return known.chain([guess]).collect();
                }
            }
        }
        OVERWRITE => {
            expand(&step.words[1], dir).unwrap_or_default().iter().map(|path| resolve(path)).collect()
        }
        "shred" | "truncate" => arguments.files(dir),
        "tee" if !arguments.has('a', "--append") => arguments.files(dir),
        "perl" | "sed" if arguments.has('i', "--in-place") => arguments.files(dir),
        "dd" => {
            let outputs = arguments.operands.iter().filter_map(|word| word.literal()?.strip_prefix("of="));
            outputs.map(|file| resolve(&dir.join(file))).collect()
        }
        // What is moved to /tmp is as good as deleted, and undo moves nothing back.
        "mv" => {
            let sources =
                arguments.operands.iter().rev().skip(1).filter_map(|word| expand(word, dir)).flatten();
            let replaced = arguments.destinations(dir, "/.").into_iter();
            let replaced = replaced.filter(|_| !arguments.has('n', "--no-clobber"));
            sources.map(|path| unfollowed(&path)).chain(replaced).collect()
        }
        "rsync" if arguments.options.iter().any(|option| option.starts_with("--delete")) => {
            arguments.paths(dir).last().map(|path| resolve(path)).into_iter().collect()
        }
        "rsync" => arguments.destinations(dir, "/"),
        "cp" if arguments.has('T', "--no-target-directory") => arguments.destinations(dir, ""),
        "cp" | "install" => arguments.destinations(dir, "/."),
        "ln" if arguments.has('f', "--force") => arguments.destinations(dir, "/."),
        "find" => return of_find(step),
        "git" => {
            return GitCommand::of(step).filter(|git| git.name == "clean").map_or_else(Vec::new, of_clean);
        }
        _ => Vec::new(),
    };
    paths.into_iter().map(whole).collect()
}

/// Rewrites GNU's `-t DIR FILE...`, in any spelling, as `FILE... DIR`.
fn with_destination_last(words: &[Word]) -> Vec<Word> {
    let split = |word: &Word| {
        let option = word.literal()?.strip_prefix('-')?;
        let (flags, attached) = match option.strip_prefix("-target-directory") {
            Some(rest) => ("", rest.trim_start_matches('=')),
            None => option.split_once('t').filter(|_| !option.starts_with('-'))?,
        };
        Some((Word::Literal(format!("-{flags}")), attached.to_owned()))
    };
    let mut words = words.to_vec();
    let options = words.iter().take_while(|word| word.literal() != Some("--"));
    if let Some((at, (flags, attached))) = options.enumerate().find_map(|(at, word)| Some((at, split(word)?)))
    {
        words[at] = flags;
        match attached.is_empty() {
            true if at + 1 < words.len() => words[at + 1..].rotate_left(1),
            _ => words.push(Word::Literal(attached)),
        }
    }
    words
}

fn of_find(step: &Step) -> Vec<Target> {
    let words: Vec<&str> = step.arguments().iter().map(|word| word.pattern().unwrap_or("-")).collect();
    let edits = words.iter().position(|word| ["perl", "sed"].contains(word));
    let edits = edits.is_some_and(|at| {
        let command = step.arguments()[at..].split(|word| matches!(word.literal(), Some(";" | "+")));
        command.take(1).any(|words| Arguments::of(words).has('i', "--in-place"))
    });
    if !(edits || words.iter().any(|word| ["-delete", "rm"].contains(word))) || words.contains(&"-empty") {
        return Vec::new();
    }
    let is_negated = words.windows(2).any(|pair| matches!(pair, ["!" | "-not", "-name"]));
    let names = words.windows(2).filter(|pair| pair[0] == "-name" && !is_negated);
    let names: Vec<Pattern> = names.filter_map(|pair| Pattern::new(pair[1]).ok()).collect();
    let starts = words.iter().take_while(|word| !word.starts_with(['-', '!', '('])).count();
    let starts = Arguments::of(&step.arguments()[..starts]).paths_or_dir(&step.dir);
    starts.into_iter().map(|path| Target { path, names: names.clone(), ..Target::default() }).collect()
}

fn of_clean(git: GitCommand) -> Vec<Target> {
    let mut arguments = Arguments::of(git.arguments);
    if arguments.has('n', "--dry-run") {
        return Vec::new();
    }
    // The pattern after `-e` would be taken for a path, and git matches its own patterns at any depth.
    let is_path = |word: &&Word| word.literal().is_some_and(|path| !path.contains(['*', '?', '[', ':']));
    if arguments.has('e', "--exclude") || !arguments.operands.iter().all(is_path) {
        arguments.operands.clear();
    }
    let spares_ignored = !arguments.has('x', "-x") && !arguments.has('X', "-X");
    let paths = arguments.paths_or_dir(&git.dir).into_iter();
    paths.map(|path| Target { path, spares_ignored, ..Target::default() }).collect()
}

fn whole(path: PathBuf) -> Target {
    Target { path, ..Target::default() }
}

struct Arguments<'a> {
    options: Vec<&'a str>,
    /// Options' values are among these. They seldom name a file.
    operands: Vec<&'a Word>,
}

impl<'a> Arguments<'a> {
    fn of(words: &'a [Word]) -> Self {
        let (mut options, mut operands) = (Vec::new(), Vec::new());
        for word in words {
            match word.literal().filter(|text| text.starts_with('-') && options.last() != Some(&"--")) {
                Some(option) => options.push(option),
                None => operands.push(word),
            }
        }
        Self { options, operands }
    }

    fn has(&self, letter: char, name: &str) -> bool {
        let is_it = |option: &&str| {
            option.starts_with(name) || (!option.starts_with("--") && option.contains(letter))
        };
        self.options.iter().any(is_it)
    }

    /// The operands that can be told, as paths.
    fn paths(&self, dir: &Path) -> Vec<PathBuf> {
        self.operands.iter().filter_map(|word| expand(word, dir)).flatten().collect()
    }

    fn paths_or_dir(&self, dir: &Path) -> Vec<PathBuf> {
        let paths = if self.operands.is_empty() { vec![dir.to_owned()] } else { self.paths(dir) };
        paths.iter().map(|path| resolve(path)).collect()
    }

    fn files(&self, dir: &Path) -> Vec<PathBuf> {
        self.paths(dir).iter().map(|path| resolve(path)).filter(|path| path.is_file()).collect()
    }

    /// What a copy of the other operands to the last one replaces. A source that ends in `contents` stands
    /// for what is in it.
    fn destinations(&self, dir: &Path, contents: &str) -> Vec<PathBuf> {
        let paths = self.paths(dir);
        let is_known = self.operands.last().is_some_and(|word| word.literal().is_some());
        match paths.split_last().filter(|_| is_known) {
            Some((last, sources)) if last.is_dir() => {
                let names =
                    sources.iter().flat_map(|source| match source.to_string_lossy().ends_with(contents) {
                        true => source
                            .read_dir()
                            .into_iter()
                            .flatten()
                            .flatten()
                            .map(|it| it.file_name())
                            .collect(),
                        false => Vec::from_iter(source.file_name().map(ToOwned::to_owned)),
                    });
                names.map(|name| resolve(&last.join(name))).collect()
            }
            Some((last, _)) => vec![resolve(last)],
            None => Vec::new(),
        }
    }
}

/// `None` if the word's text cannot be told.
fn expand(word: &Word, dir: &Path) -> Option<Vec<PathBuf>> {
    let paths = match word {
        Word::Literal(path) => vec![path.clone()],
        Word::Glob(pattern) => globs::matches(pattern, dir)?,
        Word::Unknown => return None,
    };
    Some(paths.iter().filter(|path| !path.is_empty()).map(|path| dir.join(path)).collect())
}

/// Removing a symlink spares what it leads to, unless the path ends in a slash.
fn unfollowed(path: &Path) -> PathBuf {
    match (path.parent(), path.file_name()) {
        (Some(dir), Some(name)) if !path.as_os_str().as_encoded_bytes().ends_with(b"/") => {
            resolve(dir).join(name)
        }
        _ => resolve(path),
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;
    use crate::permission::steps;

    #[test]
    fn each_way_of_deleting_or_overwriting_names_its_files() {
        let dir = tempfile::tempdir().unwrap();
        let top = dir.path().canonicalize().unwrap();
        fs::create_dir(top.join("d")).unwrap();
        for file in ["a", "b.log", "d/a"] {
            fs::write(top.join(file), "").unwrap();
        }
        std::os::unix::fs::symlink("d", top.join("link")).unwrap();
        for (line, expected) in [
            ("rm -rf -- a missing '' *.log", "a b.log"),
            ("rm link; rm -r link/", "link d"),
            ("cd d && rm a", "d/a"),
            ("(cd d; ls); cd d | cat; echo $(cd d); rm a", "a"),
            ("cd missing; rm a", "a"),
            ("sudo env A=1 /bin/rm a; bash -ec 'cd d; unlink a'", "a d/a"),
            ("ls > a 2>> b.log; ls &> link/a; ls >> a; ls < a 2>&1", "a d/a"),
            ("mv a d; mv b.log \"$x\"", "a d/a b.log"),
            ("cp -r d/. .; rsync -a d/ .", "a a"),
            ("cp b.log a; cp a d/; cp -n a b.log; cp a $x", "a d/a"),
            ("cp -t d a; cp -rtd a; install --target-directory=d a; ln -sft d a", "d/a d/a d/a d/a"),
            ("mv --target-directory d a; mv -n a d", "a d/a a"),
            ("cp -rT d .; ln -sfn d a; ln -s d a; rsync -an d/ .; rsync -t a d", "a a d/a"),
            ("tee a; tee -a b.log; sed s/a/b/ a; sed -i.bak s/a/b/ d/a; dd if=a of=b.log", "a d/a b.log"),
            ("git clean -fd; git clean -n; git -C d clean -fx a", "(untracked) d/a"),
            ("find d -name '*.o' -delete; find . -name a; find -exec rm {} +", "d(*.o) "),
            ("rm a $x; ls | xargs rm; ls | xargs -d '\\n' rm", "a (guess) (guess) (guess)"),
            ("cd d; ls; cd -; rm b.log; pushd d; popd; rm a", "b.log a"),
            ("git clean -f '*.log'; git clean -f \"$x\"", "(untracked) (untracked)"),
            ("find d -name '*.c' -exec sed -i s/a/b/ {} +; find . -exec sed p {} \\; -iname a", "d(*.c)"),
        ] {
            let describe = |target: &Target| {
                let names: String = target.names.iter().map(|name| format!("({name})")).collect();
                let marks = [(target.spares_ignored, "(untracked)"), (target.is_guess, "(guess)")];
                let marks: String =
                    marks.into_iter().filter_map(|(is_set, mark)| is_set.then_some(mark)).collect();
                format!("{}{names}{marks}", target.path.strip_prefix(&top).unwrap().display())
            };
            let found: Vec<String> = targets(&steps::of(line, &top), true).iter().map(describe).collect();
            assert_eq!(found.join(" "), expected, "{line}");
        }
    }
}
