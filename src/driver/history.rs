//! Lists, reads and deletes an agent's saved conversations.

use std::{
    cell::Cell,
    cmp::Reverse,
    io,
    path::Path,
    pin::Pin,
    task::{Context, Poll},
    thread,
};

use futures::{Stream, StreamExt};
use tokio::sync::{mpsc, oneshot};

use super::{Driver, fence::refused, start::AgentPaths};
use crate::{
    actors::{
        agent::process::{ProcessSpec, WrapperSpec, cannot_start, variables},
        session::conversation::WriteGuard,
    },
    dialects::{self, AgentProgram, Conversation, ConversationLock, HistoryReader, Launch, LineExchange, Options},
    messages::{ErrorCode, Event, Fault, Feature},
    sys::{
        fence,
        keeper::{AgentCommand, Exchange, Marker},
        scratch::Scratch,
    },
};

/// How many events are read ahead of the caller. One event can hold many megabytes.
const READ_AHEAD: usize = 16;

/// The events of a saved conversation. They are read as they are taken, and dropping this stops the reading.
///
/// An `Err` is the last item, and means that the rest could not be read.
#[derive(Debug)]
pub struct PastEvents {
    first: Option<Event>,
    /// `None` marks the end, so that a reader that has panicked is not taken for one that has finished.
    rest: mpsc::Receiver<Option<Result<Event, Fault>>>,
    has_ended: bool,
}

impl Driver {
    /// The conversations that were held in this folder, newest first. No model is called.
    ///
    /// ```no_run
    /// # async fn example(driver: turnwise::Driver) -> Result<(), Box<dyn std::error::Error>> {
    /// for conversation in driver.conversations("repo").await? {
    ///     println!("{} {}", conversation.id, conversation.label());
    /// }
    /// # Ok(()) }
    /// ```
    pub async fn conversations(&self, folder: impl AsRef<Path>) -> Result<Vec<Conversation>, Fault> {
        let query = Query::new(self, folder.as_ref());
        result_from_own_thread(move || query.list()).await
    }

    /// A saved conversation as the events of one session, with each prompt in its `ack`. No model is called.
    ///
    /// It finds any conversation that a session in this folder could resume, and another process may be writing to it.
    /// Any other id is an [`ErrorCode::UnknownConversation`].
    ///
    /// ```no_run
    /// # async fn example(driver: turnwise::Driver, id: &str) -> Result<(), Box<dyn std::error::Error>> {
    /// let mut events = driver.read_conversation("repo", id).await?;
    /// while let Some(event) = events.next().await {
    ///     println!("{:?}", event?.kind);
    /// }
    /// # Ok(()) }
    /// ```
    pub async fn read_conversation(
        &self,
        folder: impl AsRef<Path>,
        id: impl Into<String>,
    ) -> Result<PastEvents, Fault> {
        let query = Query::new(self, folder.as_ref());
        let id = id.into();
        let (sender, rest) = mpsc::channel(READ_AHEAD);
        on_own_thread(move || {
            let send = |event| sender.blocking_send(Some(Ok(event))).map_err(|_| io::ErrorKind::BrokenPipe.into());
            let read = query.read(&id, &mut |events| events.into_iter().try_for_each(send));
            _ = sender.blocking_send(read.err().map(Err));
        })?;
        let mut events = PastEvents { first: None, rest, has_ended: false };
        events.first = events.next().await.transpose()?;
        Ok(events)
    }

    /// Removes a saved conversation from the agent's profile, for good.
    ///
    /// One that a session has open is an [`ErrorCode::Busy`], and an unknown id an [`ErrorCode::UnknownConversation`].
    pub async fn delete_conversation(&self, id: impl Into<String>) -> Result<(), Fault> {
        let driver = self.clone();
        let id = id.into();
        let delete = move || {
            // A conversation is found by its id alone, and its own folder may be gone.
            let mut folder = Scratch::new();
            folder.make().map_err(cannot_start)?;
            Query::new(&driver, folder.path()).delete(&id)
        };
        result_from_own_thread(delete).await
    }
}

impl PastEvents {
    /// The next event, without the need to import a stream trait.
    pub async fn next(&mut self) -> Option<Result<Event, Fault>> {
        StreamExt::next(self).await
    }
}

impl Stream for PastEvents {
    type Item = Result<Event, Fault>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        if self.first.is_some() || self.has_ended {
            return Poll::Ready(self.first.take().map(Ok));
        }
        let item = std::task::ready!(self.rest.poll_recv(cx)).unwrap_or_else(|| Some(Err(reader_panicked())));
        self.has_ended = !matches!(item, Some(Ok(_)));
        Poll::Ready(item)
    }
}

/// A reader waits for its caller for as long as that takes, so it must not use up a thread that plans sessions.
fn on_own_thread(job: impl FnOnce() + Send + 'static) -> Result<(), Fault> {
    thread::Builder::new().name("turnwise-history".to_owned()).spawn(job).map(drop).map_err(cannot_start)
}

async fn result_from_own_thread<T: Send + 'static>(
    job: impl FnOnce() -> Result<T, Fault> + Send + 'static,
) -> Result<T, Fault> {
    let (sender, result) = oneshot::channel();
    on_own_thread(move || drop(sender.send(job())))?;
    result.await.map_err(|_| reader_panicked())?
}

fn reader_panicked() -> Fault {
    Fault::new(ErrorCode::Internal, "reading the history panicked")
}

/// Whose history is asked for, and in which folder.
struct Query {
    driver: Driver,
    options: Options,
}

impl Query {
    fn new(driver: &Driver, folder: &Path) -> Self {
        Self { driver: driver.clone(), options: Options { cwd: Some(folder.to_owned()), ..Options::default() } }
    }

    fn list(self) -> Result<Vec<Conversation>, Fault> {
        let program = self.program()?;
        let mut conversations = self.reader()?.list(&self.driver.site(&program.paths), &program)?;
        conversations.sort_by_key(|conversation| Reverse(conversation.updated_at));
        Ok(conversations)
    }

    fn read(self, id: &str, emit: &mut dyn FnMut(Vec<Event>) -> io::Result<()>) -> Result<(), Fault> {
        let program = self.program()?;
        self.reader()?.read(id, &self.driver.site(&program.paths), &program, emit)
    }

    fn delete(self, id: &str) -> Result<(), Fault> {
        let program = self.program()?;
        let site = self.driver.site(&program.paths);
        let mut fence = self.driver.fence(&self.options, site.cwd)?;
        fence.during(|| self.reader()?.delete(id, &site, &program)).map_err(refused)?
    }

    fn reader(&self) -> Result<&dyn HistoryReader, Fault> {
        let provider = self.driver.provider();
        dialects::require(provider, Feature::History)?;
        provider.history_reader().ok_or_else(|| Fault::unsupported(provider.name(), Feature::History.description()))
    }

    fn program(&self) -> Result<KeptProgram<'_>, Fault> {
        Ok(KeptProgram { driver: &self.driver, paths: self.driver.agent_paths(&self.options)?, guard: Cell::default() })
    }
}

/// The driver's program, run under a keeper as a session's agent is.
struct KeptProgram<'a> {
    driver: &'a Driver,
    paths: AgentPaths,
    guard: Cell<Option<WriteGuard>>,
}

impl AgentProgram for KeptProgram<'_> {
    fn start(&self, launch: Launch) -> Result<Box<dyn LineExchange>, Fault> {
        let mut folder = Scratch::new();
        folder.make().map_err(cannot_start)?;
        let cwd = folder.path().to_owned();
        let program = self.driver.program.clone();
        let helper_program = self.paths.helper_program.clone();
        let process = ProcessSpec { program, helper_program, cwd, launch, deadline: None, wrapper: None };
        let agent = |_: &Path| Ok((process.program.clone(), process.launch.args.clone()));
        let WrapperSpec { program, args, env } = match self.driver.wrapper_around(&process, &[], &process.cwd, agent)? {
            Some(wrapper) => wrapper,
            None => WrapperSpec { program: process.program, args: process.launch.args, env: process.launch.env },
        };
        let command = AgentCommand {
            program: program.clone().into(),
            args,
            env: Some(variables(&env)),
            cwd: process.cwd.clone().into(),
            terminal: false,
            scratch: process.cwd.into(),
            helper_link: None,
            marker: Marker::for_new_session(),
        };
        match Exchange::start(&process.helper_program, command, folder) {
            Ok(exchange) => Ok(Box::new(exchange)),
            Err(error) => {
                let message = format!("cannot run {}: {error}", program.display());
                Err(Fault::new(ErrorCode::Startup, message).with_source(error))
            }
        }
    }

    fn lock(&self, conversation: ConversationLock) -> Result<(), Fault> {
        let timers = tokio::runtime::Builder::new_current_thread().enable_time().build().map_err(cannot_start)?;
        self.guard.set(timers.block_on(WriteGuard::acquire_patiently(conversation, fence::current()))?);
        Ok(())
    }

    fn is_wrapped(&self) -> bool {
        !self.driver.launchers.is_empty()
    }
}

impl LineExchange for Exchange {
    fn send(&mut self, line: &[u8]) -> io::Result<()> {
        self.write_line(line)
    }

    fn receive(&mut self) -> io::Result<Vec<u8>> {
        self.read_line()
    }
}
