//! Gathers the signs and the numbers that differentiation scatters, so that a formula reads as people write it.

use rustc_hash::FxHashMap;

use crate::{Binary, Op, Unary, Var};

/// A sum of multiples. The number one stands for a constant.
type Multiples<'g> = Vec<(f64, Var<'g>)>;

/// The same scalar, but for rounding. The nodes in `whole` are not looked into.
pub fn tidy<'g>(value: Var<'g>, whole: &[Var<'g>]) -> Var<'g> {
    let (mut done, one) = (FxHashMap::<usize, Multiples<'g>>::default(), value.graph.number(1.0));
    for node in Var::ancestors(&[value]) {
        let args: Vec<&Multiples<'g>> = node.args().iter().map(|arg| &done[&arg.id]).collect();
        let multiples = match (node.op(), node.as_number()) {
            _ if whole.contains(&node) || args.is_empty() && node.as_number().is_none() => vec![(1.0, node)],
            (_, Some(0.0)) => Vec::new(),
            (Op::Binary(Binary::Mul | Binary::Div), _) if args[0].is_empty() => Vec::new(),
            (_, Some(number)) => vec![(number, one)],
            (Op::Unary(Unary::Neg), _) => added(Vec::new(), args[0], -1.0),
            (Op::Binary(Binary::Add), _) => added(args[0].clone(), args[1], 1.0),
            (Op::Binary(Binary::Sub), _) => added(args[0].clone(), args[1], -1.0),
            (Op::Binary(Binary::Mul), _) if matches!(args[0][..], [(_, term)] if term == one) => {
                added(Vec::new(), args[1], args[0][0].0)
            }
            (Op::Binary(op @ (Binary::Mul | Binary::Div)), _) => {
                let [(a, x), (b, y)] = [args[0], args[1]].map(|sum| factored(sum, one));
                let product = match op {
                    Binary::Mul if x == y => x.powf(2.0),
                    Binary::Mul if y.op() == Op::Binary(Binary::Div) && y.arg(0) == one => x / y.arg(1),
                    _ => x.binary(op, y),
                };
                vec![(op.apply(a, b), product)]
            }
            (op, _) => {
                let args: Vec<Var<'g>> = args.iter().map(|sum| written(sum, one)).collect();
                vec![(1.0, value.graph.apply(&op, &args, node.shape()))]
            }
        };
        done.insert(node.id, multiples);
    }
    written(&done[&value.id], one)
}

fn added<'g>(mut sum: Multiples<'g>, more: &Multiples<'g>, scale: f64) -> Multiples<'g> {
    for &(factor, term) in more {
        match sum.iter_mut().find(|(_, known)| *known == term) {
            Some((own, _)) => *own += scale * factor,
            None => sum.push((scale * factor, term)),
        }
    }
    sum.retain(|&(factor, _)| factor != 0.0);
    sum
}

/// A sum as a number times the rest, if all its terms have that number.
fn factored<'g>(sum: &Multiples<'g>, one: Var<'g>) -> (f64, Var<'g>) {
    let first = sum.first().map_or(1.0, |&(factor, _)| factor);
    let is_common = sum.iter().all(|(factor, _)| factor.abs() == first.abs());
    let common = if is_common { first } else { first.signum() };
    (common, written(&sum.iter().map(|&(factor, term)| (factor / common, term)).collect(), one))
}

fn written<'g>(sum: &Multiples<'g>, one: Var<'g>) -> Var<'g> {
    // Products of short decimals gain a last digit that means nothing.
    let short = |factor: f64| format!("{factor:.14e}").parse().unwrap_or(factor);
    let mut terms = sum.iter().map(|&(factor, term)| (short(factor), term));
    let first = terms.next().map_or(0.0 * one, |(factor, term)| times(factor, term));
    terms.fold(
        first,
        |sum, (factor, term)| if factor < 0.0 { sum - times(-factor, term) } else { sum + times(factor, term) },
    )
}

/// Puts the number before a product's first factor, where it needs no brackets.
fn times(factor: f64, term: Var<'_>) -> Var<'_> {
    match term.op() {
        Op::Binary(op @ (Binary::Mul | Binary::Div)) => times(factor, term.arg(0)).binary(op, term.arg(1)),
        _ => factor * term,
    }
}
