//! What a home must know of its host: the systems, and the codecs of an embedder's types.

use std::any::TypeId;

use rhai::Dynamic;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::error::{Code, Error, Result};
use crate::value::{Data, HostValue, Table, Text, Value};
use crate::worlds::{Catalog, State, systems};

const OTHER_PROGRAM: &str = "open it with the program that made it; nothing in it was changed";

/// How a home keeps one of an embedder's types.
#[derive(Clone)]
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

#[derive(Clone, Copy)]
pub struct Types<'a> {
    pub catalog: &'a Catalog,
    pub codecs: &'a [Codec],
}

impl Types<'_> {
    /// A system's state as a table. An embedder's is one value, under the empty key.
    pub fn table_of(self, system: usize, state: &State) -> Result<Table> {
        if let Some(table) = state.as_table() {
            return Ok(table.clone());
        }
        let mut table = Table::default();
        if !self.catalog.is_shared(system) {
            let saved = self.catalog.driver(system).save(state);
            let about = |error: Error| error.about(format!("`{}`", self.catalog.name(system)));
            table.insert(Text::default(), saved.map_err(about)?.0);
        }
        Ok(table)
    }

    pub fn state_of(self, system: usize, table: &Table) -> Result<State> {
        let driver = self.catalog.driver(system);
        if system < systems::COUNT {
            Ok(State::Table(table.clone()))
        } else if self.catalog.is_shared(system) {
            driver.open()
        } else {
            driver.load(&Data(table.get(&Text::default()).cloned().into()))
        }
    }

    pub fn system(self, name: &str) -> Result<usize> {
        self.catalog.find(name).ok_or_else(|| {
            let message = format!("it holds the system {name:?}, which this host lacks");
            Error::new(Code::NoSystem, message).with_hint(OTHER_PROGRAM)
        })
    }

    /// The name of the codec of `host`, and its data, if it has a codec.
    pub fn save_host(self, host: &HostValue) -> Result<Option<(Text, Value)>> {
        let of_type = host.dynamic().type_id();
        let Some(codec) = self.codecs.iter().find(|codec| codec.of_type == of_type) else {
            return Ok(None);
        };
        let data = Error::guard("a codec", || (codec.save)(host.dynamic()))?;
        Ok(Some((codec.name.clone(), data.0)))
    }

    pub fn load_host(self, name: &Text, data: Value) -> Result<Value> {
        let Some(codec) = self.codecs.iter().find(|codec| codec.name == *name) else {
            let message =
                format!("it holds a value of the type {name:?}, for which this host has no codec");
            return Err(Error::new(Code::NotData, message).with_hint(OTHER_PROGRAM));
        };
        let dynamic = Error::guard("a codec", || (codec.load)(&Data(data)))?;
        Ok(Value::Host(HostValue::new(dynamic)))
    }
}
