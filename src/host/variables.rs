//! A world's variables, read and written from Rust.

use super::World;
use super::script::admit_input;
use crate::error::{Error, Result};
use crate::value::{Data, Shape, Value};
use crate::worlds::{self, systems};

/// A world's variables, functions and built-in systems at one moment. It shares its memory with the world.
#[derive(Clone)]
pub struct Checkpoint(worlds::WorldState);

impl World {
    /// A top-level variable.
    pub fn get(&self, name: &str) -> Result<Option<Data>> {
        let world = self.committed()?;
        let meter = self.root_meter(Vec::new());
        let admitted = |value: &Value| meter.admit(value).map(|_| Data(value.clone()));
        world
            .interpreter()
            .variable(&name.into())
            .map(admitted)
            .transpose()
    }

    /// Defines a top-level variable, as `let` would.
    pub fn set(&self, name: &str, value: impl Into<Data>) -> Result<()> {
        self.edit(|world, meter| {
            let value = admit_input(&value.into(), meter)?;
            world.interpreter_mut().define(name.into(), value);
            Ok(())
        })
    }

    /// The names of the top-level variables, sorted.
    pub fn variables(&self) -> Result<Vec<String>> {
        Ok(self
            .committed()?
            .interpreter()
            .variables()
            .map(|(name, ..)| name.to_string())
            .collect())
    }

    /// The functions that scripts have defined here, each as `name(a, b)`, sorted.
    pub fn functions(&self) -> Result<Vec<String>> {
        let world = self.committed()?;
        let signature = |(name, params): (_, &[crate::value::Text])| {
            format!(
                "{name}({})",
                Vec::from_iter(params.iter().map(|param| param.as_str())).join(", ")
            )
        };
        let mut signatures: Vec<_> = world.interpreter().functions().map(signature).collect();
        signatures.sort();
        Ok(signatures)
    }

    /// A copy of the top-level variables for stock Rhai. It leaves out those that mean something
    /// only here: closures, ids, distributions and posteriors.
    pub fn to_scope(&self) -> Result<rhai::Scope<'static>> {
        let world = self.committed()?;
        let meter = self.root_meter(Vec::new());
        let mut scope = rhai::Scope::new();
        let mut bytes = 0_usize;
        for (name, value, is_constant) in world.interpreter().variables() {
            // Rhai's values share nothing, so together they must fit the limit written out.
            bytes = bytes.saturating_add(Shape::require(value)?.bytes());
            meter.admit_bytes(bytes)?;
            match value.clone().into_dynamic() {
                Ok(dynamic) if is_constant => scope.push_constant_dynamic(name.as_str(), dynamic),
                Ok(dynamic) => scope.push_dynamic(name.as_str(), dynamic),
                Err(_) => continue,
            };
        }
        Ok(scope)
    }

    /// Defines each variable and constant of a stock Rhai scope.
    pub fn load_scope(&self, scope: &rhai::Scope) -> Result<()> {
        self.edit(|world, meter| {
            for (name, is_constant, dynamic) in scope.iter() {
                let value = Value::from_dynamic(dynamic)
                    .map_err(|error| error.about(format!("`{name}`")))?;
                let interpreter = world.interpreter_mut();
                if is_constant {
                    interpreter.define_constant(name.into(), value);
                } else {
                    interpreter.define(name.into(), value);
                }
            }
            meter.require(0)
        })
    }

    /// Notes the present state in constant time, so that [`Self::restore`] can return to it.
    pub fn checkpoint(&self) -> Result<Checkpoint> {
        self.take_over()?;
        self.committed().map(Checkpoint)
    }

    /// Whether a variable, a function or a system has been written since the checkpoint.
    pub fn has_changed_since(&self, Checkpoint(earlier): &Checkpoint) -> Result<bool> {
        let world = self.committed()?;
        let then = earlier.interpreter();
        let now = world.interpreter();
        let mut systems = earlier.slots().open();
        Ok(systems
            .any(|(system, then)| !world.slot(system).is_ok_and(|now| now.head.is(&then.head)))
            || !then.has_same_definitions(now)
            || then.changes(now).next().is_some())
    }

    /// Whether a child that outlived an evaluation has been merged since the checkpoint. Its work is
    /// then nowhere else, and [`Self::restore`] would drop it.
    pub fn has_merged_since(&self, Checkpoint(earlier): &Checkpoint) -> Result<bool> {
        Ok(self.committed()?.merges() != earlier.merges())
    }

    /// Puts the variables, the functions and the built-in systems back. Money that was spent stays
    /// spent, and children stay as they are.
    pub fn restore(&self, Checkpoint(earlier): &Checkpoint) -> Result<()> {
        let refuse = |why: String| {
            Err(Error::bad_argument(format!(
                "the checkpoint cannot be restored: {why}"
            )))
        };
        self.edit(|world, _| {
            if earlier.id() != world.id() {
                return refuse("it is another world's".into());
            }
            if earlier.handovers() != world.handovers() {
                return refuse("another host or process has used the world since".into());
            }
            for (system, then) in earlier.slots().open() {
                let now = world.slot(system)?;
                let name = earlier.tree().catalog.name(system);
                if now.head.is(&then.head) || now.following {
                    continue;
                } else if system >= systems::COUNT || !now.base.is(&then.base) {
                    return refuse(format!(
                        "`{name}` has changed in a way that cannot be undone"
                    ));
                }
                world.require_writable(system)?;
                world.restore_slot(system, then.clone());
            }
            world.set_interpreter(earlier.interpreter().clone());
            world.set_action("restore");
            Ok(())
        })
    }
}
