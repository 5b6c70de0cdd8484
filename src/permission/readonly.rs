//! The commands and flags that only read.

pub struct Rule {
    /// The program, and its subcommand if it has them.
    pub command: &'static [&'static str],
    /// Letters that may follow `-`. Digits always may.
    short: &'static str,
    /// Whole flags, separated by spaces. Each may be given `=value`.
    long: &'static str,
    pub operands: Operands,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Operands {
    /// Any would make it write.
    None,
    Text,
    Paths,
    /// A pattern and then paths, with directories searched.
    Search,
}

const GIT_SHOW: &str = "--all --author --cached --check --color --decorate --first-parent --follow --format --graph \
    --grep --max-count --name-only --name-status --no-color --no-merges --numstat --oneline --patch --pretty \
    --reverse --shortstat --since --staged --stat --unified --until";
const SEARCH: &str = "--color --count --exclude --exclude-dir --files --files-with-matches --fixed-strings \
    --ignore-case --include --line-number";

const fn rule(
    command: &'static [&'static str],
    short: &'static str,
    long: &'static str,
    operands: Operands,
) -> Rule {
    Rule { command, short, long, operands }
}

const RULES: &[Rule] = &[
    rule(&["cat"], "Abns", "", Operands::Paths),
    rule(&["cd"], "", "", Operands::Paths),
    rule(&["echo"], "en", "---", Operands::Text),
    rule(&["false"], "", "", Operands::Text),
    rule(
        &["find"],
        "",
        "-empty -iname -maxdepth -mindepth -name -not -o -path -print -prune -type",
        Operands::Paths,
    ),
    rule(&["git", "blame"], "Lw", "", Operands::Paths),
    rule(&["git", "branch"], "arv", "--all --list --show-current", Operands::None),
    rule(&["git", "diff"], "Upw", GIT_SHOW, Operands::Paths),
    rule(&["git", "log"], "Unpw", GIT_SHOW, Operands::Paths),
    rule(&["git", "ls-files"], "mo", "--exclude-standard --others", Operands::Paths),
    rule(&["git", "rev-parse"], "", "--abbrev-ref --short --show-toplevel", Operands::Paths),
    rule(&["git", "show"], "Upsw", GIT_SHOW, Operands::Paths),
    rule(&["git", "status"], "bs", "--branch --porcelain --short", Operands::Paths),
    rule(&["grep"], "ABCEFHILchilmnoqrsvwx", SEARCH, Operands::Search),
    rule(&["head"], "cnq", "", Operands::Paths),
    rule(&["ls"], "AFRSadhlrt", "--all --color", Operands::Paths),
    rule(&["pwd"], "", "", Operands::None),
    rule(
        &["rg"],
        "ABCFHNScilmnoqsvwx",
        "--count --files --files-with-matches --line-number --no-heading",
        Operands::Search,
    ),
    rule(&["sort"], "fhnru", "", Operands::Paths),
    rule(&["tail"], "cnq", "", Operands::Paths),
    rule(&["true"], "", "", Operands::Text),
    rule(&["uniq"], "cdu", "", Operands::None),
    rule(&["wc"], "clmw", "", Operands::Paths),
    rule(&["which"], "a", "", Operands::Text),
];

/// The rule under which the command only reads, and the operands that may be paths.
pub fn find<'a>(words: &[&'a str]) -> Option<(&'static Rule, Vec<&'a str>)> {
    let rule = RULES.iter().find(|rule| words.starts_with(rule.command))?;
    let (mut flags, mut operands) = (Vec::new(), Vec::new());
    let mut arguments = words[rule.command.len()..].iter().copied();
    while let Some(word) = arguments.next() {
        match word {
            "--" => operands.extend(arguments.by_ref()),
            _ if word.starts_with('-') => flags.push(word),
            _ => operands.push(word),
        }
        // Which operand is a search's pattern has to be certain, since that one is not judged as a path.
        if rule.operands == Operands::Search && takes_value(word) {
            arguments.next();
        }
    }
    if rule.operands == Operands::Search && !flags.contains(&"--files") && !operands.is_empty() {
        operands.remove(0);
    }
    let allowed = flags.iter().all(|flag| rule.allows(flag))
        && (rule.operands != Operands::None || operands.is_empty());
    allowed.then_some((rule, operands))
}

fn takes_value(word: &str) -> bool {
    let is_short = word.starts_with('-') && !word.starts_with("--");
    (is_short && word.ends_with(['A', 'B', 'C', 'm']))
        || ["--exclude", "--exclude-dir", "--include"].contains(&word)
}

impl Rule {
    fn allows(&self, flag: &str) -> bool {
        let name = flag.split('=').next().unwrap_or(flag);
        let letters = &flag[1..];
        self.long.split(' ').any(|long| long == name)
            || (!letters.is_empty() && letters.chars().all(|c| c.is_ascii_digit() || self.short.contains(c)))
    }
}
