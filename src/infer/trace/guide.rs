//! Guides, which make the choices of an execution in place of its priors.

use foldhash::HashMap;

use super::{Choice, Site, Trace};

/// What a guide says about one choice.
pub(in crate::infer) enum Guidance {
    Take(f64),
    DrawFromPrior,
    /// The execution has left the guide's plan.
    Abandon,
}

/// Makes the choices of an execution.
pub(in crate::infer) trait Guide: Send {
    /// `index` counts the choices so far.
    fn decide(&mut self, index: usize, site: &Site) -> Guidance;

    /// Hears of the choice that its decision led to.
    fn chosen(&mut self, _choice: &Choice) {}
}

/// Draws every choice from its prior.
#[derive(Clone)]
pub(in crate::infer) struct FromPrior;

impl Guide for FromPrior {
    fn decide(&mut self, _: usize, _: &Site) -> Guidance {
        Guidance::DrawFromPrior
    }
}

/// Whether a revision keeps the values of the later choices, or their places within their priors.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::infer) enum Parameterisation {
    Centred,
    NonCentred,
}

/// Makes the choices of an old trace again, but for one.
#[derive(Clone)]
pub(in crate::infer) struct Revision<'t> {
    old: &'t [Choice],
    /// Made once the order of the choices differs from the old one.
    by_key: Option<HashMap<u64, &'t Choice>>,
    /// The key to change and its new coordinate. Without one, it is drawn from its prior.
    change: Option<(u64, Option<f64>)>,
    /// How the later choices are kept. With nothing, they are drawn afresh.
    later: Option<Parameterisation>,
    pub has_changed: bool,
    /// The old choice that the one in hand takes the place of.
    replaced: Option<&'t Choice>,
    /// The part of the acceptance ratio that the priors make up.
    pub log_ratio: f64,
}

impl<'t> Revision<'t> {
    /// Changes nothing.
    pub fn repeating(trace: &'t Trace) -> Self {
        Self {
            old: &trace.choices,
            by_key: None,
            change: None,
            later: Some(Parameterisation::Centred),
            has_changed: false,
            replaced: None,
            log_ratio: 0.0,
        }
    }

    pub fn changing(
        trace: &'t Trace,
        index: usize,
        coordinate: Option<f64>,
        later: Option<Parameterisation>,
    ) -> Self {
        Self {
            change: Some((trace.choices[index].site.key, coordinate)),
            later,
            ..Self::repeating(trace)
        }
    }

    fn old_choice(&mut self, index: usize, key: u64) -> Option<&'t Choice> {
        let old = self.old;
        old.get(index)
            .filter(|choice| choice.site.key == key)
            .or_else(|| {
                let keyed = || old.iter().map(|choice| (choice.site.key, choice)).collect();
                self.by_key.get_or_insert_with(keyed).get(&key).copied()
            })
    }
}

impl Guide for Revision<'_> {
    fn decide(&mut self, index: usize, site: &Site) -> Guidance {
        self.replaced = None;
        let Some(old) = self.old_choice(index, site.key) else {
            return Guidance::DrawFromPrior;
        };
        let is_rescaled = site.location != old.site.location || site.scale != old.site.scale;
        let coordinate = match (self.change, self.later) {
            (Some((key, coordinate)), _) if key == site.key => {
                self.has_changed = true;
                coordinate
            }
            _ if !self.has_changed => Some(old.coordinate),
            (_, Some(Parameterisation::NonCentred)) if is_rescaled => {
                self.log_ratio += (site.scale / old.site.scale).ln();
                Some(site.location + site.scale * old.standardised())
            }
            (_, Some(_)) => Some(old.coordinate),
            (_, None) => None,
        };
        let Some(coordinate) = coordinate else {
            return Guidance::DrawFromPrior;
        };
        self.replaced = Some(old);
        Guidance::Take(coordinate)
    }

    fn chosen(&mut self, choice: &Choice) {
        if let Some(old) = self.replaced {
            self.log_ratio += choice.log_prior - old.log_prior;
        }
    }
}
