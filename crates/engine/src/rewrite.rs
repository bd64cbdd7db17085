//! Replaces operations by cheaper or more general ones before lowering.

use saltus_graph::{Axis, Binary, Function, Op, Shape, Unary, Var};

const LARGEST_UNROLLED_POWER: f64 = 32.0;

/// Sums become products with ones, and small constant powers become multiplications and roots.
pub fn rewrite(function: &Function) -> Function {
    Function::build(&function.input_shapes(), |graph, inputs| {
        let ones = |shape| graph.number(1.0).broadcast(shape);
        let values = function.replay(inputs, |node, args| match node.op {
            Op::Sum(Axis::Rows) => ones(Shape::row(args[0].shape().rows)).dot(args[0]),
            Op::Sum(Axis::Cols) => args[0].dot(ones(Shape::new(args[0].shape().cols, 1))),
            Op::Unary(Unary::Frozen) => args[0],
            Op::Binary(Binary::Pow) => match args[1].as_number() {
                Some(power) if (32.0 * power).fract() == 0.0 && power.abs() <= LARGEST_UNROLLED_POWER => {
                    unrolled(args[0], power)
                }
                _ => args[0].binary(Binary::Pow, args[1]),
            },
            ref op => graph.apply(op, args, node.shape),
        });
        function.outputs().iter().map(|&output| values[output]).collect()
    })
}

fn unrolled(x: Var<'_>, power: f64) -> Var<'_> {
    match power {
        ..0.0 => 1.0 / unrolled(x, -power),
        ..1.0 => unrolled(x.sqrt(), 2.0 * power),
        1.0 => x,
        _ if power % 2.0 == 0.0 => {
            let root = unrolled(x, power / 2.0);
            root * root
        }
        _ => unrolled(x, power - 1.0) * x,
    }
}
