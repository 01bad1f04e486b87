//! Keeps a job from writing over what it reads, or over what it has just written.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use super::place::{Identity, canonical};
use crate::Result;

/// The files of a job. Paths are resolved as they are added, so a later change of folder does not matter.
#[derive(Clone, Debug, Default)]
pub struct Guard {
    input_paths: HashSet<PathBuf>,
    /// For hard links, and for inputs that have been moved since.
    input_files: HashSet<Identity>,
    output_paths: HashSet<PathBuf>,
}

impl Guard {
    pub fn reading(inputs: impl IntoIterator<Item = impl AsRef<Path>>) -> Self {
        let mut guard = Self::default();
        guard.reads(inputs);
        guard
    }

    pub fn reads(&mut self, inputs: impl IntoIterator<Item = impl AsRef<Path>>) {
        for input in inputs {
            let path = input.as_ref();
            match path.metadata() {
                Ok(metadata) if metadata.is_file() => self.input_files.extend(Identity::of(path, &metadata)),
                // Writing to a terminal or a socket takes nothing from what is read from it.
                Ok(_) => continue,
                Err(_) => {}
            }
            self.input_paths.insert(canonical(path));
        }
    }

    /// Adds an output. Fails if it is an input or an earlier output, under any name.
    pub fn writes(&mut self, output: &Path) -> Result<()> {
        let path = canonical(output);
        let metadata = path.metadata().ok().filter(|metadata| metadata.is_file());
        let file = metadata.and_then(|metadata| Identity::of(&path, &metadata));
        let cause = if self.input_paths.contains(&path) || file.is_some_and(|file| self.input_files.contains(&file)) {
            "the output would overwrite an input"
        } else if path != Path::new("/dev/null") && !self.output_paths.insert(path) {
            "another output uses this path too"
        } else {
            return Ok(());
        };
        Err(error!("{cause}").remedy("choose another output path").in_file(output))
    }
}
