//! The parts of a provider that are code, where a [`Feature`] is only a fact.

use std::path::PathBuf;

use super::{Provider, Site};
use crate::{
    messages::{Fault, Feature, Prompt},
    sys::fence::Fence,
};

/// The agent interprets or alters what it is given, so it cannot promise that a prompt is literal.
pub trait PromptFilter {
    /// Takes out what cannot be carried and names it in the prompt, or refuses the prompt.
    fn filter(&self, prompt: Prompt) -> Result<Prompt, Fault>;
}

/// Some credentials of this agent must not be used by two processes at once.
pub trait ConcurrencyLimiter {
    /// The limit of the credential that the agent would use at this site, if that credential has one.
    fn concurrency_limit(&self, site: &Site<'_>) -> Option<ConcurrencyLimit>;
}

/// A credential that serves one turn at a time, as one with a single-use refresh token does.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ConcurrencyLimit {
    /// What is locked while a turn runs: a file or directory that exists, and is never replaced or written by us.
    pub lock: PathBuf,
    /// Whether the agent would refresh the credential as it starts, so that starting needs the lock too.
    pub covers_startup: bool,
}

impl ConcurrencyLimit {
    /// A limit that locks this path while a turn runs, and not during start-up.
    pub fn new(lock: PathBuf) -> Self {
        Self { lock, covers_startup: false }
    }
}

/// Shorthands that read [`Provider::features`]. A provider cannot override them, so they never disagree with it.
impl dyn Provider {
    /// Present with [`Feature::Resume`].
    pub fn resumer(&self) -> Option<Feature> {
        self.offered(Feature::Resume)
    }

    /// Present with [`Feature::Schema`].
    pub fn schema_constrainer(&self) -> Option<Feature> {
        self.offered(Feature::Schema)
    }

    /// Present with [`Feature::ToolRules`].
    pub fn tool_lists(&self) -> Option<Feature> {
        self.offered(Feature::ToolRules)
    }

    /// Present with [`Feature::MaxTurns`].
    pub fn turn_limiter(&self) -> Option<Feature> {
        self.offered(Feature::MaxTurns)
    }

    /// Present with [`Feature::Subagents`].
    pub fn subagent_definer(&self) -> Option<Feature> {
        self.offered(Feature::Subagents)
    }

    /// Present with [`Feature::Images`].
    pub fn image_reader(&self) -> Option<Feature> {
        self.offered(Feature::Images)
    }

    /// Present with [`Feature::StopTask`].
    pub fn task_stopper(&self) -> Option<Feature> {
        self.offered(Feature::StopTask)
    }

    /// Present with [`Feature::BlockReports`].
    pub fn block_reporter(&self) -> Option<Feature> {
        self.offered(Feature::BlockReports)
    }

    /// Present with [`Feature::ModelAliases`].
    pub fn model_resolver(&self) -> Option<Feature> {
        self.offered(Feature::ModelAliases)
    }

    /// Present with [`Feature::Isolation`].
    pub fn isolator(&self) -> Option<Feature> {
        self.offered(Feature::Isolation)
    }

    fn offered(&self, feature: Feature) -> Option<Feature> {
        self.features().contains(feature).then_some(feature)
    }
}

/// The files that hold one conversation. A store carries them to wherever the session goes on.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ConversationFiles {
    /// The folder that they are in on this machine, or would be in. It may differ on another.
    pub folder: PathBuf,
    /// Files and folders, relative to that one. They need not exist.
    pub entries: Vec<PathBuf>,
    /// What a store keeps to when it opens them.
    pub(crate) fence: Fence,
}

impl ConversationFiles {
    /// These entries of this folder.
    pub fn new(folder: PathBuf, entries: Vec<PathBuf>) -> Self {
        Self { folder, entries, fence: Fence::default() }
    }
}
