//! What the benchmarks share.

use std::process::Command;

/// What a command writes, without the space around it. It must succeed.
pub fn output_of(command: &mut Command) -> String {
    let output = command.output().unwrap();
    let complaint = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{command:?}: {complaint}");
    String::from_utf8(output.stdout).unwrap().trim().into()
}
