//! Inference, against answers that are worked out here.

mod accuracy;
mod calibration;
mod diagnostics;
mod distributions;
mod exact;
mod fitting;
mod lockstep;
mod models;
mod particles;
mod posteriors;
mod replicas;
mod resources;
