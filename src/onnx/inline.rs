//! Replaces each call of a model's own functions with the function's nodes.

use rustc_hash::FxHashMap;

use crate::Result;
use crate::graph::opset;
use crate::graph::proto::{AttributeProto, FunctionProto, GraphProto, ModelProto, NodeProto, OperatorSetIdProto};

/// Of calls and subgraphs together. It also ends a function that calls itself.
const MAX_DEPTH: usize = 32;
/// A few functions that each call the next twice could otherwise fill the memory.
const MAX_NODES: usize = 250_000;

pub fn inline_functions(model: &mut ModelProto) -> Result<()> {
    let functions = std::mem::take(&mut model.functions);
    // A graph that only calls functions need not import the standard operators.
    if standard_opset(&model.opset_import).is_none() {
        let version = functions.iter().filter_map(|function| standard_opset(&function.opset_import)).max();
        model.opset_import.push(OperatorSetIdProto { domain: Some(String::new()), version });
    }
    let keyed = functions.iter().map(|function| ((function.domain(), function.name(), function.overload()), function));
    let opset = standard_opset(&model.opset_import).unwrap_or_default();
    let mut inliner = Inliner { functions: keyed.collect(), opset, calls: 0, nodes: 0 };
    model.graph.iter_mut().try_for_each(|graph| inliner.graph(graph, 0))
}

fn standard_opset(imports: &[OperatorSetIdProto]) -> Option<i64> {
    imports.iter().find(|entry| matches!(entry.domain(), "" | "ai.onnx")).map(OperatorSetIdProto::version)
}

fn subgraphs(node: &mut NodeProto) -> impl Iterator<Item = &mut GraphProto> {
    node.attribute.iter_mut().flat_map(|attribute| attribute.g.iter_mut().chain(&mut attribute.graphs))
}

struct Inliner<'a> {
    /// By domain, name and overload.
    functions: FxHashMap<(&'a str, &'a str, &'a str), &'a FunctionProto>,
    opset: i64,
    calls: usize,
    nodes: usize,
}

impl Inliner<'_> {
    fn graph(&mut self, graph: &mut GraphProto, depth: usize) -> Result<()> {
        let written = std::mem::take(&mut graph.node);
        self.expand(written, depth, &mut graph.node)
    }

    fn expand(&mut self, nodes: Vec<NodeProto>, depth: usize, expanded: &mut Vec<NodeProto>) -> Result<()> {
        self.nodes += nodes.len();
        ensure!(depth <= MAX_DEPTH, "its functions and subgraphs are nested more than {MAX_DEPTH} deep");
        ensure!(self.nodes <= MAX_NODES, "its functions come to more than {MAX_NODES} nodes");
        for mut node in nodes {
            let function = self.functions.get(&(node.domain(), node.op_type(), node.overload())).copied();
            let Some(function) = function else {
                subgraphs(&mut node).try_for_each(|graph| self.graph(graph, depth + 1))?;
                expanded.push(node);
                continue;
            };
            self.calls += 1;
            let call = Call { node: &node, function, prefix: format!("{}#{}/", function.name(), self.calls) };
            call.require_opset(self.opset)?;
            self.expand(call.nodes(), depth + 1, expanded)?;
        }
        Ok(())
    }
}

/// The caller's name for each of a function's inputs.
type Arguments<'a> = FxHashMap<&'a str, &'a str>;

struct Call<'a> {
    node: &'a NodeProto,
    function: &'a FunctionProto,
    /// Makes the function's own names unique.
    prefix: String,
}

impl Call<'_> {
    /// ONNX lets a function import another opset than its model only where its operators are the same in both.
    fn require_opset(&self, of_model: i64) -> Result<()> {
        let own = standard_opset(&self.function.opset_import).unwrap_or(of_model);
        let Some(node) = self.function.node.iter().find(|node| opset::is_redefined(node.op_type(), own, of_model))
        else {
            return Ok(());
        };
        let function = self.function.name();
        let op = node.op_type();
        Err(error!("its function {function} has a {op} of opset {own}, in a model of opset {of_model}")
            .remedy("write the model and its functions in one opset"))
    }

    /// The function's nodes, on the caller's tensors and attributes.
    fn nodes(&self) -> Vec<NodeProto> {
        let given = self.node.input.iter().map(String::as_str).chain(std::iter::repeat(""));
        let arguments: Arguments = self.function.input.iter().map(String::as_str).zip(given).collect();
        let mut nodes = self.function.node.clone();
        nodes.iter_mut().for_each(|node| self.bind(node, &arguments));
        // A result may also be an input or another result, so each gets a node of its own.
        for (own, wanted) in self.function.output.iter().zip(&self.node.output).filter(|(_, name)| !name.is_empty()) {
            let input = vec![self.rename(own, &arguments)];
            let output = vec![wanted.clone()];
            nodes.push(NodeProto { op_type: Some("Identity".into()), input, output, ..NodeProto::default() });
        }
        nodes
    }

    fn rename(&self, name: &str, arguments: &Arguments) -> String {
        match arguments.get(name) {
            Some(&given) => given.to_owned(),
            None if name.is_empty() => String::new(),
            None => format!("{}{name}", self.prefix),
        }
    }

    fn bind(&self, node: &mut NodeProto, arguments: &Arguments) {
        for name in node.input.iter_mut().chain(&mut node.output) {
            *name = self.rename(name, arguments);
        }
        subgraphs(node).for_each(|graph| self.bind_graph(graph, arguments.clone()));
        node.attribute = std::mem::take(&mut node.attribute).into_iter().filter_map(|own| self.resolve(own)).collect();
    }

    fn bind_graph(&self, graph: &mut GraphProto, mut arguments: Arguments) {
        let inputs = graph.input.iter().map(|input| input.name());
        for hidden in inputs.chain(graph.initializer.iter().map(|tensor| tensor.name())) {
            arguments.remove(hidden);
        }
        let declared = graph.input.iter_mut().chain(&mut graph.output).chain(&mut graph.value_info);
        let names =
            declared.map(|info| &mut info.name).chain(graph.initializer.iter_mut().map(|tensor| &mut tensor.name));
        for name in names.flatten() {
            *name = self.rename(name, &arguments);
        }
        graph.node.iter_mut().for_each(|node| self.bind(node, &arguments));
    }

    /// An attribute that refers to one of the function's takes the caller's value, or else the default, or else goes.
    fn resolve(&self, attribute: AttributeProto) -> Option<AttributeProto> {
        if attribute.ref_attr_name().is_empty() {
            return Some(attribute);
        }
        let mut values = self.node.attribute.iter().chain(&self.function.attribute_proto);
        let value = values.find(|value| value.name() == attribute.ref_attr_name())?;
        Some(AttributeProto { name: attribute.name, ..value.clone() })
    }
}
