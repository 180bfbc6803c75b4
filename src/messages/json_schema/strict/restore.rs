//! From an answer in strict form to the caller's own form.
//!
//! A model behind a gateway may not keep to strict form. Whatever is not in it is left as it is, for the caller's
//! schema to judge.

use serde_json::{Map, Value};

use super::{Error, Field, Kind, ROOT_HOLDER, Role, Shape, StrictForm};

impl StrictForm {
    pub(in crate::messages::json_schema) fn restore(&self, answer: &Value) -> Result<Value, Error> {
        let is_holder = self.has_root_holder() && answer.as_object().is_some_and(|members| members.len() == 1);
        self.value(&self.root, answer.get(ROOT_HOLDER).filter(|_| is_holder).unwrap_or(answer))
    }

    fn value(&self, shape: &Shape, given: &Value) -> Result<Value, Error> {
        match (&shape.kind, given) {
            (Kind::Reference(index), _) => self.value(&self.definitions[*index].shape, given),
            (Kind::Choice(variants), _) => match variants.iter().find(|variant| self.fits(variant, given)) {
                Some(variant) => self.value(variant, given),
                None => Ok(given.clone()),
            },
            (Kind::List(item), Value::Array(items)) => items.iter().map(|given| self.value(item, given)).collect(),
            (Kind::Object(fields), Value::Object(members)) => self.object(fields, members),
            (Kind::Tuple(fields), _) if self.fits(shape, given) => self.tuple(fields, given),
            _ => Ok(given.clone()),
        }
    }

    fn object(&self, fields: &[Field], members: &Map<String, Value>) -> Result<Value, Error> {
        let mut object = Map::new();
        let mut add = |key: &str, value: Value| match object.insert(key.to_owned(), value) {
            Some(_) => Err(Error::RepeatedKey),
            None => Ok(()),
        };
        for (name, given) in members {
            match fields.iter().find(|field| field.name == *name) {
                Some(field) if given.is_null() && self.null_means_absent(field) => {}
                Some(field) if field.role == Role::Rest && self.fits(&field.shape, given) => {
                    for entry in self.value(&field.shape, given)?.as_array_mut().into_iter().flatten() {
                        let value = entry["value"].take();
                        match &entry["key"] {
                            Value::String(key) => add(key, value)?,
                            key => add(&key.to_string(), value)?,
                        }
                    }
                }
                Some(field) => add(name, self.value(&field.shape, given)?)?,
                None => add(name, given.clone())?,
            }
        }
        Ok(Value::Object(object))
    }

    fn tuple(&self, fields: &[Field], given: &Value) -> Result<Value, Error> {
        let mut items = Vec::new();
        for field in fields {
            match self.value(&field.shape, &given[&field.name])? {
                Value::Array(rest) if field.role == Role::Rest => items.extend(rest),
                item => items.push(item),
            }
        }
        Ok(Value::Array(items))
    }

    /// Whether a value has this shape in strict form. That tells the variants of a union apart, and checks no bounds.
    pub(super) fn fits(&self, shape: &Shape, given: &Value) -> bool {
        match (&shape.kind, given) {
            (Kind::Scalar, _) => fits_scalar(&shape.keywords, given),
            (Kind::Reference(index), _) => self.fits(&self.definitions[*index].shape, given),
            (Kind::Choice(variants), _) => variants.iter().any(|variant| self.fits(variant, given)),
            (Kind::List(item), Value::Array(items)) => items.iter().all(|given| self.fits(item, given)),
            (Kind::Object(fields) | Kind::Tuple(fields), Value::Object(members)) => self.fits_fields(fields, members),
            _ => false,
        }
    }

    fn fits_fields(&self, fields: &[Field], members: &Map<String, Value>) -> bool {
        if fields.len() != members.len() || !fields.iter().all(|field| members.contains_key(&field.name)) {
            return false;
        }
        let fits = |field: &Field| {
            let given = &members[&field.name];
            (field.role == Role::Optional && given.is_null()) || self.fits(&field.shape, given)
        };
        // A tag rules a variant out at once. Without it a recursive union would take exponential time.
        let is_nested = |field: &&Field| members[&field.name].is_object() || members[&field.name].is_array();
        fields.iter().filter(|field| !is_nested(field)).all(fits) && fields.iter().filter(is_nested).all(fits)
    }
}

fn fits_scalar(keywords: &Map<String, Value>, given: &Value) -> bool {
    let has_type = |kind: &Value| match given {
        Value::Null => kind == "null",
        Value::Bool(_) => kind == "boolean",
        Value::Number(_) => kind == "number" || kind == "integer",
        Value::String(_) => kind == "string",
        Value::Array(_) | Value::Object(_) => false,
    };
    // `1.0` is `1` to JSON Schema.
    let is_given = |value: &Value| value == given || (value.is_number() && value.as_f64() == given.as_f64());
    let is_of_a_type = match keywords.get("type") {
        Some(Value::Array(kinds)) => kinds.iter().any(has_type),
        kind => kind.is_some_and(has_type),
    };
    is_of_a_type
        && keywords.get("const").is_none_or(is_given)
        && keywords.get("enum").and_then(Value::as_array).is_none_or(|values| values.iter().any(is_given))
}
