//! One execution of a model in a world of its own.

use super::job::{Removal, add_weight};
use super::{Job, Model};
use crate::runtime::{Computation, Context, Event, Mode, Output, Progress, Rest, Runtime};
use crate::value::{Error, Meter, Record, Result, Value};
use crate::worlds::{Lease, Ticket};

/// A world and the computation in it, which are forked together.
pub(super) struct Path {
    pub world: Lease,
    pub computation: Computation,
    /// How many observations it has survived.
    pub observations: usize,
}

/// Where a path that is being traced has stopped.
pub(super) enum Step {
    /// At a choice, which it must be given.
    Choice(Record),
    Done(Value),
    Removed(Removal),
}

impl Path {
    pub fn begin(job: &mut Job, model: &Model) -> Result<Self> {
        let computation = Computation::calling(&model.function, &model.closures);
        Ok(Self {
            world: job.scope.fork(None)?,
            computation,
            observations: 0,
        })
    }

    pub fn fork(&self, job: &mut Job) -> Result<Self> {
        let world = job
            .scope
            .fork(Some(&self.world))
            .map_err(|error| self.located(error))?;
        Ok(Self {
            world,
            computation: self.computation.clone(),
            observations: self.observations,
        })
    }

    /// An error about the call that the path rests at.
    pub fn located(&self, error: Error) -> Error {
        self.computation
            .location()
            .into_iter()
            .fold(error, Error::at)
            .leaving(|| "a particle".into())
    }

    #[inline]
    fn require_no_children(&self) -> Result<()> {
        self.world
            .require_no_children("forked by inference")
            .map_err(|error| self.located(error))
    }

    /// Runs to the next choice or to the end, and adds what it observes to `log_weight`.
    pub async fn step(
        &mut self,
        job: &mut Job<'_>,
        model: &Model,
        log_weight: &mut f64,
    ) -> Result<Step> {
        match self.run_to_choice(job, log_weight).await {
            Err(error) if model.drops(&error) => Ok(Step::Removed(Removal::Dropped(error))),
            stepped => stepped.map_err(|error| error.leaving(|| "a particle".into())),
        }
    }

    async fn run_to_choice(&mut self, job: &mut Job<'_>, log_weight: &mut f64) -> Result<Step> {
        loop {
            let cx = &mut Context::new(job.runtime, &mut self.world, job.output, Mode::Tracing);
            match self.computation.drive(cx, &mut job.meter).await? {
                Rest::Done(value) => {
                    return job.meter.admit_result(&value).map(|()| Step::Done(value));
                }
                Rest::Event(Event::Sample(distribution)) => {
                    return self
                        .require_no_children()
                        .map(|()| Step::Choice(distribution));
                }
                Rest::Event(Event::Weight(more)) => {
                    self.require_no_children()?;
                    *log_weight =
                        add_weight(*log_weight, more).map_err(|error| self.located(error))?;
                    if *log_weight == f64::NEG_INFINITY {
                        return Ok(Step::Removed(Removal::At(self.computation.location())));
                    }
                    self.observations += 1;
                    self.computation.answer(Ok(Value::Unit));
                }
                Rest::Event(Event::Savepoint { payload, .. }) => {
                    self.computation.answer(Ok(payload))
                }
            }
        }
    }
}

#[derive(Clone)]
pub(super) enum State {
    Running,
    Done(Value),
    /// It rests at the observation that gave it weight zero.
    Impossible,
    Failed(Error),
}

/// A path in a population. It draws its own choices, and stops at observations.
pub(super) struct Particle {
    pub state: State,
    /// Since the population was last resampled.
    pub log_weight: f64,
    /// Since the beginning, along its own line of descent.
    pub score: f64,
    pub ancestor: usize,
    /// It had open children at an observation. That fails the inference when it is next resampled or
    /// ends, so that an error of the model's own is the one reported.
    pub unforkable: Option<Error>,
    pub printed: Output,
    pub path: Path,
}

impl Particle {
    pub fn new(ancestor: usize, path: Path) -> Self {
        let (state, printed) = (State::Running, Output::default());
        Self {
            state,
            log_weight: 0.0,
            score: 0.0,
            ancestor,
            unforkable: None,
            printed,
            path,
        }
    }

    /// Whether it has yet to make this many observations.
    #[inline]
    pub fn is_behind(&self, observations: usize) -> bool {
        matches!(self.state, State::Running) && self.path.observations < observations
    }

    /// Runs without waiting. Tells why it stopped, unless it has made an observation or ended.
    #[inline]
    pub fn advance(
        &mut self,
        runtime: &Runtime,
        model: &Model,
        spare: &mut Option<Record>,
        meter: &mut Meter,
    ) -> Option<Progress> {
        let mut cx = Context::new(
            runtime,
            &mut self.path.world,
            &mut self.printed,
            Mode::Weighing,
        );
        std::mem::swap(&mut cx.spare, spare);
        let progress = self.path.computation.advance(&mut cx, meter);
        *spare = cx.spare.take();
        match progress {
            Ok(Progress::Rest(rest)) => self.settle(Ok(rest), model, meter),
            Ok(unfinished) => return Some(unfinished),
            Err(error) => self.settle(Err(error), model, meter),
        }
        None
    }

    /// Runs until it has made this many observations, waiting where it must.
    pub async fn catch_up(
        &mut self,
        observations: usize,
        runtime: &Runtime,
        model: &Model,
        meter: &mut Meter,
    ) {
        while self.is_behind(observations) {
            let cx = &mut Context::new(
                runtime,
                &mut self.path.world,
                &mut self.printed,
                Mode::Weighing,
            );
            let rest = self.path.computation.drive(cx, meter).await;
            self.settle(rest, model, meter);
        }
    }

    #[inline(always)]
    fn settle(&mut self, rest: Result<Rest>, model: &Model, meter: &Meter) {
        let settled = match rest {
            Ok(Rest::Event(Event::Weight(more))) => self.observe(more, model),
            Ok(Rest::Done(value)) => meter
                .admit_result(&value)
                .map(|()| self.state = State::Done(value)),
            Ok(Rest::Event(_)) => Err(Error::runtime("a particle answers this call itself")),
            Err(error) => Err(error),
        };
        if let Err(error) = settled {
            (self.state, self.log_weight) = (State::Failed(error), f64::NEG_INFINITY);
        }
    }

    #[inline(always)]
    fn observe(&mut self, more: f64, model: &Model) -> Result<()> {
        match self.path.require_no_children() {
            Err(error) if model.drops_errors => return Err(error),
            Err(error) => drop(self.unforkable.get_or_insert(error)),
            Ok(()) => {}
        }
        self.log_weight =
            add_weight(self.log_weight, more).map_err(|error| self.path.located(error))?;
        if self.log_weight == f64::NEG_INFINITY {
            self.state = State::Impossible;
        } else {
            (self.score, self.path.observations) = (self.score + more, self.path.observations + 1);
            self.path.computation.answer(Ok(Value::Unit));
        }
        Ok(())
    }

    /// The error that ends the whole inference, if this particle has met one.
    #[inline]
    pub fn fatal_error(&self, model: &Model) -> Option<&Error> {
        if let State::Failed(error) = &self.state {
            Some(error).filter(|error| !model.drops(error))
        } else {
            None
        }
    }

    /// Ends this particle, and makes it a descendant of `source`.
    #[inline]
    pub fn become_copy_of(&mut self, source: &Self, ticket: Ticket) -> Result<()> {
        self.state.clone_from(&source.state);
        (self.score, self.path.observations, self.ancestor) =
            (source.score, source.path.observations, source.ancestor);
        if let State::Running = source.state {
            self.path.computation.copy_from(&source.path.computation);
        }
        self.path.world.exchange(&source.path.world, ticket)
    }
}
