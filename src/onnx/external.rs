//! Reads weights from the files beside the model.

use std::collections::HashMap;
use std::io;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use crate::Result;
use crate::files::place::{folder_of, target_of};
use crate::files::{Data, Source};
use crate::graph::proto::TensorProto;

/// The data files of a model that is being read.
pub(super) struct DataFiles {
    /// That of its path, then that of the file itself, which differ for a symbolic link.
    folders: [PathBuf; 2],
    pub open: HashMap<String, Arc<Source>>,
}

impl DataFiles {
    pub fn beside(model: &Path) -> Self {
        let folders = [folder_of(model).to_owned(), folder_of(&target_of(model)).to_owned()];
        Self { folders, open: HashMap::new() }
    }

    /// The bytes of an external tensor, which takes `size` if that is known.
    pub fn data(&mut self, tensor: &TensorProto, size: Option<u64>) -> Result<Data> {
        let entry = |key| tensor.external_data.iter().rfind(|entry| entry.key() == key).map(|entry| entry.value());
        let number = |key| {
            entry(key).map(|text| text.parse().map_err(|_| error!("its external {key} is \"{text}\""))).transpose()
        };
        let location = entry("location").unwrap_or_default();
        if !self.open.contains_key(location) {
            self.open.insert(location.to_owned(), Source::open(&self.resolve(location)?)?);
        }
        let source = &self.open[location];
        let start: u64 = number("offset")?.unwrap_or(0);
        let len = number("length")?.or(size).unwrap_or(source.len().saturating_sub(start));
        match start.checked_add(len).filter(|&end| end <= source.len()) {
            Some(end) => Ok(Data::from_file(source, start..end)),
            None => Err(error!("its external data runs past the end of \"{location}\", which is truncated")
                .remedy("copy the data file again")),
        }
    }

    fn resolve(&self, location: &str) -> Result<PathBuf> {
        let outside = || {
            error!("its external data, \"{location}\", lies outside the model's folder")
                .remedy("put the data file itself, not a link to it, beside the model, under a relative name")
        };
        let is_inside = |part| matches!(part, Component::Normal(_) | Component::CurDir);
        if location.is_empty() || !Path::new(location).components().all(is_inside) {
            return Err(outside());
        }
        let mut found = self.folders.iter().filter_map(|folder| folder.join(location).canonicalize().ok());
        let Some(path) = found.find(|path| path.is_file()) else {
            let missing = error!("its data file \"{location}\" is missing").caused_by(io::ErrorKind::NotFound.into());
            return Err(missing.remedy("put it beside the model"));
        };
        let holds_it = |folder: &PathBuf| folder.canonicalize().is_ok_and(|folder| path.starts_with(folder));
        if self.folders.iter().any(holds_it) { Ok(path) } else { Err(outside()) }
    }
}
