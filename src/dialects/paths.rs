//! The paths that a model writes, and those that a dialect reports.

use std::path::{Component, Path, PathBuf};

use crate::messages::{Ask, Content, FileDiff, HostRequest, Observation, ToolAction};

/// Resolves `.` and `..` by the text alone, as the agents do.
pub(super) fn normalised(path: &Path) -> PathBuf {
    let mut normal = PathBuf::new();
    for part in path.components() {
        match part {
            Component::ParentDir => _ = normal.pop(),
            Component::CurDir => {}
            _ => normal.push(part),
        }
    }
    normal
}

/// Takes out each action and diff that names a relative path, and gives such a path if there was one.
///
/// Clients are promised absolute paths, and a guess at the folder could make a policy allow the wrong file.
pub(super) fn take_relative(fact: &mut Observation) -> Option<PathBuf> {
    match fact {
        Observation::Content(content) | Observation::TaskContent { content, .. } => match content {
            Content::ToolUse(call) => take_from_action(&mut call.action),
            Content::ToolResult(result) => {
                let of_call = result.ran.as_mut().and_then(|call| take_from_action(&mut call.action));
                of_call.or(take_from_diffs(&mut result.diffs))
            }
            _ => None,
        },
        Observation::InputAsked(asked) => match &mut asked.ask {
            Ask::Approval(approval) => take_from_action(&mut approval.action).or(take_from_diffs(&mut approval.diffs)),
            _ => None,
        },
        Observation::HostCalled(call) => match &mut call.request {
            HostRequest::Policy(pending) => take_from_action(&mut pending.action),
            _ => None,
        },
        _ => None,
    }
}

fn take_from_action(action: &mut ToolAction) -> Option<PathBuf> {
    let (ToolAction::Read { paths } | ToolAction::Write { paths } | ToolAction::Search { paths }) = action else {
        return None;
    };
    let relative = paths.iter().find(|path| path.is_relative())?.clone();
    *action = ToolAction::Other;
    Some(relative)
}

fn take_from_diffs(diffs: &mut Vec<FileDiff>) -> Option<PathBuf> {
    let relative_in =
        |diff: &FileDiff| diff.old_path.iter().chain([&diff.path]).find(|path| path.is_relative()).cloned();
    let relative = diffs.iter().find_map(relative_in)?;
    diffs.retain(|diff| relative_in(diff).is_none());
    Some(relative)
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;
    use crate::{dialects::Effects, messages::ToolUse};

    fn writing(action: ToolAction) -> Observation {
        Observation::Content(ToolUse::new("1", "Write", Value::Null, action).into())
    }

    #[test]
    fn a_call_with_a_relative_path_claims_no_action_and_a_notice_names_the_path() {
        let mut effects = Effects::default();
        effects.observe(writing(ToolAction::Write { paths: vec!["/work/a".into(), "sub/b".into()] }));
        let [Observation::Notice(notice), call] = &effects.observations.facts[..] else { panic!("{effects:?}") };
        assert!(notice.text.contains("sub/b"), "{notice:?}");
        assert_eq!(*call, writing(ToolAction::Other));
    }

    #[test]
    fn only_the_diffs_with_a_relative_path_are_taken() {
        let mut moved = FileDiff::added("/work/b", "");
        moved.old_path = Some("b".into());
        let mut diffs = vec![FileDiff::added("/work/a", ""), moved, FileDiff::added("c", "")];
        assert_eq!(take_from_diffs(&mut diffs), Some("b".into()));
        assert_eq!(diffs, [FileDiff::added("/work/a", "")]);
    }
}
