//! A group of actors that end together. They refer to each other in circles, so none would stop by itself.

use std::any::Any;

use actix::prelude::*;
use tokio::sync::watch;
use tracing::Span;

use crate::{
    actors::message,
    messages::{ErrorCode, Fault},
};

/// Starts actors as members of one group.
#[derive(Clone)]
pub(crate) struct ActorGroup {
    owner: Addr<GroupOwner>,
    alive: watch::Receiver<()>,
    pub(super) span: Span,
}

/// The group lives as long as this actor does.
struct GroupOwner {
    on_death: Box<dyn Fn(Fault)>,
    resources: Vec<Box<dyn Any>>,
    _alive: watch::Sender<()>,
}

enum Lifecycle {
    Keep(Box<dyn Any + Send>),
    /// This member stopped before its time, which only a panic causes.
    Died(&'static str),
    Stop,
}
message!(Lifecycle);

/// Reports a member's end, however it comes. After a stop nobody listens.
struct ExitReporter(Addr<GroupOwner>, &'static str);

impl Drop for ExitReporter {
    fn drop(&mut self) {
        self.0.do_send(Lifecycle::Died(self.1));
    }
}

impl ActorGroup {
    /// If a member panics, `on_death` is told and the group is stopped.
    pub(super) fn new(span: Span, on_death: impl Fn(Fault) + 'static) -> Self {
        let (sender, alive) = watch::channel(());
        let owner = GroupOwner { on_death: Box::new(on_death), resources: Vec::new(), _alive: sender }.start();
        Self { owner, alive, span }
    }

    pub(super) fn start<A: Actor<Context = Context<A>>>(&self, name: &'static str, actor: A) -> Addr<A> {
        self.start_in(Context::new(), name, actor)
    }

    pub(super) fn start_in<A>(&self, mut ctx: Context<A>, name: &'static str, actor: A) -> Addr<A>
    where
        A: Actor<Context = Context<A>>,
    {
        let mut alive = self.alive.clone();
        let exit_reporter = ExitReporter(self.owner.clone(), name);
        let stopped = async move {
            let _exit_reporter = exit_reporter;
            _ = alive.changed().await;
        };
        ctx.spawn(stopped.into_actor(&actor).map(|(), _, ctx| ctx.stop()));
        ctx.run(actor)
    }

    /// Drops this when the group ends.
    pub(super) fn keep(&self, resource: impl Any + Send) {
        self.owner.do_send(Lifecycle::Keep(Box::new(resource)));
    }

    pub(super) fn stop(&self) {
        self.owner.do_send(Lifecycle::Stop);
    }
}

/// Stops its group when it is dropped.
pub(super) struct GroupGuard(pub(super) ActorGroup);

impl Drop for GroupGuard {
    fn drop(&mut self) {
        self.0.stop();
    }
}

impl Actor for GroupOwner {
    type Context = Context<Self>;
}

impl Handler<Lifecycle> for GroupOwner {
    type Result = ();

    fn handle(&mut self, lifecycle: Lifecycle, ctx: &mut Context<Self>) {
        match lifecycle {
            Lifecycle::Keep(resource) => return self.resources.push(resource),
            Lifecycle::Died(name) => {
                (self.on_death)(Fault::new(ErrorCode::Internal, format!("the {name} actor panicked")));
            }
            Lifecycle::Stop => {}
        }
        ctx.stop();
    }
}
