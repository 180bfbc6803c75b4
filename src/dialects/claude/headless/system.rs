//! The `system` lines, which tell of Claude's own state, its retries, its hooks and its tasks.

use super::{
    Headless,
    goal::Goal,
    line::{HookOutput, Retry, System},
    values::SessionState,
};
use crate::{
    dialects::{
        Effects,
        claude::{api_error::ApiError, permission_mode::permissions_in, tools::TodoList},
    },
    messages::{Basis, Ending, Failure, NoticeKind, Observation, json},
};

/// A login or a key helper gets this many tries. Claude would go on for three minutes.
const TRIES_TO_REFRESH: u32 = 3;

impl Headless {
    pub(super) fn system(&mut self, line: System, effects: &mut Effects) {
        match line {
            System::Init { session_id, cwd, mcp_servers, mcp_server_errors } => {
                if let Some(cwd) = cwd {
                    self.tools.folders.cwd = cwd;
                }
                if let Err(fault) = self.check_server_names(&mcp_servers) {
                    return effects.observe(Observation::Failed(fault));
                }
                self.open_turn(effects);
                for server in mcp_servers.iter().filter(|server| server.status == "failed") {
                    self.warn_of_server(&server.name, "failed to start", effects);
                }
                for server in &mcp_server_errors {
                    self.warn_of_server(&server.name, &format!("was not started: {}", server.message), effects);
                }
                if let Some(id) = session_id.filter(|id| *id != self.session_id) {
                    self.session_id.clone_from(&id);
                    self.goal = Goal::None;
                    self.tools.todo_list = TodoList::default();
                    effects.observe(Observation::SessionChanged(id));
                }
            }
            System::ApiRetry(retry) => self.retry(&retry, effects),
            System::ModelFallback { original_model, fallback_model } => {
                let [from, to] = [original_model, fallback_model].map(Option::unwrap_or_default);
                effects.notice(NoticeKind::ModelFallback, format!("{from} gave no answer, so {to} is tried"));
            }
            System::CompactBoundary { compact_metadata } => {
                if let Some(subfolders) = &self.subfolders {
                    subfolders.forget();
                }
                if compact_metadata["trigger"] != "manual" {
                    effects.notice(NoticeKind::Compacted, "Claude compacted the conversation");
                }
            }
            System::Informational { content, prevent_continuation: true, .. } => {
                if let Some(turn) = &mut self.turn {
                    turn.blocked = Some(content.first_text().to_owned());
                }
            }
            System::Informational { content, level: Some(level), .. } if level == "warning" => {
                effects.notice(NoticeKind::Warning, content.first_text());
            }
            // A hook's message for the user comes as "PostToolUse:Read says: …".
            System::Informational { content, .. } if content.first_text().contains(" says: ") => {
                effects.notice(NoticeKind::Warning, content.first_text());
            }
            System::Status { permission_mode: Some(mode), .. } => {
                if let Some(listings) = self.listings.as_mut().filter(|_| self.change.is_none()) {
                    listings.mode_changed(&mode, effects);
                }
                effects.observe(permissions_in(&mode));
                effects.observe(Observation::PermissionMode(mode));
            }
            System::CommandsChanged { commands } => {
                if let Some(listings) = &mut self.listings {
                    listings.commands_changed(commands, effects);
                }
            }
            System::Status { compact_error: error @ Some(_), .. } => {
                if let Some(turn) = &mut self.turn {
                    turn.command_error.clone_from(&error);
                }
            }
            System::HookStarted(line) => {
                // It runs before any other sign of a turn that Claude begins by itself, and may take long.
                if line.hook_event == "UserPromptSubmit" {
                    self.open_turn(effects);
                }
                if self.host.policy.is_some() {
                    self.rewrites.started(&line);
                }
                self.hooks.started(line);
                effects.observe(Observation::Activity);
            }
            System::HookResponse(line) => {
                if let Some(turn) = &mut self.turn
                    && let Ok(HookOutput { r#continue: false, stop_reason }) = json::parse(line.stdout.as_bytes())
                {
                    turn.stop_reason = stop_reason;
                }
                if !self.awaited_hook_ended(&line, effects) {
                    self.rewrites.ended(&line);
                }
                self.hooks.ended(&line, &mut self.tasks, effects);
                effects.observe(Observation::Activity);
            }
            System::SessionStateChanged { state } => self.state_changed(&state, effects),
            System::TaskStarted(line) => self.tasks.started(line, effects),
            System::TaskUpdated(line) => self.tasks.updated(&line, effects),
            System::TaskNotification(line) => {
                if let Some(turn) = &mut self.turn {
                    turn.fork_failed |= line.is_failed_fork();
                }
                self.tasks.ended(line, effects);
            }
            System::BackgroundTasksChanged { tasks, waiting_task_ids } => {
                self.tasks.listed(&tasks, &waiting_task_ids, effects)
            }
            _ => effects.observe(Observation::Activity),
        }
    }

    fn state_changed(&mut self, state: &str, effects: &mut Effects) {
        match state.parse() {
            Ok(SessionState::Running | SessionState::RequiresAction) => self.is_running = true,
            Ok(SessionState::Idle) => {
                self.is_running = false;
                self.tasks.all_heard(effects);
                self.report_held_calls(effects);
                self.policy.forget_judged_calls();
                self.rewrites.forget_calls();
                self.subagent_calls.clear();
                if let Some(turn) = self.turn.take() {
                    let ending = match turn.is_interrupted {
                        true => Ending::cancelled(Basis::INTERRUPTED),
                        false => Ending::failed(
                            Basis("fallback:idle"),
                            Failure::Stalled,
                            "Claude went idle without a result",
                        ),
                    };
                    effects.observe(Observation::TurnEnded(ending));
                }
            }
            Err(_) => {}
        }
        effects.observe(Observation::Activity);
    }

    fn warn_of_server(&mut self, name: &str, problem: &str, effects: &mut Effects) {
        if self.failed_servers.insert(name.to_owned()) {
            effects.notice(NoticeKind::Warning, format!("the MCP server '{name}' {problem}"));
        }
    }

    fn retry(&mut self, retry: &Retry, effects: &mut Effects) {
        let Retry { attempt, max_retries, error_status, error, .. } = retry;
        if let Some(ending) = self.account_block(retry)
            && let Some(turn) = self.turn.as_mut().filter(|turn| !turn.is_interrupted)
        {
            turn.account_block = Some(ending);
            return self.interrupt(effects);
        }
        let status = error_status.map(|status| format!(" ({status})")).unwrap_or_default();
        effects.notice(NoticeKind::Retry, format!("{error}{status}; retry {attempt} of {max_retries}"));
    }

    /// The ending for a retry that is not worth waiting for, since the account is blocked.
    fn account_block(&self, retry: &Retry) -> Option<Ending> {
        let error = ApiError { status: retry.error_status, kind: Some(&retry.error), ..ApiError::default() };
        if let Some(limit) = &retry.usage_limit {
            // Claude would wait for the reset, in silence and for hours.
            let text = "the account's usage limit has been reached";
            return Some(
                ApiError { cause: Some("usage_limit_reached"), text, resets_at: limit.resets_at, ..error }.ending(),
            );
        }
        let is_hopeless = retry.error_status == Some(401) && (self.key_is_static || retry.attempt >= TRIES_TO_REFRESH);
        let text = "the model's API refused the credential (401); check the key, or sign in again";
        is_hopeless.then(|| ApiError { text, ..error }.ending())
    }
}
