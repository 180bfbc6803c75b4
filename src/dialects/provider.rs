//! The provider trait: from a caller's options to a process and a dialect.

use std::path::Path;

use super::{
    ConcurrencyLimiter, ConversationFiles, HistoryReader, McpProtocol, Options, Plan, PromptFilter, Sharer, Site,
};
#[cfg(feature = "install")]
use crate::install::{Installer, Pinner, SigningIdentity};
use crate::messages::{Configuration, Fault, Feature, Features, Prompt};

/// One way to run one agent.
///
/// Four methods are required. A provider that has only those takes prompts of text, and every option that needs a
/// [`Feature`] is refused for it.
///
/// ```
/// use turnwise::{Claude, Feature, dialects::Provider};
///
/// assert!(Claude::on_path().features().contains(Feature::Budget));
/// assert!(!Claude::on_path().tui().features().contains(Feature::Budget));
/// ```
pub trait Provider: Send + Sync + 'static {
    /// The name that `ready` states.
    fn name(&self) -> &str;

    /// The program to run: a path, or a name to find on the agent's `PATH`.
    fn program(&self) -> &Path;

    /// How to get the program, for the error when it is missing.
    fn install_hint(&self) -> &str;

    /// Plans one agent, or refuses what it cannot honour at this site. Nothing has been started yet.
    ///
    /// The options have passed [`features`](Self::features) and [`check_values`](Self::check_values) already.
    fn plan(&self, options: &Options, site: Site<'_>) -> Result<Plan, Fault>;

    /// What it honours. A request for anything else is refused before anything is spawned.
    fn features(&self) -> Features {
        Features::default()
    }

    /// How a person signs in, such as "run `agent login`". It follows the error about a refused credential.
    fn sign_in_hint(&self) -> Option<String> {
        None
    }

    /// What the remote servers may speak, given [`Feature::McpServers`].
    fn mcp_protocols(&self) -> &[McpProtocol] {
        &[McpProtocol::Http]
    }

    /// What a caller can do in place of a feature that is missing. The refusal ends with this text.
    fn alternative_to(&self, _missing: Feature) -> Option<&str> {
        None
    }

    /// Refuses a value that the agent would misread, such as a malformed id. It is called once for each request.
    ///
    /// It is also called for a change of settings and for a turn's own schema, with options that hold only those.
    fn check_values(&self, _options: &Options) -> Result<(), Fault> {
        Ok(())
    }

    /// Whether a run's plan depends on this [`Site::single_prompt`], so that no agent started earlier can serve it.
    fn plans_for(&self, _prompt: &Prompt) -> bool {
        false
    }

    /// The aliases that the agent does not know itself, each with the model that the agent is given in its place.
    fn model_aliases(&self) -> &[(&str, &str)] {
        &[]
    }

    /// The variables that decide which login the agent uses. An isolated driver refuses them among its extra ones.
    fn credential_variables(&self) -> &[&str] {
        &[]
    }

    /// Whether the agent takes a schema only in OpenAI's strict form. It is then given the schema rewritten in that
    /// form, and its answers are mapped back.
    fn needs_strict_schema(&self) -> bool {
        false
    }

    /// Whether the dialect may give the agent a hook that runs outside the agent's sandbox. The session's private
    /// folder is then kept where a sandboxed command cannot write.
    fn has_unsandboxed_hooks(&self) -> bool {
        false
    }

    /// Where the conversation with this id is kept, or would be. A provider with [`Feature::Store`] must tell.
    fn conversation_files(&self, _id: &str, _site: &Site<'_>) -> Result<ConversationFiles, Fault> {
        Err(Fault::unsupported(self.name(), Feature::Store.description()))
    }

    /// Whether a change would let the agent do more than these options do. A stored session's client is refused that.
    /// The user's own settings count, so it may read files.
    fn widens(&self, _options: &Options, _site: &Site<'_>, change: &Configuration) -> Result<bool, Fault> {
        Ok(change.has_permissions())
    }

    /// Present if a prompt cannot be promised to arrive as it is.
    fn prompt_filter(&self) -> Option<&dyn PromptFilter> {
        None
    }

    /// Present if some of its credentials serve one process at a time.
    fn concurrency_limiter(&self) -> Option<&dyn ConcurrencyLimiter> {
        None
    }

    /// Present if one of its processes can serve many sessions.
    fn sharer(&self) -> Option<&dyn Sharer> {
        None
    }

    /// Present with [`Feature::History`].
    fn history_reader(&self) -> Option<&dyn HistoryReader> {
        None
    }

    /// Present if it runs its own copy of the agent.
    #[cfg(feature = "install")]
    fn pinner(&self) -> Option<&dyn Pinner> {
        None
    }

    /// Present if it can install a copy that the agent's publisher signed.
    #[cfg(feature = "install")]
    fn installer(&self) -> Option<&dyn Installer> {
        None
    }

    /// What vouches for the copy that is installed. While there is none: the most that an install can give.
    #[cfg(feature = "install")]
    fn signing_identity(&self) -> SigningIdentity {
        SigningIdentity::of(self.pinner(), self.installer())
    }
}
