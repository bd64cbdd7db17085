//! Groups the nodes that differ between lanes into steps, each of which becomes one instruction.

use std::collections::BTreeSet;

use saltus_graph::{Binary, Function, Node, Op, Shape, Unary};

use crate::Program;
use crate::cpu::instruction::Map;
use crate::rewrite::rewrite;

/// Layers at least this wide are vectorised over their width, and everything else over lanes.
const WIDE: usize = 12;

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

pub enum Step {
    /// The node's own operation.
    Plain,
    Elementwise(Map, Vec<usize>),
    Dense {
        input: usize,
        weights: usize,
        bias: Option<usize>,
        tanh: bool,
    },
}

/// One of the terms that a summed output adds up.
#[derive(Clone, Copy)]
pub enum Summand {
    /// Never formed for one lane: all stages and lanes of a tile go into one large product.
    Product(Operand, Operand),
    Value(Operand),
}

pub struct Plan {
    pub function: Function,
    pub lane_inputs: usize,
    lane_outputs: usize,
    pub varies: Vec<bool>,
    pub steps: Vec<(usize, Step)>,
    pub totals: Vec<(Shape, Vec<Summand>)>,
    wide: BTreeSet<usize>,
    uses: Vec<usize>,
}

impl Plan {
    pub fn new(program: &Program) -> Self {
        let function = rewrite(&program.function);
        let Program { lane_inputs, lane_outputs, .. } = *program;
        let count = function.nodes().len();
        let (mut varies, mut uses, mut wide) = (vec![false; count], vec![0; count], BTreeSet::new());
        for (index, node) in function.nodes().iter().enumerate() {
            varies[index] = index < lane_inputs || node.args.iter().any(|&arg| varies[arg]);
            node.args.iter().for_each(|&arg| uses[arg] += 1);
            if node.op == Op::Product && varies[index] && !varies[node.args[1]] {
                let weights = function.nodes()[node.args[1]].shape;
                wide.extend([weights.cols].into_iter().filter(|&width| width >= WIDE));
            }
        }
        function.outputs().iter().for_each(|&output| uses[output] += 1);
        let mut plan = Plan { function, lane_inputs, lane_outputs, varies, steps: vec![], totals: vec![], wide, uses };
        let summed = &plan.function.outputs()[lane_outputs..];
        plan.totals = summed.iter().map(|&output| (plan.node(output).shape, plan.summands(output))).collect();
        plan.steps = plan.needed_steps();
        plan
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

    pub fn is_wide(&self, cols: usize) -> bool {
        self.wide.contains(&cols)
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

    fn needed_steps(&self) -> Vec<(usize, Step)> {
        let mut needed = vec![false; self.varies.len()];
        self.lane_outputs().iter().for_each(|&output| needed[output] = true);
        for summand in self.totals.iter().flat_map(|(_, summands)| summands) {
            match summand {
                Summand::Product(a, b) => (needed[a.node], needed[b.node]) = (true, true),
                Summand::Value(value) => needed[value.node] = true,
            }
        }
        let mut steps = Vec::new();
        for node in (self.lane_inputs..needed.len()).rev() {
            if needed[node] && self.varies[node] {
                let step = self.dense(node).or_else(|| self.elementwise(node)).unwrap_or(Step::Plain);
                let reads = match &step {
                    Step::Plain => &self.node(node).args[..],
                    Step::Elementwise(_, args) => args,
                    Step::Dense { input, .. } => std::slice::from_ref(input),
                };
                reads.iter().for_each(|&arg| needed[arg] = true);
                steps.push((node, step));
            }
        }
        steps.reverse();
        steps
    }

    /// The operands of `node`, if it does `op` and can be folded into its one user, which has the given shape.
    fn foldable(&self, node: usize, op: Op, shape: Shape) -> Option<&[usize]> {
        let found = self.node(node);
        (found.op == op && self.uses[node] == 1 && self.varies[node] && found.shape == shape).then_some(&found.args)
    }

    fn dense(&self, node: usize) -> Option<Step> {
        let Node { op, args, shape } = self.node(node);
        let layer = |product: &[usize], bias, tanh| {
            let weights = self.node(product[1]).shape;
            // The sum of a row of states is no layer, and as one it would keep a lone trajectory from machine code.
            let is_sum = self.node(product[1]).op == Op::Broadcast && !self.is_wide(weights.rows);
            (!self.varies[product[1]] && weights.rows.max(weights.cols) >= WIDE && !is_sum).then(|| Step::Dense {
                input: product[0],
                weights: product[1],
                bias,
                tanh,
            })
        };
        let biased = |sum: &[usize], tanh| {
            let is_bias = !self.varies[sum[1]] && self.node(sum[1]).shape == Shape::row(shape.cols);
            layer(self.foldable(sum[0], Op::Product, *shape).filter(|_| is_bias)?, Some(sum[1]), tanh)
        };
        match op {
            Op::Product => layer(args, None, false),
            Op::Binary(Binary::Add) => biased(args, false),
            Op::Unary(Unary::Tanh) => biased(self.foldable(args[0], Op::Binary(Binary::Add), *shape)?, true),
            _ => None,
        }
    }

    fn elementwise(&self, node: usize) -> Option<Step> {
        let Node { op, args, shape } = self.node(node);
        let either_way = || [(args[0], args[1]), (args[1], args[0])].into_iter();
        let with_product = |op, (other, product)| {
            let factors = self.foldable(product, Op::Binary(Binary::Mul), *shape)?;
            Some((op, vec![factors[0], factors[1], other]))
        };
        let damped = |(other, slope)| {
            let is_slope = self.node(slope).op == Op::Unary(Unary::OneMinusSquare) && self.varies[slope];
            is_slope.then(|| (Map::Damp, vec![other, self.node(slope).args[0]]))
        };
        let (fused, plain) = match *op {
            Op::Binary(Binary::Add) => (either_way().find_map(|pair| with_product(Map::MulAdd, pair)), Map::Add),
            Op::Binary(Binary::Sub) => (with_product(Map::MulSubFrom, (args[0], args[1])), Map::Sub),
            Op::Binary(Binary::Mul) => (either_way().find_map(damped), Map::Mul),
            Op::Binary(Binary::Div) => (None, Map::Div),
            Op::Binary(Binary::Less) => (None, Map::Less),
            Op::Unary(Unary::Neg) => (None, Map::Neg),
            Op::Unary(Unary::Abs) => (None, Map::Abs),
            Op::Unary(Unary::Sign) => (None, Map::Sign),
            Op::Unary(Unary::Sqrt) => (None, Map::Sqrt),
            Op::Unary(Unary::Exp) => (None, Map::Exp),
            Op::Unary(Unary::Tanh) => (None, Map::Tanh),
            Op::Unary(Unary::OneMinusSquare) => (None, Map::OneMinusSquare),
            Op::Select => (None, Map::Select),
            Op::Broadcast => (None, Map::Copy),
            _ => return None,
        };
        let (op, args) = fused.unwrap_or((plain, args.clone()));
        Some(Step::Elementwise(op, args))
    }
}
