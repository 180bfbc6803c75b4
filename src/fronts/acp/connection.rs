//! Answers the editor's requests, or passes each to its session. It never waits for one, so no session delays another.

use std::{rc::Rc, time::Duration};

use serde_json::Value;
use tokio::{
    sync::mpsc::{Receiver, UnboundedSender},
    task::JoinSet,
    time::timeout,
};

use super::{
    Shared, errors,
    input::Incoming,
    params::{Call, SessionCall},
    session::{EditorSession, Order},
};

/// At the end, how long the sessions get to close by themselves, and then the editor to read what is left.
const PATIENCE: Duration = Duration::from_secs(2);

pub(super) struct Connection {
    shared: Rc<Shared>,
    tasks: JoinSet<()>,
    /// Every session, even one that has no id yet.
    inboxes: Vec<UnboundedSender<Order>>,
}

impl Connection {
    pub(super) fn new(shared: Rc<Shared>) -> Self {
        Self { shared, tasks: JoinSet::new(), inboxes: Vec::new() }
    }

    pub(super) async fn serve(mut self, mut incoming: Receiver<Incoming>) {
        loop {
            match incoming.recv().await.unwrap_or(Incoming::End) {
                Incoming::Request { id, call: Ok(call) } => self.answer(id, call),
                Incoming::Request { id, call: Err(error) } => self.shared.output.refuse(&id, &error),
                Incoming::Cancel(session) => {
                    if let Some(inbox) = self.inbox_of(&session) {
                        _ = inbox.send(Order::Cancel);
                    }
                }
                Incoming::Response { id, result } => {
                    if let Some(inbox) = self.shared.open_requests.borrow_mut().remove(&id) {
                        _ = inbox.send(Order::Response { id, result });
                    }
                }
                Incoming::End => return self.end().await,
            }
            while self.tasks.try_join_next().is_some() {}
        }
    }

    fn answer(&mut self, request: Value, call: Call) {
        let shared = self.shared.clone();
        match call {
            Call::Initialize { capabilities } => shared.output.respond(&request, Ok(shared.initialize(&capabilities))),
            Call::Authenticate { method } => shared.output.respond(&request, shared.authenticate(&method)),
            Call::List { cwd } => {
                self.tasks.spawn_local(async move { shared.output.respond(&request, shared.list(cwd).await) });
            }
            Call::New(workspace) => {
                _ = self.start_session(None).send(Order::Begin { request, workspace, source: None })
            }
            Call::Fork { source, workspace } => {
                _ = self.start_session(None).send(Order::Begin { request, workspace, source: Some(source) });
            }
            Call::Session { id, call } => {
                let inbox = match (self.inbox_of(&id), &call) {
                    (Some(inbox), _) => inbox,
                    (None, SessionCall::Reopen { .. } | SessionCall::Delete) => self.start_session(Some(id)),
                    (None, _) => return shared.output.refuse(&request, &errors::not_open(&id)),
                };
                _ = inbox.send(Order::Call { request, call });
            }
        }
    }

    fn inbox_of(&self, session: &str) -> Option<UnboundedSender<Order>> {
        self.shared.sessions.borrow().get(session).cloned()
    }

    fn start_session(&mut self, id: Option<String>) -> UnboundedSender<Order> {
        let session = EditorSession::new(self.shared.clone(), id);
        let inbox = session.inbox();
        self.tasks.spawn_local(session.run());
        self.inboxes.retain(|inbox| !inbox.is_closed());
        self.inboxes.push(inbox.clone());
        inbox
    }

    async fn end(mut self) {
        // An editor that reads no more must not keep a session from closing.
        let _waiver = self.shared.output.credits().waive();
        for inbox in &self.inboxes {
            _ = inbox.send(Order::End);
        }
        self.wait_for_tasks().await;
        self.shared.pool.shutdown(Duration::ZERO).await;
        self.wait_for_tasks().await;
        _ = timeout(PATIENCE, self.shared.output.drain()).await;
    }

    async fn wait_for_tasks(&mut self) {
        _ = timeout(PATIENCE, async { while self.tasks.join_next().await.is_some() {} }).await;
    }
}
