//! Variables by which a session's processes can be recognised.

use std::ffi::{OsStr, OsString};

use serde::{Deserialize, Serialize};

/// Lists every session that a process runs inside, since an agent's tool may itself be a host.
///
/// Agents hide variables whose names suggest a secret, so this name suggests none.
pub(super) const SESSIONS: &str = "TURNWISE_SESSIONS";
const SEPARATOR: u8 = b':';

/// A variable, and a value that only one session's processes have in it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Marker {
    pub(crate) name: String,
    pub(crate) value: String,
}

impl Marker {
    pub(crate) fn for_new_session() -> Self {
        Self { name: SESSIONS.to_owned(), value: uuid::Uuid::new_v4().simple().to_string() }
    }

    /// The variable's value for an agent whose host has `outer` in it.
    pub(super) fn added_to(&self, outer: Option<&OsStr>) -> OsString {
        let mut list = OsString::new();
        if let Some(outer) = outer {
            list.push(outer);
            list.push(char::from(SEPARATOR).to_string());
        }
        list.push(&self.value);
        list
    }

    /// Whether the marker is among these variables, which have a NUL after each.
    pub(super) fn is_in(&self, environment: &[u8]) -> bool {
        let variables = environment.split(|byte| *byte == 0);
        let lists = variables.filter_map(|variable| variable.strip_prefix(self.name.as_bytes())?.strip_prefix(b"="));
        let mut values = lists.flat_map(|list| list.split(|byte| *byte == SEPARATOR));
        !self.value.is_empty() && values.any(|value| value == self.value.as_bytes())
    }
}
