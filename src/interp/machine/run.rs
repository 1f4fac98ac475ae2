//! The outer loop: between stretches of the inner one, it raises errors, checks limits and collects.

use super::{Exit, Machine, MachineView, Services, Stop};
use crate::error::{Code, Result};
use crate::interp::stdlib::language::Language;
use crate::limits::{Meter, Watchdog};
use crate::value::Value;

impl Machine {
    /// Runs until the end, a request, or the end of a slice. An error ends the computation.
    #[inline(always)]
    pub fn run(
        &mut self,
        language: &Language,
        services: &mut dyn Services,
        meter: &mut Meter,
    ) -> Result<Stop> {
        let mut exit = None;
        // A particle goes from one request to the next, and needs none of the rest.
        if self.failure.is_none() && !self.interpreter.heap.is_due() {
            let mut evaluator = self.evaluator(language, meter);
            match evaluator.dispatch(services) {
                Ok(Exit::Stop(Stop::Request)) => return Ok(Stop::Request),
                other => exit = Some((other, evaluator.committed)),
            }
        }
        self.run_on(exit, language, services, meter)
    }

    /// `first` is how the inner loop has already ended, and whether its instruction was committed.
    fn run_on(
        &mut self,
        mut first: Option<(Result<Exit>, bool)>,
        language: &Language,
        services: &mut dyn Services,
        meter: &mut Meter,
    ) -> Result<Stop> {
        let mut failure = self.failure.take();
        loop {
            if let Some(error) = failure.take() {
                let view = MachineView {
                    library: &self.interpreter.library,
                    frames: &self.frames,
                    scope: &self.interpreter.scope,
                };
                let error = services.explain(error, &view);
                // Making an error may take long, and a loop that catches it burns little fuel.
                let passed = if error.is_catchable_at(meter.level()) {
                    meter.check_clock().err()
                } else {
                    None
                };
                self.evaluator(language, meter)
                    .raise(passed.unwrap_or(error))?;
            }
            let (exit, committed) = first.take().unwrap_or_else(|| {
                if self.interpreter.heap.is_due() {
                    self.collect(&meter.watchdog());
                }
                let mut evaluator = self.evaluator(language, meter);
                (evaluator.dispatch(services), evaluator.committed)
            });
            failure = match exit {
                Ok(Exit::Stop(Stop::Slice)) => match self.check_limits(meter) {
                    Ok(()) => return Ok(Stop::Slice),
                    Err(error) => Some(error),
                },
                Ok(Exit::Stop(stop)) => return Ok(stop),
                Ok(Exit::Quit(value)) => {
                    // While a module is being imported, it ends only that module.
                    self.evaluator(language, meter)
                        .unwind_until(|frame| frame.function.ordinal == 0);
                    if self.frames.len() == 1 {
                        return Ok(Stop::Done(value));
                    }
                    self.end_module(language, meter).err()
                }
                Ok(Exit::Define) => self.define(language, services, meter).err(),
                Err(error)
                    if error.code() == Code::LimitMemory
                        && !committed
                        && self.collect(&meter.watchdog()) =>
                {
                    None
                }
                Err(error) => Some(error),
            };
        }
    }

    fn check_limits(&mut self, meter: &mut Meter) -> Result<()> {
        match meter.next_slice() {
            Err(error) if error.code() == Code::LimitMemory && self.collect(&meter.watchdog()) => {
                meter.require(0)
            }
            checked => checked,
        }
    }

    /// Drops all that the computation can no longer reach, before it is stored.
    pub fn tidy(&mut self, watchdog: &Watchdog) -> Result<()> {
        self.stack.truncate(self.live_stack().len());
        self.collect(watchdog);
        watchdog.check()
    }

    /// Collects before a call with `args` that runs other machines, since those cannot do it for this one.
    pub fn make_room(&mut self, args: &[Value], meter: &Meter) {
        if self.interpreter.heap.is_crowded(meter) {
            self.collect_keeping(args, &meter.watchdog());
            self.interpreter.heap.room = meter.room();
        }
    }

    pub(super) fn collect(&mut self, watchdog: &Watchdog) -> bool {
        self.collect_keeping(&[], watchdog)
    }

    fn collect_keeping(&mut self, kept: &[Value], watchdog: &Watchdog) -> bool {
        let units = self
            .frames
            .iter()
            .map(|frame| frame.function.unit)
            .collect();
        self.interpreter.collect_with(
            self.stack.iter().chain(&self.published).chain(kept),
            units,
            watchdog,
        )
    }
}
