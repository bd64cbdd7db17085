//! The operations and the shapes they work on.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

/// The size of a matrix. A state is one row.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Shape {
    pub rows: usize,
    pub cols: usize,
}

impl Shape {
    pub const SCALAR: Shape = Shape::new(1, 1);

    pub const fn new(rows: usize, cols: usize) -> Self {
        Shape { rows, cols }
    }

    pub const fn row(cols: usize) -> Self {
        Shape::new(1, cols)
    }

    pub const fn size(self) -> usize {
        self.rows * self.cols
    }

    pub const fn transposed(self) -> Self {
        Shape::new(self.cols, self.rows)
    }

    pub const fn along(self, axis: Axis) -> usize {
        match axis {
            Axis::Rows => self.rows,
            Axis::Cols => self.cols,
        }
    }

    pub const fn with(self, axis: Axis, length: usize) -> Self {
        match axis {
            Axis::Rows => Shape::new(length, self.cols),
            Axis::Cols => Shape::new(self.rows, length),
        }
    }

    /// The shape of an elementwise result: an axis of length one is repeated to match the other operand.
    pub fn broadcast(self, other: Shape) -> Self {
        let join = |a: usize, b: usize| {
            assert!(a == b || a == 1 || b == 1, "{self:?} and {other:?} do not broadcast");
            a.max(b)
        };
        Shape::new(join(self.rows, other.rows), join(self.cols, other.cols))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Axis {
    Rows,
    Cols,
}

/// A constant, compared by its bits so that equal nodes can be shared.
#[derive(Clone, Copy, Debug)]
pub struct Number(pub f64);

impl PartialEq for Number {
    fn eq(&self, other: &Self) -> bool {
        self.0.to_bits() == other.0.to_bits()
    }
}

impl Eq for Number {}

impl Hash for Number {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.to_bits().hash(state);
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Unary {
    Neg,
    Abs,
    Sign,
    Sqrt,
    Exp,
    Log,
    Sin,
    Cos,
    Tan,
    Tanh,
    /// 1 − x², the slope of tanh in terms of its value. Networks spend enough time on it to give it a name.
    OneMinusSquare,
    /// The operand itself, but a constant to every derivative.
    Frozen,
}

impl Unary {
    #[inline]
    pub fn apply(self, x: f64) -> f64 {
        match self {
            Unary::Neg => -x,
            Unary::Abs => x.abs(),
            Unary::Frozen => x,
            Unary::Sign if x == 0.0 => x,
            Unary::Sign => x.signum(),
            Unary::Sqrt => x.sqrt(),
            Unary::Exp => x.exp(),
            Unary::Log => x.ln(),
            Unary::Sin => x.sin(),
            Unary::Cos => x.cos(),
            Unary::Tan => x.tan(),
            Unary::Tanh => x.tanh(),
            Unary::OneMinusSquare => 1.0 - x * x,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Binary {
    Add,
    Sub,
    Mul,
    Div,
    Pow,
    /// One where the first operand is the smaller, and zero elsewhere.
    Less,
}

impl Binary {
    #[inline]
    pub fn apply(self, a: f64, b: f64) -> f64 {
        match self {
            Binary::Add => a + b,
            Binary::Sub => a - b,
            Binary::Mul => a * b,
            Binary::Div => a / b,
            Binary::Pow => a.powf(b),
            Binary::Less => f64::from(a < b),
        }
    }
}

/// What a node computes. The set is closed under differentiation.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Op {
    Input(usize),
    /// Row-major values.
    Constant(Arc<[Number]>),
    Unary(Unary),
    Binary(Binary),
    /// `[condition, a, b]`: `a` where the condition is not zero, and `b` elsewhere.
    Select,
    /// The matrix product.
    Product,
    Transpose,
    /// Adds along an axis, which is left with length one.
    Sum(Axis),
    /// Repeats axes of length one up to the node's shape.
    Broadcast,
    /// The part that begins at an index and has the node's shape.
    Slice(Axis, usize),
    Concat(Axis),
    /// `[m, y]`: the row `x` with `x m mᵀ = y`. A row of `m` that depends on the rows above it is left out of the
    /// system, and its entry of `x` is zero.
    GramSolve,
    /// `[a, y]`: the row `x` with `x a = y`, for a square `a`.
    Solve,
}

/// An operation on earlier nodes.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Node {
    pub op: Op,
    pub args: Vec<usize>,
    pub shape: Shape,
}

impl Node {
    /// The value of a scalar constant.
    pub fn number(&self) -> Option<f64> {
        match &self.op {
            Op::Constant(values) if values.len() == 1 => Some(values[0].0),
            _ => None,
        }
    }
}
