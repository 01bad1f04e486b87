//! Lets one thread stop the job of another, for programs that must outlive a Ctrl-C.

use std::cell::RefCell;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use crate::Result;

thread_local! {
    static CURRENT: RefCell<Option<Stop>> = const { RefCell::new(None) };
}

/// A way to stop a job from another thread. The job then fails as [`Interrupted`](crate::ErrorKind::Interrupted).
///
/// ```
/// # let folder = tempfile::tempdir().unwrap();
/// # let output = folder.path().join("edges.onnx");
/// let job = || caffe2onnx::convert("examples/edges.prototxt", "examples/edges.caffemodel", &output, &Default::default());
/// let stop = caffe2onnx::Stop::default();
/// stop.request();
/// assert!(stop.govern(job).is_err() && !output.exists());
/// ```
#[derive(Clone, Debug, Default)]
pub struct Stop(Arc<State>);

#[derive(Debug, Default)]
struct State {
    is_requested: AtomicBool,
    /// How many hidden files, or halves of pairs, the job has in folders now.
    untidy: AtomicUsize,
}

impl Stop {
    /// Runs `job` on this thread, where it heeds [`Self::request`]. A batch's other threads do not.
    pub fn govern<T>(&self, job: impl FnOnce() -> T) -> T {
        struct Restore(Option<Stop>);
        impl Drop for Restore {
            fn drop(&mut self) {
                CURRENT.set(self.0.take());
            }
        }
        let _restore = Restore(CURRENT.replace(Some(self.clone())));
        job()
    }

    /// Asks the job to stop. It may compute for a while yet, but once this returns it has no hidden or partial file,
    /// and will put no file anywhere.
    pub fn request(&self) {
        self.0.is_requested.store(true, SeqCst);
        while self.0.untidy.load(SeqCst) > 0 {
            std::thread::sleep(Duration::from_millis(1));
        }
    }

    /// The one that governs this thread, or else one that nobody can request.
    pub(crate) fn current() -> Self {
        CURRENT.with_borrow(Clone::clone).unwrap_or_default()
    }

    /// Fails if the job is to stop.
    pub(crate) fn check(&self) -> Result<()> {
        ensure!(!self.0.is_requested.load(SeqCst), Interrupted: "the job was stopped");
        Ok(())
    }

    /// Makes [`Self::request`] wait until the result is dropped. Fails if it has come already.
    pub(super) fn postpone(self) -> Result<Postponed> {
        // Counted before the check, so that either the request sees the count or the check sees the request.
        self.0.untidy.fetch_add(1, SeqCst);
        let postponed = Postponed(self);
        postponed.0.check()?;
        Ok(postponed)
    }
}

pub(super) struct Postponed(Stop);

impl Drop for Postponed {
    fn drop(&mut self) {
        self.0.0.untidy.fetch_sub(1, SeqCst);
    }
}
