//! Gives a graph's inputs and outputs other names.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::proto::StringStringEntryProto;
use super::{Graph, ValueId};
use crate::Result;
use crate::words::unknown_name;

/// In the metadata of our own files: a JSON object with the earlier name of each input and output that has another.
const EARLIER_NAMES: &str = "caffe2onnx.renamed";

impl Graph {
    /// Applies all pairs of (old, new) at once, so two names can swap. An inner tensor gives its name up.
    pub fn rename_ends(&mut self, pairs: &[(String, String)]) -> Result<()> {
        if pairs.is_empty() {
            return Ok(());
        }
        let new_names = self.new_names(pairs).map_err(|error| error.context("--rename"))?;
        let mut owners = FxHashMap::default();
        for id in self.ends() {
            let name = new_names.get(&id).unwrap_or(&self.values[id].name);
            if *owners.entry(name.clone()).or_insert(id) != id {
                return Err(error!(Usage: "--rename would leave two inputs or outputs called \"{name}\"")
                    .remedy("choose another name, or rename the other one too"));
            }
        }

        let mut earlier = self.earlier_names();
        let mut renamed = BTreeMap::new();
        for (&id, new) in &new_names {
            let old = std::mem::replace(&mut self.values[id].name, new.clone());
            renamed.insert(new.clone(), earlier.remove(&old).unwrap_or(old));
        }
        earlier.extend(renamed);
        if self.header.producer_name() == env!("CARGO_PKG_NAME") {
            self.set_metadata(EARLIER_NAMES, serde_json::json!(earlier).to_string());
        }

        let mut defined = Vec::new();
        self.body.walk(&mut |body| defined.extend(body.defined()));
        for id in defined {
            if owners.get(&self.values[id].name).is_some_and(|&owner| owner != id) {
                self.values[id].is_named = false;
            }
        }
        self.settle();
        Ok(())
    }

    /// Undoes every renaming that the metadata records.
    pub fn restore_names(&mut self) -> Result<()> {
        let mut earlier = self.earlier_names();
        let pairs: Vec<_> = self.ends().filter_map(|id| earlier.remove_entry(&self.values[id].name)).collect();
        self.rename_ends(&pairs)
    }

    /// Sets one of the model's `metadata_props`.
    pub fn set_metadata(&mut self, key: &str, value: String) {
        self.header.metadata_props.retain(|entry| entry.key() != key);
        self.header.metadata_props.push(StringStringEntryProto { key: Some(key.to_owned()), value: Some(value) });
    }

    fn ends(&self) -> impl Iterator<Item = ValueId> {
        self.body.inputs.iter().chain(&self.body.outputs).copied()
    }

    fn earlier_names(&self) -> BTreeMap<String, String> {
        let entry = self.header.metadata_props.iter().find(|entry| entry.key() == EARLIER_NAMES);
        entry.and_then(|entry| serde_json::from_str(entry.value()).ok()).unwrap_or_default()
    }

    fn new_names(&self, pairs: &[(String, String)]) -> Result<FxHashMap<ValueId, String>> {
        let ids: FxHashMap<&str, ValueId> = self.ends().map(|id| (self.values[id].name.as_str(), id)).collect();
        let mut new_names = FxHashMap::default();
        for (old, new) in pairs {
            let Some(&id) = ids.get(old.as_str()) else {
                return Err(unknown_name("input or output", old, self.ends().map(|id| self.values[id].name.as_str())));
            };
            ensure!(!new.is_empty(), Usage: "the new name of \"{old}\" is empty");
            let other = new_names.insert(id, new.clone());
            ensure!(other.is_none_or(|other| other == *new), Usage: "\"{old}\" is given two different names");
        }
        Ok(new_names)
    }
}
