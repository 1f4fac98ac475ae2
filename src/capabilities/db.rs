//! `db::`, further stores and other rooms' knowledge.

use std::collections::BTreeSet;

use super::arguments::{must_be, text};
use super::keyed::KeyedStore;
use super::{gather, quick, reply};
use crate::error::{Code, Error, Result, did_you_mean};
use crate::interp::Reply;
use crate::limits::Meter;
use crate::runtime::{CapabilityFunction, Context};
use crate::value::{Array, Map, Record, Table, Text, Value};
use crate::worlds::WorldState;
use crate::worlds::systems::DB;
use crate::worlds::systems::stores::{self, STORE};

/// How many stores are searched for the one that a wrong name may have meant.
const SUGGESTED_AMONG: usize = 200;
/// The fuel for finding a store.
const LOOKUP_STEPS: usize = 4;

/// Declares the method of a store that does what the function of `kb` with its name does.
macro_rules! method {
    ($name:ident $parameters:literal) => {
        quick(
            concat!("Store.", stringify!($name), $parameters),
            concat!("Like `kb::", stringify!($name), "`."),
            |cx, args, meter| receiver(cx, &args[0], meter)?.$name(cx, &mut args[1..], meter),
        )
    };
}

pub fn functions() -> Vec<CapabilityFunction> {
    vec![
        quick(
            "db::create(name)",
            "Makes a further store, with the methods of `kb`. One that is made in a fork exists for its parent \
             only after the merge.",
            create,
        ),
        quick("db::open(name)", "The store with this name.", open),
        quick("db::list()", "The names of the stores, sorted.", list),
        quick(
            "db::attach(room)",
            "Another room's `kb` as a store, read-only and as it is now. The host must have granted it.",
            attach,
        ),
        method!(put "(key, data)"),
        method!(patch "(key, fields)"),
        method!(get "(key)"),
        method!(has "(key)"),
        method!(delete "(key)"),
        method!(keys "(prefix?)"),
        method!(scan "(prefix?)"),
        method!(find "(prefix, fields)"),
        method!(query "(query)"),
        method!(search "(text, options?)"),
    ]
}

fn store_name(given: &Value) -> Result<&Text> {
    let name = text(given, "the name")?;
    stores::check_name(name).map(|()| name)
}

/// Making a store is no read, so that two forks can make the same one and merge their keys.
fn create(cx: &mut Context, args: &mut [Value], meter: &mut Meter) -> Result<Reply> {
    let name = store_name(&args[0])?;
    meter.burn(LOOKUP_STEPS)?;
    cx.world.require_writable(DB)?;
    if stores::exists(cx.world.table(DB)?, name) {
        cx.world.read_key(DB, name)?;
        let message = format!("there is already a store named {name:?}");
        return Err(Error::bad_argument(message).with_hint("`db::open` gives it"));
    }
    cx.world.put(DB, name, Map::new().into())?;
    reply(Record::new(&STORE, [name.clone().into()]))
}

fn open(cx: &mut Context, args: &mut [Value], meter: &mut Meter) -> Result<Reply> {
    let name = store_name(&args[0])?;
    require_store(cx.world, name, meter)?;
    cx.world.read_key(DB, name)?;
    reply(Record::new(&STORE, [name.clone().into()]))
}

fn require_store(world: &WorldState, name: &Text, meter: &mut Meter) -> Result<()> {
    meter.burn(LOOKUP_STEPS)?;
    let db = world.table(DB)?;
    if stores::exists(db, name) {
        return Ok(());
    }
    world.read_key(DB, name)?;
    let known = Vec::from_iter(stores::names(db).take(SUGGESTED_AMONG));
    meter.burn(known.len() * LOOKUP_STEPS)?;
    let hint = did_you_mean(name, known.iter().map(Text::as_str)).unwrap_or_else(|| {
        "`db::create` makes one, and one that a fork has made is its parent's only after the merge".into()
    });
    let message = format!("this world has no store named {name:?}");
    Err(Error::new(Code::NotFound, message).with_hint(hint))
}

fn list(cx: &mut Context, _: &mut [Value], meter: &mut Meter) -> Result<Reply> {
    cx.world.read_key(DB, &stores::LISTING.into())?;
    let names: BTreeSet<Text> = gather(stores::names(cx.world.table(DB)?), meter)?;
    reply(Array::from_iter(names.into_iter().map(Value::from)))
}

fn attach(cx: &mut Context, args: &mut [Value], meter: &mut Meter) -> Result<Reply> {
    let room = text(&args[0], "the room")?;
    meter.burn(LOOKUP_STEPS)?;
    require_way_out(cx.world)?;
    let kb = cx.runtime.attachments.open(&cx.world.tree().name, room)?;
    meter.check_clock()?;
    reply(Record::new(
        &STORE,
        [room.clone().into(), Map::sharing(kb).into()],
    ))
}

/// A world that was made without the system `db` is not to see beyond its own systems either.
fn require_way_out(world: &WorldState) -> Result<()> {
    if world.slots().get(DB).is_some() {
        return Ok(());
    }
    let message = "a world without the system `db` may attach no room";
    Err(Error::new(Code::NotGranted, message)
        .with_hint(r#"list "db" in `systems` where the world is made"#))
}

/// The store that a method is called on, if the selected world may use it.
fn receiver(cx: &Context, given: &Value, meter: &mut Meter) -> Result<KeyedStore> {
    cx.world.policy().require_capability(&"db".into())?;
    let fields = match given {
        Value::Record(record) if record.is_a(&STORE) => record.fields(),
        _ => &[],
    };
    match fields {
        [Value::Text(name)] => {
            require_store(cx.world, name, meter)?;
            Ok(KeyedStore::Db(stores::prefix(name)))
        }
        [Value::Text(room), Value::Map(kb)] => {
            require_way_out(cx.world)?;
            cx.runtime
                .attachments
                .require(&cx.world.tree().name, room)?;
            let copied = || Table::from_iter(kb.iter().map(|(key, it)| (key.clone(), it.clone())));
            let table = kb.as_table().cloned().unwrap_or_else(copied);
            Ok(KeyedStore::Attached(room.clone(), table))
        }
        _ => Err(must_be("the receiver", "a store", given)),
    }
}
