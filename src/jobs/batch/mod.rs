//! Many conversions at once.

mod discover;

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use rayon::prelude::*;

pub use self::discover::find_jobs;
use crate::convert::{Options, Summary};
use crate::{Error, Result, onnx};

/// One conversion of a batch.
#[derive(Clone, Debug)]
pub struct Job {
    /// An error here, as for a folder with two deploy files, becomes the job's result.
    pub prototxt: Result<PathBuf>,
    /// The weights.
    pub caffemodel: PathBuf,
    /// Its folder is created if need be.
    pub output: PathBuf,
    /// The options of this job.
    pub options: Options,
}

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
    let pool = rayon::ThreadPoolBuilder::new().num_threads(threads.min(jobs.len())).build();
    let pool = pool.map_err(|error| error!("cannot start threads: {error}"))?;
    let run = |(job, clash): (&Job, Option<Error>)| {
        let result = clash.map_or_else(|| job.run(), Err);
        on_done(job, &result);
        result
    };
    Ok(pool.install(|| jobs.par_iter().zip(clashes(jobs)).with_max_len(1).map(run).collect()))
}

impl Job {
    fn run(&self) -> Result<Summary> {
        let model = crate::convert::Model::open(self.prototxt.as_ref().map_err(Error::clone)?, Some(&self.caffemodel))?;
        if let Some(folder) = self.output.parent() {
            std::fs::create_dir_all(folder)
                .map_err(|error| error!("cannot create the folder: {error}").in_file(folder))?;
        }
        super::convert::write(&model, &self.output, &crate::convert::roles::narrowed(&model.definition, &self.options))
    }
}

/// For each job, the error if it would write what another job writes first, or reads.
fn clashes(jobs: &[Job]) -> Vec<Option<Error>> {
    let mut users: HashMap<PathBuf, &Job> = HashMap::new();
    for job in jobs {
        let inputs = job.prototxt.iter().map(PathBuf::as_path).chain([&*job.caffemodel]).chain(job.options.files());
        users.extend(inputs.map(|path| (resolved(path), job)));
    }
    let mut clashes = vec![None; jobs.len()];
    for (job, clash) in jobs.iter().zip(&mut clashes).filter(|(job, _)| job.prototxt.is_ok()) {
        let paths = [resolved(&job.output), resolved(&onnx::data_path(&job.output))];
        match paths.iter().find_map(|path| users.get(path)) {
            Some(other) => {
                let error = error!("the job for {} uses this path too", other.caffemodel.display());
                *clash = Some(error.remedy("give each job an output of its own in a --manifest").in_file(&job.output));
            }
            None => users.extend(paths.map(|path| (path, job))),
        }
    }
    clashes
}

/// One spelling for all the ways to name a file, which need not exist yet.
fn resolved(path: &Path) -> PathBuf {
    let path = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
    let real = path.canonicalize().unwrap_or_else(|_| match (path.parent(), path.file_name()) {
        (Some(folder), Some(name)) => resolved(folder).join(name),
        (Some(folder), None) => resolved(folder).parent().map_or_else(|| path.clone(), Path::to_owned),
        _ => path.clone(),
    });
    // Their usual file systems ignore case.
    if cfg!(any(windows, target_os = "macos")) { real.to_string_lossy().to_lowercase().into() } else { real }
}
