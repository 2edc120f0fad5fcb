//! The words, quoted strings and comments of an SQL dump, read in one pass through a fixed buffer.

use std::io::{ErrorKind, Read};
use std::ops::Range;

use crate::{Error, Result};

const BUFFER: usize = 256 << 10;

/// The longest row or name. Slurm's largest value, a batch script, is 4 MiB by default.
pub const LONGEST_ROW: usize = 128 << 20;

pub struct Lexer<R> {
    input: R,
    buffer: Box<[u8]>,
    position: usize,
    filled: usize,
    /// Line breaks before `counted`.
    lines: u64,
    counted: usize,
    /// What the comments at the top and the bottom say: that a dump program began the file, and that it finished.
    pub announced: bool,
    pub completed: bool,
}

impl<R: Read> Lexer<R> {
    pub fn new(input: R) -> Self {
        let buffer = vec![0; BUFFER].into();
        Self { input, buffer, position: 0, filled: 0, lines: 0, counted: 0, announced: false, completed: false }
    }

    pub fn line(&mut self) -> u64 {
        self.lines += memchr::memchr_iter(b'\n', &self.buffer[self.counted..self.position]).count() as u64;
        self.counted = self.position;
        self.lines + 1
    }

    pub fn error(&mut self, cause: impl Into<String>) -> Error {
        Error::Malformed { line: self.line(), cause: cause.into() }
    }

    #[cold]
    pub fn truncated(&mut self) -> Error {
        self.error("the dump is cut off in the middle of a statement")
    }

    #[cold]
    fn too_long(&mut self) -> Error {
        self.error(format!("a row is longer than the limit of {} MiB", LONGEST_ROW >> 20))
    }

    #[cold]
    fn refill(&mut self) -> Result<()> {
        self.line();
        (self.position, self.counted, self.filled) = (0, 0, 0);
        loop {
            match self.input.read(&mut self.buffer) {
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) => return Err(self.error(error.to_string())),
                Ok(count) => {
                    self.filled = count;
                    return Ok(());
                }
            }
        }
    }

    /// Empty only at the end.
    #[inline(always)]
    fn available(&mut self) -> Result<&[u8]> {
        if self.position == self.filled {
            self.refill()?;
        }
        Ok(&self.buffer[self.position..self.filled])
    }

    #[inline(always)]
    pub fn peek(&mut self) -> Result<Option<u8>> {
        Ok(self.available()?.first().copied())
    }

    /// The next byte of a statement that is under way.
    #[inline(always)]
    pub fn take(&mut self) -> Result<u8> {
        let Some(byte) = self.peek()? else { return Err(self.truncated()) };
        self.position += 1;
        Ok(byte)
    }

    #[inline(always)]
    fn accept(&mut self, wanted: u8) -> Result<bool> {
        let found = self.peek()? == Some(wanted);
        self.position += usize::from(found);
        Ok(found)
    }

    /// Copies bytes until `find` finds one to stop at, or the input ends.
    #[inline(always)]
    fn copy_until(&mut self, out: &mut Vec<u8>, find: impl Fn(&[u8]) -> Option<usize>) -> Result<()> {
        loop {
            let available = self.available()?;
            let stop = find(available);
            let length = stop.unwrap_or(available.len());
            out.extend_from_slice(&available[..length]);
            self.position += length;
            if out.len() > LONGEST_ROW {
                return Err(self.too_long());
            }
            if stop.is_some() || length == 0 {
                return Ok(());
            }
        }
    }

    pub fn rest_of_line(&mut self) -> Result<Vec<u8>> {
        let mut line = Vec::new();
        self.copy_until(&mut line, |bytes| memchr::memchr(b'\n', bytes))?;
        self.accept(b'\n')?;
        Ok(line)
    }

    #[inline(always)]
    pub fn skip_space(&mut self) -> Result<Option<u8>> {
        loop {
            match self.peek()? {
                Some(byte) if byte.is_ascii_whitespace() => self.position += 1,
                next => return Ok(next),
            }
        }
    }

    /// Skips space and comments, and a minus or slash that starts none: outside rows, nothing that matters has one.
    pub fn skip_filler(&mut self) -> Result<Option<u8>> {
        loop {
            let next = self.skip_space()?;
            if !matches!(next, Some(b'-' | b'/')) {
                return Ok(next);
            }
            match (self.take()?, self.peek()?) {
                (b'-', Some(b'-')) => {
                    let comment = self.rest_of_line()?;
                    self.announced |= comment.starts_with(b"- MariaDB dump") || comment.starts_with(b"- MySQL dump");
                    self.completed |= comment.starts_with(b"- Dump completed");
                }
                (b'/', Some(b'*')) => {
                    self.take()?;
                    while !(self.take()? == b'*' && self.accept(b'/')?) {}
                }
                _ => {}
            }
        }
    }

    /// A shortcut through most of a row: the whole numbers and the strings with no escapes that come next, for as long as
    /// each is followed at once by a comma. Returns their text, and tells `each` where in it they are.
    #[inline]
    pub fn plain_values(&mut self, mut each: impl FnMut(Range<usize>)) -> &[u8] {
        let (text, mut done) = (&self.buffer[self.position..self.filled], 0);
        let find = |start: usize| match &text[start..] {
            [b'\'', content @ ..] => {
                let length = memchr::memchr2(b'\'', b'\\', content)?;
                content[length..].starts_with(b"',").then(|| (start + 1..start + 1 + length, length + 3))
            }
            digits => {
                let length = digits.iter().position(|byte| !byte.is_ascii_digit())?;
                (digits[length] == b',').then(|| (start..start + length, length + 1))
            }
        };
        while let Some((value, length)) = find(done) {
            each(value);
            done += length;
        }
        self.position += done;
        &text[..done]
    }

    /// A keyword, a bare name or a number. Empty if something else comes next.
    #[inline(always)]
    pub fn word(&mut self, out: &mut Vec<u8>) -> Result<()> {
        const ENDS_WORD: [bool; 256] = {
            let (mut table, mut byte) = ([false; 256], 0);
            while byte < 128u8 {
                table[byte as usize] = byte <= b' ' || matches!(byte, b',' | b'(' | b')' | b';' | b'\'' | b'"' | b'`');
                byte += 1;
            }
            table
        };
        self.copy_until(out, |bytes| bytes.iter().position(|byte| ENDS_WORD[usize::from(*byte)]))
    }

    /// The content of the string or name whose opening quote is next.
    #[inline(always)]
    pub fn quoted(&mut self, out: &mut Vec<u8>) -> Result<()> {
        let quote = self.take()?;
        let escape = if quote == b'`' { quote } else { b'\\' };
        loop {
            self.copy_until(out, |bytes| memchr::memchr2(quote, escape, bytes))?;
            if self.take()? != quote {
                out.push(unescaped(self.take()?));
            } else if self.accept(quote)? {
                out.push(quote);
            } else {
                return Ok(());
            }
        }
    }
}

fn unescaped(byte: u8) -> u8 {
    match byte {
        b'0' => 0,
        b'b' => 8,
        b'n' => b'\n',
        b'r' => b'\r',
        b't' => b'\t',
        b'Z' => 26,
        other => other,
    }
}
