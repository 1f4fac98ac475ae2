//! A module uses only those above it in `docs/architecture.md`, so no two are in a circle.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use syn::visit::Visit;

/// The files of a module: `name.rs`, and all that is in the folder `name`.
fn sources(module: &Path) -> Vec<PathBuf> {
    let mut found = Vec::from_iter(Some(module.with_extension("rs")).filter(|it| it.exists()));
    let mut folders = Vec::from_iter(module.is_dir().then(|| module.to_owned()));
    while let Some(folder) = folders.pop() {
        for entry in folder.read_dir().unwrap() {
            let path = entry.unwrap().path();
            if path.is_dir() {
                folders.push(path);
            } else if path.extension().is_some_and(|extension| extension == "rs") {
                found.push(path);
            }
        }
    }
    found
}

/// Collects the paths that a file names, each from the crate's root.
struct Paths {
    module: Vec<String>,
    found: BTreeSet<Vec<String>>,
}

impl Paths {
    fn add(&mut self, written: &[String]) {
        let supers = written.iter().take_while(|name| *name == "super").count();
        if written[0] == "crate" {
            self.found.insert(written[1..].into());
        } else if supers > 0 {
            let above = &self.module[..self.module.len() - supers];
            self.found.insert([above, &written[supers..]].concat());
        }
    }

    fn add_import(&mut self, prefix: &[String], tree: &syn::UseTree) {
        let with = |name: &syn::Ident| [prefix, &[name.to_string()]].concat();
        match tree {
            syn::UseTree::Path(path) => self.add_import(&with(&path.ident), &path.tree),
            syn::UseTree::Name(name) => self.add(&with(&name.ident)),
            syn::UseTree::Rename(rename) => self.add(&with(&rename.ident)),
            syn::UseTree::Glob(_) => self.add(prefix),
            syn::UseTree::Group(group) => {
                for tree in &group.items {
                    self.add_import(prefix, tree);
                }
            }
        }
    }
}

impl Visit<'_> for Paths {
    fn visit_item_use(&mut self, item: &syn::ItemUse) {
        self.add_import(&[], &item.tree);
    }

    fn visit_item_mod(&mut self, item: &syn::ItemMod) {
        self.module.push(item.ident.to_string());
        syn::visit::visit_item_mod(self, item);
        self.module.pop();
    }

    fn visit_visibility(&mut self, _: &syn::Visibility) {}

    fn visit_path(&mut self, path: &syn::Path) {
        self.add(&Vec::from_iter(
            path.segments.iter().map(|it| it.ident.to_string()),
        ));
        syn::visit::visit_path(self, path);
    }
}

fn paths_in(file: &Path) -> BTreeSet<Vec<String>> {
    let module = file.strip_prefix("src").unwrap().with_extension("");
    let mut paths = Paths {
        module: module
            .iter()
            .map(|it| it.to_string_lossy().into())
            .collect(),
        found: BTreeSet::new(),
    };
    paths.visit_file(&syn::parse_file(&std::fs::read_to_string(file).unwrap()).unwrap());
    paths.found
}

fn layers() -> Vec<String> {
    let page = std::fs::read_to_string("docs/architecture.md").unwrap();
    let map = page
        .split("\n## ")
        .find(|it| it.starts_with("Code map"))
        .unwrap();
    let names = map
        .lines()
        .filter_map(|row| row.strip_prefix("| `")?.split('`').next());
    names.map(String::from).collect()
}

#[test]
fn the_code_map_lists_every_module() {
    let entries = std::fs::read_dir("src").unwrap();
    let stem = |path: PathBuf| path.file_stem().unwrap().to_string_lossy().into_owned();
    let mut modules = BTreeSet::from_iter(entries.map(|entry| stem(entry.unwrap().path())));
    modules.remove("lib");
    assert_eq!(modules, BTreeSet::from_iter(layers()));
}

#[test]
fn a_module_uses_only_those_above_it() {
    let layers = layers();
    for (at, layer) in layers.iter().enumerate() {
        let mut files = sources(&Path::new("src").join(layer));
        // Tests go through the public interface.
        files.retain(|file| {
            !file
                .iter()
                .any(|part| part == "tests" || part == "tests.rs")
        });
        for file in files {
            for path in paths_in(&file) {
                let first = path.first().cloned().unwrap_or_default();
                let is_allowed = match layer.as_str() {
                    "connect" => first == "connect" || !layers.contains(&first),
                    "cli" => ["cli", "connect"].contains(&&*first) || !layers.contains(&first),
                    // A name at the crate's root is a re-export, which could come from any layer.
                    _ => layers[..=at].contains(&first),
                };
                assert!(is_allowed, "{} uses {}", file.display(), path.join("::"));
            }
        }
    }
}

#[test]
fn the_parts_of_the_interpreter_form_no_circle() {
    let parts = ["fault", "compile", "stdlib", "machine"];
    for (at, part) in parts.iter().enumerate() {
        for file in sources(&Path::new("src/interp").join(part)) {
            for path in paths_in(&file)
                .iter()
                .filter(|path| path.len() > 1 && path[0] == "interp")
            {
                let is_allowed = parts[..=at].contains(&path[1].as_str());
                assert!(is_allowed, "{} uses {}", file.display(), path.join("::"));
            }
        }
    }
}

#[test]
fn no_two_types_have_one_name() {
    let mut declared = BTreeMap::new();
    for file in sources(Path::new("src")) {
        let text = std::fs::read_to_string(&file).unwrap();
        for item in syn::parse_file(&text).unwrap().items {
            let name = match item {
                syn::Item::Struct(item) => item.ident,
                syn::Item::Enum(item) => item.ident,
                syn::Item::Trait(item) => item.ident,
                _ => continue,
            };
            // One file may declare a type once for each platform.
            let first = declared.entry(name.to_string()).or_insert(file.clone());
            assert_eq!(*first, file, "both declare `{name}`");
        }
    }
}
