//! The library that scripts call. Expected values were worked out with Python 3.11, unless a test
//! names another source.

mod collections;
mod files;
mod help;
mod patterns;
mod scope;
mod text;
mod time;

/// Each of `scripts` fails with `bad_argument`.
#[track_caller]
fn all_refused(scripts: &[&str]) {
    crate::common::expect::all_fail(&crate::common::world(), "bad_argument", scripts);
}
