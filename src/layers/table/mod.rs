//! The table of variants, which each family contributes its rows to. It drives conversion, `caffe2onnx layers`,
//! the docs and "did you mean".

mod dialect;
pub mod variant;

use std::borrow::Cow;
use std::sync::LazyLock;

use rustc_hash::FxHashMap;

pub use self::dialect::Dialect;
use self::variant::Variant;
use super::{
    backbone, detection, flow, normalization, pose, rcnn, recognition, resize, scripted, segmentation, sequence, stock,
    training, vendor, volume,
};
use crate::caffe::LayerDefinition;
use crate::caffe::proto::LayerParameter;
use crate::caffe::text::{BadField, Complaint, Field, Parameter, is_harmless};
use crate::words::join;

/// Each family's title and rows. Among the rows of one type, the commonest comes first.
static FAMILIES: &[(&str, &[Variant])] = &[
    ("BVLC Caffe", stock::VARIANTS),
    ("Normalisation", normalization::VARIANTS),
    ("Backbones", backbone::VARIANTS),
    ("Single-shot detection", detection::VARIANTS),
    ("Two-stage detection", rcnn::VARIANTS),
    ("Pose", pose::VARIANTS),
    ("Segmentation", segmentation::VARIANTS),
    ("Resizing", resize::VARIANTS),
    ("Optical flow, stereo and warping", flow::VARIANTS),
    ("Volumes and video", volume::VARIANTS),
    ("Faces and fine-grained recognition", recognition::VARIANTS),
    ("Sequences", sequence::VARIANTS),
    ("Vendors", vendor::VARIANTS),
    ("Published models' own Python layers", scripted::VARIANTS),
    ("Inputs, losses and sinks", training::VARIANTS),
];

/// A block that some forks heed on stock layers too.
const NEVER_IGNORED: &[&str] = &["quantization_param"];

fn all_variants() -> impl Iterator<Item = &'static Variant> {
    FAMILIES.iter().flat_map(|(_, variants)| *variants)
}

/// The variants of a type, the commonest first. There are none for an unknown type.
pub fn variants_of(layer_type: &str) -> &'static [&'static Variant] {
    static BY_TYPE: LazyLock<FxHashMap<&str, Vec<&Variant>>> = LazyLock::new(|| {
        let mut by_type = FxHashMap::<_, Vec<_>>::default();
        for variant in all_variants() {
            by_type.entry(variant.layer_type).or_default().push(variant);
        }
        by_type
    });
    BY_TYPE.get(layer_type).map_or(&[], Vec::as_slice)
}

/// Every type once, in the table's order.
pub fn type_names() -> impl Iterator<Item = &'static str> {
    all_variants().filter(|variant| variants_of(variant.layer_type)[0] == *variant).map(|variant| variant.layer_type)
}

/// The name that the table knows a layer by.
pub fn type_name(layer: &LayerParameter) -> Cow<'_, str> {
    match &layer.python_param {
        Some(python) if layer.r#type() == "Python" => format!("{}.{}", python.module(), python.layer()).into(),
        _ => layer.r#type().into(),
    }
}

/// The layer's own fields that `variant` cannot read.
///
/// Caffe's own layers pass over the blocks of other layers, which copied definitions often have. In a fork's layer
/// such a block may be the only sign that it is another fork's.
pub fn bad_fields(variant: &'static Variant, layer: &LayerDefinition, is_aliased: bool) -> Vec<BadField> {
    let parameters = variant.parameters(layer, is_aliased);
    let siblings = variants_of(variant.layer_type);
    let is_stock = !is_aliased && siblings[0].fork == "bvlc";
    let complaint = |field: &Field| {
        let reads_it = |variant: &Variant| variant.block_names().any(|name| name == field.name);
        if is_harmless(LayerParameter::SCHEMA.name, &field.name) {
            None
        } else if !all_variants().any(reads_it) || NEVER_IGNORED.contains(&&*field.name) {
            Some(Complaint::Unknown(LayerParameter::SCHEMA))
        } else if siblings.iter().copied().any(reads_it) {
            Some(Complaint::Foreign)
        } else {
            let says_nothing = field.value.fields().iter().all(|inner| is_harmless("", &inner.name));
            if is_stock || says_nothing { None } else { Some(Complaint::Foreign) }
        }
    };
    let mut bad = parameters.bad_fields();
    bad.extend(parameters.unread().filter_map(|field| Some(BadField::new(field, "layer", complaint(field)?))));
    bad
}

/// A type of layer that can be converted.
#[non_exhaustive]
pub struct LayerType {
    /// The `type` in the prototxt; for a Python layer, its module and class.
    pub name: &'static str,
    /// BVLC Caffe, or the forks that define it.
    pub origin: &'static str,
    /// The limits of its commonest variant, if any.
    pub note: &'static str,
    /// Its variants, the commonest first.
    pub variants: &'static [&'static Variant],
}

/// Every type of layer that can be converted. Data layers become inputs and loss layers are cut, so neither is here.
pub fn layer_types() -> &'static [LayerType] {
    static TYPES: LazyLock<Vec<LayerType>> = LazyLock::new(|| {
        let describe = |name| {
            let variants = variants_of(name);
            let origin = join(variants.iter().map(|variant| variant.origin), "; ").leak();
            LayerType { name, origin, note: variants[0].note, variants }
        };
        type_names().filter(|name| !training::VARIANTS.contains(variants_of(name)[0])).map(describe).collect()
    });
    &TYPES
}

/// The variants by family, each family with its title.
pub fn layer_families() -> &'static [(&'static str, &'static [Variant])] {
    FAMILIES
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_variant_of_a_type_has_a_name_of_its_own() {
        for variant in all_variants() {
            let namesakes = variants_of(variant.layer_type).iter().filter(|other| other.fork == variant.fork);
            assert_eq!(namesakes.count(), 1, "{}={}", variant.layer_type, variant.fork);
        }
    }
}
