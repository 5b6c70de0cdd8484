//! Recognises a command that only reads, by parsing its arguments as its program would.

use std::slice;

use super::{
    readonly::{Operands, PROGRAMS, Program, Syntax, Takes},
    shell::{HARMLESS_FILES, Script, Word},
};

/// Whether every command of a line is on the read-only list and no redirect writes a file. Looks only at the
/// syntax, so the line may still read a path that must ask.
pub fn only_reads(line: &str) -> bool {
    let script = Script::parse(line);
    let is_harmless = |file: &Word| file.literal().is_some_and(|file| HARMLESS_FILES.contains(&file));
    !script.opaque
        && script.commands.iter().all(|words| Reading::of(words).is_some())
        && !script.reads.contains(&Word::Unknown)
        && script.writes.iter().all(is_harmless)
}

/// A command whose program, options and kinds of operand are all on the read-only list.
pub struct Reading<'a> {
    pub program: &'static Program,
    /// The operands, without the pattern of a search.
    pub operands: Vec<&'a Word>,
    /// The options and values that follow the first operand. GNU programs take them as options, but most
    /// programs of macOS, and GNU ones under `POSIXLY_CORRECT`, open them as files.
    pub late_options: Vec<&'a Word>,
    pub options: Vec<GivenOption>,
    /// How many operands come before `--`, if the command has one.
    pub separator: Option<usize>,
}

pub struct GivenOption {
    /// The name as it is listed.
    pub name: &'static str,
    pub takes: Takes,
    pub value: Option<String>,
}

type Arguments<'a> = slice::Iter<'a, Word>;

impl<'a> Reading<'a> {
    /// Looks only at the words, and never at the disk.
    pub fn of(words: &'a [Word]) -> Option<Self> {
        let (program, arguments) = find_program(words)?;
        let mut reading = Self {
            program,
            operands: Vec::new(),
            late_options: Vec::new(),
            options: Vec::new(),
            separator: None,
        };
        if arguments.contains(&Word::Unknown) {
            return None;
        }
        match program.syntax {
            Syntax::Getopt | Syntax::Git | Syntax::GitBlame => reading.parse_options(arguments.iter())?,
            Syntax::Find => reading.parse_expression(arguments)?,
            Syntax::Any => reading.operands.extend(arguments),
        }
        reading.settle_operands()?;
        Some(reading)
    }

    pub fn has(&self, option: &str) -> bool {
        self.options.iter().any(|given| given.name == option)
    }

    fn parse_options(&mut self, mut arguments: Arguments<'a>) -> Option<()> {
        while let Some(word) = arguments.as_slice().first() {
            let from_here = arguments.as_slice();
            arguments.next();
            let (text, options_ended) = (word.pattern()?, self.separator.is_some());
            let is_option = text.starts_with('-') && (text != "-" || self.program.syntax != Syntax::Getopt);
            if options_ended && self.program.syntax != Syntax::GitBlame {
                self.operands.push(word);
                continue;
            }
            if !is_option {
                self.add_operand(word)?;
                continue;
            }
            if options_ended {
                return None;
            } else if text == "--" {
                word.literal()?;
                self.separator = Some(self.operands.len());
            } else if text.starts_with("--") {
                self.parse_long(word, &mut arguments)?;
            } else {
                self.parse_cluster(word.literal()?, &mut arguments)?;
            }
            if self.program.syntax == Syntax::Getopt && !self.operands.is_empty() {
                self.late_options.extend(&from_here[..from_here.len() - arguments.len()]);
            }
        }
        Some(())
    }

    /// A glob such as `*` becomes an option if some file has a name like `-delete`. Where an option could
    /// write, that glob is refused whatever files exist now, because an earlier command may add one.
    fn add_operand(&mut self, word: &'a Word) -> Option<()> {
        self.operands.push(word);
        (!(self.program.can_write && word.starts_with_wildcard())).then_some(())
    }

    fn parse_long(&mut self, word: &Word, arguments: &mut Arguments) -> Option<()> {
        let text = word.pattern()?;
        let (name, attached) = text.split_once('=').map_or((text, None), |(name, value)| (name, Some(value)));
        let takes = self.add_option(name, |takes| attached.is_none() || takes != Takes::Nothing)?;
        // Every match of an unquoted `--include=*.rs` is the same option with other text.
        if takes != Takes::Text {
            word.literal()?;
        }
        self.parse_value(takes, attached, arguments)
    }

    fn parse_cluster(&mut self, word: &str, arguments: &mut Arguments) -> Option<()> {
        let letters = &word[1..];
        if is_digits(letters) && self.add_option("-NUM", |_| true).is_some() {
            self.options.last_mut()?.value = Some(letters.to_owned());
            return Some(());
        }
        for (index, letter) in letters.char_indices() {
            let takes = self.add_option(&format!("-{letter}"), |_| true)?;
            if takes == Takes::Nothing {
                continue;
            }
            if index > 0 && takes != Takes::Optional && self.program.syntax != Syntax::Getopt {
                return None;
            }
            let attached = Some(&letters[index + letter.len_utf8()..]).filter(|rest| !rest.is_empty());
            return self.parse_value(takes, attached, arguments);
        }
        (!letters.is_empty()).then_some(())
    }

    fn parse_expression(&mut self, arguments: &'a [Word]) -> Option<()> {
        let is_path =
            |word: &Word| word.pattern().is_some_and(|text| !text.starts_with(['-', '!', '(', ')', ',']));
        let (paths, expression) =
            arguments.split_at(arguments.iter().take_while(|word| is_path(word)).count());
        for path in paths {
            self.add_operand(path)?;
        }
        let mut expression = expression.iter();
        while let Some(word) = expression.next() {
            let takes = self.add_option(word.literal()?, |_| true)?;
            self.parse_value(takes, None, &mut expression)?;
        }
        Some(())
    }

    /// Records the first listed option of that name that `fits`, and returns what the option takes.
    fn add_option(&mut self, name: &str, fits: impl Fn(Takes) -> bool) -> Option<Takes> {
        let (name, takes) =
            self.program.each_option().find(|(listed, takes)| *listed == name && fits(*takes))?;
        self.options.push(GivenOption { name, takes, value: None });
        Some(takes)
    }

    /// Checks and records the value of the option that was added last.
    fn parse_value(&mut self, takes: Takes, attached: Option<&str>, arguments: &mut Arguments) -> Option<()> {
        let is_git = matches!(self.program.syntax, Syntax::Git | Syntax::GitBlame);
        // A glob is no value: its second match would be an operand, and shift the meaning of the others.
        let next_word = || arguments.next()?.literal().filter(|value| !(is_git && value.starts_with('-')));
        let value = match takes {
            Takes::Nothing | Takes::Optional => attached,
            Takes::Number | Takes::Text | Takes::Pattern => Some(attached.or_else(next_word)?),
            Takes::Attached | Takes::Format => Some(attached?),
        };
        self.options.last_mut()?.value = value.map(str::to_owned);
        let is_valid = match takes {
            Takes::Number => is_digits(value?.trim_start_matches(['+', '-'])),
            Takes::Format => !checks_signatures(value?),
            Takes::Nothing | Takes::Optional | Takes::Text | Takes::Pattern | Takes::Attached => true,
        };
        is_valid.then_some(())
    }

    /// Takes a search's pattern out of the operands, and refuses operands that the program must not get.
    fn settle_operands(&mut self) -> Option<()> {
        let is_allowed = match self.program.operands {
            Operands::Text | Operands::Paths => true,
            Operands::None => self.operands.is_empty(),
            Operands::Branches => self.operands.is_empty() || self.has("--list"),
            // `cd -` goes back to a directory that only the shell knows, even after `--`.
            Operands::Directory => {
                self.late_options.is_empty()
                    && matches!(self.operands[..], [Word::Literal(dir)] if dir != "-")
            }
            Operands::Revisions => {
                !self.operands.iter().filter_map(|word| word.pattern()).any(has_path_magic)
            }
            Operands::Search => {
                let needs_pattern =
                    !self.has("--files") && !self.options.iter().any(|given| given.takes == Takes::Pattern);
                // A pattern that is a glob is refused, since its matches decide which operands are paths.
                !needs_pattern || (!self.operands.is_empty() && self.operands.remove(0).literal().is_some())
            }
        };
        is_allowed.then_some(())
    }
}

/// The listed program that the words run, and its arguments.
fn find_program(words: &[Word]) -> Option<(&'static Program, &[Word])> {
    let (command, arguments) = match words.first()?.literal()? {
        "git" => {
            let at = if words.get(1)?.literal()? == "--no-pager" { 2 } else { 1 };
            (vec!["git", words.get(at)?.literal()?], &words[at + 1..])
        }
        name => (vec![name], &words[1..]),
    };
    let program = PROGRAMS.iter().find(|program| program.command.split(' ').eq(command.iter().copied()))?;
    Some((program, arguments))
}

fn is_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

fn checks_signatures(format: &str) -> bool {
    format
        .split('%')
        .skip(1)
        .any(|placeholder| placeholder.trim_start_matches(['+', '-', ' ']).starts_with('G'))
}

/// Whether a pathspec has magic such as `:(top)` or `:/`, which changes the file that it names.
/// `git diff REVISION:PATH PATHSPEC` prints that file even if git ignores it. Exclusions name no file to print.
fn has_path_magic(operand: &str) -> bool {
    operand.starts_with(":/") || (operand.starts_with(":(") && !operand.starts_with(":(exclude)"))
}
