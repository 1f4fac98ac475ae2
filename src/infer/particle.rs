//! A particle: an execution with a weight, which draws its own choices and stops at observations.

use super::model::Rejection;
use super::trace::TraceEnd;
use super::{Execution, Model};
use crate::error::{Error, Result};
use crate::interp::Stop;
use crate::limits::Meter;
use crate::runtime::{Context, Event, Mode, NumericFault, Output, Rest, Runtime};
use crate::value::{Record, Value};
use crate::worlds::Ticket;

#[derive(Clone)]
pub(super) enum ParticleStatus {
    Running,
    Done(Value),
    /// It rests at the observation that gave it weight zero.
    Impossible,
    /// It has failed in a way that only gives it weight zero.
    Rejected(Box<Rejection>),
    /// It has failed in a way that ends the inference.
    Failed(Error),
}

pub(super) struct Particle {
    pub status: ParticleStatus,
    /// Since the population was last resampled.
    pub log_weight: f64,
    pub ancestor: usize,
    /// It had open children at an observation. That fails the inference when it is next resampled or
    /// ends, so that an error of the model's own is the one reported.
    pub unforkable: Option<Error>,
    pub printed: Output,
    pub execution: Execution,
}

impl Particle {
    pub fn new(ancestor: usize, execution: Execution) -> Self {
        Self {
            status: ParticleStatus::Running,
            log_weight: 0.0,
            ancestor,
            unforkable: None,
            printed: Output::default(),
            execution,
        }
    }

    /// Whether it has yet to make this many observations.
    #[inline]
    pub fn is_behind(&self, observations: usize) -> bool {
        matches!(self.status, ParticleStatus::Running)
            && self.execution.state.observations < observations
    }

    /// Runs without waiting. Tells why it stopped, unless it has come to rest.
    #[inline]
    pub fn advance(
        &mut self,
        runtime: &Runtime,
        model: &Model,
        spare: &mut Option<Record>,
        meter: &mut Meter,
    ) -> Option<Stop<Rest>> {
        let mut cx = Context::new(
            runtime,
            &mut self.execution.world,
            &mut self.printed,
            Mode::Weighing,
        );
        std::mem::swap(&mut cx.spare, spare);
        let progress = self.execution.state.computation.advance(&mut cx, meter);
        *spare = cx.spare.take();
        let fault = cx.tally.fault;
        match progress {
            Ok(Stop::Done(rest)) => self.settle(Ok(rest), fault, model, meter),
            Ok(unfinished) => return Some(unfinished),
            Err(error) => self.settle(Err(error), fault, model, meter),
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
                &mut self.execution.world,
                &mut self.printed,
                Mode::Weighing,
            );
            let rest = self.execution.state.computation.drive(cx, meter).await;
            let fault = cx.tally.fault;
            self.settle(rest, fault, model, meter);
        }
    }

    #[inline(always)]
    fn settle(
        &mut self,
        rest: Result<Rest>,
        fault: Option<NumericFault>,
        model: &Model,
        meter: &mut Meter,
    ) {
        let settled = match rest {
            Ok(Rest::Event(Event::Weight(more))) => self.observe(more, model),
            Ok(Rest::Done(value)) => meter
                .admit_result(&value)
                .map(|()| self.status = ParticleStatus::Done(value)),
            Ok(Rest::Event(Event::Sample(posterior))) => {
                self.execution.choose_at_random(&posterior, meter)
            }
            Ok(Rest::Event(_)) => Err(Error::runtime("a particle answers this call itself")),
            Err(error) => Err(error),
        };
        if let Err(error) = settled {
            self.status = match model.reject(error, fault) {
                Ok(rejection) => ParticleStatus::Rejected(Box::new(rejection)),
                Err(error) => ParticleStatus::Failed(error),
            };
            self.log_weight = f64::NEG_INFINITY;
        }
    }

    #[inline(always)]
    fn observe(&mut self, more: f64, model: &Model) -> Result<()> {
        if let Err(error) = self.execution.require_no_children() {
            if model.drops_errors {
                return Err(error);
            }
            self.unforkable.get_or_insert(error);
        }
        self.log_weight += more;
        if !self.execution.observe(more)? {
            self.status = ParticleStatus::Impossible;
            self.log_weight = f64::NEG_INFINITY;
        }
        Ok(())
    }

    /// The error that ends the whole inference, if this particle has met one.
    #[inline]
    pub fn fatal_error(&self) -> Option<&Error> {
        match &self.status {
            ParticleStatus::Failed(error) => Some(error),
            _ => None,
        }
    }

    /// What it has ended with, if it has.
    pub fn outcome(&self, model: &Model) -> Option<TraceEnd> {
        match &self.status {
            ParticleStatus::Done(value) => {
                Some(TraceEnd::of(&self.execution, value.clone(), model))
            }
            _ => None,
        }
    }

    /// Ends this particle, and makes it a descendant of `source`.
    #[inline]
    pub fn become_copy_of(&mut self, source: &Self, ticket: Ticket) -> Result<()> {
        self.status.clone_from(&source.status);
        self.ancestor = source.ancestor;
        self.execution
            .state
            .origin
            .clone_from(&source.execution.state.origin);
        self.execution.state.observations = source.execution.state.observations;
        self.execution.state.log_likelihood = source.execution.state.log_likelihood;
        if let ParticleStatus::Running = source.status {
            self.execution
                .state
                .computation
                .copy_from(&source.execution.state.computation);
        }
        self.execution
            .world
            .exchange(&source.execution.world, ticket)
    }
}
