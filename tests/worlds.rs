//! Systems, forks, settlement, budgets and effects.

mod atomicity;
mod budgets;
mod effects;
mod external_systems;
mod laws;
mod line_merge;
mod merging;
mod model;
mod options;
mod partition;
mod pausing;
mod reads;
mod restarts;
mod sequences;
mod serial;
mod settlement;
mod systems;
mod threads;
