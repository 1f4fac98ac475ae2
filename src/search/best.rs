//! The search over a program's runs. Each attempt has a fork of its own, and is copied where the
//! program branches.
//!
//! Attempts advance in rounds, one step each, and a strategy decides only between rounds. So the
//! result depends neither on threads nor on the order in which calls finish.

mod adaptive;
mod attempts;
mod beam;
mod step;

pub use step::{BRANCH_SITE, Contestant, SCORE_SITE};

use crate::error::Result;
use crate::limits::Meter;
use crate::runtime::Context;
use crate::value::Value;
use crate::worlds::ForkGroup;
use attempts::Attempts;

/// How the attempts to go on with are chosen.
#[derive(Clone, Copy)]
pub enum Strategy {
    Beam,
    Adaptive,
}

/// The options of a search over a program's runs.
pub struct BestOf {
    pub width: usize,
    pub concurrency: usize,
    pub strategy: Strategy,
    /// How many branches are kept at one depth. Each strategy has its own default.
    pub keep: Option<usize>,
    pub max_steps: Option<usize>,
}

impl BestOf {
    /// Runs `program` in the members of `group`, and leaves the winner as a child of the selected world.
    pub async fn run(
        &self,
        program: &Contestant,
        group: ForkGroup,
        cx: &mut Context<'_>,
        meter: &mut Meter,
    ) -> Result<Value> {
        let mut attempts = Attempts::new(
            cx.runtime,
            cx.output,
            meter,
            program,
            group,
            self.concurrency,
        );
        match self.strategy {
            Strategy::Beam => {
                beam::search(&mut attempts, self).await?;
                attempts.warn_of_unpaid();
            }
            Strategy::Adaptive => adaptive::search(&mut attempts, self).await?,
        }
        attempts.finish(cx.world)
    }
}
