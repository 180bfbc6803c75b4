//! From a request to a running session.

use std::{
    path::PathBuf,
    sync::Arc,
    time::{Duration, Instant},
};

use super::{Driver, Events, Session, checks};
use crate::{
    actors::{
        agent::{
            self,
            process::{ProcessSpec, cannot_start},
        },
        session::{self, InPool, SessionSpec},
    },
    dialects::{ConcurrencyLimit, Helpers, History, Options, Plan, Site},
    env::{Environment, Redactor},
    messages::{Fault, Permissions},
    sys::{helper, program, scratch::Scratch},
    tracker::{Config, Start},
};

/// A login that was fresh when the session was planned may be due for a refresh after a wait this long.
const LOGIN_STAYS_FRESH: Duration = Duration::from_secs(10);

/// Where one agent runs.
pub(super) struct Place {
    cwd: PathBuf,
    scratch: Scratch,
    helper_program: PathBuf,
    helpers: Helpers,
}

/// Whose process an agent runs in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Hosting {
    Own,
    /// A shared one, if its provider has such.
    Shared,
}

impl Driver {
    pub(super) async fn start(&self, options: Options) -> Result<(Session, Events), Fault> {
        let (spec, first_agent) = self.plan_session(options, Hosting::Own).await?;
        self.start_planned(spec, Some(first_agent), None)
    }

    /// Checks and plans a session. That reads files, so it runs on neither the caller's thread nor the sessions'.
    pub(crate) async fn plan_session(
        &self,
        options: Options,
        hosting: Hosting,
    ) -> Result<(SessionSpec, agent::AgentSpec), Fault> {
        let driver = self.clone();
        self.runtime.run_blocking(move || driver.spec(options, hosting)).await
    }

    pub(crate) fn start_planned(
        &self,
        spec: SessionSpec,
        first_agent: Option<agent::AgentSpec>,
        pool: Option<InPool>,
    ) -> Result<(Session, Events), Fault> {
        session::start(spec, first_agent, pool, &self.runtime).map(Session::from_ends).map_err(cannot_start)
    }

    pub(super) fn place(&self, options: &Options) -> Result<Place, Fault> {
        let cwd = checks::directory(options.cwd.as_deref().unwrap_or(&self.default_cwd))?;
        let scratch = Scratch::new();
        let helper_program = program::helper_program(self.helper_program.as_deref()).map_err(cannot_start)?;
        let for_agent =
            if program::needs_link(&helper_program) { scratch.helper_link() } else { helper_program.clone() };
        let helpers = helper::commands(&for_agent, &scratch).map_err(cannot_start)?;
        Ok(Place { cwd, scratch, helper_program, helpers })
    }

    fn site<'a>(&'a self, place: &'a Place) -> Site<'a> {
        let (env, credential) = (self.env.clone(), self.credential.as_ref());
        Site { cwd: &place.cwd, env, credential, scratch: place.scratch.path(), helpers: &place.helpers }
    }

    pub(super) fn limit_at(&self, place: &Place) -> Option<ConcurrencyLimit> {
        self.provider.concurrency_limiter()?.concurrency_limit(&self.site(place))
    }

    fn spec(&self, options: Options, hosting: Hosting) -> Result<(SessionSpec, agent::AgentSpec), Fault> {
        let mut options = checks::options(self.provider(), options)?;
        let place = self.place(&options)?;
        options.cwd = Some(place.cwd.clone());
        let limit = self.limit_at(&place).filter(|_| !options.ignore_concurrency_limit);
        let config = Config {
            agent: self.provider.name().to_owned(),
            key: session::new_key(),
            features: Vec::new(),
            permissions: Permissions { bypass: options.bypass_permissions, ..Permissions::default() },
            takes_input: options.takes_input,
            sees_orphans: !self.is_guest(hosting),
            stoppable: self.provider.task_stopper().map(|stopper| stopper.stoppable().to_vec()).unwrap_or_default(),
            turns_need_permit: limit.is_some(),
            starts_freely_for: if limit.as_ref().is_some_and(|it| it.covers_startup) {
                Duration::ZERO
            } else {
                LOGIN_STAYS_FRESH
            },
            needs_slot: false,
            can_resume: self.provider.resumer().is_some(),
            numbering_base: 0,
            budget_usd: options.max_budget_usd,
            is_fork: options.fork,
            timeouts: options.timeouts,
        };
        let driver = self.clone();
        let cwd = place.cwd.clone();
        let first_agent = self.plan(&options, place, hosting)?;
        let spec = SessionSpec {
            provider: self.provider.clone(),
            cwd,
            keep_orphans: options.keep_orphans,
            planner: Arc::new(move |start| {
                let options = woken(&options, start);
                driver.plan(&options, driver.place(&options)?, hosting)
            }),
            lock: limit.map(|limit| limit.lock),
            config,
        };
        Ok((spec, first_agent))
    }

    pub(crate) fn environment(&self) -> &Environment {
        &self.env
    }

    pub(crate) fn is_guest(&self, hosting: Hosting) -> bool {
        hosting == Hosting::Shared && self.provider.sharer().is_some()
    }

    fn plan(&self, options: &Options, place: Place, hosting: Hosting) -> Result<agent::AgentSpec, Fault> {
        let Plan { mut launch, mut dialect } = match self.provider.sharer().filter(|_| self.is_guest(hosting)) {
            Some(_) if options.keep_orphans => {
                return Err(Fault::unsupported(self.provider.name(), "keeping orphans on a shared server"));
            }
            Some(sharer) => sharer.plan_guest(options, self.site(&place))?,
            None => self.provider.plan(options, self.site(&place))?,
        };
        if let Some(schema) = &options.schema {
            dialect = schema.enforce_on(dialect)?;
        }
        if options.is_woken {
            // The client heard them when the session opened.
            launch.findings.clear();
        }
        let mut redactor = Redactor::for_environment(&launch.env);
        self.credential.iter().for_each(|credential| redactor.add(credential.expose()));
        let Place { cwd, scratch, helper_program, .. } = place;
        let process = ProcessSpec { program: self.program.clone(), helper_program, cwd, launch };
        Ok(agent::AgentSpec { dialect, redactor, process, scratch, planned_at: Instant::now() })
    }
}

/// The options of the agent that takes over a parked session.
fn woken(opened: &Options, start: Start) -> Options {
    let opened = opened.clone();
    match start {
        Start::AsOpened => opened,
        Start::Anew => Options { session_id: None, ..opened },
        Start::Resume { id, permission_mode, budget_usd } => {
            let permission_mode =
                permission_mode.filter(|mode| !opened.bypass_permissions || mode == "plan").or(opened.permission_mode);
            Options {
                permission_mode,
                history: History::Resume(id),
                max_budget_usd: budget_usd,
                is_woken: true,
                fork: false,
                session_id: None,
                ..opened
            }
        }
    }
}
