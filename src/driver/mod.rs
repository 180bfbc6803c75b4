//! The public handles: a [`Driver`] for one agent, and the runs and [`Session`]s that it starts.

mod ask;
mod checks;
mod events;
mod fence;
mod history;
mod host;
mod launcher;
mod request;
mod run;
mod schema;
mod session;
mod start;
mod steer;
mod verdict;

pub use ask::{Asking, PendingVerdict};
pub(crate) use launcher::Launcher;
pub use launcher::{AgentLaunch, Wrapper};
pub(crate) use request::Parts;
pub use steer::SteerOutcome;

use std::{
    num::NonZeroUsize,
    path::{Path, PathBuf},
    sync::Arc,
};

pub use events::Events;
pub(crate) use events::forward;
pub use history::PastEvents;
pub use request::{ForRun, ForSession, Request};
pub use run::{Progress, RunStream, VerdictFold};
pub use session::{Session, Turn};
pub(crate) use start::Hosting;
pub use verdict::{RunError, RunErrorKind, Verdict};

use crate::{
    actors::Runtime,
    dialects::{self, Options, Provider},
    env::{Credential, Environment, Isolated},
    messages::{ErrorCode, Fault, Feature},
    sys::temporary_home::TemporaryHome,
};

/// One agent, and how to run it. Cheap to clone.
///
/// ```no_run
/// # async fn example() -> Result<(), Box<dyn std::error::Error>> {
/// let codex = turnwise::Driver::new(turnwise::Codex::on_path())?;
/// println!("{}", codex.run("What does this repo do?").cwd("repo").await?.text);
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Driver {
    provider: Arc<dyn Provider>,
    program: PathBuf,
    env: Environment,
    credential: Option<Credential>,
    /// Keeps an isolated agent's temporary home for as long as a clone of this driver lives.
    _home: Option<Arc<TemporaryHome>>,
    runtime: Runtime,
    helper_program: Option<PathBuf>,
    /// The innermost comes first.
    pub(crate) launchers: Vec<Launcher>,
    /// Where a request that names no directory works.
    pub(crate) default_cwd: PathBuf,
    /// A testbed's way to keep an isolated agent on its scripted model.
    pub(crate) after_isolation: Option<Arc<AdjustEnvironment>>,
}

type AdjustEnvironment = dyn Fn(&mut Environment) -> std::io::Result<()> + Send + Sync;

impl Driver {
    /// Runs this provider's agent in the host's own environment.
    ///
    /// The program is found now, once. It is an error if there is none.
    pub fn new(provider: impl Provider) -> Result<Self, Fault> {
        Self::with_environment(provider, Environment::ambient())
    }

    /// Runs this provider's agent with this environment in place of the host's. Its `PATH` finds the program.
    pub fn with_environment(provider: impl Provider, env: Environment) -> Result<Self, Fault> {
        let program = find_program(&provider, provider.program(), &env)?;
        Ok(Self {
            provider: Arc::new(provider),
            program,
            env,
            credential: None,
            _home: None,
            runtime: Runtime::default(),
            helper_program: None,
            launchers: Vec::new(),
            default_cwd: PathBuf::from("."),
            after_isolation: None,
        })
    }

    /// Runs agents on this credential alone, apart from the user's logins, settings and variables.
    ///
    /// ```no_run
    /// # async fn example(driver: turnwise::Driver, key: &str) -> Result<(), Box<dyn std::error::Error>> {
    /// let tenant = driver.isolated(turnwise::Isolated::api_key(key))?;
    /// tenant.run("Say hello.").await?;
    /// # Ok(()) }
    /// ```
    pub fn isolated(mut self, isolated: Isolated) -> Result<Self, Fault> {
        let refusal = |message| Fault::new(ErrorCode::BadOptions, message);
        dialects::require(self.provider(), Feature::Isolation)?;
        if let Some(name) = self.provider.credential_variables().iter().find(|name| isolated.extra.get(name).is_some())
        {
            return Err(refusal(format!("{name} would replace the isolated credential or its profile")));
        }
        if isolated.extra.get("HOME").is_some() {
            return Err(refusal("HOME is not an extra variable; name the folder as the isolated home".to_owned()));
        }
        if isolated.credential.expose().is_empty() || isolated.credential.expose().contains(char::is_control) {
            return Err(refusal("the credential is empty, or holds a control character".to_owned()));
        }
        let (env, home) = isolated
            .environment(&self.env)
            .map_err(|error| refusal(format!("cannot make the agent's home: {error}")).with_source(error))?;
        self.env = env;
        self._home = home;
        if let Some(adjust) = &self.after_isolation {
            adjust(&mut self.env)
                .map_err(|error| refusal(format!("cannot set up the agent's home: {error}")).with_source(error))?;
        }
        self.credential = Some(isolated.credential);
        Ok(self)
    }

    /// Runs sessions on this runtime, and not on the library's own thread.
    pub fn runtime(mut self, runtime: Runtime) -> Self {
        self.runtime = runtime;
        self
    }

    /// Runs keepers and hooks from this program, which must link this crate, and not from the host's own.
    ///
    /// A host that is a shared library or set-id must name one, such as the `turnwise` binary.
    pub fn helper_program(mut self, program: impl Into<PathBuf>) -> Self {
        self.helper_program = Some(program.into());
        self
    }

    /// The provider, to ask what it can do.
    ///
    /// ```no_run
    /// # async fn example(driver: turnwise::Driver) -> Result<(), Box<dyn std::error::Error>> {
    /// let can_resume = driver.provider().features().contains(turnwise::Feature::Resume);
    /// # Ok(()) }
    /// ```
    pub fn provider(&self) -> &dyn Provider {
        &*self.provider
    }

    /// The program, if it is still there. Nothing is run.
    pub fn ready(&self) -> Result<PathBuf, Fault> {
        find_program(self.provider(), &self.program, &self.env)
    }

    /// The model that a name stands for with this provider.
    pub fn resolve_model<'a>(&'a self, name: &'a str) -> &'a str {
        crate::dialects::resolve_model(self.provider(), name)
    }

    /// How many turns the credential in use can serve at once, if it has a limit. We enforce it across processes.
    pub fn concurrency_limit(&self) -> Option<NonZeroUsize> {
        let paths = self.agent_paths(&Options::default()).ok()?;
        self.limit_at(&paths).map(|_| NonZeroUsize::MIN)
    }

    /// Refuses options that no session could have, in whatever folder.
    #[cfg(feature = "cli")]
    pub(crate) fn check_options(&self, options: Options) -> Result<(), Fault> {
        checks::options(self.provider(), options).map(drop)
    }

    pub(crate) fn credential(&self) -> Option<&Credential> {
        self.credential.as_ref()
    }

    /// Whether one driver is a clone of the other, on the same credential and with the same launchers.
    pub(crate) fn is_same(&self, other: &Self) -> bool {
        let secret = |driver: &Self| driver.credential().map(|credential| credential.expose().to_owned());
        Arc::ptr_eq(&self.provider, &other.provider)
            && self.env == other.env
            && secret(self) == secret(other)
            && self.launchers == other.launchers
    }
}

fn find_program(provider: &dyn Provider, program: &Path, env: &Environment) -> Result<PathBuf, Fault> {
    which::which_in(program, env.get("PATH"), std::env::current_dir().unwrap_or_default()).map_err(|error| {
        let problem = if program.components().count() > 1 { "is not an executable file" } else { "is not on PATH" };
        let message = format!("{} {problem}; {}", program.display(), provider.install_hint());
        Fault::new(ErrorCode::NotInstalled, message).with_source(error)
    })
}

impl std::fmt::Debug for Driver {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Driver").field("agent", &self.provider.name()).finish_non_exhaustive()
    }
}
