//! Finished graphs, which can be compiled or called from other graphs.

use rustc_hash::FxHashMap;

use crate::{Graph, Node, Op, Shape, Var};

/// An immutable graph. Its first nodes are its inputs, and every other node is needed by an output.
#[derive(Clone, Debug)]
pub struct Function {
    nodes: Vec<Node>,
    inputs: usize,
    outputs: Vec<usize>,
}

impl Function {
    pub fn new<'g>(inputs: &[Var<'g>], outputs: &[Var<'g>]) -> Self {
        let mut nodes = Vec::new();
        let mut index = FxHashMap::default();
        for (number, input) in inputs.iter().enumerate() {
            index.insert(input.id, number);
            nodes.push(Node { op: Op::Input(number), args: Vec::new(), shape: input.shape() });
        }
        for var in Var::ancestors(outputs) {
            if !index.contains_key(&var.id) {
                assert!(!matches!(var.op(), Op::Input(_)), "an output depends on an input that is not listed");
                let args = var.args().iter().map(|arg| index[&arg.id]).collect();
                index.insert(var.id, nodes.len());
                nodes.push(Node { op: var.op(), args, shape: var.shape() });
            }
        }
        Function { nodes, inputs: inputs.len(), outputs: outputs.iter().map(|output| index[&output.id]).collect() }
    }

    /// The function that `body` computes from inputs of the given shapes.
    pub fn build(shapes: &[Shape], body: impl for<'g> FnOnce(&'g Graph, &[Var<'g>]) -> Vec<Var<'g>>) -> Self {
        let graph = Graph::new();
        let inputs = graph.inputs(shapes);
        Function::new(&inputs, &body(&graph, &inputs))
    }

    pub fn nodes(&self) -> &[Node] {
        &self.nodes
    }

    /// The outputs, as indices of [`nodes`](Self::nodes).
    pub fn outputs(&self) -> &[usize] {
        &self.outputs
    }

    pub fn input_shapes(&self) -> Vec<Shape> {
        self.nodes[..self.inputs].iter().map(|node| node.shape).collect()
    }

    pub fn output_shapes(&self) -> Vec<Shape> {
        self.outputs.iter().map(|&output| self.nodes[output].shape).collect()
    }

    /// Adds this function's nodes to `graph`, with `args` for its inputs.
    pub fn call<'g>(&self, graph: &'g Graph, args: &[Var<'g>]) -> Vec<Var<'g>> {
        let values = self.replay(args, |node, operands| graph.apply(&node.op, operands, node.shape));
        self.outputs.iter().map(|&output| values[output]).collect()
    }

    /// Builds every node in turn with `rule`, from what its operands became, and returns what each node became.
    pub fn replay<'g>(&self, args: &[Var<'g>], mut rule: impl FnMut(&Node, &[Var<'g>]) -> Var<'g>) -> Vec<Var<'g>> {
        assert_eq!(args.iter().map(|arg| arg.shape()).collect::<Vec<_>>(), self.input_shapes());
        let mut values = args.to_vec();
        for node in &self.nodes[self.inputs..] {
            let operands: Vec<Var<'g>> = node.args.iter().map(|&arg| values[arg]).collect();
            values.push(rule(node, &operands));
        }
        values
    }
}

/// `outputs` with the first of each pair replaced by the second.
pub fn substitute<'g>(outputs: &[Var<'g>], pairs: &[(Var<'g>, Var<'g>)]) -> Vec<Var<'g>> {
    let mut replaced: FxHashMap<usize, Var<'g>> = pairs.iter().map(|&(old, new)| (old.id, new)).collect();
    for var in Var::ancestors(outputs) {
        let old = var.args();
        if !replaced.contains_key(&var.id) && old.iter().any(|arg| replaced.contains_key(&arg.id)) {
            let new: Vec<Var<'g>> = old.iter().map(|arg| *replaced.get(&arg.id).unwrap_or(arg)).collect();
            replaced.insert(var.id, var.graph.apply(&var.op(), &new, var.shape()));
        }
    }
    outputs.iter().map(|output| *replaced.get(&output.id).unwrap_or(output)).collect()
}
