//! Many conversions at once.

mod discover;
mod job;

use rayon::prelude::*;

pub use self::discover::find_jobs;
pub use self::job::Job;
use super::inputs::option_files;
use crate::convert::Summary;
use crate::files::Guard;
use crate::{Error, Result, onnx};

/// Converts on `threads` threads, or one for each core if that is 0, and gives each job's result in order.
/// A job that fails does not stop the others. `on_done` hears of each as it ends.
///
/// ```
/// # let out = tempfile::tempdir().unwrap();
/// let jobs = caffe2onnx::find_jobs(&["examples"], out.path(), &Default::default())?;
/// let results = caffe2onnx::convert_all(&jobs, 0, |_, _| ())?;
/// assert!(results[0].is_ok() && out.path().join("edges.onnx").exists());
/// # Ok::<(), caffe2onnx::Error>(())
/// ```
pub fn convert_all(
    jobs: &[Job],
    threads: usize,
    on_done: impl Fn(&Job, &Result<Summary>) + Sync,
) -> Result<Vec<Result<Summary>>> {
    let clashes = clashes(jobs, &mut Guard::default());
    convert_unless_clashing(jobs, clashes, threads, on_done)
}

/// [`convert_all`], with the [`clashes`] of the jobs found already.
pub(crate) fn convert_unless_clashing(
    jobs: &[Job],
    clashes: Vec<Option<Error>>,
    threads: usize,
    on_done: impl Fn(&Job, &Result<Summary>) + Sync,
) -> Result<Vec<Result<Summary>>> {
    let pool = rayon::ThreadPoolBuilder::new().num_threads(threads.min(jobs.len())).build();
    let pool = pool.map_err(|error| error!("cannot start threads: {error}"))?;
    let run = |(job, clash): (&Job, Option<Error>)| {
        let result = clash.map_or_else(|| job.run(), Err);
        on_done(job, &result);
        result
    };
    Ok(pool.install(|| jobs.par_iter().zip(clashes).with_max_len(1).map(run).collect()))
}

/// Adds the files of all jobs to `guard`. Gives each job the error, if it would write a file that any job reads, or
/// that an earlier one writes.
pub(crate) fn clashes(jobs: &[Job], guard: &mut Guard) -> Vec<Option<Error>> {
    for job in jobs {
        guard.reads(job.prototxt.iter().chain([&job.caffemodel]));
    }
    // Neighbours mostly have the same options, whose graphs need not be read again.
    for alike in jobs.chunk_by(|a, b| a.options.files().eq(b.options.files())) {
        guard.reads(option_files(&alike[0].options));
    }
    let mut clashes = Vec::new();
    for job in jobs {
        let outputs = match job.prototxt {
            Ok(_) => guard.writes(&job.output).and_then(|()| guard.writes(&onnx::data_path(&job.output))),
            Err(_) => Ok(()),
        };
        let remedy = format!("give the job for {} an output of its own in a --manifest", job.caffemodel.display());
        clashes.push(outputs.err().map(|error| error.with_remedy(remedy)));
    }
    clashes
}
