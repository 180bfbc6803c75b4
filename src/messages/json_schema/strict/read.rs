//! From the caller's schema to its shapes.

use std::collections::BTreeSet;

use serde_json::{Map, Value, json};

use super::{Definition, Error, Field, Kind, Role, Shape, StrictForm};
use crate::messages::json_schema::given::{is_among, resolve};

type Keywords = Map<String, Value>;

const DEEPEST: usize = 100;
const MOST_STEPS: usize = 50_000;
/// Stands among the references for the definition of a value of any type.
const ANY_VALUE: &str = "AnyValue";

/// The keywords that decide a shape. Any other only narrows or describes it.
const STRUCTURAL: &str =
    "properties required additionalProperties patternProperties items prefixItems anyOf oneOf allOf";
const KEPT_ON_SCALARS: &str =
    "type enum const pattern format minLength maxLength multipleOf minimum maximum exclusiveMinimum exclusiveMaximum";
const KEPT_ON_LISTS: &str = "minItems maxItems";
const KNOWN_FORMATS: &str = "date-time time date duration email hostname ipv4 ipv6 uuid";
/// Lookarounds and backreferences, which OpenAI refuses in a pattern.
const UNKNOWN_IN_PATTERNS: [&str; 7] = ["(?=", "(?!", "(?<=", "(?<!", r"\1", r"\2", r"\k"];
/// What the model is told in the description wherever the keyword itself cannot stay.
const TOLD: &str = "enum const pattern format minLength maxLength multipleOf minimum maximum exclusiveMinimum \
    exclusiveMaximum x-minimum x-maximum x-exclusiveMinimum x-exclusiveMaximum minItems maxItems uniqueItems contains \
    minContains maxContains minProperties maxProperties dependencies dependentRequired dependentSchemas if then else \
    not default examples contentEncoding contentMediaType contentSchema";

impl StrictForm {
    /// Takes a valid schema.
    pub(in crate::messages::json_schema) fn of(schema: &Value) -> Result<Self, Error> {
        let mut reader = Reader { root: schema, references: Vec::new(), depth: 0, steps: 0 };
        let root = reader.shape(schema)?;
        let mut definitions: Vec<Definition> = Vec::new();
        // Reading one definition can find references to more.
        while let Some(reference) = reader.references.get(definitions.len()).cloned() {
            let target = match reference.as_str() {
                ANY_VALUE => json!({ "type": ["string", "number", "boolean", "null", "array", "object"] }),
                _ => reader.target(&reference)?.clone(),
            };
            let last_part = reference.rsplit('/').next().unwrap_or_default();
            let name = last_part.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_");
            let name = unused_name(name, |name| definitions.iter().any(|definition| definition.name == name));
            definitions.push(Definition { name, shape: reader.shape(&target)? });
        }
        let form = Self { root, definitions };
        for (index, definition) in form.definitions.iter().enumerate() {
            if form.leads_to(&definition.shape, index, &mut BTreeSet::new()) {
                return Err(Error::Circular(definition.name.clone()));
            }
        }
        Ok(form)
    }

    /// Whether the shape can be that definition, with no object or list in between.
    fn leads_to(&self, shape: &Shape, wanted: usize, seen: &mut BTreeSet<usize>) -> bool {
        match shape.kind {
            Kind::Reference(index) if index == wanted => true,
            Kind::Reference(index) => seen.insert(index) && self.leads_to(&self.definitions[index].shape, wanted, seen),
            Kind::Choice(ref variants) => variants.iter().any(|variant| self.leads_to(variant, wanted, seen)),
            _ => false,
        }
    }
}

struct Reader<'a> {
    root: &'a Value,
    /// Each one's place is the index of its definition.
    references: Vec<String>,
    depth: usize,
    steps: usize,
}

impl<'a> Reader<'a> {
    fn shape(&mut self, schema: &Value) -> Result<Shape, Error> {
        self.shape_of(schema.as_object().cloned().unwrap_or_default())
    }

    fn shape_of(&mut self, keywords: Keywords) -> Result<Shape, Error> {
        self.depth += 1;
        self.steps += 1;
        if self.depth > DEEPEST || self.steps > MOST_STEPS {
            return Err(Error::TooComplex);
        }
        let shape = self.combination(keywords);
        self.depth -= 1;
        shape
    }

    /// Takes `$ref`, `allOf` and unions apart, one at a time, until a plain schema is left.
    fn combination(&mut self, mut keywords: Keywords) -> Result<Shape, Error> {
        if let Some(Value::String(reference)) = keywords.shift_remove("$ref") {
            if !is_structural(&keywords) {
                return Ok(described(self.reference(&reference), &keywords));
            }
            merge(&mut keywords, self.target(&reference)?);
            return self.shape_of(keywords);
        }
        if let Some(Value::Array(parts)) = keywords.shift_remove("allOf") {
            for part in &parts {
                merge(&mut keywords, part);
            }
            return self.shape_of(keywords);
        }
        if let Some(Value::Array(variants)) = keywords.shift_remove("anyOf").or_else(|| keywords.shift_remove("oneOf"))
        {
            return self.union(keywords, &variants);
        }
        self.plain(&keywords)
    }

    /// What stands beside a union holds for each variant, and strict form needs it written in each.
    fn union(&mut self, mut shared: Keywords, variants: &[Value]) -> Result<Shape, Error> {
        let is_label = |keyword: &str| is_among("title description default examples", keyword);
        let labels = Keywords::from_iter(shared.clone().into_iter().filter(|(keyword, _)| is_label(keyword)));
        shared.retain(|keyword, _| !is_label(keyword) && keyword != "$defs" && keyword != "definitions");
        let mut shapes = Vec::new();
        for variant in variants.iter().filter(|variant| **variant != false) {
            let mut keywords = shared.clone();
            merge(&mut keywords, variant);
            shapes.push(self.shape_of(keywords)?);
        }
        Ok(described(Kind::Choice(shapes), &labels))
    }

    fn plain(&mut self, keywords: &Keywords) -> Result<Shape, Error> {
        let types = types_of(keywords);
        let scalar_types = Vec::from_iter(types.iter().copied().filter(|kind| !is_among("object array", kind)));
        let mut shapes = Vec::new();
        if types.contains(&"object") {
            shapes.push(described(self.object(keywords)?, keywords));
        }
        if types.contains(&"array") {
            shapes.push(described(self.array(keywords)?, keywords));
        }
        if !scalar_types.is_empty() {
            let mut own = if shapes.is_empty() { keywords.clone() } else { only(keywords, KEPT_ON_SCALARS) };
            own.insert("type".to_owned(), if let [one] = scalar_types[..] { json!(one) } else { json!(scalar_types) });
            shapes.push(described(Kind::Scalar, &own));
        }
        Ok(match shapes.len() {
            0 => described(self.reference(ANY_VALUE), keywords),
            1 => shapes.remove(0),
            _ => Kind::Choice(shapes).into(),
        })
    }

    fn object(&mut self, keywords: &Keywords) -> Result<Kind, Error> {
        let required = list(keywords.get("required"));
        let others = keywords.get("additionalProperties").or(keywords.get("unevaluatedProperties"));
        let mut properties = table(keywords.get("properties"));
        // A closed object must have room for whatever a condition can demand.
        let dependent = table(keywords.get("dependentSchemas"));
        let conditional = ["then", "else"].iter().filter_map(|keyword| keywords.get(*keyword));
        for (name, schema) in conditional.chain(dependent.values()).flat_map(|part| table(part.get("properties"))) {
            properties.entry(name).or_insert(schema);
        }
        for name in required.iter().filter_map(Value::as_str) {
            properties.entry(name).or_insert_with(|| others.cloned().unwrap_or(json!(true)));
        }
        let mut fields = Vec::new();
        for (name, schema) in properties.into_iter().filter(|(_, schema)| *schema != false) {
            let role = if required.contains(&json!(name)) { Role::Required } else { Role::Optional };
            fields.push(Field { name, shape: self.shape(&schema)?, role });
        }

        let mut entries = Vec::new();
        for (pattern, value) in table(keywords.get("patternProperties")) {
            entries.push(self.entry(&json!({ "pattern": pattern }), &value)?);
        }
        // An object that names its properties and merely tolerates others is no map.
        let is_map = match others {
            Some(Value::Bool(false)) => false,
            Some(Value::Object(schema)) if !schema.is_empty() => true,
            Some(_) => fields.is_empty(),
            None => entries.is_empty() && !keywords.contains_key("properties") && fields.is_empty(),
        };
        if is_map {
            let any = json!(true);
            entries.push(self.entry(keywords.get("propertyNames").unwrap_or(&any), others.unwrap_or(&any))?);
        }
        if !entries.is_empty() {
            let entry = if entries.len() == 1 { entries.remove(0) } else { Kind::Choice(entries).into() };
            let name = unused_name("entries".to_owned(), |name| fields.iter().any(|field| field.name == name));
            fields.push(Field { name, shape: Kind::List(Box::new(entry)).into(), role: Role::Rest });
        }
        Ok(Kind::Object(fields))
    }

    fn entry(&mut self, key: &Value, value: &Value) -> Result<Shape, Error> {
        let mut key = table(Some(key));
        key.insert("type".to_owned(), json!("string"));
        let key = Field { name: "key".to_owned(), shape: self.shape_of(key)?, role: Role::Required };
        let value = Field { name: "value".to_owned(), shape: self.shape(value)?, role: Role::Required };
        Ok(Kind::Object(vec![key, value]).into())
    }

    fn array(&mut self, keywords: &Keywords) -> Result<Kind, Error> {
        let items = keywords.get("items");
        let (positions, rest) = match (keywords.get("prefixItems"), items) {
            (Some(Value::Array(positions)), rest) => (positions, rest),
            // This is how drafts before 2020 write a tuple.
            (_, Some(Value::Array(positions))) => (positions, keywords.get("additionalItems")),
            _ => return Ok(Kind::List(Box::new(self.shape(items.unwrap_or(&json!(true)))?))),
        };
        let mut fields = Vec::new();
        for (index, schema) in positions.iter().enumerate() {
            fields.push(Field {
                name: format!("item_{}", index + 1),
                shape: self.shape(schema)?,
                role: Role::Required,
            });
        }
        if let Some(rest) = rest.filter(|rest| **rest != false) {
            let shape = Kind::List(Box::new(self.shape(rest)?)).into();
            fields.push(Field { name: "more_items".to_owned(), shape, role: Role::Rest });
        }
        Ok(Kind::Tuple(fields))
    }

    fn reference(&mut self, reference: &str) -> Kind {
        let known = self.references.iter().position(|known| known == reference);
        Kind::Reference(known.unwrap_or_else(|| {
            self.references.push(reference.to_owned());
            self.references.len() - 1
        }))
    }

    fn target(&self, reference: &str) -> Result<&'a Value, Error> {
        resolve(self.root, reference).ok_or_else(|| Error::Reference(reference.to_owned()))
    }
}

fn is_structural(keywords: &Keywords) -> bool {
    keywords.keys().any(|keyword| is_among(STRUCTURAL, keyword))
}

/// Adds the keywords of another schema that must hold too. Where two plain values differ the first stays.
fn merge(keywords: &mut Keywords, other: &Value) {
    for (keyword, added) in table(Some(other)) {
        let Some(present) = keywords.get_mut(&keyword).filter(|present| **present != added) else {
            keywords.insert(keyword, added);
            continue;
        };
        match (keyword.as_str(), present, added) {
            ("properties", Value::Object(present), Value::Object(added)) => {
                for (name, schema) in added {
                    match present.get_mut(&name) {
                        Some(first) => *first = json!({ "allOf": [first.take(), schema] }),
                        None => _ = present.insert(name, schema),
                    }
                }
            }
            ("required" | "allOf", Value::Array(present), Value::Array(added)) => present.extend(added),
            ("type", present @ Value::Array(_), added) => *present = added,
            ("items", present @ Value::Object(_), added @ Value::Object(_)) => {
                *present = json!({ "allOf": [present.take(), added] });
            }
            // The first is taken apart before the second comes up again.
            ("$ref" | "anyOf" | "oneOf", _, added) => merge_later(keywords, &keyword, added),
            _ => {}
        }
    }
}

/// Keeps a second `$ref` or union inside each variant of the first, or in an `allOf`.
fn merge_later(keywords: &mut Keywords, keyword: &str, added: Value) {
    let later = json!({ keyword: added });
    match keywords.get_mut(keyword) {
        Some(Value::Array(variants)) => {
            for variant in variants {
                *variant = json!({ "allOf": [variant.take(), later] });
            }
        }
        _ => merge(keywords, &json!({ "allOf": [later] })),
    }
}

/// The types that a schema states or implies. None means any.
fn types_of(keywords: &Keywords) -> Vec<&str> {
    match keywords.get("type") {
        Some(Value::String(kind)) => return vec![kind],
        Some(Value::Array(kinds)) => return kinds.iter().filter_map(Value::as_str).collect(),
        _ => {}
    }
    let has_any = |words: &str| keywords.keys().any(|keyword| is_among(words, keyword));
    if has_any("properties required additionalProperties patternProperties") {
        return vec!["object"];
    }
    if has_any("items prefixItems") {
        return vec!["array"];
    }
    let values = list(keywords.get("enum")).iter().chain(keywords.get("const"));
    let kinds = values.map(|value| match value {
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(_) => "number",
        Value::String(_) => "string",
        Value::Array(_) => "array",
        Value::Object(_) => "object",
    });
    BTreeSet::from_iter(kinds).into_iter().collect()
}

/// The shape with the keywords that strict form takes on it, and with the other constraints in its description.
fn described(kind: Kind, given: &Keywords) -> Shape {
    let kept = match kind {
        Kind::Scalar => KEPT_ON_SCALARS,
        Kind::List(_) => KEPT_ON_LISTS,
        _ => "",
    };
    let mut keywords = only(given, "title description");
    let mut told = Keywords::new();
    for (keyword, value) in given {
        if is_among(kept, keyword) && is_taken(keyword, value) {
            keywords.insert(keyword.clone(), value.clone());
        } else if is_among(TOLD, keyword) && !value.is_null() {
            told.insert(keyword.clone(), value.clone());
        }
    }
    if !told.is_empty() {
        let own = given.get("description").and_then(Value::as_str).unwrap_or_default();
        let description = format!("{own}\nAlso, in JSON Schema's terms: {}", Value::Object(told));
        keywords.insert("description".to_owned(), json!(description.trim_start()));
    }
    Shape { kind, keywords }
}

/// Whether strict form takes this value of a keyword that it knows.
fn is_taken(keyword: &str, value: &Value) -> bool {
    let text = value.as_str().unwrap_or_default();
    match keyword {
        "format" => is_among(KNOWN_FORMATS, text),
        "pattern" => !UNKNOWN_IN_PATTERNS.iter().any(|syntax| text.contains(syntax)),
        "enum" => !list(Some(value)).iter().any(|value| value.is_object() || value.is_array()),
        // Draft 4 writes them as flags.
        "exclusiveMinimum" | "exclusiveMaximum" => value.is_number(),
        _ => true,
    }
}

fn unused_name(mut name: String, is_used: impl Fn(&str) -> bool) -> String {
    while is_used(&name) {
        name.push('_');
    }
    name
}

fn only(keywords: &Keywords, wanted: &str) -> Keywords {
    let kept = keywords.iter().filter(|(keyword, _)| is_among(wanted, keyword));
    kept.map(|(keyword, value)| (keyword.clone(), value.clone())).collect()
}

fn list(value: Option<&Value>) -> &[Value] {
    value.and_then(Value::as_array).map_or(&[], Vec::as_slice)
}

fn table(value: Option<&Value>) -> Keywords {
    value.and_then(Value::as_object).cloned().unwrap_or_default()
}
