//! What a shell command would do, as far as its syntax tells.

use brush_parser::{
    Parser, ParserOptions, ast,
    ast::{
        Command, CommandPrefixOrSuffixItem as Item, CompoundCommand, CompoundList, IoFileRedirectKind,
        IoFileRedirectTarget, IoRedirect, SeparatorOperator,
    },
    word,
    word::{WordPiece, WordPieceWithSource},
};

/// The parser recurses on brackets and backtracks, so a script with more of them is not given to it.
const DEEPEST_NESTING: usize = 12;
const DETACHERS: &[&str] = &["nohup", "setsid", "disown"];
/// Programs that run the rest of their arguments.
pub const WRAPPERS: &[&str] = &[
    "builtin", "command", "doas", "env", "exec", "nice", "stdbuf", "sudo", "time", "timeout", "watch",
    "xargs",
];
/// After `x &`, these do nothing that would need `x` to be running.
const IDLE: &[&str] = &[":", "echo", "exit", "jobs", "printf", "sleep", "true"];

/// Every part of a command line, however deeply nested.
#[derive(Debug, Default)]
pub struct Script {
    /// The words of each simple command, in order.
    pub commands: Vec<Vec<Word>>,
    pub reads: Vec<Word>,
    pub writes: Vec<Word>,
    /// Whether it does anything that the fields above do not show, or could not be parsed.
    pub opaque: bool,
    /// How many commands came before the end of the last one started with `&`.
    backgrounded: Option<usize>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Word {
    Literal(String),
    Glob(String),
    /// Known only once it is expanded.
    Unknown,
}

impl Word {
    pub fn literal(&self) -> Option<&str> {
        if let Self::Literal(text) = self { Some(text) } else { None }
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

    /// What the script uses to put itself in the background, if it does.
    pub fn detaches(&self) -> Option<&'static str> {
        let detacher = self.commands.iter().find_map(|words| {
            let is_preamble = |word: &&str| {
                WRAPPERS.contains(word)
                    || word.contains('=')
                    || word.starts_with(|c: char| c == '-' || c.is_ascii_digit())
            };
            let asks_about = words.get(1).and_then(Word::literal) == Some("-v");
            let names = words.iter().map_while(|word| program(std::slice::from_ref(word)));
            let name = names.into_iter().find(|name| !is_preamble(name)).filter(|_| !asks_about)?;
            DETACHERS.iter().copied().find(|detacher| *detacher == name)
        });
        let is_idle = |words: &Vec<Word>| program(words).is_some_and(|name| IDLE.contains(&name));
        detacher.or(self.backgrounded.filter(|from| self.commands[*from..].iter().all(is_idle)).map(|_| "&"))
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
        match (depths.max() <= Some(DEEPEST_NESTING)).then(parse).flatten() {
            Some(program) => program.complete_commands.iter().for_each(|list| self.list(list)),
            None => self.opaque = true,
        }
    }

    fn list(&mut self, list: &CompoundList) {
        for ast::CompoundListItem(chain, separator) in &list.0 {
            for (_, pipeline) in chain {
                pipeline.seq.iter().for_each(|command| self.command(command));
            }
            if matches!(separator, SeparatorOperator::Async) {
                self.backgrounded = Some(self.commands.len());
            }
        }
    }

    fn command(&mut self, command: &Command) {
        match command {
            Command::Simple(simple) => self.simple(simple),
            Command::Compound(compound, redirects) => {
                self.compound(compound);
                redirects.iter().flat_map(|list| &list.0).for_each(|redirect| self.redirect(redirect));
            }
            Command::Function(_) | Command::ExtendedTest(..) => self.opaque = true,
        }
    }

    fn compound(&mut self, compound: &CompoundCommand) {
        let lists: Vec<&CompoundList> = match compound {
            CompoundCommand::BraceGroup(group) => vec![&group.list],
            CompoundCommand::Subshell(subshell) => vec![&subshell.list],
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
        // The others set variables, evaluate words, or repeat a `cd`.
        self.opaque |= !matches!(
            compound,
            CompoundCommand::BraceGroup(_) | CompoundCommand::Subshell(_) | CompoundCommand::IfClause(_)
        );
        lists.into_iter().for_each(|list| self.list(list));
    }

    fn simple(&mut self, command: &ast::SimpleCommand) {
        for item in command.prefix.iter().flat_map(|prefix| &prefix.0) {
            // An assignment can change what any later word means.
            self.opaque |= self.item(item).is_some();
        }
        let mut words: Vec<Word> = command.word_or_name.iter().map(|name| self.word(name)).collect();
        words.extend(command.suffix.iter().flat_map(|suffix| &suffix.0).filter_map(|item| self.item(item)));
        if !words.is_empty() {
            self.commands.push(words);
        }
    }

    fn item(&mut self, item: &Item) -> Option<Word> {
        match item {
            Item::IoRedirect(redirect) => self.redirect(redirect),
            Item::Word(word) | Item::AssignmentWord(_, word) => return Some(self.word(word)),
            Item::ProcessSubstitution(_, subshell) => {
                self.list(&subshell.list);
                return Some(Word::Unknown);
            }
        }
        None
    }

    fn redirect(&mut self, redirect: &IoRedirect) {
        match redirect {
            IoRedirect::File(
                _,
                kind,
                IoFileRedirectTarget::Filename(target) | IoFileRedirectTarget::Duplicate(target),
            ) => {
                let duplicates =
                    matches!(kind, IoFileRedirectKind::DuplicateInput | IoFileRedirectKind::DuplicateOutput);
                match self.word(target) {
                    Word::Literal(fd) if duplicates && (fd == "-" || fd.parse::<u8>().is_ok()) => {}
                    word if matches!(kind, IoFileRedirectKind::Read) => self.reads.push(word),
                    word => self.writes.push(word),
                }
            }
            IoRedirect::File(_, _, IoFileRedirectTarget::Fd(_)) => {}
            IoRedirect::File(_, _, IoFileRedirectTarget::ProcessSubstitution(_, subshell)) => {
                self.opaque = true;
                self.list(&subshell.list);
            }
            IoRedirect::HereDocument(_, here) => {
                self.opaque |= here.requires_expansion && here.doc.value.contains(['$', '`'])
            }
            IoRedirect::HereString(_, word) => self.opaque |= self.word(word) == Word::Unknown,
            IoRedirect::OutputAndError(target, _) => {
                let word = self.word(target);
                self.writes.push(word);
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
                    // Brace expansion, extended globs and tildes in assignments are not worked out here.
                    spelling.unknown |=
                        text.contains(['{', '(']) || text.contains("=~") || text.starts_with('~');
                    spelling.is_glob |= text.contains(['*', '?', '[']);
                    spelling.text += text;
                    spelling.pattern += text;
                }
                WordPiece::Text(text) | WordPiece::SingleQuotedText(text) => spelling.quoted(text),
                WordPiece::EscapeSequence(escape) => spelling.quoted(escape[1..].trim_start_matches('\n')),
                WordPiece::DoubleQuotedSequence(inner) => self.spell(inner, Quoting::Double, spelling),
                WordPiece::CommandSubstitution(source) | WordPiece::BackquotedCommandSubstitution(source) => {
                    spelling.unknown = true;
                    self.source(source);
                }
                _ => spelling.unknown = true,
            }
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Quoting {
    Bare,
    Double,
}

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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_command_that_backgrounds_itself_is_caught() {
        for (command, culprit) in [
            ("sleep 600 &", Some("&")),
            ("(cd x && serve &) ; echo started", Some("&")),
            ("nohup sleep 600 >/dev/null 2>&1 & echo started", Some("nohup")),
            ("cd x && env A=1 /usr/bin/setsid serve", Some("setsid")),
            ("serve & disown", Some("disown")),
            ("a && b 2>&1 &> log |& c", None),
            ("echo 'a &' \"b &\" c\\&", None),
            ("cat <<EOF\nnohup x &\nEOF", None),
            ("a & b & wait", None),
            ("for x in 1 2; do work $x & done; wait", None),
            ("serve & curl localhost; kill $!", None),
            ("grep nohup notes; command -v setsid", None),
        ] {
            assert_eq!(Script::parse(command).detaches(), culprit, "{command}");
        }
    }
}
