//! Rewrites the tree of a V1 or V0 `layers` block as that of a current `layer`. Fields keep their positions.

use std::collections::HashMap;

use super::text::{Field, TextError, Value};

/// Number, V1 name, V0 name and current name.
const TYPES: &[(u64, &str, &str, &str)] = &[
    (1, "ACCURACY", "accuracy", "Accuracy"),
    (2, "BNLL", "bnll", "BNLL"),
    (3, "CONCAT", "concat", "Concat"),
    (4, "CONVOLUTION", "conv", "Convolution"),
    (5, "DATA", "data", "Data"),
    (6, "DROPOUT", "dropout", "Dropout"),
    (7, "EUCLIDEAN_LOSS", "euclidean_loss", "EuclideanLoss"),
    (8, "FLATTEN", "flatten", "Flatten"),
    (9, "HDF5_DATA", "hdf5_data", "HDF5Data"),
    (10, "HDF5_OUTPUT", "hdf5_output", "HDF5Output"),
    (11, "IM2COL", "im2col", "Im2col"),
    (12, "IMAGE_DATA", "images", "ImageData"),
    (13, "INFOGAIN_LOSS", "infogain_loss", "InfogainLoss"),
    (14, "INNER_PRODUCT", "innerproduct", "InnerProduct"),
    (15, "LRN", "lrn", "LRN"),
    (16, "MULTINOMIAL_LOGISTIC_LOSS", "multinomial_logistic_loss", "MultinomialLogisticLoss"),
    (17, "POOLING", "pool", "Pooling"),
    (18, "RELU", "relu", "ReLU"),
    (19, "SIGMOID", "sigmoid", "Sigmoid"),
    (20, "SOFTMAX", "softmax", "Softmax"),
    (21, "SOFTMAX_LOSS", "softmax_loss", "SoftmaxWithLoss"),
    (22, "SPLIT", "split", "Split"),
    (23, "TANH", "tanh", "TanH"),
    (24, "WINDOW_DATA", "window_data", "WindowData"),
    (25, "ELTWISE", "", "Eltwise"),
    (26, "POWER", "", "Power"),
    (27, "SIGMOID_CROSS_ENTROPY_LOSS", "", "SigmoidCrossEntropyLoss"),
    (28, "HINGE_LOSS", "", "HingeLoss"),
    (29, "MEMORY_DATA", "", "MemoryData"),
    (30, "ARGMAX", "", "ArgMax"),
    (31, "THRESHOLD", "", "Threshold"),
    (32, "DUMMY_DATA", "", "DummyData"),
    (33, "SLICE", "", "Slice"),
    (34, "MVN", "", "MVN"),
    (35, "ABSVAL", "", "AbsVal"),
    (36, "SILENCE", "", "Silence"),
    (37, "CONTRASTIVE_LOSS", "", "ContrastiveLoss"),
    (38, "EXP", "", "Exp"),
    (39, "DECONVOLUTION", "", "Deconvolution"),
    (40, "CROP", "", "Crop"),
    (61, "RELU6", "", "ReLU6"),
];

/// For each type, the message that takes its V0 fields, and those fields.
const V0_FIELDS: &[(&str, &str, &[&str])] = &[
    (
        "Convolution",
        "convolution_param",
        &["num_output", "biasterm", "weight_filler", "bias_filler", "pad", "kernelsize", "group", "stride"],
    ),
    ("InnerProduct", "inner_product_param", &["num_output", "biasterm", "weight_filler", "bias_filler"]),
    ("Pooling", "pooling_param", &["pad", "kernelsize", "stride", "pool"]),
    ("Dropout", "dropout_param", &["dropout_ratio"]),
    ("LRN", "lrn_param", &["local_size", "alpha", "beta", "k"]),
    ("Concat", "concat_param", &["concat_dim"]),
    ("Data", "data_param", &["source", "batchsize", "scale", "meanfile", "cropsize"]),
    ("ImageData", "image_data_param", &["source", "batchsize", "scale", "meanfile", "cropsize"]),
];

const V0_RENAMED: &[(&str, &str)] = &[
    ("biasterm", "bias_term"),
    ("kernelsize", "kernel_size"),
    ("batchsize", "batch_size"),
    ("meanfile", "mean_file"),
    ("cropsize", "crop_size"),
];

/// Today's name for a type given by V1 number, V1 name or V0 name. An unknown one stays as it is.
pub fn current_type(old: &str) -> &str {
    let found = TYPES.iter().find(|(number, v1, v0, _)| old == *v1 || old == *v0 || old.parse() == Ok(*number));
    found.filter(|_| !old.is_empty()).map_or(old, |row| row.3)
}

/// Upgrades the layers of one net, in order.
#[derive(Default)]
pub struct Upgrader<'a> {
    /// V0 pads with a layer of its own: for each such top, that layer's bottom and `pad`.
    padded: HashMap<String, (Value<'a>, Option<Field<'a>>)>,
}

impl<'a> Upgrader<'a> {
    /// The upgraded fields, or `None` for a layer that is merged into the next.
    pub fn upgrade(&mut self, old: Vec<Field<'a>>) -> Result<Option<Vec<Field<'a>>>, TextError> {
        let mut fields = Vec::new();
        let mut shared_names = Vec::new();
        let mut is_v0 = false;
        for field in old {
            match (&*field.name, field.value) {
                ("layer", Value::Message(inner)) => {
                    fields.extend(inner);
                    is_v0 = true;
                }
                ("param", value @ Value::Text(_)) => shared_names.push(Field { name: "name".into(), value, ..field }),
                ("blob_share_mode", _) => {}
                (_, value) => fields.push(Field { value, ..field }),
            }
        }
        fields.extend(shared_names.into_iter().map(|name| block("param", name.offset, vec![name])));
        let mut kind = String::new();
        for field in fields.iter_mut().filter(|field| field.name == "type") {
            kind = current_type(&field.value.scalar().unwrap_or_default()).to_owned();
            field.value = Value::Text(kind.clone().into_bytes().into());
        }
        // C3D-v1.0's video layers keep their clip's sizes in a block that later forks gave a name of its own.
        if kind.starts_with("VIDEO_")
            && let Some(sizes) = fields.iter().find(|field| field.name == "image_data_param")
        {
            fields.push(Field { name: "video_data_param".into(), ..sizes.clone() });
        }
        if is_v0 { self.upgrade_v0(&kind, fields) } else { Ok(Some(fields)) }
    }

    fn upgrade_v0(&mut self, kind: &str, mut fields: Vec<Field<'a>>) -> Result<Option<Vec<Field<'a>>>, TextError> {
        let first = |name: &str| fields.iter().find(|field| field.name == name).cloned();
        let top = first("top").and_then(|top| top.value.scalar());
        if let ("padding", Some(bottom), Some(top)) = (kind, first("bottom"), &top) {
            self.padded.insert(top.clone(), (bottom.value, first("pad")));
            return Ok(None);
        }
        let mut pad = None;
        for bottom in fields.iter_mut().filter(|field| field.name == "bottom") {
            if let Some((source, amount)) = bottom.value.scalar().and_then(|name| self.padded.get(&name)) {
                if !matches!(kind, "Convolution" | "Pooling") {
                    let remedy = "remove the padding layer: Caffe allows it only before `conv` and `pool`";
                    return Err(TextError::new(bottom.offset, format!("a padding layer feeds a {kind} layer"), remedy));
                }
                (bottom.value, pad) = (source.clone(), amount.clone());
            }
        }
        if let Some(pad) = pad {
            fields.retain(|field| field.name != "pad");
            fields.push(pad);
        }
        if let Some(top) = top {
            self.padded.remove(&top);
        }

        if let Some((_, message, names)) = V0_FIELDS.iter().find(|row| row.0 == kind) {
            let mut moved: Vec<_> = fields.extract_if(.., |field| names.contains(&&*field.name)).collect();
            for field in &mut moved {
                if let Some(&(_, current)) = V0_RENAMED.iter().find(|(old, _)| *old == field.name) {
                    field.name = current.into();
                }
            }
            if let Some(first) = moved.first() {
                fields.push(block(message, first.offset, moved));
            }
        }
        Ok(Some(fields))
    }
}

fn block<'a>(name: &'a str, offset: usize, fields: Vec<Field<'a>>) -> Field<'a> {
    Field { name: name.into(), offset, value: Value::Message(fields) }
}
