//! A throwaway place to run an agent.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fs::{self, DirBuilder};
use std::io;
use std::os::unix::fs::{DirBuilderExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use tempfile::TempDir;

use super::{Cli, ScriptedModel, executable, packages, sign_in::SignIn};
use crate::{dialects::Provider, driver::Driver, env::Environment, install::InstallError, messages::Fault};

/// A user who has signed in to Claude Code and Codex and has never opened the (empty) project folder.
///
/// The only model that the environment names is this testbed's [`ScriptedModel`], and nothing is inherited from the
/// test's own environment. It confines nothing: a scripted tool call really runs. Dropping it removes its folders.
#[derive(Debug)]
pub struct Testbed {
    model: Arc<ScriptedModel>,
    /// The folder that holds `root`, and those of the siblings.
    parent: PathBuf,
    root: PathBuf,
    /// The variables of the CLIs that were added.
    cli_variables: BTreeMap<&'static str, String>,
    _folders: TempDir,
}

impl Testbed {
    /// Makes the folders and starts the model. No agent is on the `PATH` until [`with_cli`](Self::with_cli).
    pub fn new() -> io::Result<Self> {
        Self::new_in(std::env::temp_dir())
    }

    /// The same, with its folders in `parent` instead of the temporary folder.
    ///
    /// Codex's sandbox puts an empty `.git` in `/tmp`, so a project below that may seem to be in a repository.
    pub fn new_in(parent: impl AsRef<Path>) -> io::Result<Self> {
        Self::around(Arc::new(ScriptedModel::start()?), parent.as_ref())
    }

    /// Another testbed, as on another machine: it has folders and a `PATH` of its own, and shares only the model.
    pub fn sibling(&self) -> io::Result<Self> {
        Self::around(self.model.clone(), &self.parent)
    }

    fn around(model: Arc<ScriptedModel>, parent: &Path) -> io::Result<Self> {
        let parent = parent.canonicalize()?;
        let folders = tempfile::Builder::new().prefix("testbed-").tempdir_in(&parent)?;
        let root = folders.path().to_owned();
        let testbed = Self { model, parent, root, cli_variables: BTreeMap::new(), _folders: folders };
        let codex_home = testbed.home().join(".codex");
        for folder in [&codex_home, &testbed.tmp(), &testbed.project(), &testbed.bin()] {
            DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
        }
        fs::write(testbed.home().join(".claude.json"), r#"{"hasCompletedOnboarding":true,"theme":"dark"}"#)?;
        fs::write(codex_home.join("config.toml"), codex_config(&testbed.model.url()))?;
        Ok(testbed)
    }

    /// Puts the pinned build of a CLI on the `PATH`, [installing](Cli::install) it if need be, and signs in to it.
    ///
    /// A CLI that needs Node 24 gets conda-forge's where there is `micromamba`, and otherwise the `node` on the `PATH`.
    /// To test another release, give its absolute path in `TURNWISE_TEST_` and its name, as in `TURNWISE_TEST_CLAUDE`.
    pub fn with_cli(mut self, cli: Cli) -> Result<Self, InstallError> {
        let path = self.bin().join(cli.name());
        let other = std::env::var_os(format!("TURNWISE_TEST_{}", cli.name().to_uppercase()));
        symlink(other.map_or_else(|| cli.install(), |other| Ok(other.into()))?, &path)
            .map_err(|error| InstallError::File { path, error })?;
        let node = self.bin().join("node");
        if cli.needs_node() && !node.exists() {
            symlink(packages::node()?, &node).map_err(|error| InstallError::File { path: node, error })?;
        }
        let sign_in = SignIn::to(cli, &self.model.url());
        for (file, content) in sign_in.files {
            let path = self.home().join(file);
            write_with_folders(&path, &content).map_err(|error| InstallError::File { path, error })?;
        }
        self.cli_variables.extend(sign_in.variables);
        Ok(self)
    }

    /// Puts a shell script on the `PATH` and gives its path.
    pub fn add_script(&self, name: &str, body: &str) -> io::Result<PathBuf> {
        let path = self.bin().join(name);
        // Writing through the link of a pinned CLI would ruin the shared cache.
        if path.symlink_metadata().is_ok() {
            return Err(io::Error::new(io::ErrorKind::AlreadyExists, format!("{name} is already on the PATH")));
        }
        executable::write(&path, body)?;
        Ok(path)
    }

    /// The model that the CLIs talk to.
    pub fn model(&self) -> &ScriptedModel {
        &self.model
    }

    /// `HOME`.
    pub fn home(&self) -> PathBuf {
        self.root.join("home")
    }

    /// `TMPDIR` and `XDG_RUNTIME_DIR`.
    pub fn tmp(&self) -> PathBuf {
        self.root.join("tmp")
    }

    /// The working directory.
    pub fn project(&self) -> PathBuf {
        self.root.join("project")
    }

    /// The first folder on the `PATH`.
    pub fn bin(&self) -> PathBuf {
        self.root.join("bin")
    }

    /// The whole environment.
    pub fn env(&self) -> Vec<(OsString, OsString)> {
        let mut path = self.bin().into_os_string();
        path.push(":/usr/bin:/bin");
        let url = self.model.url();
        let variables: [(&str, &dyn AsRef<OsStr>); _] = [
            ("PATH", &path),
            ("HOME", &self.home()),
            ("TMPDIR", &self.tmp()),
            ("XDG_RUNTIME_DIR", &self.tmp()),
            ("LANG", &"C.UTF-8"),
            ("TERM", &"xterm-256color"),
            ("SHELL", &"/bin/bash"),
            ("ANTHROPIC_BASE_URL", &url),
            ("ANTHROPIC_AUTH_TOKEN", &"scripted-token"),
            ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", &"1"),
            // The TUI would fetch its plugin marketplace, first over ssh, which heeds no proxy variable.
            ("CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL", &"1"),
            // Without it Claude refuses to bypass permissions as root.
            ("IS_SANDBOX", &"1"),
            // The model forwards nothing, so any other HTTP request of a CLI fails at once.
            ("HTTP_PROXY", &url),
            ("HTTPS_PROXY", &url),
            ("NO_PROXY", &"127.0.0.1,localhost"),
        ];
        let common = variables.iter().map(|(name, value)| (name.into(), value.as_ref().into()));
        common.chain(self.cli_variables.iter().map(|(name, value)| (name.into(), value.into()))).collect()
    }

    /// A driver whose agents run with exactly [`env`](Self::env), and by default in the project folder.
    ///
    /// If it is then [isolated](Driver::isolated), the credential goes to the scripted model too.
    pub fn driver(&self, provider: impl Provider) -> Result<Driver, Fault> {
        let mut driver = Driver::with_environment(provider, self.env().into_iter().collect())?;
        let variables = self.env();
        let model_url = self.model.url();
        driver.default_cwd = self.project();
        driver.after_isolation = Some(Arc::new(move |env| keep_on_model(env, &variables, &model_url)));
        Ok(driver)
    }

    /// A command that runs in the project folder with exactly [`env`](Self::env).
    pub fn command(&self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new(program.as_ref());
        command.env_clear().envs(self.env()).current_dir(self.project());
        command
    }
}

fn write_with_folders(path: &Path, content: &str) -> io::Result<()> {
    if let Some(folder) = path.parent() {
        DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    }
    fs::write(path, content)
}

/// Gives an isolated agent what leads it to the scripted model. Its own variables and settings stay.
fn keep_on_model(env: &mut Environment, variables: &[(OsString, OsString)], model_url: &str) -> io::Result<()> {
    const MARK: &str = "# A testbed wrote this, and the next one replaces it.";
    for (name, value) in variables {
        if name != "ANTHROPIC_AUTH_TOKEN" && env.get(&name.to_string_lossy()).is_none() {
            env.set(name, value);
        }
    }
    let codex_home = env.path("HOME").ok_or(io::ErrorKind::NotFound)?.join(".codex");
    let file = codex_home.join("config.toml");
    if fs::read_to_string(&file).is_ok_and(|settings| !settings.starts_with(MARK)) {
        return Ok(());
    }
    DirBuilder::new().recursive(true).mode(0o700).create(&codex_home)?;
    let login_service = format!("chatgpt_base_url = {model_url:?}\nfeatures.apps = false");
    fs::write(file, format!("{MARK}\n{login_service}\n{}requires_openai_auth = true\n", codex_config(model_url)))
}

/// Updates, analytics and plugins are off because each would go to the network.
fn codex_config(model_url: &str) -> String {
    format!(
        r#"model_provider = "scripted"
check_for_update_on_startup = false
analytics.enabled = false
features.plugins = false

[model_providers.scripted]
name = "scripted"
base_url = "{model_url}/v1"
wire_api = "responses"
request_max_retries = 0
stream_max_retries = 0
"#
    )
}
