//! What each of Codex's two interfaces honours.

use std::path::Path;

use super::{
    Codex, CodexExec, app_server, conversation_files, exec,
    profile::{ACCESS_TOKEN, API_KEY, HOME, Profile},
};
#[cfg(feature = "install")]
use crate::install::{Installer, Pinner};
use crate::{
    dialects::{
        ConcurrencyLimit, ConcurrencyLimiter, ConversationFiles, HistoryReader, Options, Plan, Provider, Sharer, Site,
    },
    messages::{Configuration, ErrorCode, Fault, Feature, Features, Prompt},
};

const IN_BOTH_INTERFACES: [Feature; 18] = [
    Feature::Model,
    Feature::ModelAliases,
    Feature::Effort,
    Feature::SystemPrompt,
    Feature::InterpretPrompts,
    Feature::Images,
    Feature::Schema,
    Feature::Resume,
    Feature::Fork,
    Feature::McpServers,
    Feature::Sandbox,
    Feature::BypassPermissions,
    Feature::Trust,
    Feature::ExtraDirs,
    Feature::ExtraArgs,
    Feature::Isolation,
    Feature::BlockReports,
    Feature::History,
];

/// `codex exec` would show settings and an added system prompt in its arguments, which other users can read.
/// It takes one prompt and reads nothing more, so it can neither ask the host nor be told anything.
const ONLY_APP_SERVER: [Feature; 15] = [
    Feature::Catalog,
    Feature::Documents,
    Feature::Store,
    Feature::AppendSystemPrompt,
    Feature::Deltas,
    Feature::ResumeLatest,
    Feature::InputRequests,
    Feature::Settings,
    Feature::StopTask,
    Feature::HostTools,
    Feature::Policy,
    Feature::Hooks,
    Feature::Steer,
    Feature::Configure,
    Feature::TurnSchema,
];

const MODEL_ALIASES: [(&str, &str); 5] = [
    ("astra", "gpt-6.3-astra"),
    ("sol", "gpt-6.2-sol"),
    ("terra", "gpt-6.1-terra"),
    ("luna", "gpt-6-luna"),
    // The last model of that name is retired, and Codex moves its users to this one.
    ("mini", "gpt-6-luna"),
];

const CREDENTIAL_VARIABLES: [&str; 5] =
    [API_KEY, ACCESS_TOKEN, HOME, "OPENAI_IDENTITY_TOKEN_FILE", "OPENAI_FEDERATION_RULE_ID"];

impl Provider for Codex {
    fn name(&self) -> &str {
        "codex"
    }

    fn program(&self) -> &Path {
        &self.binary.program
    }

    fn install_hint(&self) -> &str {
        &self.binary.install_hint
    }

    fn plan(&self, options: &Options, site: Site<'_>) -> Result<Plan, Fault> {
        app_server::plan(self, options, site)
    }

    fn features(&self) -> Features {
        Features::from(IN_BOTH_INTERFACES).with(ONLY_APP_SERVER)
    }

    fn sign_in_hint(&self) -> Option<String> {
        let profile = self.config_dir.as_deref().map(|directory| (HOME, directory));
        Some(format!("run `{} login` in a terminal", self.binary.typed(profile)))
    }

    fn alternative_to(&self, missing: Feature) -> Option<&str> {
        match missing {
            Feature::SessionId => Some("it chooses its own ids"),
            Feature::PermissionMode | Feature::ToolRules => Some("choose a `sandbox`"),
            Feature::Budget => Some("it reports no cost"),
            _ => None,
        }
    }

    /// The skills that a literal prompt names are turned off when its thread opens.
    fn plans_for(&self, prompt: &Prompt) -> bool {
        prompt.text.contains('$')
    }

    fn conversation_files(&self, id: &str, site: &Site<'_>) -> Result<ConversationFiles, Fault> {
        conversation_files::locate(self, id, site)
    }

    fn widens(&self, options: &Options, _site: &Site<'_>, change: &Configuration) -> Result<bool, Fault> {
        Ok(conversation_files::widens(self, options, change))
    }

    fn check_values(&self, options: &Options) -> Result<(), Fault> {
        app_server::check_tool_names(&options.host.tools)?;
        options.resumed_id().map_or(Ok(()), check_thread_id)
    }

    fn model_aliases(&self) -> &[(&str, &str)] {
        &MODEL_ALIASES
    }

    fn history_reader(&self) -> Option<&dyn HistoryReader> {
        Some(self)
    }

    fn credential_variables(&self) -> &[&str] {
        &CREDENTIAL_VARIABLES
    }

    fn has_unsandboxed_hooks(&self) -> bool {
        true
    }

    fn needs_strict_schema(&self) -> bool {
        true
    }

    fn concurrency_limiter(&self) -> Option<&dyn ConcurrencyLimiter> {
        Some(self)
    }

    fn sharer(&self) -> Option<&dyn Sharer> {
        Some(self)
    }

    #[cfg(feature = "install")]
    fn pinner(&self) -> Option<&dyn Pinner> {
        self.binary.pinner()
    }

    #[cfg(feature = "install")]
    fn installer(&self) -> Option<&dyn Installer> {
        self.binary.installer()
    }
}

impl Provider for CodexExec {
    fn name(&self) -> &str {
        self.codex.name()
    }

    fn program(&self) -> &Path {
        self.codex.program()
    }

    fn install_hint(&self) -> &str {
        self.codex.install_hint()
    }

    fn plan(&self, options: &Options, site: Site<'_>) -> Result<Plan, Fault> {
        exec::plan(&self.codex, options, site)
    }

    fn features(&self) -> Features {
        Features::from(IN_BOTH_INTERFACES)
    }

    fn sign_in_hint(&self) -> Option<String> {
        self.codex.sign_in_hint()
    }

    fn alternative_to(&self, missing: Feature) -> Option<&str> {
        if ONLY_APP_SERVER.contains(&missing) {
            return Some("that is missing only in `codex exec`, so use Codex's app-server");
        }
        self.codex.alternative_to(missing)
    }

    fn plans_for(&self, _: &Prompt) -> bool {
        true
    }

    fn check_values(&self, options: &Options) -> Result<(), Fault> {
        self.codex.check_values(options)
    }

    fn model_aliases(&self) -> &[(&str, &str)] {
        self.codex.model_aliases()
    }

    fn history_reader(&self) -> Option<&dyn HistoryReader> {
        Some(&self.codex)
    }

    fn credential_variables(&self) -> &[&str] {
        self.codex.credential_variables()
    }

    fn has_unsandboxed_hooks(&self) -> bool {
        true
    }

    fn needs_strict_schema(&self) -> bool {
        self.codex.needs_strict_schema()
    }

    fn concurrency_limiter(&self) -> Option<&dyn ConcurrencyLimiter> {
        Some(self)
    }

    #[cfg(feature = "install")]
    fn pinner(&self) -> Option<&dyn Pinner> {
        self.codex.pinner()
    }

    #[cfg(feature = "install")]
    fn installer(&self) -> Option<&dyn Installer> {
        self.codex.installer()
    }
}

/// `codex exec` takes anything but a UUID for a name, and starts a new thread if there is no such name.
fn check_thread_id(id: &str) -> Result<(), Fault> {
    uuid::Uuid::try_parse(id).map(drop).map_err(|error| {
        Fault::new(ErrorCode::BadOptions, format!("'{id}' is not a thread id, which is a UUID")).with_source(error)
    })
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
