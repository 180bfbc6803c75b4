//! A command hook as Codex's settings declare it, and as Codex lists it.

use serde::Deserialize;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::{
    enumerations::{HookEvent, Open},
    layers::merge,
};

/// Codex names a hook in a thread's own settings as if it came from this file.
const THREAD_SETTINGS: &str = "/<session-flags>/config.toml";

/// The events at which we have hooks.
#[derive(Clone, Copy, PartialEq, Eq, Deserialize, strum::IntoStaticStr)]
pub(super) enum Event {
    UserPromptSubmit,
    PreToolUse,
    PostToolUse,
    SubagentStart,
    Stop,
}

impl Event {
    fn in_snake_case(self) -> &'static str {
        match self {
            Self::UserPromptSubmit => "user_prompt_submit",
            Self::PreToolUse => "pre_tool_use",
            Self::PostToolUse => "post_tool_use",
            Self::SubagentStart => "subagent_start",
            Self::Stop => "stop",
        }
    }
}

#[derive(Clone)]
pub(super) struct DeclaredHook {
    pub(super) event: Event,
    /// The tools that it is for, or all.
    pub(super) matcher: Option<String>,
    pub(super) command: String,
    pub(super) timeout_seconds: u64,
    pub(super) status_message: Option<String>,
    pub(super) blocks_on_failure: bool,
}

impl DeclaredHook {
    /// Adds it to a thread's `hooks` table as reviewed, and gives the key under which Codex will list it.
    pub(super) fn add_to(&self, hooks: &mut Value) -> String {
        let event: &str = self.event.into();
        let mut groups = hooks[event].as_array().cloned().unwrap_or_default();
        let key = format!("{THREAD_SETTINGS}:{}:{}:0", self.event.in_snake_case(), groups.len());
        groups.push(self.group());
        hooks[event] = groups.into();
        set_state(hooks, &key, json!({ "enabled": true, "trusted_hash": self.hash() }));
        key
    }

    /// Codex runs a hook only if this digest of it is on record as reviewed.
    pub(super) fn hash(&self) -> String {
        let mut identity = self.group();
        identity["event_name"] = self.event.in_snake_case().into();
        identity.sort_all_objects();
        let digits = Sha256::digest(identity.to_string()).into_iter().map(|byte| format!("{byte:02x}"));
        format!("sha256:{}", String::from_iter(digits))
    }

    fn group(&self) -> Value {
        let mut handler =
            json!({ "type": "command", "command": self.command, "timeout": self.timeout_seconds, "async": false });
        if let Some(message) = &self.status_message {
            handler["statusMessage"] = json!(message);
        }
        if self.blocks_on_failure {
            handler["onFailure"] = json!("block");
        }
        if self.event == Event::SubagentStart {
            // Codex would otherwise move all but the start of a long output to a file.
            handler["additionalContextLimit"] = json!(0);
        }
        let mut group = json!({ "hooks": [handler] });
        if let Some(matcher) = &self.matcher {
            group["matcher"] = json!(matcher);
        }
        group
    }
}

/// A command that means the same in whichever shell the user has.
pub(super) fn in_posix_shell(script: &str, argument: &str) -> String {
    // Only a NUL cannot be quoted. Codex lists no hook without a command, so the session is then refused.
    shlex::try_join(["/bin/sh", "-c", script, "hook", argument]).unwrap_or_default()
}

/// Keeps a hook from running in this thread.
pub(super) fn turn_off(hooks: &mut Value, key: &str) {
    set_state(hooks, key, json!({ "enabled": false }));
}

fn set_state(hooks: &mut Value, key: &str, state: Value) {
    merge(hooks, json!({ "state": { key: state } }));
}

/// What `hooks/list` says of one folder or thread.
#[derive(Deserialize)]
pub(super) struct HookList {
    pub(super) hooks: Vec<ListedHook>,
    #[serde(default)]
    pub(super) warnings: Vec<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct ListedHook {
    pub(super) key: String,
    event_name: Open<HookEvent>,
    pub(super) source: String,
    pub(super) is_managed: bool,
    enabled: bool,
    trust_status: String,
    current_hash: String,
    /// Only a command hook has one.
    command: Option<String>,
    #[serde(default, rename = "async")]
    is_async: bool,
    matcher: Option<String>,
    timeout_sec: u64,
    status_message: Option<String>,
}

impl ListedHook {
    pub(super) fn will_run(&self, is_review_waived: bool) -> bool {
        self.enabled && (is_review_waived || matches!(self.trust_status.as_str(), "trusted" | "managed"))
    }

    /// Whether it can give a tool other arguments.
    pub(super) fn can_rewrite(&self) -> bool {
        self.event_name == Open::Known(HookEvent::PreToolUse) && !self.is_async
    }

    /// The declaration of a command hook that runs before tools.
    pub(super) fn declaration(&self) -> Option<DeclaredHook> {
        let mut hook = DeclaredHook {
            event: Event::PreToolUse,
            matcher: self.matcher.clone(),
            command: self.command.clone()?,
            timeout_seconds: self.timeout_sec,
            status_message: self.status_message.clone(),
            blocks_on_failure: false,
        };
        // The list leaves this out, and only the digest tells.
        hook.blocks_on_failure = hook.hash() != self.current_hash;
        Some(hook)
    }
}
