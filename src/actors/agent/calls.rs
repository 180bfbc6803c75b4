//! Serves the hook and editor commands that an agent runs, on a socket that only this user can reach.

use std::{collections::HashMap, io, path::Path, pin::pin, time::Duration};

use actix::prelude::*;
use futures::future::{Either, select};
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::{UnixListener, UnixStream},
    sync::oneshot,
};

use super::dialect::FromAgent;
use crate::{actors::message, dialects::CallId, sys::lines::MAX_AGENT_LINE};

/// After a failed accept, which out of descriptors would otherwise spin.
const ACCEPT_PAUSE: Duration = Duration::from_millis(50);

pub(crate) struct Reply(pub(crate) CallId, pub(crate) Option<String>);
/// Serve this socket, which has taken the place of a deleted one.
pub(crate) struct Listen(pub(crate) UnixListener);
message!(Reply, Listen);

pub(crate) struct Calls {
    listener: Option<UnixListener>,
    accepting: Option<SpawnHandle>,
    last_id: u64,
    waiting: HashMap<CallId, oneshot::Sender<Option<String>>>,
    dialect: Recipient<FromAgent>,
}

impl Calls {
    pub(crate) fn bind(socket: &Path, dialect: Recipient<FromAgent>) -> io::Result<Self> {
        let listener = Some(UnixListener::bind(socket)?);
        Ok(Self { listener, accepting: None, last_id: 0, waiting: HashMap::new(), dialect })
    }

    fn accept(&mut self, listener: UnixListener, ctx: &mut Context<Self>) {
        let accepted = async move {
            loop {
                match listener.accept().await {
                    Ok((stream, _)) => return (listener, stream),
                    Err(_) => tokio::time::sleep(ACCEPT_PAUSE).await,
                }
            }
        };
        self.accepting = Some(ctx.spawn(accepted.into_actor(self).map(|(listener, stream), this, ctx| {
            this.serve(stream, ctx);
            this.accept(listener, ctx);
        })));
    }

    fn serve(&mut self, stream: UnixStream, ctx: &mut Context<Self>) {
        self.last_id += 1;
        let id = CallId(self.last_id);
        let (replied, reply) = oneshot::channel();
        self.waiting.insert(id, replied);
        ctx.spawn(converse(stream, id, reply, self.dialect.clone()).into_actor(self).map(move |result, this, _| {
            this.waiting.remove(&id);
            this.dialect.do_send(FromAgent::CallEnded { id, delivered: result.is_ok() });
        }));
    }
}

async fn converse(
    mut stream: UnixStream,
    id: CallId,
    reply: oneshot::Receiver<Option<String>>,
    dialect: Recipient<FromAgent>,
) -> io::Result<()> {
    let mut request = Vec::new();
    BufReader::new((&mut stream).take(MAX_AGENT_LINE as u64)).read_until(b'\n', &mut request).await?;
    dialect.do_send(FromAgent::Call(id, serde_json::from_slice(&request)?));
    let reply = match select(reply, pin!(stream.read_u8())).await {
        Either::Left((reply, _)) => reply.map_err(io::Error::other)?,
        Either::Right(_) => return Err(io::ErrorKind::ConnectionAborted.into()),
    };
    let mut line = serde_json::to_vec(&reply)?;
    line.push(b'\n');
    stream.write_all(&line).await?;
    stream.read_u8().await.map(drop)
}

impl Actor for Calls {
    type Context = Context<Self>;

    fn started(&mut self, ctx: &mut Context<Self>) {
        if let Some(listener) = self.listener.take() {
            self.accept(listener, ctx);
        }
    }
}

impl Handler<Listen> for Calls {
    type Result = ();

    fn handle(&mut self, Listen(listener): Listen, ctx: &mut Context<Self>) {
        if let Some(old) = self.accepting.take() {
            ctx.cancel_future(old);
        }
        self.accept(listener, ctx);
    }
}

impl Handler<Reply> for Calls {
    type Result = ();

    fn handle(&mut self, Reply(id, reply): Reply, _: &mut Context<Self>) {
        if let Some(call) = self.waiting.remove(&id) {
            _ = call.send(reply);
        }
    }
}
