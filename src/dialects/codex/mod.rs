//! Codex.

mod app_server;
mod capabilities;
mod enumerations;
mod errors;
mod exec;
mod launch;
mod layers;
mod leftovers;
mod mcp;
mod outcome;
mod permissions;
mod profile;
mod project;
#[cfg(feature = "install")]
mod release;
mod skills;
mod tools;
mod untrusted;

use std::path::PathBuf;

use super::{
    BlockReporter, ConcurrencyLimiter, ImageReader, Isolator, ModelResolver, Options, Plan, Provider, Resumer, Sandbox,
    SchemaConstrainer, Sharer, Site, TaskStopper,
    binary::{Binary, runs_binary},
};
use crate::messages::{Fault, Prompt};

/// Codex, as a provider. Its dialect is the app-server's.
#[derive(Clone, Debug)]
pub struct Codex {
    binary: Binary,
    config_dir: Option<PathBuf>,
    chatgpt_login_only: bool,
    /// The widest sandbox that a caller gets who states none. The user's settings can narrow it.
    default_sandbox: Sandbox,
}

/// Codex through `codex exec --json`, its stable interface. It serves runs only.
#[derive(Clone, Debug)]
pub struct CodexExec {
    codex: Codex,
}

impl Codex {
    /// The `codex` on `PATH`.
    pub fn on_path() -> Self {
        Self::at("codex")
    }

    /// This binary.
    pub fn at(program: impl Into<PathBuf>) -> Self {
        Self::running(Binary::at(program.into(), "Codex"))
    }

    fn running(binary: Binary) -> Self {
        Self { binary, config_dir: None, chatgpt_login_only: false, default_sandbox: Sandbox::ReadOnly }
    }

    /// Takes the settings, the login and the history from this directory, in place of `CODEX_HOME` or `~/.codex`.
    pub fn config_dir(self, directory: impl Into<PathBuf>) -> Self {
        Self { config_dir: Some(directory.into()), ..self }
    }

    /// Refuses to start on any login but ChatGPT's, so that no API key is billed by accident.
    /// A model provider that needs no OpenAI login is still allowed.
    pub fn chatgpt_login_only(self) -> Self {
        Self { chatgpt_login_only: true, ..self }
    }

    /// Lets commands write in the workspace when no sandbox is stated, unless the user's settings are stricter.
    #[cfg(feature = "cli")]
    pub(crate) fn writing_by_default(self) -> Self {
        Self { default_sandbox: Sandbox::WorkspaceWrite, ..self }
    }

    /// The same Codex, through `codex exec`.
    pub fn exec(self) -> CodexExec {
        CodexExec { codex: self }
    }
}

/// What is the same through both interfaces, given the way from the provider to its [`Codex`].
macro_rules! common_to_both {
    ($($codex:ident)?) => {
        fn name(&self) -> &str {
            "codex"
        }

        runs_binary!($($codex.)?binary);

        fn concurrency_limiter(&self) -> Option<&dyn ConcurrencyLimiter> {
            Some(self)
        }

        common_to_both!(image_reader: ImageReader, resumer: Resumer, schema_constrainer: SchemaConstrainer);
        common_to_both!(block_reporter: BlockReporter, model_resolver: ModelResolver, isolator: Isolator);
    };
    ($($accessor:ident: $capability:ident),+) => {$(
        fn $accessor(&self) -> Option<&dyn $capability> {
            Some(&capabilities::Common)
        }
    )+};
}

impl Provider for Codex {
    common_to_both!();

    fn plan(&self, options: &Options, site: Site<'_>) -> Result<Plan, Fault> {
        app_server::plan(self, options, site)
    }

    /// The skills that a literal prompt names are turned off when its thread opens.
    fn plans_for(&self, prompt: &Prompt) -> bool {
        prompt.text.contains('$')
    }

    fn task_stopper(&self) -> Option<&dyn TaskStopper> {
        Some(self)
    }

    fn sharer(&self) -> Option<&dyn Sharer> {
        Some(self)
    }
}

impl Provider for CodexExec {
    common_to_both!(codex);

    fn plan(&self, options: &Options, site: Site<'_>) -> Result<Plan, Fault> {
        exec::plan(&self.codex, options, site)
    }

    fn plans_for(&self, _: &Prompt) -> bool {
        true
    }
}
