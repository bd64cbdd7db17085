//! Checked constructors for every operation, and operators on top of them.

use crate::{Axis, Binary, Graph, Op, Shape, Unary, Var, simplify};

impl Graph {
    /// Applies any operation but an input. Only constants, broadcasts and slices take their shape from `shape`.
    pub fn apply<'g>(&'g self, op: &Op, args: &[Var<'g>], shape: Shape) -> Var<'g> {
        match *op {
            Op::Input(_) => panic!("an input has no value here"),
            Op::Constant(_) => self.insert(op.clone(), &[], shape),
            Op::Unary(op) => args[0].unary(op),
            Op::Binary(op) => args[0].binary(op, args[1]),
            Op::Select => args[0].select(args[1], args[2]),
            Op::Product => args[0].dot(args[1]),
            Op::Transpose => args[0].t(),
            Op::Sum(axis) => args[0].sum(axis),
            Op::Broadcast => args[0].broadcast(shape),
            Op::Slice(axis, start) => args[0].slice(axis, start, shape.along(axis)),
            Op::Concat(axis) => Var::concat(axis, args),
            Op::GramSolve => args[0].gram_solve(args[1]),
            Op::Solve => args[0].solve(args[1]),
        }
    }
}

macro_rules! unary_methods {
    ($($name:ident $op:ident),*) => {
        $(pub fn $name(self) -> Self {
            self.unary(Unary::$op)
        })*
    };
}

impl<'g> Var<'g> {
    unary_methods!(abs Abs, sign Sign, sqrt Sqrt, exp Exp, log Log, sin Sin, cos Cos, tanh Tanh, frozen Frozen);

    pub fn unary(self, op: Unary) -> Self {
        let x = self.unrepeated();
        simplify::unary(op, x).unwrap_or_else(|| self.graph.insert(Op::Unary(op), &[x], x.shape())).like(self)
    }

    pub fn binary(self, op: Binary, other: Self) -> Self {
        let (a, b) = (self.unrepeated(), other.unrepeated());
        simplify::binary(op, a, b)
            .unwrap_or_else(|| self.graph.insert(Op::Binary(op), &[a, b], a.shape().broadcast(b.shape())))
            .broadcast(self.shape().broadcast(other.shape()))
    }

    pub fn powf(self, exponent: f64) -> Self {
        self.binary(Binary::Pow, self.graph.number(exponent))
    }

    pub fn less(self, other: Self) -> Self {
        self.binary(Binary::Less, other)
    }

    pub fn min(self, other: Self) -> Self {
        other.less(self).select(other, self)
    }

    pub fn max(self, other: Self) -> Self {
        self.less(other).select(other, self)
    }

    /// `then` where this is not zero, and `otherwise` where it is.
    pub fn select(self, then: Self, otherwise: Self) -> Self {
        let joint = |args: &[Self]| args.iter().fold(Shape::SCALAR, |shape, arg| shape.broadcast(arg.shape()));
        let args = [self, then, otherwise].map(Var::unrepeated);
        match self.as_number() {
            Some(0.0) => otherwise,
            Some(_) => then,
            None if then == otherwise => then,
            None => self.graph.insert(Op::Select, &args, joint(&args)),
        }
        .broadcast(joint(&[self, then, otherwise]))
    }

    /// The matrix product.
    pub fn dot(self, other: Self) -> Self {
        assert_eq!(self.shape().cols, other.shape().rows, "the inner sizes of a product differ");
        let shape = Shape::new(self.shape().rows, other.shape().cols);
        simplify::product(self, other, shape).unwrap_or_else(|| self.graph.insert(Op::Product, &[self, other], shape))
    }

    /// The transpose.
    pub fn t(self) -> Self {
        let shape = self.shape().transposed();
        match self.op() {
            _ if shape == Shape::SCALAR => self,
            Op::Transpose => self.arg(0),
            Op::Broadcast => self.arg(0).t().broadcast(shape),
            _ => self.graph.insert(Op::Transpose, &[self], shape),
        }
    }

    pub fn sum(self, axis: Axis) -> Self {
        let shape = self.shape().with(axis, 1);
        if shape == self.shape() { self } else { self.graph.insert(Op::Sum(axis), &[self], shape) }
    }

    /// The mean of all elements.
    pub fn mean(self) -> Self {
        self.sum(Axis::Rows).sum(Axis::Cols) * (1.0 / self.shape().size() as f64)
    }

    pub fn broadcast(self, shape: Shape) -> Self {
        assert_eq!(self.shape().broadcast(shape), shape, "a broadcast cannot shrink");
        if shape == self.shape() { self } else { self.graph.insert(Op::Broadcast, &[self.unrepeated()], shape) }
    }

    pub(crate) fn like(self, other: Self) -> Self {
        self.broadcast(other.shape())
    }

    pub fn slice(self, axis: Axis, start: usize, length: usize) -> Self {
        assert!(start + length <= self.shape().along(axis), "a slice reaches past the end");
        let shape = self.shape().with(axis, length);
        simplify::slice(self, axis, start, shape)
            .unwrap_or_else(|| self.graph.insert(Op::Slice(axis, start), &[self], shape))
    }

    pub fn col(self, index: usize) -> Self {
        self.slice(Axis::Cols, index, 1)
    }

    pub fn columns(self) -> Vec<Self> {
        (0..self.shape().cols).map(|index| self.col(index)).collect()
    }

    pub fn concat(axis: Axis, parts: &[Self]) -> Self {
        let first = parts[0];
        assert!(parts.iter().all(|part| part.shape().with(axis, 1) == first.shape().with(axis, 1)));
        let parts = simplify::join_slices(axis, parts);
        if let [only] = parts[..] {
            return only;
        }
        let length = parts.iter().map(|part| part.shape().along(axis)).sum();
        first.graph.insert(Op::Concat(axis), &parts, first.shape().with(axis, length))
    }

    /// See [`Op::Solve`].
    pub fn solve(self, right_side: Self) -> Self {
        let size = right_side.shape().size();
        assert_eq!([self.shape(), right_side.shape()], [Shape::new(size, size), Shape::row(size)]);
        self.graph.insert(Op::Solve, &[self, right_side], right_side.shape())
    }

    /// See [`Op::GramSolve`].
    pub fn gram_solve(self, right_side: Self) -> Self {
        assert_eq!(right_side.shape(), Shape::row(self.shape().rows));
        self.graph.insert(Op::GramSolve, &[self, right_side], right_side.shape())
    }
}

impl std::ops::Neg for Var<'_> {
    type Output = Self;

    fn neg(self) -> Self {
        self.unary(Unary::Neg)
    }
}

macro_rules! operators {
    ($($op:ident $method:ident),*) => {$(
        impl std::ops::$op for Var<'_> {
            type Output = Self;

            fn $method(self, other: Self) -> Self {
                self.binary(Binary::$op, other)
            }
        }

        impl std::ops::$op<f64> for Var<'_> {
            type Output = Self;

            fn $method(self, other: f64) -> Self {
                self.binary(Binary::$op, self.graph.number(other))
            }
        }

        impl<'g> std::ops::$op<Var<'g>> for f64 {
            type Output = Var<'g>;

            fn $method(self, other: Var<'g>) -> Var<'g> {
                other.graph.number(self).binary(Binary::$op, other)
            }
        }
    )*};
}

operators!(Add add, Sub sub, Mul mul, Div div);
