//! The public handles: a [`Driver`] for one agent, and the [`Session`]s that it opens.

mod builder;
mod events;
mod replay;
mod session;

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

pub use builder::SessionBuilder;
pub use events::Events;
pub use replay::Replay;
pub use session::{Session, Turn};

use crate::{
    actors::Runtime,
    dialects::Provider,
    env::Environment,
    messages::{ErrorCode, Fault},
};

/// One agent, and how to run it. Cheap to clone.
#[derive(Clone)]
pub struct Driver {
    provider: Arc<dyn Provider>,
    program: PathBuf,
    env: Environment,
    runtime: Runtime,
    helper_program: Option<PathBuf>,
}

impl Driver {
    /// Runs this provider's agent in the host's own environment.
    ///
    /// The program is found now, once. It is an error if there is none.
    pub fn new(provider: impl Provider) -> Result<Self, Fault> {
        Self::with_environment(provider, Environment::ambient())
    }

    /// The same, with this environment in place of the host's. Its `PATH` finds the program.
    pub fn with_environment(provider: impl Provider, env: Environment) -> Result<Self, Fault> {
        let program = find_program(&provider, provider.program(), &env)?;
        Ok(Self { provider: Arc::new(provider), program, env, runtime: Runtime::default(), helper_program: None })
    }

    /// Runs sessions there, and not on the library's own thread.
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
    pub fn provider(&self) -> &dyn Provider {
        &*self.provider
    }

    /// The program, if it is still there. Nothing is run.
    pub fn ready(&self) -> Result<PathBuf, Fault> {
        find_program(self.provider(), &self.program, &self.env)
    }

    /// Begins to describe a session.
    pub fn session(&self) -> SessionBuilder {
        SessionBuilder::new(self.clone())
    }
}

fn find_program(provider: &dyn Provider, program: &Path, env: &Environment) -> Result<PathBuf, Fault> {
    which::which_in(program, env.get("PATH"), std::env::current_dir().unwrap_or_default()).map_err(|_| {
        let place = if program.components().count() > 1 { "is not an executable file" } else { "is not on PATH" };
        Fault::new(ErrorCode::NotInstalled, format!("{} {place}; {}", program.display(), provider.install_hint()))
    })
}

impl std::fmt::Debug for Driver {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Driver").field("agent", &self.provider.name()).finish_non_exhaustive()
    }
}
