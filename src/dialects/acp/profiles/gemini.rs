//! Gemini CLI. It can be told to distrust a folder, but then drops its instructions and every MCP server.

use std::{
    fs,
    path::{Path, PathBuf},
};

use super::slug;
use crate::{
    dialects::{
        ConversationFiles,
        acp::{
            profile::{Preparation, Profile, ToolNames, UsageReport, slash_command},
            settings,
            task_list::TaskSource,
            untrusted::active_files,
        },
        folder::{HOW_TO_TRUST, read_text},
    },
    messages::{ErrorCode, Fault, Feature},
};

pub(in crate::dialects::acp) const GEMINI: Profile = Profile {
    name: "gemini",
    args: &["--acp"],
    install_hint: "install it with `npm install -g @google/gemini-cli`, or give the path of its binary",
    login_hint: "run `gemini` and sign in, or set GEMINI_API_KEY",
    features: &[Feature::Store, Feature::BlockReports],
    asking_modes: &["default", "plan"],
    bypass_modes: &["yolo"],
    instruction_files: &["GEMINI.md"],
    interpreted_part,
    tool_names: ToolNames::IdPrefix,
    host_tool_prefix: "mcp_host_",
    usage: UsageReport::Turn,
    tasks: TaskSource::Processes { mark: "_bgpids_file=" },
    home: |env| Some(env.path("GEMINI_CLI_HOME").or_else(|| env.path("HOME"))?.join(".gemini")),
    conversation_files,
    prepare,
    ..Profile::GENERIC
};

/// Gemini takes these even from the `.env` of a folder that it distrusts, unless they are set already.
const ACCOUNT_VARIABLES: [&str; 4] =
    ["GEMINI_API_KEY", "GOOGLE_API_KEY", "GOOGLE_CLOUD_PROJECT", "GOOGLE_CLOUD_LOCATION"];

/// A command may begin with a dollar sign too, and blanks may follow the sign.
fn interpreted_part(prompt: &str) -> Option<&str> {
    let is_command = |word: &&str| word.strip_prefix('$').is_some_and(|name| name.chars().all(char::is_lowercase));
    slash_command(prompt).or_else(|| prompt.split_whitespace().next().filter(is_command))
}

fn prepare(plan: &mut Preparation<'_>) -> Result<(), Fault> {
    plan.pass_model_as_argument();
    // Nobody can type into Gemini's terminal, and it would report the screen in place of the output and the exit code.
    plan.launch.env.set("GEMINI_PTY_INFO", "child_process");
    let files = match plan.is_trusted() {
        true => Vec::new(),
        false => active_files(&[".gemini", ".env"], &plan.folder, &plan.site.env),
    };
    // A folder with nothing to load is called trusted, so that its instructions and the MCP servers arrive.
    plan.launch.env.set("GEMINI_CLI_TRUST_WORKSPACE", files.is_empty().to_string());
    let Some(first) = files.first() else {
        return Ok(());
    };
    refuse_servers(plan, first)?;
    plan.left_out.add("the project's GEMINI.md and all MCP servers, which Gemini drops with the rest".to_owned());
    for file in &files {
        plan.left_out.add(plan.folder.name(file));
    }
    if files.iter().any(|file| file.ends_with(".env")) {
        for name in ACCOUNT_VARIABLES.into_iter().filter(|name| plan.site.env.get(name).is_none()) {
            plan.launch.env.set(name, "");
        }
    }
    Ok(())
}

fn refuse_servers(plan: &Preparation<'_>, file: &Path) -> Result<(), Fault> {
    if plan.setup.servers.is_empty() {
        return Ok(());
    }
    let message = format!(
        "this folder is not trusted, and gemini skips {} only if it also drops MCP servers (`mcp_server`) and the \
         host's tools (`tool`). If you trust the folder, say so with {HOW_TO_TRUST}",
        file.display()
    );
    Err(Fault::new(ErrorCode::Unsupported, message))
}

/// A conversation's file is named for the time of its start and the first characters of its id.
fn conversation_files(home: &Path, cwd: &Path, id: &str) -> ConversationFiles {
    let folder = project_folder(home, cwd).join("chats");
    let ending = format!("-{}.jsonl", id.get(..8).unwrap_or(id));
    let names = fs::read_dir(&folder).into_iter().flatten().flatten().map(|file| file.file_name());
    let mut entries = Vec::from_iter(names.filter(|name| name.to_string_lossy().ends_with(&ending)).map(PathBuf::from));
    entries.push(id.into());
    ConversationFiles::new(folder, entries)
}

/// The folder that Gemini has given this project, or else the one that it will give it.
fn project_folder(home: &Path, cwd: &Path) -> PathBuf {
    let registry = settings::read(&home.join("projects.json")).unwrap_or_default();
    let projects = registry["projects"].as_object().cloned().unwrap_or_default();
    let folder = |name: &str| home.join("tmp").join(name);
    if let Some(name) = projects.get(&*cwd.to_string_lossy()).and_then(|name| name.as_str()) {
        return folder(name);
    }
    let is_anothers = |name: &str| {
        let owner = read_text(&folder(name).join(".project_root"));
        projects.values().any(|taken| taken == name) || owner.is_some_and(|owner| Path::new(owner.trim()) != cwd)
    };
    let plain = Some(slug(cwd, "")).filter(|slug| !slug.is_empty()).unwrap_or_else(|| "project".to_owned());
    let mut name = plain.clone();
    let mut number = 0;
    while is_anothers(&name) {
        number += 1;
        name = format!("{plain}-{number}");
    }
    folder(&name)
}
