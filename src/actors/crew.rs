//! A group of actors that end together. They refer to each other in circles, so none would stop by itself.

use std::any::Any;

use actix::prelude::*;
use tokio::sync::watch;
use tracing::Span;

use super::message;
use crate::messages::{ErrorCode, Fault};

/// Starts actors as members of one group.
#[derive(Clone)]
pub(super) struct Crew {
    captain: Addr<Captain>,
    alive: watch::Receiver<()>,
    pub(super) span: Span,
}

/// The crew lives as long as this actor does.
struct Captain {
    on_death: Box<dyn Fn(Fault)>,
    belongings: Vec<Box<dyn Any>>,
    _alive: watch::Sender<()>,
}

enum Lifecycle {
    Keep(Box<dyn Any + Send>),
    /// This member stopped before its time, which only a panic causes.
    Died(&'static str),
    Disband,
}
message!(Lifecycle);

/// Reports a member's end, however it comes. After a disbanding nobody listens.
struct Lifeline(Addr<Captain>, &'static str);

impl Drop for Lifeline {
    fn drop(&mut self) {
        self.0.do_send(Lifecycle::Died(self.1));
    }
}

impl Crew {
    /// If a member panics, `on_death` is told and the crew is disbanded.
    pub(super) fn new(span: Span, on_death: impl Fn(Fault) + 'static) -> Self {
        let (sender, alive) = watch::channel(());
        let captain = Captain { on_death: Box::new(on_death), belongings: Vec::new(), _alive: sender }.start();
        Self { captain, alive, span }
    }

    pub(super) fn start<A: Actor<Context = Context<A>>>(&self, name: &'static str, actor: A) -> Addr<A> {
        self.start_in(Context::new(), name, actor)
    }

    pub(super) fn start_in<A>(&self, mut ctx: Context<A>, name: &'static str, actor: A) -> Addr<A>
    where
        A: Actor<Context = Context<A>>,
    {
        let (mut alive, lifeline) = (self.alive.clone(), Lifeline(self.captain.clone(), name));
        let disbanded = async move {
            let _lifeline = lifeline;
            _ = alive.changed().await;
        };
        ctx.spawn(disbanded.into_actor(&actor).map(|(), _, ctx| ctx.stop()));
        ctx.run(actor)
    }

    /// Drops this when the crew ends.
    pub(super) fn keep(&self, belonging: impl Any + Send) {
        self.captain.do_send(Lifecycle::Keep(Box::new(belonging)));
    }

    pub(super) fn disband(&self) {
        self.captain.do_send(Lifecycle::Disband);
    }
}

/// Disbands its crew when it is dropped.
pub(super) struct Owned(pub(super) Crew);

impl Drop for Owned {
    fn drop(&mut self) {
        self.0.disband();
    }
}

impl Actor for Captain {
    type Context = Context<Self>;
}

impl Handler<Lifecycle> for Captain {
    type Result = ();

    fn handle(&mut self, lifecycle: Lifecycle, ctx: &mut Context<Self>) {
        match lifecycle {
            Lifecycle::Keep(belonging) => return self.belongings.push(belonging),
            Lifecycle::Died(name) => {
                (self.on_death)(Fault::new(ErrorCode::Internal, format!("the {name} actor panicked")));
            }
            Lifecycle::Disband => {}
        }
        ctx.stop();
    }
}
