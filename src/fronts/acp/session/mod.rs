//! One session as the editor knows it.
//!
//! It outlives the pool's session behind it. If that one ends, as when its agent crashes, the next prompt opens another
//! on the same conversation.

mod asking;
mod opening;
mod prompting;
mod questions;
mod settings;

use std::{collections::HashMap, future::pending, rc::Rc};

use futures::FutureExt;
use serde_json::{Value, json, value::RawValue};
use tokio::{
    sync::mpsc::{self, UnboundedReceiver, UnboundedSender},
    time::{Instant, sleep_until},
};

use self::{asking::OpenRequest, prompting::OpenPrompt, settings::Settings};
use super::{
    Shared, errors,
    params::{SessionCall, Workspace},
    records::{Origin, Record},
    updates::Updates,
};
use crate::{
    dialects::acp::protocol::RpcError,
    driver::{Events, Session},
    fronts::stdio::Stdout,
    messages::{Command, Envelope, ErrorCode, Event, EventKind, Fault, TurnId},
    tracker::Shutdown,
};

/// How many events are taken in a row, before the editor's orders and the room for output are looked at again.
const LONGEST_RUN_OF_EVENTS: usize = 256;

/// What the connection tells a session.
pub(super) enum Order {
    /// Begin a conversation, which is a copy if it has a `source`.
    Begin {
        request: Value,
        workspace: Workspace,
        source: Option<String>,
    },
    Call {
        request: Value,
        call: SessionCall,
    },
    Cancel,
    Response {
        id: u64,
        result: Option<Box<RawValue>>,
    },
    /// The connection is ending.
    End,
}

/// A session of the pool.
struct Backend {
    session: Session,
    events: Events,
    running_turn: Option<TurnId>,
    /// Whether it takes no more prompts.
    is_ending: bool,
    /// Why it has failed.
    fatal_error: Option<Fault>,
}

pub(super) struct EditorSession {
    shared: Rc<Shared>,
    inbox: UnboundedSender<Order>,
    orders: UnboundedReceiver<Order>,
    record: Record,
    /// Present while the session is open.
    workspace: Option<Workspace>,
    backend: Option<Backend>,
    updates: Updates,
    settings: Settings,
    prompt: Option<OpenPrompt>,
    /// Our requests to the editor, by their ids.
    requests: HashMap<u64, OpenRequest>,
    needs_title: bool,
}

impl EditorSession {
    /// A session that is not open yet. A new one has no id before its agent is ready.
    pub(super) fn new(shared: Rc<Shared>, id: Option<String>) -> Self {
        let (inbox, orders) = mpsc::unbounded_channel();
        let mut session = Self {
            updates: Updates::new(shared.output.clone(), shared.editor.get()),
            shared,
            inbox,
            orders,
            record: Record::default(),
            workspace: None,
            backend: None,
            settings: Settings::default(),
            prompt: None,
            requests: HashMap::new(),
            needs_title: false,
        };
        if let Some(id) = id {
            session.take_id(&id);
        }
        session
    }

    pub(super) fn inbox(&self) -> UnboundedSender<Order> {
        self.inbox.clone()
    }

    fn id(&self) -> &str {
        &self.record.session
    }

    fn take_id(&mut self, id: &str) {
        self.record = Record::plain(id);
        self.updates.session_id = id.to_owned();
        self.shared.sessions.borrow_mut().insert(id.to_owned(), self.inbox());
    }

    pub(super) async fn run(mut self) {
        while self.workspace.is_some() || !self.orders.is_empty() {
            let deadline = self.prompt.as_ref().and_then(OpenPrompt::deadline);
            tokio::select! {
                Some(order) = self.orders.recv() => self.obey(order).await,
                event = next_event(&mut self.backend, &self.shared) => self.take_events(event).await,
                () = until(deadline) => self.stop_backend().await,
            }
        }
        self.shared.sessions.borrow_mut().remove(self.id());
    }

    async fn obey(&mut self, order: Order) {
        match order {
            Order::Begin { request, workspace, source } => self.begin(&request, workspace, source).await,
            Order::Call { request, call } => {
                if let Err(error) = self.call(&request, call).await {
                    self.shared.output.refuse(&request, &error);
                }
            }
            Order::Cancel => self.cancel(),
            Order::Response { id, result } => self.responded(id, result.as_deref()),
            Order::End => self.close().await,
        }
    }

    /// Each call sends its own result, since some must be followed by updates and a prompt's comes much later.
    async fn call(&mut self, request: &Value, call: SessionCall) -> Result<(), RpcError> {
        let result = match call {
            SessionCall::Reopen { workspace, replays } => return self.reopen(request, workspace, replays).await,
            SessionCall::Delete => self.delete().await?,
            _ if self.workspace.is_none() => return Err(errors::not_open(self.id())),
            SessionCall::Prompt(prompt) => return self.submit(request, prompt).await,
            SessionCall::SetMode(mode) => self.set_mode(&mode)?,
            SessionCall::SetOption { option, value } => self.set_option(&option, &value)?,
            SessionCall::Close => {
                self.close().await;
                json!({})
            }
        };
        self.shared.output.respond(request, Ok(result));
        Ok(())
    }

    /// Sends a command whose refusal means only that it came too late.
    fn command(&self, command: Command) {
        self.command_as("other", command);
    }

    /// The direct reply has this name as its `ref`, which tells it from an error of the agent's.
    fn command_as(&self, name: &str, command: Command) {
        if let Some(backend) = &self.backend {
            drop(backend.session.send(Envelope { command: Ok(command), reference: Some(name.into()) }));
        }
    }

    /// Takes this event and those that are ready behind it, so that their deltas become one update.
    async fn take_events(&mut self, first: Option<Event>) {
        let mut next = Some(first);
        for taken in 1.. {
            match next {
                Some(Some(event)) => self.take_event(event).await,
                Some(None) => return self.backend_ended(),
                None => break,
            }
            let backend = self.backend.as_mut().filter(|_| taken < LONGEST_RUN_OF_EVENTS);
            next = backend.and_then(|backend| backend.events.next().now_or_never());
        }
        self.updates.flush_text();
    }

    async fn take_event(&mut self, event: Event) {
        if event.kind.is_delta() {
            return self.updates.show(event);
        }
        if let Some(backend) = &mut self.backend {
            backend.note(&event);
        }
        let is_prompt_over = self.follow_prompt(&event);
        let is_saved = matches!(&event.kind, EventKind::TurnEnd(end) if end.model.is_some());
        match event.kind {
            EventKind::Session { session_id } => {
                self.record.conversation = session_id;
                self.record.unsaved.get_or_insert(Origin::Empty);
                self.save_record().await;
            }
            EventKind::Catalog(catalog) => self.catalog_changed(*catalog),
            EventKind::Configured { change, .. } => self.settings.change_made(&change),
            EventKind::InputRequest { request, .. } => self.ask(*request),
            EventKind::InputResolved { request, .. } => self.withdraw(request),
            // The prompt's reply tells of an error that concerns it, and the editor knows what it has closed.
            EventKind::Error(_) if event.reference.is_some() => {}
            EventKind::Error(fault) if fault.fatal && (self.prompt.is_some() || fault.code == ErrorCode::Closed) => {}
            // It may be the refusal of a change of settings.
            EventKind::Error(_) => {
                self.settings.forget_pending();
                self.updates.show(event);
            }
            _ => self.updates.show(event),
        }
        if is_prompt_over {
            self.conclude_prompt();
        }
        if is_saved && self.record.unsaved.take().is_some() {
            self.save_record().await;
        }
    }

    fn backend_ended(&mut self) {
        self.conclude_prompt();
        self.updates.flush_text();
        self.backend = None;
    }

    /// Ends the pool's session, and passes on its last events. When this returns, its processes are gone.
    async fn stop_backend(&mut self) {
        if let Some(Backend { session, running_turn, .. }) = &self.backend {
            if self.shared.output.has_lost_reader() {
                Stdout::give_up(session);
            } else if self.prompt.is_some() || running_turn.is_some() {
                session.shutdown(Shutdown::Now("the session was closed".to_owned()));
            } else {
                session.shutdown(Shutdown::Finish);
            }
        }
        while let Some(backend) = &mut self.backend {
            let event = backend.events.next().await;
            self.take_events(event).await;
        }
    }

    async fn close(&mut self) {
        if let Some(prompt) = &mut self.prompt {
            prompt.mark_cancelled();
        }
        self.stop_backend().await;
        self.workspace = None;
    }
}

impl Backend {
    fn note(&mut self, event: &Event) {
        match &event.kind {
            EventKind::TurnStart { .. } => self.running_turn = event.turn.map(|turn| turn.id),
            EventKind::TurnEnd(_) if self.running_turn == event.turn.map(|turn| turn.id) => self.running_turn = None,
            EventKind::Error(fault) if fault.fatal => {
                self.is_ending = true;
                self.fatal_error = Some(fault.clone());
            }
            _ => {}
        }
    }
}

/// Gives `None` when the pool's session has ended, and waits for ever while there is none.
async fn next_event(backend: &mut Option<Backend>, shared: &Shared) -> Option<Event> {
    let Some(backend) = backend else {
        return pending().await;
    };
    shared.output.room().await;
    backend.events.next().await
}

async fn until(deadline: Option<Instant>) {
    match deadline {
        Some(deadline) => sleep_until(deadline).await,
        None => pending().await,
    }
}
