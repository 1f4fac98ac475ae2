//! `chat`: a conversation, in which a fork's messages follow its parent's.
//!
//! A message is `#{id, by, text, to, reply_to}`, and its key is its place in the order, as in a log.
//! A merge moves it to a later place, so replies name it by its id. A second entry, under `~ID`,
//! holds its place. Those entries sort after all messages, and nothing shows them.

use std::collections::HashMap;

use super::{impossible_entry, log_index, log_key};
use crate::error::Result;
use crate::value::{Data, Map, Table, Text, Value};
use crate::worlds::{Change, Conflict, Id, Side, Sides, Stream, System};

const INDEX_MARK: char = '~';

/// Whether this key holds a message's place, and not a message.
pub fn is_index(key: &str) -> bool {
    key.starts_with(INDEX_MARK)
}

fn index_key(id: &str) -> Text {
    format!("{INDEX_MARK}{id}").into()
}

/// How many messages there are.
pub fn len(chat: &Table) -> usize {
    chat.len() / 2
}

/// The place in the order of the message with this id.
pub fn place_of(chat: &Table, id: &str) -> Option<usize> {
    chat.get(&index_key(id))?.as_int()?.try_into().ok()
}

/// The messages from the one with the key `first` on, each with its key.
pub fn messages_from<'a>(
    chat: &'a Table,
    first: &'a Text,
) -> impl Iterator<Item = (&'a Text, &'a Map)> {
    let entries = chat.starting_at(first);
    entries.map_while(|(key, message)| Some((key, message.as_map()?)))
}

/// Adds `message` after all others, and gives its id. That is `wanted`, unless another has it.
pub fn append(chat: &mut Table, wanted: &Text, mut message: Map) -> Text {
    let place = len(chat);
    let mut id = wanted.clone();
    while place_of(chat, &id).is_some() {
        id = Id(Stream::seed_of(place as u64, &id)).text();
    }
    message.insert("id".into(), id.clone().into());
    chat.insert(log_key(place), message.into());
    chat.insert(index_key(&id), place.into());
    id
}

/// Makes `by` the author of the messages that `before` lacks. A persona after a `/` stays.
pub fn restamp(chat: &mut Table, before: &Table, by: &Text) {
    let first = log_key(len(before));
    for (key, message) in messages_from(&chat.clone(), &first) {
        let persona = text_field(message, "by").and_then(|author| author.split_once('/'));
        let author = match persona {
            Some((_, persona)) => format!("{by}/{persona}").into(),
            None => by.clone(),
        };
        let mut stamped = message.clone();
        stamped.insert("by".into(), Value::from(author));
        chat.insert(key.clone(), stamped.into());
    }
}

fn text_field<'a>(message: &'a Map, name: &str) -> Option<&'a Text> {
    message.field(name)?.as_text()
}

pub(super) struct Chat;

impl System for Chat {
    type State = Table;

    fn open(&self) -> Result<Table> {
        Ok(Table::default())
    }

    fn diff(&self, sides: &Sides<Table>) -> Result<Vec<Change>> {
        let first = log_key(len(sides.base));
        let posted = |(key, message): (&Text, &Map)| Change {
            key: Data::from(log_index(key)),
            before: None,
            after: Some(Data(message.clone().into())),
        };
        Ok(messages_from(sides.child, &first).map(posted).collect())
    }

    fn precheck(&self, _: &Sides<Table>) -> Result<Vec<Conflict>> {
        Ok(Vec::new())
    }

    fn admit(&self, sides: &Sides<Table>) -> Result<Table> {
        let mut admitted = sides.base.clone();
        let first = log_key(len(sides.base));
        for (key, message) in messages_from(sides.child, &first) {
            sides.check_limits()?;
            let has_text = |name| text_field(message, name).is_some();
            let may_have_text = |name| has_text(name) || message.field(name) == Some(&Value::Unit);
            let is_message = ["by", "text"].into_iter().all(has_text)
                && ["to", "reply_to"].into_iter().all(may_have_text);
            let id = text_field(message, "id").filter(|_| is_message);
            append(
                &mut admitted,
                id.ok_or_else(|| impossible_entry(key))?,
                message.clone(),
            );
        }
        Ok(admitted)
    }

    /// Ids come from seeds, so that a replay gives the same ones. Two forks with one seed may
    /// therefore give one id, and then the child's message gets another, and its replies follow.
    fn merge(&self, sides: &Sides<Table>, _: Side) -> Result<Table> {
        if sides.parent.is(sides.base) {
            return Ok(sides.child.clone());
        }
        let mut merged = sides.parent.clone();
        let mut renamed = HashMap::<&str, Text>::new();
        let first = log_key(len(sides.base));
        for (key, message) in messages_from(sides.child, &first) {
            sides.check_limits()?;
            let mut moved = message.clone();
            let target = text_field(message, "reply_to");
            if let Some(target) = target.and_then(|id| renamed.get(id.as_str())) {
                moved.insert("reply_to".into(), Value::from(target.clone()));
            }
            let former = text_field(message, "id").unwrap_or(key);
            let id = append(&mut merged, former, moved);
            if id != *former {
                renamed.insert(former, id);
            }
        }
        Ok(merged)
    }
}
