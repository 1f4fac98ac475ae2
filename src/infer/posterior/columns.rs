//! The parts of a model's result: one column for each place, at any depth, that holds a single value.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::ops::Range;

use crate::error::Result;
use crate::limits::{Meter, with_stack};
use crate::memory::Charge;
use crate::value::{Text, Value};

/// The name of a result that is a single value.
pub(super) const WHOLE: &str = "value";

/// A value, with the number of the result that it is a part of.
pub(super) type ResultCell<'a> = (usize, &'a Value);

/// What the results hold at one place. Those that lack the place have no cell.
pub(super) struct ResultColumn<'a> {
    /// Such as `beta[0]` or `fit.slope`.
    pub name: &'a str,
    pub cells: &'a [ResultCell<'a>],
    /// The innermost index, and where its digits are in the name.
    pub index: Option<(usize, Range<usize>)>,
}

type Visitor<'v> = &'v mut dyn FnMut(ResultColumn, &mut Meter) -> Result<()>;

struct Walk<'v> {
    name: String,
    index: Option<(usize, Range<usize>)>,
    visit: Visitor<'v>,
    is_complete: bool,
}

/// Visits the columns of `results` in order. Where there are more than `limit`, it visits about as
/// many, spread over the whole. Tells whether it has visited all.
pub(super) fn each_column<'a>(
    results: impl Iterator<Item = &'a Value>,
    limit: usize,
    meter: &mut Meter,
    visit: Visitor,
) -> Result<bool> {
    let mut walk = Walk {
        name: String::new(),
        index: None,
        visit,
        is_complete: true,
    };
    walk.place(&Vec::from_iter(results.enumerate()), limit, meter)?;
    Ok(walk.is_complete)
}

fn is_container(value: &Value) -> bool {
    matches!(value, Value::Array(_) | Value::Map(_))
}

/// The limit for each container among `parts`, when each other part takes one of `limit`.
fn share_of<'a>(limit: usize, parts: impl Iterator<Item = &'a Value>) -> usize {
    let mut singles = 0;
    let mut containers = 0;
    for part in parts.take(limit) {
        if is_container(part) {
            containers += 1;
        } else {
            singles += 1;
        }
    }
    ((limit - singles) / containers.max(1)).max(1)
}

impl Walk<'_> {
    fn place(&mut self, cells: &[ResultCell], limit: usize, meter: &mut Meter) -> Result<()> {
        meter.reserve(2 * size_of_val(cells) + self.name.len())?;
        let _charge = Charge::new(2 * size_of_val(cells));
        let is_single = |(_, value): &ResultCell| !is_container(value) && !value.is_unit();
        let singles = Vec::from_iter(cells.iter().copied().filter(is_single));
        if !singles.is_empty() {
            let column = ResultColumn {
                name: if self.name.is_empty() {
                    WHOLE
                } else {
                    &self.name
                },
                cells: &singles,
                index: self.index.clone(),
            };
            (self.visit)(column, meter)?;
        }
        if singles.len() < cells.len() {
            with_stack(|| self.items(cells, limit, meter))?;
            with_stack(|| self.fields(cells, limit, meter))?;
        }
        Ok(())
    }

    fn items(&mut self, cells: &[ResultCell], limit: usize, meter: &mut Meter) -> Result<()> {
        let mut arrays = Vec::from_iter(
            cells
                .iter()
                .filter_map(|&(row, value)| Some((row, value.as_array()?))),
        );
        let Some(longest) = arrays
            .iter()
            .map(|(_, array)| *array)
            .max_by_key(|array| array.len())
        else {
            return Ok(());
        };
        let count = longest.len().min(limit);
        self.is_complete &= count == longest.len();
        let share = share_of(limit, longest.iter());
        let outer_name = self.name.len();
        let outer_index = self.index.clone();
        for number in 0..count {
            let index = number * (longest.len() - 1) / (count - 1).max(1);
            arrays.retain(|(_, array)| index < array.len());
            let items = arrays
                .iter()
                .filter_map(|&(row, array)| Some((row, array.get(index)?)));
            let _ = write!(self.name, "[{index}]");
            self.index = Some((index, outer_name + 1..self.name.len() - 1));
            self.place(&Vec::from_iter(items), share, meter)?;
            self.name.truncate(outer_name);
        }
        self.index = outer_index;
        Ok(())
    }

    fn fields(&mut self, cells: &[ResultCell], limit: usize, meter: &mut Meter) -> Result<()> {
        let maps = Vec::from_iter(
            cells
                .iter()
                .filter_map(|&(row, value)| Some((row, value.as_map()?))),
        );
        let Some((_, first)) = maps.first() else {
            return Ok(());
        };
        let mut keys = BTreeSet::<&Text>::new();
        for key in maps.iter().flat_map(|(_, map)| map.keys()) {
            meter.burn(2)?;
            if keys.len() == limit && !keys.contains(key) {
                self.is_complete = false;
                break;
            }
            keys.insert(key);
        }
        let share = share_of(limit, first.values());
        let outer_name = self.name.len();
        for key in keys {
            meter.burn(maps.len())?;
            meter.reserve(key.len())?;
            let fields = maps
                .iter()
                .filter_map(|&(row, map)| Some((row, map.get(key)?)));
            if outer_name > 0 {
                self.name.push('.');
            }
            self.name.push_str(key);
            self.place(&Vec::from_iter(fields), share, meter)?;
            self.name.truncate(outer_name);
        }
        Ok(())
    }
}
