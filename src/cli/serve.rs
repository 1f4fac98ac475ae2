//! `serve`: keeping a home open for other processes.

use std::process::ExitCode;
use std::sync::Arc;

use crate::{CancelToken, Data, Result};
use futures_lite::future::block_on;

use crate::cli::arguments::{Common, ServeArguments};
use crate::cli::command::Command;
use crate::cli::link::{Link, LinkAnswer};
#[cfg(feature = "mcp")]
use crate::cli::mcp::http::HttpEndpoint;
use crate::cli::report::CommandReport;
use crate::cli::settings::{FrontEnd, Settings};
use crate::cli::signals::{self, CtrlC};

/// Serves until a signal comes.
pub fn run(arguments: &ServeArguments, common: Common, seed: u64) -> ExitCode {
    common.require_home("`serve`");
    let as_json = common.json;
    let link = match Settings::new(common, seed, FrontEnd::Mcp) {
        Ok(settings) => Arc::new(Link::new(settings, CancelToken::new()).binding_guests()),
        Err(error) => return CommandReport::from(error).deliver(as_json, seed),
    };
    let status = serve(arguments, &link)
        .unwrap_or_else(|error| CommandReport::from(error).deliver(as_json, seed));
    link.close(status);
    status
}

fn serve(arguments: &ServeArguments, link: &Arc<Link>) -> Result<ExitCode> {
    let settings = link.settings();
    let stop = CancelToken::new();
    signals::set_script(Some(stop.clone()));
    signals::listen(CtrlC::EndsTheCommand);
    // Bound first, so that a wrong address makes no home.
    #[cfg(feature = "mcp")]
    let endpoint = arguments
        .http
        .as_deref()
        .map(HttpEndpoint::bind)
        .transpose()?;
    #[cfg(not(feature = "mcp"))]
    let ServeArguments {} = arguments;
    if let Err(status) = begin(link, &stop) {
        return Ok(status);
    }
    let heir = link.clone();
    let until_stopped = stop.clone();
    std::thread::spawn(move || heir.wait_to_own(&until_stopped));

    let home = settings.common.home.clone().unwrap_or_default();
    let home = home.display().to_string();
    #[cfg(feature = "mcp")]
    if let Some(endpoint) = endpoint {
        announce(&endpoint, &home).deliver(settings.common.json, settings.seed);
        endpoint.serve(link, &stop)?;
        return Ok(ExitCode::SUCCESS);
    }
    let value = Data::map([("home", home.as_str())]);
    CommandReport::new(value, format!("serving {home}"))
        .deliver(settings.common.json, settings.seed);
    block_on(stop.cancelled());
    Ok(ExitCode::SUCCESS)
}

#[cfg(feature = "mcp")]
fn announce(endpoint: &HttpEndpoint, home: &str) -> CommandReport {
    let url = endpoint.url();
    let mut fields = vec![("home", home), ("url", &url)];
    let mut text = format!("serving {home} at {url}");
    if let Some(token) = endpoint.new_token() {
        fields.push(("token", token));
        text += &format!("\nAuthorization: Bearer {token}");
    }
    let mut report = CommandReport::new(Data::map(fields), text);
    if !endpoint.is_local() {
        let warning = "other machines can reach this address, and HTTP does not hide the token: put a proxy with TLS in front";
        report.warnings.push(warning.into());
    }
    report
}

/// Opens a server's session and funds it. Stdout may be a protocol's, so a failure goes to stderr.
pub fn begin(link: &Link, stop: &CancelToken) -> Result<(), ExitCode> {
    let failure = match link.perform(&Command::Fund.in_world(None), stop) {
        LinkAnswer::Own(report) if report.result.is_err() => report.remarks(),
        LinkAnswer::Relayed(reply) if reply.is_failure => reply.text.unwrap_or_default() + "\n",
        _ => return Ok(()),
    };
    anstream::eprint!("{failure}");
    Err(ExitCode::FAILURE)
}
