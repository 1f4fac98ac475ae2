//! JSON Schema: checking data against one, and describing a tool's parameters from one.

use std::collections::HashSet;

use jsonschema::{PatternOptions, Validator};
use serde_json::{Map, Value};

use super::names::one_line;
use crate::{Declaration, Field};

/// The most parts that a schema may have once its references are written out. Nothing can stop a
/// check that has begun, so its cost is bounded beforehand.
const MAX_PARTS: usize = 10_000;
const MAX_DEPTH: usize = 64;
/// The keywords whose cost that count does not bound.
const UNBOUNDED: [&str; 4] = [
    "$dynamicRef",
    "$recursiveRef",
    "unevaluatedItems",
    "unevaluatedProperties",
];
/// The most characters that describe one parameter.
const MAX_FIELD_DOC: usize = 500;
/// How many levels of a parameter's type are shown.
const TYPE_DEPTH: usize = 3;
/// How many of its keys and choices are shown, and how many characters of each.
const MAX_TYPE_PARTS: usize = 40;
const MAX_WORD: usize = 60;
/// The most parameters that are declared for one tool.
const MAX_FIELDS: usize = 200;

pub struct Schema(Validator);

impl Schema {
    /// Fails if a check against `schema` could be endless or very long.
    pub fn require_bounded(schema: &Value) -> Result<(), String> {
        count_parts(schema, schema, 0, &mut 0)
    }

    pub fn new(schema: &Value) -> Result<Self, String> {
        Self::require_bounded(schema)?;
        // This engine's time is linear in the text.
        let options = jsonschema::options().with_pattern_options(PatternOptions::regex());
        match options.build(schema) {
            Ok(validator) => Ok(Self(validator)),
            Err(error) => Err(format!("it is not a JSON Schema: {}", explain(&error))),
        }
    }

    /// Fails with the first way in which `value` misses the schema.
    pub fn check(&self, value: &Value) -> Result<(), String> {
        self.0.validate(value).map_err(|error| explain(&error))
    }
}

fn explain(error: &jsonschema::ValidationError) -> String {
    let cause = one_line(&error.to_string(), MAX_FIELD_DOC);
    match error.instance_path().to_string().as_str() {
        "" => cause,
        path => format!("at {path}, {cause}"),
    }
}

fn count_parts(root: &Value, part: &Value, depth: usize, count: &mut usize) -> Result<(), String> {
    *count += 1;
    if depth > MAX_DEPTH {
        return Err(format!(
            "it refers to itself, or is nested more than {MAX_DEPTH} deep"
        ));
    }
    if *count > MAX_PARTS {
        return Err(format!("written out, it has more than {MAX_PARTS} parts"));
    }
    for item in part.as_array().into_iter().flatten() {
        count_parts(root, item, depth + 1, count)?;
    }
    for (key, value) in part.as_object().into_iter().flatten() {
        // An inner id changes what the references within it mean.
        let is_inner_id = matches!(key.as_str(), "$id" | "id") && value.is_string() && depth > 0;
        let moves_references = is_inner_id && (key == "$id" || root.get("$schema").is_some());
        if UNBOUNDED.contains(&key.as_str()) || moves_references {
            return Err(format!("`{key}` is not supported"));
        }
        let inner = match value.as_str() {
            Some(reference) if key == "$ref" => resolve(root, reference)
                .ok_or_else(|| format!("the reference {reference:?} points to no part of it"))?,
            _ => value,
        };
        count_parts(root, inner, depth + 1, count)?;
    }
    Ok(())
}

fn resolve<'a>(root: &'a Value, reference: &str) -> Option<&'a Value> {
    let pointer = percent_encoding::percent_decode_str(reference.strip_prefix('#')?);
    root.pointer(&pointer.decode_utf8().ok()?)
}

/// Declares the properties of an object's schema as the keys of a function's map.
pub fn declare_fields(declaration: &mut Declaration, schema: &Value) {
    let no_properties = Map::new();
    let properties = schema["properties"].as_object().unwrap_or(&no_properties);
    let required = HashSet::<&str>::from_iter(texts(&schema["required"]));
    // A name cannot be cleaned, since a call must give it as it is. So an odd one is left to the tool.
    let is_plain = |name: &str| one_line(name, MAX_FIELD_DOC) == name;
    for (name, property) in properties
        .iter()
        .filter(|(name, _)| is_plain(name))
        .take(MAX_FIELDS)
    {
        let doc = describe(schema, property);
        declaration
            .fields
            .push(if required.contains(name.as_str()) {
                Field::required(name, &doc)
            } else {
                Field::optional(name, &doc)
            });
    }
    declaration.fields.sort_by_key(|field| !field.is_required);

    // Most servers ignore a key that they do not know, which would hide a misspelling.
    let is_closed = match &schema["additionalProperties"] {
        Value::Null => !properties.is_empty(),
        others => *others == Value::Bool(false),
    };
    let sources = [
        "$ref",
        "allOf",
        "anyOf",
        "oneOf",
        "if",
        "patternProperties",
        "dependentSchemas",
    ];
    let has_more_keys = sources.iter().any(|keyword| schema.get(keyword).is_some())
        || required.iter().any(|name| !properties.contains_key(*name))
        || declaration.fields.len() < properties.len();
    declaration.refuses_other_fields = is_closed && !has_more_keys;
}

fn texts(list: &Value) -> impl Iterator<Item = &str> {
    list.as_array()
        .into_iter()
        .flatten()
        .filter_map(Value::as_str)
}

fn describe(root: &Value, property: &Value) -> String {
    let mut namer = TypeNamer {
        root,
        parts_left: MAX_TYPE_PARTS,
    };
    let mut doc = namer.name(property, TYPE_DEPTH);
    if !property["default"].is_null() {
        doc += &format!(", by default {}", property["default"]);
    }
    if let Some(description) = property["description"].as_str() {
        doc += &format!(". {description}");
    }
    one_line(&doc, MAX_FIELD_DOC)
}

/// Writes a type in short, such as `[#{path: string, line?: integer}]`, however large its schema is.
struct TypeNamer<'a> {
    root: &'a Value,
    parts_left: usize,
}

impl TypeNamer<'_> {
    fn name(&mut self, schema: &Value, depth: usize) -> String {
        let referred = schema["$ref"]
            .as_str()
            .and_then(|to| resolve(self.root, to));
        let schema = referred.unwrap_or(schema);
        if let Some(choices) = schema["enum"].as_array() {
            return self.list(choices, " | ", |_, choice| match choice {
                Value::String(text) => format!("{:?}", one_line(text, MAX_WORD)),
                Value::Array(_) | Value::Object(_) => "...".into(),
                scalar => scalar.to_string(),
            });
        }
        if let Some(depth) = depth.checked_sub(1) {
            if let Some(choices) = schema["anyOf"].as_array().or(schema["oneOf"].as_array()) {
                return self.list(choices, " | ", |namer, choice| namer.name(choice, depth));
            }
            if schema["items"].is_object() {
                return format!("[{}]", self.name(&schema["items"], depth));
            }
            if let Some(properties) = schema["properties"].as_object() {
                let required = Vec::from_iter(texts(&schema["required"]).take(MAX_TYPE_PARTS));
                let fields = self.list(properties, ", ", |namer, (name, property)| {
                    let mark = if required.contains(&name.as_str()) {
                        ""
                    } else {
                        "?"
                    };
                    format!(
                        "{}{mark}: {}",
                        one_line(name, MAX_WORD),
                        namer.name(property, depth)
                    )
                });
                return format!("#{{{fields}}}");
            }
        }
        match &schema["type"] {
            Value::String(name) => one_line(name, MAX_WORD),
            names @ Value::Array(_) => {
                self.list(texts(names), " | ", |_, name| one_line(name, MAX_WORD))
            }
            _ => "any".into(),
        }
    }

    fn list<T>(
        &mut self,
        items: impl IntoIterator<Item = T>,
        separator: &str,
        mut show: impl FnMut(&mut Self, T) -> String,
    ) -> String {
        let mut shown = Vec::new();
        for item in items {
            if self.parts_left == 0 {
                shown.push("...".into());
                break;
            }
            self.parts_left -= 1;
            shown.push(show(self, item));
        }
        shown.join(separator)
    }
}
