//! Start-up, from the first request to an open thread. Every request goes out as soon as its parameters are known.
//!
//! A new thread is asked for at once, on the settings that we have read ourselves. The server may report more, such as a
//! layer from the cloud. If that changes what we ask for, the thread is dropped before it has run anything.

use std::path::{Path, PathBuf};

use serde::{Deserialize, de::IgnoredAny};
use serde_json::{Map, Value, json};

use super::{
    approvals::ApprovalRules,
    configuring::{Configurer, SandboxChange},
    host::{
        HookList, Wiring,
        tools::{self, DynamicTool},
    },
    incoming::{Named, Page, ReadThread, RpcMessage},
    login::{LoginStatus, secret},
    outgoing::{self, ClientRequest, LoginSecret, NewThread, OpeningStep, PastThread, Purpose, Rpc, ThreadSettings},
};
use crate::{
    dialects::{
        Effect, Effects, History, Options, Sandbox, Site,
        codex::{
            Codex, errors, launch,
            layers::Requirements,
            leftovers::Leftovers,
            mcp::McpServers,
            permissions::{Confinement, NEVER_ASK, PermissionChoice},
            project::{Project, unnameable},
            skills,
        },
    },
    messages::{self, Configuration, ErrorCode, Fault, NoticeKind, Observation},
};

/// With this on, a steer cuts off the model's reply, whose text and tokens are then never reported.
const INSTANT_INTERRUPT: &str = "instant_interrupt";

pub(super) struct Opening {
    project: Project,
    options: Options,
    /// The words of a literal prompt that Codex could take for the names of skills.
    mentioned_skills: Vec<String>,
    /// Whether the thread was parked, and so has the instructions already.
    is_woken: bool,
    mcp_servers: McpServers,
    chatgpt_login_only: bool,
    /// Whether the server is shared, and so works in no session's folder.
    pub(super) is_guest: bool,
    secret: Option<LoginSecret>,
    leftovers: Leftovers,
    default_sandbox: Sandbox,
    /// Present if the host has a policy or a hook.
    wiring: Option<Wiring>,
    /// Whether a past thread has yet to be shown to have the host's tools.
    must_check_tools: bool,
    /// Whether a thread has been dropped, so that the next one waits for the server's settings.
    has_dropped_thread: bool,
    /// The settings with which the thread was asked for.
    settings: Option<ThreadSettings>,
    /// The id of the thread, once it is open.
    thread: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct OpenThread {
    pub(super) thread: Named,
    pub(super) model: String,
    /// This and the sandbox are what holds, whatever was asked for.
    #[serde(default)]
    pub(super) approval_policy: Value,
    #[serde(default)]
    sandbox: Value,
}

impl OpenThread {
    pub(super) fn sandbox(&self) -> Option<Sandbox> {
        match self.sandbox["type"].as_str()? {
            "readOnly" => Some(Sandbox::ReadOnly),
            "workspaceWrite" => Some(Sandbox::WorkspaceWrite),
            "dangerFullAccess" => Some(Sandbox::DangerFullAccess),
            _ => None,
        }
    }
}

#[derive(Deserialize)]
struct ReadConfig {
    config: Value,
}

#[derive(Deserialize)]
struct ReadRequirements {
    requirements: Option<Requirements>,
}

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

fn awaits_settings(rpc: &Rpc) -> bool {
    use OpeningStep::{Config, FolderHooks, Requirements};
    rpc.awaits(|purpose| matches!(purpose, Purpose::Opening(Config | Requirements | FolderHooks)))
}

impl Opening {
    pub(super) fn new(codex: &Codex, options: &Options, project: Project, site: &Site<'_>) -> Result<Self, Fault> {
        if let Some(directory) = options.extra_dirs.iter().find(|directory| directory.to_str().is_none()) {
            return Err(unnameable(directory));
        }
        Ok(Self {
            secret: site.credential.map(secret).transpose()?,
            wiring: Wiring::new(options, &project, site)?,
            must_check_tools: !options.host.tools.is_empty() && !site.is_woken,
            project,
            options: options.clone(),
            mentioned_skills: skills::mentioned(options, site).into_iter().map(str::to_owned).collect(),
            is_woken: site.is_woken,
            mcp_servers: McpServers::new(options, site)?,
            chatgpt_login_only: codex.chatgpt_login_only,
            is_guest: false,
            leftovers: Leftovers::new(options, site),
            default_sandbox: codex.default_sandbox,
            has_dropped_thread: false,
            settings: None,
            thread: None,
        })
    }

    pub(super) fn calls_back(&self) -> bool {
        self.wiring.is_some()
    }

    pub(super) fn begin(&mut self, rpc: &mut Rpc, effects: &mut Effects) {
        for secret in launch::secrets_in(&self.options, &self.mcp_servers) {
            effects.request(Effect::Conceal(secret));
        }
        rpc.send(ClientRequest::initialize(), Purpose::Opening(OpeningStep::Initialize), effects);
        outgoing::write(&json!({ "method": "initialized" }), effects);
        match self.secret.take() {
            Some(secret) => rpc.send(ClientRequest::LogIn(&secret), Purpose::Opening(OpeningStep::Credential), effects),
            None => self.inquire(rpc, effects),
        }
        self.ask_for_thread(rpc, effects);
    }

    fn inquire(&self, rpc: &mut Rpc, effects: &mut Effects) {
        if self.chatgpt_login_only {
            rpc.send(ClientRequest::ReadAccount {}, Purpose::Opening(OpeningStep::Account), effects);
        }
        rpc.send(ClientRequest::ReadConfig {}, Purpose::Opening(OpeningStep::Config), effects);
        rpc.send(ClientRequest::ReadRequirements(()), Purpose::Opening(OpeningStep::Requirements), effects);
        if self.wiring.as_ref().is_some_and(Wiring::needs_users_hooks) {
            let request = ClientRequest::ListFolderHooks { cwds: [&self.project.cwd] };
            rpc.send(request, Purpose::Opening(OpeningStep::FolderHooks), effects);
        }
        if self.options.history == History::Latest {
            rpc.send(ClientRequest::latest_thread(&self.project.cwd), Purpose::Opening(OpeningStep::Latest), effects);
        }
        self.ask_for_history(rpc, effects);
    }

    /// Only the first line of a thread's history tells which tools it has.
    fn ask_for_history(&self, rpc: &mut Rpc, effects: &mut Effects) {
        if let Some(thread_id) = self.options.resumed_id().filter(|_| self.must_check_tools) {
            rpc.send(ClientRequest::ReadThread { thread_id }, Purpose::Opening(OpeningStep::History), effects);
        }
    }

    pub(super) fn history_read(&mut self, header: &[u8], rpc: &mut Rpc, effects: &mut Effects) -> Result<(), Fault> {
        tools::check_recorded(&self.options.host.tools, header)?;
        self.must_check_tools = false;
        self.ask_for_thread(rpc, effects);
        Ok(())
    }

    /// Takes the response to a step. Gives the thread, if this step opened it.
    pub(super) fn answered(
        &mut self,
        step: OpeningStep,
        response: &RpcMessage<'_>,
        rpc: &mut Rpc,
        effects: &mut Effects,
    ) -> Result<Option<OpenThread>, Fault> {
        let failed = |why| Fault::new(ErrorCode::Startup, format!("codex could not {step}: {why}"));
        let refused = |why: String| Fault::new(errors::code_of_opening_error(&why), failed(why).message);
        match step {
            OpeningStep::Initialize | OpeningStep::Instructions => {
                _ = response.result::<IgnoredAny>().map_err(failed)?
            }
            OpeningStep::Credential => {
                response.result::<IgnoredAny>().map_err(failed)?;
                self.inquire(rpc, effects);
            }
            // For a ChatGPT login Codex looks the account up, and that service can be down while the model's is not.
            OpeningStep::Account if response.error.is_some() => {
                rpc.send(ClientRequest::ReadLoginKind {}, Purpose::Opening(OpeningStep::LoginKind), effects);
            }
            OpeningStep::Account | OpeningStep::LoginKind => {
                response.result::<LoginStatus>().map_err(failed)?.require_chatgpt()?
            }
            OpeningStep::Config => {
                let ReadConfig { config } = response.result().map_err(failed)?;
                self.project.layers.add_reported_settings(config);
            }
            OpeningStep::Requirements => {
                if let ReadRequirements { requirements: Some(reported) } = response.result().map_err(failed)? {
                    self.project.layers.add_reported_requirements(reported);
                }
            }
            OpeningStep::Latest => {
                let newest = response.result::<Page<Named>>().map_err(failed)?.data.into_iter().next();
                self.options.history = newest.map_or(History::New, |thread| History::Resume(thread.id));
                self.ask_for_history(rpc, effects);
            }
            OpeningStep::History => {
                let ReadThread { thread } = response.result().map_err(refused)?;
                effects.request(Effect::ReadFirstLine(thread.path));
            }
            OpeningStep::FolderHooks => {
                let lists = response.result::<Page<HookList>>().map_err(failed)?.data;
                if let Some(wiring) = &mut self.wiring {
                    wiring.take_users_hooks(lists);
                }
            }
            OpeningStep::ThreadHooks => {
                let lists = response.result::<Page<HookList>>().map_err(failed)?.data;
                if let Some(wiring) = &self.wiring {
                    wiring.verify(&lists, &self.project)?;
                }
            }
            OpeningStep::Thread if awaits_settings(rpc) || self.settings != Some(self.thread_settings()) => {
                if let Ok(OpenThread { thread, .. }) = response.result() {
                    rpc.send(ClientRequest::Unsubscribe { thread_id: &thread.id }, Purpose::Nothing, effects);
                }
                self.has_dropped_thread = true;
                self.settings = None;
            }
            OpeningStep::Thread => {
                let opened: OpenThread = response.result().map_err(refused)?;
                self.report_permissions(&opened, effects)?;
                effects.request(launch::mark_commands(&opened.thread.id));
                self.thread_opened(&opened.thread.id, rpc, effects);
                return Ok(Some(opened));
            }
        }
        self.ask_for_thread(rpc, effects);
        Ok(None)
    }

    /// Gives `Ready` once every step has been answered.
    pub(super) fn ready(&self, rpc: &Rpc) -> Option<Observation> {
        let session_id =
            self.thread.clone().filter(|_| !rpc.awaits(|purpose| matches!(purpose, Purpose::Opening(_))))?;
        Some(Observation::Ready { session_id, project_trusted: self.project.is_trusted })
    }

    fn ask_for_thread(&mut self, rpc: &mut Rpc, effects: &mut Effects) {
        let is_needed =
            |purpose: &Purpose| matches!(purpose, Purpose::Opening(OpeningStep::Credential | OpeningStep::Latest));
        // A resume or a fork leaves traces, and a shared server has its settings loaded already.
        let is_new = self.options.history == History::New;
        let may_go_ahead = is_new && !self.is_guest && !self.has_dropped_thread && self.wiring.is_none();
        if self.must_check_tools && !is_new {
            return;
        }
        if self.settings.is_some() || rpc.awaits(is_needed) || (awaits_settings(rpc) && !may_go_ahead) {
            return;
        }
        let settings = self.thread_settings();
        let past = |thread_id| PastThread { thread_id, exclude_turns: true, settings: &settings };
        let request = match &self.options.history {
            History::Resume(id) if self.options.fork => ClientRequest::ForkThread(past(id)),
            History::Resume(id) => ClientRequest::ResumeThread(past(id)),
            History::New | History::Latest => {
                let dynamic_tools = self.options.host.tools.iter().map(DynamicTool::from).collect();
                ClientRequest::StartThread(NewThread { dynamic_tools, settings: &settings })
            }
        };
        rpc.send(request, Purpose::Opening(OpeningStep::Thread), effects);
        self.settings = Some(settings);
    }

    fn permissions(&self) -> PermissionChoice {
        self.permissions_for(&self.options)
    }

    pub(super) fn approval_rules(&self) -> ApprovalRules {
        match self.options.host.policy {
            Some(_) => ApprovalRules::new(&self.options, &self.project.layers.merged(self.project.is_trusted)),
            None => ApprovalRules::default(),
        }
    }

    pub(super) fn configurer(&self) -> Configurer {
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

    fn report_permissions(&self, opened: &OpenThread, effects: &mut Effects) -> Result<(), Fault> {
        let permissions = self.permissions();
        if let Some(notice) = permissions.check(opened.sandbox())? {
            effects.notice(NoticeKind::Warning, notice);
        }
        let holds = opened.approval_policy == NEVER_ASK && opened.sandbox() == Some(permissions.wanted);
        effects.observe(Observation::Permissions(messages::Permissions {
            bypass: permissions.bypass && holds,
            mode: None,
            sandbox: opened.sandbox().map(|sandbox| <&str>::from(sandbox).to_owned()),
        }));
        Ok(())
    }

    fn thread_settings(&self) -> ThreadSettings {
        let options = &self.options;
        let mut config = thread_config(options, &self.mcp_servers, &self.mentioned_skills);
        config.extend(self.project.trust_override.clone().map(|table| ("projects".to_owned(), table)));
        if self.project.layers.merged(self.project.is_trusted).features.get(INSTANT_INTERRUPT).is_none() {
            launch::set_feature(&mut config, INSTANT_INTERRUPT, false);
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

    fn thread_opened(&mut self, id: &str, rpc: &mut Rpc, effects: &mut Effects) {
        self.thread = Some(id.to_owned());
        if self.wiring.is_some() {
            rpc.send(
                ClientRequest::ListThreadHooks { thread_id: id },
                Purpose::Opening(OpeningStep::ThreadHooks),
                effects,
            );
        }
        for effect in self.leftovers.effects(&self.project.layers.merged(self.project.is_trusted)) {
            effects.request(effect);
        }
        let instructions = self.settings.as_ref().and_then(|settings| settings.developer_instructions.as_deref());
        // A past thread accepts the parameter, yet goes on with the instructions in its history.
        if let Some(text) = instructions.filter(|_| self.options.history != History::New && !self.is_woken) {
            rpc.send(ClientRequest::instruct(id, text), Purpose::Opening(OpeningStep::Instructions), effects);
        }
    }
}
