//! Reverse mode. The same sweep gives ordinary and discrete derivatives: only the slopes differ.

use rustc_hash::{FxHashMap, FxHashSet};

use super::cotangent::{Cotangent, Outer};
use super::secant::Points;
use crate::{Axis, Binary, Op, Shape, Var};

/// The gradients in `inputs` of the sum of each output weighted by the seed paired with it.
pub fn reverse<'g>(seeds: &[(Var<'g>, Var<'g>)], inputs: &[Var<'g>]) -> Vec<Var<'g>> {
    sweep(seeds, inputs, &Points::default(), 1)
}

/// The nodes between `inputs` and `outputs`, operands first.
pub fn active<'g>(outputs: &[Var<'g>], inputs: &[Var<'g>]) -> Vec<Var<'g>> {
    let mut moving: FxHashSet<usize> = inputs.iter().map(|input| input.id).collect();
    let mut nodes = Var::ancestors(outputs);
    nodes.retain(|node| {
        if node.args().iter().any(|arg| moving.contains(&arg.id)) {
            moving.insert(node.id);
        }
        moving.contains(&node.id)
    });
    nodes
}

/// A reverse sweep. With a `stack` above one, all active nodes are rows, and each cotangent has that many rows.
pub fn sweep<'g>(seeds: &[(Var<'g>, Var<'g>)], inputs: &[Var<'g>], points: &Points<'g>, stack: usize) -> Vec<Var<'g>> {
    assert!(inputs.iter().all(|input| matches!(input.op(), Op::Input(_))), "derivatives are taken in inputs");
    let nodes = active(&seeds.iter().map(|&(output, _)| output).collect::<Vec<_>>(), inputs);
    let pending = nodes.iter().map(|node| (node.id, Pending::default())).collect();
    let mut sweep = Sweep { points, stack, pending, guard: None };
    for &(output, seed) in seeds {
        assert_eq!(seed.shape(), sweep.shape(output));
        sweep.send(output, || seed);
    }
    for &node in nodes.iter().rev().filter(|node| !matches!(node.op(), Op::Input(_))) {
        sweep.visit(node);
    }
    let gradient = |input: &Var<'g>| {
        let shape = sweep.shape(*input);
        let total = sweep.pending.remove(&input.id).and_then(|pending| pending.cotangent.total(shape));
        total.unwrap_or_else(|| input.graph.zeros(shape))
    };
    inputs.iter().map(gradient).collect()
}

#[derive(Default)]
struct Pending<'g> {
    cotangent: Cotangent<'g>,
    /// Not zero where some branch that uses the node is taken. Nothing, until the node has a use.
    guard: Option<Var<'g>>,
}

struct Sweep<'a, 'g> {
    points: &'a Points<'g>,
    stack: usize,
    pending: FxHashMap<usize, Pending<'g>>,
    /// The condition under which the node being visited matters. A branch of `if` that is not taken may hold NaN,
    /// and must then add zero, not zero times NaN.
    guard: Option<Var<'g>>,
}

impl<'g> Sweep<'_, 'g> {
    fn shape(&self, var: Var<'g>) -> Shape {
        Shape::new(var.shape().rows * self.stack, var.shape().cols)
    }

    fn cotangent_of(&mut self, var: Var<'g>) -> Option<&mut Cotangent<'g>> {
        let pending = self.pending.get_mut(&var.id)?;
        let guard = self.guard.unwrap_or_else(|| var.graph.number(1.0));
        pending.guard = Some(match pending.guard {
            Some(earlier) if guard.as_number().is_none() => earlier.select(earlier, guard),
            _ => guard,
        });
        Some(&mut pending.cotangent)
    }

    fn guarded(&self, term: Var<'g>) -> Var<'g> {
        self.guard.map_or(term, |guard| guard.select(term, term.graph.number(0.0)))
    }

    /// Adds a term to an operand's cotangent, summed over the axes along which the operand was repeated.
    fn send(&mut self, var: Var<'g>, term: impl FnOnce() -> Var<'g>) {
        if !self.pending.contains_key(&var.id) {
            return;
        }
        let mut term = self.guarded(term());
        if term.as_number() == Some(0.0) {
            return;
        }
        for axis in [Axis::Rows, Axis::Cols] {
            if self.shape(var).along(axis) == 1 {
                term = term.sum(axis);
            }
        }
        self.cotangent_of(var).expect("the operand is active").add(term);
    }

    fn send_outer(&mut self, var: Var<'g>, factors: impl FnOnce() -> (Var<'g>, Var<'g>)) {
        if self.pending.contains_key(&var.id) {
            let (left, right) = factors();
            let term = Outer { left: self.guarded(left), right: self.guarded(right) };
            self.cotangent_of(var).expect("the operand is active").add_outer(term);
        }
    }

    fn visit(&mut self, node: Var<'g>) {
        let Pending { mut cotangent, guard } = self.pending.remove(&node.id).expect("the node is active");
        self.guard = guard.filter(|guard| guard.as_number().is_none());
        let most = match node.op() {
            Op::Transpose | Op::Concat(Axis::Rows) => usize::MAX,
            Op::Product => node.shape().rows,
            Op::Binary(Binary::Mul) if scaled_by_row(node).is_some() => node.shape().rows,
            _ => 0,
        };
        for outer in cotangent.take_outers(most) {
            self.pull_outer(node, outer);
        }
        if let Some(total) = cotangent.total(self.shape(node)) {
            self.pull(node, total);
        }
    }

    fn pull(&mut self, node: Var<'g>, g: Var<'g>) {
        let (points, args) = (self.points, node.args());
        match node.op() {
            Op::Input(_) | Op::Constant(_) => unreachable!("leaves have no operands"),
            Op::Unary(_) | Op::Binary(_) => {
                for (index, &arg) in args.iter().enumerate() {
                    self.send(arg, || g * points.slope(node, index));
                }
            }
            Op::Select => self.pull_select(node, g),
            Op::Product => {
                self.send(args[0], || g.dot(points.mean(args[1]).t()));
                if g.shape().rows == 1 {
                    self.send_outer(args[1], || (points.mean(args[0]), g));
                } else {
                    self.send(args[1], || points.mean(args[0]).t().dot(g));
                }
            }
            Op::Transpose => self.send(args[0], || g.t()),
            Op::Broadcast => self.send(args[0], || g),
            Op::Sum(_) => {
                let shape = self.shape(args[0]);
                self.send(args[0], || g.broadcast(shape));
            }
            Op::Slice(axis, start) => {
                self.cotangent_of(args[0]).expect("the operand is active").add_block(axis, start, g);
            }
            Op::Concat(axis) => {
                for (part, start, length) in parts(node, axis) {
                    self.send(part, || g.slice(axis, start, length));
                }
            }
            Op::Solve => {
                let solved = points.second(args[0]).t().solve(g);
                self.send(args[1], || solved);
                self.send_outer(args[0], || (node, -solved));
            }
            Op::GramSolve => {
                let (solved, m) = (points.second(args[0]).gram_solve(g), points.mean(args[0]));
                self.send(args[1], || solved);
                self.send_outer(args[0], || (solved, -node.dot(m)));
                self.send_outer(args[0], || (node, -solved.dot(m)));
            }
        }
    }

    fn pull_select(&mut self, node: Var<'g>, g: Var<'g>) {
        let (points, outer) = (self.points, self.guard);
        self.send(node.arg(0), || g * points.switch_slope(node));
        let share = points.share_taken(node);
        for (branch, share) in [(node.arg(1), share), (node.arg(2), 1.0 - share)] {
            if share.shape() == Shape::SCALAR {
                self.guard = Some(outer.map_or(share, |outer| outer * share));
            }
            self.send(branch, || g * share);
        }
    }

    fn pull_outer(&mut self, node: Var<'g>, Outer { left, right }: Outer<'g>) {
        let points = self.points;
        match node.op() {
            Op::Transpose => self.send_outer(node.arg(0), || (right, left)),
            Op::Concat(axis) => {
                for (part, start, length) in parts(node, axis) {
                    self.send_outer(part, || (left.slice(Axis::Cols, start, length), right));
                }
            }
            Op::Product => {
                let (a, b) = (node.arg(0), node.arg(1));
                self.send_outer(a, || (left, right.dot(points.mean(b).t())));
                self.send_outer(b, || (combine_rows(left, points.mean(a)), right));
            }
            _ => {
                let (matrix, row) = scaled_by_row(node).expect("no other node passes outer products on");
                self.send_outer(matrix, || (left, right * points.mean(row)));
                self.send(row, || combine_rows(left, points.mean(matrix)) * right);
            }
        }
    }
}

/// The operands of a concatenation, with where each begins and its length.
fn parts(node: Var<'_>, axis: Axis) -> impl Iterator<Item = (Var<'_>, usize, usize)> {
    node.args().into_iter().scan(0, move |end, part| {
        let (start, length) = (*end, part.shape().along(axis));
        *end += length;
        Some((part, start, length))
    })
}

/// The matrix and the row, if this node multiplies each row of the one by the other.
fn scaled_by_row(node: Var<'_>) -> Option<(Var<'_>, Var<'_>)> {
    if node.op() != Op::Binary(Binary::Mul) || node.shape().rows == 1 {
        return None;
    }
    let (a, b) = (node.arg(0), node.arg(1));
    [(a, b), (b, a)].into_iter().find(|(matrix, row)| matrix.shape() == node.shape() && row.shape().rows == 1)
}

/// `weights · matrix`, with a scaling of the rows done last so that the scaled matrix need not be kept.
fn combine_rows<'g>(weights: Var<'g>, matrix: Var<'g>) -> Var<'g> {
    scaled_by_row(matrix).map_or_else(|| weights.dot(matrix), |(matrix, row)| weights.dot(matrix) * row)
}
