//! The variables in scope in one function, and whether what is written to them is read again.

use foldhash::HashMap;
use rhai::Position;

#[derive(Clone, Copy, PartialEq)]
pub enum VariableRole {
    Local,
    Parameter,
    /// The variable of a `for` loop.
    Item,
    /// A closure's view of a variable outside it.
    Captured,
}

pub struct LintedVariable<'t> {
    pub name: &'t str,
    pub role: VariableRole,
    /// The loop variable that a closure in this variable has captured, and where.
    pub keeps: Option<(&'t str, Position)>,
    /// Whether a closure has captured it, and so may read it at any time.
    pub is_shared: bool,
    pub is_literal_map: bool,
    /// Times are counted in steps of the walk.
    declared: u64,
    read: u64,
    /// The last write, and the time from which a read would see it.
    written: Option<(Position, u64)>,
}

impl LintedVariable<'_> {
    /// The place of a change that nothing reads.
    pub fn lost_change(&self) -> Option<Position> {
        self.written
            .filter(|(_, seen_from)| self.read < *seen_from && !self.is_shared)
            .map(|(at, _)| at)
    }
}

#[derive(Default)]
pub struct Variables<'t> {
    stack: Vec<LintedVariable<'t>>,
    /// The places on the stack of each name, innermost last.
    by_name: HashMap<&'t str, Vec<usize>>,
    /// When each loop around the walk began, outermost first.
    loops: Vec<u64>,
    now: u64,
}

impl<'t> Variables<'t> {
    fn tick(&mut self) -> u64 {
        self.now += 1;
        self.now
    }

    pub fn len(&self) -> usize {
        self.stack.len()
    }

    pub fn declare(&mut self, name: &'t str, role: VariableRole) -> &mut LintedVariable<'t> {
        let declared = self.tick();
        self.by_name.entry(name).or_default().push(self.stack.len());
        self.stack.push_mut(LintedVariable {
            name,
            role,
            keeps: None,
            is_shared: false,
            is_literal_map: false,
            declared,
            read: 0,
            written: None,
        })
    }

    /// Ends the variables after the first `len`.
    pub fn close(&mut self, len: usize) -> Vec<LintedVariable<'t>> {
        let ended = self.stack.split_off(len);
        for variable in &ended {
            self.by_name.get_mut(variable.name).and_then(Vec::pop);
        }
        ended
    }

    pub fn get(&mut self, name: &str) -> Option<&mut LintedVariable<'t>> {
        self.stack.get_mut(*self.by_name.get(name)?.last()?)
    }

    /// Notes a read, if the variable is in scope.
    pub fn read(&mut self, name: &str) -> Option<()> {
        let now = self.tick();
        self.get(name).map(|variable| variable.read = now)
    }

    /// Notes a write, if the variable is in scope.
    pub fn write(&mut self, name: &str, at: Position) -> Option<()> {
        let now = self.tick();
        let declared = self.get(name)?.declared;
        // A read earlier in a loop sees the write on the next turn.
        let seen_from = self
            .loops
            .iter()
            .copied()
            .find(|&began| began > declared)
            .unwrap_or(now);
        self.get(name)
            .map(|variable| variable.written = Some((at, seen_from)))
    }

    /// Whether `name` lasts beyond one turn of the loop that has the variable `item`.
    pub fn outlasts(&mut self, name: &str, item: &str) -> bool {
        let mut declared = |name| self.get(name).map(|variable| variable.declared);
        declared(name) < declared(item)
    }

    pub fn enter_loop(&mut self) {
        let now = self.tick();
        self.loops.push(now);
    }

    pub fn leave_loop(&mut self) {
        self.loops.pop();
    }
}
