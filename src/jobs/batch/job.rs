//! One conversion of a batch.

use std::path::PathBuf;

use crate::convert::{Model, Options, Summary};
use crate::files::Guard;
use crate::{Error, Result};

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

impl Job {
    pub(super) fn run(&self) -> Result<Summary> {
        let model = Model::open(self.prototxt.as_ref().map_err(Error::clone)?, Some(&self.caffemodel))?;
        if let Some(folder) = self.output.parent() {
            std::fs::create_dir_all(folder)
                .map_err(|error| error!("cannot create the folder: {error}").caused_by(error).in_file(folder))?;
        }
        let options = crate::convert::roles::narrowed(&model.definition, &self.options);
        // The batch's own guard has passed this job's outputs.
        crate::jobs::convert::write(&model, &self.output, &options, Guard::default())
    }
}
