//! The common cases of reading and writing the parts of a variable.

use std::mem::ManuallyDrop;

use super::Registers;
use crate::interp::compile::code::{Operand, Operator, Reg};
use crate::interp::machine::instruction::Selector;
use crate::interp::stdlib::builtins::indexing::{MAX_FREE_KEY, stored, stored_mut};
use crate::interp::stdlib::builtins::operators::{float, integer};
use crate::interp::stdlib::builtins::position;
use crate::value::{CachedKey, Value};

#[inline(never)]
fn stored_in_any<'v>(value: &'v Value, key: &Value) -> Option<&'v Value> {
    stored(value, key)
}

/// `target ?= new` for numbers, or without an operator `target = new`.
#[inline(always)]
fn edit(target: &mut Value, operator: Option<Operator>, new: &mut Value) -> Option<()> {
    let Some(operator) = operator else {
        target.take_from(new);
        return Some(());
    };
    match (&mut *target, &*new) {
        (Value::Int(a), &Value::Int(b)) => *a = integer(operator, *a, b)?,
        (Value::Float(a), &Value::Float(b)) => *a = float(operator, *a, b)?,
        (a, b) => {
            let x = float(operator, a.as_number()?, b.as_number()?)?;
            a.overwrite(Value::Float(x));
        }
    }
    Some(())
}

impl Registers<'_> {
    /// The part that is stored in `value` under `selector`.
    #[inline(always)]
    fn part<'v>(&self, value: &'v Value, selector: &Selector) -> Option<&'v Value> {
        match (selector, value) {
            (&Selector::Register(key), _) => {
                let key = self.slot(key)?;
                if let (Value::Array(array), &Value::Int(index @ 0..)) = (value, key) {
                    return array.get(index as usize);
                }
                stored_in_any(value, self.heap.resolve(key))
            }
            (Selector::Key(key) | Selector::Length(key), Value::Map(map)) => map.get_cached(key),
            (&Selector::Index(index), Value::Array(array)) => {
                array.get(position(array.len(), index)?)
            }
            _ => None,
        }
    }

    #[inline(always)]
    fn part_mut<'v>(&self, value: &'v mut Value, selector: &Selector) -> Option<&'v mut Value> {
        match (selector, value) {
            (&Selector::Register(key), value) => stored_mut(value, self.value(key)?),
            (Selector::Key(key) | Selector::Length(key), Value::Map(map)) => {
                map.get_cached_mut(key)
            }
            (&Selector::Index(index), Value::Array(array)) => {
                array.get_mut(position(array.len(), index)?)
            }
            _ => None,
        }
    }

    /// What is stored at the end of `path`.
    #[inline(always)]
    pub fn find(&self, root: Reg, path: &[Selector]) -> Option<&Value> {
        let mut value = self.value(root)?;
        for selector in path {
            value = self.part(value, selector)?;
        }
        Some(value)
    }

    /// Lets `change` work on what is stored at the end of `path`, unless that is part of a constant.
    #[inline(always)]
    pub fn with_place<T>(
        &mut self,
        root: Reg,
        path: &[Selector],
        change: impl FnOnce(&Self, &mut Value) -> Option<T>,
    ) -> Option<T> {
        // The variable is moved out meanwhile, so that keys can be read from the other registers.
        let mut variable = self.variable(root)?.take();
        let mut target = Some(&mut variable);
        for selector in path {
            target = target.and_then(|value| self.part_mut(value, selector));
        }
        let result = target.and_then(|target| change(self, target));
        self.variable(root)?.overwrite(variable);
        result
    }

    #[inline(always)]
    pub fn get_item(&mut self, dst: Reg, root: Reg, index: Reg) -> Option<()> {
        if let (Value::Array(array), &Value::Int(index)) = (self.slot(root)?, self.slot(index)?)
            && let Some(item) = array.get(index as usize)
        {
            return put_copy!(self, dst, item);
        }
        self.reborrow().get_any_item(dst, root, index)
    }

    #[inline(never)]
    fn get_any_item(self, dst: Reg, root: Reg, index: Reg) -> Option<()> {
        self.get_last(dst, root, &[], &Selector::Register(index))
    }

    #[inline(always)]
    pub fn get_field(&mut self, dst: Reg, root: Reg, key: &CachedKey) -> Option<()> {
        match self.value(root)?.as_map()?.get_cached(key) {
            Some(field) => put_copy!(self, dst, field),
            None => self.put(dst, Value::Unit),
        }
    }

    /// The item of `array` at the index in a register, if that counts from the start.
    #[inline(always)]
    fn item<'v>(&self, array: &'v Value, index: Reg) -> Option<&'v Value> {
        array.as_array()?.get(self.slot(index)?.as_int()? as usize)
    }

    #[inline(always)]
    pub fn get_item_of_item(&mut self, dst: Reg, root: Reg, first: Reg, second: Reg) -> Option<()> {
        if let Some(row) = self.item(self.slot(root)?, first)
            && let Some(item) = self.item(row, second)
        {
            return put_copy!(self, dst, item);
        }
        self.reborrow().get_last(
            dst,
            root,
            &[Selector::Register(first)],
            &Selector::Register(second),
        )
    }

    #[inline(always)]
    pub fn get_field_of_item(
        &mut self,
        dst: Reg,
        root: Reg,
        index: Reg,
        key: &CachedKey,
    ) -> Option<()> {
        let item = self.part(
            self.value(root)?,
            &ManuallyDrop::new(Selector::Register(index)),
        )?;
        put_copy!(
            self,
            dst,
            item.as_map()?
                .get_cached(key)
                .unwrap_or(const { &Value::Unit })
        )
    }

    #[inline(always)]
    pub fn get_item_of_field(
        &mut self,
        dst: Reg,
        root: Reg,
        key: &CachedKey,
        index: Reg,
    ) -> Option<()> {
        let field = self.value(root)?.as_map()?.get_cached(key)?;
        match self.item(field, index) {
            Some(item) => put_copy!(self, dst, item),
            None => self.reborrow().get_any_item_of_field(dst, root, key, index),
        }
    }

    #[inline(never)]
    fn get_any_item_of_field(self, dst: Reg, root: Reg, key: &CachedKey, index: Reg) -> Option<()> {
        self.get_last(
            dst,
            root,
            &[Selector::Key(key.clone())],
            &Selector::Register(index),
        )
    }

    #[inline(never)]
    pub fn get(mut self, dst: Reg, root: Reg, path: &[Selector]) -> Option<()> {
        match self.find(root, path) {
            Some(part) => put_copy!(self, dst, part),
            None => {
                let (last, before) = path.split_last()?;
                self.reborrow().get_last(dst, root, before, last)
            }
        }
    }

    /// Reads a last step that may be computed: a missing key, a character, a byte or a length.
    #[inline(never)]
    fn get_last(mut self, dst: Reg, root: Reg, before: &[Selector], last: &Selector) -> Option<()> {
        let owner = self.find(root, before)?;
        let index = match (owner, last) {
            (Value::Map(map), Selector::Key(key) | Selector::Length(key)) => {
                return put_copy!(
                    self,
                    dst,
                    map.get_cached(key).unwrap_or(const { &Value::Unit })
                );
            }
            (Value::Map(map), &Selector::Register(key)) => {
                let key = self
                    .value(key)?
                    .as_text()
                    .filter(|key| key.len() <= MAX_FREE_KEY)?;
                return put_copy!(self, dst, map.get(key).unwrap_or(const { &Value::Unit }));
            }
            (Value::Array(array), Selector::Length(_)) => return self.put(dst, array.len().into()),
            (Value::Text(text), Selector::Length(_)) => {
                return self.put(dst, text.char_count().into());
            }
            (_, &Selector::Register(key)) => self.value(key)?.as_int()?,
            (_, &Selector::Index(index)) => index,
            _ => return None,
        };
        match owner {
            Value::Array(array) => put_copy!(self, dst, array.get(position(array.len(), index)?)?),
            Value::Text(text) => self.put(
                dst,
                Value::Char(text.char_at(position(text.char_count(), index)?)?),
            ),
            Value::Blob(blob) => {
                let byte = blob.bytes()[position(blob.bytes().len(), index)?];
                self.put(dst, Value::Int(byte.into()))
            }
            _ => None,
        }
    }

    #[inline(always)]
    pub fn set_item(
        &mut self,
        root: Reg,
        index: Reg,
        src: Operand,
        constants: &[Value],
    ) -> Option<()> {
        if let (Value::Array(_), &Value::Int(at @ 0..)) = (self.slot(root)?, self.slot(index)?) {
            let new = self.read(src, constants)?;
            if let Value::Int(n) = *new {
                return self.set_scalar(root, at, || Value::Int(n));
            }
            if let Value::Float(x) = *new {
                return self.set_scalar(root, at, || Value::Float(x));
            }
            if let Value::Bool(holds) = *new {
                return self.set_scalar(root, at, || Value::Bool(holds));
            }
        }
        self.reborrow()
            .set(root, &[Selector::Register(index)], None, src, constants)
    }

    #[inline(always)]
    fn set_scalar(&mut self, root: Reg, index: i64, scalar: impl FnOnce() -> Value) -> Option<()> {
        let array = self.slot_mut(root)?.as_array_mut()?;
        array.scalar_slot(index as usize)?.overwrite(scalar());
        Some(())
    }

    /// Like [`Self::set`], and quicker for a number that takes the place of one of its type, at most
    /// two steps in.
    #[inline(never)]
    pub fn set_number(
        mut self,
        root: Reg,
        path: &[Selector],
        operator: Option<Operator>,
        src: Operand,
        constants: &[Value],
    ) -> Option<()> {
        let new = self.read(src, constants)?;
        if let Value::Int(new) = *new
            && let Some(Value::Int(old)) = self.near_part(root, path)
        {
            *old = match operator {
                Some(Operator::Add) => old.checked_add(new)?,
                Some(operator) => integer(operator, *old, new)?,
                None => new,
            };
            return Some(());
        }
        if let Value::Float(new) = *self.read(src, constants)?
            && let Some(Value::Float(old)) = self.near_part(root, path)
        {
            *old = match operator {
                Some(Operator::Add) => *old + new,
                Some(operator) => float(operator, *old, new)?,
                None => new,
            };
            return Some(());
        }
        self.set(root, path, operator, src, constants)
    }

    /// A part that is to stay a scalar, if it is reached by one or two fields or indices from the start.
    #[inline(always)]
    fn near_part(&mut self, root: Reg, path: &[Selector]) -> Option<&mut Value> {
        let index = |selector: &Selector| match *selector {
            Selector::Register(key) => Some(self.slot(key)?.as_int()? as usize),
            Selector::Index(index) => Some(index as usize),
            _ => Some(0),
        };
        let (last, before) = path.split_last()?;
        let last_index = index(last)?;
        let owner = match before {
            [] => self.variable(root)?,
            [Selector::Key(key)] => self.variable(root)?.as_map_mut()?.get_cached_mut(key)?,
            [first @ (Selector::Register(_) | Selector::Index(_))] => {
                let at = index(first)?;
                self.variable(root)?.as_array_mut()?.get_mut(at)?
            }
            _ => return None,
        };
        match last {
            Selector::Key(key) | Selector::Length(key) => owner.as_map_mut()?.get_cached_mut(key),
            _ => owner.as_array_mut()?.scalar_slot(last_index),
        }
    }

    /// Assigns to an item or a field, or updates a number there.
    #[inline(never)]
    fn set(
        mut self,
        root: Reg,
        path: &[Selector],
        operator: Option<Operator>,
        src: Operand,
        constants: &[Value],
    ) -> Option<()> {
        let (last, before) = path.split_last()?;
        let mut new = Value::Unit;
        new.copy_from(self.read(src, constants)?);
        let done = self.with_place(root, before, |registers, owner| {
            registers.set_last(owner, last, operator, &mut new)
        });
        new.discard();
        done?;
        self.release_operand(src);
        Some(())
    }

    #[inline(always)]
    fn set_last(
        &self,
        owner: &mut Value,
        last: &Selector,
        operator: Option<Operator>,
        new: &mut Value,
    ) -> Option<()> {
        match owner {
            Value::Array(array) => {
                let index = match *last {
                    Selector::Register(key) => self.value(key)?.as_int()?,
                    Selector::Index(index) => index,
                    _ => return None,
                };
                let at = position(array.len(), index)?;
                let item = if new.is_scalar() {
                    array.scalar_slot(at)
                } else {
                    array.get_mut(at)
                };
                edit(item?, operator, new)
            }
            Value::Map(map) => {
                let (name, field) = match last {
                    Selector::Key(key) | Selector::Length(key) => {
                        (&key.name, map.get_cached_mut(key))
                    }
                    &Selector::Register(key) => {
                        let name = self
                            .value(key)?
                            .as_text()
                            .filter(|key| key.len() <= MAX_FREE_KEY)?;
                        (name, map.get_mut(name))
                    }
                    Selector::Index(_) => return None,
                };
                match field {
                    Some(field) => return edit(field, operator, new),
                    None if operator.is_none() => map.insert(name.clone(), new.take()),
                    None => return None,
                }
                Some(())
            }
            _ => None,
        }
    }

    #[inline(always)]
    pub fn length(&mut self, dst: Reg, root: Reg) -> Option<()> {
        let len = self.value(root)?.as_array()?.len();
        self.put(dst, Value::Int(len as i64))
    }

    /// Moves the temporary `src` to the end of the array in `root`.
    #[inline(never)]
    pub fn push(self, root: Reg, src: Reg) -> Option<()> {
        let [root, src] = self
            .slots
            .get_disjoint_mut([root as usize, src as usize])
            .ok()?;
        let array = self.heap.resolve_mut(root)?.as_array_mut()?;
        match *src {
            Value::Int(n) => array.push(Value::Int(n)),
            Value::Float(x) => array.push(Value::Float(x)),
            _ => array.push(src.take()),
        }
        Some(())
    }
}
