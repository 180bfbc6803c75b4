//! What can go wrong with the database, and whether trying again can help.

use std::time::Duration;

use crate::messages::{ErrorCode, Fault};

/// PostgreSQL's classes for a broken connection, a rolled back transaction and a server that is stopping or starting.
const PASSING_CLASSES: [&str; 4] = ["08", "25", "40", "57"];
/// Too many connections, and too many unread notifications. The latter comes after a commit, which a repeat will find.
const PASSING_CODES: [&str; 2] = ["53300", "54000"];
/// SQLite's primary codes for a database that is busy or locked.
const PASSING_SQLITE_CODES: [u32; 2] = [5, 6];

pub(in crate::store) type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, thiserror::Error)]
pub(in crate::store) enum Error {
    #[error(transparent)]
    Engine(#[from] sqlx::Error),
    #[error("it gave no answer within {0:?}")]
    Silent(Duration),
    #[error("it holds JSON that cannot be read: {0}")]
    Unreadable(#[from] serde_json::Error),
    /// The database works, and what it holds rules the request out.
    #[error(transparent)]
    Refused(#[from] Fault),
}

impl Error {
    pub(in crate::store) fn may_pass(&self) -> bool {
        match self {
            Self::Silent(_) | Self::Engine(sqlx::Error::Io(_) | sqlx::Error::Protocol(_)) => true,
            Self::Engine(sqlx::Error::Database(error)) => {
                let code = error.code().unwrap_or_default();
                match error.try_downcast_ref::<sqlx::sqlite::SqliteError>() {
                    Some(_) => code.parse().is_ok_and(|code: u32| PASSING_SQLITE_CODES.contains(&(code & 0xff))),
                    None => {
                        PASSING_CODES.contains(&&*code) || PASSING_CLASSES.iter().any(|class| code.starts_with(class))
                    }
                }
            }
            _ => false,
        }
    }

    pub(in crate::store) fn into_fault(self, store: &str) -> Fault {
        match self {
            Self::Refused(fault) => fault,
            error => Fault::new(ErrorCode::Store, format!("the store ({store}) failed: {error}")).with_source(error),
        }
    }
}
