//! Starts a keeper, and the actors on its agent's descriptors.

use std::{io, path::PathBuf};

use actix::prelude::*;
use tokio::sync::watch;

use super::{
    calls::{Calls, Reply},
    dialect::{Drain, FromAgent, Link},
    open_scratch::OpenScratch,
    reader::{AsItComes, ByLines, PipeReader, PtyReader, StderrReader},
    supervisor::Supervisor,
    writer::{Write, Writer},
};
use crate::{
    actors::group::ActorGroup,
    dialects::{Connection, Launch},
    journal::credits::Credits,
    messages::{ErrorCode, Fault},
    sys::{
        keeper::{AgentCommand, Descendants, Keeper, Marker, Order},
        scratch::Scratch,
        stdio::Stdio,
    },
};

/// A process that is yet to be started.
#[derive(Clone)]
pub(crate) struct ProcessSpec {
    pub(crate) program: PathBuf,
    pub(crate) helper_program: PathBuf,
    pub(crate) cwd: PathBuf,
    pub(crate) launch: Launch,
}

pub(crate) struct Process {
    supervisor: Addr<Supervisor>,
    writer: Addr<Writer>,
    readers: Vec<Recipient<Drain>>,
    calls: Option<Addr<Calls>>,
}

impl Process {
    /// All that the process does is told to `listener`. Stopping the group stops it.
    pub(crate) fn start(
        ProcessSpec { program, helper_program, cwd, launch }: ProcessSpec,
        scratch: Scratch,
        group: &ActorGroup,
        credits: &Credits,
        listener: &Recipient<FromAgent>,
        is_busy: watch::Receiver<bool>,
    ) -> io::Result<Self> {
        let folder = scratch.path().to_owned();
        let OpenScratch { calls, helper_link } =
            OpenScratch::open(scratch, &launch, &helper_program, group, listener, is_busy)?;

        let Stdio { agent, input, output, errors } = match launch.connection {
            Connection::Pipes => Stdio::pipes()?,
            Connection::Terminal { rows, cols } => Stdio::terminal(rows, cols)?,
        };
        let (keeper, socket) = Keeper::start(&helper_program, agent)?;
        let spawn = AgentCommand {
            program: program.clone().into(),
            args: launch.args,
            env: launch.env.iter().map(|(name, value)| (name.clone(), value.clone())).collect(),
            cwd: cwd.into(),
            terminal: errors.is_none(),
            scratch: folder.into(),
            helper_link: helper_link.map(Into::into),
            marker: Marker::for_new_session(),
        };
        let descendants = Descendants::marked_by(spawn.marker.clone());
        let supervisor = Supervisor::new(keeper, socket, descendants, program.display().to_string(), listener.clone())?;
        let supervisor = group.start("supervisor", supervisor);

        let readers = match errors {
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
        supervisor.do_send(Order::Start(Box::new(spawn)));
        Ok(Self { supervisor, writer, readers, calls })
    }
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
}

pub(crate) fn cannot_start(error: io::Error) -> Fault {
    let cure = match error.raw_os_error() {
        Some(libc::EMFILE) => "; a live agent needs up to 7 descriptors, so raise the limit (`ulimit -n`) or run fewer",
        _ => "",
    };
    Fault::new(ErrorCode::Startup, format!("cannot start a session: {error}{cure}")).with_source(error)
}
