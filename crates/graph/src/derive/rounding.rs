//! Running error analysis: how much rounding can have changed a value.

use rustc_hash::FxHashMap;

use super::slope::slope;
use crate::{Op, Var};

/// A first-order bound on the error of `output`, in units of ε. Every node is rounded once, and each node paired in
/// `doubts` is uncertain by that much more.
pub fn rounding<'g>(output: Var<'g>, doubts: &[(Var<'g>, Var<'g>)]) -> Var<'g> {
    let mut errors: FxHashMap<usize, Var<'g>> =
        doubts.iter().map(|&(node, doubt)| (node.id, node.abs() + doubt)).collect();
    for node in Var::ancestors(&[output]) {
        let args = node.args();
        let of = |index: usize| errors[&args[index].id];
        let error = match node.op() {
            _ if errors.contains_key(&node.id) => continue,
            Op::Input(_) | Op::Constant(_) | Op::GramSolve | Op::Solve => node.abs(),
            Op::Unary(_) | Op::Binary(_) => (0..args.len()).fold(node.abs(), |sum, k| {
                // A constant exponent is exact, and its slope need not exist.
                if args[k].as_number().is_some() { sum } else { sum + slope(node, k).abs() * of(k) }
            }),
            Op::Select => args[0].select(of(1), of(2)),
            Op::Product => of(0).dot(args[1].abs()) + args[0].abs().dot(of(1)),
            linear => node.graph.apply(&linear, &(0..args.len()).map(of).collect::<Vec<_>>(), node.shape()),
        };
        errors.insert(node.id, error.like(node));
    }
    errors[&output.id]
}
