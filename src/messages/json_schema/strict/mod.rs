//! Any schema in OpenAI's strict form, and the way back from an answer in that form.
//!
//! Strict form has closed objects whose properties are all required, lists, scalars, `anyOf` and `$ref`. The rest is
//! written with those:
//!
//! | In the caller's schema | In strict form |
//! |---|---|
//! | An optional property | It may be null, which stands for its absence unless null is one of its values |
//! | A map | An object with `entries`, a list of `key` and `value` |
//! | A tuple | An object with `item_1`, `item_2` and so on |
//! | A value of any type | A choice of scalars, lists and maps |
//! | A union at the root | An object with the union as its `value` |
//! | A constraint that strict form lacks | A sentence in the description |
//!
//! The caller's own schema judges the restored answer, so no constraint is lost.

mod read;
mod restore;
mod write;

use serde_json::{Map, Value};

/// The only property of the object that holds a union at the root.
const ROOT_HOLDER: &str = "value";

/// A schema, reduced to what strict form can say.
#[derive(Debug)]
pub(super) struct StrictForm {
    root: Shape,
    definitions: Vec<Definition>,
}

#[derive(Debug)]
struct Definition {
    name: String,
    shape: Shape,
}

#[derive(Debug)]
struct Shape {
    kind: Kind,
    /// The keywords that strict form takes as they are, such as `description` and `minimum`.
    keywords: Map<String, Value>,
}

#[derive(Debug)]
enum Kind {
    /// Its keywords say all.
    Scalar,
    List(Box<Shape>),
    Object(Vec<Field>),
    /// An object in strict form, and an array in the caller's.
    Tuple(Vec<Field>),
    Choice(Vec<Shape>),
    /// An index of the definitions.
    Reference(usize),
}

#[derive(Debug)]
struct Field {
    name: String,
    shape: Shape,
    role: Role,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Role {
    Required,
    Optional,
    /// A list of the members that have no field: the entries of a map, or the rest of a tuple.
    Rest,
}

#[derive(Debug, thiserror::Error)]
pub(super) enum Error {
    #[error(
        "the schema cannot be put in OpenAI's strict form: its `$ref` to '{0}' is not a pointer such as '#/$defs/Name'"
    )]
    Reference(String),
    #[error("the schema cannot be put in OpenAI's strict form: '{0}' is defined as itself")]
    Circular(String),
    #[error("the schema cannot be put in OpenAI's strict form: its `allOf` and unions multiply or nest too far")]
    TooComplex,
    #[error("gives one key of a map twice")]
    RepeatedKey,
}

impl From<Kind> for Shape {
    fn from(kind: Kind) -> Self {
        Self { kind, keywords: Map::new() }
    }
}

impl StrictForm {
    /// Strict form wants a plain object at the root.
    fn has_root_holder(&self) -> bool {
        !matches!(self.root.kind, Kind::Object(_))
    }
}
