//! Identities applied as nodes are built. None changes a finite result, and a product with a constant zero is zero.

use crate::{Axis, Binary, Op, Shape, Unary, Var};

fn negated(x: Var<'_>) -> Option<Var<'_>> {
    (x.op() == Op::Unary(Unary::Neg)).then(|| x.arg(0))
}

pub fn unary(op: Unary, x: Var<'_>) -> Option<Var<'_>> {
    match x.as_number() {
        Some(value) => Some(x.graph.number(op.apply(value))),
        None => negated(x).filter(|_| op == Unary::Neg),
    }
}

pub fn binary<'g>(op: Binary, a: Var<'g>, b: Var<'g>) -> Option<Var<'g>> {
    use Binary::{Add, Div, Mul, Pow, Sub};
    match (op, a.as_number(), b.as_number()) {
        (_, Some(x), Some(y)) => Some(a.graph.number(op.apply(x, y))),
        (Add | Sub, _, Some(0.0)) | (Mul | Div | Pow, _, Some(1.0)) | (Mul, Some(0.0), _) => Some(a),
        (Add, Some(0.0), _) | (Mul, Some(1.0), _) | (Mul, _, Some(0.0)) => Some(b),
        (Sub, Some(0.0), _) | (Mul, Some(-1.0), _) => Some(-b),
        (Mul, _, Some(-1.0)) => Some(-a),
        (Pow, _, Some(0.0)) => Some(a.graph.number(1.0)),
        (Add, ..) => negated(b).map(|b| a - b),
        (Sub, ..) => negated(b).map(|b| a + b),
        _ => None,
    }
}

pub fn product<'g>(a: Var<'g>, b: Var<'g>, shape: Shape) -> Option<Var<'g>> {
    let is_identity = |x: Var<'g>| {
        let Shape { rows, cols } = x.shape();
        rows == cols && matches!(x.op(), Op::Constant(_)) && x == x.graph.identity(rows)
    };
    if a.as_number() == Some(0.0) || b.as_number() == Some(0.0) {
        Some(a.graph.zeros(shape))
    } else if a.shape() == Shape::SCALAR || b.shape() == Shape::SCALAR {
        Some(a * b)
    } else if is_identity(a) {
        Some(b)
    } else {
        is_identity(b).then_some(a)
    }
}

pub fn slice(x: Var<'_>, axis: Axis, start: usize, shape: Shape) -> Option<Var<'_>> {
    let length = shape.along(axis);
    match x.op() {
        _ if shape == x.shape() => Some(x),
        Op::Slice(inner, offset) if inner == axis => Some(x.arg(0).slice(axis, offset + start, length)),
        Op::Broadcast if x.arg(0).shape().along(axis) == 1 => Some(x.arg(0).broadcast(shape)),
        Op::Concat(inner) if inner == axis => {
            let mut offset = 0;
            x.args().into_iter().find_map(|part| {
                let begin = offset;
                offset += part.shape().along(axis);
                (begin <= start && start + length <= offset).then(|| part.slice(axis, start - begin, length))
            })
        }
        _ => None,
    }
}

/// Merges neighbouring slices of one matrix, so that a state taken apart and put together again costs nothing.
pub fn join_slices<'g>(axis: Axis, parts: &[Var<'g>]) -> Vec<Var<'g>> {
    let mut joined: Vec<Var<'g>> = Vec::new();
    for &part in parts {
        if let Some(last) = joined.last_mut()
            && let (Op::Slice(a, begin), Op::Slice(b, next)) = (last.op(), part.op())
            && (a, b) == (axis, axis)
            && last.arg(0) == part.arg(0)
            && begin + last.shape().along(axis) == next
        {
            *last = part.arg(0).slice(axis, begin, next - begin + part.shape().along(axis));
        } else {
            joined.push(part);
        }
    }
    joined
}
