//! File name patterns such as `slurm-%A_%3a.out`.

use sledger_model::{Job, PartOf, StepId};

use crate::codes::NO_VALUE;

const WIDEST_NUMBER: usize = 10;

/// The file of one task of a step that runs on one node.
pub fn expand(pattern: &str, job: &Job, step: StepId, rank: u32) -> String {
    expand_with(pattern, job, step, rank, |_| None)
}

/// `own` may give the text for any symbol.
pub fn expand_with(pattern: &str, job: &Job, step: StepId, rank: u32, own: impl Fn(char) -> Option<String>) -> String {
    // A backslash switches all replacement off.
    if pattern.contains('\\') {
        return pattern.replace('\\', "");
    }
    let (array, task) = match job.part_of {
        Some(PartOf::Array { array, task }) => (array, task),
        _ => (job.id, NO_VALUE),
    };
    let mut name = String::new();
    let mut rest = pattern;
    while let Some((before, after)) = rest.split_once('%') {
        name.push_str(before);
        let symbol = after.trim_start_matches(|character: char| character.is_ascii_digit());
        let width = after[..after.len() - symbol.len()].parse().unwrap_or(0).min(WIDEST_NUMBER);
        let padded = |number: u32| format!("{number:0width$}");
        let replacement = match (symbol.chars().next(), step) {
            (Some(symbol), _) if let Some(text) = own(symbol) => text,
            (Some('%'), _) => "%".to_owned(),
            (Some('A'), _) => padded(array.0),
            (Some('a'), _) => padded(task),
            (Some('b'), _) => padded(task % 10),
            (Some('J'), StepId::Numbered(number)) => format!("{}.{number}", padded(job.id.0)),
            (Some('j' | 'J'), _) => padded(job.id.0),
            (Some('s'), StepId::Numbered(number)) => padded(number),
            (Some('s'), _) => step.to_string(),
            (Some('n'), _) => padded(0),
            (Some('t'), _) => padded(rank),
            (Some('N'), _) => job.nodes.to_string(),
            (Some('u'), _) => job.user.to_string(),
            (Some('x'), _) => job.name.to_string(),
            _ => {
                name.push('%');
                rest = after;
                continue;
            }
        };
        name.push_str(&replacement);
        rest = &symbol[1..];
    }
    name + rest
}
