//! The command: its messages, exit statuses and files.

use std::fs;

use serde_json::Value;

use crate::support::{EXAMPLE, Scratch, after_input, array, assert_mentions, blob, noise, npy};

fn with_example() -> Scratch {
    let scratch = Scratch::new();
    copy_example(&scratch, "net.prototxt", "net.caffemodel");
    scratch
}

fn copy_example(scratch: &Scratch, prototxt: &str, caffemodel: &str) {
    scratch.write(prototxt, fs::read(EXAMPLE[0]).unwrap());
    scratch.write(caffemodel, fs::read(EXAMPLE[1]).unwrap());
}

#[test]
fn a_conversion_reports_on_stderr() {
    let (scratch, command) = (with_example(), "@net.prototxt @net.caffemodel @net.onnx");
    let (status, output, summary) = scratch.command(command);
    assert_eq!((status, &*output), (0, ""));
    assert_mentions(
        &summary,
        &["input  data float32 [1, 1, 16, 16]", "output prob float32 [1, 2]", "6 layers -> 6 nodes"],
    );
    assert_eq!(scratch.command(&format!("-q {command}")).2, "");
    assert_mentions(&scratch.command(&format!("{command} -v")).2, &["Convolution conv: [1, 2, 14, 14]"]);
    assert_eq!(scratch.command("@net.prototxt @missing @net.onnx").0, 1);
    for usage in ["@net.prototxt", &format!("{command} --opset 10"), &format!("{command} --input-shape 1x3")] {
        assert_eq!(scratch.command(usage).0, 2);
    }
}

#[test]
fn an_input_is_never_overwritten() {
    let scratch = with_example();
    fs::hard_link(scratch.path("net.caffemodel"), scratch.path("alias")).unwrap();
    for output in ["@net.prototxt", "@./net.caffemodel", "@alias"] {
        assert_mentions(
            &scratch.command(&format!("@net.prototxt @net.caffemodel {output}")).2,
            &["overwrite an input"],
        );
    }
    assert_eq!(fs::read(scratch.path("net.caffemodel")).unwrap(), fs::read(EXAMPLE[1]).unwrap());
}

#[cfg(unix)]
#[test]
fn pipes_odd_paths_a_full_disk_and_the_umask() {
    use std::os::unix::fs::PermissionsExt;
    let scratch = with_example();
    let shell = |script: &str| {
        let mut command = std::process::Command::new("sh");
        command.args(["-c", script, env!("CARGO_BIN_EXE_caffe2onnx")]).current_dir(scratch.path("")).output().unwrap()
    };
    assert!(shell("umask 027; cat net.caffemodel | \"$0\" net.prototxt /dev/stdin '模型 1.onnx'").status.success());
    assert_eq!(fs::metadata(scratch.path("模型 1.onnx")).unwrap().permissions().mode() & 0o777, 0o640);
    assert_eq!(
        shell("cat net.caffemodel | \"$0\" net.prototxt /dev/stdin /dev/stdout").stdout,
        fs::read(scratch.path("模型 1.onnx")).unwrap()
    );
    assert!(shell("cat net.prototxt | \"$0\" /dev/stdin net.caffemodel piped.onnx").status.success());
    let graph =
        |name| crate::support::onnx::decode(&scratch.path(name)).get_field_by_name("graph").unwrap().into_owned();
    assert_eq!(graph("piped.onnx"), graph("模型 1.onnx"));

    let before = scratch.listing("");
    let full = shell("trap '' XFSZ; ulimit -f 0; \"$0\" net.prototxt net.caffemodel out.onnx");
    assert_eq!((full.status.code(), scratch.listing("")), (Some(1), before));
    assert_mentions(&String::from_utf8_lossy(&full.stderr), &["out.onnx", "cannot write"]);
}

#[test]
fn a_closed_pipe_ends_inspect_quietly() {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let done = std::process::Command::new(env!("CARGO_BIN_EXE_caffe2onnx"))
        .args(["inspect", EXAMPLE[0]])
        .stdout(writer)
        .output()
        .unwrap();
    assert_eq!((done.status.code(), &done.stderr[..]), (Some(0), &b""[..]));
}

#[test]
fn inspect_describes_each_kind_of_file() {
    let scratch = with_example();
    scratch.convert("").unwrap();
    scratch.write("mean.binaryproto", blob(&array(&[1, 2, 1, 2], &[1.0, 3.0, 10.0, 30.0])));
    scratch.write("nan.caffemodel", crate::support::caffemodel(&[("bad", &[array(&[3], &[f32::NAN, -1.0, 2.0])])]));
    let files =
        ["@net.prototxt @net.caffemodel", "@net.caffemodel", "@nan.caffemodel", "@mean.binaryproto", "@net.onnx"];
    insta::assert_snapshot!("inspect", files.map(|files| scratch.command(&format!("inspect {files}")).1).join("\n"));
    let json: Value = serde_json::from_str(&scratch.command("inspect @net.prototxt --json").1).unwrap();
    assert_eq!(
        (&json["layers"][1]["type"], &json["layers"][1]["multiply_adds"]),
        (&"Convolution".into(), &(2 * 9 * 14 * 14).into())
    );
}

#[test]
fn inspect_marks_unsupported_layers_and_keeps_names_as_text() {
    let layers = r#"layer { name: "a\033[2J\"];\\" type: "Wobble" bottom: "x" top: "y" } layer { name: "b" type: "ReLU" bottom: "y" top: "z" }"#;
    let scratch = Scratch::new();
    scratch.net(&after_input(&[1], layers), &[]);
    let [table, dot] = ["", "--dot"].map(|format| scratch.command(&format!("inspect @net.prototxt {format}")).1);
    assert_mentions(&table, &["unsupported", "ReLU"]);
    assert_mentions(&dot, &[r#"label="a\\u{1b}[2J\"];\\\nWobble"#, "layer1 -> layer2"]);
    assert!(![table, dot, scratch.refusal("")].concat().contains('\u{1b}'));
}

#[test]
fn run_prints_the_best_classes_and_draws_feature_maps() {
    let scratch = with_example();
    scratch.write("labels.txt", "\u{feff}horizontal\r\nvertical\r\n");
    scratch.write("x.npy", npy(&caffe2onnx::ndarray::ArrayD::from_shape_fn(vec![1, 1, 34, 34], |at| at[3] as f32)));
    let run = "run @net.prototxt @net.caffemodel --feed @x.npy";
    // softmax(-4, 4)
    assert_eq!(
        scratch.command(&format!("{run} --labels @labels.txt")).1,
        "prob [1, 2]\n  0.9997  class 1 vertical\n  0.0003  class 0 horizontal\n"
    );
    scratch.command(&format!("{run} --blobs conv --picture @maps.png"));
    let maps = image::open(scratch.path("maps.png")).unwrap().into_luma8();
    assert_eq!((maps.dimensions(), [maps[(0, 0)][0], maps[(32, 0)][0], maps[(33, 0)][0]]), ((65, 32), [0, 128, 255]));
}

#[test]
fn a_batch_pairs_files_mirrors_folders_and_goes_on_after_a_failure() {
    let scratch = Scratch::new();
    copy_example(&scratch, "in/same/a.prototxt", "in/same/a.caffemodel");
    copy_example(&scratch, "in/one/deploy.prototxt.txt", "in/one/iter_1.caffemodel");
    copy_example(&scratch, "in/one/deploy.prototxt.txt", "in/one/iter_2.v2.caffemodel");
    scratch.write("in/one/solver.prototxt", "net: 'train.prototxt' base_lr: 0.1");
    copy_example(&scratch, "in/two/b.prototxt", "in/two/w.caffemodel");
    copy_example(&scratch, "in/two/c.prototxt", "in/two/w.caffemodel");
    copy_example(&scratch, "in/twins/t.prototxt", "in/twins/t.caffemodel");
    copy_example(&scratch, "in/twins/t.prototxt", "in/twins/t.caffemodel.h5");

    let (status, _, messages) = scratch.command("-q batch @in --out-dir @out --jobs 2 --report @report.json");
    assert_eq!(status, 1);
    assert_mentions(&messages, &["ambiguous", "b.prototxt, c.prototxt", "uses this path too"]);
    assert_eq!(scratch.listing("out"), ["one", "same", "twins"]);
    assert_eq!(scratch.listing("out/one"), ["iter_1.onnx", "iter_2.v2.onnx"]);
    let report: Value = serde_json::from_slice(&fs::read(scratch.path("report.json")).unwrap()).unwrap();
    let statuses: Vec<_> =
        report["jobs"].as_array().unwrap().iter().map(|job| job["status"].as_str().unwrap()).collect();
    assert_eq!(statuses, ["converted", "converted", "converted", "converted", "failed", "failed"]);
}

#[test]
fn a_manifests_jobs_have_options_of_their_own() {
    let scratch = Scratch::new();
    copy_example(&scratch, "my nets/a.prototxt", "my nets/a.caffemodel");
    scratch.write("mean.npy", npy(&noise(&[1])));
    let pair = "'my nets/a.prototxt' \"my nets/a.caffemodel\"";
    scratch.write(
        "jobs.txt",
        format!("# jobs\r\n{pair}\r\n\r\n{pair} b.onnx --opset 11 --mean mean.npy # old\r\n{pair} c.onnx --opset\r\n"),
    );
    let (status, _, messages) = scratch
        .command("batch --manifest @jobs.txt --out-dir @out --opset 17 --outputs pool --verify --report @report.json");
    assert_eq!((status, scratch.listing("out")), (1, vec!["a.onnx".into(), "b.onnx".into()]));
    assert_mentions(&messages, &["jobs.txt:5", "2 converted, 1 failed"]);
    let report: Value = serde_json::from_slice(&fs::read(scratch.path("report.json")).unwrap()).unwrap();
    let summaries = [0, 1].map(|job| &report["jobs"][job]["summary"]);
    assert_eq!(
        summaries.map(|summary| format!("{} {}", summary["opset"], summary["outputs"][0]["name"])),
        ["17 \"pool\"", "11 \"pool\""]
    );
}

#[test]
fn the_docs_list_what_the_code_has() {
    let scratch = Scratch::new();
    let page = |name: &str| fs::read_to_string(format!("docs/{name}.md")).unwrap().replace("\r\n", "\n");
    assert!(
        page("layers").contains(&scratch.command("layers --markdown").1),
        "paste `caffe2onnx layers --markdown` into docs/layers.md"
    );
    caffe2onnx::passes().iter().for_each(|pass| assert_mentions(&page("rewrites"), &[pass.name]));
    let help = scratch.command("--help").1;
    help.split_whitespace().filter(|word| word.starts_with("--") && !["--help", "--version"].contains(word)).for_each(
        |option| {
            assert_mentions(
                &(page("options") + &page("rewrites")),
                &[option.trim_end_matches(|c: char| !c.is_alphanumeric())],
            );
        },
    );
    assert_mentions(&scratch.command("completions bash").1, &["--input-shape"]);
    assert_mentions(&scratch.command("man batch").1, &[".TH", "manifest"]);
}
