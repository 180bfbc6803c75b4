//! Changes of model, effort and sandbox between two turns.

use serde::{Deserialize, de::IgnoredAny};
use serde_json::{Value, json};

use super::{
    incoming::{Page, RpcMessage},
    outgoing::{ClientRequest, Purpose, Rpc, SettingsUpdate},
};
use crate::{
    dialects::{
        Effects, Sandbox,
        codex::{
            layers::WorkspaceWrite,
            permissions::{Confinement, PermissionChoice},
        },
    },
    messages::{Configuration, ErrorCode, Fault, NoticeKind, Permissions},
};

/// What Codex is told in order to change to one sandbox.
#[derive(Clone)]
pub(super) struct SandboxChange {
    sandbox_policy: Option<Value>,
    profile: Option<String>,
    pub(super) approval_policy: Value,
    /// The sandbox that then holds, unless an administrator's profile decides.
    pub(super) sandbox: Option<Sandbox>,
    notice: Option<String>,
}

impl SandboxChange {
    /// `wanted` is what a thread that opened with the new sandbox would get, and `opened` what this thread got.
    pub(super) fn new(
        wanted: PermissionChoice,
        opened: &PermissionChoice,
        workspace: &WorkspaceWrite,
    ) -> Result<Self, Fault> {
        let sandbox = wanted.sandbox();
        let notice = wanted.check(sandbox)?;
        let approval_policy = wanted.approval_policy;
        let mut change = Self { sandbox_policy: None, profile: None, approval_policy, sandbox, notice };
        match &wanted.confinement {
            Confinement::Mode(sandbox) => change.sandbox_policy = Some(sandbox_policy(*sandbox, workspace)),
            Confinement::Profile { name, changes: Some(_) } if wanted.confinement != opened.confinement => {
                let message = format!(
                    "Codex narrows the permission profile `{name}` only when a thread opens; \
                     resume the conversation with that sandbox"
                );
                return Err(Fault::new(ErrorCode::Unsupported, message));
            }
            Confinement::Profile { name, .. } => change.profile = Some(name.clone()),
        }
        Ok(change)
    }
}

/// Codex does not apply the user's `sandbox_workspace_write` to a change, so it is spelled out.
pub(super) fn sandbox_policy(sandbox: Sandbox, workspace: &WorkspaceWrite) -> Value {
    match sandbox {
        Sandbox::ReadOnly => json!({ "type": "readOnly" }),
        Sandbox::WorkspaceWrite => json!({
            "type": "workspaceWrite",
            "writableRoots": workspace.writable_roots,
            "networkAccess": workspace.network_access,
            "excludeSlashTmp": workspace.exclude_slash_tmp,
            "excludeTmpdirEnvVar": workspace.exclude_tmpdir_env_var,
        }),
        Sandbox::DangerFullAccess => json!({ "type": "dangerFullAccess" }),
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct ListedModel {
    pub(super) model: String,
    #[serde(default)]
    pub(super) display_name: String,
    #[serde(default)]
    pub(super) description: String,
    #[serde(default)]
    pub(super) hidden: bool,
    pub(super) default_reasoning_effort: Option<String>,
    supported_reasoning_efforts: Vec<ListedEffort>,
}

impl ListedModel {
    pub(super) fn efforts(&self) -> impl Iterator<Item = &str> {
        self.supported_reasoning_efforts.iter().map(|effort| effort.reasoning_effort.as_str())
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ListedEffort {
    reasoning_effort: String,
}

/// Codex takes any word for an effort. A model that it does not list, such as a local one, cannot be checked.
pub(super) fn check_effort(change: &Configuration, model: &str, models: &RpcMessage<'_>) -> Result<(), Fault> {
    let model = change.model.as_deref().unwrap_or(model);
    let models = models.result::<Page<ListedModel>>().map(|page| page.data).unwrap_or_default();
    let (Some(effort), Some(listed)) = (&change.effort, models.iter().find(|listed| listed.model == model)) else {
        return Ok(());
    };
    let efforts = Vec::from_iter(listed.efforts());
    if efforts.contains(&effort.as_str()) {
        return Ok(());
    }
    Err(Fault::new(ErrorCode::BadOptions, format!("{model} has no effort '{effort}'; it has {}", efforts.join(", "))))
}

/// The thread's way to each sandbox. It is worked out at the opening, so that the user's settings need not be kept.
#[derive(Default)]
pub(super) struct Configurer {
    pub(super) sandboxes: Vec<(Sandbox, Result<SandboxChange, Fault>)>,
    /// The approval policy that Codex was last asked for.
    pub(super) approval_policy: Value,
}

impl Configurer {
    fn sandbox_change(&self, change: &Configuration) -> Result<Option<SandboxChange>, Fault> {
        let found = self.sandboxes.iter().find(|(sandbox, _)| Some(*sandbox) == change.sandbox);
        found.map(|(_, change)| change.clone()).transpose()
    }

    pub(super) fn send(
        &self,
        change: Configuration,
        thread_id: &str,
        rpc: &mut Rpc,
        effects: &mut Effects,
    ) -> Result<(), Fault> {
        let sandbox = self.sandbox_change(&change)?;
        let mut update = SettingsUpdate {
            thread_id,
            model: change.model.clone(),
            effort: change.effort.clone(),
            ..SettingsUpdate::default()
        };
        if let Some(sandbox) = sandbox {
            update.sandbox_policy = sandbox.sandbox_policy;
            update.permissions = sandbox.profile;
            // An administrator may have put another in its place, and Codex would refuse to be asked again.
            update.approval_policy = Some(sandbox.approval_policy).filter(|policy| *policy != self.approval_policy);
        }
        rpc.send(ClientRequest::UpdateSettings(update), Purpose::Change(change), effects);
        Ok(())
    }

    /// Gives the new sandbox, if there is one, unless Codex has refused the change.
    pub(super) fn answered(
        &mut self,
        change: &Configuration,
        response: &RpcMessage<'_>,
        effects: &mut Effects,
    ) -> Result<Option<SandboxChange>, Fault> {
        response
            .result::<IgnoredAny>()
            .map_err(|why| Fault::new(ErrorCode::BadOptions, format!("codex refused the change of settings: {why}")))?;
        let sandbox = self.sandbox_change(change)?;
        if let Some(sandbox) = &sandbox {
            self.approval_policy = sandbox.approval_policy.clone();
            if let Some(notice) = &sandbox.notice {
                effects.notice(NoticeKind::Warning, notice);
            }
        }
        Ok(sandbox)
    }
}

impl From<SandboxChange> for Permissions {
    fn from(change: SandboxChange) -> Self {
        Self { bypass: false, mode: None, sandbox: change.sandbox.map(|sandbox| <&str>::from(sandbox).to_owned()) }
    }
}
