//! What an agent offers a person to choose from, and what is chosen now.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Configuration;

/// The slash commands, models and modes of a session, for a client that shows them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Catalog {
    /// The commands that a prompt can begin with, where prompts are interpreted.
    pub commands: Vec<SlashCommand>,
    /// The models. The one in use is among them.
    pub models: Vec<ModelEntry>,
    /// The ways to guard tools. The one in force is among them.
    pub modes: Vec<ModeEntry>,
    /// The id of the model in use.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
    /// The effort in use.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub effort: Option<String>,
    /// The id of the mode in force.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mode: Option<String>,
}

impl Catalog {
    /// The efforts of the model in use.
    pub fn efforts(&self) -> &[String] {
        let in_use = self.models.iter().find(|entry| Some(&entry.id) == self.model.as_ref());
        in_use.map_or(&[], |entry| &entry.efforts)
    }

    /// Names the model in use, and lists it if the agent does not.
    pub fn use_model(&mut self, id: &str) {
        if !self.models.iter().any(|entry| entry.id == id) {
            self.models.push(ModelEntry::new(id, id, "", Vec::new()));
        }
        self.model = Some(id.to_owned());
    }
}

/// A command that a prompt can begin with.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct SlashCommand {
    /// Its name, without the slash.
    pub name: String,
    /// What it does.
    pub description: String,
    /// What may follow its name. It is empty if nothing does.
    pub hint: String,
}

impl SlashCommand {
    /// A command.
    pub fn new(name: impl Into<String>, description: impl Into<String>, hint: impl Into<String>) -> Self {
        Self { name: name.into(), description: description.into(), hint: hint.into() }
    }
}

/// A model that can be chosen.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct ModelEntry {
    /// What `configure` takes as the `model`.
    pub id: String,
    /// What to call it.
    pub name: String,
    /// What it is good for.
    pub description: String,
    /// What `configure` takes as its `effort`.
    pub efforts: Vec<String>,
}

impl ModelEntry {
    /// A model.
    pub fn new(
        id: impl Into<String>,
        name: impl Into<String>,
        description: impl Into<String>,
        efforts: Vec<String>,
    ) -> Self {
        Self { id: id.into(), name: name.into(), description: description.into(), efforts }
    }
}

/// A way to guard tools: a permission mode or a sandbox.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct ModeEntry {
    /// Its stable name.
    pub id: String,
    /// What to call it.
    pub name: String,
    /// What it allows.
    pub description: String,
    /// The `configure` that chooses it. A mode that a session can only be opened in has none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub change: Option<Configuration>,
}

impl ModeEntry {
    /// A mode.
    pub fn new(
        id: impl Into<String>,
        name: impl Into<String>,
        description: impl Into<String>,
        change: Option<Configuration>,
    ) -> Self {
        Self { id: id.into(), name: name.into(), description: description.into(), change }
    }
}
