//! Text with styles, laid out for a terminal: wrapped, cut or put in columns.

use anstyle::{AnsiColor, Style};
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use crate::text;

pub const PLAIN: Style = Style::new();
pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const CODE: Style = AnsiColor::Cyan.on_default();
pub const USER: Style = AnsiColor::Blue.on_default().bold();
pub const GOOD: Style = AnsiColor::Green.on_default();
pub const BAD: Style = AnsiColor::Red.on_default();
pub const ATTENTION: Style = AnsiColor::Yellow.on_default().bold();

/// One line. Its text holds nothing that a terminal would obey, so its width is known.
#[derive(Clone, Default)]
pub struct Line(Vec<(Style, String)>);

impl Line {
    pub fn of(style: Style, text: &str) -> Self {
        Self::default().and(style, text)
    }

    pub fn and(mut self, style: Style, text: &str) -> Self {
        self.push(style, text);
        self
    }

    pub fn push(&mut self, style: Style, text: &str) {
        for c in text::sanitize_for_terminal(&text.replace('\t', "    ").replace('\n', " ")).chars() {
            self.push_char(style, c);
        }
    }

    fn push_char(&mut self, style: Style, c: char) {
        match self.0.last_mut() {
            Some((last, text)) if *last == style => text.push(c),
            _ => self.0.push((style, c.into())),
        }
    }

    pub fn then(mut self, other: Self) -> Self {
        self.0.extend(other.0);
        self
    }

    pub fn width(&self) -> usize {
        self.0.iter().map(|(_, text)| text.width()).sum()
    }

    pub fn has_any(&self, chars: &[char]) -> bool {
        self.0.iter().any(|(_, text)| text.contains(chars))
    }

    /// Cut to `columns`, with a mark if anything is left out.
    pub fn fit(self, columns: usize) -> Self {
        if self.width() <= columns {
            return self;
        }
        let mut fitting = Self::default();
        for (style, text) in &self.0 {
            let room = columns.saturating_sub(fitting.width());
            if text.width() >= room {
                return fitting.and(*style, &text::fit(&format!("{text} "), room));
            }
            fitting.push(*style, text);
        }
        fitting
    }

    /// Broken between words into lines of at most `columns`, of which all but the first start with `indent`.
    pub fn wrap(&self, columns: usize, indent: &Self) -> Vec<Self> {
        let chars: Vec<_> =
            self.0.iter().flat_map(|(style, text)| text.chars().map(|c| (*style, c))).collect();
        let (mut lines, mut rest) = (Vec::new(), &chars[..]);
        loop {
            let mut line = if lines.is_empty() { Self::default() } else { indent.clone().fit(columns / 2) };
            let mut used = line.width();
            let overflow = rest.iter().position(|(_, c)| {
                used += c.width().unwrap_or(0);
                used > columns
            });
            let end = overflow.map_or(rest.len(), |full| {
                let space = rest[..=full].iter().rposition(|(_, c)| *c == ' ');
                space.filter(|space| *space > full / 2).unwrap_or(full.max(1))
            });
            rest[..end].iter().for_each(|(style, c)| line.push_char(*style, *c));
            lines.push(line);
            rest = &rest[end + rest[end..].iter().take_while(|(_, c)| *c == ' ').count()..];
            if rest.is_empty() {
                return lines;
            }
        }
    }

    pub fn paint(&self, has_colours: bool) -> String {
        let paint = |(style, text): &(Style, String)| {
            if has_colours { format!("{style}{text}{style:#}") } else { text.clone() }
        };
        self.0.iter().map(paint).collect()
    }
}

/// Aligns cells in columns, those in `figures` to the right. The last column is cut to fit a terminal's `columns`.
pub fn table<const N: usize>(rows: &[[String; N]], figures: &[usize], columns: Option<usize>) -> String {
    let widths: Vec<usize> =
        (0..N - 1).map(|column| rows.iter().map(|row| row[column].width()).max().unwrap_or(0)).collect();
    let line = |row: &[String; N]| {
        let mut line = String::new();
        for (column, (cell, width)) in row.iter().zip(&widths).enumerate() {
            let padding = " ".repeat(width - cell.width());
            line.extend(
                if figures.contains(&column) { [&padding, cell] } else { [cell, &padding] }
                    .map(String::as_str),
            );
            line += "  ";
        }
        let room = columns.map_or(usize::MAX, |columns| columns.saturating_sub(line.width() + 1).max(10));
        (line + &text::fit(&row[N - 1], room)).trim_end().to_owned()
    };
    rows.iter().map(line).collect::<Vec<_>>().join("\n")
}
