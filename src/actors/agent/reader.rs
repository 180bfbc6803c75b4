//! Reads an agent's pipes or its pty, without a thread and without blocking.

use std::{io, os::fd::OwnedFd, rc::Rc};

use actix::prelude::*;
use tokio::io::{Interest, unix::AsyncFd};

use super::dialect::{Drain, FromAgent};
use crate::{
    journal::credits::Credits,
    sys::{
        lines::{Framer, MAX_AGENT_LINE, READ_SIZE},
        stdio,
    },
};

/// More than a pipe can hold, and a bound on what a surviving writer can add while we drain it.
const MOST_READS_AT_EXIT: usize = 32;

/// Reads stdout by lines, at the client's pace.
pub(crate) type PipeReader = Reader<ByLines>;
/// Reads a terminal as fast as it is drawn, since a blocked one would freeze the agent's input too.
pub(crate) type PtyReader = Reader<AsItComes>;
/// Reads stderr, so that it never fills.
pub(crate) type StderrReader = Reader<AsItComes>;

/// How reads become messages.
pub(crate) trait Framing: Unpin + 'static {
    /// Whether a read that does not fill the buffer has taken all that there is, as with a pipe and not a pty.
    const READS_ALL: bool = false;

    /// An empty read is the end of the stream.
    fn frame(&mut self, read: &[u8], dialect: &Recipient<FromAgent>);

    fn credits(&self) -> Option<Credits> {
        None
    }
}

pub(crate) struct ByLines {
    framer: Framer,
    credits: Credits,
}

impl ByLines {
    pub(crate) fn new(credits: Credits) -> Self {
        Self { framer: Framer::new(MAX_AGENT_LINE), credits }
    }
}

impl Framing for ByLines {
    const READS_ALL: bool = true;

    fn frame(&mut self, read: &[u8], dialect: &Recipient<FromAgent>) {
        let send = |frame| dialect.do_send(FromAgent::frame(frame, &self.credits));
        match read {
            [] => {
                if let Some(last_line) = self.framer.finish() {
                    send(last_line);
                }
            }
            _ => self.framer.push(read, send),
        }
    }

    fn credits(&self) -> Option<Credits> {
        Some(self.credits.clone())
    }
}

pub(crate) struct AsItComes(pub(crate) fn(Vec<u8>) -> FromAgent);

impl Framing for AsItComes {
    fn frame(&mut self, read: &[u8], dialect: &Recipient<FromAgent>) {
        if !read.is_empty() {
            dialect.do_send(self.0(read.to_vec()));
        }
    }
}

pub(crate) struct Reader<F> {
    /// Gone at the end of the stream.
    fd: Option<Rc<AsyncFd<OwnedFd>>>,
    framing: F,
    dialect: Recipient<FromAgent>,
}

impl<F: Framing> Reader<F> {
    pub(crate) fn new(fd: OwnedFd, framing: F, dialect: Recipient<FromAgent>) -> io::Result<Self> {
        Ok(Self { fd: Some(Rc::new(stdio::register(fd, Interest::READABLE)?)), framing, dialect })
    }

    fn read_when_ready(&mut self, has_more: bool, ctx: &mut Context<Self>) {
        let Some(fd) = self.fd.clone() else {
            return;
        };
        let credits = self.framing.credits();
        let ready = async move {
            // Each read reaches the dialect before the next is made, so a flood starves no one and piles up nowhere.
            if has_more {
                tokio::task::yield_now().await;
            }
            if let Some(credits) = credits {
                credits.room().await;
            }
            _ = fd.readable().await;
        };
        ctx.spawn(ready.into_actor(self).map(|(), this, ctx| {
            let has_more = this.read();
            this.read_when_ready(has_more, ctx);
        }));
    }

    /// Returns whether there may be more to read at once.
    fn read(&mut self) -> bool {
        let Some(fd) = &self.fd else {
            return false;
        };
        let mut buffer = [const { std::mem::MaybeUninit::uninit() }; READ_SIZE];
        let (read, has_more) = match rustix::io::read(fd.get_ref(), &mut buffer) {
            Ok((read, room)) => (Some(&*read), room.is_empty() || !F::READS_ALL),
            Err(rustix::io::Errno::AGAIN) => (None, false),
            // A pty reports its end as EIO.
            Err(_) => (Some(&[][..]), false),
        };
        if !has_more {
            _ = fd.try_io(Interest::READABLE, |_| Err::<(), _>(io::ErrorKind::WouldBlock.into()));
        }
        if let Some(read) = read {
            self.framing.frame(read, &self.dialect);
        }
        self.fd.take_if(|_| read.is_some_and(<[u8]>::is_empty));
        has_more
    }
}

impl<F: Framing> Actor for Reader<F> {
    type Context = Context<Self>;

    fn started(&mut self, ctx: &mut Context<Self>) {
        self.read_when_ready(false, ctx);
    }
}

/// The agent is dead, so all that it wrote is in the pipe. EOF may never come: a child can hold the other end.
impl<F: Framing> Handler<Drain> for Reader<F> {
    type Result = ();

    fn handle(&mut self, _: Drain, _: &mut Context<Self>) {
        _ = (0..MOST_READS_AT_EXIT).all(|_| self.read());
        if self.fd.take().is_some() {
            self.framing.frame(&[], &self.dialect);
        }
        self.dialect.do_send(FromAgent::Drained);
    }
}
