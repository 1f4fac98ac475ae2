//! `manyworlds mcp`: a Model Context Protocol server on stdio.

mod queue;
mod reach;
mod reply;
mod tools;

use std::io::Write;
use std::process::ExitCode;
use std::sync::Arc;

use manyworlds::{CancelToken, Code, Error, Result};
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, Implementation, ListToolsResult,
    PaginatedRequestParams, ServerCapabilities, ServerConfig,
};
use rmcp::service::{RequestContext, ServerInitializeError};
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};

use crate::arguments::Common;
use queue::Queue;
use reach::Reach;
use tools::{Request, Tools};

const INSTRUCTIONS: &str = "Runs Rhai scripts in sandboxed worlds that can be forked, compared and merged. \
    Call `describe` before you write a script: Rhai is neither Rust nor JavaScript. \
    To try a change safely, `fork`, `eval` in the fork, read its `diff`, and then `merge` or `discard` it.";

struct Server {
    tools: Arc<Tools>,
    queue: Queue,
    seed: u64,
}

/// Serves until the client closes stdin. Stdout is the protocol's alone, so a failure goes to stderr.
pub fn serve(common: &Common, seed: u64) -> ExitCode {
    let Err(error) = try_serve(common, seed) else {
        return ExitCode::SUCCESS;
    };
    let _ = writeln!(anstream::stderr(), "{}", error.render(true));
    ExitCode::FAILURE
}

fn try_serve(common: &Common, seed: u64) -> Result<()> {
    let reach = Reach::new(common.open(common.builder(seed))?);
    common.fund(reach.top())?;
    let server = Server {
        tools: Arc::new(Tools::new(reach, common.clone())),
        queue: Queue::default(),
        seed,
    };
    let failed = |error: &dyn std::fmt::Display| {
        Error::new(Code::Io, format!("the MCP session failed: {error}"))
            .with_hint("an MCP client starts this command, and speaks JSON-RPC on its stdin")
    };
    // One thread starts the requests in the order of their arrival. Their work runs on others.
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    runtime.block_on(async {
        match server.serve(rmcp::transport::stdio()).await {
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
        Ok(ListToolsResult::with_all_items(self.tools.list()))
    }

    async fn call_tool(
        &self,
        call: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let request = match Request::read(&call.name, call.arguments.unwrap_or_default()) {
            None => {
                return Err(ErrorData::invalid_params(
                    format!("there is no tool {:?}", call.name),
                    None,
                ));
            }
            Some(Err(error)) => return Ok(reply::of(Err(error).into(), self.seed).into()),
            Some(Ok(request)) => request,
        };
        let (tools, seed, stop) = (
            self.tools.clone(),
            self.seed,
            StopOnDrop(CancelToken::new()),
        );
        let (mut ticket, token) = (self.queue.join(&request, &tools.reach), stop.0.clone());
        let work = async {
            ticket.wait().await;
            let perform = move || {
                let report = tools
                    .perform(&request, &token)
                    .unwrap_or_else(|error| Err(error).into());
                drop(ticket);
                reply::of(report, seed)
            };
            tokio::task::spawn_blocking(perform).await
        };
        match context.ct.run_until_cancelled(work).await {
            Some(reply) => reply
                .map(Into::into)
                .map_err(|error| ErrorData::internal_error(error.to_string(), None)),
            None => Ok(reply::of(
                Err(Error::new(Code::Cancelled, "the request was cancelled")).into(),
                seed,
            )
            .into()),
        }
    }
}
