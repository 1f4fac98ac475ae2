//! `serve`: keeping a home open for other processes.

use std::process::ExitCode;
use std::sync::Arc;

use futures_lite::future::block_on;
use manyworlds::{CancelToken, Data, Result};

use crate::arguments::{Common, ServeArguments};
use crate::command::Command;
use crate::link::{Answer, Link};
use crate::report::Report;
use crate::settings::{FrontEnd, Settings};
use crate::signals::{self, CtrlC};

/// Serves until a signal comes.
pub fn run(arguments: &ServeArguments, common: Common, seed: u64) -> ExitCode {
    common.require_home("`serve`");
    let as_json = common.json;
    let link = match Settings::new(common, seed, FrontEnd::Mcp) {
        Ok(settings) => Arc::new(Link::new(settings, CancelToken::new())),
        Err(error) => return Report::from(error).deliver(as_json, seed),
    };
    let status =
        serve(arguments, &link).unwrap_or_else(|error| Report::from(error).deliver(as_json, seed));
    link.close(status);
    status
}

fn serve(arguments: &ServeArguments, link: &Arc<Link>) -> Result<ExitCode> {
    let settings = link.settings();
    let stop = CancelToken::new();
    signals::set_script(Some(stop.clone()));
    signals::listen(CtrlC::EndsTheCommand);
    if let Err(status) = begin(link, &stop) {
        return Ok(status);
    }
    let heir = link.clone();
    let until_stopped = stop.clone();
    std::thread::spawn(move || heir.wait_to_own(&until_stopped));

    let home = settings.common.home.clone().unwrap_or_default();
    let home = home.display().to_string();
    let report = Report::new(
        Data::map([("home", home.as_str())]),
        format!("serving {home}"),
    );
    let _ = arguments;
    report.deliver(settings.common.json, settings.seed);
    block_on(stop.cancelled());
    Ok(ExitCode::SUCCESS)
}

/// Opens a server's session and funds it. Stdout may be a protocol's, so a failure goes to stderr.
pub fn begin(link: &Link, stop: &CancelToken) -> Result<(), ExitCode> {
    let failure = match link.perform(&Command::Fund.in_world(None), stop) {
        Answer::Own(report) if report.result.is_err() => report.remarks(),
        Answer::Relayed(reply) if reply.is_failure => reply.text.unwrap_or_default() + "\n",
        _ => return Ok(()),
    };
    anstream::eprint!("{failure}");
    Err(ExitCode::FAILURE)
}
