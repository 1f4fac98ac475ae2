//! Starting a server, waiting for its answers, and saying why none came.

use std::collections::HashMap;
use std::path::Path;
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use futures_lite::FutureExt;
use futures_timer::Delay;
use parking_lot::Mutex;
use reqwest::header::{HeaderName, HeaderValue};
use rmcp::model::{
    CallToolRequestParams, CallToolResult, ClientCapabilities, ClientConfig, Implementation,
    ProtocolVersion, Tool,
};
use rmcp::service::{ClientInitializeError, ClientLifecycleMode, ClientServiceExt, RunningService};
use rmcp::transport::streamable_http_client::{
    StreamableHttpClientTransportConfig, StreamableHttpError,
};
use rmcp::transport::{DynamicTransportError, StreamableHttpClientTransport, Transport};
use rmcp::{RoleClient, ServiceError};

use super::Server;
use super::stdio::Child;
use crate::connect::process::{self, TERMINAL_HINT, status_number};
use crate::connect::secrets::{self, Key};
use crate::connect::{background, http, tool_failed};
use crate::{Error, Result};

const START_TIME: Duration = Duration::from_secs(20);
const MAX_PAGES: usize = 1000;
const MAX_OVERLAPPING_REQUESTS: usize = 256;
/// How often a silent server is looked at.
const WATCH_PERIOD: Duration = Duration::from_millis(50);
/// How long an answer may follow a line that is no message. Many servers print a stray line and
/// then answer, but the line may also have been the answer.
const NONSENSE_GRACE: Duration = Duration::from_secs(3);
/// How long the last words of a server take to arrive, or our cancellation takes to reach it.
const IN_TRANSIT: Duration = Duration::from_millis(50);

type Service = RunningService<RoleClient, ClientConfig>;

/// One server of the configuration, which is connected to when it is needed.
pub struct Client {
    pub name: String,
    pub server: Server,
    pub key: Key,
    /// The values of its headers and variables, which no message may show.
    secrets: Mutex<Vec<String>>,
    connection: async_lock::Mutex<Option<Arc<Connection>>>,
}

struct Connection {
    service: Arc<Service>,
    child: Option<Child>,
    /// Whether a caller has been told that it broke, so that the next may start the server again.
    is_reported_broken: AtomicBool,
    /// Whether a call was given up, whose cancellation may still be on its way.
    has_cancelled: AtomicBool,
}

impl Drop for Connection {
    fn drop(&mut self) {
        if self.is_reported_broken.load(Relaxed) {
            return;
        }
        if self.has_cancelled.load(Relaxed) {
            std::thread::sleep(IN_TRANSIT);
        }
        self.service.cancellation_token().cancel();
        if let Some(child) = &self.child {
            child.await_exit();
        }
    }
}

/// Marks a connection as having a cancelled call, unless it is forgotten first.
struct Awaiting<'a>(&'a Connection);

impl Drop for Awaiting<'_> {
    fn drop(&mut self) {
        self.0.has_cancelled.store(true, Relaxed);
    }
}

/// Why a server gave no result.
enum Fault {
    /// It cannot be reached or talked to any more.
    Broken(String),
    /// It said no, or said what we cannot use.
    Refused(String),
    Silent(Duration),
    Nonsense,
    Terminal,
}

impl From<DynamicTransportError> for Fault {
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

impl From<ServiceError> for Fault {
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

impl From<ClientInitializeError> for Fault {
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

impl Client {
    pub fn new(name: &str, server: &Server, key: &Key) -> Self {
        Self {
            name: name.into(),
            server: server.clone(),
            key: key.clone(),
            secrets: Mutex::default(),
            connection: None.into(),
        }
    }

    pub async fn list_tools(&self) -> Result<Vec<Tool>> {
        let list = |service: Arc<Service>| async move {
            service.list_all_tools_with_max_pages(MAX_PAGES).await
        };
        Ok(self.request(list, Some(self.start_time())).await?.items)
    }

    pub async fn call_tool(&self, request: CallToolRequestParams) -> Result<CallToolResult> {
        let call = |service: Arc<Service>| async move { service.call_tool(request).await };
        self.request(call, self.server.time_allowed()).await
    }

    pub fn without_secrets(&self, text: &str) -> String {
        secrets::hide(
            &self.key.hide(text),
            self.secrets.lock().iter().map(String::as_str),
        )
    }

    fn start_time(&self) -> Duration {
        self.server.time_allowed().unwrap_or(START_TIME)
    }

    async fn request<T, F>(
        &self,
        send: impl FnOnce(Arc<Service>) -> F,
        allowed: Option<Duration>,
    ) -> Result<T>
    where
        T: Send + 'static,
        F: Future<Output = Result<T, ServiceError>> + Send + 'static,
    {
        let connection = self.connection().await?;
        let child = connection.child.as_ref();
        let sent = send(connection.service.clone());
        let awaiting = Awaiting(&connection);
        let answered = async {
            let answer = background::run(async { Ok(sent.await) }).await?;
            std::mem::forget(awaiting);
            Ok::<_, Error>(answer.map_err(Fault::from))
        };
        let watched = async { Ok(Err(watch(child, allowed, NONSENSE_GRACE).await)) };
        let fault = match answered.or(watched).await? {
            Ok(answer) => return Ok(answer),
            Err(fault) => fault,
        };
        let error = self.explain(&fault, child).await;
        let is_lost = child.is_some() || connection.service.is_transport_closed();
        if is_lost && matches!(fault, Fault::Broken(_) | Fault::Terminal) {
            connection.is_reported_broken.store(true, Relaxed);
            if let Some(child) = child {
                child.group.kill();
            }
        }
        Err(error)
    }

    /// A server that has broken is started again only once a caller has heard of it, since its
    /// state is lost.
    async fn connection(&self) -> Result<Arc<Connection>> {
        let mut current = self.connection.lock().await;
        current.take_if(|connection| connection.is_reported_broken.load(Relaxed));
        if let Some(connection) = &*current {
            return Ok(connection.clone());
        }
        let not_started = |why: String| self.failure(&format!("could not start: {why}"));
        let (child, started) = match (&self.server.command, &self.server.url) {
            (Some(program), _) => {
                let command = self.command(program).map_err(not_started)?;
                let (child, pipes) = Child::start(command)
                    .map_err(|error| not_started(format!("{program}: {error}")))?;
                let started = async { Ok(handshake(pipes.into_transport()?).await) };
                (Some(child), started.boxed())
            }
            (None, url) => {
                let (url, config) = self
                    .http_config(url.as_deref().unwrap_or_default())
                    .map_err(not_started)?;
                let started = async move {
                    let transport =
                        StreamableHttpClientTransport::with_client(http::client(&url)?, config);
                    Ok(handshake(transport).await)
                };
                (None, started.boxed())
            }
        };
        // A launcher may print a banner, and then take long to fetch the server.
        let time = self.start_time();
        let watched = async { Ok(Err(watch(child.as_ref(), Some(time), time).await)) };
        let service = match background::run(started).or(watched).await? {
            Ok(service) => service,
            Err(fault) => return Err(self.explain(&fault, child.as_ref()).await),
        };
        let connection = Connection {
            service: Arc::new(service),
            child,
            is_reported_broken: false.into(),
            has_cancelled: false.into(),
        };
        Ok(current.insert(Arc::new(connection)).clone())
    }

    fn command(&self, program: &str) -> Result<Command, String> {
        let mut command = if self.server.args.is_empty() && !Path::new(program).is_file() {
            process::shell(program)
        } else {
            Command::new(program)
        };
        for arg in &self.server.args {
            command.arg(self.expand(arg)?);
        }
        self.key.withhold_from(&mut command);
        for (name, value) in &self.server.env {
            command.env(name, self.expand(value)?);
        }
        if let Some(folder) = &self.server.cwd {
            command.current_dir(folder);
        }
        Ok(command)
    }

    /// A setting with its variables filled in. Those are where tokens are kept.
    fn expand(&self, setting: &str) -> Result<String, String> {
        let expanded = self.key.expand(setting)?;
        if expanded != setting {
            self.keep_secret(&expanded);
        }
        Ok(expanded)
    }

    fn keep_secret(&self, secret: &str) {
        let mut secrets = self.secrets.lock();
        if !secrets.iter().any(|known| known == secret) {
            secrets.push(secret.into());
        }
    }

    fn http_config(
        &self,
        url: &str,
    ) -> Result<(reqwest::Url, StreamableHttpClientTransportConfig), String> {
        let url = http::parse_url(&self.key.expand(url)?)?;
        let mut headers = HashMap::new();
        for (name, value) in &self.server.headers {
            let value = self.key.expand(value)?;
            // The last word is the token of `Bearer TOKEN`.
            self.keep_secret(value.split_whitespace().last().unwrap_or_default());
            let wrong = || format!("the header {name:?} has a character that HTTP does not allow");
            let mut value = HeaderValue::try_from(value.trim()).map_err(|_| wrong())?;
            value.set_sensitive(true);
            headers.insert(HeaderName::try_from(name).map_err(|_| wrong())?, value);
        }
        let config = StreamableHttpClientTransportConfig::with_uri(url.as_str())
            .custom_headers(headers)
            .max_concurrent_requests(MAX_OVERLAPPING_REQUESTS);
        Ok((url, config))
    }

    fn failure(&self, what: &str) -> Error {
        tool_failed(format!(
            "the MCP server `{}` {}",
            self.name,
            self.without_secrets(what)
        ))
    }

    async fn explain(&self, fault: &Fault, child: Option<&Child>) -> Error {
        let what = match fault {
            Fault::Refused(what) => return self.failure(what),
            Fault::Broken(what) => what.clone(),
            Fault::Silent(time) => format!("did not answer within {} s", time.as_secs_f64()),
            Fault::Nonsense => "did not answer".into(),
            Fault::Terminal => "tried to use the terminal".into(),
        };
        let mut error = match child {
            Some(child) => self.explain_child(what, child).await,
            None => self.failure(&what),
        };
        if error.hint().is_none() {
            match fault {
                Fault::Silent(_) => {
                    error = error
                        .with_hint("a slow server needs a higher `timeout` in the configuration")
                }
                Fault::Terminal => error = error.with_hint(TERMINAL_HINT),
                _ => {}
            }
        }
        error
    }

    async fn explain_child(&self, mut what: String, child: &Child) -> Error {
        Delay::new(IN_TRANSIT).await;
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

async fn handshake(transport: impl Transport<RoleClient> + 'static) -> Result<Service, Fault> {
    let about = Implementation::new("manyworlds", env!("CARGO_PKG_VERSION"));
    let lifecycle = ClientLifecycleMode::Auto {
        preferred_versions: vec![ProtocolVersion::LATEST],
        legacy_version: Some(ProtocolVersion::LATEST_WITH_INITIALIZE),
    };
    let client = ClientConfig::new(ClientCapabilities::default(), about);
    Ok(client.serve_with_lifecycle(transport, lifecycle).await?)
}

/// Ends once it is clear that no answer will come.
async fn watch(
    child: Option<&Child>,
    allowed: Option<Duration>,
    nonsense_grace: Duration,
) -> Fault {
    let began = Instant::now();
    let mut had_ended = false;
    loop {
        Delay::new(WATCH_PERIOD).await;
        if let Some(allowed) = allowed.filter(|&allowed| began.elapsed() >= allowed) {
            return Fault::Silent(allowed);
        }
        let Some(child) = child else { continue };
        // What it started may keep its stdout open. One more period lets its last answer arrive.
        if had_ended {
            return Fault::Broken("has ended".into());
        }
        had_ended = child.exit_status().is_some();
        if child.group.waits_for_terminal() {
            return Fault::Terminal;
        }
        if let Some((_, since)) = child.conduct.lock().nonsense
            && since.max(began).elapsed() >= nonsense_grace
        {
            return Fault::Nonsense;
        }
    }
}
