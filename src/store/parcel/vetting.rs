//! Checks objects that somebody else may have made up, before any is read as a value.
//!
//! The reader trusts the shape of a tree, and a few objects that link to one another many times can
//! stand for any amount of work. One pass finds out both, since an object follows those it links to.

use foldhash::HashMap;

use crate::error::Result;
use crate::limits::{Meter, with_stack};
use crate::store::item::{Item, Tag, malformed};
use crate::store::objects::Digest;
use crate::store::tree::StoredTree;
use crate::value::VALUE_BYTES;

/// The most items and links on the way to any item. A value's every level takes a few.
const MAX_DEPTH: usize = 4096;
/// The most bytes of an item that lies inside another, of which the reader may keep a copy.
const MAX_INSIDE: usize = 4096;
/// What the reader keeps for each place in a tree that has a node, with room to spare.
const NODE_BYTES: usize = 256;

/// What is known of an item, with all that it links to.
#[derive(Clone, Copy, Default)]
struct ItemSize {
    depth: usize,
    /// Its bytes if nothing in it were shared.
    written: usize,
    /// The most bytes that the reader unfolds at once, of trees and chunks, before it can share them.
    unfolded: usize,
    holds_error: bool,
}

impl ItemSize {
    fn add(&mut self, part: Self) {
        self.depth = self.depth.max(part.depth + 1);
        self.written = self.written.saturating_add(part.written);
        self.unfolded = self.unfolded.max(part.unfolded);
        self.holds_error |= part.holds_error;
    }
}

/// A node of a tree, with all the nodes beneath it.
#[derive(Clone, Copy, Default)]
struct Subtree {
    level: u8,
    len: usize,
    bytes: usize,
}

struct VettedObject {
    tag: Tag,
    survey: ItemSize,
    /// It means something only for a node.
    subtree: Subtree,
}

pub struct Vetting<'a> {
    meter: &'a Meter,
    objects: HashMap<Digest, VettedObject>,
    /// What the embedder's codecs will be given, which they may write out and no pool counts.
    for_codecs: usize,
}

impl<'a> Vetting<'a> {
    pub fn new(meter: &'a Meter) -> Self {
        Self {
            meter,
            objects: HashMap::default(),
            for_codecs: 0,
        }
    }

    /// Checks the next object, which may link only to earlier ones.
    pub fn add(&mut self, digest: Digest, object: Item) -> Result<()> {
        self.meter.check_clock()?;
        self.meter.require(self.objects.len() * NODE_BYTES)?;
        let subtree = match object.tag {
            Tag::LINK => return Err(malformed()),
            Tag::ARRAY_NODE | Tag::MAP_NODE => self.subtree(object)?,
            _ => Subtree::default(),
        };
        let vetted = VettedObject {
            tag: object.tag,
            survey: self.survey(object)?,
            subtree,
        };
        self.objects.insert(digest, vetted);
        Ok(())
    }

    /// Checks a tree of the objects so far that is to be read as a table.
    pub fn require_table(&mut self, tree: StoredTree) -> Result<()> {
        let item = tree.to_item(Tag::LONG_MAP);
        self.survey(Item::parse(&item)?).map(drop)
    }

    fn object(&self, digest: Digest) -> Result<&VettedObject> {
        self.objects.get(&digest).ok_or_else(malformed)
    }

    /// The object that `link` stands for, which must have this tag.
    fn linked(&self, link: Item, tag: Tag) -> Result<&VettedObject> {
        let object = self.object(link.digest()?)?;
        if link.tag == Tag::LINK && object.tag == tag {
            Ok(object)
        } else {
            Err(malformed())
        }
    }

    fn survey(&mut self, item: Item) -> Result<ItemSize> {
        if item.tag == Tag::LINK {
            return Ok(self.object(item.digest()?)?.survey);
        }
        let mut survey = ItemSize {
            written: VALUE_BYTES,
            ..ItemSize::default()
        };
        if !item.tag.is_list() {
            survey.written += item.payload.len();
            return Ok(survey);
        }
        for part in item.parts() {
            let part = part?;
            if part.bytes.len() > MAX_INSIDE {
                return Err(malformed());
            }
            survey.add(with_stack(|| self.survey(part))?);
        }
        match item.tag {
            Tag::LONG_TEXT | Tag::LONG_BLOB => {
                for chunk in item.parts() {
                    self.linked(chunk?, Tag::BLOB)?;
                }
                survey.unfolded = survey.written;
            }
            Tag::LONG_ARRAY | Tag::LONG_MAP => {
                survey.unfolded = survey.unfolded.saturating_add(self.tree_bytes(item)?);
            }
            Tag::HOST => self.for_codecs = self.for_codecs.saturating_add(survey.written),
            // No script can throw the error of a `catch` block, and no walk expects a chain of them.
            Tag::ERROR if survey.holds_error => return Err(malformed()),
            Tag::ERROR => survey.holds_error = true,
            Tag::SNAPSHOT => {
                let state = item.parts().nth(3).ok_or_else(malformed)??;
                if state.tag != Tag::LONG_MAP {
                    return Err(malformed());
                }
            }
            _ => {}
        }
        if survey.depth > MAX_DEPTH {
            return Err(malformed());
        }
        let bytes = survey.unfolded.max(self.for_codecs);
        self.meter.admit_bytes(bytes).map(|()| survey)
    }

    /// What the nodes of a long array or map take, unfolded.
    fn tree_bytes(&self, item: Item) -> Result<usize> {
        let tree = StoredTree::from_item(item)?;
        let tag = match item.tag {
            Tag::LONG_ARRAY => Tag::ARRAY_NODE,
            _ => Tag::MAP_NODE,
        };
        let subtree = match tree.root.map(|root| self.object(root)).transpose()? {
            Some(root) if root.tag == tag => root.subtree,
            Some(_) => return Err(malformed()),
            None => Subtree::default(),
        };
        if subtree.len != tree.len {
            return Err(malformed());
        }
        Ok(subtree.bytes)
    }

    fn subtree(&mut self, node: Item) -> Result<Subtree> {
        let mut parts = node.parts();
        let mut own = Subtree {
            level: parts.expect()?.unsigned()?,
            len: 0,
            bytes: NODE_BYTES + node.bytes.len(),
        };
        while !parts.is_empty() {
            let mut span = None;
            if node.tag == Tag::MAP_NODE {
                let key = parts.expect()?;
                if key.bytes.len() > MAX_INSIDE {
                    return Err(malformed());
                }
                own.bytes = own.bytes.saturating_add(self.survey(key)?.written);
            } else if own.level > 0 {
                span = Some(parts.expect()?.unsigned::<usize>()?);
            }
            let entry = parts.expect()?;
            let beneath = match own.level.checked_sub(1) {
                None => Subtree {
                    len: 1,
                    bytes: VALUE_BYTES,
                    ..Subtree::default()
                },
                Some(level) => {
                    let child = self.linked(entry, node.tag)?.subtree;
                    if child.level != level || span.is_some_and(|span| span != child.len) {
                        return Err(malformed());
                    }
                    child
                }
            };
            own.len = own.len.saturating_add(beneath.len);
            own.bytes = own.bytes.saturating_add(beneath.bytes);
        }
        if own.len == 0 || own.len > u32::MAX as usize {
            return Err(malformed());
        }
        self.meter.admit_bytes(own.bytes).map(|()| own)
    }
}
