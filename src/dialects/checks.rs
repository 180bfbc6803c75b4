//! Holds a command to what a provider honours, and puts it in the form that its agent takes.

use super::{Options, Provider};
use crate::messages::{Command, Configuration, ErrorCode, Fault, Feature, Image, Prompt, SchemaForm};

pub(crate) fn prepare_command(provider: &dyn Provider, command: Command) -> Result<Command, Fault> {
    match command {
        Command::Submit(prompt) => prepare(provider, prompt).map(Command::Submit),
        Command::Configure(change) => prepare_change(provider, change).map(Command::Configure),
        Command::Steer { .. } => require(provider, Feature::Steer).map(|()| command),
        other => Ok(other),
    }
}

/// Refuses a feature that the provider does not list.
pub(crate) fn require(provider: &dyn Provider, feature: Feature) -> Result<(), Fault> {
    if provider.features().contains(feature) {
        return Ok(());
    }
    let what = match provider.alternative_to(feature) {
        Some(alternative) => format!("{}; {alternative}", feature.description()),
        None => feature.description().to_owned(),
    };
    Err(Fault::unsupported(provider.name(), &what))
}

/// The prompt as this provider's agent can take it, or why it cannot.
pub(crate) fn prepare(provider: &dyn Provider, mut prompt: Prompt) -> Result<Prompt, Fault> {
    prompt.check_not_blank()?;
    // The list is ours to fill, whatever a client has put in it.
    prompt.altered.clear();
    if !prompt.images.is_empty() {
        require(provider, Feature::Images)?;
    }
    if !prompt.documents.is_empty() {
        require(provider, Feature::Documents)?;
    }
    if prompt.images.iter().any(Image::is_animated) {
        prompt.altered.push("an image's frames after the first".to_owned());
    }
    if let Some(schema) = prompt.schema.take() {
        require(provider, Feature::TurnSchema)?;
        let schema = schema.prepared(schema_form(provider))?;
        provider.check_values(&Options { schema: Some(schema.clone()), ..Options::default() })?;
        prompt.schema = Some(Box::new(schema));
    }
    match provider.prompt_filter() {
        Some(filter) => filter.filter(prompt),
        None => Ok(prompt),
    }
}

fn prepare_change(provider: &dyn Provider, mut change: Configuration) -> Result<Configuration, Fault> {
    require(provider, Feature::Configure)?;
    check_word("model", change.model.as_deref())?;
    check_word("effort", change.effort.as_deref())?;
    check_word("permission mode", change.permission_mode.as_deref())?;
    change.model = change.model.map(|name| resolve_model(provider, &name).to_owned());
    let options = Options::default().changed_by(&change);
    for feature in options.needed_features() {
        require(provider, feature)?;
    }
    provider.check_values(&options)?;
    Ok(change)
}

pub(crate) fn schema_form(provider: &dyn Provider) -> SchemaForm {
    if provider.needs_strict_schema() { SchemaForm::Strict } else { SchemaForm::AsGiven }
}

/// The model for a name. Anything but one of the provider's aliases is left as it is.
pub(crate) fn resolve_model<'a>(provider: &'a dyn Provider, name: &'a str) -> &'a str {
    provider.model_aliases().iter().find(|(alias, _)| *alias == name).map_or(name, |(_, model)| model)
}

/// Refuses a word that cannot stand on a command line, where one that begins with a dash would be read as a flag.
pub(crate) fn check_word(what: &str, word: Option<&str>) -> Result<(), Fault> {
    match word {
        Some(word) if word.is_empty() || word.starts_with('-') || word.contains(char::is_control) => {
            Err(Fault::new(ErrorCode::BadOptions, format!("{word:?} is not a valid {what}")))
        }
        _ => Ok(()),
    }
}
