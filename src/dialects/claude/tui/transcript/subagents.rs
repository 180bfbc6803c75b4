//! What subagents say and do, put in order with the transcript.
//!
//! The files are written on one timer and in no fixed order, so two kinds of line wait. A subagent's first lines wait
//! for its launch to be read. The transcript's line that tells of its end waits for its last lines.

use std::time::{Duration, Instant};

use super::{
    Transcript,
    subagent_files::{HeldLines, Subagent, SubagentEnd},
};
use crate::{
    dialects::{
        Effects,
        claude::{
            content::StopReason,
            notification::Origin,
            tools::{Caller, LAUNCHING_TOOLS},
            tui::entry::{Attachment, Entry, EntryKind},
        },
    },
    messages::{Content, Observation, TaskId, TaskStatus, ToolUse},
};

/// A launch in the background is recorded at once. A subagent without one by then is in the foreground.
const LAUNCH_PATIENCE: Duration = Duration::from_millis(300);
/// How long Claude may take over the other files of one flush.
const FLUSH_SPREAD: Duration = Duration::from_millis(25);
/// How long a completed subagent's answer is waited for.
const ANSWER_PATIENCE: Duration = Duration::from_millis(500);

impl Transcript {
    /// Keeps a line of the transcript for later if it tells of a subagent's end, or follows one that does.
    /// Returns whether it has.
    pub(super) fn hold(&mut self, entry: &Entry<'_>, line: &[u8], now: Instant, effects: &mut Effects) -> bool {
        if self.subagents.held.is_none()
            && let Some(end) = self.subagent_end_in(entry, effects)
        {
            let held =
                HeldLines { end, lines: Vec::new(), next_look: now + FLUSH_SPREAD, until: now + ANSWER_PATIENCE };
            self.subagents.held = Some(held);
        }
        let Some(held) = &mut self.subagents.held else {
            return false;
        };
        held.lines.push(line.to_vec());
        true
    }

    fn subagent_end_in(&mut self, entry: &Entry<'_>, effects: &mut Effects) -> Option<SubagentEnd> {
        let text = entry.message.content.first_text();
        let is_notification = matches!(entry.origin, Some(Origin::TaskNotification));
        if entry.kind == EntryKind::QueueOperation || is_notification {
            let notification = self.notification(if is_notification { text } else { entry.content.first_text() })?;
            let is_completed = notification.status? == TaskStatus::Completed;
            let is_followed = self.subagents.followed.contains_key(&notification.task);
            return is_followed.then(|| SubagentEnd { subagents: vec![notification.task], is_completed });
        }
        let returned = entry.message.content.answered_call();
        let call = self.turn.iter().flat_map(|turn| &turn.open_calls).find(|call| Some(&*call.tool_use_id) == returned);
        if let Some(call) = call.filter(|call| may_launch(call)).map(|call| call.tool_use_id.clone()) {
            let outcome = entry.tool_outcome();
            if let Some(id) = outcome.finished_subagent() {
                self.subagent_launched(&id, Some(call), None, effects);
                return Some(SubagentEnd { subagents: vec![id], is_completed: true });
            }
            // The result of a subagent that failed or was interrupted does not name it.
            let (id, _) = self.subagents.in_foreground().find(|(_, it)| it.tool_use_id.as_ref() == Some(&call))?;
            return outcome
                .launched("")
                .is_none()
                .then(|| SubagentEnd { subagents: vec![id.clone()], is_completed: false });
        }
        // A skill that the prompt has forked ends with its output.
        let printed = [text, entry.content.first_text()];
        let is_output = printed.iter().any(|it| it.starts_with("<local-command-std") && !it.ends_with("-launch>"));
        let subagents = Vec::from_iter(self.subagents.in_foreground().filter(|_| is_output).map(|(id, _)| id.clone()));
        (!subagents.is_empty()).then_some(SubagentEnd { subagents, is_completed: false })
    }

    /// Goes on with the lines whose wait is over. The files have just been read to their ends.
    pub(in crate::dialects::claude::tui) fn stop_waiting_for_subagents(&mut self, now: Instant, effects: &mut Effects) {
        let Some(mut held) = self.subagents.held.take() else {
            let is_due = |it: &Subagent| it.early.as_ref().and_then(|early| early.until).is_some_and(|at| at <= now);
            let due = self.subagents.followed.iter().filter(|(_, subagent)| is_due(subagent));
            for id in Vec::from_iter(due.map(|(id, _)| id.clone())) {
                self.read_early_lines(&id, effects);
            }
            return;
        };
        for id in &held.end.subagents {
            self.read_early_lines(id, effects);
        }
        if held.end.is_completed && now < held.until && !self.subagents.have_answered(&held.end.subagents) {
            held.next_look = now + FLUSH_SPREAD;
            self.subagents.held = Some(held);
            return;
        }
        for id in &held.end.subagents {
            self.subagents.unfollow(id, effects);
        }
        let mut lines = held.lines.into_iter();
        if let Some(end) = lines.next() {
            super::parse(&end, effects, |entry, effects| self.entry(entry, effects));
        }
        for line in lines {
            effects.end_moment();
            self.read(&line, now, effects);
        }
    }

    /// Goes on with every line that waits, since no more will be written.
    pub(in crate::dialects::claude::tui) fn release_held_lines(&mut self, effects: &mut Effects) {
        while let Some(until) = self.subagents.held.as_ref().map(|held| held.until) {
            self.stop_waiting_for_subagents(until, effects);
        }
    }

    /// Takes the conversation's record that it has launched a subagent in the background, which is now a task.
    pub(super) fn subagent_went_on(&mut self, id: &TaskId, tool_use_id: Option<String>, effects: &mut Effects) {
        self.subagents.follow(id, effects);
        if let Some(subagent) = self.subagents.followed.get_mut(id) {
            subagent.is_in_background = true;
        }
        self.subagent_launched(id, tool_use_id, None, effects);
    }

    fn subagent_launched(&mut self, id: &TaskId, call: Option<String>, parent: Option<TaskId>, effects: &mut Effects) {
        self.subagents.follow(id, effects);
        if let Some(subagent) = self.subagents.followed.get_mut(id) {
            subagent.tool_use_id = call;
            subagent.parent = parent;
        }
        self.read_early_lines(id, effects);
    }

    /// Forgets the subagents that the ended turn was waiting for. One whose launch is still unread may be the next turn's.
    pub(super) fn leave_foreground_subagents(&mut self, effects: &mut Effects) {
        let is_unread = |subagent: &Subagent| subagent.early.as_ref().is_some_and(|early| early.until.is_some());
        let left = self.subagents.in_foreground().filter(|(_, subagent)| !is_unread(subagent));
        for id in Vec::from_iter(left.map(|(id, _)| id.clone())) {
            self.subagents.unfollow(&id, effects);
        }
    }

    fn read_early_lines(&mut self, id: &TaskId, effects: &mut Effects) {
        let early = self.subagents.followed.get_mut(id).and_then(|subagent| subagent.early.take());
        for line in early.into_iter().flat_map(|early| early.lines) {
            effects.end_moment();
            super::parse(&line, effects, |entry, effects| self.subagent_entry(id, entry, effects));
        }
    }

    /// Takes a line of a subagent's file.
    pub(super) fn subagent_line(&mut self, mut entry: Entry<'_>, line: &[u8], now: Instant, effects: &mut Effects) {
        let Some(id) = entry.agent_id.take() else {
            return;
        };
        let Some(subagent) = self.subagents.followed.get_mut(&id) else {
            return;
        };
        let time = entry.time();
        if time.is_some() && (time < self.not_before || time <= subagent.earlier_work_until) {
            return;
        }
        match &mut subagent.early {
            Some(early) => {
                early.until.get_or_insert(now + LAUNCH_PATIENCE);
                early.lines.push(line.to_vec());
            }
            None => self.subagent_entry(&id, entry, effects),
        }
    }

    fn subagent_entry(&mut self, id: &TaskId, mut entry: Entry<'_>, effects: &mut Effects) {
        let is_users = entry.kind == EntryKind::User;
        if is_users && !entry.message.content.has_tool_result() {
            self.find_launch(id, entry.message.content.first_text());
        }
        let task = self.subagents.task_of(id);
        let Some(subagent) = self.subagents.followed.get_mut(id) else {
            return;
        };
        subagent.newest = subagent.newest.max(entry.time());
        if let Some(Attachment::Rewrite(id, input)) = entry.attachment() {
            self.tools.hook_rewrote(&id, input);
        }
        if !is_users && entry.kind != EntryKind::Assistant {
            return;
        }
        let stop_reason = entry.message.stop_reason.as_deref().and_then(|reason| reason.parse().ok());
        subagent.has_answered = matches!(stop_reason, Some(StopReason::EndTurn | StopReason::StopSequence));
        if let Some(cwd) = entry.cwd.take() {
            self.tools.folders.cwd = cwd;
        }
        let mut launched = None;
        for mut content in std::mem::take(&mut entry.message.content).into_content() {
            match &mut content {
                Content::ToolUse(call) => {
                    self.tools.describe_call(call, Caller::Subagent);
                    subagent.open_calls.push(ToolUse::clone(call));
                }
                Content::ToolResult(result) => {
                    self.tools.describe_result(result, &entry.evidence(false), effects);
                    let call = subagent.open_calls.extract_if(.., |call| call.tool_use_id == result.tool_use_id).next();
                    if let Some(call) = call.filter(may_launch) {
                        launched = entry.tool_outcome().subagent().map(|child| (child, call.tool_use_id));
                    }
                }
                _ if is_users || entry.message.is_synthetic() => continue,
                _ => {}
            }
            let tool_use_id = subagent.tool_use_id.clone();
            effects.observe(Observation::TaskContent { task: task.clone(), tool_use_id, content });
        }
        if let Some((child, call)) = launched {
            self.subagent_launched(&child, Some(call), Some(id.clone()), effects);
        }
    }

    /// Finds the call that launched a subagent by its prompt. In the foreground, only the result names the subagent.
    fn find_launch(&mut self, id: &TaskId, prompt: &str) {
        let followed = &self.subagents.followed;
        if followed.get(id).is_none_or(|subagent| subagent.tool_use_id.is_some()) {
            return;
        }
        let is_taken = |call: &ToolUse| followed.values().any(|it| it.tool_use_id.as_ref() == Some(&call.tool_use_id));
        let own_calls = self.turn.iter().flat_map(|turn| &turn.open_calls).map(|call| (None, call));
        let nested_calls = followed.iter().flat_map(|(id, it)| it.open_calls.iter().map(move |call| (Some(id), call)));
        let launch = own_calls
            .chain(nested_calls)
            .find(|(_, call)| may_launch(call) && call.input["prompt"] == prompt && !is_taken(call))
            .map(|(parent, call)| (parent.cloned(), call.tool_use_id.clone()));
        if let Some((parent, call)) = launch
            && let Some(subagent) = self.subagents.followed.get_mut(id)
        {
            subagent.parent = parent;
            subagent.tool_use_id = Some(call);
        }
    }
}

/// A skill can run in a subagent too.
fn may_launch(call: &ToolUse) -> bool {
    LAUNCHING_TOOLS.contains(&call.tool.as_str()) || call.tool == "Skill"
}
