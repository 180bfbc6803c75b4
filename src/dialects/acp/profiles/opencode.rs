//! OpenCode. By itself it asks about nothing, and without a login it sends prompts to its maker's hosted model.

use std::path::PathBuf;

use serde_json::{Map, Value, json};

use crate::{
    dialects::acp::{
        client::HostedModels,
        profile::{Preparation, Profile, ToolNames, UsageReport, first_word, home_folder},
        settings,
    },
    messages::{ErrorCode, Fault, Feature},
};

pub(in crate::dialects::acp) const OPENCODE: Profile = Profile {
    name: "opencode",
    args: &["acp"],
    install_hint: "install it with `npm install -g opencode-ai`, or give the path of its binary",
    login_hint: "run `opencode auth login`",
    features: &[Feature::Fork, Feature::Store],
    always_loads: &["opencode.json", "opencode.jsonc", ".opencode"],
    instruction_files: &["AGENTS.md", "CLAUDE.md", "CONTEXT.md"],
    // It drops a prompt that begins with a slash and is no command, even if that is a path.
    interpreted_part: |prompt| first_word(prompt).filter(|word| word.starts_with('/')),
    tool_names: ToolNames::FirstTitle,
    may_drop_images: true,
    host_tool_prefix: "host_",
    usage: UsageReport::LastRequest,
    // All its conversations are rows of one database there, so none has files that a store could carry.
    home: |env| Some(home_folder(env, "XDG_DATA_HOME", ".local/share")?.join("opencode")),
    prepare,
    ..Profile::GENERIC
};

/// Holds settings that are laid over those of the files.
const OVERLAY: &str = "OPENCODE_CONFIG_CONTENT";
/// Patterns for `bash`, `edit`, `webfetch` and the tools of MCP servers. A rule with the same key as one of the user's
/// would replace it, so these are spelled as no user would.
const ASKED_TOOLS: [&str; 4] = ["bas?", "edi?", "webfetc?", "?*_?*"];
/// Patterns for what OpenCode asks about by itself: a path outside the project, a loop, and the reading of a `.env`.
const ASKED_BY_OPENCODE: [&str; 3] = ["external_director?", "doom_loo?", "rea?"];
const PASSWORD: &str = "OPENCODE_SERVER_PASSWORD";

fn prepare(plan: &mut Preparation<'_>) -> Result<(), Fault> {
    let mut overlay = users_overlay(plan)?;
    let mut layers = Vec::from_iter(settings_files(plan).iter().filter_map(|file| settings::read(file)));
    layers.push(overlay.clone());
    let chosen = layers.iter().rev().find_map(|layer| layer["model"].as_str());
    plan.setup.hosted_models = Some(HostedModels { prefix: "opencode/", chosen: chosen.map(Into::into) });

    if plan.options.bypass_permissions {
        put_first(&mut overlay, &layers, &ASKED_BY_OPENCODE, "allow");
    } else {
        ask_by_default(&mut overlay, &layers);
    }
    // OpenCode never passes on a subagent's request for permission, so that subagent would wait for ever.
    if !plan.options.bypass_permissions || layers.iter().any(|layer| layer.to_string().contains(r#":"ask""#)) {
        set(&mut overlay, &["permission", "tas?"], "deny".into());
    }
    // A denial would otherwise end the turn, and the model would not hear of it.
    set(&mut overlay, &["experimental", "continue_loop_on_deny"], true.into());
    if !plan.is_trusted() {
        // Language servers and formatters run the project's own programs and plugins.
        for key in ["lsp", "formatter"] {
            if layers.iter().any(|layer| layer.get(key).is_some_and(|value| value != false)) {
                plan.left_out.add(format!("OpenCode's `{key}`, which runs the project's programs"));
            }
            overlay[key] = false.into();
        }
    }
    plan.launch.env.set(OVERLAY, overlay.to_string());
    // OpenCode also listens on a port, where any user of this machine could otherwise drive it.
    if plan.site.env.get(PASSWORD).is_none() {
        plan.launch.env.set(PASSWORD, uuid::Uuid::new_v4().to_string());
    }
    Ok(())
}

fn users_overlay(plan: &Preparation<'_>) -> Result<Value, Fault> {
    let Some(text) = plan.site.env.get(OVERLAY) else {
        return Ok(json!({}));
    };
    let overlay = text.to_str().and_then(settings::parse).filter(Value::is_object);
    overlay.ok_or_else(|| Fault::new(ErrorCode::BadOptions, format!("{OVERLAY} does not hold a JSON object")))
}

/// In the order in which OpenCode lays them over each other.
fn settings_files(plan: &Preparation<'_>) -> Vec<PathBuf> {
    let env = &plan.site.env;
    let files_in = |folder: PathBuf| ["opencode.json", "opencode.jsonc"].map(|name| folder.join(name));
    let users = home_folder(env, "XDG_CONFIG_HOME", ".config").map(|folder| folder.join("opencode"));
    let mut project = Vec::from_iter(plan.folder.cwd.ancestors());
    project.retain(|folder| !plan.folder.is_in_repository || folder.starts_with(&plan.folder.root));

    let mut files = Vec::from_iter(users.iter().map(|folder| folder.join("config.json")));
    files.extend(users.into_iter().flat_map(files_in));
    files.extend(env.path("OPENCODE_CONFIG"));
    files.extend(project.iter().rev().flat_map(|folder| files_in(folder.into())));
    files.extend(project.iter().flat_map(|folder| files_in(folder.join(".opencode"))));
    files.extend(env.path("HOME").into_iter().flat_map(|home| files_in(home.join(".opencode"))));
    files.extend(env.path("OPENCODE_CONFIG_DIR").into_iter().flat_map(files_in));
    files
}

fn ask_by_default(overlay: &mut Value, layers: &[Value]) {
    put_first(overlay, layers, &ASKED_TOOLS, "ask");
    // Our rules come after those of the built-in `plan` agent, which may not edit.
    set(overlay, &["agent", "plan", "permission", "edi?"], "deny".into());
}

/// The last rule that matches wins, so ours must come before the user's.
///
/// OpenCode puts the keys of `tools` before those of `permission`, and takes the value from `permission`.
fn put_first(overlay: &mut Value, layers: &[Value], tools: &[&str], rule: &str) {
    for tool in tools {
        set(overlay, &["tools", tool], true.into());
        set(overlay, &["permission", tool], rule.into());
    }
    // The user's own `tools` still come before ours, so each that is off is said again under another spelling.
    let mut switches = Map::new();
    for layer in layers {
        switches.extend(layer["tools"].as_object().cloned().unwrap_or_default());
    }
    for (tool, is_on) in switches.into_iter().skip_while(|(_, is_on)| is_on != false) {
        let tool = if matches!(tool.as_str(), "write" | "patch") { "edit" } else { &tool };
        let pattern = format!("{tool}*");
        // A tool that is turned on again gets our rule, where we have one.
        if is_on == true && tools.iter().any(|ours| tool.starts_with(ours.trim_end_matches('?'))) {
            set(overlay, &["permission", &pattern], rule.into());
        }
        set(overlay, &["tools", &pattern], is_on);
    }
}

/// A text that stands in the way is OpenCode's short form of a rule for all tools.
fn set(mut settings: &mut Value, path: &[&str], value: Value) {
    for key in path {
        if !settings.is_object() {
            *settings = if settings.is_string() { json!({ "*": settings }) } else { json!({}) };
        }
        settings = &mut settings[*key];
    }
    *settings = value;
}
