//! The rules for steers, and for calls to the host.

use serde_json::Value;

use super::{
    Checked, Checker, Subject, Violation, ensure,
    fields::{one_of, text},
};

impl Checker {
    pub(super) fn take_control(&mut self, kind: &str, message: &Value) -> Checked {
        if self.must_close {
            ensure(kind == "steered" || kind == "error", || Violation::DroppedWithoutCause)?;
            self.must_close = kind == "steered";
        }
        let turn = message["turn"]["id"].as_str().map(str::to_owned);
        match (kind, message["command"].as_str()) {
            ("tool_call" | "hook_call", _) => {
                self.begin_once(&Subject::Call(text(message, "/call/id")?.into()), "call")
            }
            ("call_end", _) => self.end(&Subject::Call(text(message, "/call")?.into())),
            ("ack", Some("tool_reply" | "hook_reply")) => {
                let call = Subject::Call(text(message, "/call")?.into());
                ensure(self.open.contains_key(&call), || Violation::NotOpen(call.name()))
            }
            ("ack", Some("cancel")) => {
                self.cancelled.extend(turn);
                Ok(())
            }
            ("ack", Some("steer")) => {
                let id = text(message, "/steer")?;
                self.steered_turns.insert(id.into(), turn);
                self.begin_once(&Subject::Steer(id.into()), "steer")
            }
            ("steered", _) => self.take_steered(message),
            _ => Ok(()),
        }
    }

    fn take_steered(&mut self, message: &Value) -> Checked {
        let id = text(message, "/steer")?;
        self.end(&Subject::Steer(id.into()))?;
        let turn = self.steered_turns.remove(id).flatten();
        let is_cancelled = turn.as_ref().is_some_and(|turn| self.cancelled.contains(turn));
        let state = one_of(message, "/state", &["joined", "requeued", "dropped"])?;
        ensure(message.get("as_turn").is_some() == (state == "requeued"), || Violation::Field("/as_turn"))?;
        match state {
            "joined" => ensure(turn.is_some() && turn == self.running, || Violation::JoinedNoTurn(id.into())),
            "requeued" => {
                let as_turn = text(message, "/as_turn")?;
                // The agent may have begun on it in spite of the cancel, which then holds for the new turn too.
                if is_cancelled {
                    self.cancelled.insert(as_turn.into());
                }
                // Several steers that missed a turn together can share the next.
                match self.running.as_deref() == Some(as_turn) {
                    true => Ok(()),
                    false => self.begin_once(&Subject::Turn(as_turn.into()), "user"),
                }
            }
            _ => {
                // The stream does not say which ended turn a steer was for.
                let may_be_cancelled = is_cancelled || (turn.is_none() && !self.cancelled.is_empty());
                self.must_close |= !may_be_cancelled;
                Ok(())
            }
        }
    }

    pub(super) fn begin_once(&mut self, subject: &Subject, count: &'static str) -> Checked {
        ensure(!self.announced.contains(subject), || Violation::Repeated(subject.name()))?;
        self.begin(subject, count)
    }
}
