//! How a document lays out its collections, so that what is added to it looks alike.

use super::super::outline::{YamlKey, YamlKind, YamlNode, column_of};
use super::super::write::YamlWriter;
use crate::value::Value;

/// How the document indents what stands under a key, going by the first of each kind.
pub(super) fn habits(text: &str, root: Option<&YamlNode>) -> YamlWriter {
    let mut mapping_indent = None;
    let mut sequence_indent = None;
    let mut pending = Vec::from_iter(root);
    while let Some(node) = pending.pop() {
        let blocks = node
            .entries
            .iter()
            .filter(|entry| entry.node.kind == YamlKind::Block);
        for entry in blocks.clone().filter(|entry| entry.key != YamlKey::None) {
            let indent = column_of(text, entry.node.span.start)
                .saturating_sub(column_of(text, entry.span.start));
            match entry.node.value {
                Value::Map(_) => mapping_indent.get_or_insert(indent.max(1)),
                _ => sequence_indent.get_or_insert(indent),
            };
        }
        pending.extend(blocks.rev().map(|entry| &entry.node));
    }
    let mapping_indent = mapping_indent.unwrap_or(2);
    YamlWriter {
        mapping_indent,
        sequence_indent: sequence_indent.unwrap_or(mapping_indent),
        allows_literals: true,
    }
}
