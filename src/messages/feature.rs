//! What an agent can do beyond answering prompts of text.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// One thing that some agents can do and others cannot. Its name in snake case is stable, and `ready` lists it.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    JsonSchema,
    strum::Display,
    strum::VariantArray,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum Feature {
    /// The caller can choose the model.
    Model,
    /// A short name stands for a family's current model.
    ModelAliases,
    /// The caller can choose how hard the model thinks.
    Effort,
    /// The agent's own system prompt can be replaced.
    SystemPrompt,
    /// Text can be added to the agent's own system prompt.
    AppendSystemPrompt,
    /// Commands and mentions in a prompt can have their meaning.
    InterpretPrompts,
    /// A prompt can carry images.
    Images,
    /// The answer can be held to a JSON Schema.
    Schema,
    /// Text and reasoning can come in pieces.
    Deltas,
    /// A conversation can be continued by its id.
    Resume,
    /// The working directory's newest conversation can be continued.
    ResumeLatest,
    /// A conversation can be copied under a new id.
    Fork,
    /// The caller can choose a new conversation's id.
    SessionId,
    /// The caller can add MCP servers.
    McpServers,
    /// The caller can define subagents.
    Subagents,
    /// Tools can be allowed and denied by rule.
    ToolRules,
    /// The caller can choose a permission mode.
    PermissionMode,
    /// The caller can choose a sandbox.
    Sandbox,
    /// Every tool can run without asking.
    BypassPermissions,
    /// The folder's own settings, hooks and MCP servers can be turned on.
    Trust,
    /// The agent can work in more directories than one.
    ExtraDirs,
    /// The client can answer questions and approvals.
    InputRequests,
    /// The model's turns for one prompt can be limited.
    MaxTurns,
    /// The session's cost can be limited.
    Budget,
    /// The caller can give settings in the agent's own vocabulary.
    Settings,
    /// The caller can add to the agent's command line.
    ExtraArgs,
    /// The client can stop a background task.
    StopTask,
    /// The agent can run on a given credential, apart from the user's own profile.
    Isolation,
    /// A credential that is exhausted or rejected is told from other failures.
    BlockReports,
    /// The model can call tools of the host's.
    HostTools,
    /// The host can judge every tool call before it runs.
    Policy,
    /// The host can add context after a tool, and make the agent go on at a stop.
    Hooks,
    /// A message can be sent into a running turn.
    Steer,
    /// The model, the effort and the permissions can change between turns.
    Configure,
    /// One turn can have a schema of its own.
    TurnSchema,
    /// Saved conversations can be listed and read.
    History,
    /// A session can be stored, and go on in another process or on another machine.
    Store,
    /// The slash commands, the models and the modes can be listed.
    Catalog,
    /// A prompt can carry documents.
    Documents,
    /// One that a later version has added.
    #[serde(other)]
    #[schemars(skip)]
    Unknown,
}

impl Feature {
    /// What a refusal calls the feature, with the option that asks for it.
    pub(crate) fn description(self) -> &'static str {
        match self {
            Self::Model => "a choice of model (`model`)",
            Self::ModelAliases => "aliases for models",
            Self::Effort => "a choice of effort (`effort`)",
            Self::SystemPrompt => "replacing the system prompt (`system_prompt`)",
            Self::AppendSystemPrompt => "adding to the system prompt (`append_system_prompt`)",
            Self::InterpretPrompts => "commands and mentions in prompts (`interpret_prompts`)",
            Self::Images => "images",
            Self::Schema => "a schema (`schema`)",
            Self::Deltas => "text in pieces (`deltas`)",
            Self::Resume => "resuming a session (`resume`)",
            Self::ResumeLatest => "resuming without an id (`resume_latest`)",
            Self::Fork => "forking a session (`fork`)",
            Self::SessionId => "a chosen id (`session_id`)",
            Self::McpServers => "MCP servers (`mcp_server`)",
            Self::Subagents => "subagent definitions (`subagent`)",
            Self::ToolRules => "tool lists (`allow`, `deny`)",
            Self::PermissionMode => "a permission mode (`permission_mode`)",
            Self::Sandbox => "a sandbox mode (`sandbox`)",
            Self::BypassPermissions => "bypassing permissions (`bypass_permissions`)",
            Self::Trust => "trusting the folder (`trust`)",
            Self::ExtraDirs => "more directories (`add_dir`)",
            Self::InputRequests => "questions and approvals (`take_input`)",
            Self::MaxTurns => "a turn limit (`max_turns`)",
            Self::Budget => "a budget (`max_budget_usd`)",
            Self::Settings => "settings (`settings`)",
            Self::ExtraArgs => "more arguments (`args`)",
            Self::StopTask => "stopping a task (`stop_task`)",
            Self::Isolation => "isolated credentials (`isolated`)",
            Self::BlockReports => "reports of a blocked credential",
            Self::HostTools => "the host's tools (`tool`)",
            Self::Policy => "a policy (`policy`, `ask_all`)",
            Self::Hooks => "the host's hooks (`after_tool`, `at_stop`)",
            Self::Steer => "steering a turn (`steer`)",
            Self::Configure => "changing settings between turns (`configure`)",
            Self::TurnSchema => "a 'schema' for one turn",
            Self::History => "reading saved conversations (`conversations`, `read_conversation`)",
            Self::Store => "stored sessions",
            Self::Catalog => "listing its commands, models and modes (`catalog`)",
            Self::Documents => "documents in a prompt",
            Self::Unknown => "a feature of a later version",
        }
    }
}

/// What a provider honours, or what one session can do. The default is the empty set.
///
/// ```
/// use turnwise::{Feature, Features};
///
/// let features = Features::from([Feature::Model, Feature::Resume]).with([Feature::Fork]);
/// assert!(features.contains(Feature::Fork));
/// assert!(!features.contains(Feature::Sandbox));
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct Features(BTreeSet<Feature>);

impl Features {
    /// Whether the set has this feature.
    pub fn contains(&self, feature: Feature) -> bool {
        self.0.contains(&feature)
    }

    /// The same set with these features too.
    pub fn with(mut self, more: impl IntoIterator<Item = Feature>) -> Self {
        self.0.extend(more);
        self
    }

    /// Takes a feature away.
    pub fn remove(&mut self, feature: Feature) {
        self.0.remove(&feature);
    }

    /// The features, in the order of their declaration.
    pub fn iter(&self) -> impl Iterator<Item = Feature> {
        self.0.iter().copied()
    }
}

impl<const N: usize> From<[Feature; N]> for Features {
    fn from(features: [Feature; N]) -> Self {
        Self(features.into())
    }
}

impl FromIterator<Feature> for Features {
    fn from_iter<I: IntoIterator<Item = Feature>>(features: I) -> Self {
        Self(features.into_iter().collect())
    }
}
