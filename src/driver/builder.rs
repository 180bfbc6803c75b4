//! Describes a session, checks the description, and starts it.

use std::{ffi::OsString, io, path::PathBuf};

use tokio::sync::oneshot;

use super::{Driver, Events, Session};
use crate::{
    actors::session::{self, Blueprint},
    dialects::{History, Options, Sandbox, Site, Trust},
    messages::{ErrorCode, Fault},
    sys::{entry, helper, keeper::Containment, scratch::Scratch},
    tracker::{Config, Timeouts},
};

/// A session that has not been opened yet.
#[derive(Clone, Debug)]
#[must_use = "nothing starts until it is opened"]
pub struct SessionBuilder {
    driver: Driver,
    options: Options,
}

impl SessionBuilder {
    pub(super) fn new(driver: Driver) -> Self {
        Self { driver, options: Options::default() }
    }

    /// Replaces every option at once.
    pub fn options(mut self, options: Options) -> Self {
        self.options = options;
        self
    }

    /// The working directory. The default is the host's.
    pub fn cwd(mut self, directory: impl Into<PathBuf>) -> Self {
        self.options.cwd = Some(directory.into());
        self
    }

    /// The model. The default is the agent's.
    pub fn model(mut self, model: impl Into<String>) -> Self {
        self.options.model = Some(model.into());
        self
    }

    /// Continues this conversation. Its history is not replayed as events.
    pub fn resume(mut self, session_id: impl Into<String>) -> Self {
        self.options.history = History::Resume(session_id.into());
        self
    }

    /// Continues the working directory's newest conversation, or starts one if it has none.
    pub fn resume_latest(mut self) -> Self {
        self.options.history = History::Latest;
        self
    }

    /// Copies the resumed conversation under a new id, and leaves the original as it is.
    pub fn fork(mut self) -> Self {
        self.options.fork = true;
        self
    }

    /// Chooses the id of a new or forked conversation.
    pub fn session_id(mut self, id: impl Into<String>) -> Self {
        self.options.session_id = Some(id.into());
        self
    }

    /// Adds to the agent's own system prompt.
    pub fn append_system_prompt(mut self, text: impl Into<String>) -> Self {
        self.options.append_system_prompt = Some(text.into());
        self
    }

    /// Lets every tool run without asking. The agent can then do whatever this user can.
    pub fn bypass_permissions(mut self) -> Self {
        self.options.bypass_permissions = true;
        self
    }

    /// Claude's permission mode: `manual` (the default), `acceptEdits`, `auto`, `dontAsk` or `plan`.
    pub fn permission_mode(mut self, mode: impl Into<String>) -> Self {
        self.options.permission_mode = Some(mode.into());
        self
    }

    /// Codex's sandbox. The default is read-only.
    pub fn sandbox(mut self, sandbox: Sandbox) -> Self {
        self.options.sandbox = Some(sandbox);
        self
    }

    /// Whether the folder's own settings, hooks and MCP servers run. By default they do not.
    pub fn trust(mut self, trust: Trust) -> Self {
        self.options.trust = trust;
        self
    }

    /// Puts the agent's questions and approvals in the stream, for [`Session::answer`]. Without this there is
    /// nobody to ask, so each is denied at once, and the turn's end lists the tools that were.
    pub fn take_input(mut self) -> Self {
        self.options.takes_input = true;
        self
    }

    /// Also streams text and reasoning in pieces. The whole blocks still follow.
    pub fn deltas(mut self) -> Self {
        self.options.deltas = true;
        self
    }

    /// Leaves orphans alive at an orderly close, reported as abandoned. They are still killed if the host dies.
    pub fn keep_orphans(mut self) -> Self {
        self.options.keep_orphans = true;
        self
    }

    /// Adds arguments to the agent's own command line, unchecked.
    pub fn args<A: Into<OsString>>(mut self, args: impl IntoIterator<Item = A>) -> Self {
        self.options.extra_args.extend(args.into_iter().map(Into::into));
        self
    }

    /// Changes the safety nets.
    pub fn timeouts(mut self, change: impl FnOnce(&mut Timeouts)) -> Self {
        change(&mut self.options.timeouts);
        self
    }

    /// Starts the agent and waits until it can take a prompt. The stream begins with `ready`.
    pub async fn open(self) -> Result<(Session, Events), Fault> {
        let (session, events) = self.start().await?;
        session.ready().await?;
        Ok((session, events))
    }

    /// Starts the agent without waiting for it. Commands are taken at once, and their events follow `ready`.
    /// If the agent never becomes ready, the stream is one `error`.
    pub async fn start(self) -> Result<(Session, Events), Fault> {
        let (blueprint, (started, handles)) = (self.blueprint()?, oneshot::channel());
        // The handles are made on the arbiter, so that dropping this future drops them and ends the session.
        let start = move || _ = started.send(session::start(blueprint).map(Session::from_ends));
        self.driver.runtime.run(start).map_err(cannot_start)?;
        handles.await.map_err(io::Error::other).flatten().map_err(cannot_start)
    }

    fn blueprint(&self) -> Result<Blueprint, Fault> {
        let Self { driver, options } = self;
        let named = options.cwd.clone().unwrap_or_else(|| ".".into());
        // The trailing slash makes a file an error too.
        let cwd = named.join("").canonicalize().map_err(|error| {
            Fault::new(ErrorCode::BadOptions, format!("cannot work in {}: {error}", named.display()))
        })?;
        let scratch = Scratch::new();
        let helper_program = driver.helper_program.as_ref().map_or_else(entry::own_program, std::path::absolute);
        let helper_program = helper_program.map_err(cannot_start)?;
        let helpers = helper::commands(&helper_program, &scratch.socket()).map_err(cannot_start)?;
        let site = Site { cwd: &cwd, env: driver.env.clone(), scratch: scratch.path(), helpers: &helpers };
        let plan = driver.provider.plan(options, site)?;
        let config = Config {
            agent: driver.provider.name().to_owned(),
            bypass: options.bypass_permissions,
            takes_input: options.takes_input,
            sees_orphans: Containment::CURRENT == Containment::Tree,
            stoppable: driver.provider.task_stopper().map(|stopper| stopper.stoppable().to_vec()).unwrap_or_default(),
            timeouts: options.timeouts,
        };
        Ok(Blueprint {
            provider: driver.provider.clone(),
            program: driver.program.clone(),
            helper_program,
            span: tracing::info_span!("session", agent = config.agent, cwd = %cwd.display()),
            cwd,
            plan,
            scratch,
            config,
            keep_orphans: options.keep_orphans,
        })
    }
}

fn cannot_start(error: io::Error) -> Fault {
    Fault::new(ErrorCode::Startup, format!("cannot start a session: {error}"))
}
