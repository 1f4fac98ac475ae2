//! Values as a home keeps them: a flat list of tokens, each container after its contents.

use std::any::TypeId;
use std::sync::Arc;

use foldhash::HashMap;
use rhai::Dynamic;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::corrupt;
use crate::error::{Code, Error, Remedy, Result};
use crate::infer::{FAMILIES, POSTERIOR};
use crate::interp::KINDS;
use crate::limits::with_stack;
use crate::value::{Array, Cell, Data, Function, Handle, HostValue, Map, Record, Shape};
use crate::value::{Table, Target, Text, VALUE_BYTES, Value};
use crate::worlds::{Catalog, Id, Node, Snapshot, State};

/// What an array or a map weighs beyond its contents.
const CONTAINER_BYTES: usize = 64;
/// A shorter text is written again wherever it occurs.
const MIN_SHARED_TEXT: usize = 64;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Token {
    Unit,
    Bool(bool),
    #[serde(rename = "i")]
    Int(i64),
    #[serde(rename = "f")]
    Float(f64),
    Char(char),
    #[serde(rename = "s")]
    Text(Text),
    Blob(serde_bytes::ByteBuf),
    /// Of this many values.
    #[serde(rename = "a")]
    Array(usize),
    /// Of as many values as it has keys.
    #[serde(rename = "m")]
    Map(Vec<Text>),
    /// The value that the token at this index made, so that what was shared still is.
    Again(usize),
    Cell(u32, bool),
    /// Of the array of its curried arguments, or of `()`.
    Function(Target),
    /// A kind, of this many values.
    Record(Text, usize),
    /// An id, and its parent's.
    World(Id, Option<Id>),
    /// Of the system's state.
    Snapshot {
        lineage: Id,
        system: Text,
        version: u64,
    },
    /// The error that a `catch` block is handling, of the value that it binds.
    Error {
        is_thrown: bool,
    },
    /// An embedder's type, by the name of its codec, of its data.
    Host(Text),
}

/// How a home keeps one of an embedder's types.
pub struct Codec {
    name: Text,
    of_type: TypeId,
    save: fn(&Dynamic) -> Result<Data>,
    load: fn(&Data) -> Result<Dynamic>,
}

impl Codec {
    pub fn new<T: Serialize + DeserializeOwned + Clone + Send + Sync + 'static>(
        name: &str,
    ) -> Self {
        Self {
            name: name.into(),
            of_type: TypeId::of::<T>(),
            save: |value| Data::from_serde(value.read_lock::<T>().as_deref()),
            load: |data| data.to::<T>().map(Dynamic::from),
        }
    }
}

/// What both directions need to know of the host.
#[derive(Clone, Copy)]
pub struct Types<'a> {
    pub catalog: &'a Catalog,
    pub codecs: &'a [Codec],
}

impl Types<'_> {
    /// A system's state as a table. An embedder's is one value, under the empty key.
    pub fn table_of(self, system: usize, state: &State) -> Result<Table> {
        let about = |error: Error| error.about(format!("`{}`", self.catalog.name(system)));
        match state {
            State::Table(table) => Ok(table.clone()),
            _ if self.catalog.is_shared(system) => Ok(Table::default()),
            _ => Ok(Table::from_iter([(
                Text::default(),
                self.catalog.driver(system).save(state).map_err(about)?.0,
            )])),
        }
    }

    pub fn state_of(self, system: usize, table: &Table) -> Result<State> {
        let driver = self.catalog.driver(system);
        match system < crate::worlds::systems::COUNT {
            true => Ok(State::Table(table.clone())),
            false if self.catalog.is_shared(system) => driver.open(),
            false => driver.load(&Data(table.get(&Text::default()).cloned().into())),
        }
    }

    pub fn system(self, name: &str) -> Result<usize> {
        self.catalog.find(name).ok_or_else(|| {
            Error::new(
                Code::NoSystem,
                format!("it holds the system {name:?}, which this host lacks"),
            )
            .with_hint("open it with the program that made it; nothing in it was changed")
        })
    }

    /// The tokens of a value, and their weight. Written out, the value must fit in `limit`, and
    /// its weight in `room`.
    pub fn write(self, value: &Value, limit: usize, room: usize) -> Result<(Vec<Token>, usize)> {
        let mut writer = Writer {
            types: self,
            tokens: Vec::new(),
            seen: HashMap::default(),
            held: Vec::new(),
            weight: 0,
            limit,
            room,
        };
        writer.admit(value.clone())?;
        Ok((writer.tokens, writer.weight))
    }

    /// The value of some tokens, if there are any. `worlds` are those that the home has.
    pub fn read(
        self,
        tokens: Vec<Token>,
        worlds: &HashMap<Id, Arc<Node>>,
    ) -> Result<Option<Value>> {
        let again = tokens.iter().filter_map(|token| {
            if let Token::Again(at) = token {
                Some((*at, None))
            } else {
                None
            }
        });
        let (mut shared, mut stack) = (HashMap::<_, Option<Value>>::from_iter(again), Vec::new());
        for (at, token) in tokens.into_iter().enumerate() {
            let value = match token {
                Token::Again(earlier) => shared
                    .get(&earlier)
                    .cloned()
                    .flatten()
                    .ok_or_else(malformed)?,
                Token::World(id, parent) => worlds
                    .get(&id)
                    .cloned()
                    .unwrap_or_else(|| Node::lost(id, parent))
                    .handle(),
                token => self.build(token, &mut stack)?,
            };
            shared
                .entry(at)
                .and_modify(|kept| *kept = Some(value.clone()));
            stack.push(value);
        }
        if stack.len() > 1 {
            Err(malformed())
        } else {
            Ok(stack.pop())
        }
    }

    fn build(self, token: Token, stack: &mut Vec<Value>) -> Result<Value> {
        let count = match &token {
            Token::Array(count) | Token::Record(_, count) => *count,
            Token::Map(keys) => keys.len(),
            Token::Function(_) | Token::Snapshot { .. } | Token::Error { .. } | Token::Host(_) => 1,
            _ => 0,
        };
        let mut parts = stack.drain(stack.len().checked_sub(count).ok_or_else(malformed)?..);
        Ok(match token {
            Token::Unit | Token::Again(_) | Token::World(..) => Value::Unit,
            Token::Bool(holds) => holds.into(),
            Token::Int(n) => n.into(),
            Token::Float(x) => x.into(),
            Token::Char(c) => c.into(),
            Token::Text(text) => text.into(),
            Token::Blob(bytes) => Value::Blob(bytes.into_vec().into()),
            Token::Array(_) => parts.collect(),
            Token::Map(keys) => Map::from_iter(keys.into_iter().zip(parts)).into(),
            Token::Cell(index, constant) => Value::Cell(Cell { index, constant }),
            Token::Function(target) => Function::new(
                target,
                parts.next().and_then(|curry| curry.as_array().cloned()),
            )
            .into(),
            Token::Record(name, _) => {
                let mut kinds = KINDS.iter().copied().chain(&FAMILIES).chain([&POSTERIOR]);
                Record::new(
                    kinds
                        .find(|kind| kind.name == name.as_str())
                        .ok_or_else(malformed)?,
                    parts,
                )
                .into()
            }
            Token::Snapshot {
                lineage,
                system,
                version,
            } => {
                let (system, entries) = (self.system(&system)?, parts.next().unwrap_or_default());
                let entries = entries
                    .as_map()
                    .ok_or_else(malformed)?
                    .iter()
                    .map(|(key, value)| (key.clone(), value.clone()));
                Snapshot::new(
                    lineage,
                    system,
                    self.state_of(system, &entries.collect())?,
                    version,
                )
                .into()
            }
            Token::Error { is_thrown } => {
                let caught = parts.next().unwrap_or_default();
                Handle::new(
                    Handle::ERROR,
                    0,
                    if is_thrown {
                        Error::throw(caught)
                    } else {
                        Error::from_caught(&caught)
                    },
                )
                .into()
            }
            Token::Host(name) => {
                let codec = self.codecs.iter().find(|codec| codec.name == name).ok_or_else(|| {
                    Error::new(
                        Code::NotData,
                        format!("it holds a value of the type {name:?}, for which this host has no codec"),
                    )
                    .with_hint("open it with the program that made it; nothing in it was changed")
                })?;
                Value::Host(HostValue::new(Error::guard("a codec", || {
                    (codec.load)(&Data(parts.next().into()))
                })?))
            }
        })
    }
}

fn malformed() -> Error {
    corrupt("a value is malformed")
}

pub fn too_heavy() -> Error {
    Error::new(Code::LimitMemory, "written out, this is more than the memory limit lets a home read back")
        .with_hint("a home keeps a value once for each key or variable that holds it: keep fewer copies, or raise the limit")
.with_remedy(Remedy::RaiseMemory)
}

struct Writer<'a> {
    types: Types<'a>,
    tokens: Vec<Token>,
    /// The token that made each allocation.
    seen: HashMap<usize, usize>,
    /// Keeps the allocations in `seen` from being freed, and their addresses from being used again.
    held: Vec<Value>,
    weight: usize,
    limit: usize,
    room: usize,
}

impl Writer<'_> {
    fn admit(&mut self, value: Value) -> Result<()> {
        if Shape::require(&value)?.bytes() > self.limit {
            return Err(too_heavy());
        }
        self.write(&value).map(|()| self.held.push(value))
    }

    fn write_all<'v>(&mut self, mut values: impl Iterator<Item = &'v Value>) -> Result<()> {
        self.weight += CONTAINER_BYTES;
        with_stack(|| values.try_for_each(|value| self.write(value)))
    }

    fn write(&mut self, value: &Value) -> Result<()> {
        let address = match value {
            Value::Array(array) => Some(array.address()),
            Value::Map(map) => Some(map.address()),
            Value::Text(text) if text.len() >= MIN_SHARED_TEXT => Some(text.as_ptr().addr()),
            Value::Blob(blob) if !blob.bytes().is_empty() => Some(blob.bytes().as_ptr().addr()),
            _ => None,
        };
        let token = match address.and_then(|address| self.seen.get(&address)) {
            Some(&at) => Token::Again(at),
            None => self.token(value).inspect(|_| {
                self.seen
                    .extend(address.map(|address| (address, self.tokens.len())))
            })?,
        };
        self.push(token)
    }

    fn push(&mut self, token: Token) -> Result<()> {
        self.weight += VALUE_BYTES
            + match &token {
                Token::Text(text) | Token::Function(Target::Named { name: text, .. }) => text.len(),
                Token::Blob(bytes) => bytes.len(),
                Token::Map(keys) => keys.iter().map(|key| VALUE_BYTES + key.len()).sum(),
                _ => 0,
            };
        self.tokens.push(token);
        if self.weight > self.room {
            Err(too_heavy())
        } else {
            Ok(())
        }
    }

    /// Writes what `value` holds, and gives the token that follows it.
    fn token(&mut self, value: &Value) -> Result<Token> {
        Ok(match value {
            Value::Unit => Token::Unit,
            Value::Bool(holds) => Token::Bool(*holds),
            Value::Int(n) => Token::Int(*n),
            Value::Float(x) => Token::Float(*x),
            Value::Char(c) => Token::Char(*c),
            Value::Cell(cell) => Token::Cell(cell.index, cell.constant),
            Value::Text(text) => Token::Text(text.clone()),
            Value::Blob(blob) => Token::Blob(blob.bytes().to_vec().into()),
            Value::Array(array) => self
                .write_all(array.iter())
                .map(|()| Token::Array(array.len()))?,
            Value::Map(map) => self
                .write_all(map.values())
                .map(|()| Token::Map(map.keys().cloned().collect()))?,
            Value::Function(function) => {
                self.write(
                    &function
                        .curry()
                        .cloned()
                        .map_or(Value::Unit, |curry: Array| curry.into()),
                )?;
                Token::Function(function.target().clone())
            }
            Value::Record(record) => {
                self.write_all(record.fields().iter())?;
                Token::Record(record.kind().name.into(), record.fields().len())
            }
            Value::Handle(handle) if let Some(node) = handle.object::<Arc<Node>>() => {
                Token::World(node.id, node.parent)
            }
            Value::Handle(handle)
                if let Some(Snapshot {
                    lineage,
                    system,
                    state,
                    version,
                    ..
                }) = handle.object() =>
            {
                let table = self.types.table_of(*system, state)?;
                self.write_all(table.iter().map(|(_, value)| value))?;
                self.push(Token::Map(
                    table.iter().map(|(key, _)| key.clone()).collect(),
                ))?;
                self.held
                    .extend(table.iter().map(|(_, value)| value.clone()));
                Token::Snapshot {
                    lineage: *lineage,
                    system: self.types.catalog.name(*system).clone(),
                    version: *version,
                }
            }
            Value::Handle(handle) if let Some(error) = handle.object::<Error>() => {
                self.admit(error.to_caught())?;
                Token::Error {
                    is_thrown: error.thrown().is_some(),
                }
            }
            Value::Host(host)
                if let Some(codec) = self
                    .types
                    .codecs
                    .iter()
                    .find(|codec| codec.of_type == host.dynamic().type_id()) =>
            {
                self.admit(Error::guard("a codec", || (codec.save)(host.dynamic()))?.0)?;
                Token::Host(codec.name.clone())
            }
            Value::Handle(_) | Value::Host(_) => {
                return Err(Error::new(
                    Code::NotData,
                    format!("a home cannot keep a value of type {}", value.type_name()),
                )
                .with_hint(
                    "keep it inside a block or a function, or give its type a codec with `Builder::codec`",
                ));
            }
        })
    }
}
