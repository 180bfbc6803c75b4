//! What we write to the app-server: JSON-RPC, one object a line, without the `jsonrpc` member.

use std::{borrow::Cow, collections::BTreeSet, path::PathBuf};

use serde::Serialize;
use serde_json::{Map, Value, json};

use super::{host::tools::DynamicTool, incoming::Method};
use crate::{
    dialects::{CallId, Effects, codex::skills, pending_requests::PendingRequests},
    messages::{Configuration, Image, Prompt, Ticket},
};

#[derive(Serialize)]
#[cfg_attr(test, derive(strum::EnumCount))]
#[serde(tag = "method", content = "params", rename_all_fields = "camelCase")]
pub(super) enum ClientRequest<'a> {
    #[serde(rename = "initialize")]
    Initialize { client_info: ClientInfo, capabilities: ClientCapabilities },
    #[serde(rename = "account/login/start")]
    LogIn(&'a LoginSecret),
    #[serde(rename = "account/read")]
    ReadAccount {},
    /// An older call that the schema no longer lists. It needs no network.
    #[serde(rename = "getAuthStatus")]
    ReadLoginKind {},
    #[serde(rename = "configRequirements/read")]
    ReadRequirements(()),
    #[serde(rename = "config/read")]
    ReadConfig {},
    #[serde(rename = "thread/list")]
    ListThreads { cwd: &'a str, sort_key: &'a str, sort_direction: &'a str, limit: u32 },
    #[serde(rename = "thread/start")]
    StartThread(NewThread<'a>),
    #[serde(rename = "thread/read")]
    ReadThread { thread_id: &'a str },
    #[serde(rename = "thread/settings/update")]
    UpdateSettings(SettingsUpdate<'a>),
    #[serde(rename = "model/list")]
    ListModels { include_hidden: bool },
    #[serde(rename = "skills/list")]
    ListSkills { cwds: [&'a str; 1] },
    #[serde(rename = "thread/compact/start")]
    Compact { thread_id: &'a str },
    #[serde(rename = "review/start")]
    Review { thread_id: &'a str, target: ReviewTarget<'a>, delivery: &'static str },
    #[serde(rename = "hooks/list")]
    ListFolderHooks { cwds: [&'a str; 1] },
    #[serde(rename = "hooks/list")]
    ListThreadHooks { thread_id: &'a str },
    #[serde(rename = "thread/resume")]
    ResumeThread(PastThread<'a>),
    #[serde(rename = "thread/fork")]
    ForkThread(PastThread<'a>),
    #[serde(rename = "thread/unsubscribe")]
    Unsubscribe { thread_id: &'a str },
    #[serde(rename = "thread/inject_items")]
    InjectItems { thread_id: &'a str, items: [Value; 1] },
    #[serde(rename = "turn/start")]
    StartTurn { thread_id: &'a str, input: Vec<UserInput<'a>>, output_schema: Option<&'a Value> },
    #[serde(rename = "turn/steer")]
    Steer { thread_id: &'a str, expected_turn_id: &'a str, client_user_message_id: &'a str, input: Vec<UserInput<'a>> },
    #[serde(rename = "turn/interrupt")]
    InterruptTurn { thread_id: &'a str, turn_id: &'a str },
    #[serde(rename = "thread/backgroundTerminals/list")]
    ListTerminals { thread_id: &'a str },
    #[serde(rename = "thread/backgroundTerminals/terminate")]
    Terminate { thread_id: &'a str, process_id: &'a str },
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "camelCase")]
pub(super) enum ReviewTarget<'a> {
    UncommittedChanges,
    Custom { instructions: &'a str },
}

#[derive(Serialize)]
pub(super) struct ClientInfo {
    name: &'static str,
    version: &'static str,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct ClientCapabilities {
    /// Questions, and stopping a command, are behind it.
    experimental_api: bool,
    opt_out_notification_methods: &'static [&'static str],
}

#[derive(PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct ThreadSettings {
    /// Without it a new thread works where the server does, and a past one goes back to its own folder.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) cwd: Option<String>,
    pub(super) model: Option<String>,
    pub(super) sandbox: Option<&'static str>,
    /// A permission profile, in place of a sandbox.
    pub(super) permissions: Option<String>,
    pub(super) approval_policy: Value,
    pub(super) approvals_reviewer: &'static str,
    pub(super) base_instructions: Option<String>,
    pub(super) runtime_workspace_roots: Option<Vec<PathBuf>>,
    pub(super) developer_instructions: Option<String>,
    pub(super) config: Map<String, Value>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct NewThread<'a> {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(super) dynamic_tools: Vec<DynamicTool>,
    #[serde(flatten)]
    pub(super) settings: &'a ThreadSettings,
}

/// What it leaves out stays as it is.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct SettingsUpdate<'a> {
    pub(super) thread_id: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) model: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) effort: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) sandbox_policy: Option<Value>,
    /// A permission profile, in place of a sandbox.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) permissions: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) approval_policy: Option<Value>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct PastThread<'a> {
    pub(super) thread_id: &'a str,
    pub(super) exclude_turns: bool,
    #[serde(flatten)]
    pub(super) settings: &'a ThreadSettings,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "camelCase")]
pub(super) enum UserInput<'a> {
    Text { text: Cow<'a, str> },
    Image { url: String },
    Skill { name: &'a str, path: &'static str },
}

pub(super) fn data_url(image: &Image) -> String {
    format!("data:{};base64,{}", image.media_type(), image.base64())
}

impl<'a> UserInput<'a> {
    /// A prompt as Codex takes it. Unless it is to be interpreted, it attaches no skill.
    pub(super) fn of(prompt: &'a Prompt, is_interpreted: bool) -> Vec<Self> {
        let mut input = Vec::from_iter(prompt.images.iter().map(|image| Self::Image { url: data_url(image) }));
        let mut hidden_skills = skills::mentioned_in(&prompt.text);
        let mut wanted_skills = BTreeSet::new();
        if is_interpreted {
            wanted_skills.append(&mut hidden_skills);
            input.push(Self::Text { text: prompt.text.as_str().into() });
        } else {
            input.extend(skills::cut_at_links(&prompt.text).into_iter().map(|text| Self::Text { text: text.into() }));
        }
        for document in &prompt.documents {
            let tagged = document.tagged();
            let parts = skills::cut_at_links(&tagged).into_iter();
            input.extend(parts.map(|text| Self::Text { text: text.to_owned().into() }));
            hidden_skills.extend(skills::mentioned_in(&document.source));
            hidden_skills.extend(skills::mentioned_in(&document.text));
        }
        // Codex does not look up a name that comes with a path, and this path is no skill's. The model sees neither.
        input.extend(hidden_skills.difference(&wanted_skills).map(|name| Self::Skill { name, path: "/dev/null" }));
        input
    }
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "camelCase", rename_all_fields = "camelCase")]
pub(super) enum LoginSecret {
    ApiKey { api_key: String },
    ChatgptAuthTokens { access_token: String, chatgpt_account_id: String },
}

impl<'a> ClientRequest<'a> {
    pub(super) fn initialize() -> Self {
        let client_info = ClientInfo { name: env!("CARGO_PKG_NAME"), version: env!("CARGO_PKG_VERSION") };
        let capabilities =
            ClientCapabilities { experimental_api: true, opt_out_notification_methods: &Method::UNWANTED };
        Self::Initialize { client_info, capabilities }
    }

    pub(super) fn latest_thread(cwd: &'a str) -> Self {
        Self::ListThreads { cwd, sort_key: "recency_at", sort_direction: "desc", limit: 1 }
    }

    pub(super) fn instruct(thread_id: &'a str, text: &str) -> Self {
        Self::add_message(thread_id, "developer", text)
    }

    /// An approval's reply has no place for a reason, so that goes into the conversation.
    pub(super) fn explain_denial(thread_id: &'a str, reason: &str) -> Self {
        Self::add_message(thread_id, "user", &format!("I have denied that tool call: {reason}"))
    }

    fn add_message(thread_id: &'a str, role: &str, text: &str) -> Self {
        let message = json!({ "type": "message", "role": role, "content": [{ "type": "input_text", "text": text }] });
        Self::InjectItems { thread_id, items: [message] }
    }
}

/// What the response to a request is for.
pub(super) enum Purpose {
    Opening(OpeningStep),
    Prompt(Ticket),
    /// To stop the commands that this thread's interrupted turn has left.
    Sweep {
        thread: String,
    },
    /// To stop one command.
    Stop {
        thread: String,
        item: String,
    },
    /// To check the effort of this change against the models.
    CheckEffort(Configuration),
    Change(Configuration),
    /// This and the next are for the catalog.
    ListModels,
    ListSkills,
    /// To deny the request with this key, once the reason is in the conversation.
    Denial(String),
    /// To answer this hook, once its text is in the conversation.
    HookText(CallId),
    /// The effect shows in a notification, and a refusal means that the thing has ended already.
    Nothing,
}

/// A step of start-up. Its name completes "codex could not".
#[derive(Clone, Copy, strum::Display)]
pub(super) enum OpeningStep {
    #[strum(to_string = "initialize")]
    Initialize,
    #[strum(to_string = "take the credential")]
    Credential,
    #[strum(to_string = "check its login")]
    Account,
    #[strum(to_string = "check its login")]
    LoginKind,
    #[strum(to_string = "read its requirements")]
    Requirements,
    #[strum(to_string = "read its settings")]
    Config,
    #[strum(to_string = "list its threads")]
    Latest,
    #[strum(to_string = "list its hooks")]
    FolderHooks,
    #[strum(to_string = "open the thread")]
    History,
    #[strum(to_string = "open the thread")]
    Thread,
    #[strum(to_string = "list the thread's hooks")]
    ThreadHooks,
    #[strum(to_string = "take the instructions")]
    Instructions,
}

/// Sends our requests, and matches each response to its purpose.
#[derive(Default)]
pub(super) struct Rpc {
    pending: PendingRequests<Purpose>,
}

impl Rpc {
    pub(super) fn send(&mut self, request: ClientRequest<'_>, purpose: Purpose, effects: &mut Effects) {
        #[derive(Serialize)]
        struct Numbered<'a> {
            id: u64,
            #[serde(flatten)]
            request: ClientRequest<'a>,
        }
        write(&Numbered { id: self.pending.add(purpose), request }, effects);
    }

    pub(super) fn answered(&mut self, id: &Value) -> Option<Purpose> {
        self.pending.take(id.as_u64()?)
    }

    pub(super) fn forget_all(&mut self) {
        self.pending.clear();
    }

    pub(super) fn awaits(&self, wanted: impl Fn(&Purpose) -> bool) -> bool {
        self.pending.any(wanted)
    }
}

pub(super) fn write(message: &impl Serialize, effects: &mut Effects) {
    // Only a map with keys that are not strings can fail, and we have none.
    let mut line = serde_json::to_vec(message).unwrap_or_default();
    line.push(b'\n');
    effects.write(line);
}
