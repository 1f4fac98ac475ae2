//! The methods that `kb`, a store of `db` and an attachment have in common.

use std::borrow::Cow;

use super::arguments::{Options, must_be, prefix, text};
use super::ranking::{self, SearchRequest};
use super::{gather, reply};
use crate::error::{Code, Error, Result};
use crate::interp::Reply;
use crate::knowledge::{Corpus, FactPattern, Query};
use crate::limits::Meter;
use crate::runtime::Context;
use crate::value::{Array, Map, Table, Text, Value};
use crate::worlds::systems::{DB, KB};
use crate::worlds::{FieldRead, WorldState};

/// The fuel for noting one read of a query or a search.
const READ_STEPS: usize = 16;

pub enum KeyedStore {
    Kb,
    /// The keys of `db` that have this prefix.
    Db(Text),
    /// What this room had in its `kb`.
    Attached(Text, Table),
}

#[inline]
pub fn key<'a>(given: &'a Value, meter: &mut Meter) -> Result<&'a Text> {
    let key = text(given, "the key")?;
    meter.burn_bytes(key.len()).map(|()| key)
}

fn fields<'a>(given: &'a Value, meter: &Meter) -> Result<&'a Map> {
    let wanted = "a map, such as #{name: \"Ada\"}";
    let fields = given
        .as_map()
        .ok_or_else(|| must_be("the fields", wanted, given))?;
    meter.admit_data(given, "only data can be stored")?;
    Ok(fields)
}

impl KeyedStore {
    /// A key or a prefix as its table has it.
    #[inline]
    fn whole<'k>(&self, key: &'k Text) -> Cow<'k, Text> {
        match self {
            Self::Db(prefix) => Cow::Owned(prefix.followed_by(key)),
            _ => Cow::Borrowed(key),
        }
    }

    /// The system that holds it. An attachment lies in none, so no fork has reads of it to remember.
    #[inline]
    fn system(&self) -> Option<usize> {
        match self {
            Self::Kb => Some(KB),
            Self::Db(_) => Some(DB),
            Self::Attached(..) => None,
        }
    }

    #[inline]
    fn system_to_write(&self) -> Result<usize> {
        self.system().ok_or_else(|| {
            Error::new(Code::NotGranted, "an attached room can only be read")
                .with_hint("write to this world's `kb`, or to a store of its own")
        })
    }

    #[inline]
    fn read_key<'w>(&'w self, world: &'w WorldState, key: &Text) -> Result<Option<&'w Value>> {
        match self {
            Self::Kb => world.read_key(KB, key),
            Self::Db(_) => world.read_key(DB, &self.whole(key)),
            Self::Attached(_, table) => Ok(table.get(key)),
        }
    }

    fn read_prefix<'w>(&'w self, world: &'w WorldState, prefix: &Text) -> Result<&'w Table> {
        match self {
            Self::Kb => world.read_prefix(KB, prefix),
            Self::Db(_) => world.read_prefix(DB, &self.whole(prefix)),
            Self::Attached(_, table) => Ok(table),
        }
    }

    fn read_field(&self, world: &WorldState, read: &FieldRead, meter: &mut Meter) -> Result<()> {
        meter.burn(READ_STEPS)?;
        match self.system() {
            Some(system) => world.read_field(system, read, meter),
            None => Ok(()),
        }
    }

    fn corpus<'w>(&self, world: &'w mut WorldState) -> Result<Corpus<'w>> {
        match self {
            Self::Kb => world.corpus(KB, Text::default()),
            Self::Db(prefix) => world.corpus(DB, prefix.clone()),
            Self::Attached(room, table) => Ok(world.attached_corpus(room, table)),
        }
    }

    #[inline]
    pub fn put(&self, cx: &mut Context, args: &mut [Value], meter: &mut Meter) -> Result<Reply> {
        let system = self.system_to_write()?;
        let value = args[1].take();
        let key = self.whole(key(&args[0], meter)?);
        meter.admit_data(&value, "only data can be stored")?;
        reply(cx.world.put(system, &key, value)?)
    }

    pub fn patch(&self, cx: &mut Context, args: &mut [Value], meter: &mut Meter) -> Result<Reply> {
        let system = self.system_to_write()?;
        let key = self.whole(key(&args[0], meter)?);
        let fields = fields(&args[1], meter)?;
        meter.reserve_each(fields.len(), size_of::<(Text, Value)>())?;
        reply(cx.world.patch(system, &key, fields)?)
    }

    pub fn delete(&self, cx: &mut Context, args: &mut [Value], meter: &mut Meter) -> Result<Reply> {
        let system = self.system_to_write()?;
        reply(
            cx.world
                .delete(system, &self.whole(key(&args[0], meter)?))?,
        )
    }

    #[inline]
    pub fn get(&self, cx: &mut Context, args: &mut [Value], meter: &mut Meter) -> Result<Reply> {
        reply(self.read_key(cx.world, key(&args[0], meter)?)?.cloned())
    }

    #[inline]
    pub fn has(&self, cx: &mut Context, args: &mut [Value], meter: &mut Meter) -> Result<Reply> {
        reply(self.read_key(cx.world, key(&args[0], meter)?)?.is_some())
    }

    pub fn keys(&self, cx: &mut Context, args: &mut [Value], meter: &mut Meter) -> Result<Reply> {
        reply(self.list::<_, Array>(cx, args, meter, |key, _| Value::from(key))?)
    }

    pub fn scan(&self, cx: &mut Context, args: &mut [Value], meter: &mut Meter) -> Result<Reply> {
        reply(self.list::<_, Map>(cx, args, meter, |key, value| (key, value.clone()))?)
    }

    /// Collects an item for each entry under the prefix that is the only argument.
    fn list<T, C: FromIterator<T>>(
        &self,
        cx: &Context,
        args: &[Value],
        meter: &mut Meter,
        item: impl Fn(Text, &Value) -> T,
    ) -> Result<C> {
        let prefix = prefix(args, meter)?;
        let table = self.read_prefix(cx.world, &prefix)?;
        let own = self.whole(&Text::default()).into_owned();
        let whole = self.whole(&prefix);
        let entries = table.with_prefix_removed(&own, &whole);
        gather(entries.map(|(key, value)| item(key, value)), meter)
    }

    pub fn find(&self, cx: &mut Context, args: &mut [Value], meter: &mut Meter) -> Result<Reply> {
        let prefix = prefix(args, meter)?;
        let fields = fields(&args[1], meter)?;
        if fields.is_empty() {
            self.read_prefix(cx.world, &prefix)?;
        }
        for field in fields.keys().cloned() {
            let prefix = self.whole(&prefix).into_owned();
            self.read_field(cx.world, &FieldRead::Under { prefix, field }, meter)?;
        }
        reply(self.corpus(cx.world)?.find(&prefix, fields, meter)?)
    }

    pub fn query(&self, cx: &mut Context, args: &mut [Value], meter: &mut Meter) -> Result<Reply> {
        let query = parse_query(&args[0], meter)?;
        for pattern in query.patterns() {
            self.read_pattern(cx.world, &pattern, meter)?;
        }
        reply(query.run(&mut self.corpus(cx.world)?, meter)?)
    }

    fn read_pattern(
        &self,
        world: &WorldState,
        pattern: &FactPattern,
        meter: &mut Meter,
    ) -> Result<()> {
        let everything = Text::default();
        let read = match (pattern.key, pattern.field.cloned()) {
            (Some(key), None) => return self.read_key(world, key).map(drop),
            (None, None) => return self.read_prefix(world, &everything).map(drop),
            (Some(key), Some(field)) => {
                let key = self.whole(key).into_owned();
                FieldRead::OfKey { key, field }
            }
            (None, Some(field)) => {
                let prefix = self.whole(&everything).into_owned();
                FieldRead::Under { prefix, field }
            }
        };
        self.read_field(world, &read, meter)
    }

    pub fn search(&self, cx: &mut Context, args: &mut [Value], meter: &mut Meter) -> Result<Reply> {
        let request = SearchRequest::read("search", args, meter)?;
        let hits = request.run(&mut self.corpus(cx.world)?, |_, value| Some(value), meter)?;
        if cx.world.parent().is_some() {
            for hit in &hits {
                meter.burn(READ_STEPS)?;
                meter.grow(hit.key.len())?;
                self.read_key(cx.world, &hit.key)?;
            }
        }
        reply(ranking::listed(hits, meter)?)
    }
}

fn parse_query(given: &Value, meter: &mut Meter) -> Result<Query> {
    let shape = r#"a map such as #{find: ["?k"], where: [["?k", "team", "red"]]}"#;
    if given.as_map().is_none() {
        return Err(must_be("a query", shape, given));
    }
    meter.admit_data(given, "a query is data")?;
    let parts = Options::new("query", given, &[&["find", "where", "rules"]])?;
    let array = |name: &str| {
        parts.read(name, |given, what| {
            given
                .as_array()
                .ok_or_else(|| must_be(what, "an array", given))
        })
    };
    let (Some(find), Some(clauses)) = (array("find")?, array("where")?) else {
        return Err(Error::bad_argument("a query needs `find` and `where`")
            .with_hint(format!("write {shape}")));
    };
    Query::parse(
        find,
        clauses,
        array("rules")?.unwrap_or(&Array::new()),
        meter,
    )
}
