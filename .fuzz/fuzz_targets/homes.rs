//! A home whose stored bytes are damaged is refused, or opens and can be read. It never panics.
//! Run it with `-O`: a debug assertion of fjall fails on some damage that its checksums then reject.
#![no_main]

use std::path::{Path, PathBuf};

use libfuzzer_sys::fuzz_target;
use manyworlds::Host;

const FIXTURES: [&str; 3] = ["home-1", "home-1-large", "home-2"];

/// Copies a folder, and adds the files of the copy to `files`.
fn copy(from: &Path, to: &Path, files: &mut Vec<PathBuf>) {
    std::fs::create_dir_all(to).unwrap();
    for entry in from.read_dir().unwrap() {
        let entry = entry.unwrap();
        let target = to.join(entry.file_name());
        if entry.file_type().unwrap().is_dir() {
            copy(&entry.path(), &target, files);
        } else {
            std::fs::copy(entry.path(), &target).unwrap();
            files.push(target);
        }
    }
}

// The input chooses a fixture, and then in five bytes for each damage a file, an offset and a byte.
fuzz_target!(|input: &[u8]| {
    let Some((&fixture, damages)) = input.split_first() else {
        return;
    };
    let fixtures = Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/fixtures");
    let home = tempfile::tempdir().unwrap();
    let mut files = Vec::new();
    copy(
        &fixtures.join(FIXTURES[usize::from(fixture) % FIXTURES.len()]),
        home.path(),
        &mut files,
    );
    files.sort();
    for damage in damages.chunks(5) {
        // The fuzzer starts with short inputs, which must do damage too.
        let [file, low, byte, middle, high] =
            std::array::from_fn(|at| damage.get(at).copied().unwrap_or(0));
        let offset = u32::from_le_bytes([low, middle, high, 0]) as usize;
        let path = &files[usize::from(file) % files.len()];
        let mut bytes = std::fs::read(path).unwrap();
        if let Some(at) = offset.checked_rem(bytes.len()) {
            bytes[at] = byte;
            std::fs::write(path, bytes).unwrap();
        }
    }
    let host = Host::builder().home(home.path()).build();
    if let Ok(main) = host.and_then(|host| host.main()) {
        for world in main.worlds() {
            let _ = world.eval("kb::scan()");
            let _ = world.history();
        }
        let _ = main.receipts();
    }
});
