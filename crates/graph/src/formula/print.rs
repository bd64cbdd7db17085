//! A scalar node as a formula that has the same value.

use rustc_hash::FxHashMap;

use super::{Expression, FUNCTIONS};
use crate::{Binary, Op, Unary, Var};

/// Shared nodes are written out at each use, so a small graph can have an enormous formula.
const MAX_LENGTH: usize = 10_000;

/// The formula of `value` in the given names, or nothing if it needs a matrix or is too long to read.
pub fn print<'g>(value: Var<'g>, names: &[(String, Var<'g>)]) -> Option<String> {
    let mut known: FxHashMap<usize, Expression> =
        names.iter().map(|(name, var)| (var.id, Expression::name(name))).collect();
    for node in Var::ancestors(&[value]) {
        if !known.contains_key(&node.id)
            && let Some(expression) = write(node, &known).filter(|own| own.to_string().len() <= MAX_LENGTH)
        {
            known.insert(node.id, expression);
        }
    }
    known.get(&value.id).map(Expression::to_string)
}

fn write(node: Var<'_>, known: &FxHashMap<usize, Expression>) -> Option<Expression> {
    let operand = |node: Var<'_>, index: usize| known.get(&node.arg(index).id).cloned();
    Some(match node.op() {
        Op::Constant(_) => node.as_number().filter(|value| value.is_finite())?.into(),
        Op::Unary(Unary::Neg) => -operand(node, 0)?,
        Op::Unary(Unary::OneMinusSquare) => Expression::from(1.0) - operand(node, 0)?.binary(Binary::Pow, 2.0.into()),
        Op::Unary(op) => Expression::call(FUNCTIONS.iter().find(|(_, known)| *known == op)?.0, vec![operand(node, 0)?]),
        Op::Binary(op) => operand(node, 0)?.binary(op, operand(node, 1)?),
        Op::Select => {
            let (condition, then, otherwise) = (node.arg(0), operand(node, 1)?, operand(node, 2)?);
            let (a, b) = match condition.op() {
                Op::Binary(Binary::Less) => (operand(condition, 0)?, operand(condition, 1)?),
                _ => (0.0.into(), Expression::call("abs", vec![operand(node, 0)?])),
            };
            match (&then, &otherwise) {
                branches if branches == (&a, &b) => Expression::call("min", vec![b, a]),
                branches if branches == (&b, &a) => Expression::call("max", vec![a, b]),
                _ => Expression::If("<", Box::new([a, b, then, otherwise])),
            }
        }
        _ => return None,
    })
}
