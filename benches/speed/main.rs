//! Times every feature through the command and the library, against `cp`, on models that it makes itself.
//!
//!     cargo bench --bench speed [-- convert|options|layers|batch|jobs|depth ...]
//!
//! Peak memory needs GNU time. The models stay in `target/tmp/speed`, where `benches/python_speed.py` finds them.

mod models;

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Instant;

use caffe2onnx::ndarray::ArrayD;
use caffe2onnx::{Net, Options, Result};
use npyz::WriterBuilder;

const BINARY: &str = env!("CARGO_BIN_EXE_caffe2onnx");

struct Bench {
    folder: PathBuf,
    /// Emptied before each run, so that no run pays for deleting another's file.
    scratch: PathBuf,
}

impl Bench {
    fn model(&self, name: &str) -> Result<[PathBuf; 2]> {
        let text = match name {
            "tiny" => models::chain(8),
            "mobilenet" => models::mobilenet(),
            "resnet50" => models::resnet([3, 4, 6, 3]),
            "resnet152" => models::resnet([3, 8, 36, 3]),
            "vgg16" => models::vgg(4096),
            "vgg16-wide" => models::vgg(14000),
            _ => models::chain(name.parse().unwrap_or_default()),
        };
        models::make(&self.folder, name, &text)
    }

    /// The median time of each piece of work, in milliseconds. They take turns, so that all meet the same noise.
    fn medians<const N: usize>(&self, works: [&dyn Fn() -> Result<()>; N]) -> Result<[f64; N]> {
        let mut times = [const { Vec::new() }; N];
        let begun = Instant::now();
        while times[0].len() < 7 || (times[0].len() < 41 && begun.elapsed().as_secs() < 3) {
            for (work, times) in works.iter().zip(&mut times) {
                _ = fs::remove_dir_all(&self.scratch);
                fs::create_dir_all(&self.scratch)?;
                let start = Instant::now();
                work()?;
                times.push(start.elapsed().as_secs_f64() * 1e3);
            }
        }
        Ok(times.map(|mut times| {
            times.sort_by(f64::total_cmp);
            times[times.len() / 2]
        }))
    }

    /// Prints one row: `cp` of `file`, the command with `arguments`, and the same work through the library.
    fn row(
        &self,
        label: &str,
        file: &Path,
        arguments: &[&dyn AsRef<OsStr>],
        library: &dyn Fn() -> Result<()>,
    ) -> Result<()> {
        let words = || arguments.iter().map(|word| word.as_ref());
        let copy = || succeed(Command::new("cp").arg("-r").arg(file).arg(self.scratch.join("copy")));
        let [cp, command, library] = self.medians([&copy, &|| succeed(Command::new(BINARY).args(words())), library])?;
        let timed = Command::new("time").args(["-f", "%M", BINARY]).args(words()).stdout(Stdio::null()).output();
        let kib = timed.ok().and_then(|done| String::from_utf8_lossy(&done.stderr).lines().last()?.parse::<f64>().ok());
        let memory = kib.map_or("?".into(), |kib| format!("{:.0}", kib / 1024.0));
        println!("| {label} | {cp:.1} | {command:.1} | {:.2} | {library:.1} | {memory} |", command / cp);
        Ok(())
    }

    fn convert(&self, name: &str, words: &str) -> Result<()> {
        let [prototxt, caffemodel] = self.model(name)?;
        let out = self.scratch.join("net.onnx");
        let words: Vec<&str> = words.split_whitespace().collect();
        let options = caffe2onnx::cli::parse_options(&words)?;
        let mut arguments: Vec<&dyn AsRef<OsStr>> = vec![&prototxt, &caffemodel, &out];
        arguments.extend(words.iter().map(|word| word as &dyn AsRef<OsStr>));
        let label = format!("{name} ({:.1} MB) {}", fs::metadata(&caffemodel)?.len() as f64 / 1e6, words.join(" "));
        self.row(label.trim(), &caffemodel, &arguments, &|| {
            caffe2onnx::convert(&prototxt, &caffemodel, &out, &options).map(drop)
        })
    }

    fn batch(&self) -> Result<()> {
        let folder = self.folder.join("many");
        for index in 0..1000 {
            models::make(&folder.join(format!("team{}", index % 20)), &format!("net{index}"), &models::chain(20))?;
        }
        let library = || {
            caffe2onnx::convert_all(
                &caffe2onnx::find_jobs(&[&folder], &self.scratch, &Options::default())?,
                0,
                |_, _| (),
            )
            .map(drop)
        };
        self.row("batch of 1,000", &folder, &[&"batch", &folder, &"--out-dir", &self.scratch], &library)
    }

    fn jobs(&self, name: &str) -> Result<()> {
        let [p, c] = self.model(name)?;
        let out = self.scratch.join("out");
        let options = Options::default();
        let [onnx, npz, feed] = ["onnx", "npz", "npy"].map(|extension| p.with_extension(extension));
        caffe2onnx::convert(&p, &c, &onnx, &Options { optimize: false, ..Options::default() })?;
        caffe2onnx::export_weights(&c, &npz)?;
        let shape: Vec<usize> =
            Net::open(&p, &c)?.inputs()[0].shape.iter().flatten().filter_map(|size| size.fixed()).collect();
        let input = ArrayD::from_elem(&shape[..], 0.5);
        let dims: Vec<u64> = shape.iter().map(|&size| size as u64).collect();
        let file = std::io::BufWriter::new(fs::File::create(&feed)?);
        let mut writer = npyz::WriteOptions::new().default_dtype().shape(&dims).writer(file).begin_nd()?;
        writer.extend(input.iter().copied()).and_then(|()| writer.finish())?;

        let row = |job: &str, arguments: &[&dyn AsRef<OsStr>], library: &dyn Fn() -> Result<()>| {
            self.row(&format!("{job} {name}"), &c, arguments, library)
        };
        row("inspect", &[&"inspect", &p, &c], &|| caffe2onnx::inspect(&[&p, &c], &options, true).map(drop))?;
        row("weights export", &[&"weights", &"export", &c, &out], &|| caffe2onnx::export_weights(&c, &out).map(drop))?;
        row("weights import", &[&"weights", &"import", &c, &npz, &out], &|| {
            caffe2onnx::import_weights(&c, &npz, &out).map(drop)
        })?;
        row("rewrite", &[&"rewrite", &onnx, &out], &|| {
            caffe2onnx::rewrite(&onnx, &out, &Default::default()).map(drop)
        })?;
        row("run", &[&"run", &p, &c, &"--feed", &feed], &|| {
            Net::open(&p, &c)?.forward(&[("data", input.view())], &[]).map(drop)
        })?;
        row("verify", &[&"verify", &p, &c, &onnx], &|| {
            caffe2onnx::verify(&p, &c, &onnx, &options, &Default::default()).map(drop)
        })?;
        let net = Net::open(&p, &c)?;
        let [again] = self.medians([&|| net.forward(&[("data", input.view())], &[]).map(drop)])?;
        println!("| a further forward pass, {name} | | | | {again:.1} | |");
        Ok(())
    }

    /// Shows how the time to set a net up grows with its nodes.
    fn depth(&self, name: &str, text: &str) -> Result<()> {
        let [prototxt, caffemodel] = models::make(&self.folder, name, text)?;
        let net = Net::open(&prototxt, &caffemodel)?;
        let mut arrays = Vec::new();
        for input in net.inputs() {
            let shape: Vec<usize> = input.shape.iter().flatten().filter_map(|size| size.fixed()).collect();
            arrays.push((input.name.as_str(), ArrayD::from_elem(shape, 1.0)));
        }
        let inputs: Vec<_> = arrays.iter().map(|(name, array)| (*name, array.view())).collect();
        let open_and_run = || Net::open(&prototxt, &caffemodel)?.forward(&inputs, &[]).map(drop);
        let [first, further] = self.medians([&open_and_run, &|| net.forward(&inputs, &[]).map(drop)])?;
        println!("| opening and a first pass, {name} | | | | {first:.1} | |");
        println!("| a further forward pass, {name} | | | | {further:.2} | |");
        Ok(())
    }

    fn layers(&self, count: &str) -> Result<()> {
        self.convert(count, "")?;
        let [p, c] = self.model(count)?;
        let out = self.scratch.join("out");
        let onnx = p.with_extension("onnx");
        let nodes = caffe2onnx::convert(&p, &c, &onnx, &Options { optimize: false, ..Options::default() })?.nodes;
        let library = || caffe2onnx::rewrite(&onnx, &out, &Default::default()).map(drop);
        self.row(&format!("rewrite of {nodes} nodes"), &onnx, &[&"rewrite", &onnx, &out], &library)
    }
}

fn succeed(command: &mut Command) -> Result<()> {
    let done = command.stdout(Stdio::null()).output()?;
    if done.status.success() { Ok(()) } else { Err(caffe2onnx::Error::new(String::from_utf8_lossy(&done.stderr))) }
}

fn main() -> Result<()> {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("speed");
    let bench = Bench { scratch: folder.join("scratch"), folder };
    let parts: Vec<String> = std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    let wants = |part: &str| parts.is_empty() || parts.iter().any(|wanted| wanted == part);
    println!("| job | `cp`, ms | command, ms | × `cp` | Rust, ms | peak MiB |\n|---|--:|--:|--:|--:|--:|");
    if wants("convert") {
        ["tiny", "mobilenet", "resnet50", "resnet152", "vgg16", "vgg16-wide"]
            .iter()
            .try_for_each(|name| bench.convert(name, ""))?;
    }
    if wants("options") {
        let preprocessing = "--mean 104,117,123 --scale 0.017 --rgb --input-layout nhwc --input-type uint8";
        let options = [
            "--no-optimize",
            "--input-shape N,3,H,W",
            preprocessing,
            "--opset 21",
            "--external-data",
            "--inputs pooling5",
            "--fp16",
        ];
        options.iter().try_for_each(|words| bench.convert("resnet50", words))?;
        ["resnet152", "vgg16"].iter().try_for_each(|name| bench.convert(name, "--fp16"))?;
    }
    if wants("layers") {
        ["800", "8000", "50000", "80000"].iter().try_for_each(|count| bench.layers(count))?;
    }
    if wants("batch") {
        bench.batch()?;
    }
    if wants("jobs") {
        ["tiny", "mobilenet", "resnet50", "vgg16"].iter().try_for_each(|name| bench.jobs(name))?;
    }
    if wants("depth") {
        for blocks in [100, 1000] {
            bench.depth(&format!("blocks{blocks}"), &models::residual_blocks(blocks))?;
        }
        for steps in [200, 2000] {
            bench.depth(&format!("lstm{steps}"), &models::lstm(steps))?;
        }
    }
    Ok(())
}
