//! Inference, against answers that are worked out here.

#[path = "../common/mod.rs"]
mod common;

mod accuracy;
mod distributions;
mod exact;
mod lockstep;
mod models;
mod particles;
mod posteriors;
mod replicas;
mod resources;
