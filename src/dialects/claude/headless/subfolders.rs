//! Gives Claude the instructions of an untrusted folder's subfolders, by a hook on the control channel.

use std::sync::Arc;

use dashmap::DashSet;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{callbacks::hook_output, control::reply, values::CallbackEvent};
use crate::{
    dialects::{
        Effect, Effects, Lookup,
        claude::untrusted::{Found, Scope, Touch},
    },
    messages::{NoticeKind, json},
};

/// The id under which the hook is declared.
pub(super) const CALLBACK: &str = "subfolders";

#[derive(Debug)]
pub(super) struct Subfolders {
    scope: Arc<Scope>,
    /// It has a mark for each subfolder that a conversation or a subagent has been told of.
    told: Arc<DashSet<String>>,
}

/// The result of a lookup, with the id of the request that waits for it.
#[derive(Serialize, Deserialize)]
struct Looked {
    key: String,
    found: Found,
}

impl Subfolders {
    pub(super) fn new(scope: Scope) -> Self {
        Self { scope: Arc::new(scope), told: Arc::default() }
    }

    /// A compaction has dropped what the model was told.
    pub(super) fn forget(&self) {
        self.told.clear();
    }

    pub(super) fn touched(&self, key: &str, hook_input: &str, effects: &mut Effects) -> serde_json::Result<()> {
        let touch: Touch = json::parse(hook_input.as_bytes())?;
        if !touch.may_be_news(&self.scope, |mark| self.told.contains(mark)) {
            reply(key, json!({}), effects);
            return Ok(());
        }
        let scope = self.scope.clone();
        let told = self.told.clone();
        let key = key.to_owned();
        effects.request(Effect::LookUp(Lookup::new(move || {
            let found = touch.find(&scope, |mark| told.insert(mark));
            serde_json::to_vec(&Looked { key: key.clone(), found }).unwrap_or_default()
        })));
        Ok(())
    }
}

pub(super) fn looked(bytes: &[u8], effects: &mut Effects) {
    let Ok(Looked { key, found }) = serde_json::from_slice(bytes) else {
        return;
    };
    if let Some(text) = found.left_out {
        effects.notice(NoticeKind::Untrusted, text);
    }
    let output = match found.context.as_str() {
        "" => json!({}),
        context => hook_output(CallbackEvent::PostToolUse, json!({ "additionalContext": context })),
    };
    reply(&key, output, effects);
}
