//! The handshake: what we declare to Claude, and the proof that the caller's settings, hooks and tools are in force.

use std::path::Path;

use serde_json::{Value, json};

use super::{
    Headless,
    control::{Purpose, send},
    control_lines::{Answer, ResponseBody},
    host_tools::{HOST_SERVER, name_is_taken},
    line::McpStatus,
};
use crate::{
    dialects::{Effects, claude::permission_mode::permissions_in},
    messages::{ErrorCode, Fault, Feature, Observation},
};

pub(super) const INITIALIZE: &str = "initialize";
/// Claude's time limit for a call to the host, whose own limits end it sooner. JavaScript's timers hold little more.
pub(super) const LONGEST_WAIT_SECONDS: u32 = 2_000_000;
/// Where a credential comes from when it cannot be refreshed.
const STATIC_SOURCES: [&str; 3] = ["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN"];

impl Headless {
    pub(super) fn initialize(&mut self, effects: &mut Effects) {
        send(&json!({ "type": "control_request", "request_id": INITIALIZE, "request": self.declaration() }), effects);
        self.refresh_catalog(effects);
    }

    /// The `initialize` request. A later one replaces the hooks.
    pub(super) fn declaration(&self) -> Value {
        let mut request = json!({
            "subtype": INITIALIZE,
            // A client can stop each task by itself. Unless Claude is told so, an interrupt also stops every subagent.
            "perTaskStopAffordance": true,
            "forwardSubagentText": true,
            "hooks": self.declared_hooks(),
        });
        if !self.host.tools.is_empty() {
            request["sdkMcpServers"] = json!([HOST_SERVER]);
            request["sdkMcpServerConfigs"][HOST_SERVER] =
                json!({ "timeout": LONGEST_WAIT_SECONDS * 1000, "disableAutoBackground": true });
        }
        request
    }

    pub(super) fn initialized(&mut self, answer: Answer, effects: &mut Effects) {
        let body = match answer {
            Ok(body) => body,
            Err(error) => return refuse_to_start(&error, effects),
        };
        let ResponseBody { account, current_permission_mode, .. } = &body;
        let is_in_use = |source: &&str| account["tokenSource"] == *source || account["apiKeySource"] == *source;
        self.key_is_static |= STATIC_SOURCES.iter().any(is_in_use);
        // A managed policy can overrule the mode that was asked for.
        if let Some(mode) = current_permission_mode {
            effects.observe(permissions_in(mode));
        }
        if let Some(listings) = &mut self.listings {
            listings.initialized(&body, effects);
        }
        if self.host.policy.is_some() && !body.hook_on_failure_supported {
            return refuse_to_start("it would run a tool if the policy failed; update Claude Code", effects);
        }
        if self.host.has_policy_or_hook() && !body.hooks_applied {
            return refuse_to_start("it did not take the host's policy and hooks", effects);
        }
        self.prove_settings(effects);
    }

    /// Claude starts on a prompt at once, so one that is sent now could run a tool before a refusal has stopped it.
    pub(super) fn awaits_proof(&self) -> bool {
        let needs_proof =
            self.callers_settings.is_some() || self.host.has_policy_or_hook() || !self.host.tools.is_empty();
        needs_proof && !self.is_ready
    }

    fn prove_settings(&mut self, effects: &mut Effects) {
        if self.callers_settings.is_none() {
            return self.prove_hooks(effects);
        }
        self.request(Purpose::ProveSettings, json!({ "subtype": "get_settings" }), effects);
    }

    /// For one wrong value Claude skips the whole file, the rules that deny too.
    pub(super) fn settings_proven(&mut self, answer: Answer, effects: &mut Effects) {
        let errors = answer.unwrap_or_default().errors;
        let is_callers = |error: &&Value| error["file"].as_str().map(Path::new) == self.callers_settings.as_deref();
        let Some(error) = errors.as_array().into_iter().flatten().find(is_callers) else {
            return self.prove_hooks(effects);
        };
        let key = error["path"].as_str().unwrap_or_default();
        let reason = error["message"].as_str().unwrap_or_default();
        let message = format!("Claude would ignore the settings for their `{key}`: {reason}");
        effects.observe(Observation::Failed(Fault::new(ErrorCode::BadOptions, message)));
    }

    fn prove_hooks(&mut self, effects: &mut Effects) {
        if !self.host.has_policy_or_hook() {
            return self.prove_servers(effects);
        }
        self.request(Purpose::ProveHooks, json!({ "subtype": "get_hooks_listing" }), effects);
    }

    /// In its bare mode Claude says that it has taken our hooks, and never calls them. Only its list of hooks tells.
    pub(super) fn hooks_proven(&mut self, answer: Answer, effects: &mut Effects) {
        match answer {
            Err(error) => refuse_to_start(&format!("it cannot show that it obeys the host's hooks: {error}"), effects),
            Ok(ResponseBody { bare_mode: Some(_), .. }) => {
                let why = "its bare mode would skip the host's policy and hooks; leave out --bare, \
                           and CLAUDE_CODE_SIMPLE in the environment and in the settings";
                refuse_to_start(why, effects);
            }
            Ok(body) => {
                self.rewrites.listed(&body.hooks);
                self.prove_servers(effects);
            }
        }
    }

    fn prove_servers(&mut self, effects: &mut Effects) {
        if self.host.tools.is_empty() {
            return self.report_ready(effects);
        }
        self.request(Purpose::ProveServers, json!({ "subtype": "mcp_status" }), effects);
    }

    /// Each turn lists the servers again, so a Claude that cannot list them now is no reason to refuse.
    pub(super) fn servers_proven(&mut self, answer: Answer, effects: &mut Effects) {
        match self.check_server_names(&answer.unwrap_or_default().mcp_servers) {
            Ok(()) => self.report_ready(effects),
            Err(fault) => effects.observe(Observation::Failed(fault)),
        }
    }

    /// Claude would mix the tools of two servers that have one name.
    pub(super) fn check_server_names(&self, servers: &[McpStatus]) -> Result<(), Fault> {
        let other = servers.iter().find(|server| server.name == HOST_SERVER && server.source != "sdk");
        match other.filter(|_| !self.host.tools.is_empty()) {
            Some(server) => Err(name_is_taken(&server.source)),
            None => Ok(()),
        }
    }

    fn report_ready(&mut self, effects: &mut Effects) {
        self.is_ready = true;
        self.schedule.report(effects);
        if self.has_session_schema {
            effects.observe(Observation::Lacks(Feature::TurnSchema));
        }
        let session_id = self.session_id.clone();
        effects.observe(Observation::Ready { session_id, project_trusted: self.project_trusted });
        if let Some((ticket, prompt)) = self.held_prompt.take() {
            effects.end_moment();
            self.deliver(ticket, prompt, effects);
        }
    }
}

fn refuse_to_start(why: &str, effects: &mut Effects) {
    effects.observe(Observation::Failed(Fault::new(ErrorCode::Startup, format!("claude did not start: {why}"))));
}
