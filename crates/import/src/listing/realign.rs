//! sacct does not escape its delimiter, so a job named `a|b` has one cell too many. This finds which cells to join.

use sledger_slurm::{duration, job_id, size, state};

use super::columns::{Columns, Kind};

/// Delimiters inside values, in one row.
pub const MOST_SURPLUS: usize = 1000;

fn fits(kind: Kind, cell: &str) -> bool {
    let cell = cell.trim();
    match kind {
        Kind::Id => {
            cell.starts_with(|first: char| first.is_ascii_digit())
                && (cell.contains('[') || job_id::parse_selector(cell).is_ok())
        }
        Kind::State => state::parse_listed(cell).is_ok(),
        Kind::Time => {
            cell.len() >= 8 && cell.contains(|each: char| each.is_ascii_digit())
                || ["", "Unknown", "None"].contains(&cell)
        }
        _ if cell.is_empty() => true,
        Kind::Number => cell.parse::<u64>().is_ok(),
        Kind::Size => size::parse(cell, size::Unit::One, 1024).is_ok(),
        Kind::Duration => duration::parse_cpu(cell).is_ok(),
        Kind::Exit => state::parse_exit(cell).is_ok(),
        Kind::Word => !cell.contains(' ') || cell.len() < 24,
        Kind::Free | Kind::List => true,
    }
}

/// Whether `pieces`, with commas between, can be the whole of a list in this column.
fn is_whole_list(name: &str, pieces: &[String]) -> bool {
    let count = |mark| pieces.iter().map(|piece| piece.matches(mark).count()).sum::<usize>();
    match name {
        _ if pieces.len() > 1 && pieces.iter().any(String::is_empty) => false,
        _ if name.contains("TRES") => pieces.iter().all(|piece| piece.contains('=') || piece.is_empty()),
        "JobID" | "JobIDRaw" if pieces.len() > 1 => count('[') == 1 && pieces[pieces.len() - 1].ends_with(']'),
        _ => count('=') == 0 && count('[') == count(']'),
    }
}

/// How unlikely it is that a column's value is `pieces` with delimiters between. None if it cannot be.
fn cost(columns: &Columns, place: usize, pieces: &[String], delimiter: &str) -> Option<usize> {
    let (kind, joins) = (columns.kind(place), pieces.len() - 1);
    let name = columns.all[place].map_or("", |column| &column.name);
    match (kind, pieces) {
        (Kind::Free, [first, .., last]) => {
            let each = if ["JobName", "SubmitLine", "Constraints"].contains(&name) { 2 } else { 3 };
            Some(joins * each + 4 * (usize::from(first.is_empty()) + usize::from(last.is_empty())))
        }
        (Kind::List | Kind::Id, [first, ..]) if delimiter == "," => {
            (fits(kind, first) && is_whole_list(name, pieces)).then_some(joins)
        }
        (_, [only]) => fits(kind, only).then_some(0),
        _ => None,
    }
}

#[derive(Clone, Copy)]
struct Way {
    cost: usize,
    /// The surplus cells that the column before took.
    took: usize,
    is_tied: bool,
}

/// One cell for each column, by the likeliest way that leaves every value looking as it should.
pub fn realign(columns: &Columns, cells: Vec<String>, delimiter: &str) -> Result<Vec<String>, String> {
    let (count, surplus) = (columns.all.len(), cells.len() - columns.all.len());
    let too_many = |why: &str| format!("it has {} values for {count} columns, {why}", cells.len());
    if surplus > MOST_SURPLUS {
        return Err(too_many(&format!("more than the limit of {MOST_SURPLUS} over")));
    }
    // The best way to fill the first `place` columns using `used` of the surplus cells.
    let mut ways = vec![vec![None::<Way>; surplus + 1]; count + 1];
    ways[0][0] = Some(Way { cost: 0, took: 0, is_tied: false });
    for place in 0..count {
        let may_join = matches!(columns.kind(place), Kind::Free | Kind::List | Kind::Id);
        for used in 0..=surplus {
            let Some(before) = ways[place][used] else { continue };
            for took in 0..=if may_join { surplus - used } else { 0 } {
                let Some(cost) = cost(columns, place, &cells[place + used..=place + used + took], delimiter) else {
                    continue;
                };
                let way = Way { cost: before.cost + cost, took, is_tied: before.is_tied };
                match &mut ways[place + 1][used + took] {
                    Some(best) if best.cost == way.cost => best.is_tied = true,
                    Some(best) if best.cost < way.cost => {}
                    best => *best = Some(way),
                }
            }
        }
    }
    match ways[count][surplus] {
        None => return Err(too_many("and no way of joining them fits")),
        Some(Way { is_tied: true, .. }) => {
            return Err(too_many(
                "and it is unclear which holds the delimiter: list it again with another --delimiter",
            ));
        }
        Some(_) => {}
    }
    let mut used = surplus;
    let mut joined = vec![String::new(); count];
    for place in (0..count).rev() {
        let took = ways[place + 1][used].map_or(0, |way| way.took);
        used -= took;
        joined[place] = cells[place + used..=place + used + took].join(delimiter);
    }
    Ok(joined)
}
