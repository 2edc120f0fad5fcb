//! The statements of one transaction, in few round trips. Nothing waits for a write, and rows go many to a statement.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::pin::Pin;

use foldhash::HashSet;
use futures_util::{FutureExt, TryStreamExt, future};
use tokio_postgres::RowStream;
use tokio_postgres::types::{FromSql, ToSql, Type};

use super::connection::Connection;
use crate::database::IsOverdue;
use crate::sql::{Driver, Engine, Row, Value, Visitor};
use crate::{Error, Result};

const BYTES_A_STATEMENT: usize = 512 << 10;
const MOST_UNANSWERED: usize = 1024;
const ROWS_AT_ONCE: usize = 256;

type Parameter = (Box<dyn ToSql + Sync>, Type);

fn label(text: &str) -> String {
    text.replace('\0', "\u{fffd}")
}

fn parameter(value: &Value) -> Parameter {
    match *value {
        Value::Number(number) => (Box::new(number), Type::INT8),
        Value::Text(text) => (Box::new(text.as_bytes().to_vec()), Type::BYTEA),
        Value::Bytes(bytes) => (Box::new(bytes.to_vec()), Type::BYTEA),
        Value::Label(text) => (Box::new(label(text)), Type::TEXT),
    }
}

/// One column of many rows. Only the part for its type is used.
#[derive(Default)]
struct Column {
    numbers: Vec<Option<i64>>,
    bytes: Vec<Vec<u8>>,
    labels: Vec<String>,
}

impl Column {
    /// Returns about how many bytes it takes.
    fn push(&mut self, value: &Value) -> usize {
        match *value {
            Value::Number(number) => size_of_val(self.numbers.push_mut(number)),
            Value::Text(text) => self.bytes.push_mut(text.into()).len(),
            Value::Bytes(bytes) => self.bytes.push_mut(bytes.into()).len(),
            Value::Label(text) => self.labels.push_mut(label(text)).len(),
        }
    }

    fn into_array(self) -> Parameter {
        if !self.numbers.is_empty() {
            (Box::new(self.numbers), Type::INT8_ARRAY)
        } else if !self.bytes.is_empty() {
            (Box::new(self.bytes), Type::BYTEA_ARRAY)
        } else {
            (Box::new(self.labels), Type::TEXT_ARRAY)
        }
    }
}

/// The changes to one table that have yet to be sent. The deletions come first.
#[derive(Default)]
struct Unsent {
    table: String,
    key_column: String,
    deleted: Vec<i64>,
    columns: Vec<Column>,
    inserted: HashSet<i64>,
    weight: usize,
}

/// The rows of a query that is being gone through.
#[derive(Default)]
struct Answer {
    arrived: VecDeque<tokio_postgres::Row>,
    rest: Option<Pin<Box<RowStream>>>,
}

impl Answer {
    async fn receive(&mut self, most: usize) -> Result<()> {
        while let Some(rest) = self.rest.as_mut().filter(|_| self.arrived.len() < most) {
            match rest.try_next().await? {
                Some(row) => self.arrived.push_back(row),
                None => self.rest = None,
            }
        }
        Ok(())
    }
}

type Unanswered<'a> = Pin<Box<dyn Future<Output = Result<()>> + 'a>>;

pub struct Statements<'a> {
    connection: &'a Connection,
    format: i64,
    is_overdue: Option<IsOverdue>,
    unsent: RefCell<Vec<Unsent>>,
    unanswered: RefCell<Vec<Unanswered<'a>>>,
    /// A visitor may ask something else, so there can be several. The innermost is last.
    answers: RefCell<Vec<Answer>>,
}

fn listed(count: usize, prefix: &str) -> String {
    (1..=count).map(|number| format!("{prefix}{number}")).collect::<Vec<_>>().join(", ")
}

/// No statement has a user's text in it, so each `?` begins a parameter.
fn translated(sql: &str, parameter: &str) -> String {
    let hint = sql.split_once("INDEXED BY ").and_then(|(before, rest)| Some((before, rest.split_once(' ')?.1)));
    let (before, after) = hint.unwrap_or((sql, ""));
    [before, after].concat().replace('?', parameter)
}

impl<'a> Statements<'a> {
    pub fn new(connection: &'a Connection, format: i64, is_overdue: Option<IsOverdue>) -> Self {
        let (unsent, unanswered, answers) = Default::default();
        Self { connection, format, is_overdue, unsent, unanswered, answers }
    }

    pub fn commit(self) -> Result<()> {
        self.script("COMMIT")
    }

    /// Waits for all that was sent before, and for `next`. The first failure is the one that tells why.
    fn wait<T>(&self, next: impl Future<Output = std::result::Result<T, tokio_postgres::Error>>) -> Result<T> {
        let (mut answers, unanswered) = (self.answers.borrow_mut(), self.unanswered.take());
        let earlier = async {
            for answer in answers.iter_mut() {
                answer.receive(usize::MAX).await?;
            }
            for statement in unanswered {
                statement.await?;
            }
            Result::Ok(())
        };
        let (earlier, next) = self.connection.wait(future::join(earlier, next));
        earlier?;
        Ok(next?)
    }

    fn send(&self, sql: String, parameters: Vec<Parameter>) -> Result<()> {
        if self.unanswered.borrow().len() >= MOST_UNANSWERED {
            self.wait(future::ok(()))?;
        }
        let client = self.connection.client();
        let mut statement: Unanswered = Box::pin(async move {
            Ok(client.query_typed_raw(&sql, parameters).await?.try_for_each(|_| future::ok(())).await?)
        });
        // The first poll puts it in the client's queue, and so fixes the order.
        statement.as_mut().now_or_never().unwrap_or_else(|| {
            self.unanswered.borrow_mut().push(statement);
            Ok(())
        })
    }

    /// Sends the changes to each table that `sql` may use.
    fn send_changes(&self, is_due: impl Fn(&str) -> bool) -> Result<()> {
        let due: Vec<_> = self.unsent.borrow_mut().extract_if(.., |unsent| is_due(&unsent.table)).collect();
        for Unsent { table, key_column, deleted, columns, .. } in due {
            if !deleted.is_empty() {
                let sql = format!("DELETE FROM {table} WHERE {key_column} = ANY($1)");
                self.send(sql, vec![(Box::new(deleted), Type::INT8_ARRAY)])?;
            }
            if !columns.is_empty() {
                // In the select list, the arrays are read side by side without being stored first.
                let rows: Vec<_> = (1..=columns.len()).map(|number| format!("unnest(${number})")).collect();
                let sql = format!("INSERT INTO {table} SELECT {}", rows.join(", "));
                self.send(sql, columns.into_iter().map(Column::into_array).collect())?;
            }
        }
        Ok(())
    }

    fn change<T>(&self, table: &str, change: impl FnOnce(&mut Unsent) -> T) -> T {
        let mut unsent = self.unsent.borrow_mut();
        match unsent.iter().position(|unsent| unsent.table == table) {
            Some(index) => change(&mut unsent[index]),
            None => change(unsent.push_mut(Unsent { table: table.to_owned(), ..Unsent::default() })),
        }
    }

    fn next_row(&self) -> Result<Option<tokio_postgres::Row>> {
        let mut answers = self.answers.borrow_mut();
        let Some(answer) = answers.last_mut() else { return Ok(None) };
        if answer.arrived.is_empty() && answer.rest.is_some() {
            if self.is_overdue.as_ref().is_some_and(|is_overdue| is_overdue()) {
                return Err(Error::Interrupted);
            }
            self.connection.wait(answer.receive(ROWS_AT_ONCE))?;
        }
        Ok(answer.arrived.pop_front())
    }

    fn ask(&self, sql: &str, parameters: Vec<Parameter>, each: Visitor) -> Result<()> {
        self.send_changes(|table| sql.contains(table))?;
        let rest = Some(Box::pin(self.wait(self.connection.client().query_typed_raw(sql, parameters))?));
        self.answers.borrow_mut().push(Answer { rest, ..Answer::default() });
        while let Some(row) = self.next_row()?
            && each(&Row::Postgres(&row))?.is_continue()
        {}
        self.answers.borrow_mut().pop();
        Ok(())
    }
}

impl Driver for Statements<'_> {
    fn engine(&self) -> Engine {
        Engine::Postgres
    }

    fn format(&self) -> Result<i64> {
        Ok(self.format)
    }

    fn set_format(&self, format: i64) -> Result<()> {
        self.script(&format!("DELETE FROM format; INSERT INTO format VALUES ({format})"))
    }

    fn script(&self, sql: &str) -> Result<()> {
        self.send_changes(|_| true)?;
        self.wait(self.connection.client().batch_execute(sql))
    }

    fn execute(&self, sql: &str, parameters: &[Value]) -> Result<()> {
        self.send_changes(|table| sql.contains(table))?;
        self.send(translated(sql, "$"), parameters.iter().map(parameter).collect())
    }

    fn insert(&self, table: &str, row: &[Value]) -> Result<()> {
        let weight = self.change(table, |unsent| {
            unsent.columns.resize_with(row.len(), Column::default);
            unsent.weight +=
                unsent.columns.iter_mut().zip(row).map(|(column, value)| column.push(value)).sum::<usize>();
            if let [Value::Number(Some(key)), ..] = row {
                unsent.inserted.insert(*key);
            }
            unsent.weight
        });
        if weight >= BYTES_A_STATEMENT {
            // The database works on these rows while the next ones are made.
            self.wait(future::ok(()))?;
            self.send_changes(|other| other == table)?;
            self.connection.wait(tokio::task::yield_now());
        }
        Ok(())
    }

    fn delete(&self, table: &str, column: &str, key: i64) -> Result<()> {
        if self.change(table, |unsent| unsent.inserted.contains(&key)) {
            self.send_changes(|other| other == table)?;
        }
        self.change(table, |unsent| {
            column.clone_into(&mut unsent.key_column);
            unsent.deleted.push(key);
        });
        Ok(())
    }

    fn visit(&self, sql: &str, parameters: &[Value], each: Visitor) -> Result<()> {
        self.ask(&translated(sql, "$"), parameters.iter().map(parameter).collect(), each)
    }

    fn visit_for(&self, sql: &str, parameters: &[i64], width: usize, most: Option<usize>, each: Visitor) -> Result<()> {
        let array = |first| -> Parameter {
            (Box::new(parameters.iter().skip(first).step_by(width).copied().collect::<Vec<_>>()), Type::INT8_ARRAY)
        };
        // OFFSET keeps the query apart from the join, so that it runs as written for each set, in order.
        let sql = format!(
            "SELECT found.* FROM unnest({}) WITH ORDINALITY given ({}), LATERAL ({} OFFSET 0) found LIMIT {}",
            listed(width, "$"),
            listed(width, "p"),
            translated(sql, "given.p"),
            most.map_or("ALL".to_owned(), |most| most.to_string()),
        );
        self.ask(&sql, (0..width).map(array).collect(), each)
    }
}

/// A value of any type, as it was sent.
struct Raw<'a>(&'a [u8]);

impl<'a> FromSql<'a> for Raw<'a> {
    fn from_sql(_: &Type, raw: &'a [u8]) -> std::result::Result<Self, Box<dyn std::error::Error + Sync + Send>> {
        Ok(Self(raw))
    }

    fn accepts(_: &Type) -> bool {
        true
    }
}

pub fn bytes(row: &tokio_postgres::Row, column: usize) -> Result<Option<&[u8]>> {
    Ok(row.try_get::<_, Option<Raw>>(column)?.map(|raw| raw.0))
}

/// A truth is 1, as in SQLite.
pub fn number(row: &tokio_postgres::Row, column: usize) -> Result<Option<i64>> {
    Ok(match *row.columns()[column].type_() {
        Type::BOOL => row.try_get::<_, Option<bool>>(column)?.map(i64::from),
        Type::INT4 => row.try_get::<_, Option<i32>>(column)?.map(i64::from),
        _ => row.try_get(column)?,
    })
}
