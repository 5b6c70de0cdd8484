//! Chooses the first words of a command that the answer "always" grants.
//!
//! A granted prefix covers whatever words follow it, options included. So a prefix is offered only if all that
//! it covers is the same kind of action: `git push` is not, because it covers `git push --force`.

use super::shell::{WRAPPERS, Word};

/// A command's first words.
pub type Prefix = Vec<String>;

/// The prefixes to offer for the programs that they name. Any other use of those programs is offered nothing.
/// `|` separates alternatives, and a final `*` stands for the rest of a word that is not an option.
const OFFERED: &[&str] = &[
    // Programs without subcommands.
    "cat|cmp|cut|du|echo|false|file|head|jq|ls|pwd|seq|sleep|stat|tail|tr|true|wc|which|yes",
    "cp|gunzip|gzip|mkdir|mv|tee|touch",
    "black|eslint|gofmt|luacheck|mypy|prettier|pyright|rustfmt|selene|shellcheck|stylua|tsc",
    "busted|ctest|jest|phpunit|pytest|rspec|unittest|vitest",
    // Build tools and package managers.
    "bun|npm|pnpm|yarn build|ci|lint|ls|outdated|test",
    "bun|npm|pnpm|yarn run *",
    "cargo bench|build|check|clippy|doc|fetch|fmt|metadata|run|test|tree",
    "cargo nextest list|run",
    "deno check|fmt|lint|test",
    "deno task *",
    "dotnet build|format|restore|test",
    "go build|doc|fmt|list|test|version|vet",
    "go mod download|graph|tidy|verify|why",
    "go run *",
    "gradle|gradlew|just|make|mix|mvn|mvnw|rake *",
    "nix build|log",
    "nix flake check|metadata|show",
    "pip check|freeze|list|show",
    "bundle|poetry check|list|show",
    "ruff check|format",
    "rustup check|show",
    "uv lock|sync|tree",
    "uv pip check|freeze|list|show|tree",
    // Git. Most other subcommands have an option that discards work or runs a program.
    "git add|blame|commit|describe|log|ls-files|ls-tree|merge-base|rev-list|rev-parse|shortlog|show|status",
    "git remote get-url|show",
    "git stash|worktree list",
    "git stash show",
    // Tools that act on services.
    "aws * describe-*|list-*|ls",
    "az|gcloud * describe|list|show",
    "az|gcloud * * describe|list|show",
    "docker|podman images|info|inspect|logs|ps|version",
    "docker|podman container|image|network|volume inspect|ls",
    "docker|podman compose build|images|logs|ls|ps",
    "docker-compose build|images|logs|ps",
    "gh issue|pr|release|repo|run|workflow checks|diff|list|status|view|watch",
    "gh issue|pr comment|create",
    "gh search *",
    "helm history|lint|list|status",
    "kubectl describe|get *",
    "kubectl logs|top|version",
    "systemctl cat|is-active|is-enabled|list-*|show|status",
    "systemctl --user cat|is-active|is-enabled|list-*|show|status",
    "terraform|tofu fmt|plan|validate|version",
    "terraform|tofu state|workspace list",
];
/// Words that run the command after them. They are offered together with that command's own prefix.
const RUNNERS: &[&str] = &[
    "bunx|npx|uvx",
    "bun x",
    "bundle|npm|pnpm|yarn exec",
    "pnpm|yarn dlx",
    "pdm|pipenv|poetry|uv run",
    "pypy|python -m",
];
/// Programs that run whatever they are given. They are offered only together with a script.
const INTERPRETERS: &str = ".|ash|bash|csh|dash|fish|java|julia|ksh|lua|luajit|node|nodejs|nu|osascript|perl|php|\
    pwsh|pypy|python|rscript|ruby|sh|source|tclsh|tcsh|tsx|zsh";
/// Programs that no prefix bounds.
const UNBOUNDED: &[&str] = &[
    // Change the shell, and with it the meaning of later commands.
    "alias|cd|declare|enable|eval|export|hash|let|local|mapfile|popd|printf|pushd|read|readarray|readonly|set|\
     shopt|test|trap|typeset|unset",
    // Run any command, given a further argument.
    "awk|busybox|fd|find|flock|gawk|mysql|nvim|parallel|pdb|psql|redis-cli|rg|rouse|sed|sort|sqlite3|ssh|su|tar|\
     timeit|tmux|vim|zip",
    // Destroy what a further argument names.
    "chgrp|chmod|chown|dd|kill|killall|ln|pkill|rm|rmdir|shred|truncate|uniq|unlink",
    // Send or print whole trees, secrets included.
    "curl|diff|egrep|fgrep|grep|http|nc|rsync|scp|sftp|wget",
];
/// Options that make a command harmless. A prefix includes them, so that it does not cover the real thing.
const REHEARSALS: &str = "--check|--dry-run*|--dryrun|--help|--version|-check";
const LONGEST_PREFIX: usize = 8;

/// The prefix that "always" would grant for this command, if one is narrow enough.
pub fn of(command: &[Word]) -> Option<Prefix> {
    let words: Vec<&str> = command.iter().map_while(Word::literal).collect();
    let rehearsal =
        command.iter().rposition(|word| word.literal().is_some_and(|word| is_among(REHEARSALS, word)));
    let length = prefix_length(&words)?.max(rehearsal.map_or(0, |at| at + 1));
    let prefix = words.get(..length)?;
    // The question shows the words joined by spaces, and the user must be able to read what is granted.
    let is_readable =
        length <= LONGEST_PREFIX && !prefix.iter().any(|word| word.contains(char::is_whitespace));
    is_readable.then(|| prefix.iter().map(|word| (*word).to_owned()).collect())
}

pub fn covers(prefix: &Prefix, command: &[Word]) -> bool {
    let start = command.iter().take(prefix.len()).map(Word::literal);
    start.eq(prefix.iter().map(|word| Some(word.as_str())))
}

fn prefix_length(words: &[&str]) -> Option<usize> {
    let name = program_name(words.first()?);
    let matching =
        |patterns: &[&str]| patterns.iter().find_map(|pattern| match_length(pattern, &name, &words[1..]));
    if let Some(length) = matching(RUNNERS) {
        let command =
            words.get(length..).filter(|command| command.first().is_some_and(|word| is_operand(word)))?;
        return Some(length + prefix_length(command)?);
    }
    if is_among(INTERPRETERS, &name) {
        words.get(1).filter(|script| is_operand(script) && !script.starts_with("/dev/"))?;
        return Some(1 + unknown_length(&words[1..])?);
    }
    if let Some(length) = matching(OFFERED) {
        return Some(length);
    }
    let names_it = |pattern: &&str| pattern.split(' ').next().is_some_and(|names| is_among(names, &name));
    if is_unbounded(&name) || OFFERED.iter().chain(RUNNERS).any(names_it) {
        return None;
    }
    unknown_length(words)
}

/// For an unknown program or a script, the prefix runs through the last word that could be a subcommand.
/// Without such a word it is the program alone, unless an option comes first: a subcommand could follow
/// that option, so then the prefix is the whole command.
fn unknown_length(words: &[&str]) -> Option<usize> {
    // The program may run its arguments, as in `strace sh`. Three builtins are not counted, because their
    // names are far more often ordinary arguments.
    let runs_anything = |word: &&str| {
        let name = program_name(word);
        !["test", "local", "."].contains(word) && (is_among(INTERPRETERS, &name) || is_unbounded(&name))
    };
    if words[1..].iter().any(|word| runs_anything(word) || word.contains("://")) {
        return None;
    }
    let could_be_subcommand = |word: &&str| is_operand(word) && !word.contains(['.', '/']);
    match words[1..].iter().rposition(could_be_subcommand) {
        Some(at) => Some(at + 2),
        None if words.get(1).is_some_and(|word| !is_operand(word)) => Some(words.len()),
        None => Some(1),
    }
}

/// The name without its directory or version, so that `/usr/bin/python3.12` is `python`. It is in lower case
/// because macOS finds `GIT` as well as `git`.
fn program_name(word: &str) -> String {
    let name = word.rsplit('/').next().unwrap_or(word).to_lowercase();
    let unversioned = name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
    if unversioned.is_empty() || is_unbounded(&name) { name } else { unversioned.to_owned() }
}

/// How many words the pattern has, if the command starts with words that match them.
fn match_length(pattern: &str, name: &str, arguments: &[&str]) -> Option<usize> {
    let mut words = [name].into_iter().chain(arguments.iter().copied());
    let matches = pattern.split(' ').all(|choices| words.next().is_some_and(|word| is_among(choices, word)));
    matches.then(|| pattern.split(' ').count())
}

fn is_among(choices: &str, word: &str) -> bool {
    choices.split('|').any(|choice| match choice.strip_suffix('*') {
        Some("") => is_operand(word),
        Some(start) => word.starts_with(start),
        None => choice == word,
    })
}

fn is_unbounded(name: &str) -> bool {
    WRAPPERS.contains(&name) || UNBOUNDED.iter().any(|names| is_among(names, name))
}

fn is_operand(word: &str) -> bool {
    !word.is_empty() && !word.starts_with(['-', '+']) && !word.contains('=')
}

#[cfg(test)]
mod tests {
    use super::{super::shell::Script, *};

    #[track_caller]
    fn assert_offers(cases: &[(&str, &str)]) {
        for (line, expected) in cases {
            let command = &Script::parse(line).commands[0];
            let offered = of(command);
            assert_eq!(offered.clone().unwrap_or_default().join(" "), *expected, "{line}");
            assert!(offered.is_none_or(|prefix| covers(&prefix, command)), "{line}");
        }
    }

    #[test]
    fn a_known_program_is_offered_through_its_last_subcommand() {
        assert_offers(&[
            ("touch c", "touch"),
            ("mkdir -p build", "mkdir"),
            ("pytest -k slow tests/*.py", "pytest"),
            ("cargo test -q", "cargo test"),
            ("cargo test parser", "cargo test"),
            ("make test", "make test"),
            ("./gradlew build", "./gradlew build"),
            ("npm run build", "npm run build"),
            ("go mod tidy", "go mod tidy"),
            ("uv pip list", "uv pip list"),
            ("gh pr checks 12 --watch", "gh pr checks"),
            ("gh run view 5", "gh run view"),
            ("git commit -m 'a b'", "git commit"),
            ("git stash list", "git stash list"),
            ("git worktree list", "git worktree list"),
            ("docker compose ps", "docker compose ps"),
            ("kubectl get pods -A", "kubectl get pods"),
            ("aws ec2 describe-instances", "aws ec2 describe-instances"),
            ("gcloud compute instances list", "gcloud compute instances list"),
            ("systemctl status nginx", "systemctl status"),
            ("terraform state list", "terraform state list"),
        ]);
    }

    #[test]
    fn an_unknown_program_or_a_script_is_offered_with_every_possible_subcommand() {
        assert_offers(&[
            ("./test.sh", "./test.sh"),
            ("lint src/a.c -v", "lint"),
            ("fly apps list --json", "fly apps list"),
            ("tool --profile a.toml db status", "tool --profile a.toml db status"),
            ("tool -v", "tool -v"),
            ("sh test.sh", "sh test.sh"),
            ("python manage.py test", "python manage.py test"),
            ("php artisan route:list", "php artisan route:list"),
            ("python3.12 -m pytest -x", "python3.12 -m pytest"),
            ("python -m pip list", "python -m pip list"),
            ("uv run pytest -x", "uv run pytest"),
            ("npx prisma migrate status", "npx prisma migrate status"),
        ]);
    }

    #[test]
    fn a_rehearsal_does_not_grant_the_real_thing() {
        assert_offers(&[
            ("cargo fmt --check", "cargo fmt --check"),
            ("./deploy.sh prod --dry-run", "./deploy.sh prod --dry-run"),
            ("npm run release -- --dry-run", "npm run release -- --dry-run"),
            ("tool destroy --help", "tool destroy --help"),
            ("prettier src/*.js --check", ""),
        ]);
    }

    #[test]
    fn nothing_is_offered_where_further_words_could_do_much_more() {
        for line in [
            "git branch -a",
            "git push origin main",
            "git remote -v",
            "git stash",
            "git tag",
            "git diff --no-index a b",
            "git -C x status",
            "/usr/bin/GIT push",
            "gh pr",
            "gh api user",
            "gh repo deploy-key list",
            "docker compose -f x.yml ps",
            "docker run alpine",
            "gcloud compute instances --project x list",
            "kubectl get -A pods",
            "terraform apply",
            "make",
            "make CC=gcc",
            "npm run",
            "npm install",
            "rm x",
            "curl localhost",
            "sed s/a/b/ f",
            "sqlite3 a.db .tables",
            "grep -R x src",
            "bash -c ls",
            "python3",
            "python /dev/stdin",
            "uv run python -c x",
            "npx -y tool",
            "env ls",
            "strace -f sh",
            "tool https://example.com",
            "tool -e 'a b'",
        ] {
            assert_offers(&[(line, "")]);
        }
    }
}
