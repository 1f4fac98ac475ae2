//! Reclaims the captured variables and the code that nothing can reach, cycles included.

use std::sync::Arc;

use foldhash::HashSet;

use super::library::{Interpreter, Namespace};
use crate::value::{Error, Shape, Target, Value, Watch};

/// How many values are visited between two looks at the clock.
const VISITS_PER_CHECK: usize = 4096;

struct Marker<'a> {
    interpreter: &'a Interpreter,
    cells: Vec<bool>,
    units: Vec<bool>,
    containers: HashSet<usize>,
    /// Each with whether it lies in a value that is too deep to have a shape.
    pending: Vec<(&'a Value, bool)>,
    pending_units: Vec<u32>,
    work: usize,
}

impl<'a> Marker<'a> {
    fn add(&mut self, values: impl IntoIterator<Item = &'a Value>, is_too_deep: bool) {
        for value in values {
            // A map that has changed must find its shape anew.
            self.work += 1 + value.as_map().map_or(0, |map| map.len() / 8);
            // Most data holds no function, and its cached shape says so at once. In a long chain
            // nothing is cached, and asking would be a long walk at every link.
            let shape = if is_too_deep && !value.is_scalar() { None } else { Shape::of(value) };
            if matches!(value, Value::Handle(_)) || shape.is_none_or(Shape::holds_functions) {
                self.pending.push((value, shape.is_none()));
            }
        }
    }

    fn add_namespace(&mut self, namespace: &'a Namespace) {
        self.pending_units.extend(namespace.functions.values().map(|id| id.unit));
        self.pending_units.extend(namespace.imports.iter().filter_map(|(alias, _)| namespace.import(alias)));
        for table in namespace.exports.iter().chain([&namespace.constants]) {
            self.add(table.iter().map(|(_, value)| value), false);
        }
    }

    fn visit(&mut self, value: &'a Value, is_too_deep: bool) {
        match value {
            Value::Cell(cell) if mark(&mut self.cells, cell.index) => {
                self.add([self.interpreter.heap.get(*cell)], is_too_deep)
            }
            Value::Array(array) if self.containers.insert(array.address()) => {
                self.add(array.iter(), is_too_deep)
            }
            Value::Map(map) if self.containers.insert(map.address()) => self.add(map.values(), is_too_deep),
            Value::Record(record) => self.add(record.fields(), is_too_deep),
            Value::Handle(handle) => self.add(handle.object::<Error>().and_then(Error::thrown), is_too_deep),
            Value::Function(function) => {
                let (Target::Named { unit, .. } | Target::Closure { unit, .. }) = function.target();
                self.pending_units.push(*unit);
                if let Some(curry) = function.curry().filter(|curry| self.containers.insert(curry.address()))
                {
                    self.add(curry.iter(), is_too_deep);
                }
            }
            _ => {}
        }
    }

    /// Tells whether it got to the end.
    fn run(&mut self, watch: Option<&Watch>) -> bool {
        for visits in 1.. {
            if visits % VISITS_PER_CHECK == 0 && watch.is_some_and(|watch| watch.check().is_err()) {
                return false;
            } else if let Some(unit) = self.pending_units.pop() {
                let module = self.interpreter.library.module(unit);
                if let (true, Some(module)) = (mark(&mut self.units, unit), module) {
                    self.add_namespace(module);
                }
            } else if let Some((value, is_too_deep)) = self.pending.pop() {
                self.visit(value, is_too_deep);
            } else {
                break;
            }
        }
        true
    }
}

/// Sets a mark, and tells whether it is new.
fn mark(marks: &mut [bool], index: u32) -> bool {
    marks.get_mut(index as usize).is_some_and(|marked| !std::mem::replace(marked, true))
}

impl Interpreter {
    /// Collects what neither the interpreter nor a running computation's `values` and `units`
    /// reach. Tells whether that released anything. It gives up once `watch` fails.
    pub(super) fn collect_with<'a>(
        &mut self,
        values: impl Iterator<Item = &'a Value>,
        units: Vec<u32>,
        watch: Option<&Watch>,
    ) -> bool {
        let mut marker = Marker {
            interpreter: self,
            cells: vec![false; self.heap.slots.len()],
            units: vec![false; self.library.units.len()],
            containers: HashSet::default(),
            pending: Vec::new(),
            pending_units: units,
            work: 0,
        };
        values.for_each(|value| marker.add([value], false));
        marker.add(self.scope.iter().map(|(_, value)| value), false);
        marker.add_namespace(&self.library.main);
        if !marker.run(watch) {
            return false;
        }

        let Marker { cells, units, work, .. } = marker;
        let mut released = self.heap.sweep(&cells, work);
        for (unit, _) in units.iter().enumerate().filter(|(_, live)| !**live) {
            if self.library.units[unit].is_some() {
                Arc::make_mut(&mut self.library).units[unit] = None;
                released = true;
            }
        }
        released
    }

    /// Collects what the top-level variables and functions do not reach.
    pub fn collect(&mut self) {
        self.collect_with(std::iter::empty(), Vec::new(), None);
    }
}
