//! The names by which a client refers to turns, requests, steers, calls and tasks.

use std::{fmt, str::FromStr};

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

macro_rules! numbered_id {
    ($(#[$doc:meta])* $name:ident, $prefix:literal) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, JsonSchema)]
        #[schemars(extend("pattern" = concat!("^", $prefix, "[1-9][0-9]*$")))]
        #[allow(clippy::exhaustive_structs, reason = "an id is only its value")]
        pub struct $name(#[schemars(with = "String")] pub u64);

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                write!(f, concat!($prefix, "{}"), self.0)
            }
        }

        impl FromStr for $name {
            type Err = NotAnId;

            fn from_str(text: &str) -> Result<Self, NotAnId> {
                let id = text.strip_prefix($prefix).and_then(|number| number.parse().ok()).map(Self);
                // `t-01` and `t-+1` parse as numbers, but were never handed out.
                id.filter(|id| id.to_string() == text).ok_or(NotAnId)
            }
        }

        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                String::deserialize(deserializer)?.parse().map_err(de::Error::custom)
            }
        }

        impl Serialize for $name {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }
    };
}

numbered_id!(
    /// A turn of one session: `t-1`, `t-2` and so on.
    TurnId,
    "t-"
);
numbered_id!(
    /// A question or an approval of one session: `i-1`, `i-2` and so on.
    RequestId,
    "i-"
);
numbered_id!(
    /// A steer of one session: `s-1`, `s-2` and so on.
    SteerId,
    "s-"
);
numbered_id!(
    /// A call to the host in one session: `c-1`, `c-2` and so on. The numbers rise, with gaps.
    HostCallId,
    "c-"
);

/// The text does not have the shape of an id.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("not an id")]
#[non_exhaustive]
pub struct NotAnId;

/// A background task, as the agent names it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
#[allow(clippy::exhaustive_structs, reason = "an id is only its value")]
pub struct TaskId(pub String);

impl fmt::Display for TaskId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl From<&str> for TaskId {
    fn from(id: &str) -> Self {
        Self(id.to_owned())
    }
}
