//! `initialize` and `authenticate`: what each side can do.

use serde_json::{Value, json};

use super::{Shared, errors::invalid_params};
use crate::{
    dialects::{
        McpProtocol,
        acp::protocol::{RpcError, VERSION},
    },
    messages::Feature,
};

const SIGN_IN: &str = "sign-in";

/// What the editor can show.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Editor {
    pub(super) has_forms: bool,
    pub(super) has_notices: bool,
    /// Whether it draws a terminal from the `_meta` of a tool call. That is a convention, and not in the schema.
    pub(super) has_terminals: bool,
}

impl Editor {
    fn with(capabilities: &Value) -> Self {
        Self {
            has_forms: capabilities["elicitation"]["form"].is_object(),
            has_notices: capabilities["session"]["notices"].is_object(),
            has_terminals: capabilities["_meta"]["terminal_output"] == true,
        }
    }
}

impl Shared {
    /// An editor that asks for another version gets ours, and decides whether to go on.
    pub(super) fn initialize(&self, editors_capabilities: &Value) -> Value {
        self.editor.set(Editor::with(editors_capabilities));
        let provider = self.driver.provider();
        let mut for_sessions = json!({ "close": {} });
        let optional = [
            ("list", Feature::History),
            ("delete", Feature::History),
            ("resume", Feature::Resume),
            ("fork", Feature::Fork),
            ("additionalDirectories", Feature::ExtraDirs),
        ];
        for (name, _) in optional.into_iter().filter(|(_, feature)| self.has(*feature)) {
            for_sessions[name] = json!({});
        }
        let speaks = |protocol| self.has(Feature::McpServers) && provider.mcp_protocols().contains(&protocol);
        let sign_in = provider.sign_in_hint().map(|hint| {
            let name = format!("Sign in to {}", provider.name());
            json!({ "id": SIGN_IN, "name": name, "description": format!("To sign in, {hint}.") })
        });
        json!({
            "protocolVersion": VERSION,
            "agentInfo": {
                "name": env!("CARGO_PKG_NAME"),
                "title": format!("Turnwise ({})", provider.name()),
                "version": env!("CARGO_PKG_VERSION"),
            },
            "agentCapabilities": {
                "loadSession": self.has(Feature::History) && self.has(Feature::Resume),
                "promptCapabilities": {
                    "image": self.has(Feature::Images),
                    "embeddedContext": self.has(Feature::Documents),
                },
                "mcpCapabilities": { "http": speaks(McpProtocol::Http), "sse": speaks(McpProtocol::Sse) },
                "sessionCapabilities": for_sessions,
            },
            "authMethods": Vec::from_iter(sign_in),
        })
    }

    /// The person signs in with the agent itself, and the next prompt shows whether that has worked.
    pub(super) fn authenticate(&self, method: &str) -> Result<Value, RpcError> {
        if method != SIGN_IN {
            return Err(invalid_params(format!("there is no way to sign in called {method:?}")));
        }
        Ok(json!({}))
    }
}
