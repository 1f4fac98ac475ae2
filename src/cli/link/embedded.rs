//! Serving the home of an embedder's host.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::LONGEST_PAUSE;
use super::door::{Door, Knock};
use super::owner::SocketServer;
use crate::{Code, Error, Host, Result};

/// How long a command may hold the door before it finds the home locked, and leaves.
const PATIENCE: Duration = Duration::from_secs(5);

/// Lets `manyworlds` commands of the same user and version work in a host's home while that is open.
///
/// Each brings its own tools, limits and seed, and gets the host's worlds and systems, but none of its
/// capabilities. Dropping this waits for the requests that are under way, and lets go of the host.
///
/// ```
/// # let folder = tempfile::tempdir()?;
/// let host = manyworlds::Host::builder().home(folder.path()).build()?;
/// let server = manyworlds::cli::HomeServer::start(&host)?;
/// // `manyworlds diff draft --home FOLDER` works from here on.
/// drop(server);
/// # Ok::<(), manyworlds::Error>(())
/// ```
#[must_use = "the home is served only until this is dropped"]
pub struct HomeServer(Arc<SocketServer>);

impl HomeServer {
    /// Starts to serve, on threads of its own.
    pub fn start(host: &Host) -> Result<Self> {
        let Some(home) = host.home() else {
            let error = Error::new(Code::BadArgument, "the host has no home to serve");
            return Err(error.with_hint("give it one with `Builder::home`"));
        };
        let name = home.display();
        let began = Instant::now();
        while began.elapsed() < PATIENCE {
            match Door::knock(home) {
                Knock::Taken(door) => {
                    let server = SocketServer::new(host.clone(), Some(door));
                    server.admit_guests();
                    return Ok(Self(server));
                }
                Knock::NoDoor => {
                    let message = format!("no socket can be made in the home {name}");
                    return Err(Error::new(Code::Io, message));
                }
                Knock::Held(_) | Knock::Changing => std::thread::sleep(LONGEST_PAUSE),
            }
        }
        let message = format!("the home {name} is served already");
        Err(Error::new(Code::HomeLocked, message))
    }
}

impl Drop for HomeServer {
    fn drop(&mut self) {
        self.0.stop();
    }
}
