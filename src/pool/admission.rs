//! How a request becomes a member of the pool.

use std::sync::Arc;

use actix::prelude::*;

use super::{
    PooledSession,
    actor::{Member, PoolActor},
    description::Description,
    digest::Digest,
    messages::Opened,
};
use crate::{
    actors::{
        agent::{AgentSpec, process::ProcessSpec, server::Server},
        session::{InPool, SessionSpec, host::ReplaceClosures, pool_link::PoolLink},
    },
    dialects::{History, Options},
    driver::{Driver, Events, Hosting, Parts, Session},
    messages::{ErrorCode, Fault, Prompt},
};

/// A request that has been checked and planned, so that admitting it reads no file.
pub(super) struct PlannedRequest {
    pub(super) driver: Driver,
    pub(super) options: Options,
    /// Present if it is a run.
    pub(super) single_prompt: Option<Prompt>,
    pub(super) hosting: Hosting,
    pub(super) spec: SessionSpec,
    /// The first agent's process, which tells the credential and the shared server.
    pub(super) process: ProcessSpec,
    pub(super) first_agent: Option<AgentSpec>,
}

impl PlannedRequest {
    pub(super) async fn new(parts: Parts, single_prompt: Option<Prompt>, hosting: Hosting) -> Result<Box<Self>, Fault> {
        if parts.options.history == History::Latest {
            let message = "in a pool the newest conversation may be another session's; name an id";
            return Err(Fault::new(ErrorCode::BadOptions, message));
        }
        let (spec, first_agent) = parts.plan_session(single_prompt.clone(), hosting).await?;
        let Parts { driver, options, .. } = parts;
        let process = first_agent.process.clone();
        Ok(Box::new(Self { driver, options, single_prompt, hosting, spec, process, first_agent: Some(first_agent) }))
    }

    /// The same request for another session, which plans its agent when it gets a slot.
    pub(super) fn repeated(&self) -> Self {
        Self {
            driver: self.driver.clone(),
            options: self.options.clone(),
            single_prompt: self.single_prompt.clone(),
            hosting: self.hosting,
            spec: self.spec.for_another_session(),
            process: self.process.clone(),
            first_agent: None,
        }
    }

    /// The id of the conversation that the session would write to, if that is known ahead.
    fn conversation(&self) -> Option<&str> {
        match &self.options.history {
            History::Resume(id) if !self.options.fork => Some(id),
            _ => self.options.session_id.as_deref(),
        }
    }

    fn reopens_a_conversation(&self) -> bool {
        self.options.history != History::New && !self.options.fork && !self.is_run() && self.spec.recording.is_none()
    }

    fn is_run(&self) -> bool {
        self.single_prompt.is_some()
    }

    fn description(&self) -> Description {
        Description::new(&self.driver, &self.options, &self.process)
    }
}

impl PoolActor {
    /// A session that the pool keeps.
    pub(super) fn open(&mut self, request: PlannedRequest, ctx: &Context<Self>) -> Result<Opened, Fault> {
        let requested_id = request.conversation().map(str::to_owned);
        let reopened = requested_id.as_ref().filter(|_| request.reopens_a_conversation());
        if let Some(id) = reopened
            && let Some(opened) = self.find(id, &request)?
        {
            return Ok(opened);
        }
        let (session, events) = self.admit(request, ctx)?;
        if let Some(id) = &requested_id {
            self.registry.add_id(session.key(), id);
        }
        // One that was asked for by its id may have been found by another caller meanwhile.
        let closes_on_drop = requested_id.is_none();
        let session = PooledSession { session, window: events.into_window(self.options.window_bytes), requested_id };
        self.registry.keep(session.clone());
        Ok(Opened { session, closes_on_drop })
    }

    /// The session that is open on this conversation. It is an error if that one was opened in another way.
    pub(super) fn find(&self, id: &str, asked: &PlannedRequest) -> Result<Option<Opened>, Fault> {
        let Some(session) = self.registry.get(id) else {
            return Ok(None);
        };
        let Some(member) = self.members.values().find(|member| member.key == session.key()) else {
            return Ok(None);
        };
        member.description.check(&asked.description())?;
        member.inbox.tell(ReplaceClosures(asked.spec.closures.clone()));
        Ok(Some(Opened { session, closes_on_drop: false }))
    }

    /// A session that its caller keeps: a spare, or else a new one.
    pub(super) fn admit(&mut self, request: PlannedRequest, ctx: &Context<Self>) -> Result<(Session, Events), Fault> {
        self.check_room(&request)?;
        // A stored session is ended by its owner, as a run is by its stream.
        let is_run = request.is_run() || request.spec.recording.is_some();
        let description = request.description();
        let (number, handles) = match self.adopt_spare(&request) {
            Some(spare) => spare,
            None => self.start_session(request, false, ctx)?,
        };
        if let Some(member) = self.members.get_mut(&number) {
            member.is_run = is_run;
            // A spare was started without this request's time limit.
            member.description = description;
        }
        Ok(handles)
    }

    fn check_room(&self, request: &PlannedRequest) -> Result<(), Fault> {
        if request.conversation().is_some_and(|id| self.is_open(id)) {
            return Err(Fault::new(ErrorCode::BadOptions, "that conversation is open in this pool already"));
        }
        let spares: usize = self.spare_sets.iter().map(|spare_set| spare_set.spares.len()).sum();
        let most = self.options.max_sessions;
        if self.members.len() - spares >= most {
            return Err(Fault::new(ErrorCode::Busy, format!("the pool is full: it holds {most} sessions already")));
        }
        Ok(())
    }

    fn is_open(&self, id: &str) -> bool {
        self.registry.get(id).is_some() || self.members.values().any(|it| it.conversation.as_deref() == Some(id))
    }

    /// Gives the session's number too.
    pub(super) fn start_session(
        &mut self,
        request: PlannedRequest,
        is_spare: bool,
        ctx: &Context<Self>,
    ) -> Result<(u64, (Session, Events)), Fault> {
        if self.awaiting_end.is_some() {
            return Err(Fault::new(ErrorCode::Closed, "the pool is shutting down"));
        }
        self.last_number += 1;
        let number = self.last_number;
        self.scheduler.join(number, Digest::of_credential(&request.driver, &request.process), is_spare);

        let description = request.description();
        let conversation = request.conversation().map(str::to_owned);
        let numbering_base = if request.reopens_a_conversation() { microseconds_since_1970() } else { 0 };
        let server = request.driver.is_guest(request.hosting).then(|| self.server_for(&request));
        let PlannedRequest { driver, mut spec, first_agent, .. } = request;
        spec.config.numbering_base = numbering_base;
        spec.config.needs_slot = true;

        let registry = self.registry.clone();
        let key = spec.config.key.clone();
        let link = PoolLink::new(number, ctx.address().recipient(), move |id| registry.add_id(&key, id));
        let (session, events) = driver.start_planned(spec, first_agent, Some(InPool { link, server }))?;
        let key = session.key().to_owned();
        self.members
            .insert(number, Member { key, inbox: session.inbox().clone(), description, conversation, is_run: false });
        Ok((number, (session, events)))
    }

    fn server_for(&mut self, PlannedRequest { driver, spec, process, .. }: &PlannedRequest) -> Arc<Server> {
        self.servers.retain(|_, server| server.strong_count() > 0);
        let known = self.servers.entry(Digest::of_server(driver, process, spec.lock.as_deref())).or_default();
        let server = known.upgrade().unwrap_or_else(|| {
            // It must read no project's settings for itself.
            let process = ProcessSpec { cwd: "/".into(), ..process.clone() };
            Arc::new(Server::new(spec.provider.clone(), process, spec.lock.clone()))
        });
        *known = Arc::downgrade(&server);
        server
    }
}

/// The pool stores nothing, so the clock keeps a reopened session's numbers above all that its readers may still hold.
/// A JavaScript number holds it exactly.
fn microseconds_since_1970() -> u64 {
    jiff::Timestamp::now().as_microsecond().unsigned_abs()
}
