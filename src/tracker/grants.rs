//! What a person has allowed for the rest of the session. It is kept here, so it outlives an agent and is in no settings.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::messages::{Approval, Decision, ToolAction};

/// What an approval is about, as far as a grant tells two apart.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Subject {
    /// Whether the policy asks. The agent asks for more than the policy does, such as to leave its sandbox.
    is_the_policys: bool,
    circumstances: String,
    tool: String,
    action: ToolAction,
    operation: String,
}

impl Subject {
    pub(super) fn of(approval: &Approval, circumstances: String, is_the_policys: bool) -> Self {
        Self {
            is_the_policys,
            circumstances,
            tool: approval.tool.clone(),
            action: approval.action.clone(),
            operation: approval.operation.clone(),
        }
    }

    fn covers(&self, asked: &Self) -> bool {
        use ToolAction::{Fetch, Host, Mcp, Read, Run, Search, Write};
        let is_within = match (&self.action, &asked.action) {
            (Run { .. } | Fetch { .. }, _) => self.action == asked.action,
            (Read { paths: granted }, Read { paths })
            | (Write { paths: granted }, Write { paths })
            | (Search { paths: granted }, Search { paths })
                if !paths.is_empty() =>
            {
                paths.iter().all(|path| granted.contains(path))
            }
            (Mcp, Mcp) | (Host, Host) => self.tool == asked.tool,
            _ => self == asked,
        };
        is_within && self.is_the_policys == asked.is_the_policys && self.circumstances == asked.circumstances
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Grants(Vec<Grant>);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Grant {
    subject: Subject,
    /// An edit fits only the very operation that it was made for.
    edited_input: Option<Value>,
}

impl Grants {
    pub(super) fn add(&mut self, subject: Subject, edited_input: Option<Value>) {
        self.0.push(Grant { subject, edited_input });
    }

    /// The decision that has been made already.
    pub(super) fn decide(&self, asked: &Subject) -> Option<Decision> {
        self.0.iter().rev().find_map(|grant| match &grant.edited_input {
            Some(input) => (grant.subject == *asked).then(|| Decision::AllowEdited(input.clone())),
            None => grant.subject.covers(asked).then_some(Decision::Allow),
        })
    }
}
