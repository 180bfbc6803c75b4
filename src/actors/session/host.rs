//! How the tracker's actor reaches the host's closures, and hears their answers.

use actix::prelude::*;

use super::tracker::TrackerActor;
use crate::{
    actors::message,
    host::Closures,
    messages::{HostAnswer, HostCallId},
    tracker::HostOrder,
};

struct HostAnswered(HostCallId, HostAnswer);
/// The session has gone to another request, as a spare does, whose closures serve it from now on.
pub(crate) struct ReplaceClosures(pub(crate) Closures);
message!(HostAnswered, ReplaceClosures);

impl TrackerActor {
    pub(super) fn direct_host(&mut self, ctx: &Context<Self>) {
        for order in self.tracker.take_host_orders() {
            match order {
                HostOrder::Start(id, request) => {
                    let tracker = ctx.address();
                    let answered = move |answer| tracker.do_send(HostAnswered(id, answer));
                    let span = self.spans.for_host(&request);
                    self.host.start(id, *request, span, answered);
                }
                HostOrder::Abort(id) => self.host.end(id),
            }
        }
    }
}

impl Handler<HostAnswered> for TrackerActor {
    type Result = ();

    fn handle(&mut self, HostAnswered(id, answer): HostAnswered, ctx: &mut Context<Self>) {
        self.host.end(id);
        let now = self.now();
        self.tracker.handle_host_answer(id, answer, now);
        self.flush(None, ctx);
    }
}

impl Handler<ReplaceClosures> for TrackerActor {
    type Result = ();

    fn handle(&mut self, ReplaceClosures(closures): ReplaceClosures, _: &mut Context<Self>) {
        self.host.replace(closures);
    }
}
