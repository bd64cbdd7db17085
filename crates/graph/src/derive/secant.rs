//! Slopes between two points: the elementwise rules of the discrete derivative.
//!
//! Each rule makes the change of a node equal the sum of its operands' changes times their slopes. A plain quotient
//! does that too, but loses its digits as the points meet, so each rule has a form that does not cancel.

use rustc_hash::FxHashMap;

use super::slope::slope;
use crate::{Binary, Op, Unary, Var, substitute};

/// Where a reverse sweep takes its slopes: at the graph's own point, or between it and a second one.
#[derive(Default)]
pub struct Points<'g> {
    second: FxHashMap<usize, Var<'g>>,
}

impl<'g> Points<'g> {
    /// Between `input` and `other`, for everything that `output` is computed from.
    pub fn between(output: Var<'g>, input: Var<'g>, other: Var<'g>) -> Self {
        let first = Var::ancestors(&[output]);
        let second = substitute(&first, &[(input, other)]);
        Points { second: first.iter().map(|var| var.id).zip(second).collect() }
    }

    pub fn second(&self, var: Var<'g>) -> Var<'g> {
        *self.second.get(&var.id).unwrap_or(&var)
    }

    fn moves(&self, var: Var<'g>) -> bool {
        self.second(var) != var
    }

    pub fn mean(&self, var: Var<'g>) -> Var<'g> {
        mean(var, self.second(var))
    }

    /// The slope of an elementwise node in one of its operands.
    pub fn slope(&self, node: Var<'g>, operand: usize) -> Var<'g> {
        if !self.moves(node) {
            return slope(node, operand);
        }
        let ends = |var| [var, self.second(var)];
        let x = ends(node.arg(0));
        let op = match node.op() {
            Op::Unary(op) => return unary(op, x),
            Op::Binary(op) => op,
            op => unreachable!("{op:?} is not elementwise"),
        };
        let y = ends(node.arg(1));
        match (op, operand) {
            (Binary::Add | Binary::Sub, _) => slope(node, operand),
            (Binary::Mul, _) => self.mean(node.arg(1 - operand)),
            (Binary::Div, 0) => mean(1.0 / y[0], 1.0 / y[1]),
            (Binary::Div, _) => -(mean(x[0], x[1]) / (y[0] * y[1])),
            // The base moves first, and then the exponent.
            (Binary::Pow, 0) => smooth(x, x[0].abs(), |x| x.binary(Binary::Pow, y[0])),
            (Binary::Pow, _) => smooth(y, 1.0 / x[1].log().abs(), |y| x[1].binary(Binary::Pow, y)),
            (Binary::Less, 0) => jump(ends(node), [x[0] - y[0], x[1] - y[1]]),
            (Binary::Less, _) => jump(ends(node), [y[0] - x[0], y[1] - x[1]]),
        }
    }

    /// The slope of a selection in its condition, which matters only where the two points take different branches.
    pub fn switch_slope(&self, node: Var<'g>) -> Var<'g> {
        let (condition, zero) = (node.arg(0), node.graph.number(0.0));
        if !self.moves(condition) {
            return zero;
        }
        let taken = |condition: Var<'g>| condition.select(self.mean(node.arg(1)), self.mean(node.arg(2)));
        let conditions = [condition, self.second(condition)];
        jump(conditions.map(taken), conditions)
    }

    /// The share of the two points that take a selection's first branch.
    pub fn share_taken(&self, node: Var<'g>) -> Var<'g> {
        let taken = |condition: Var<'g>| match condition.op() {
            Op::Binary(Binary::Less) => condition,
            _ => condition.select(node.graph.number(1.0), node.graph.number(0.0)),
        };
        mean(taken(node.arg(0)), taken(self.second(node.arg(0))))
    }
}

fn mean<'g>(a: Var<'g>, b: Var<'g>) -> Var<'g> {
    if a == b { a } else { (a + b) * 0.5 }
}

fn unary<'g>(op: Unary, x: [Var<'g>; 2]) -> Var<'g> {
    let [a, b] = x;
    let number = |value| a.graph.number(value);
    let function = |x: Var<'g>| x.unary(op);
    match op {
        Unary::Neg => number(-1.0),
        Unary::Frozen => number(0.0),
        Unary::OneMinusSquare => -(a + b),
        Unary::Sqrt => 1.0 / (a.sqrt() + b.sqrt()),
        Unary::Abs => ratio_or_zero(a + b, a.abs() + b.abs()),
        Unary::Sign => jump(x.map(function), x),
        Unary::Exp | Unary::Sin | Unary::Cos => smooth(x, number(1.0), function),
        Unary::Log => smooth(x, a.abs(), function),
        Unary::Tan => smooth(x, a.cos().abs(), function),
        Unary::Tanh => tanh(a, b),
    }
}

fn ratio_or_zero<'g>(top: Var<'g>, bottom: Var<'g>) -> Var<'g> {
    bottom.select(top, top.graph.number(0.0)) / bottom.select(bottom, top.graph.number(1.0))
}

/// The slope of a function that is constant but for its steps.
fn jump<'g>(values: [Var<'g>; 2], at: [Var<'g>; 2]) -> Var<'g> {
    ratio_or_zero(values[1] - values[0], at[1] - at[0])
}

/// The slope of a function that bends over the length `scale`: the quotient for distant points, and for near ones the
/// mean derivative by three-point Gauss quadrature, whose error there is below rounding.
fn smooth<'g>([a, b]: [Var<'g>; 2], scale: Var<'g>, function: impl Fn(Var<'g>) -> Var<'g>) -> Var<'g> {
    let gap = b - a;
    let far = (0.005 * scale).less(gap.abs());
    let variable = a.graph.input(gap.shape());
    let derivative = super::forward(&[function(variable)], &[(variable, a.graph.number(1.0).like(gap))]);
    // Distant points keep the quadrature at `a`, so that the unused branch stays within the function's domain.
    let reach = far.select(a.graph.number(0.0), gap);
    let at = |node: f64| substitute(&derivative, &[(variable, a + reach * (0.5 + node))])[0];
    let node = 0.15_f64.sqrt();
    let quadrature = (at(-node) + at(node)) * (5.0 / 18.0) + at(0.0) * (8.0 / 18.0);
    far.select((function(b) - function(a)) / far.select(gap, a.graph.number(1.0)), quadrature)
}

/// For near points the slope is (1 − tanh a tanh b) tanh(d) / d, and below 0.1 a Padé form gives tanh(d) / d exactly.
fn tanh<'g>(a: Var<'g>, b: Var<'g>) -> Var<'g> {
    let gap = b - a;
    let square = gap * gap;
    let near = square.less(a.graph.number(0.01));
    let top = (1.0 - a.tanh() * b.tanh()) * ((square + 105.0) * square + 945.0);
    let bottom = (15.0 * square + 420.0) * square + 945.0;
    near.select(top, b.tanh() - a.tanh()) / near.select(bottom, gap)
}
