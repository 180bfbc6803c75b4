//! How a request is shown to the client, and whether a reply fits it.

use std::collections::{BTreeMap, HashSet};

use serde_json::Value;

use crate::messages::{Answer, Approval, Ask, Choice, Decision, ErrorCode, Fault, InputRequest, Question, Reply};

/// The option that allows an operation, where one does.
const ALLOW: &str = "o-1";

pub(super) fn numbered(ask: &Ask) -> Vec<Question> {
    let mut questions = match ask {
        Ask::Questions(questions) => questions.clone(),
        Ask::Approval(approval) => vec![as_question(approval)],
    };
    for (question, number) in questions.iter_mut().zip(1..) {
        question.id = format!("q-{number}");
        for (option, number) in question.options.iter_mut().zip(1..) {
            option.id = format!("o-{number}");
        }
    }
    questions
}

fn as_question(approval: &Approval) -> Question {
    let option = |label: &str, description: &str| Choice {
        label: label.to_owned(),
        description: description.to_owned(),
        ..Choice::default()
    };
    let allow = approval.allowable.then(|| option("Allow once", "Run this operation, and grant nothing further"));
    Question {
        header: "Permission".to_owned(),
        question: format!("Allow {} once?\n{}", approval.tool, approval.operation),
        options: allow.into_iter().chain([option("Deny", "Do not run it")]).collect(),
        ..Question::default()
    }
}

fn refusal(message: &str) -> Fault {
    Fault::new(ErrorCode::BadAnswer, message)
}

/// Validates a reply, all or nothing.
pub(super) fn decide(request: &InputRequest, reply: &Reply) -> Result<Decision, Fault> {
    match (reply, request.approval()) {
        (Reply::Dismiss, _) | (Reply::Deny, Some(_)) => Ok(Decision::Deny),
        (Reply::DenyWith(reason), Some(_)) if reason.trim().is_empty() => Ok(Decision::Deny),
        (Reply::DenyWith(reason), Some(_)) => Ok(Decision::DenyWith(reason.clone())),
        (Reply::Answers(answers), None) => labels(&request.questions, answers).map(Decision::Answers),
        (Reply::Answers(answers), Some(approval)) => {
            labels(&request.questions, answers)?;
            let allowed = answers.values().all(|answer| matches!(answer, Answer::Choices(ids) if ids == &[ALLOW]));
            Ok(if allowed && approval.allowable { Decision::Allow } else { Decision::Deny })
        }
        (_, None) => Err(refusal("this request is a question, not an approval")),
        (_, Some(approval)) if !approval.allowable => Err(refusal("the agent does not offer to allow this operation")),
        (Reply::Allow | Reply::AllowForSession, Some(_)) => Ok(Decision::Allow),
        (Reply::AllowEdited { input, .. }, Some(approval)) => edit(approval, input),
    }
}

fn edit(approval: &Approval, input: &Value) -> Result<Decision, Fault> {
    if approval.input.is_none() {
        let message =
            "the agent takes no edited 'input' for this operation; deny it with a reason, or allow it as it is";
        return Err(Fault::new(ErrorCode::Unsupported, message));
    }
    match input.is_object() {
        true => Ok(Decision::AllowEdited(input.clone())),
        false => Err(refusal("an edited 'input' must be an object")),
    }
}

fn labels(questions: &[Question], answers: &BTreeMap<String, Answer>) -> Result<Vec<Vec<String>>, Fault> {
    let given: Vec<_> = questions.iter().filter_map(|question| Some((question, answers.get(&question.id)?))).collect();
    if given.len() != questions.len() || given.len() != answers.len() {
        return Err(refusal("answer must supply exactly every question in the request"));
    }
    given
        .into_iter()
        .map(|(question, answer)| match answer {
            Answer::Text(text) if question.allow_text && !text.trim().is_empty() => Ok(vec![text.clone()]),
            Answer::Text(_) => Err(refusal("this question needs an allowed non-empty text answer")),
            Answer::Choices(ids) => {
                chosen(question, ids).ok_or_else(|| refusal("invalid selection for input question"))
            }
        })
        .collect()
}

fn chosen(question: &Question, ids: &[String]) -> Option<Vec<String>> {
    let distinct = ids.iter().collect::<HashSet<_>>().len() == ids.len();
    let allowed_number = ids.len() == 1 || (question.multi_select && !ids.is_empty());
    let label = |id| question.options.iter().find(|option| &option.id == id).map(|option| option.label.clone());
    ids.iter().map(label).collect::<Option<_>>().filter(|_| distinct && allowed_number)
}
