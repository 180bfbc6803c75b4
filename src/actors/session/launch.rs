//! How the tracker's actor gets an agent: it plans one off the sessions' thread, locks the conversation, and starts it.

use std::time::Duration;

use actix::prelude::*;

use super::{
    Planner,
    conversation::WriteGuard,
    tracker::{Observed, TrackerActor},
};
use crate::{
    actors::{
        agent::{Agent, AgentSpec},
        message,
        runtime::run_blocking,
    },
    messages::{Configuration, ErrorCode, Fault, Observation, Observations},
    tracker::Start,
};

/// A plan is made again after a longer wait, since the folder and the conversation may have changed.
const PLAN_STAYS_FRESH: Duration = Duration::from_secs(1);

/// An agent that can start at once.
struct Prepared {
    spec: AgentSpec,
    conversation: Option<WriteGuard>,
}

struct PreparationEnded(Result<Prepared, Fault>);
message!(PreparationEnded);

impl TrackerActor {
    pub(super) fn launch(&mut self, start: Start, ctx: &Context<Self>) {
        let Some(planner) = self.planner.clone() else {
            return;
        };
        self.agent = None;
        self.is_preparing = true;
        let planned = self.first_agent.take().filter(|agent| agent.planned_at.elapsed() < PLAN_STAYS_FRESH);
        let tracker = ctx.address();
        let prepared = prepare(planned, planner, start, self.tracker.configuration().clone());
        actix::spawn(async move { tracker.do_send(PreparationEnded(prepared.await)) });
    }

    /// A session that ends while its agent is prepared has no process to wait for.
    pub(super) fn abandon_preparation(&mut self, ctx: &Context<Self>) {
        self.is_preparing = false;
        ctx.address().do_send(Observed([Observation::Gone].into_iter().collect(), None));
    }

    /// Keeps the lock on the conversation that the agent writes to, for as long as there is an agent.
    pub(super) fn follow_conversation(&mut self, observations: &mut Observations) {
        for fact in &mut observations.facts {
            if matches!(fact, Observation::Gone) {
                self.conversation = None;
            } else if let Some(Err(fault)) = self.conversation.as_mut().map(|guard| guard.follow(fact)) {
                *fact = Observation::Failed(fault);
            }
        }
    }
}

async fn prepare(
    planned: Option<AgentSpec>,
    planner: Planner,
    start: Start,
    changed: Configuration,
) -> Result<Prepared, Fault> {
    let plan = || {
        let planner = planner.clone();
        let start = start.clone();
        let changed = changed.clone();
        run_blocking(move || planner(start, &changed))
    };
    let spec = match planned {
        Some(spec) => spec,
        None => plan().await?,
    };
    let Some(lock) = spec.process.launch.conversation_lock.clone() else {
        return Ok(Prepared { spec, conversation: None });
    };
    match WriteGuard::acquire(&lock, &spec.fence) {
        Err(fault) if fault.code == ErrorCode::Busy => {
            let conversation = WriteGuard::acquire_patiently(lock, spec.fence).await?;
            // The first plan saw the conversation before the other writer's last words.
            Ok(Prepared { spec: plan().await?, conversation })
        }
        conversation => Ok(Prepared { spec, conversation: conversation? }),
    }
}

impl Handler<PreparationEnded> for TrackerActor {
    type Result = ();

    fn handle(&mut self, PreparationEnded(prepared): PreparationEnded, ctx: &mut Context<Self>) {
        if !std::mem::take(&mut self.is_preparing) {
            return;
        }
        let started = prepared.and_then(|Prepared { mut spec, conversation }| {
            spec.process.deadline = self.recorder.as_ref().map(|recorder| recorder.deadline.clone());
            self.conversation = conversation;
            Agent::start(
                spec,
                self.server.as_deref(),
                ctx.address(),
                self.credits.clone(),
                self.spans.session().clone(),
            )
        });
        match started {
            Ok(agent) => self.agent = Some(agent),
            Err(fault) => ctx.address().do_send(Observed::lost(fault)),
        }
        self.flush(None, ctx);
    }
}
