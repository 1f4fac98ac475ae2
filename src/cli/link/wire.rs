//! What a guest and an owner say on the home's socket.
//!
//! Each side begins a connection with one line that names its version. Then come frames: a length of
//! eight bytes, little-endian, and that much MessagePack. A guest holds one connection for as long as
//! its session lasts, and makes another for each request. It cancels either by closing its half.

use std::io::{self, BufRead, Read};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::cli::command::CommandRequest;
use crate::cli::progress::JobProgress;
use crate::cli::reply::CommandReply;
use crate::cli::settings::Settings;

pub const GREETING: &str = concat!("manyworlds ", env!("CARGO_PKG_VERSION"), "\n");
const MAX_GREETING: u64 = 100;

#[derive(Serialize, Deserialize)]
pub enum ToOwner {
    Join(Box<Settings>),
    Perform {
        session: u64,
        request: Box<CommandRequest>,
    },
}

#[derive(Serialize, Deserialize)]
pub enum ToGuest {
    /// The message could not be read, for this reason.
    Unreadable(String),
    Joined(u64),
    /// It comes before any work, so a request that ends without it has had no effect.
    Accepted,
    Printed(String),
    Progress(JobProgress),
    Done(Box<CommandReply>),
}

pub fn read_greeting(stream: &mut impl BufRead) -> io::Result<String> {
    let mut line = Vec::new();
    if stream.take(MAX_GREETING).read_until(b'\n', &mut line)? == 0 {
        return Err(io::ErrorKind::UnexpectedEof.into());
    }
    Ok(String::from_utf8_lossy(&line).into())
}

pub fn frame(message: &impl Serialize) -> io::Result<Vec<u8>> {
    let body = rmp_serde::to_vec_named(message).map_err(io::Error::other)?;
    Ok([&(body.len() as u64).to_le_bytes()[..], &body].concat())
}

/// A whole frame that is not a `T` gives `InvalidData`.
pub fn read<T: DeserializeOwned>(stream: &mut impl Read) -> io::Result<T> {
    let mut length = [0; 8];
    stream.read_exact(&mut length)?;
    let length = u64::from_le_bytes(length);
    let mut body = Vec::new();
    if (stream.take(length).read_to_end(&mut body)? as u64) < length {
        return Err(io::ErrorKind::UnexpectedEof.into());
    }
    rmp_serde::from_slice(&body).map_err(|error| io::Error::new(io::ErrorKind::InvalidData, error))
}
