//! Groups the nodes that differ between lanes into steps, each of which becomes one instruction.

use std::collections::BTreeSet;

use saltus_graph::{Binary, Node, Op, Shape, Unary};

use crate::Program;
use crate::cpu::instruction::Map;
use crate::dataflow::Dataflow;

/// Layers at least this wide are vectorised over their width, and everything else over lanes.
const WIDE: usize = 12;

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

pub struct Plan {
    flow: Dataflow,
    pub steps: Vec<(usize, Step)>,
    wide: BTreeSet<usize>,
}

impl std::ops::Deref for Plan {
    type Target = Dataflow;

    fn deref(&self) -> &Dataflow {
        &self.flow
    }
}

impl Plan {
    pub fn new(program: &Program) -> Self {
        let flow = Dataflow::new(program);
        let layers = (flow.function.nodes().iter().zip(&flow.varies))
            .filter(|&(node, &varies)| node.op == Op::Product && varies && !flow.varies[node.args[1]]);
        let wide = layers.map(|(node, _)| node.shape.cols).filter(|&width| width >= WIDE).collect();
        let mut plan = Plan { flow, steps: Vec::new(), wide };
        plan.steps = plan.needed_steps();
        plan
    }

    pub fn is_wide(&self, cols: usize) -> bool {
        self.wide.contains(&cols)
    }

    fn needed_steps(&self) -> Vec<(usize, Step)> {
        let mut needed = self.results();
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
