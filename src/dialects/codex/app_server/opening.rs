//! Start-up, from the first request to an open thread. Every request goes out as soon as its parameters are known.

use std::{
    collections::{BTreeSet, HashMap},
    path::PathBuf,
};

use serde::{Deserialize, de::IgnoredAny};
use serde_json::{Map, Value, json};

use super::{
    incoming::{Message, Named, Page},
    outgoing::{self, PastThread, Purpose, Request, Rpc, Secret, Step, ThreadSettings},
};
use crate::{
    dialects::{
        Effect, Effects, History, Options, Site, Trust,
        codex::{
            Codex, launch,
            mcp::McpServers,
            profile,
            project::{Project, SavedTrust, unnameable},
        },
    },
    env::Credential,
    messages::{ErrorCode, Fault, Observation},
};

pub(super) struct Opening {
    project: Project,
    /// What the project's instruction files say, unless it is sure to be trusted.
    project_instructions: Option<String>,
    options: Options,
    mcp_servers: McpServers,
    chatgpt_login_only: bool,
    /// Whether the server is shared, and so works in no session's folder.
    pub(super) is_guest: bool,
    secret: Option<Secret>,
    saved: SavedConfig,
    /// Known once the thread has been asked for.
    settings: Option<ThreadSettings>,
    /// Known once it is open.
    thread: Option<String>,
}

#[derive(Deserialize)]
pub(super) struct OpenThread {
    pub(super) thread: Named,
    pub(super) model: String,
}

#[derive(Deserialize)]
struct ReadConfig {
    config: SavedConfig,
}

#[derive(Default, Deserialize)]
struct SavedConfig {
    projects: Option<HashMap<PathBuf, SavedTrust>>,
    developer_instructions: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Login {
    account: Option<Account>,
    requires_openai_auth: bool,
}

#[derive(Deserialize)]
struct Account {
    #[serde(rename = "type")]
    kind: String,
}

impl Login {
    fn require_chatgpt(self) -> Result<(), Fault> {
        let found = match self.account {
            _ if !self.requires_openai_auth => return Ok(()),
            Some(Account { kind }) if kind == "chatgpt" => return Ok(()),
            Some(Account { kind }) => format!("its login is of type '{kind}'"),
            None => "it is not logged in".to_owned(),
        };
        Err(Fault::new(ErrorCode::Startup, format!("codex needs a ChatGPT login here, but {found}; run `codex login`")))
    }
}

fn secret(credential: &Credential) -> Result<Secret, Fault> {
    let text = credential.expose().to_owned();
    if let Credential::ApiKey(_) = credential {
        return Ok(Secret::ApiKey { api_key: text });
    }
    let claims = profile::claims(&text).unwrap_or_default();
    match claims["https://api.openai.com/auth"]["chatgpt_account_id"].as_str() {
        Some(account) => Ok(Secret::ChatgptAuthTokens { access_token: text, chatgpt_account_id: account.to_owned() }),
        None => Err(Fault::new(
            ErrorCode::BadOptions,
            "Codex needs an OAuth token to be a JWT that names a ChatGPT account",
        )),
    }
}

/// The caller's settings, with the options that Codex takes only as settings.
fn thread_config(options: &Options, servers: &McpServers) -> Map<String, Value> {
    let mut config = options.settings.clone();
    config.extend(options.effort.iter().map(|effort| (launch::EFFORT.to_owned(), json!(effort))));
    servers.add_to(&mut config);
    // Codex attaches the skill that a prompt names as `$name`, unless that skill is off.
    let literal = options.single_prompt.iter().filter(|_| !options.interpret_prompts);
    let mentions = literal.flat_map(|prompt| prompt.text.split('$').skip(1));
    let names =
        mentions.filter_map(|rest| rest.split(|c: char| !c.is_ascii_alphanumeric() && !"_-:".contains(c)).next());
    for name in BTreeSet::from_iter(names.filter(|name| !name.is_empty())) {
        if let Value::Array(rules) = config.entry("skills.config").or_insert(json!([])) {
            rules.push(json!({ "name": name, "enabled": false }));
        }
    }
    config
}

impl Opening {
    pub(super) fn new(codex: &Codex, options: &Options, project: Project, site: &Site<'_>) -> Result<Self, Fault> {
        if let Some(directory) = options.extra_dirs.iter().find(|directory| directory.to_str().is_none()) {
            return Err(unnameable(directory));
        }
        Ok(Self {
            secret: site.credential.map(secret).transpose()?,
            project_instructions: (options.trust != Trust::Yes).then(|| project.instructions()).flatten(),
            project,
            options: options.clone(),
            mcp_servers: McpServers::new(options, site)?,
            chatgpt_login_only: codex.chatgpt_login_only,
            is_guest: false,
            saved: SavedConfig::default(),
            settings: None,
            thread: None,
        })
    }

    pub(super) fn begin(&mut self, rpc: &mut Rpc, effects: &mut Effects) {
        for secret in launch::secrets_in(&self.options, &self.mcp_servers) {
            effects.request(Effect::Conceal(secret));
        }
        rpc.send(
            Request::initialize(self.options.deltas || self.is_guest),
            Purpose::Opening(Step::Initialize),
            effects,
        );
        outgoing::write(&json!({ "method": "initialized" }), effects);
        match self.secret.take() {
            Some(secret) => rpc.send(Request::LogIn(&secret), Purpose::Opening(Step::Credential), effects),
            None => self.inquire(rpc, effects),
        }
        self.ask_for_thread(rpc, effects);
    }

    fn inquire(&self, rpc: &mut Rpc, effects: &mut Effects) {
        let Options { trust, history, append_system_prompt, .. } = &self.options;
        if self.chatgpt_login_only {
            rpc.send(Request::ReadAccount {}, Purpose::Opening(Step::Account), effects);
        }
        if *trust == Trust::AsSaved || append_system_prompt.is_some() || self.project_instructions.is_some() {
            rpc.send(Request::ReadConfig {}, Purpose::Opening(Step::Config), effects);
        }
        if *history == History::Latest {
            rpc.send(Request::latest_thread(&self.project.cwd), Purpose::Opening(Step::Latest), effects);
        }
    }

    /// Takes the response to a step. Gives the thread, if this step opened it.
    pub(super) fn answered(
        &mut self,
        step: Step,
        response: &Message<'_>,
        rpc: &mut Rpc,
        effects: &mut Effects,
    ) -> Result<Option<OpenThread>, Fault> {
        let failed = |why| Fault::new(ErrorCode::Startup, format!("codex could not {step}: {why}"));
        match step {
            Step::Initialize | Step::Instructions => _ = response.result::<IgnoredAny>().map_err(failed)?,
            Step::Credential => {
                response.result::<IgnoredAny>().map_err(failed)?;
                self.inquire(rpc, effects);
            }
            Step::Account => response.result::<Login>().map_err(failed)?.require_chatgpt()?,
            Step::Config => self.saved = response.result::<ReadConfig>().map_err(failed)?.config,
            Step::Latest => {
                let newest = response.result::<Page<Named>>().map_err(failed)?.data.into_iter().next();
                self.options.history = newest.map_or(History::New, |thread| History::Resume(thread.id));
            }
            Step::Thread => {
                let opened: OpenThread = response.result().map_err(failed)?;
                self.thread_opened(&opened.thread.id, rpc, effects);
                return Ok(Some(opened));
            }
        }
        self.ask_for_thread(rpc, effects);
        Ok(None)
    }

    /// Present once every step has been answered.
    pub(super) fn ready(&self, rpc: &Rpc) -> Option<Observation> {
        let session_id =
            self.thread.clone().filter(|_| !rpc.awaits(|purpose| matches!(purpose, Purpose::Opening(_))))?;
        Some(Observation::Ready { session_id, project_trusted: self.is_trusted() })
    }

    fn is_trusted(&self) -> bool {
        self.project.is_trusted(self.options.trust, self.saved.projects.as_ref())
    }

    fn ask_for_thread(&mut self, rpc: &mut Rpc, effects: &mut Effects) {
        let is_needed =
            |purpose: &Purpose| matches!(purpose, Purpose::Opening(Step::Credential | Step::Config | Step::Latest));
        if self.settings.is_some() || rpc.awaits(is_needed) {
            return;
        }
        let settings = self.thread_settings();
        let past = |thread_id| PastThread { thread_id, exclude_turns: true, settings: &settings };
        let request = match &self.options.history {
            History::Resume(id) if self.options.fork => Request::ForkThread(past(id)),
            History::Resume(id) => Request::ResumeThread(past(id)),
            History::New | History::Latest => Request::StartThread(&settings),
        };
        rpc.send(request, Purpose::Opening(Step::Thread), effects);
        self.settings = Some(settings);
    }

    fn thread_settings(&self) -> ThreadSettings {
        let (options, trusted) = (&self.options, self.is_trusted());
        let mut config = thread_config(options, &self.mcp_servers);
        config.extend(self.project.trust_override(options.trust, trusted).map(|table| ("projects".to_owned(), table)));
        let roots = [PathBuf::from(&self.project.cwd)].into_iter().chain(options.extra_dirs.iter().cloned());
        ThreadSettings {
            cwd: (self.is_guest || options.history != History::New).then(|| self.project.cwd.clone()),
            model: options.model.clone(),
            sandbox: launch::sandbox(options).into(),
            approval_policy: launch::approval_policy(options),
            approvals_reviewer: "user",
            base_instructions: options.system_prompt.clone(),
            runtime_workspace_roots: (!options.extra_dirs.is_empty()).then(|| roots.collect()),
            developer_instructions: self.instructions(trusted),
            config,
        }
    }

    /// The parameter replaces the user's own `developer_instructions`, so ours are added to those.
    fn instructions(&self, trusted: bool) -> Option<String> {
        let project = self.project_instructions.as_deref().filter(|_| !trusted);
        let ours = Vec::from_iter(self.options.append_system_prompt.as_deref().into_iter().chain(project));
        let set = self.options.settings.get("developer_instructions").and_then(|text| text.as_str());
        let theirs = set.or(self.saved.developer_instructions.as_deref());
        (!ours.is_empty()).then(|| Vec::from_iter(theirs.into_iter().chain(ours)).join("\n\n"))
    }

    fn thread_opened(&mut self, id: &str, rpc: &mut Rpc, effects: &mut Effects) {
        self.thread = Some(id.to_owned());
        let instructions = self.settings.as_ref().and_then(|settings| settings.developer_instructions.as_deref());
        // A past thread accepts the parameter, yet goes on with the instructions in its history.
        if let Some(text) = instructions.filter(|_| self.options.history != History::New && !self.options.is_woken) {
            rpc.send(Request::instruct(id, text), Purpose::Opening(Step::Instructions), effects);
        }
    }
}
