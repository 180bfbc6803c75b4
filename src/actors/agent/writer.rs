//! Writes to a descriptor in order, without ever holding up the sender.

use std::{collections::VecDeque, io, os::fd::OwnedFd};

use actix::prelude::*;
use tokio::io::{Interest, unix::AsyncFd};

use crate::{actors::message, sys::stdio};

pub(crate) enum Write {
    Bytes(Vec<u8>),
    /// Close, once what came before is written.
    Close,
}
message!(Write);

/// Its queue is bounded by the protocol: one prompt is in flight at a time.
pub(crate) struct Writer {
    /// Lent to the write in milestones, and gone once closed.
    fd: Option<AsyncFd<OwnedFd>>,
    queue: VecDeque<Write>,
}

impl Writer {
    pub(crate) fn new(fd: OwnedFd) -> io::Result<Self> {
        Ok(Self { fd: Some(stdio::register(fd, Interest::WRITABLE)?), queue: VecDeque::new() })
    }

    fn write_next(&mut self, ctx: &mut Context<Self>) {
        if let Some(fd) = self.fd.take_if(|_| !self.queue.is_empty())
            && let Some(Write::Bytes(bytes)) = self.queue.pop_front()
        {
            ctx.spawn(write_all(fd, bytes).into_actor(self).map(|fd, this, ctx| {
                this.fd = Some(fd);
                this.write_next(ctx);
            }));
        }
    }
}

/// A reader that has gone is not reported here: the supervisor will say why.
async fn write_all(fd: AsyncFd<OwnedFd>, bytes: Vec<u8>) -> AsyncFd<OwnedFd> {
    let mut rest = &bytes[..];
    while !rest.is_empty() {
        // A full pty whose other side has closed stays "writable" for ever, so that is checked for.
        let Some(mut ready) = fd.writable().await.ok().filter(|ready| !ready.ready().is_write_closed()) else {
            break;
        };
        match ready.try_io(|fd| Ok(rustix::io::write(fd, rest)?)) {
            Ok(Ok(written)) => rest = &rest[written..],
            Ok(Err(_)) => break,
            Err(_would_block) => {}
        }
    }
    fd
}

impl Actor for Writer {
    type Context = Context<Self>;
}

impl Handler<Write> for Writer {
    type Result = ();

    fn handle(&mut self, write: Write, ctx: &mut Context<Self>) {
        self.queue.push_back(write);
        self.write_next(ctx);
    }
}
