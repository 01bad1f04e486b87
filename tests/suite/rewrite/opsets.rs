//! A graph for `--layer` is carried to the output's opset only where it means the same there.

use crate::support::{Scratch, after_input, array, assert_close, assert_mentions, onnx, operators, outline};

const X: [f32; 5] = [-2.0, -1.0, 0.5, 1.0, 3.0];

/// A net whose one layer, with a bottom of 1 × 5, is this graph.
fn net(opset: i64, lines: &str) -> Scratch {
    let scratch = Scratch::new();
    scratch.net(&after_input(&[1, 5], "layer { name: 'own' type: 'Own' bottom: 'x' top: 'y' }"), &[]);
    scratch.write("own.onnx", onnx::model(opset, &format!("in x N 5\n out y A B\n {lines}")));
    scratch
}

#[track_caller]
fn assert_gives(scratch: &Scratch, options: &str, wanted: &[f32]) {
    let results = scratch.results(&format!("--layer Own=@own.onnx {options}"), &[("x", &array(&[1, 5], &X))]);
    assert_close(&results["y"], &array(&[1, wanted.len()], wanted));
}

#[test]
fn an_uneven_split_gets_its_sizes_spelt_out() {
    let scratch = net(18, "a,y = Split x : axis=1 num_outputs=2");
    assert_gives(&scratch, "", &X[3..]);
    assert_gives(&scratch, "--opset 11 --passes default", &X[3..]);
    assert_mentions(&outline(&scratch.path("net.onnx")), &["split=3,2"]);
}

#[test]
fn what_exporters_write_for_new_opsets_carries_down() {
    let lines = "ints rest -1\n ints three 3\n n = Shape x : end=1\n t = Concat n rest : axis=0
        r = Reshape x t : allowzero=1\n k = CastLike three x\n y = Mul r k";
    let scratch = net(20, lines);
    assert_gives(&scratch, "--input-shape N,5", &X.map(|x| x * 3.0));
    assert!(!operators(&scratch.path("net.onnx")).contains("CastLike"));
    assert!(!outline(&scratch.path("net.onnx")).contains("allowzero"));
}

#[test]
fn an_old_graph_carries_up() {
    let scratch = net(11, "s = ReduceSum x : axes=[1]\n m = ReduceMax x : axes=[1]\n y = Concat s m : axis=1");
    assert_gives(&scratch, "--opset 21", &[1.5, 3.0]);
}

#[test]
fn what_is_not_proved_is_refused_with_an_opset_that_works() {
    let quantised = |zero: &str, attributes: &str| {
        format!("float s 0.5\n q = QuantizeLinear x s {zero} : {attributes}\n y = DequantizeLinear q s {zero}")
    };
    for (opset, op, lines) in [
        (14, "Relu", "i = Cast x : to=6\n r = Relu i\n y = Cast r : to=1".to_owned()),
        (14, "Add", "i = Cast x : to=2\n r = Add i i\n y = Cast r : to=1".to_owned()),
        (18, "ReduceMean", "y = ReduceMean x : noop_with_empty_axes=1".to_owned()),
        (18, "ReduceMean", "ints none\n y = ReduceMean x none : noop_with_empty_axes=1".to_owned()),
        (19, "Pad", "ints pads 0 1 0 1\n y = Pad x pads : mode=wrap".to_owned()),
        (19, "Cast", "e = Cast x : to=17\n y = Cast e : to=1".to_owned()),
        (21, "QuantizeLinear", quantised("", "output_dtype=3")),
        (
            21,
            "QuantizeLinear",
            format!("raw initializer {{ name: 'z' data_type: 5 int32_data: 0 }}\n{}", quantised("z", "")),
        ),
        (11, "Softmax", "y = Softmax x : axis=0".to_owned()),
    ] {
        let scratch = net(opset, &lines);
        assert_mentions(&scratch.refusal("--layer Own=@own.onnx"), &[op, "opset 13", &format!("--opset {opset}")]);
        scratch.convert(&format!("--layer Own=@own.onnx --opset {opset}")).unwrap();
    }
}

#[test]
fn only_an_opset_that_is_offered_is_suggested() {
    assert_mentions(&net(25, "y = Gelu x").refusal("--layer Own=@own.onnx"), &["--opset 21"]);
    assert!(!net(24, "y = Swish x").refusal("--layer Own=@own.onnx").contains("--opset"));
    assert!(!net(30, "y = Relu x").refusal("--layer Own=@own.onnx").contains("--opset"));
}
