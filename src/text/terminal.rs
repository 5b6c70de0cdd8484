//! What a terminal's output would leave in its scrollback, as plain text.

/// How far one escape sequence may move the cursor to the right.
const WIDEST_JUMP: usize = 500;

/// Drops escape codes and collapses redrawn lines, such as progress bars, to their last state.
pub fn clean(output: &[u8]) -> String {
    let mut page = Page { lines: vec![Vec::new()], row: 0, column: 0 };
    vte::Parser::new().advance(&mut page, output);
    let lines: Vec<String> = page.lines.iter().map(String::from_iter).collect();
    lines.join("\n")
}

/// The text printed so far. Unlike a screen, a page has no width: a long line stays one line, and a tab stays
/// a tab.
struct Page {
    lines: Vec<Vec<char>>,
    row: usize,
    column: usize,
}

impl Page {
    fn new_line(&mut self) {
        self.row += 1;
        self.column = 0;
        if self.row == self.lines.len() {
            self.lines.push(Vec::new());
        }
    }
}

impl vte::Perform for Page {
    fn print(&mut self, c: char) {
        let line = &mut self.lines[self.row];
        if line.len() <= self.column {
            line.resize(self.column + 1, ' ');
        }
        line[self.column] = c;
        self.column += 1;
    }

    fn execute(&mut self, byte: u8) {
        match byte {
            b'\n' => self.new_line(),
            b'\r' => self.column = 0,
            b'\t' => self.print('\t'),
            0x08 => self.column = self.column.saturating_sub(1),
            _ => {}
        }
    }

    fn csi_dispatch(&mut self, params: &vte::Params, _: &[u8], _: bool, action: char) {
        let mode = params.iter().next().map_or(0, |param| usize::from(param[0]));
        let distance = mode.clamp(1, WIDEST_JUMP);
        match action {
            'A' => self.row = self.row.saturating_sub(distance),
            'B' => self.row = (self.row + distance).min(self.lines.len() - 1),
            'C' => self.column += distance,
            'D' => self.column = self.column.saturating_sub(distance),
            'F' => (self.row, self.column) = (self.row.saturating_sub(distance), 0),
            'G' => self.column = distance - 1,
            'H' | 'f' if !self.lines[self.row].is_empty() => self.new_line(),
            'J' if mode == 0 => {
                self.lines.truncate(self.row + 1);
                self.lines[self.row].truncate(self.column);
            }
            'K' => self.lines[self.row].truncate(if mode == 0 { self.column } else { 0 }),
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::clean;

    #[test]
    fn only_what_a_person_would_see_is_left() {
        for (output, seen) in [
            ("\x1b[31mred\x1b[0m\r\n\x1b]0;title\x07a\tb", "red\na\tb"),
            ("10%\r50%\r100%\r\ndone", "100%\ndone"),
            ("downloading\r\x1b[Kok", "ok"),
            ("a 1%\r\nb 1%\r\n\x1b[2Aa 99%\r\nb 99%\r\n", "a 99%\nb 99%\n"),
            ("-\x08\\\x08|", "|"),
        ] {
            assert_eq!(clean(output.as_bytes()), seen);
        }
    }
}
