//! A module uses only those above it in `docs/architecture.md`.

use std::path::{Path, PathBuf};

fn sources(folder: &Path) -> Vec<PathBuf> {
    let paths = std::fs::read_dir(folder)
        .unwrap()
        .map(|entry| entry.unwrap().path());
    paths
        .flat_map(|path| {
            if path.is_dir() {
                sources(&path)
            } else {
                vec![path]
            }
        })
        .collect()
}

#[test]
fn modules_follow_the_code_map() {
    let page = std::fs::read_to_string("docs/architecture.md").unwrap();
    let layers = Vec::from_iter(
        page.lines()
            .filter_map(|row| row.strip_prefix("| `")?.split('`').next()),
    );
    let folders = std::fs::read_dir("src")
        .unwrap()
        .filter(|entry| entry.as_ref().unwrap().path().is_dir());
    assert_eq!(layers.len(), folders.count());
    for (at, layer) in layers.iter().enumerate() {
        for path in sources(&Path::new("src").join(layer)) {
            let text = std::fs::read_to_string(&path).unwrap();
            for below in &layers[at + 1..] {
                assert!(
                    !text.contains(&format!("crate::{below}::")),
                    "{} uses {below}",
                    path.display()
                );
            }
        }
    }
}

#[test]
fn the_parts_of_the_interpreter_form_no_circle() {
    let parts = ["fault", "compile", "stdlib", "machine"];
    for path in sources(Path::new("src/interp")) {
        let part = path.with_extension("");
        let part = part.iter().nth(2).unwrap();
        let at = parts.iter().position(|known| part == *known).unwrap();
        let text = std::fs::read_to_string(&path).unwrap();
        for later in &parts[at + 1..] {
            let uses = text.contains(&format!("crate::interp::{later}"));
            assert!(!uses, "{} uses {later}", path.display());
        }
    }
}
