//! Checking a script against a world, without running it.

use super::mount::CallChecker;
use super::{Script, World};
use crate::diagnose::{self, Check, LintContext, Warning};
use crate::limits::Meter;
use crate::memory::MemoryPool;

#[derive(Clone, Copy, PartialEq)]
enum Mounts {
    Load,
    AsLoaded,
}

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
        self.check_with(&script.into(), Mounts::Load)
    }

    /// The warnings of [`Self::check`]. It loads no mounted namespace, so it waits for no server.
    pub fn warnings(&self, script: impl Into<Script>) -> Vec<Warning> {
        self.check_with(&script.into(), Mounts::AsLoaded).warnings
    }

    fn check_with(&self, script: &Script, mounts: Mounts) -> Check {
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
        let watchdog = || {
            self.root_meter(self.cancel_tokens(script.cancel.as_ref()))
                .watchdog()
        };
        let tools = CallChecker {
            runtime,
            policy: world.policy(),
            loading: (mounts == Mounts::Load).then(watchdog),
            failures: Default::default(),
        };
        let setting = LintContext {
            tools: &tools,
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
            .limits()
            .bounds(&memory_pool, self.cancel_tokens(script.cancel.as_ref()));
        diagnose::check(
            &setting,
            script.name(),
            script.text(),
            &mut Meter::new(bounds),
        )
    }
}
