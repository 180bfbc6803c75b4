//! From the handshake to `Ready`: the conversation is opened, and its model and mode are set.

use std::{collections::VecDeque, path::PathBuf, time::Duration};

use serde::Deserialize;
use serde_json::{Value, json};

use super::{Client, Purpose, Response, describe};
use crate::{
    dialects::{
        Effects, Options, Site, Trust,
        acp::protocol::{ConfigOption, McpServerSpec, Modes, RpcError, VERSION, payload},
    },
    env::Environment,
    messages::{ErrorCode, Fault, Feature, Observation, Permissions, ToolSpec},
};

/// The name that every agent takes for its own asking mode, as Claude does.
const MANUAL: &str = "manual";

/// What the dialect needs of a plan.
pub(in crate::dialects::acp) struct Setup {
    pub(super) cwd: PathBuf,
    pub(super) env: Environment,
    pub(super) resumed: Option<String>,
    fork: bool,
    mode: Option<String>,
    /// Whether we allow whatever the agent asks about. Its own denials then still hold.
    pub(super) bypass: bool,
    is_trusted: bool,
    pub(super) deltas: bool,
    pub(super) interpret_prompts: bool,
    pub(super) host_tools: Vec<ToolSpec>,
    pub(super) server_names: Vec<String>,
    /// The silence after which a turn without an end marker is given up.
    pub(super) idle: Duration,
    pub(in crate::dialects::acp) servers: Vec<McpServerSpec>,
    /// The model to choose through the protocol.
    pub(in crate::dialects::acp) model: Option<String>,
    /// The model that the command line names.
    pub(in crate::dialects::acp) model_argument: Option<String>,
    pub(in crate::dialects::acp) hosted_models: Option<HostedModels>,
}

/// The models of the agent's maker that it falls back on, with no login.
pub(in crate::dialects::acp) struct HostedModels {
    pub(in crate::dialects::acp) prefix: &'static str,
    /// The model that the user's settings name.
    pub(in crate::dialects::acp) chosen: Option<String>,
}

impl Setup {
    pub(in crate::dialects::acp) fn new(options: &Options, site: &Site<'_>) -> Self {
        Self {
            cwd: site.cwd.to_owned(),
            env: site.env.clone(),
            resumed: options.resumed_id().map(Into::into),
            fork: options.fork,
            mode: options.permission_mode.clone(),
            bypass: options.bypass_permissions,
            is_trusted: options.trust == Trust::Yes,
            deltas: options.deltas,
            interpret_prompts: options.interpret_prompts,
            host_tools: options.host.tools.clone(),
            server_names: options.mcp_servers.keys().cloned().collect(),
            idle: options.timeouts.idle,
            servers: Vec::new(),
            model: options.model.clone(),
            model_argument: None,
            hosted_models: None,
        }
    }
}

/// What the agent has said of itself, and what is still to be set.
#[derive(Default)]
pub(super) struct Opening {
    pub(super) takes_images: bool,
    pub(super) model: Option<String>,
    mode: Option<String>,
    changes: VecDeque<Change>,
}

struct Change {
    description: String,
    method: &'static str,
    params: Value,
}

/// The result of a request that opens a conversation.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Opened {
    session_id: Option<String>,
    modes: Option<Modes>,
    config_options: Option<Vec<ConfigOption>>,
    /// The form in which models were listed before there were config options.
    models: Value,
}

impl Opened {
    fn option(&self, category: &str) -> Option<&ConfigOption> {
        self.config_options.iter().flatten().find(|option| option.category.as_deref() == Some(category))
    }
}

fn values(option: &ConfigOption) -> Vec<&str> {
    let choices = option.options.iter().flat_map(|choice| std::iter::once(choice).chain(&choice.options));
    choices.map(|choice| choice.value.as_str()).filter(|value| !value.is_empty()).collect()
}

/// Copilot's modes are addresses, which end in the name.
fn mode_name(id: &str) -> &str {
    id.rsplit('#').next().unwrap_or(id)
}

impl Client {
    pub(super) fn initialize(&mut self, effects: &mut Effects) {
        // An agent hands its file access and its shell to a client that offers to do them, so we offer nothing.
        let params = json!({
            "protocolVersion": VERSION,
            "clientCapabilities": {},
            "clientInfo": { "name": "turnwise", "version": env!("CARGO_PKG_VERSION") },
        });
        self.request(Purpose::Initialize, "initialize", &params, effects);
    }

    pub(super) fn opening_answered(&mut self, purpose: Purpose, response: Response<'_>, effects: &mut Effects) {
        if let Err(fault) = self.go_on_opening(purpose, response, effects) {
            effects.observe(Observation::Failed(fault));
        }
    }

    fn go_on_opening(&mut self, purpose: Purpose, response: Response<'_>, effects: &mut Effects) -> Result<(), Fault> {
        let name = self.profile.name;
        let unreadable = |error| Fault::new(ErrorCode::Startup, format!("cannot read {name}'s handshake: {error}"));
        let result = response.map_err(|error| self.refusal(&purpose, &error))?;
        match purpose {
            Purpose::Initialize => return self.open(&payload(result).map_err(unreadable)?, effects),
            Purpose::Open => self.opened(payload(result).map_err(unreadable)?)?,
            Purpose::Set(_) | Purpose::Prompt => {}
        }
        match self.opening.changes.pop_front() {
            Some(Change { description, method, mut params }) => {
                params["sessionId"] = self.session_id.as_str().into();
                self.request(Purpose::Set(description), method, &params, effects);
            }
            None => self.become_ready(effects),
        }
        Ok(())
    }

    fn refusal(&self, purpose: &Purpose, error: &RpcError) -> Fault {
        let name = self.profile.name;
        let reason = describe(error);
        if error.code == RpcError::AUTH_REQUIRED {
            let message = format!("{name} is not signed in ({reason}); {}", self.profile.login_hint);
            return Fault::new(ErrorCode::Startup, message);
        }
        match (purpose, &self.setup.resumed) {
            (Purpose::Set(what), _) => Fault::new(ErrorCode::BadOptions, format!("{name} refused {what}: {reason}")),
            (Purpose::Open, Some(id)) if means_unknown_conversation(error, &reason) => {
                Fault::new(ErrorCode::UnknownConversation, format!("{name} has no conversation {id:?} ({reason})"))
            }
            _ => Fault::new(ErrorCode::Startup, format!("{name} did not open a session: {reason}")),
        }
    }

    fn open(&mut self, handshake: &Value, effects: &mut Effects) -> Result<(), Fault> {
        let lacks = |what: &str| Fault::unsupported(self.profile.name, what);
        if handshake["protocolVersion"] != VERSION {
            return Err(lacks(&format!("version {VERSION} of the Agent Client Protocol")));
        }
        let capabilities = &handshake["agentCapabilities"];
        let offers = |method: &str| capabilities["sessionCapabilities"][method].is_object();
        let can_resume = offers("resume") || capabilities["loadSession"] == true;
        self.opening.takes_images = capabilities["promptCapabilities"]["image"] == true;
        let narrowed = [
            (Feature::Images, self.opening.takes_images),
            (Feature::Resume, can_resume),
            (Feature::Fork, offers("fork")),
        ];
        for (feature, _) in narrowed.into_iter().filter(|(_, is_offered)| !is_offered) {
            effects.observe(Observation::Lacks(feature));
        }
        for server in &self.setup.servers {
            if let McpServerSpec::Remote { protocol, name, .. } = server
                && capabilities["mcpCapabilities"][protocol] != true
            {
                return Err(lacks(&format!("MCP servers of type {protocol}, such as {name:?}")));
            }
        }

        let mut params = json!({ "cwd": self.setup.cwd.to_string_lossy(), "mcpServers": self.setup.servers });
        if let Some(id) = &self.setup.resumed {
            params["sessionId"] = id.as_str().into();
        }
        let method = match self.setup.resumed {
            None => "session/new",
            Some(_) if self.setup.fork && offers("fork") => "session/fork",
            Some(_) if self.setup.fork => return Err(lacks(Feature::Fork.description())),
            // Unlike a load, this does not replay the conversation.
            Some(_) if offers("resume") => "session/resume",
            Some(_) if can_resume => "session/load",
            Some(_) => return Err(lacks(Feature::Resume.description())),
        };
        self.request(Purpose::Open, method, &params, effects);
        Ok(())
    }

    fn opened(&mut self, opened: Opened) -> Result<(), Fault> {
        let resumed = self.setup.resumed.clone().filter(|_| !self.setup.fork);
        let no_id = || Fault::new(ErrorCode::Startup, format!("{} gave its session no id", self.profile.name));
        self.session_id = resumed.or(opened.session_id.clone()).filter(|id| !id.is_empty()).ok_or_else(no_id)?;
        self.choose_model(&opened)?;
        self.turn_off_allow_all(&opened);
        self.choose_mode(&opened)
    }

    fn choose_model(&mut self, opened: &Opened) -> Result<(), Fault> {
        let option = opened.option("model");
        let Some(model) = self.setup.model.clone() else {
            let current = option.map_or(&opened.models["currentModelId"], |option| &option.current_value).as_str();
            // Qwen's ids are not for people, so a model goes by its name unless that has blanks.
            let choice = option.and_then(|option| option.options.iter().find(|it| Some(it.value.as_str()) == current));
            let name =
                choice.map(|choice| choice.name.as_str()).filter(|_| current.is_some_and(|id| id.ends_with(')')));
            self.opening.model = self.setup.model_argument.clone().or(name.or(current).map(Into::into));
            return self.refuse_unchosen_model(current);
        };
        let description = format!("the model {model:?}");
        self.opening.changes.push_back(match option {
            Some(option) => {
                let params = json!({ "configId": option.id, "value": model });
                Change { description, method: "session/set_config_option", params }
            }
            None if opened.models.is_object() => {
                Change { description, method: "session/set_model", params: json!({ "modelId": model }) }
            }
            None => return Err(Fault::unsupported(self.profile.name, Feature::Model.description())),
        });
        self.opening.model = Some(model);
        Ok(())
    }

    fn refuse_unchosen_model(&self, current: Option<&str>) -> Result<(), Fault> {
        let Some(HostedModels { prefix, chosen }) = &self.setup.hosted_models else {
            return Ok(());
        };
        if current.is_some_and(|model| !model.starts_with(prefix) || Some(model) == chosen.as_deref()) {
            return Ok(());
        }
        let message = format!(
            "{} would send the prompt to its maker's hosted model {}, which you have not chosen. Name a model with \
             `model` in the library, `--model` on a command line or \"model\" in its settings. To add one, {}",
            self.profile.name,
            current.unwrap_or("by default"),
            self.profile.login_hint
        );
        Err(Fault::new(ErrorCode::BadOptions, message))
    }

    /// Copilot has this switch beside its modes, and a conversation or a setting can have left it on.
    fn turn_off_allow_all(&mut self, opened: &Opened) {
        let is_on = |option: &&ConfigOption| option.id == "allow_all" && option.current_value == "on";
        if let Some(option) = opened.option("permissions").filter(is_on) {
            let description = "to ask about its tools".to_owned();
            let params = json!({ "configId": option.id, "value": "off" });
            self.opening.changes.push_back(Change { description, method: "session/set_config_option", params });
        }
    }

    fn choose_mode(&mut self, opened: &Opened) -> Result<(), Fault> {
        let option = opened.option("mode");
        let (current, offered) = match (&opened.modes, option) {
            (Some(modes), _) => {
                (Some(modes.current_mode_id.as_str()), modes.available_modes.iter().map(|it| it.id.as_str()).collect())
            }
            (None, Some(option)) => (option.current_value.as_str(), values(option)),
            (None, None) => (None, Vec::new()),
        };
        let current = current.map(mode_name);
        self.opening.mode = current.map(Into::into);
        let asking = self.profile.asking_modes;
        let wanted = match self.setup.mode.as_deref() {
            Some(MANUAL) if !offered.contains(&MANUAL) && !asking.is_empty() => asking.first().copied(),
            Some(stated) => Some(stated),
            None if current.is_some_and(|mode| asking.contains(&mode)) => None,
            None => asking.first().copied(),
        };
        let Some(wanted) = wanted.filter(|wanted| Some(*wanted) != current) else {
            return Ok(());
        };
        let Some(id) = offered.iter().find(|id| mode_name(id) == wanted) else {
            let names = Vec::from_iter(offered.iter().map(|id| mode_name(id)));
            let message = format!("{} has no permission mode {wanted:?}; it offers {names:?}", self.profile.name);
            return Err(Fault::new(ErrorCode::BadOptions, message));
        };
        let description = format!("the permission mode {wanted:?}");
        self.opening.changes.push_back(match option.filter(|_| opened.modes.is_none()) {
            Some(option) => {
                let params = json!({ "configId": option.id, "value": id });
                Change { description, method: "session/set_config_option", params }
            }
            None => Change { description, method: "session/set_mode", params: json!({ "modeId": id }) },
        });
        self.opening.mode = Some(wanted.to_owned());
        Ok(())
    }

    fn become_ready(&mut self, effects: &mut Effects) {
        let mode = self.opening.mode.take();
        let bypass = self.setup.bypass || mode.as_deref().is_some_and(|it| self.profile.bypass_modes.contains(&it));
        effects.observe(Observation::Permissions(Permissions { bypass, mode, sandbox: None }));
        let session_id = self.session_id.clone();
        effects.observe(Observation::Ready { session_id, project_trusted: self.setup.is_trusted });
        self.is_ready = true;
    }
}

/// No two agents use the same code for it.
fn means_unknown_conversation(error: &RpcError, reason: &str) -> bool {
    let reason = reason.to_lowercase();
    let phrases = ["not found", "unknown session", "invalid session", "no previous sessions"];
    error.code == RpcError::RESOURCE_NOT_FOUND
        || error.data["service"] == "session"
        || phrases.iter().any(|phrase| reason.contains(phrase))
}
