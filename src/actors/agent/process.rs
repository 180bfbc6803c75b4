//! Starts a keeper, and the actors on its agent's descriptors.

use std::{
    ffi::OsString,
    fs::File,
    io,
    os::fd::OwnedFd,
    path::{Path, PathBuf},
    sync::Arc,
};

use actix::prelude::*;
use tokio::sync::watch;

use super::{
    calls::{Calls, Reply},
    dialect::{Drain, FromAgent, Link},
    keeper_socket::KeeperSocket,
    open_scratch::OpenScratch,
    reader::{AsItComes, ByLines, PipeReader, PtyReader, StderrReader},
    supervisor::Supervisor,
    wrapped::WrappedSupervisor,
    writer::{Write, Writer},
};
use crate::{
    actors::group::ActorGroup,
    dialects::{Connection, Launch},
    env::Environment,
    journal::credits::Credits,
    messages::{ErrorCode, Fault},
    sys::{
        keeper::{self, AgentCommand, Deadline, Descendants, Keeper, Marker, Order},
        scratch::Scratch,
        stdio::{self, Stdio},
    },
};

/// A process that is yet to be started.
#[derive(Clone)]
pub(crate) struct ProcessSpec {
    pub(crate) program: PathBuf,
    pub(crate) helper_program: PathBuf,
    pub(crate) cwd: PathBuf,
    pub(crate) launch: Launch,
    /// When the keeper kills it, unless that is put off.
    pub(crate) deadline: Option<Arc<Deadline>>,
    pub(crate) wrapper: Option<WrapperSpec>,
}

/// A launcher's whole command, which ends in the words that run a keeper.
#[derive(Clone)]
pub(crate) struct WrapperSpec {
    pub(crate) program: PathBuf,
    pub(crate) args: Vec<OsString>,
    pub(crate) env: Environment,
}

pub(crate) struct Process {
    supervisor: Recipient<Order>,
    writer: Addr<Writer>,
    readers: Vec<Recipient<Drain>>,
    calls: Option<Addr<Calls>>,
    is_wrapped: bool,
}

impl Process {
    /// All that the process does is told to `listener`. Stopping the group stops it.
    pub(crate) fn start(
        ProcessSpec { program, helper_program, cwd, launch, deadline, wrapper }: ProcessSpec,
        mut scratch: Scratch,
        group: &ActorGroup,
        credits: &Credits,
        listener: &Recipient<FromAgent>,
        is_busy: watch::Receiver<bool>,
    ) -> io::Result<Self> {
        let is_wrapped = wrapper.is_some();
        if is_wrapped {
            // A launcher has been told that it can mount this folder.
            scratch.make()?;
        }
        let folder = scratch.path().to_owned();
        let OpenScratch { calls, helper_link } =
            OpenScratch::open(scratch, &launch, &helper_program, group, listener, is_busy)?;

        let Stdio { agent, input, output, errors } = match launch.connection {
            Connection::Pipes => Stdio::pipes()?,
            Connection::Terminal { rows, cols } => Stdio::terminal(rows, cols)?,
        };
        let spawn = AgentCommand {
            program: program.into(),
            args: launch.args,
            env: wrapper.is_none().then(|| variables(&launch.env)),
            cwd: cwd.into(),
            terminal: errors.is_none(),
            scratch: folder.into(),
            helper_link: helper_link.map(Into::into),
            marker: Marker::for_new_session(),
        };

        let mut readers = match errors {
            Some(errors) => vec![
                group.start("reader", PipeReader::new(output, ByLines::new(credits.clone()), listener.clone())?).into(),
                group
                    .start("reader", StderrReader::new(errors, AsItComes(FromAgent::Stderr), listener.clone())?)
                    .into(),
            ],
            None => {
                vec![
                    group
                        .start("reader", PtyReader::new(output, AsItComes(FromAgent::Terminal), listener.clone())?)
                        .into(),
                ]
            }
        };
        let writer = group.start("writer", Writer::new(input)?);
        let keepers = Keepers { helper_program: &helper_program, deadline: deadline.as_deref(), group };
        let supervisor = match wrapper {
            None => keepers.start(spawn, agent, listener.clone())?.recipient(),
            Some(wrapper) => {
                let (errors, wrappers_end) = stdio::output_pipe()?;
                let reader = StderrReader::new(errors, AsItComes(FromAgent::Stderr), listener.clone())?;
                readers.push(group.start("reader", reader).into());
                keepers.start_wrapped(wrapper, wrappers_end, spawn, agent, listener.clone())?.recipient()
            }
        };
        Ok(Self { supervisor, writer, readers, calls, is_wrapped })
    }
}

/// Starts keepers, each with its supervisor.
struct Keepers<'a> {
    helper_program: &'a Path,
    deadline: Option<&'a Deadline>,
    group: &'a ActorGroup,
}

impl Keepers<'_> {
    fn start(
        &self,
        command: AgentCommand,
        stdio: [OwnedFd; 3],
        listener: Recipient<FromAgent>,
    ) -> io::Result<Addr<Supervisor>> {
        let (keeper, socket) = Keeper::start(self.helper_program, stdio, self.deadline)?;
        let descendants = Descendants::marked_by(command.marker.clone());
        let program = command.program.display().to_string();
        let supervisor =
            self.group.start("supervisor", Supervisor::new(keeper, socket, descendants, program, listener)?);
        supervisor.do_send(Order::Start(Box::new(command)));
        Ok(supervisor)
    }

    /// One keeper runs the wrapper, and the wrapper runs the agent's keeper.
    fn start_wrapped(
        &self,
        wrapper: WrapperSpec,
        wrapper_stderr: OwnedFd,
        agent: AgentCommand,
        agent_stdio: [OwnedFd; 3],
        listener: Recipient<FromAgent>,
    ) -> io::Result<Addr<WrappedSupervisor>> {
        let (socket, keepers_end) = keeper::socket_pair(agent_stdio, None)?;
        let inner = KeeperSocket::new(socket)?;
        let command = AgentCommand {
            program: wrapper.program.into(),
            args: wrapper.args,
            env: Some(variables(&wrapper.env)),
            cwd: agent.cwd.clone(),
            terminal: false,
            scratch: agent.scratch.clone(),
            helper_link: None,
            marker: agent.marker.clone(),
        };
        let stdio = [keepers_end, File::options().write(true).open("/dev/null")?.into(), wrapper_stderr];
        let ctx = Context::<WrappedSupervisor>::new();
        let outer = self.start(command, stdio, ctx.address().recipient())?;
        let supervisor = WrappedSupervisor::new(inner, outer, agent.program.display().to_string(), listener);
        let supervisor = self.group.start_in(ctx, "wrapped supervisor", supervisor);
        supervisor.do_send(Order::Start(Box::new(agent)));
        Ok(supervisor)
    }
}

pub(crate) fn variables(env: &Environment) -> Vec<(OsString, OsString)> {
    env.iter().map(|(name, value)| (name.clone(), value.clone())).collect()
}

impl Link for Process {
    fn write(&self, write: Write) {
        self.writer.do_send(write);
    }

    fn order(&self, order: Order) {
        self.supervisor.do_send(order);
    }

    fn reply(&self, reply: Reply) {
        if let Some(calls) = &self.calls {
            calls.do_send(reply);
        }
    }

    fn drain(&self) -> usize {
        self.readers.iter().map(|reader| reader.do_send(Drain)).count()
    }

    fn is_wrapped(&self) -> bool {
        self.is_wrapped
    }
}

pub(crate) fn cannot_start(error: io::Error) -> Fault {
    let cure = match error.raw_os_error() {
        Some(libc::EMFILE) => "; a live agent needs up to 7 descriptors, so raise the limit (`ulimit -n`) or run fewer",
        _ => "",
    };
    Fault::new(ErrorCode::Startup, format!("cannot start a session: {error}{cure}")).with_source(error)
}
