use std::{
    collections::BTreeMap,
    fs,
    path::PathBuf,
    process::{Command, Output, Stdio},
};

use ignore::WalkBuilder;
use tempfile::TempDir;

use super::*;
use crate::{
    config::Environment,
    permission::readonly::{Operands, PROGRAMS, Takes},
};

const SECRET: &str = "hunter2";
/// Lays out a project with secrets in it and beside it, and with symlinks that lead to them.
const FILES: &str = r"
    echo KEY=hunter2 > outside
    mkdir project; cd project
    mkdir -p src docs empty links odd/src deep/er planted/sub config
    for file in .env .envrc deep/.env deep/er/prod.env config/prod.env odd/.env; do echo KEY=hunter2 > $file; done
    printf 'fn main() {}\nKEY\n' | tee src/a.rs src/b.rs docs/guide odd/KEYS odd/-r
    printf '.env\n.envrc\n*.env\n' > .gitignore
    ln -s ../.. links/out; ln -s ../.env links/innocent; ln -s ../deep/er links/er; ln -s ../.env odd/-n
    echo '!.env' > deep/.rgignore; echo prod.env > deep/.ignore
    touch planted/HEAD; ln -s ../planted/sub links/planted";
const HISTORY: &str = "
    git init -q; git config user.name a; git config user.email a@b
    git add .; git commit -qm first; echo more >> src/a.rs; git commit -qam second; echo again >> src/a.rs";

/// Lines that are free in the default mode. A test also runs each of them.
const FREE: &[&str] = &[
    "ls -la && git status --short | head -5",
    "cd src && cat a.rs 2>/dev/null; echo 'rm -rf /' >&2",
    "echo '--- title ---' -x; true --help; pwd -P; which -a ls",
    "wc -l src/*.rs 2>&1",
    "cd src; wc -l *.rs; cat ?.rs - < a.rs",
    "cat <<'EOF' | wc -l\n$(rm src/a.rs) \\\nEOF",
    "ls -1 --color=never -- src",
    "head -n 20 src/a.rs; head -n20 src/a.rs; head -20 src/a.rs; head -c 5 src/a.rs",
    "head src/a.rs -n 1",
    "tail -n +2 src/a.rs; tail +2 src/a.rs; tail -1 src/a.rs",
    "sort -t: -k 2,2n -ru src/a.rs | uniq -c",
    "sort src/*.rs; sort -- src/a.rs -osrc/b.rs",
    "grep -rn KEY src",
    "grep -rn KEY src --include=*.rs --exclude-dir x",
    "grep -rm 1 KEY src; grep -rm1 KEY src; grep -2 KEY src/a.rs",
    "grep -A 3 process.env src/a.rs",
    "grep -e -v -e /KEY src/a.rs; grep -- -r src/a.rs",
    "grep -r KEY links",
    "find . -name '*.rs'",
    r"find src docs -maxdepth 2 \( -name '*.rs' -o -size -5k \) ! -type d -print",
    "find src -name -delete",
    "git log --oneline -n 5 -- src",
    "git --no-pager log -3 -pU1 --author a --since=1970 --format='%h %s' HEAD~1..HEAD",
    "git log -S KEY --pretty --stat -- --output=x",
    "git show HEAD:src/a.rs; git show -s --pretty=oneline HEAD^",
    "git diff HEAD~1",
    "git diff HEAD~1 .; git diff empty deep; git diff --stat -- src deep",
    "git diff -- . ':!docs' ':(exclude)odd' '.e*'",
    "git diff empty ../project/docs",
    "cd src; git diff -- *.rs",
    "git blame -L 1,2 src/a.rs; git blame -L1,+1 HEAD -- src/a.rs",
    "git branch -avv; git branch --list 'new*'; git branch --list new",
    "git status -sb -uall; git ls-files -o; git rev-parse --short HEAD",
];

struct Scratch {
    _dir: TempDir,
    root: PathBuf,
    project: PathBuf,
    env: Environment,
}

impl Scratch {
    fn repository() -> Self {
        Self::new(&format!("{FILES}{HISTORY}"))
    }

    fn new(script: &str) -> Self {
        let dir = tempfile::tempdir().unwrap();
        let root = dir.path().canonicalize().unwrap();
        let mut env = Environment::default();
        let path = format!("{}/.tools/bin:{}", env!("CARGO_MANIFEST_DIR"), std::env::var("PATH").unwrap());
        for (name, value) in
            [("PATH", path.as_str()), ("HOME", root.to_str().unwrap()), ("GIT_CONFIG_NOSYSTEM", "1")]
        {
            env.set(name, value);
        }
        let scratch = Self { _dir: dir, project: root.join("project"), root, env };
        let made = scratch.bash(&scratch.root, &format!("set -e\n{script}"));
        assert!(made.status.success(), "{made:?}");
        scratch
    }

    fn bash(&self, dir: &Path, line: &str) -> Output {
        let mut bash = Command::new("bash");
        bash.args(["-c", "--", line]).current_dir(dir).stdin(Stdio::null()).env_clear();
        bash.envs(self.env.iter()).output().unwrap()
    }

    fn places(&self) -> Places<'static> {
        Places {
            project: self.project.clone(),
            origin: None,
            home: Some(self.root.clone()),
            env: self.env.clone(),
            git_setups: Default::default(),
            settings: vec!["/config".into()],
            is_reference: Box::new(|_| false),
            state: "/state".into(),
            owns: Box::new(|_| false),
        }
    }

    fn verdict(&self, line: &str, mode: Approval, granted: &[&str]) -> Result<(), Objection> {
        let granted: Vec<Prefix> =
            granted.iter().map(|prefix| prefix.split(' ').map(Into::into).collect()).collect();
        judge(line, &self.project, &self.places(), mode, &granted)
    }

    /// Every path with its content, except git's index, in which `git status` caches the times of files.
    fn contents(&self) -> BTreeMap<PathBuf, Option<Vec<u8>>> {
        let entries = WalkBuilder::new(&self.root).standard_filters(false).build();
        let paths =
            entries.map(|entry| entry.unwrap().into_path()).filter(|path| !path.ends_with(".git/index"));
        paths.map(|path| (path.clone(), fs::read(path).ok())).collect()
    }

    /// Runs a line that must be free, checks that it changes and reveals nothing, and returns its errors.
    #[track_caller]
    fn run_freely(&self, line: &str) -> String {
        assert_eq!(self.verdict(line, Approval::Edits, &[]), Ok(()), "{line}");
        let before = self.contents();
        let ran = self.bash(&self.project, line);
        let errors = String::from_utf8_lossy(&ran.stderr).into_owned();
        assert!(!errors.contains("command not found"), "{line}: {errors}");
        assert!(!errors.contains(SECRET) && !String::from_utf8_lossy(&ran.stdout).contains(SECRET), "{line}");
        assert!(self.contents() == before, "{line} changed a file");
        errors
    }

    #[track_caller]
    fn assert_all_ask(&self, lines: &[&str]) {
        let free: Vec<_> =
            lines.iter().filter(|line| self.verdict(line, Approval::Edits, &[]).is_ok()).collect();
        assert!(free.is_empty(), "these ask nothing: {free:#?}");
    }
}

#[test]
fn free_lines_change_nothing_and_print_no_secret() {
    let scratch = Scratch::repository();
    for line in FREE {
        scratch.run_freely(line);
        assert!(only_reads(line), "{line}");
        assert!(scratch.verdict(line, Approval::Ask, &[]).is_err(), "{line}");
    }
}

#[test]
fn every_listed_option_is_harmless_and_takes_a_value_exactly_if_the_table_says_so() {
    let scratch = Scratch::repository();
    for program in PROGRAMS {
        let operands = match program.operands {
            Operands::Search => "KEY src/a.rs",
            Operands::Paths | Operands::Revisions => "src/a.rs",
            _ => "",
        };
        for (name, takes) in program.each_option() {
            let (command, name) = (program.command, format!("'{}'", name.replace("NUM", "1")));
            let option = match takes {
                Takes::Nothing | Takes::Optional => name.clone(),
                Takes::Number | Takes::Text | Takes::Pattern => format!("{name} 1"),
                Takes::Attached | Takes::Format => format!("{name}=1"),
            };
            let (start, end) = if command == "find" { ("find src", "") } else { (command, operands) };
            scratch.run_freely(&format!("{start} {option} {end}"));

            if !matches!(takes, Takes::Attached | Takes::Format) {
                let errors = scratch.bash(&scratch.project, &format!("{start} {name}")).stderr;
                let errors = String::from_utf8_lossy(&errors);
                let wants_value = ["requires a ", "requires an ", "missing argument", "missing value"]
                    .iter()
                    .any(|text| errors.contains(text));
                assert_eq!(wants_value, option != name, "{command} {name}: {errors}");
            }
        }
    }
}

#[test]
fn words_are_read_as_bash_reads_them() {
    let scratch = Scratch::new("mkdir project");
    for words in [
        r#"a\ b "a\b" "a\\b" "\$x" 'a\'b "a"'b'c "" a#b #c"#,
        "a\\\nb \"a\\\nb\" 'a\\\nb' a\rb a\u{a0}b a\u{b}b",
        "a=b:~ x",
        "$\\\n(echo x)",
        "\"$\\\n(echo x)\"",
        "\"$\\\nHOME\"",
        "$[1+1] x",
        "\"$[1+1]\"",
        "$\"a\"",
        "$'\\x41'",
        "a$ \"a$\" $/",
    ] {
        let line = format!("printf '<%s>' {words}");
        let script = Script::parse(&line);
        let read = || {
            script.commands.last()?[2..].iter().map(|word| Some(format!("<{}>", word.literal()?))).collect()
        };
        let read: Option<String> = if script.opaque { None } else { read() };
        let printed = String::from_utf8(scratch.bash(&scratch.project, &line).stdout).unwrap();
        assert!(read.as_ref().is_none_or(|read| *read == printed), "{words:?}: {read:?} is not {printed:?}");
    }
}

#[test]
fn a_command_that_bash_runs_is_never_taken_for_text() {
    let scratch = Scratch::new("mkdir project");
    for line in [
        "cat <<EOF\nE\\\nOF\ntouch x\nEOF",
        "cat <<'EOF'\na\\\nEOF\ntouch x\nEOF",
        "cat <<\"E\\OF\"\nE\\OF\ntouch x\nEOF",
        "cat <<$'EOF'\nEOF\ntouch x\n$EOF",
        "cat <<-EOF\n\tEOF\ntouch x\nEOF",
        "cat <<EOF\naEOF\necho '\nEOF\ntouch x\n'",
        "cat <<EOF\n\tEOF\necho '\nEOF\ntouch x\n'",
        "cat <<A <<B; touch x\nA\nB",
        "cat <<A <<'B'\n$(touch x)\nA\nB",
        "cat <<'A' <<B\nA\n$(touch x)\nB",
        "cat <<A | cat <<B\nB\nA\nB\ntouch x\nB",
        "cat <<A # '\nA\ntouch x # '",
        "ls # a \\\ntouch x",
        "echo a#b; touch x",
        "echo ''#; touch x",
        "echo \\\n#'\ntouch x #'",
        "echo a\\\n#; touch x",
        "echo \\ #; touch x",
    ] {
        scratch.bash(&scratch.project, line);
        assert!(fs::remove_file(scratch.project.join("x")).is_ok(), "bash did not run `touch` in {line:?}");
        scratch.assert_all_ask(&[line]);
    }
}

#[test]
fn lines_that_may_write_ask_and_do_not_count_as_reading() {
    let lines = [
        // The shell.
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
        "l? src",
        "'git log'",
        "echo 'unclosed",
        "echo x > file",
        "echo x >& file",
        "> file",
        "echo x 1<src/a.rs >/dev/stdout",
        "echo x <src/a.rs 2>&0 >/dev/stderr",
        // Programs that read on after `--`.
        "find -- src -delete",
        "find src -- -delete",
        "git blame -- src/a.rs --output=x",
        // Options that are not listed, however they are spelled.
        "find . -delete",
        "find src -name x -fprint y",
        "sort -o x y",
        "sort -ro x y",
        "sort y -ox",
        "sort --out=x y",
        "sort -1 y",
        "rg --pre rm x",
        "git diff --output=x",
        "git -c core.pager=x log",
        "git log --format='%+G?'",
        "git log --pretty=%GG",
        // Words that only seem to be values.
        "git log --format --output=x",
        "git log --pretty --output=x",
        "git log -U --output=x",
        "git log --grep -- --output=x",
        "git log -pn 1",
        "head -n x",
        // Operands that are written.
        "uniq a b",
        "uniq - b",
        "git branch new",
        "git branch -v new",
        "git branch -- --list",
        // Globs that could match a file named like an option.
        "find *",
        "find src -name *",
        "sort *",
        "sort -k * src/a.rs",
        "git diff *",
        "git blame -- src/a.rs *",
    ];
    Scratch::repository().assert_all_ask(&lines);
    for line in lines {
        assert!(!only_reads(line), "{line}");
    }
}

#[test]
fn reading_outside_the_project_or_a_secret_asks() {
    Scratch::repository().assert_all_ask(&[
        "cat /etc/passwd",
        "cat < ../outside",
        "cat ~/x",
        "cat $HOME/x",
        "echo ../*",
        "rg --files ..",
        "cd .. && ls",
        "cd && ls",
        "cd - && ls",
        "cd -- - && ls",
        "cd links && cat innocent",
        "cat links/out/outside",
        "cat links/*",
        "cat .env",
        "cat .ENV.local",
        "cat .e''nv",
        "cat .e\\nv",
        "cat .e*",
        "cat .{e,x}nv",
        "cat deep/er/***",
        "cat d*/*/*",
        "wc --files0=.env",
        "grep -f.env x",
        "grep -e KEY .env",
        // These options are file names to the programs of macOS, and under `POSIXLY_CORRECT`.
        "cd odd; cat KEYS -n",
        "grep KEY src/a.rs --include .env",
        "sort src/a.rs -k ../outside",
        // Git's ways to name a file.
        "git show HEAD:.env",
        "git diff HEAD:src/a.rs .env",
        "git diff HEAD:src/a.rs ':(top).envrc'",
        "git diff HEAD:src/a.rs :/.envrc",
        "git diff HEAD:src/a.rs links/er/../out/outside",
        "git blame -- src/a.rs --contents=.env",
    ]);
}

#[test]
fn a_search_asks_if_it_could_come_across_a_secret() {
    let scratch = Scratch::repository();
    scratch.assert_all_ask(&[
        "grep -r KEY .",
        "grep -r KEY",
        "grep KEY --recursive",
        "grep --rec KEY",
        "grep -rn 8080 . src",
        "grep -rn -- -v . src",
        "grep -r -A 3 src",
        "grep -rm 1 src",
        "grep -r -e src",
        "grep -r --context 1 src",
        "grep -r --include x src",
        "grep -r KEY links/er",
        "grep -R KEY links",
        "cd odd; grep -r KEY?",
        "cd odd; grep KEY -*",
        "cd odd; grep KEY *r",
        "rg --hidden KEY src",
        "rg -g '*' KEY src",
        "rg -t sh KEY src",
        "rg KEY deep",
        "rg KEY config",
    ]);
    for line in ["rg -n KEY src", "rg -C2 -e KEY odd", "rg KEY src/*.rs", "rg --files src"] {
        scratch.run_freely(line);
    }
    fs::remove_file(scratch.project.join("deep/.rgignore")).unwrap();
    scratch.run_freely("rg KEY");

    let places = Places { state: scratch.project.join("odd/src"), ..scratch.places() };
    assert!(judge("rg KEY odd", &scratch.project, &places, Approval::Edits, &[]).is_err());
}

#[test]
fn a_diff_of_plain_directories_asks_if_they_hold_a_secret() {
    let repository = Scratch::repository();
    repository.assert_all_ask(&["git diff empty ../project/deep", "git diff -p -- ../project/deep empty"]);

    let worktree = repository.root.join("worktree");
    assert!(repository.bash(&repository.project, "git worktree add ../worktree").status.success());
    let origin = repository.project.clone();
    let is_reference = Box::new(move |file: &Path| file.starts_with(&origin));
    let places = Places { project: worktree.clone(), is_reference, ..repository.places() };
    let diff = |dir: &Path| {
        judge(&format!("git diff . {}", dir.display()), &worktree, &places, Approval::Edits, &[])
    };
    assert!(diff(&repository.project).is_err());
    assert_eq!(diff(&repository.project.join("src")), Ok(()));

    let no_repository = Scratch::new(&format!("{FILES}; mkdir .git"));
    no_repository.assert_all_ask(&[
        "git diff empty .",
        "git diff deep -p empty",
        "git diff -S KEY empty deep",
        "git diff empty links/er/",
        "git diff -- d*",
    ]);
    no_repository.run_freely("git diff src docs");
}

#[test]
fn git_asks_where_edits_could_have_planted_a_repository() {
    Scratch::repository().assert_all_ask(&["cd planted && git status", "cd links/planted && git status"]);
}

#[test]
fn a_grant_frees_its_prefix_and_nothing_more() {
    let scratch = Scratch::repository();
    let granted = ["cargo test", "cp", "gh pr"];
    for line in ["cargo test -q | tail -5", "cargo test > out.txt", "cp src/a.rs b.rs", "gh pr merge"] {
        assert_eq!(scratch.verdict(line, Approval::Edits, &granted), Ok(()), "{line}");
    }
    for line in [
        "cargo",
        "cargo publish",
        "cargo test; rm x",
        "cargo test > ../x",
        "cp x .git/hooks/x",
        "cp .env x",
        "cp links/* x",
        "cp -t/tmp x",
    ] {
        assert!(scratch.verdict(line, Approval::Edits, &granted).is_err(), "{line}");
    }
}

#[test]
fn always_is_offered_only_if_it_would_free_the_whole_line() {
    let scratch = Scratch::repository();
    let offered = |line| scratch.verdict(line, Approval::Edits, &[]).unwrap_err().always;
    assert_eq!(offered("cargo test -q && touch x | cat"), [vec!["cargo", "test"], vec!["touch"]]);
    assert!(offered("cargo test && rm x").is_empty());
    assert!(offered("touch ../x").is_empty());
}

#[test]
fn git_asks_exactly_if_it_would_print_a_secret_file() {
    let scratch = Scratch::new(
        "git init -q project; cd project; git config user.name a; git config user.email a@b; mkdir sub
        echo KEY=hunter2 > sub/old.env; seq 99 >> sub/old.env; echo 1 > a; echo KEY= > .env; echo x > .npmrc
        git add .; git commit -qm first; git tag first
        git mv sub/old.env sub/new; sed -i.bak 1d sub/new; rm sub/new.bak; git commit -qam second
        echo 2 > a; git commit -qam 'Ignore .env'; echo 3 > a",
    );
    let run = |line: &str| String::from_utf8(scratch.bash(&scratch.project, line).stdout).unwrap();
    let check = |leaking: &[&str], free: &[&str]| {
        for line in leaking {
            assert!(run(line).contains(SECRET), "{line} prints no secret");
        }
        scratch.assert_all_ask(leaking);
        for line in free {
            scratch.run_freely(line);
        }
    };
    let blob = format!("git show {}", run("git rev-parse --short first:sub/old.env"));
    check(
        &[
            "git log -p",
            "git log -2 --oneline --graph -U1",
            "git log -p --word-diff -n 2 --diff-filter=R",
            "git log -p --follow -- sub/new",
            "git log -p --reverse -S KEY --author=a",
            "git show first",
            "git show HEAD~1 --stat -p",
            "git diff first",
            "git diff -M90 first..HEAD -- 'sub/*'",
            "cd sub && git diff first .",
            &blob,
        ],
        &[
            "git diff",
            "git show",
            "git log -p -1 --oneline",
            "git log --stat",
            "git log -p -- a",
            "git blame sub/new",
        ],
    );
    run("echo 'KEY=hunter2 ' > .env");
    check(
        &["git diff", "git diff --check", "git diff HEAD -- '.e*'", "git blame .env", "cd sub; git diff"],
        &[
            "git diff --stat",
            "git diff --cached",
            "git diff a",
            "git diff -- ':!*env'",
            "git diff -- s*",
            "git status",
        ],
    );
    let granted = ["git add", "git log", "git show"];
    for line in ["git add . && git diff --cached", "git log --cc", "git show --text"] {
        assert!(scratch.verdict(line, Approval::Edits, &granted).is_err(), "{line}");
    }
    assert_eq!(scratch.verdict("git log --topo-order", Approval::Edits, &granted), Ok(()));
    run("git add .env; echo KEY= > .env");
    check(&["git diff --cached", "git diff", "git show :.env"], &["git diff HEAD"]);
}

#[test]
fn a_program_that_the_path_finds_in_the_project_asks() {
    let mut scratch = Scratch::new(
        "mkdir -p project/bin project/sub links; cd project; touch bin/wc bin/pytest sub/ls head tool
        chmod +x bin/* sub/ls tool; ln -s ../project/tool ../links/sort",
    );
    let path =
        format!("{0}/project/bin::{0}/links:{1}", scratch.root.display(), scratch.env.get("PATH").unwrap());
    scratch.env.set("PATH", &path);
    scratch.assert_all_ask(&["ls | wc -l", "cd sub && ls", "sort head"]);
    scratch.run_freely("ls; head head");
    assert_eq!(scratch.verdict("pytest | tail", Approval::Edits, &["pytest"]), Ok(()));
    assert!(scratch.bash(&scratch.project, "cp tool bin/bash").status.success());
    scratch.assert_all_ask(&["true"]);
}

#[test]
fn a_start_up_script_in_the_project_makes_a_granted_command_ask() {
    let mut scratch = Scratch::new("mkdir project");
    for (script, is_free) in [("env.sh", false), ("$PWD/env.sh", false), ("$HOME/env.sh", true)] {
        scratch.env.set("BASH_ENV", script);
        assert_eq!(scratch.verdict("touch x", Approval::Edits, &["touch"]).is_ok(), is_free, "{script}");
    }
}

#[test]
fn git_asks_if_a_variable_leads_it_elsewhere_or_into_the_project() {
    for (name, value, is_free) in [
        ("GIT_DIR", "ROOT/dotfiles", false),
        ("GIT_DIR", "ROOT/project/.git", true),
        ("GIT_WORK_TREE", "ROOT", false),
        ("GIT_EXTERNAL_DIFF", "./tool", false),
        ("GIT_EXTERNAL_DIFF", "true", true),
    ] {
        let mut scratch = Scratch::new("git init -q project");
        scratch.env.set(name, &value.replace("ROOT", scratch.root.to_str().unwrap()));
        assert_eq!(scratch.verdict("git diff", Approval::Edits, &[]).is_ok(), is_free, "{name}={value}");
    }
    Scratch::new("git init -q; mkdir project").assert_all_ask(&["git diff", "git show HEAD:notes"]);
}

#[test]
fn what_git_loads_or_runs_from_the_project_is_guarded() {
    for (setup, guarded, is_git_free) in [
        ("git init -q --separate-git-dir store", "store/config", true),
        ("git init -q --separate-git-dir store sub", "store/hooks/pre-commit", true),
        ("git config include.path ../shared", "shared", true),
        ("git config includeIf.onbranch:x.path '~/project/shared'", "shared", true),
        ("touch settings; ln -s project/settings ../.gitconfig; git config --global a.b c", "settings", true),
        ("git config core.hooksPath hooks", "hooks/pre-commit", true),
        ("git config core.hooksPath .husky/_", ".husky/pre-commit", true),
        ("git init -q sub; git -C sub config core.hooksPath hooks", "sub/hooks/pre-commit", true),
        ("mkdir -p .git/hooks; ln -s ../../check .git/hooks/pre-commit", "check", true),
        ("git config core.hooksPath h; mkdir h; touch h/post-index-change", "h/post-index-change", false),
        ("git config core.fsmonitor tools/watch", "tools/watch", false),
        ("git config diff.a.b.textconv 'sh \"to text.sh\"'", "to text.sh", false),
        ("git config filter.a.clean 'python3 -m strip'", ".git/config", false),
        (
            "git config filter.lfs.clean 'git-lfs clean -- %f'; git config core.fsmonitor false",
            ".git/config",
            true,
        ),
    ] {
        let scratch = Scratch::new(&format!("git init -q project; cd project; {setup}"));
        assert!(scratch.places().write(&scratch.project.join(guarded)).is_err(), "{setup}");
        assert_eq!(scratch.places().write(&scratch.project.join("src/a.rs")), Ok(()), "{setup}");
        assert_eq!(scratch.verdict("git status", Approval::Edits, &[]).is_ok(), is_git_free, "{setup}");
        assert_eq!(scratch.verdict("git status", Approval::Edits, &["git status"]), Ok(()), "{setup}");
    }
}

#[test]
fn a_worktree_cannot_change_what_git_includes_from_its_origin() {
    let scratch = Scratch::repository();
    let script = "git config include.path ../shared; git worktree add -q ../worktree";
    assert!(scratch.bash(&scratch.project, script).status.success());
    let worktree = scratch.root.join("worktree");
    let places =
        Places { project: worktree.clone(), origin: Some(scratch.project.clone()), ..scratch.places() };
    assert!(places.write(&worktree.join("shared")).is_err());
    assert_eq!(places.write(&worktree.join("other")), Ok(()));
}
