//! The handshake: what we declare to Claude, and the proof that the caller's settings, hooks and tools are in force.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::{
    Headless,
    control::{Purpose, send},
    control_lines::{Answer, ResponseBody},
    host_tools::{HOST_SERVER, name_is_taken},
    line::McpStatus,
};
use crate::{
    dialects::{Effects, Options, claude::permission_mode::permissions_in},
    messages::{ErrorCode, Fault, Feature, NoticeKind, Observation},
};

pub(super) const INITIALIZE: &str = "initialize";
/// Claude's time limit for a call to the host, whose own limits end it sooner. JavaScript's timers hold little more.
pub(super) const LONGEST_WAIT_SECONDS: u32 = 2_000_000;
/// Where a credential comes from when it cannot be refreshed.
const STATIC_SOURCES: [&str; 3] = ["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN"];

/// What Claude must show before it gets a prompt.
///
/// It starts on a prompt at once, so an earlier one could run a tool before a refusal has stopped it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Proof {
    /// It has taken the caller's settings, which are in this file.
    Settings(PathBuf),
    /// It will call the host's policy and hooks.
    Hooks,
    /// No other MCP server has the name of the host's.
    Servers,
}

impl Proof {
    pub(super) fn needed_for(options: &Options, settings_file: PathBuf) -> Vec<Self> {
        let settings = (!options.settings.is_empty()).then_some(Self::Settings(settings_file));
        let hooks = options.host.has_policy_or_hook().then_some(Self::Hooks);
        let servers = (!options.host.tools.is_empty()).then_some(Self::Servers);
        [settings, hooks, servers].into_iter().flatten().collect()
    }

    fn request(&self) -> Value {
        let subtype = match self {
            Self::Settings(_) => "get_settings",
            Self::Hooks => "get_hooks_listing",
            Self::Servers => "mcp_status",
        };
        json!({ "subtype": subtype })
    }
}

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
        if let Err(fault) = self.take_introduction(answer, effects) {
            return effects.observe(Observation::Failed(fault));
        }
        for proof in self.missing_proofs.clone() {
            let request = proof.request();
            self.request(Purpose::Prove(proof), request, effects);
        }
        self.report_ready_if_proven(effects);
    }

    fn take_introduction(&mut self, answer: Answer, effects: &mut Effects) -> Result<(), Fault> {
        let body = answer.map_err(|error| did_not_start(&error))?;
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
            return Err(did_not_start("it would run a tool if the policy failed; update Claude Code"));
        }
        if self.host.has_policy_or_hook() && !body.hooks_applied {
            return Err(did_not_start("it did not take the host's policy and hooks"));
        }
        Ok(())
    }

    pub(super) fn proof_answered(&mut self, proof: &Proof, answer: Answer, effects: &mut Effects) {
        let checked = match proof {
            Proof::Settings(file) => check_settings(file, answer, effects),
            Proof::Hooks => self.check_hooks(answer),
            // Each turn lists the servers again, so a Claude that cannot list them now is no reason to refuse.
            Proof::Servers => self.check_server_names(&answer.unwrap_or_default().mcp_servers),
        };
        if let Err(fault) = checked {
            return effects.observe(Observation::Failed(fault));
        }
        self.missing_proofs.retain(|missing| missing != proof);
        self.report_ready_if_proven(effects);
    }

    /// In its bare mode Claude says that it has taken our hooks, and never calls them. Only its list of hooks tells.
    fn check_hooks(&mut self, answer: Answer) -> Result<(), Fault> {
        let body = answer
            .map_err(|error| did_not_start(&format!("it cannot show that it obeys the host's hooks: {error}")))?;
        if body.bare_mode.is_some() {
            return Err(did_not_start(
                "its bare mode would skip the host's policy and hooks; leave out --bare, \
                 and CLAUDE_CODE_SIMPLE in the environment and in the settings",
            ));
        }
        self.rewrites.listed(&body.hooks);
        Ok(())
    }

    /// Claude would mix the tools of two servers that have one name.
    pub(super) fn check_server_names(&self, servers: &[McpStatus]) -> Result<(), Fault> {
        let other = servers.iter().find(|server| server.name == HOST_SERVER && server.source != "sdk");
        match other.filter(|_| !self.host.tools.is_empty()) {
            Some(server) => Err(name_is_taken(&server.source)),
            None => Ok(()),
        }
    }

    fn report_ready_if_proven(&mut self, effects: &mut Effects) {
        if !self.missing_proofs.is_empty() {
            return;
        }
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

/// For one wrong value Claude skips the whole file, the rules that deny too.
fn check_settings(file: &Path, answer: Answer, effects: &mut Effects) -> Result<(), Fault> {
    let errors = match answer {
        Ok(body) => body.errors,
        // A release that does not know the request still reads the file, as it does when it is run by hand.
        Err(error) => {
            effects.notice(NoticeKind::Warning, format!("claude cannot show that it has taken the settings: {error}"));
            return Ok(());
        }
    };
    let is_in_file = |error: &&Value| error["file"].as_str().map(Path::new) == Some(file);
    let Some(error) = errors.as_array().into_iter().flatten().find(is_in_file) else {
        return Ok(());
    };
    let key = error["path"].as_str().unwrap_or_default();
    let reason = error["message"].as_str().unwrap_or_default();
    Err(Fault::new(ErrorCode::BadOptions, format!("Claude would ignore the settings for their `{key}`: {reason}")))
}

fn did_not_start(why: &str) -> Fault {
    Fault::new(ErrorCode::Startup, format!("claude did not start: {why}"))
}
