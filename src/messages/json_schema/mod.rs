//! A JSON Schema that an answer, or the arguments of a host's tool, are held to.

#[cfg(feature = "schema")]
mod given;
#[cfg(feature = "schema")]
mod judge;
#[cfg(feature = "schema")]
mod strict;

use std::{fmt, ops::Deref, sync::Arc};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Fault;

/// The form in which an agent takes a schema.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum SchemaForm {
    AsGiven,
    /// OpenAI's strict form.
    Strict,
}

type Prepare = fn(&Value, SchemaForm) -> Result<Schema, Fault>;

/// A JSON Schema that describes an object. Make one from a [`Value`].
///
/// The one that a provider or a dialect is given has been checked, and is in the form that its agent needs.
#[derive(Clone, Debug, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(from = "Value", into = "Value")]
#[schemars(inline, description = "")]
pub struct Schema {
    json: Arc<Value>,
    /// Named only where a schema is made, so that a host which makes none links no validator. That is most of this
    /// crate's code, and each keeper would load it again.
    prepare: Prepare,
    /// Present once the schema has been prepared.
    reader: Option<Arc<dyn Reader>>,
}

/// Holds a value to the caller's own schema.
trait Reader: fmt::Debug + Send + Sync {
    fn read(&self, value: &Value) -> Result<Value, String>;
}

impl Schema {
    /// Checks the caller's schema, and gives it in this form.
    pub(crate) fn prepared(self, form: SchemaForm) -> Result<Self, Fault> {
        match self.reader {
            Some(_) => Ok(self),
            None => (self.prepare)(&self.json, form),
        }
    }

    /// The value in the caller's own form, or why it does not fit. The reason completes a sentence about the value.
    pub(crate) fn read(&self, value: &Value) -> Result<Value, String> {
        match &self.reader {
            Some(reader) => reader.read(value),
            None => match self.clone().prepared(SchemaForm::AsGiven) {
                Ok(prepared) => prepared.read(value),
                Err(fault) => Err(format!("cannot be checked: {fault}")),
            },
        }
    }
}

impl From<Value> for Schema {
    fn from(json: Value) -> Self {
        #[cfg(feature = "schema")]
        let prepare = judge::prepare;
        #[cfg(not(feature = "schema"))]
        let prepare: Prepare = |_, _| Err(Fault::unsupported("this build", "a schema; turn on the `schema` feature"));
        Self { json: Arc::new(json), prepare, reader: None }
    }
}

impl From<Schema> for Value {
    fn from(schema: Schema) -> Self {
        Arc::unwrap_or_clone(schema.json)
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

impl Eq for Schema {}
