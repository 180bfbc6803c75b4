//! Agents that were started ahead of their sessions.

use std::{collections::BTreeMap, time::Instant};

use actix::Context;

use super::{actor::PoolActor, admission::PlannedRequest};
use crate::{
    actors::session::{host::ReplaceClosures, tracker::ReplaceCaller},
    dialects::{History, Options},
    driver::{Events, Session},
    messages::{ErrorCode, Fault},
    tracker::PoolOrder,
};

/// The spares of one configuration.
pub(super) struct SpareSet {
    template: PlannedRequest,
    wanted: usize,
    /// One has ended by itself, so none is started until one is asked for. It would likely fail again, for ever.
    pub(super) has_failed: bool,
    /// By number, so the oldest comes first. Dropping one closes it.
    pub(super) spares: BTreeMap<u64, (Session, Events)>,
}

impl SpareSet {
    fn serves(&self, PlannedRequest { driver, options, single_prompt, .. }: &PlannedRequest) -> bool {
        self.template.driver.is_same(driver)
            && !single_prompt.as_ref().is_some_and(|prompt| driver.provider().plans_for(prompt))
            && common_part(&self.template.options) == common_part(options)
    }
}

/// A run's time limit can be given to an agent that is already running.
pub(super) fn common_part(options: &Options) -> Options {
    let mut options = options.clone();
    options.timeouts.session = None;
    options
}

impl PoolActor {
    /// Gives the spares that there are now.
    pub(super) fn keep_warm(
        &mut self,
        request: PlannedRequest,
        count: usize,
        ctx: &Context<Self>,
    ) -> Result<Vec<Session>, Fault> {
        if request.options.history != History::New || request.options.session_id.is_some() {
            return Err(Fault::new(ErrorCode::BadOptions, "a spare begins a new conversation, under an id of its own"));
        }
        let others: usize = self.spare_sets.iter().filter(|it| !it.serves(&request)).map(|it| it.wanted).sum();
        let room = self.options.max_agents.saturating_sub(others).min(self.options.max_agents_per_credential);
        if count > room {
            return Err(Fault::new(ErrorCode::BadOptions, format!("the pool has room for {room} such spares at most")));
        }
        let earlier = self.spare_sets.extract_if(.., |spare_set| spare_set.serves(&request));
        let spares = earlier.flat_map(|spare_set| spare_set.spares).take(count).collect();
        let mut spare_set = SpareSet { template: request.repeated(), wanted: count, has_failed: false, spares };
        self.spare_sets.retain(|earlier| !earlier.serves(&request));
        self.refill(&mut spare_set, ctx)?;
        let sessions = spare_set.spares.values().map(|(session, _)| session.clone()).collect();
        if count > 0 {
            self.spare_sets.push(spare_set);
        }
        Ok(sessions)
    }

    pub(super) fn adopt_spare(&mut self, request: &PlannedRequest) -> Option<(u64, (Session, Events))> {
        if request.spec.recording.is_some() {
            return None;
        }
        let spare_set = self.spare_sets.iter_mut().find(|spare_set| spare_set.serves(request))?;
        spare_set.has_failed = false;
        let number = spare_set.spares.keys().copied().find(|number| self.scheduler.claim(*number, Instant::now()))?;
        let (session, events) = spare_set.spares.remove(&number)?;
        session.inbox().tell(ReplaceClosures(request.spec.closures.clone()));
        session.inbox().tell(ReplaceCaller(request.spec.caller.clone()));
        session.inbox().tell(PoolOrder::Adopt(request.options.timeouts.session));
        Some((number, (session, events)))
    }

    pub(super) fn refill_spares(&mut self, ctx: &Context<Self>) {
        let mut spare_sets = std::mem::take(&mut self.spare_sets);
        for spare_set in &mut spare_sets {
            if let Err(fault) = self.refill(spare_set, ctx) {
                tracing::warn!(%fault, "no spare can be started");
                spare_set.has_failed = true;
            }
        }
        self.spare_sets = spare_sets;
    }

    fn refill(&mut self, spare_set: &mut SpareSet, ctx: &Context<Self>) -> Result<(), Fault> {
        while spare_set.spares.len() < spare_set.wanted && !spare_set.has_failed {
            let (number, handles) = self.start_session(spare_set.template.repeated(), true, ctx)?;
            spare_set.spares.insert(number, handles);
        }
        Ok(())
    }
}
