//! `${NAME}` and `${NAME:-default}` in an MCP entry, as Claude expands them.

use super::McpTransport;
use crate::{
    env::Environment,
    messages::{ErrorCode, Fault},
};

/// The transport with its variables expanded. One that has no value is refused, since the server would get its name.
pub(crate) fn expanded(server: &str, transport: &McpTransport, env: &Environment) -> Result<McpTransport, Fault> {
    let mut transport = transport.clone();
    let mut texts: Vec<&mut String> = Vec::new();
    match &mut transport {
        McpTransport::Stdio { command, args, env: own, cwd } => {
            let mut is_script = false;
            for arg in args {
                let precedes_a_script = matches!(arg.as_str(), "-c" | "-lc" | "-ec");
                if is_script {
                    // A script has variables of its own in the same syntax.
                    *arg = expand(arg, env).text;
                } else {
                    texts.push(arg);
                }
                is_script = precedes_a_script;
            }
            texts.push(command);
            texts.extend(own.values_mut().chain(cwd));
        }
        McpTransport::Remote { url, headers, .. } => texts.extend(headers.values_mut().chain([url])),
    }
    for text in texts {
        let expansion = expand(text, env);
        if let Some(name) = expansion.unset.first() {
            return Err(refusal(server, name));
        }
        *text = expansion.text;
    }
    Ok(transport)
}

fn refusal(server: &str, name: &str) -> Fault {
    let cure = match name.contains(':') {
        true => "only an editor knows that form, so write `${NAME}` for a variable".to_owned(),
        false => format!("set it for the agent, or give a default as `${{{name}:-default}}`"),
    };
    Fault::new(ErrorCode::BadOptions, format!("the MCP server {server:?} uses `${{{name}}}`, which is not set; {cure}"))
}

#[derive(Default)]
struct Expansion {
    /// The variables that are unset stay in it as they were written.
    text: String,
    unset: Vec<String>,
}

fn expand(mut rest: &str, env: &Environment) -> Expansion {
    let mut expansion = Expansion::default();
    while let Some((before, opened)) = rest.split_once("${")
        && let Some((inside, after)) = opened.split_once('}')
    {
        let (name, default) = inside.split_once(":-").map_or((inside, None), |(name, default)| (name, Some(default)));
        // Unlike `Environment::get`, this takes an empty variable as set.
        let value = env.iter().find(|(variable, _)| *variable == name).and_then(|(_, value)| value.to_str());
        expansion.text += before;
        match value.or(default) {
            Some(value) => expansion.text += value,
            None => {
                expansion.text += &format!("${{{inside}}}");
                expansion.unset.push(name.to_owned());
            }
        }
        rest = after;
    }
    expansion.text += rest;
    expansion
}
