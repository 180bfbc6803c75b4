//! The part of Claude's command line that does not depend on the interface.

use std::{io::BufReader, path::PathBuf, time::Duration};

use serde_json::{Map, Value, json};

use super::{
    Claude, mcp,
    permission_mode::{self, permissions_in},
    profile::Profile,
    schedule::Schedule,
    settings::{Layers, add_weaker},
    tools::{Folders, TodoList, Tools},
    trust::Sources,
    untrusted,
};
use crate::{
    dialects::{
        ConversationLock, Exit, History, Launch, Options, Site, Trust,
        folder::{LeftOut, disable_git_programs},
    },
    env::Credential,
    messages::{ErrorCode, Fault},
    sys::fence,
};

/// The variable that turns on Claude's bare mode, in which it calls no hook of ours.
pub(super) const BARE_MODE: &str = "CLAUDE_CODE_SIMPLE";
/// The variable that keeps Claude from writing a transcript.
pub(super) const NO_HISTORY: &str = "CLAUDE_CODE_SKIP_PROMPT_HISTORY";
/// Claude waits no longer than this for its `SessionEnd` hooks, whatever their timeouts.
const LONGEST_EXIT_HOOK_SECONDS: f64 = 60.0;
const SETTINGS_FILE: &str = "settings";

/// A launch that each interface completes in its own way.
pub(super) struct CommonLaunch {
    pub(super) launch: Launch,
    /// The caller's, to which ours are added. A second `--settings` would replace the first.
    pub(super) settings: Map<String, Value>,
    pub(super) profile: Profile,
    pub(super) sources: Sources,
    pub(super) layers: Layers,
    pub(super) left_out: LeftOut,
    pub(super) conversation: Conversation,
    /// The mode that Claude will begin in.
    pub(super) permission_mode: String,
    /// Present if Claude will not read the instructions of subfolders itself. Each interface gives them in its own way.
    pub(super) subfolder_scope: Option<untrusted::Scope>,
}

/// The conversation that a launch will have.
pub(super) struct Conversation {
    pub(super) id: String,
    pub(super) is_resumed: bool,
    pub(super) transcript: PathBuf,
    pub(super) schedule: Schedule,
    todo_list: TodoList,
}

pub(super) fn refusal(message: impl Into<String>) -> Fault {
    Fault::new(ErrorCode::BadOptions, message)
}

/// Where [`CommonLaunch::settings`] are written.
pub(super) fn settings_file(site: &Site<'_>) -> PathBuf {
    site.scratch.join(SETTINGS_FILE)
}

impl CommonLaunch {
    pub(super) fn new(claude: &Claude, options: &Options, site: &Site<'_>) -> Result<Self, Fault> {
        let mut launch = Launch { env: site.env.clone(), ..Launch::default() };
        // A Claude started by another Claude's tool would otherwise write no transcript.
        launch.env.set("CLAUDE_CODE_FORCE_SESSION_PERSISTENCE", "1").remove(NO_HISTORY);
        if let Some(directory) = &claude.config_dir {
            let absolute = std::path::absolute(directory)
                .map_err(|error| refusal(format!("the config directory: {error}")).with_source(error))?;
            launch.env.set("CLAUDE_CONFIG_DIR", absolute);
        }
        if !claude.binary.may_update {
            launch.env.set("DISABLE_AUTOUPDATER", "1").set("DISABLE_UPDATES", "1");
        }
        let profile = Profile::locate(&launch.env, site.cwd);
        let sources = Sources::new(options, site, &profile);
        let conversation = conversation(options, site, &profile, &mut launch)?;
        let id = Some(conversation.id.clone());
        launch.conversation_lock = Some(ConversationLock { profile: profile.directory.clone(), id });

        let mut settings = options.settings.clone();
        let mut left_out = LeftOut::default();
        if !sources.is_trusted {
            add_weaker(&mut settings, untrusted::kept_settings(&sources, &profile.user_settings(), &mut left_out));
            disable_git_programs(&sources.folder, &mut launch.env, &mut left_out)?;
        }
        let layers = Layers::read(&profile, &settings, &sources.files(&profile));
        let permission_mode = permission_mode::choose(options, site, &layers, &sources, &mut launch)?;
        let mut common = Self {
            launch,
            settings,
            profile,
            sources,
            layers,
            left_out,
            conversation,
            permission_mode,
            subfolder_scope: None,
        };
        common.launch.exit_hooks_take = common.time_for_exit_hooks();
        common.restore_users_mcp_servers(site);
        common.sign_in(site)?;
        common.permissions(options);
        common.model_and_context(options, site)?;
        Ok(common)
    }

    /// What describes the conversation's calls and results.
    pub(super) fn take_tools(&mut self, site: &Site<'_>) -> Tools {
        let folders = Folders { cwd: site.cwd.to_owned(), home: self.profile.home.clone() };
        Tools::new(folders, std::mem::take(&mut self.conversation.todo_list))
    }

    /// The value that Claude will have for this variable. Its settings beat its environment.
    pub(super) fn variable(&self, name: &str) -> Option<String> {
        match self.layers.value(&format!("/env/{name}")) {
            Some((Value::String(text), _)) => Some(text.clone()),
            Some((other, _)) => Some(other.to_string()),
            None => self.launch.env.get(name).map(|value| value.to_string_lossy().into_owned()),
        }
    }

    /// Whether Claude will take this variable for a switch that is on.
    pub(super) fn is_on(&self, name: &str) -> bool {
        self.variable(name).is_some_and(|value| ["1", "true", "yes", "on"].contains(&&*value.trim().to_lowercase()))
    }

    /// The flag or the variable that turns off hooks, instruction files and MCP servers at once.
    pub(super) fn what_drops_customisations(&self) -> Option<&'static str> {
        let flag = ["--bare", "--safe-mode"].into_iter().find(|flag| self.sources.has_flag(flag));
        flag.or_else(|| [BARE_MODE, "CLAUDE_CODE_SAFE_MODE"].into_iter().find(|name| self.is_on(name)))
    }

    /// The caller's own arguments come last, so that they win.
    pub(super) fn finish(&mut self, site: &Site<'_>) -> Launch {
        if !self.settings.is_empty() {
            let file = self.launch.file(site.scratch, SETTINGS_FILE, json!(self.settings).to_string());
            self.launch.args(["--settings"]).args([file]);
        }
        self.launch.findings.extend(self.left_out.notice());
        self.launch.args(&self.sources.args);
        std::mem::take(&mut self.launch)
    }

    /// How long Claude will wait for the `SessionEnd` hooks, if the user has asked for a time.
    fn time_for_exit_hooks(&self) -> Duration {
        if let Some(milliseconds) =
            self.variable("CLAUDE_CODE_SESSIONEND_HOOKS_TIMEOUT_MS").and_then(|it| it.parse().ok())
        {
            return Duration::from_millis(u32::into(milliseconds));
        }
        let hooks = self.layers.entries("/hooks/SessionEnd").filter_map(|group| group["hooks"].as_array()).flatten();
        let longest = hooks.filter_map(|hook| hook["timeout"].as_f64()).fold(0.0, f64::max);
        Duration::from_secs_f64(longest.min(LONGEST_EXIT_HOOK_SECONDS))
    }

    fn sign_in(&mut self, site: &Site<'_>) -> Result<(), Fault> {
        match site.credential {
            // Tools would inherit a key in the environment. Claude keeps an OAuth token from them by itself.
            Some(key @ Credential::ApiKey(_)) => {
                let file = self.launch.file(site.scratch, "key", key.expose());
                let helper = shlex::try_join(["cat", &file.to_string_lossy()])
                    .map_err(|error| refusal(error.to_string()).with_source(error))?;
                self.settings.insert("apiKeyHelper".to_owned(), json!(helper));
            }
            Some(token) => _ = self.launch.env.set("CLAUDE_CODE_OAUTH_TOKEN", token.expose()),
            None => {}
        }
        if site.credential.is_some() {
            self.launch.env.set("DISABLE_AUTOUPDATER", "1");
        }
        Ok(())
    }

    fn permissions(&mut self, options: &Options) {
        self.launch.findings.push(permissions_in(&self.permission_mode));
        if options.permission_mode.as_deref() != Some("auto") {
            // The model can enter plan mode by itself, where auto mode would then decide in the caller's place.
            self.settings.entry("useAutoModeDuringPlan").or_insert(json!(false));
        }
        for (flag, rules) in [("--allowedTools", &options.allowed_tools), ("--disallowedTools", &options.denied_tools)]
        {
            self.launch.args(rules.iter().map(|rule| format!("{flag}={rule}")));
        }
        for directory in &options.extra_dirs {
            self.launch.args(["--add-dir"]).args([directory]);
        }
        if options.trust == Trust::Yes {
            self.settings.entry("enableAllProjectMcpServers").or_insert(json!(true));
        }
    }

    fn model_and_context(&mut self, options: &Options, site: &Site<'_>) -> Result<(), Fault> {
        let instructions = self.project_instructions(options, site);
        let launch = &mut self.launch;
        if let Some(model) = &options.model {
            launch.args(["--model", model]);
        }
        if let Some(effort) = &options.effort {
            launch.args(["--effort", effort]);
        }
        if let Some(text) = &options.system_prompt {
            launch.file_option("--system-prompt-file", site.scratch, text.as_str());
        }
        let appended = [options.append_system_prompt.as_deref().unwrap_or_default(), &instructions].concat();
        if options.history != History::New && (options.system_prompt.is_some() || !appended.is_empty()) {
            // Claude would otherwise send the system prompt that the conversation began with.
            launch.args(["--system-prompt-snapshot", "off"]);
        }
        if !appended.is_empty() {
            launch.file_option("--append-system-prompt-file", site.scratch, appended);
        }
        mcp::add_servers(launch, options, site)
    }
}

/// The id is always settled here, so that `ready` can state it and the transcript can be found.
fn conversation(
    options: &Options,
    site: &Site<'_>,
    profile: &Profile,
    launch: &mut Launch,
) -> Result<Conversation, Fault> {
    if options.session_id.is_some() && options.history != History::New && !options.fork {
        return Err(refusal("`session_id` names a new session, so with `resume` or `resume_latest` it needs `fork`"));
    }
    let base = match &options.history {
        History::New => None,
        History::Resume(id) => Some(id.clone()),
        History::Latest
            if options.extra_args.iter().any(|arg| arg == "-w" || arg.to_string_lossy().starts_with("--worktree")) =>
        {
            return Err(refusal(
                "`resume_latest` does not look in the conversations of Claude's --worktree; resume one by its id",
            ));
        }
        History::Latest => profile.latest_session(site.cwd),
    };
    let history = base.as_ref().and_then(|id| profile.existing_transcript(id));
    // A session with a schedule is never parked, so a woken one is spared the read.
    let file = history.as_ref().filter(|_| !site.is_woken).and_then(|file| fence::open(file).ok());
    let schedule = file
        .map(|file| Schedule::inherited(BufReader::with_capacity(1 << 18, file), jiff::Timestamp::now()))
        .unwrap_or_default();
    Ok(match base {
        Some(id) if !options.fork => {
            launch.args(["--resume", &id]);
            let transcript = history.unwrap_or_else(|| profile.new_transcript(&id));
            let todo_list = TodoList::saved_in(&profile.todo_folder(&id));
            Conversation { id, is_resumed: true, transcript, schedule, todo_list }
        }
        base => {
            let id = options.session_id.clone().unwrap_or_else(|| uuid::Uuid::new_v4().to_string());
            launch.args(base.iter().flat_map(|base| ["--resume", base, "--fork-session"])).args(["--session-id", &id]);
            Conversation {
                transcript: profile.new_transcript(&id),
                id,
                is_resumed: false,
                schedule,
                todo_list: TodoList::default(),
            }
        }
    })
}

/// Why Claude exited before it was ready, from what it printed, with the cure.
pub(super) fn startup_failure(exit: &Exit, said: &str) -> Fault {
    const UNKNOWN_CONVERSATION: &str = "No conversation found";
    const CURES: [(&str, &str); 5] = [
        ("root/sudo", "run as another user, set IS_SANDBOX=1 if this is a sandbox, or do not bypass permissions"),
        (UNKNOWN_CONVERSATION, "check the session id, or start a new session"),
        ("already in use", "choose another session id, or resume that one"),
        ("unknown option", "check the arguments, or update Claude Code, which may be too old to know that option"),
        ("--json-schema", "write the schema in JSON Schema draft 7"),
    ];
    let cure = CURES.iter().find(|(sign, _)| said.contains(sign));
    let cure = cure.map_or("run it by hand in this folder to see why", |(_, cure)| cure);
    let code = if said.contains("--json-schema") {
        ErrorCode::BadOptions
    } else if said.contains(UNKNOWN_CONVERSATION) {
        ErrorCode::UnknownConversation
    } else {
        ErrorCode::Startup
    };
    let said = if said.is_empty() { String::new() } else { format!(" with \"{said}\"") };
    Fault::new(code, format!("claude exited during start-up ({}){said}; {cure}", exit.status))
}
