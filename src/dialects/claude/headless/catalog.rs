//! Claude's slash commands, models and modes, for a client that has asked for them.

use serde::Deserialize;
use serde_json::{json, value::RawValue};

use super::{
    Headless,
    control::Purpose,
    control_lines::{Applied, ResponseBody},
};
use crate::{
    dialects::{Effects, claude::permission_mode::permissions_of},
    messages::{self, Catalog, Configuration, ModeEntry, ModelEntry, Observation, SlashCommand},
};

/// The id, the name and the description of each mode that a session can change to.
const MODES: [(&str, &str, &str); 5] = [
    ("manual", "Manual", "Asks before it edits a file or runs a command"),
    ("acceptEdits", "Accept edits", "Edits files in the folder without asking"),
    ("plan", "Plan", "Changes nothing until you approve its plan"),
    ("auto", "Auto", "A model decides which calls need your approval"),
    ("dontAsk", "Don't ask", "Denies whatever would need your approval"),
];

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct ListedCommand {
    name: String,
    description: String,
    argument_hint: Option<String>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ListedModel {
    value: String,
    resolved_model: Option<String>,
    display_name: String,
    description: String,
    supported_effort_levels: Vec<String>,
}

/// What Claude has told so far.
#[derive(Debug, Default)]
pub(super) struct Listings {
    commands: Vec<ListedCommand>,
    /// Present once the handshake has been answered.
    models: Option<Vec<ListedModel>>,
    applied: Option<Applied>,
    mode: Option<String>,
    /// The name by which the client has asked for the model. Several names can stand for one model.
    asked_model: Option<String>,
    /// Whether a command has been sent, which may have changed the model or the effort.
    may_be_stale: bool,
}

fn list<T: serde::de::DeserializeOwned>(raw: Option<&RawValue>) -> Vec<T> {
    raw.and_then(|raw| messages::json::parse(raw.get().as_bytes()).ok()).unwrap_or_default()
}

impl Listings {
    pub(super) fn new(asked_model: Option<String>) -> Self {
        Self { asked_model, ..Self::default() }
    }

    pub(super) fn initialized(&mut self, body: &ResponseBody, effects: &mut Effects) {
        self.commands = list(body.commands.as_deref());
        self.models = Some(list(body.models.as_deref()));
        self.mode.clone_from(&body.current_permission_mode);
        self.report(effects);
    }

    pub(super) fn settings_read(&mut self, applied: Applied, effects: &mut Effects) {
        self.applied = Some(applied);
        self.report(effects);
    }

    pub(super) fn commands_changed(&mut self, commands: Vec<ListedCommand>, effects: &mut Effects) {
        self.commands = commands;
        self.report(effects);
    }

    pub(super) fn mode_changed(&mut self, mode: &str, effects: &mut Effects) {
        self.mode = Some(mode.to_owned());
        self.report(effects);
    }

    pub(super) fn model_asked_for(&mut self, change: &Configuration) {
        if change.model.is_some() {
            self.asked_model.clone_from(&change.model);
        }
    }

    pub(super) fn prompt_sent(&mut self, text: &str) {
        self.may_be_stale |= text.trim_start().starts_with('/');
    }

    fn report(&self, effects: &mut Effects) {
        let (Some(models), Some(applied)) = (&self.models, &self.applied) else {
            return;
        };
        let mut catalog = Catalog::default();
        // Claude's names for its internal commands begin with two underscores.
        for command in self.commands.iter().filter(|command| !command.name.starts_with("__")) {
            let hint = command.argument_hint.clone().unwrap_or_default();
            catalog.commands.push(SlashCommand::new(&command.name, &command.description, hint));
        }
        for model in models {
            let efforts = model.supported_effort_levels.clone();
            catalog.models.push(ModelEntry::new(&model.value, &model.display_name, &model.description, efforts));
        }
        if let Some(in_use) = &applied.model {
            catalog.use_model(self.name_of(in_use, models));
        }
        catalog.effort = applied.effort.as_str().map(str::to_owned);
        self.add_modes(&mut catalog);
        effects.observe(Observation::Catalog(Box::new(catalog)));
    }

    fn name_of<'a>(&self, in_use: &'a str, models: &'a [ListedModel]) -> &'a str {
        let mut names = models.iter().filter(|model| model.resolved_model.as_deref() == Some(in_use));
        let asked = names.clone().find(|model| Some(&model.value) == self.asked_model.as_ref());
        asked.or(names.next()).map_or(in_use, |model| &model.value)
    }

    fn add_modes(&self, catalog: &mut Catalog) {
        for (id, name, description) in MODES {
            let change = Configuration::default().permission_mode(id);
            catalog.modes.push(ModeEntry::new(id, name, description, Some(change)));
        }
        let permissions = permissions_of(self.mode.as_deref().unwrap_or("manual"));
        let id = permissions.mode.unwrap_or_default();
        if permissions.bypass {
            catalog.modes.push(ModeEntry::new(&id, "Bypass permissions", "Runs every tool without asking", None));
        } else if !catalog.modes.iter().any(|mode| mode.id == id) {
            catalog.modes.push(ModeEntry::new(&id, &id, "", None));
        }
        catalog.mode = Some(id);
    }
}

impl Headless {
    /// Asks Claude which model and effort it would use. Its answer leads to a new catalog.
    pub(super) fn refresh_catalog(&mut self, effects: &mut Effects) {
        if let Some(listings) = &mut self.listings {
            listings.may_be_stale = false;
            self.request(Purpose::Catalog, json!({ "subtype": "get_settings" }), effects);
        }
    }

    pub(super) fn refresh_stale_catalog(&mut self, effects: &mut Effects) {
        if self.listings.as_ref().is_some_and(|listings| listings.may_be_stale) {
            self.refresh_catalog(effects);
        }
    }
}
