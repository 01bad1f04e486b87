//! Files that were written for training: what becomes an input or an output, and what is cut.

use caffe2onnx::{CutReason, Summary};

use crate::support::{Scratch, after_input, assert_mentions, noise};

fn dense(bottom: &str, top: &str) -> String {
    let fields = "inner_product_param { num_output: 2 bias_term: false }";
    format!("layer {{ name: '{top}' type: 'InnerProduct' bottom: '{bottom}' top: '{top}' {fields} }}\n")
}

/// The layers `a` and `b` have weights.
fn net(text: &str) -> Scratch {
    let scratch = Scratch::new();
    scratch.net(text, &[("a", &[noise(&[2, 2])]), ("b", &[noise(&[2, 2])])]);
    scratch
}

fn after_a(layers: &str) -> Scratch {
    net(&after_input(&[1, 2], &(dense("x", "a") + layers)))
}

fn outputs(summary: &Summary) -> Vec<&str> {
    summary.outputs.iter().map(|output| output.name.as_str()).collect()
}

#[test]
fn a_layer_that_only_looks_like_a_loss_does_not_cut_a_training_net_short() {
    let rest = dense("m", "b") + "layer { name: 'loss' type: 'EuclideanLoss' bottom: 'b' bottom: 'x' }";
    for middle in ["type: 'Attention' loss_weight: 1", "type: 'FeatureLoss' bottom: 'x'", "type: 'Gloss'"] {
        let scratch = after_a(&format!("layer {{ name: 'middle' bottom: 'a' top: 'm' {middle} }} {rest}"));
        assert_mentions(&scratch.refusal(""), &["\"middle\"", "not supported"]);
    }
}

#[test]
fn a_forks_loss_is_cut_with_what_adds_it_up() {
    let total = "layer { name: 'total' type: 'Reduction' bottom: 'm' top: 'total' loss_weight: 1 }";
    for loss in ["type: 'Triplets' loss_weight: 1", "type: 'CenterLoss' bottom: 'x'"] {
        let summary =
            after_a(&format!("layer {{ name: 'l' bottom: 'a' top: 'm' {loss} }} {total}")).convert("").unwrap();
        assert_eq!(outputs(&summary), ["a"]);
        assert_mentions(&summary.to_string(), &["cut    for training only: l (", "total (Reduction)"]);
    }
}

#[test]
fn a_silenced_branch_is_listed_with_its_unsupported_layers() {
    let branch = dense("x", "b")
        + "layer { name: 'odd' type: 'Mystery' bottom: 'b' top: 'm' } layer { name: 'quiet' type: 'Silence' bottom: 'm' }";
    let summary = after_a(&branch).convert("").unwrap();
    let cut: Vec<_> = summary.cut.iter().map(|layer| (layer.name.as_str(), layer.reason)).collect();
    assert_eq!(
        cut,
        [("b", CutReason::Unneeded), ("odd", CutReason::UnneededAndUnsupported), ("quiet", CutReason::Sink)]
    );
    assert_mentions(&summary.notes.concat(), &["\"b\" has weights", "--outputs"]);
}

#[test]
fn a_written_result_comes_before_a_silenced_one() {
    let sinks = "layer { name: 'quiet' type: 'Silence' bottom: 'a' } layer { name: 'w' type: 'PngWriter' bottom: 'b' }";
    assert_eq!(outputs(&after_a(&(dense("x", "b") + sinks)).convert("").unwrap()), ["b"]);
}

#[test]
fn an_unknown_layer_without_a_top_matters_only_if_its_branch_would_be_lost() {
    let show = |bottom| format!("layer {{ name: 'show' type: 'Plot' bottom: '{bottom}' }}");
    assert_eq!(outputs(&after_a(&(dense("a", "b") + &show("a"))).convert("").unwrap()), ["b"]);
    let scratch = after_a(&(dense("x", "b") + &show("b")));
    assert_mentions(&scratch.refusal(""), &["\"show\"", "--alias Plot=Silence"]);
    assert_eq!(outputs(&scratch.convert("--alias Plot=Silence").unwrap()), ["a"]);
}

#[test]
fn layers_that_only_train_has_supply_the_input() {
    let feed = "layer { name: 'feed' type: 'HDF5Data' top: 'raw' include { phase: TRAIN } }
        layer { name: 'flat' type: 'Flatten' bottom: 'raw' top: 'x' include { phase: TRAIN } }";
    let summary = net(&(feed.to_owned() + &dense("x", "a"))).convert("--input-shape 1,2,1").unwrap();
    assert_eq!(summary.inputs[0].name, "raw");
    assert_mentions(&summary.notes.concat(), &["\"feed\", \"flat\""]);
}

#[test]
fn a_shape_supplies_a_bottom_that_nothing_writes() {
    let scratch = after_a("layer { name: 'sum' type: 'Eltwise' bottom: 'a' bottom: 'extra' top: 'y' }");
    assert_mentions(&scratch.refusal(""), &["--input-shape extra="]);
    assert_eq!(scratch.convert("--input-shape extra=1,2").unwrap().inputs.len(), 2);
    assert_mentions(&net(&dense("x", "a")).refusal(""), &["--input-shape x="]);
    assert_eq!(net(&dense("x", "a")).convert("--input-shape 1,2").unwrap().inputs[0].name, "x");
}

#[test]
fn a_net_of_stages_names_them() {
    let feed = |stage| format!("layer {{ name: '{stage}' type: 'Data' top: 'x' include {{ stage: '{stage}' }} }}");
    let softmax = "layer { name: 'p' type: 'Softmax' bottom: 'a' top: 'p' include { stage: 'deploy' } }";
    let scratch = net(&(feed("train") + &feed("val") + &dense("x", "a") + softmax));
    assert_mentions(&scratch.refusal(""), &["deploy, train, val", "--stage deploy"]);
    assert_mentions(&scratch.refusal("--stage deploy"), &["--input-shape x="]);
    assert_eq!(outputs(&scratch.convert("--stage deploy --input-shape x=1,2").unwrap()), ["p"]);
}

#[test]
fn the_train_phase_says_what_it_changes() {
    let notes =
        after_a("layer { name: 'n' type: 'BatchNorm' bottom: 'a' top: 'y' }").convert("--phase train").unwrap().notes;
    assert_mentions(&notes.concat(), &["for inference leave it out", "\"n\"", "statistics from each batch"]);
}

#[test]
fn an_input_layers_transform_param_gets_no_options() {
    let input = "layer { name: 'in' type: 'Input' top: 'x' input_param { shape { dim: [1, 2] } } transform_param { scale: 2 } }";
    let notes = net(&(input.to_owned() + &dense("x", "a"))).convert("").unwrap().notes.concat();
    assert!(notes.contains("Caffe ignores") && !notes.contains("--scale"), "{notes}");
}

/// A data layer with the tops `x` and `other`, the layer `a`, then `layers`.
fn training_net(other: &str, layers: &str) -> Scratch {
    net(&format!("layer {{ name: 'feed' type: 'Data' top: 'x' top: '{other}' }} {} {layers}", dense("x", "a")))
}

const LOSS: &str = "layer { name: 'loss' type: 'EuclideanLoss' bottom: 'm' bottom: 'x' }";

#[test]
fn a_layer_that_mixes_labels_in_for_a_loss_is_part_of_the_loss() {
    for (other, kind) in [("identity", "CosineMargin"), ("seg_label", "Eltwise")] {
        let mixer = format!("layer {{ name: 'mix' type: '{kind}' bottom: 'a' bottom: '{other}' top: 'm' }}");
        let summary = training_net(other, &(mixer + LOSS)).convert("--input-shape 1,2").unwrap();
        assert_eq!((summary.inputs.len(), outputs(&summary)), (1, vec!["a"]));
        assert_eq!(summary.cut[0].name, "mix");
    }
}

#[test]
fn a_known_layer_that_reads_labels_can_be_asked_for() {
    let mixer = "layer { name: 'mix' type: 'Eltwise' bottom: 'a' bottom: 'label' top: 'm' }".to_owned();
    let options = "--input-shape x=1,2 --input-shape label=1,2 --outputs m";
    assert_eq!(outputs(&training_net("label", &(mixer + LOSS)).convert(options).unwrap()), ["m"]);
}

#[test]
fn a_second_input_is_not_taken_for_a_label() {
    let sum = "layer { name: 'sum' type: 'Eltwise' bottom: 'a' bottom: 'bicubic' top: 'm' }".to_owned();
    let summary =
        training_net("bicubic", &(sum + LOSS)).convert("--input-shape x=1,2 --input-shape bicubic=1,2").unwrap();
    assert_eq!(outputs(&summary), ["m"]);

    let mixer = "layer { name: 'mix' type: 'Mystery' bottom: 'a' bottom: 'label' top: 'm' }".to_owned();
    let with_output = mixer + LOSS + "layer { name: 'p' type: 'Softmax' bottom: 'm' top: 'p' }";
    assert_mentions(&training_net("label", &with_output).refusal("--input-shape x=1,2"), &["Mystery is not supported"]);
}

#[test]
fn what_is_made_of_labels_alone_is_no_output() {
    let flat = "layer { name: 'flat' type: 'Flatten' bottom: 'label' top: 'flat' }";
    assert_eq!(outputs(&training_net("label", flat).convert("--input-shape 1,2").unwrap()), ["a"]);
}

#[test]
fn faster_rcnns_sampling_of_regions_is_bypassed() {
    let python = "python_param { module: 'rpn.proposal_target_layer' layer: 'ProposalTargetLayer' }";
    let sampler =
        format!("layer {{ name: 's' type: 'Python' bottom: 'a' bottom: 'gt' top: 'rois' top: 'classes' {python} }}");
    let loss = "layer { name: 'loss' type: 'SoftmaxWithLoss' bottom: 'b' bottom: 'classes' }";
    let scratch = training_net("gt", &(sampler + &dense("rois", "b") + loss));
    let x = noise(&[3, 2]);
    let results = scratch.results("--input-shape 3,2 --outputs a,rois", &[("x", &x)]);
    assert_eq!(results["a"], results["rois"]);
    assert_eq!(outputs(&scratch.convert("--input-shape 3,2").unwrap()), ["b"]);
    assert_mentions(&scratch.refusal("--input-shape 3,2 --outputs classes"), &["\"classes\"", "training"]);
}

#[test]
fn fields_of_fillers_and_solvers_stop_nothing() {
    let layer = dense("x", "a").replace(
        "inner_product_param {",
        "param { force_mult: 1 } inner_product_param { weight_filler { value: 1 file: 'w' }",
    );
    let text = after_input(&[1, 2], &layer);
    net(&text).convert("").unwrap();
    // Without stored weights the filler matters, and is not understood.
    assert_mentions(&Scratch::new().net(&text, &[]).refusal(""), &["no weights"]);
}
