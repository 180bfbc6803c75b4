//! Beginning, forking, reopening and deleting a session.

use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::{Instant, timeout_at};

use super::{Backend, EditorSession, Settings};
use crate::{
    dialects::{History, Options, acp::protocol::RpcError},
    fronts::acp::{
        errors::{self, of_fault},
        params::Workspace,
        records::{Origin, Record},
    },
    messages::{ErrorCode, Event, EventKind, Fault},
};

/// How long an opening waits for the catalog, which an agent may have to fetch. A later one comes as an update.
const CATALOG_PATIENCE: Duration = Duration::from_secs(5);

/// A session of the pool that has become ready.
struct Opened {
    backend: Backend,
    conversation: String,
    /// What the conversation was made from, if it is a new one.
    origin: Option<Origin>,
    /// The events that came before the catalog, which the editor may get only after the response.
    early_events: Vec<Event>,
}

impl EditorSession {
    /// `session/new`, or with a source `session/fork`.
    pub(super) async fn begin(&mut self, request: &Value, workspace: Workspace, source: Option<String>) {
        let options = workspace.options(&self.shared.options);
        let opened = match &source {
            None => self.open(options).await,
            Some(id) => self.open_fork(id, options).await,
        };
        let opened = match opened {
            Ok(opened) => opened,
            Err(fault) => return self.shared.output.refuse(request, &of_fault(fault)),
        };
        self.take_id(&opened.conversation);
        self.workspace = Some(workspace);
        self.needs_title = source.is_none();
        let early_events = self.adopt(opened).await;
        let mut result = self.settings.describe();
        result["sessionId"] = self.id().into();
        self.confirm_opening(request, result, early_events).await;
    }

    /// `session/load` and `session/resume`.
    pub(super) async fn reopen(
        &mut self,
        request: &Value,
        workspace: Workspace,
        replays: bool,
    ) -> Result<(), RpcError> {
        if self.prompt.is_some() {
            return Err(errors::busy());
        }
        if self.workspace.is_none() {
            self.record = self.find_record(self.id()).await.map_err(of_fault)?;
            self.settings = Settings::default();
        }
        if self.workspace.as_ref() != Some(&workspace) {
            self.stop_backend().await;
        }
        let early_events = self.ensure_backend(&workspace).await.map_err(of_fault)?;
        if replays && let Err(fault) = self.replay(&workspace).await {
            self.close().await;
            return Err(of_fault(fault));
        }
        self.workspace = Some(workspace);
        let result = self.settings.describe();
        self.confirm_opening(request, result, early_events).await;
        Ok(())
    }

    pub(super) async fn delete(&mut self) -> Result<Value, RpcError> {
        self.close().await;
        let record = self.shared.records.find(self.id()).await;
        match self.shared.driver.delete_conversation(&record.conversation).await {
            Err(fault) if fault.code == ErrorCode::UnknownConversation && record.unsaved.is_some() => {}
            outcome => outcome.map_err(of_fault)?,
        }
        if record.session != record.conversation {
            // What the session held before its id changed would otherwise be listed again.
            match self.shared.driver.delete_conversation(&record.session).await {
                Err(fault) if fault.code == ErrorCode::UnknownConversation => {}
                outcome => outcome.map_err(of_fault)?,
            }
        }
        self.record = Record::plain(&record.session);
        self.save_record().await;
        Ok(json!({}))
    }

    /// Opens a session of the pool on our conversation, unless there is one. Gives its early events.
    pub(super) async fn ensure_backend(&mut self, workspace: &Workspace) -> Result<Vec<Event>, Fault> {
        if self.backend.is_some() {
            return Ok(Vec::new());
        }
        let options = self.settings.applied_to(workspace.options(&self.shared.options));
        let opened = self.open_recorded(&self.record.clone(), options).await?;
        Ok(self.adopt(opened).await)
    }

    pub(super) async fn save_record(&mut self) {
        if let Err(error) = self.shared.records.save(self.record.clone()).await {
            self.updates
                .defer_warning(format!("this session may not load after a restart: cannot note its id: {error}"));
        }
    }

    async fn find_record(&self, id: &str) -> Result<Record, Fault> {
        let record = self.shared.records.find(id).await;
        let resuming = Options { history: History::Resume(record.conversation.clone()), ..Options::default() };
        match self.shared.driver.check_options(resuming) {
            Err(fault) if fault.code == ErrorCode::BadOptions => {
                Err(Fault::new(ErrorCode::UnknownConversation, format!("there is no session {id:?}")))
            }
            outcome => outcome.map(|()| record),
        }
    }

    async fn open_fork(&mut self, source: &str, options: Options) -> Result<Opened, Fault> {
        let record = self.find_record(source).await?;
        self.open_recorded(&record, Options { fork: true, ..options }).await
    }

    /// Opens the record's conversation. If the agent never saved that, it is made again.
    async fn open_recorded(&mut self, record: &Record, options: Options) -> Result<Opened, Fault> {
        let history = History::Resume(record.conversation.clone());
        let outcome = self.open(Options { history, ..options.clone() }).await;
        let is_unknown = outcome.as_ref().is_err_and(|fault| fault.code == ErrorCode::UnknownConversation);
        match record.unsaved.clone().filter(|_| is_unknown) {
            None => outcome,
            Some(Origin::Empty) => self.open(Options { fork: false, ..options }).await,
            Some(Origin::Fork(id)) => self.open(Options { history: History::Resume(id), fork: true, ..options }).await,
        }
    }

    async fn open(&mut self, options: Options) -> Result<Opened, Fault> {
        let origin = match options.resumed_id() {
            None => Some(Origin::Empty),
            Some(id) => options.fork.then(|| Origin::Fork(id.to_owned())),
        };
        let has_catalog = options.catalog;
        let request = self.shared.driver.session().options(options);
        let (session, mut events) = self.shared.pool.start_with_reader(request).await?;
        let ready = match session.ready().await {
            Ok(ready) => ready,
            Err(fault) => {
                // The conversation is free for another try only once the session has ended.
                while events.next().await.is_some() {}
                return Err(fault);
            }
        };
        let mut early_events = Vec::new();
        let deadline = Instant::now() + CATALOG_PATIENCE;
        while has_catalog && let Ok(event) = timeout_at(deadline, events.next()).await {
            match event {
                Some(Event { kind: EventKind::Catalog(catalog), .. }) => {
                    self.settings.catalog = *catalog;
                    break;
                }
                Some(event) => early_events.push(event),
                None => {
                    session.closed().await?;
                    return Err(Fault::new(ErrorCode::Closed, "the session ended as it opened"));
                }
            }
        }
        let backend = Backend { session, events, running_turn: None, is_ending: false, fatal_error: None };
        Ok(Opened { backend, conversation: ready.session_id, origin, early_events })
    }

    async fn adopt(&mut self, opened: Opened) -> Vec<Event> {
        self.backend = Some(opened.backend);
        self.settings.forget_pending();
        if opened.origin.is_some() || opened.conversation != self.record.conversation {
            self.record.conversation = opened.conversation;
            self.record.unsaved = opened.origin;
            self.save_record().await;
        }
        opened.early_events
    }

    /// An editor drops the updates of a session that it has not heard of, so the response comes first.
    async fn confirm_opening(&mut self, request: &Value, result: Value, early_events: Vec<Event>) {
        self.shared.output.respond(request, Ok(result));
        self.show_commands();
        self.take_early_events(early_events).await;
    }

    pub(super) async fn take_early_events(&mut self, events: Vec<Event>) {
        self.updates.show_deferred_warnings();
        for event in events {
            self.take_event(event).await;
        }
    }

    async fn replay(&mut self, workspace: &Workspace) -> Result<(), Fault> {
        let read = |id| self.shared.driver.read_conversation(&workspace.cwd, id);
        let mut past = match (read(&self.record.conversation).await, &self.record.unsaved) {
            (Err(fault), Some(origin)) if fault.code == ErrorCode::UnknownConversation => match origin {
                Origin::Empty => return Ok(()),
                Origin::Fork(id) => read(id).await?,
            },
            (outcome, _) => outcome?,
        };
        while let Some(event) = past.next().await {
            self.updates.replay(event?);
            self.shared.output.room().await;
        }
        self.updates.begin_answer();
        Ok(())
    }
}
