//! Errors as scripts see them: what `throw` makes of a value, and what `catch` binds.

use super::{Data, Map, Shape, Value, fields};
use crate::error::{Code, Error, MAX_MESSAGE};

/// The fields of a caught error that every error may have.
const OWN_FIELDS: [&str; 6] = ["code", "message", "line", "position", "hint", "value"];

/// What an error carries for the script that catches it.
#[derive(Clone, Default)]
struct Payload {
    thrown: Option<Value>,
    /// Whether it came out of another world, and so is caught as a map even if it was thrown.
    has_crossed: bool,
    /// What `catch` binds beside the code and the message, such as a tool's `stderr`.
    fields: Map,
    /// The line and the column, if it was read back from a home, which keeps no backtrace.
    stored_place: Option<(usize, usize)>,
}

fn is_data(value: &Value) -> bool {
    Shape::of(value).is_some_and(Shape::is_data)
}

impl Error {
    fn change_payload(self, change: impl FnOnce(&mut Payload)) -> Self {
        let mut payload: Payload = self.payload().cloned().unwrap_or_default();
        change(&mut payload);
        self.with_payload(payload)
    }

    /// Adds a field to the map that a script catches, such as a tool's `status`.
    #[must_use]
    pub fn with_field(self, name: &str, value: impl Into<Data>) -> Self {
        let value = value.into().0;
        if OWN_FIELDS.contains(&name) || !is_data(&value) {
            return self;
        }
        self.change_payload(|payload| payload.fields.insert(name.into(), value))
    }

    /// A field that [`Self::with_field`] added.
    pub fn field(&self, name: &str) -> Option<Data> {
        let payload: &Payload = self.payload()?;
        payload.fields.field(name).cloned().map(Data)
    }

    pub(crate) fn throw(value: Value) -> Self {
        let text = match (&value, value.as_map().and_then(|map| map.field("message"))) {
            (Value::Unit, _) => "the script threw ()".into(),
            (Value::Text(text), _) | (_, Some(Value::Text(text))) => {
                text.slice(0, MAX_MESSAGE + 1).into()
            }
            _ => value.preview(400),
        };
        Self::new(Code::Thrown, text).change_payload(|payload| payload.thrown = Some(value))
    }

    /// The error as it comes out of a child whose limits are the meter level `level`. The child's
    /// depth ends with it, so its caller can catch that. What it threw is kept only if it `fits`.
    pub(crate) fn contained(self, level: u32, fits: impl FnOnce(&Value) -> bool) -> Self {
        self.with_depth_contained(level).change_payload(|payload| {
            payload.thrown.take_if(|value| !fits(value));
        })
    }

    /// The error as it comes out of the world that `label` names, holding nothing but data.
    pub(crate) fn leaving(self, label: impl FnOnce() -> String) -> Self {
        self.within(label).change_payload(|payload| {
            payload.has_crossed = true;
            payload.thrown.take_if(|value| !is_data(value));
        })
    }

    /// The value that was thrown in this world, if that is what the error is.
    pub(crate) fn thrown(&self) -> Option<&Value> {
        let payload: &Payload = self.payload()?;
        payload.thrown.as_ref().filter(|_| !payload.has_crossed)
    }

    /// What `catch (e)` binds.
    pub(crate) fn to_caught(&self) -> Value {
        if let Some(value) = self.thrown() {
            return value.clone();
        }
        let payload: Payload = self.payload().cloned().unwrap_or_default();
        let located = self.location().map(|at| (at.line, at.column));
        let place = payload.stored_place.or(located);
        let mut caught = fields! {
            "code" => self.code().to_string(),
            "message" => self.message(),
            "line" => place.map(|(line, _)| line),
            "position" => place.map(|(_, column)| column),
        };
        if let Value::Map(fields) = &mut caught {
            for (key, value) in payload.fields.iter() {
                fields.insert(key.clone(), value.clone());
            }
            if let Some(hint) = self.hint() {
                fields.insert("hint".into(), hint.into());
            }
            if let Some(value) = payload.thrown {
                fields.insert("value".into(), value);
            }
        }
        caught
    }

    /// The error that [`Self::to_caught`] made a map of, without its backtrace.
    pub(crate) fn from_caught(caught: &Value) -> Self {
        let field = |key| caught.as_map().and_then(|map| map.field(key));
        let text = |key| field(key).and_then(Value::as_text).map(ToString::to_string);
        let number = |key| usize::try_from(field(key)?.as_int()?).ok();
        let code = text("code").and_then(|name| Code::named(&name));
        let message = text("message").unwrap_or_default();
        let mut error = Self::new(code.unwrap_or(Code::Runtime), message).maybe_hint(text("hint"));
        for (key, value) in Data(caught.clone()).entries() {
            error = error.with_field(key, value);
        }
        error.change_payload(|payload| {
            payload.thrown = field("value").cloned();
            payload.has_crossed = true;
            payload.stored_place = number("line").zip(number("position"));
        })
    }
}
