//! Kimi Code. In a git repository it edits without asking, and it does not say when a turn of its own has ended.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
};

use memchr::{memchr, memmem, memrchr};
use serde::Deserialize;
use serde_json::Value;
use sha2::{Digest, Sha256};

use super::slug;
use crate::{
    dialects::{
        ConversationFiles,
        acp::{
            profile::{Log, LogEntry, Preparation, Profile, ToolNames, WokenTurns, home_folder},
            task_list::{TaskList, TaskReport, TaskResult, TaskSource},
        },
        folder::read_text,
    },
    env::Environment,
    messages::{Fault, Feature, Notice, NoticeKind, Observation, TaskId, TaskKind, TaskRef, TaskStart},
};

pub(in crate::dialects::acp) const KIMI: Profile = Profile {
    name: "kimi",
    args: &["acp"],
    install_hint: "install it with `npm install -g @moonshot-ai/kimi-code`, or give the path of its binary",
    login_hint: "run `kimi login`",
    features: &[Feature::Fork, Feature::Store],
    asking_modes: &["default", "plan"],
    bypass_modes: &["auto"],
    always_loads: &[".kimi-code/local.toml", ".kimi-code/mcp.json", ".mcp.json"],
    instruction_files: &["AGENTS.md", "agents.md", ".kimi-code/AGENTS.md"],
    tool_names: ToolNames::FirstTitle,
    tasks: TaskSource::Log { read: read_tasks },
    woken_turns: WokenTurns::Logged,
    may_drop_images: true,
    reports_context_late: true,
    remark_prefixes: &["\n\nModel request failed; retrying"],
    log: Some(Log { file: "agents/main/wire.jsonl", read_line }),
    home,
    conversation_files,
    prepare,
    ..Profile::GENERIC
};

const EDIT_TOOLS: [&str; 2] = ["Write", "Edit"];
const TRUST: &str = "KIMI_CODE_TRUST_WORKSPACE";
const DISABLED_TOOLS: &str = "KIMI_CODE_TOOLS_DISABLED";

fn home(env: &Environment) -> Option<PathBuf> {
    home_folder(env, "KIMI_CODE_HOME", ".kimi-code")
}

fn prepare(plan: &mut Preparation<'_>) -> Result<(), Fault> {
    match plan.is_trusted() {
        true => plan.launch.env.set(TRUST, "1"),
        false => plan.launch.env.remove(TRUST),
    };
    let mode = plan.options.permission_mode.as_deref();
    let may_edit_unasked = plan.options.bypass_permissions || matches!(mode, Some("yolo" | "auto"));
    if !may_edit_unasked && plan.site.cwd.ancestors().any(|folder| folder.join(".git").exists()) {
        disable_unasked_edits(plan);
    }
    Ok(())
}

/// Only a rule in the user's own settings makes Kimi ask, and we never write those.
fn disable_unasked_edits(plan: &mut Preparation<'_>) {
    let file = home(&plan.site.env).unwrap_or_default().join("config.toml");
    let settings: Value = read_text(&file).and_then(|text| toml::from_str(&text).ok()).unwrap_or_default();
    let rules = settings["permission"]["rules"].as_array().map_or(&[][..], Vec::as_slice);
    let unasked = Vec::from_iter(EDIT_TOOLS.into_iter().filter(|tool| rules.iter().all(|it| it["pattern"] != *tool)));
    if unasked.is_empty() {
        return;
    }
    // The variable takes the place of the user's own list.
    let mut disabled = match plan.site.env.get(DISABLED_TOOLS).and_then(|list| list.to_str()) {
        Some(list) => vec![list],
        None => settings["tools"]["disabled"].as_array().into_iter().flatten().filter_map(Value::as_str).collect(),
    };
    disabled.extend(&unasked);
    plan.launch.env.set(DISABLED_TOOLS, disabled.join(","));
    let text = format!(
        "in a git repository kimi would use {} without asking, so it has to edit through commands, which it asks \
         about. To get each tool back, add `[[permission.rules]]` with `decision = \"ask\"` and the tool's name as \
         `pattern` to {}",
        unasked.join(" and "),
        file.display()
    );
    plan.launch.findings.push(Observation::Notice(Notice::new(NoticeKind::Warning, text)));
}

fn read_line(line: &Value) -> Option<LogEntry> {
    match (line["type"].as_str()?, line["reason"].as_str()) {
        ("turn.prompt" | "turn.started" | "context.append_loop_event", _) => Some(LogEntry::Began),
        ("turn.ended", Some("completed")) => Some(LogEntry::Completed),
        ("turn.ended", Some("cancelled")) => Some(LogEntry::Cancelled),
        ("turn.ended", reason) => {
            Some(LogEntry::Failed(line["error"]["message"].as_str().or(reason).unwrap_or_default().to_owned()))
        }
        _ => None,
    }
}

/// The parts of a line of the log that tell of tasks.
#[derive(Deserialize)]
struct TaskLine {
    #[serde(rename = "type")]
    kind: String,
    info: Option<Task>,
    origin: Option<Origin>,
    message: Option<Message>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Task {
    task_id: String,
    parent_tool_call_id: String,
    kind: String,
    status: String,
    description: Option<String>,
    command: Option<String>,
    exit_code: Option<i32>,
}

#[derive(Deserialize)]
struct Message {
    origin: Option<Origin>,
}

/// Where a prompt or a message comes from. The news of a task's end names that task.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Origin {
    task_id: Option<String>,
}

/// The lines that may tell of a task or a turn. The log is long and is looked at often, so no other line is parsed.
fn lines_about_tasks(log: &[u8]) -> impl Iterator<Item = &[u8]> {
    let marks = [&b"\"task"[..], b"\"turn."].into_iter().flat_map(|mark| memmem::find_iter(log, mark));
    let starts = BTreeSet::from_iter(marks.map(|at| memrchr(b'\n', &log[..at]).map_or(0, |end| end + 1)));
    starts.into_iter().map(|start| &log[start..]).map(|rest| &rest[..memchr(b'\n', rest).unwrap_or(rest.len())])
}

fn read_tasks(log: &[u8]) -> TaskList {
    let mut tasks = BTreeMap::new();
    let mut is_awake = false;
    let mut is_behind = true;
    for line in lines_about_tasks(log).filter_map(|line| serde_json::from_slice::<TaskLine>(line).ok()) {
        let origin = line.origin.or_else(|| line.message?.origin);
        let announced_task = origin.and_then(|origin| origin.task_id);
        match (line.kind.as_str(), line.info) {
            ("task.started" | "task.terminated", Some(task)) => _ = tasks.insert(task.task_id.clone(), report(task)),
            ("turn.prompt", _) => (is_awake, is_behind) = (announced_task.is_some(), announced_task.is_none()),
            ("turn.ended", _) => (is_awake, is_behind) = (false, false),
            _ => {}
        }
        if let Some(result) = announced_task.and_then(|id| tasks.get_mut(&id)?.result.as_mut()) {
            result.wakes = false;
        }
    }
    TaskList { tasks: tasks.into_values().collect(), is_complete: false, is_awake, is_behind }
}

fn report(task: Task) -> TaskReport {
    let kind = match task.kind.as_str() {
        "process" => TaskKind::Shell,
        "agent" => TaskKind::Agent,
        _ => TaskKind::Unknown,
    };
    let id = TaskId(task.parent_tool_call_id.clone());
    let start = TaskStart { summary: task.description, ..TaskStart::new(TaskRef { id, kind }) };
    let result = TaskResult::of(&task.status, task.exit_code);
    TaskReport { start: start.with_command(task.command), call_id: Some(task.parent_tool_call_id), result }
}

fn conversation_files(home: &Path, cwd: &Path, id: &str) -> ConversationFiles {
    const LONGEST_NAME: usize = 40;
    let name = String::from_iter(slug(cwd, "._-").trim_matches('-').chars().take(LONGEST_NAME));
    let name = Some(name.trim_matches('-')).filter(|name| !name.is_empty()).unwrap_or("workspace");
    let digest = Sha256::digest(cwd.to_string_lossy().trim_end_matches('/'));
    let digest = String::from_iter(digest.iter().take(6).map(|byte| format!("{byte:02x}")));
    let folder = home.join("sessions").join(format!("wd_{name}_{digest}")).join(id);
    ConversationFiles::new(folder, ["state.json", "agents"].map(PathBuf::from).into())
}
