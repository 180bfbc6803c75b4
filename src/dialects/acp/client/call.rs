//! One tool call: what its reports say, in the words that are the same for every agent.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::{
    dialects::{
        Effects,
        acp::{
            profile::{Profile, ToolNames},
            protocol::{ContentBlock, ToolCall, ToolCallContent, ToolKind},
        },
        mcp::{HOST_SERVER, plain_name},
        paths::normalised,
    },
    messages::{FileDiff, Observation, ToolAction, ToolResult, ToolSpec, ToolStatus, ToolUse},
};

const PATH_FIELDS: [&str; 5] = ["file_path", "filePath", "filepath", "fileName", "path"];
/// How OpenCode begins the error of a call that a rule has refused.
const OPENCODES_DENIAL: &str = "The user has specified a rule which prevents you";
/// The title under which OpenCode completes the call of a tool that it does not have.
const OPENCODES_UNKNOWN_TOOL: &str = "Invalid Tool";
const SUBAGENT_TOOLS: [&str; 5] = ["task", "agent", "Agent", "AgentSwarm", "invoke_agent"];

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Stage {
    /// Its input may not be whole yet.
    #[default]
    Forming,
    Announced,
    Ended,
}

/// All that the reports of one call have said so far.
#[derive(Default)]
pub(super) struct Call {
    pub(super) id: String,
    name: Option<String>,
    pub(super) title: String,
    pub(super) kind: Option<ToolKind>,
    pub(super) input: Value,
    paths: Vec<String>,
    text: String,
    diffs: Vec<FileDiff>,
    raw_output: Value,
    pub(super) stage: Stage,
    pub(super) was_denied: bool,
    /// The command that it runs, which is kept after its input has been dropped.
    pub(super) command: Option<String>,
    /// Whether its work goes on as a background task.
    pub(super) has_task: bool,
}

/// The text among a report's content.
pub(super) fn text_of(content: Vec<ToolCallContent>) -> String {
    let mut texts = content.into_iter().filter_map(|part| match part {
        ToolCallContent::Content { content: ContentBlock::Text { text } } => Some(text),
        _ => None,
    });
    let first = texts.next().unwrap_or_default();
    texts.fold(first, |all, text| all + "\n" + &text)
}

pub(super) fn has_fields(input: &Value) -> bool {
    input.as_object().is_some_and(|fields| !fields.is_empty())
}

impl Call {
    pub(super) fn new(report: &ToolCall, profile: &Profile) -> Self {
        let name = match profile.tool_names {
            ToolNames::FirstTitle => report.title.clone(),
            ToolNames::IdPrefix => report.tool_call_id.rsplit_once("__").map(|(name, _)| name.to_owned()),
            ToolNames::PlainTitle => {
                let input = report.raw_input.as_ref().map(Value::to_string);
                let is_models_own = |title: &str| input.as_ref().is_none_or(|input| input.contains(title));
                report.title.clone().filter(|title| !title.contains(' ') && !is_models_own(title))
            }
            ToolNames::Meta | ToolNames::Untold => None,
        };
        Self { id: report.tool_call_id.clone(), name, input: json!({}), ..Self::default() }
    }

    pub(super) fn merge(&mut self, report: ToolCall, profile: &Profile) {
        let meta_name = report.meta.as_ref().and_then(|meta| meta["toolName"].as_str());
        let meta_name = meta_name.filter(|_| profile.tool_names == ToolNames::Meta).map(Into::into);
        self.name = report.name.or(meta_name).or(self.name.take());
        self.kind = report.kind.or(self.kind);
        if let Some(title) = report.title {
            self.title = title;
        }
        if let Some(input) = report.raw_input.filter(has_fields) {
            self.input = input;
        }
        if let Some(locations) = report.locations.filter(|locations| !locations.is_empty()) {
            self.paths = locations.into_iter().map(|location| location.path).collect();
        }
        if let Some(output) = report.raw_output {
            self.raw_output = output;
        }
        if let Some(content) = report.content {
            let diffs = Vec::from_iter(content.iter().filter_map(diff_of));
            if !diffs.is_empty() {
                self.diffs = diffs;
            }
            self.text = text_of(content);
        }
    }

    /// Kimi sends the input as text until the call runs.
    pub(super) fn take_input_from_text(&mut self) {
        if !has_fields(&self.input)
            && let Some(input) = serde_json::from_str(&self.text).ok().filter(has_fields)
        {
            self.input = input;
        }
    }

    pub(super) fn has_whole_input(&self) -> bool {
        self.stage != Stage::Forming && has_fields(&self.input)
    }

    /// A call of which the agent tells nothing but its request for permission, as Kimi does with a subagent's.
    pub(super) fn only_asked(mut report: ToolCall, profile: &Profile) -> Self {
        let mut call = Self { stage: Stage::Announced, ..Self::new(&report, profile) };
        match call.name() {
            "Bash" => {
                let command = text_of(report.content.iter().flatten().take(1).cloned().collect());
                report.kind = Some(ToolKind::Execute);
                report.raw_input = Some(json!({ "command": command }));
            }
            "Write" | "Edit" => report.kind = Some(ToolKind::Edit),
            _ => {}
        }
        call.merge(report, profile);
        call
    }

    pub(super) fn name(&self) -> &str {
        self.name.as_deref().unwrap_or_else(|| self.kind.unwrap_or(ToolKind::Other).into())
    }

    /// The id that the model gave it. Kimi puts the number of the turn before that.
    pub(super) fn models_id(&self) -> &str {
        self.id.split_once(':').map_or(&self.id, |(_, id)| id)
    }

    pub(super) fn asks_for_background(&self) -> bool {
        self.input["run_in_background"] == true
    }

    fn absolute_paths(&self, cwd: &Path) -> Vec<PathBuf> {
        let mut paths = Vec::from_iter(self.paths.iter().map(Path::new));
        paths.extend(self.diffs.iter().map(|diff| diff.path.as_path()));
        if paths.is_empty() {
            paths.extend(PATH_FIELDS.iter().find_map(|field| self.input[field].as_str()).map(Path::new));
        }
        let mut absolute = Vec::new();
        for path in paths.into_iter().map(|path| normalised(&cwd.join(path))) {
            if !absolute.contains(&path) {
                absolute.push(path);
            }
        }
        absolute
    }

    pub(super) fn action(&self, context: &Context<'_>) -> ToolAction {
        let field = |name: &str| self.input[name].as_str().map(String::from);
        let paths = || self.absolute_paths(context.cwd);
        let host_tool = self.name.as_deref().and_then(|name| name.strip_prefix(context.profile.host_tool_prefix));
        let is_hosts = host_tool.is_some_and(|name| context.host_tools.iter().any(|tool| tool.name == name));
        match self.kind.unwrap_or(ToolKind::Other) {
            // Agents guess the kind from the name, but a command is never the host's.
            kind if is_hosts && kind != ToolKind::Execute => ToolAction::Host,
            ToolKind::Other if self.input["agent_type"].is_string() => ToolAction::Subagent,
            _ if self.name().starts_with("mcp_") => ToolAction::Mcp,
            kind if kind != ToolKind::Execute && context.is_of_a_server(self.name()) => ToolAction::Mcp,
            _ if SUBAGENT_TOOLS.contains(&self.name()) => ToolAction::Subagent,
            ToolKind::Execute => match field("command") {
                Some(command) => ToolAction::Run { command },
                // Gemini sends no input, and its title is the command. Another agent's title may be the model's own words.
                None if context.profile.tool_names == ToolNames::IdPrefix => {
                    ToolAction::Run { command: self.title.clone() }
                }
                None => ToolAction::Other,
            },
            // Qwen calls the use of a skill a read, though a skill can bring hooks.
            ToolKind::Read if paths().is_empty() => ToolAction::Other,
            ToolKind::Read => ToolAction::Read { paths: paths() },
            ToolKind::Edit | ToolKind::Delete | ToolKind::Move => ToolAction::Write { paths: paths() },
            ToolKind::Search => ToolAction::Search { paths: paths() },
            ToolKind::Fetch => field("url").map_or(ToolAction::Other, |url| ToolAction::Fetch { url }),
            ToolKind::Think | ToolKind::SwitchMode | ToolKind::Other => ToolAction::Other,
        }
    }

    pub(super) fn announce(&mut self, context: &Context<'_>, effects: &mut Effects) {
        if self.stage == Stage::Forming {
            self.stage = Stage::Announced;
            let call = ToolUse::new(&self.id, self.name(), self.input.clone(), self.action(context));
            if let ToolAction::Run { command } = &call.action {
                self.command = Some(command.clone());
            }
            effects.observe(Observation::Content(call.into()));
        }
    }

    fn exit_code(&self) -> Option<i32> {
        let output = &self.raw_output;
        let places = [&output["exitCode"], &output["metadata"]["exit"], &output["contents"][0]["exitCode"]];
        let code = places.into_iter().find_map(Value::as_i64).and_then(|code| code.try_into().ok());
        // Kimi ends the text with the code. Gemini gives it only in place of an output.
        let kimis = || self.text.rsplit_once("Command failed with exit code: ").filter(|_| output.is_string());
        let geminis = || self.text.strip_prefix("Command exited with code: ").filter(|_| output.is_null());
        code.or_else(|| kimis().map(|(_, code)| code).or_else(geminis)?.trim_end_matches('.').parse().ok())
    }

    /// OpenCode calls a command that was killed completed, and gives it no exit code.
    fn was_killed(&self) -> bool {
        self.raw_output["metadata"].get("exit").is_some_and(Value::is_null)
    }

    /// Kimi never ends the call that has put a command in the background, and has the input in place of an output.
    pub(super) fn end_with_turn(&mut self, was_cancelled: bool, context: &Context<'_>, effects: &mut Effects) {
        let goes_on = self.has_task || (self.asks_for_background() && !was_cancelled);
        if goes_on {
            self.text.clear();
        }
        self.end(if goes_on { ToolStatus::Completed } else { ToolStatus::Cancelled }, context, effects);
    }

    pub(super) fn end(&mut self, status: ToolStatus, context: &Context<'_>, effects: &mut Effects) {
        self.announce(context, effects);
        self.stage = Stage::Ended;
        let exit_code = self.exit_code().filter(|_| self.kind == Some(ToolKind::Execute));
        let status = match status {
            _ if self.was_denied => ToolStatus::Denied,
            ToolStatus::Failed if self.text.starts_with(OPENCODES_DENIAL) => ToolStatus::Denied,
            ToolStatus::Completed if self.title == OPENCODES_UNKNOWN_TOOL => ToolStatus::Failed,
            ToolStatus::Completed if self.was_killed() => ToolStatus::Cancelled,
            ToolStatus::Completed if exit_code.is_some_and(|code| code != 0) => ToolStatus::Failed,
            status => status,
        };
        let mut diffs = std::mem::take(&mut self.diffs);
        if diffs.is_empty() && self.kind == Some(ToolKind::Edit) {
            // The file has changed, though the agent does not tell how.
            diffs.extend(self.absolute_paths(context.cwd).into_iter().map(|path| FileDiff::replaced(path, "", "")));
        }
        let mut raw_output = self.raw_output.take();
        let mut text = std::mem::take(&mut self.text);
        // Qwen's text wraps a command's output in a report, and Copilot gives a failure no text.
        let field =
            if raw_output["type"] == "shell_result" { Some("output") } else { text.is_empty().then_some("message") };
        if let Some(Value::String(plain)) = field.and_then(|field| raw_output.get_mut(field)) {
            text = std::mem::take(plain);
        }
        let mut result = ToolResult::new(&self.id, status, text.into());
        result.exit_code = exit_code;
        if status == ToolStatus::Completed {
            result.diffs = diffs;
            for diff in &mut result.diffs {
                diff.path = normalised(&context.cwd.join(&diff.path));
            }
        }
        self.input = Value::Null;
        effects.observe(Observation::Content(result.into()));
    }
}

fn diff_of(part: &ToolCallContent) -> Option<FileDiff> {
    let ToolCallContent::Diff { path, old_text, new_text } = part else {
        return None;
    };
    Some(match old_text.as_deref() {
        None | Some("") => FileDiff::added(path, new_text),
        Some(old_text) => FileDiff::replaced(path, old_text, new_text),
    })
}

/// What it takes to say what a call does.
pub(super) struct Context<'a> {
    pub(super) profile: &'a Profile,
    pub(super) cwd: &'a Path,
    pub(super) host_tools: &'a [ToolSpec],
    pub(super) server_names: &'a [String],
}

impl Context<'_> {
    /// The name of a server's tool is made as that of one of the host's.
    fn is_of_a_server(&self, tool: &str) -> bool {
        let prefix = |server: &String| self.profile.host_tool_prefix.replace(HOST_SERVER, &plain_name(server));
        self.server_names.iter().any(|server| tool.starts_with(&prefix(server)))
    }
}
