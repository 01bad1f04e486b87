//! DetectionOutput: decodes the boxes against the priors, suppresses within each class, and keeps each image's best.
//! Rows are ordered as Caffe orders them: by image, then class, then falling score.

use super::{corners, pairs, survivors};
use crate::Result;
use crate::caffe::proto::DetectionOutputParameter;
use crate::caffe::proto::prior_box_parameter::CodeType;
use crate::graph::{DType, Dim, Var};
use crate::layers::context::{agree, divided, positive};
use crate::layers::{Layer, Tops, param};

pub fn detection_output<'g>(layer: &Layer<'g>) -> Tops<'g> {
    let (p, g) = (param(&layer.proto.detection_output_param), layer.g);
    let nms = p.nms_param.unwrap_or_default();
    if nms.eta() < 1.0 {
        return Err(error!("`eta` below 1 lowers the threshold box by box, which ONNX's suppression cannot do")
            .remedy("remove eta, or end the graph before this layer with --outputs"));
    }
    ensure!(nms.nms_threshold() >= 0.0, "`nms_threshold` must not be negative");
    ensure!(p.normalized_bbox(), "`normalized_bbox` false, OpenCV's form for boxes in pixels, is not supported");
    let (boxes, scores) = decode_all(layer, &p)?;
    let (batch, priors, classes) = (scores.dim(0), scores.dim(1), positive("num_classes", p.num_classes())?);

    let background = Some(i64::from(p.background_label_id())).filter(|label| (0..classes).contains(label));
    let found = classes - i64::from(background.is_some());
    let candidates = nms.top_k.filter(|&most| most >= 0).map_or(priors.clone(), |most| priors.at_most(most));
    let keep = if p.keep_top_k() >= 0 { p.keep_top_k().into() } else { &candidates * found };
    if found == 0 || candidates == 0 || keep == 0 {
        return Ok(vec![g.filled(DType::FLOAT, 0.0, &dims![1, 1, (batch * keep).at_least(1), 7])]);
    }
    let all_labels = g.count_up(found);
    let labels = background
        .map_or(all_labels, |label| all_labels + (all_labels - (label - 1) as f32).at_least(0.0).at_most(1.0));
    let by_class = scores.transpose(&[0, 2, 1]);
    let by_class = match background {
        Some(0) => by_class.slice(1, 1, classes),
        Some(_) => by_class.gather(1, labels),
        None => by_class,
    };

    // Caffe cuts to `top_k` before it suppresses.
    let (scores, prior) = by_class.top(2, &candidates);
    let image = g.count_up(&batch).reshape(&dims![batch, 1, 1]);
    let mut row = prior + image.cast(DType::INT64) * g.sizes(&dims![priors]);
    if !p.share_location() {
        row = row * classes as f32 + labels.cast(DType::INT64).unsqueeze(&[1]);
    }
    let (groups, per_image) = (&batch * found, &candidates * found);
    let total = &batch * &per_image;
    let boxes = boxes.merge_axes(0, 3).gather(0, row.reshape(&dims![groups, candidates]));
    // ONNX turns an inside-out box around, whereas for Caffe it overlaps nothing.
    let solid = match (p.code_type(), pairs(boxes)) {
        (CodeType::CenterSize, _) => boxes,
        (_, [low, high]) => g.concat(&[low, high.at_least(low)], 2),
    };
    let limit = Some(i64::from(p.keep_top_k())).filter(|&limit| limit >= 0);
    let (overlap, least) = (nms.nms_threshold().min(1.0), p.confidence_threshold.unwrap_or(f32::MIN));
    let slots = survivors(solid, scores.reshape(&dims![groups, 1, candidates]), limit, overlap, least)?;
    let marks = g.filled(DType::FLOAT, 0.0, &dims![&total + 1]).scatter(0, slots, slots).slice(0, 1, &total + 1);
    let marks = marks.reshape(&dims![batch, per_image]);

    // Slots count up in Caffe's order, so sorting those of each image's best puts the rows in that order.
    let kept = per_image.at_most(&keep);
    let best = match kept == per_image {
        true => marks,
        false => {
            marks.gather_elements(1, scores.reshape(&marks.shape()).only_if(marks.above(0.0), f32::MIN).top(1, &kept).1)
        }
    };
    let best = best.merge_axes(0, 2);
    let order = best.apply("Neg").only_if(best.above(0.0), f32::MIN).top(0, best.dim(0)).0;
    let is_found = order.above(f32::MIN);
    let slot = (order.apply("Neg") - 1.0).only_if(is_found, 0.0).cast(DType::INT64);

    let names = image * g.floats(&[2], &[1.0, 0.0]) + labels.unsqueeze(&[1]) * g.floats(&[2], &[0.0, 1.0]);
    let columns = [
        names.reshape(&dims![groups, 2]).gather(0, slot / g.sizes(&dims![candidates])),
        scores.reshape(&dims![total, 1]).gather(0, slot),
        boxes.merge_axes(0, 2).gather(0, slot),
    ];
    let rows = g.concat(&columns, 1).only_if(is_found.unsqueeze(&[1]), 0.0);
    let rows = rows.pad(&dims![0, 0], &dims![&batch * (&keep - &kept), 0], 0.0);
    Ok(vec![rows.reshape(&dims![1, 1, batch * keep, 7])])
}

/// The boxes as (image, prior, 1 or class, 4), and the scores as (image, prior, class).
fn decode_all<'g>(layer: &Layer<'g>, p: &DetectionOutputParameter) -> Result<(Var<'g>, Var<'g>)> {
    let (g, batch, classes) = (layer.g, layer.x().dim(0), positive("num_classes", p.num_classes())?);
    let [_, rows, length, last] = layer.padded_shape(2)?;
    let has_variances = !p.variance_encoded_in_target();
    ensure!(!has_variances || rows == 2, "the priors {} have no row of variances", layer.describe(2));
    ensure!(p.normalized() || !has_variances, "`normalized` false needs variance_encoded_in_target");
    // OpenVINO's priors are regions in pixels, each with an image index in front.
    let width = if p.normalized() { 4 } else { 5 };
    let count = divided("the length of the priors", &(length * last), "bottom", width)?;
    let row = |index: i64| layer.bottoms[2].crop(&[(0, 0.into(), 1.into()), (1, index.into(), (index + 1).into())]);
    layer.require_rank(2, 3)?;
    let mut priors = row(0).reshape(&dims![1, count, 1, width]).slice(3, width - 4, width);
    let variances = has_variances.then(|| row(1).reshape(&dims![1, count, 1, 4]));

    let per_prior = |bottom: usize, what: &str, shape: &[Dim]| {
        layer.require_rank(bottom, 1)?;
        let (own, wanted) = (layer.bottoms[bottom].shape(), [&dims![batch, count], shape].concat());
        let fits = agree(&own[0], &batch)? && agree(&Dim::product(&own[1..]), &Dim::product(&wanted[1..]))?;
        ensure!(
            fits,
            "{} must have {} {what} for each of the {count} priors",
            layer.describe(bottom),
            Dim::product(shape)
        );
        Ok(layer.bottoms[bottom].reshape(&wanted))
    };
    let mut offsets = per_prior(0, "offsets", &dims![if p.share_location() { 1 } else { classes }, 4])?;
    let mut scores = per_prior(1, "scores", &dims![classes])?;
    if !p.normalized() {
        let [width, height] = [positive("input_width", p.input_width())?, positive("input_height", p.input_height())?];
        let image = g.floats(&[4], &[width, height, width, height].map(|size| size as f32));
        (priors, offsets) = (priors / image, offsets / image);
    }
    // RefineDet's first stage rules out priors, and moves the others.
    if layer.bottoms.len() > 3 && (layer.bottoms.len() == 5 || p.objectness_score.is_some()) {
        let is_object = per_prior(3, "scores", &dims![2])?.slice(2, 1, 2).below(p.objectness_score()).apply("Not");
        scores = scores.only_if(is_object, (g.count_up(classes) * -1.0 + 1.0).at_least(0.0));
    }
    if layer.bottoms.len() == 5 {
        priors = decode(p.code_type(), priors, variances, per_prior(4, "offsets", &dims![1, 4])?);
    }
    Ok((decode(p.code_type(), priors, variances, offsets), scores))
}

fn decode<'g>(code: CodeType, priors: Var<'g>, variances: Option<Var<'g>>, offsets: Var<'g>) -> Var<'g> {
    let offsets = variances.map_or(offsets, |variances| offsets * variances);
    let [low, high] = pairs(priors);
    let size = high - low;
    match code {
        CodeType::Corner => priors + offsets,
        CodeType::CornerSize => priors + offsets * priors.g.concat(&[size, size], 3),
        CodeType::CenterSize => {
            let [shift, growth] = pairs(offsets);
            corners(shift * size + (low + high) * 0.5, growth.apply("Exp") * size)
        }
    }
}
