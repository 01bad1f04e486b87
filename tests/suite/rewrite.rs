//! Each pass: that it fires, that it keeps the numbers, and that it refuses near matches. Then whole files.

mod limits;
mod opsets;
mod random;

use std::collections::BTreeSet;
use std::fs;

use prost::Message;
use prost_reflect::{DynamicMessage, Kind, MessageDescriptor, ReflectMessage, Value};

use crate::support::{Arrays, Scratch, array, assert_close, assert_mentions, execute, noise, onnx, operators};

/// Rewrites a model, checks that it computes the same, and gives its operators and what `-v` printed.
fn rewritten(pass: &str, opset: i64, lines: &str) -> (String, String) {
    let scratch = Scratch::new();
    let before = scratch.write("in.onnx", onnx::model(opset, lines));
    let (status, _, log) = scratch.command(&format!("rewrite @in.onnx @out.onnx -v --passes {pass}"));
    assert_eq!(status, 0, "{log}");
    let input = |tensor: caffe2onnx::TensorInfo| {
        let shape: Vec<_> = tensor.shape.unwrap().iter().map(|size| size.fixed().unwrap_or(2)).collect();
        (tensor.name, if tensor.dtype == "int32" { array(&shape, &[3.0, 2.0]) } else { noise(&shape) })
    };
    let inputs: Arrays = caffe2onnx::inspect(&[&before], &Default::default(), false)
        .unwrap()
        .remove(0)
        .inputs
        .into_iter()
        .map(input)
        .collect();
    // Tract has neither of the two; python/tests runs such models on ONNX Runtime.
    if !lines.contains("lengths") && !lines.contains("=reverse") {
        let after = execute(&scratch.path("out.onnx"), &inputs);
        execute(&before, &inputs).iter().for_each(|(name, wanted)| assert_close(&after[name], wanted));
    }
    (operators(&scratch.path("out.onnx")), log)
}

/// The text of a graph attribute, on one line.
fn subgraph(name: &str, lines: &str) -> String {
    format!("attribute {{ name: '{name}' type: GRAPH g {{ {} }} }}", onnx::graph(lines).replace('\n', " "))
}

#[track_caller]
fn assert_skips(pass: &str, opset: i64, lines: &str, reason: &str) {
    assert_mentions(&rewritten(pass, opset, lines).1, &["passed over", reason, &format!("{pass}: 0 changes")]);
}

const GRU: &str =
    "in x 3 2 4\n in h 2 2 5\n out y 3 2 2 5\n out last 2 2 5\n noise w 2 15 4\n noise r 2 15 5\n noise b 2 30
    y,last = GRU x w r b _ h : hidden_size=5 direction=bidirectional";

#[test]
fn split_bidirectional_cuts_weights_now_and_states_at_run_time() {
    assert_eq!(rewritten("split-bidirectional", 13, GRU).0, "Slice GRU Slice Slice GRU Slice Concat Concat");
    let packed = format!("lengths n 2\n{}", GRU.replace(" _ ", " n "));
    assert_mentions(
        &rewritten("split-bidirectional", 13, &packed).0,
        &["Cast ReverseSequence GRU Transpose ReverseSequence Transpose"],
    );
    assert_skips("split-bidirectional", 9, GRU, "opset 10");
}

#[test]
fn split_bidirectional_deals_the_alphas_to_the_activations_that_take_them() {
    let scratch = Scratch::new();
    let activations = "activations=['Sigmoid','Elu','LeakyRelu','HardSigmoid'] activation_alpha=[0.5,0.25,0.125] activation_beta=[0.75]";
    scratch.write("in.onnx", onnx::model(13, &format!("{GRU} {activations}")));
    scratch.command("rewrite @in.onnx @out.onnx --passes split-bidirectional");
    let text = onnx::decode(&scratch.path("out.onnx")).to_text_format();
    let [_, forward, backward] = text.split("op_type:\"GRU\"").collect::<Vec<_>>()[..] else { panic!("{text}") };
    assert_mentions(forward, &["[\"Sigmoid\",\"Elu\"]", "floats:[0.5]"]);
    assert_mentions(backward, &["floats:[0.25,0.125]", "floats:[0.75]"]);
    assert!(!forward.contains("activation_beta"));
}

#[test]
fn drop_softmax_guard_needs_the_maximum_of_the_same_rows() {
    let guarded = |reduce: &str, low: &str| {
        format!(
            "in x N 3 3\n out y N 3 3\n float low {low}\n m = ReduceMax x : {reduce}\n d = Sub x m\n c = Clip d low\n y = Softmax c"
        )
    };
    assert_eq!(rewritten("drop-softmax-guard", 13, &guarded("axes=[2]", "-50000")).0, "Softmax");
    assert_skips("drop-softmax-guard", 13, &guarded("axes=[1]", "-50000"), "every axis");
    assert_skips("drop-softmax-guard", 13, &guarded("axes=[2]", "-0.5"), "tight");
    assert_skips("drop-softmax-guard", 13, &guarded("axes=[1,2]", "-50000"), "exactly the reduced axes");
    assert_skips(
        "drop-softmax-guard",
        13,
        "in x 3 3\n out y 3 3\n m = ReduceMax x : axes=[1] keepdims=0\n d = Sub x m\n y = Softmax d",
        "line up",
    );
    assert_skips(
        "drop-softmax-guard",
        13,
        "in x 3 3\n out y 3 3\n m = ReduceMax x : axes=[1]\n d = Sub m x\n y = Softmax d",
        "not a maximum",
    );
}

#[test]
fn drop_unit_reshapes_needs_a_mask_that_all_items_share() {
    let attention = |batch: usize, view: &str| {
        let rows = 2 * batch;
        format!(
            "in x {rows} 3 4\n in pad {batch} 4\n out y {rows} 3 4\n ints axes 1 2\n ints view {view}\n ints flat {rows} -1 4\n ints wide {batch} 1 3 4
             u = Unsqueeze pad axes\n e = Expand u wide\n mask = Neg e\n v = Reshape x view\n s = Add mask v\n f = Reshape s flat\n y = Softmax f"
        )
    };
    assert_eq!(rewritten("drop-unit-reshapes", 13, &attention(1, "1 2 3 4")).0, "Unsqueeze Expand Neg Add Softmax");
    assert_skips("drop-unit-reshapes", 13, &attention(2, "2 2 3 4"), "may differ between the items");
    let swapped = "in x 2 3 4\n in m 1 1 4 3\n out y 2 3 4\n ints a 1 2 4 3\n ints b 2 3 4\n v = Reshape x a\n s = Add v m\n f = Reshape s b\n y = Softmax f";
    assert_skips("drop-unit-reshapes", 13, swapped, "only the first axis");
}

#[test]
fn the_default_passes_fold_and_prune() {
    let lines = "in x 1 2 4 4\n out y 1 12\n noise w 3 2 3 3\n noise g 3\n noise b 3\n noise m 3\n noise vv 3\n noise k 3 1 1\n ints first 0\n ints rest -1
        c = Conv x w\n n = BatchNormalization c g b m vv\n p = Mul k n\n i = Identity p\n dead = Relu i
        s = Shape i\n batch = Gather s first\n target = Concat batch rest : axis=0\n r = Reshape i target\n y = Dropout r";
    assert_eq!(rewritten("default", 13, lines).0, "Conv Reshape");
    assert_eq!(
        rewritten("drop-dead-nodes", 13, lines).0,
        "Conv BatchNormalization Mul Identity Shape Gather Concat Reshape Dropout"
    );
}

#[test]
fn folding_leaves_what_others_read_or_may_override() {
    let conv = "in x 1 2 4 4\n out y 1 2 4 4\n noise w 2 2 1 1\n c = Conv x w\n";
    for (rest, operators) in [
        ("noise k 2 1 1\n y = Mul c k\n out c 1 2 4 4", "Conv Mul"),
        ("noise k 4\n y = Mul c k", "Conv Mul"),
        ("noise k 2 1 1\n y = Mul c k\n in k 2 1 1", "Conv Mul"),
        ("noise k 2 1 1\n p = Mul c k\n y = Conv p w", "Conv Mul Conv"),
    ] {
        assert_eq!(rewritten("default", 13, &format!("{conv}{rest}")).0, operators);
    }
}

#[test]
fn passes_reach_into_subgraphs_and_spare_what_those_read() {
    let then = subgraph("then_branch", "out a 3\n m = ReduceMax outer\n d = Sub outer m\n a = Softmax d");
    let lines = format!(
        "in x 3\n out y 3\n raw initializer {{ name: 'yes' data_type: 9 int32_data: 1 }}\n outer = Relu x
         raw node {{ op_type: 'If' input: 'yes' output: 'y' {then} {} }}",
        subgraph("else_branch", "out b 3\n b = Neg x")
    );
    let (operators, log) = rewritten("drop-softmax-guard,default", 13, &lines);
    assert_eq!(operators, "Relu If");
    assert_mentions(&log, &["drop-softmax-guard: 1 change"]);
}

/// Gives every absent field a value, except those that would change what the graph means.
fn fill_every_field(message: &mut DynamicMessage, depth: usize, seen: &mut BTreeSet<String>) {
    const MEANINGFUL: [&str; 4] = ["GraphProto", "NodeProto.input", "NodeProto.output", "TensorProto.data_location"];
    for field in message.descriptor().fields() {
        let name = field.full_name().trim_start_matches("onnx.").to_owned();
        let is_structure = matches!(field.kind(), Kind::Message(_)) && name.starts_with(MEANINGFUL[0]);
        let takes_oneof =
            field.containing_oneof().is_some_and(|oneof| oneof.fields().any(|other| message.has_field(&other)));
        // Below a function or a training graph nothing is interpreted, so anything goes there.
        let is_free = depth >= 100
            || !(is_structure
                || MEANINGFUL.contains(&&*name)
                || name.starts_with("TensorProto")
                || name.starts_with("AttributeProto"));
        if !message.has_field(&field)
            && is_free
            && !takes_oneof
            && (!seen.contains(&name) || field.containing_oneof().is_none() && depth % 100 < 4)
        {
            let value = match field.kind() {
                Kind::Message(inner) => Value::Message(DynamicMessage::new(inner)),
                Kind::Enum(_) => Value::EnumNumber(0),
                Kind::String => Value::String(name.clone()),
                Kind::Bytes => Value::Bytes(name.clone().into()),
                Kind::Float => Value::F32(1.5),
                Kind::Double => Value::F64(2.5),
                Kind::Int32 => Value::I32(3),
                Kind::Uint64 => Value::U64(4),
                _ => Value::I64(5),
            };
            message.set_field(&field, if field.is_list() { Value::List(vec![value]) } else { value });
        }
        if message.has_field(&field) {
            let depth =
                depth + if ["ModelProto.functions", "ModelProto.training_info"].contains(&&*name) { 100 } else { 1 };
            seen.insert(name);
            let mut fill = |value: &mut Value| {
                value.as_message_mut().into_iter().for_each(|inner| fill_every_field(inner, depth, seen))
            };
            match message.get_field_mut(&field) {
                Value::List(items) => items.iter_mut().for_each(fill),
                value => fill(value),
            }
        }
    }
}

fn all_fields(message: MessageDescriptor) -> BTreeSet<String> {
    let fields = message.parent_pool().all_messages().flat_map(|message| message.fields().collect::<Vec<_>>());
    fields.map(|field| field.full_name().trim_start_matches("onnx.").to_owned()).collect()
}

#[test]
fn a_model_with_every_field_of_the_schema_comes_back_whole() {
    let text = fs::read_to_string("tests/data/every-kind.onnx.txt").unwrap();
    let (mut model, mut seen) =
        (DynamicMessage::parse_text_format(onnx::model_type(), &text).unwrap(), BTreeSet::new());
    fill_every_field(&mut model, 0, &mut seen);
    assert_eq!(all_fields(onnx::model_type()).difference(&seen).collect::<Vec<_>>(), Vec::<&String>::new());

    let scratch = Scratch::new();
    let passes = Some(caffe2onnx::passes().iter().map(|pass| pass.name.to_owned()).collect());
    let options = caffe2onnx::RewriteOptions { passes, ..Default::default() };
    caffe2onnx::rewrite(scratch.write("in.onnx", model.encode_to_vec()), scratch.path("out.onnx"), &options).unwrap();
    assert_eq!(onnx::decode(&scratch.path("out.onnx")).to_text_format(), model.to_text_format());
}

fn with_external(location: &str) -> Vec<u8> {
    let entries =
        format!("external_data {{ key: 'location' value: '{location}' }} external_data {{ key: 'offset' value: '4' }}");
    onnx::model(
        13,
        &format!(
            "in x 2\n out y 2\n y = Add x w\n raw initializer {{ name: 'w' data_type: 1 dims: 2 data_location: EXTERNAL {entries} }}"
        ),
    )
}

#[test]
fn external_data_follows_the_model_to_another_folder() {
    let scratch = Scratch::new();
    scratch.write("a/in.onnx", with_external("weights/w.bin"));
    scratch.write("a/weights/w.bin", [9.0f32, 1.0, 2.0, 9.0].map(f32::to_le_bytes).concat());
    assert_eq!(scratch.command("rewrite @a/in.onnx @out.onnx --verify").0, 0);
    assert_mentions(&scratch.command("rewrite @a/in.onnx @a/weights/w.bin").2, &["overwrite an input"]);
    fs::remove_dir_all(scratch.path("a")).unwrap();
    assert_eq!(scratch.listing(""), ["out.onnx", "out.onnx.data"]);
    let inputs = crate::support::arrays(&[("x", &array(&[2], &[10.0, 20.0]))]);
    assert_close(&execute(&scratch.path("out.onnx"), &inputs)["y"], &array(&[2], &[11.0, 22.0]));
}

#[test]
fn damaged_and_unsafe_files_are_refused_without_output() {
    let scratch = Scratch::new();
    let secret = scratch.write("secret", [0; 16]);
    let whole = onnx::model(13, "in x 2\n out y 2\n y = Relu x");
    let mut cases = vec![
        (with_external("../secret"), "outside the model's folder"),
        (with_external(secret.to_str().unwrap()), "outside the model's folder"),
        (onnx::from_text("ir_version: 15 graph {}"), "IR version, 15"),
        (onnx::model(13, "in x 2\n out y 2\n a = Add x y\n y = Relu a"), "cycle"),
        (onnx::model(13, "in x 2\n out y 2\n y = Relu z"), "never defined"),
        (onnx::model(13, "in x 2\n out y 2\n y = Relu x\n y = Neg x"), "defined twice"),
        (
            onnx::model(13, "out w 2\n raw initializer { name: 'w' data_type: 1 dims: 2 raw_data: 'abc' }"),
            "do not fill",
        ),
        (whole[..whole.len() / 2].to_vec(), "truncated"),
        (fs::read(crate::support::EXAMPLE[1]).unwrap(), "not an ONNX model"),
    ];
    scratch.write("model/in.onnx", "");
    #[cfg(unix)]
    {
        std::os::unix::fs::symlink(&secret, scratch.path("model/link")).unwrap();
        cases.push((with_external("link"), "outside the model's folder"));
    }
    for (bytes, cause) in cases {
        scratch.write("model/in.onnx", bytes);
        let (status, _, message) = scratch.command("rewrite @model/in.onnx @out.onnx");
        assert_eq!((status, scratch.path("out.onnx").exists()), (1, false));
        assert_mentions(&message, &["in.onnx", cause]);
    }
}
