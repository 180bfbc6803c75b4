//! Questions as the form of `elicitation/create`, and the filled form as a reply.

use serde::Deserialize;
use serde_json::{Map, Value, json, value::RawValue};

use crate::{
    dialects::acp::protocol::payload,
    messages::{Answer, Choice, Question, Reply},
};

#[derive(Default, Deserialize)]
#[serde(default)]
struct FilledForm {
    action: String,
    content: Value,
}

/// The field for an answer in the person's own words.
fn text_field(question: &Question) -> String {
    format!("{}-text", question.id)
}

pub(super) fn form(session_id: &str, questions: &[Question]) -> Value {
    let mut fields = Map::new();
    let mut required = Vec::new();
    for question in questions {
        let as_option = |it: &Choice| json!({ "const": it.id, "title": it.label, "description": it.description });
        let options = Vec::from_iter(question.options.iter().map(as_option));
        let mut field = json!({ "type": "string", "title": question.header, "description": question.question });
        if options.is_empty() {
            fields.insert(text_field(question), field);
            required.push(text_field(question));
            continue;
        }
        if question.multi_select {
            field["type"] = json!("array");
            field["items"] = json!({ "anyOf": options });
        } else {
            field["oneOf"] = json!(options);
        }
        fields.insert(question.id.clone(), field);
        if question.allow_text {
            fields.insert(text_field(question), json!({ "type": "string", "title": "In your own words" }));
        } else {
            required.push(question.id.clone());
        }
    }
    let message = match questions {
        [only] => &only.question,
        _ => "The agent has some questions.",
    };
    let schema = json!({ "type": "object", "properties": fields, "required": required });
    json!({ "mode": "form", "sessionId": session_id, "message": message, "requestedSchema": schema })
}

/// Gives nothing if the form was accepted, and does not answer every question.
pub(super) fn reply(questions: &[Question], result: Option<&RawValue>) -> Option<Reply> {
    let FilledForm { action, content } = payload(result).unwrap_or_default();
    if action != "accept" {
        return Some(Reply::Dismiss);
    }
    let answers = questions.iter().map(|question| Some((question.id.clone(), answer(question, &content)?)));
    answers.collect::<Option<_>>().map(Reply::Answers)
}

fn answer(question: &Question, content: &Value) -> Option<Answer> {
    let given = &content[&question.id];
    let is_chosen = |choice: &&Choice| match given {
        Value::Array(ids) => question.multi_select && ids.iter().any(|id| *id == choice.id),
        id => *id == choice.id,
    };
    let chosen = Vec::from_iter(question.options.iter().filter(is_chosen));
    let text = content[text_field(question)].as_str().filter(|text| question.allow_text && !text.trim().is_empty());
    match text {
        // An answer is either choices or text, so the text names what was chosen beside it.
        Some(text) => {
            let parts = Vec::from_iter(chosen.iter().map(|choice| choice.label.as_str()).chain([text]));
            Some(Answer::Text(parts.join(", ")))
        }
        None if chosen.is_empty() => None,
        None => Some(Answer::Choices(chosen.iter().map(|choice| choice.id.clone()).collect())),
    }
}
