//! A session's mode, model and effort, and its slash commands.

use serde_json::{Value, json};

use super::EditorSession;
use crate::{
    dialects::{
        Options,
        acp::protocol::{
            AvailableCommand, CommandInput, ConfigChoice, ConfigOption, Mode, Modes, RpcError, SessionUpdate,
        },
    },
    fronts::acp::errors::invalid_params,
    messages::{Catalog, Command, Configuration},
};

const MODE: &str = "mode";
const MODEL: &str = "model";
const EFFORT: &str = "effort";

#[derive(Default)]
pub(super) struct Settings {
    /// What the agent last said, with the editor's later choices. The agent makes those before its next turn.
    pub(super) catalog: Catalog,
    /// All that the editor has chosen.
    chosen: Configuration,
    /// The choices that the agent has yet to make or refuse. A catalog that crosses one must not undo it.
    pending: Configuration,
    shown_options: Vec<ConfigOption>,
    shown_mode: Option<String>,
}

fn choice(value: &str, name: &str, description: &str) -> ConfigChoice {
    let description = (!description.is_empty()).then(|| description.to_owned());
    ConfigChoice { value: value.to_owned(), name: name.to_owned(), description, options: Vec::new() }
}

fn select(
    id: &str,
    name: &str,
    category: &str,
    current: Option<&String>,
    options: Vec<ConfigChoice>,
) -> Option<ConfigOption> {
    let current = current.filter(|current| options.iter().any(|choice| choice.value == **current))?;
    Some(ConfigOption {
        id: id.to_owned(),
        name: name.to_owned(),
        category: Some(category.to_owned()),
        kind: "select".to_owned(),
        current_value: current.as_str().into(),
        options,
    })
}

impl Settings {
    fn options(&self) -> Vec<ConfigOption> {
        let catalog = &self.catalog;
        let modes = catalog.modes.iter().map(|mode| choice(&mode.id, &mode.name, &mode.description)).collect();
        let models = catalog.models.iter().map(|model| choice(&model.id, &model.name, &model.description)).collect();
        let mut efforts = Vec::from_iter(catalog.efforts().iter().map(|effort| choice(effort, effort, "")));
        // An effort outlasts a change to a model that does not list it, and the person must be able to leave it.
        if let Some(effort) =
            catalog.effort.as_ref().filter(|it| !efforts.is_empty() && !catalog.efforts().contains(it))
        {
            efforts.push(choice(effort, effort, "This model does not list it"));
        }
        let options = [
            select(MODE, "Mode", "mode", catalog.mode.as_ref(), modes),
            select(MODEL, "Model", "model", catalog.model.as_ref(), models),
            select(EFFORT, "Effort", "thought_level", catalog.effort.as_ref(), efforts),
        ];
        options.into_iter().flatten().collect()
    }

    /// The settings as the response to an opening has them. Older editors know only `modes`.
    pub(super) fn describe(&mut self) -> Value {
        self.shown_options = self.options();
        self.shown_mode.clone_from(&self.catalog.mode);
        let mut description = json!({ "configOptions": self.shown_options });
        if let Some(current_mode_id) = self.catalog.mode.clone() {
            let available_modes = self.catalog.modes.iter().map(|mode| Mode {
                id: mode.id.clone(),
                name: mode.name.clone(),
                description: Some(mode.description.clone()),
            });
            description["modes"] = json!(Modes { current_mode_id, available_modes: available_modes.collect() });
        }
        description
    }

    /// The options of an agent that takes over. It gets the mode in force, which the last one may have changed itself.
    pub(super) fn applied_to(&self, options: Options) -> Options {
        let mode = self.catalog.modes.iter().find(|mode| Some(&mode.id) == self.catalog.mode.as_ref());
        let in_force = mode.and_then(|mode| mode.change.clone()).unwrap_or_default();
        options.changed_by(&self.chosen).changed_by(&in_force)
    }

    /// Notes a choice, and gives the change that the agent must make for it.
    fn choose(&mut self, option: &str, value: &str) -> Result<Configuration, RpcError> {
        let options = self.options();
        let Some(listed) = options.iter().find(|listed| listed.id == option) else {
            return Err(invalid_params(format!("this session has no setting {option:?}")));
        };
        if !listed.options.iter().any(|choice| choice.value == value) {
            let values = Vec::from_iter(listed.options.iter().map(|choice| choice.value.as_str())).join(", ");
            return Err(invalid_params(format!("the {option} is one of {values}, not {value:?}")));
        }
        let change = match option {
            MODEL => Configuration::default().model(value),
            EFFORT => Configuration::default().effort(value),
            _ => self.change_to_mode(value)?,
        };
        self.chosen.update(change.clone());
        self.pending.update(change.clone());
        self.lay_pending_over_catalog();
        Ok(change)
    }

    fn change_to_mode(&self, id: &str) -> Result<Configuration, RpcError> {
        let change = self.catalog.modes.iter().find(|mode| mode.id == id).and_then(|mode| mode.change.clone());
        if change.is_none() && self.catalog.mode.as_deref() != Some(id) {
            let why = format!("a session can only be opened in the mode {id:?}, and not changed to it");
            return Err(invalid_params(why));
        }
        Ok(change.unwrap_or_default())
    }

    fn lay_pending_over_catalog(&mut self) {
        let Self { catalog, pending, .. } = self;
        let permissions = Configuration { model: None, effort: None, ..pending.clone() };
        if let Some(mode) = catalog.modes.iter().find(|mode| mode.change.as_ref() == Some(&permissions)) {
            catalog.mode = Some(mode.id.clone());
        }
        catalog.model = pending.model.clone().or(catalog.model.take());
        catalog.effort = pending.effort.clone().or(catalog.effort.take());
    }

    /// The agent has made this change. The editor may have chosen again meanwhile.
    pub(super) fn change_made(&mut self, made: &Configuration) {
        let pending = &mut self.pending;
        pending.model.take_if(|model| made.model.as_ref() == Some(model));
        pending.effort.take_if(|effort| made.effort.as_ref() == Some(effort));
        pending.permission_mode.take_if(|mode| made.permission_mode.as_ref() == Some(mode));
        pending.sandbox.take_if(|sandbox| made.sandbox == Some(*sandbox));
    }

    /// The next catalog is to be shown as it is, as after a refusal or from a new agent.
    pub(super) fn forget_pending(&mut self) {
        self.pending = Configuration::default();
    }
}

impl EditorSession {
    pub(super) fn set_mode(&mut self, mode: &str) -> Result<Value, RpcError> {
        self.set_option(MODE, mode).map(|_| json!({}))
    }

    /// The answer does not wait for the agent, which may be parked. No prompt runs before the agent has made the change.
    pub(super) fn set_option(&mut self, option: &str, value: &str) -> Result<Value, RpcError> {
        let change = self.settings.choose(option, value)?;
        if !change.is_empty() {
            self.command(Command::Configure(change));
            if self.backend.as_ref().is_some_and(|backend| backend.running_turn.is_some()) {
                self.updates
                    .warn(format!("the new {option} holds from the next turn on; cancel this one to have it now"));
            }
        }
        self.show_settings();
        Ok(json!({ "configOptions": self.settings.shown_options }))
    }

    pub(super) fn catalog_changed(&mut self, catalog: Catalog) {
        let has_new_commands = catalog.commands != self.settings.catalog.commands;
        self.settings.catalog = catalog;
        self.settings.lay_pending_over_catalog();
        if has_new_commands {
            self.show_commands();
        }
        self.show_settings();
    }

    /// Tells the editor what has changed.
    pub(super) fn show_settings(&mut self) {
        let settings = &mut self.settings;
        if settings.shown_mode != settings.catalog.mode
            && let Some(current_mode_id) = settings.catalog.mode.clone()
        {
            settings.shown_mode = Some(current_mode_id.clone());
            self.updates.send(SessionUpdate::CurrentModeUpdate { current_mode_id });
        }
        let config_options = settings.options();
        if settings.shown_options != config_options {
            settings.shown_options.clone_from(&config_options);
            self.updates.send(SessionUpdate::ConfigOptionUpdate { config_options });
        }
    }

    pub(super) fn show_commands(&mut self) {
        let commands = self.settings.catalog.commands.iter().map(|command| AvailableCommand {
            name: command.name.clone(),
            description: command.description.clone(),
            input: (!command.hint.is_empty()).then(|| CommandInput { hint: command.hint.clone() }),
        });
        self.updates.send(SessionUpdate::AvailableCommandsUpdate { available_commands: commands.collect() });
    }
}
