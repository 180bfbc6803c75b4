//! The launcher: the host's hook that puts a command of its own, such as a sandbox, around each agent.

use std::{
    error::Error,
    ffi::OsString,
    panic::{AssertUnwindSafe, catch_unwind},
    path::{Path, PathBuf},
    sync::Arc,
};

use super::Driver;
use crate::{
    actors::agent::process::{ProcessSpec, WrapperSpec, cannot_start},
    env::Environment,
    messages::{ErrorCode, Fault},
    sys::{keeper, program},
};

type Closure = dyn Fn(&AgentLaunch<'_>) -> Result<Wrapper, Box<dyn Error + Send + Sync>> + Send + Sync;

/// A driver's launcher. It equals only its own clones.
#[derive(Clone)]
pub(crate) struct Launcher(Arc<Closure>);

impl PartialEq for Launcher {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

/// What a [launcher](Driver::launcher) is told of an agent. Inside the wrapper, each path must mean what it does outside.
#[non_exhaustive]
pub struct AgentLaunch<'a> {
    /// The agent's program, which may be a link.
    pub program: &'a Path,
    /// Its arguments.
    pub args: &'a [OsString],
    /// Its environment, which may hold its credential. The wrapper starts with it, and the agent gets what the wrapper passes on.
    pub env: &'a Environment,
    /// Its working directory.
    pub cwd: &'a Path,
    /// The other directories that the request lets it work in.
    pub extra_dirs: &'a [PathBuf],
    /// Its `HOME`.
    pub home: Option<&'a Path>,
    /// The folder of its settings, login and history, if it saves conversations. The folder may not exist yet.
    pub profile: Option<&'a Path>,
    /// This agent's private folder, for the files and the socket that we give it. It must be writable, and exists by the
    /// time that the wrapper runs.
    pub private_dir: &'a Path,
    /// The program that the wrapper runs: the host's own, unless the driver [names another](Driver::helper_program).
    pub helper_program: &'a Path,
}

/// A command that runs the words which follow its arguments, as `nice` and `bwrap` do.
#[derive(Clone, Debug)]
pub struct Wrapper {
    program: PathBuf,
    args: Vec<OsString>,
    variables: Environment,
}

impl Wrapper {
    /// The program is a path, or a name to find on the driver's `PATH`. It is never looked for in the agent's directory.
    pub fn new(program: impl Into<PathBuf>) -> Self {
        Self { program: program.into(), args: Vec::new(), variables: Environment::default() }
    }

    /// Adds an argument. Other users can read it, so no secret belongs here.
    pub fn arg(mut self, arg: impl Into<OsString>) -> Self {
        self.args.push(arg.into());
        self
    }

    /// Adds arguments.
    pub fn args(mut self, args: impl IntoIterator<Item = impl Into<OsString>>) -> Self {
        self.args.extend(args.into_iter().map(Into::into));
        self
    }

    /// Sets a variable for the wrapper, and so for the agent.
    pub fn variable(mut self, name: impl Into<OsString>, value: impl Into<OsString>) -> Self {
        self.variables.set(name, value);
        self
    }
}

impl Driver {
    /// Runs each agent inside the [`Wrapper`] that the closure returns. Its error or its panic refuses the start.
    ///
    /// The closure runs on a blocking thread whenever an agent is planned, after parking too. A plan may go unused, as
    /// when a pool has a spare. A second launcher puts its wrapper around that of the first.
    ///
    /// ```no_run
    /// use turnwise::Wrapper;
    ///
    /// # fn example(driver: turnwise::Driver) {
    /// let driver = driver.launcher(|_| Ok(Wrapper::new("nice").args(["-n", "10"])));
    /// # }
    /// ```
    pub fn launcher(
        mut self,
        closure: impl Fn(&AgentLaunch<'_>) -> Result<Wrapper, Box<dyn Error + Send + Sync>> + Send + Sync + 'static,
    ) -> Self {
        self.launchers.push(Launcher(Arc::new(closure)));
        self
    }

    /// The command that the launchers put around this process, if there are any.
    pub(crate) fn wrapper_for(
        &self,
        process: &ProcessSpec,
        extra_dirs: &[PathBuf],
        private_dir: &Path,
    ) -> Result<Option<WrapperSpec>, Fault> {
        self.wrapper_around(process, extra_dirs, private_dir, keeper::wrapped_command)
    }

    /// The same around any program and its arguments, which `inner_command` makes from the helper program's path.
    pub(super) fn wrapper_around(
        &self,
        process: &ProcessSpec,
        extra_dirs: &[PathBuf],
        private_dir: &Path,
        inner_command: impl FnOnce(&Path) -> std::io::Result<(PathBuf, Vec<OsString>)>,
    ) -> Result<Option<WrapperSpec>, Fault> {
        if self.launchers.is_empty() {
            return Ok(None);
        }
        let helper_program = program::file_of(&process.helper_program).map_err(cannot_start)?;
        let launch = &process.launch;
        let agent = AgentLaunch {
            program: &process.program,
            args: &launch.args,
            env: &launch.env,
            cwd: &process.cwd,
            extra_dirs,
            home: launch.env.get("HOME").map(Path::new),
            profile: launch.conversation_lock.as_ref().map(|lock| lock.profile.as_path()),
            private_dir,
            helper_program: &helper_program,
        };
        let (program, args) = inner_command(&helper_program).map_err(cannot_start)?;
        let mut spec = WrapperSpec { program, args, env: launch.env.clone() };
        for launcher in &self.launchers {
            let wrapper = launcher.call(&agent)?;
            let inner_program = std::mem::replace(&mut spec.program, self.find_wrapper(&wrapper.program)?);
            spec.args.splice(..0, wrapper.args.into_iter().chain([inner_program.into()]));
            for (name, value) in wrapper.variables.iter() {
                spec.env.set(name, value);
            }
        }
        Ok(Some(spec))
    }

    /// The path is absolute, since the wrapper starts in a directory that the agent can write to.
    fn find_wrapper(&self, program: &Path) -> Result<PathBuf, Fault> {
        let found = which::which_in(program, self.env.get("PATH"), std::env::current_dir().unwrap_or_default());
        let found = found.map_err(|error| {
            let message = format!("the launcher's {} is no executable file, or is not on PATH", program.display());
            Fault::new(ErrorCode::Startup, message).with_source(error)
        })?;
        std::path::absolute(found).map_err(cannot_start)
    }
}

impl Launcher {
    fn call(&self, agent: &AgentLaunch<'_>) -> Result<Wrapper, Fault> {
        match catch_unwind(AssertUnwindSafe(|| (self.0)(agent))) {
            Ok(Ok(wrapper)) => Ok(wrapper),
            Ok(Err(error)) => Err(Fault::new(ErrorCode::Startup, format!("the launcher refused the agent: {error}"))),
            Err(_) => Err(Fault::new(ErrorCode::Startup, "the launcher panicked, so no agent was started")),
        }
    }
}
