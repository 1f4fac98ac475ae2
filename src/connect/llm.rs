//! `llm::ask`: a model behind the OpenAI chat protocol.

mod chat;
mod question;

use std::sync::Arc;

use serde::de::IgnoredAny;

use super::config::Mistake;
use super::schema::Schema;
use super::secrets::ApiKey;
use super::{bad_argument, http, tool_failed};
use crate::{Amounts, Call, Capability, Code, Data, Declaration, Error, Result};
use chat::{ChatAnswer, Endpoint};
use question::Question;

/// The resource that a model is paid in.
const TOKENS: &str = "tokens";

/// The model behind `llm::ask`, which has the effect class `"llm"` and is paid in `tokens`.
#[derive(Clone, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct ChatModel {
    /// The name that the server knows it by.
    pub model: String,
    /// The server's address, up to `/chat/completions`.
    pub url: String,
    /// The environment variable that holds the key. Without this, none is sent.
    pub key_variable: Option<String>,
    /// The other models of that server which a script may ask for.
    pub models: Vec<String>,
}

impl ChatModel {
    /// A model on a server that needs no key.
    pub fn new(model: &str, url: &str) -> Self {
        Self {
            model: model.into(),
            url: url.into(),
            ..Self::default()
        }
    }

    /// The name and the url may still be missing, for a caller to add.
    pub(super) fn validate(&self) -> Result<(), Mistake> {
        if !self.url.is_empty() {
            http::parse_url(&self.url).map_err(|why| Mistake::new(why).within("url"))?;
        }
        let is_variable = |name: &str| {
            !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        };
        if self
            .key_variable
            .as_deref()
            .is_some_and(|name| !is_variable(name))
        {
            let why = "it is the name of the environment variable that holds the key, not the key";
            return Err(Mistake::new(why).within("key_variable"));
        }
        Ok(())
    }

    pub(super) fn capability(&self, key: &ApiKey) -> Result<Capability> {
        if self.model.is_empty() || self.url.is_empty() {
            return Err(bad_argument("`llm` needs both a `model` and a `url`"));
        }
        let mut doc = format!(
            "Asks the model {}. `prompt` is text or `[#{{role, content}}]`. Options: `system`, `schema` \
             (a JSON Schema; the result is then data), `max_tokens` (1024), `temperature`",
            self.model
        );
        if !self.models.is_empty() {
            doc += &format!(", `model` ({})", self.models.join(", "));
        }
        doc +=
            ". It reserves the prompt's bytes and `max_tokens` in tokens, and pays what it used.";
        let declaration = Declaration::new("llm::ask(prompt, options?)", &doc).effect("llm");
        let asker = Arc::new(Asker {
            model: self.clone(),
            endpoint: Arc::new(Endpoint::new(&self.url, key)?),
        });
        let model = self.clone();
        let estimate = move |args: &[Data]| {
            let most = Question::read(args, &model)?.most_tokens();
            Ok(Amounts::from([(TOKENS.into(), most)]))
        };
        let serve = move |call, _: IgnoredAny| asker.clone().ask(call);
        Ok(Capability::asynchronous(declaration, serve).reserving(estimate))
    }
}

struct Asker {
    model: ChatModel,
    endpoint: Arc<Endpoint>,
}

impl Asker {
    async fn ask(self: Arc<Self>, call: Call) -> Result<Data> {
        let unpaid = |_: &Error| call.report_cost(TOKENS, 0);
        let question = Question::read(call.args(), &self.model).inspect_err(unpaid)?;
        let schema = compile(&question).await.inspect_err(unpaid)?;
        let body = question.body(call.seed());
        let answer = match self.endpoint.clone().post(body, call.time_left()).await? {
            chat::ChatOutcome::Answered(answer) => answer,
            chat::ChatOutcome::Rejected(error) => return Err(error).inspect_err(unpaid),
        };
        if let Some(used) = answer.tokens_used {
            call.report_cost(TOKENS, used);
        }
        let text = whole_text(answer, question.max_tokens)?;
        match schema {
            Some(schema) => checked_data(&text, schema, &call).await,
            None => Ok(text.into()),
        }
    }
}

async fn compile(question: &Question) -> Result<Option<Schema>> {
    let Some(schema) = question.schema.clone() else {
        return Ok(None);
    };
    let compiled = crate::unblock("reading a schema", move || Ok(Schema::new(&schema))).await?;
    compiled.map(Some).map_err(question::wrong_schema)
}

/// The text of an answer that the model gave freely and in full.
fn whole_text(answer: ChatAnswer, max_tokens: i64) -> Result<String> {
    let failure = |reason: &str, message: String| {
        tool_failed(message)
            .with_field("reason", reason)
            .with_field("text", answer.text.clone().unwrap_or_default())
    };
    if let Some(refusal) = &answer.refusal {
        return Err(failure("refusal", format!("the model refused: {refusal}")));
    }
    match (answer.finish_reason.as_deref(), &answer.text) {
        (Some("content_filter"), _) => Err(failure(
            "refusal",
            "the model refused: its server's content filter stopped the answer".into(),
        )),
        (Some("length"), _) => {
            let message = format!(
                "the model's answer was cut at `max_tokens` ({max_tokens}), or at the end of its context"
            );
            Err(failure("length", message)
                .with_hint("raise `max_tokens`, or ask for less; the error's `text` has the start"))
        }
        (_, None) => Err(failure("empty", "the model's answer has no text".into())),
        (_, Some(text)) => Ok(text.clone()),
    }
}

async fn checked_data(text: &str, schema: Schema, call: &Call) -> Result<Data> {
    let miss = |why: &str| {
        tool_failed(format!("the model's answer misses its schema: {why}"))
            .with_hint(
                "ask again, and describe the form in the prompt; the error's `text` has the answer",
            )
            .with_field("reason", "schema")
            .with_field("text", text)
    };
    let data = match call.read_json(without_fence(text).as_bytes()) {
        Err(error) if matches!(error.code(), Code::ToolFailed | Code::LimitDepth) => {
            return Err(miss(error.message()));
        }
        data => data?,
    };
    let value = data.to()?;
    let checked = crate::unblock("checking an answer", move || Ok(schema.check(&value))).await?;
    checked.map_err(|why| miss(&why))?;
    Ok(data)
}

/// A server that ignores the schema leaves its model free to put JSON in a Markdown code block.
fn without_fence(text: &str) -> &str {
    let fenced = text
        .trim()
        .strip_prefix("```")
        .and_then(|rest| rest.strip_suffix("```"));
    match fenced {
        Some(inside) => inside.trim_start_matches("json"),
        None => text,
    }
}
