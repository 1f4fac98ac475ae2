//! What the model and the MCP servers over HTTP share.

use reqwest::{Client, NoProxy, Proxy, Url, redirect};

use super::{Environment, tool_failed};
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

/// A client with the proxy and the certificates that `environment` names.
pub fn client(url: &Url, environment: &Environment) -> Result<Client> {
    #[allow(
        deprecated,
        reason = "it lacks only post-quantum key exchange, and is far smaller"
    )]
    let provider = rustls::crypto::ring::default_provider();
    // This fails only if the program has chosen a provider, which then serves as well.
    let _ = provider.install_default();
    let mut builder = Client::builder().redirect(same_origin(url)).no_proxy();
    if url.scheme() == "http" {
        // Loading the system's certificates takes time, and fails where there are none.
        builder = builder.tls_certs_only([]);
    } else if let Some(certificates) = certificates(environment) {
        builder = builder.tls_certs_only(certificates);
    }
    if let Some(proxy) = proxy(url, environment)? {
        builder = builder.proxy(proxy);
    }
    builder
        .build()
        .map_err(|error| tool_failed(format!("no HTTP client can be made: {}", causes(&error))))
}

/// The proxy that the usual variables name for `url`.
fn proxy(url: &Url, environment: &Environment) -> Result<Option<Proxy>> {
    let is_local = matches!(url.host_str(), Some("localhost" | "127.0.0.1" | "[::1]"));
    // In a CGI program, a request's own header could have set `HTTP_PROXY`.
    if is_local || environment.variable("REQUEST_METHOD").is_some() {
        return Ok(None);
    }
    let setting = |kind: &str| {
        let name = format!("{kind}_proxy");
        let values = [name.to_uppercase(), name].map(|name| environment.variable(&name));
        values.into_iter().flatten().find(|value| !value.is_empty())
    };
    let Some(address) = setting(url.scheme()).or_else(|| setting("all")) else {
        return Ok(None);
    };
    // The address may hold a password, so it is not shown.
    let proxy = Proxy::all(address).map_err(|_| {
        tool_failed("the address of the proxy is wrong")
            .with_hint("write HTTPS_PROXY, HTTP_PROXY and ALL_PROXY as in http://HOST:PORT")
    })?;
    let exceptions = setting("no").and_then(|hosts| NoProxy::from_string(&hosts));
    Ok(Some(proxy.no_proxy(exceptions)))
}

/// The certificates that `environment` trusts, unless they are this process's, which reqwest finds.
#[cfg(target_os = "linux")]
fn certificates(environment: &Environment) -> Option<Vec<reqwest::Certificate>> {
    use rustls_native_certs::load_certs_from_paths;

    let settings = |of: &Environment| (of.path("SSL_CERT_FILE"), of.variable("SSL_CERT_DIR"));
    if settings(environment) == settings(&Environment::default()) {
        return None;
    }
    let (file, folders) = settings(environment);
    let folders = folders.iter().flat_map(|list| list.split(':'));
    let folders = folders.filter(|folder| !folder.is_empty());
    let mut folders = Vec::from_iter(folders.map(|folder| environment.resolve(folder)));
    if file.is_none() && folders.is_empty() {
        folders.extend(openssl_probe::candidate_cert_dirs().map(Into::into));
    }
    let mut found = load_certs_from_paths(file.as_deref(), None).certs;
    for folder in folders {
        found.extend(load_certs_from_paths(None, Some(&folder)).certs);
    }
    let read = found.iter().map(|der| reqwest::Certificate::from_der(der));
    Some(read.flatten().collect())
}

/// Elsewhere the system alone decides whom to trust.
#[cfg(not(target_os = "linux"))]
fn certificates(_: &Environment) -> Option<Vec<reqwest::Certificate>> {
    None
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
