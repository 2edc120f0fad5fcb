//! The `#SBATCH` lines of a batch script.

#[derive(Debug, PartialEq, Eq)]
pub struct Directive {
    pub line: usize,
    pub words: Vec<String>,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {0} has a quote that is never closed")]
pub struct UnclosedQuote(pub usize);

/// As sbatch does, this reads no further than the first command.
pub fn parse(script: &str) -> Result<Vec<Directive>, UnclosedQuote> {
    let is_preamble = |text: &str| text.trim_start().chars().next().is_none_or(|first| first == '#');
    (1..)
        .zip(script.lines())
        .take_while(|(_, text)| is_preamble(text))
        .filter_map(|(line, text)| Some((line, text.strip_prefix("#SBATCH")?)))
        .map(|(line, options)| Ok(Directive { line, words: shlex::split(options).ok_or(UnclosedQuote(line))? }))
        .collect()
}
