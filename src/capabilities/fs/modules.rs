//! Modules, which come from the selected world's own files. A check's are those from before its merge.

use crate::error::{Code, Error, Result, did_you_mean};
use crate::value::{Quoted, Text};
use crate::worlds::{NewModules, WorldState, systems};

/// The file that `import path` means, and its text.
pub fn read_module(world: &WorldState, path: &str) -> Result<(Text, Text)> {
    world.policy().require_capability(&"fs".into())?;
    let file = systems::file_path(&format!(
        "{}.rhai",
        path.strip_suffix(".rhai").unwrap_or(path)
    ))?;
    let own = world.table(systems::FS)?;
    let files = match &world.policy().modules {
        Some(it) if it.new_modules == NewModules::Hidden => &it.former,
        Some(it) if it.former.get(&file).is_some() => &it.former,
        _ => own,
    };
    match files.get(&file) {
        Some(contents) => systems::file_text(&file, contents).map(|text| (file, text)),
        None => {
            let paths = systems::files(files)
                .take(1000)
                .map(|(path, _)| path.as_str());
            let hint = did_you_mean(&file, paths).unwrap_or_else(|| {
                format!("modules come from the world's own files: `fs::write({file:?}, source)`")
            });
            Err(Error::new(
                Code::NotFound,
                format!("there is no module {}", Quoted(path)),
            )
            .with_hint(hint))
        }
    }
}
