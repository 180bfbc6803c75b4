//! The table of events: the journal in SQL. A row holds neighbouring events of one class.

use sqlx::Row;

use super::{deleted, has_body, json, number, page_of};
use crate::{
    messages::{self, Event, EventKind, Fault},
    store::database::{Database, Result, Transaction},
    sys::lines,
};

/// A row takes no more events once it has this many bytes.
const ROW_BYTES: usize = 256 << 10;
/// Each number of rows is a statement of its own, which a connection keeps prepared.
const MOST_ROWS_IN_A_STATEMENT: usize = 8;

/// How much an event matters to a reader who does not need them all. The numbers are stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::store) enum Class {
    Delta = 0,
    Content = 1,
    /// It opens or closes something, so the state of a session is a fold of these alone.
    State = 2,
}

impl Class {
    pub(in crate::store) fn of(kind: &EventKind) -> Self {
        match kind {
            EventKind::TextDelta { .. } | EventKind::ThinkingDelta { .. } => Self::Delta,
            EventKind::Text { .. }
            | EventKind::Thinking { .. }
            | EventKind::ToolUse(_)
            | EventKind::ToolResult(_)
            | EventKind::TaskEvent(_)
            | EventKind::Plan { .. }
            | EventKind::State(_)
            | EventKind::Notice(_) => Self::Content,
            _ => Self::State,
        }
    }
}

#[derive(Debug)]
pub(in crate::store) struct StoredEvent {
    pub(in crate::store) event: Event,
    /// The number of the command that it is the direct reply to.
    pub(in crate::store) command: Option<u64>,
}

/// Events that are yet to be written.
#[derive(Default)]
pub(in crate::store) struct NewRows(Vec<NewRow>);

struct NewRow {
    seq: u64,
    class: Class,
    command: Option<u64>,
    lines: Vec<u8>,
}

impl NewRows {
    pub(in crate::store) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(in crate::store) fn push(&mut self, event: &Event, command: Option<u64>) {
        let class = Class::of(&event.kind);
        let open_row = self.0.pop_if(|row| command.is_none() && row.class == class && row.lines.len() < ROW_BYTES);
        let mut row = open_row.unwrap_or(NewRow { seq: 0, class, command, lines: Vec::new() });
        row.seq = event.seq;
        // Only a path that is not UTF-8 fails, and every path of an event came from JSON.
        _ = serde_json::to_writer(&mut row.lines, event);
        row.lines.push(b'\n');
        self.0.push(row);
    }

    pub(in crate::store) async fn insert(&self, transaction: &mut Transaction, session: i64) -> Result<()> {
        for rows in self.0.chunks(MOST_ROWS_IN_A_STATEMENT) {
            let values = (0..rows.len()).map(|index| {
                let first = 2 + 4 * index;
                format!("($1, ${first}, ${}, ${}, ${})", first + 1, first + 2, first + 3)
            });
            let sql = format!("INSERT INTO turnwise_events VALUES {}", Vec::from_iter(values).join(", "));
            let mut insert = transaction.query(&sql).bind(session);
            for row in rows {
                insert = insert.bind(row.seq as i64).bind(row.class as i64);
                insert = insert.bind(row.command.unwrap_or(0) as i64).bind(row.lines.as_slice());
            }
            transaction.allow_for(rows.iter().map(|row| row.lines.len()).sum()).await?;
            transaction.fetch(insert).await?;
        }
        Ok(())
    }
}

pub(in crate::store) async fn drop_deltas(transaction: &mut Transaction, session: i64, before_seq: u64) -> Result<()> {
    let delete = transaction.query("DELETE FROM turnwise_events WHERE session = $1 AND class = 0 AND seq < $2");
    transaction.fetch(delete.bind(session).bind(before_seq as i64)).await.map(drop)
}

/// A reader's place in a session's events.
#[derive(Clone, Copy, Debug)]
pub(in crate::store) struct Cursor {
    pub(in crate::store) session: i64,
    pub(in crate::store) next_seq: u64,
    /// It skips the events of any class below this one.
    pub(in crate::store) least: Class,
    /// It skips the deltas before this `seq`, whose blocks were whole when it began to read.
    pub(in crate::store) deltas_from: u64,
}

/// What a read has found.
pub(in crate::store) struct Page {
    pub(in crate::store) events: Vec<StoredEvent>,
    /// The cursor for the next read.
    pub(in crate::store) rest: Cursor,
    /// Whether nothing more had been stored.
    pub(in crate::store) is_last: bool,
    pub(in crate::store) applied_command: u64,
    pub(in crate::store) has_waiting_commands: bool,
    pub(in crate::store) refusals: u64,
    pub(in crate::store) refusal: Option<Fault>,
}

pub(in crate::store) async fn read(database: &Database, cursor: Cursor) -> Result<Page> {
    let query = database.query(&format!(
        "SELECT last_seq, last_command, applied_command, refusals, refusal, command, body
        FROM turnwise_sessions LEFT JOIN ({}) AS page ON true WHERE id = $1 ORDER BY seq",
        page_of("turnwise_events", "seq", "seq >= $2 AND class >= $3 AND (class > 0 OR seq >= $4)")
    ));
    let query = query.bind(cursor.session).bind(i64::try_from(cursor.next_seq).unwrap_or(i64::MAX));
    let rows = database.fetch(query.bind(cursor.least as i64).bind(cursor.deltas_from as i64)).await?;
    let head = rows.first().ok_or_else(deleted)?;
    let last_seq = number(head, "last_seq")?;
    let mut page = Page {
        events: Vec::new(),
        rest: cursor,
        is_last: true,
        applied_command: number(head, "applied_command")?,
        has_waiting_commands: number(head, "last_command")? > number(head, "applied_command")?,
        refusals: number(head, "refusals")?,
        refusal: json(head, "refusal")?,
    };
    if cursor.next_seq > last_seq {
        return Ok(page);
    }
    for row in rows.iter().filter(|row| has_body(row)) {
        let mut command = Some(number(row, "command")?).filter(|command| *command > 0);
        for line in lines::split(row.try_get("body")?).filter(|line| !line.is_empty()) {
            let stored = StoredEvent { event: messages::json::parse(line)?, command: command.take() };
            if stored.event.seq >= cursor.next_seq {
                page.events.push(stored);
            }
        }
    }
    page.rest.next_seq = page.events.last().map_or(last_seq, |stored| stored.event.seq) + 1;
    page.is_last = page.rest.next_seq > last_seq;
    Ok(page)
}
