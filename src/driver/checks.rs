//! Refuses what is malformed, or what the provider lacks the capability for, before anything is spawned.

use std::path::{Path, PathBuf};

use crate::{
    dialects::{History, McpServer, Options, Provider},
    messages::{ErrorCode, Fault},
};

fn malformed(message: String) -> Fault {
    Fault::new(ErrorCode::BadOptions, message)
}

pub(super) fn directory(named: &Path) -> Result<PathBuf, Fault> {
    // The trailing slash makes a file an error too.
    named.join("").canonicalize().map_err(|error| malformed(format!("cannot work in {}: {error}", named.display())))
}

/// Returns the options with the model resolved and the directories made absolute.
pub(super) fn options(provider: &dyn Provider, mut options: Options) -> Result<Options, Fault> {
    let lacks = |what: &str| Fault::unsupported(provider.name(), what);
    let resumed = if let History::Resume(id) = &options.history { Some(id) } else { None };
    let words = [
        ("model", options.model.as_ref()),
        ("effort", options.effort.as_ref()),
        ("session id", resumed),
        ("session id", options.session_id.as_ref()),
    ];
    for (what, word) in words {
        // The agent would read it as a flag.
        if let Some(word) =
            word.filter(|word| word.is_empty() || word.starts_with('-') || word.contains(char::is_control))
        {
            return Err(malformed(format!("{word:?} is not a valid {what}")));
        }
    }
    if options.fork && options.history == History::New {
        return Err(malformed("a fork needs a conversation to resume".to_owned()));
    }
    if options.history != History::New {
        let resumer = provider.resumer().ok_or_else(|| lacks("resuming a session"))?;
        resumed.map_or(Ok(()), |id| resumer.check_session_id(id))?;
    }
    for (rules, allows) in [(&options.allowed_tools, true), (&options.denied_tools, false)] {
        for rule in rules {
            provider.tool_lists().ok_or_else(|| lacks("tool lists"))?.check_rule(rule, allows)?;
        }
    }
    for (name, subagent) in &options.subagents {
        provider.subagent_definer().ok_or_else(|| lacks("subagent definitions"))?.check_subagent(name, subagent)?;
    }
    if let Some(limit) = options.max_turns {
        provider.turn_limiter().ok_or_else(|| lacks("a turn limit"))?;
        if limit == 0 {
            return Err(malformed("the turn limit must be at least 1".to_owned()));
        }
    }
    if let Some(budget) = options.max_budget_usd.filter(|budget| !(budget.is_finite() && *budget > 0.0)) {
        return Err(malformed(format!("the budget must be above 0, not {budget}")));
    }
    if let Some(schema) = options.schema.take() {
        let constrainer = provider.schema_constrainer().ok_or_else(|| lacks("a schema"))?;
        options.schema = Some(schema.prepared_for(constrainer)?);
    }
    options.mcp_servers.retain(|_, server| server.is_enabled());
    McpServer::check_names(options.mcp_servers.keys())?;
    options.extra_dirs = options.extra_dirs.iter().map(|named| directory(named)).collect::<Result<_, _>>()?;
    if let (Some(model), Some(resolver)) = (&mut options.model, provider.model_resolver()) {
        *model = resolver.resolve(model).to_owned();
    }
    Ok(options)
}
