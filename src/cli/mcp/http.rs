//! The MCP server over streamable HTTP, behind a token.

use std::convert::Infallible;
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::sync::Arc;
use std::time::Duration;

use crate::{CancelToken, Code, Error, Result};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::header::{AUTHORIZATION, WWW_AUTHENTICATE};
use hyper::server::conn::http1;
use hyper::{Request, Response, StatusCode};
use hyper_util::rt::{TokioIo, TokioTimer};
use rmcp::transport::streamable_http_server::session::local::LocalSessionManager;
use rmcp::transport::streamable_http_server::{StreamableHttpServerConfig, StreamableHttpService};
use sha2::{Digest, Sha256};

use super::McpServer;
use super::hangup::Hangup;
use crate::cli::link::Link;

const TOKEN_VARIABLE: &str = "MANYWORLDS_TOKEN";
const MIN_TOKEN: usize = 16;
/// How long to wait after a connection could not be accepted, as when descriptors have run out.
const ACCEPT_PAUSE: Duration = Duration::from_millis(50);

/// An address that is bound, and the token that its clients need.
pub struct HttpEndpoint {
    listener: TcpListener,
    address: SocketAddr,
    token: String,
    is_token_new: bool,
}

impl HttpEndpoint {
    /// Listens on `HOST:PORT`, or on loopback for `PORT` or `:PORT`.
    pub fn bind(address: &str) -> Result<Self> {
        let given = given_token()?;
        let listener = match address.trim_start_matches(':').parse::<u16>() {
            Ok(port) => TcpListener::bind((Ipv4Addr::LOCALHOST, port)),
            Err(_) => TcpListener::bind(address),
        };
        let listener = listener.map_err(|error| {
            Error::new(
                Code::Io,
                format!("{address:?} cannot be listened on: {error}"),
            )
            .with_hint("give --http a free port, or HOST:PORT; port 0 picks one")
        })?;
        listener.set_nonblocking(true)?;
        Ok(Self {
            address: listener.local_addr()?,
            listener,
            is_token_new: given.is_none(),
            token: given.unwrap_or_else(|| format!("{:032x}", rand::random::<u128>())),
        })
    }

    pub fn url(&self) -> String {
        format!("http://{}/mcp", self.address)
    }

    /// The token, unless the user has given it.
    pub fn new_token(&self) -> Option<&str> {
        self.is_token_new.then_some(&self.token)
    }

    pub fn is_local(&self) -> bool {
        self.address.ip().is_loopback()
    }

    /// Serves until `stop` is cancelled, which also stops the requests that are under way.
    pub fn serve(self, link: &Arc<Link>, stop: &CancelToken) -> Result<()> {
        // A browser always sends Origin, and no page has any business here.
        let mut config = StreamableHttpServerConfig::default().enforce_origin_validation();
        if self.is_local() {
            config.allowed_hosts.push(self.address.ip().to_string());
        } else {
            // Others reach this machine under names that it does not know.
            config = config.disable_allowed_hosts();
        }
        let (_open, hangup) = Hangup::on_drop();
        let server = Arc::new(McpServer::new(link, hangup));
        let sessions = Arc::new(LocalSessionManager::default());
        let service = StreamableHttpService::new(move || Ok(server.clone()), sessions, config);
        let digest = Sha256::digest(&self.token);
        let answer = move |request: Request<Incoming>| {
            let service = service.clone();
            async move {
                // Digests are compared, so the time that it takes tells nothing of the token.
                if bearer_token(&request).map(Sha256::digest) == Some(digest) {
                    return Ok::<_, Infallible>(service.handle(request).await);
                }
                let why = "this server needs the header `Authorization: Bearer TOKEN`\n";
                let mut refusal = Response::new(Full::from(why).boxed());
                *refusal.status_mut() = StatusCode::UNAUTHORIZED;
                let scheme = hyper::header::HeaderValue::from_static("Bearer");
                refusal.headers_mut().insert(WWW_AUTHENTICATE, scheme);
                Ok(refusal)
            }
        };

        super::runtime()?.block_on(async {
            let listener = tokio::net::TcpListener::from_std(self.listener)?;
            loop {
                let accepted = tokio::select! {
                    accepted = listener.accept() => accepted,
                    () = stop.cancelled() => return Ok(()),
                };
                let Ok((stream, _)) = accepted else {
                    tokio::time::sleep(ACCEPT_PAUSE).await;
                    continue;
                };
                let _ = stream.set_nodelay(true);
                let service = hyper::service::service_fn(answer.clone());
                // With a timer, a client that sends no headers is dropped after 30 s.
                let connection = http1::Builder::new()
                    .timer(TokioTimer::new())
                    .serve_connection(TokioIo::new(stream), service);
                tokio::spawn(connection);
            }
        })
    }
}

fn given_token() -> Result<Option<String>> {
    let Some(token) = std::env::var_os(TOKEN_VARIABLE) else {
        return Ok(None);
    };
    let token = token.to_str().unwrap_or_default().trim();
    if token.len() < MIN_TOKEN || !token.bytes().all(|byte| byte.is_ascii_graphic()) {
        let message =
            format!("{TOKEN_VARIABLE} must be {MIN_TOKEN} or more ASCII characters without spaces");
        return Err(
            Error::new(Code::BadArgument, message).with_hint("unset it to get a random token")
        );
    }
    Ok(Some(token.into()))
}

fn bearer_token<T>(request: &Request<T>) -> Option<&str> {
    let header = request.headers().get(AUTHORIZATION)?.to_str().ok()?;
    let (scheme, token) = header.split_once(' ')?;
    scheme
        .eq_ignore_ascii_case("bearer")
        .then_some(token.trim())
}
