//! Whole Jacobians of a row in a row.

use super::reverse::{active, sweep};
use super::secant::Points;
use crate::{Axis, Op, Var};

/// The matrix whose row `k` is the gradient of element `k` of `output`.
pub fn jacobian<'g>(output: Var<'g>, input: Var<'g>) -> Var<'g> {
    rows(output, input, &Points::default())
}

/// A matrix `m` with `output(other) − output(input) = (other − input) mᵀ`, which is the [`jacobian`] where the two
/// points coincide.
pub fn discrete_jacobian<'g>(output: Var<'g>, input: Var<'g>, other: Var<'g>) -> Var<'g> {
    rows(output, input, &Points::between(output, input, other))
}

fn rows<'g>(output: Var<'g>, input: Var<'g>, points: &Points<'g>) -> Var<'g> {
    assert!(output.shape().rows == 1 && input.shape().rows == 1, "a Jacobian is taken of a row in a row");
    let count = output.shape().cols;
    let identity = output.graph.identity(count);
    let parts: Vec<Var<'g>> = if output.op() == Op::Concat(Axis::Cols) {
        output.args().into_iter().map(|part| rows(part, input, points)).collect()
    } else if treats_rows_alike(output, input) {
        sweep(&[(output, identity)], &[input], points, count)
    } else {
        (0..count).flat_map(|k| sweep(&[(output, identity.slice(Axis::Rows, k, 1))], &[input], points, 1)).collect()
    };
    Var::concat(Axis::Rows, &parts)
}

/// Whether one sweep can carry all the Jacobian's rows at once, as it can through a dense network.
fn treats_rows_alike<'g>(output: Var<'g>, input: Var<'g>) -> bool {
    let nodes = active(&[output], &[input]);
    nodes.iter().all(|node| {
        node.shape().rows == 1
            && match node.op() {
                Op::Product => !nodes.contains(&node.arg(1)),
                Op::GramSolve | Op::Solve | Op::Transpose => false,
                _ => true,
            }
    })
}
