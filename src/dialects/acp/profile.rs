//! What is particular to one agent, where the protocol leaves a choice or the agent departs from it.

use std::path::{Path, PathBuf};

use super::{client::Setup, task_list::TaskSource};
use crate::{
    dialects::{
        ConversationFiles, Launch, Options, Site, Trust,
        folder::{Folder, LeftOut},
    },
    env::Environment,
    messages::{ErrorCode, Fault, Feature},
};

pub(super) struct Profile {
    /// The name of the agent, and of its program.
    pub(super) name: &'static str,
    pub(super) args: &'static [&'static str],
    pub(super) install_hint: &'static str,
    pub(super) login_hint: &'static str,
    /// What it has beyond the features of every agent.
    pub(super) features: &'static [Feature],

    /// The modes in which it asks before it writes or runs. A session that opens in another is put in the first.
    pub(super) asking_modes: &'static [&'static str],
    /// The modes in which it asks about nothing.
    pub(super) bypass_modes: &'static [&'static str],
    /// The files and folders of a project that can run code or loosen a rule, and that it cannot be told to skip.
    pub(super) always_loads: &'static [&'static str],
    /// The instruction files that it reads from a project.
    pub(super) instruction_files: &'static [&'static str],
    /// The part of a prompt that it would not take as plain text.
    pub(super) interpreted_part: fn(&str) -> Option<&str>,

    pub(super) tool_names: ToolNames,
    /// What stands before the name of one of the host's tools, in the name that the agent gives it.
    pub(super) host_tool_prefix: &'static str,
    pub(super) usage: UsageReport,
    pub(super) tasks: TaskSource,
    pub(super) woken_turns: WokenTurns,
    /// Whether it leaves out an image without a word, for a model that it does not know to take images.
    pub(super) may_drop_images: bool,
    /// Whether its reading of the context comes after the reply, and so would be taken for the next turn's.
    pub(super) reports_context_late: bool,
    /// How its own remarks begin, which it sends as if the model had written them.
    pub(super) remark_prefixes: &'static [&'static str],
    /// Its own record of a conversation, which tells what the protocol does not.
    pub(super) log: Option<Log>,

    /// The folder in which it keeps its conversations.
    pub(super) home: fn(&Environment) -> Option<PathBuf>,
    pub(super) conversation_files: fn(home: &Path, cwd: &Path, id: &str) -> ConversationFiles,
    /// Adds its own arguments and variables, or refuses what it cannot honour.
    pub(super) prepare: fn(&mut Preparation<'_>) -> Result<(), Fault>,
}

/// Where an agent that does not send a tool's `name` has it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum ToolNames {
    /// Nowhere, so the kind stands in for it.
    Untold,
    /// In the title of the first report, which does not have the whole input yet.
    FirstTitle,
    /// In a title of one word, unless that is a part of the input. The model's description of a call is its title.
    PlainTitle,
    /// In the call's id, before two underscores.
    IdPrefix,
    /// In `_meta.toolName`.
    Meta,
}

/// What an agent's count of tokens covers.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum UsageReport {
    /// There is none, or nobody knows.
    Unknown,
    /// The prompt's reply counts the whole turn.
    Turn,
    /// The reply counts only the last request to the model.
    LastRequest,
    /// The reply counts all turns so far.
    RunningTotal,
    /// An empty chunk counts each request.
    EachRequest,
}

/// How an agent shows a turn that it begins by itself.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum WokenTurns {
    /// It only sends the turn's updates.
    Unmarked,
    /// It sends a message before the turn and one after.
    Bracketed { start: &'static str, end: &'static str },
    /// It sends the turn's updates, and writes the ending to its [`Log`].
    Logged,
}

#[derive(Clone, Copy)]
pub(super) struct Log {
    /// Its path in the folder of the conversation's files.
    pub(super) file: &'static str,
    /// What one of its lines says of the last turn, if anything.
    pub(super) read_line: fn(&serde_json::Value) -> Option<LogEntry>,
}

#[derive(Debug, PartialEq, Eq)]
pub(super) enum LogEntry {
    Began,
    /// The model wrote this message.
    Said(String),
    Completed,
    Cancelled,
    Failed(String),
}

/// A plan in the making.
pub(super) struct Preparation<'a> {
    pub(super) options: &'a Options,
    pub(super) site: &'a Site<'a>,
    pub(super) folder: Folder,
    pub(super) launch: Launch,
    pub(super) setup: Setup,
    pub(super) left_out: LeftOut,
}

impl Preparation<'_> {
    pub(super) fn is_trusted(&self) -> bool {
        self.options.trust == Trust::Yes
    }

    /// Names the model on the command line, for an agent that would save a choice made through the protocol.
    pub(super) fn pass_model_as_argument(&mut self) {
        if let Some(model) = self.setup.model.take() {
            self.launch.args(["--model", &model]);
            self.setup.model_argument = Some(model);
        }
    }
}

impl Profile {
    /// An agent of which only the protocol is known.
    pub(super) const GENERIC: Self = Self {
        name: "acp",
        args: &[],
        install_hint: "give the path of a program that speaks the Agent Client Protocol",
        login_hint: "sign in with the agent's own command",
        features: &[Feature::Fork],
        asking_modes: &[],
        bypass_modes: &[],
        always_loads: &[],
        instruction_files: &[],
        interpreted_part: slash_command,
        tool_names: ToolNames::Untold,
        host_tool_prefix: "mcp__host__",
        usage: UsageReport::Unknown,
        tasks: TaskSource::Untold,
        woken_turns: WokenTurns::Unmarked,
        may_drop_images: false,
        reports_context_late: false,
        remark_prefixes: &[],
        log: None,
        home: |_| None,
        conversation_files: |home, _, _| ConversationFiles::new(home.to_owned(), Vec::new()),
        prepare: |_| Ok(()),
    };

    /// Refuses a prompt that would not reach the model as it is. The protocol has no way to quote one.
    pub(super) fn check_literal(&self, prompt: &str) -> Result<(), Fault> {
        let Some(part) = (self.interpreted_part)(prompt) else {
            return Ok(());
        };
        let message = format!(
            "{} would take {part:?} in this prompt for a command or a mention. Reword it, or allow that with \
             `interpret_prompts` in the library or `--interpret` on a command line",
            self.name
        );
        Err(Fault::new(ErrorCode::BadPrompt, message))
    }
}

/// JavaScript counts a byte order mark as a blank.
pub(super) fn first_word(prompt: &str) -> Option<&str> {
    prompt.split(|c: char| c.is_whitespace() || c == '\u{feff}').find(|word| !word.is_empty())
}

/// The prompt's first word, if it begins with a slash and is not a longer path.
pub(super) fn slash_command(prompt: &str) -> Option<&str> {
    let word = first_word(prompt)?;
    let name = word.strip_prefix('/')?;
    let is_path = name.contains('/') && !name.contains(':');
    (!is_path).then_some(word)
}

/// The folder that this variable names, or else the one at this path in the user's home.
pub(super) fn home_folder(env: &Environment, variable: &str, default: &str) -> Option<PathBuf> {
    env.path(variable).or_else(|| Some(env.path("HOME")?.join(default)))
}
