//! Valid models at the edges: of names, of number types, and of the stack.

use std::fmt::Write;

use super::random::assert_valid_names;
use super::{rewritten, subgraph};
use crate::support::{Scratch, array, arrays, assert_close, assert_mentions, execute, noise, onnx, operators};

/// Runs the default passes on the smallest stack that a main thread gets, which is Windows'.
fn rewrite(lines: &str) -> Scratch {
    let scratch = Scratch::new();
    let before = scratch.write("in.onnx", onnx::model(13, lines));
    let after = scratch.path("out.onnx");
    let job = move || caffe2onnx::rewrite(before, after, &Default::default()).unwrap();
    std::thread::Builder::new().stack_size(1 << 20).spawn(job).unwrap().join().unwrap();
    scratch
}

fn operators_after(lines: &str) -> String {
    operators(&rewrite(lines).path("out.onnx"))
}

const YES: &str = "raw initializer { name: 'yes' data_type: 9 int32_data: 1 }";

#[test]
fn a_constant_does_not_move_ahead_of_a_branch_that_uses_its_name() {
    let inner = "out o 2\n tmp = Abs x\n o = Neg tmp\n raw value_info { name: 'tmp' doc_string: 'inner' }";
    let branches = [subgraph("then_branch", inner), subgraph("else_branch", inner)].concat();
    let scratch = rewrite(&format!(
        "in x 2\n out y 2\n noise k 2\n {YES}\n raw node {{ op_type: 'If' input: 'yes' output: 'a' {branches} }}
         tmp = Add k k\n y = Mul a tmp"
    ));
    assert_valid_names(&scratch.path("out.onnx"));
    assert_eq!(operators(&scratch.path("out.onnx")), "If Mul");
    assert_mentions(
        &onnx::decode(&scratch.path("out.onnx")).to_text_format(),
        &["name:\"tmp_2\",doc_string:\"inner\""],
    );
}

#[test]
fn a_subgraph_does_not_capture_the_name_that_a_reader_is_redirected_to() {
    let body = subgraph("body", "in x 2\n in item 2\n out o 2\n o = Sum x y item");
    let scratch = rewrite(&format!(
        "in x 2\n in items 3 2\n out z 2\n y = Identity x
         raw node {{ op_type: 'Scan' input: ['y', 'items'] output: 'z' attribute {{ name: 'num_scan_inputs' type: INT i: 1 }} {body} }}"
    ));
    let inputs = arrays(&[("x", &array(&[2], &[1.0, 10.0])), ("items", &array(&[3, 2], &[0.0; 6]))]);
    assert_close(&execute(&scratch.path("out.onnx"), &inputs)["z"], &array(&[2], &[4.0, 40.0]));
    assert_eq!(operators(&scratch.path("out.onnx")), "Scan");
}

#[test]
fn what_onnx_leaves_undefined_is_left_to_the_engine() {
    let after = |lines: &str| operators_after(&format!("in x N\n out y 1\n {lines}\n y = Cast k : to=1"));
    assert_eq!(after("ints a 3\n ints b 5\n k = Mul a b"), "Cast");
    assert_eq!(after("ints a 6364136223846793005\n ints b 1442695040888963407\n k = Mul a b"), "Mul Cast");
    assert_eq!(after("ints a 9223372036854775807\n k = Add a a"), "Add Cast");
    assert_eq!(after("ints a -9223372036854775808\n k = Neg a"), "Neg Cast");
    assert_eq!(after("ints a 65536\n b = Cast a : to=6\n c = Mul b b\n k = Div c b"), "Mul Div Cast");
    for value in ["nan", "inf", "1e19"] {
        assert_eq!(after(&format!("float a {value}\n k = Cast a : to=7")), "Cast Cast");
    }
    // The product wraps around for any size above 1, so it does not cancel.
    let cancelled = "ints a 4611686018427387904\n n = Shape x\n p = Mul n a\n q = Div p n\n k = Neg q";
    assert_eq!(after(cancelled), "Shape Mul Div Neg Cast");
}

#[test]
fn a_folded_maximum_or_minimum_keeps_a_nan() {
    for node in ["Max a b", "Max b a", "Min a b", "Min b a"] {
        let scratch = rewrite(&format!("in x 1\n out y 1\n float a nan\n float b 1\n k = {node}\n y = Add x k"));
        assert_eq!(operators(&scratch.path("out.onnx")), "Add");
        assert!(execute(&scratch.path("out.onnx"), &arrays(&[("x", &noise(&[1]))]))["y"][0].is_nan(), "{node}");
    }
}

#[test]
fn a_computed_size_in_a_target_may_be_zero_and_so_mean_copy() {
    let difference = |size: &str| {
        operators_after(&format!(
            "in x 3 4\n in n N\n out y 1\n ints one 1\n ints two 2\n ints rest -1\n ints first 0\n s = Shape n\n d = {size}
             t = Concat d rest : axis=0\n r = Reshape x t\n q = Shape r\n g = Gather q first\n u = Sub g d\n y = Cast u : to=1"
        ))
    };
    assert_eq!(difference("Add s one"), "Cast");
    assert_eq!(difference("Mul s two"), "Cast");
    assert_mentions(&difference("Sub s one"), &["Reshape"]);
    assert_mentions(&difference("Div s two"), &["Reshape"]);
}

#[test]
fn folding_stops_before_a_weight_would_overflow() {
    let lines = |weight: &str, factor: &str| {
        format!(
            "in x 1 1\n out y 1 1\n raw initializer {{ name: 'w' data_type: 1 dims: [1, 1] float_data: {weight} }}
             float b 1\n float k {factor}\n g = Gemm x w\n s = Add g b\n y = Mul s k"
        )
    };
    assert_eq!(operators_after(&lines("1e10", "1e20")), "Gemm");
    assert_eq!(operators_after(&lines("1e10", "1e30")), "Gemm Mul");
    assert_eq!(operators_after(&lines("-3e38", "2")), "Gemm Mul");
}

#[test]
fn a_conversion_never_writes_a_weight_that_folding_made_infinite() {
    let net = "input: 'x' input_shape { dim: [1, 2048] }
        layer { name: 'fc' type: 'InnerProduct' bottom: 'x' top: 'y' inner_product_param { num_output: 1 bias_term: false } }
        layer { name: 'gain' type: 'Scale' bottom: 'y' top: 'y' }";
    let scratch = Scratch::new();
    let write = |weight: f32, gain: f32| {
        scratch.net(net, &[("fc", &[array(&[1, 2048], &[weight; 2048])]), ("gain", &[array(&[1], &[gain])])]);
    };
    let x = array(&[1, 2048], &[1e-30; 2048]);
    write(1e10, 1e30);
    compare_roughly(scratch.results("", &[("x", &x)])["y"][[0, 0]], 2048e10);
    write(3e38, 2.0);
    assert_mentions(&scratch.refusal(""), &["infinite", "--no-optimize"]);
    compare_roughly(scratch.results("--no-optimize", &[("x", &x)])["y"][[0, 0]], 2048.0 * 6e8);
}

#[track_caller]
fn compare_roughly(got: f32, wanted: f32) {
    assert!((got / wanted - 1.0).abs() < 1e-3, "{got}, not {wanted}");
}

#[test]
fn long_chains_need_no_more_stack_than_short_ones() {
    const LENGTH: usize = 3000;
    for (start, link, left) in [
        ("noise v0 2 2", "Slice @ first past", "Add"),
        ("v0 = Relu x", "Identity @", "Relu Add"),
        ("v0 = Relu x", "Reshape @ shape", "Relu Add"),
        ("noise w 2 2\n v0 = Gemm x w", "Mul @ minus", "Gemm Add"),
    ] {
        let mut lines =
            format!("in x 2 2\n out y 2 2\n ints first 0\n ints past 2\n ints shape 2 2\n float minus -1\n {start}\n");
        for at in 0..LENGTH {
            writeln!(lines, "v{} = {}", at + 1, link.replace('@', &format!("v{at}"))).unwrap();
        }
        assert_eq!(operators_after(&format!("{lines} y = Add x v{LENGTH}")), left);
    }
}

#[test]
fn the_deepest_subgraphs_fit_the_stack() {
    use prost::Message;
    use tract_onnx::pb::ModelProto;

    let leaf = subgraph("then_branch", "out o 2\n i = Identity x\n o = Neg i");
    let branches = [leaf.clone(), leaf.replace("then_", "else_")].concat();
    let lines = format!("in x 2\n out o 2\n {YES}\n raw node {{ op_type: 'If' input: 'yes' output: 'o' {branches} }}");
    let mut model = ModelProto::decode(&onnx::model(13, &lines)[..]).unwrap();
    let mut level = model.graph.clone().unwrap();
    level.input.clear();
    level.initializer.clear();
    let mut innermost = model.graph.as_mut().unwrap();
    for _ in 1..32 {
        innermost = innermost.node[0].attribute[0].g.insert(level.clone());
    }
    let scratch = Scratch::new();
    let before = scratch.write("in.onnx", model.encode_to_vec());
    let after = scratch.path("out.onnx");
    let job = move || caffe2onnx::rewrite(before, after, &Default::default()).unwrap();
    let summary = std::thread::Builder::new().stack_size(1 << 20).spawn(job).unwrap().join().unwrap();
    assert_eq!(summary.passes.iter().map(|pass| pass.changes).sum::<usize>(), 33);
}

#[test]
fn passes_run_until_nothing_changes() {
    // The dead reader keeps the first round from folding.
    let lines = "in x 1 2\n out y 1 2\n noise w 2 2\n noise k 2\n g = Gemm x w\n dead = Relu g\n y = Mul g k";
    assert_eq!(rewritten("default", 13, lines).0, "Gemm");
}
