//! Forward mode.

use rustc_hash::FxHashMap;

use super::slope::slope;
use crate::{Binary, Op, Unary, Var};

/// The derivatives of `outputs` as each input moves along the tangent paired with it.
pub fn forward<'g>(outputs: &[Var<'g>], seeds: &[(Var<'g>, Var<'g>)]) -> Vec<Var<'g>> {
    carried(outputs, seeds, |node, operand, moved| slope(node, operand) * moved)
}

/// The same for tangents that are data. A root has no finite slope at zero, and yet stays still while its base does.
pub fn sensitivities<'g>(outputs: &[Var<'g>], seeds: &[(Var<'g>, Var<'g>)]) -> Vec<Var<'g>> {
    carried(outputs, seeds, |node, operand, moved| {
        let may_be_root = match node.op() {
            Op::Binary(Binary::Pow) => operand == 0 && node.arg(1).as_number().is_none_or(|power| power.fract() != 0.0),
            op => op == Op::Unary(Unary::Sqrt),
        };
        let change = slope(node, operand) * moved;
        if may_be_root && moved.as_number().is_none() { moved.select(change, node.graph.number(0.0)) } else { change }
    })
}

/// The change of an elementwise node as one of its operands moves.
type Along = for<'g> fn(Var<'g>, usize, Var<'g>) -> Var<'g>;

fn carried<'g>(outputs: &[Var<'g>], seeds: &[(Var<'g>, Var<'g>)], along: Along) -> Vec<Var<'g>> {
    assert!(seeds.iter().all(|(input, tangent)| input.shape() == tangent.shape()));
    let mut tangents: FxHashMap<usize, Var<'g>> = seeds.iter().map(|&(input, tangent)| (input.id, tangent)).collect();
    let or_zero = |tangents: &FxHashMap<usize, Var<'g>>, var: &Var<'g>| {
        tangents.get(&var.id).copied().unwrap_or_else(|| var.graph.zeros(var.shape()))
    };
    for node in Var::ancestors(outputs) {
        let args = node.args();
        if !tangents.contains_key(&node.id) && args.iter().any(|arg| tangents.contains_key(&arg.id)) {
            let moved: Vec<Var<'g>> = args.iter().map(|arg| or_zero(&tangents, arg)).collect();
            tangents.insert(node.id, tangent(node, &args, &moved, along).like(node));
        }
    }
    outputs.iter().map(|output| or_zero(&tangents, output)).collect()
}

fn tangent<'g>(node: Var<'g>, args: &[Var<'g>], moved: &[Var<'g>], along: Along) -> Var<'g> {
    match node.op() {
        Op::Unary(_) => along(node, 0, moved[0]),
        Op::Binary(_) => along(node, 0, moved[0]) + along(node, 1, moved[1]),
        Op::Select => args[0].select(moved[1], moved[2]),
        Op::Product => moved[0].dot(args[1]) + args[0].dot(moved[1]),
        Op::GramSolve => {
            let (m, dm) = (args[0], moved[0]);
            m.gram_solve(moved[1] - node.dot(dm).dot(m.t()) - node.dot(m).dot(dm.t()))
        }
        Op::Solve => args[0].solve(moved[1] - node.dot(moved[0])),
        linear => node.graph.apply(&linear, moved, node.shape()),
    }
}
