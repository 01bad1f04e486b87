//! The last step before checking and writing: constants get a home, and values and nodes unique names.

use rustc_hash::FxHashMap;

use super::{Graph, Node, ValueId};

/// Names in use, each with the last number that was tried after it.
#[derive(Default)]
struct Names(FxHashMap<String, usize>);

impl Names {
    fn claim(&mut self, name: &mut String) {
        if let Some(&last) = self.0.get(name) {
            let numbered = (last + 1..).map(|number| (number, format!("{name}_{number}")));
            if let Some((number, free)) = numbered.into_iter().find(|(_, free)| !self.0.contains_key(free)) {
                self.0.insert(std::mem::replace(name, free), number);
            }
        }
        self.0.insert(name.clone(), 1);
    }
}

impl Graph {
    /// Lists new constants as initializers, and settles every name that is still a wish.
    pub fn settle(&mut self) {
        self.adopt_constants();
        // Before IR version 4, every initializer had to be an input too.
        let mut has_constants = false;
        self.body
            .walk(&mut |body| has_constants |= body.initializers.iter().any(|&id| !self.values[id].is_overridable));
        if has_constants && self.header.ir_version() < 4 {
            self.header.ir_version = Some(4);
        }

        let (mut names, mut wishes) = (Names::default(), Vec::new());
        names.0.insert(String::new(), 0);
        // Inputs and outputs choose first.
        let ends = self.body.inputs.iter().chain(&self.body.outputs).copied();
        wishes.extend(ends);
        self.body.walk(&mut |body| wishes.extend(body.defined()));
        for &id in wishes.iter().filter(|&&id| self.values[id].is_named) {
            names.0.insert(self.values[id].name.clone(), 1);
        }
        for id in wishes {
            let value = &mut self.values[id];
            if !std::mem::replace(&mut value.is_named, true) {
                names.claim(&mut value.name);
            }
        }

        let mut names = Names::default();
        let keeps_name = |node: &Node| node.is_from_file && !self.is_converted;
        self.body.walk(&mut |body| {
            names.0.extend(body.nodes.iter().filter(|node| keeps_name(node)).map(|node| (node.name.clone(), 1)));
        });
        self.body.walk_mut(&mut |body| {
            body.nodes.iter_mut().filter(|node| !keeps_name(node)).for_each(|node| names.claim(&mut node.name));
        });
    }

    /// A constant goes to the one body that reads it, where shape inference can see it, or else to the main one.
    fn adopt_constants(&mut self) {
        let mut is_defined = vec![false; self.values.len()];
        self.body.walk(&mut |body| body.defined().for_each(|id| is_defined[id.index()] = true));

        let (mut homes, mut order, mut number) = (FxHashMap::<ValueId, usize>::default(), Vec::new(), 0);
        self.body.walk(&mut |body| {
            for &id in body.nodes.iter().flat_map(|node| &node.inputs).chain(&body.outputs) {
                if !is_defined[id.index()] && self.values[id].tensor.is_some() {
                    let home = homes.entry(id).or_insert_with(|| {
                        order.push(id);
                        number
                    });
                    *home = if *home == number { number } else { 0 };
                }
            }
            number += 1;
        });
        let mut adopted = vec![Vec::new(); number];
        order.into_iter().for_each(|id| adopted[homes[&id]].push(id));
        let mut adopted = adopted.into_iter();
        self.body.walk_mut(&mut |body| body.initializers.extend(adopted.next().unwrap_or_default()));
    }
}
