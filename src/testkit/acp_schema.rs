//! The published JSON Schema of the Agent Client Protocol, version 1.

use std::fs;

use serde_json::{Value, json};

use super::packages::NpmPackage;
use crate::install::{InstallError, Version};

/// Validates messages of the Agent Client Protocol, each against its own definition.
///
/// The schema as a whole accepts almost anything, since a message with an unknown method counts as an extension.
#[derive(Debug)]
pub struct AcpSchema {
    definitions: Value,
}

/// A message is not what the protocol's schema describes.
#[derive(Debug, thiserror::Error)]
#[error("{problem}, in {value}")]
pub struct AcpMismatch {
    problem: String,
    value: String,
}

impl AcpMismatch {
    fn new(problem: impl ToString, value: &Value) -> Self {
        Self { problem: problem.to_string(), value: value.to_string() }
    }
}

impl AcpSchema {
    /// Reads the schema from the protocol's SDK, which the first call on a machine fetches with `npm`.
    pub fn load() -> Result<Self, InstallError> {
        Self::read("schema/v1/schema.json")
    }

    /// The same, with the methods that the protocol has not settled yet, such as `session/fork`.
    pub fn load_unstable() -> Result<Self, InstallError> {
        Self::read("schema/v1/schema.unstable.json")
    }

    fn read(file: &'static str) -> Result<Self, InstallError> {
        let sdk = NpmPackage { name: "@agentclientprotocol/sdk".to_owned(), version: Version::new(2, 14, 0), file };
        let path = sdk.install(&mut |_| {})?;
        let text = fs::read(&path).map_err(|error| InstallError::File { path: path.clone(), error })?;
        let mut schema: Value = serde_json::from_slice(&text).map_err(|_| InstallError::Damaged(path))?;
        Ok(Self { definitions: schema["$defs"].take() })
    }

    /// Checks a value against one of the schema's `$defs`, such as `SessionNotification`.
    pub fn check(&self, definition: &str, value: &Value) -> Result<(), AcpMismatch> {
        let schema = json!({"$ref": format!("#/$defs/{definition}"), "$defs": self.definitions});
        let validator = jsonschema::validator_for(&schema).map_err(|error| AcpMismatch::new(error, value))?;
        validator.validate(value).map_err(|error| {
            AcpMismatch::new(format!("not a valid {definition} at \"{}\": {error}", error.instance_path()), value)
        })
    }

    /// Checks a whole JSON-RPC request or notification. A method that the schema lacks is a mismatch.
    pub fn check_call(&self, message: &Value) -> Result<(), AcpMismatch> {
        let method = message["method"].as_str().unwrap_or_default();
        let kind = if message.get("id").is_some() { "Request" } else { "Notification" };
        self.check(self.definition_of(method, kind, message)?, &message["params"])
    }

    /// Checks a whole JSON-RPC reply to a request of this method, whether it has a result or an error.
    pub fn check_reply(&self, method: &str, message: &Value) -> Result<(), AcpMismatch> {
        match message.get("error") {
            Some(error) => self.check("Error", error),
            None => self.check(self.definition_of(method, "Response", message)?, &message["result"]),
        }
    }

    fn definition_of(&self, method: &str, kind: &str, message: &Value) -> Result<&str, AcpMismatch> {
        if message["jsonrpc"] != "2.0" {
            return Err(AcpMismatch::new("`jsonrpc` is not \"2.0\"", message));
        }
        let mut definitions = self.definitions.as_object().into_iter().flatten();
        let found = definitions.find(|(name, definition)| name.ends_with(kind) && definition["x-method"] == method);
        let (name, _) = found.ok_or_else(|| AcpMismatch::new(format!("{method:?} has no {kind}"), message))?;
        Ok(name)
    }
}
