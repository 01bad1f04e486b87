//! Pairs the prototxts and weight files in folders.

use std::cell::LazyCell;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::job::Job;
use crate::Result;
use crate::caffe::Definition;
use crate::convert::Options;
use crate::words::join;

const PROTOTXT_ENDINGS: [&[&str]; 3] = [&["txt", "prototxt"], &["prototxt"], &["pbtxt"]];
const WEIGHT_ENDINGS: [&[&str]; 2] = [&["h5", "caffemodel"], &["caffemodel"]];

/// A file with its name less the ending.
type Named = (OsString, PathBuf);

#[derive(Default)]
struct Folder {
    prototxts: Vec<Named>,
    weights: Vec<Named>,
}

/// One job for each weight file under `folders`, with an output at the same place under `out_dir`. With several
/// folders, each gets a subfolder of its own name.
///
/// A weight file goes with the prototxt of the same stem, else with its folder's one deploy file.
pub fn find_jobs(folders: &[impl AsRef<Path>], out_dir: impl AsRef<Path>, options: &Options) -> Result<Vec<Job>> {
    let mut jobs = Vec::new();
    for root in folders.iter().map(AsRef::as_ref) {
        if !root.is_dir() {
            let reason = root.metadata().err().unwrap_or(std::io::ErrorKind::NotADirectory.into());
            return Err(error!("this is not a folder").caused_by(reason).remedy("check the path").in_file(root));
        }
        let own_name =
            root.canonicalize()?.file_name().filter(|_| folders.len() > 1).map(OsString::from).unwrap_or_default();
        let mirror = |path: &Path| out_dir.as_ref().join(&own_name).join(path.strip_prefix(root).unwrap_or(path));
        let mut found = BTreeMap::<PathBuf, Folder>::new();
        // Hidden entries hold version control's copies, and macOS's `._` twins of real files.
        let is_visible =
            |entry: &walkdir::DirEntry| entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b".");
        for entry in walkdir::WalkDir::new(root).sort_by_file_name().into_iter().filter_entry(is_visible) {
            let path = match entry {
                Ok(entry) if entry.file_type().is_dir() => continue,
                Ok(entry) => entry.into_path(),
                Err(error) => {
                    let path = error.path().unwrap_or(root).to_owned();
                    let prototxt =
                        Err(error!("cannot read the folder: {error}").caused_by(error.into()).in_file(&path));
                    jobs.push(Job { prototxt, output: mirror(&path), caffemodel: path, options: options.clone() });
                    continue;
                }
            };
            let folder = found.entry(path.parent().unwrap_or(root).to_owned()).or_default();
            folder.prototxts.extend(named(&path, &PROTOTXT_ENDINGS));
            folder.weights.extend(named(&path, &WEIGHT_ENDINGS));
        }
        for (path, folder) in found {
            let by_stem: HashMap<_, _> = folder.prototxts.iter().map(|(stem, path)| (stem, path)).collect();
            let deploy = LazyCell::new(|| folder.deploy_file());
            for (stem, caffemodel) in &folder.weights {
                let twin = by_stem.get(stem).filter(|twin| Definition::is_net(twin)).map(|twin| twin.to_path_buf());
                let prototxt = twin.map_or_else(|| deploy.clone().map_err(|error| error.in_file(caffemodel)), Ok);
                let output = mirror(&path).join(stem).with_added_extension("onnx");
                jobs.push(Job { prototxt, caffemodel: caffemodel.clone(), output, options: options.clone() });
            }
        }
    }
    Ok(jobs)
}

/// Each ending is a list of extensions, the last first.
fn named(path: &Path, endings: &[&[&str]]) -> Option<Named> {
    let stem = endings.iter().find_map(|ending| without_ending(path, ending))?;
    Some((stem.into_os_string(), path.to_owned()))
}

fn without_ending(path: &Path, extensions: &[&str]) -> Option<PathBuf> {
    let mut name = path;
    for extension in extensions {
        if !name.extension()?.eq_ignore_ascii_case(extension) {
            return None;
        }
        name = Path::new(name.file_stem()?);
    }
    Some(name.to_owned())
}

/// Keeps only the preferred nets, if there is a choice and any is.
fn prefer(nets: &mut Vec<&Named>, is_preferred: impl Fn(&Named) -> bool) {
    if nets.len() > 1 {
        let preferred: Vec<_> = nets.iter().copied().filter(|net| is_preferred(net)).collect();
        if !preferred.is_empty() {
            *nets = preferred;
        }
    }
}

impl Folder {
    /// The one prototxt that weights without a twin can belong to.
    fn deploy_file(&self) -> Result<PathBuf> {
        let mut nets: Vec<&Named> = self.prototxts.iter().filter(|(_, path)| Definition::is_net(path)).collect();
        let stems: HashSet<_> = self.weights.iter().map(|(stem, _)| stem).collect();
        let is_for_training = |path: &Path| {
            Definition::read(path)
                .is_ok_and(|net| net.layers.iter().any(|layer| crate::convert::roles::is_loss(layer.proto.r#type())))
        };
        prefer(&mut nets, |(_, path)| !is_for_training(path));
        prefer(&mut nets, |(stem, _)| !stems.contains(stem));
        let says_deploy = |(stem, _): &&&Named| stem.to_string_lossy().to_lowercase().contains("deploy");
        match (&nets[..], &nets.iter().filter(says_deploy).collect::<Vec<_>>()[..]) {
            ([(_, only)], _) | (_, [(_, only)]) => Ok(only.clone()),
            ([], _) => Err(error!("its folder has no prototxt of a net")
                .remedy("put the deploy file beside it, or use a --manifest")),
            _ => {
                let names =
                    join(nets.iter().take(10).map(|(_, path)| path.file_name().unwrap_or_default().display()), ", ");
                Err(error!("the folder is ambiguous: these weights may belong to any of {names}")
                    .remedy("give the prototxt and the weights one stem, or pair them in a --manifest"))
            }
        }
    }
}
