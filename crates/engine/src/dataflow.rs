//! What every back end asks of a program: which nodes differ between lanes, and what its sums are made of.

use saltus_graph::{Binary, Function, Node, Op, Shape};

use crate::Program;
use crate::rewrite::rewrite;

/// A node or its transpose. Transposes cost nothing, as they only change how an operand is read.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Operand {
    pub node: usize,
    pub transposed: bool,
}

impl Operand {
    pub fn t(self) -> Self {
        Operand { transposed: !self.transposed, ..self }
    }
}

/// One of the terms that a summed output adds up.
#[derive(Clone, Copy)]
pub enum Summand {
    /// Never formed for one lane: all stages and lanes of a tile go into one large product.
    Product(Operand, Operand),
    Value(Operand),
}

pub struct Dataflow {
    pub function: Function,
    pub lane_inputs: usize,
    lane_outputs: usize,
    pub varies: Vec<bool>,
    pub uses: Vec<usize>,
    pub totals: Vec<(Shape, Vec<Summand>)>,
}

impl Dataflow {
    pub fn new(program: &Program) -> Self {
        let function = rewrite(&program.function);
        let Program { lane_inputs, lane_outputs, .. } = *program;
        let count = function.nodes().len();
        let (mut varies, mut uses) = (vec![false; count], vec![0; count]);
        for (index, node) in function.nodes().iter().enumerate() {
            varies[index] = index < lane_inputs || node.args.iter().any(|&arg| varies[arg]);
            node.args.iter().for_each(|&arg| uses[arg] += 1);
        }
        function.outputs().iter().for_each(|&output| uses[output] += 1);
        let mut flow = Dataflow { function, lane_inputs, lane_outputs, varies, uses, totals: Vec::new() };
        let summed = &flow.function.outputs()[lane_outputs..];
        flow.totals = summed.iter().map(|&output| (flow.node(output).shape, flow.summands(output))).collect();
        flow
    }

    pub fn node(&self, index: usize) -> &Node {
        &self.function.nodes()[index]
    }

    pub fn lane_outputs(&self) -> &[usize] {
        &self.function.outputs()[..self.lane_outputs]
    }

    pub fn operand(&self, node: usize) -> Operand {
        match self.node(node) {
            Node { op: Op::Transpose, args, .. } => Operand { node: args[0], transposed: true },
            _ => Operand { node, transposed: false },
        }
    }

    pub fn shape(&self, operand: Operand) -> Shape {
        let shape = self.node(operand.node).shape;
        if operand.transposed { shape.transposed() } else { shape }
    }

    /// For each node, whether a lane's output or a summand reads it.
    pub fn results(&self) -> Vec<bool> {
        let mut is_read = vec![false; self.varies.len()];
        self.lane_outputs().iter().for_each(|&output| is_read[output] = true);
        for summand in self.totals.iter().flat_map(|(_, summands)| summands) {
            match summand {
                Summand::Product(a, b) => (is_read[a.node], is_read[b.node]) = (true, true),
                Summand::Value(value) => is_read[value.node] = true,
            }
        }
        is_read
    }

    /// For each node, whether it is computed. A product that is only summed is not.
    pub fn needed(&self) -> Vec<bool> {
        let mut needed = self.results();
        for (index, node) in self.function.nodes().iter().enumerate().rev() {
            let is_needed = needed[index];
            node.args.iter().for_each(|&arg| needed[arg] |= is_needed);
        }
        needed
    }

    fn is_zero(&self, index: usize) -> bool {
        let node = self.node(index);
        self.node(if node.op == Op::Broadcast { node.args[0] } else { index }).number() == Some(0.0)
    }

    fn summands(&self, output: usize) -> Vec<Summand> {
        let (mut summands, mut pending) = (Vec::new(), vec![self.operand(output)]);
        while let Some(operand) = pending.pop() {
            let node = self.node(operand.node);
            let arg = |index: usize| self.operand(node.args[index]);
            let turned = |arg: Operand| if operand.transposed { arg.t() } else { arg };
            let whole = node.args.iter().all(|&arg| self.node(arg).shape == node.shape);
            match node.op {
                _ if self.is_zero(operand.node) => {}
                _ if !self.varies[operand.node] => summands.push(Summand::Value(operand)),
                // A sum that is used again is formed anyway.
                Op::Binary(Binary::Add) if whole && self.uses[operand.node] == 1 => {
                    pending.extend([turned(arg(1)), turned(arg(0))]);
                }
                Op::Product if operand.transposed => summands.push(Summand::Product(arg(1).t(), arg(0).t())),
                Op::Product => summands.push(Summand::Product(arg(0), arg(1))),
                _ => summands.push(Summand::Value(operand)),
            }
        }
        summands
    }
}
