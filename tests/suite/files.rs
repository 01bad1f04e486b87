//! No job loses a file: what may be replaced, and how.

use std::fs::{self, File};
use std::io::Write;

use caffe2onnx::{ErrorKind, Net, Options, Values};

use crate::support::{EXAMPLE, Scratch, after_input, array, assert_mentions, blob, caffemodel, noise, npy, onnx};

fn example() -> Scratch {
    let scratch = Scratch::new();
    scratch.write("net.prototxt", fs::read(EXAMPLE[0]).unwrap());
    scratch.write("net.caffemodel", fs::read(EXAMPLE[1]).unwrap());
    scratch.write("x.npy", npy(&noise(&[1, 1, 16, 16])));
    scratch
}

/// One InnerProduct of `size` × `size` weights, all `value`. From 513 on, the file is too large to be read at once.
fn dense(size: usize, value: f32) -> Scratch {
    let layer = format!(
        "layer {{ name: 'fc' type: 'InnerProduct' bottom: 'x' top: 'y' \
         inner_product_param {{ num_output: {size} bias_term: false }} }}"
    );
    let scratch = Scratch::new();
    scratch.net(&after_input(&[1, size], &layer), &[("fc", &[array(&[size, size], &vec![value; size * size])])]);
    scratch
}

fn open(scratch: &Scratch, options: Options) -> Net {
    Net::open_with(scratch.path("net.prototxt"), scratch.path("net.caffemodel"), options).unwrap()
}

/// The command fails with `words`, and `file` is as it was.
#[track_caller]
fn assert_spares(scratch: &Scratch, command: &str, file: &str, words: &str) {
    let before = fs::read(scratch.path(file)).ok();
    let (status, _, messages) = scratch.command(command);
    assert_eq!(status, 1, "{command}: {messages}");
    assert_mentions(&messages, &[file, words]);
    assert_eq!(fs::read(scratch.path(file)).ok(), before, "{command}");
}

#[test]
fn no_command_replaces_a_caffe_file_with_another_kind() {
    let scratch = example();
    scratch.convert("").unwrap();
    let weights = fs::read(EXAMPLE[1]).unwrap();
    let utf16 = "\u{feff}name: 'n' layer { name: 'a' }".encode_utf16().flat_map(u16::to_le_bytes).collect();
    let victims: [(&str, Vec<u8>, &str); 10] = [
        ("snapshot", weights.clone(), "a caffemodel"),
        ("v1", b"\x12\x03\x22\x01a".into(), "a caffemodel"),
        ("cut.caffemodel", weights[..weights.len() - 3].into(), "a caffemodel"),
        ("hdf", b"\x89HDF\r\n\x1a\n\0\0".into(), "an HDF5 file"),
        ("deploy.txt", format!("# {}\nlayers {{ dim: $W$", "-".repeat(5000)).into(), "a prototxt"),
        ("wide.txt", utf16, "a prototxt"),
        ("solver.txt", b"base_lr: 0.1".into(), "a prototxt"),
        ("average", blob(&noise(&[1, 1, 2, 2])), "a mean file"),
        ("average.bin", npy(&noise(&[3])), "a NumPy array"),
        ("state", b"\x08\x64\x12\x01n\x1a\x06\x2a\x04\0\0\0\0\x20\0".into(), "a solver state"),
    ];
    let commands = [
        "@net.prototxt @net.caffemodel",
        "weights export @net.caffemodel",
        "rewrite @net.onnx",
        "run @net.prototxt @net.caffemodel --feed @x.npy --save",
        "run @net.prototxt @net.caffemodel --feed @x.npy --picture",
        "batch --manifest @jobs --report",
    ];
    scratch.write("jobs", "net.prototxt net.caffemodel batch.onnx");
    let net = open(&scratch, Options::default());
    for (name, contents, kind) in victims {
        let path = scratch.write(name, &contents);
        for command in commands {
            assert_spares(&scratch, &format!("{command} @{name}"), name, kind);
        }
        assert!(net.convert(&path).is_err());
        assert!(caffe2onnx::save_picture(&path, noise(&[1, 1, 2, 2]).view()).is_err());
        assert_eq!(net.save(&path).is_ok(), kind == "a caffemodel");
    }
    // What we write ourselves is replaced as ever.
    for command in commands.iter().chain(&commands) {
        assert_eq!(scratch.command(&format!("{command} @out")).0, 0, "{command}");
    }
    for _ in 0..2 {
        assert_eq!(scratch.command("weights export @average @average.npy").0, 0);
    }
}

#[test]
fn every_file_of_a_job_is_guarded() {
    let scratch = example();
    scratch.convert("").unwrap();
    scratch.write("mean.npy", npy(&noise(&[1])));
    scratch.npz("feed.npz", &[("data", &noise(&[1, 1, 16, 16]))]);
    scratch.write("labels", "a\nb\n");
    scratch.write("jobs", "net.prototxt net.caffemodel out/n.onnx");
    scratch.write("own", "net.prototxt net.caffemodel own");
    let run = "run @net.prototxt @net.caffemodel --feed @feed.npz";
    for (command, file, words) in [
        ("batch --manifest @jobs --mean @mean.npy --report @mean.npy", "mean.npy", "an input"),
        ("batch --manifest @jobs --report @out/n.onnx", "out/n.onnx", "another output"),
        ("batch --manifest @jobs --report @out/../out/n.onnx.data", "out/n.onnx.data", "another output"),
        ("batch --manifest @own", "own", "an input"),
        ("rewrite @net.onnx @feed.npz --verify --feed @feed.npz", "feed.npz", "an input"),
        (&format!("{run} --labels @labels --save @labels"), "labels", "an input"),
        (&format!("{run} --save @both --picture @both"), "both", "another output"),
    ] {
        assert_spares(&scratch, command, file, words);
    }
}

#[test]
fn the_data_of_a_layers_graph_is_guarded() {
    let scratch = dense(20, 1.0);
    scratch.command("@net.prototxt @net.caffemodel @own.onnx --external-data");
    scratch.net(&after_input(&[1, 20], "layer { name: 'a' type: 'Mine' bottom: 'x' top: 'y' }"), &[]);
    scratch.write("x.npy", npy(&noise(&[1, 20])));
    scratch.write("jobs", "net.prototxt net.caffemodel");
    for command in [
        "@net.prototxt @net.caffemodel",
        "batch --manifest @jobs --report",
        "run @net.prototxt @net.caffemodel --feed @x.npy --save",
    ] {
        let command = format!("{command} @own.onnx.data --layer Mine=@own.onnx");
        assert_spares(&scratch, &command, "own.onnx.data", "an input");
    }
}

#[test]
fn a_net_knows_its_files_under_other_names() {
    let scratch = example();
    let mean = scratch.write("mean.npy", npy(&noise(&[1])));
    let graph = scratch.write("own.onnx", onnx::model(13, "in a 1 2\n out y 1 2\n y = Relu a"));
    let mut options = Options { custom_layers: vec![("Softmax".into(), graph.clone())], ..Options::default() };
    options.preprocessing.mean = Some(Values::File(mean.clone()));
    let net = open(&scratch, options);
    fs::rename(scratch.path("net.prototxt"), scratch.path("moved")).unwrap();
    for path in [mean, graph, scratch.path("moved")] {
        assert_mentions(&net.save(&path).unwrap_err().to_string(), &["overwrite an input"]);
        assert_mentions(&net.convert(&path).unwrap_err().to_string(), &["overwrite an input"]);
    }
}

#[test]
fn a_net_knows_its_files_after_a_change_of_folder() {
    // The working folder belongs to the whole process, so the test runs itself in another.
    const MARK: &str = "CAFFE2ONNX_TEST_IN_SCRATCH";
    if std::env::var_os(MARK).is_none() {
        let scratch = example();
        scratch.write("mean.npy", npy(&noise(&[1])));
        scratch.write("other/mean.npy", "not this one");
        let mut test = std::process::Command::new(std::env::current_exe().unwrap());
        test.arg("a_net_knows_its_files_after_a_change_of_folder").env(MARK, "1").current_dir(scratch.path(""));
        assert!(test.output().unwrap().status.success() && scratch.path("other/net.onnx").exists());
        return;
    }
    let mut options = Options::default();
    options.preprocessing.mean = Some(Values::File("mean.npy".into()));
    let net = Net::open_with("net.prototxt", "net.caffemodel", options).unwrap();
    std::env::set_current_dir("other").unwrap();
    for input in ["../net.prototxt", "../net.caffemodel", "../mean.npy"] {
        assert_mentions(&net.convert(input).unwrap_err().to_string(), &["overwrite an input"]);
    }
    net.convert("net.onnx").unwrap();
    net.save("../net.caffemodel").unwrap();
}

#[test]
fn weights_that_are_overwritten_while_open_are_noticed() {
    let other = fs::read(dense(600, 2.0).path("net.caffemodel")).unwrap();
    for keeps_time in [false, cfg!(unix)] {
        let scratch = dense(600, 1.0);
        let path = scratch.path("net.caffemodel");
        let net = open(&scratch, Options::default());
        let pending = caffe2onnx::convert_lazily(scratch.path("net.prototxt"), &path, &Options::default()).unwrap();
        let modified = path.metadata().unwrap().modified().unwrap();
        // File times tick slowly on some systems.
        std::thread::sleep(std::time::Duration::from_millis(30));
        let mut file = File::options().write(true).open(&path).unwrap();
        file.write_all(&other).unwrap();
        if keeps_time {
            file.set_modified(modified).unwrap();
        }

        let mut buffer = vec![0; pending.summary.bytes as usize];
        for error in [
            pending.fill(&mut buffer).unwrap_err(),
            net.weight("fc", 0).unwrap_err(),
            net.convert(scratch.path("net.onnx")).unwrap_err(),
            net.save(scratch.path("copy.caffemodel")).unwrap_err(),
            net.forward(&[("x", noise(&[1, 600]).view())], &[]).unwrap_err(),
        ] {
            assert_mentions(&error.to_string(), &["net.caffemodel", "changed after it was opened"]);
            assert_eq!(error.kind(), ErrorKind::Io);
        }
        assert_eq!(scratch.listing(""), ["net.caffemodel", "net.prototxt"]);
    }
}

#[test]
fn a_net_outlives_saving_onto_its_own_file() {
    let scratch = dense(600, 1.0);
    let mut net = open(&scratch, Options::default());
    net.save(scratch.path("net.caffemodel")).unwrap();
    net.set_weight("fc", 0, net.weight("fc", 0).unwrap() * 3.0).unwrap();
    net.save(scratch.path("net.caffemodel")).unwrap();
    let saved = open(&scratch, Options::default());
    fs::rename(scratch.path("net.caffemodel"), scratch.path("moved")).unwrap();
    assert_eq!(saved.weight("fc", 0).unwrap()[[599, 599]], 3.0);
}

#[test]
fn writers_of_one_pair_take_turns() {
    let scratch = dense(40, 1.0);
    let variants = ["--external-data", "--external-data --fp16"];
    let pairs = variants.map(|words| {
        scratch.convert(words).unwrap();
        ["net.onnx", "net.onnx.data"].map(|name| fs::read(scratch.path(name)).unwrap())
    });
    for _ in 0..200 {
        std::thread::scope(|scope| {
            for words in variants.iter().chain(&variants) {
                scope.spawn(|| scratch.convert(words).unwrap());
            }
        });
        let found = ["net.onnx", "net.onnx.data"].map(|name| fs::read(scratch.path(name)).unwrap());
        assert!(pairs.contains(&found), "the model and its data are of different conversions");
        assert_eq!(scratch.listing(""), ["net.caffemodel", "net.onnx", "net.onnx.data", "net.prototxt"]);
    }
}

#[test]
fn arrays_from_python_2_are_read() {
    let header = "{'descr': '<f4', 'fortran_order': False, 'shape': (2L, 1L, 1L), }    \n";
    let values = [1.5f32, 2.5].map(f32::to_le_bytes).concat();
    let file = [&b"\x93NUMPY\x01\0"[..], &[header.len() as u8, 0], header.as_bytes(), &values].concat();
    let scratch = Scratch::new();
    let wanted = array(&[2, 1, 1], &[1.5, 2.5]);
    assert_eq!(caffe2onnx::read_mean(scratch.write("mean.npy", &file)).unwrap(), wanted);

    let mut archive = zip::ZipWriter::new(File::create(scratch.path("w.npz")).unwrap());
    archive.start_file("a:0.npy", zip::write::SimpleFileOptions::default()).unwrap();
    archive.write_all(&file).unwrap();
    archive.finish().unwrap();
    scratch.write("w.caffemodel", caffemodel(&[("a", &[noise(&[2, 1, 1])])]));
    assert_eq!(scratch.command("weights import @w.caffemodel @w.npz @w.caffemodel").0, 0);
    assert_eq!(fs::read(scratch.path("w.caffemodel")).unwrap(), caffemodel(&[("a", &[wanted])]));
}

#[test]
fn errors_of_files_keep_the_systems_reason() {
    let scratch = example();
    let missing = scratch.path("no/such");
    let options = Options::default();
    for error in [
        caffe2onnx::convert(&missing, EXAMPLE[1], scratch.path("out"), &options).unwrap_err(),
        caffe2onnx::convert(EXAMPLE[0], &missing, scratch.path("out"), &options).unwrap_err(),
        caffe2onnx::convert(EXAMPLE[0], EXAMPLE[1], &missing, &options).unwrap_err(),
        caffe2onnx::find_jobs(&[&missing], scratch.path("out"), &options).unwrap_err(),
    ] {
        assert_eq!(error.kind(), ErrorKind::Io);
        assert_eq!(error.io_error().unwrap().kind(), std::io::ErrorKind::NotFound);
    }
}

#[cfg(unix)]
mod unix {
    use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
    use std::os::unix::process::ExitStatusExt;
    use std::path::Path;
    use std::process::{Command, Stdio};

    use super::*;

    const BINARY: &str = env!("CARGO_BIN_EXE_caffe2onnx");

    fn mode(path: &Path) -> u32 {
        path.metadata().unwrap().mode() & 0o777
    }

    fn shell(scratch: &Scratch, script: &str) -> std::process::Output {
        Command::new("sh").args(["-c", script, BINARY]).current_dir(scratch.path("")).output().unwrap()
    }

    #[test]
    fn a_replaced_file_keeps_its_mode_and_new_data_gets_the_models() {
        let scratch = dense(40, 1.0);
        for (command, name) in [
            ("@net.prototxt @net.caffemodel @a", "a"),
            ("weights export @net.caffemodel @b", "b"),
            ("@net.prototxt @net.caffemodel @c --external-data", "c"),
        ] {
            let path = scratch.write(name, "old");
            fs::set_permissions(&path, fs::Permissions::from_mode(0o600)).unwrap();
            assert_eq!(scratch.command(command).0, 0);
            assert_eq!(mode(&path), 0o600);
        }
        assert_eq!(mode(&scratch.path("c.data")), 0o600);
    }

    #[test]
    fn external_data_goes_with_the_target_of_a_link() {
        let scratch = dense(40, 1.0);
        fs::create_dir(scratch.path("store")).unwrap();
        symlink("store/v1.onnx", scratch.path("net.onnx")).unwrap();
        for words in ["--external-data", "--external-data --fp16"] {
            scratch.convert(words).unwrap();
            assert_eq!(scratch.listing(""), ["net.caffemodel", "net.onnx", "net.prototxt", "store"]);
            assert_eq!(scratch.listing("store"), ["v1.onnx", "v1.onnx.data"]);
            for model in ["store/v1.onnx", "net.onnx"] {
                assert_eq!(scratch.command(&format!("verify @net.prototxt @net.caffemodel @{model}")).0, 0);
            }
        }
        scratch.write("v1.onnx.data", "other weights");
        assert_mentions(&scratch.refusal("--external-data"), &["v1.onnx.data", "no longer match"]);
    }

    #[test]
    fn a_path_that_leads_to_a_descriptor_is_written_through_it() {
        let scratch = example();
        scratch.convert("").unwrap();
        symlink("/dev/stdout", scratch.path("link")).unwrap();
        let wanted = [&b"before"[..], &fs::read(scratch.path("net.onnx")).unwrap(), b"after"].concat();
        for output in ["/dev/stdout", "/dev/fd/1", "link"] {
            let script = format!("(printf before; \"$0\" net.prototxt net.caffemodel {output}; printf after) > log");
            shell(&scratch, &script);
            assert_eq!(fs::read(scratch.path("log")).unwrap(), wanted, "{output}");
        }
        shell(&scratch, "(printf before >&3; \"$0\" net.prototxt net.caffemodel /dev/fd/3; printf after >&3) 3>> l");
        assert_eq!(fs::read(scratch.path("l")).unwrap(), wanted);
        assert!(!shell(&scratch, "\"$0\" net.prototxt net.caffemodel /dev/stdout >> net.caffemodel").status.success());
    }

    #[test]
    fn an_interrupted_batch_leaves_whole_pairs_and_nothing_else() {
        let scratch = dense(40, 1.0);
        let jobs: String = (0..2000).map(|job| format!("net.prototxt net.caffemodel out/{job}.onnx\n")).collect();
        scratch.write("jobs", jobs);
        for _ in 0..5 {
            _ = fs::remove_dir_all(scratch.path("out"));
            let mut batch = Command::new(BINARY);
            batch.args(["batch", "--manifest", "jobs", "--external-data"]).current_dir(scratch.path(""));
            let mut batch = batch.stderr(Stdio::null()).spawn().unwrap();
            while !scratch.path("out/3.onnx").exists() && batch.try_wait().unwrap().is_none() {
                std::thread::sleep(std::time::Duration::from_millis(1));
            }
            shell(&scratch, &format!("kill -TERM {}", batch.id()));
            let status = batch.wait().unwrap();
            assert!(status.signal() == Some(15) || status.success());
            for pair in scratch.listing("out").chunks(2) {
                assert_eq!(pair, [pair[0].clone(), format!("{}.data", pair[0])]);
            }
        }
    }

    /// Stands in for a network file system, which reports a full quota only when a file is closed.
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    #[test]
    fn an_error_at_close_fails_the_job() {
        const FAILING_CLOSE: &str = r#"
            extern "C" { fn fcntl(fd: i32, command: i32, ...) -> i32; fn __errno_location() -> *mut i32; fn __close(fd: i32) -> i32; }
            #[no_mangle]
            pub unsafe extern "C" fn close(fd: i32) -> i32 {
                const F_GETFL: i32 = 3; const O_WRONLY: i32 = 1; const EDQUOT: i32 = 122;
                let is_output = fcntl(fd, F_GETFL) & 3 == O_WRONLY;
                let result = __close(fd);
                if is_output { *__errno_location() = EDQUOT; -1 } else { result }
            }"#;
        let scratch = example();
        scratch.write("nfs.rs", FAILING_CLOSE);
        let mut rustc = Command::new("rustc");
        rustc.arg("--crate-type=cdylib").arg(scratch.path("nfs.rs")).arg("--out-dir").arg(scratch.path(""));
        assert!(rustc.status().unwrap().success());
        scratch.write("out", "earlier");
        for command in ["net.prototxt net.caffemodel out", "weights export net.caffemodel out"] {
            let done = shell(&scratch, &format!("LD_PRELOAD=./libnfs.so \"$0\" {command}"));
            assert_mentions(&String::from_utf8_lossy(&done.stderr), &["cannot write", "quota"]);
            assert_eq!(fs::read(scratch.path("out")).unwrap(), b"earlier");
        }
    }
}
