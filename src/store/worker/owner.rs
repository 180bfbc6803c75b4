//! The owner of one claimed session: it gives the session its stored commands, and stores what the session records.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use tokio::{
    sync::{mpsc, watch},
    task::block_in_place,
    time::{sleep, sleep_until, timeout},
};

use super::{
    Worker,
    claiming::{Occupied, Stopping},
    disk::{Line, Note, cannot_keep_notes},
    takeover,
    writer::{Batch, Lost, Writer, numbered_reference},
};
use crate::{
    actors::session::recorder::{Record, Recording},
    dialects::History,
    driver::{Parts, Session},
    messages::{Command, Envelope, ErrorCode, EventKind, Fault},
    store::{
        SessionInfo,
        database::{self, Listener, Topic},
        tables::{commands, copies, files, sessions::SessionRow},
    },
    sys::keeper::Deadline,
    tracker::{PoolOrder, SessionStatus, Shutdown, Succession},
};

const MOST_RECORDS_IN_A_WRITE: usize = 4096;
const WAIT_AFTER_A_TEXT: Duration = Duration::from_millis(3);
const RETRY_PAUSE: Duration = Duration::from_millis(100);

pub(super) struct Owner {
    worker: Arc<Worker>,
    writer: Writer,
    deadline: Arc<Deadline>,
    busy: watch::Sender<usize>,
    occupied: Option<Occupied>,
    stopping: Stopping,
    /// While it is held, the session's files are not removed.
    note: Option<Note>,
}

/// A session that has been taken over.
struct Live {
    session: Session,
    parts: Parts,
    /// The number of the last command that it has been given.
    last_given: u64,
    status: Option<SessionStatus>,
    has_ended: bool,
    /// Whether the next conversation that it names is one that the request resumes, and so not its own.
    awaits_resumed_id: bool,
}

impl Owner {
    pub(super) fn new(
        worker: Arc<Worker>,
        row: SessionRow,
        deadline: Arc<Deadline>,
        busy: watch::Sender<usize>,
        stopping: Stopping,
    ) -> Self {
        let writer = Writer::new(worker.store.database.clone(), row);
        Self { worker, writer, deadline, occupied: Some(Occupied::one_of(&busy)), busy, stopping, note: None }
    }

    /// Returns when the session has been released or lost, and says whether it was released. Its agent is gone by then.
    pub(super) async fn serve(mut self) -> bool {
        self.take_and_relay().await;
        self.writer.has_released
    }

    async fn take_and_relay(&mut self) {
        let database = self.worker.store.database.clone();
        let listener = database.listen(Topic::Commands(self.writer.row.info.id));
        let mut succession = match persist(|| takeover::succession(&database, &self.writer.row)).await {
            Ok(succession) => succession,
            Err(error) => return self.refuse(&Succession::default(), error.into_fault(database.name())).await,
        };
        self.writer.has_open_work = !succession.snapshot.counts().is_idle();
        let (recorder, records) = mpsc::unbounded_channel();
        match self.take_over(&mut succession, recorder).await {
            Ok(mut live) => {
                let stopping = stop_when_told(live.session.clone(), self.stopping.clone());
                let patience = self.worker.lease;
                tokio::select! {
                    _ = self.relay(&mut live, records, listener) => {}
                    // A database that takes no write must not keep a worker from stopping.
                    () = async { stopping.await; sleep(patience).await } => {}
                }
                _ = live.session.close().await;
            }
            Err(fault) => self.refuse(&succession, fault).await,
        }
    }

    async fn take_over(
        &mut self,
        succession: &mut Succession,
        recorder: mpsc::UnboundedSender<Record>,
    ) -> Result<Live, Fault> {
        self.note_on_disk().await?;
        // The files of its earlier conversations are restored too.
        for id in succession.snapshot.conversations() {
            self.note_conversation(Some(id.clone()))?;
        }
        let Worker { store, pool, .. } = &*self.worker;
        let row = &self.writer.row;
        let parts = takeover::request(&self.worker, &row.info).await?;
        block_in_place(|| takeover::adapt(succession, &self.worker, &parts))?;
        if let Some(id) = &row.summary.session_id {
            let conversation = block_in_place(|| parts.conversation_files(id))?;
            let is_users = !row.summary.resumed_conversations.is_empty();
            let restored = persist(|| files::restore(&store.database, row.info.id, &conversation, is_users)).await;
            restored.map_err(|error| error.into_fault(store.database.name()))?;
        }
        let recording =
            Recording { succession: Arc::new(succession.clone()), recorder, deadline: self.deadline.clone() };
        let session = pool.start_recorded(parts.clone(), row.info.key.clone(), recording).await?;
        let resumes = parts.options.history != History::New && !parts.options.fork;
        let awaits_resumed_id = resumes && !succession.has_conversation();
        Ok(Live { session, parts, last_given: row.applied_command, status: None, has_ended: false, awaits_resumed_id })
    }

    /// Says that this disk has files of the session, before it has any.
    async fn note_on_disk(&mut self) -> Result<(), Fault> {
        let Worker { store, disk: Some(disk), .. } = &*self.worker else {
            return Ok(());
        };
        let session = self.writer.row.info.id;
        let note = block_in_place(|| disk.note_to_serve(session)).map_err(cannot_keep_notes)?;
        if note.lines.is_empty() {
            let added = persist(|| copies::add(&store.database, disk.id, session)).await;
            added.map_err(|error| error.into_fault(store.database.name()))?;
        }
        self.note = Some(note);
        self.note_conversation(None)
    }

    fn note_conversation(&mut self, id: Option<String>) -> Result<(), Fault> {
        let SessionRow { info, summary, .. } = &self.writer.row;
        // What is noted is removed with the session.
        let session_id = id.filter(|id| !summary.resumed_conversations.contains(id));
        let working_folder = self.worker.working_folder(info).and_then(|folder| std::path::absolute(folder).ok());
        match &mut self.note {
            Some(note) => note
                .add(Line { info: SessionInfo { session_id, ..info.clone() }, working_folder })
                .map_err(cannot_keep_notes),
            None => Ok(()),
        }
    }

    /// No agent can be had. The open turns end with the reason, and the waiting commands are refused with it.
    async fn refuse(&mut self, succession: &Succession, fault: Fault) {
        tracing::warn!(%fault, key = self.writer.row.info.key, "a stored session cannot be served");
        let mut batch = Batch::default();
        if succession.snapshot.seq() == 0 {
            // No event can come before `ready`, so the session's row holds the reason.
            batch.refusal = Some(fault);
        } else {
            let Ok(page) = self.commands_after(self.writer.row.applied_command).await else {
                return;
            };
            let references = page.commands.into_iter().map(|(number, it)| numbered_reference(number, it.reference));
            for event in takeover::refusing_events(succession, fault, references) {
                self.writer.add(&mut batch, event);
            }
        }
        batch.releases = true;
        let patience = self.worker.lease;
        let stopping = &mut self.stopping;
        tokio::select! {
            _ = self.writer.write(batch) => {}
            // A database that takes no write must not keep a worker from stopping.
            () = async { drop(stopping.wait_for(Option::is_some).await); sleep(patience).await } => {}
        }
    }

    async fn relay(
        &mut self,
        live: &mut Live,
        mut records: mpsc::UnboundedReceiver<Record>,
        mut listener: Listener,
    ) -> Result<(), Lost> {
        let mut received = Vec::new();
        let mut may_have_commands = true;
        let mut is_client_gone = self.worker.is_client_gone.subscribe();
        is_client_gone.mark_changed();
        while !live.has_ended {
            // One page of commands at a time is in the session's hands, so that a long queue costs no memory.
            let has_applied_all = live.last_given == self.writer.row.applied_command;
            if may_have_commands && has_applied_all {
                may_have_commands = self.give_commands(live).await?;
            }
            if !may_have_commands && has_applied_all && live.status == Some(SessionStatus::Parked) {
                live.session.inbox().tell(PoolOrder::HandOver);
            }
            let sweep = self.writer.next_sweep();
            tokio::select! {
                count = records.recv_many(&mut received, MOST_RECORDS_IN_A_WRITE) => {
                    // If the session's actors are lost, the next owner writes the closing events.
                    live.has_ended = count == 0;
                    wait_for_turn_end(&mut records, &mut received).await;
                    self.store(live, std::mem::take(&mut received)).await?;
                }
                _ = is_client_gone.changed() => {
                    if *is_client_gone.borrow() {
                        live.session.inbox().tell(PoolOrder::ClientGone);
                    }
                }
                () = listener.wait() => may_have_commands = true,
                () = sleep_until(sweep.unwrap_or_else(Instant::now).into()), if sweep.is_some() => {
                    self.writer.write(Batch::default()).await?;
                }
            }
        }
        Ok(())
    }

    /// Says whether there may be more.
    async fn give_commands(&self, live: &mut Live) -> Result<bool, Lost> {
        let page = self.commands_after(live.last_given).await?;
        for (number, Envelope { command, reference }) in page.commands {
            let command = command.and_then(|command| self.check_rights(live, command));
            drop(live.session.send(Envelope { command, reference: Some(numbered_reference(number, reference)) }));
            live.last_given = number;
        }
        Ok(!page.is_last)
    }

    async fn commands_after(&self, number: u64) -> Result<commands::Page, Lost> {
        let database = &self.worker.store.database;
        persist(|| commands::after(database, &self.writer.row, number)).await.ok().flatten().ok_or(Lost)
    }

    fn check_rights(&self, live: &Live, command: Command) -> Result<Command, Fault> {
        if let Command::Configure(change) = &command
            && self.worker.only.is_none()
            && block_in_place(|| live.parts.is_widened_by(change))?
        {
            let message = "a client cannot widen the permissions that the session's profile gives";
            return Err(Fault::new(ErrorCode::Unsupported, message));
        }
        Ok(command)
    }

    /// Commits the records, and only then lets the session act on them.
    async fn store(&mut self, live: &mut Live, mut records: Vec<Record>) -> Result<(), Lost> {
        let mut batch = Batch::default();
        let before = self.writer.row.summary.memo.clone();
        let has_gate = records.iter().any(|record| record.gate.is_some());
        let has_delivered = records.iter().any(|record| record.delivered.is_some());
        for record in &mut records {
            for event in std::mem::take(&mut record.events) {
                let names_conversation = matches!(event.kind, EventKind::Ready(_) | EventKind::Session { .. });
                self.writer.add(&mut batch, event);
                if names_conversation && std::mem::take(&mut live.awaits_resumed_id) {
                    let summary = &mut self.writer.row.summary;
                    summary.resumed_conversations.extend(summary.session_id.clone());
                }
                if names_conversation
                    && let Err(fault) = self.note_conversation(self.writer.row.summary.session_id.clone())
                {
                    tracing::error!(%fault);
                }
            }
            let row = &mut self.writer.row;
            if let Some(memo) = record.memo.take() {
                row.summary.memo = memo;
            }
            if let Some(turn) = record.delivered {
                row.delivered_turn = turn.0;
            }
            live.status = Some(record.status);
            if let Some(result) = record.closed.take() {
                live.has_ended = true;
                batch.refusal = result.err().filter(|fault| row.info.last_seq == 0 && fault.code != ErrorCode::Closed);
            }
        }
        batch.releases = live.has_ended;
        if let Some(id) = self.writer.row.summary.session_id.as_ref().filter(|_| batch.has_turn_end || live.has_ended) {
            let located = block_in_place(|| live.parts.conversation_files(id));
            batch.files = located.inspect_err(|fault| tracing::error!(%fault, "a conversation cannot be stored")).ok();
        }
        // A successor can resume the conversation only once its files are stored.
        self.writer.row.summary.memo.is_saved &= before.is_saved || batch.files.is_some();
        // Its clients are still waiting for `ready`, if this worker was stopped first.
        if self.writer.row.info.last_seq == 0 {
            self.writer.has_open_work = batch.refusal.is_none();
        }
        if batch.has_events() || has_gate || live.has_ended || before != self.writer.row.summary.memo {
            self.writer.write(batch).await?;
        }
        // A run is over once its turn is, with the subagents and the turns that they wake.
        let ends_run = self.writer.row.info.is_run && has_delivered;
        for gate in records.into_iter().filter_map(|record| record.gate) {
            gate.open();
        }
        if ends_run {
            live.session.inbox().tell(PoolOrder::HandOver);
        }
        let is_busy = !matches!(live.status, Some(SessionStatus::Idle { .. } | SessionStatus::Parked));
        self.occupied = is_busy.then(|| self.occupied.take().unwrap_or_else(|| Occupied::one_of(&self.busy)));
        Ok(())
    }
}

/// A turn's end mostly follows its last text at once. It would wait for that text's commit, and then need its own.
async fn wait_for_turn_end(records: &mut mpsc::UnboundedReceiver<Record>, received: &mut Vec<Record>) {
    let last_event = received.last().and_then(|record| record.events.last());
    if last_event.is_some_and(|event| matches!(event.kind, EventKind::Text { .. })) {
        _ = timeout(WAIT_AFTER_A_TEXT, records.recv_many(received, MOST_RECORDS_IN_A_WRITE)).await;
    }
}

/// Hands the session over when the worker stops, and ends it when the grace has passed.
async fn stop_when_told(session: Session, mut stopping: Stopping) {
    let grace = stopping.wait_for(Option::is_some).await.ok().and_then(|grace| *grace).unwrap_or_default();
    session.inbox().tell(PoolOrder::HandOver);
    _ = timeout(grace, async { drop(stopping.wait_for(|grace| *grace == Some(Duration::ZERO)).await) }).await;
    session.shutdown(Shutdown::Now("the worker was stopped".to_owned()));
}

/// Repeats a read for as long as its error may pass. The end of the lease drops the owner, and so bounds this.
async fn persist<T, Attempt: Future<Output = database::Result<T>>>(
    attempt: impl Fn() -> Attempt,
) -> database::Result<T> {
    loop {
        match attempt().await {
            Err(error) if error.may_pass() => sleep(RETRY_PAUSE).await,
            result => return result,
        }
    }
}
