//! What Codex can do beyond the basics.

use serde_json::Value;

use super::{
    Codex, CodexExec,
    profile::{ACCESS_TOKEN, API_KEY, HOME, Profile},
};
use crate::{
    dialects::{
        BlockReporter, ConcurrencyLimit, ConcurrencyLimiter, ImageReader, Isolator, ModelResolver, Resumer,
        SchemaConstrainer, Site, TaskStopper,
    },
    messages::{ErrorCode, Failure, Fault, TaskKind},
};

/// The capabilities that do not depend on the interface.
pub(super) struct Common;

impl ImageReader for Common {}

impl Resumer for Common {
    /// `codex exec` takes anything else for a name, and starts a new thread if there is no such name.
    fn check_session_id(&self, id: &str) -> Result<(), Fault> {
        let refusal = |_| Fault::new(ErrorCode::BadOptions, format!("'{id}' is not a thread id, which is a UUID"));
        uuid::Uuid::try_parse(id).map(drop).map_err(refusal)
    }
}

impl SchemaConstrainer for Common {
    /// The limits on size are left to the service.
    fn check_schema(&self, _: &Value) -> Result<(), Fault> {
        Ok(())
    }

    /// Codex always asks for strict mode.
    fn needs_strict_form(&self) -> bool {
        true
    }
}

impl BlockReporter for Common {
    fn detectable(&self) -> &[Failure] {
        &[Failure::Exhausted, Failure::Rejected]
    }
}

impl ModelResolver for Common {
    fn aliases(&self) -> &[(&str, &str)] {
        &[
            ("astra", "gpt-6.3-astra"),
            ("sol", "gpt-6.2-sol"),
            ("terra", "gpt-6.1-terra"),
            ("luna", "gpt-6-luna"),
            // The last model of that name is retired, and Codex moves its users to this one.
            ("mini", "gpt-6-luna"),
        ]
    }
}

impl Isolator for Common {
    fn displacing_variables(&self) -> &[&str] {
        &[API_KEY, ACCESS_TOKEN, HOME, "OPENAI_IDENTITY_TOKEN_FILE", "OPENAI_FEDERATION_RULE_ID"]
    }
}

impl TaskStopper for Codex {
    fn stoppable(&self) -> &[TaskKind] {
        &[TaskKind::Shell, TaskKind::Agent]
    }
}

impl ConcurrencyLimiter for Codex {
    fn concurrency_limit(&self, site: &Site<'_>) -> Option<ConcurrencyLimit> {
        if site.credential.is_some() || site.env.get(ACCESS_TOKEN).is_some() {
            return None;
        }
        let profile = Profile::locate(self, site).ok()?;
        let covers_startup = profile.refreshable_login()?.may_be_due_for_refresh();
        // Not `auth.json`, which a new login replaces.
        Some(ConcurrencyLimit { lock: profile.directory, covers_startup })
    }
}

impl ConcurrencyLimiter for CodexExec {
    /// The app-server ignores the key in the environment, and here it outranks the login. Start-up and turn are one.
    fn concurrency_limit(&self, site: &Site<'_>) -> Option<ConcurrencyLimit> {
        let limit = self.codex.concurrency_limit(site).filter(|_| site.env.get(API_KEY).is_none())?;
        Some(ConcurrencyLimit { covers_startup: true, ..limit })
    }
}
