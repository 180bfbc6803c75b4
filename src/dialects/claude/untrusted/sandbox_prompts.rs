//! The sandbox rules of an untrusted folder that cannot be carried over as they are, and so become plain denials.
//!
//! In our settings, a yes to an `ask` entry would open more than it does in a project's. An entry for a part of a domain
//! holds a condition, and Claude would drop all of our settings for one that is malformed.

use serde_json::{Map, Value, json};

pub(super) fn turn_into_denials(settings: &mut Map<String, Value>) {
    let Some(sandbox) = settings.get_mut("sandbox") else {
        return;
    };
    if let Some(filesystem) = sandbox.get_mut("filesystem").and_then(Value::as_object_mut) {
        let paths = Vec::from_iter(entries(filesystem, "ask").map(without_prompt));
        append(filesystem, "deny", paths);
    }
    if let Some(network) = sandbox.get_mut("network").and_then(Value::as_object_mut) {
        let partial_denials = entries(network, "deny").filter(|entry| entry.is_object());
        let domains = Vec::from_iter(entries(network, "ask").chain(partial_denials).flat_map(domains_of));
        append(network, "deny", domains);
    }
}

fn entries<'a>(rules: &'a Map<String, Value>, list: &str) -> impl Iterator<Item = &'a Value> + use<'a> {
    rules.get(list).and_then(Value::as_array).into_iter().flatten()
}

fn append(rules: &mut Map<String, Value>, list: &str, more: Vec<Value>) {
    if let Value::Array(entries) = rules.entry(list).or_insert(json!([])) {
        entries.extend(more);
    }
}

fn without_prompt(entry: &Value) -> Value {
    let mut entry = entry.clone();
    if let Some(fields) = entry.as_object_mut() {
        fields.retain(|name, _| name == "path" || name == "access");
    }
    entry
}

fn domains_of(entry: &Value) -> Vec<Value> {
    match entry.get("domain").unwrap_or(entry) {
        Value::Array(domains) => domains.clone(),
        domain => vec![domain.clone()],
    }
}
