//! One declaration of the options, the kinds of errors, and advice in each interface's spelling.

use std::error::Error as _;
use std::fs;

use caffe2onnx::interface::{Form, OPTIONS};
use caffe2onnx::{ErrorKind, Interface, Net, Options};

use crate::support::*;

fn example() -> String {
    EXAMPLE.join(" ")
}

#[test]
fn the_options_page_has_each_declared_option_and_no_other() {
    let page = fs::read_to_string("docs/options.md").unwrap();
    let first_cells = page.lines().filter_map(|line| line.strip_prefix("| ")?.split(" | ").next());
    let words = first_cells.flat_map(|cell| cell.split(['`', ' ']));
    let mut listed: Vec<&str> = words.filter_map(|word| word.strip_prefix("--")).collect();
    let mut declared: Vec<&str> = OPTIONS.iter().map(|option| option.name).collect();
    listed.sort();
    listed.dedup();
    declared.sort();
    assert_eq!(listed, declared);
    for option in OPTIONS {
        if let Form::Choice(words) = option.form() {
            let others = words.into_iter().filter(|word| option.default_text().as_deref() != Some(word));
            assert_mentions(&page, &others.collect::<Vec<_>>());
        }
    }
}

#[test]
fn options_that_contradict_each_other_are_a_usage_error() {
    let scratch = Scratch::new();
    for (words, named) in [
        ("--no-optimize --passes default", "--passes"),
        ("--tolerance 0.1", "--verify"),
        ("--preprocess data", "--mean"),
        ("--input-shape data=1,1,8,8 --input-shape data=1,1,9,9", "\"data\""),
        ("--input-shape 1,1,8,8 --input-shape 1,1,9,9", "the input"),
        ("--input-shape 1,1,8,8 --input-shape data=1,1,9,9", "without a name"),
        ("--variant Crop=hed --variant Crop=bvlc", "\"Crop\""),
        ("--alias A=ReLU --alias A=TanH", "\"A\""),
        ("--layer A=a.onnx --layer A=b.onnx", "\"A\""),
        ("--layer A=a.onnx --alias A=ReLU", "\"A\""),
        ("--set-weight conv:0=a.npy --set-weight conv:0=b.npy", "\"conv:0\""),
        ("--dialect darknet --dialect openvino", "--dialect"),
        ("--mean 1 --mean 2", "--mean"),
    ] {
        let single = format!("{} @out.onnx {words}", example());
        for command in [format!("convert {single}"), single, format!("batch examples --out-dir @out {words}")] {
            let (status, _, messages) = scratch.command(&command);
            assert_eq!(status, 2, "{command}");
            assert_mentions(&messages, &[named]);
        }
    }
    assert_eq!(scratch.command(&format!("inspect {} --phase test --phase train", example())).0, 2);
    assert_eq!(scratch.command("rewrite a.onnx b.onnx --list-passes").0, 2);
    assert!(scratch.listing("").is_empty());
}

#[test]
fn options_may_be_repeated_where_they_agree_or_concern_the_output() {
    let words = "--input-shape 1,1,8,8 --input-shape 1,1,8,8 --phase TEST --phase test --opset 11 --opset 17";
    let (status, _, messages) = Scratch::new().command(&format!("-v convert {} @out.onnx {words}", example()));
    assert_eq!(status, 0, "{messages}");
    assert_mentions(&messages, &["[1, 1, 8, 8]", "opset 17"]);
}

#[test]
fn a_manifest_of_the_first_release_still_converts() {
    let scratch = Scratch::new();
    scratch.write("in/n.prototxt", fs::read(EXAMPLE[0]).unwrap());
    scratch.write("in/n.caffemodel", fs::read(EXAMPLE[1]).unwrap());
    scratch.write("in/gain.npy", npy(&array(&[2], &[1.0, 2.0])));
    scratch.write(
        "in/jobs.txt",
        "n.prototxt n.caffemodel a.onnx --input-shape 1,1,8,8 --input-shape=1,1,9,9 --tolerance 0.1\n\
         n.prototxt n.caffemodel b.onnx --no-optimize --passes default --set-weight gain:0=gain.npy\n\
         n.prototxt n.caffemodel c.onnx --no-optimize --outputs conv --mean -3 --level -1\n",
    );
    let (status, _, messages) =
        scratch.command("batch --manifest @in/jobs.txt --out-dir @out --passes default --outputs pool");
    assert_eq!(status, 0, "{messages}");
    assert_mentions(&messages, &["jobs.txt:1: --input-shape", "jobs.txt:1: --tolerance", "jobs.txt:2: --no-optimize"]);
    assert_mentions(&outline(&scratch.path("out/a.onnx")), &["[1, 2, 7, 7]"]);
    assert!(!operators(&scratch.path("out/b.onnx")).contains("Mul"));
    let literal = operators(&scratch.path("out/c.onnx"));
    assert!(literal.contains("Mul") && !literal.contains("Pool"), "{literal}");
}

#[test]
fn errors_have_a_kind_and_a_source() {
    let scratch = Scratch::new();
    let missing = scratch.convert("").unwrap_err();
    assert_eq!(missing.kind(), ErrorKind::Io);
    let source = missing.source().and_then(|source| source.downcast_ref::<std::io::Error>());
    assert_eq!(source.map(std::io::Error::kind), Some(std::io::ErrorKind::NotFound));
    assert_eq!(scratch.net("layer {", &[]).convert("").unwrap_err().kind(), ErrorKind::Invalid);
    let unknown = after_input(&[1], "layer { type: 'Novel' bottom: 'x' top: 'y' }");
    assert_eq!(scratch.net(&unknown, &[]).convert("").unwrap_err().kind(), ErrorKind::Unsupported);
    assert_eq!(caffe2onnx::cli::parse_options(["--opset=3"]).unwrap_err().kind(), ErrorKind::Usage);
}

#[test]
fn advice_is_spelt_for_the_interface() {
    for (command, python, rust) in [
        (
            "pass --input-shape data=N,3,HEIGHT,8",
            r#"pass input_shape={"data": ("N", 3, HEIGHT, 8)}"#,
            r#"pass options.input_shapes = vec!["data=N,3,HEIGHT,8".parse()?]"#,
        ),
        (
            "pass --alias A=ReLU. Otherwise end it with --outputs",
            r#"pass alias={"A": "ReLU"}. Otherwise end it with outputs=…"#,
            r#"pass options.aliases = vec![("A".into(), "ReLU".into())]. Otherwise end it with options.outputs"#,
        ),
        (
            "it equals --mean 104,117 --scale 2",
            "it equals mean=[104, 117], scale=2",
            r#"it equals options.preprocessing.mean = Some("104,117".parse()?), options.preprocessing.scale = vec![2.0]"#,
        ),
        (
            r#"use --mean "my --rgb.npy"; --phase train changes it"#,
            r#"use mean="my --rgb.npy"; phase="train" changes it"#,
            r#"use options.preprocessing.mean = Some("my --rgb.npy".parse()?); options.phase = Phase::Train changes it"#,
        ),
        (
            "give --inputs a blob, or pass --ignore-field clip",
            r#"give inputs=… a blob, or pass ignore_field=["clip"]"#,
            r#"give options.inputs a blob, or pass options.ignore_fields = vec!["clip".into()]"#,
        ),
        (
            "--layer: try --no-optimize",
            "layer: try no_optimize=True",
            "options.custom_layers: try options.optimize = false",
        ),
    ] {
        assert_eq!(Interface::Command.spell(command), command);
        assert_eq!(Interface::Python.spell(command), python);
        assert_eq!(Interface::Rust.spell(command), rust);
    }
}

#[test]
fn every_job_gives_rust_its_own_spelling() {
    let scratch = Scratch::new();
    scratch.net("input: 'x' layer { type: 'ReLU' bottom: 'x' top: 'y' }", &[]).convert("--input-shape 1").unwrap();
    let [prototxt, caffemodel, onnx] = ["net.prototxt", "net.caffemodel", "net.onnx"].map(|name| scratch.path(name));
    let options = Options { aliases: vec![("A".into(), "ReLU".into())], ..Options::default() };
    for error in [
        caffe2onnx::convert_to_bytes(&prototxt, &caffemodel, &options).unwrap_err(),
        caffe2onnx::verify(&prototxt, &caffemodel, &onnx, &options, &Default::default()).unwrap_err(),
        caffe2onnx::inspect(&[&prototxt], &options, false).unwrap_err(),
        Net::open_with(&prototxt, &caffemodel, options.clone()).err().unwrap(),
    ] {
        assert_mentions(&error.to_string(), &["options.aliases"]);
    }
    let unshaped = Net::open(&prototxt, &caffemodel).unwrap().forward(&[], &[]).unwrap_err();
    assert_mentions(&unshaped.to_string(), &["options.input_shapes"]);
    let unfed = Net::open(EXAMPLE[0], EXAMPLE[1]).unwrap().forward(&[], &[]).unwrap_err();
    assert_eq!(unfed.problems()[0].remedy.as_deref(), Some("pass an array for it"));
}

#[test]
fn spelling_leaves_the_users_text_alone() {
    for text in [
        r#"there is no blob named "a --outputs b""#,
        r#"the input "a"b --rgb" is [--mean, --scale]"#,
        "choose among --rgb, --fp16",
        "see nets/--mean and a--rgb and --rgb.npy and --meanest",
    ] {
        assert_eq!(Interface::Python.spell(text), text);
    }
    let scratch = Scratch::new();
    let prototxt = scratch.write(
        "a --mean 3",
        "layer { name: '--rgb' type: 'Input' top: 'x' } # --fp16\nlayer { type: 'ReLU' bottom: 'x' top: 'y' }",
    );
    let options = Options { interface: Interface::Command, ..Options::default() };
    let error = caffe2onnx::convert_to_bytes(prototxt, EXAMPLE[1], &options).unwrap_err();
    let message = Interface::Python.spell_error(error).to_string();
    assert_mentions(&message, &["a --mean 3:1", "layer \"--rgb\"", "# --fp16", "input_shape={\"x\": "]);
}
