//! Questions to ask of a run of wire messages.

use std::fmt;

use serde_json::{Value, json};

/// Messages in wire order: a whole stream, or one turn's share of it.
#[derive(Default)]
pub struct Stream(pub Vec<Value>);

impl Stream {
    /// The types in order, without orphans: Claude briefly orphans a shell of its own at a time of its choosing.
    pub fn types(&self) -> Vec<&str> {
        self.0.iter().map(|message| text(&message["type"])).filter(|kind| !kind.starts_with("orphan_")).collect()
    }

    pub fn all(&self, kind: &str) -> Vec<&Value> {
        self.0.iter().filter(|message| message["type"] == kind).collect()
    }

    #[track_caller]
    pub fn only(&self, kind: &str) -> &Value {
        let [message] = self.all(kind)[..] else {
            panic!("expected exactly one {kind} in\n{self}");
        };
        message
    }

    pub fn matching(&self, pattern: &Value) -> Self {
        Self(self.0.iter().filter(|message| has(message, pattern)).cloned().collect())
    }

    pub fn said(&self) -> Vec<&str> {
        self.all("text").into_iter().map(|message| text(&message["text"])).collect()
    }

    #[track_caller]
    pub fn assert_end(&self, pattern: Value) {
        assert_has(self.only("turn_end"), pattern);
    }

    #[track_caller]
    pub fn assert_answered(&self, answer: &str) {
        self.assert_end(json!({"outcome": "success"}));
        assert_eq!(self.said().last(), Some(&answer), "in\n{self}");
    }
}

impl fmt::Display for Stream {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        self.0.iter().try_for_each(|message| writeln!(out, "{:.700}", message.to_string()))
    }
}

/// Whether `value` has every field of `pattern`, at any depth. A null in the pattern also matches a missing field.
pub fn has(value: &Value, pattern: &Value) -> bool {
    match pattern.as_object() {
        Some(fields) => fields.iter().all(|(name, expected)| has(&value[name], expected)),
        None => value == pattern,
    }
}

#[track_caller]
pub fn assert_has(value: &Value, pattern: Value) {
    assert!(has(value, &pattern), "expected {pattern}\n      in {value}");
}

#[track_caller]
pub fn text(value: &Value) -> &str {
    let Some(text) = value.as_str() else {
        panic!("{value} is not a string");
    };
    text
}
