//! Random graphs, with subgraphs and as few names as ONNX allows, compute the same after the passes.

use std::collections::BTreeSet;
use std::fmt::Write;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use prost::Message;
use tract_onnx::pb::{GraphProto, ModelProto};

use super::subgraph;
use crate::support::{Scratch, arrays, compare, execute, noise, onnx};

/// Constants that every body reads. All other tensors are 2 × 3.
const SHARED: &str = "ints flat 6\n ints matrix 2 3\n ints first 0\n ints past 2\n float one 1\n float zero 0\n";
const MAX_DEPTH: usize = 2;

/// Spends a list of random numbers on a graph. A shorter list, or smaller numbers, make a simpler one.
#[derive(Default)]
struct Generator {
    choices: std::vec::IntoIter<usize>,
    /// For each open body, the 2 × 3 tensors that it has defined so far.
    scopes: Vec<Vec<String>>,
    helpers: usize,
    open_branches: usize,
    open_scans: usize,
    has_branched_in_scan: bool,
}

impl Generator {
    fn choose(&mut self, count: usize) -> usize {
        self.choices.next().unwrap_or(0) % count
    }

    fn visible(&mut self) -> String {
        let names = self.scopes.concat();
        names[names.len() - 1 - self.choose(names.len())].clone()
    }

    /// The first name that is free here, which an earlier subgraph has most likely used.
    fn define(&mut self) -> String {
        let taken = self.scopes.concat();
        let name = (0..).map(|number| format!("t{number}")).find(|name| !taken.contains(name)).unwrap();
        self.scopes.last_mut().unwrap().push(name.clone());
        name
    }

    /// A name for a tensor of another shape.
    fn helper(&mut self) -> String {
        self.helpers += 1;
        format!("h{}", self.helpers)
    }

    fn step(&mut self) -> String {
        let a = self.visible();
        let b = self.visible();
        let h = self.helper();
        let kinds = if self.scopes.len() > MAX_DEPTH { 12 } else { 16 };
        // `@` stands for the result, which is named only after any subgraph has been made.
        let lines = match self.choose(kinds) {
            0 | 1 => format!("@ = Identity {a}"),
            2 => format!("@ = Tanh {a}"),
            3 => format!("@ = Sub {a} {b}"),
            4 => format!("noise {h} 2 3\n @ = Neg {h}"),
            5 => format!("@ = Mul {a} one"),
            6 => format!("{h} = Reshape {a} flat\n @ = Reshape {h} matrix"),
            7 => format!("{h} = Shape {b}\n @ = Reshape {a} {h}"),
            8 => format!("@ = Slice {a} first past"),
            9 => format!("noise {h} 3 3\n @ = Gemm {a} {h}"),
            10 => format!("noise {h} 3\n @ = Mul {a} {h}"),
            11 => format!("{h} = ReduceMax {a} : axes=[1]\n {h}d = Sub {a} {h}\n @ = Softmax {h}d"),
            // The engine cannot run a Scan inside an If, nor two Ifs inside a Scan.
            12 | 13 if self.open_branches == 0 => self.scan(&a),
            _ if self.open_scans > 0 && self.has_branched_in_scan => format!("@ = Neg {a}"),
            _ => self.branches(&a, &h),
        };
        lines.replace('@', &self.define())
    }

    fn branches(&mut self, tested: &str, h: &str) -> String {
        self.has_branched_in_scan |= self.open_scans > 0;
        self.open_branches += 1;
        let then = subgraph("then_branch", &self.body(Vec::new()));
        let otherwise = subgraph("else_branch", &self.body(Vec::new()));
        self.open_branches -= 1;
        format!(
            "{h} = ReduceSum {tested} : keepdims=0\n {h}c = Greater {h} zero
             raw node {{ op_type: 'If' input: '{h}c' output: '@' {then} {otherwise} }}"
        )
    }

    /// The body's inputs hide two names of the graphs around it.
    fn scan(&mut self, start: &str) -> String {
        let state = self.visible();
        let item = Some(self.visible()).filter(|item| *item != state).unwrap_or_else(|| self.helper());
        self.open_scans += 1;
        let body = subgraph("body", &self.body(vec![state, item]));
        self.open_scans -= 1;
        let count = "attribute { name: 'num_scan_inputs' type: INT i: 1 }";
        format!("raw node {{ op_type: 'Scan' input: ['{start}', 'sequence'] output: '@' {count} {body} }}")
    }

    fn body(&mut self, inputs: Vec<String>) -> String {
        let mut lines: String = inputs.iter().map(|name| format!("in {name} 2 3\n")).collect();
        self.scopes.push(inputs.clone());
        let most_steps = if self.scopes.len() == 1 { 10 } else { 4 };
        for _ in 0..=self.choose(most_steps) {
            writeln!(lines, "{}", self.step()).unwrap();
        }
        // Each input counts for the result, or the engine would not build a Scan.
        let mut operands = inputs;
        operands.extend([self.visible(), self.visible(), self.visible()]);
        let sum = self.define();
        let result = self.define();
        writeln!(lines, "{sum} = Sum {}\n {result} = Identity {sum}\n out {result} 2 3", operands.join(" ")).unwrap();
        self.scopes.pop();
        lines
    }
}

/// ONNX's rule, which the engine does not enforce: no node defines a name that is already visible.
fn assert_single_assignment(graph: &GraphProto, mut visible: BTreeSet<String>) {
    visible.extend(graph.input.iter().map(|input| input.name.clone()));
    visible.extend(graph.initializer.iter().map(|tensor| tensor.name.clone()));
    for node in &graph.node {
        assert!(node.input.iter().all(|name| visible.contains(name)), "{:?} is not defined", node.input);
        for inner in node.attribute.iter().filter_map(|attribute| attribute.g.as_ref()) {
            assert_single_assignment(inner, visible.clone());
        }
        node.output.iter().for_each(|name| assert!(visible.insert(name.clone()), "{name} is defined twice"));
    }
}

pub fn assert_valid_names(path: &std::path::Path) {
    let model = ModelProto::decode(&std::fs::read(path).unwrap()[..]).unwrap();
    assert_single_assignment(&model.graph.unwrap(), BTreeSet::new());
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn passes_keep_what_a_random_graph_computes(
        choices in prop::collection::vec(0..48usize, 0..200),
        passes in prop::collection::vec(prop::sample::select(caffe2onnx::passes().iter().map(|pass| pass.name).collect::<Vec<_>>()), 1..8),
    ) {
        let mut generator = Generator { choices: choices.into_iter(), ..Generator::default() };
        let lines = format!("{SHARED} in sequence 2 2 3\n {}", generator.body(vec!["x".into()]));
        let scratch = Scratch::new();
        let before = scratch.write("in.onnx", onnx::model(13, &lines));
        let after = scratch.path("out.onnx");
        assert_valid_names(&before);

        let passes = Some(passes.into_iter().map(String::from).collect());
        caffe2onnx::rewrite(&before, &after, &caffe2onnx::RewriteOptions { passes, ..Default::default() }).unwrap();
        assert_valid_names(&after);
        // The two signs take most branches both ways.
        for x in [noise(&[2, 3]), -noise(&[2, 3])] {
            let inputs = arrays(&[("x", &x), ("sequence", &noise(&[2, 2, 3]))]);
            let got = execute(&after, &inputs);
            for (name, wanted) in execute(&before, &inputs) {
                prop_assert_eq!(compare(got[&name].view(), wanted.view(), 1e-4), Ok(()), "{}", lines);
            }
        }
    }
}
