//! Qwen Code. By itself it edits without asking, and trusts every folder.

use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    dialects::{
        ConversationFiles,
        acp::{
            profile::{Preparation, Profile, ToolNames, UsageReport, WokenTurns, home_folder, slash_command},
            settings,
            task_list::{TaskList, TaskReport, TaskResult, TaskSource},
        },
    },
    env::Environment,
    messages::{Fault, Feature, TaskId, TaskKind, TaskRef, TaskStart},
};

pub(in crate::dialects::acp) const QWEN: Profile = Profile {
    name: "qwen",
    args: &["--acp"],
    install_hint: "install it with `npm install -g @qwen-code/qwen-code`, or give the path of its binary",
    login_hint: "run `qwen` and sign in with `/auth`",
    features: &[Feature::Store],
    asking_modes: &["default", "plan"],
    bypass_modes: &["yolo"],
    always_loads: &[".qwen", ".agents/skills", ".mcp.json", ".env"],
    instruction_files: &["QWEN.md", "AGENTS.md", ".qwen/QWEN.local.md"],
    interpreted_part: |prompt| slash_command(prompt).or_else(|| prompt.split_whitespace().find(|it| is_mention(it))),
    tool_names: ToolNames::Meta,
    usage: UsageReport::EachRequest,
    tasks: TaskSource::Method { name: "qwen/status/session/tasks", read: read_tasks },
    woken_turns: WokenTurns::Bracketed { start: "_qwencode/start_turn", end: "_qwencode/end_turn" },
    may_drop_images: true,
    home: |env| env.path("QWEN_RUNTIME_DIR").or_else(|| home_folder(env, "QWEN_HOME", ".qwen")),
    conversation_files,
    prepare,
    ..Profile::GENERIC
};

/// Names the file whose settings hold unless the user's say otherwise.
const DEFAULTS: &str = "QWEN_CODE_SYSTEM_DEFAULTS_PATH";

fn prepare(plan: &mut Preparation<'_>) -> Result<(), Fault> {
    plan.pass_model_as_argument();
    let machines = machines_defaults(&plan.site.env);
    let mut defaults = settings::read(&machines).filter(Value::is_object).unwrap_or_else(|| json!({}));
    // After a turn, Qwen would write skills into the project unasked, and have the model suggest a prompt to nobody.
    for (section, switch) in [("memory", "enableAutoSkill"), ("ui", "enableFollowupSuggestions")] {
        if defaults[section].is_null() || defaults[section].is_object() {
            defaults[section][switch] = false.into();
        }
    }
    let file = plan.launch.file(plan.site.scratch, "defaults.json", defaults.to_string());
    plan.launch.env.set(DEFAULTS, file);
    Ok(())
}

fn machines_defaults(env: &Environment) -> PathBuf {
    let folder = if cfg!(target_os = "macos") { "/Library/Application Support/QwenCode" } else { "/etc/qwen-code" };
    let settings =
        env.path("QWEN_CODE_SYSTEM_SETTINGS_PATH").unwrap_or_else(|| Path::new(folder).join("settings.json"));
    env.path(DEFAULTS).unwrap_or_else(|| settings.with_file_name("system-defaults.json"))
}

/// Qwen attaches an extension, an MCP server, or an image that is named by its absolute path.
fn is_mention(word: &str) -> bool {
    let word = word.to_lowercase();
    let names_image = [".png", ".jpg", ".jpeg", ".gif", ".webp", ".bmp", ".svg"].iter().any(|it| word.contains(it));
    word.contains("@ext:") || word.contains("@mcp:") || (word.contains("@/") && names_image)
}

#[derive(Deserialize)]
struct Tasks {
    tasks: Vec<Task>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Task {
    id: TaskId,
    kind: TaskKind,
    status: String,
    description: Option<String>,
    command: Option<String>,
    exit_code: Option<i32>,
    /// Only a subagent has these two.
    is_backgrounded: Option<bool>,
    tool_use_id: Option<String>,
}

fn read_tasks(answer: &[u8]) -> Option<TaskList> {
    let Tasks { tasks } = serde_json::from_slice(answer).ok()?;
    let report = |task: Task| {
        let result = TaskResult::of(&task.status, task.exit_code);
        let start = TaskStart::new(TaskRef { id: task.id, kind: task.kind }).with_command(task.command);
        // A resumed conversation brings its old subagents along, but none of those is running.
        let call_id = task.tool_use_id.filter(|_| result.is_some());
        TaskReport { start: TaskStart { summary: task.description, ..start }, call_id, result }
    };
    let tasks = tasks.into_iter().filter(|task| task.is_backgrounded != Some(false)).map(report).collect();
    Some(TaskList { tasks, is_complete: true, ..TaskList::default() })
}

fn conversation_files(home: &Path, cwd: &Path, id: &str) -> ConversationFiles {
    // Qwen counts in UTF-16, so an emoji becomes two dashes.
    let plain = |unit| char::from_u32(u32::from(unit)).filter(char::is_ascii_alphanumeric).unwrap_or('-');
    let project = String::from_iter(cwd.to_string_lossy().encode_utf16().map(plain));
    ConversationFiles::new(home.join("projects").join(project).join("chats"), vec![format!("{id}.jsonl").into()])
}
