//! The arguments of `llm::ask`, and the request that they stand for.

use serde_json::{Value, json};

use super::ChatModel;
use crate::connect::bad_argument;
use crate::connect::schema::Schema;
use crate::{Data, Error, Result};

const DEFAULT_MAX_TOKENS: i64 = 1024;
/// What a chat template may add to each message, and to the whole with a system prompt of its own.
const TOKENS_PER_MESSAGE: usize = 12;
const TOKENS_PER_REQUEST: usize = 48;
const ROLES: [&str; 4] = ["system", "developer", "user", "assistant"];

struct Message {
    role: &'static str,
    /// A string.
    content: Data,
}

pub struct Question {
    model: String,
    messages: Vec<Message>,
    pub schema: Option<Value>,
    pub max_tokens: i64,
    temperature: Option<f64>,
}

fn must_be(what: &str, wanted: &str, given: &Data) -> Error {
    bad_argument(format!(
        "in `llm::ask`, {what} must be {wanted}, not {}",
        given.preview(80)
    ))
}

pub fn wrong_schema(why: String) -> Error {
    bad_argument(format!("in `llm::ask`, `schema` cannot be used: {why}"))
}

impl Message {
    fn new(role: &'static str, content: Data, what: &str) -> Result<Self> {
        if content.as_str().is_none() {
            return Err(must_be(what, "text", &content));
        }
        Ok(Self { role, content })
    }

    /// Other fields are passed over, so that a script can send messages as it keeps them.
    fn read(message: &Data) -> Result<Self> {
        let (Some(role), Some(content)) = (message.get("role"), message.get("content")) else {
            return Err(must_be("a message", "`#{role, content}`", message));
        };
        let Some(known) = ROLES.into_iter().find(|known| role.as_str() == Some(known)) else {
            return Err(must_be("a `role`", &format!("one of {ROLES:?}"), &role));
        };
        Self::new(known, content, "a message's `content`")
    }
}

impl Question {
    pub fn read(args: &[Data], model: &ChatModel) -> Result<Self> {
        let prompt = args.first().cloned().unwrap_or_default();
        let messages = if prompt.as_str().is_some() {
            vec![Message::new("user", prompt.clone(), "the prompt")?]
        } else {
            prompt
                .items()
                .map(|message| Message::read(&message))
                .collect::<Result<_>>()?
        };
        if messages.is_empty() {
            return Err(must_be(
                "the prompt",
                "text or an array of `#{role, content}`",
                &prompt,
            ));
        }
        let mut question = Self {
            model: model.model.clone(),
            messages,
            schema: None,
            max_tokens: DEFAULT_MAX_TOKENS,
            temperature: None,
        };
        let options = args.get(1).cloned().unwrap_or_default();
        if !options.is_unit() && options.type_name() != "map" {
            return Err(must_be("the options", "a map", &options));
        }
        for (name, value) in options.entries().filter(|(_, value)| !value.is_unit()) {
            question.set(name, value, model)?;
        }
        Ok(question)
    }

    fn set(&mut self, option: &str, value: Data, model: &ChatModel) -> Result<()> {
        match option {
            "system" => self
                .messages
                .insert(0, Message::new("system", value, "`system`")?),
            "schema" => {
                let schema: Value = value.to()?;
                if !schema.is_object() {
                    return Err(must_be("`schema`", "a JSON Schema as a map", &value));
                }
                Schema::require_bounded(&schema).map_err(wrong_schema)?;
                self.schema = Some(schema);
            }
            "max_tokens" => {
                let count = value.as_int().filter(|&count| count > 0);
                self.max_tokens = count
                    .ok_or_else(|| must_be("`max_tokens`", "a whole number above 0", &value))?;
            }
            "temperature" => {
                let is_valid = |number: &f64| number.is_finite() && *number >= 0.0;
                let Some(temperature) = value.as_float().filter(is_valid) else {
                    return Err(must_be("`temperature`", "a number from 0 up", &value));
                };
                self.temperature = Some(temperature);
            }
            "model" => {
                let offered = Vec::from_iter([&model.model].into_iter().chain(&model.models));
                let Some(chosen) = offered.iter().find(|name| value.as_str() == Some(name)) else {
                    return Err(must_be("`model`", &format!("one of {offered:?}"), &value)
                        .with_hint("the host lists the others in `models`"));
                };
                self.model.clone_from(chosen);
            }
            unknown => {
                return Err(
                    bad_argument(format!("`llm::ask` has no option `{unknown}`")).with_hint(
                        "its options are system, schema, max_tokens, temperature and model",
                    ),
                );
            }
        }
        Ok(())
    }

    /// The most that it can cost, since no token is shorter than a byte.
    pub fn most_tokens(&self) -> i64 {
        let size = |message: &Message| {
            message.content.as_str().unwrap_or_default().len() + TOKENS_PER_MESSAGE
        };
        let mut prompt = TOKENS_PER_REQUEST + self.messages.iter().map(size).sum::<usize>();
        if let Some(schema) = &self.schema {
            prompt += schema.to_string().len();
        }
        self.max_tokens.saturating_add_unsigned(prompt as u64)
    }

    pub fn body(&self, seed: u64) -> Value {
        let message =
            |message: &Message| json!({ "role": message.role, "content": message.content });
        let mut body = json!({
            "model": self.model,
            "messages": Vec::from_iter(self.messages.iter().map(message)),
            "max_tokens": self.max_tokens,
            // Every server holds 31 bits, and llama.cpp takes all 32 ones for "no seed".
            "seed": seed >> 33,
        });
        if let Some(temperature) = self.temperature {
            body["temperature"] = temperature.into();
        }
        if let Some(schema) = &self.schema {
            let format = json!({ "name": "answer", "schema": schema });
            body["response_format"] = json!({ "type": "json_schema", "json_schema": format });
        }
        body
    }
}
