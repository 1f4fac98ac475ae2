//! The bytes of a parcel: a label, and named tables in the objects of a home.

use std::collections::BTreeMap;

use foldhash::HashSet;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::ParcelLabel;
use super::vetting::Vetting;
use crate::error::{Code, Error, Result};
use crate::infer;
use crate::limits::Meter;
use crate::store::database::{Database, Rows};
use crate::store::item::{Item, malformed};
use crate::store::objects::{Digest, Objects};
use crate::store::reader::ValueReader;
use crate::store::tree::StoredTree;
use crate::store::types::Types;
use crate::store::writer::ValueWriter;
use crate::store::{corrupt, layers};
use crate::value::{Shape, Table, Text, Value};
use crate::worlds::Snapshot;

const MAGIC: &[u8] = b"manyworlds parcel\0";
const VERSION: u32 = 1;
/// How deeply the manifest may nest, in fields that are not known too.
const MAX_MANIFEST_DEPTH: usize = 16;

pub type Tables = BTreeMap<String, Table>;

#[derive(Serialize, Deserialize)]
struct Manifest {
    label: ParcelLabel,
    layers: BTreeMap<String, StoredTree>,
}

/// Writes `tables` in their order, so each may share the values of those before it.
pub fn write(
    label: ParcelLabel,
    tables: &[(String, Table)],
    types: Types,
    meter: &Meter,
) -> Result<Vec<u8>> {
    let nothing = Database::Memory(Rows::new());
    let objects = Objects::new(&nothing);
    let watchdog = meter.watchdog();
    let mut writer = ValueWriter::new(&objects, types, Some(&watchdog));
    let mut trees = BTreeMap::new();
    for (name, table) in tables.iter().filter(|(_, table)| table.len() > 0) {
        let describe = |key: &Text, _: &Value| match layers::system_of(name) {
            Some(system) => format!("{key:?} in `{system}`"),
            None if name == layers::VARIABLES => format!("the variable `{key}`"),
            None => "a constant, or a local or captured variable".into(),
        };
        trees.insert(name.clone(), writer.write_table(table, &[], &describe)?);
    }
    let roots = trees.values().filter_map(|tree| tree.root).collect();
    let manifest = Manifest {
        label,
        layers: trees,
    };
    let manifest = rmp_serde::to_vec_named(&manifest)
        .map_err(|error| Error::new(Code::Io, error.to_string()))?;

    let mut bytes = MAGIC.to_vec();
    bytes.extend(VERSION.to_le_bytes());
    bytes.extend((manifest.len() as u64).to_le_bytes());
    bytes.extend(manifest);
    append_objects(&mut bytes, &objects, roots)?;
    bytes.extend(xxh3_64(&bytes).to_le_bytes());
    meter.admit_bytes(bytes.len())?;
    Ok(bytes)
}

/// Appends the objects that `pending` lead to, each after those that it links to.
fn append_objects(bytes: &mut Vec<u8>, objects: &Objects, mut pending: Vec<Digest>) -> Result<()> {
    let mut entered = HashSet::default();
    let mut written = HashSet::default();
    while let Some(digest) = pending.pop() {
        if written.contains(&digest) {
            continue;
        }
        let object = objects.get(digest)?;
        if entered.insert(digest) {
            pending.push(digest);
            Item::parse(&object)?.collect_links(&mut pending)?;
        } else {
            written.insert(digest);
            bytes.extend_from_slice(&object);
        }
    }
    Ok(())
}

/// A parcel whose checksum holds, and whose objects have not been looked at.
pub struct SealedParcel<'a> {
    pub label: ParcelLabel,
    layers: BTreeMap<String, StoredTree>,
    objects: &'a [u8],
}

impl<'a> SealedParcel<'a> {
    pub(super) fn parse(bytes: &'a [u8], meter: &Meter) -> Result<Self> {
        let body = checked_body(bytes)?;
        meter.admit_bytes(bytes.len())?;
        let parts = body.split_first_chunk().and_then(|(len, rest)| {
            rest.split_at_checked(u64::from_le_bytes(*len).try_into().ok()?)
        });
        let (manifest, objects) = parts.ok_or_else(|| corrupt("it is cut short"))?;
        let mut decoder = rmp_serde::Deserializer::from_read_ref(manifest);
        decoder.set_max_depth(MAX_MANIFEST_DEPTH);
        let Manifest { label, layers } = Manifest::deserialize(&mut decoder)
            .map_err(|error| corrupt(format!("its manifest cannot be read ({error})")))?;
        Ok(Self {
            label,
            layers,
            objects,
        })
    }

    /// Reads the tables. None of their values is too deep to be walked.
    pub(super) fn tables(&self, types: Types, meter: &Meter) -> Result<Tables> {
        let nothing = Database::Memory(Rows::new());
        let objects = Objects::new(&nothing);
        let mut vetting = Vetting::new(meter);
        let mut rest = self.objects;
        while !rest.is_empty() {
            let object = Item::parse(rest)?;
            vetting.add(objects.add(object.bytes), object)?;
            rest = &rest[object.bytes.len()..];
        }
        let watchdog = meter.watchdog();
        let admit = |value| admit_value(value, &mut meter.share());
        let mut reader = ValueReader::new(&objects, types, Some(&watchdog));
        reader.admit = Some(&admit);
        let mut tables = Tables::new();
        for (name, &tree) in &self.layers {
            vetting.require_table(tree)?;
            let table = reader.table(tree)?;
            for (_, value) in table.iter() {
                watchdog.check()?;
                Shape::require(value)?;
            }
            tables.insert(name.clone(), table);
        }
        Ok(tables)
    }
}

/// What lies between the version and the checksum.
fn checked_body(bytes: &[u8]) -> Result<&[u8]> {
    let Some(rest) = bytes.strip_prefix(MAGIC) else {
        return Err(
            Error::new(Code::BadFile, "it does not begin as a parcel does")
                .with_hint("give the very bytes that `pack` gave"),
        );
    };
    let cut_short = || corrupt("it is cut short");
    let (version, rest) = rest.split_first_chunk().ok_or_else(cut_short)?;
    let version = u32::from_le_bytes(*version);
    if version != VERSION {
        let message = format!("it has version {version}, and this release reads {VERSION}");
        return Err(Error::new(Code::BadFile, message).with_hint("use one release on both hosts"));
    }
    let (body, checksum) = rest.split_last_chunk().ok_or_else(cut_short)?;
    if xxh3_64(&bytes[..bytes.len() - checksum.len()]) != u64::from_le_bytes(*checksum) {
        return Err(corrupt("its checksum does not match"));
    }
    Ok(body)
}

/// A value whose parts have been admitted, if a script could have made it.
fn admit_value(value: Value, meter: &mut Meter) -> Result<Value> {
    let is_sound = match &value {
        Value::Map(map) if map.as_table().is_none() => map.keys().is_sorted_by(|a, b| a < b),
        Value::Record(record) => {
            let is_record = |field: &Value| matches!(field, Value::Record(_));
            if record.fields().iter().any(is_record) {
                return Err(malformed());
            }
            return match infer::rebuilt(record, meter) {
                Err(error) if !error.is_limit() => Err(malformed()),
                rebuilt => rebuilt.map(Value::from),
            };
        }
        // It would let a fork start from a state that no system has checked.
        Value::Handle(handle) if handle.type_name() == Snapshot::TYPE => {
            return Ok(Snapshot::of_no_world().into());
        }
        Value::Handle(handle) => handle.object::<Error>().is_none_or(|error| {
            error.thrown().is_some() || Shape::of(&error.to_caught()).is_some_and(Shape::is_data)
        }),
        _ => true,
    };
    if is_sound {
        Ok(value)
    } else {
        Err(malformed())
    }
}
