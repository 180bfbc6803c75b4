//! What each response of the server's leads to.

use serde_json::Value;

use super::{
    AppServer, SentPrompt,
    commands::Work,
    configuring, host,
    incoming::{Diagnostic, Page, RpcMessage, StartedTurn, Terminal},
    outgoing::{OpeningStep, Purpose},
};
use crate::{
    dialects::Effects,
    messages::{
        Basis, Configuration, Decision, Ending, ErrorCode, Failure, Fault, NoticeKind, Observation, Permissions, Ticket,
    },
};

impl AppServer {
    pub(super) fn response(&mut self, id: &Value, response: &RpcMessage<'_>, effects: &mut Effects) {
        let terminals = || response.result().map(|page: Page<Terminal>| page.data);
        match self.rpc.answered(id) {
            Some(Purpose::Opening(step)) => self.step_answered(step, response, effects),
            Some(Purpose::Prompt(ticket)) => self.prompt_answered(ticket, response, effects),
            Some(Purpose::Sweep { thread }) => match terminals() {
                Ok(terminals) => self.threads.sweep(&thread, &terminals, &mut self.rpc, effects),
                Err(why) => effects.notice(NoticeKind::Warning, format!("cannot stop the turn's commands: {why}")),
            },
            Some(Purpose::Stop { thread, item }) => match terminals() {
                Ok(terminals) => {
                    if let Some(terminal) = terminals.iter().find(|terminal| terminal.item_id == item) {
                        self.threads.terminate(&thread, terminal, &mut self.rpc, effects);
                    }
                }
                Err(why) => {
                    let fault = Fault::new(ErrorCode::Unsupported, format!("cannot stop task '{item}': {why}"));
                    effects.observe(Observation::Error(fault));
                }
            },
            Some(Purpose::CheckEffort(change)) => {
                match configuring::check_effort(&change, &self.threads.model, response) {
                    Ok(()) => self.send_change(change, effects),
                    Err(fault) => self.configured(Err(fault), effects),
                }
            }
            Some(Purpose::ListModels) => {
                if let Some(listings) = &mut self.listings {
                    listings.models_listed(response, effects);
                }
            }
            Some(Purpose::ListSkills) => {
                if let Some(listings) = &mut self.listings {
                    listings.skills_listed(response, effects);
                }
            }
            Some(Purpose::Change(change)) => self.change_answered(change, response, effects),
            Some(Purpose::Denial(key)) => {
                if let Some(Diagnostic { message }) = &response.error {
                    effects
                        .notice(NoticeKind::Warning, format!("codex did not take the reason for a denial: {message}"));
                }
                self.resolve(&key, Decision::Deny, effects);
            }
            Some(Purpose::HookText(id)) => host::text_added(id, response, effects),
            Some(Purpose::Nothing) | None => {}
        }
    }

    fn step_answered(&mut self, step: OpeningStep, response: &RpcMessage<'_>, effects: &mut Effects) {
        let Some(opening) = &mut self.opening else {
            return;
        };
        match opening.answered(step, response, &mut self.rpc, effects) {
            Ok(Some(opened)) => {
                if let Some(listings) = &mut self.listings {
                    listings.opened(&opened, opening.permissions_of(&opened), &mut self.rpc, effects);
                }
                self.configurer = opening.configurer();
                self.requests.rules = opening.approval_rules();
                self.requests.rules.follow(opened.sandbox(), &opened.approval_policy);
                self.threads.sandbox = opened.sandbox();
                self.threads.root = opened.thread.id;
                self.threads.model = opened.model;
            }
            Ok(None) => {}
            Err(fault) => return self.refuse_to_open(fault, effects),
        }
        if let Some(ready) = opening.ready(&self.rpc) {
            self.opening = None;
            effects.observe(ready);
        }
    }

    pub(super) fn refuse_to_open(&mut self, fault: Fault, effects: &mut Effects) {
        // A held prompt must not go out while a refused session is being stopped.
        self.rpc.forget_all();
        effects.observe(Observation::Failed(fault));
    }

    fn change_answered(&mut self, change: Configuration, response: &RpcMessage<'_>, effects: &mut Effects) {
        let outcome = self.configurer.answered(&change, response, effects);
        if let (Ok(_), Some(model)) = (&outcome, change.model.clone()) {
            self.threads.model = model;
        }
        if let Ok(Some(changed)) = &outcome {
            self.threads.sandbox = changed.sandbox;
            self.requests.rules.follow(changed.sandbox, &changed.approval_policy);
        }
        let outcome = outcome.map(|sandbox| sandbox.map(Into::into));
        if let (Some(listings), Ok(permissions)) = (&mut self.listings, &outcome) {
            listings.changed(&change, permissions.as_ref());
        }
        self.configured(outcome, effects);
    }

    pub(super) fn send_change(&mut self, change: Configuration, effects: &mut Effects) {
        if let Err(fault) = self.configurer.send(change, &self.threads.root, &mut self.rpc, effects) {
            self.configured(Err(fault), effects);
        }
    }

    fn configured(&self, outcome: Result<Option<Permissions>, Fault>, effects: &mut Effects) {
        effects.observe(Observation::Configured(outcome));
        if let Some(listings) = &self.listings {
            listings.report(effects);
        }
    }

    fn prompt_answered(&mut self, ticket: Ticket, response: &RpcMessage<'_>, effects: &mut Effects) {
        let Some(sent) = self.sent.take_if(|sent| sent.ticket == ticket) else {
            return;
        };
        if sent.work == Work::Compaction && response.error.is_none() {
            self.sent = Some(sent);
            return;
        }
        match response.result() {
            Ok(StartedTurn { turn }) => self.sent = Some(SentPrompt { turn: Some(turn.id), ..sent }),
            // The turn may be running, and nothing could tell which one it is.
            Err(why) if response.error.is_none() => {
                let fault = Fault::new(ErrorCode::AgentExited, format!("codex took the prompt, but {why}"));
                effects.observe(Observation::Failed(fault));
            }
            Err(why) => {
                let ending =
                    Ending::failed(Basis::ERROR, Failure::Undelivered, format!("codex refused the prompt: {why}"));
                effects.observe(Observation::PromptRefused(ticket, ending));
            }
        }
    }
}
