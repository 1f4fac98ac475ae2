//! One POST to a chat server, tried again while the server is busy.
//!
//! Servers agree on little beyond the answer's text, so replies are read as plain JSON.

use std::sync::Arc;
use std::time::{Duration, Instant};

use reqwest::header::RETRY_AFTER;
use reqwest::{Client, StatusCode, Url};
use serde_json::Value;
use tokio::sync::OnceCell;

use crate::connect::names::one_line;
use crate::connect::secrets::ApiKey;
use crate::connect::{background, bad_argument, http, tool_failed};
use crate::{Error, Result};

const MAX_TRIES: u32 = 6;
/// The wait before the second try. Each later one is twice as long.
const FIRST_BACKOFF: Duration = Duration::from_millis(250);
/// A server that asks for a longer wait is out of quota rather than busy.
const MAX_WAIT: Duration = Duration::from_secs(120);
/// What a try needs of the time limit to be worth waiting for.
const TIME_TO_ANSWER: Duration = Duration::from_millis(200);
const CHAT_PATH: &str = "/chat/completions";
const MAX_REPLY_BYTES: usize = 16 << 20;
const QUOTED_CHARACTERS: usize = 500;

pub struct Endpoint {
    url: Url,
    key: ApiKey,
    client: OnceCell<Client>,
}

pub enum ChatOutcome {
    Answered(ChatAnswer),
    /// No model ran, so nothing is owed.
    Rejected(Error),
}

pub struct ChatAnswer {
    pub text: Option<String>,
    pub refusal: Option<String>,
    pub finish_reason: Option<String>,
    pub tokens_used: Option<i64>,
}

struct ChatReply {
    status: StatusCode,
    retry_after: Option<Duration>,
    body: Vec<u8>,
}

impl Endpoint {
    pub fn new(base: &str, key: &ApiKey) -> Result<Self> {
        let mut url = http::parse_url(base).map_err(bad_argument)?;
        let path = url.path().trim_end_matches('/').trim_end_matches(CHAT_PATH);
        url.set_path(&format!("{path}{CHAT_PATH}"));
        Ok(Self {
            url,
            key: key.clone(),
            client: OnceCell::new(),
        })
    }

    /// An error means that the model may have run, and used any number of tokens.
    pub async fn post(
        self: Arc<Self>,
        body: Value,
        time_left: Option<Duration>,
    ) -> Result<ChatOutcome> {
        background::run(async move { self.post_until_answered(body, time_left).await }).await
    }

    async fn post_until_answered(
        &self,
        mut body: Value,
        time_left: Option<Duration>,
    ) -> Result<ChatOutcome> {
        let began = Instant::now();
        let client = match self.client().await {
            Ok(client) => client,
            Err(error) => return Ok(ChatOutcome::Rejected(error)),
        };
        let mut tries = 0;
        loop {
            let mut request = client.post(self.url.clone()).json(&body);
            if let Some(key) = &self.key.value {
                request = request.bearer_auth(key);
            }
            let reply = match request.send().await {
                Ok(response) => self.read(response).await?,
                Err(error) if error.is_connect() || error.is_builder() => {
                    return Ok(ChatOutcome::Rejected(self.unreachable(error)));
                }
                Err(error) => return Err(self.unreachable(error)),
            };
            tries += 1;
            if reply.status.is_success() {
                return self.answer(&reply).map(ChatOutcome::Answered);
            }
            if rename_max_tokens(&mut body, &reply) {
                continue;
            }
            let is_busy =
                reply.status == StatusCode::TOO_MANY_REQUESTS || reply.status.is_server_error();
            // The spread keeps overlapping calls from all coming back at once.
            let backoff =
                (FIRST_BACKOFF * (1 << (tries - 1))).mul_f64(rand::random_range(0.75..1.25));
            let wait = backoff.max(reply.retry_after.unwrap_or_default());
            let is_in_time = wait <= MAX_WAIT
                && time_left.is_none_or(|left| began.elapsed() + wait + TIME_TO_ANSWER < left);
            if !is_busy || !is_in_time || tries >= MAX_TRIES {
                return Ok(ChatOutcome::Rejected(self.rejection(&reply, tries)));
            }
            tokio::time::sleep(wait).await;
        }
    }

    async fn client(&self) -> Result<&Client> {
        if let (Some(variable), None) = (&self.key.variable, &self.key.value) {
            // What stands in `key_variable` may be the key itself, put there by mistake.
            let is_surely_name = !variable.contains(char::is_lowercase);
            let name = if is_surely_name {
                variable
            } else {
                "that `key_variable` names"
            };
            return Err(tool_failed(format!(
                "the model has no key: the environment variable {name} is not set"
            )));
        }
        self.client
            .get_or_try_init(|| async { http::client(&self.url, &self.key.environment) })
            .await
    }

    async fn read(&self, mut response: reqwest::Response) -> Result<ChatReply> {
        let seconds = response
            .headers()
            .get(RETRY_AFTER)
            .and_then(|value| value.to_str().ok()?.trim().parse().ok());
        let mut body = Vec::new();
        while let Some(chunk) = response
            .chunk()
            .await
            .map_err(|error| self.unreachable(error))?
        {
            body.extend_from_slice(&chunk);
            if body.len() > MAX_REPLY_BYTES {
                return Err(self.failure(&format!("sent more than {} MiB", MAX_REPLY_BYTES >> 20)));
            }
        }
        Ok(ChatReply {
            status: response.status(),
            retry_after: seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok()),
            body,
        })
    }

    fn answer(&self, reply: &ChatReply) -> Result<ChatAnswer> {
        let json: Value = serde_json::from_slice(&reply.body).unwrap_or_default();
        let choice = &json["choices"][0];
        let message = &choice["message"];
        if !message.is_object() {
            let what = format!("sent no chat completion: {}", self.complaint(reply));
            return Err(self
                .failure(&what)
                .with_hint("check the url, which usually ends with /v1"));
        }
        let text = match &message["content"] {
            Value::Array(parts) => Some(
                parts
                    .iter()
                    .filter_map(|part| part["text"].as_str())
                    .collect(),
            ),
            content => content.as_str().map(String::from),
        };
        let refusal = message["refusal"]
            .as_str()
            .filter(|refusal| !refusal.is_empty());
        let count = |name: &str| json["usage"][name].as_i64().filter(|&count| count >= 0);
        let sum = || count("prompt_tokens")?.checked_add(count("completion_tokens")?);
        Ok(ChatAnswer {
            text: text.map(|text: String| self.key.hide(&text)),
            refusal: refusal.map(|refusal| self.key.hide(refusal)),
            finish_reason: choice["finish_reason"].as_str().map(String::from),
            // Servers that do not count say 0.
            tokens_used: count("total_tokens").max(sum()).filter(|&used| used > 0),
        })
    }

    /// What a reply says is wrong. The key goes before the text is cut, or its start would remain.
    fn complaint(&self, reply: &ChatReply) -> String {
        let text = match serde_json::from_slice::<Value>(&reply.body) {
            Ok(json) => {
                let places = [&json["error"]["message"], &json["error"], &json["message"]];
                let said = places.into_iter().find_map(Value::as_str);
                said.map(String::from).unwrap_or_else(|| json.to_string())
            }
            Err(_) => String::from_utf8_lossy(&reply.body).into_owned(),
        };
        one_line(&self.key.hide_in_message(&text), QUOTED_CHARACTERS)
    }

    fn rejection(&self, reply: &ChatReply, tries: u32) -> Error {
        let times = if tries > 1 {
            format!(" after {tries} tries")
        } else {
            String::new()
        };
        let what = format!("gave {}{times}: {}", reply.status, self.complaint(reply));
        let error = self
            .failure(&what)
            .with_field("status", i64::from(reply.status.as_u16()));
        match reply.status {
            StatusCode::UNAUTHORIZED => {
                error.with_hint("`key_variable` names the environment variable that holds the key")
            }
            StatusCode::NOT_FOUND => {
                error.with_hint("check the model's name, and the url, which usually ends with /v1")
            }
            _ => error,
        }
    }

    fn unreachable(&self, error: reqwest::Error) -> Error {
        let cause = self.key.hide(&http::causes(&error.without_url()));
        self.failure(&format!("cannot be reached: {cause}"))
    }

    fn failure(&self, what: &str) -> Error {
        tool_failed(format!(
            "the model's server at {} {what}",
            http::origin(&self.url)
        ))
    }
}

/// OpenAI's reasoning models refuse `max_tokens` and ask for another name, which Ollama ignores.
/// Gives whether the body was changed.
fn rename_max_tokens(body: &mut Value, reply: &ChatReply) -> bool {
    const OTHER_NAME: &str = "max_completion_tokens";
    if reply.status != StatusCode::BAD_REQUEST
        || !String::from_utf8_lossy(&reply.body).contains(OTHER_NAME)
    {
        return false;
    }
    let Some(count) = body
        .as_object_mut()
        .and_then(|body| body.remove("max_tokens"))
    else {
        return false;
    };
    body[OTHER_NAME] = count;
    true
}
