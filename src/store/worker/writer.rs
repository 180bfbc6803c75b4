//! An owner's writes. Each is one transaction that checks the epoch, and is repeated until it is made or the session is lost.

use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::{
    dialects::ConversationFiles,
    messages::{Event, EventKind, Fault},
    store::{
        database::{Database, Error, Result, Topic},
        tables::{
            commands,
            events::{self, Class, NewRows},
            files,
            ownership::{self, Write},
            sessions::SessionRow,
        },
    },
};

const RETRY_PAUSE: Duration = Duration::from_millis(100);
/// A full disk takes a person to mend, and each attempt costs the database a connection.
const SLOW_RETRY_PAUSE: Duration = Duration::from_secs(1);
/// Deltas stay this long after their block, so that a reader who is live gets them all.
const DELTAS_LINGER: Duration = Duration::from_secs(2);

/// The session is no longer this owner's.
pub(super) struct Lost;

/// Marks a command's `ref` with its number, so that its reply can be told among the events.
pub(super) fn numbered_reference(number: u64, reference: Option<Value>) -> Value {
    json!([number, reference])
}

/// Gives a reply its client's own `ref` back. Returns the number of its command.
fn take_number(event: &mut Event) -> Option<u64> {
    let mut numbered = event.reference.take()?;
    event.reference = Some(numbered[1].take()).filter(|reference| !reference.is_null());
    numbered[0].as_u64()
}

/// All that one transaction stores, beside the session's row.
#[derive(Default)]
pub(super) struct Batch {
    rows: NewRows,
    /// The commands that have been applied and hold no prompt.
    spent_commands: Vec<u64>,
    pub(super) has_turn_end: bool,
    pub(super) files: Option<ConversationFiles>,
    /// Why every waiting command is refused.
    pub(super) refusal: Option<Fault>,
    /// Whether it is the owner's last write.
    pub(super) releases: bool,
}

impl Batch {
    pub(super) fn has_events(&self) -> bool {
        !self.rows.is_empty()
    }
}

pub(super) struct Writer {
    database: Database,
    /// As it will be after the next write.
    pub(super) row: SessionRow,
    pub(super) has_open_work: bool,
    pub(super) has_released: bool,
    last_delta_seq: u64,
    lingering: Option<LingeringDeltas>,
}

/// The deltas before a `seq`, and when they are to go.
#[derive(Clone, Copy)]
struct LingeringDeltas {
    before_seq: u64,
    until: Instant,
}

impl Writer {
    pub(super) fn new(database: Database, row: SessionRow) -> Self {
        Self { database, row, has_open_work: false, has_released: false, last_delta_seq: 0, lingering: None }
    }

    /// When a write is due even if nothing has happened.
    pub(super) fn next_sweep(&self) -> Option<Instant> {
        self.lingering.map(|deltas| deltas.until)
    }

    pub(super) fn add(&mut self, batch: &mut Batch, mut event: Event) {
        let command = take_number(&mut event);
        let row = &mut self.row;
        row.info.last_seq = event.seq;
        self.has_open_work = !event.outstanding.is_idle();
        match &event.kind {
            EventKind::Ready(ready) => row.summary.session_id = Some(ready.session_id.clone()),
            EventKind::Session { session_id } => row.summary.session_id = Some(session_id.clone()),
            EventKind::Text { .. } | EventKind::Thinking { .. } => row.last_block_seq = event.seq,
            EventKind::TurnEnd(end) => {
                row.summary.turns += 1;
                row.summary.usage += end.usage;
                batch.has_turn_end = true;
            }
            kind if Class::of(kind) == Class::Delta => self.last_delta_seq = event.seq,
            _ => {}
        }
        if let Some(number) = command {
            row.applied_command = number;
            if !matches!(&event.kind, EventKind::Ack(ack) if ack.prompt.is_some()) {
                batch.spent_commands.push(number);
            }
        }
        batch.rows.push(&event, command);
    }

    pub(super) async fn write(&mut self, mut batch: Batch) -> std::result::Result<(), Lost> {
        let due = self.lingering.take_if(|deltas| deltas.until <= Instant::now()).map(|deltas| deltas.before_seq);
        let sweep_before = if batch.releases { Some(self.row.last_block_seq) } else { due };
        let mut has_warned = false;
        loop {
            match self.attempt(&batch, sweep_before).await {
                Ok(result) => break result?,
                // The turn has ended all the same, and a later write tries the files again.
                Err(Error::Refused(fault)) if batch.files.take().is_some() => tracing::error!(%fault),
                Err(error) => {
                    if !std::mem::replace(&mut has_warned, true) {
                        tracing::warn!(%error, store = self.database.name(), "a session waits, since it cannot be written");
                    }
                    tokio::time::sleep(if error.may_pass() { RETRY_PAUSE } else { SLOW_RETRY_PAUSE }).await;
                }
            }
        }
        self.row.writes += 1;
        self.has_released = batch.releases;
        if sweep_before.is_some_and(|seq| seq > self.last_delta_seq) {
            self.last_delta_seq = 0;
        }
        let has_new_block = self.row.last_block_seq > sweep_before.unwrap_or(0);
        if self.lingering.is_none() && self.last_delta_seq > 0 && has_new_block {
            self.lingering =
                Some(LingeringDeltas { before_seq: self.row.last_block_seq, until: Instant::now() + DELTAS_LINGER });
        }
        Ok(())
    }

    async fn attempt(&self, batch: &Batch, sweep_before: Option<u64>) -> Result<std::result::Result<(), Lost>> {
        let mut transaction = match ownership::begin_write(&self.database, &self.row).await? {
            Write::Open(transaction) => *transaction,
            Write::Done => return Ok(Ok(())),
            Write::Lost => return Ok(Err(Lost)),
        };
        let session = self.row.info.id;
        batch.rows.insert(&mut transaction, session).await?;
        for &number in &batch.spent_commands {
            commands::erase(&mut transaction, session, number, number).await?;
        }
        if let Some(conversation) = &batch.files {
            files::save(&mut transaction, session, conversation).await?;
        }
        if let Some(seq) = sweep_before {
            events::drop_deltas(&mut transaction, session, seq).await?;
        }
        if let Some(why) = &batch.refusal {
            let last = ownership::refuse_commands(&mut transaction, session, why).await?;
            commands::erase(&mut transaction, session, self.row.applied_command + 1, last).await?;
        }
        if batch.releases {
            ownership::release(&mut transaction, session, self.has_open_work).await?;
        }
        if batch.has_events() || batch.refusal.is_some() {
            transaction.announce(Topic::Events(session));
        }
        transaction.commit().await.map(Ok)
    }
}
