//! `manyworlds mcp`: a Model Context Protocol server on stdio.

mod diff;
mod hangup;
mod queue;
mod reach;
mod reply;
mod request;
mod tools;

use std::convert::Infallible;
use std::io::Write;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::{Duration, Instant};

use manyworlds::{CancelToken, Code, Error, Result};
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, Implementation, ListToolsResult,
    PaginatedRequestParams, ProgressNotificationParam, ServerCapabilities, ServerConfig,
};
use rmcp::service::{RequestContext, ServerInitializeError};
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};

use crate::arguments::Common;
use hangup::Hangup;
use queue::Queue;
use reach::Reach;
use request::{Catalog, Request};
use tools::Tools;

const INSTRUCTIONS: &str = "Runs Rhai scripts in sandboxed worlds that can be forked, compared and merged. \
    Call `describe` before you write a script: Rhai is neither Rust nor JavaScript. \
    To try a change safely, `fork`, `eval` in the fork, read its `diff`, and then `merge` or `discard` it.";

/// How often a client that has asked for progress hears that its request is still at work.
const PROGRESS_PERIOD: Duration = Duration::from_millis(500);

struct Server {
    catalog: Catalog,
    hangup: Hangup,
    tools: Arc<Tools>,
    queue: Queue,
    seed: u64,
}

/// Serves until the client closes stdin. Stdout is the protocol's alone, so a failure goes to stderr.
pub fn serve(common: &Common, seed: u64) -> ExitCode {
    let Err(error) = try_serve(common, seed) else {
        return ExitCode::SUCCESS;
    };
    let _ = writeln!(
        anstream::stderr(),
        "{}",
        crate::hints::reworded(&error).render(true)
    );
    ExitCode::FAILURE
}

fn try_serve(common: &Common, seed: u64) -> Result<()> {
    let reach = Reach::new(common.open(common.builder(seed))?);
    common.fund_up_to_budget(reach.top())?;
    let failed = |error: &dyn std::fmt::Display| {
        Error::new(Code::Io, format!("the MCP session failed: {error}"))
            .with_hint("an MCP client starts this command, and speaks JSON-RPC on its stdin")
    };
    // One thread starts the requests in the order of their arrival. Their work runs on others.
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    runtime.block_on(async {
        let (input, output) = rmcp::transport::io::stdio_pipes();
        let (input, hangup) = hangup::watch(input);
        let server = Server {
            catalog: Catalog::new(),
            hangup,
            tools: Arc::new(Tools::new(reach, common.clone())),
            queue: Queue::default(),
            seed,
        };
        match server.serve((input, output)).await {
            Ok(session) => session
                .waiting()
                .await
                .map(drop)
                .map_err(|error| failed(&error)),
            Err(ServerInitializeError::ConnectionClosed(_)) => Ok(()),
            Err(error) => Err(failed(&error)),
        }
    })
}

/// Stops an evaluation whose request has been cancelled, or dropped with the session.
struct StopOnDrop(CancelToken);

impl Drop for StopOnDrop {
    fn drop(&mut self) {
        self.0.cancel();
    }
}

impl ServerHandler for Server {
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
        let tools = self.catalog.list(self.tools.outreach());
        Ok(ListToolsResult::with_all_items(tools))
    }

    async fn call_tool(
        &self,
        call: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let arguments = call.arguments.unwrap_or_default();
        let request = match self.catalog.read(&call.name, arguments) {
            Some(Ok(request)) => request,
            Some(Err(error)) => return Ok(self.failure(error)),
            None => {
                let message = format!("there is no tool {:?}", call.name);
                return Err(ErrorData::invalid_params(message, None));
            }
        };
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

impl Server {
    /// Dropping the future stops the work.
    async fn perform(&self, request: Request) -> Result<CallToolResponse, ErrorData> {
        let mut ticket = self.queue.join(&request, &self.tools.reach);
        ticket.wait().await;
        let stop = StopOnDrop(CancelToken::new());
        let token = stop.0.clone();
        let tools = self.tools.clone();
        let seed = self.seed;
        let work = move || {
            let report = tools.perform(&request, &token);
            drop(ticket);
            reply::of(report.unwrap_or_else(|error| Err(error).into()), seed)
        };
        match tokio::task::spawn_blocking(work).await {
            Ok(reply) => Ok(reply.into()),
            Err(error) => Err(ErrorData::internal_error(error.to_string(), None)),
        }
    }

    fn failure(&self, error: Error) -> CallToolResponse {
        reply::of(Err(error).into(), self.seed).into()
    }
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
