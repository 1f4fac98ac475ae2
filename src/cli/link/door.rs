//! The folder in a home that holds its socket.
//!
//! Its lock is taken before the home's and given up after it. So while it is held, the home belongs to
//! a process that will answer or leave, and a home that is locked without it is an embedder's.

use std::fs::{self, DirBuilder, File, Permissions, TryLockError};
use std::io::{self, ErrorKind};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::path::{Path, PathBuf};

use crate::Host;

const SOCKET: &str = "socket";
const PRIVATE_FOLDER: u32 = 0o700;
const PRIVATE_FILE: u32 = 0o600;

pub enum Knock {
    Taken(Door),
    /// Another process has it.
    Held(Address),
    /// Its holder has just removed it.
    Changing,
    /// The home cannot be shared: it cannot be written, is another user's, or can hold no socket.
    NoDoor,
}

/// Where a home's socket is.
pub struct Address {
    folder: PathBuf,
    handle: File,
}

impl Address {
    fn socket(&self) -> PathBuf {
        let path = self.folder.join(SOCKET);
        if SocketAddr::from_pathname(&path).is_ok() {
            return path;
        }
        // The path of a socket has some 100 bytes at most.
        format!("/proc/self/fd/{}/{SOCKET}", self.handle.as_raw_fd()).into()
    }

    pub fn connect(&self) -> io::Result<UnixStream> {
        UnixStream::connect(self.socket())
    }
}

pub struct Door {
    address: Address,
    listener: UnixListener,
    was_abandoned: bool,
}

impl Door {
    pub fn knock(home: &Path) -> Knock {
        if make_home_folder(home).is_err() {
            return Knock::NoDoor;
        }
        Self::try_knock(home).unwrap_or(Knock::NoDoor)
    }

    fn try_knock(home: &Path) -> io::Result<Knock> {
        let folder = home.canonicalize()?.join(Host::SOCKET_FOLDER);
        match DirBuilder::new().mode(PRIVATE_FOLDER).create(&folder) {
            Err(error) if error.kind() != ErrorKind::AlreadyExists => return Err(error),
            _ => {}
        }
        if folder.is_symlink() {
            return Ok(Knock::NoDoor);
        }
        let handle = match File::open(&folder) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Knock::Changing),
            opened => opened?,
        };
        let opened = handle.metadata()?;
        // A guest sends its environment, so it must know who listens.
        if !opened.is_dir() || opened.uid() != rustix::process::geteuid().as_raw() {
            return Ok(Knock::NoDoor);
        }
        let address = Address { folder, handle };
        match address.handle.try_lock() {
            Ok(()) => {}
            Err(TryLockError::WouldBlock) => return Ok(Knock::Held(address)),
            Err(TryLockError::Error(error)) => return Err(error),
        }
        let current = fs::metadata(&address.folder);
        if !current.is_ok_and(|current| current.ino() == opened.ino()) {
            return Ok(Knock::Changing);
        }

        let was_abandoned = fs::remove_file(address.socket()).is_ok();
        let listener = listen(&address).inspect_err(|_| remove(&address))?;
        Ok(Knock::Taken(Self {
            address,
            listener,
            was_abandoned,
        }))
    }

    /// Whether its last holder was killed.
    pub fn was_abandoned(&self) -> bool {
        self.was_abandoned
    }

    /// Makes a thread that waits for a connection return.
    pub fn wake_listener(&self) {
        let _ = self.address.connect();
    }

    pub fn listener(&self) -> io::Result<UnixListener> {
        self.listener.try_clone()
    }
}

impl Drop for Door {
    fn drop(&mut self) {
        remove(&self.address);
    }
}

fn listen(address: &Address) -> io::Result<UnixListener> {
    let private = Permissions::from_mode(PRIVATE_FOLDER);
    address.handle.set_permissions(private)?;
    let listener = UnixListener::bind(address.socket())?;
    fs::set_permissions(address.socket(), Permissions::from_mode(PRIVATE_FILE))?;
    Ok(listener)
}

/// What cannot be removed does no harm: the next owner takes it over.
fn remove(address: &Address) {
    let _ = fs::remove_file(address.socket());
    let _ = fs::remove_dir(&address.folder);
    // A process that is being spawned shares the handle for a moment, so closing it is not enough.
    let _ = address.handle.unlock();
}

/// Makes a private folder if there is none, in parents that are as the umask says.
fn make_home_folder(home: &Path) -> io::Result<()> {
    if let Some(parent) = home.parent() {
        fs::create_dir_all(parent)?;
    }
    let mut builder = DirBuilder::new();
    builder.recursive(true).mode(PRIVATE_FOLDER).create(home)
}
