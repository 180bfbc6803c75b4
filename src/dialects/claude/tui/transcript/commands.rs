//! The turns of `/commands` that Claude runs itself.

use serde::Deserialize;

use super::{PLAN, Transcript, TuiTurn};
use crate::{
    dialects::{
        Effects,
        claude::{api_error::api_failure_in, command_output::Output, content::COMMAND, tui::prompt},
    },
    messages::{Basis, Content, Ending, Failure, Observation, TaskId, TaskKind, TaskRef, TaskStart, json},
};

/// An error of the model's API, as a hook has told of it.
#[derive(Debug)]
pub(super) struct ReportedApiError {
    kind: String,
    text: String,
}

/// What a local command has printed.
struct Printed {
    text: String,
    is_error: bool,
    /// The subagent in which a forked skill goes on.
    launched: Option<TaskStart>,
}

impl Printed {
    fn parse(text: &str) -> Option<Self> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Fork {
            agent_id: String,
            description: Option<String>,
        }
        let fork = text.strip_suffix("</forked-skill-launch>").and_then(|it| it.rsplit_once("\n<forked-skill-launch>"));
        let (text, fork) = fork.map_or((text, None), |(text, fork)| (text, json::parse::<Fork>(fork.as_bytes()).ok()));
        let inside = |tag: &str| Some(text.strip_prefix(&format!("<{tag}>"))?.trim_end_matches(&format!("</{tag}>")));
        let stdout = inside("local-command-stdout");
        let stderr = inside("local-command-stderr");
        let launched = fork.map(|Fork { agent_id, description }| TaskStart {
            summary: description,
            ..TaskStart::new(TaskRef { id: TaskId(agent_id), kind: TaskKind::Agent })
        });
        Some(Self { text: strip_ansi_escapes::strip_str(stdout.or(stderr)?), is_error: stderr.is_some(), launched })
    }
}

impl Transcript {
    pub(in crate::dialects::claude::tui) fn expects_command(&self) -> bool {
        self.expected
            .as_ref()
            .is_some_and(|expected| expected.prompt_id.is_none() && prompt::is_command(&expected.text))
    }

    /// Begins the turn of the expected local command, if there is one.
    pub(in crate::dialects::claude::tui) fn command_began(&mut self, effects: &mut Effects) {
        if self.expects_command() && self.turn.is_none() {
            let built_in = self.expected.as_ref().map(|expected| expected.text.clone());
            self.accept(TuiTurn { ends_on_output: true, built_in, ..TuiTurn::default() }, effects);
        }
    }

    /// Claude has started anew, which is how a command such as `/tui` takes effect. It records nothing of that command.
    pub(in crate::dialects::claude::tui) fn restarted(&mut self, effects: &mut Effects) {
        self.command_began(effects);
        effects.end_moment();
        if self.turn.as_ref().is_some_and(|turn| turn.built_in.is_some()) {
            self.end(Ending::success(COMMAND), effects);
        }
    }

    /// Returns whether it is a command's dialog.
    pub(in crate::dialects::claude::tui) fn dialog_opened(&mut self, effects: &mut Effects) -> bool {
        self.command_began(effects);
        if let Some(turn) = &mut self.turn {
            turn.met_dialog = true;
        }
        self.is_command_in_dialog()
    }

    fn is_command_in_dialog(&self) -> bool {
        self.turn.as_ref().is_some_and(|turn| turn.ends_on_output && turn.met_dialog)
    }

    /// Ends the turn of a command whose dialog has closed, unless the command has confirmed a change meanwhile.
    pub(in crate::dialects::claude::tui) fn command_dialog_closed(
        &mut self,
        mut message: String,
        effects: &mut Effects,
    ) {
        let Some(turn) = self.turn.as_ref().filter(|_| self.is_command_in_dialog()) else {
            return;
        };
        if !turn.printed.is_empty() {
            message += &format!(" The command then printed: {}", turn.printed);
        }
        self.end(Ending::failed(COMMAND, Failure::Undelivered, message), effects);
    }

    pub(in crate::dialects::claude::tui) fn api_failed(&mut self, kind: String, text: String) {
        self.api_error = Some(ReportedApiError { kind, text });
    }

    fn failure_in(&self, output: &str) -> Option<Ending> {
        // A compaction prints it after words of its own.
        let output = output.strip_prefix("Error during compaction: ").unwrap_or(output);
        let told = self.api_error.as_ref().filter(|error| !output.is_empty() && error.text == output);
        api_failure_in(output, told.map(|error| error.kind.as_str()))
    }

    /// A local command has no end marker, but its output is the last thing that it writes.
    pub(super) fn command_output(&mut self, text: &str, effects: &mut Effects) {
        let Some(Printed { text: output, is_error, launched }) = Printed::parse(text) else {
            return;
        };
        self.command_began(effects);
        // The transcript says so only with the next prompt.
        if output == "Turned on plan mode" {
            effects.observe(Observation::PermissionMode(PLAN.to_owned()));
        }
        if let Some(start) = launched {
            let id = start.task.id.clone();
            effects.observe(Observation::TaskStarted(start));
            self.subagent_went_on(&id, None, effects);
        }
        effects.end_moment();
        let Some(turn) = self.turn.as_mut().filter(|turn| turn.ends_on_output && !turn.has_output) else {
            return;
        };
        // A skill's output is the model's answer, which may have any words.
        let meaning = turn.built_in.as_ref().map_or(Output::Report, |command| Output::of(command, &output));
        // What closing a dialog prints is no result. But one also shows while a new setting is checked and saved.
        if turn.met_dialog && matches!(meaning, Output::Report | Output::Unconfirmed) {
            turn.printed = output;
            return;
        }
        let ending = if turn.compacted {
            Ending::success(Basis("marker:compact_boundary"))
        } else if turn.interrupted && meaning != Output::Confirmation {
            Ending::cancelled(Basis::INTERRUPTED)
        } else if let Some(failure) = self.failure_in(&output) {
            self.note_limit(failure)
        } else if is_error || meaning.is_failure() {
            Ending::failed(COMMAND, Failure::Api, output)
        } else {
            if !output.trim().is_empty() {
                effects.observe(Observation::Content(Content::Text(output)));
                effects.end_moment();
            }
            Ending::success(COMMAND)
        };
        self.end(ending, effects);
    }
}
