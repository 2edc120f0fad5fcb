//! A table for people, as wide as their terminal allows.

use std::io::{BufWriter, Write};

use anyhow::Result;
use sledger_slurm::moment::Clock;
use unicode_width::UnicodeWidthStr;

use super::{Column, Sheet, Tone, Unit};
use crate::human::{clipped, printable};

const GAP: usize = 2;
const ABSENT: &str = "-";

/// Where room is short, text is cut to the first of these before any column goes, and to the second after.
const TEXT_WIDTHS: [usize; 2] = [18, 6];

#[derive(Clone)]
pub struct Screen {
    pub width: Option<usize>,
    pub has_colour: bool,
    pub clock: Clock,
}

impl Screen {
    pub fn table<'r, T: 'r>(&self, columns: &[Column<T>], rows: impl IntoIterator<Item = &'r T>) -> String {
        let (mut cells, mut text) = (Cells::new(self, columns), Vec::new());
        rows.into_iter().for_each(|row| cells.push(row));
        cells.write(&mut text).expect("writing to memory cannot fail");
        String::from_utf8_lossy(&text).into()
    }

    /// Broken between words, with each line after the first indented as it is.
    pub fn paragraph(&self, indent: &str, text: &str) -> String {
        let (room, text) = (self.width.unwrap_or(usize::MAX).saturating_sub(indent.width()), printable(text));
        let mut lines: Vec<String> = Vec::new();
        for word in text.split(' ') {
            match lines.last_mut().filter(|line| line.width() + 1 + word.width() <= room) {
                Some(line) => line.extend([" ", word]),
                None => lines.push(word.to_owned()),
            }
        }
        lines.iter().map(|line| format!("{indent}{line}\n")).collect()
    }
}

struct Shown<'a, T> {
    column: &'a Column<T>,
    /// Each cell on a line, since a long table has millions.
    lines: String,
    tones: Vec<Tone>,
    width: usize,
    is_empty: bool,
}

impl<T> Shown<'_, T> {
    /// Where other text is cut to `least`. Only an id that lists an array's tasks is longer than 18.
    fn least_width(&self, least: usize) -> usize {
        match self.column.key {
            "id" | "job" | "period" => TEXT_WIDTHS[0],
            "state" => least.max("COMPLETED".len()),
            _ if self.column.unit == Unit::Text => least,
            _ => self.width,
        }
    }
}

struct Cells<'a, T> {
    screen: &'a Screen,
    shown: Vec<Shown<'a, T>>,
}

impl<'a, T> Cells<'a, T> {
    fn new(screen: &'a Screen, columns: &'a [Column<T>]) -> Self {
        let shown = |column: &'a Column<T>| {
            let (lines, width) = (format!("{}\n", column.heading), column.heading.width());
            Shown { column, lines, tones: vec![Tone::Plain], width, is_empty: true }
        };
        Self { screen, shown: columns.iter().filter(|column| !column.heading.is_empty()).map(shown).collect() }
    }

    fn push(&mut self, row: &T) {
        for shown in &mut self.shown {
            let words = shown.column.words(row, &self.screen.clock);
            shown.is_empty &= words.as_ref().is_none_or(|(words, _)| words == "0");
            let (words, tone) = words.unwrap_or((ABSENT.into(), Tone::Plain));
            let words = printable(&words);
            shown.width = shown.width.max(words.width());
            shown.lines.extend([&words, "\n"]);
            shown.tones.push(tone);
        }
    }

    fn excess(&self) -> usize {
        let width = self.shown.iter().map(|shown| shown.width + GAP).sum::<usize>().saturating_sub(GAP);
        width.saturating_sub(self.screen.width.unwrap_or(usize::MAX))
    }

    fn narrow_text_to(&mut self, least: usize) {
        while let excess @ 1.. = self.excess() {
            let wide = self.shown.iter_mut().filter(|shown| shown.width > shown.least_width(least));
            let Some(widest) = wide.max_by_key(|shown| shown.width) else { return };
            widest.width = (widest.width - excess.div_ceil(4).min(widest.width)).max(widest.least_width(least));
        }
    }

    fn fit(&mut self) {
        self.shown.retain(|shown| !shown.is_empty || shown.column.rank == 0);
        self.narrow_text_to(TEXT_WIDTHS[0]);
        while self.excess() > 0 {
            let spare = self.shown.iter().enumerate().filter(|(_, shown)| shown.column.rank > 0);
            let Some((index, _)) = spare.max_by_key(|(_, shown)| shown.column.rank) else { break };
            self.shown.remove(index);
        }
        self.narrow_text_to(TEXT_WIDTHS[1]);
    }

    /// With no rows there is no table.
    fn write(mut self, out: &mut dyn Write) -> std::io::Result<()> {
        let Some(rows @ 2..) = self.shown.first().map(|shown| shown.tones.len()) else { return Ok(()) };
        self.fit();
        let (mut cells, mut line) =
            (self.shown.iter().map(|shown| shown.lines.lines()).collect::<Vec<_>>(), String::new());
        for row in 0..rows {
            line.clear();
            for (shown, cells) in self.shown.iter().zip(&mut cells) {
                let cell = cells.next().unwrap_or_default();
                let cut = (cell.width() > shown.width).then(|| clipped(cell, shown.width));
                let cell = cut.as_deref().unwrap_or(cell);
                let (spare, is_text) = (shown.width.saturating_sub(cell.width()), shown.column.unit == Unit::Text);
                let colour = match (row, shown.tones[row]) {
                    (0, _) => Some("\x1b[1m"),
                    (_, Tone::Bad) => Some("\x1b[31m"),
                    (_, Tone::Poor) => Some("\x1b[33m"),
                    (_, Tone::Plain) => None,
                };
                let (on, off) = colour.filter(|_| self.screen.has_colour).map_or(("", ""), |on| (on, "\x1b[0m"));
                line.extend(std::iter::repeat_n(' ', if is_text { 0 } else { spare }));
                line.extend([on, cell, off]);
                line.extend(std::iter::repeat_n(' ', GAP + if is_text { spare } else { 0 }));
            }
            writeln!(out, "{}", line.trim_end())?;
        }
        out.flush()
    }
}

pub struct Table<'a, T> {
    cells: Cells<'a, T>,
    out: Box<dyn Write + Send>,
}

impl<'a, T> Table<'a, T> {
    pub fn new(screen: &'a Screen, columns: &'a [Column<T>], out: Box<dyn Write + Send>) -> Self {
        Self { cells: Cells::new(screen, columns), out }
    }
}

impl<T> Sheet<T> for Table<'_, T> {
    fn push(&mut self, row: &T) -> Result<()> {
        self.cells.push(row);
        Ok(())
    }

    fn finish(self: Box<Self>) -> Result<()> {
        Ok(self.cells.write(&mut BufWriter::with_capacity(1 << 16, self.out))?)
    }
}
