//! Codex.

mod app_server;
mod conversation_files;
mod declared_hooks;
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
mod provider;
#[cfg(feature = "install")]
mod release;
mod skills;
mod subagent_hook;
mod tools;
mod untrusted;

use std::path::{Path, PathBuf};

use self::profile::Profile;
use super::{Sandbox, binary::Binary};
use crate::env::Environment;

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

    /// The model provider that the user's settings choose, if it does without an OpenAI login.
    pub fn model_provider_without_login(&self, env: &Environment) -> Option<String> {
        let profile = Profile::locate_from(self, env, Path::new(".")).ok()?;
        profile.settings().provider_without_login().map(str::to_owned)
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
