//! Columns: the values in which particles differ while one machine runs them all.
//!
//! A population has a slot for each particle, and a group of particles has a lane for each of its
//! slots. A column keeps the lanes that it was made for. Splitting, joining and resampling change
//! only the group's lanes, and a column is gathered into those when it is next read.

mod join;
mod lanes;
mod spares;
mod transpose;

use std::sync::OnceLock;

use parking_lot::Mutex;
use triomphe::Arc;

use super::{Shape, VALUE_BYTES, Value};
use crate::memory::Charge;
use crate::threads::Threads;
use spares::Spares;

pub use join::Join;
pub use lanes::{LaneContext, LaneSet, Lineage, cost};
pub use spares::LaneItem;
pub use transpose::Transposed;

/// One value for each lane of a group.
#[derive(Clone)]
pub struct Column(Arc<ColumnInner>);

struct ColumnInner {
    lanes: LaneSet,
    data: ColumnData,
    /// A scale is often the same over many observations, and its logarithm is most of a density's cost.
    logarithms: OnceLock<(Vec<f64>, Charge)>,
    /// The column as it was last gathered into other lanes.
    gathered: Mutex<Option<Column>>,
    _charge: Charge,
}

impl Drop for ColumnInner {
    fn drop(&mut self) {
        if let ColumnData::Floats(items) = &mut self.data {
            self.lanes.recycle(std::mem::take(items));
        }
    }
}

pub enum ColumnData {
    Floats(Vec<f64>),
    Ints(Vec<i64>),
    Bools(Vec<bool>),
    /// Any values that hold no columns. In a machine's state they hold no functions either.
    Mixed(Vec<Value>),
}

impl ColumnData {
    fn bytes(&self) -> usize {
        match self {
            Self::Floats(items) => size_of_val(&items[..]),
            Self::Ints(items) => size_of_val(&items[..]),
            Self::Bools(items) => items.len(),
            Self::Mixed(items) => items.len() * VALUE_BYTES,
        }
    }

    fn gather(&self, positions: &[u32], spares: &Spares, threads: &Threads) -> Self {
        match self {
            Self::Floats(items) => {
                let mut gathered = f64::buffer(positions.len(), spares);
                threads.gather_into(&mut gathered, items, positions);
                Self::Floats(gathered)
            }
            Self::Ints(items) => Self::Ints(threads.gather(items, positions)),
            Self::Bools(items) => Self::Bools(threads.gather(items, positions)),
            Self::Mixed(items) => {
                let gathered = positions.iter().map(|&at| items[at as usize].clone());
                Self::Mixed(gathered.collect())
            }
        }
    }
}

impl Column {
    fn new(lanes: &LaneSet, data: ColumnData) -> Self {
        Self(Arc::new(ColumnInner {
            lanes: lanes.clone(),
            _charge: Charge::new(size_of::<ColumnInner>() + data.bytes()),
            data,
            logarithms: OnceLock::new(),
            gathered: Mutex::new(None),
        }))
    }

    #[inline]
    pub fn data(&self) -> &ColumnData {
        &self.0.data
    }

    #[inline]
    pub fn get(&self, lane: usize) -> Value {
        match self.data() {
            ColumnData::Floats(items) => Value::Float(items[lane]),
            ColumnData::Ints(items) => Value::Int(items[lane]),
            ColumnData::Bools(items) => Value::Bool(items[lane]),
            ColumnData::Mixed(items) => items[lane].clone(),
        }
    }

    /// Whether two lanes hold one and the same value.
    #[inline]
    pub fn agrees(&self, a: usize, b: usize) -> bool {
        match self.data() {
            ColumnData::Floats(items) => items[a].to_bits() == items[b].to_bits(),
            ColumnData::Ints(items) => items[a] == items[b],
            ColumnData::Bools(items) => items[a] == items[b],
            ColumnData::Mixed(items) => items[a].is(&items[b]),
        }
    }

    pub fn is_mixed(&self) -> bool {
        matches!(self.data(), ColumnData::Mixed(_))
    }

    /// The natural logarithm of each lane's float.
    pub fn logarithms(&self, threads: &Threads) -> &[f64] {
        let ColumnData::Floats(items) = self.data() else {
            return &[];
        };
        let (logarithms, _) = self.0.logarithms.get_or_init(|| {
            let logarithms =
                threads.build(items.len(), |range| items[range].iter().map(|x| x.ln()));
            (logarithms, Charge::new(size_of_val(&items[..])))
        });
        logarithms
    }

    #[inline]
    pub fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Value {
    /// Whether a column lies anywhere in the value. One that is too deep to tell counts as holding some.
    #[inline]
    pub fn holds_columns(&self) -> bool {
        match self {
            Self::Column(_) => true,
            Self::Array(_) | Self::Map(_) | Self::Record(_) | Self::Function(_) => {
                Shape::of(self).is_none_or(Shape::holds_columns)
            }
            _ => false,
        }
    }

    /// One lane's value of what [`LaneContext::flatten`] gave.
    #[inline]
    pub fn in_lane(&self, lane: usize) -> Self {
        match self {
            Self::Column(column) => column.get(lane),
            shared => shared.clone(),
        }
    }
}

/// An operand of a kernel: one item for all lanes, or one for each.
#[derive(Clone, Copy)]
pub enum Lanewise<'a, T> {
    Same(T),
    Each(&'a [T]),
}

impl<T: Copy> Lanewise<'_, T> {
    #[inline(always)]
    pub fn at(self, lane: usize) -> T {
        match self {
            Self::Same(item) => item,
            Self::Each(items) => items[lane],
        }
    }
}

macro_rules! lanewise {
    ($($name:ident: $type:ty = $scalar:ident or $column:ident,)*) => {
        impl Value {$(
            /// The items of a value that [`LaneContext::flatten`] gave, if all are of this type.
            #[inline]
            pub fn $name(&self) -> Option<Lanewise<'_, $type>> {
                match self {
                    Self::$scalar(item) => Some(Lanewise::Same(*item)),
                    Self::Column(column) if let ColumnData::$column(items) = column.data() => {
                        Some(Lanewise::Each(items))
                    }
                    _ => None,
                }
            }
        )*}
    };
}

lanewise! {
    floats: f64 = Float or Floats,
    ints: i64 = Int or Ints,
    bools: bool = Bool or Bools,
}
