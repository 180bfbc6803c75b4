//! Refuses what is malformed, or what the provider does not honour, before anything is spawned.

use std::path::{Path, PathBuf};

use crate::{
    dialects::{self, History, McpServer, Options, Provider},
    messages::{ErrorCode, Fault},
};

fn malformed(message: impl Into<String>) -> Fault {
    Fault::new(ErrorCode::BadOptions, message)
}

/// The absolute path of a directory that exists.
pub(super) fn directory(named: &Path) -> Result<PathBuf, Fault> {
    // The trailing slash makes a file an error too.
    let absolute = named.join("").canonicalize();
    absolute.map_err(|error| malformed(format!("cannot work in {}: {error}", named.display())).with_source(error))
}

/// Returns the options as the provider needs them: the model resolved, the schema prepared, the directories absolute.
pub(super) fn options(provider: &dyn Provider, mut options: Options) -> Result<Options, Fault> {
    options.mcp_servers.retain(|_, server| server.is_enabled());
    for feature in options.needed_features() {
        dialects::require(provider, feature)?;
    }
    check_form(&options)?;
    options.schema = options.schema.map(|schema| schema.prepared_for(provider)).transpose()?;
    options.extra_dirs = options.extra_dirs.iter().map(|named| directory(named)).collect::<Result<_, _>>()?;
    options.model = options.model.map(|name| resolve_model(provider, &name).to_owned());
    provider.check_values(&options)?;
    Ok(options)
}

/// The model for a name. Anything but one of the provider's aliases is left as it is.
pub(super) fn resolve_model<'a>(provider: &'a dyn Provider, name: &'a str) -> &'a str {
    provider.model_aliases().iter().find(|(alias, _)| *alias == name).map_or(name, |(_, model)| model)
}

/// Refuses the values that are wrong for every agent.
fn check_form(options: &Options) -> Result<(), Fault> {
    check_word("model", options.model.as_deref())?;
    check_word("effort", options.effort.as_deref())?;
    check_word("session id", options.resumed_id())?;
    check_word("session id", options.session_id.as_deref())?;
    if options.fork && options.history == History::New {
        return Err(malformed("a fork needs a conversation to resume"));
    }
    if options.max_turns == Some(0) {
        return Err(malformed("the turn limit must be at least 1"));
    }
    if let Some(budget) = options.max_budget_usd.filter(|budget| !(budget.is_finite() && *budget > 0.0)) {
        return Err(malformed(format!("the budget must be above 0, not {budget}")));
    }
    McpServer::check_names(options.mcp_servers.keys())
}

/// Refuses a word that cannot stand on a command line, where one that begins with a dash would be read as a flag.
fn check_word(what: &str, word: Option<&str>) -> Result<(), Fault> {
    match word {
        Some(word) if word.is_empty() || word.starts_with('-') || word.contains(char::is_control) => {
            Err(malformed(format!("{word:?} is not a valid {what}")))
        }
        _ => Ok(()),
    }
}
