//! A change of settings. Claude takes one setting at a time, so a refusal undoes those that came before it.

use std::collections::VecDeque;

use serde_json::{Value, json};

use super::{
    Headless,
    control::Purpose,
    control_lines::{Answer, Applied},
};
use crate::{
    dialects::{Effects, claude::permission_mode::permissions_of},
    messages::{Configuration, ErrorCode, Fault, Observation, Permissions},
};

/// A change that is under way.
#[derive(Debug, Default)]
pub(super) struct Change {
    /// The first has been sent.
    steps: VecDeque<Step>,
    /// What takes back the steps that were made.
    undoing: VecDeque<Step>,
    before: Applied,
    permissions: Option<Permissions>,
    /// Present once the steps are those that undo the change.
    refusal: Option<String>,
}

#[derive(Clone, Debug)]
enum Step {
    ReadSettings,
    SetModel(Option<String>),
    /// Without a value, the model's default holds.
    SetEffort(Option<String>),
    /// Claude accepts an effort that it will not use.
    CheckEffort(String),
    KeepAutoModeOutOfPlans,
    SetMode(String),
}

impl Step {
    fn request(&self) -> Value {
        let apply = |settings| json!({ "subtype": "apply_flag_settings", "settings": settings });
        match self {
            Self::ReadSettings | Self::CheckEffort(_) => json!({ "subtype": "get_settings" }),
            Self::SetModel(model) => json!({ "subtype": "set_model", "model": model }),
            Self::SetEffort(effort) => apply(json!({ "effortLevel": effort })),
            Self::KeepAutoModeOutOfPlans => apply(json!({ "useAutoModeDuringPlan": false })),
            Self::SetMode(mode) => json!({ "subtype": "set_permission_mode", "mode": mode }),
        }
    }
}

impl Change {
    /// The model comes first, since it decides which efforts and modes there are. The mode is last, and is never undone.
    fn new(wanted: Configuration, began_in_auto_mode: bool) -> Self {
        let mut steps = VecDeque::from([Step::ReadSettings]);
        if let Some(model) = wanted.model {
            steps.push_back(Step::SetModel(Some(model)));
        }
        if let Some(effort) = wanted.effort {
            steps.push_back(Step::SetEffort(Some(effort.clone())));
            steps.push_back(Step::CheckEffort(effort));
        }
        if let Some(mode) = wanted.permission_mode {
            if began_in_auto_mode && mode != "auto" {
                steps.push_back(Step::KeepAutoModeOutOfPlans);
            }
            // When a plan is approved, Claude returns to the mode that it had before, which may be the bypass.
            if mode == "plan" {
                steps.push_back(Step::SetMode("manual".to_owned()));
            }
            steps.push_back(Step::SetMode(mode));
        }
        Self { steps, ..Self::default() }
    }

    /// Takes Claude's answer to a step, and says why if the step has failed.
    fn note(&mut self, step: Step, answer: Answer) -> Result<(), String> {
        let body = answer?;
        match step {
            Step::ReadSettings => self.before = body.applied,
            Step::SetModel(_) => self.undoing.push_back(Step::SetModel(self.before.model.clone())),
            Step::SetEffort(_) => self.undoing.push_back(Step::SetEffort(self.before.effort.as_str().map(Into::into))),
            Step::CheckEffort(wanted) if body.applied.effort != *wanted => {
                let Applied { model, effort } = body.applied;
                let model = model.unwrap_or_default();
                return Err(format!("the effort '{wanted}' would not hold for {model}, which would run with {effort}"));
            }
            Step::CheckEffort(_) | Step::KeepAutoModeOutOfPlans => {}
            Step::SetMode(wanted) => self.permissions = Some(permissions_of(body.mode.as_ref().unwrap_or(&wanted))),
        }
        Ok(())
    }
}

impl Headless {
    pub(super) fn configure(&mut self, wanted: Configuration, effects: &mut Effects) {
        if let Some(listings) = &mut self.listings {
            listings.model_asked_for(&wanted);
        }
        self.take_next_step(Change::new(wanted, self.began_in_auto_mode), effects);
    }

    pub(super) fn step_answered(&mut self, answer: Answer, effects: &mut Effects) {
        let Some(mut change) = self.change.take() else {
            return;
        };
        let outcome = change.steps.pop_front().map_or(Ok(()), |step| change.note(step, answer));
        if let Err(why) = outcome {
            if let Some(refusal) = change.refusal {
                let message = format!("claude refused a change of settings ({refusal}), and cannot undo it: {why}");
                return effects.observe(Observation::Failed(Fault::new(ErrorCode::Unsupported, message)));
            }
            change.refusal = Some(why);
            change.steps = std::mem::take(&mut change.undoing);
        }
        self.take_next_step(change, effects);
    }

    fn take_next_step(&mut self, change: Change, effects: &mut Effects) {
        if let Some(step) = change.steps.front() {
            self.request(Purpose::Configure, step.request(), effects);
            self.change = Some(change);
            return;
        }
        if let Some(listings) = &mut self.listings
            && let Some(mode) = change.permissions.as_ref().and_then(|permissions| permissions.mode.as_ref())
        {
            listings.mode_changed(mode, effects);
        }
        self.refresh_catalog(effects);
        effects.observe(Observation::Configured(match change.refusal {
            Some(why) => {
                Err(Fault::new(ErrorCode::BadOptions, format!("claude refused the change of settings: {why}")))
            }
            None => Ok(change.permissions),
        }));
    }
}
