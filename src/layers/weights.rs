//! Hands a layer its weights, in Caffe's order, each checked against the shape that the layer needs.

use std::cell::RefCell;
use std::path::Path;

use rustc_hash::FxHashMap;

use super::Layer;
use crate::Result;
use crate::caffe::proto::{DeeplabLayerFields, FillerParameter};
use crate::caffe::text::{Parameter, bind};
use crate::caffe::weights::{Blob, Weights, same_layout};
use crate::caffe::{element_count, filler};
use crate::files::Data;
use crate::graph::{Tensor, ValueId, Var};
use crate::words::{count, did_you_mean, list};

/// The constants of parameters that layers share by name.
pub type Shared = RefCell<FxHashMap<String, ValueId>>;

/// The blobs that there are for one layer.
pub struct Supply<'a> {
    /// By index. One that the user supplies may leave gaps before it.
    pub blobs: &'a [Option<Blob>],
    /// Whether the caffemodel has the layer.
    pub is_stored: bool,
    /// `None` if only shapes are wanted, for which zeros will do.
    pub file: Option<&'a Weights>,
    pub shared: &'a Shared,
    /// What the layer has asked for so far.
    pub taken: RefCell<Vec<Blob>>,
}

impl<'g> Layer<'g> {
    pub fn blob_count(&self) -> usize {
        self.supply.blobs.len()
    }

    pub fn wants_only_shapes(&self) -> bool {
        self.supply.file.is_none()
    }

    fn file_name(&self) -> std::path::Display<'_> {
        self.supply.file.map_or(Path::new("the weights"), Weights::path).display()
    }

    /// The values of the next blob, which the graph calls `role`.
    pub fn blob(&self, role: &str, dims: &[i64], filler: Option<&FillerParameter>) -> Result<Data> {
        let index = self.supply.taken.borrow().len();
        let count =
            element_count(dims).ok_or_else(|| error!("its {role}, {}, is larger than a blob can be", list(dims)))?;
        let found = match self.supply.blobs.get(index) {
            Some(Some(blob)) => Ok(self.checked(blob, index, role, dims)?),
            _ => self.filled(index, role, dims, filler),
        };
        self.supply.taken.borrow_mut().push(match &found {
            Ok(data) => Blob::new(dims.to_vec(), data.clone()),
            Err(_) => Blob::missing(dims.to_vec()),
        });
        if found.is_err() && self.wants_only_shapes() {
            return Ok(Data::filled(0.0, count as u64));
        }
        found
    }

    /// The next blob as a constant.
    pub fn weight(&self, role: &str, dims: &[i64], filler: Option<&FillerParameter>) -> Result<Var<'g>> {
        let index = self.supply.taken.borrow().len();
        let data = self.blob(role, dims, filler)?;
        let Some(name) = self.proto.param.get(index).map(|spec| spec.name()).filter(|name| !name.is_empty()) else {
            return Ok(self.learned(role, dims, data));
        };
        let mut shared = self.supply.shared.borrow_mut();
        let weight = self.g.var(*shared.entry(name.to_owned()).or_insert_with(|| self.learned(role, dims, data).id));
        Ok(weight.reshape(&dims.iter().map(Into::into).collect::<Vec<_>>()))
    }

    /// A constant that is made from weights.
    pub fn learned(&self, role: &str, dims: &[i64], data: Data) -> Var<'g> {
        self.g.named_constant(role, Tensor::weight(dims.to_vec(), data))
    }

    /// The next blob as a bias of `size` values, if the layer has one.
    pub fn bias(&self, is_present: bool, size: i64, filler: Option<&FillerParameter>) -> Result<Option<Var<'g>>> {
        is_present.then(|| self.weight("bias", &[size], filler)).transpose()
    }

    fn checked(&self, blob: &Blob, index: usize, role: &str, dims: &[i64]) -> Result<Data> {
        let which = || format!("blob {index} ({role})");
        blob.check().map_err(|error| error.context(format_args!("{} in {}", which(), self.file_name())))?;
        let same_count = element_count(&blob.dims) == element_count(dims);
        let may_differ = self.proto.param.get(index).is_some_and(|spec| spec.share_mode == Some(1));
        if same_layout(&blob.dims, dims) || (same_count && (may_differ || !self.has_strict_dim())) {
            return Ok(blob.data.clone());
        }
        let remedy = if same_count {
            "the counts agree, so check the order of the axes: an array may need transposing"
        } else {
            "use the prototxt and the input size that these weights were trained with"
        };
        Err(error!("its {} must be {}, but the weights have {}", which(), list(dims), list(&blob.dims)).remedy(remedy))
    }

    /// Without it, DeepLab v1 takes a stored blob of any shape that has the right count.
    fn has_strict_dim(&self) -> bool {
        let written = self.itself().definition.own_field("strict_dim");
        bind::<DeeplabLayerFields>("layer", written, &mut Vec::new()).strict_dim()
    }

    fn filled(&self, index: usize, role: &str, dims: &[i64], filler: Option<&FillerParameter>) -> Result<Data> {
        let name = self.proto.name();
        let file = self.file_name();
        let supply_it = || format!("supply the blob with --set-weight {name}:{index}=FILE.npy");
        if self.supply.file.is_some_and(|file| file.source.len() == 0) && self.blob_count() == 0 {
            return Err(error!("it needs weights, but {file} is empty").remedy("download or copy the file again"));
        }
        if self.supply.is_stored {
            return Err(error!(
                "it needs blob {index} ({role}), but {file} has {} for it",
                count(self.blob_count(), "blob")
            )
            .remedy(format!("use the prototxt that these weights were trained with, or {}", supply_it())));
        }
        // Whoever sets a layer's weights by hand, as pycaffe scripts did, counts on Caffe's bias of zero.
        let zero = FillerParameter { value: Some(0.0), ..FillerParameter::default() };
        let filler = filler.or((role == "bias" && self.blob_count() > 0).then_some(&zero));
        let spelt_out = filler.filter(|filler| filler.r#type.is_some() || filler.value.is_some());
        let spelt_out = spelt_out.filter(|_| self.knows_its_fillers());
        let Some((filler, data)) = spelt_out.and_then(|filler| Some((filler, filler::fill(filler, dims)?))) else {
            let near = did_you_mean(name, self.supply.file.into_iter().flat_map(Weights::names));
            return Err(error!("{file} has no weights for it")
                .remedy(format!("{near}Give the layer the name that it was trained under, or {}", supply_it())));
        };
        self.note(format!("its {role} is not in the weights file, so it comes from the {} filler", filler.r#type()));
        Ok(data)
    }

    /// Whether its fillers have only BVLC's fields. A fork's may change the values.
    pub fn knows_its_fillers(&self) -> bool {
        let fields = self.itself().definition.own_fields.iter().flat_map(|block| block.value.fields());
        let mut fillers = fields.filter(|field| field.name.ends_with("filler"));
        fillers.all(|filler| filler.value.fields().iter().all(|field| FillerParameter::SCHEMA.has(&field.name)))
    }

    /// Fails if blobs are left over: the layer that was trained was then another than the one we built.
    pub fn check_all_taken(&self) -> Result<()> {
        let taken = self.supply.taken.borrow().len();
        let given = self.blob_count();
        if taken < given {
            return Err(error!("it has {}, but the weights have {given} for it", count(taken, "blob"))
                .remedy("use the prototxt that these weights were trained with; a fork's layer needs --layer"));
        }
        Ok(())
    }
}
