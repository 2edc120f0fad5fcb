//! Reads what mysqldump or mariadb-dump wrote of a slurmdbd database.

mod lexer;

use std::collections::HashMap;
use std::io::Read;
use std::sync::mpsc::{SyncSender, sync_channel};

use lexer::Lexer;

use crate::slurmdbd::{Names, Rows, Tables, no_jobs};
use crate::{Error, History, Result};

/// The other statements that dump programs write.
const HARMLESS: [&str; 13] =
    ["SET", "DROP", "LOCK", "UNLOCK", "USE", "ALTER", "START", "BEGIN", "COMMIT", "FLUSH", "CHANGE", "STOP", "SELECT"];

/// What starts a line of CREATE TABLE that is not a column.
const CONSTRAINTS: [&str; 7] = ["PRIMARY", "UNIQUE", "KEY", "CONSTRAINT", "FULLTEXT", "SPATIAL", "CHECK"];

/// MySQL's own limit.
const MOST_COLUMNS: usize = 4096;

/// Rows go from one thread to the other in lots of about this many bytes.
const A_LOT: usize = 128 << 10;

enum Message {
    /// The rows that follow belong to it.
    Table { name: String, columns: Vec<String> },
    /// With the line of each.
    Rows(Rows, Vec<u64>),
}

/// `name` says where rejected rows came from. One thread splits the text while this one makes records of it.
pub fn read(input: impl Read + Send, name: &str) -> Result<History> {
    let (sender, messages) = sync_channel(16);
    std::thread::scope(|scope| {
        let splitter = scope.spawn(|| Reader { lexer: Lexer::new(input), columns: HashMap::new(), sender }.read());
        let mut tables = Tables::new(Names::default())?;
        let mut table = None;
        for message in messages {
            match (message, &table) {
                (Message::Table { name, columns }, _) => table = tables.open(&name, columns)?,
                (Message::Rows(rows, lines), Some(table)) => {
                    rows.iter()
                        .zip(lines)
                        .try_for_each(|(row, line)| tables.add(table, &row, || format!("{name}, line {line}")))?;
                }
                (Message::Rows(..), None) => {}
            }
        }
        splitter.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
        if tables.has_jobs() { tables.finish() } else { Err(no_jobs()) }
    })
}

enum Token {
    Word(String),
    Quoted(String),
    Mark(u8),
}

impl Token {
    fn is(&self, keyword: &str) -> bool {
        matches!(self, Self::Word(word) if word.eq_ignore_ascii_case(keyword))
    }
}

struct Reader<R> {
    lexer: Lexer<R>,
    columns: HashMap<String, Vec<String>>,
    sender: SyncSender<Message>,
}

impl<R: Read> Reader<R> {
    fn read(mut self) -> Result<()> {
        self.statements()?;
        // Tables come in the order of their names, so without comments a missing table is the only sign of a cut.
        let lacks_last_table = !self.columns.contains_key("user_table") && !self.columns.is_empty();
        if !self.lexer.completed && (self.lexer.announced || lacks_last_table) {
            return Err(self.lexer.error("the dump is cut off: it ends with no \"Dump completed\" line"));
        }
        Ok(())
    }

    /// Fails if the other thread has, and its error is the one that is reported.
    fn send(&self, message: Message) -> Result<()> {
        self.sender.send(message).map_err(|_| Error::Io(std::io::ErrorKind::Interrupted.into()))
    }

    fn token(&mut self) -> Result<Token> {
        let mut bytes = Vec::new();
        if matches!(self.lexer.skip_filler()?, Some(b'\'' | b'"' | b'`')) {
            self.lexer.quoted(&mut bytes)?;
            return Ok(Token::Quoted(sledger_slurm::decode(&bytes).into_owned()));
        }
        self.lexer.word(&mut bytes)?;
        Ok(if bytes.is_empty() {
            Token::Mark(self.lexer.take()?)
        } else {
            Token::Word(sledger_slurm::decode(&bytes).into_owned())
        })
    }

    fn statements(&mut self) -> Result<()> {
        while self.lexer.skip_filler()?.is_some() {
            match self.token()? {
                Token::Mark(b';') => {}
                // Saved with 2>&1. An error in the middle shows all the same, as a dump with no end.
                first if first.is("mysqldump:") || first.is("mariadb-dump:") || first.is("Warning:") => {
                    drop(self.lexer.rest_of_line()?)
                }
                first if first.is("CREATE") => self.create()?,
                first if first.is("INSERT") || first.is("REPLACE") => self.insert()?,
                first if first.is("DELIMITER") => self.skip_routines()?,
                first if HARMLESS.iter().any(|keyword| first.is(keyword)) => self.skip_statement()?,
                Token::Word(text) | Token::Quoted(text) => return Err(self.unexpected(&text, "an SQL statement")),
                Token::Mark(mark) => return Err(self.unexpected(&char::from(mark).to_string(), "an SQL statement")),
            }
        }
        Ok(())
    }

    fn unexpected(&mut self, found: &str, expected: &'static str) -> Error {
        self.lexer.error(sledger_slurm::Invalid::new(found, expected).to_string())
    }

    fn skip_statement(&mut self) -> Result<()> {
        while !matches!(self.token()?, Token::Mark(b';')) {}
        Ok(())
    }

    /// Stored procedures stand between `DELIMITER ;;` and `DELIMITER ;`.
    fn skip_routines(&mut self) -> Result<()> {
        while self.lexer.rest_of_line()?.trim_ascii() != b"DELIMITER ;" {
            if self.lexer.peek()?.is_none() {
                return Err(self.lexer.truncated());
            }
        }
        Ok(())
    }

    /// The names in brackets, whose opening one has been read. Whatever follows a name up to the comma is passed over.
    fn column_names(&mut self) -> Result<Vec<String>> {
        let (mut names, mut depth, mut starts_item) = (Vec::new(), 1u64, true);
        while depth > 0 {
            let token = self.token()?;
            let is_name = starts_item && !CONSTRAINTS.iter().any(|keyword| token.is(keyword));
            starts_item = depth == 1 && matches!(token, Token::Mark(b','));
            match token {
                Token::Mark(b'(') => depth += 1,
                Token::Mark(b')') => depth -= 1,
                Token::Word(name) | Token::Quoted(name) if is_name => names.push(name),
                _ => {}
            }
            if names.len() > MOST_COLUMNS {
                return Err(self.lexer.error(format!("a table has more than the limit of {MOST_COLUMNS} columns")));
            }
        }
        Ok(names)
    }

    /// The last name before an opening bracket or VALUES, and the names in the brackets.
    fn table(&mut self) -> Result<(String, Option<Vec<String>>)> {
        let mut table = String::new();
        loop {
            match self.token()? {
                Token::Mark(b'(') => return Ok((table, Some(self.column_names()?))),
                token if token.is("VALUES") => return Ok((table, None)),
                Token::Word(name) | Token::Quoted(name) => table = name,
                Token::Mark(mark) => return Err(self.unexpected(&char::from(mark).to_string(), "a table's name")),
            }
        }
    }

    fn create(&mut self) -> Result<()> {
        if self.token()?.is("TABLE")
            && let (table, Some(columns)) = self.table()?
        {
            self.send(Message::Table { name: table.clone(), columns: columns.clone() })?;
            if self.columns.insert(table.clone(), columns).is_some() && table == "tres_table" {
                return Err(self.lexer.error("a second slurmdbd database starts here: dump one at a time"));
            }
        }
        self.skip_statement()
    }

    fn insert(&mut self) -> Result<()> {
        let (name, columns) = self.table()?;
        if let Some(columns) = columns {
            self.columns.insert(name.clone(), columns);
            if !self.token()?.is("VALUES") {
                return Err(self.lexer.error("VALUES is missing"));
            }
        }
        let Some(columns) = self.columns.get(&name) else {
            return Err(self
                .lexer
                .error(format!("nothing names the columns of {name:?}: dump without --no-create-info")));
        };
        self.send(Message::Table { columns: columns.clone(), name })?;
        let mut is_last = false;
        while !is_last {
            let (mut rows, mut lines) = (Rows::with_capacity(A_LOT), Vec::new());
            while !is_last && rows.size() < A_LOT {
                self.row(&mut rows)?;
                lines.push(self.lexer.line());
                is_last = self.mark(b",;")? == b';';
            }
            self.send(Message::Rows(rows, lines))?;
        }
        Ok(())
    }

    #[inline(always)]
    fn mark(&mut self, expected: &'static [u8; 2]) -> Result<u8> {
        self.lexer.skip_space()?;
        let found = self.lexer.take()?;
        if found == expected[0] || found == expected[1] { Ok(found) } else { Err(self.misplaced(found, expected)) }
    }

    #[cold]
    fn misplaced(&mut self, found: u8, expected: &[u8; 2]) -> Error {
        let [one, other] = expected.map(char::from);
        let expected = if one == other { format!("'{one}'") } else { format!("'{one}' or '{other}'") };
        self.lexer.error(format!("found '{}' where a row needs {expected}", found.escape_ascii()))
    }

    fn row(&mut self, rows: &mut Rows) -> Result<()> {
        self.mark(b"((")?;
        loop {
            rows.push_values(|each| self.lexer.plain_values(each));
            if rows.width() >= MOST_COLUMNS {
                return Err(self.lexer.error(format!("a row has more than the limit of {MOST_COLUMNS} values")));
            }
            rows.push_value(|out| self.value(out))?;
            if self.mark(b",)")? == b')' {
                rows.end_row();
                return Ok(());
            }
        }
    }

    /// False for NULL.
    #[inline]
    fn value(&mut self, out: &mut Vec<u8>) -> Result<bool> {
        let start = out.len();
        if self.lexer.skip_space()? != Some(b'\'') {
            self.lexer.word(out)?;
            match &out[start..] {
                b"NULL" => return Ok(false),
                [b'0', b'x', hex @ ..] => {
                    let pairs = hex.chunks(2).map(|pair| u8::from_str_radix(str::from_utf8(pair).ok()?, 16).ok());
                    let bytes =
                        pairs.collect::<Option<Vec<_>>>().ok_or_else(|| self.lexer.error("a bad hexadecimal value"))?;
                    out.splice(start.., bytes);
                    return Ok(true);
                }
                // A prefix, as in `_binary '...'`.
                _ if self.lexer.skip_space()? == Some(b'\'') => out.truncate(start),
                _ => return Ok(true),
            }
        }
        self.lexer.quoted(out)?;
        Ok(true)
    }
}
