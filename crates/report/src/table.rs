//! Lines of cells, as Slurm's commands lay them out. Widths count bytes, as theirs do.

pub const WIDEST_COLUMN: i32 = 65_535;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0:?} needs a width from -{WIDEST_COLUMN} to {WIDEST_COLUMN} after the %")]
pub struct BadWidth(String);

/// Negative to align left, 0 to neither pad nor cut.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Width(pub i32);

impl Width {
    /// Splits `JobName%30`.
    pub fn split(item: &str) -> Result<(&str, Option<Self>), BadWidth> {
        let Some((name, width)) = item.split_once('%') else { return Ok((item, None)) };
        let width = width.parse().ok().filter(|width| (-WIDEST_COLUMN..=WIDEST_COLUMN).contains(width));
        Ok((name, Some(Self(width.ok_or_else(|| BadWidth(item.to_owned()))?))))
    }

    pub fn bytes(self) -> usize {
        self.0.unsigned_abs() as usize
    }
}

/// Whether `typed` is `name`, or its first `least` letters or more, in any letter case.
pub fn abbreviates(typed: &str, name: &str, least: usize) -> bool {
    typed.len() >= least && name.get(..typed.len()).is_some_and(|start| start.eq_ignore_ascii_case(typed))
}

/// What becomes of a value that is wider than its column.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Overflow {
    /// `CANCELLED+`
    Plus,
    Cut,
    /// `####`
    Hashes,
    Spill,
}

#[derive(Clone, Debug)]
pub enum Layout {
    Fixed,
    Delimited { delimiter: String, trailing: bool },
}

impl Layout {
    /// By the options `-p` and `-P`.
    pub fn chosen(parsable: bool, parsable2: bool, delimiter: &str) -> Self {
        match parsable || parsable2 {
            true => Self::Delimited { delimiter: delimiter.to_owned(), trailing: parsable },
            false => Self::Fixed,
        }
    }
}

#[derive(Clone, Debug)]
pub struct Table {
    pub layout: Layout,
    pub has_header: bool,
    /// Spells out control characters.
    pub to_terminal: bool,
}

impl Table {
    pub fn write_header<'a>(&self, out: &mut Vec<u8>, columns: impl Iterator<Item = (&'a str, Width)> + Clone) {
        if !self.has_header {
            return;
        }
        columns.clone().for_each(|(name, width)| self.write_cell(out, name, width, Overflow::Cut));
        self.end_line(out);
        if matches!(self.layout, Layout::Fixed) {
            for (name, width) in columns {
                out.resize(out.len() + if width.0 == 0 { name.len() } else { width.bytes() }, b'-');
                out.push(b' ');
            }
            self.end_line(out);
        }
    }

    #[inline]
    pub fn write_cell(&self, out: &mut Vec<u8>, text: &str, width: Width, overflow: Overflow) {
        if self.to_terminal {
            self.write_bytes(out, crate::printable(text).as_bytes(), width, overflow);
        } else {
            self.write_bytes(out, text.as_bytes(), width, overflow);
        }
    }

    #[inline]
    fn write_bytes(&self, out: &mut Vec<u8>, text: &[u8], width: Width, overflow: Overflow) {
        if let Layout::Delimited { delimiter, .. } = &self.layout {
            out.extend_from_slice(text);
            return match delimiter.as_bytes() {
                [byte] => out.push(*byte),
                bytes => out.extend_from_slice(bytes),
            };
        }
        let (start, room) = (out.len(), width.bytes());
        if text.len() > room && (room == 0 || overflow == Overflow::Spill) {
            out.extend_from_slice(text);
            return out.push(b' ');
        }
        out.resize(start + room + 1, b' ');
        let cell = &mut out[start..start + room];
        match (room.checked_sub(text.len()), overflow) {
            (Some(spare), _) if width.0 > 0 => cell[spare..].copy_from_slice(text),
            (Some(_), _) => cell[..text.len()].copy_from_slice(text),
            (None, Overflow::Hashes) => cell.fill(b'#'),
            (None, _) => {
                cell.copy_from_slice(&text[..room]);
                if overflow == Overflow::Plus {
                    cell[room - 1] = b'+';
                }
            }
        }
    }

    /// Set if a cell is no more than its text and this character, so that cells can be written in one piece.
    pub fn plain_separator(&self) -> Option<char> {
        let Layout::Delimited { delimiter, .. } = &self.layout else { return None };
        delimiter.parse().ok().filter(|_| !self.to_terminal)
    }

    /// After at least one cell.
    pub fn end_line(&self, out: &mut Vec<u8>) {
        if let Layout::Delimited { delimiter, trailing: false } = &self.layout {
            out.truncate(out.len() - delimiter.len());
        }
        out.push(b'\n');
    }
}
