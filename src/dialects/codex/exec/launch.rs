//! The command line of `codex exec`. Other users can read it, so text and secrets go by files and variables.

use serde_json::json;

use super::mcp;
use crate::{
    dialects::{
        History, Launch, Options, Site,
        codex::{
            Codex,
            launch::{self, config_override},
            mcp::McpServers,
            permissions::{ALWAYS_ASK, Confinement, PermissionChoice},
            profile::API_KEY,
        },
    },
    env::Credential,
    messages::{Fault, Prompt},
};

pub(super) fn unsupported(what: &str) -> Fault {
    Fault::unsupported("codex exec", &format!("{what}; use Codex's app-server"))
}

/// Refuses the logins that only the app-server can use, and a session. Gives the run's prompt.
pub(super) fn check<'a>(codex: &Codex, site: &Site<'a>) -> Result<&'a Prompt, Fault> {
    if codex.chatgpt_login_only {
        return Err(unsupported("`chatgpt_login_only`"));
    }
    if matches!(site.credential, Some(Credential::OAuthToken(_))) {
        return Err(unsupported("an OAuth token"));
    }
    site.single_prompt.ok_or_else(|| unsupported("sessions, only runs"))
}

/// Adds the options to a launch that has its common part.
pub(super) fn add_options(
    launch: &mut Launch,
    options: &Options,
    servers: &McpServers,
    permissions: &PermissionChoice,
    site: &Site<'_>,
) -> Result<(), Fault> {
    launch.args(["--json", "--skip-git-repo-check"]);
    launch.args(config_override("approvals_reviewer", &json!("user")));
    if let Some(model) = &options.model {
        launch.args(["--model", model]);
    }
    if let Some(effort) = &options.effort {
        launch.args(config_override(launch::EFFORT, &json!(effort)));
    }
    for directory in &options.extra_dirs {
        launch.args(["--add-dir"]).args([directory]);
    }
    if let Some(text) = &options.system_prompt {
        let file = launch.file(site.scratch, "instructions.md", text.as_str());
        launch.args(config_override("model_instructions_file", &json!(file.to_string_lossy())));
    }
    if let Some(schema) = &options.schema {
        let file = launch.file(site.scratch, "schema.json", schema.to_string());
        launch.args(["--output-schema"]).args([file]);
    }
    mcp::add_servers(launch, servers, site.scratch)?;
    if let Some(credential) = site.credential {
        launch.env.set(API_KEY, credential.expose());
    }
    if launch.env.get(API_KEY).is_some() {
        hide_from_tools(launch, API_KEY);
    }
    launch.args(&options.extra_args);
    add_permissions(launch, permissions);
    Ok(())
}

/// Ends the command line with the conversation and the prompt's images. The text comes on stdin.
pub(super) fn add_prompt(launch: &mut Launch, options: &Options, prompt: &Prompt, site: &Site<'_>) {
    if let History::Resume(id) = &options.history {
        launch.args([if options.fork { "fork" } else { "resume" }, id]);
    }
    for (index, image) in prompt.images.iter().enumerate() {
        let name = format!("{index}.{}", image.media_type().trim_start_matches("image/"));
        let file = launch.file(site.scratch, &name, image.bytes());
        launch.args(["--image"]).args([file]);
    }
    launch.args(["--", "-"]);
}

/// These follow the caller's own overrides, which they have taken into account.
fn add_permissions(launch: &mut Launch, permissions: &PermissionChoice) {
    // No setting may name this policy. It is the default in a folder that we mark as untrusted.
    if permissions.approval_policy != ALWAYS_ASK {
        launch.args(config_override("approval_policy", &permissions.approval_policy));
    }
    match &permissions.confinement {
        Confinement::Mode(sandbox) => _ = launch.args(["--sandbox", sandbox.into()]),
        Confinement::Profile { name, changes } => {
            launch.args(config_override("default_permissions", &json!(name)));
            launch.args(changes.iter().flat_map(|changes| config_override("permissions", changes)));
        }
    }
}

/// Blanks it, since a list of exclusions would replace the user's own. A snapshot would put it on disk.
pub(super) fn hide_from_tools(launch: &mut Launch, variable: &str) {
    launch.args(config_override(&format!("shell_environment_policy.set.{variable}"), &json!("")));
    launch.args(config_override("features.shell_snapshot", &json!(false)));
}
