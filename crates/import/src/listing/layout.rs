//! How the lines of a listing divide into cells.

use super::Options;
use super::columns::{self, Columns};

/// Tried on a listing with no header. The longer ones are those of programs that call sacct.
const USUAL_DELIMITERS: [&str; 9] = ["^|^", ";|;", "|#", "|", "\x1f", "\x1e", "\t", ";", ","];

#[derive(Clone, Debug, PartialEq)]
pub enum Division {
    /// `trailing` if the last cell ends with the delimiter too.
    Delimited { delimiter: String, trailing: bool },
    /// Each column's width in bytes.
    Aligned(Vec<usize>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Layout {
    pub columns: Columns,
    pub division: Division,
}

/// The line under an aligned header.
pub fn is_rule(line: &[u8]) -> bool {
    line.starts_with(b"--") && line.iter().all(|byte| matches!(byte, b'-' | b' '))
}

/// A spreadsheet puts a cell in quotes if it has to, and doubles the quotes in it.
fn unquote<'a>(text: &'a str, delimiter: &str) -> Option<(String, Option<&'a str>)> {
    let mut rest = text.strip_prefix('"')?;
    let mut cell = String::new();
    loop {
        let piece;
        (piece, rest) = rest.split_once('"')?;
        cell.push_str(piece);
        match rest.strip_prefix('"') {
            Some(after) => (rest, _) = (after, cell.push('"')),
            None if rest.is_empty() => return Some((cell, None)),
            None => return Some((cell, Some(rest.strip_prefix(delimiter)?))),
        }
    }
}

impl Division {
    pub fn cells(&self, line: &[u8]) -> Vec<String> {
        match self {
            Self::Delimited { delimiter, trailing } => {
                let line = sledger_slurm::decode(line);
                let mut rest = Some(line.strip_suffix(delimiter.as_str()).filter(|_| *trailing).unwrap_or(&line));
                let next = || {
                    let text = rest?;
                    let plain = || {
                        text.split_once(delimiter.as_str())
                            .map_or((text.to_owned(), None), |(cell, rest)| (cell.to_owned(), Some(rest)))
                    };
                    let cell;
                    (cell, rest) = unquote(text, delimiter).unwrap_or_else(plain);
                    Some(cell)
                };
                std::iter::from_fn(next).collect()
            }
            Self::Aligned(widths) => {
                let mut rest = line;
                let cell = |width: &usize| {
                    // A long number pushes the rest of its line to the right.
                    let width = (*width).min(rest.len());
                    let end =
                        rest[width..].iter().position(|byte| *byte == b' ').map_or(rest.len(), |over| width + over);
                    let cell = rest[..end].trim_ascii();
                    rest = rest.get(end + 1..).unwrap_or_default();
                    // sacct may cut in the middle of a character.
                    if cell.ends_with(b"+") {
                        String::from_utf8_lossy(cell).replace('\u{fffd}', "")
                    } else {
                        sledger_slurm::decode(cell).into_owned()
                    }
                };
                widths.iter().map(cell).collect()
            }
        }
    }
}

impl Layout {
    fn of_headings(division: Division, header: &[u8]) -> Option<Self> {
        let is_cut = |place: usize, heading: &str| matches!(&division, Division::Aligned(widths) if widths[place] == heading.len());
        let all: Vec<_> = division
            .cells(header)
            .iter()
            .enumerate()
            .map(|(place, heading)| columns::find(heading.trim(), is_cut(place, heading)))
            .collect();
        let (known, columns) = (all.iter().flatten().count(), Columns::new(all));
        (known * 2 > columns.all.len() && (known > 1 || columns.has_id())).then_some(Self { columns, division })
    }

    /// If `line` is a header with delimiters.
    pub fn of_header(line: &[u8], options: &Options) -> Option<Self> {
        let text = sledger_slurm::decode(line);
        let is_of_name = |character: char| character.is_alphanumeric() || character == '"' || character == '_';
        let with = |delimiter: &str| {
            let division = Division::Delimited { delimiter: delimiter.to_owned(), trailing: text.ends_with(delimiter) };
            Self::of_headings(division, line)
        };
        if let Some(delimiter) = &options.delimiter {
            return with(delimiter);
        }
        // Whatever stands between the names. One column alone has none.
        let mut between = text.split(is_of_name).map(|gap| gap.trim_matches(' ')).filter(|gap| !gap.is_empty()).take(3);
        let found = between.find_map(|gap| with(gap).or_else(|| with(gap.get(..1)?)));
        found.or_else(|| with("|")).or_else(|| with(" ").filter(|_| !text.contains("  ")))
    }

    pub fn of_aligned_header(header: &[u8], rule: &[u8]) -> Option<Self> {
        Self::of_headings(
            Division::Aligned(rule.trim_ascii_end().split(|byte| *byte == b' ').map(<[u8]>::len).collect()),
            header,
        )
    }

    /// From the columns that the user named, and the first line.
    pub fn without_header(line: &[u8], options: &Options) -> Self {
        let columns = Columns::new(options.columns.iter().map(|(name, _)| columns::find(name, false)).collect());
        let text = sledger_slurm::decode(line);
        let count = columns.all.len();
        let found =
            USUAL_DELIMITERS.into_iter().find(|delimiter| text.matches(delimiter).count() >= (count - 1).max(1));
        let division = match options.delimiter.as_deref().or(found).or(text.contains('|').then_some("|")) {
            Some(delimiter) => Division::Delimited {
                delimiter: delimiter.to_owned(),
                trailing: text.ends_with(delimiter) && text.matches(delimiter).count() >= count,
            },
            None => Division::Aligned(options.columns.iter().map(|(_, width)| *width).collect()),
        };
        Self { columns, division }
    }
}
