//! The partial derivatives of elementwise operations.

use crate::{Binary, Op, Unary, Var};

/// The partial derivative of an elementwise node in one of its operands.
pub fn slope(node: Var<'_>, operand: usize) -> Var<'_> {
    let number = |value| node.graph.number(value);
    let x = node.arg(0);
    match node.op() {
        Op::Unary(op) => match op {
            Unary::Neg => number(-1.0),
            Unary::Abs => x.sign(),
            Unary::Sign | Unary::Frozen => number(0.0),
            Unary::Sqrt => 0.5 / node,
            Unary::Exp => node,
            Unary::Log => 1.0 / x,
            Unary::Sin => x.cos(),
            Unary::Cos => -x.sin(),
            Unary::Tan => 1.0 + node.powf(2.0),
            Unary::Tanh => node.unary(Unary::OneMinusSquare),
            Unary::OneMinusSquare => -2.0 * x,
        },
        Op::Binary(op) => {
            let y = node.arg(1);
            match (op, operand) {
                (Binary::Add, _) | (Binary::Sub, 0) => number(1.0),
                (Binary::Sub, _) => number(-1.0),
                (Binary::Mul, _) => node.arg(1 - operand),
                (Binary::Div, 0) => 1.0 / y,
                (Binary::Div, _) => -(node / y),
                (Binary::Pow, 0) => y * x.binary(Binary::Pow, y - 1.0),
                // At a base of zero the power vanishes faster than the logarithm grows.
                (Binary::Pow, _) => node * x.select(x, number(1.0)).log(),
                (Binary::Less, _) => number(0.0),
            }
        }
        op => unreachable!("{op:?} is not elementwise"),
    }
}
