//! The programs that only read, and the options with which they do.
//!
//! An option belongs here only if the GNU and the macOS program agree on whether it takes a value, and if it
//! neither writes, runs a program, names a file, follows symlinks nor brings hidden files into a search.
//! Options are matched by their whole names, so an abbreviation such as `--out` is never recognised.

use self::Takes::{Attached, Format, Nothing, Number, Optional, Pattern, Text};

pub struct Program {
    /// The program's name, and its subcommand if it has them.
    pub command: &'static str,
    pub syntax: Syntax,
    pub operands: Operands,
    /// Whether some option that is not listed writes a file or runs a program.
    pub can_write: bool,
    /// Names separated by spaces, and what each of them takes. `-NUM` stands for a count such as `-5`.
    pub options: &'static [(&'static str, Takes)],
}

/// How a program tells its options from its operands.
#[derive(Clone, Copy, PartialEq)]
pub enum Syntax {
    /// Letters may be clustered as in `-rm1`, and `--` ends the options.
    Getopt,
    /// Like `Getopt`, but git looks for `--` before it reads any value, and does not always give the last
    /// letter of a cluster its value.
    Git,
    /// Like `Git`, but a word after `--` can still be an option, as in `git blame -- FILE --output=x`.
    GitBlame,
    /// Paths come first, and every later word belongs to an expression, even after `--`.
    Find,
    /// No argument can do harm, so none is told apart.
    Any,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Operands {
    /// An operand could make the program write, as in `uniq IN OUT`.
    None,
    /// Words that are not opened as files.
    Text,
    Paths,
    /// The one directory of `cd`.
    Directory,
    /// A pattern, unless an option gave one, and then paths.
    Search,
    /// Git's revisions, `REVISION:PATH` and pathspecs.
    Revisions,
    /// Patterns after `--list`. Without that option, an operand names a branch to create.
    Branches,
}

/// What follows an option.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Takes {
    Nothing,
    /// A number with an optional sign, attached or as the next word.
    Number,
    /// Any text, attached or as the next word.
    Text,
    /// Like `Text`, but the text is the pattern of a search, so that every operand is a path.
    Pattern,
    /// Text that may be attached. The next word is never taken.
    Optional,
    /// Text that must be attached, because the programs differ on whether they would take the next word.
    Attached,
    /// Like `Attached`, for a git format. The `%G` placeholders are refused, since they run gpg.
    Format,
}

const GIT_DIFF: &str = "-b -p -w --check --exit-code --ignore-all-space --ignore-space-change --name-only \
    --name-status --no-color --no-ext-diff --no-patch --no-renames --numstat --patch --quiet --raw --shortstat \
    --summary";
const GIT_DIFF_OPTIONAL: &str = "-M -U --color --find-renames --stat --unified --word-diff";
const GIT_HISTORY: &[(&str, Takes)] = &[
    (GIT_DIFF, Nothing),
    (GIT_DIFF_OPTIONAL, Optional),
    ("-NUM -i -s --abbrev-commit --all --first-parent --follow --graph --merges --no-decorate", Nothing),
    ("--no-merges --oneline --pretty --reverse", Nothing),
    ("--decorate", Optional),
    ("-n --max-count --skip", Number),
    ("-G -S --after --author --before --date --diff-filter --grep --since --until", Text),
    ("--format --pretty", Format),
];
const HEAD_OR_TAIL: &[(&str, Takes)] = &[("-NUM -q", Nothing), ("-c -n --bytes --lines", Number)];

const fn reader(command: &'static str, operands: Operands, options: &'static [(&str, Takes)]) -> Program {
    Program { command, syntax: Syntax::Getopt, operands, can_write: false, options }
}

const fn builtin(command: &'static str) -> Program {
    Program { syntax: Syntax::Any, ..reader(command, Operands::Text, &[]) }
}

const fn git(command: &'static str, options: &'static [(&str, Takes)]) -> Program {
    Program { command, syntax: Syntax::Git, operands: Operands::Revisions, can_write: true, options }
}

pub const PROGRAMS: &[Program] = &[
    builtin("echo"),
    builtin("false"),
    builtin("true"),
    reader("cat", Operands::Paths, &[("-A -b -e -n -s -t -v", Nothing)]),
    reader("cd", Operands::Directory, &[]),
    reader("head", Operands::Paths, HEAD_OR_TAIL),
    reader(
        "ls",
        Operands::Paths,
        &[("-1 -A -F -R -S -a -d -h -i -l -p -r -t --all", Nothing), ("--color", Optional)],
    ),
    reader("pwd", Operands::None, &[("-L -P", Nothing)]),
    reader("tail", Operands::Paths, HEAD_OR_TAIL),
    reader("wc", Operands::Paths, &[("-c -l -m -w", Nothing)]),
    reader("which", Operands::Text, &[("-a", Nothing)]),
    // `-R` is left out because GNU grep follows symlinks under it.
    reader(
        "grep",
        Operands::Search,
        &[
            ("-NUM -E -F -H -I -L -P -a -c -h -i -l -n -o -q -r -s -v -w -x", Nothing),
            ("--count --extended-regexp --files-with-matches --fixed-strings --ignore-case", Nothing),
            ("--invert-match --line-buffered --line-number --recursive --word-regexp", Nothing),
            ("--color", Optional),
            ("-A -B -C -m --after-context --before-context --max-count", Number),
            ("--context", Attached),
            ("--exclude --exclude-dir --include", Text),
            ("-e --regexp", Pattern),
        ],
    ),
    // `-g` and `-t` are left out because a file that they match is searched even if it is hidden.
    Program {
        can_write: true,
        ..reader(
            "rg",
            Operands::Search,
            &[
                ("-F -H -N -P -S -U -c -i -l -n -o -q -s -v -w -x", Nothing),
                ("--count --files --files-with-matches --fixed-strings --ignore-case --line-number", Nothing),
                ("--no-heading --smart-case --word-regexp", Nothing),
                ("-A -B -C -m --after-context --before-context --context --max-count", Number),
                ("--color", Text),
                ("-e --regexp", Pattern),
            ],
        )
    },
    Program {
        can_write: true,
        ..reader("sort", Operands::Paths, &[("-V -b -f -h -n -r -s -u", Nothing), ("-k -t", Text)])
    },
    Program { can_write: true, ..reader("uniq", Operands::None, &[("-c -d -i -u", Nothing)]) },
    Program {
        command: "find",
        syntax: Syntax::Find,
        operands: Operands::Paths,
        can_write: true,
        options: &[
            ("! ( ) -a -and -empty -not -o -or -print -print0 -prune", Nothing),
            ("-maxdepth -mindepth -mmin -mtime", Number),
            ("-iname -ipath -name -path -size -type", Text),
        ],
    },
    Program { syntax: Syntax::GitBlame, ..git("git blame", &[("-e -s -w", Nothing), ("-L", Text)]) },
    Program {
        operands: Operands::Branches,
        ..git("git branch", &[("-a -r -v --all --list --remotes --show-current --verbose", Nothing)])
    },
    git(
        "git diff",
        &[
            (GIT_DIFF, Nothing),
            (GIT_DIFF_OPTIONAL, Optional),
            ("--cached --staged", Nothing),
            ("-G -S --diff-filter", Text),
        ],
    ),
    git("git log", GIT_HISTORY),
    git(
        "git ls-files",
        &[("-c -d -m -o --cached --deleted --exclude-standard --modified --others", Nothing)],
    ),
    git(
        "git rev-parse",
        &[
            ("--git-dir --is-inside-work-tree --show-toplevel --verify", Nothing),
            ("--abbrev-ref --short", Optional),
        ],
    ),
    git("git show", GIT_HISTORY),
    git(
        "git status",
        &[("-b -s --branch --short", Nothing), ("-u --ignored --porcelain --untracked-files", Optional)],
    ),
];

/// Whether some use of the program is on the list.
pub fn is_listed(name: &str) -> bool {
    PROGRAMS.iter().any(|program| program.command.split(' ').next() == Some(name))
}

impl Program {
    /// Every listed option. A name comes twice if it is listed both with and without a value.
    pub fn each_option(&self) -> impl Iterator<Item = (&'static str, Takes)> {
        self.options.iter().flat_map(|(names, takes)| names.split_whitespace().map(|name| (name, *takes)))
    }
}
