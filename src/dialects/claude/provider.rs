//! What each of Claude's two interfaces honours.

use std::path::Path;

use super::{Claude, ClaudeTui, conversation_files, headless, rules, subagents::Subagents, tui};
#[cfg(feature = "install")]
use crate::install::{Installer, Pinner};
use crate::{
    dialects::{ConversationFiles, HistoryReader, McpProtocol, Options, Plan, PromptFilter, Provider, Site},
    messages::{Configuration, Fault, Feature, Features},
};

const IN_BOTH_INTERFACES: [Feature; 25] = [
    Feature::Store,
    Feature::Model,
    Feature::ModelAliases,
    Feature::Effort,
    Feature::SystemPrompt,
    Feature::AppendSystemPrompt,
    Feature::InterpretPrompts,
    Feature::Deltas,
    Feature::Resume,
    Feature::ResumeLatest,
    Feature::Fork,
    Feature::SessionId,
    Feature::McpServers,
    Feature::Subagents,
    Feature::ToolRules,
    Feature::PermissionMode,
    Feature::BypassPermissions,
    Feature::Trust,
    Feature::ExtraDirs,
    Feature::InputRequests,
    Feature::Settings,
    Feature::ExtraArgs,
    Feature::Isolation,
    Feature::BlockReports,
    Feature::History,
];

const ONLY_HEADLESS: [Feature; 13] = [
    Feature::Catalog,
    Feature::Documents,
    Feature::Images,
    Feature::Schema,
    Feature::MaxTurns,
    Feature::Budget,
    Feature::StopTask,
    Feature::HostTools,
    Feature::Policy,
    Feature::Hooks,
    Feature::Steer,
    Feature::Configure,
    Feature::TurnSchema,
];

const CREDENTIAL_VARIABLES: [&str; 8] = [
    "ANTHROPIC_API_KEY",
    "ANTHROPIC_AUTH_TOKEN",
    "ANTHROPIC_PROFILE",
    "CLAUDE_CODE_OAUTH_TOKEN",
    "CLAUDE_CODE_USE_BEDROCK",
    "CLAUDE_CODE_USE_FOUNDRY",
    "CLAUDE_CODE_USE_VERTEX",
    "CLAUDE_CONFIG_DIR",
];

impl Provider for Claude {
    fn name(&self) -> &str {
        "claude"
    }

    fn program(&self) -> &Path {
        &self.binary.program
    }

    fn install_hint(&self) -> &str {
        &self.binary.install_hint
    }

    fn plan(&self, options: &Options, site: Site<'_>) -> Result<Plan, Fault> {
        headless::plan(self, options, &site)
    }

    fn features(&self) -> Features {
        Features::from(IN_BOTH_INTERFACES).with(ONLY_HEADLESS)
    }

    fn sign_in_hint(&self) -> Option<String> {
        let profile = self.config_dir.as_deref().map(|directory| ("CLAUDE_CONFIG_DIR", directory));
        Some(format!("run `{} auth login` in a terminal, or set ANTHROPIC_API_KEY", self.binary.typed(profile)))
    }

    fn mcp_protocols(&self) -> &[McpProtocol] {
        &[McpProtocol::Http, McpProtocol::Sse, McpProtocol::Ws]
    }

    fn alternative_to(&self, missing: Feature) -> Option<&str> {
        (missing == Feature::Sandbox).then_some("give it a permission mode or allowed tools")
    }

    fn conversation_files(&self, id: &str, site: &Site<'_>) -> Result<ConversationFiles, Fault> {
        conversation_files::locate(self, id, site)
    }

    fn widens(&self, options: &Options, site: &Site<'_>, change: &Configuration) -> Result<bool, Fault> {
        conversation_files::widens(self, options, site, change)
    }

    fn check_values(&self, options: &Options) -> Result<(), Fault> {
        rules::check_values(options, Subagents::InAFile)
    }

    fn history_reader(&self) -> Option<&dyn HistoryReader> {
        Some(self)
    }

    fn credential_variables(&self) -> &[&str] {
        &CREDENTIAL_VARIABLES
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

impl Provider for ClaudeTui {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn program(&self) -> &Path {
        &self.0.binary.program
    }

    fn install_hint(&self) -> &str {
        &self.0.binary.install_hint
    }

    fn plan(&self, options: &Options, site: Site<'_>) -> Result<Plan, Fault> {
        tui::plan(&self.0, options, &site)
    }

    fn features(&self) -> Features {
        Features::from(IN_BOTH_INTERFACES)
    }

    fn sign_in_hint(&self) -> Option<String> {
        self.0.sign_in_hint()
    }

    fn mcp_protocols(&self) -> &[McpProtocol] {
        self.0.mcp_protocols()
    }

    fn alternative_to(&self, missing: Feature) -> Option<&str> {
        if ONLY_HEADLESS.contains(&missing) {
            return Some("that is missing only in the TUI, so use headless Claude");
        }
        self.0.alternative_to(missing)
    }

    fn conversation_files(&self, id: &str, site: &Site<'_>) -> Result<ConversationFiles, Fault> {
        self.0.conversation_files(id, site)
    }

    fn widens(&self, options: &Options, site: &Site<'_>, change: &Configuration) -> Result<bool, Fault> {
        self.0.widens(options, site, change)
    }

    fn check_values(&self, options: &Options) -> Result<(), Fault> {
        rules::check_values(options, Subagents::InArgv)
    }

    fn history_reader(&self) -> Option<&dyn HistoryReader> {
        Some(&self.0)
    }

    fn credential_variables(&self) -> &[&str] {
        &CREDENTIAL_VARIABLES
    }

    fn prompt_filter(&self) -> Option<&dyn PromptFilter> {
        Some(&tui::Composer)
    }

    #[cfg(feature = "install")]
    fn pinner(&self) -> Option<&dyn Pinner> {
        self.0.binary.pinner()
    }

    #[cfg(feature = "install")]
    fn installer(&self) -> Option<&dyn Installer> {
        self.0.binary.installer()
    }
}
