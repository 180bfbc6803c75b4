//! The tracker's alarm clock: for the deadlines of questions and approvals, and for its other safety nets.

use std::time::Instant;

use actix::prelude::*;

use crate::actors::message;

/// Ring at this time, unless an earlier alarm is set.
pub(crate) struct Arm(pub(crate) Instant);
/// Look at the clock. It says no more, because a cancelled actix timer can still fire: the owner of the
/// deadlines decides what is due, so an answer that races its deadline resolves once.
pub(crate) struct Ring;
message!(Arm, Ring);

/// One timer, moved only ever earlier. A deadline that moves later, as most do, then costs nothing.
#[derive(Default)]
pub(crate) struct Alarm(Option<(Instant, SpawnHandle)>);

impl Alarm {
    pub(crate) fn set<A: Actor<Context = Context<A>>>(
        &mut self,
        at: Instant,
        ctx: &mut Context<A>,
        ring: impl FnOnce(&mut A, &mut Context<A>) + 'static,
    ) {
        if self.0.is_none_or(|(armed, _)| at < armed) {
            let timer = ctx.run_later(at.saturating_duration_since(Instant::now()), ring);
            if let Some((_, replaced)) = self.0.replace((at, timer)) {
                ctx.cancel_future(replaced);
            }
        }
    }

    /// Call this when it rings.
    pub(crate) fn clear(&mut self) {
        self.0 = None;
    }
}

pub(crate) struct InputTimeouts {
    alarm: Alarm,
    tracker: Recipient<Ring>,
}

impl InputTimeouts {
    pub(crate) fn new(tracker: Recipient<Ring>) -> Self {
        Self { alarm: Alarm::default(), tracker }
    }
}

impl Actor for InputTimeouts {
    type Context = Context<Self>;
}

impl Handler<Arm> for InputTimeouts {
    type Result = ();

    fn handle(&mut self, Arm(at): Arm, ctx: &mut Context<Self>) {
        self.alarm.set(at, ctx, |this, _| {
            this.alarm.clear();
            this.tracker.do_send(Ring);
        });
    }
}
