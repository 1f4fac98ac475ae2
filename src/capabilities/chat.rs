//! `chat::`, a world's conversation.

use super::arguments::{Options, optional, text};
use super::ranking::{self, SearchRequest};
use super::{quick, reply};
use crate::error::{Code, Error, Result};
use crate::interp::Reply;
use crate::knowledge::TextSelector;
use crate::limits::Meter;
use crate::runtime::{CapabilityFunction, Context};
use crate::value::{Array, Map, Table, Text, VALUE_BYTES, Value};
use crate::worlds::systems::{CHAT, chat, log_key};
use crate::worlds::{Id, Stream};

/// The fuel that making a message and its two entries costs.
const MESSAGE_STEPS: usize = 16;

pub fn functions() -> Vec<CapabilityFunction> {
    vec![
        quick(
            "chat::post(text, options?)",
            "Adds a message by whoever the host says is acting, and gives its id. Options: `to` (a name) \
             and `reply_to` (an id). A fork's messages merge after its parent's.",
            post,
        ),
        quick(
            "chat::messages(options?)",
            "The messages, oldest first, as `[#{id, by, text, to, reply_to}]`. `since` keeps those after \
             that id, and `to` those that are addressed to that name.",
            messages,
        ),
        quick(
            "chat::search(text, options?)",
            "Like `kb::search`, over the messages' text. Each `key` is a message's id.",
            search,
        ),
    ]
}

fn post(cx: &mut Context, args: &mut [Value], meter: &mut Meter) -> Result<Reply> {
    let said = text(&args[0], "the message")?;
    let given = optional(args, 1);
    if given.as_map().is_some_and(|map| map.field("by").is_some()) {
        return Err(
            Error::bad_argument("a script cannot say who a message is by")
                .with_hint("leave `by` out: the host stamps each message with who is acting"),
        );
    }
    let options = Options::new("chat::post", given, &[&["to", "reply_to"]])?;
    let to = options.read("to", text)?;
    let reply_to = options.read("reply_to", text)?;
    meter.burn(MESSAGE_STEPS)?;
    meter.burn_bytes(said.len())?;

    let conversation = cx.world.table(CHAT)?;
    if let Some(target) = reply_to {
        require_place(conversation, target, meter)?;
    }
    let seed = cx.world.stream().label(chat::len(conversation) as u64);
    let id = Id(Stream::seed_of(seed, said)).text();
    let message = Map::from_sorted(vec![
        ("by".into(), cx.world.stamp().by.clone().into()),
        ("reply_to".into(), reply_to.cloned().into()),
        ("text".into(), said.clone().into()),
        ("to".into(), to.cloned().into()),
    ]);
    meter.admit_data(&message.clone().into(), "only data can be stored")?;
    reply(chat::append(cx.world.table_mut(CHAT)?, &id, message))
}

/// No read is noted, so a conversation merges whatever was read of it.
fn messages(cx: &mut Context, args: &mut [Value], meter: &mut Meter) -> Result<Reply> {
    let options = Options::new("chat::messages", optional(args, 0), &[&["since", "to"]])?;
    let to = options.read("to", text)?;
    let conversation = cx.world.table(CHAT)?;
    let first = match options.read("since", text)? {
        Some(id) => log_key(require_place(conversation, id, meter)? + 1),
        None => log_key(0),
    };
    let mut found = Array::new();
    for (_, message) in chat::messages_from(conversation, &first) {
        meter.burn_bytes(to.map_or(0, |name| name.len()))?;
        meter.burn(1)?;
        if to.is_none() || message.field("to").and_then(Value::as_text) == to {
            meter.grow(VALUE_BYTES)?;
            found.push(message.clone().into());
        }
    }
    reply(found)
}

fn search(cx: &mut Context, args: &mut [Value], meter: &mut Meter) -> Result<Reply> {
    let request = SearchRequest::read("chat::search", args, meter)?;
    let corpus = &mut cx.world.corpus(CHAT, Text::default())?;
    let select: TextSelector = |_, message| message.as_map()?.field("text");
    // The index knows a message by its place, so a prefix of ids can be applied only afterwards.
    let unfiltered = SearchRequest {
        text: request.text,
        prefix: Text::default(),
        limit: if request.prefix.is_empty() {
            request.limit
        } else {
            usize::MAX
        },
    };
    let mut hits = unfiltered.run(corpus, select, meter)?;
    for hit in &mut hits {
        meter.burn(1)?;
        let message = corpus.table.get(&hit.key).and_then(Value::as_map);
        let id = message.and_then(|message| message.field("id")?.as_text());
        hit.key = id.cloned().unwrap_or_default();
    }
    hits.retain(|hit| hit.key.has_prefix(&request.prefix));
    hits.truncate(request.limit);
    reply(ranking::listed(hits, meter)?)
}

fn require_place(conversation: &Table, id: &Text, meter: &mut Meter) -> Result<usize> {
    meter.reserve(id.len())?;
    chat::place_of(conversation, id).ok_or_else(|| {
        let shown = Value::from(id.clone()).preview(60);
        Error::new(Code::NotFound, format!("there is no message {shown}"))
            .with_hint("give an id from `chat::post` or `chat::messages` in this world")
    })
}
