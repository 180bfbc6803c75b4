//! The host's end of a keeper's socket: orders go out, and reports come in.

use std::io;

use actix::prelude::*;
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::{UnixStream, unix::OwnedWriteHalf},
    sync::mpsc,
};

use crate::sys::keeper::{Order, Report};

/// No report is nearly this long. The limit is for a keeper inside a wrapper, which is not trusted.
const LONGEST_REPORT: u64 = 64 * 1024;

pub(super) struct KeeperSocket {
    /// Taken when its actor starts.
    connection: Option<Connection>,
    orders: mpsc::UnboundedSender<Vec<u8>>,
}

/// The socket, and the lines that wait to be written to it.
struct Connection {
    socket: UnixStream,
    unwritten: mpsc::UnboundedReceiver<Vec<u8>>,
}

impl KeeperSocket {
    pub(super) fn new(socket: std::os::unix::net::UnixStream) -> io::Result<Self> {
        let (orders, unwritten) = mpsc::unbounded_channel();
        let connection = Some(Connection { socket: UnixStream::from_std(socket)?, unwritten });
        Ok(Self { connection, orders })
    }

    /// Gives the reports to this actor from now on. The socket closes when the actor stops.
    pub(super) fn serve<A>(&mut self, ctx: &mut Context<A>)
    where
        A: Actor<Context = Context<A>> + StreamHandler<Report>,
    {
        let Some(Connection { socket, unwritten }) = self.connection.take() else {
            return;
        };
        let (reports, orders) = socket.into_split();
        ctx.spawn(fut::wrap_future(write_orders(orders, unwritten)));
        ctx.add_stream(futures::stream::unfold(BufReader::with_capacity(512, reports), async |mut reports| {
            let mut line = Vec::new();
            (&mut reports).take(LONGEST_REPORT).read_until(b'\n', &mut line).await.ok()?;
            let report: Report = serde_json::from_slice(&line).ok()?;
            Some((report, reports))
        }));
    }

    pub(super) fn send(&self, order: &Order) {
        _ = self.orders.send(order.line());
    }
}

/// A failed write is not reported here: the end of the reports says that the keeper has gone.
async fn write_orders(mut socket: OwnedWriteHalf, mut unwritten: mpsc::UnboundedReceiver<Vec<u8>>) {
    while let Some(line) = unwritten.recv().await {
        _ = socket.write_all(&line).await;
    }
}
