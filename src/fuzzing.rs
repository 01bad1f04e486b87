//! The readers on bytes in memory, for the targets in `fuzz/` and for property tests. None may panic.

use crate::caffe::Definition;
use crate::caffe::weights::Weights;
use crate::convert::Model;
use crate::files::Source;
use crate::jobs::inspect::Survey;
use crate::jobs::rewrite::rewrite_graph;
use crate::{Options, Result, RewriteOptions, onnx};

/// Output beyond this is laid out but not produced: a line of prototxt can ask for gigabytes.
const MAX_PRODUCED: u64 = 1 << 20;

fn produce(graph: &crate::graph::Graph) -> Result<Vec<u8>> {
    let stream = onnx::encode(graph);
    if stream.len() <= MAX_PRODUCED { stream.into_bytes() } else { Ok(Vec::new()) }
}

/// Our final check must never be what catches bad input.
fn expect_no_fault<T>(result: Result<T>) -> Option<T> {
    result.inspect_err(|error| assert!(!error.to_string().contains("final check"), "{error}")).ok()
}

/// Converts a prototxt, with zeros for its weights.
pub fn prototxt(bytes: &[u8]) {
    let Some(definition) = expect_no_fault(Definition::from_source(&Source::from_bytes("net", bytes.into()))) else {
        return;
    };
    let model = Model { definition, weights: None };
    _ = Survey::of(&model, &Options::default());
    let dynamic = Options { input_shapes: "N,3,H,W".parse().into_iter().collect(), opset: 11, ..Options::default() };
    for options in [Options::default(), dynamic] {
        _ = expect_no_fault(model.convert(&options)).map(|converted| produce(&converted.graph));
    }
}

/// Reads every blob of a weight file, and converts the example net with it.
pub fn weights(bytes: &[u8]) {
    let source = Source::from_bytes("weights", bytes.into());
    _ = crate::caffe::mean::mean_from(&source);
    let Ok(weights) = Weights::from_source(source) else { return };
    weights.blobs().for_each(|(_, blob)| _ = blob.to_array());
    weights.layers.iter().for_each(|layer| _ = (weights.stored_parameters(layer), weights.stored_wiring(layer)));
    let example = Source::from_bytes("net", include_bytes!("../examples/edges.prototxt").into());
    let model =
        Model { definition: Definition::from_source(&example).expect("the example parses"), weights: Some(weights) };
    _ = expect_no_fault(model.convert(&Options::default())).map(|converted| produce(&converted.graph));
}

/// Runs every pass on an ONNX file. What comes out must be readable again.
pub fn onnx(bytes: &[u8]) {
    let Ok(onnx::Loaded { mut graph, .. }) = onnx::read_source(&Source::from_bytes("no/such/folder", bytes.into()))
    else {
        return;
    };
    let passes = Some(crate::passes().iter().rev().map(|pass| pass.name.to_owned()).collect());
    if expect_no_fault(rewrite_graph(&mut graph, &RewriteOptions { passes, ..RewriteOptions::default() })).is_some() {
        let written = produce(&graph).expect("the bytes are in memory");
        if !written.is_empty() {
            onnx::read_source(&Source::from_bytes("output", written)).expect("our own output is readable");
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::sample::Index;
    use proptest::test_runner::RngSeed;

    fn seeded() -> ProptestConfig {
        ProptestConfig {
            cases: 1500,
            rng_seed: RngSeed::Fixed(2027),
            failure_persistence: None,
            ..ProptestConfig::default()
        }
    }

    fn recorded(file: &str) -> Vec<Vec<u8>> {
        let entries = walkdir::WalkDir::new("tests/cases").sort_by_file_name().into_iter().flatten();
        let files: Vec<_> = entries.filter(|entry| entry.file_name().to_string_lossy().starts_with(file)).collect();
        files.iter().map(|entry| std::fs::read(entry.path()).unwrap()).filter(|bytes| !bytes.is_empty()).collect()
    }

    fn mutated(mut bytes: Vec<u8>, changes: Vec<(Index, u8)>, end: Option<Index>) -> Vec<u8> {
        for (at, byte) in changes {
            let at = at.index(bytes.len());
            bytes[at] = byte;
        }
        bytes.truncate(end.map_or(usize::MAX, |end| end.index(bytes.len())));
        bytes
    }

    fn mutations(files: Vec<Vec<u8>>, byte: impl Strategy<Value = u8>) -> impl Strategy<Value = Vec<u8>> {
        let changes = prop::collection::vec((any::<Index>(), byte), 1..4);
        (any::<Index>(), changes, prop::option::weighted(0.1, any::<Index>()))
            .prop_map(move |(file, changes, end)| mutated(files[file.index(files.len())].clone(), changes, end))
    }

    /// A recorded prototxt with some of its numbers replaced by awkward ones.
    fn with_other_numbers() -> impl Strategy<Value = Vec<u8>> {
        let files = recorded("net.prototxt");
        let number = prop::sample::select(
            &["0", "1", "2", "3", "7", "-1", "-5", "65536", "2147483647", "4294967295", "1e30", "nan"][..],
        );
        (any::<Index>(), prop::collection::vec((any::<Index>(), number), 1..4)).prop_map(move |(file, changes)| {
            let text = String::from_utf8_lossy(&files[file.index(files.len())]).into_owned();
            let mut words: Vec<&str> = text.split_inclusive(char::is_whitespace).collect();
            let numbers: Vec<usize> = (0..words.len()).filter(|&at| words[at].trim().parse::<f32>().is_ok()).collect();
            changes.iter().filter(|_| !numbers.is_empty()).for_each(|(at, number)| words[*at.get(&numbers)] = number);
            words.join(" ").into_bytes()
        })
    }

    fn literal_example() -> Vec<Vec<u8>> {
        let options =
            crate::Options { optimize: false, input_shapes: vec!["N,1,H,W".parse().unwrap()], ..Default::default() };
        vec![crate::convert_to_bytes("examples/edges.prototxt", "examples/edges.caffemodel", &options).unwrap().0]
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn the_parser_never_panics(text in mutations(recorded("net.prototxt"), prop::sample::select(&b"{}<>[]:,;-\"'\\#\n09xe.\xff\0"[..]))) {
            super::prototxt(&text);
        }

        #[test]
        fn awkward_numbers_never_panic(text in with_other_numbers()) {
            super::prototxt(&text);
        }

        #[test]
        fn mutated_weights_never_panic(bytes in mutations([recorded("net.caffemodel"), vec![std::fs::read("examples/edges.caffemodel").unwrap(); 200]].concat(), any::<u8>())) {
            super::weights(&bytes);
        }

        #[test]
        fn mutated_onnx_never_panics(bytes in mutations(literal_example(), any::<u8>())) {
            super::onnx(&bytes);
        }
    }
}
