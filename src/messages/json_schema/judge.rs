//! Reads a value that the model has written, and judges it by the caller's own schema.

use std::sync::Arc;

use serde_json::Value;

use super::{Reader, Schema, SchemaForm, given, strict::StrictForm};
use crate::messages::{ErrorCode, Fault};

pub(super) fn prepare(given: &Value, form: SchemaForm) -> Result<Schema, Fault> {
    let refusal = |message: String| Fault::new(ErrorCode::BadOptions, message);
    let schema = given::read(given).map_err(|error| refusal(error.to_string()).with_source(error))?;
    let validator = jsonschema::options().with_retriever(NoRetriever).build(&schema);
    let validator = validator.map_err(|error| {
        refusal(format!("the schema is not valid at '#{}': {error}", error.instance_path())).with_source(error)
    })?;
    let strict_form = (form == SchemaForm::Strict).then(|| StrictForm::of(&schema)).transpose();
    let strict_form = strict_form.map_err(|error| refusal(error.to_string()).with_source(error))?;
    let json = strict_form.as_ref().map_or(schema, StrictForm::to_schema);
    Ok(Schema { json: Arc::new(json), prepare, reader: Some(Arc::new(Judge { validator, strict_form })) })
}

#[derive(Debug)]
struct Judge {
    validator: jsonschema::Validator,
    /// Present if the agent answers in that form.
    strict_form: Option<StrictForm>,
}

impl Reader for Judge {
    fn read(&self, value: &Value) -> Result<Value, String> {
        let value = match &self.strict_form {
            Some(form) => form.restore(value).map_err(|error| error.to_string())?,
            None => value.clone(),
        };
        self.validator
            .validate(&value)
            .map_err(|error| format!("does not fit the schema at '{}': {}", error.instance_path(), error.masked()))?;
        Ok(value)
    }
}

/// Another crate in the host's build can turn the validator's own retrievers on.
struct NoRetriever;

impl jsonschema::Retrieve for NoRetriever {
    fn retrieve(&self, _: &jsonschema::Uri<String>) -> Result<Value, Box<dyn std::error::Error + Send + Sync>> {
        Err("a `$ref` may only point into the schema itself".into())
    }
}
