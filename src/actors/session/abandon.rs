//! Ends a session whose client has died, as its keeper would if the host had.

use actix::prelude::*;

use super::{inbox::Inbox, tracker::TrackerActor};
use crate::{
    actors::message,
    sys::keeper::{Order, SHORT_GRACE},
    tracker::Shutdown,
};

/// Nobody is left to look after an orphan, so none is kept, even if the session had begun to close cleanly.
struct Abandon;
message!(Abandon);

const REASON: &str = "the client no longer reads the events";

/// Of a session that runs elsewhere, only the handle closes.
pub(crate) fn abandon(inbox: &Inbox) {
    inbox.tell(Abandon);
    inbox.shutdown(Shutdown::Now(REASON.to_owned()));
}

impl Handler<Abandon> for TrackerActor {
    type Result = ();

    fn handle(&mut self, _: Abandon, ctx: &mut Context<Self>) {
        self.keep_orphans = false;
        self.handle(Shutdown::Now(REASON.to_owned()), ctx);
        if let Some(agent) = &self.agent {
            agent.dialect.do_send(Order::Stop { grace: SHORT_GRACE, keep_orphans: false });
        }
    }
}
