//! Runs a job so that Ctrl-C ends the call at once.
//!
//! Python handles signals only on its main thread, and only when asked. So the job gets a thread of its own, and the
//! caller waits in short turns.

use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::thread::Builder;
use std::time::Duration;

use caffe2onnx::{Result, Stop};
use pyo3::prelude::*;

use crate::errors::raise;

const TURN: Duration = Duration::from_millis(20);
/// What a main thread usually has.
const STACK_BYTES: usize = 8 << 20;

/// Runs `job` while other Python threads go on. It cannot be interrupted, so it must be short.
pub fn briefly<T: Send>(py: Python, job: impl FnOnce() -> Result<T> + Send) -> PyResult<T> {
    py.detach(job).map_err(raise)
}

/// After Ctrl-C the job is left to end by itself, since it may be waiting for a pipe. It then writes nothing.
pub fn interruptibly<T: Send + 'static>(py: Python, job: impl FnOnce() -> Result<T> + Send + 'static) -> PyResult<T> {
    let stop = Stop::default();
    let (sender, receiver) = channel();
    let thread = Builder::new().stack_size(STACK_BYTES).spawn(governed(job, stop.clone(), sender))?;
    let outcome = wait(py, &stop, receiver)?;
    outcome.unwrap_or_else(|| resume_panic(thread.join())).map_err(raise)
}

/// For a job that borrows, and so must be waited for. It has to heed the stop soon.
pub fn interruptibly_in_scope<T: Send>(py: Python, job: impl FnOnce() -> Result<T> + Send) -> PyResult<T> {
    let stop = Stop::default();
    let (sender, receiver) = channel();
    std::thread::scope(|scope| {
        let thread = Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, governed(job, stop.clone(), sender))?;
        let outcome = wait(py, &stop, receiver)?;
        outcome.unwrap_or_else(|| resume_panic(thread.join())).map_err(raise)
    })
}

fn governed<T: Send>(job: impl FnOnce() -> T + Send, stop: Stop, sender: Sender<T>) -> impl FnOnce() + Send {
    move || _ = sender.send(stop.govern(job))
}

/// `None` if the job has panicked.
fn wait<T: Send>(py: Python, stop: &Stop, mut receiver: Receiver<T>) -> PyResult<Option<T>> {
    loop {
        let receiver = &mut receiver;
        match py.detach(move || receiver.recv_timeout(TURN)) {
            Ok(outcome) => return Ok(Some(outcome)),
            Err(RecvTimeoutError::Disconnected) => return Ok(None),
            Err(RecvTimeoutError::Timeout) => {}
        }
        if let Err(interrupt) = py.check_signals() {
            py.detach(|| stop.request());
            return Err(interrupt);
        }
    }
}

fn resume_panic(joined: std::thread::Result<()>) -> ! {
    std::panic::resume_unwind(joined.err().unwrap_or_else(|| Box::new("the job ended without a result")))
}
