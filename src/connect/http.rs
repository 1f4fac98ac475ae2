//! What the model and the MCP servers over HTTP share.

use reqwest::{Client, Url, redirect};

use super::tool_failed;
use crate::Result;

const MAX_REDIRECTS: usize = 5;

pub fn parse_url(text: &str) -> Result<Url, String> {
    match Url::parse(text) {
        Ok(url) if matches!(url.scheme(), "http" | "https") => Ok(url),
        Err(error) if text.contains("://") => Err(format!("the url is wrong: {error}")),
        _ => Err("the url must start with http:// or https://".into()),
    }
}

/// The part of a URL that a message may show. The rest may hold a password or a token.
pub fn origin(url: &Url) -> String {
    url.origin().ascii_serialization()
}

pub fn client(url: &Url) -> Result<Client> {
    #[allow(
        deprecated,
        reason = "it lacks only post-quantum key exchange, and is far smaller"
    )]
    let provider = rustls::crypto::ring::default_provider();
    // This fails only if the program has chosen a provider, which then serves as well.
    let _ = provider.install_default();
    let mut builder = Client::builder().redirect(same_origin(url));
    if url.scheme() == "http" {
        // Loading the system's certificates takes time, and fails where there are none.
        builder = builder.tls_certs_only([]);
    }
    if matches!(url.host_str(), Some("localhost" | "127.0.0.1" | "[::1]")) {
        builder = builder.no_proxy();
    }
    builder
        .build()
        .map_err(|error| tool_failed(format!("no HTTP client can be made: {}", causes(&error))))
}

/// Headers hold secrets, so they follow no redirect to another server.
fn same_origin(url: &Url) -> redirect::Policy {
    let origin = url.origin();
    redirect::Policy::custom(move |attempt| {
        let keeps_body = matches!(attempt.status().as_u16(), 307 | 308);
        if keeps_body
            && attempt.url().origin() == origin
            && attempt.previous().len() <= MAX_REDIRECTS
        {
            attempt.follow()
        } else {
            attempt.stop()
        }
    })
}

/// An error with its causes, where libraries keep what matters.
pub fn causes(error: &(dyn std::error::Error + 'static)) -> String {
    let mut text = error.to_string();
    for cause in std::iter::successors(error.source(), |cause| cause.source()) {
        let cause = cause.to_string();
        if !text.contains(&cause) {
            text = format!("{text}: {cause}");
        }
    }
    text
}
