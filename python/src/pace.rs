//! Spares short forward passes the thread that makes a call interruptible, which would take as long as they do.

use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use caffe2onnx::{Blobs, Result};
use pyo3::prelude::*;

use crate::waiting::{briefly, interruptibly};

/// Ctrl-C can wait this long unnoticed.
const SHORT: Duration = Duration::from_millis(50);

/// How long a net's last pass took.
#[derive(Default)]
pub struct Pace(Mutex<Option<(Load, Duration)>>);

/// What a pass's time depends on.
pub struct Load {
    /// Of the inputs and the results.
    names: Vec<String>,
    input_values: usize,
}

impl Load {
    pub fn of(inputs: &Blobs, blobs: &[String]) -> Self {
        let names = inputs.iter().map(|(name, _)| name).chain(blobs).cloned().collect();
        Self { names, input_values: inputs.iter().map(|(_, array)| array.len()).sum() }
    }
}

impl Pace {
    pub fn run<T: Send + 'static>(
        &self,
        py: Python,
        load: Load,
        pass: impl FnOnce() -> Result<T> + Send + 'static,
    ) -> PyResult<T> {
        let is_short = self.take().is_some_and(|(last, took)| {
            let growth = load.input_values as f64 / last.input_values.max(1) as f64;
            last.names == load.names && took.as_secs_f64() * growth.max(1.0) < SHORT.as_secs_f64()
        });
        let start = Instant::now();
        let results = if is_short { briefly(py, pass)? } else { interruptibly(py, pass)? };
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) = Some((load, start.elapsed()));
        Ok(results)
    }

    /// After a change of weights, the next pass has to prepare them.
    pub fn forget(&self) {
        self.take();
    }

    fn take(&self) -> Option<(Load, Duration)> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).take()
    }
}
