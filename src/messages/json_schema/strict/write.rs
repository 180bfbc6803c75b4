//! From shapes to a schema in strict form.

use serde_json::{Map, Value, json};

use super::{Field, Kind, ROOT_HOLDER, Role, Shape, StrictForm};

impl StrictForm {
    pub(in crate::messages::json_schema) fn to_schema(&self) -> Value {
        let mut schema = self.write(&self.root);
        if self.has_root_holder() {
            schema = closed_object(Map::from_iter([(ROOT_HOLDER.to_owned(), schema)]));
        }
        for definition in &self.definitions {
            schema["$defs"][&definition.name] = self.write(&definition.shape);
        }
        schema
    }

    fn write(&self, shape: &Shape) -> Value {
        let mut schema = match &shape.kind {
            Kind::Scalar => json!({}),
            Kind::List(item) => json!({ "type": "array", "items": self.write(item) }),
            Kind::Object(fields) | Kind::Tuple(fields) => {
                closed_object(fields.iter().map(|field| (field.name.clone(), self.write_field(field))).collect())
            }
            Kind::Choice(variants) => json!({ "anyOf": Vec::from_iter(variants.iter().map(|it| self.write(it))) }),
            Kind::Reference(index) => {
                let reference = json!({ "$ref": format!("#/$defs/{}", self.definitions[*index].name) });
                // Nothing may stand beside a `$ref`.
                if shape.keywords.is_empty() { reference } else { json!({ "anyOf": [reference] }) }
            }
        };
        for (keyword, value) in &shape.keywords {
            schema[keyword] = value.clone();
        }
        schema
    }

    fn write_field(&self, field: &Field) -> Value {
        let mut schema = self.write(&field.shape);
        if !self.null_means_absent(field) {
            return schema;
        }
        let null_schema = json!({ "type": "null" });
        match schema.get_mut("anyOf").and_then(Value::as_array_mut) {
            Some(variants) => variants.push(null_schema),
            None => schema = json!({ "anyOf": [schema, null_schema] }),
        }
        schema
    }

    pub(super) fn null_means_absent(&self, field: &Field) -> bool {
        field.role == Role::Optional && !self.fits(&field.shape, &Value::Null)
    }
}

fn closed_object(properties: Map<String, Value>) -> Value {
    let required = Vec::from_iter(properties.keys().cloned());
    json!({ "type": "object", "properties": properties, "required": required, "additionalProperties": false })
}
