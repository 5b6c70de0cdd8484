//! Judging a shell command: every part of it, every argument and every redirect.

use std::path::{Path, PathBuf};

use ignore::WalkBuilder;

use super::{
    Objection,
    places::{Places, is_secret},
    prefix,
    prefix::Prefix,
    readonly,
    readonly::Operands,
    shell::{Script, Word},
};
use crate::config::{Approval, paths::resolve};

const HARMLESS_FILES: [&str; 3] = ["/dev/null", "/dev/stdout", "/dev/stderr"];
/// Past this many files or matches, it is quicker to ask than to look.
const MOST_EXAMINED: usize = 20_000;
const MOST_DIRECTORIES: usize = 16;
const UNSURE: &str = "what it would touch cannot be told before it runs";

pub fn judge(
    line: &str,
    cwd: &Path,
    places: &Places,
    mode: Approval,
    granted: &[Prefix],
) -> Result<(), Objection> {
    let script = Script::parse(line);
    if script.opaque {
        return Err(UNSURE.to_owned().into());
    }
    let mut judge = Judge { places, dirs: vec![cwd.to_owned()] };
    judge.each_place(".", Places::read)?;

    let mut lacking = Vec::new();
    let mut any_granted = false;
    for words in &script.commands {
        let words = judge.expand(words)?;
        let words: Vec<&str> = words.iter().map(String::as_str).collect();
        let is_granted =
            granted.iter().any(|prefix| words.get(..prefix.len()).is_some_and(|start| start == prefix));
        any_granted |= is_granted;
        let only_reads = judge.only_reads(&words)?;
        if !only_reads {
            words[1..].iter().try_for_each(|argument| judge.argument(argument, Places::write))?;
        }
        if !(is_granted || (only_reads && (mode == Approval::Edits || words[0] == "cd"))) {
            lacking.push((words[0].to_owned(), prefix::of(&words)));
        }
    }

    let files = |words: &[Word]| {
        judge
            .expand(words)
            .map(|files| files.into_iter().filter(|file| !HARMLESS_FILES.contains(&file.as_str())))
    };
    files(&script.reads)?.try_for_each(|file| judge.each_place(&file, Places::read))?;
    let written: Vec<String> = files(&script.writes)?.collect();
    written.iter().try_for_each(|file| judge.each_place(file, Places::write))?;

    match (lacking.first(), written.first()) {
        (Some((program, _)), _) => {
            let reason = match mode {
                Approval::Ask => "every command asks in this mode".to_owned(),
                _ => format!("this use of `{program}` is not known to only read"),
            };
            let mut always: Vec<Prefix> =
                lacking.into_iter().map(|(_, prefix)| prefix).collect::<Option<_>>().unwrap_or_default();
            always.dedup();
            Err(Objection { reason, always })
        }
        (None, Some(file)) if !any_granted || mode == Approval::Ask => {
            Err(format!("it writes to {file}").into())
        }
        (None, _) if mode == Approval::Ask && !any_granted => {
            Err("every command asks in this mode".to_owned().into())
        }
        (None, _) => Ok(()),
    }
}

/// Whether every part of a command line is on the read-only list, wherever its paths may lead.
#[expect(dead_code)]
pub fn only_reads(line: &str) -> bool {
    let script = Script::parse(line);
    let is_listed = |words: &Vec<Word>| {
        let words: Option<Vec<&str>> = words.iter().map(Word::literal).collect();
        words.is_some_and(|words| readonly::find(&words).is_some())
    };
    let is_harmless = |file: &Word| file.literal().is_some_and(|file| HARMLESS_FILES.contains(&file));
    !script.opaque && script.commands.iter().all(is_listed) && script.writes.iter().all(is_harmless)
}

struct Judge<'a> {
    places: &'a Places<'a>,
    /// Everywhere the shell may be by now, since any `cd` may fail or be confined to a subshell.
    dirs: Vec<PathBuf>,
}

impl<'a> Judge<'a> {
    fn each_place(
        &self,
        path: &str,
        check: impl Fn(&Places<'a>, &Path) -> Result<(), String>,
    ) -> Result<(), String> {
        self.dirs.iter().try_for_each(|dir| check(self.places, &dir.join(path)))
    }

    /// Checks every path that an argument may hold, as in `--out=x`, `-ox` and `HEAD:x`.
    fn argument(
        &self,
        word: &str,
        check: fn(&Places<'a>, &Path) -> Result<(), String>,
    ) -> Result<(), String> {
        let attached = word.get(2..).filter(|_| word.starts_with('-'));
        let parts = word.split(['=', ':', '@', ',']).filter(|part| !part.starts_with("//"));
        let mut paths = [word].into_iter().chain(attached).chain(parts);
        paths.try_for_each(
            |path| if HARMLESS_FILES.contains(&path) { Ok(()) } else { self.each_place(path, check) },
        )
    }

    /// The words that the program would receive.
    fn expand(&self, words: &[Word]) -> Result<Vec<String>, String> {
        let mut expanded = Vec::new();
        for word in words {
            match word {
                Word::Literal(text) => expanded.push(text.clone()),
                Word::Glob(pattern) => expanded.extend(self.matches(pattern).ok_or(UNSURE)?),
                Word::Unknown => return Err(UNSURE.into()),
            }
        }
        Ok(expanded)
    }

    fn matches(&self, pattern: &str) -> Option<Vec<String>> {
        // Where the shell and the glob crate might disagree: classes, and `.*`, which may match `..`.
        if pattern.contains('[')
            || pattern.split('/').any(|part| part.starts_with('.') && part.contains(['*', '?']))
        {
            return None;
        }
        let options = glob::MatchOptions { require_literal_leading_dot: true, ..glob::MatchOptions::new() };
        let mut found = vec![pattern.to_owned()];
        for dir in &self.dirs {
            let whole = Path::new(&glob::Pattern::escape(dir.to_str()?)).join(pattern.replace("**", "*"));
            for path in glob::glob_with(whole.to_str()?, options).ok()?.take(MOST_EXAMINED) {
                let path = path.ok()?;
                found.push(path.strip_prefix(dir).unwrap_or(&path).to_str()?.to_owned());
            }
        }
        (found.len() < MOST_EXAMINED).then_some(found)
    }

    /// Whether the command is on the allowlist. Fails if it is, but reads what it may not.
    fn only_reads(&mut self, words: &[&str]) -> Result<bool, String> {
        let mut words = words.to_vec();
        if words.starts_with(&["git", "--no-pager"]) {
            words.remove(1);
        }
        let Some((rule, operands)) = readonly::find(&words) else { return Ok(false) };
        match rule.operands {
            Operands::None | Operands::Text => {}
            Operands::Paths => {
                operands.iter().try_for_each(|operand| self.argument(operand, Places::read))?
            }
            Operands::Search => self.search(&words, &operands)?,
        }
        match (words[0], &operands[..]) {
            ("cd", [target]) if self.dirs.len() < MOST_DIRECTORIES => {
                // The shell takes `link/..` to be where the link lies, not where it leads.
                let climbs =
                    |dir: &PathBuf| target.contains("..") && resolve(&dir.join(target)) != dir.join(target);
                if self.dirs.iter().any(climbs) {
                    return Err(UNSURE.into());
                }
                self.dirs.extend(self.dirs.clone().iter().map(|dir| dir.join(target)));
                Ok(true)
            }
            ("cd", _) => Err(UNSURE.into()),
            // Free edits could have laid out a bare repository here, with a config that runs commands.
            ("git", _) => {
                Ok(!self.dirs.iter().flat_map(|dir| dir.ancestors()).any(|dir| dir.join("HEAD").is_file()))
            }
            _ => Ok(true),
        }
    }

    fn search(&self, words: &[&str], operands: &[&str]) -> Result<(), String> {
        operands.iter().try_for_each(|operand| self.each_place(operand, Places::read))?;
        let is_ripgrep = words[0] == "rg";
        let recurses = |word: &&str| word.starts_with('-') && !word.starts_with("--") && word.contains('r');
        if !is_ripgrep && !words.iter().any(recurses) {
            return Ok(());
        }
        for dir in &self.dirs {
            let mut roots: Vec<PathBuf> = operands.iter().map(|operand| dir.join(operand)).collect();
            if roots.is_empty() {
                roots.push(dir.clone());
            }
            let entries = roots
                .iter()
                .flat_map(|root| WalkBuilder::new(root).standard_filters(is_ripgrep).build())
                .flatten();
            if entries.enumerate().any(|(count, entry)| count == MOST_EXAMINED || is_secret(entry.path())) {
                return Err("it may search a .env file".into());
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::{fs, os::unix::fs::symlink};

    use super::*;

    fn verdict(line: &str, mode: Approval, granted: &[&str]) -> Result<(), Objection> {
        let dir = tempfile::tempdir().unwrap();
        let project = resolve(dir.path()).join("project");
        fs::create_dir_all(project.join("src")).unwrap();
        fs::create_dir_all(project.join("links")).unwrap();
        fs::write(project.join("src/a.rs"), "").unwrap();
        fs::write(project.join(".env"), "").unwrap();
        symlink(dir.path(), project.join("links/out")).unwrap();
        symlink("../.env", project.join("links/innocent")).unwrap();
        let places = Places {
            project: project.clone(),
            settings: vec!["/config".into()],
            is_reference: Box::new(|_| false),
            state: "/state".into(),
            owns: Box::new(|_| false),
        };
        let granted: Vec<Prefix> =
            granted.iter().map(|prefix| prefix.split(' ').map(Into::into).collect()).collect();
        judge(line, &project, &places, mode, &granted)
    }

    #[test]
    fn reading_inside_the_project_is_free() {
        for line in [
            "ls -la && git status --short | head -5",
            "cd src && cat a.rs 2>/dev/null; echo 'rm -rf /'",
            "wc -l src/*.rs 2>&1",
            "grep -rn 'fn main' src",
            "rg -n needle",
            "grep -A 3 process.env src/a.rs",
            "git --no-pager log --oneline -n 5 HEAD~2 -- src",
            "find . -name '*.rs' -type f",
        ] {
            assert_eq!(verdict(line, Approval::Edits, &[]), Ok(()), "{line}");
            assert!(verdict(line, Approval::Ask, &[]).is_err(), "{line}");
        }
    }

    #[test]
    fn everything_else_asks() {
        for line in [
            "ls; rm x",
            "ls | sh",
            "ls\nrm x",
            "echo $(rm x)",
            "echo `rm x`",
            "cat <(rm x)",
            "cat <<EOF\n$(rm x)\nEOF",
            "if true; then rm x; fi",
            "ls() { rm x; }; ls",
            "PATH=. ls",
            "./ls",
            "echo x > file",
            "echo x >& file",
            "> file",
            "cat /etc/passwd",
            "cat < ../x",
            "cat ~/x",
            "cat $HOME/x",
            "cd .. && ls",
            "cd && ls",
            "cd - && ls",
            "cd links && cat innocent",
            "cat links/out/x",
            "cat links/*",
            "cat .env",
            "cat .ENV.local",
            "cat .e''nv",
            "cat .e\\nv",
            "cat .e*",
            "cat .{e,x}nv",
            "git show HEAD:.env",
            "grep -r KEY .",
            "grep -r KEY",
            "grep -rn 8080 . src",
            "grep -rn -- -v . src",
            "grep -r -A 3 src",
            "rg --files ..",
            "grep -f.env x",
            "rg --hidden KEY",
            "rg --pre rm x",
            "find . -delete",
            "sort -o x y",
            "uniq a b",
            "git diff --output=x",
            "git -c core.pager=x log",
            "git branch new",
            "echo 'unclosed",
        ] {
            assert!(verdict(line, Approval::Edits, &[]).is_err(), "{line}");
        }
    }

    #[test]
    fn a_grant_frees_its_prefix_and_nothing_more() {
        let granted = ["cargo test", "cp"];
        for line in ["cargo test -q | tail -5", "cargo test > out.txt", "cp src/a.rs b.rs"] {
            assert_eq!(verdict(line, Approval::Edits, &granted), Ok(()), "{line}");
        }
        for line in [
            "cargo publish",
            "cargo test; rm x",
            "cargo test > ../x",
            "cp x .git/hooks/x",
            "cp .env x",
            "cp -t/tmp x",
        ] {
            assert!(verdict(line, Approval::Edits, &granted).is_err(), "{line}");
        }
    }

    #[test]
    fn always_is_never_offered_for_a_bare_interpreter() {
        for (line, offered) in [
            ("cargo test -q && touch x", "cargo test, touch"),
            ("npm run build", "npm run build"),
            ("python3.12 -m pytest -x", "python3.12 -m pytest"),
            ("sh test.sh", "sh test.sh"),
            ("bash -c ls", ""),
            ("python3", ""),
            ("uv run python -c x", ""),
            ("env rm x", ""),
            ("git -C x push", ""),
        ] {
            let always = verdict(line, Approval::Edits, &[]).unwrap_err().always;
            assert_eq!(always.iter().map(|prefix| prefix.join(" ")).collect::<Vec<_>>().join(", "), offered);
        }
    }
}
