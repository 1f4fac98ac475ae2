//! The rarer values that live behind a pointer: blobs, function pointers, records, handles and an
//! embedder's own types.

use std::any::Any;

use rhai::Dynamic;
use triomphe::Arc;

use super::{Array, Text, Value};
use crate::error::Result;
use crate::limits::Meter;
use crate::memory::Charge;

/// Bytes, copied on write.
#[derive(Clone)]
pub struct Blob(Arc<(Vec<u8>, Charge)>);

impl Blob {
    pub fn bytes(&self) -> &[u8] {
        &self.0.0
    }

    /// Changes the bytes, copying them first if they are shared.
    pub fn edit<T>(&mut self, change: impl FnOnce(&mut Vec<u8>) -> T) -> T {
        let (bytes, charge) = Arc::make_mut(&mut self.0);
        let result = change(bytes);
        *charge = Charge::new(64 + bytes.capacity());
        result
    }

    /// The bytes that a change would have to copy: none if nothing else shares them.
    pub fn shared_len(&self) -> usize {
        if self.0.is_unique() {
            0
        } else {
            self.bytes().len()
        }
    }

    pub fn into_bytes(self) -> Vec<u8> {
        Arc::unwrap_or_clone(self.0).0
    }

    pub fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl From<Vec<u8>> for Blob {
    fn from(bytes: Vec<u8>) -> Self {
        let charge = Charge::new(64 + bytes.capacity());
        Self(Arc::new((bytes, charge)))
    }
}

/// A function pointer or closure. It means something only to the interpreter that made it, and to
/// that interpreter's copies.
#[derive(Clone)]
pub struct Function(Arc<Pointer>);

#[derive(Clone)]
struct Pointer {
    target: Target,
    curry: Option<Array>,
    _charge: Charge,
}

/// The code that a function pointer stands for. A `unit` is a script in the interpreter's library.
#[derive(Clone, PartialEq, serde::Serialize, serde::Deserialize)]
pub enum Target {
    /// Whatever has this name, seen from `unit`, when the pointer is called.
    Named { name: Text, unit: u32 },
    /// The closure with this ordinal in `unit`.
    Closure { unit: u32, ordinal: u32 },
}

impl Function {
    /// A pointer with its first arguments given. A closure's are the variables that it captured.
    pub fn new(target: Target, curry: Option<Array>) -> Self {
        Self(Arc::new(Pointer {
            target,
            curry,
            _charge: Charge::new(size_of::<Pointer>()),
        }))
    }

    pub fn target(&self) -> &Target {
        &self.0.target
    }

    pub fn curry(&self) -> Option<&Array> {
        self.0.curry.as_ref()
    }

    pub fn add_curry(&mut self, values: impl Iterator<Item = Value>) {
        match &mut Arc::make_mut(&mut self.0).curry {
            Some(curry) => curry.extend(values),
            none => *none = Some(values.collect()),
        }
    }

    pub fn name(&self) -> Text {
        match self.target() {
            Target::Named { name, .. } => name.clone(),
            Target::Closure { ordinal, .. } => format!("anon${ordinal}").into(),
        }
    }

    pub fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

/// What a [`Record`] is. Kinds are statics, and are told apart by their address.
pub struct Kind {
    /// What `type_of` gives.
    pub type_name: &'static str,
    /// Tells the kinds of one type apart, and names the kind in a home.
    pub name: &'static str,
    /// For the use of the module that defines the kind.
    pub tag: u8,
    /// The text that stands for a record, if not `name(fields)`.
    pub text: Option<fn(&[Value]) -> String>,
    /// The data that stands for a record in JSON, if not its text.
    pub data: Option<fn(&[Value]) -> Value>,
    /// Brings what a record derives from its properties up to date, once the named one has changed.
    pub revise: Option<Revise>,
    /// Whether a record means the same in every world, so that it may come out of one.
    pub is_portable: bool,
}

type Revise = fn(&mut [Value], &str, &mut Meter) -> Result<()>;

impl Kind {
    /// A kind that is shown as `name(fields)`.
    pub const fn plain(type_name: &'static str, name: &'static str, tag: u8) -> Self {
        Self {
            type_name,
            name,
            tag,
            text: None,
            data: None,
            revise: None,
            is_portable: false,
        }
    }
}

/// `a..b`
pub static RANGE: Kind = Kind {
    text: Some(|ends| range_text(ends, "..")),
    ..Kind::plain("range", "range", 0)
};
/// `a..=b`
pub static RANGE_INCLUSIVE: Kind = Kind {
    text: Some(|ends| range_text(ends, "..=")),
    ..Kind::plain("range=", "range=", 0)
};

fn range_text(ends: &[Value], dots: &str) -> String {
    match ends {
        [Value::Int(start), Value::Int(i64::MAX)] => format!("{start}{dots}"),
        [Value::Int(start), Value::Int(end)] => format!("{start}{dots}{end}"),
        _ => dots.into(),
    }
}

/// An immutable value of one of the product's own types, such as a range or a distribution. It is
/// only a few values with a label, so it is copied, collected and stored like any others.
#[derive(Clone)]
pub struct Record(Arc<Labelled>);

struct Labelled {
    kind: &'static Kind,
    len: usize,
    fields: [Value; Record::MAX_FIELDS],
    _charge: Charge,
}

impl Record {
    pub const MAX_FIELDS: usize = 3;

    /// A record of the first [`Self::MAX_FIELDS`] of `values`, none of which may be a record.
    #[inline]
    pub fn new(kind: &'static Kind, values: impl IntoIterator<Item = Value>) -> Self {
        let mut fields = <[Value; Self::MAX_FIELDS]>::default();
        let mut len = 0;
        for (field, value) in fields.iter_mut().zip(values) {
            field.overwrite(value);
            len += 1;
        }
        Self(Arc::new(Labelled {
            kind,
            len,
            fields,
            _charge: Charge::new(size_of::<Labelled>()),
        }))
    }

    /// Makes a record of floats, in the allocation of `spare` if nothing else holds that.
    #[inline(always)]
    pub fn of_floats(kind: &'static Kind, floats: &[f64], spare: Option<Self>) -> Self {
        if let Some(mut spare) = spare
            && let Some(record) = Arc::get_mut(&mut spare.0)
            && record.len == floats.len()
        {
            record.kind = kind;
            for (field, x) in record.fields.iter_mut().zip(floats) {
                field.overwrite(Value::Float(*x));
            }
            return spare;
        }
        Self::new(kind, floats.iter().copied().map(Value::Float))
    }

    pub fn range(start: i64, end: i64) -> Self {
        Self::new(&RANGE, [start.into(), end.into()])
    }

    pub fn range_inclusive(start: i64, end: i64) -> Self {
        Self::new(&RANGE_INCLUSIVE, [start.into(), end.into()])
    }

    /// The start and the end of a plain range, and whether the end is included.
    pub fn as_range(&self) -> Option<(i64, i64, bool)> {
        let inclusive = self.is_a(&RANGE_INCLUSIVE);
        match self.fields() {
            [Value::Int(start), Value::Int(end)] if inclusive || self.is_a(&RANGE) => {
                Some((*start, *end, inclusive))
            }
            _ => None,
        }
    }

    #[inline]
    pub fn kind(&self) -> &'static Kind {
        self.0.kind
    }

    #[inline]
    pub fn is_a(&self, kind: &Kind) -> bool {
        std::ptr::eq(self.0.kind, kind)
    }

    #[inline]
    pub fn fields(&self) -> &[Value] {
        &self.0.fields[..self.0.len.min(Self::MAX_FIELDS)]
    }

    pub fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

/// An opaque id of something that the host keeps, such as a world. No script can make one.
#[derive(Clone)]
pub struct Handle(Arc<HandleParts>);

struct HandleParts {
    type_name: &'static str,
    id: u64,
    object: Box<dyn Any + Send + Sync>,
    _charge: Charge,
}

impl Handle {
    /// The type name of the only handles that may come out of another world.
    pub const WORLD: &str = "World";
    /// The type name of the handle in which a `catch` block keeps its error.
    pub const ERROR: &str = "error";

    pub fn new(type_name: &'static str, id: u64, object: impl Any + Send + Sync) -> Self {
        let _charge = Charge::new(size_of::<HandleParts>() + size_of_val(&object) + 24);
        Self(Arc::new(HandleParts {
            type_name,
            id,
            object: Box::new(object),
            _charge,
        }))
    }

    pub fn type_name(&self) -> &'static str {
        self.0.type_name
    }

    pub fn id(&self) -> u64 {
        self.0.id
    }

    pub fn object<T: Any>(&self) -> Option<&T> {
        self.0.object.downcast_ref()
    }

    /// Whether one can stand in the other's place. Only a world's id says all about its handle:
    /// errors have no ids, and snapshots of two worlds may have the same.
    pub fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0) || (self.type_name() == Self::WORLD && self == other)
    }
}

/// What `==` gives in a script.
impl PartialEq for Handle {
    fn eq(&self, other: &Self) -> bool {
        self.id() == other.id() && self.type_name() == other.type_name()
    }
}

/// A value of an embedder's type, copied on write.
#[derive(Clone)]
pub struct HostValue(Arc<(Dynamic, Charge)>);

impl HostValue {
    /// What a value of a type that we cannot look into is taken to weigh.
    const ASSUMED_BYTES: usize = 128;

    pub fn new(dynamic: Dynamic) -> Self {
        Self(Arc::new((dynamic, Charge::new(Self::ASSUMED_BYTES))))
    }

    pub fn dynamic(&self) -> &Dynamic {
        &self.0.0
    }

    pub fn into_dynamic(self) -> Dynamic {
        Arc::unwrap_or_clone(self.0).0
    }

    pub fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}
