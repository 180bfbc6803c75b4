//! The command line and settings that make the TUI drivable, without saving anything.

use std::{fs, time::Duration};

use serde_json::{Map, Value, json};

use super::{Setup, Tui, screen};
use crate::{
    dialects::{
        Connection, Options, Plan, Site,
        claude::{
            launch::{common, refusal},
            profile::Profile,
            requests::QUESTION_TOOL,
        },
    },
    messages::Fault,
};

/// Our own deadline must come first, since a hook that times out leaves its dialog open.
const HOOK_SLACK: Duration = Duration::from_secs(120);

pub(in crate::dialects::claude) fn plan(options: &Options, site: Site<'_>) -> Result<Plan, Fault> {
    let profile = Profile::locate(&site.env, site.cwd);
    let (mut launch, conversation) = common(options, &site, &profile)?;
    launch.connection = Connection::Terminal { rows: screen::ROWS.get(), cols: screen::COLUMNS.get() };
    launch.calls_back = true;
    launch
        .env
        .set("VISUAL", &site.helpers.editor)
        .set("TERM", "xterm-256color")
        // Skips the trust dialog, whose answer would be saved.
        .set("CLAUDE_CODE_SANDBOXED", "1")
        // A suggestion costs a model request, and sits in the composer like a restored prompt.
        .set("CLAUDE_CODE_ENABLE_PROMPT_SUGGESTION", "false")
        // It would also turn off the state reports.
        .remove("CLAUDE_CODE_DISABLE_TERMINAL_TITLE")
        .remove("COLUMNS")
        .remove("LINES");

    let project_trusted = options.bypass_permissions;
    if !project_trusted {
        launch.args(["--setting-sources", "user"]);
    }
    if !conversation.is_resumed {
        // Until a session has a name, every prompt also costs a request for a title. A caller's own comes later, and wins.
        launch.args(["--name", &format!("turnwise-{:.8}", conversation.id)]);
    }
    let settings = settings(options, &site, project_trusted)?;
    let settings = launch.file(site.scratch, "settings.json", Value::Object(settings).to_string());
    launch.args(["--settings"]).args([settings]).args(&options.extra_args);

    let known_size = fs::metadata(&conversation.transcript).map_or(0, |file| file.len());
    let setup = Setup {
        session_id: conversation.id,
        transcript: (conversation.transcript, known_size),
        profile,
        launched: jiff::Timestamp::now(),
        project_trusted,
        timeouts: options.timeouts,
    };
    Ok(Plan { launch, dialect: Box::new(Tui::new(setup)) })
}

/// The caller's settings with ours added. A second `--settings` would replace the first.
fn settings(options: &Options, site: &Site<'_>, project_trusted: bool) -> Result<Map<String, Value>, Fault> {
    let mut settings = options.settings.clone();
    settings.entry("skipDangerousModePermissionPrompt").or_insert(json!(true));
    if project_trusted {
        settings.entry("enableAllProjectMcpServers").or_insert(json!(true));
    }
    // The `env` of any settings file beats the process's own, and these beat every file.
    object(&mut settings, "env")?.insert("VISUAL".to_owned(), json!(site.helpers.editor));

    let timeout = options.timeouts.input.saturating_add(HOOK_SLACK).as_secs();
    let command = json!([{ "type": "command", "command": site.helpers.hook, "timeout": timeout }]);
    let hooks = object(&mut settings, "hooks")?;
    for (event, matcher) in
        [("UserPromptSubmit", ""), ("PreCompact", "manual"), ("PreToolUse", QUESTION_TOOL), ("PermissionRequest", "")]
    {
        let groups = hooks.entry(event).or_insert(json!([])).as_array_mut();
        let groups = groups.ok_or_else(|| refusal(format!("`hooks.{event}` in the settings must be an array")))?;
        groups.push(json!({ "matcher": matcher, "hooks": command }));
    }
    Ok(settings)
}

fn object<'a>(settings: &'a mut Map<String, Value>, name: &str) -> Result<&'a mut Map<String, Value>, Fault> {
    let object = settings.entry(name).or_insert(json!({})).as_object_mut();
    object.ok_or_else(|| refusal(format!("`{name}` in the settings must be an object")))
}
