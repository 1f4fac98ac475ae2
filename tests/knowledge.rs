//! Finding, querying and searching, further stores, and attachments.

mod agreement;
mod attachments;
mod costs;
mod datalog;
mod queries;
mod reads;
mod searches;
mod stores;

use std::path::Path;

use manyworlds::World;

/// The world `main` of the home in `folder`.
fn open(folder: &Path) -> World {
    let host = crate::common::builder().home(folder).build().unwrap();
    host.main().unwrap()
}

/// JSON without `null` as a script's literal.
fn literal(json: &serde_json::Value) -> String {
    json.to_string().replace('{', "#{")
}
