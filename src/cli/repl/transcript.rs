//! The one object of a session under `--json`: all that was printed, and the first error or else the
//! last value.

use std::io::Write;

use crate::cli::reply::{CommandReply, to_json};

#[derive(Default)]
pub struct Transcript {
    output: String,
    warnings: Vec<String>,
    /// As JSON.
    value: Option<String>,
    /// What JSON lost of the value.
    loss: Option<String>,
    /// As JSON.
    error: Option<String>,
}

impl Transcript {
    pub fn add(&mut self, reply: CommandReply) {
        let Some(entry) = reply.entry else { return };
        self.output += &reply.script_text;
        self.warnings.extend(entry.warnings);
        if !reply.is_failure {
            self.value = Some(entry.result);
            self.loss = entry.comment;
        } else if self.error.is_none() {
            self.error = Some(entry.result);
        } else if let Some(error) = entry.comment {
            let warning = format!("a later entry failed too: {error}");
            self.warnings.push(warning);
        }
    }

    pub fn write(mut self, seed: u64) -> std::io::Result<()> {
        let mut stdout = std::io::stdout().lock();
        if let Some(error) = &self.error {
            write!(stdout, r#"{{"error":{error}"#)?;
        } else {
            let value = self.value.as_deref().unwrap_or("null");
            write!(stdout, r#"{{"value":{value}"#)?;
            self.warnings.extend(self.loss);
        }
        write!(
            stdout,
            r#","output":{},"seed":{seed}"#,
            to_json(&self.output)
        )?;
        if !self.warnings.is_empty() {
            write!(stdout, r#","warnings":{}"#, to_json(&self.warnings))?;
        }
        writeln!(stdout, "}}")
    }
}
