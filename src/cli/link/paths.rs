//! Serialises a path so that it means the same in the owner as it does here.

use std::path::{Path, PathBuf};

use serde::ser::{Error, Serialize, Serializer};

fn portable(path: &Path) -> std::io::Result<PathBuf> {
    let own_files = PathBuf::from(format!("/proc/{}", std::process::id()));
    let path = std::path::absolute(path)?;
    if path == Path::new("/dev/stdin") {
        return Ok(own_files.join("fd/0"));
    }
    if let Ok(descriptor) = path.strip_prefix("/dev/fd") {
        return Ok(own_files.join("fd").join(descriptor));
    }
    match path.strip_prefix("/proc/self") {
        Ok(rest) => Ok(own_files.join(rest)),
        Err(_) => Ok(path),
    }
}

pub fn one<S: Serializer>(path: &Path, serializer: S) -> Result<S::Ok, S::Error> {
    let path = portable(path).map_err(Error::custom)?;
    path.serialize(serializer)
}

pub fn optional<S: Serializer>(path: &Option<PathBuf>, serializer: S) -> Result<S::Ok, S::Error> {
    let path = path.as_deref().map(portable).transpose();
    path.map_err(Error::custom)?.serialize(serializer)
}

/// For pairs of a name and a path.
pub fn named<S: Serializer>(files: &[(String, String)], serializer: S) -> Result<S::Ok, S::Error> {
    let mut pairs = Vec::new();
    for (name, path) in files {
        pairs.push((name, portable(Path::new(path)).map_err(Error::custom)?));
    }
    pairs.serialize(serializer)
}
