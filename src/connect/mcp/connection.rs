//! Starting a server, and waiting for its answers.

use std::collections::HashMap;
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use futures_lite::FutureExt;
use parking_lot::Mutex;
use reqwest::header::{HeaderName, HeaderValue};
use rmcp::RoleClient;
use rmcp::model::{
    CallToolRequestParams, CallToolResult, ClientCapabilities, ClientConfig, Implementation,
    PaginatedRequestParams, ProtocolVersion, Tool,
};
use rmcp::service::{ClientLifecycleMode, ClientServiceExt, RunningService};
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use rmcp::transport::{StreamableHttpClientTransport, Transport};

use super::Server;
use super::fault::{ServerFault, watch};
use super::stdio::Child;
use crate::connect::secrets::{self, ApiKey};
use crate::connect::{background, http};
use crate::{Error, Result};

const START_TIME: Duration = Duration::from_secs(20);
/// The most that the list of its tools may take as JSON.
const MAX_LIST_BYTES: usize = 32 << 20;
const MAX_OVERLAPPING_REQUESTS: usize = 256;
/// How long an answer may follow a line that is no message. Many servers print a stray line and
/// then answer, but the line may also have been the answer.
const NONSENSE_GRACE: Duration = Duration::from_secs(3);
/// How long our cancellation takes to reach a server.
const IN_TRANSIT: Duration = Duration::from_millis(50);

type Service = RunningService<RoleClient, ClientConfig>;

/// One server of the configuration, which is connected to when it is needed.
pub struct Client {
    pub name: String,
    pub server: Server,
    pub key: ApiKey,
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

impl Client {
    pub fn new(name: &str, server: &Server, key: &ApiKey) -> Self {
        Self {
            name: name.into(),
            server: server.clone(),
            key: key.clone(),
            secrets: Mutex::default(),
            connection: None.into(),
        }
    }

    pub async fn list_tools(&self) -> Result<Vec<Tool>> {
        self.request(list_all_tools, Some(self.start_time())).await
    }

    pub async fn call_tool(&self, request: CallToolRequestParams) -> Result<CallToolResult> {
        let call = |service: Arc<Service>| async move { Ok(service.call_tool(request).await?) };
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
        F: Future<Output = Result<T, ServerFault>> + Send + 'static,
    {
        let connection = self.connection().await?;
        let child = connection.child.as_ref();
        let sent = send(connection.service.clone());
        let awaiting = Awaiting(&connection);
        let answered = async {
            let answer = background::run(async { Ok(sent.await) }).await?;
            std::mem::forget(awaiting);
            Ok::<_, Error>(answer)
        };
        let watched = async { Ok(Err(watch(child, allowed, NONSENSE_GRACE).await)) };
        let fault = match answered.or(watched).await? {
            Ok(answer) => return Ok(answer),
            Err(fault) => fault,
        };
        let error = self.explain(&fault, child).await;
        let is_lost = child.is_some() || connection.service.is_transport_closed();
        if is_lost && matches!(fault, ServerFault::Broken(_) | ServerFault::Terminal) {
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
                let environment = self.key.environment.clone();
                let started = async move {
                    let client = http::client(&url, &environment)?;
                    let transport = StreamableHttpClientTransport::with_client(client, config);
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
        let environment = &self.key.environment;
        let mut command = if self.server.args.is_empty() && !environment.resolve(program).is_file()
        {
            environment.shell(program)
        } else {
            environment.command(program)
        };
        for arg in &self.server.args {
            command.arg(self.expand(arg)?);
        }
        self.key.withhold_from(&mut command);
        for (name, value) in &self.server.env {
            command.env(name, self.expand(value)?);
        }
        if let Some(folder) = &self.server.cwd {
            command.current_dir(environment.resolve(folder));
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
}

async fn handshake(
    transport: impl Transport<RoleClient> + 'static,
) -> Result<Service, ServerFault> {
    let about = Implementation::new("manyworlds", env!("CARGO_PKG_VERSION"));
    let lifecycle = ClientLifecycleMode::Auto {
        preferred_versions: vec![ProtocolVersion::LATEST],
        legacy_version: Some(ProtocolVersion::LATEST_WITH_INITIALIZE),
    };
    let client = ClientConfig::new(ClientCapabilities::default(), about);
    Ok(client.serve_with_lifecycle(transport, lifecycle).await?)
}

/// Follows the pages to their end. The time limit ends a list whose empty pages have none.
async fn list_all_tools(service: Arc<Service>) -> Result<Vec<Tool>, ServerFault> {
    let mut tools = Vec::new();
    let mut bytes = 0;
    let mut request = None;
    loop {
        let page = service.list_tools(request).await?;
        bytes += serde_json::to_vec(&page.tools).unwrap_or_default().len();
        if bytes > MAX_LIST_BYTES {
            let what = format!("lists more than {} MiB of tools", MAX_LIST_BYTES >> 20);
            return Err(ServerFault::Refused(what));
        }
        tools.extend(page.tools);
        if page.next_cursor.is_none() {
            return Ok(tools);
        }
        request = Some(PaginatedRequestParams::default().with_cursor(page.next_cursor));
    }
}
