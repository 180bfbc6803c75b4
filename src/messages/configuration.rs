//! The settings that can change between two turns.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A change of settings. What it leaves out stays as it is.
///
/// ```
/// let change = turnwise::Configuration::default().model("haiku").effort("low");
/// assert_eq!(serde_json::to_string(&change).unwrap(), r#"{"model":"haiku","effort":"low"}"#);
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Configuration {
    /// The model, or the alias of a family.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
    /// How hard the model thinks, in the vendor's words.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub effort: Option<String>,
    /// The permission mode, where the agent has modes. It ends a bypass of permissions.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub permission_mode: Option<String>,
    /// The sandbox, where the agent has one. It ends a bypass of permissions.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sandbox: Option<Sandbox>,
}

impl Configuration {
    /// Changes the model.
    pub fn model(self, model: impl Into<String>) -> Self {
        Self { model: Some(model.into()), ..self }
    }

    /// Changes the effort.
    pub fn effort(self, effort: impl Into<String>) -> Self {
        Self { effort: Some(effort.into()), ..self }
    }

    /// Changes the permission mode.
    pub fn permission_mode(self, mode: impl Into<String>) -> Self {
        Self { permission_mode: Some(mode.into()), ..self }
    }

    /// Changes the sandbox.
    pub fn sandbox(self, sandbox: Sandbox) -> Self {
        Self { sandbox: Some(sandbox), ..self }
    }

    pub(crate) fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    pub(crate) fn has_permissions(&self) -> bool {
        self.permission_mode.is_some() || self.sandbox.is_some()
    }

    /// Takes out each setting that the other change names.
    pub(crate) fn leave_out(&mut self, other: &Self) {
        let Self { model, effort, permission_mode, sandbox } = other;
        self.model.take_if(|_| model.is_some());
        self.effort.take_if(|_| effort.is_some());
        self.permission_mode.take_if(|_| permission_mode.is_some());
        self.sandbox.take_if(|_| sandbox.is_some());
    }

    /// Lays a later change over this one.
    pub(crate) fn update(&mut self, later: Self) {
        let Self { model, effort, permission_mode, sandbox } = later;
        self.model = model.or(self.model.take());
        self.effort = effort.or(self.effort.take());
        self.permission_mode = permission_mode.or(self.permission_mode.take());
        self.sandbox = sandbox.or(self.sandbox);
    }
}

/// What the agent's commands may touch without asking.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    JsonSchema,
    strum::EnumString,
    strum::IntoStaticStr,
    strum::VariantNames,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
#[non_exhaustive]
pub enum Sandbox {
    /// They may read.
    ReadOnly,
    /// They may also write in the working directory.
    WorkspaceWrite,
    /// They may do whatever this user can.
    DangerFullAccess,
}
