//! Where a session's handle sends its commands.

use actix::prelude::*;
use tokio::sync::{mpsc, oneshot};

use super::tracker::{ClientCommand, TrackerActor};
use crate::{
    actors::Runtime,
    journal::Interest,
    messages::{Command, ErrorCode, Fault},
    tracker::{Accepted, Shutdown},
};

#[derive(Clone, Debug)]
pub(crate) enum Inbox {
    /// The session runs in this process.
    Tracker(Addr<TrackerActor>),
    /// The session runs elsewhere, and whoever reads this channel passes the commands on.
    Relay(mpsc::UnboundedSender<Relayed>),
}

pub(crate) enum Relayed {
    Command(Box<ClientCommand>),
    Shutdown(Shutdown),
}

impl Inbox {
    pub(crate) fn command(&self, command: ClientCommand) {
        match self {
            Self::Tracker(tracker) => tracker.do_send(command),
            Self::Relay(relay) => _ = relay.send(Relayed::Command(Box::new(command))),
        }
    }

    pub(crate) fn shutdown(&self, how: Shutdown) {
        match self {
            Self::Tracker(tracker) => tracker.do_send(how),
            Self::Relay(relay) => _ = relay.send(Relayed::Shutdown(how)),
        }
    }

    /// Sends a message that only a session of this process can take.
    pub(crate) fn tell<M: Message<Result = ()> + Send + 'static>(&self, message: M)
    where
        TrackerActor: Handler<M>,
    {
        if let Self::Tracker(tracker) = self {
            tracker.do_send(message);
        }
    }

    pub(crate) fn recipient(&self) -> Recipient<Command> {
        if let Self::Tracker(tracker) = self {
            return tracker.clone().recipient();
        }
        let (address, mailbox) = actix::dev::channel::channel(super::MAILBOX);
        let forwarder = Forwarder(self.clone());
        // If there is no thread to run on, the recipient is closed, and says so to whoever sends.
        _ = Runtime::default().run(move || _ = Context::with_receiver(mailbox).run(forwarder));
        Addr::<Forwarder>::new(address).recipient()
    }
}

/// Takes actix messages for a session that has no actor in this process.
struct Forwarder(Inbox);

impl Actor for Forwarder {
    type Context = Context<Self>;
}

impl Handler<Command> for Forwarder {
    type Result = ResponseFuture<Result<Accepted, Fault>>;

    fn handle(&mut self, command: Command, _: &mut Context<Self>) -> Self::Result {
        let (reply, replied) = oneshot::channel();
        self.0.command(ClientCommand {
            envelope: command.into(),
            reply,
            interest: Interest::default(),
            caller: tracing::Span::none(),
        });
        Box::pin(async {
            replied.await.unwrap_or_else(|_| Err(Fault::new(ErrorCode::Closed, "the handle has closed")))
        })
    }
}
