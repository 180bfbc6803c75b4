//! From a request to a running session.

use std::{
    path::PathBuf,
    sync::Arc,
    time::{Duration, Instant},
};

use tracing::Span;

use super::{Driver, Events, Parts, Session, checks, fence::refused};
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
    host::Closures,
    messages::{Configuration, Fault, Feature, Features, Observation, Permissions, Prompt},
    sys::{fence, helper, program, scratch::Scratch},
    tracker::{Config, Start},
};

/// A login that was fresh when the session was planned may be due for a refresh after a wait this long.
const LOGIN_STAYS_FRESH: Duration = Duration::from_secs(10);

/// The directories and helper commands of one agent. A [`Site`] borrows them.
pub(super) struct AgentPaths {
    cwd: PathBuf,
    scratch: Scratch,
    pub(super) helper_program: PathBuf,
    helpers: Helpers,
}

/// Whose process an agent runs in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Hosting {
    /// A process for this session alone.
    Own,
    /// A server that many sessions share, if the provider has one.
    Shared,
}

impl Parts {
    pub(super) async fn start(self, single_prompt: Option<Prompt>) -> Result<(Session, Events), Fault> {
        let (spec, first_agent) = self.plan_session(single_prompt, Hosting::Own).await?;
        self.driver.start_planned(spec, Some(first_agent), None)
    }

    /// Where this request's agent keeps the conversation with this id. It reads files.
    #[cfg(feature = "store")]
    pub(crate) fn conversation_files(&self, id: &str) -> Result<crate::dialects::ConversationFiles, Fault> {
        let paths = self.driver.agent_paths(&self.options)?;
        let mut fence = self.driver.fence(&self.options, &paths.cwd)?;
        let locate = || {
            let files = self.driver.provider.conversation_files(id, &self.driver.site(&paths));
            files.inspect(|files| fence::add_folder(&files.folder))
        };
        let mut files = fence.during(locate).map_err(refused)??;
        files.fence = fence;
        Ok(files)
    }

    /// Whether a change would let the agent do more than this request does. It reads files.
    #[cfg(feature = "store")]
    pub(crate) fn is_widened_by(&self, change: &Configuration) -> Result<bool, Fault> {
        if !change.has_permissions() {
            return Ok(false);
        }
        let paths = self.driver.agent_paths(&self.options)?;
        let mut fence = self.driver.fence(&self.options, &paths.cwd)?;
        // The conversation has no bearing on the permissions.
        let options = Options { history: History::New, ..self.options.clone() };
        fence.during(|| self.driver.provider.widens(&options, &self.driver.site(&paths), change)).map_err(refused)?
    }

    /// Checks and plans a session. That reads files, so it runs on neither the caller's thread nor the sessions'.
    pub(crate) async fn plan_session(
        &self,
        single_prompt: Option<Prompt>,
        hosting: Hosting,
    ) -> Result<(SessionSpec, agent::AgentSpec), Fault> {
        let Self { driver, options, closures } = self.clone();
        let caller = Span::current();
        let plan = move || driver.session_spec(options, closures, single_prompt, hosting, caller);
        self.driver.runtime.run_blocking(plan).await
    }
}

impl Driver {
    pub(crate) fn start_planned(
        &self,
        spec: SessionSpec,
        first_agent: Option<agent::AgentSpec>,
        pool: Option<InPool>,
    ) -> Result<(Session, Events), Fault> {
        session::start(spec, first_agent, pool, &self.runtime).map(Session::from_ends).map_err(cannot_start)
    }

    pub(super) fn agent_paths(&self, options: &Options) -> Result<AgentPaths, Fault> {
        let cwd = checks::directory(options.cwd.as_deref().unwrap_or(&self.default_cwd))?;
        let scratch = if options.has_hooks() || self.provider().has_unsandboxed_hooks() {
            let mut writable = options.extra_dirs.clone();
            writable.push(cwd.clone());
            writable.extend(self.env.path("TMPDIR"));
            Scratch::beyond_sandbox(&writable)
        } else {
            Scratch::new()
        };
        let helper_program = program::helper_program(self.helper_program.as_deref()).map_err(cannot_start)?;
        let for_agent =
            if program::needs_link(&helper_program) { scratch.helper_link() } else { helper_program.clone() };
        let helpers = helper::commands(&for_agent, &scratch).map_err(cannot_start)?;
        Ok(AgentPaths { cwd, scratch, helper_program, helpers })
    }

    pub(super) fn site<'a>(&'a self, paths: &'a AgentPaths) -> Site<'a> {
        let site = Site::new(&paths.cwd, self.env.clone(), paths.scratch.path(), &paths.helpers);
        Site { credential: self.credential.as_ref(), ..site }
    }

    pub(super) fn limit_at(&self, paths: &AgentPaths) -> Option<ConcurrencyLimit> {
        self.provider.concurrency_limiter()?.concurrency_limit(&self.site(paths))
    }

    fn session_spec(
        &self,
        options: Options,
        closures: Closures,
        single_prompt: Option<Prompt>,
        hosting: Hosting,
        caller: Span,
    ) -> Result<(SessionSpec, agent::AgentSpec), Fault> {
        let as_given =
            Options { cwd: options.cwd.clone(), extra_dirs: options.extra_dirs.clone(), ..Options::default() };
        let mut options = checks::options(self.provider(), options)?;
        let paths = self.agent_paths(&options)?;
        let mut fence = self.fence(&as_given, &paths.cwd)?;
        let cwd = paths.cwd.clone();
        options.cwd = Some(cwd.clone());
        let limit = fence.during(|| self.limit_at(&paths)).map_err(refused)?;
        let limit = limit.filter(|_| !options.ignore_concurrency_limit);
        let config = self.tracker_config(&options, limit.as_ref(), hosting);
        let keep_orphans = options.keep_orphans;

        let planner = AgentPlanner { driver: self.clone(), options, single_prompt, hosting };
        let first_agent = planner.plan_at(paths, Start::AsOpened, &Configuration::default())?;
        let spec = SessionSpec {
            provider: self.provider.clone(),
            cwd,
            keep_orphans,
            recording: None,
            planner: Arc::new(move |start, changed| planner.plan(start, changed)),
            closures,
            lock: limit.map(|limit| limit.lock),
            config,
            caller,
        };
        Ok((spec, first_agent))
    }

    fn tracker_config(&self, options: &Options, limit: Option<&ConcurrencyLimit>, hosting: Hosting) -> Config {
        let startup_needs_lock = limit.is_some_and(|limit| limit.covers_startup);
        Config {
            agent: self.provider.name().to_owned(),
            key: session::new_key(),
            features: self.session_features(options),
            permissions: Permissions { bypass: options.bypass_permissions, ..Permissions::default() },
            takes_input: options.takes_input,
            sees_orphans: !self.is_guest(hosting),
            turns_need_permit: limit.is_some(),
            starts_freely_for: if startup_needs_lock { Duration::ZERO } else { LOGIN_STAYS_FRESH },
            needs_slot: false,
            is_stored: false,
            numbering_base: 0,
            budget_usd: options.max_budget_usd,
            is_fork: options.fork,
            schema: options.schema.clone(),
            host: options.host.clone(),
            timeouts: options.timeouts,
        }
    }

    /// A session that did not ask for deltas or requests never has them, whatever its provider could do.
    fn session_features(&self, options: &Options) -> Features {
        let mut features = self.provider.features();
        if !options.deltas {
            features.remove(Feature::Deltas);
        }
        if !options.takes_input {
            features.remove(Feature::InputRequests);
        }
        features
    }

    /// Keeps one of the host's own variables from the agent. Another value that the agent was given for it stays.
    #[cfg(feature = "store")]
    pub(crate) fn withhold_own_variable(&mut self, name: &str) {
        if self.env.get(name) == std::env::var_os(name).as_deref() {
            self.env.remove(name);
        }
    }

    pub(crate) fn environment(&self) -> &Environment {
        &self.env
    }

    /// A wrapper is made for one session's folders, so a wrapped agent serves no other session.
    pub(crate) fn is_guest(&self, hosting: Hosting) -> bool {
        hosting == Hosting::Shared && self.provider.sharer().is_some() && self.launchers.is_empty()
    }
}

/// Plans each agent of one session: the first, and one more after each parking.
struct AgentPlanner {
    driver: Driver,
    /// They have been checked.
    options: Options,
    single_prompt: Option<Prompt>,
    hosting: Hosting,
}

impl AgentPlanner {
    fn plan(&self, start: Start, changed: &Configuration) -> Result<agent::AgentSpec, Fault> {
        self.plan_at(self.driver.agent_paths(&self.options)?, start, changed)
    }

    fn plan_at(&self, paths: AgentPaths, start: Start, changed: &Configuration) -> Result<agent::AgentSpec, Fault> {
        let driver = &self.driver;
        if self.options.keep_orphans && !driver.launchers.is_empty() {
            return Err(Fault::unsupported(driver.provider.name(), "keeping orphans under a launcher"));
        }
        let is_woken = matches!(start, Start::Resume { .. });
        let options = options_for(start, self.options.clone().changed_by(changed));
        let site = Site { single_prompt: self.single_prompt.as_ref(), is_woken, ..driver.site(&paths) };
        let mut fence = driver.fence(&options, &paths.cwd)?;
        let Plan { mut launch, dialect } = match driver.provider.sharer().filter(|_| driver.is_guest(self.hosting)) {
            Some(_) if options.keep_orphans => {
                return Err(Fault::unsupported(driver.provider.name(), "keeping orphans on a shared server"));
            }
            Some(sharer) => sharer.plan_guest(&options, site)?,
            None => fence.during(|| plan_own(driver, &options, site)).map_err(refused)??,
        };
        if is_woken {
            // The client heard the other findings when the session opened.
            launch.findings.retain(|finding| matches!(finding, Observation::Permissions(_)));
        }
        let mut redactor = Redactor::for_environment(&launch.env);
        if let Some(credential) = &driver.credential {
            redactor.add(credential.expose());
        }
        let AgentPaths { cwd, scratch, helper_program, .. } = paths;
        let mut process =
            ProcessSpec { program: driver.program.clone(), helper_program, cwd, launch, deadline: None, wrapper: None };
        process.wrapper = driver.wrapper_for(&process, &options.extra_dirs, scratch.path())?;
        Ok(agent::AgentSpec { dialect, redactor, process, scratch, fence, planned_at: Instant::now() })
    }
}

/// Plans an agent that has a process of its own, and tells the fence of the folders that only the plan knows.
fn plan_own(driver: &Driver, options: &Options, site: Site<'_>) -> Result<Plan, Fault> {
    fence::add_folder(site.scratch);
    let plan = driver.provider.plan(options, site)?;
    if let Some(lock) = &plan.launch.conversation_lock {
        fence::add_folder(&lock.profile);
    }
    Ok(plan)
}

/// The options of one agent, given those that its session was opened with.
fn options_for(start: Start, opened: Options) -> Options {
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
                fork: false,
                session_id: None,
                ..opened
            }
        }
    }
}
