//! Refuses what is malformed, or what the provider does not honour, before anything is spawned.

use std::{
    collections::HashSet,
    path::{Path, PathBuf},
};

use crate::{
    dialects::{self, History, McpServer, Options, Provider, check_word, resolve_model},
    messages::{ErrorCode, Fault, Handler, SchemaForm, ToolSpec},
};

/// The vendors' APIs take 64 letters, and Claude puts a prefix before the name.
const LONGEST_TOOL_NAME: usize = 48;

fn malformed(message: impl Into<String>) -> Fault {
    Fault::new(ErrorCode::BadOptions, message)
}

/// The absolute path of a directory that exists.
pub(super) fn directory(named: &Path) -> Result<PathBuf, Fault> {
    // The trailing slash makes a file an error too.
    let absolute = named.join("").canonicalize();
    absolute.map_err(|error| malformed(format!("cannot work in {}: {error}", named.display())).with_source(error))
}

/// Returns the options as the provider needs them: the model resolved, the schemas prepared, the directories absolute.
pub(super) fn options(provider: &dyn Provider, mut options: Options) -> Result<Options, Fault> {
    options.mcp_servers.retain(|_, server| server.is_enabled());
    for feature in options.needed_features() {
        dialects::require(provider, feature)?;
    }
    check_form(&options)?;
    options.schema = options.schema.map(|schema| schema.prepared(dialects::schema_form(provider))).transpose()?;
    options.host.tools = options.host.tools.into_iter().map(prepare_tool).collect::<Result<_, _>>()?;
    options.extra_dirs = options.extra_dirs.iter().map(|named| directory(named)).collect::<Result<_, _>>()?;
    options.model = options.model.map(|name| resolve_model(provider, &name).to_owned());
    provider.check_values(&options)?;
    Ok(options)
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
    if options.host.policy == Some(Handler::Client) && !options.takes_input {
        return Err(malformed("asking about every call needs a client that takes input"));
    }
    let mut tool_names = HashSet::new();
    if let Some(tool) = options.host.tools.iter().find(|tool| !tool_names.insert(&tool.name)) {
        return Err(malformed(format!("two tools are named {:?}", tool.name)));
    }
    McpServer::check_names(options.mcp_servers.keys())
}

fn prepare_tool(tool: ToolSpec) -> Result<ToolSpec, Fault> {
    let name = &tool.name;
    let is_plain = name.chars().all(|letter| letter.is_ascii_alphanumeric() || "_-".contains(letter));
    if !is_plain || !(1..=LONGEST_TOOL_NAME).contains(&name.len()) || name.starts_with("mcp__") {
        let rule = format!("1 to {LONGEST_TOOL_NAME} letters, digits, `_` and `-`, and does not begin with `mcp__`");
        return Err(malformed(format!("{name:?} is not a valid name for a tool, which has {rule}")));
    }
    let of_this_tool = |fault: Fault| Fault { message: format!("the tool {name:?}: {fault}"), ..fault };
    let input_schema = tool.input_schema.clone().prepared(SchemaForm::AsGiven).map_err(of_this_tool)?;
    Ok(ToolSpec { input_schema, ..tool })
}
