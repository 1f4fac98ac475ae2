//! The working directory, the variables and the umask that tools and servers get.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use rustix::fs::Mode;
use rustix::process::umask;

use super::process;

/// A umask is read by setting another, so that is done once, and with one that hides no less.
static OWN_UMASK: LazyLock<u32> = LazyLock::new(|| {
    let own = umask(Mode::RWXG | Mode::RWXO);
    umask(own);
    own.bits() as _
});

/// Where tools and servers run, and with which variables and umask. By default they are this process's.
#[derive(Clone, Default, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Environment(Option<Captured>);

#[derive(Clone, PartialEq, serde::Serialize, serde::Deserialize)]
struct Captured {
    directory: OsString,
    /// What that path leads to for the process that it was captured from.
    directory_id: Option<FileId>,
    variables: Vec<(OsString, OsString)>,
    umask: u32,
}

/// A device and an inode.
type FileId = (u64, u64);

fn file_id(path: impl AsRef<Path>) -> Option<FileId> {
    let metadata = std::fs::metadata(path).ok()?;
    Some((metadata.dev(), metadata.ino()))
}

impl Environment {
    /// This process's as they are now, for another process that runs tools on its behalf.
    pub fn capture() -> std::io::Result<Self> {
        Ok(Self(Some(Captured {
            directory: std::env::current_dir()?.into(),
            directory_id: file_id("."),
            variables: std::env::vars_os().collect(),
            umask: *OWN_UMASK,
        })))
    }

    /// Whether the path of its working directory leads to the same folder here, as it need not if
    /// either process is in a container.
    pub fn sees_the_same_files(&self) -> bool {
        let is_same = |captured: &Captured| file_id(&captured.directory) == captured.directory_id;
        self.0.as_ref().is_none_or(is_same)
    }

    /// What a path means in its working directory.
    pub fn resolve(&self, path: impl AsRef<Path>) -> PathBuf {
        match &self.0 {
            Some(captured) => Path::new(&captured.directory).join(path),
            None => path.as_ref().into(),
        }
    }

    /// Its umask, unless that is this process's.
    pub fn umask(&self) -> Option<u32> {
        Some(self.0.as_ref()?.umask).filter(|umask| *umask != *OWN_UMASK)
    }

    /// The path that a variable holds, unless it is empty.
    pub(super) fn path(&self, name: &str) -> Option<PathBuf> {
        let value = self.variables().remove(std::ffi::OsStr::new(name))?;
        (!value.is_empty()).then(|| self.resolve(value))
    }

    pub(super) fn home_folder(&self) -> Option<PathBuf> {
        self.path("HOME").or_else(std::env::home_dir)
    }

    pub(super) fn temporary_folder(&self) -> PathBuf {
        match self.0 {
            Some(_) => self.path("TMPDIR").unwrap_or_else(|| "/tmp".into()),
            None => std::env::temp_dir(),
        }
    }

    pub(super) fn variables(&self) -> BTreeMap<OsString, OsString> {
        match &self.0 {
            Some(captured) => captured.variables.iter().cloned().collect(),
            None => std::env::vars_os().collect(),
        }
    }

    /// The value of a variable, if it is text.
    pub(super) fn variable(&self, name: &str) -> Option<String> {
        let value = self.variables().remove(std::ffi::OsStr::new(name))?;
        value.into_string().ok()
    }

    /// A command that runs `program` here.
    pub(super) fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        if let Some(umask) = self.umask() {
            command = process::shell(&format!(r#"umask {umask:03o} && exec "$0" "$@""#));
            command.arg(program);
        }
        if let Some(captured) = &self.0 {
            command.current_dir(&captured.directory);
            command.env_clear().envs(self.variables());
        }
        command
    }

    /// A command that runs `script` here, in the system's shell.
    pub(super) fn shell(&self, script: &str) -> Command {
        let mut shell = self.command(process::SHELL);
        shell.args(["-c", script]);
        shell
    }
}

/// Variables hold secrets, so none is shown.
impl std::fmt::Debug for Environment {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Environment").finish_non_exhaustive()
    }
}
