//! Parses a shell command line into the commands that it runs and the files that it redirects.

use brush_parser::{
    Parser, ParserOptions, ast,
    ast::{
        Command, CommandPrefixOrSuffixItem as Item, CompoundCommand, CompoundList, IoFileRedirectKind,
        IoFileRedirectTarget, IoRedirect, SeparatorOperator,
    },
    word,
    word::{WordPiece, WordPieceWithSource},
};

/// A line with brackets nested deeper than this is not parsed. The parser recurses and backtracks on each
/// level, so such a line could overflow the stack or take very long.
const DEEPEST_NESTING: usize = 12;
/// Files that a redirect may write without changing anything.
pub const HARMLESS_FILES: [&str; 3] = ["/dev/null", "/dev/stdout", "/dev/stderr"];
/// Programs that run the rest of their arguments.
pub const WRAPPERS: &[&str] = &[
    "builtin", "command", "doas", "env", "exec", "nice", "stdbuf", "sudo", "time", "timeout", "watch",
    "xargs",
];

/// Whether a word can come before a command's program: a wrapper, its option or number, or an assignment.
pub fn is_preamble(word: &str) -> bool {
    WRAPPERS.contains(&word)
        || word.contains('=')
        || word.starts_with(|c: char| c == '-' || c.is_ascii_digit())
}

/// The commands and redirects of a line, including those in subshells and substitutions.
#[derive(Debug, Default)]
pub struct Script {
    /// The words of each simple command, in order.
    pub commands: Vec<Vec<Word>>,
    /// The files that redirects read.
    pub reads: Vec<Word>,
    /// The files that redirects write.
    pub writes: Vec<Word>,
    /// True if the line could not be parsed, or does something that the other fields do not show.
    pub opaque: bool,
    /// The index in `commands` of the first command after the last `&`.
    pub(super) backgrounded: Option<usize>,
    /// What happens, in the order in which it is written.
    pub(super) flow: Vec<Flow>,
}

#[derive(Debug)]
pub(super) enum Flow {
    /// An index in `commands`.
    Command(usize),
    /// A redirect that empties this file.
    Overwrite(Word),
    EnterSubshell,
    LeaveSubshell,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Word {
    Literal(String),
    /// A pattern, in which a quoted wildcard is escaped as `[*]`.
    Glob(String),
    /// A word whose text is known only when the line runs, such as `$x`.
    Unknown,
}

impl Word {
    pub fn literal(&self) -> Option<&str> {
        if let Self::Literal(text) = self { Some(text) } else { None }
    }

    /// The text of a literal word, or the pattern of a glob.
    pub fn pattern(&self) -> Option<&str> {
        match self {
            Self::Literal(text) | Self::Glob(text) => Some(text),
            Self::Unknown => None,
        }
    }

    pub fn starts_with_wildcard(&self) -> bool {
        matches!(self, Self::Glob(pattern) if pattern.starts_with(['*', '?', '[']))
    }
}

/// A command's program, without its directory.
pub fn program(words: &[Word]) -> Option<&str> {
    words.first()?.literal()?.rsplit('/').next()
}

impl Script {
    pub fn parse(source: &str) -> Self {
        let mut script = Self::default();
        script.source(source);
        script
    }

    fn source(&mut self, source: &str) {
        let depths = source.bytes().scan(0_usize, |depth, byte| {
            match byte {
                b'(' | b'{' => *depth += 1,
                b')' | b'}' => *depth = depth.saturating_sub(1),
                _ => {}
            }
            Some(*depth)
        });
        let parse = || Parser::new(source.as_bytes(), &ParserOptions::default()).parse_program().ok();
        let Some(program) = (depths.max() <= Some(DEEPEST_NESTING)).then(parse).flatten() else {
            self.opaque = true;
            return;
        };
        for list in &program.complete_commands {
            self.list(list);
        }
    }

    fn list(&mut self, list: &CompoundList) {
        for ast::CompoundListItem(chain, separator) in &list.0 {
            for (_, pipeline) in chain {
                for command in &pipeline.seq {
                    match pipeline.seq.len() {
                        1 => self.command(command),
                        _ => self.subshell(|script| script.command(command)),
                    }
                }
            }
            if matches!(separator, SeparatorOperator::Async) {
                self.backgrounded = Some(self.commands.len());
            }
        }
    }

    fn subshell(&mut self, parse: impl FnOnce(&mut Self)) {
        self.flow.push(Flow::EnterSubshell);
        parse(self);
        self.flow.push(Flow::LeaveSubshell);
    }

    fn command(&mut self, command: &Command) {
        match command {
            Command::Simple(simple) => self.simple(simple),
            Command::Compound(compound, redirects) => {
                self.compound(compound);
                for redirect in redirects.iter().flat_map(|list| &list.0) {
                    self.redirect(redirect);
                }
            }
            Command::Function(_) | Command::ExtendedTest(..) => self.opaque = true,
        }
    }

    fn compound(&mut self, compound: &CompoundCommand) {
        let lists: Vec<&CompoundList> = match compound {
            CompoundCommand::BraceGroup(group) => vec![&group.list],
            CompoundCommand::Subshell(subshell) => {
                return self.subshell(|script| script.list(&subshell.list));
            }
            CompoundCommand::IfClause(clause) => {
                let others = clause
                    .elses
                    .iter()
                    .flatten()
                    .flat_map(|other| other.condition.iter().chain([&other.body]));
                [&clause.condition, &clause.then].into_iter().chain(others).collect()
            }
            CompoundCommand::WhileClause(clause) | CompoundCommand::UntilClause(clause) => {
                vec![&clause.0, &clause.1.list]
            }
            CompoundCommand::ForClause(clause) => vec![&clause.body.list],
            CompoundCommand::ArithmeticForClause(clause) => vec![&clause.body.list],
            CompoundCommand::CaseClause(clause) => {
                clause.cases.iter().filter_map(|case| case.cmd.as_ref()).collect()
            }
            CompoundCommand::Arithmetic(_) | CompoundCommand::Coprocess(_) => Vec::new(),
        };
        // Loops, `case`, arithmetic and coprocesses make the line opaque, because they can set variables,
        // evaluate words or repeat a `cd`.
        self.opaque |= !matches!(compound, CompoundCommand::BraceGroup(_) | CompoundCommand::IfClause(_));
        for list in lists {
            self.list(list);
        }
    }

    fn simple(&mut self, command: &ast::SimpleCommand) {
        for item in command.prefix.iter().flat_map(|prefix| &prefix.0) {
            // A word before the program is an assignment, and one such as `PATH=.` changes what runs.
            self.opaque |= self.item(item).is_some();
        }
        let mut words: Vec<Word> = command.word_or_name.iter().map(|name| self.word(name)).collect();
        words.extend(command.suffix.iter().flat_map(|suffix| &suffix.0).filter_map(|item| self.item(item)));
        if !words.is_empty() {
            self.flow.push(Flow::Command(self.commands.len()));
            self.commands.push(words);
        }
    }

    fn item(&mut self, item: &Item) -> Option<Word> {
        match item {
            Item::IoRedirect(redirect) => self.redirect(redirect),
            Item::Word(word) | Item::AssignmentWord(_, word) => return Some(self.word(word)),
            Item::ProcessSubstitution(_, subshell) => {
                self.subshell(|script| script.list(&subshell.list));
                return Some(Word::Unknown);
            }
        }
        None
    }

    fn redirect(&mut self, redirect: &IoRedirect) {
        match redirect {
            IoRedirect::File(
                fd,
                kind,
                IoFileRedirectTarget::Filename(target) | IoFileRedirectTarget::Duplicate(target),
            ) => {
                let target = self.word(target);
                self.redirect_to(*fd, kind, target);
            }
            IoRedirect::File(fd, kind, IoFileRedirectTarget::Fd(target)) => {
                self.redirect_to(*fd, kind, Word::Literal(target.to_string()));
            }
            IoRedirect::File(_, _, IoFileRedirectTarget::ProcessSubstitution(_, subshell)) => {
                self.opaque = true;
                self.subshell(|script| script.list(&subshell.list));
            }
            IoRedirect::HereDocument(_, here) => self.opaque |= !is_plain_text(here),
            IoRedirect::HereString(_, word) => self.opaque |= self.word(word) == Word::Unknown,
            IoRedirect::OutputAndError(target, appends) => {
                let word = self.word(target);
                self.flow.extend((!appends).then(|| Flow::Overwrite(word.clone())));
                self.writes.push(word);
            }
        }
    }

    /// A line that could put a file it reads on standard output is opaque. Writing to `/dev/stdout` opens
    /// that file anew, so `echo x 1<file >/dev/stdout` overwrites it.
    fn redirect_to(&mut self, fd: Option<ast::IoFd>, kind: &IoFileRedirectKind, target: Word) {
        let duplicates =
            matches!(kind, IoFileRedirectKind::DuplicateInput | IoFileRedirectKind::DuplicateOutput);
        match target.literal() {
            Some("1" | "2" | "-") if duplicates => {}
            Some(other) if duplicates && other.starts_with(|c: char| c.is_ascii_digit()) => {
                self.opaque = true
            }
            _ if matches!(kind, IoFileRedirectKind::Read) => {
                self.opaque |= fd.is_some_and(|fd| fd != 0);
                self.reads.push(target);
            }
            _ => {
                let overwrites =
                    !matches!(kind, IoFileRedirectKind::Append | IoFileRedirectKind::ReadAndWrite);
                self.flow.extend(overwrites.then(|| Flow::Overwrite(target.clone())));
                self.writes.push(target);
            }
        }
    }

    fn word(&mut self, word: &ast::Word) -> Word {
        let mut spelling = Spelling::default();
        match word::parse(&word.value, &ParserOptions::default()) {
            Ok(pieces) => self.spell(&pieces, Quoting::Bare, &mut spelling),
            Err(_) => spelling.unknown = true,
        }
        match spelling {
            Spelling { unknown: true, .. } => Word::Unknown,
            Spelling { is_glob: true, pattern, .. } => Word::Glob(pattern),
            Spelling { text, .. } => Word::Literal(text),
        }
    }

    fn spell(&mut self, pieces: &[WordPieceWithSource], quoting: Quoting, spelling: &mut Spelling) {
        for piece in pieces {
            match &piece.piece {
                WordPiece::Text(text) if quoting == Quoting::Bare => {
                    // Bash expands braces, extended globs and the tildes in `a=~` and `a=b:~`. This parser does not.
                    spelling.unknown |= text.contains(['{', '('])
                        || text.contains("=~")
                        || text.contains(":~")
                        || text.starts_with('~');
                    spelling.is_glob |= text.contains(['*', '?', '[']);
                    spelling.text += text;
                    spelling.pattern += text;
                }
                WordPiece::Text(text) | WordPiece::SingleQuotedText(text) => spelling.quoted(text),
                WordPiece::EscapeSequence(escape) => spelling.quoted(escape[1..].trim_start_matches('\n')),
                WordPiece::DoubleQuotedSequence(inner) => self.spell(inner, Quoting::Double, spelling),
                WordPiece::CommandSubstitution(source) | WordPiece::BackquotedCommandSubstitution(source) => {
                    spelling.unknown = true;
                    self.subshell(|script| script.source(source));
                }
                _ => spelling.unknown = true,
            }
        }
    }
}

/// Whether a here-document expands nothing and surely ends where the parser says. Bash joins continued lines
/// before it looks for the delimiter, and has its own rules for quotes within one. If bash ended the document
/// earlier than the parser, it would run the rest as commands that nobody has judged.
fn is_plain_text(here: &ast::IoHereDocument) -> bool {
    let written = here.here_end.value.as_str();
    let unquoted = ['\'', '"'].into_iter().find_map(|quote| written.strip_prefix(quote)?.strip_suffix(quote));
    let delimiter = unquoted.unwrap_or(written);
    let body = &here.doc.value;
    !delimiter.is_empty()
        && delimiter.chars().all(|c| c.is_ascii_alphanumeric() || c == '_' || c == '-')
        && (unquoted.is_some() || !(body.contains(['$', '`']) || body.contains("\\\n")))
}

#[derive(Clone, Copy, PartialEq)]
enum Quoting {
    Bare,
    Double,
}

/// A word as its pieces are read, both as plain text and as a glob pattern.
#[derive(Default)]
struct Spelling {
    text: String,
    pattern: String,
    is_glob: bool,
    unknown: bool,
}

impl Spelling {
    fn quoted(&mut self, text: &str) {
        self.text += text;
        self.pattern += &glob::Pattern::escape(text);
    }
}
