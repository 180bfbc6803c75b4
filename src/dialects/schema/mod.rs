//! The JSON Schema that a session's answers are held to.

#[cfg(feature = "schema")]
mod given;
#[cfg(feature = "schema")]
mod judge;
#[cfg(feature = "schema")]
mod strict;

use std::{fmt, ops::Deref, sync::Arc};

use serde_json::Value;

use super::{Dialect, Provider};
use crate::messages::{ErrorCode, Fault};

type Prepare = fn(&Value, &dyn Provider) -> Result<Schema, Fault>;

/// A JSON Schema of the answer. Make one from a [`Value`].
///
/// The one that a provider is given to plan with has been checked, and is in the form that its agent needs.
#[derive(Clone, Debug)]
pub struct Schema {
    json: Value,
    /// Named only where a schema is made, so that a host which makes none links no validator. That is most of this
    /// crate's code, and each keeper would load it again.
    prepare: Prepare,
    /// Present once the schema has been prepared.
    enforcer: Option<Arc<dyn Enforcer>>,
}

/// Holds a dialect's answers to the caller's own schema.
trait Enforcer: fmt::Debug + Send + Sync {
    fn wrap(self: Arc<Self>, dialect: Box<dyn Dialect>) -> Box<dyn Dialect>;
}

impl Schema {
    /// Checks the caller's schema, and gives it in the form that this provider needs.
    pub(crate) fn prepared_for(self, provider: &dyn Provider) -> Result<Self, Fault> {
        match self.enforcer {
            Some(_) => Ok(self),
            None => (self.prepare)(&self.json, provider),
        }
    }

    pub(crate) fn enforce_on(&self, dialect: Box<dyn Dialect>) -> Result<Box<dyn Dialect>, Fault> {
        match &self.enforcer {
            Some(enforcer) => Ok(enforcer.clone().wrap(dialect)),
            None => Err(Fault::new(ErrorCode::Internal, "the schema has not been prepared")),
        }
    }
}

impl From<Value> for Schema {
    fn from(json: Value) -> Self {
        #[cfg(feature = "schema")]
        let prepare = judge::prepare;
        #[cfg(not(feature = "schema"))]
        let prepare: Prepare = |_, _| Err(Fault::unsupported("this build", "a schema; turn on the `schema` feature"));
        Self { json, prepare, enforcer: None }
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
