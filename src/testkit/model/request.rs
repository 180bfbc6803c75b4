//! A request to the model, read the same way for every vendor.

use serde_json::Value;

use super::step::{self, Step};

/// A request for a reply, as the model received it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Request {
    /// The path, without the query.
    pub path: String,
    /// The values of the `x-api-key`, `x-goog-api-key` and `authorization` headers.
    pub credentials: Vec<String>,
    /// The JSON body.
    pub body: Value,
}

impl Request {
    /// The name of the model that is asked. The Gemini API has it in the path.
    pub fn model(&self) -> &str {
        let in_path = || self.path.rsplit_once("/models/")?.1.split(':').next();
        self.body["model"].as_str().or_else(in_path).unwrap_or_default()
    }

    /// Every text that the user's side contributed, oldest first. The CLIs add texts of their own.
    pub fn user_texts(&self) -> Vec<&str> {
        user_texts(self.history())
    }

    /// The user's texts since the model last replied: the prompt, in a turn's first request.
    pub fn last_user_texts(&self) -> Vec<&str> {
        user_texts(self.history().rsplit(is_reply).next().unwrap_or_default())
    }

    /// The names of the tools on offer. Side requests, such as for a session's title, offer none.
    pub fn tools(&self) -> Vec<&str> {
        // Most of Codex's models get theirs in an input item.
        let holders = self.history().iter().chain([&self.body]);
        let entries = holders.flat_map(|holder| items(&holder["tools"]));
        // The Gemini API groups its tools, and Chat Completions wraps each one.
        let tools =
            entries.flat_map(|entry| items(&entry["functionDeclarations"]).iter().chain([entry, &entry["function"]]));
        tools.filter_map(|tool| tool["name"].as_str()).collect()
    }

    /// The step that is due. The history says how far the newest script has got, so the server keeps no state.
    pub(super) fn step(&self) -> Step {
        let mut replies = 0;
        for run in self.history().chunk_by(|a, b| is_reply(a) == is_reply(b)).rev() {
            if is_reply(&run[0]) {
                replies += 1;
            } else if let Some(script) = user_texts(run).into_iter().rev().find_map(step::parse) {
                return script.into_iter().nth(replies).unwrap_or_else(|| Step::say("OK"));
            }
        }
        Step::say("OK")
    }

    fn history(&self) -> &[Value] {
        ["messages", "input", "contents"].iter().find_map(|field| self.body.get(field)).map_or(&[], items)
    }
}

fn items(array: &Value) -> &[Value] {
    array.as_array().map_or(&[], Vec::as_slice)
}

fn is_reply(item: &Value) -> bool {
    matches!(item["role"].as_str(), Some("assistant" | "model"))
        || matches!(item["type"].as_str(), Some("function_call" | "custom_tool_call" | "reasoning"))
}

fn user_texts(history: &[Value]) -> Vec<&str> {
    history.iter().flat_map(|item| texts(item).filter(|text| is_from_user(item, text))).collect()
}

fn texts(item: &Value) -> impl Iterator<Item = &str> {
    [&item["content"], &item["parts"]]
        .into_iter()
        .flat_map(|content| items(content).iter().map(|block| &block["text"]).chain([content]))
        .filter_map(Value::as_str)
}

fn is_from_user(item: &Value, text: &str) -> bool {
    // Claude Code passes on a prompt that joins a running turn as a system message.
    item["role"] == "user" || (item["role"] == "system" && text.contains("The user sent a new message while"))
}
