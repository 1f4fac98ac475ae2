//! The bar that a long inference or search shows, if stderr is a terminal.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use indicatif::{ProgressBar, ProgressStyle};
use serde::{Deserialize, Serialize};

/// How far a job has come.
#[derive(Serialize, Deserialize)]
pub struct JobProgress {
    unit: String,
    done: usize,
    total: Option<usize>,
    is_last: bool,
}

impl From<crate::Report> for JobProgress {
    fn from(report: crate::Report) -> Self {
        Self {
            unit: report.unit.into(),
            done: report.done,
            total: report.total,
            is_last: report.is_last,
        }
    }
}

#[derive(Clone, Default)]
pub struct Bar(Arc<Mutex<Option<ProgressBar>>>);

impl Bar {
    fn lock(&self) -> MutexGuard<'_, Option<ProgressBar>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn show(&self, report: JobProgress) {
        let mut shown = self.lock();
        if report.is_last {
            if let Some(bar) = shown.take() {
                bar.finish_and_clear();
            }
            return;
        }
        let bar = shown.get_or_insert_with(|| {
            let template = if report.total.is_some() {
                "{bar:32} {pos}/{len} {msg}, {eta} left"
            } else {
                "{spinner} {pos} {msg}, {elapsed}"
            };
            let style = ProgressStyle::with_template(template)
                .unwrap_or_else(|_| ProgressStyle::default_bar());
            ProgressBar::new(report.total.unwrap_or(0) as u64)
                .with_style(style)
                .with_message(report.unit)
        });
        bar.set_position(report.done as u64);
    }

    /// Runs `write` with the bar out of its way.
    pub fn beneath<T>(&self, write: impl FnOnce() -> T) -> T {
        match &*self.lock() {
            Some(bar) => bar.suspend(write),
            None => write(),
        }
    }
}
