//! Reports the caller's settings and MCP servers that headless Claude skips without a word.

use std::{path::PathBuf, time::Instant};

use serde_json::{Value, json};

use crate::{
    dialects::{Dialect, Effects, Input, Options, Site},
    messages::{Action, ErrorCode, Fault, NoticeKind, Observation, json},
};

const GET_SETTINGS: &str = "get_settings";

/// Wraps the dialect, if the caller gave anything that can be skipped.
pub(super) fn reported(dialect: Box<dyn Dialect>, options: &Options, site: &Site<'_>) -> Box<dyn Dialect> {
    let settings_file = (!options.settings.is_empty()).then(|| site.scratch.join("settings"));
    let awaits_servers = !options.mcp_servers.is_empty();
    match settings_file.is_some() || awaits_servers {
        true => Box::new(Reporting { dialect, settings_file, awaits_servers }),
        false => dialect,
    }
}

struct Reporting {
    dialect: Box<dyn Dialect>,
    /// The file that holds the caller's settings, until Claude has said what it makes of them.
    settings_file: Option<PathBuf>,
    /// Whether Claude has yet to list its servers.
    awaits_servers: bool,
}

impl Reporting {
    /// For one wrong value Claude skips the whole file, the rules that deny too.
    fn check_settings(&mut self, answer: &Value, effects: &mut Effects) {
        let file = self.settings_file.take();
        let mut errors = answer["errors"].as_array().into_iter().flatten();
        if let Some(error) = errors.find(|error| error["file"].as_str().map(PathBuf::from) == file) {
            let key = text(&error["path"]);
            let message = format!("Claude would ignore the settings for their `{key}`: {}", text(&error["message"]));
            effects.observe(Observation::Failed(Fault::new(ErrorCode::BadOptions, message)));
        }
    }

    fn name_servers(&mut self, errors: &Value, effects: &mut Effects) {
        self.awaits_servers = false;
        for error in errors.as_array().into_iter().flatten() {
            let name = text(&error["name"]);
            let notice = format!("the MCP server '{name}' was not started: {}", text(&error["message"]));
            effects.notice(NoticeKind::Warning, notice);
        }
    }
}

impl Dialect for Reporting {
    fn handle_input(&mut self, input: Input<'_>, now: Instant, effects: &mut Effects) {
        let line = match &input {
            Input::Started { .. } if self.settings_file.is_some() => {
                // Claude answers in order, so a refusal comes before the session is ready.
                let request = json!({ "subtype": GET_SETTINGS });
                let request = json!({ "type": "control_request", "request_id": GET_SETTINGS, "request": request });
                effects.write(format!("{request}\n"));
                Value::Null
            }
            Input::Line(line) if self.settings_file.is_some() || self.awaits_servers => {
                json::parse(line).unwrap_or_default()
            }
            _ => Value::Null,
        };
        self.dialect.handle_input(input, now, effects);
        if line["response"]["request_id"] == GET_SETTINGS {
            self.check_settings(&line["response"]["response"], effects);
        }
        if line["subtype"] == "init" && self.awaits_servers {
            self.name_servers(&line["mcp_server_errors"], effects);
        }
    }

    fn handle_action(&mut self, action: Action, now: Instant, effects: &mut Effects) {
        self.dialect.handle_action(action, now, effects);
    }

    fn deadline(&self) -> Option<Instant> {
        self.dialect.deadline()
    }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
