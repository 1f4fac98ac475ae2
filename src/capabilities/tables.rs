//! Tables as text.

use super::arguments::text;
use super::{quick, reply};
use crate::runtime::Function;
use crate::value::files;

pub fn functions() -> Vec<Function> {
    vec![quick("parse_csv(text)", "A CSV or TSV table, as an array of maps.", |_, args, meter| {
        reply(files::parse_table(text(&args[0], "the table")?, meter)?)
    })]
}
