//! Checking a script against a world, without running it.

use super::{Script, World};
use crate::diagnose::{self, Check, LintContext};
use crate::limits::Meter;
use crate::memory::MemoryPool;

impl World {
    /// Finds a script's errors and likely mistakes without running it, and without waiting for
    /// this world's turn. It knows the world's variables, functions and capabilities, and the
    /// script's inputs. It works under the world's limits, and reports passing one as an error.
    ///
    /// ```
    /// let world = manyworlds::Host::new().main()?;
    /// let check = world.check("let half = 1 / 2;\nkb::delte(\"a\");");
    /// assert_eq!(check.errors[0].hint(), Some("did you mean `kb::delete`?"));
    /// assert_eq!(check.warnings[0].kind, "integer_division");
    /// # Ok::<(), manyworlds::Error>(())
    /// ```
    pub fn check(&self, script: impl Into<Script>) -> Check {
        let script = script.into();
        let world = match self.committed() {
            Ok(world) => world,
            Err(error) => {
                return Check {
                    errors: vec![error],
                    warnings: Vec::new(),
                };
            }
        };
        let runtime = &self.host().0.runtime;
        let setting = LintContext {
            language: &runtime.language,
            interpreter: world.interpreter(),
            inputs: script.input_names().collect(),
            stubs: world
                .policy()
                .stubs
                .keys()
                .map(|name| name.as_str())
                .collect(),
            require_capability: &|namespace| runtime.require_namespace(world.policy(), namespace),
        };
        // An account of its own, so that checking takes no memory from a running evaluation.
        let memory_pool = MemoryPool::open(None);
        let _entered = memory_pool.enter();
        let bounds = self
            .tree()
            .limits
            .bounds(&memory_pool, self.cancel_tokens(script.cancel.as_ref()));
        diagnose::check(
            &setting,
            script.name(),
            script.text(),
            &mut Meter::new(bounds),
        )
    }
}
