//! The JSON Schema that a session's answers are held to.

use std::ops::Deref;

use serde_json::Value;

use super::Dialect;
use crate::messages::Fault;

/// The string formats that every vendor knows. OpenAI's strict mode rejects any other, such as `uint32`.
pub(crate) const PORTABLE_FORMATS: [&str; 9] =
    ["date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid"];

type Enforce = fn(Box<dyn Dialect>, &Value) -> Result<Box<dyn Dialect>, Fault>;

/// A JSON Schema of the answer. Make one from a [`Value`].
#[derive(Clone, Debug)]
pub struct Schema {
    json: Value,
    /// Named only where a schema is made, so that a host which makes none links no validator. That is most of this
    /// crate's code, and each keeper would load it again.
    enforce: Enforce,
}

impl Schema {
    pub(crate) fn enforce_on(&self, dialect: Box<dyn Dialect>) -> Result<Box<dyn Dialect>, Fault> {
        (self.enforce)(dialect, &self.json)
    }
}

impl From<Value> for Schema {
    fn from(json: Value) -> Self {
        #[cfg(feature = "schema")]
        let enforce = super::validation::enforce;
        #[cfg(not(feature = "schema"))]
        let enforce = |_, _: &_| Err(Fault::unsupported("this build", "a schema; turn on the `schema` feature"));
        Self { json, enforce }
    }
}

impl Deref for Schema {
    type Target = Value;

    fn deref(&self) -> &Value {
        &self.json
    }
}

impl PartialEq for Schema {
    fn eq(&self, other: &Self) -> bool {
        self.json == other.json
    }
}
