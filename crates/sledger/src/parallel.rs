//! Writing a long answer on several cores, in order and in little memory.

use std::io::{self, Write};
use std::sync::{Condvar, Mutex, MutexGuard};

use anyhow::Result;

/// A thread with more than this to write waits for its turn.
const MOST_HELD: usize = 2 << 20;

struct Turn {
    /// The number of the page that may be written. None once one has failed.
    page: Option<usize>,
    /// Until a page has had any bytes: what goes before the first, and how many of them to leave out.
    opening: Option<(Vec<u8>, usize)>,
}

struct Turns {
    turn: Mutex<Turn>,
    passed: Condvar,
}

/// One page's share of standard output.
pub struct Output<'a> {
    turns: &'a Turns,
    page: usize,
    held: Vec<u8>,
}

impl<'a> Output<'a> {
    fn wait(&self) -> MutexGuard<'a, Turn> {
        let turn = self.turns.turn.lock().expect("a panic ends the program");
        let is_anothers = |turn: &mut Turn| turn.page.is_some_and(|page| page != self.page);
        self.turns.passed.wait_while(turn, is_anothers).expect("a panic ends the program")
    }

    /// Returns whether to go on. Only the first failure is reported.
    fn finish(&mut self, rendered: Result<()>) -> Result<bool> {
        let written = rendered.and_then(|()| Ok(self.flush()?));
        let mut turn = self.wait();
        let is_first_to_know = turn.page.is_some();
        turn.page = turn.page.filter(|_| written.is_ok()).map(|page| page + 1);
        self.turns.passed.notify_all();
        if is_first_to_know { written.map(|()| true) } else { Ok(false) }
    }
}

impl Write for Output<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.write_all(bytes).map(|()| bytes.len())
    }

    #[inline]
    fn write_all(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.held.extend_from_slice(bytes);
        if self.held.len() > MOST_HELD { self.flush() } else { Ok(()) }
    }

    fn flush(&mut self) -> io::Result<()> {
        let mut turn = self.wait();
        turn.page.ok_or(io::ErrorKind::Interrupted)?;
        if !self.held.is_empty() {
            // In one write, which wakes the reader of a pipe once.
            if let Some((header, prefix)) = turn.opening.take() {
                self.held.splice(..prefix, header);
            }
            io::stdout().write_all(&self.held)?;
            self.held.clear();
        }
        Ok(())
    }
}

/// Writes `header`, and then what `render` makes of each page, less `prefix` at the very start. Returns whether it made
/// anything.
pub fn write_in_order<P>(
    pages: impl Iterator<Item = Result<P>> + Send,
    header: &[u8],
    prefix: &str,
    render: impl Fn(P, &mut Output) -> Result<()> + Sync,
) -> Result<bool> {
    let turns = Turns {
        turn: Mutex::new(Turn { page: Some(0), opening: Some((header.to_vec(), prefix.len())) }),
        passed: Condvar::new(),
    };
    let pages = Mutex::new(pages.enumerate());
    let work = |on_page: &mut dyn FnMut(usize)| {
        let mut out = Output { turns: &turns, page: 0, held: Vec::new() };
        loop {
            let next = pages.lock().expect("a panic ends the program").next();
            let Some((number, page)) = next else { return anyhow::Ok(()) };
            on_page(number);
            out.page = number;
            let rendered = page.and_then(|page| render(page, &mut out));
            if !out.finish(rendered)? {
                return Ok(());
            }
        }
    };
    std::thread::scope(|scope| {
        let mut helpers = Vec::new();
        // Most answers are one page, and are done before a thread could start.
        let own = work(&mut |number| {
            if number == 1 {
                // At a limit on processes, fewer threads do the work.
                let start = |_| std::thread::Builder::new().spawn_scoped(scope, || work(&mut |_| {})).ok();
                helpers.extend((1..sledger_ledger::threads_for_an_answer()).filter_map(start));
            }
        });
        helpers.into_iter().map(|helper| helper.join().expect("a panic ends the program")).fold(own, Result::and)
    })?;
    let unwritten = turns.turn.into_inner().expect("a panic ends the program").opening;
    unwritten.iter().try_for_each(|(header, _)| io::stdout().write_all(header))?;
    io::stdout().flush()?;
    Ok(unwritten.is_none())
}
