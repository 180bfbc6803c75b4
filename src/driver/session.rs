//! The handle of a running session, and of one of its turns.

use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering},
};

use actix::Recipient;
use futures::future::BoxFuture;
use tokio::sync::{oneshot, watch};
use tracing::Span;

use super::Events;
use crate::{
    actors::session::{ClientEnds, inbox::Inbox, output::Milestones, tracker::ClientCommand},
    journal::{Interest, Watcher, credits::Credits},
    messages::{
        Command, Configuration, Envelope, ErrorCode, Fault, HostCallId, Prompt, Ready, Reply, RequestId, State, TaskId,
        ToolOutput, TurnEnd, TurnId,
    },
    tracker::{Accepted, Shutdown},
};

/// A running agent. Clones share it, and dropping the last one, and its [`Turn`]s, ends the session.
///
/// A command takes effect when its method is called, even if the future is then dropped.
///
/// ```no_run
/// # async fn example(driver: turnwise::Driver) -> Result<(), turnwise::Fault> {
/// let (session, mut events) = driver.session().open().await?;
/// session.submit("Run the tests.").await?;
/// session.shutdown(turnwise::Shutdown::Finish);
/// while let Some(event) = events.next().await {
///     println!("{:?}", event.kind);
/// }
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
pub struct Session(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    key: String,
    inbox: Inbox,
    milestones: watch::Receiver<Milestones>,
    credits: Credits,
    steers_sent: AtomicU64,
}

impl Drop for Shared {
    fn drop(&mut self) {
        self.inbox.shutdown(Shutdown::Now("the session was dropped".to_owned()));
    }
}

impl Session {
    pub(super) fn from_ends(ClientEnds { key, tracker, reader, milestones, credits }: ClientEnds) -> (Self, Events) {
        (Self::new(key, Inbox::Tracker(tracker), milestones, credits), Events(reader))
    }

    pub(crate) fn new(key: String, inbox: Inbox, milestones: watch::Receiver<Milestones>, credits: Credits) -> Self {
        Self(Arc::new(Shared { key, inbox, milestones, credits, steers_sent: AtomicU64::new(0) }))
    }

    /// Our own name for the session. It is known at once and never changes, unlike the agent's `session_id`.
    pub fn key(&self) -> &str {
        &self.0.key
    }

    pub(crate) fn conversation_id(&self) -> Option<String> {
        self.0.milestones.borrow().ready.as_ref().map(|ready| ready.session_id.clone())
    }

    /// Waits until the agent can take a prompt. The `session_id` is the current one.
    pub async fn ready(&self) -> Result<Ready, Fault> {
        let milestones = self.milestones(|milestones| milestones.ready.is_some() || milestones.closed.is_some()).await;
        milestones.ready.ok_or_else(|| self.why_ended())
    }

    /// Queues a prompt. Prompts run one at a time, in order. One with the [key](Prompt::key) of an earlier prompt
    /// runs nothing, and gives that prompt's turn.
    pub fn submit(&self, prompt: impl Into<Prompt>) -> BoxFuture<'static, Result<Turn, Fault>> {
        self.submit_watched(prompt.into(), None)
    }

    pub(super) fn submit_watched(
        &self,
        prompt: Prompt,
        watcher: Option<Watcher>,
    ) -> BoxFuture<'static, Result<Turn, Fault>> {
        let session = self.clone();
        let (ended, end) = oneshot::channel();
        let accepted = self.command(Command::Submit(prompt).into(), Interest { turn_end: Some(ended), watcher });
        Box::pin(async move {
            match accepted.await? {
                Accepted::Turn(id) => Ok(Turn { id, end, session }),
                _ => Err(session.why_ended()),
            }
        })
    }

    /// Withdraws a queued turn or interrupts a running one. Its `turn_end` comes once the agent has stopped.
    pub fn cancel(&self, turn: TurnId) -> impl Future<Output = Result<(), Fault>> + Send + use<> {
        self.send(Command::Cancel { turn })
    }

    /// Replies to a question or an approval. Its `input_resolved` comes once the agent has the reply.
    pub fn answer(&self, request: RequestId, reply: Reply) -> impl Future<Output = Result<(), Fault>> + Send + use<> {
        self.send(Command::Answer { request, reply })
    }

    /// Replies to a `tool_call` of one of the [client's tools](super::Request::client_tool).
    pub fn reply(
        &self,
        call: HostCallId,
        output: ToolOutput,
    ) -> impl Future<Output = Result<(), Fault>> + Send + use<> {
        self.send(Command::ToolReply { call, output })
    }

    /// Changes the model, the effort or the permissions from the next turn on, queued prompts included.
    ///
    /// A `configured` event follows once the agent has made the change. If the agent refuses it, there is an `error`, and
    /// the queued prompts, or else the next, end `undelivered`. After a refused change of permissions every prompt ends so,
    /// until another change has set them.
    pub fn configure(&self, change: Configuration) -> impl Future<Output = Result<(), Fault>> + Send + use<> {
        self.send(Command::Configure(change))
    }

    /// Stops a background task, where the agent can. Its `task_end` comes once it has stopped.
    pub fn stop_task(&self, task: TaskId) -> impl Future<Output = Result<(), Fault>> + Send + use<> {
        self.send(Command::StopTask { task })
    }

    /// Everything that is open.
    pub async fn status(&self) -> Result<State, Fault> {
        match self.command(Command::Status.into(), Interest::default()).await? {
            Accepted::State(state) => Ok(*state),
            _ => Err(self.why_ended()),
        }
    }

    /// Sends any command. Its reply, `ack`, `state` or `error`, is in the stream, as it is for the other methods.
    pub fn send<C: Into<Envelope>>(&self, command: C) -> impl Future<Output = Result<(), Fault>> + Send + use<C> {
        futures::TryFutureExt::map_ok(self.command(command.into(), Interest::default()), drop)
    }

    /// Takes commands as actix messages. Unlike a clone of the session, it does not keep the session open.
    pub fn recipient(&self) -> Recipient<Command> {
        self.inbox().recipient()
    }

    pub(crate) fn has_ended(&self) -> bool {
        self.0.milestones.borrow().closed.is_some()
    }

    pub(crate) fn inbox(&self) -> &Inbox {
        &self.0.inbox
    }

    pub(crate) fn credits(&self) -> &Credits {
        &self.0.credits
    }

    pub(super) fn steers_sent(&self) -> u64 {
        self.0.steers_sent.load(Ordering::Relaxed)
    }

    /// Begins to end the session, and returns at once.
    pub fn shutdown(&self, how: Shutdown) {
        self.0.inbox.shutdown(how);
    }

    /// Lets the running and queued turns finish, then ends the session. Background tasks are not waited for.
    pub async fn finish(&self) -> Result<(), Fault> {
        self.end(Shutdown::Finish).await
    }

    /// Ends the session now. Open turns end in an error. When this returns, the processes are gone.
    pub async fn close(&self) -> Result<(), Fault> {
        self.end(Shutdown::Now("the session was closed".to_owned())).await
    }

    /// Waits for the session to end. It is an error unless the client ended it.
    pub async fn closed(&self) -> Result<(), Fault> {
        match self.milestones(|milestones| milestones.closed.is_some()).await.closed {
            Some(Ok(()) | Err(Fault { code: ErrorCode::Closed, .. })) => Ok(()),
            _ => Err(self.why_ended()),
        }
    }

    async fn end(&self, how: Shutdown) -> Result<(), Fault> {
        let _waiver = self.0.credits.waive();
        self.shutdown(how);
        self.closed().await
    }

    async fn milestones(&self, reached: impl FnMut(&Milestones) -> bool) -> Milestones {
        let mut milestones = self.0.milestones.clone();
        _ = milestones.wait_for(reached).await;
        milestones.borrow().clone()
    }

    pub(super) fn command(
        &self,
        envelope: Envelope,
        interest: Interest,
    ) -> impl Future<Output = Result<Accepted, Fault>> + Send + use<> {
        let session = self.clone();
        let (reply, replied) = oneshot::channel();
        if matches!(envelope.command, Ok(Command::Steer { .. })) {
            self.0.steers_sent.fetch_add(1, Ordering::Relaxed);
        }
        self.0.inbox.command(ClientCommand { envelope, reply, interest, caller: Span::current() });
        async move { replied.await.unwrap_or_else(|_| Err(session.why_ended())) }
    }

    pub(super) fn why_ended(&self) -> Fault {
        match &self.0.milestones.borrow().closed {
            Some(Err(fault)) => fault.clone(),
            Some(Ok(())) => Fault::new(ErrorCode::Closed, "the session has ended"),
            None => Fault::new(ErrorCode::Internal, "the session's actors have stopped"),
        }
    }
}

/// An accepted prompt. Await it for its ending; dropping it cancels nothing.
///
/// While it is awaited, unread events are buffered without limit, so a caller who never reads cannot deadlock.
#[derive(Debug)]
pub struct Turn {
    pub(super) id: TurnId,
    pub(super) end: oneshot::Receiver<Result<TurnEnd, Fault>>,
    pub(super) session: Session,
}

impl Turn {
    /// Its id in the stream.
    pub fn id(&self) -> TurnId {
        self.id
    }
}

impl IntoFuture for Turn {
    /// An error only if the agent never became ready, or the runtime stopped. A failed turn is a value.
    type Output = Result<TurnEnd, Fault>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        let Self { end, session, .. } = self;
        Box::pin(async move {
            let _waiver = session.0.credits.waive();
            end.await.unwrap_or_else(|_| Err(session.why_ended()))
        })
    }
}
