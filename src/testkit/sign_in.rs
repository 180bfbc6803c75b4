//! What leads each ACP agent to the scripted model and turns its other traffic off.
//!
//! Permissions, folder trust and retries keep the maker's defaults.

use serde_json::json;

use super::Cli;

const TOKEN: &str = "scripted-token";

/// The state of a user who has signed in to one agent.
#[derive(Default)]
pub(super) struct SignIn {
    pub variables: Vec<(&'static str, String)>,
    /// Each path is relative to the home.
    pub files: Vec<(&'static str, String)>,
}

impl SignIn {
    pub(super) fn to(cli: Cli, model_url: &str) -> Self {
        let sign_in = match cli {
            // Every testbed is signed in to these two.
            Cli::Claude | Cli::Codex => return Self::default(),
            Cli::OpenCode => opencode(model_url),
            Cli::Gemini => gemini(model_url),
            Cli::Qwen => qwen(model_url),
            Cli::Copilot => copilot(model_url),
            Cli::Kimi => kimi(model_url),
            Cli::Acpx => Self::default(),
        };
        // Node heeds the proxy variables only when it is told to.
        sign_in.variable("NODE_USE_ENV_PROXY", "1").variable("npm_config_offline", "true").variable("NO_BROWSER", "1")
    }

    fn variable(mut self, name: &'static str, value: &str) -> Self {
        self.variables.push((name, value.to_owned()));
        self
    }

    fn file(mut self, path: &'static str, content: impl ToString) -> Self {
        self.files.push((path, content.to_string()));
        self
    }
}

fn opencode(model_url: &str) -> SignIn {
    let model = json!({
        "limit": {"context": 200_000, "output": 32_000},
        "modalities": {"input": ["text", "image"], "output": ["text"]},
    });
    let settings = json!({
        "model": "scripted/one",
        "enabled_providers": ["scripted"],
        // The request for a title would play each session's first script a second time.
        "agent": {"title": {"disable": true}},
        "provider": {"scripted": {
            "npm": "@ai-sdk/anthropic",
            "options": {"baseURL": format!("{model_url}/v1"), "apiKey": TOKEN},
            "models": {"one": model, "two": model},
        }},
    });
    SignIn::default()
        .file(".config/opencode/opencode.json", settings)
        .variable("OPENCODE_DISABLE_MODELS_FETCH", "1")
        .variable("OPENCODE_DISABLE_AUTOUPDATE", "1")
        .variable("OPENCODE_DISABLE_LSP_DOWNLOAD", "1")
}

fn gemini(model_url: &str) -> SignIn {
    let settings = json!({
        "security": {"auth": {"selectedType": "gemini-api-key"}},
        // With no model named, a router asks another model first.
        "model": {"name": "gemini-2.5-pro"},
        "general": {"enableAutoUpdate": false, "enableAutoUpdateNotification": false},
        "privacy": {"usageStatisticsEnabled": false},
    });
    SignIn::default()
        .file(".gemini/settings.json", settings)
        .variable("GEMINI_API_KEY", TOKEN)
        .variable("GOOGLE_GEMINI_BASE_URL", model_url)
        // The system's keychain is outside the throwaway home.
        .variable("GEMINI_FORCE_FILE_STORAGE", "true")
}

fn qwen(model_url: &str) -> SignIn {
    let model = |name: &str| {
        json!({
            "id": name, "envKey": "QWEN_SCRIPTED_KEY", "baseUrl": format!("{model_url}/v1"),
            "generationConfig": {"modalities": {"image": true}},
        })
    };
    let settings = json!({
        "security": {"auth": {"selectedType": "openai"}},
        "model": {"name": "one"},
        "modelProviders": {"openai": [model("one"), model("two")]},
        // To keep the machine awake it would call the system's login manager.
        "general": {"enableAutoUpdate": false, "preventSystemSleep": false},
        // Each of these asks the model again after a turn, and would play the turn's script.
        "ui": {"enableFollowupSuggestions": false},
        "memory": {"enableManagedAutoMemory": false},
        "privacy": {"usageStatisticsEnabled": false},
    });
    SignIn::default().file(".qwen/settings.json", settings).variable("QWEN_SCRIPTED_KEY", TOKEN)
}

fn copilot(model_url: &str) -> SignIn {
    SignIn::default()
        .variable("COPILOT_OFFLINE", "true")
        .variable("COPILOT_AUTO_UPDATE", "false")
        .variable("COPILOT_MODEL", "one")
        .variable("COPILOT_PROVIDER_BASE_URL", &format!("{model_url}/v1"))
        .variable("COPILOT_PROVIDER_API_KEY", TOKEN)
}

fn kimi(model_url: &str) -> SignIn {
    let model = |name: &str| {
        format!(
            r#"
[models.{name}]
provider = "scripted"
model = "{name}"
max_context_size = 200000
capabilities = ["image_in", "tool_use"]
"#
        )
    };
    let provider = format!(
        r#"default_model = "one"

[providers.scripted]
type = "openai"
base_url = "{model_url}/v1"
api_key = "{TOKEN}"
"#
    );
    SignIn::default()
        .file(".kimi-code/config.toml", provider + &model("one") + &model("two"))
        .variable("KIMI_CODE_NO_AUTO_UPDATE", "1")
        .variable("KIMI_DISABLE_TELEMETRY", "1")
}
