//! The settings that a thread opens with, and the permissions that they come to.

use std::path::{Path, PathBuf};

use serde_json::{Map, Value, json};

use super::{OpenThread, Opening};
use crate::{
    dialects::{
        Effects, History, Options, Sandbox,
        codex::{
            app_server::{
                approvals::ApprovalRules,
                configuring::{Configurer, SandboxChange},
                outgoing::ThreadSettings,
            },
            launch,
            mcp::McpServers,
            permissions::{Confinement, NEVER_ASK, PermissionChoice},
            skills,
        },
    },
    messages::{self, Configuration, Fault, NoticeKind, Observation},
};

/// With this on, a steer cuts off the model's reply, whose text and tokens are then never reported.
const INSTANT_INTERRUPT: &str = "instant_interrupt";

/// The caller's settings, with the options that Codex takes only as settings.
fn thread_config(options: &Options, servers: &McpServers, mentioned_skills: &[String]) -> Map<String, Value> {
    let mut config = options.settings.clone();
    config.extend(options.effort.iter().map(|effort| (launch::EFFORT.to_owned(), json!(effort))));
    servers.add_to(&mut config);
    if !options.host.tools.is_empty() {
        // Without this a subagent has the host's tools only if it gets the whole conversation too.
        launch::set_feature(&mut config, "multi_agent_v2_dynamic_tools", true);
        config.insert("suppress_unstable_features_warning".to_owned(), json!(true));
    }
    for name in mentioned_skills {
        if let Value::Array(rules) = config.entry(skills::SETTING).or_insert(json!([])) {
            rules.push(skills::turned_off(name));
        }
    }
    config
}

impl PermissionChoice {
    /// How tools are guarded in a thread that was asked for with this choice.
    fn as_opened(&self, opened: &OpenThread) -> messages::Permissions {
        let holds = opened.approval_policy == NEVER_ASK && opened.sandbox() == Some(self.wanted);
        messages::Permissions {
            bypass: self.bypass && holds,
            mode: None,
            sandbox: opened.sandbox().map(|sandbox| <&str>::from(sandbox).to_owned()),
        }
    }
}

impl Opening {
    fn permissions(&self) -> PermissionChoice {
        self.permissions_for(&self.options)
    }

    pub(in crate::dialects::codex::app_server) fn approval_rules(&self) -> ApprovalRules {
        match self.options.host.policy {
            Some(_) => ApprovalRules::new(&self.options, &self.project.layers.merged(self.project.is_trusted)),
            None => ApprovalRules::default(),
        }
    }

    pub(in crate::dialects::codex::app_server) fn configurer(&self) -> Configurer {
        let opened = self.permissions();
        let workspace = self.project.layers.merged(self.project.is_trusted).sandbox_workspace_write;
        let way_to = |sandbox| {
            let options = self.options.clone().changed_by(&Configuration::default().sandbox(sandbox));
            (sandbox, SandboxChange::new(self.permissions_for(&options), &opened, &workspace))
        };
        let sandboxes = [Sandbox::ReadOnly, Sandbox::WorkspaceWrite, Sandbox::DangerFullAccess].map(way_to).into();
        Configurer { sandboxes, approval_policy: opened.approval_policy }
    }

    fn permissions_for(&self, options: &Options) -> PermissionChoice {
        let cwd = Path::new(&self.project.cwd);
        PermissionChoice::choose(options, self.default_sandbox, cwd, &self.project.layers, self.project.is_trusted)
    }

    pub(super) fn report_permissions(&self, opened: &OpenThread, effects: &mut Effects) -> Result<(), Fault> {
        let permissions = self.permissions();
        if let Some(notice) = permissions.check(opened.sandbox())? {
            effects.notice(NoticeKind::Warning, notice);
        }
        effects.observe(Observation::Permissions(permissions.as_opened(opened)));
        Ok(())
    }

    pub(in crate::dialects::codex::app_server) fn permissions_of(&self, opened: &OpenThread) -> messages::Permissions {
        self.permissions().as_opened(opened)
    }

    pub(super) fn thread_settings(&self) -> ThreadSettings {
        let options = &self.options;
        let mut config = thread_config(options, &self.mcp_servers, &self.mentioned_skills);
        config.extend(self.project.trust_override.clone().map(|table| ("projects".to_owned(), table)));
        if self.project.layers.merged(self.project.is_trusted).features.get(INSTANT_INTERRUPT).is_none() {
            launch::set_feature(&mut config, INSTANT_INTERRUPT, false);
        }
        if self.project.has_subagent_hook {
            launch::set_hooks(&mut config, self.project.layers.callers_hooks());
        }
        if let Some(wiring) = &self.wiring {
            wiring.add_to(&mut config, &self.project);
        }
        let roots = [PathBuf::from(&self.project.cwd)].into_iter().chain(options.extra_dirs.iter().cloned());
        let PermissionChoice { confinement, approval_policy, .. } = self.permissions();
        let mut settings = ThreadSettings {
            cwd: (self.is_guest || options.history != History::New).then(|| self.project.cwd.clone()),
            model: options.model.clone(),
            sandbox: None,
            permissions: None,
            approval_policy,
            approvals_reviewer: "user",
            base_instructions: options.system_prompt.clone(),
            runtime_workspace_roots: (!options.extra_dirs.is_empty()).then(|| roots.collect()),
            developer_instructions: self.instructions(),
            config,
        };
        match confinement {
            Confinement::Mode(sandbox) => settings.sandbox = Some(sandbox.into()),
            Confinement::Profile { name, changes } => {
                settings.permissions = Some(name);
                if let Some(changes) = changes {
                    // Codex applies these keys in no fixed order, and the changes hold the caller's own already.
                    settings.config.retain(|key, _| !key.starts_with("permissions."));
                    settings.config.insert("permissions".to_owned(), changes);
                }
            }
        }
        settings
    }

    /// The parameter replaces the user's own `developer_instructions`, so ours are added to those.
    fn instructions(&self) -> Option<String> {
        let project = self.project.instructions.as_deref();
        let ours = Vec::from_iter(self.options.append_system_prompt.as_deref().into_iter().chain(project));
        let theirs = self.project.layers.merged(self.project.is_trusted).developer_instructions;
        (!ours.is_empty()).then(|| Vec::from_iter(theirs.as_deref().into_iter().chain(ours)).join("\n\n"))
    }
}
