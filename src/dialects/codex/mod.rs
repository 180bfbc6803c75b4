//! Codex.

mod app_server;
mod launch;
mod project;

use std::path::{Path, PathBuf};

use super::{Options, Plan, Provider, Site, TaskStopper};
use crate::messages::{Fault, TaskKind};

/// Codex, as a provider. Its dialect is the app-server's.
#[derive(Clone, Debug)]
pub struct Codex {
    program: PathBuf,
    chatgpt_login_only: bool,
}

impl Codex {
    /// The `codex` on `PATH`.
    pub fn on_path() -> Self {
        Self::at("codex")
    }

    /// This binary.
    pub fn at(program: impl Into<PathBuf>) -> Self {
        Self { program: program.into(), chatgpt_login_only: false }
    }

    /// Refuses to start on any login but ChatGPT's, so that no API key is billed by accident.
    /// A model provider that needs no OpenAI login is still allowed.
    pub fn chatgpt_login_only(self) -> Self {
        Self { chatgpt_login_only: true, ..self }
    }
}

impl Provider for Codex {
    fn name(&self) -> &str {
        "codex"
    }

    fn program(&self) -> &Path {
        &self.program
    }

    fn install_hint(&self) -> &str {
        "install Codex, or give the path of its binary"
    }

    fn plan(&self, options: &Options, site: Site<'_>) -> Result<Plan, Fault> {
        app_server::plan(self, options, site)
    }

    fn resumer(&self) -> Option<&dyn super::Resumer> {
        Some(self)
    }

    fn task_stopper(&self) -> Option<&dyn TaskStopper> {
        Some(self)
    }
}

impl TaskStopper for Codex {
    fn stoppable(&self) -> &[TaskKind] {
        &[TaskKind::Shell, TaskKind::Agent]
    }
}

impl super::Resumer for Codex {
    fn check_session_id(&self, id: &str) -> Result<(), Fault> {
        let refusal = |_| {
            Fault::new(crate::messages::ErrorCode::BadOptions, format!("'{id}' is not a thread id, which is a UUID"))
        };
        uuid::Uuid::try_parse(id).map(drop).map_err(refusal)
    }
}
