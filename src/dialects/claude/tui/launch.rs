//! The command line and settings that make the TUI drivable, without saving anything.

use std::{fs, time::Duration};

use serde_json::{Map, Value, json};

use super::{Setup, Tui, hooks::WORKTREE_TOOLS, keybindings, screen};
use crate::{
    dialects::{
        Connection, Options, Plan, Site,
        claude::{
            Claude,
            launch::{CommonLaunch, NO_HISTORY, refusal},
            requests::QUESTION_TOOL,
            settings::Layers,
        },
    },
    messages::Fault,
};

/// Our own deadline must come first, since a hook that times out leaves its dialog open.
const HOOK_SLACK: Duration = Duration::from_secs(120);

pub(in crate::dialects::claude) fn plan(claude: &Claude, options: &Options, site: &Site<'_>) -> Result<Plan, Fault> {
    let mut common = CommonLaunch::new(claude, options, site)?;
    common.add_subfolder_hook(site);
    let hooks_are_off = common.what_drops_customisations().map(str::to_owned);
    if let Some(cause) = hooks_are_off.or_else(|| common.layers.what_disables_hooks()).filter(|_| options.takes_input) {
        return Err(refusal(format!("questions and approvals need hooks, which {cause} turns off")));
    }
    if common.is_on(NO_HISTORY) {
        let message =
            format!("the TUI is followed by its transcript, which {NO_HISTORY} in Claude's settings turns off");
        return Err(refusal(message + "; use headless Claude"));
    }
    keybindings::check(&common.profile.keybindings())?;
    leave_out_scheduled_tasks(&mut common)?;
    let CommonLaunch { launch, settings, conversation, layers, .. } = &mut common;
    launch.connection = Connection::Terminal { rows: screen::ROWS.get(), cols: screen::COLUMNS.get() };
    launch.calls_back = true;
    launch
        .env
        .set("VISUAL", &site.helpers.editor)
        .set("TERM", "xterm-256color")
        // Skips the trust dialog, whose answer would be saved.
        .set("CLAUDE_CODE_SANDBOXED", "1")
        .remove("COLUMNS")
        .remove("LINES");

    if site.credential.is_some() {
        // A private home has never seen the first-run dialogs, and this skips them.
        launch.env.set("IS_DEMO", "1");
    }
    if !options.subagents.is_empty() {
        launch.args(["--agents", &json!(options.subagents).to_string()]);
    }
    if !conversation.is_resumed {
        // Until a session has a name, every prompt also costs a request for a title. A caller's own comes later, and wins.
        launch.args(["--name", &format!("turnwise-{:.8}", conversation.id)]);
    }
    add_settings(settings, site, layers)?;
    add_hooks(settings, options, site, layers)?;

    let launch = common.finish(site);
    let tools = common.take_tools(site);
    let CommonLaunch { profile, conversation, sources, .. } = common;
    let history_size = fs::metadata(&conversation.transcript).map_or(0, |file| file.len());
    let setup = Setup {
        session_id: conversation.id,
        transcript: conversation.transcript,
        history_size,
        profile,
        launched: jiff::Timestamp::now(),
        project_trusted: sources.project_trusted(),
        takes_input: options.takes_input,
        deltas: options.deltas,
        timeouts: options.timeouts,
    };
    Ok(Plan { launch, dialect: Box::new(Tui::new(setup, conversation.schedule, tools)) })
}

/// The TUI runs the prompts that a folder has scheduled, whichever sources of settings it loads.
fn leave_out_scheduled_tasks(common: &mut CommonLaunch) -> Result<(), Fault> {
    if common.sources.is_trusted {
        return Ok(());
    }
    let folder = &common.sources.folder;
    let mut files = folder.down_from_root().into_iter().map(|above| above.join(".claude/scheduled_tasks.json"));
    if let Some(file) = files.find(|file| file.exists()) {
        common.left_out.add(format!("{} and every other scheduled prompt", folder.name(&file)));
        object(&mut common.settings, "env")?.insert("CLAUDE_CODE_DISABLE_CRON".to_owned(), json!("1"));
    }
    Ok(())
}

fn add_settings(settings: &mut Map<String, Value>, site: &Site<'_>, layers: &Layers) -> Result<(), Fault> {
    settings.entry("skipDangerousModePermissionPrompt").or_insert(json!(true));
    // In vim mode the first Esc would only leave insert mode.
    settings.insert("editorMode".to_owned(), json!("normal"));
    // The `env` of any settings file beats the process's own, and these beat every file.
    let variables = object(settings, "env")?;
    variables.insert("VISUAL".to_owned(), json!(site.helpers.editor));
    // A suggestion costs a model request, and sits in the composer like a restored prompt.
    variables.insert("CLAUDE_CODE_ENABLE_PROMPT_SUGGESTION".to_owned(), json!("false"));
    // It would also turn off the state reports.
    variables.insert("CLAUDE_CODE_DISABLE_TERMINAL_TITLE".to_owned(), json!(""));
    // Claude would take a failed prompt up again when the limit resets, long after its turn has ended.
    settings.entry("autoContinueAtUsageLimit").or_insert(json!(false));
    if layers.value("/permissions/defaultMode").is_some() {
        // Claude offers in a dialog to replace a saved default with auto mode, but not one that it is given here.
        let mode = layers.strict_default_mode().unwrap_or("default");
        object(settings, "permissions")?.entry("defaultMode").or_insert(json!(mode));
    }
    Ok(())
}

fn add_hooks(
    settings: &mut Map<String, Value>,
    options: &Options,
    site: &Site<'_>,
    layers: &Layers,
) -> Result<(), Fault> {
    let timeout = options.timeouts.input.saturating_add(HOOK_SLACK).as_secs();
    let awaited = json!({ "type": "command", "command": site.helpers.hook, "timeout": timeout });
    let hooks = object(settings, "hooks")?;
    let mut add = |event: &str, matcher: &str, hook: &Value| {
        let groups = hooks.entry(event).or_insert(json!([])).as_array_mut();
        let groups = groups.ok_or_else(|| refusal(format!("`hooks.{event}` in the settings must be an array")))?;
        groups.push(json!({ "matcher": matcher, "hooks": [hook] }));
        Ok::<(), Fault>(())
    };
    add("SessionStart", "", &awaited)?;
    add("UserPromptSubmit", "", &awaited)?;
    add("PreCompact", "manual", &awaited)?;
    add("SubagentStart", "", &awaited)?;
    add("PreToolUse", QUESTION_TOOL, &awaited)?;
    add("PostToolUse", &WORKTREE_TOOLS.join("|"), &awaited)?;
    add("PermissionRequest", "", &awaited)?;
    add("StopFailure", "", &awaited)?;
    if options.deltas {
        add("MessageDisplay", "", &awaited)?;
    }
    if options.takes_input && (!options.bypass_permissions || layers.forbid_bypassing()) {
        // They tell that a subagent's call has run, if another hook has allowed it. Claude does not wait for them.
        // Their command differs from the others', since Claude runs only one of two that are the same.
        let unawaited = json!({ "type": "command", "command": format!("exec {}", site.helpers.hook), "async": true });
        add("PostToolUse", "", &unawaited)?;
        add("PostToolUseFailure", "", &unawaited)?;
    }
    Ok(())
}

fn object<'a>(settings: &'a mut Map<String, Value>, name: &str) -> Result<&'a mut Map<String, Value>, Fault> {
    let object = settings.entry(name).or_insert(json!({})).as_object_mut();
    object.ok_or_else(|| refusal(format!("`{name}` in the settings must be an object")))
}
