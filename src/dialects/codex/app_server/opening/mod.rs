//! Start-up, from the first request to an open thread. Every request goes out as soon as its parameters are known.
//!
//! A new thread is asked for at once, on the settings that we have read ourselves. The server may report more, such as a
//! layer from the cloud. If that changes what we ask for, the thread is dropped before it has run anything.

mod settings;

use serde::{Deserialize, de::IgnoredAny};
use serde_json::{Value, json};

use super::{
    host::{
        Wiring,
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
            Codex,
            declared_hooks::HookList,
            errors, launch,
            layers::Requirements,
            leftovers::Leftovers,
            mcp::McpServers,
            project::{Project, unnameable},
            skills, subagent_hook,
        },
    },
    messages::{ErrorCode, Fault, NoticeKind, Observation},
};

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
    pub(super) reasoning_effort: Option<String>,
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

    pub(super) fn cwd(&self) -> &str {
        &self.project.cwd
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

    fn thread_opened(&mut self, id: &str, rpc: &mut Rpc, effects: &mut Effects) {
        self.thread = Some(id.to_owned());
        if self.project.leaves_subagents_uninstructed() {
            effects.notice(NoticeKind::Warning, subagent_hook::CANNOT_RUN);
        }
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
