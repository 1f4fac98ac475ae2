//! `manyworlds mcp`: a Model Context Protocol server on stdio.

mod hangup;
pub mod http;
mod queue;
mod request;

use std::convert::Infallible;
use std::io::Write;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::{CancelToken, Code, Error, Result};
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation,
    ListToolsResult, PaginatedRequestParams, ProgressNotificationParam, ServerCapabilities,
    ServerConfig,
};
use rmcp::service::{RequestContext, ServerInitializeError};
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};

use crate::cli::arguments::Common;
use crate::cli::command::CommandRequest;
use crate::cli::link::Link;
use crate::cli::reply::CommandReply;
use crate::cli::report::CommandReport;
use crate::cli::settings::{FrontEnd, Settings};
use crate::cli::signals::{self, CtrlC};
use hangup::Hangup;
use queue::Queue;
use request::{Outreach, ToolCatalog};

const INSTRUCTIONS: &str = "Runs Rhai scripts in sandboxed worlds that can be forked, compared and merged. \
    Call `describe` before you write a script: Rhai is neither Rust nor JavaScript. \
    To try a change safely, `fork`, `eval` in the fork, read its `diff`, and then `merge` or `discard` it.";

/// How often a client that has asked for progress hears that its request is still at work.
const PROGRESS_PERIOD: Duration = Duration::from_millis(500);

/// How long requests have to stop after a signal. A thread that reads stdin would never end.
const SHUTDOWN_PATIENCE: Duration = Duration::from_secs(1);

struct McpServer {
    catalog: ToolCatalog,
    hangup: Hangup,
    link: Arc<Link>,
    queue: Queue,
}

/// Serves until the client closes stdin.
pub fn serve(common: Common, seed: u64) -> ExitCode {
    let link = match Settings::new(common, seed, FrontEnd::Mcp) {
        Ok(settings) => Arc::new(Link::new(settings, CancelToken::new())),
        Err(error) => return fail(error),
    };
    let status = match crate::cli::serve::begin(&link, &CancelToken::new()) {
        Ok(()) => serve_stdio(&link).map_or_else(fail, |()| ExitCode::SUCCESS),
        Err(status) => status,
    };
    link.close(status);
    status
}

/// Stdout is the protocol's alone, so a failure goes to stderr.
fn fail(error: Error) -> ExitCode {
    let _ = write!(
        anstream::stderr(),
        "{}",
        CommandReport::from(error).remarks()
    );
    ExitCode::FAILURE
}

/// One thread starts the requests in the order of their arrival. Their work runs on others.
fn runtime() -> std::io::Result<tokio::runtime::Runtime> {
    tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
}

fn serve_stdio(link: &Arc<Link>) -> Result<()> {
    let failed = |error: &dyn std::fmt::Display| {
        Error::new(Code::Io, format!("the MCP session failed: {error}"))
            .with_hint("an MCP client starts this command, and speaks JSON-RPC on its stdin")
    };
    let session = async {
        let (input, output) = rmcp::transport::io::stdio_pipes();
        let (input, hangup) = hangup::watch(input);
        let server = McpServer::new(link, hangup);
        match server.serve((input, output)).await {
            Ok(session) => session
                .waiting()
                .await
                .map(drop)
                .map_err(|error| failed(&error)),
            Err(ServerInitializeError::ConnectionClosed(_)) => Ok(()),
            Err(error) => Err(failed(&error)),
        }
    };
    // Clients often end a server by a signal, which must not cut short the work of its guests.
    let stop = CancelToken::new();
    if link.settings().common.home.is_some() {
        signals::set_script(Some(stop.clone()));
        signals::listen(CtrlC::EndsTheCommand);
    }
    let runtime = runtime()?;
    let ended = runtime.block_on(async {
        tokio::select! {
            ended = session => ended,
            () = stop.cancelled() => Ok(()),
        }
    });
    if stop.is_cancelled() {
        runtime.shutdown_timeout(SHUTDOWN_PATIENCE);
    }
    ended
}

/// Stops an evaluation whose request has been cancelled, or dropped with the session.
struct StopOnDrop(CancelToken);

impl Drop for StopOnDrop {
    fn drop(&mut self) {
        self.0.cancel();
    }
}

impl ServerHandler for McpServer {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("manyworlds", env!("CARGO_PKG_VERSION")))
            .with_instructions(INSTRUCTIONS)
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let outreach = if self.link.settings().config.has_connections() {
            Outreach::Open
        } else {
            Outreach::Closed
        };
        Ok(ListToolsResult::with_all_items(self.catalog.list(outreach)))
    }

    async fn call_tool(
        &self,
        call: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let arguments = call.arguments.unwrap_or_default();
        let mut request = match self.catalog.read(&call.name, arguments) {
            Some(Ok(request)) => request,
            Some(Err(error)) => return Ok(self.failure(error)),
            None => {
                let message = format!("there is no tool {:?}", call.name);
                return Err(ErrorData::invalid_params(message, None));
            }
        };
        request.client = context.client_info().map(|client| client.name);
        let cancelled = |why| Ok(self.failure(Error::new(Code::Cancelled, why)));
        tokio::select! {
            biased;
            reply = self.perform(request) => reply,
            () = context.ct.cancelled() => cancelled("the request was cancelled"),
            () = self.hangup.wait() => cancelled("the client has closed its connection"),
            never = send_progress(&context) => match never {},
        }
    }
}

impl McpServer {
    fn new(link: &Arc<Link>, hangup: Hangup) -> Self {
        Self {
            catalog: ToolCatalog::new(&link.settings().common),
            hangup,
            link: link.clone(),
            queue: Queue::default(),
        }
    }

    /// Dropping the future stops the work.
    async fn perform(&self, request: CommandRequest) -> Result<CallToolResponse, ErrorData> {
        let mut ticket = self.queue.join(&request, &self.link);
        ticket.wait().await;
        let stop = StopOnDrop(CancelToken::new());
        let token = stop.0.clone();
        let link = self.link.clone();
        let work = move || {
            let reply = link.reply(&request, &token);
            drop(ticket);
            tool_result(reply)
        };
        match tokio::task::spawn_blocking(work).await {
            Ok(reply) => Ok(reply.into()),
            Err(error) => Err(ErrorData::internal_error(error.to_string(), None)),
        }
    }

    fn failure(&self, error: Error) -> CallToolResponse {
        tool_result(CommandReply::of(error.into(), self.link.settings())).into()
    }
}

fn tool_result(reply: CommandReply) -> CallToolResult {
    let content = vec![ContentBlock::text(reply.text.unwrap_or_default())];
    let mut result = if reply.is_failure {
        CallToolResult::error(content)
    } else {
        CallToolResult::success(content)
    };
    result.structured_content = reply.json.and_then(|json| serde_json::from_str(&json).ok());
    result
}

/// Tells the client how many seconds its request has taken, if it has asked for progress.
async fn send_progress(context: &RequestContext<RoleServer>) -> Infallible {
    let Some(token) = context.meta.get_progress_token() else {
        return std::future::pending().await;
    };
    let start = Instant::now();
    loop {
        tokio::time::sleep(PROGRESS_PERIOD).await;
        let seconds = start.elapsed().as_secs_f64();
        let progress = ProgressNotificationParam::new(token.clone(), seconds)
            .with_message(format!("at work for {seconds:.0} s"));
        // If the client is gone, the request is cancelled for that reason.
        let _ = context.peer.notify_progress(progress).await;
    }
}
