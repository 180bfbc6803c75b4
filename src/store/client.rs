//! What stands behind a stored session's handle: it stores the handle's commands, and finds their replies among the events.

use std::{
    collections::{BTreeMap, HashSet},
    sync::atomic::{AtomicBool, Ordering},
    time::Duration,
};

use tokio::{
    sync::{mpsc, oneshot, watch},
    task::JoinSet,
};

use super::{
    Store,
    database::Topic,
    session::no_turn,
    tables::{
        commands,
        events::{self, Class, Cursor, Page, StoredEvent},
        random_id,
        sessions::SessionRow,
    },
};
use crate::{
    actors::session::{
        inbox::{Inbox, Relayed},
        output::Milestones,
        tracker::ClientCommand,
    },
    driver::Session,
    journal::{Interest, Journal},
    messages::{ErrorCode, Event, EventKind, Fault, SteerId, TurnId},
    tracker::{Accepted, Shutdown},
};

const MOST_COMMANDS_IN_A_WRITE: usize = 256;
const LARGEST_COMMAND: usize = 128 << 20;
/// For the commands that were sent before a close to be stored.
const CLOSING_PATIENCE: Duration = Duration::from_secs(1);

pub(super) struct Client {
    store: Store,
    opened: SessionRow,
    cursor: Cursor,
    milestones: watch::Sender<Milestones>,
    /// It keeps no events, and only serves those who wait for a turn, a steer or a verdict.
    journal: Journal,
    /// By the command's number.
    awaiting_reply: BTreeMap<u64, AwaitedReply>,
    own_turns: HashSet<TurnId>,
    own_steers: HashSet<SteerId>,
    replays: JoinSet<Result<Option<String>, Fault>>,
    is_finishing: bool,
}

struct AwaitedReply {
    reply: oneshot::Sender<Result<Accepted, Fault>>,
    interest: Interest,
}

/// Stores commands once, however often it has to try. Gives the number of the first.
pub(super) async fn append(store: &Store, session: i64, bodies: &[Vec<u8>]) -> Result<u64, Fault> {
    if bodies.iter().any(|body| body.len() > LARGEST_COMMAND) {
        let message = format!("a stored command holds at most {} MiB", LARGEST_COMMAND >> 20);
        return Err(Fault::new(ErrorCode::TooLarge, message));
    }
    let token = random_id();
    let has_tried = AtomicBool::new(false);
    store
        .retry(|| commands::append(&store.database, session, token, bodies, has_tried.swap(true, Ordering::Relaxed)))
        .await
}

/// Passes the handle's messages on. It returns soon after a close, which so need not wait for the end of an outage.
async fn forward_until_closed(
    mut relayed: mpsc::UnboundedReceiver<Relayed>,
    forward: mpsc::UnboundedSender<Relayed>,
) -> Fault {
    loop {
        let Some(message) = relayed.recv().await else {
            // Nobody waits for a handle that was dropped, so its last commands may take their time.
            drop(forward);
            return std::future::pending().await;
        };
        let reason = match &message {
            Relayed::Shutdown(Shutdown::Now(reason)) => Some(reason.clone()),
            _ => None,
        };
        _ = forward.send(message);
        if let Some(reason) = reason {
            tokio::time::sleep(CLOSING_PATIENCE).await;
            return Fault::new(ErrorCode::Closed, reason);
        }
    }
}

impl Client {
    /// Gives the handle, and the last `seq` that it sees, which is known once it has closed.
    pub(super) async fn start(
        store: Store,
        opened: SessionRow,
    ) -> Result<(Session, watch::Receiver<Option<u64>>), Fault> {
        let session = opened.info.id;
        let first = Cursor { session, next_seq: 1, least: Class::State, deltas_from: 0 };
        let mut ready = None;
        if opened.info.last_seq > 0
            && let Some(stored) = store.retry(|| events::read(&store.database, first)).await?.events.into_iter().next()
            && let EventKind::Ready(mut first_ready) = stored.event.kind
        {
            first_ready.session_id = opened.info.session_id.clone().unwrap_or(first_ready.session_id);
            ready = Some(*first_ready);
        }
        let (milestones, reached) = watch::channel(Milestones { ready, closed: None });
        let (relay, relayed) = mpsc::unbounded_channel();
        let (report_last_seq, last_seq) = watch::channel(None);
        let handle = Session::new(opened.info.key.clone(), Inbox::Relay(relay), reached, Default::default());
        let mut client = Self {
            store,
            cursor: Cursor { next_seq: opened.info.last_seq + 1, least: Class::Content, ..first },
            opened,
            milestones,
            journal: Journal::new(0).0,
            awaiting_reply: BTreeMap::new(),
            own_turns: HashSet::new(),
            own_steers: HashSet::new(),
            replays: JoinSet::new(),
            is_finishing: false,
        };
        tokio::spawn(async move {
            let (forward, forwarded) = mpsc::unbounded_channel();
            let result = tokio::select! {
                result = client.serve(forwarded) => result,
                fault = forward_until_closed(relayed, forward) => Err(fault),
            };
            client.milestones.send_modify(|milestones| milestones.closed = Some(result));
            report_last_seq.send_replace(Some(client.cursor.next_seq - 1));
        });
        Ok((handle, last_seq))
    }

    async fn serve(&mut self, mut relayed: mpsc::UnboundedReceiver<Relayed>) -> Result<(), Fault> {
        let mut listener = self.store.database.listen(Topic::Events(self.cursor.session));
        let mut messages = Vec::new();
        let mut is_behind = true;
        loop {
            if is_behind || self.is_finishing {
                let store = &self.store;
                let cursor = self.cursor;
                let page = store.retry(|| events::read(&store.database, cursor)).await?;
                is_behind = !page.is_last;
                self.take(page)?;
            }
            if self.is_finishing && !is_behind && self.has_no_work() {
                return Ok(());
            }
            tokio::select! {
                biased;
                count = relayed.recv_many(&mut messages, MOST_COMMANDS_IN_A_WRITE) => {
                    let ending = self.send(std::mem::take(&mut messages)).await?;
                    if let Some(reason) = ending.or_else(|| (count == 0).then(|| "the handle was dropped".to_owned())) {
                        return Err(Fault::new(ErrorCode::Closed, reason));
                    }
                }
                Some(Ok(replayed)) = self.replays.join_next() => drop(replayed?),
                () = std::future::ready(()), if is_behind => {}
                () = listener.wait() => is_behind = true,
            }
        }
    }

    fn has_no_work(&self) -> bool {
        let is_ready = self.milestones.borrow().ready.is_some();
        let has_turns = !self.own_turns.is_empty() || !self.own_steers.is_empty() || !self.replays.is_empty();
        is_ready && self.awaiting_reply.is_empty() && !has_turns
    }

    /// Stores the commands in one transaction. Gives the reason to close, if there is one among the messages.
    async fn send(&mut self, messages: Vec<Relayed>) -> Result<Option<String>, Fault> {
        let mut bodies = Vec::new();
        let mut replies = Vec::new();
        let mut ending = None;
        for message in messages {
            match message {
                Relayed::Command(command) if ending.is_none() => {
                    let ClientCommand { envelope, reply, interest, caller: _ } = *command;
                    bodies.push(commands::encode(&envelope));
                    replies.push(AwaitedReply { reply, interest });
                }
                Relayed::Command(_) => {}
                Relayed::Shutdown(Shutdown::Now(reason)) => ending = ending.or(Some(reason)),
                Relayed::Shutdown(Shutdown::Finish) => self.is_finishing = true,
            }
        }
        if !bodies.is_empty() {
            match append(&self.store, self.cursor.session, &bodies).await {
                Ok(first) => self.awaiting_reply.extend((first..).zip(replies)),
                Err(fault) => {
                    for awaited in replies {
                        _ = awaited.reply.send(Err(fault.clone()));
                    }
                    return Err(fault);
                }
            }
        }
        Ok(ending)
    }

    fn take(&mut self, page: Page) -> Result<(), Fault> {
        self.cursor = page.rest;
        for StoredEvent { event, command } in page.events {
            if let Some(awaited) = command.and_then(|number| self.awaiting_reply.remove(&number)) {
                self.reply(&event, awaited);
            }
            self.note(&event);
            self.journal.append(vec![event], None);
        }
        // A command that counts as applied and has no reply was refused, since no agent could be started.
        let is_refused = self.awaiting_reply.first_key_value().is_some_and(|(first, _)| *first <= page.applied_command);
        let never_began = page.refusals > self.opened.refusals && self.milestones.borrow().ready.is_none();
        match page.refusal {
            Some(refusal) if page.is_last && (is_refused || never_began) => Err(refusal),
            _ => Ok(()),
        }
    }

    fn reply(&mut self, event: &Event, AwaitedReply { reply, interest }: AwaitedReply) {
        let accepted = match (&event.kind, event.turn) {
            (EventKind::Error(fault), _) => return drop(reply.send(Err(fault.clone()))),
            (EventKind::State(state), _) => Accepted::State(state.clone()),
            (EventKind::Ack(ack), Some(turn)) if ack.repeated => {
                self.follow_earlier_turn(turn.id, interest);
                return drop(reply.send(Ok(Accepted::Turn(turn.id))));
            }
            (EventKind::Ack(ack), _) if ack.steer.is_some() => {
                self.own_steers.extend(ack.steer);
                ack.steer.map_or(Accepted::Done, Accepted::Steer)
            }
            (EventKind::Ack(ack), Some(turn)) if ack.prompt.is_some() => {
                self.own_turns.insert(turn.id);
                Accepted::Turn(turn.id)
            }
            _ => Accepted::Done,
        };
        self.journal.follow(&accepted, interest);
        _ = reply.send(Ok(accepted));
    }

    /// The turn of a repeated prompt may have begun, or ended, before this handle was opened.
    fn follow_earlier_turn(&mut self, turn: TurnId, mut interest: Interest) {
        // This handle waits for the turn when it finishes, even if nobody else does.
        interest.turn_end.get_or_insert_with(|| oneshot::channel().0);
        self.replays.spawn(replay(self.store.clone(), self.opened.clone(), turn, interest));
    }

    fn note(&mut self, event: &Event) {
        self.milestones.send_if_modified(|milestones| milestones.note(event));
        match (&event.kind, event.turn) {
            (EventKind::TurnEnd(_), Some(turn)) => _ = self.own_turns.remove(&turn.id),
            (EventKind::Steered(steered), _) if self.own_steers.remove(&steered.steer) => {
                self.own_turns.extend(steered.as_turn);
            }
            _ => {}
        }
    }
}

/// Serves an interest in a turn from the session's first event on, and waits if need be. Gives the conversation's id.
pub(super) async fn replay(
    store: Store,
    row: SessionRow,
    turn: TurnId,
    interest: Interest,
) -> Result<Option<String>, Fault> {
    let mut listener = store.database.listen(Topic::Events(row.info.id));
    let mut cursor = Cursor { session: row.info.id, next_seq: 1, least: Class::State, deltas_from: 0 };
    let mut journal = Journal::new(0).0;
    let mut milestones = Milestones::default();
    let mut last_refusal = None;
    journal.follow(&Accepted::Turn(turn), interest);
    loop {
        let page = store.retry(|| events::read(&store.database, cursor)).await?;
        cursor = page.rest;
        for StoredEvent { event, command } in page.events {
            milestones.note(&event);
            if let (EventKind::Error(fault), Some(_)) = (&event.kind, command) {
                last_refusal = Some(fault.clone());
            }
            journal.append(vec![event], None);
            if !journal.is_followed() {
                return Ok(milestones.ready.map(|ready| ready.session_id));
            }
        }
        if page.is_last && !journal.state().knows(turn) && !page.has_waiting_commands {
            // A run's prompt has been refused if it never became a turn.
            return Err(last_refusal.or(page.refusal).filter(|_| row.info.is_run).unwrap_or_else(|| no_turn(turn)));
        }
        if page.is_last {
            listener.wait().await;
        }
    }
}
