//! Noticing that a server will not answer, and saying why.

use std::time::{Duration, Instant};

use rmcp::ServiceError;
use rmcp::service::ClientInitializeError;
use rmcp::transport::DynamicTransportError;
use rmcp::transport::streamable_http_client::StreamableHttpError;

use super::connection::Client;
use super::stdio::Child;
use crate::Error;
use crate::connect::process::{TERMINAL_HINT, status_number};
use crate::connect::{http, tool_failed};

/// How often a silent server is looked at, which is also time enough for its last words to arrive.
const WATCH_PERIOD: Duration = Duration::from_millis(50);

/// Why a server gave no result.
pub enum ServerFault {
    /// It cannot be reached or talked to any more.
    Broken(String),
    /// It said no, or said what we cannot use.
    Refused(String),
    Silent(Duration),
    Nonsense,
    Terminal,
}

impl From<DynamicTransportError> for ServerFault {
    fn from(error: DynamicTransportError) -> Self {
        let cause = match error
            .error
            .downcast::<StreamableHttpError<reqwest::Error>>()
        {
            Ok(error) => match *error {
                // The URL may hold a token.
                StreamableHttpError::Client(error) => http::causes(&error.without_url()),
                other => http::causes(&other),
            },
            Err(other) => http::causes(&*other),
        };
        Self::Broken(format!("cannot be reached: {cause}"))
    }
}

impl From<ServiceError> for ServerFault {
    fn from(error: ServiceError) -> Self {
        match error {
            ServiceError::McpError(error) => {
                Self::Refused(format!("gave an error: {}", error.message))
            }
            ServiceError::TransportClosed => Self::Broken("closed the connection".into()),
            ServiceError::TransportSend(error) => error.into(),
            other => Self::Refused(format!("gave an answer that cannot be used: {other}")),
        }
    }
}

impl From<ClientInitializeError> for ServerFault {
    fn from(error: ClientInitializeError) -> Self {
        match error {
            ClientInitializeError::LegacyFallbackFailed { fallback, .. } => (*fallback).into(),
            ClientInitializeError::ConnectionClosed(_) => {
                Self::Broken("closed the connection".into())
            }
            ClientInitializeError::TransportError { error, .. } => error.into(),
            other => Self::Refused(format!("did not start: {other}")),
        }
    }
}

/// Ends once it is clear that no answer will come.
pub async fn watch(
    child: Option<&Child>,
    allowed: Option<Duration>,
    nonsense_grace: Duration,
) -> ServerFault {
    let began = Instant::now();
    let mut had_ended = false;
    loop {
        crate::sleep(WATCH_PERIOD).await;
        if let Some(allowed) = allowed.filter(|&allowed| began.elapsed() >= allowed) {
            return ServerFault::Silent(allowed);
        }
        let Some(child) = child else { continue };
        // What it started may keep its stdout open. One more period lets its last answer arrive.
        if had_ended {
            return ServerFault::Broken("has ended".into());
        }
        had_ended = child.exit_status().is_some();
        if child.group.waits_for_terminal() {
            return ServerFault::Terminal;
        }
        if let Some((_, since)) = child.conduct.lock().nonsense
            && since.max(began).elapsed() >= nonsense_grace
        {
            return ServerFault::Nonsense;
        }
    }
}

impl Client {
    pub fn failure(&self, what: &str) -> Error {
        tool_failed(format!(
            "the MCP server `{}` {}",
            self.name,
            self.without_secrets(what)
        ))
    }

    pub async fn explain(&self, fault: &ServerFault, child: Option<&Child>) -> Error {
        let what = match fault {
            ServerFault::Refused(what) => return self.failure(what),
            ServerFault::Broken(what) => what.clone(),
            ServerFault::Silent(time) => format!("did not answer within {} s", time.as_secs_f64()),
            ServerFault::Nonsense => "did not answer".into(),
            ServerFault::Terminal => "tried to use the terminal".into(),
        };
        let mut error = match child {
            Some(child) => self.explain_child(what, child).await,
            None => self.failure(&what),
        };
        if error.hint().is_none() {
            match fault {
                ServerFault::Silent(_) => {
                    error = error
                        .with_hint("a slow server needs a higher `timeout` in the configuration")
                }
                ServerFault::Terminal => error = error.with_hint(TERMINAL_HINT),
                _ => {}
            }
        }
        error
    }

    async fn explain_child(&self, mut what: String, child: &Child) -> Error {
        crate::sleep(WATCH_PERIOD).await;
        let status = child.exit_status();
        let mut conduct = child.conduct.lock();
        let nonsense = conduct.nonsense.take();
        if conduct.has_flooded {
            what = "flooded its stdout, or wrote an answer of more than 16 MiB".into();
        } else if let Some(status) = status {
            what = format!("has ended ({status})");
        }
        if let Some((line, _)) = &nonsense {
            what += &format!("; it wrote {line:?}, which is no message of the protocol");
        }
        let stderr = child.stderr.lock();
        let mut error = self
            .failure(&format!("{what}{}", stderr.quote()))
            .with_field("stderr", self.without_secrets(&stderr.text()));
        if let Some(status) = status {
            error = error.with_field("status", status_number(status));
        }
        if nonsense.is_some() {
            error =
                error.with_hint("a server must keep its stdout for JSON-RPC, and log to stderr");
        }
        error
    }
}
