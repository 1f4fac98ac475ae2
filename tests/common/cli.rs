//! Runs the real command in a scratch folder.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::PathBuf;
use std::process::{Command, Output, Stdio};

use serde_json::Value;

pub const BINARY: &str = env!("CARGO_BIN_EXE_manyworlds");

pub struct Scratch(tempfile::TempDir);

impl Scratch {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::fs::write(self.path(name), contents).unwrap();
    }

    /// All that is inside a folder, by path. What is no plain file has no bytes.
    pub fn snapshot(&self, folder: &str) -> BTreeMap<String, Option<Vec<u8>>> {
        let root = self.path(folder);
        let mut found = BTreeMap::new();
        let mut pending = vec![root.clone()];
        while let Some(folder) = pending.pop() {
            for entry in folder.read_dir().unwrap().map(Result::unwrap) {
                let path = entry.path();
                let kind = entry.file_type().unwrap();
                let name = path.strip_prefix(&root).unwrap().display().to_string();
                found.insert(name, kind.is_file().then(|| std::fs::read(&path).unwrap()));
                pending.extend(kind.is_dir().then_some(path));
            }
        }
        found
    }

    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(BINARY);
        command
            .args(args)
            .current_dir(&self.0)
            .env_remove("MANYWORLDS_HOME");
        command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        command
    }

    pub fn run(&self, args: &[&str], stdin: &str) -> Output {
        let mut child = self.command(args).spawn().unwrap();
        // Wrong usage ends the command before it reads anything.
        let _ = child.stdin.take().unwrap().write_all(stdin.as_bytes());
        child.wait_with_output().unwrap()
    }

    /// The object that the command writes with `--json`.
    #[track_caller]
    pub fn json(&self, args: &[&str], stdin: &str) -> Value {
        let output = self.run(&[args, &["--json"]].concat(), stdin);
        let reply: Value = serde_json::from_slice(&output.stdout)
            .unwrap_or_else(|_| panic!("no JSON in {output:?}"));
        assert_eq!(
            output.status.code(),
            Some(i32::from(reply.get("error").is_some())),
            "{reply}"
        );
        reply
    }

    /// The value of a command that must succeed.
    #[track_caller]
    pub fn value(&self, args: &[&str], stdin: &str) -> Value {
        let reply = self.json(args, stdin);
        reply
            .get("value")
            .unwrap_or_else(|| panic!("{reply}"))
            .clone()
    }

    /// The error of a command that must fail.
    #[track_caller]
    pub fn error(&self, args: &[&str], stdin: &str) -> Value {
        let reply = self.json(args, stdin);
        reply
            .get("error")
            .unwrap_or_else(|| panic!("{reply}"))
            .clone()
    }
}
