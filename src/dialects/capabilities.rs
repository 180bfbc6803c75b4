//! What a provider can do beyond the basics. A request that needs a missing capability is refused before
//! anything is spawned.

use std::path::PathBuf;

use serde_json::Value;

use super::{Site, Subagent};
use crate::messages::{Failure, Fault, Prompt, TaskKind};

/// The agent interprets or alters what it is given, so it cannot promise that a prompt is literal.
pub trait PromptFilter {
    /// Takes out what cannot be carried and names it in [`Prompt::altered`], or refuses the prompt.
    fn filter(&self, prompt: Prompt) -> Result<Prompt, Fault>;
}

/// A prompt may carry images.
pub trait ImageReader {
    /// The formats that it takes.
    fn media_types(&self) -> &[&str] {
        &["image/png", "image/jpeg", "image/gif", "image/webp"]
    }
}

/// The client can stop a background task.
pub trait TaskStopper {
    /// The kinds of task that can be stopped.
    fn stoppable(&self) -> &[TaskKind];
}

/// A conversation can be continued or forked.
pub trait Resumer {
    /// Refuses what the agent would not take for an id.
    fn check_session_id(&self, id: &str) -> Result<(), Fault>;
}

/// The answer can be held to a JSON Schema. Whatever the agent does, we validate the answer ourselves.
pub trait SchemaConstrainer {
    /// Refuses a valid schema that this agent cannot use.
    fn check_schema(&self, schema: &Value) -> Result<(), Fault>;

    /// Whether the agent takes only OpenAI's strict form. It is then given the schema rewritten in that form, and its
    /// answers are mapped back.
    fn needs_strict_form(&self) -> bool {
        false
    }
}

/// Tools can be allowed and denied by rule.
pub trait ToolLists {
    /// Refuses a rule that the agent would misread. A rule that allows is held to more than one that denies.
    fn check_rule(&self, rule: &str, allows: bool) -> Result<(), Fault>;
}

/// The agent's loop can be bounded.
pub trait TurnLimiter {
    /// What one turn of that limit is.
    fn unit(&self) -> &str;
}

/// The caller can define subagents.
pub trait SubagentDefiner {
    /// Refuses a definition that the agent would ignore.
    fn check_subagent(&self, name: &str, subagent: &Subagent) -> Result<(), Fault>;
}

/// A credential that is blocked can be told from other failures.
pub trait BlockReporter {
    /// The blocks that it can detect.
    fn detectable(&self) -> &[Failure];
}

/// Some credentials of this agent must not be used by two processes at once.
pub trait ConcurrencyLimiter {
    /// The limit of the credential that the agent would end up using there, if it has one.
    fn concurrency_limit(&self, site: &Site<'_>) -> Option<ConcurrencyLimit>;
}

/// A credential that serves one turn at a time, as one with a single-use refresh token does.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ConcurrencyLimit {
    /// What is locked while a turn runs: a file or directory that exists, and is never replaced or written by us.
    pub lock: PathBuf,
    /// Whether the agent would refresh the credential as it starts, so that starting needs the lock too.
    pub covers_startup: bool,
}

/// A family of models can be named by an alias.
pub trait ModelResolver {
    /// Each alias, with the model that it stands for.
    fn aliases(&self) -> &[(&str, &str)];

    /// The model for a name. Anything but an alias is left as it is.
    fn resolve<'a>(&'a self, name: &'a str) -> &'a str {
        self.aliases().iter().find(|(alias, _)| *alias == name).map_or(name, |(_, model)| model)
    }
}

/// The agent can run on a given credential, apart from the user's own profile.
pub trait Isolator {
    /// The variables that would replace that credential. They are refused among the extra ones.
    fn displacing_variables(&self) -> &[&str];
}
