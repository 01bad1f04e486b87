//! The last step before checking and writing: constants get a home, and values and nodes unique names.
//!
//! Up to here a value is known by its id alone, so no pass needs to mind names. A file may use one name in a subgraph
//! and in a graph around it, which is valid only for as long as no node moves and no reader is redirected. The inner
//! value therefore gets a new name. Subgraphs that do not enclose each other may share names.

use rustc_hash::{FxHashMap, FxHashSet};

use super::{Body, Graph, Node, ValueId, Values};

/// Names in use, each with the last number that was tried after it.
#[derive(Default)]
struct Names(FxHashMap<String, usize>);

impl Names {
    fn reserve(&mut self, name: &str) {
        self.0.insert(name.to_owned(), 1);
    }

    /// Reserves `name`, after putting a number behind it if it is taken.
    fn claim(&mut self, name: &mut String) {
        if let Some(&last) = self.0.get(name) {
            let mut number = last + 1;
            while self.0.contains_key(&format!("{name}_{number}")) {
                number += 1;
            }
            self.0.insert(name.clone(), number);
            *name = format!("{name}_{number}");
        }
        self.reserve(name);
    }
}

impl Graph {
    /// Lists new constants as initializers, and gives every value a name that is unique in its scope.
    pub fn settle(&mut self) {
        self.adopt_constants();
        self.raise_ir_version();
        self.name_values();
        self.name_nodes();
    }

    /// A constant goes to the one body that reads it, where shape inference can see it, or else to the main one.
    fn adopt_constants(&mut self) {
        let is_defined = self.defined_values();
        // Bodies are numbered as they are walked, the main one being 0.
        let mut body_count = 0;
        let mut homes = FxHashMap::<ValueId, usize>::default();
        let mut homeless = Vec::new();
        self.body.walk(&mut |body| {
            let read = body.nodes.iter().flat_map(|node| &node.inputs).chain(&body.outputs);
            for &id in read.filter(|&&id| !is_defined[id.index()] && self.values[id].tensor.is_some()) {
                match homes.insert(id, body_count) {
                    None => homeless.push(id),
                    Some(home) if home != body_count => _ = homes.insert(id, 0),
                    Some(_) => {}
                }
            }
            body_count += 1;
        });
        let mut adopted = vec![Vec::new(); body_count];
        for id in homeless {
            adopted[homes[&id]].push(id);
        }
        let mut adopted = adopted.into_iter();
        self.body.walk_mut(&mut |body| body.initializers.extend(adopted.next().unwrap_or_default()));
    }

    /// For each value, whether some body brings it in.
    fn defined_values(&self) -> Vec<bool> {
        let mut is_defined = vec![false; self.values.len()];
        self.body.walk(&mut |body| body.defined().for_each(|id| is_defined[id.index()] = true));
        is_defined
    }

    /// Before IR version 4, every initializer had to be an input too.
    fn raise_ir_version(&mut self) {
        let is_constant = |&id: &ValueId| !self.values[id].is_overridable;
        let mut has_constants = false;
        self.body.walk(&mut |body| has_constants |= body.initializers.iter().any(is_constant));
        if has_constants && self.header.ir_version() < 4 {
            self.header.ir_version = Some(4);
        }
    }

    fn name_values(&mut self) {
        let mut shadowing = Vec::new();
        find_shadowing(&self.body, &self.values, &mut FxHashSet::default(), &mut shadowing);

        // Inputs and outputs choose first.
        let mut ids = [&self.body.inputs[..], &self.body.outputs].concat();
        let mut names = Names::default();
        names.0.insert(String::new(), 0);
        self.body.walk(&mut |body| {
            ids.extend(body.defined());
            // A file may declare a tensor that it does not have, and a new one must not inherit that.
            let declarations = body.rest.value_info.iter().zip(&body.described);
            declarations.filter(|(_, id)| **id == ValueId::ABSENT).for_each(|(info, _)| names.reserve(info.name()));
        });
        for &id in ids.iter().filter(|&&id| self.values[id].is_named) {
            names.reserve(&self.values[id].name);
        }
        for id in shadowing {
            self.values[id].is_named = false;
        }
        for id in ids {
            let value = &mut self.values[id];
            if !value.is_named {
                names.claim(&mut value.name);
                value.is_named = true;
            }
        }
        let is_defined = self.defined_values();
        self.body.walk_mut(&mut |body| update_declarations(body, &self.values, &is_defined));
    }

    /// The nodes of a file that is being rewritten keep their names.
    fn name_nodes(&mut self) {
        let keeps_name = |node: &Node| node.is_from_file && !self.is_converted;
        let mut names = Names::default();
        self.body.walk(&mut |body| {
            body.nodes.iter().filter(|node| keeps_name(node)).for_each(|node| names.reserve(&node.name));
        });
        self.body.walk_mut(&mut |body| {
            body.nodes.iter_mut().filter(|node| !keeps_name(node)).for_each(|node| names.claim(&mut node.name));
        });
    }
}

/// Collects the values whose name a body around them uses too.
fn find_shadowing<'a>(body: &Body, values: &'a Values, outer: &mut FxHashSet<&'a str>, found: &mut Vec<ValueId>) {
    let named = || body.defined().filter(|&id| values[id].is_named);
    found.extend(named().filter(|&id| outer.contains(&*values[id].name)));
    let mut subgraphs = body.nodes.iter().flat_map(Node::subgraphs).peekable();
    if subgraphs.peek().is_none() {
        return;
    }
    let mut own: Vec<&str> = named().map(|id| &*values[id].name).collect();
    own.retain(|name| outer.insert(name));
    for inner in subgraphs {
        find_shadowing(inner, values, outer, found);
    }
    for name in own {
        outer.remove(name);
    }
}

/// What a file declares about a value follows it to its new name, and goes when it goes.
fn update_declarations(body: &mut Body, values: &Values, is_defined: &[bool]) {
    let name = |id: ValueId| Some(values[id].name.clone());
    let rest = &mut *body.rest;
    let inputs = rest.input.iter_mut().zip(&body.inputs);
    let outputs = rest.output.iter_mut().zip(&body.outputs);
    let described = rest.value_info.iter_mut().zip(&body.described).filter(|(_, id)| **id != ValueId::ABSENT);
    for (info, &id) in inputs.chain(outputs).chain(described) {
        info.name = name(id);
    }
    for (sparse, &id) in rest.sparse_initializer.iter_mut().zip(&body.sparse) {
        sparse.values.iter_mut().for_each(|tensor| tensor.name = name(id));
    }

    let stays = |id: &ValueId| *id == ValueId::ABSENT || is_defined[id.index()];
    let mut ids = body.described.iter();
    rest.value_info.retain(|_| ids.next().is_none_or(stays));
    body.described.retain(stays);
}
