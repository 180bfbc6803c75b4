//! Which of Codex's approvals need no client, since the call has the policy's consent or a person's.

use std::collections::BTreeSet;

use serde_json::Value;

use super::{asking::RequestParams, requests::RequestMethod, threads::Consent};
use crate::dialects::{
    Options, Sandbox,
    codex::{layers::Merged, permissions::ALWAYS_ASK},
};

/// What tells an approval that Codex asks by default from one that the user wants, or that leaves the sandbox.
#[derive(Default)]
pub(super) struct ApprovalRules {
    has_no_sandbox: bool,
    /// Whether the user has Codex ask about every command in this folder.
    always_asks: bool,
    /// The MCP servers for which the user has chosen no approval mode.
    servers_without_rules: BTreeSet<String>,
}

impl ApprovalRules {
    pub(super) fn new(options: &Options, settings: &Merged) -> Self {
        let saved = settings.mcp_servers.as_object().into_iter().flat_map(|servers| servers.keys());
        let has_no_rule = |name: &&String| !settings.mcp_servers[name].to_string().contains("approval_mode");
        let servers_without_rules = saved.chain(options.mcp_servers.keys()).filter(has_no_rule).cloned().collect();
        Self { servers_without_rules, ..Self::default() }
    }

    pub(super) fn follow(&mut self, sandbox: Option<Sandbox>, approval_policy: &Value) {
        self.has_no_sandbox = sandbox == Some(Sandbox::DangerFullAccess);
        self.always_asks = approval_policy == ALWAYS_ASK;
    }

    pub(super) fn is_covered(&self, kind: RequestMethod, request: &RequestParams, consent: Consent) -> bool {
        match (kind, consent) {
            (_, Consent::None) => false,
            // The person has seen each path of the patch, and every argument of the tool.
            (RequestMethod::FileChange | RequestMethod::Elicitation, Consent::OfPerson) => true,
            (RequestMethod::Elicitation, Consent::OfPolicy) => {
                request.server_name.as_str().is_some_and(|server| self.servers_without_rules.contains(server))
            }
            // Neither the hook nor the request tells whether a command would leave its sandbox.
            (RequestMethod::Command, Consent::OfPerson) => self.has_no_sandbox,
            // A rule of the user's comes with a reason.
            (RequestMethod::Command, Consent::OfPolicy) => {
                self.has_no_sandbox && !self.always_asks && request.reason.is_none()
            }
            _ => false,
        }
    }
}
