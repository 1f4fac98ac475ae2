//! Reclaims the captured variables and the code that nothing can reach, cycles included.

use std::sync::Arc;

use foldhash::HashSet;

use super::library::{Interpreter, Namespace};
use crate::error::{Error, Result};
use crate::limits::Watchdog;
use crate::value::{Array, Shape, Target, Value};

/// How much work is done between two looks at the clock.
const WORK_PER_CHECK: usize = 4096;

struct Marker<'a> {
    interpreter: &'a Interpreter,
    watchdog: &'a Watchdog,
    cells: Vec<bool>,
    units: Vec<bool>,
    containers: HashSet<usize>,
    /// Each with whether it lies in a value that is too deep to have a shape.
    pending: Vec<(&'a Value, bool)>,
    pending_units: Vec<u32>,
    work: usize,
    next_check: usize,
}

/// What tells the values inside `value` from those of any other.
fn container(value: &Value) -> Option<usize> {
    match value {
        Value::Array(array) => Some(array.address()),
        Value::Map(map) => Some(map.address()),
        Value::Function(function) => function.curry().map(Array::address),
        _ => None,
    }
}

impl<'a> Marker<'a> {
    fn add(
        &mut self,
        values: impl IntoIterator<Item = &'a Value>,
        is_too_deep: bool,
    ) -> Result<()> {
        for value in values {
            self.work += 1;
            if value.is_scalar() {
                continue;
            }
            // A map that has changed must find its shape anew.
            self.work += value.as_map().map_or(0, |map| map.len() / 8);
            // Most data holds no function, and its cached shape says so at once. In a long chain
            // nothing is cached, and asking would be a long walk at every link.
            let is_known =
                container(value).is_some_and(|address| self.containers.contains(&address));
            let asks = !is_too_deep && !is_known;
            let shape = if asks { Shape::of(value) } else { None };
            let walked_in_vain = asks && shape.is_none();
            if walked_in_vain || self.work >= self.next_check {
                self.next_check = self.work + WORK_PER_CHECK;
                self.watchdog.check()?;
            }
            if let Value::Function(function) = value {
                let (Target::Named { unit, .. } | Target::Closure { unit, .. }) = function.target();
                self.pending_units.push(*unit);
            }
            if !is_known
                && (matches!(value, Value::Handle(_)) || shape.is_none_or(Shape::holds_functions))
            {
                self.containers.extend(container(value));
                self.pending.push((value, shape.is_none()));
            }
        }
        Ok(())
    }

    fn add_namespace(&mut self, namespace: &'a Namespace) -> Result<()> {
        self.pending_units
            .extend(namespace.functions.values().map(|id| id.unit));
        self.pending_units.extend(
            namespace
                .imports
                .iter()
                .filter_map(|(alias, _)| namespace.import(alias)),
        );
        let tables = namespace.exports.iter().chain([&namespace.constants]);
        self.add(
            tables
                .flat_map(|table| table.iter())
                .map(|(_, value)| value),
            false,
        )
    }

    fn visit(&mut self, value: &'a Value, is_too_deep: bool) -> Result<()> {
        match value {
            Value::Cell(cell) if mark(&mut self.cells, cell.index) => {
                self.add([self.interpreter.heap.get(*cell)], is_too_deep)
            }
            Value::Array(array) => self.add(array.iter(), is_too_deep),
            Value::Map(map) => self.add(map.values(), is_too_deep),
            Value::Record(record) => self.add(record.fields(), is_too_deep),
            Value::Handle(handle) => self.add(
                handle.object::<Error>().and_then(Error::thrown),
                is_too_deep,
            ),
            Value::Function(function) => self.add(
                function.curry().into_iter().flat_map(Array::iter),
                is_too_deep,
            ),
            _ => Ok(()),
        }
    }

    fn run(&mut self) -> Result<()> {
        self.add(self.interpreter.scope.iter().map(|(_, value)| value), false)?;
        self.add_namespace(&self.interpreter.library.main)?;
        loop {
            if let Some(unit) = self.pending_units.pop() {
                let module = self.interpreter.library.module(unit);
                if let (true, Some(module)) = (mark(&mut self.units, unit), module) {
                    self.add_namespace(module)?;
                }
            } else if let Some((value, is_too_deep)) = self.pending.pop() {
                self.visit(value, is_too_deep)?;
            } else {
                return Ok(());
            }
        }
    }
}

/// Sets a mark, and tells whether it is new.
fn mark(marks: &mut [bool], index: u32) -> bool {
    marks
        .get_mut(index as usize)
        .is_some_and(|marked| !std::mem::replace(marked, true))
}

impl Interpreter {
    /// Collects what neither the interpreter nor a running computation's `values` and `units`
    /// reach. Tells whether that released anything. It gives up once `watchdog` fails.
    pub(super) fn collect_with<'a>(
        &mut self,
        mut values: impl Iterator<Item = &'a Value>,
        units: Vec<u32>,
        watchdog: &Watchdog,
    ) -> bool {
        let mut marker = Marker {
            interpreter: self,
            watchdog,
            cells: vec![false; self.heap.slots.len()],
            units: vec![false; self.library.units.len()],
            containers: HashSet::default(),
            pending: Vec::new(),
            pending_units: units,
            work: 0,
            next_check: WORK_PER_CHECK,
        };
        let marked = values
            .try_for_each(|value| marker.add([value], false))
            .and_then(|()| marker.run());
        if marked.is_err() {
            return false;
        }

        let Marker {
            cells, units, work, ..
        } = marker;
        let mut released = self.heap.sweep(&cells, work);
        for (unit, _) in units.iter().enumerate().filter(|(_, live)| !**live) {
            if self.library.units[unit].is_some() {
                Arc::make_mut(&mut self.library).remove(unit as u32);
                released = true;
            }
        }
        released
    }

    /// Collects what the top-level variables and functions do not reach. It fails if it may have given up.
    pub fn collect(&mut self, watchdog: &Watchdog) -> Result<()> {
        self.collect_with(std::iter::empty(), Vec::new(), watchdog);
        watchdog.check()
    }
}
