//! Markdown for a terminal. It is drawn a line at a time, because a line in the scrollback cannot be changed.

use std::mem;

use anstyle::Style;
use pulldown_cmark::{Alignment, Event, Options, Parser, Tag, TagEnd};

use super::styled::{BOLD, CODE, DIM, Line, PLAIN};

const OPTIONS: Options = Options::ENABLE_TABLES.union(Options::ENABLE_STRIKETHROUGH);
const MARKS: [char; 7] = ['*', '_', '`', '~', '[', '<', '&'];
const WIDEST_RULE: usize = 40;

#[derive(Clone, Default)]
pub struct Markdown {
    /// The marks that opened the present code block.
    fence: Option<String>,
    /// The lines of a table, which wait for its end, since its columns are not known before.
    table: Vec<String>,
    /// How many rows of the unfinished line have been drawn.
    drawn: usize,
}

impl Markdown {
    /// What can be drawn now that one more line is complete.
    pub fn line(&mut self, source: &str, columns: usize) -> Vec<Line> {
        let trimmed = source.trim();
        if let Some(fence) = &self.fence {
            if trimmed.starts_with(fence.as_str()) && trimmed.chars().all(|c| fence.starts_with(c)) {
                self.fence = None;
                return vec![Line::of(DIM, "──")];
            }
            // Code is neither indented nor wrapped, so that it can be copied.
            return vec![Line::of(CODE, source)];
        }
        if trimmed.starts_with('|') {
            self.table.push(trimmed.to_owned());
            return Vec::new();
        }
        let (drawn, mut lines) = (self.drawn, self.end(columns));
        let language = trimmed.trim_start_matches(if trimmed.starts_with('`') { '`' } else { '~' });
        if trimmed.len() - language.len() >= 3 && !language.contains('`') {
            self.fence = Some(trimmed[..trimmed.len() - language.len()].to_owned());
            lines.push(Line::of(DIM, format!("── {language}").trim_end()));
        } else {
            lines.extend(prose(source, columns).into_iter().skip(drawn));
        }
        lines
    }

    /// The rows of an unfinished paragraph that no further text can change: those before the first mark that may
    /// yet be closed.
    pub fn settled(&mut self, partial: &str, columns: usize) -> Vec<Line> {
        if self.fence.is_some() || !self.table.is_empty() || partial.trim_start().starts_with(['|', '`', '~'])
        {
            return Vec::new();
        }
        let rows = prose(partial, columns);
        let open = rows.iter().position(|row| row.has_any(&MARKS)).unwrap_or(rows.len() - 1);
        // The first word of a row can still move up to the row before it, once its marks are gone.
        let settled = open.saturating_sub(1).max(self.drawn);
        rows.into_iter().take(settled).skip(mem::replace(&mut self.drawn, settled)).collect()
    }

    /// What was held back, once the text has ended.
    pub fn end(&mut self, columns: usize) -> Vec<Line> {
        let source = mem::take(self).table;
        table(&source.join("\n"), columns)
            .unwrap_or_else(|| source.iter().flat_map(|line| prose(line, columns)).collect())
    }
}

/// Text whose marks have become styles.
#[derive(Default)]
struct Inline {
    line: Line,
    styles: Vec<Style>,
    /// The address of the link that is open, and its text so far.
    link: Option<(String, String)>,
}

impl Inline {
    fn take_in(&mut self, event: Event) {
        let style = self.styles.last().copied().unwrap_or(PLAIN);
        match event {
            Event::Start(tag) => self.styles.push(match tag {
                Tag::Strong | Tag::Heading { .. } | Tag::TableHead => style.bold(),
                Tag::Emphasis => style.italic(),
                Tag::Strikethrough => style.strikethrough(),
                Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. } => {
                    self.link = Some((dest_url.into_string(), String::new()));
                    style.underline()
                }
                _ => style,
            }),
            Event::End(tag) => {
                self.styles.pop();
                let link = self.link.take_if(|_| matches!(tag, TagEnd::Link | TagEnd::Image));
                if let Some((address, _)) = link.filter(|(address, text)| address != text) {
                    self.line.push(DIM, &format!(" ({address})"));
                }
            }
            Event::Code(code) => self.line.push(CODE, &code),
            Event::Text(text) | Event::Html(text) | Event::InlineHtml(text) => {
                self.link.iter_mut().for_each(|(_, shown)| *shown += &text);
                self.line.push(style, &text);
            }
            _ => {}
        }
    }
}

fn prose(source: &str, columns: usize) -> Vec<Line> {
    // Taken alone, an indented line would be code, though it is mostly a part of a list.
    let trimmed = source.trim_start();
    let mut indent = Line::of(PLAIN, &source[..source.len() - trimmed.len()]);
    let (mut marks, mut inline) = (indent.clone(), Inline::default());
    for event in Parser::new_ext(trimmed, OPTIONS) {
        match &event {
            Event::Rule => return vec![Line::of(DIM, &"─".repeat(columns.min(WIDEST_RULE)))],
            Event::Start(Tag::List(number)) => {
                let bullet = number.map_or("• ".to_owned(), |number| format!("{number}. "));
                indent.push(PLAIN, &" ".repeat(bullet.chars().count()));
                marks.push(BOLD, &bullet);
            }
            Event::Start(Tag::BlockQuote(_)) => {
                indent.push(DIM, "│ ");
                marks.push(DIM, "│ ");
            }
            _ => {}
        }
        inline.take_in(event);
    }
    let line = marks.then(inline.line);
    // The parser draws nothing for the definition of a link.
    if line.width() == 0 { Line::of(PLAIN, trimmed) } else { line }.wrap(columns, &indent)
}

/// `None` if the text is no table, or too wide to be aligned.
fn table(source: &str, columns: usize) -> Option<Vec<Line>> {
    let mut events = Parser::new_ext(source, OPTIONS);
    let Some(Event::Start(Tag::Table(alignments))) = events.next() else { return None };
    let (mut cells, mut inline) = (Vec::new(), Inline::default());
    for event in events {
        if event == Event::End(TagEnd::TableCell) {
            cells.push(mem::take(&mut inline.line));
        }
        inline.take_in(event);
    }
    let rows: Vec<&[Line]> = cells.chunks_exact(alignments.len()).collect();
    let widest = |column: usize| rows.iter().map(|row| row[column].width()).max().unwrap_or(0);
    let widths: Vec<usize> = (0..alignments.len()).map(widest).collect();
    let draw = |row: &&[Line]| {
        let mut line = Line::default();
        for (column, cell) in row.iter().enumerate() {
            let room = widths[column] - cell.width();
            let before = if alignments[column] == Alignment::Right { room } else { 0 };
            line = line.and(DIM, if column == 0 { "" } else { " │ " }).and(PLAIN, &" ".repeat(before));
            line = line.then(cell.clone()).and(PLAIN, &" ".repeat(room - before));
        }
        line
    };
    let rule = widths.iter().map(|width| "─".repeat(*width)).collect::<Vec<_>>().join("─┼─");
    let mut lines: Vec<Line> = rows.iter().map(draw).collect();
    lines.insert(1, Line::of(DIM, &rule));
    (lines[1].width() <= columns).then_some(lines)
}
