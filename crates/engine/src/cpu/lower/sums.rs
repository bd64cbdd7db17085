//! Instructions that add an output up over the lanes of a tile.

use saltus_graph::Shape;

use super::values::Values;
use super::{Form, Total, View};
use crate::cpu::instruction::{Count, Gemm, Instruction, Place, Space, Term};
use crate::dataflow::{Operand, Summand};

pub fn accumulate(values: &mut Values<'_>, shape: Shape, summands: &[Summand]) -> Total {
    // The longer side is vectorised, so a tall output is summed as its transpose.
    let turned = shape.rows > shape.cols && !values.plan.is_wide(shape.cols);
    let summed_shape = if turned { shape.transposed() } else { shape };
    let (mut products, mut plain) = (Vec::new(), Vec::new());
    for &summand in summands {
        match summand {
            Summand::Product(a, b) => products.push(if turned { (b.t(), a.t()) } else { (a, b) }),
            Summand::Value(value) => plain.push(if turned { value.t() } else { value }),
        }
    }
    let mut parts = Vec::new();
    if !products.is_empty() {
        parts.push(sum_products(values, summed_shape, &products));
    }
    if !plain.is_empty() {
        parts.push(sum_values(values, summed_shape, &plain));
    }
    Total { shape, parts: parts.into_iter().map(|part| if turned { part.t() } else { part }).collect() }
}

fn sum_products(values: &mut Values<'_>, shape: Shape, products: &[(Operand, Operand)]) -> View {
    let mut terms = Vec::new();
    for &(a, b) in products {
        let (a, b) = (values.any(a), values.get(b, Form::Wide));
        terms.extend((0..a.shape.cols).map(|inner| over_lanes(a, inner * a.col, b, inner)));
    }
    let out = values.allocate(Space::Sums, shape, Form::Wide);
    push(values, out, out.place, shape.rows, terms);
    out
}

fn sum_values(values: &mut Values<'_>, shape: Shape, summands: &[Operand]) -> View {
    let one = values.one();
    let views: Vec<View> = summands.iter().map(|&summand| values.get(summand, Form::Wide)).collect();
    let out = values.allocate(Space::Sums, shape, Form::Wide);
    for row in 0..shape.rows {
        let terms = views.iter().map(|&view| over_lanes(one, 0, view, row)).collect();
        push(values, out, out.place.plus(row * out.row), 1, terms);
    }
    out
}

/// The product of a column of `a` and a row of `b`, with the lanes as its inner index.
fn over_lanes(a: View, a_offset: usize, b: View, b_row: usize) -> Term {
    Term {
        a: a.place.plus(a_offset),
        a_row: a.row,
        a_step: a.lane,
        b: b.place.plus(b_row * b.row),
        b_step: Some(b.lane),
    }
}

fn push(values: &mut Values<'_>, whole: View, out: Place, rows: usize, terms: Vec<Term>) {
    values.instructions.push(Instruction::Gemm(Gemm {
        out,
        out_row: whole.row,
        rows: Count::fixed(rows),
        vectors: values.geometry.vectors(whole.shape.cols),
        depth: Count::per_lane(1),
        terms,
        bias: None,
        tanh: false,
    }));
}
