//! The exit statuses that `turnwise run` and `turnwise session` share.

use std::process::ExitCode;

use turnwise::{RunError, RunErrorKind};

#[derive(Clone, Copy)]
pub enum Exit {
    Success = 0,
    Failed = 1,
    Refused = 2,
    Blocked = 3,
    Outage = 4,
    Interrupted = 130,
}

impl From<&RunError> for Exit {
    fn from(error: &RunError) -> Self {
        match error.kind {
            RunErrorKind::Refused | RunErrorKind::UnknownConversation => Self::Refused,
            RunErrorKind::Cancelled => Self::Interrupted,
            _ => Self::Outage,
        }
    }
}

impl From<Exit> for ExitCode {
    fn from(exit: Exit) -> Self {
        Self::from(exit as u8)
    }
}
